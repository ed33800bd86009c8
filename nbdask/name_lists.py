"""Lists of file names in messages."""

from collections.abc import Sequence

_MAX_NAMES_SHOWN = 5


def format_names(names: Sequence[str]) -> str:
    """Join the first few file names for a message, and count the others."""
    shown = ", ".join(names[:_MAX_NAMES_SHOWN])
    omitted_count = len(names) - _MAX_NAMES_SHOWN
    return f"{shown} and {omitted_count:,} more" if omitted_count > 0 else shown
