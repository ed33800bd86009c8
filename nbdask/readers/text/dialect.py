"""The dialect of a text file: its separators, quoting, header and column indices."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
import pyarrow as pa

from nbdask.block import casefold_name
from nbdask.errors import InputError
from nbdask.kernels.arrays import BoolArray, Int64Array, UInt8Array
from nbdask.kernels.fields import RFC_4180, SPACE, Fields, Syntax, split_fields
from nbdask.readers.chunks import BOM, detect_newline
from nbdask.readers.numbers import DEFAULT_NUMBER_FORMAT, NumberFormat
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.rows import Rows
from nbdask.readers.signatures import check_signature
from nbdask.readers.sources import Source

#: The name of the only column of a line dialect, which holds each whole line.
LINE_COLUMN = ""
#: The column names of a delimited file that has neither a header nor `--names`.
DEFAULT_COLUMN_NAMES = ("label", "text")

_MAX_COMMENT_INDENT = 16
_ASCII_LOWERCASE_BIT = 0x20


class LineDecoder(Protocol):
    """Extracts columns from whole lines, for a format such as JSON Lines or fastText."""

    def decode_lines(self, lines: Rows, reader_config: ReaderConfig) -> Rows:
        """Replace the `LINE_COLUMN` of `lines` with the requested columns."""

    def infer_schema(
        self, line_batches: Iterable[pa.Array], reader_config: ReaderConfig
    ) -> pa.Schema:
        """Return the requested columns that the lines have."""


@dataclass(frozen=True)
class Dialect:
    """Everything that is needed to parse any range of one text file."""

    #: The byte that ends a line.
    newline: int
    #: The byte between fields. It equals `newline` in a file of one column.
    separator: int
    #: The offset of the first record, after any byte order mark, titles and header.
    data_start: int
    #: Whether quotes enclose fields; None if only a scan of the whole file can tell.
    quoting: bool | None = False
    syntax: Syntax = RFC_4180
    #: Whether only a scan of the whole file can tell if backslashes escape quotes.
    may_escape: bool = False
    #: Lines that start with this byte are skipped.
    comment_byte: int | None = None
    #: The field index of each requested column that the file has.
    columns: dict[str, int] = field(default_factory=dict)
    #: The field indices of the text columns.
    text_indices: tuple[int, ...] = ()
    #: A record must have at least this many fields.
    min_field_count: int = 1
    #: Any fields beyond this many must be empty.
    max_field_count: int = 1
    #: The cells of the header, if there is one.
    header: tuple[str, ...] = ()
    #: The number of lines before `data_start`.
    leading_line_count: int = 0
    #: The number of lines above the header that are not blank.
    title_line_count: int = 0
    number_format: NumberFormat = DEFAULT_NUMBER_FORMAT
    #: Whether a blank line is a record.
    keep_blank: bool = False
    #: Set for a format whose only field is the whole line.
    decoder: LineDecoder | None = None

    @property
    def column_indices(self) -> tuple[int, ...]:
        """The distinct field indices of `columns`, in the order of `Fields.get_column`."""
        return tuple(sorted(set(self.columns.values())))

    def with_escapes(self, escapes: bool) -> Dialect:
        """Return a copy in which it is decided whether backslashes escape quotes."""
        return replace(self, syntax=self.syntax._replace(escapes=escapes), may_escape=False)

    def split_records(self, data: UInt8Array, quoting: bool, starts_inside: bool = False) -> Fields:
        """Parse whole lines into records, dropping comments and repeated headers.

        With `starts_inside`, `data` starts inside a quoted field, so the first record is partial.
        """
        fields = split_fields(
            data,
            self.separator,
            self.newline,
            self.column_indices,
            syntax=self.syntax,
            quoting=quoting,
            inside=starts_inside,
            keep_blank=self.keep_blank,
        )
        if self.comment_byte:
            return fields.drop_records(_find_comment_lines(fields, self.comment_byte))
        if self.header and self.max_field_count > 1:
            return fields.drop_records(self._find_repeated_headers(fields, starts_inside))
        return fields

    def find_ragged_records(self, fields: Fields) -> BoolArray:
        """Return a mask of the records that have too few or too many fields."""
        has_too_few = fields.field_counts < self.min_field_count
        return has_too_few | (fields.filled_field_counts > self.max_field_count)

    def _find_header_like_records(self, fields: Fields, starts_inside: bool) -> Int64Array:
        """Return the indices of short records whose last requested field starts with its name.

        This vectorized filter leaves so few records that Python can compare them in full.
        """
        data = fields.data
        column_index = self.column_indices[-1]
        column_name = self.header[column_index].encode()
        # Allow for quotes, padding and separators, a byte order mark and the line end.
        max_length = sum(len(cell.encode()) + 4 for cell in self.header) + 8
        indices = np.flatnonzero(fields.ends - fields.starts <= max_length)
        first_whole_index = int(starts_inside)
        has_column = fields.field_counts[indices] > column_index
        indices = indices[(indices >= first_whole_index) & has_column]
        starts, ends = fields.spans[-1, indices].T
        for prefix_byte in (SPACE, self.syntax.quote):
            starts = starts + (data[np.minimum(starts, len(data) - 1)] == prefix_byte)
        matches = np.flatnonzero(ends - starts >= len(column_name))
        for offset, byte in enumerate(column_name):
            lowercase_bytes = data[starts[matches] + offset] | _ASCII_LOWERCASE_BIT
            matches = matches[lowercase_bytes == byte | _ASCII_LOWERCASE_BIT]
        return indices[matches]

    def _find_repeated_headers(self, fields: Fields, starts_inside: bool) -> Int64Array:
        """Return the indices of records that equal the header, ignoring case, quotes and a BOM."""
        expected_names = [casefold_name(cell) for cell in self.header[: self.min_field_count]]

        def is_header(index: int) -> bool:
            record = fields.data[fields.starts[index] : fields.ends[index]].tobytes()
            line = record.decode("utf-8-sig", "replace").strip("\r\n")
            cells = split_line(line, chr(self.separator))[: self.min_field_count]
            return list(map(casefold_name, cells)) == expected_names

        indices = self._find_header_like_records(fields, starts_inside)
        return indices[[is_header(index) for index in indices]]


def _find_comment_lines(fields: Fields, comment_byte: int) -> Int64Array:
    """Return the indices of records that start with `comment_byte`, after any indentation.

    No record of `fields` may be blank.
    """
    starts = fields.starts.copy()
    indented_indices = np.arange(len(starts))
    for _ in range(_MAX_COMMENT_INDENT):
        indented_indices = indented_indices[fields.data[starts[indented_indices]] <= SPACE]
        starts[indented_indices] += 1
    return np.flatnonzero(fields.data[starts] == comment_byte)


def split_line(line: str, separator: str) -> list[str]:
    """Split a possible header line into cells, removing double or single quotes around each."""
    line = line.replace("\r", " ").replace("\n", " ")
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        # A cell is longer than the csv module allows, so this is not a header.
        return [line]
    return [cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == "'" else cell for cell in cells]


def _check_is_text(source: Source, head: bytes) -> None:
    """Raise `InputError` if `head` starts a known document type, or looks like UTF-16."""
    check_signature(source, head, is_document=True)
    has_utf16_bom = head[:2] in (b"\xff\xfe", b"\xfe\xff")
    has_many_null_bytes = len(head) > 64 and 3 * head.count(0) > len(head)
    if has_utf16_bom or has_many_null_bytes:
        raise InputError(
            f"{source}, line 1: this is not UTF-8. If it is text, try --encoding utf-16."
        )


def create_line_dialect(source: Source, head: bytes) -> Dialect:
    """Create the dialect in which each non-blank line is a record with a single field."""
    _check_is_text(source, head)
    newline = detect_newline(head)
    return Dialect(
        newline=newline,
        separator=newline,
        data_start=len(BOM) if head.startswith(BOM) else 0,
        columns={LINE_COLUMN: 0},
    )
