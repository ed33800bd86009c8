"""Parsers for option values. Each raises ValueError with the reason if a value is invalid."""

import codecs
import math
import os
import re
import string
from collections.abc import Mapping
from itertools import pairwise
from typing import Any


def parse_tuple(value: Any) -> tuple[Any, ...]:
    """Return a list or a tuple as a tuple, and any other value as a tuple of one item."""
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def parse_comma_separated(value: Any) -> tuple[str, ...]:
    """Split a value, or each item of a list, at its commas."""
    return tuple(part.strip() for item in parse_tuple(value) for part in str(item).split(","))


def parse_path(value: Any) -> Any:
    """Convert an `os.PathLike` to a string, and return any other value unchanged."""
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _parse_assignments(value: Any) -> Any:
    """Convert NAME=VALUE strings to a mapping. Return a mapping unchanged."""
    if isinstance(value, Mapping):
        return value
    assignments = [str(item).rpartition("=") for item in parse_tuple(value)]
    if not all(name for name, _, _ in assignments):
        raise ValueError("expected NAME=VALUE")
    names = [name.strip() for name, _, _ in assignments]
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"it names {duplicates[0]!r} twice")
    return {name.strip(): setting for name, _, setting in assignments}


def parse_bins(value: Any) -> dict[str, str]:
    """Return the bins of each column, as comma-separated edges or as `width:X`."""
    assignments = _parse_assignments(value)
    bins = {name: ",".join(parse_comma_separated(edges)) for name, edges in assignments.items()}
    for edges in bins.values():
        numbers = [float(edge) for edge in edges.removeprefix("width:").split(",")]
        if edges.startswith("width:") and (len(numbers) != 1 or numbers[0] <= 0):
            raise ValueError("the width must be one positive number")
        is_increasing = all(lower < upper for lower, upper in pairwise(numbers))
        if not (is_increasing and all(map(math.isfinite, numbers))):
            raise ValueError("edges must be finite and strictly increasing")
    return bins


def parse_joint_groups(value: Any) -> tuple[tuple[str, ...], ...]:
    """Return the groups of column names that `value` lists."""
    groups = tuple(map(parse_comma_separated, parse_tuple(value)))
    # A group needs several columns, so ["a", "b"] can only mean one group of two.
    return (parse_comma_separated(value),) if groups and max(map(len, groups)) == 1 else groups


def parse_priors(value: Any) -> Any:
    """Return "data", "uniform", or the weight of each class."""
    if value in ("data", "uniform"):
        return value
    assignments = value if isinstance(value, Mapping) else parse_comma_separated(value)
    weights = {name: float(weight) for name, weight in _parse_assignments(assignments).items()}
    if not all(0 <= weight < math.inf for weight in weights.values()) or not any(weights.values()):
        raise ValueError("priors cannot be negative or all 0")
    return weights


def parse_token_pattern(pattern: str) -> str:
    """Check that `pattern` is a regular expression with at most one capturing group."""
    try:
        group_count = re.compile(pattern).groups
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    if group_count > 1:
        raise ValueError("at most one group may capture; write the others as (?:...)")
    return pattern


def parse_separator(separator: str) -> str:
    """Return the field separator as one ASCII character. "tab" and "space" name theirs."""
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator, separator)
    if len(separator.encode()) != 1 or separator in '"\r\n\0':
        raise ValueError("expected one ASCII character, or tab")
    return separator


def parse_quotes(quotes: str) -> str:
    """Check that `quotes` is "yes", "no" or a quote character."""
    if quotes not in ("yes", "no") and quotes not in set(string.punctuation) - set("\\,;"):
        raise ValueError("expected yes, no, or a punctuation mark such as '")
    return quotes


def parse_encoding(name: str) -> str:
    """Return the canonical name of a text encoding, without the suffix "-sig"."""
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("unknown encoding") from None
    return codecs.lookup(name).name.removesuffix("-sig")


def parse_triple_order(value: Any) -> str:
    """Return the column order of triples in its canonical form, such as "word,doc,count"."""
    names = [name.lower().replace("document", "doc") for name in parse_comma_separated(value)]
    if sorted(names) != ["count", "doc", "word"]:
        raise ValueError("expected word, doc and count in the order of the columns")
    return ",".join(names)


def parse_folds(value: Any) -> Any:
    """Return the fold count, or "files"."""
    if value != "files" and not (str(value).isdigit() and 2 <= int(value) <= 1000):
        raise ValueError("expected a number from 2 to 1000, or files")
    return value if value == "files" else int(value)


def is_scheduler_file(scheduler: str) -> bool:
    """Return whether `scheduler` is the path of a scheduler file, not a name or an address."""
    if scheduler in ("threads", "processes") or "://" in scheduler:
        return False
    return "/" in scheduler or scheduler.endswith(".json") or os.path.isfile(scheduler)
