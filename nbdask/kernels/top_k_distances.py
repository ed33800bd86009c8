"""The refinement step of the nearest-neighbour search: exact distances, and a heap for each query.

A reference's score is its dot product with the query, less half of its own squared norm if the
metric is Euclidean. For either metric, a higher score means a smaller distance.
"""

import numpy as np

from nbdask.kernels.arrays import Array, Float64Array, Int32Array, Int64Array
from nbdask.kernels.jit import as_index, inline_kernel, kernel
from nbdask.kernels.simd import VECTOR_BYTES, clear_lowest_bit, count_trailing_zeros, match_range
from nbdask.kernels.strips import STRIP_WIDTH
from nbdask.kernels.top_k_bounds import MAX_LEVEL

#: Distances are rounded to 12 decimals before they are compared.
_ROUNDING_SCALE = 1e12
#: Exceeds the relative error of a float64 sum, and of one float32 product.
_TOLERANCE = 1e-6
#: Converts an integer upper bound to an upper bound on the cosine similarity.
_COSINE_PER_UNIT = (1 + _TOLERANCE) / MAX_LEVEL**2


def compute_score_coefficients(norms: Float64Array, strip_count: int, is_cosine: bool) -> Array:
    """Return each reference's scale and penalty: float32 (2, strip_count * STRIP_WIDTH).

    A reference's score is at most `upper bound * query norm * scale - penalty`.
    """
    coefficients = np.zeros((2, strip_count * STRIP_WIDTH), np.float32)
    coefficients[0, : len(norms)] = norms * _COSINE_PER_UNIT
    coefficients[1, : len(norms)] = 0 if is_cosine else norms**2 / 2 * (1 - _TOLERANCE)
    return coefficients


@inline_kernel
def _replace_heap_root(
    distances: Float64Array, positions: Int64Array, distance: float, position: int
) -> None:
    """Replace the root of a max-heap ordered by (distance, position), and sift it down.

    `position` must exceed every position in the heap.
    """
    node = 0
    size = len(distances)
    while 2 * node + 1 < size:
        child = 2 * node + 1
        sibling = min(child + 1, size - 1)
        if (distances[sibling], positions[sibling]) > (distances[child], positions[child]):
            child = sibling
        if distances[child] <= distance:
            break
        distances[node], positions[node] = distances[child], positions[child]
        node = child
    distances[node] = distance
    positions[node] = position


@inline_kernel
def _sum_squares_excluding(
    excluded_columns: Int32Array,
    dense_query: Float64Array,
    sparse_query: tuple[Int32Array, Float64Array],
) -> float:
    """Return the query's squared norm without `excluded_columns`. `dense_query` is restored."""
    for column in excluded_columns:
        dense_query[column] = 0
    total = 0.0
    for entry in range(len(sparse_query[0])):
        total += dense_query[sparse_query[0][entry]] ** 2
        dense_query[sparse_query[0][entry]] = sparse_query[1][entry]
    return total


@inline_kernel
def _compute_distance(
    indices: Int32Array,
    values: Float64Array,
    dense_query: Float64Array,
    sparse_query: tuple[Int32Array, Float64Array],
    squared_norm: float,
    is_cosine: bool,
) -> float:
    """Return the rounded distance from the reference (`indices`, `values`) to a query.

    The query is given both as a dense vector and as (indices, values), with its `squared_norm`.
    """
    total = shared_squares = 0.0
    if is_cosine:
        for entry in range(len(indices)):
            total += values[entry] * dense_query[as_index(indices[entry])]
        return np.rint(max(1 - total, 0.0) * _ROUNDING_SCALE) / _ROUNDING_SCALE
    for entry in range(len(indices)):
        query_value = dense_query[as_index(indices[entry])]
        total += (values[entry] - query_value) ** 2
        shared_squares += query_value * query_value
    # Add the query's other columns. If this subtraction cancels catastrophically, sum them instead.
    unshared_squares = squared_norm - shared_squares
    total += (
        unshared_squares
        if unshared_squares > _TOLERANCE * squared_norm
        else _sum_squares_excluding(indices, dense_query, sparse_query)
    )
    return np.rint(np.sqrt(total) * _ROUNDING_SCALE) / _ROUNDING_SCALE


@inline_kernel
def _compute_min_score(max_distance: float, squared_norm: float, is_cosine: bool) -> float:
    """Return a lower bound on the score of any reference strictly nearer than `max_distance`."""
    if is_cosine:
        min_score = 1 - max_distance - _TOLERANCE
        return max(min_score, 1e-30) if max_distance <= 1 else min_score
    squared_distance = max_distance * max_distance
    return (squared_norm - squared_distance) / 2 - _TOLERANCE * (squared_norm + squared_distance)


@kernel
def update_neighbor_heaps(  # noqa: C901 - nested filters that share `min_score` in a hot loop
    query_indptr: Int64Array,
    query_indices: Int32Array,
    query_values: Float64Array,
    indptr: Int64Array,
    indices: Int32Array,
    values: Float64Array,
    coefficients: Array,
    first_position: int,
    is_cosine: bool,
    upper_bounds: Array,
    strip_maxima: Array,
    dense_query: Float64Array,
    distances: Float64Array,
    positions: Int64Array,
) -> None:
    """Measure the references whose bounds could beat a query's k-th neighbour, and keep the best.

    Args:
        indptr, indices, values: The tile of references. Row r has position `first_position + r`.
        coefficients: From `compute_score_coefficients`.
        upper_bounds, strip_maxima: From `compute_upper_bounds`.
        dense_query: A workspace of shape (features,), which is all zeros before and after.
        distances, positions: The max-heaps, of shape (queries, k).
    """
    scales = coefficients[0]
    penalties = coefficients[1]
    reference_count = len(indptr) - 1
    is_candidate = np.empty(STRIP_WIDTH, np.uint8)
    for query in range(len(distances)):
        bounds = upper_bounds[query]
        heap = distances[query]
        query_entries = slice(query_indptr[query], query_indptr[query + 1])
        squared_norm = 0.0
        sparse_query = (query_indices[query_entries], query_values[query_entries])
        for entry in range(query_indptr[query], query_indptr[query + 1]):
            dense_query[as_index(query_indices[entry])] = value = query_values[entry]
            squared_norm += value * value

        norm = np.float32(np.sqrt(squared_norm))
        min_score = np.float32(_compute_min_score(heap[0], squared_norm, is_cosine))
        for start in range(0, reference_count, STRIP_WIDTH):
            if (
                is_cosine
                and strip_maxima[query, start // STRIP_WIDTH] * _COSINE_PER_UNIT < min_score
            ):
                continue
            for i in range(STRIP_WIDTH):
                bound = np.float32(bounds[as_index(start + i)]) * norm * scales[as_index(start + i)]
                is_candidate[i] = not bound - penalties[as_index(start + i)] < min_score
            for offset in range(0, STRIP_WIDTH, VECTOR_BYTES):
                mask = match_range(is_candidate, offset, 1, 1)
                while mask:
                    row = start + offset + count_trailing_zeros(mask)
                    mask = clear_lowest_bit(mask)
                    # Test again, as `min_score` may have risen since the strip was filtered.
                    if (
                        row >= reference_count
                        or np.float32(bounds[row]) * norm * scales[row] - penalties[row] < min_score
                    ):
                        continue
                    entries = slice(indptr[row], indptr[row + 1])
                    distance = _compute_distance(
                        indices[entries],
                        values[entries],
                        dense_query,
                        sparse_query,
                        squared_norm,
                        is_cosine,
                    )
                    if distance < heap[0]:
                        _replace_heap_root(heap, positions[query], distance, first_position + row)
                        min_score = np.float32(_compute_min_score(heap[0], squared_norm, is_cosine))

        for entry in range(query_indptr[query], query_indptr[query + 1]):
            dense_query[as_index(query_indices[entry])] = 0
