"""Find the table in a parsed JSON object: one of pandas' orients, or records under one key."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from nbdask.readers.json.paths import format_names
from nbdask.readers.json.records import DuplicateKey, Record, build_object, dump_json

_DEFAULT_COLUMNS = {"text", "label"}
_SINGLE_RECORD_HINT = "If the file is one record and not a table, give it the extension .jsonl."


class LayoutError(ValueError):
    """A valid JSON document does not determine one table."""


@dataclass(frozen=True)
class Table:
    """The rows of a document, and their index values if it has an index."""

    rows: list[Any]
    index: Sequence[Any] = ()


def format_key(value: Any) -> str:
    """Return an index value or a column name as text."""
    return value if isinstance(value, str) else dump_json(value)


def _normalize_keys(keys: Iterable[str]) -> set[str]:
    return {key.strip().casefold() for key in keys}


def _has_default_column(keys: Iterable[str]) -> bool:
    return not _DEFAULT_COLUMNS.isdisjoint(_normalize_keys(keys))


def _is_list_of(value: Any, item_type: type) -> bool:
    return isinstance(value, list) and all(isinstance(item, item_type) for item in value)


def _check_unique_keys(mapping: Record) -> None:
    """Raise `LayoutError` if a key occurred more than once in `mapping`."""
    for key, value in mapping.items():
        if isinstance(value, DuplicateKey):
            raise LayoutError(
                f"the key {key!r} occurs {len(value.values)} times in one object, so its rows or "
                "columns would overwrite each other. Make the keys unique, or write JSON Lines."
            )


def _read_split_orient(document: Record) -> Table:
    """Read `{"columns": [...], "data": [[...], ...]}`, with an optional "index"."""
    names = list(map(format_key, document["columns"]))
    rows = document["data"]
    index = document.get("index", ())
    for row_number, row in enumerate(rows, 1):
        if len(row) != len(names):
            raise LayoutError(
                f"row {row_number} of 'data' has {len(row)} values, but 'columns' has "
                f"{len(names)}. Give every row one value for each column."
            )
    if "index" in document and not (isinstance(index, list) and len(index) == len(rows)):
        raise LayoutError(
            f"'index' must be a list with one value for each of the {len(rows)} rows of 'data'. "
            "Correct or remove it."
        )
    return Table([build_object(list(zip(names, row, strict=True))) for row in rows], index)


def _read_table_orient(document: Record) -> Table:
    """Read `{"schema": {...}, "data": [{...}]}`, whose primary key is the index."""
    rows = document["data"]
    primary_key = document["schema"].get("primaryKey")
    if not primary_key or not _is_list_of(rows, dict):
        return Table(rows)
    names = list(map(format_key, primary_key if isinstance(primary_key, list) else [primary_key]))
    if len(names) == 1:
        return Table(rows, [row.get(names[0]) for row in rows])
    return Table(rows, [[row.get(name) for name in names] for row in rows])


def _are_integers(keys: Iterable[str]) -> bool:
    return all(key.removeprefix("-").isdecimal() for key in keys)


def _all_contain_digits(keys: Iterable[str]) -> bool:
    return all(any(map(str.isdecimal, key)) for key in keys)


def _is_index_orient(outer_keys: Collection[str], inner_keys: Collection[str]) -> bool:
    """Return whether the outer keys of an object of objects identify rows, and not columns.

    The document does not declare this. If no key is on both levels, a wrong choice cannot yield
    data, since the requested columns are then missing. Otherwise a default column must decide.
    """
    if _has_default_column(outer_keys) != _has_default_column(inner_keys):
        return _has_default_column(inner_keys)
    if shared_keys := _normalize_keys(outer_keys) & _normalize_keys(inner_keys):
        raise LayoutError(
            f"the keys {format_names(sorted(shared_keys))} name both rows and columns, so the "
            "orient could be 'columns' or 'index'. Write it with to_json(orient='split')."
        )
    for is_index_like in (_are_integers, _all_contain_digits):
        if is_index_like(outer_keys) != is_index_like(inner_keys):
            return is_index_like(outer_keys)
    return False


def _read_nested_objects(document: Record) -> Table:
    """Read an object of objects, in the orient 'index' or 'columns'."""
    inner_keys = list(dict.fromkeys(key for value in document.values() for key in value))
    if _is_index_orient(document, inner_keys):
        return Table(list(document.values()), list(document))
    for column in document.values():
        _check_unique_keys(column)
    rows = [{name: column.get(key) for name, column in document.items()} for key in inner_keys]
    return Table(rows, inner_keys)


def _read_column_lists(document: Record) -> Table:
    """Read an object that has a list of values for each column."""
    if len(set(map(len, document.values()))) > 1:
        lengths = ", ".join(f"{name!r} has {len(document[name])}" for name in list(document)[:30])
        raise LayoutError(
            f"its columns must have the same number of values, but {lengths}. {_SINGLE_RECORD_HINT}"
        )
    rows = zip(*document.values(), strict=True)
    return Table([dict(zip(document, row, strict=True)) for row in rows])


def _make_ambiguity_error(cause: str, key: str) -> LayoutError:
    return LayoutError(
        f"{cause} Write the records to read as JSON Lines, as with "
        f"jq -c '.[{dump_json(key)}][]'. {_SINGLE_RECORD_HINT}"
    )


def _read_records_under_key(document: Record, record_keys: list[str]) -> Table | None:
    """Return the one list of objects, or None if `document` is itself a record."""
    key = record_keys[0]
    if len(record_keys) > 1:
        if _has_default_column(document):
            return None
        cause = f"it has lists of records under several keys: {format_names(record_keys)}."
        raise _make_ambiguity_error(cause, key)
    rows = document[key]
    inner_keys = {name for row in rows if isinstance(row, dict) for name in row}
    outer_keys = _normalize_keys(document.keys() - {key}) - {"id"}
    if shared_keys := outer_keys & _normalize_keys(inner_keys):
        cause = (
            f"both the document and the records under {key!r} have the keys "
            f"{format_names(sorted(shared_keys))}, so either could be the rows."
        )
        raise _make_ambiguity_error(cause, key)
    return None if _has_default_column(document) else Table(rows)


def find_table(document: Record) -> Table | None:
    """Return the table in `document`, or None if it is one record, as in JSON Lines."""
    if any(
        isinstance(value, DuplicateKey) and isinstance(value.values[0], list | dict)
        for value in document.values()
    ):
        _check_unique_keys(document)
    data = document.get("data")
    if isinstance(document.get("columns"), list) and _is_list_of(data, list):
        return _read_split_orient(document)
    if isinstance(data, list) and isinstance(document.get("schema"), dict):
        return _read_table_orient(document)
    if isinstance(data, list) and document.keys() <= {"schema", "data"}:
        return Table(data)
    values = list(document.values())
    if values and _is_list_of(values, dict):
        return _read_nested_objects(document)
    record_keys = [
        key
        for key, value in document.items()
        if isinstance(value, list) and any(isinstance(item, dict) for item in value)
    ]
    if values and _is_list_of(values, list):
        has_equal_lengths = len(set(map(len, values))) == 1
        has_scalar_column = len(record_keys) < len(document) or _has_default_column(document)
        if not record_keys or (has_equal_lengths and has_scalar_column):
            return _read_column_lists(document)
    return _read_records_under_key(document, record_keys) if record_keys else None
