"""Resolve column names such as `messages.0.content` in parsed JSON records."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from nbdask.block import casefold_name
from nbdask.readers.json.records import DuplicateKey, Record, dump_json, iterate_pairs

#: Object keys and list indices, from the record to a value.
type JsonPath = tuple[str | int, ...]

_MAX_INDEX_DIGITS = 9
#: Error messages list at most this many paths, down to this depth, through this many list items.
_MAX_LISTED_PATHS = 60
_MAX_LISTED_DEPTH = 12
_MAX_LISTED_ITEMS = 3


class ConflictingKeysError(ValueError):
    """A record has several different values for one column."""


def format_path(path: JsonPath) -> str:
    """Return the column name that selects `path`."""
    return ".".join(map(str, path))


@lru_cache(1 << 12)
def _split_name(name: str) -> tuple[str, ...]:
    """Split a key or a column name at its dots, and normalise case and padding."""
    return tuple(casefold_name(part.strip()) for part in name.split("."))


def _iterate_matches(
    value: Any, parts: tuple[str, ...], path: JsonPath
) -> Iterator[tuple[JsonPath, Any]]:
    """Yield each descendant of `value` that `parts` selects. A key may itself contain dots."""
    if isinstance(value, DuplicateKey):
        for item in value.values:
            yield from _iterate_matches(item, parts, path)
    elif not parts:
        yield path, value
    elif isinstance(value, dict):
        for key, item in value.items():
            key_parts = _split_name(key)
            if parts[: len(key_parts)] == key_parts:
                yield from _iterate_matches(item, parts[len(key_parts) :], (*path, key))
    elif isinstance(value, list) and parts[0].isdecimal() and len(parts[0]) <= _MAX_INDEX_DIGITS:
        index = int(parts[0])
        if index < len(value):
            yield from _iterate_matches(value[index], parts[1:], (*path, index))


def find_matches(record: Record, name: str) -> list[tuple[JsonPath, Any]]:
    """Return the paths and values of column `name`. An exact spelling excludes all others."""
    if name in record and not isinstance(record[name], DuplicateKey):
        return [((name,), record[name])]
    matches = list(_iterate_matches(record, _split_name(name), ()))
    if len(matches) < 2:
        return matches
    return [match for match in matches if format_path(match[0]) == name] or matches


def get_value(record: Record, name: str) -> Any:
    """Return the value of column `name`, or None if `record` has none.

    Raise ConflictingKeysError if several keys match equally well and their values differ.
    """
    value = record.get(name)
    if isinstance(value, str):
        return value
    matches = [match for match in find_matches(record, name) if match[1] is not None]
    if not matches:
        return None
    first_path, first_value = matches[0]
    for path, value in matches[1:]:
        if value != first_value:
            raise ConflictingKeysError(
                f"the column {name!r} has two values: {dump_json(first_value)[:40]} under the key "
                f"{format_path(first_path)!r}, and {dump_json(value)[:40]} under the key "
                f"{format_path(path)!r}. Remove or rename one of the keys."
            )
    return first_value


def _iterate_leaves(value: Any, path: JsonPath) -> Iterator[tuple[str, Any]]:
    """Yield the column name and value of each scalar, or list of scalars, under `path`."""
    children: Iterable[tuple[str | int, Any]] = ()
    if isinstance(value, dict):
        children = iterate_pairs(value)
    elif isinstance(value, list) and any(isinstance(item, list | dict) for item in value):
        children = enumerate(value[:_MAX_LISTED_ITEMS])
    else:
        yield format_path(path), value
    if len(path) < _MAX_LISTED_DEPTH:
        for key, child in children:
            yield from _iterate_leaves(child, (*path, key))


def collect_leaves(values: Iterable[Any], prefix: JsonPath = ()) -> dict[str, Any]:
    """Map the column name of each scalar, or list of scalars, in `values` to its first value."""
    leaves: dict[str, Any] = {}
    for value in values:
        for name, leaf in _iterate_leaves(value, prefix):
            if leaves.get(name) is None:
                leaves[name] = leaf
    return leaves


def format_names(names: Iterable[str]) -> str:
    """Return the names as a quoted list of bounded length, for an error message."""
    quoted_names = [repr(name[:200]) for name in names]
    omitted_count = len(quoted_names) - _MAX_LISTED_PATHS
    listed_names = ", ".join(quoted_names[:_MAX_LISTED_PATHS]) or "none"
    return f"{listed_names} and {omitted_count:,} more" if omitted_count > 0 else listed_names
