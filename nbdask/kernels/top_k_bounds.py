"""The filter step of the nearest-neighbour search: upper bounds on cosine similarities.

The magnitudes in each L2-normalised row are quantised to uint8 levels, rounding up. The integer dot
product of two quantised rows is therefore an upper bound on their cosine similarity.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from nbdask.kernels.arrays import (
    Array,
    Float64Array,
    Int32Array,
    Int64Array,
    UInt8Array,
    make_readonly_view,
)
from nbdask.kernels.csr import get_csr_buffers
from nbdask.kernels.jit import as_index, i64, kernel, u64
from nbdask.kernels.simd import prefetch
from nbdask.kernels.strips import STRIP_WIDTH, add_strip_product

#: The level of the value 1. A bound that saturates at 65,535 exceeds its square, so remains valid.
MAX_LEVEL = 255

#: The cost of one lane of a strip, relative to the cost of one posting.
_DENSE_LANE_COST = 1 / 30
_MAX_DENSE_FEATURES = 1024
# The slots of the features that are not stored in the strips.
_SPARSE_SLOT = -1
_UNUSED_SLOT = -2


@kernel
def _quantize_rows(
    indptr: Int64Array, values: Float64Array, levels: UInt8Array, norms: Float64Array
) -> None:
    for row in range(len(norms)):
        squared_norm = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            squared_norm += values[as_index(entry)] ** 2
        norms[row] = np.sqrt(squared_norm)
        scale = MAX_LEVEL / norms[row] if squared_norm else 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            levels[as_index(entry)] = min(np.ceil(abs(values[as_index(entry)]) * scale), MAX_LEVEL)


def quantize_rows(matrix: csr_array) -> tuple[UInt8Array, Float64Array]:
    """Return the level of each nonzero, parallel to `matrix.data`, and the L2 norm of each row."""
    indptr, _, values = get_csr_buffers(matrix, float)
    levels = np.empty(len(values), np.uint8)
    norms = np.empty(matrix.shape[0])
    _quantize_rows(indptr, values, levels, norms)
    return make_readonly_view(levels), make_readonly_view(norms)


class TileIndex(NamedTuple):
    """An inverted index of a tile's levels: dense for frequent features, and sparse for others."""

    #: Shape (features,): the feature's row in each strip, or _SPARSE_SLOT or _UNUSED_SLOT.
    slots: Int32Array
    #: uint8 (strips, dense features * STRIP_WIDTH). Each strip covers STRIP_WIDTH references.
    strips: Array
    #: Sparse feature f has `postings[posting_indptr[f] : posting_indptr[f + 1]]`.
    posting_indptr: Int64Array
    #: uint32. Each packs `reference * 256 + level`.
    postings: Array


@kernel
def _fill_tile_index(
    indptr: Int64Array,
    indices: Int32Array,
    levels: UInt8Array,
    slots: Int32Array,
    strips: Array,
    posting_indptr: Int64Array,
    postings: Array,
) -> None:
    """Scatter the levels into `strips` and `postings`.

    `posting_indptr[f + 1]` is the write cursor of feature f, as in `start_counting_sort`.
    """
    for row in range(len(indptr) - 1):
        strip = strips[row // STRIP_WIDTH]
        lane = row % STRIP_WIDTH
        for entry in range(indptr[row], indptr[row + 1]):
            feature = as_index(indices[as_index(entry)])
            if slots[feature] >= 0:
                strip[as_index(slots[feature] * STRIP_WIDTH + lane)] = levels[as_index(entry)]
            elif slots[feature] == _SPARSE_SLOT:
                cursor = as_index(posting_indptr[feature + as_index(1)])
                postings[cursor] = row * 256 + levels[as_index(entry)]
                posting_indptr[feature + as_index(1)] += 1


def build_tile_index(
    tile: csr_array, levels: UInt8Array, query_frequencies: Float64Array
) -> TileIndex:
    """Index the features of `tile` that occur in some query.

    `query_frequencies` is the fraction of the queries that has each feature.
    """
    reference_count, feature_count = tile.shape
    posting_counts = np.bincount(tile.indices, minlength=feature_count) * (query_frequencies > 0)
    dense_features = np.flatnonzero(posting_counts > _DENSE_LANE_COST * reference_count)
    sparse_costs = (query_frequencies * posting_counts)[dense_features]
    dense_features = dense_features[np.argsort(-sparse_costs)[:_MAX_DENSE_FEATURES]]
    slots = np.where(posting_counts, _SPARSE_SLOT, _UNUSED_SLOT).astype(np.int32)
    slots[dense_features] = np.arange(len(dense_features))
    posting_counts[dense_features] = 0
    posting_indptr = np.concatenate([[0, 0], np.cumsum(posting_counts)])
    strip_count = -(-reference_count // STRIP_WIDTH)
    strips = np.zeros((strip_count, len(dense_features) * STRIP_WIDTH), np.uint8)
    index = TileIndex(slots, strips, posting_indptr, np.empty(posting_indptr[-1], np.uint32))
    indptr, indices, _ = get_csr_buffers(tile)
    _fill_tile_index(indptr, indices, levels, *index)
    return index


@kernel
def compute_upper_bounds(
    query_indptr: Int64Array,
    query_indices: Int32Array,
    query_levels: UInt8Array,
    slots: Int32Array,
    strips: Array,
    posting_indptr: Int64Array,
    postings: Array,
    upper_bounds: Array,
    strip_maxima: Array,
) -> None:
    """Compute the saturating dot product of each quantised query with each indexed reference.

    `slots` to `postings` are the fields of a `TileIndex`. The outputs are uint16: `upper_bounds`
    of shape (queries, padded references), and its maximum in each strip, `strip_maxima`, of shape
    (queries, strips).
    """
    query_count = len(query_indptr) - 1
    row_stride = upper_bounds.shape[1]
    flat_bounds = upper_bounds.reshape(-1)
    terms = np.empty(query_indptr[-1] - query_indptr[0], np.uint32)
    term_indptr = np.zeros(query_count + 1, np.int64)
    # Add the sparse features' postings, and list the dense features as `add_strip_product` terms.
    for query in range(query_count):
        bounds = upper_bounds[query]
        cursor = term_indptr[query]
        bounds[:] = 0
        for entry in range(query_indptr[query], query_indptr[query + 1]):
            feature = as_index(query_indices[as_index(entry)])
            level = u64(query_levels[as_index(entry)])
            terms[as_index(cursor)] = slots[feature] * STRIP_WIDTH * 256 + i64(level)
            cursor += slots[feature] >= 0
            for posting_index in range(
                posting_indptr[feature], posting_indptr[feature + as_index(1)]
            ):
                posting = u64(postings[as_index(posting_index)])
                reference = posting >> u64(8)
                bounds[reference] = min(
                    u64(bounds[reference]) + level * (posting & u64(255)), u64(0xFFFF)
                )
        term_indptr[query + 1] = cursor
    # Add the dense features. All queries use a strip while it is in the cache.
    for strip_index in range(len(strips)):
        # As two statements, this makes numba update a reference count for every strip.
        strip, offset = strips[strip_index], strip_index * STRIP_WIDTH
        for query in range(query_count):
            # Prefetch the bounds of the query after next, and a part of the next strip.
            for lane in range(0, STRIP_WIDTH, 32):
                prefetch(flat_bounds, offset + 2 * row_stride + lane)
            for line_start in range(query * 64, strips.shape[1], query_count * 64):
                prefetch(strips, (strip_index + 1) * strips.shape[1] + line_start)
            strip_maxima[query, strip_index] = add_strip_product(
                strip, terms, term_indptr[query], term_indptr[query + 1], flat_bounds, offset
            )
            offset += row_stride
