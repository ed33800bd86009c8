"""Sparse aggregation: tokens into a document-term matrix, and rows into groups such as classes.

Both use a sparse accumulator, as in Gustavson's matrix product: a dense array of running sums, and
a list of the columns touched, which is used to collect and reset the sums after each output row.
"""

import numpy as np
from scipy.sparse import csr_array

from nbdask.kernels.arrays import Array, BoolArray, Int32Array, Int64Array, make_readonly_view
from nbdask.kernels.csr import get_csr_buffers, make_csr, make_indicator_matrix
from nbdask.kernels.jit import as_index, inline_kernel, kernel
from nbdask.kernels.simd import prefetch

_PREFETCH_DISTANCE = 24


@kernel
def _count_tokens(
    codes: Int32Array,
    offsets: Int64Array,
    weights: Int64Array | None,
    column_by_code: Int32Array,
    accumulator: Array,
    out_indptr: Int32Array,
    out_indices: Int32Array,
    out_counts: Array,
) -> None:
    """Count the codes of each row into CSR arrays.

    A code is added to a row when its `accumulator` element is 0, so initialise that element to 0
    to keep the code and to 1 to drop it.
    """
    cursor = 0
    for row in range(len(offsets) - 1):
        out_indptr[row] = row_start = cursor
        for token in range(offsets[row], offsets[row + 1]):
            code = codes[as_index(token)]
            previous_count = accumulator[as_index(code)]
            weight = 1 if weights is None else weights[as_index(token)]
            accumulator[as_index(code)] = previous_count + weight
            out_indices[as_index(cursor)] = code
            cursor += (previous_count == 0) & (weight > 0)
        for entry in range(row_start, cursor):
            code = out_indices[as_index(entry)]
            out_counts[as_index(entry)] = accumulator[as_index(code)]
            accumulator[as_index(code)] = 0
            out_indices[as_index(entry)] = column_by_code[as_index(code)]
    out_indptr[len(offsets) - 1] = cursor


def count_tokens(
    codes: Int32Array, offsets: Int64Array, keep_mask: BoolArray, weights: Int64Array | None = None
) -> csr_array:
    """Build the document-term matrix, of shape (rows, kept codes).

    Row r has the tokens `codes[offsets[r] : offsets[r + 1]]`, and `keep_mask` is indexed by code.
    Counts are int32, or int64 sums of the tokens' `weights`. A row's entries are in order of first
    appearance, so their order does not depend on how the input is divided into blocks.
    """
    dtype = np.int32 if weights is None else np.int64
    indptr = np.empty(len(offsets), np.int32)
    indices = np.empty(len(codes), np.int32)
    counts = np.empty(len(codes), dtype)
    column_by_code = np.cumsum(keep_mask, dtype=np.int32) - np.int32(1)
    accumulator = (~keep_mask).astype(dtype)
    _count_tokens(
        make_readonly_view(codes),
        make_readonly_view(offsets),
        None if weights is None else make_readonly_view(weights),
        column_by_code,
        accumulator,
        indptr,
        indices,
        counts,
    )
    return make_csr(counts[: indptr[-1]], indices[: indptr[-1]], indptr, int(keep_mask.sum()))


@inline_kernel
def start_counting_sort(keys: Array, indptr: Int64Array) -> None:
    """Compute the histogram and prefix sum of a counting sort.

    `indptr` must be zeros, two more than there are groups. On return, `indptr[g + 1]` is the start
    of group g. The caller increments it for each member that it writes, which leaves the group's
    end there, and so makes `indptr[:-1]` a CSR index pointer.
    """
    for index in range(len(keys)):
        indptr[as_index(keys[index] + 2)] += 1
    for group in range(2, len(indptr)):
        indptr[group] += indptr[group - 1]


@kernel
def _argsort_by_counting(keys: Int32Array, indptr: Int64Array, order: Int32Array) -> None:
    start_counting_sort(keys, indptr)
    for index in range(len(keys)):
        order[as_index(indptr[as_index(keys[index] + 1)])] = index
        indptr[as_index(keys[index] + 1)] += 1


def build_membership_matrix(codes: Array, group_count: int) -> csr_array:
    """Build the (group_count, len(codes)) indicator matrix of `codes[column] == row`.

    Each row's column indices are in ascending order.
    """
    indptr = np.zeros(group_count + 2, np.int64)
    order = np.empty(len(codes), np.int32)
    _argsort_by_counting(make_readonly_view(codes, np.int32), indptr, order)
    return make_indicator_matrix(order, indptr[:-1], len(codes))


@kernel
def _sums_fit_int32(values: Array) -> bool:
    """Return whether the integers are all non-negative and their total is below 2**31."""
    total = combined_bits = 0
    for index in range(len(values)):
        total += values[index]
        combined_bits |= values[index]
    return (combined_bits | total) >> 31 == 0


def _choose_sum_dtype(*optional_arrays: Array | None) -> type:
    """Return a dtype that holds any sum of the values. int32 halves the time and the memory."""
    arrays = [array for array in optional_arrays if array is not None]
    if any(array.dtype.kind == "f" for array in arrays):
        return np.float64
    if all(_sums_fit_int32(make_readonly_view(array)) for array in arrays):
        return np.int32
    return np.int64


@kernel
def _sum_rows_by_group(
    group_indptr: Int64Array,
    member_rows: Int32Array,
    indptr: Int64Array,
    indices: Int32Array,
    values: Array,
    document_counts: Array | None,
    accumulator: Array,
    out_indptr: Int64Array,
    out_indices: Int32Array,
    out_values: Array,
    out_document_counts: Array,
) -> None:
    """Sum the rows `member_rows[group_indptr[g] : group_indptr[g + 1]]` into output row g.

    `accumulator` must be zeros of shape (columns, 2), for a value sum and a document count.
    """
    cursor = 0
    for group in range(len(group_indptr) - 1):
        out_indptr[group] = group_start = cursor
        for member in range(group_indptr[group], group_indptr[group + 1]):
            row = member_rows[member]
            for entry in range(indptr[row], indptr[row + 1]):
                ahead = as_index(min(entry + _PREFETCH_DISTANCE, len(indices) - 1))
                prefetch(accumulator, 2 * indices[ahead])
                column = indices[as_index(entry)]
                previous_count = accumulator[as_index(column), 1]
                accumulator[as_index(column), 0] += values[as_index(entry)]
                accumulator[as_index(column), 1] = previous_count + (
                    1 if document_counts is None else document_counts[as_index(entry)]
                )
                out_indices[as_index(cursor)] = column
                cursor += previous_count == 0
        for entry in range(group_start, cursor):
            column = out_indices[as_index(entry)]
            out_values[as_index(entry)] = accumulator[as_index(column), 0]
            out_document_counts[as_index(entry)] = accumulator[as_index(column), 1]
            accumulator[as_index(column), 0] = accumulator[as_index(column), 1] = 0
    out_indptr[len(group_indptr) - 1] = cursor


def sum_rows_by_group(
    membership: csr_array, matrix: csr_array, document_counts: Array | None = None
) -> tuple[csr_array, Array]:
    """Compute `membership @ matrix` for an indicator matrix `membership` of shape (groups, rows).

    Also returns a document count for each nonzero of the product: the number of entries summed
    into it, or the sum of their `document_counts`, which are positive and parallel to
    `matrix.data`. Integer results are int32 if that cannot overflow.
    """
    dtype = _choose_sum_dtype(matrix.data, document_counts)
    group_count = membership.shape[0]
    column_count = matrix.shape[1]
    input_entry_count = int(np.diff(matrix.indptr)[membership.indices].sum())
    capacity = min(group_count * column_count, input_entry_count) + 1
    indptr = np.empty(group_count + 1, np.int64)
    indices = np.empty(capacity, np.int32)
    sums = np.empty(capacity, dtype)
    summed_counts = np.empty(capacity, np.int32 if dtype is np.int32 else np.int64)
    _sum_rows_by_group(
        make_readonly_view(membership.indptr, np.int64),
        make_readonly_view(membership.indices, np.int32),
        *get_csr_buffers(matrix),
        None if document_counts is None else make_readonly_view(document_counts),
        np.zeros((column_count, 2), dtype),
        indptr,
        indices,
        sums,
        summed_counts,
    )
    for array in (sums, indices, summed_counts):
        array.resize(indptr[-1], refcheck=False)
    return make_csr(sums, indices, indptr, column_count), summed_counts
