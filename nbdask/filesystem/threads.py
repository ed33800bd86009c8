"""Apply a function to many items in a thread pool."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

_DEFAULT_MAX_WORKERS = 4


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], max_workers: int | None = None
) -> list[Result]:
    """Return `function(item)` for each item, in order.

    After a failure or an interrupt, no further call starts, and the running calls finish before
    the exception propagates. If `max_workers` is at most 1, the calls run in the calling thread.
    Its default suits CPU-bound work such as loading a model, during which the job's other threads
    are idle: one thread for each item and core, up to 4.
    """
    if max_workers is None:
        items = list(items)
        max_workers = min(len(items), os.cpu_count() or 1, _DEFAULT_MAX_WORKERS)
    if max_workers <= 1:
        return list(map(function, items))
    pool = ThreadPoolExecutor(max_workers, thread_name_prefix="nbdask-storage")
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
