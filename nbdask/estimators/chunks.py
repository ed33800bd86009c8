"""Validation of NumPy, SciPy and Dask input, and its conversion to chunks of CSR rows."""

from collections.abc import Callable
from copy import copy
from functools import partial
from operator import call
from typing import Any

import dask
import dask.array
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef
from scipy.sparse import csr_array, csr_matrix
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from nbdask.estimators.chunk_tasks import collect_chunks, load_for_rows
from nbdask.kernels.csr import make_csr, make_indicator_matrix, vstack_csr
from nbdask.runtime.alignment import concatenate_partitions
from nbdask.runtime.bags import make_task_name
from nbdask.runtime.graphs import to_unoptimized_delayed

is_lazy = dask.is_dask_collection


def _is_pydata_sparse(chunk: Any) -> bool:
    return type(chunk).__module__.startswith("sparse.")


def convert_pydata_sparse(chunk: Any) -> Any:
    """Convert a pydata/sparse matrix, which scikit-learn rejects, to CSR. Pass others through."""
    if not _is_pydata_sparse(chunk) or chunk.ndim != 2:
        return chunk
    coo = chunk.tocoo() if hasattr(chunk, "tocoo") else chunk.asformat("coo")
    row_indices, column_indices = coo.coords
    indptr = np.searchsorted(row_indices, np.arange(chunk.shape[0] + 1))
    return make_csr(coo.data, column_indices, indptr, chunk.shape[1])


def to_csr(matrix: Any) -> csr_array:
    """Convert `matrix` to CSR, with a dtype that the kernels are compiled for."""
    rows = matrix if isinstance(matrix, csr_array) else csr_array(matrix)
    return rows if rows.dtype in (np.int32, np.int64, np.float64) else rows.astype(float)


def canonicalize_csr(rows: csr_array) -> csr_array:
    """Return `rows` with sorted indices, and without duplicate entries or explicit zeros."""
    if not rows.has_canonical_format or not rows.data.all():
        rows = rows.copy()
        rows.sum_duplicates()
        rows.eliminate_zeros()
    return rows


def validate_rows(estimator: Any, X: Any) -> csr_array:
    """Validate in-memory `X` for a fitted estimator. It may be empty, as a Dask chunk can be."""
    check_is_fitted(estimator)
    X = validate_data(
        estimator, convert_pydata_sparse(X), accept_sparse="csr", reset=False, ensure_min_samples=0
    )
    return to_csr(X)


def _check_dask_matrix(X: Any) -> None:
    if getattr(type(X), "ndim", None) is None or X.ndim != 2:
        raise ValueError(f"X must be a 2D Dask array or a Dask DataFrame; got {X!r}.")


def map_partitions_to_array(function: Any, X: Any, width: int, meta: Any) -> dask.array.Array:
    """Return a lazy array with the chunk `function(partition)` for each partition of `X`.

    The array keeps the keys of `X`, so that it shares one evaluation with labels from its source.
    """
    partitions = to_unoptimized_delayed(X)
    sizes = X.chunks[0] if isinstance(X, dask.array.Array) else (np.nan,) * len(partitions)
    name = make_task_name("transform")
    layer: dict[Any, Any] = {f"{name}-function": DataNode(f"{name}-function", function)}
    for index, partition in enumerate(partitions):
        key = name, index, 0
        layer[key] = Task(key, call, TaskRef(f"{name}-function"), TaskRef(partition.key))
    graph = HighLevelGraph.from_collections(name, layer, partitions[:1])
    return dask.array.Array(graph, name, (sizes, (width,)), meta=meta)


def rechunk_by_rows(X: Any) -> dask.array.Array:
    """Return a Dask array or DataFrame as an array whose chunks are whole rows."""
    _check_dask_matrix(X)
    if isinstance(X, dask.array.Array):
        return X if X.numblocks[1] == 1 else X.rechunk({1: -1})
    return map_partitions_to_array(np.asarray, X, len(X.columns), np.asarray(X._meta))


def check_dask_columns(estimator: Any, X: Any, reset: bool) -> None:
    """Record the column count and names of `X` in `estimator` or, unless `reset`, check them."""
    _check_dask_matrix(X)
    columns = np.empty((0, X.shape[1])) if isinstance(X, dask.array.Array) else X._meta
    validate_data(estimator, columns, skip_check_array=True, reset=reset)


def strip_feature_names(estimator: Any, X: Any) -> tuple[Any, dask.array.Array]:
    """Check the columns of the Dask input `X`, and return the estimator and `X` without names.

    The estimator is a copy, and `X` becomes an array whose chunks are whole rows.
    """
    check_is_fitted(estimator)
    rows = rechunk_by_rows(X)
    check_dask_columns(estimator, X, reset=False)
    estimator = copy(estimator)
    vars(estimator).pop("feature_names_in_", None)
    return estimator, rows


def _transform_chunk(transform: Callable[[Any], csr_array], chunk: Any) -> Any:
    """Return `transform(chunk)` as pydata/sparse if `chunk` is, and otherwise as `csr_matrix`."""
    rows = transform(chunk)
    if _is_pydata_sparse(chunk):
        return type(chunk).from_scipy_sparse(rows.sorted_indices())
    return csr_matrix(rows)


def map_rows(transform: Callable[[Any], csr_array], X: Any, width: int, dtype: Any) -> Any:
    """Apply `transform`, which returns `width` columns of `dtype`, to `X`; lazily on Dask input."""
    if not is_lazy(X):
        return _transform_chunk(transform, X)
    X = rechunk_by_rows(X)
    meta = _transform_chunk(lambda _: csr_array((0, 0), dtype=dtype), X._meta)
    chunks = (X.chunks[0], (width,))
    return X.map_blocks(partial(_transform_chunk, transform), chunks=chunks, meta=meta)


def _pair_chunks(X: Any, y: Any = None) -> tuple[Any, Any]:
    return X, y


def gather_training_data(estimator: Any, X: Any, y: Any) -> tuple[csr_array, np.ndarray, csr_array]:
    """Validate the training input, and load it into memory.

    Return its rows, its sorted classes, and the (rows, classes) indicator matrix of its labels.
    """
    if is_lazy(X):
        _check_dask_matrix(X)
        chunks, label_chunks = zip(*collect_chunks(_pair_chunks, X, y=y), strict=True)
        if isinstance(X, dask.array.Array):
            X = vstack_csr([to_csr(convert_pydata_sparse(chunk)) for chunk in chunks])
        else:
            X = concatenate_partitions(chunks)
        y = None if y is None else concatenate_partitions(label_chunks)
    X, y = validate_data(
        estimator, convert_pydata_sparse(X), load_for_rows(X, "y", y), accept_sparse="csr"
    )
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    labels = make_indicator_matrix(codes, np.arange(len(y) + 1), len(classes))
    return canonicalize_csr(to_csr(X)), classes, labels
