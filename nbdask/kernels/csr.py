"""Construction and reshaping of CSR matrices, without sorting entries or needless copies."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from nbdask.kernels.arrays import Array, Int32Array, Int64Array, make_readonly_view
from nbdask.kernels.jit import as_index, kernel


def make_csr(values: Array, indices: Array, indptr: Array, column_count: int) -> csr_array:
    """Wrap the arrays in a CSR matrix, with int32 indices if those are wide enough."""
    index_dtype = np.int32 if indptr[-1] < 2**31 else np.int64
    indices = indices.astype(index_dtype, copy=False)
    indptr = indptr.astype(index_dtype, copy=False)
    return csr_array((values, indices, indptr), shape=(len(indptr) - 1, column_count))


def make_indicator_matrix(indices: Array, indptr: Array, column_count: int) -> csr_array:
    """Return a CSR matrix whose stored values are all int8 ones."""
    return make_csr(np.ones(len(indices), np.int8), indices, indptr, column_count)


def replace_values(matrix: csr_array, values: Array) -> csr_array:
    """Return a matrix that shares the sparsity structure of `matrix` and stores `values`."""
    return make_csr(values, matrix.indices, matrix.indptr, matrix.shape[1])


def get_csr_buffers(
    matrix: csr_array, dtype: DTypeLike | None = None
) -> tuple[Int64Array, Int32Array, Array]:
    """Return the read-only (indptr, indices, values) that kernels take, with values as `dtype`."""
    indptr = make_readonly_view(matrix.indptr, np.int64)
    indices = make_readonly_view(matrix.indices, np.int32)
    return indptr, indices, make_readonly_view(matrix.data, dtype)


def vstack_csr(matrices: Sequence[csr_array]) -> csr_array:
    """Stack the matrices vertically, preserving the order of each row's entries."""
    return make_csr(
        np.concatenate([matrix.data for matrix in matrices]),
        np.concatenate([matrix.indices for matrix in matrices]),
        np.cumsum(np.concatenate([[0], *(np.diff(matrix.indptr) for matrix in matrices)])),
        matrices[0].shape[1],
    )


@kernel
def _append_to_rows(
    indptr: Int64Array,
    indices: Int32Array,
    values: Array,
    column_offset: int,
    cursors: Int64Array,
    out_indices: Int32Array,
    out_values: Array,
) -> None:
    """Copy row r to `cursors[r]`, adding `column_offset` to its indices, and advance the cursor."""
    for row in range(len(cursors)):
        start = indptr[row]
        cursor = cursors[row]
        for i in range(indptr[row + 1] - start):
            out_indices[as_index(cursor + i)] = indices[as_index(start + i)] + column_offset
            out_values[as_index(cursor + i)] = values[as_index(start + i)]
        cursors[row] += indptr[row + 1] - start


def hstack_csr(matrices: Sequence[csr_array]) -> csr_array:
    """Stack the matrices horizontally. They must have the same row count and dtype."""
    indptr = np.stack([matrix.indptr for matrix in matrices]).sum(axis=0, dtype=np.int64)
    indices = np.empty(indptr[-1], np.int32)
    values = np.empty(indptr[-1], matrices[0].dtype)
    cursors = indptr[:-1].copy()
    column_count = 0
    for matrix in matrices:
        _append_to_rows(*get_csr_buffers(matrix), column_count, cursors, indices, values)
        column_count += matrix.shape[1]
    return make_csr(values, indices, indptr, column_count)


def repeat_per_nonzero(matrix: csr_array, row_values: Array) -> Array:
    """Expand `row_values`, of shape (rows,), to an array that is parallel to `matrix.data`."""
    return np.repeat(row_values, np.diff(matrix.indptr))


def sum_each_row(matrix: csr_array, values: Array | None = None) -> Array:
    """Sum `values`, by default `matrix.data`, over each row, as int64 or float64."""
    values = matrix.data if values is None else values
    sums = np.zeros(matrix.shape[0], np.result_type(values, np.int64))
    nonempty_rows = np.flatnonzero(np.diff(matrix.indptr))
    sums[nonempty_rows] = np.add.reduceat(values, matrix.indptr[nonempty_rows], dtype=sums.dtype)
    return sums


def get_first_column(matrix: csr_array) -> Array:
    """Return column 0 as a dense int64 or float64 vector."""
    return matrix[:, [0]].toarray()[:, 0].astype(np.result_type(matrix.data, np.int64))


@kernel
def _remap_columns(
    indptr: Int64Array,
    indices: Int32Array,
    values: Array,
    column_map: Int32Array,
    out_indptr: Int64Array,
    out_indices: Int32Array,
    out_values: Array,
) -> None:
    cursor = out_indptr[0] = 0
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            column = column_map[as_index(indices[as_index(entry)])]
            value = values[as_index(entry)]
            out_indices[as_index(cursor)] = column
            out_values[as_index(cursor)] = value
            cursor += column >= 0
        out_indptr[row + 1] = cursor


def remap_columns(
    matrix: csr_array, values: Array, column_map: Int32Array, column_count: int
) -> csr_array:
    """Move column j to `column_map[j]`, or drop it if that is -1.

    The result has `column_count` columns, and takes its values from `values`, which is parallel to
    `matrix.data`.
    """
    if column_map.min(initial=0) >= 0:
        return make_csr(values, column_map.take(matrix.indices), matrix.indptr, column_count)
    indptr = np.empty(len(matrix.indptr), np.int64)
    indices = np.empty(matrix.nnz, np.int32)
    kept_values = np.empty_like(values)
    _remap_columns(
        *get_csr_buffers(matrix)[:2],
        make_readonly_view(values),
        make_readonly_view(column_map, np.int32),
        indptr,
        indices,
        kept_values,
    )
    return make_csr(kept_values[: indptr[-1]], indices[: indptr[-1]], indptr, column_count)


def slice_csr_rows(matrix: csr_array, start: int, stop: int) -> csr_array:
    """Return `matrix[start:stop]` as a view of the indices and values."""
    indptr = matrix.indptr[start : stop + 1]
    entries = slice(indptr[0], indptr[-1])
    return make_csr(
        matrix.data[entries], matrix.indices[entries], indptr - indptr[0], matrix.shape[1]
    )


def iterate_row_slices(
    matrix: csr_array, nonzeros_per_slice: int = 1 << 19
) -> Iterator[tuple[slice, csr_array]]:
    """Yield (row slice, submatrix) with about `nonzeros_per_slice` each, to bound temporaries."""
    targets = np.arange(nonzeros_per_slice, matrix.nnz, nonzeros_per_slice)
    boundaries = np.searchsorted(matrix.indptr, targets).tolist()
    for start, stop in pairwise(sorted({0, *boundaries, matrix.shape[0]})):
        yield slice(start, stop), slice_csr_rows(matrix, start, stop)
