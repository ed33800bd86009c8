"""Overlaps the reading of a sequential stream with the processing of its items."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count

_THREAD_COUNT = 2


def map_overlapped[Item, Result](
    function: Callable[[Item], Result], items: Iterator[Item]
) -> Iterator[Result]:
    """Yield `function(item)` for each of `items` in order, computed by two threads.

    The threads advance `items` under a lock, and each calls `function` on the item that it got,
    so that one decompresses while the other tokenises. Items and results must not be None.
    """
    iterator_lock = threading.Lock()
    item_indices = count()

    def process_next_item() -> tuple[int, Result | None]:
        with iterator_lock:
            index = next(item_indices)
            item = next(items, None)
        return index, None if item is None else function(item)

    with ThreadPoolExecutor(_THREAD_COUNT, "nbdask-read") as pool:
        pending = deque(pool.submit(process_next_item) for _ in range(_THREAD_COUNT))
        # The tasks may acquire the lock in another order than they were submitted in.
        results_by_index: dict[int, Result | None] = {}
        for next_index in count():
            while next_index not in results_by_index:
                results_by_index.update([pending.popleft().result()])
            if (result := results_by_index.pop(next_index)) is None:
                # An exception in `items` also ends it, and may be in a task that is still pending.
                for future in pending:
                    future.result()
                return
            pending.append(pool.submit(process_next_item))
            yield result
