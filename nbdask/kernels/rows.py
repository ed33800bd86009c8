"""Row-wise operations on CSR matrices, fused into one pass where NumPy would need several."""

import numpy as np
from scipy.sparse import csr_array

from nbdask.kernels.arrays import Array, Float64Array, Int32Array, Int64Array, make_readonly_view
from nbdask.kernels.csr import get_csr_buffers, replace_values
from nbdask.kernels.jit import as_index, kernel, u64

#: `1 + log(count)` for small integer counts.
_SUBLINEAR_TF = 1 + np.log(np.maximum(np.arange(256), 1))
_HASH_MULTIPLIER = u64(0x9E3779B97F4A7C15)


@kernel
def _apply_tfidf(
    indptr: Int64Array, indices: Int32Array, counts: Array, idf: Float64Array, out: Float64Array
) -> None:
    for row in range(len(indptr) - 1):
        squared_norm = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            count = counts[as_index(entry)]
            if 0 < count < len(_SUBLINEAR_TF) and count == int(count):
                frequency = _SUBLINEAR_TF[as_index(count)]
            else:
                frequency = count if abs(count) < 1 else np.sign(count) * (1 + np.log(abs(count)))
            out[as_index(entry)] = value = frequency * idf[as_index(indices[as_index(entry)])]
            squared_norm += value * value
        norm = np.sqrt(squared_norm) if squared_norm else 1.0
        for entry in range(indptr[row], indptr[row + 1]):
            out[as_index(entry)] /= norm


def apply_tfidf(matrix: csr_array, idf: Float64Array) -> csr_array:
    """Return float64 sublinear tf-idf, `(1 + log(count)) * idf`, with L2-normalised rows.

    A value of magnitude below 1 is used unchanged, because its logarithm could flip its sign.
    """
    values = np.empty(matrix.nnz)
    _apply_tfidf(*get_csr_buffers(matrix), make_readonly_view(idf), values)
    return replace_values(matrix, values)


@kernel
def _hash_rows(indptr: Int64Array, indices: Int32Array, column_hashes: Array, out: Array) -> None:
    for row in range(len(out)):
        total = u64(0)
        for entry in range(indptr[row], indptr[row + 1]):
            total += column_hashes[as_index(indices[as_index(entry)])]
        out[row] = total


def hash_rows(matrix: csr_array, column_hashes: Array) -> Array:
    """Hash each row's set of columns, as the sum of their uint64 `column_hashes` modulo 2**64."""
    row_hashes = np.empty(matrix.shape[0], np.uint64)
    _hash_rows(*get_csr_buffers(matrix)[:2], make_readonly_view(column_hashes), row_hashes)
    return row_hashes


@kernel
def _hash_row_entries(
    indptr: Int64Array, indices: Int32Array, value_bits: Array, out: Array
) -> None:
    """Hash each row's columns and values. `value_bits` is the float64 values viewed as uint64."""
    for row in range(len(out)):
        total = u64(0)
        for entry in range(indptr[row], indptr[row + 1]):
            folded = value_bits[as_index(entry)] ^ (value_bits[as_index(entry)] >> u64(32))
            entry_hash = (folded ^ u64(indices[as_index(entry)])) * _HASH_MULTIPLIER
            total += entry_hash ^ (entry_hash >> u64(29))
        out[row] = total


@kernel
def _reject_hash_collisions(
    indptr: Int64Array, indices: Int32Array, value_bits: Array, first_rows: Int64Array
) -> None:
    """Set `first_rows[row] = row` wherever the two rows' entries differ."""
    for row in range(len(first_rows)):
        start = indptr[row]
        other_start = indptr[first_rows[row]]
        length = indptr[row + 1] - start
        is_equal = length == indptr[first_rows[row] + 1] - other_start
        for i in range(length if is_equal and start != other_start else 0):
            is_equal &= (indices[start + i] == indices[other_start + i]) & (
                value_bits[start + i] == value_bits[other_start + i]
            )
        if not is_equal:
            first_rows[row] = row


def find_duplicate_rows(matrix: csr_array) -> Int64Array:
    """Map each row to an earlier row with the same entries in the same order, or else to itself."""
    indptr, indices, values = get_csr_buffers(matrix, float)
    value_bits = values.view(np.uint64)
    hashes = np.empty(matrix.shape[0], np.uint64)
    _hash_row_entries(indptr, indices, value_bits, hashes)
    _, first_row_by_hash, hash_codes = np.unique(hashes, return_index=True, return_inverse=True)
    first_rows = first_row_by_hash[hash_codes]
    _reject_hash_collisions(indptr, indices, value_bits, first_rows)
    return first_rows
