"""Convert a JSON document that holds a whole table to JSON Lines or CSV.

A model identifies a JSON table by the digest of this copy. A change to its bytes makes counted
tables unknown to `update`.
"""

import csv
import io
import json
import math
import re
from collections.abc import Iterator
from typing import Any

from nbdask.errors import InputError
from nbdask.readers.chunks import BOM, HEAD_BYTES, open_stream, read_head
from nbdask.readers.containers.archives import Member
from nbdask.readers.json.columns import INDEX_ID_PREFIX, TABLE_COPY_NAME
from nbdask.readers.json.layouts import LayoutError, Table, find_table, format_key
from nbdask.readers.json.records import Number, build_object, dump_json
from nbdask.readers.sources import Source

_MAX_DOCUMENT_SIZE = 1 << 30
_READ_SIZE = 1 << 24
#: In one valid document, a comma separates any two objects.
_SECOND_RECORD_PATTERN = re.compile(rb"\}[ \t]*[\r\n]\s*\{")
#: An invalid document that starts in another way is reported as an invalid line of JSON Lines.
_TABLE_START_PATTERN = re.compile(rb'\[|\{[ \t]*[\r\n]|\{\s*"(?:[^"\\]|\\.)*+"\s*:\s*[\[{]')


def _read_document(source: Source) -> bytes | None:
    """Return the text of `source`, or None if it cannot be one JSON array or object."""
    head = read_head(source)
    text = head.removeprefix(BOM).lstrip()
    is_object = text.startswith(b"{")
    if not text.startswith((b"[", b"{")) or (is_object and _SECOND_RECORD_PATTERN.search(text)):
        return None
    if len(head) < HEAD_BYTES:
        return text
    chunks = []
    byte_count = 0
    with open_stream(source) as stream:
        while chunk := stream.read(_READ_SIZE):
            if is_object and _SECOND_RECORD_PATTERN.search(chunk):
                return None
            chunks.append(chunk)
            byte_count += len(chunk)
            if byte_count > _MAX_DOCUMENT_SIZE:
                raise InputError(
                    f"{source} is above the limit of 1 GiB for a JSON table. Use JSON Lines."
                )
    return b"".join(chunks).removeprefix(BOM).lstrip()


def _parse_float(text: str) -> float | Number:
    """Return a float if it serialises to `text` again, which keeps the C encoder usable."""
    value = float(text)
    return value if repr(value) == text else Number(text)


def _parse_table(source: Source, text: bytes) -> Table | None:
    """Return the table in `text`, or None if `text` should be read as JSON Lines."""
    try:
        document = json.loads(text, parse_float=_parse_float, object_pairs_hook=build_object)
    except (ValueError, RecursionError) as error:
        if getattr(error, "msg", "") == "Extra data" or not _TABLE_START_PATTERN.match(text):
            return None
        hint = "Correct the syntax or, if it is truncated, get a whole copy of it."
        if isinstance(error, UnicodeDecodeError):
            hint = "Name its encoding, as in --encoding cp1252."
        raise InputError(f"{source} is not a JSON table ({error}). {hint}") from None
    try:
        return Table(document) if isinstance(document, list) else find_table(document)
    except LayoutError as error:
        raise InputError(f"{source} cannot be read as one table: {error}") from None


def _get_index_ids(table: Table) -> list[str | None] | None:
    """Return the index as ids, unless it equals the row numbers or the rows have their own."""
    ids = [None if value is None else format_key(value) for value in table.index]
    if all(row_id == str(row_index) for row_index, row_id in enumerate(ids)):
        return None
    keys = {key for row in table.rows for key in row}
    return None if any(key.strip().casefold() == "id" for key in keys) else ids


def _dump_row(row: Any) -> str:
    try:
        return json.dumps(row)
    except TypeError:
        # The row has a Number or a DuplicateKey.
        return dump_json(row)


def _prepend_id(line: str, row_id: str | None) -> str:
    """Insert `row_id` as the first member of the serialised object `line`."""
    separator = "" if line == "{}" else ", "
    return f"{INDEX_ID_PREFIX}{json.dumps(row_id)}{separator}{line[1:]}"


def _convert_to_json_lines(rows: list[Any], ids: list[str | None] | None) -> Member:
    lines = map(_dump_row, rows)
    if ids:
        lines = map(_prepend_id, lines, ids, strict=True)
    text = "".join(f"{line}\n" for line in lines) or "\n"
    return TABLE_COPY_NAME, io.BytesIO(text.encode())


def _convert_to_csv(rows: list[list[Any]]) -> Member:
    text = io.StringIO()
    writer = csv.writer(text)
    for row in rows:
        cells = [None if isinstance(cell, float) and math.isnan(cell) else cell for cell in row]
        if cells and all(cell in (None, "") for cell in cells):
            # The reader skips a line of bare separators, but a quoted space makes it a record.
            text.write('" "' + "," * (len(cells) - 1) + "\r\n")
        else:
            writer.writerow(cells)
    return "table.csv", io.BytesIO(text.getvalue().encode(errors="replace"))


def _convert_table(table: Table) -> Member:
    """Return the copy. Bare strings are texts, and bare lists are the rows of a CSV file."""
    rows = table.rows
    if all(isinstance(row, list) and len(row) == 1 for row in rows):
        rows = [row[0] for row in rows]
    if all(isinstance(row, str | None) for row in rows):
        rows = [{"text": row} for row in rows]
    if rows and all(isinstance(row, list) for row in rows):
        return _convert_to_csv(rows)
    return _convert_to_json_lines(rows, _get_index_ids(table))


def convert_json_table(source: Source) -> Iterator[Member]:
    """Yield the converted copy of `source`, or nothing if it is JSON Lines."""
    text = _read_document(source)
    table = _parse_table(source, text) if text else None
    if table is None:
        return
    try:
        member = _convert_table(table)
    except RecursionError:
        raise InputError(f"{source} has values that are nested too deeply. Flatten them.") from None
    yield member
