"""Cooperative cancellation of running tasks."""

from collections.abc import Callable, Iterable, Iterator

#: Each raises if the calling thread's task is cancelled. Each kind of executor registers one.
CANCELLATION_CHECKS: list[Callable[[], None]] = []


def iterate_until_cancelled[Item](items: Iterable[Item]) -> Iterator[Item]:
    """Yield `items`, and check for cancellation after each. Long loops in a task use this."""
    for item in items:
        yield item
        for check in CANCELLATION_CHECKS:
            check()
