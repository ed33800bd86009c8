"""The copy that nbdask 0.2.0 made of a JSON table. Its models store the digest of these bytes.

The bytes must not change. They differ from the current copy if the table has an index, a number
that Python writes differently, a duplicate key, or its records under a key.
"""

import csv
import io
import json
from typing import Any

from nbdask.readers.chunks import open_stream
from nbdask.readers.sources import Source


def _list_rows(document: Any) -> list[Any]:
    """Return the rows of `document` by the rules of 0.2.0."""
    if isinstance(document, list):
        return document
    if isinstance(document.get("data"), list):
        if "columns" in document:
            return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
        if document.keys() <= {"schema", "data"}:
            return list(document["data"])
    values = list(document.values())
    if all(isinstance(value, list) for value in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if not all(isinstance(value, dict) for value in values):
        raise ValueError("0.2.0 did not read this document as a table")
    inner_keys = dict.fromkeys(key for value in values for key in value)
    if all(map(str.isdigit, document)) or {"text", "label"} & set(map(str.lower, inner_keys)):
        return values
    return [{name: column.get(key) for name, column in document.items()} for key in inner_keys]


def _dump_rows(rows: list[Any]) -> bytes:
    """Serialise `rows` as 0.2.0 did: lists as CSV, and anything else as JSON Lines."""
    if all(isinstance(row, list) and len(row) == 1 for row in rows):
        rows = [row[0] for row in rows]
    if all(isinstance(row, str) for row in rows):
        rows = [{"text": row} for row in rows]
    if not all(isinstance(row, list) for row in rows):
        return "".join(f"{json.dumps(row)}\n" for row in rows).encode()
    text = io.StringIO()
    csv.writer(text).writerows(
        [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
        for row in rows
    )
    return text.getvalue().encode(errors="replace")


def convert_legacy_table(source: Source) -> bytes:
    """Return 0.2.0's copy of the JSON table `source`, or no bytes if it made none."""
    with open_stream(source) as stream:
        text = stream.read()
    try:
        return _dump_rows(_list_rows(json.loads(text)))
    except ValueError, TypeError, RecursionError:
        return b""
