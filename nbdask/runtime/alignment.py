"""Pairing each row of a caller's data with its label and weight, in one evaluation of the graph."""

import sys
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from operator import eq
from typing import Any

import dask
import numpy as np
from dask.bag import Bag
from dask.task_spec import DataNode, Task, TaskRef
lazy import pandas as pd

from nbdask.errors import InputError
from nbdask.runtime.bags import make_task_name
from nbdask.runtime.graphs import Graph, MergedBag, materialize, merge_graphs

#: Evaluates a bag and returns its elements.
type Compute = Callable[[Bag], list[Any]]


@dataclass(frozen=True)
class AlignedInput:
    """Data, the columns that belong to its rows, and the function to call on each partition."""

    #: Takes the partition's index, the partition, and its slice of each column as a keyword.
    function: Callable[..., Any]
    data: Any
    #: By parameter name: Dask collections, or sequences in memory.
    columns: Mapping[str, Any]


def get_pandas_index(values: Any) -> Any:
    """Return the index of a pandas DataFrame or Series, or None for other `values`."""
    if "pandas" in sys.modules and isinstance(values, pd.DataFrame | pd.Series):
        return values.index
    return None


def concatenate_indexes(indexes: Sequence[Any]) -> Any:
    """Return the pandas indexes of consecutive partitions as one index."""
    # An empty partition's index can have another dtype.
    first_index, *other_indexes = [index for index in indexes if len(index)] or indexes[:1]
    return first_index.append(other_indexes)


def check_index_order(name: str, data_index: Any, column_index: Any) -> None:
    """Raise if the pandas indexes are permutations of each other.

    Pairing by position and pairing by index would then differ, and either may be intended.
    """
    if data_index is None or column_index is None or data_index.equals(column_index):
        return
    if data_index.nlevels != column_index.nlevels:
        return
    if data_index.isin(column_index).all() and column_index.isin(data_index).all():
        raise InputError(
            f"The index of {name} has the same values as the index of the data, in another order. "
            f"To pair rows by index, pass {name}.loc[data.index]; to pair them by position, pass "
            f"{name}.to_numpy(). For Dask input, select both from one DataFrame, and persist() "
            "that DataFrame first if another library evaluates them."
        )


def _check_shuffles(name: str, data_shuffles: set[Any], column_shuffles: set[Any]) -> None:
    if data_shuffles != column_shuffles:
        raise InputError(
            f"Cannot pair {name} with the rows of the data: they do not come from the same Dask "
            "shuffle (shuffle, merge, set_index, sort_values or groupby), whose row order differs "
            "on each evaluation. Select both as columns of one Dask DataFrame, without converting "
            "or computing either, or call df = df.persist() before selecting them."
        )


def _check_row_count(name: str, row_count: int, value_count: int, location: str = "") -> None:
    if row_count != value_count:
        raise InputError(
            f"The data has {row_count:,} rows{location}, but {name} has {value_count:,} values. "
            "Give one value for each row; for Dask input, select both from one DataFrame."
        )


def _count_rows(partition: Any) -> int:
    shape = getattr(partition, "shape", None)
    return int(shape[0]) if shape else len(partition)


def check_pairing(name: str, data: Any, column: Any, location: str = "") -> None:
    """Raise unless `column` has a value for each row of `data`, in the same order."""
    _check_row_count(name, _count_rows(data), _count_rows(column), location)
    check_index_order(name, get_pandas_index(data), get_pandas_index(column))


def load_column(name: str, column: Any, compute: Compute) -> Any:
    """Return `column` in memory, for pairing with data that is in memory already."""
    if not dask.is_dask_collection(column):
        return column
    merged = merge_graphs([column])
    _check_shuffles(name, set(), merged.shuffles[0])
    tasks = [(materialize, TaskRef(key)) for key in merged.keys[0]]
    return concatenate_partitions(compute(_to_bag(merged.graph, tasks, "load")))


def concatenate_partitions(partitions: Sequence[Any]) -> Any:
    """Return the rows of pandas objects, NumPy arrays or lists as one such object."""
    # An empty partition can have another dtype.
    partitions = [partition for partition in partitions if len(partition)] or partitions[:1]
    if get_pandas_index(partitions[0]) is not None:
        return pd.concat(partitions)
    if isinstance(partitions[0], np.ndarray):
        return np.concatenate(partitions)
    return [value for partition in partitions for value in partition]


def _call_as_list(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    return [function(*arguments)]


def _to_bag(graph: Graph, calls: Sequence[tuple[Any, ...]], title: str) -> Bag:
    """Return a bag with one element for each `(function, *arguments)` in `calls`."""
    name = make_task_name(title)
    layer = {
        (name, index): Task((name, index), _call_as_list, *call) for index, call in enumerate(calls)
    }
    return MergedBag(graph | layer, name, len(layer))


def _measure_partition(keep_index: bool, partition: Any) -> tuple[int, Any]:
    partition = materialize(partition)
    return _count_rows(partition), get_pandas_index(partition) if keep_index else None


def _get_known_sizes(collection: Any) -> list[int] | None:
    chunks = collection.chunks if hasattr(type(collection), "chunks") else None
    return list(chunks[0]) if chunks and not np.isnan(chunks[0]).any() else None


def _slice_rows(values: Any, start: int, stop: int) -> Any:
    return values[start:stop] if get_pandas_index(values) is None else values.iloc[start:stop]


def _join_slices(name: str, spans: Sequence[tuple[int, int, int]], *partitions: Any) -> Any:
    """Concatenate `partition[start:stop]` for each `(size, start, stop)` in `spans`."""
    slices = []
    for (size, start, stop), partition in zip(spans, map(materialize, partitions), strict=True):
        if _count_rows(partition) != size:
            raise InputError(
                f"A partition of {name} has {_count_rows(partition):,} rows; expected {size:,}, as "
                "on the previous evaluation. Call persist() on the collection that it comes from."
            )
        slices.append(_slice_rows(partition, start, stop))
    return concatenate_partitions(slices)


def _repartition(
    name: str, keys: Sequence[Any], sizes: Sequence[int], target_sizes: Sequence[int]
) -> list[Task]:
    """Return tasks that cut the partitions with these `keys` and `sizes` into `target_sizes`."""
    offsets = np.cumsum([0, *sizes]).tolist()
    tasks = []
    for start, stop in pairwise(np.cumsum([0, *target_sizes]).tolist()):
        first = min(bisect_right(offsets, start), len(keys)) - 1
        indexes = range(first, max(bisect_left(offsets, stop), first + 1))
        spans = [
            (sizes[index], max(start - offsets[index], 0), stop - offsets[index])
            for index in indexes
        ]
        references = [TaskRef(keys[index]) for index in indexes]
        tasks.append(Task(None, partial(_join_slices, name, spans), *references))
    return tasks


@dataclass(frozen=True)
class _PartitionedCollection:
    """A Dask collection in a merged graph."""

    collection: Any
    graph: Graph
    keys: list[Any]
    shuffles: set[Any]

    def measure_partitions(self, compute: Compute, keep_index: bool) -> tuple[list[int], Any]:
        """Return the row count of each partition and, with `keep_index`, any pandas index."""
        if known_sizes := _get_known_sizes(self.collection):
            return known_sizes, None
        calls = [(_measure_partition, keep_index, TaskRef(key)) for key in self.keys]
        sizes, indexes = zip(*compute(_to_bag(self.graph, calls, "measure")), strict=True)
        return list(sizes), None if indexes[0] is None else concatenate_indexes(indexes)


def _partition_like(
    data: _PartitionedCollection, name: str, column: Any, compute: Compute
) -> list[Any]:
    """Return, for each partition of `data`, the graph node that gives its rows of `column`."""
    if not isinstance(column, _PartitionedCollection):
        _check_shuffles(name, data.shuffles, set())
        column_index = get_pandas_index(column)
        sizes, data_index = data.measure_partitions(compute, keep_index=column_index is not None)
        _check_row_count(name, sum(sizes), _count_rows(column))
        check_index_order(name, data_index, column_index)
        spans = pairwise(np.cumsum([0, *sizes]).tolist())
        return [DataNode(None, _slice_rows(column, start, stop)) for start, stop in spans]
    _check_shuffles(name, data.shuffles, column.shuffles)
    known_sizes = [_get_known_sizes(operand.collection) for operand in (data, column)]
    if len(data.keys) == len(column.keys) and (None in known_sizes or eq(*known_sizes)):
        return [TaskRef(key) for key in column.keys]
    sizes, _ = data.measure_partitions(compute, keep_index=False)
    column_sizes, _ = column.measure_partitions(compute, keep_index=False)
    _check_row_count(name, sum(sizes), sum(column_sizes))
    return _repartition(name, column.keys, column_sizes, sizes)


def _call_on_partition(
    function: Callable[..., Any], names: Sequence[str], index: int, data: Any, *values: Any
) -> Any:
    data = materialize(data)
    columns = dict(zip(names, map(materialize, values), strict=True))
    for name, column in columns.items():
        check_pairing(name, data, column, f" in partition {index}")
    return function(index, data, **columns)


def map_aligned(inputs: Sequence[AlignedInput], compute: Compute, title: str) -> Bag:
    """Return a bag with the result of each input's function for each partition of its data.

    Tasks that any of the collections share run once. `compute` measures the partitions of a column
    that is partitioned differently from its data. Raises `InputError` if the row order of a column
    may differ from that of its data.
    """
    collections = [
        values
        for aligned in inputs
        for values in (aligned.data, *aligned.columns.values())
        if dask.is_dask_collection(values)
    ]
    merged = merge_graphs(collections)
    partitioned = {
        id(collection): _PartitionedCollection(collection, merged.graph, keys, shuffles)
        for collection, keys, shuffles in zip(
            collections, merged.keys, merged.shuffles, strict=True
        )
    }
    calls: list[tuple[Any, ...]] = []
    for aligned in inputs:
        data = partitioned[id(aligned.data)]
        nodes = [
            _partition_like(data, name, partitioned.get(id(column), column), compute)
            for name, column in aligned.columns.items()
        ]
        function = partial(_call_on_partition, aligned.function, list(aligned.columns))
        for index, (key, *column_nodes) in enumerate(zip(data.keys, *nodes, strict=True)):
            calls.append((function, index, TaskRef(key), *column_nodes))
    return _to_bag(merged.graph, calls, title)
