"""Detect deviations from RFC 4180 in the first rows of a delimited file.

In this module `data` is whole lines that follow any header. Each `detect_*` function returns
`dialect` unchanged unless it finds its deviation.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbdask.kernels.arrays import BoolArray, UInt8Array
from nbdask.kernels.fields import (
    APOSTROPHE,
    MULTILINE,
    QUOTE,
    QUOTED,
    SPACE,
    STRAY_QUOTE,
    UNCLOSED_QUOTE,
    Fields,
)
from nbdask.readers.chunks import HEAD_BYTES
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.text.dialect import Dialect

_MAX_SAMPLED_COLUMNS = 100


def _split_leading_fields(data: UInt8Array, dialect: Dialect, field_count: int) -> Fields:
    """Parse the records with at least `field_count` fields, and make those fields the columns."""
    columns = {str(index): index for index in range(min(field_count, _MAX_SAMPLED_COLUMNS))}
    fields = replace(dialect, columns=columns, header=()).split_records(data, quoting=True)
    return fields.drop_records(np.flatnonzero(fields.field_counts < field_count))


def _get_first_bytes(fields: Fields, column_index: int) -> UInt8Array:
    """Return the first byte of each non-empty cell of a column."""
    starts, ends = fields.spans[column_index].T
    return fields.data[starts[starts < ends]]


def _match_cells(cells: pa.Array, pattern: str) -> BoolArray:
    return np.asarray(pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False))


def _detect_padding(data: UInt8Array, dialect: Dialect) -> Dialect:
    """Enable padding if a space follows the first comma or semicolon of every row."""
    if chr(dialect.separator) not in ",;":
        return dialect
    first_bytes = _get_first_bytes(_split_leading_fields(data, dialect, 2), 1)
    if not len(first_bytes) or (first_bytes != SPACE).any():
        return dialect
    padded_dialect = replace(dialect, syntax=dialect.syntax._replace(padded=True))
    has_stray_quote = (padded_dialect.split_records(data, quoting=True).flags & STRAY_QUOTE).any()
    return dialect if has_stray_quote else padded_dialect


def _detect_single_quotes(data: UInt8Array, dialect: Dialect) -> Dialect:
    """Switch to single quotes with backslash escapes if the rows are as Weka writes them.

    The rows must parse without errors, and every cell with a space or a separator must be quoted.
    There must be such a cell, or a column in which every value is quoted.
    """
    if APOSTROPHE not in data or (dialect.split_records(data, quoting=True).flags & QUOTED).any():
        return dialect
    weka_dialect = replace(dialect, syntax=dialect.syntax._replace(quote=APOSTROPHE, escapes=True))
    fields = weka_dialect.split_records(data, quoting=True)
    has_invalid_quotes = (fields.flags & (STRAY_QUOTE | MULTILINE | UNCLOSED_QUOTE)).any()
    if has_invalid_quotes or weka_dialect.find_ragged_records(fields).any():
        return dialect
    fields = _split_leading_fields(data, weka_dialect, dialect.min_field_count)
    has_evidence = False
    for column_index, spans in enumerate(fields.spans):
        cells = fields.get_column(column_index)
        is_quoted = data[np.minimum(spans[:, 0], len(data) - 1)] == APOSTROPHE
        needs_quotes = _match_cells(cells, "[ ,;]")
        if (needs_quotes & ~is_quoted).any():
            return dialect
        # Weka writes a missing value as an unquoted question mark.
        has_value = _match_cells(cells, "[^?]")
        if needs_quotes.any() or (is_quoted.any() and is_quoted[has_value].all()):
            has_evidence = True
    return weka_dialect if has_evidence else dialect


def detect_syntax(data: UInt8Array, dialect: Dialect, reader_config: ReaderConfig) -> Dialect:
    """Detect padding, single quotes (unless `--quotes` is given), and a text with spaces."""
    if dialect.max_field_count == 1:
        return dialect
    last_index = dialect.max_field_count - 1
    is_text_last = last_index in map(dialect.columns.get, reader_config.spec.text)
    if dialect.separator == SPACE and is_text_last:
        # The text takes the rest of its line, including any spaces.
        dialect = replace(dialect, syntax=dialect.syntax._replace(rest=last_index))
    dialect = _detect_padding(data, dialect)
    if reader_config.quotes or chr(dialect.separator) not in ",;":
        return dialect
    return _detect_single_quotes(data, dialect)


def may_have_nonstandard_syntax(text: bytes, dialect: Dialect) -> bool:
    """Return False only if the file `text` has neither padding nor single quotes."""
    separator = bytes([dialect.separator])
    if separator not in b",;":
        return False
    rows = text[dialect.data_start : HEAD_BYTES]
    return (
        rows.partition(separator)[2].startswith(b" ")
        or rows.startswith(b"'")
        or separator + b"'" in rows
        or bytes([dialect.newline]) + b"'" in rows
    )


def detect_row_names(data: UInt8Array, dialect: Dialect, is_header_quoted: bool) -> Dialect:
    """Shift the columns if each row starts with a name that has no header cell, as R writes it.

    The names must be distinct, and either all quoted or all integers.
    """
    field_count = dialect.max_field_count + 1
    shifted_dialect = replace(
        dialect,
        columns={name: index + 1 for name, index in dialect.columns.items()},
        min_field_count=field_count,
        max_field_count=field_count,
        header=("", *dialect.header),
    )
    for escapes in (True, False):
        fields = _split_leading_fields(data, shifted_dialect.with_escapes(escapes), 1)
        fields = fields.drop_records(np.flatnonzero(fields.flags & UNCLOSED_QUOTE))
        # An extra field that is always empty is only a trailing separator.
        has_extra_value = (fields.filled_field_counts == field_count).any()
        if has_extra_value and (fields.field_counts == field_count).all():
            break
    else:
        return dialect
    names = fields.get_column(0).cast("large_binary").to_pylist()
    are_distinct = len(set(names)) == len(names)
    are_quoted = is_header_quoted and (_get_first_bytes(fields, 0) == QUOTE).all()
    # A comma in a text also gives an extra field, so commas need more rows as evidence.
    min_row_count = 10 if dialect.separator == ord(",") else 3
    are_integers = len(names) >= min_row_count and all(name.isdigit() for name in names)
    return shifted_dialect if are_distinct and (are_quoted or are_integers) else dialect
