"""What the solver knows about the columns: their ranges, priors and document frequencies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from nbdask.classifiers.linear.feature_blocks.base import FeatureBlock
from nbdask.classifiers.linear.feature_blocks.registry import compute_column_slices
from nbdask.features.counts import Counts
from nbdask.kernels.arrays import BoolArray, Int64Array
from nbdask.kernels.csr import make_csr, slice_csr_rows, vstack_csr
from nbdask.model.arrays_file import ARRAYS_CODEC
from nbdask.model.artifact_store import ArtifactStore

_FREQUENCIES_FILE = "frequencies"
_UNIT_NORM_MASK_FILE = "unit-norm-mask"


@dataclass(frozen=True)
class ColumnRange:
    """The summary of a `FeatureBlock` that is small enough to send to every task."""

    columns: slice
    prior_variance: float
    is_variance_fixed: bool
    #: Whether the columns have document frequencies by class.
    has_counts: bool


def write_layout(
    store: ArtifactStore,
    blocks: Sequence[FeatureBlock[Any]],
    block_counts: Sequence[Counts | None],
    totals: Counts,
) -> tuple[ColumnRange, ...]:
    """Write the statistics of all columns to `store`, and return the range of each block.

    `block_counts` holds each block's `read_counts`; a column without counts is taken to occur in
    every document. `totals` supplies the classes and the document count.
    """
    frequencies = []
    class_tables = []
    for block, counts in zip(blocks, block_counts, strict=True):
        if counts is None:
            frequencies.append(np.full(block.width, totals.document_count))
            class_tables.append(csr_array((block.width, len(totals.classes)), dtype=np.int32))
        else:
            frequencies.append(counts.document_frequency)
            class_tables.append(counts.documents)
    by_class = vstack_csr(class_tables).T.tocsr()
    by_class = slice_csr_rows(by_class, totals.first_class_index, by_class.shape[0])
    arrays = [np.concatenate(frequencies), by_class.data, by_class.indices, by_class.indptr]
    store.write(ARRAYS_CODEC, arrays, _FREQUENCIES_FILE)
    unit_norm_mask = np.concatenate([block.get_unit_norm_mask() for block in blocks])
    store.write(ARRAYS_CODEC, [unit_norm_mask.view(np.uint8)], _UNIT_NORM_MASK_FILE)
    column_slices = compute_column_slices(blocks)
    return tuple(
        ColumnRange(columns, block.prior_variance, block.is_variance_fixed, counts is not None)
        for block, columns, counts in zip(blocks, column_slices, block_counts, strict=True)
    )


def read_document_frequencies(store: ArtifactStore) -> tuple[Int64Array, csr_array]:
    """Return the document frequency of each column, overall and as (classes, columns)."""
    frequencies, values, indices, indptr = store.read(ARRAYS_CODEC, _FREQUENCIES_FILE)
    return frequencies, make_csr(values, indices, indptr, len(frequencies))


def read_unit_norm_mask(store: ArtifactStore) -> BoolArray:
    """Return `FeatureBlock.get_unit_norm_mask` for all columns."""
    return store.read(ARRAYS_CODEC, _UNIT_NORM_MASK_FILE)[0].view(bool)
