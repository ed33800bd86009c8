"""Executors that compute Dask bags on local threads, local processes or a cluster."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import dask.multiprocessing
import dask.threaded
from dask.bag import Bag
from dask.system import CPU_COUNT

from nbdask.config.validators import is_scheduler_file
from nbdask.errors import OptionError, UnavailableError
from nbdask.model.process_cache import clear_process_cache, drop_cached_values
from nbdask.runtime.bags import create_result_bag, worker_state
from nbdask.runtime.progress import ProgressCallback, open_progress_bar
lazy from nbdask.runtime.cluster import connect_to_cluster

#: By file name, a function that raises if the file is inaccessible.
AccessChecks = Mapping[str, Callable[[], object]]

_MAX_PORT = 65535


@dataclass(frozen=True)
class TaskExecutor:
    """The interface that local schedulers and clusters have in common."""

    #: The number of tasks that can run concurrently.
    slot_count: int
    #: Computes a bag, and reports its progress.
    run: Callable[[Bag, ProgressCallback], list[Any]]
    #: Raises unless the workers can access some files. None if the workers are local.
    check_visible: Callable[[AccessChecks, str], None] | None = None
    #: Drops the values that tasks have cached in the worker processes.
    free_memory: Callable[[], None] = clear_process_cache

    def compute(self, bag: Bag, title: str) -> list[Any]:
        """Return the elements of `bag`, showing a progress bar with `title` meanwhile."""
        with open_progress_bar(title) as report_progress:
            return self.run(bag, report_progress)

    def map_tasks(
        self, function: Callable[[Any], Any], items: Sequence[Any], title: str = "Planning"
    ) -> list[Any]:
        """Run `function` on each of `items` in a task. The results must be small."""
        if not items or (len(items) == 1 and not self.check_visible):
            return list(map(function, items))
        return self.compute(create_result_bag(function, items, title.lower()), title)


def _run_locally(
    scheduler_get: Any, pool: Executor, bag: Bag, report_progress: ProgressCallback
) -> list[Any]:
    """Compute `bag` on `pool`, with the `get` function of one of Dask's local schedulers."""

    def on_task_finished(_key: Any, _result: Any, _graph: Any, state: Any, _worker: Any) -> None:
        finished_count = len(state["finished"])
        pending_count = sum(len(state[name]) for name in ("ready", "waiting", "running"))
        report_progress(finished_count, finished_count + pending_count)

    # Dask's order is (start, start_state, pretask, posttask, finish).
    callbacks = [(None, None, None, on_task_finished, None)]
    try:
        (elements,) = dask.compute(
            bag, scheduler=scheduler_get, pool=pool, chunksize=1, callbacks=callbacks
        )
    except BrokenProcessPool:
        raise UnavailableError(
            "A worker process died. If memory ran out, give fewer --workers or a smaller "
            "--block-size. A script that uses processes needs an `if __name__ == '__main__'` guard."
        ) from None
    return elements


def _initialize_worker_thread(stop_event: Any) -> None:
    worker_state.stop_event = stop_event


def _initialize_worker_process(stop_event: Any) -> None:
    """Make the process exit with its parent, so that a killed run writes no further files."""

    def exit_with_parent(parent: Any) -> None:
        parent.join()
        os._exit(1)

    _initialize_worker_thread(stop_event)
    parent = multiprocessing.parent_process()
    threading.Thread(target=exit_with_parent, args=[parent], daemon=True).start()


class _SigintBlockingProcessPool(ProcessPoolExecutor):
    """A pool whose processes do not receive Ctrl-C. The client handles it, and stops them."""

    def submit(self, *args: Any, **kwargs: Any) -> Future[Any]:
        """Submit a call with SIGINT blocked, as processes start here and inherit the mask."""
        previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            return super().submit(*args, **kwargs)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


@contextmanager
def _open_local_executor(scheduler: str, worker_count: int) -> Iterator[TaskExecutor]:
    """Yield an executor on a new pool. `scheduler` is "threads" or "processes"."""
    pool: Executor
    stop_event: Any
    # Given a scheduler's name and not its `get`, Dask would import distributed to find a client.
    scheduler_get: Any
    if scheduler == "threads":
        scheduler_get = dask.threaded.get
        stop_event = threading.Event()
        pool = ThreadPoolExecutor(worker_count, "nbdask", _initialize_worker_thread, (stop_event,))
    else:
        scheduler_get = dask.multiprocessing.get
        context = multiprocessing.get_context("spawn")
        stop_event = context.Event()
        pool = _SigintBlockingProcessPool(
            worker_count, context, _initialize_worker_process, (stop_event,)
        )
    try:
        yield TaskExecutor(worker_count, partial(_run_locally, scheduler_get, pool))
    finally:
        # Running tasks could write into a directory that is about to be removed.
        stop_event.set()
        pool.shutdown(cancel_futures=True)
        drop_cached_values()


@contextmanager
def _open_cluster_executor(scheduler: Any, min_worker_count: int) -> Iterator[TaskExecutor]:
    with connect_to_cluster(scheduler, min_worker_count) as cluster:
        yield TaskExecutor(
            cluster.slot_count, cluster.run, cluster.check_visible, cluster.free_memory
        )


def get_active_client() -> Any:
    """Return the default `distributed.Client` or None, without importing distributed."""
    try:
        return sys.modules["distributed"].default_client()
    except KeyError, ValueError:
        return None


def open_executor(
    scheduler: str | None, worker_count: int | None
) -> AbstractContextManager[TaskExecutor]:
    """Open an executor for `scheduler`: "threads", "processes", an address or a scheduler file.

    The default is the active client, then Dask's `scheduler-address` setting, then threads.
    `worker_count` is the size of a local pool, or the number of cluster workers to wait for.
    """
    if not scheduler and (client := get_active_client()):
        return _open_cluster_executor(client, worker_count or 1)
    scheduler = scheduler or dask.config.get("scheduler-address", None) or "threads"
    if scheduler in ("threads", "processes"):
        return _open_local_executor(scheduler, worker_count or CPU_COUNT)
    port = scheduler.rpartition(":")[2]
    is_address = ":" in scheduler and not (port.isdigit() and int(port) > _MAX_PORT)
    if not (is_address or is_scheduler_file(scheduler)):
        raise OptionError(
            f"--scheduler cannot be {scheduler!r}: give threads, processes, a scheduler file, or "
            "an address such as tcp://127.0.0.1:8786."
        )
    return _open_cluster_executor(scheduler, worker_count or 1)
