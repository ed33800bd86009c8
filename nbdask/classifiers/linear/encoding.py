"""The training pass that transforms rows into the design matrix and shuffles them into batches."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from nbdask.block import Block
from nbdask.classifiers.base import Model, TrainingDataset, build_vocabulary
from nbdask.classifiers.linear.batches import (
    BATCH_CODEC,
    TrainingBatch,
    gather_batch,
    partition_rows,
)
from nbdask.classifiers.linear.feature_blocks.base import FeatureBlock
from nbdask.classifiers.linear.feature_blocks.registry import load_blocks
from nbdask.classifiers.scorer import Queries
from nbdask.features.hashing import compute_row_hashes
from nbdask.features.vocabulary import Vocabulary
from nbdask.kernels.arrays import Float64Array, Int64Array
from nbdask.kernels.csr import hstack_csr, make_indicator_matrix, replace_values
from nbdask.model.artifact_store import ArtifactStore, Span
from nbdask.model.process_cache import load_once


@dataclass(frozen=True)
class _EncodingResult:
    """The fragments that encoding tasks wrote to the scratch store."""

    #: For each fragment file, the span of each batch.
    spans_by_file: list[Sequence[Span]]
    #: Whether every row has at least one of the model's classes.
    all_rows_have_labels: bool

    @classmethod
    def merge(cls, results: Iterable[_EncodingResult]) -> _EncodingResult:
        results = list(results)
        return cls(
            list(chain.from_iterable(result.spans_by_file for result in results)),
            all(result.all_rows_have_labels for result in results),
        )


def build_design_matrix(block_values: Iterable[csr_array | Float64Array]) -> csr_array:
    """Concatenate the values of the feature blocks horizontally, as float32."""
    matrices = map(csr_array, block_values)
    return hstack_csr(
        [replace_values(matrix, matrix.data.astype(np.float32)) for matrix in matrices]
    )


def _load_encoder(model: Model) -> tuple[Vocabulary, list[FeatureBlock[Any]]]:
    counts = model.read_counts()
    return build_vocabulary(model.spec, counts), load_blocks(model, counts)


def _encode_block(model: Model, block: Block) -> Iterator[tuple[TrainingBatch, Int64Array]]:
    """Yield slices of the labelled rows of `block`, encoded, with their record indices."""
    vocabulary, feature_blocks = load_once(
        ("encoder", model.cache_key), partial(_load_encoder, model)
    )
    if not block.labelled.all():
        block = block.take(np.flatnonzero(block.labelled))
    queries = Queries(
        block.matrix, block.features, block.numeric, vocabulary, vocabulary.find(block.features)
    )
    labels, _ = model.encode_labels(block)
    labels = make_indicator_matrix(labels.indices, labels.indptr, len(model.class_sizes))
    hashes = compute_row_hashes(block)
    nonzeros_per_row = 1 + block.matrix.nnz // max(len(block), 1)
    max_nonzeros = min(feature_block.max_input_nonzeros for feature_block in feature_blocks)
    start = 0
    for query_slice in queries.iterate_slices(nonzeros_per_row, max_nonzeros):
        rows = slice(start, start + len(query_slice))
        start = rows.stop
        matrix = build_design_matrix(
            feature_block.transform(query_slice) for feature_block in feature_blocks
        )
        yield TrainingBatch(matrix, labels[rows], hashes[rows]), block.numbers[rows]


def _encode_and_partition(
    model: Model, scratch: ArtifactStore, batch_count: int, blocks: Iterable[Block]
) -> _EncodingResult:
    """Write a file for each encoded slice of `blocks`, with a fragment for each batch."""
    spans_by_file: list[Sequence[Span]] = []
    all_rows_have_labels = True
    for block in blocks:
        for rows, record_indices in _encode_block(model, block):
            all_rows_have_labels &= bool(np.diff(rows.labels.indptr).all())
            fragments = partition_rows(rows, record_indices, batch_count)
            spans_by_file.append(scratch.write_spans(BATCH_CODEC, fragments, uuid.uuid4().hex))
    return _EncodingResult(spans_by_file, all_rows_have_labels)


def write_training_batches(
    dataset: TrainingDataset, model: Model, scratch: ArtifactStore, batch_count: int
) -> bool:
    """Write the labelled rows of `dataset` to `scratch`, as `batch_count` batches.

    Return whether every row has at least one label.
    """
    encode = partial(_encode_and_partition, model, scratch, batch_count)
    result, _ = dataset.reduce("Encoding", encode, _EncodingResult.merge)
    spans_by_batch = [list(spans) for spans in zip(*result.spans_by_file, strict=True)]
    dataset.map_tasks(partial(gather_batch, scratch), list(enumerate(spans_by_batch)), "Shuffling")
    for file_name, _, _ in spans_by_batch[0]:
        scratch.remove(file_name)
    dataset.clear_process_cache()
    return result.all_rows_have_labels
