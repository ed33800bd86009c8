"""Write to stdout and stderr, either of which may be full, closed or a broken pipe."""

import io
import signal
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress

import click

from nbdask.errors import UnavailableError
from nbdask.escaping import escape_control_characters


def print_error(*lines: str) -> None:
    """Print `lines` to stderr with control characters escaped, ignoring a write failure."""
    with suppress(OSError):
        click.echo("\n".join(map(escape_control_characters, lines)), err=True)


def _write_stdout(text: str) -> int:
    """Write `text` to stdout, and return the exit code for the outcome."""
    if not text:
        return 0
    reason = "it is closed"
    try:
        if sys.stdout and not sys.stdout.closed:
            sys.stdout.write(text)
            sys.stdout.flush()
            return 0
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except OSError as error:
        reason = error.strerror or str(error)
    print_error(f"Error: Cannot write to stdout: {reason}. Redirect it, and run the command again.")
    return UnavailableError.exit_code


def run_with_buffered_stdout(command: Callable[[], int]) -> int:
    """Run `command`, then write its stdout. Return its exit code or, if 0, that of the write.

    Buffering separates a failure of stdout from any other OSError, also for Click's `--help`.
    """
    buffer = io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace")
    try:
        with redirect_stdout(buffer):
            exit_code = command()
    finally:
        # Click's shell completion ends with SystemExit.
        buffer.seek(0)
        write_exit_code = _write_stdout(buffer.read())
    return exit_code or write_exit_code
