"""Functions that the client runs on the scheduler or on the workers, to inspect their state.

Dask supplies the arguments `dask_scheduler` and `dask_worker` by name.
"""

import time
from collections.abc import Callable, Mapping
from typing import Any

#: A healthy worker sends heartbeats at least twice in this interval.
HEARTBEAT_TIMEOUT_SECONDS = 10

_PENDING_SCHEDULER_STATES = ("waiting", "queued", "processing", "no-worker")
_FINAL_WORKER_STATES = ("memory", "released", "error", "forgotten")


def find_inaccessible_path(access_checks: Mapping[str, Callable[[], object]]) -> str | None:
    """Return the name and the error of the first of `access_checks` that raises, if any."""
    for name, check_access in access_checks.items():
        try:
            check_access()
        except Exception as error:
            return f"{name} ({getattr(error, 'strerror', None) or error})"
    return None


def list_unfinished_keys(dask_worker: Any) -> list[Any]:
    """Return the keys of the tasks that this worker is running or has yet to run."""
    tasks = dask_worker.state.tasks
    return [key for key, task in tasks.items() if task.state not in _FINAL_WORKER_STATES]


def get_scheduler_status(dask_scheduler: Any) -> tuple[int, str, bool]:
    """Return `(pending task count, stall reason, is out of memory)`.

    The reason is empty unless a worker is paused or unresponsive and no worker makes progress.
    """
    pending_count = sum(
        group.states[state]
        for group in dask_scheduler.task_groups.values()
        for state in _PENDING_SCHEDULER_STATES
    )
    workers = dask_scheduler.workers.values()
    unresponsive = [
        worker for worker in workers if time.time() - worker.last_seen > HEARTBEAT_TIMEOUT_SECONDS
    ]
    paused = [worker for worker in workers if worker.status.name == "paused"]
    # A paused worker finishes the tasks that it is executing, and starts no others.
    is_progressing = any(
        worker.executing if worker in paused else worker.processing
        for worker in workers
        if worker not in unresponsive
    )
    if is_progressing or not (paused or unresponsive):
        return pending_count, "", False
    if paused:
        stall_reason = (
            f"Dask has paused the worker {paused[0].address}, as it is short of memory. Give the "
            "workers more, or use a smaller --block-size."
        )
        return pending_count, stall_reason, True
    return pending_count, f"The worker {unresponsive[0].address} does not answer.", False
