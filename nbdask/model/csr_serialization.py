"""Serialise CSR matrices and the names of their columns.

A saved model stores a matrix as two Parquet list columns. A scratch file stores it as raw arrays
for `ARRAYS_CODEC`: each `pack_*` function returns a list of arrays, and its `unpack_*` function
consumes the same arrays from an iterator, so that several values can share one file:

    data = ARRAYS_CODEC.encode([*pack_csr(matrix), *pack_indicator_matrix(labels), keys])
    arrays = iter(ARRAYS_CODEC.decode(data))
    batch = TrainingBatch(unpack_csr(arrays), unpack_indicator_matrix(arrays), next(arrays))
"""

import json
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from nbdask.kernels.arrays import Array, get_string_buffers, make_string_array
from nbdask.kernels.csr import make_csr, make_indicator_matrix
from nbdask.model.parquet_table import make_list_array, unpack_list_array


def make_csr_columns(matrix: csr_array, index_name: str, value_name: str) -> dict[str, pa.Array]:
    """Return two list columns, with the column indices and the values of each row of `matrix`."""
    return {
        index_name: make_list_array(matrix.indptr, matrix.indices.astype(np.int32, copy=False)),
        value_name: make_list_array(matrix.indptr, matrix.data),
    }


def pop_csr_columns(
    columns: dict[str, pa.ChunkedArray], index_name: str, value_name: str, column_count: int
) -> csr_array:
    """Rebuild the matrix of `make_csr_columns`; raise ValueError if the columns are invalid.

    Both are removed from `columns`, so that each is freed as soon as its chunks are combined.
    """
    indptr, indices = unpack_list_array(columns.pop(index_name), column_count)
    _, values = unpack_list_array(columns.pop(value_name))
    if len(values) != len(indices):
        raise ValueError(
            f"column {value_name!r} has {len(values)} values, but {index_name!r} has {len(indices)}"
        )
    return make_csr(values, indices, indptr, column_count)


def pack_indicator_matrix(matrix: csr_array) -> list[Array]:
    """Return the arrays of a matrix whose stored values are all 1, without those values."""
    return [matrix.indices, matrix.indptr, np.array([matrix.shape[1]])]


def unpack_indicator_matrix(arrays: Iterator[Array]) -> csr_array:
    """Rebuild the matrix of `pack_indicator_matrix` from the next arrays."""
    indices, indptr, (column_count,) = islice(arrays, 3)
    return make_indicator_matrix(indices, indptr, int(column_count))


def pack_csr(matrix: csr_array) -> list[Array]:
    """Return the arrays of `matrix`, without copying them."""
    return [matrix.data, *pack_indicator_matrix(matrix)]


def unpack_csr(arrays: Iterator[Array]) -> csr_array:
    """Rebuild the matrix of `pack_csr` from the next arrays, without validating its indices."""
    values, indices, indptr, (column_count,) = islice(arrays, 4)
    return make_csr(values, indices, indptr, int(column_count))


def pack_feature_names(features: pa.Array) -> list[Array]:
    """Return the bytes and offsets of string names, or integer word ids and no offsets."""
    if pa.types.is_integer(features.type):
        return [features.to_numpy(), np.empty(0, np.int64)]
    return list(get_string_buffers(features))


def unpack_feature_names(arrays: Iterator[Array]) -> pa.Array:
    """Rebuild the names of `pack_feature_names` from the next arrays."""
    values, offsets = islice(arrays, 2)
    return make_string_array(values, offsets) if len(offsets) else pa.array(values)


def pack_class_names(classes: Sequence[str]) -> list[Array]:
    """Return `classes` as the bytes of a JSON list."""
    return [np.frombuffer(json.dumps(classes).encode(), np.uint8)]


def unpack_class_names(arrays: Iterator[Array]) -> tuple[str, ...]:
    """Rebuild the names of `pack_class_names` from the next array."""
    return tuple(json.loads(next(arrays).tobytes()))
