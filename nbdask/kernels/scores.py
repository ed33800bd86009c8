"""Class scores: the dense product of a sparse document matrix and a sparse weight matrix."""

from collections.abc import Callable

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
from nbdask.kernels.csr import get_csr_buffers, iterate_row_slices, make_csr
from nbdask.kernels.jit import as_index, inline_kernel, kernel
from nbdask.kernels.simd import FLOAT64_LANES, add_scaled_rows, prefetch

#: The number of nonzeros whose weights are prefetched before the first of them is read.
_BATCH_SIZE = 96
_PREFETCH_DISTANCE = 32
_CACHE_LINE_BYTES = 64


@kernel
def _locate_weight_rows(
    feature_indices: Int32Array, weight_indptr: Array, feature_groups: Int32Array, locations: Array
) -> None:
    """Set `locations[j]` to (start, end, group + 1) of column j's weights, or zeros if unknown."""
    for column in range(len(feature_indices)):
        is_known = feature_indices[column] >= 0
        feature = as_index(max(feature_indices[column], 0))
        start = weight_indptr[feature] * is_known
        end = weight_indptr[feature + as_index(1)] * is_known
        locations[column, 0] = start
        locations[column, 1] = end
        locations[column, 2] = (feature_groups[feature] + 1) * is_known


@inline_kernel
def _add_sparse_rows(
    spans: Int64Array,
    factors: Float64Array,
    row_count: int,
    class_indices: Int32Array,
    weights: Float64Array,
    scores: Float64Array,
) -> None:
    """Add `factors[i]` times the weight row whose (start, end) is `spans[i]` to `scores`."""
    for i in range(row_count):
        for entry in range(spans[i, 0], spans[i, 1]):
            scores[as_index(class_indices[as_index(entry)])] += (
                factors[i] * weights[as_index(entry)]
            )


@kernel
def _compute_scores(
    indptr: Int64Array,
    indices: Int32Array,
    values: Array,
    locations: Array,
    class_indices: Int32Array,
    weights: Float64Array,
    baselines: Float64Array,
    out: Float64Array,
) -> None:
    """Fill `out`, of shape (rows, classes). `locations` comes from `_locate_weight_rows`.

    A dense weight row has every class in order, and is added as whole SIMD vectors. The lanes past
    the last class are added to the padding of `scores`, which is never read.
    """
    class_count = out.shape[1]
    weights_per_line = _CACHE_LINE_BYTES // weights.itemsize
    scores = np.zeros(class_count + FLOAT64_LANES)
    # The sum of the row's values in each group, indexed by group + 1.
    group_totals = np.zeros(len(baselines) + 1)
    dense_starts = np.empty(_BATCH_SIZE, np.int64)
    dense_factors = np.empty(_BATCH_SIZE)
    sparse_spans = np.empty((_BATCH_SIZE, 2), np.int64)
    sparse_factors = np.empty(_BATCH_SIZE)
    for row in range(len(out)):
        # Most features are words, which are group 0, so its total is kept in a register.
        first_group_total = 0.0
        for batch_start in range(indptr[row], indptr[row + 1], _BATCH_SIZE):
            dense_count = sparse_count = 0
            for entry in range(batch_start, min(batch_start + _BATCH_SIZE, indptr[row + 1])):
                column = as_index(indices[as_index(entry)])
                value = np.float64(values[as_index(entry)])
                start = locations[column, 0]
                end = locations[column, 1]
                group = locations[column, 2]
                ahead = as_index(min(entry + _PREFETCH_DISTANCE, len(indices) - 1))
                prefetch(locations, 3 * indices[ahead])
                prefetch(weights, start)
                prefetch(weights, min(start + weights_per_line, end - 1))
                first_group_total += value * (group == 1)
                if group > 1:
                    group_totals[as_index(group)] += value
                # Write to both lists, and advance at most one of them.
                dense_starts[as_index(dense_count)] = start
                dense_factors[as_index(dense_count)] = value
                sparse_spans[as_index(sparse_count), 0] = start
                sparse_spans[as_index(sparse_count), 1] = end
                sparse_factors[as_index(sparse_count)] = value
                is_dense = (end - start == class_count) & (end + FLOAT64_LANES <= len(weights))
                dense_count += is_dense
                sparse_count += (end > start) & (not is_dense)
            for i in range(sparse_count):
                prefetch(class_indices, sparse_spans[i, 0])
            for first_class in range(0, class_count, FLOAT64_LANES):
                add_scaled_rows(
                    weights, dense_starts, dense_factors, dense_count, scores, first_class
                )
            _add_sparse_rows(
                sparse_spans, sparse_factors, sparse_count, class_indices, weights, scores
            )
        group_totals[1] = first_group_total
        for group in range(len(baselines)):
            for i in range(class_count):
                scores[i] += group_totals[group + 1] * baselines[group, i]
            group_totals[group + 1] = 0
        for i in range(class_count):
            out[row, i] = scores[i]
            scores[i] = 0


def compute_scores(
    matrix: csr_array,
    feature_indices: Int32Array,
    weights: csr_array,
    feature_groups: Int32Array,
    baselines: Float64Array,
) -> Float64Array:
    """Sum `value * (weights[feature] + baselines[feature_groups[feature]])` over each row.

    Args:
        matrix: Shape (rows, columns).
        feature_indices: Shape (columns,): each column's feature, or -1 to ignore the column.
        weights: Shape (features, classes), from `densify_weight_rows`.
        feature_groups: Shape (features,): each feature's row of `baselines`.
        baselines: Shape (groups, classes).

    Returns:
        The scores, of shape (rows, classes).
    """
    if not weights.shape[0]:
        return np.zeros((matrix.shape[0], weights.shape[1]))
    locations = np.empty((len(feature_indices), 3), weights.indptr.dtype)
    _locate_weight_rows(
        make_readonly_view(feature_indices),
        make_readonly_view(weights.indptr),
        make_readonly_view(feature_groups),
        locations,
    )
    scores = np.empty((matrix.shape[0], weights.shape[1]))
    _compute_scores(
        *get_csr_buffers(matrix),
        locations,
        make_readonly_view(weights.indices, np.int32),
        make_readonly_view(weights.data),
        make_readonly_view(baselines),
        scores,
    )
    return scores


@kernel
def _count_feature_coverage(
    indptr: Int64Array,
    indices: Int32Array,
    values: Array,
    column_flags: UInt8Array,
    known_counts: Int64Array,
    totals: Int64Array,
) -> None:
    for row in range(len(known_counts)):
        known_count = known_token_total = unknown_token_total = 0
        for entry in range(indptr[row], indptr[row + 1]):
            flags = column_flags[as_index(indices[as_index(entry)])]
            value = values[as_index(entry)]
            known_count += ~flags & 1
            known_token_total += value * (flags == 0)
            unknown_token_total += value * (flags == 1)
            if flags > 1:
                totals[flags] += value
        known_counts[row] = known_count
        totals[0] += known_token_total
        totals[1] += unknown_token_total


def count_feature_coverage(
    matrix: csr_array, column_flags: UInt8Array
) -> tuple[Int64Array, Int64Array]:
    """Count the known features of each row, and sum the values for each combination of flags.

    `column_flags[j]` has bit 0 set if column j is unknown to the model, and bit 1 set if it is not
    a text token. The results have shapes (rows,) and (4,).
    """
    known_counts = np.empty(matrix.shape[0], np.int64)
    totals = np.zeros(4, np.int64)
    column_flags = make_readonly_view(column_flags)
    _count_feature_coverage(*get_csr_buffers(matrix), column_flags, known_counts, totals)
    return known_counts, totals


@kernel
def _densify_rows(
    indptr: Int64Array,
    indices: Int32Array,
    values: Float64Array,
    out_indptr: Int64Array,
    class_count: int,
    out_indices: Int32Array,
    out_values: Float64Array,
) -> None:
    """Copy each row to `out_indptr[row]`, with explicit zeros if it has `class_count` elements."""
    for row in range(len(indptr) - 1):
        start = indptr[row]
        out_start = out_indptr[row]
        is_dense = out_indptr[row + 1] - out_start == class_count
        for i in range(class_count * is_dense):
            out_indices[as_index(out_start + i)] = i
            out_values[as_index(out_start + i)] = 0
        for entry in range(start, indptr[row + 1]):
            target = as_index(out_start + (indices[as_index(entry)] if is_dense else entry - start))
            class_index = indices[as_index(entry)]
            value = values[as_index(entry)]
            out_indices[target] = class_index
            out_values[target] = value


def _compute_densified_indptr(matrix: csr_array, class_count: int, slack: int) -> Int64Array:
    """Return the index pointer after densifying rows with `4 * nonzeros + slack > class_count`."""
    nonzero_counts = np.diff(matrix.indptr)
    is_dense = (4 * nonzero_counts + slack > class_count) & (nonzero_counts > 0)
    return np.concatenate([[0], np.cumsum(np.where(is_dense, class_count, nonzero_counts))])


def densify_weight_rows(
    matrix: csr_array,
    class_count: int,
    compute_weights: Callable[[slice, csr_array], csr_array],
    dtype: type = float,
) -> csr_array:
    """Build the (features, class_count) weight matrix that `compute_scores` takes.

    Rows that are over a quarter full store their zeros too, so that they can be added as SIMD
    vectors. `compute_weights(row_slice, matrix[row_slice])` returns the weights of those rows, and
    must not add nonzeros to any row.
    """
    # Explicit zeros cost less as float32, so sparser rows are then densified too.
    slack = 24 if dtype is np.float32 else 0
    capacity = _compute_densified_indptr(matrix, class_count, slack)[-1]
    indices = np.empty(capacity, np.int32)
    values = np.empty(capacity, dtype)
    indptr = np.zeros(matrix.shape[0] + 1, np.int64)
    for rows, submatrix in iterate_row_slices(matrix):
        weights = compute_weights(rows, submatrix)
        slice_indptr = indptr[rows.start] + _compute_densified_indptr(weights, class_count, slack)
        _densify_rows(*get_csr_buffers(weights, float), slice_indptr, class_count, indices, values)
        indptr[rows.start : rows.stop + 1] = slice_indptr
    return make_csr(values[: indptr[-1]], indices[: indptr[-1]], indptr, class_count)
