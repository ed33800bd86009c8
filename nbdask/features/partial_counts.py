"""Counts in the layout for adding them up.

They are stored class-major here, since addition then runs along long rows. In the feature-major
layout of `Counts`, rows are short and most of the time would go to locating each.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from nbdask.block import ALL_ROWS_CLASS, Block, ReadStatistics
from nbdask.features.counts import Counts
from nbdask.features.moments import Moments
from nbdask.features.names import (
    choose_canonical_names,
    find_categorical_features,
    rename_categories,
)
from nbdask.kernels.aggregation import build_membership_matrix, sum_rows_by_group
from nbdask.kernels.arrays import Array, Int64Array
from nbdask.kernels.csr import make_csr, replace_values, sum_each_row, vstack_csr
from nbdask.kernels.lexicon import factorize
from nbdask.kernels.shards import assign_shards, partition_features
from nbdask.kernels.strings import argsort_names, take_names
from nbdask.spelling import SpellingRule


def _transpose_counts(sums: csr_array, documents: Array) -> tuple[csr_array, Array]:
    """Transpose `sums`, and reorder `documents` to match its entries."""
    documents = replace_values(sums, documents).T.tocsr().data
    return sums.T.tocsr(), documents


@dataclass(frozen=True)
class PartialCounts:
    """The counts of some documents, with features in any order. `+` is pure and associative."""

    features: pa.Array
    classes: tuple[str, ...]
    class_sizes: Int64Array
    #: (classes, features), and the document count for each stored sum. Both may be int32.
    sums: csr_array
    documents: Array
    moments: Moments

    @classmethod
    def from_block(cls, block: Block) -> PartialCounts:
        """Count the labelled rows of `block`."""
        membership = block.labels.T.tocsr()
        # A label of multi-label data exists even if no document has it.
        is_present = (np.diff(membership.indptr) > 0) | (ALL_ROWS_CLASS in block.classes)
        order = sorted(np.flatnonzero(is_present).tolist(), key=block.classes.__getitem__)
        membership = membership[order]
        return cls(
            block.features,
            tuple(block.classes[index] for index in order),
            np.diff(membership.indptr).astype(np.int64),
            *sum_rows_by_group(membership, block.matrix),
            Moments.from_rows(block.numeric).merge(membership),
        )

    @classmethod
    def from_counts(cls, counts: Counts) -> PartialCounts:
        """Convert `counts` to the class-major layout."""
        sums, documents = _transpose_counts(counts.sums, counts.documents.data)
        return cls(
            counts.features, counts.classes, counts.class_sizes, sums, documents, counts.moments
        )

    def __add__(self, other: PartialCounts) -> PartialCounts:
        return add_partial_counts([self, other])

    def to_counts(self, keep_unseen: bool = False, is_sorted: bool = False) -> Counts:
        """Convert to `Counts` with features sorted by name, an order that no partitioning affects.

        Features that no document has are dropped unless `keep_unseen`. `is_sorted` skips the sort.
        """
        is_kept = np.full(len(self.features), keep_unseen)
        is_kept[self.sums.indices] = True
        order = np.arange(len(is_kept)) if is_sorted else argsort_names(self.features)
        order = order[is_kept[order]]
        new_indices = np.empty(len(is_kept), np.int32)
        new_indices[order] = np.arange(len(order), dtype=np.int32)
        sorted_sums = make_csr(
            self.sums.data, new_indices.take(self.sums.indices), self.sums.indptr, len(order)
        )
        sums, documents = _transpose_counts(sorted_sums, self.documents)
        features = take_names(self.features, order)
        return Counts(
            features,
            self.classes,
            self.class_sizes,
            sums,
            replace_values(sums, documents),
            self.moments,
        )

    def split_into_shards(self, shard_count: int) -> list[PartialCounts]:
        """Partition the features by hash, with all categories in shard 0. Each has all classes."""
        shard_indices = assign_shards(self.features, shard_count)
        shard_indices[find_categorical_features(self.features)] = 0
        membership = build_membership_matrix(shard_indices, shard_count)
        features = np.split(membership.indices, membership.indptr[1:-1])
        tables = partition_features(self.sums, self.documents, shard_indices, features)
        return [
            replace(
                self,
                features=take_names(self.features, feature_indices),
                sums=sums,
                documents=documents,
            )
            for feature_indices, (sums, documents) in zip(features, tables, strict=True)
        ]

    def rename_classes(self, names: Sequence[str | None]) -> PartialCounts:
        """Give each class its entry in `names`. None drops a class; equal names are summed."""
        classes, membership = _group_by_name(names)
        sums, documents = sum_rows_by_group(membership, self.sums, self.documents)
        class_sizes = sum_each_row(membership, self.class_sizes[membership.indices])
        return PartialCounts(
            self.features, classes, class_sizes, sums, documents, self.moments.merge(membership)
        )

    def add_all_rows_class(self) -> PartialCounts:
        """Return single-label counts in multi-label form; multi-label counts as they are."""
        if ALL_ROWS_CLASS in self.classes:
            return self
        totals = self.rename_classes([ALL_ROWS_CLASS] * len(self.classes))
        return add_partial_counts([totals, self])

    def merge_spellings(self, rule: SpellingRule) -> PartialCounts:
        """Merge the spellings of each class and category. Return `self` if there are none.

        Raises InputError if `rule` leaves it open whether two spellings are one value.
        """
        if rule.case_sensitive:
            return self
        rule.check_unambiguous(self.classes)
        classes = tuple(choose_canonical_names(self.classes, self.class_sizes, rule.get_class_key))
        features = self._merge_category_spellings(rule)
        if classes == self.classes and features is self.features:
            return self
        return add_partial_counts([replace(self, features=features, classes=classes)])

    def _merge_category_spellings(self, rule: SpellingRule) -> pa.Array:
        """Return the features with canonical category names; `self.features` if none changes."""
        category_indices = find_categorical_features(self.features)
        if not len(category_indices):
            return self.features
        # In multi-label counts, the first class alone counts each document once.
        entries = slice(self.sums.indptr[1] if ALL_ROWS_CLASS in self.classes else None)
        frequencies = np.bincount(
            self.sums.indices[entries], self.documents[entries], len(self.features)
        )[category_indices]
        spellings = self.features.take(category_indices).to_pylist()
        rule.check_unambiguous(compress(spellings, frequencies))
        canonical_names = choose_canonical_names(spellings, frequencies, rule.get_category_key)
        if canonical_names == spellings:
            return self.features
        return rename_categories(self.features, category_indices, canonical_names)


def _group_by_name(names: Sequence[str | None]) -> tuple[tuple[str, ...], csr_array]:
    """Return the sorted distinct `names` except None, and the (distinct, names) membership."""
    distinct_names = sorted({name for name in names if name is not None})
    index_by_name = {name: index for index, name in enumerate([*distinct_names, None])}
    codes = np.array([index_by_name[name] for name in names], np.int32)
    return tuple(distinct_names), build_membership_matrix(codes, len(distinct_names) + 1)[:-1]


def add_partial_counts(parts: Sequence[PartialCounts]) -> PartialCounts:
    """Sum one or more `parts`. Equal feature or class names are merged, also within a part."""
    feature_counts = [len(part.features) for part in parts]
    features, column_maps = factorize([part.features for part in parts], sum(feature_counts))
    renumbered = [
        make_csr(
            part.sums.data, new_columns.take(part.sums.indices), part.sums.indptr, len(features)
        )
        for part, new_columns in zip(parts, column_maps, strict=True)
    ]
    classes = tuple(name for part in parts for name in part.classes)
    return PartialCounts(
        features,
        classes,
        np.concatenate([part.class_sizes for part in parts]),
        vstack_csr(renumbered),
        np.concatenate([part.documents for part in parts]),
        Moments.stack([part.moments for part in parts]),
    ).rename_classes(classes)


def add_partial_counts_streaming(parts: Iterable[PartialCounts]) -> PartialCounts:
    """Sum one or more `parts`, in memory proportional to the result and not to their number."""
    pending: list[PartialCounts] = []
    for part in parts:
        pending.append(part)
        # Adding only once the new tables outweigh the old keeps the total work linear.
        if len(pending) > 8 and sum(table.sums.nnz for table in pending) >= 2 * pending[0].sums.nnz:
            pending = [add_partial_counts(pending)]
    return add_partial_counts(pending) if len(pending) > 1 else pending[0]


@dataclass(frozen=True)
class ShardCounts:
    """The counts of one shard of the features. The first shard has the read statistics."""

    counts: PartialCounts
    read_statistics: ReadStatistics
    shard_index: int = 0
