"""The data that the terminal output and the HTML report are both rendered from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Section:
    """A titled table of formatted cells."""

    title: str
    #: The header row, or None for a list of names and values.
    columns: Sequence[str] | None
    rows: Sequence[Sequence[str]]
    #: The indices of the left-aligned columns. The others hold numbers.
    text_columns: Sequence[int] = (0,)
    note: str = ""
    #: Overrides the default row limit of the terminal output.
    max_terminal_rows: int | None = None


@dataclass(frozen=True)
class RunDetails:
    """The details of a run that the HTML report shows in addition to its summary."""

    command: str
    started: str
    inputs: list[str]
    model: str | None
    settings: dict[str, Any]
    multilabel: bool
    top_features: dict[str, list[dict[str, Any]]]


def _format_flag(name: str, value: Any) -> str:
    key = name.replace("_", "-")
    if isinstance(value, bool):
        return f"--{key}" if value else f"--no-{key}"
    return f"--{key}={','.join(map(str, value)) if isinstance(value, tuple | list) else value}"


def format_flags(settings: Mapping[str, Any]) -> str:
    """Format `settings` as command-line flags."""
    return " ".join(_format_flag(name, value) for name, value in settings.items())
