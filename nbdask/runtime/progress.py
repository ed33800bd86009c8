"""A progress bar, which is shown only if stderr is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import Progress, TimeElapsedColumn

#: Takes the number of finished tasks and the total number of tasks.
ProgressCallback = Callable[[int, int], None]


@contextmanager
def open_progress_bar(title: str) -> Iterator[ProgressCallback]:
    """Show a transient progress bar with `title`, and yield the callback that updates it."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda finished_count, total_count: None
        return
    columns = (*Progress.get_default_columns()[:3], TimeElapsedColumn())
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(title, total=None)
        yield lambda finished_count, total_count: bar.update(
            task, completed=finished_count, total=total_count
        )
