"""Constructors and reductions for the Dask bags that a job computes."""

import sys
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from functools import partial
from itertools import chain
from typing import Any

from dask.bag import Bag
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from nbdask.block import Block
from nbdask.cancellation import CANCELLATION_CHECKS, iterate_until_cancelled
from nbdask.readers.planning import Partition
from nbdask.runtime import sizes  # noqa: F401  Registers `sizeof` handlers on every worker.

#: The number of results that one task of a tree reduction combines.
FAN_IN = 8

#: In the worker threads and processes of a local job, `stop_event` is set to cancel the tasks.
worker_state = threading.local()


def make_task_name(prefix: str) -> str:
    """Return a unique task name.

    Dask would otherwise hash every argument, and share results between runs.
    """
    return f"{prefix}-{uuid.uuid4().hex}"


def _raise_if_cancelled() -> None:
    """Raise if the calling thread's task was cancelled. Dask does not interrupt running tasks."""
    stop_event = getattr(worker_state, "stop_event", None)
    if stop_event and stop_event.is_set():
        raise CancelledError
    if worker_module := sys.modules.get("distributed.worker"):
        thread_state = vars(worker_module.thread_state)
        if worker := thread_state.get("execution_state", {}).get("worker"):
            task = worker.state.tasks.get(thread_state.get("key"))
            if task and task.state == "cancelled":
                # Unlike an error, this lets the scheduler request the task again.
                raise worker_module.Reschedule


CANCELLATION_CHECKS.append(_raise_if_cancelled)


def _read_blocks(partition: Partition, view: Callable[[Block], Block] | None) -> Iterator[Block]:
    for block in iterate_until_cancelled(partition.read_blocks()):
        yield view(block) if view else block


def create_block_bag(
    partitions: Sequence[Partition], view: Callable[[Block], Block] | None = None
) -> Bag:
    """Return a bag of the blocks of `partitions`, each transformed by `view` if that is given.

    Dask drops the `list` call when it fuses this step with the next, so the blocks of a long
    partition are streamed and are never all in memory.
    """
    name = make_task_name("read")
    graph: dict[Any, Task] = {}
    for index, partition in enumerate(partitions):
        read_task = Task(None, _read_blocks, DataNode(None, partition), view)
        graph[name, index] = Task((name, index), list, read_task)
    return Bag(graph, name, len(graph))


def _call_as_list(function: Callable[[Any], Any], item: Any) -> list[Any]:
    return [function(item)]


def create_result_bag(function: Callable[[Any], Any], items: Sequence[Any], title: str) -> Bag:
    """Return a bag of `function(item)` for each of `items`, with one partition for each."""
    name = make_task_name(title)
    graph: dict[Any, Task] = {
        (name, index): Task((name, index), _call_as_list, function, DataNode(None, item))
        for index, item in enumerate(items)
    }
    return Bag(graph, name, len(graph))


def _combine_partitions(
    combine: Callable[[Iterable[Any]], Any], partitions: Iterable[list[Any]]
) -> list[Any]:
    return [combine(chain.from_iterable(partitions))]


def reduce_tree(bag: Bag, combine: Callable[[Iterable[Any]], Any], name: str) -> Bag:
    """Reduce `bag` to one element. Each `combine` call gets up to `FAN_IN` partitions, in order."""
    reduced = bag.reduction(list, partial(_combine_partitions, combine), FAN_IN, Bag, name)
    # Keep the type of `bag`, as a subclass has its own optimiser.
    return type(bag)(reduced.dask, reduced.name, reduced.npartitions)


def interleave_partitions(bags: Sequence[Bag], target_indices: Sequence[Iterable[int]]) -> Bag:
    """Return one bag in which partition j of `bags[i]` has the index `target_indices[i][j]`."""
    name = make_task_name("in-order")
    layer: dict[Any, Task] = {
        (name, target_index): Task((name, target_index), list, TaskRef((bag.name, source_index)))
        for bag, indices in zip(bags, target_indices, strict=True)
        for source_index, target_index in enumerate(indices)
    }
    return Bag(HighLevelGraph.from_collections(name, layer, bags), name, len(layer))
