"""Merging the graphs of a caller's Dask collections, so that their common tasks run once.

Dask optimises each collection alone when it converts one to delayed partitions, an array or a bag.
That duplicates the tasks that collections share, and a shuffle orders its rows anew on each run.
"""

import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dask._task_spec import Alias, convert_legacy_graph, cull, fuse_linear_task_spec
from dask.bag import Bag
from dask.core import flatten
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task

from nbdask.runtime.bags import make_task_name

type Graph = dict[Any, Any]

#: Classes of DataFrame expressions that give the same rows in the same order on each evaluation.
_REPEATABLE_EXPRESSIONS = {"ReadParquet", "Elemwise", "Filter", "DropnaFrame"}
#: The key prefixes of the barriers of disk shuffles (DataFrame and bag) and of P2P shuffles.
_BARRIER_PREFIXES = ("barrier-", "groupby-barrier-", "shuffle-barrier-")


def _rename_tasks(graph: Graph, output_keys: Sequence[Any]) -> Graph:
    """Give the intermediate tasks unique keys, so a scheduler reuses no earlier evaluation's.

    A P2P shuffle finds its barrier by key, so barriers and their dependencies keep theirs.
    """
    barrier_keys = [key for key, task in graph.items() if getattr(task, "block_fusion", False)]
    fixed_keys = {*output_keys, *cull(graph, barrier_keys)}
    suffix = uuid.uuid4().hex
    new_keys = {
        key: (f"{key[0]}-{suffix}", *key[1:]) if isinstance(key, tuple) else f"{key}-{suffix}"
        for key, task in graph.items()
        if key not in fixed_keys and not isinstance(task, DataNode)
    }
    renamed = {key: task for key, task in graph.items() if key not in new_keys}
    for key in (*new_keys, *output_keys):
        new_key = new_keys.get(key, key)
        # `substitute` scans its whole mapping, so give it only this task's keys.
        used_keys = (key, *graph[key].dependencies)
        substitutions = {used: new_keys[used] for used in used_keys if used in new_keys}
        renamed[new_key] = graph[key].substitute(substitutions, key=new_key)
    return renamed


def _optimize_graph(graph: Mapping[Any, Any], keys: Any, **_: Any) -> Graph:
    output_keys = list(flatten(keys))
    tasks = cull(convert_legacy_graph(dict(graph)), output_keys)
    return _rename_tasks(fuse_linear_task_spec(tasks, output_keys), output_keys)


class MergedBag(Bag):
    """A bag on a caller's graph. `Bag`'s optimiser would strip a P2P barrier of its type."""

    __dask_optimize__ = staticmethod(_optimize_graph)


def is_dask_frame(collection: Any) -> bool:
    """Return whether `collection` is a Dask DataFrame, Series or Index."""
    return hasattr(type(collection), "divisions")


def are_columns_of_one_frame(first: Any, second: Any) -> bool:
    """Return whether two Dask DataFrames or Series only select columns of the same DataFrame."""
    expressions = first.expr, second.expr
    if any(type(expression).__name__ != "Projection" for expression in expressions):
        return False
    return bool(first.expr.frame._name == second.expr.frame._name)


def _is_repeatable(expression: Any) -> bool:
    return all(
        any(base.__name__ in _REPEATABLE_EXPRESSIONS for base in type(node).__mro__)
        for node in expression.walk()
    )


def _get_graph(collection: Any, optimize: bool) -> tuple[Any, list[Any]]:
    """Return the graph and the partition keys. `optimize` applies only to DataFrames."""
    if is_dask_frame(collection):
        expression = collection.expr
        if optimize:
            expression = expression.optimize()
        elif _is_repeatable(expression):
            # This reads only the selected columns of a Parquet table.
            expression = expression.simplify()
        collection = expression.lower_completely()
    elif not isinstance(collection, Delayed) and getattr(collection, "ndim", 1) == 2:
        collection = collection.rechunk({1: -1})
    return collection.__dask_graph__(), list(flatten(collection.__dask_keys__()))


def to_unoptimized_delayed(collection: Any) -> list[Delayed]:
    """Return the partitions with their original keys, so `merge_graphs` can share their tasks."""
    graph, keys = _get_graph(collection, optimize=False)
    layer = make_task_name("partitions")
    layers = HighLevelGraph.from_collections(layer, dict(graph), dependencies=())
    return [Delayed(key, layers, layer=layer) for key in keys]


def _is_fused_partition(key: Any, task: Any) -> bool:
    """Return whether `task` is a fused chain whose inner tasks have their original keys."""
    if getattr(getattr(task, "func", None), "__name__", None) != "_execute_subgraph":
        return False
    _, output_key, input_keys, *arguments = task.args
    return (
        isinstance(key, tuple)
        and isinstance(output_key, tuple)
        and key[1:] == output_key[1:]
        and list(input_keys) == [getattr(argument, "key", None) for argument in arguments]
    )


def _unfuse(graph: Graph) -> bool:
    """Split the fused tasks of `graph` in place, and return whether it had any."""
    fused = [(key, task) for key, task in graph.items() if _is_fused_partition(key, task)]
    for key, task in fused:
        subgraph, output_key, *_ = task.args
        graph[key] = Alias(key, output_key)
        graph.update(subgraph)
    if fused:
        _unfuse(graph)
    return bool(fused)


@dataclass(frozen=True)
class _Branch:
    """The tasks of one collection."""

    graph: Graph
    keys: list[Any]
    was_fused: bool

    @classmethod
    def from_collection(cls, collection: Any, optimize: bool) -> _Branch:
        graph, keys = _get_graph(collection, optimize)
        tasks = convert_legacy_graph(dict(graph))
        return cls(tasks, keys, _unfuse(tasks))


def _get_branches(collections: Sequence[Any]) -> list[_Branch]:
    optimize = len(collections) == 1
    branches = [_Branch.from_collection(collection, optimize) for collection in collections]
    if optimize:
        return branches
    # An array or a bag that Dask made from a DataFrame has the keys of the optimised DataFrame.
    converted_keys = {
        key
        for collection, branch in zip(collections, branches, strict=True)
        if branch.was_fused and not is_dask_frame(collection)
        for key in branch.graph
    }
    for index, collection in enumerate(collections):
        if converted_keys and is_dask_frame(collection):
            variants = branches[index], _Branch.from_collection(collection, optimize=True)
            branches[index] = max(
                variants, key=lambda branch: len(converted_keys.intersection(branch.graph))
            )
    return branches


def _is_shuffle_barrier(key: Any, task: Any) -> bool:
    name = key[0] if isinstance(key, tuple) else key
    # A P2P rechunk has a barrier too, but keeps the row order.
    is_rechunk = type(getattr(task, "spec", None)).__name__ == "ArrayRechunkSpec"
    return str(name).startswith(_BARRIER_PREFIXES) and not is_rechunk


def materialize(values: Any) -> Any:
    """Return an iterator's items as a list, and other `values` unchanged."""
    return list(values) if isinstance(values, Iterator) else values


def _materialize_branch_points(
    graph: Graph, subgraphs: Sequence[Graph], output_keys: Sequence[list[Any]]
) -> None:
    """Make lists of the shared partitions that are iterators, which only one task could read."""
    use_counts = Counter(key for subgraph in subgraphs for key in subgraph)
    branch_points = {key for keys in output_keys for key in keys if use_counts[key] > 1}
    for key, use_count in use_counts.items():
        dependencies = graph[key].dependencies
        branch_points.update(other for other in dependencies if use_counts[other] > use_count)
    for key in branch_points:
        if type(graph[key]) in (Task, Alias):
            graph[key] = Task(key, materialize, graph[key])


@dataclass(frozen=True)
class MergedGraph:
    """One graph for several collections."""

    graph: Graph
    #: For each collection, the keys of its partitions.
    keys: list[list[Any]]
    #: For each collection, the barrier keys of the shuffles that decide its row order.
    shuffles: list[set[Any]]


def merge_graphs(collections: Sequence[Any]) -> MergedGraph:
    """Return a graph in which each task that the `collections` have in common occurs once."""
    branches = _get_branches(collections)
    graph: Graph = {}
    for branch in branches:
        graph.update(branch.graph)
    subgraphs = [cull(graph, list(branch.keys)) for branch in branches]
    shuffles = [
        {key for key, task in subgraph.items() if _is_shuffle_barrier(key, task)}
        for subgraph in subgraphs
    ]
    _materialize_branch_points(graph, subgraphs, [branch.keys for branch in branches])
    return MergedGraph(graph, [branch.keys for branch in branches], shuffles)
