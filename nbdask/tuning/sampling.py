"""A sample of the training rows, and its folds. Neither depends on files, blocks or workers.

Folds are assigned by content hash, so if the sample has all rows, their order does not matter.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from nbdask.block import ALL_ROWS_CLASS, Block, canonicalize_label
from nbdask.classifiers.base import CorpusStatistics
from nbdask.features.hashing import compute_row_hashes, hash_integers
from nbdask.features.names import (
    choose_canonical_names,
    find_categorical_features,
    find_unspaced_words,
)
from nbdask.kernels.arrays import Int64Array
from nbdask.kernels.csr import make_csr, make_indicator_matrix, vstack_csr
from nbdask.kernels.lexicon import factorize
from nbdask.kernels.strings import argsort_names
from nbdask.model.arrays_file import ARRAYS_CODEC
from nbdask.model.artifact_store import Codec
from nbdask.model.csr_serialization import (
    pack_class_names,
    pack_csr,
    pack_feature_names,
    pack_indicator_matrix,
    unpack_class_names,
    unpack_csr,
    unpack_feature_names,
    unpack_indicator_matrix,
)

FOLD_COUNT = 5
#: The name of the sample block in its scratch store.
SAMPLE_FILE_NAME = "sample"

# The columns of `RowSample.rows`.
_RANDOM_KEY = 0
_RECORD_NUMBER = 1
_CONTENT_HASH = 2
_NONZERO_COUNT = 3


@dataclass(frozen=True)
class RowSample:
    """A mergeable bottom-k sample: the rows with the lowest random keys, within two limits."""

    max_row_count: int
    max_nonzero_count: int
    #: Shape (rows, 4), sorted by random key. The columns are listed above.
    rows: Int64Array
    #: Totals over all labelled rows, sampled or not: "documents"; "without_label", those with an
    #: empty label list; "words", distinct within each row; "unspaced", words in unspaced scripts.
    totals: Counter[str]
    #: The canonical names of all classes.
    classes: frozenset[str]

    @classmethod
    def from_block(
        cls, max_row_count: int, max_nonzero_count: int, seed: int, block: Block
    ) -> RowSample:
        """Sample the labelled rows of `block`."""
        labelled_indices = np.flatnonzero(block.labelled)
        columns = (
            hash_integers(block.numbers, seed + 1),
            block.numbers,
            hash_integers(compute_row_hashes(block), seed),
            np.diff(block.matrix.indptr),
        )
        frequencies = np.bincount(
            block.matrix[labelled_indices].indices, minlength=len(block.features)
        )
        frequencies[find_categorical_features(block.features)] = 0
        totals = Counter(
            documents=len(labelled_indices),
            words=int(frequencies.sum()),
            unspaced=int(frequencies[find_unspaced_words(block.features)].sum()),
        )
        if ALL_ROWS_CLASS in block.classes:
            totals["without_label"] = int(np.sum(np.diff(block.labels.indptr) == 1))
        rows = np.column_stack(columns)[labelled_indices]
        classes = frozenset(map(canonicalize_label, block.classes))
        # Merging sorts the rows and applies the limits.
        return cls.merge([cls(max_row_count, max_nonzero_count, rows, totals, classes)])

    @classmethod
    def merge(cls, samples: Iterable[RowSample]) -> RowSample:
        """Combine samples of disjoint rows that have the same limits."""
        samples = list(samples)
        first = samples[0]
        rows = np.concatenate([sample.rows for sample in samples])
        rows = rows[np.argsort(rows[:, _RANDOM_KEY], kind="stable")[: first.max_row_count]]
        nonzero_counts = rows[:, _NONZERO_COUNT]
        rows = rows[np.cumsum(nonzero_counts) - nonzero_counts < first.max_nonzero_count]
        totals = sum((sample.totals for sample in samples), Counter[str]())
        classes = frozenset[str]().union(*(sample.classes for sample in samples))
        return replace(first, rows=rows, totals=totals, classes=classes)

    @property
    def record_numbers(self) -> Int64Array:
        """The record numbers of the sampled rows, sorted by content hash."""
        numbers = self.rows[:, _RECORD_NUMBER]
        return numbers[np.lexsort((numbers, self.rows[:, _CONTENT_HASH]))]

    @property
    def row_count(self) -> int:
        """The number of sampled rows."""
        return len(self.rows)

    @property
    def nonzero_count(self) -> int:
        """The number of nonzeros in the sampled rows."""
        return int(self.rows[:, _NONZERO_COUNT].sum())

    @property
    def corpus_statistics(self) -> CorpusStatistics:
        """The statistics of all labelled rows."""
        return CorpusStatistics(
            mean_word_count=self.totals["words"] / self.totals["documents"],
            is_unspaced=2 * self.totals["unspaced"] > self.totals["words"],
        )


def select_sampled_rows(record_numbers: Int64Array, block: Block) -> Block:
    """Return the rows of `block` that are in `record_numbers`."""
    return block.take(np.flatnonzero(np.isin(block.numbers, record_numbers))).drop_unused_features()


def _unify_classes(
    blocks: Sequence[Block], get_class_key: Callable[[str], str]
) -> tuple[tuple[str, ...], dict[str, int]]:
    """Return the sorted canonical class names, and the index among them of every spelling."""
    spellings = [name for block in blocks for name in block.classes]
    row_counts = [
        int(row_count)
        for block in blocks
        for row_count in np.bincount(block.labels.indices, minlength=len(block.classes))
    ]
    canonical_names = choose_canonical_names(spellings, row_counts, get_class_key)
    classes = tuple(sorted(set(canonical_names)))
    index_by_name = {name: index for index, name in enumerate(classes)}
    return classes, {
        spelling: index_by_name[name]
        for spelling, name in zip(spellings, canonical_names, strict=True)
    }


def _concatenate_blocks(blocks: Sequence[Block], get_class_key: Callable[[str], str]) -> Block:
    """Concatenate `blocks` into one with sorted features and classes."""
    features, column_maps = factorize([block.features for block in blocks])
    order = argsort_names(features)
    ranks = np.argsort(order).astype(np.int32)
    classes, index_by_spelling = _unify_classes(blocks, get_class_key)
    matrices = []
    labels = []
    for block, column_map in zip(blocks, column_maps, strict=True):
        matrix = block.matrix
        indices = ranks[column_map][matrix.indices]
        matrices.append(make_csr(matrix.data, indices, matrix.indptr, len(ranks)))
        class_map = np.array([index_by_spelling[name] for name in block.classes], np.int32)
        label_indices = class_map[block.labels.indices]
        labels.append(make_indicator_matrix(label_indices, block.labels.indptr, len(classes)))
    return replace(
        Block.from_matrix(vstack_csr(matrices), features.take(order), vstack_csr(labels), classes),
        numeric=np.concatenate([block.numeric for block in blocks]),
        numbers=np.concatenate([block.numbers for block in blocks]),
    )


def _assign_folds(sample: Block) -> Int64Array:
    """Return each row's fold index, stratified by class unless the data is multi-label."""
    is_multilabel = ALL_ROWS_CLASS in sample.classes
    strata = np.zeros(len(sample), int) if is_multilabel else sample.labels.indices
    folds = np.empty(len(sample), np.int64)
    folds[np.argsort(strata, kind="stable")] = np.arange(len(sample)) % FOLD_COUNT
    return folds


def build_sample_block(
    blocks: Sequence[Block], row_sample: RowSample, get_class_key: Callable[[str], str]
) -> Block:
    """Combine the sampled rows in `blocks`, in content hash order, and assign their folds."""
    combined = _concatenate_blocks(blocks, get_class_key)
    sample = combined.take(np.searchsorted(combined.numbers, row_sample.record_numbers))
    return replace(sample, passed=pa.table({"id": _assign_folds(sample)}))


def get_fold_indices(sample: Block) -> Int64Array:
    """Return each row's fold index, which a sample block stores as its id column."""
    return sample.passed["id"].to_numpy()


def _encode_sample(sample: Block) -> list[Any]:
    return ARRAYS_CODEC.encode(
        [
            *pack_csr(sample.matrix),
            *pack_feature_names(sample.features),
            *pack_indicator_matrix(sample.labels),
            *pack_class_names(sample.classes),
            get_fold_indices(sample),
            sample.numeric,
        ]
    )


def _decode_sample(data: bytes) -> Block:
    arrays = iter(ARRAYS_CODEC.decode(data))
    matrix = unpack_csr(arrays)
    features = unpack_feature_names(arrays)
    labels = unpack_indicator_matrix(arrays)
    classes = unpack_class_names(arrays)
    folds, numeric = arrays
    block = Block.from_matrix(matrix, features, labels, classes)
    return replace(block, passed=pa.table({"id": folds}), numeric=numeric)


SAMPLE_CODEC = Codec(_encode_sample, _decode_sample)
