"""Parse and serialise JSON values in Python, preserving digits and duplicate keys."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

type Record = dict[str, Any]

#: Python's parser reports NaN, Infinity and -Infinity as constants. Only NaN is a missing value.
_NAN = "NaN"


@dataclass(slots=True, repr=False)
class Number:
    """A JSON number, as its source text."""

    text: str

    def __repr__(self) -> str:
        return self.text


@dataclass(slots=True)
class DuplicateKey:
    """All values of a key that occurs more than once in one object."""

    values: list[Any]


def build_object(pairs: list[tuple[str, Any]]) -> Record:
    """Return the pairs as a dict, with a `DuplicateKey` for each repeated key."""
    record = dict(pairs)
    if len(record) == len(pairs):
        return record
    groups: dict[str, list[Any]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return {
        key: DuplicateKey(values) if len(values) > 1 else values[0]
        for key, values in groups.items()
    }


def iterate_pairs(record: Record) -> Iterator[tuple[str, Any]]:
    """Yield each key and value of `record`, with one pair for each occurrence of a key."""
    for key, value in record.items():
        if isinstance(value, DuplicateKey):
            yield from ((key, item) for item in value.values)
        else:
            yield key, value


_DECODER = json.JSONDecoder(
    parse_int=Number,
    parse_float=Number,
    parse_constant=lambda text: None if text == _NAN else Number(text),
    object_pairs_hook=build_object,
)


def parse_record(line: str) -> Record:
    """Parse one JSON object, or raise ValueError or RecursionError."""
    record = _DECODER.decode(line)
    if not isinstance(record, dict):
        raise ValueError("it is another kind of value")
    return record


def parse_valid_records(lines: Iterable[bytes]) -> Iterator[Record]:
    """Yield the record of each line that is a JSON object. Decoding reports the other lines."""
    for line in lines:
        with suppress(ValueError, RecursionError):
            yield parse_record(line.decode("utf-8-sig", "replace"))


def dump_json(value: Any) -> str:
    """Serialise `value` as `json.dumps` does, with support for `Number` and `DuplicateKey`."""
    if isinstance(value, dict):
        pairs = (f"{json.dumps(key)}: {dump_json(item)}" for key, item in iterate_pairs(value))
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(dump_json, value))}]"
    return value.text if isinstance(value, Number) else json.dumps(value)


def convert_to_text(value: Any, item_prefix: str | None = None) -> str | None:
    """Return a scalar as text, or a list of scalars with `item_prefix` before each item.

    Raise TypeError for an object, a nested list, or a list if there is no `item_prefix`.
    """
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if value is None:
        return None
    if isinstance(value, Number):
        return value.text
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list) and item_prefix:
        return "".join(item_prefix + (convert_to_text(item) or "") for item in value)
    raise TypeError(f"expected a scalar, got {type(value).__name__}")


def convert_kept_value(value: Any) -> str | None:
    """Return a scalar as text, and a list or an object as JSON."""
    return dump_json(value) if isinstance(value, list | dict) else convert_to_text(value)


def infer_scalar_type(value: Any) -> pa.DataType:
    """Return the Arrow type that stores `value`. Large integers and containers are strings."""
    if value is None:
        return pa.null()
    if isinstance(value, bool):
        return pa.bool_()
    if not isinstance(value, Number):
        return pa.string()
    if not value.text.lstrip("-").isdigit():
        return pa.float64()
    fits_int64 = len(value.text) < 21 and -(2**63) <= int(value.text) < 2**63
    return pa.int64() if fits_int64 else pa.string()
