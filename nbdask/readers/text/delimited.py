"""The delimited text format (CSV, TSV and similar), whose dialect is detected for each file."""

import re
from dataclasses import dataclass, replace

import numpy as np

from nbdask.kernels.arrays import UInt8Array
from nbdask.kernels.fields import RFC_4180, Syntax
from nbdask.readers.chunks import (
    BOM,
    HEAD_BYTES,
    detect_newline,
    iterate_head_lines,
    read_head,
    read_leading_lines,
)
from nbdask.readers.numbers import NumberFormat, infer_number_format
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.rows import make_missing_columns_error, match_columns
from nbdask.readers.signatures import check_signature
from nbdask.readers.sources import Source
from nbdask.readers.text.column_detection import (
    SAMPLE_ROW_COUNT,
    ColumnDetector,
    get_header_keyword,
)
from nbdask.readers.text.dialect import (
    DEFAULT_COLUMN_NAMES,
    Dialect,
    create_line_dialect,
    split_line,
)
from nbdask.readers.text.syntax_detection import detect_syntax, may_have_nonstandard_syntax
from nbdask.readers.text.text_format import TextFormat
from nbdask.readers.text.titles import MAX_TITLE_LINES

_MAX_COLUMN_NAME_LENGTH = 100
#: R's write.table puts spaces between quoted names.
_SPACE_SEPARATED_HEADER = re.compile(rb'"[^"\r\n]*" "')


def _get_numeric_indices(dialect: Dialect, reader_config: ReaderConfig) -> list[int]:
    """Return the field indices of the numeric and binned columns."""
    names = (*reader_config.spec.numeric, *reader_config.spec.bins)
    return [dialect.columns[name] for name in names if name in dialect.columns]


def _detect_number_format(
    data: UInt8Array, dialect: Dialect, numeric_indices: list[int]
) -> NumberFormat:
    """Infer the decimal and thousands separators from the valid records of `data`."""
    fields = dialect.split_records(data, bool(dialect.quoting))
    fields = fields.drop_records(np.flatnonzero(dialect.find_ragged_records(fields)))
    columns = [fields.get_column(dialect.column_indices.index(index)) for index in numeric_indices]
    return infer_number_format(columns, dialect.separator == ord(";"))


def _may_have_other_number_format(
    text: bytes, dialect: Dialect, reader_config: ReaderConfig
) -> bool:
    """Return False only if `text` certainly has the number format of `dialect`."""
    if not _get_numeric_indices(dialect, reader_config):
        return False
    # In a comma-separated file, only a quoted cell can contain a comma.
    may_have_commas = (b'"' if dialect.separator == ord(",") else b",") in text
    return may_have_commas or dialect.number_format.decimal_separator != "."


def _may_have_header(text: bytes, dialect: Dialect, reader_config: ReaderConfig) -> bool:
    """Return False only if no leading line of `text` can be a header."""
    lines = text[:HEAD_BYTES].split(bytes([dialect.newline]), MAX_TITLE_LINES + 1)
    max_length = _MAX_COLUMN_NAME_LENGTH * dialect.max_field_count
    short_lines = b"".join(line for line in lines if len(line) < max_length)
    return get_header_keyword(reader_config).encode() in short_lines.lower()


@dataclass(frozen=True)
class Delimited(TextFormat):
    """Records whose fields are separated by a single character."""

    #: The candidate separators, in order of preference.
    separators: str = "\t,;|"

    def _choose_quoting(self, dialect: Dialect, reader_config: ReaderConfig) -> bool | None:
        """Return `Dialect.quoting`: as `--quotes` says, else True for CSV, else undecided."""
        if reader_config.quotes:
            return reader_config.quotes != "no"
        is_single_column = dialect.separator == dialect.newline
        separator = self.separators[0] if is_single_column else chr(dialect.separator)
        return True if separator in ",;" else None

    def _get_separators(self, head: bytes, reader_config: ReaderConfig) -> str:
        """Return the candidate separators for the file that starts with `head`."""
        if reader_config.separator:
            return reader_config.separator
        return self.separators + (" " if _SPACE_SEPARATED_HEADER.match(head) else "")

    def _check_is_headerless_table(
        self, source: Source, head: bytes, reader_config: ReaderConfig
    ) -> None:
        """Reject another file type, and a header that has only some of the required columns."""
        read_spec = reader_config.spec
        if not (reader_config.separator or len(read_spec.names) == 1):
            check_signature(source, head)
        if read_spec.names:
            return
        names = self._guess_header(head, reader_config)
        if match_columns(names, (*reader_config.required_columns, *read_spec.label_columns)):
            raise make_missing_columns_error(f"{source}, line 1", names, reader_config)

    def _detect_columns(self, detector: ColumnDetector, lines: UInt8Array) -> Dialect:
        """Detect the separator, columns and syntax. `lines` is the head up to its last line end."""
        reader_config = detector.reader_config
        if dialect := detector.detect_from_header():
            return detect_syntax(lines[dialect.data_start :], dialect, reader_config)
        self._check_is_headerless_table(detector.source, detector.head, reader_config)
        if dialect := detector.detect_without_header(lines[detector.line_dialect.data_start :]):
            return dialect
        raise detector.make_detection_error()

    def detect_dialect(
        self, source: Source, reader_config: ReaderConfig, text: bytes | None = None
    ) -> Dialect:
        head, is_whole_file = read_leading_lines(source, MAX_TITLE_LINES + 2, text)
        line_dialect = create_line_dialect(source, head)
        quotes = reader_config.quotes
        if quotes and len(quotes) == 1:
            line_dialect = replace(line_dialect, syntax=Syntax(ord(quotes), escapes=quotes == "'"))
        if is_whole_file and not head[line_dialect.data_start :].strip(b" \t\r\n,;|"):
            # A blank file is a table that has the required columns and no rows.
            columns = {name: index for index, name in enumerate(reader_config.required_columns)}
            return replace(line_dialect, data_start=len(head), columns=columns)

        end = len(head) if is_whole_file else head.rfind(line_dialect.newline) + 1 or len(head)
        lines = np.frombuffer(head[:end], np.uint8)
        separators = self._get_separators(head, reader_config)
        detector = ColumnDetector(source, head, line_dialect, reader_config, separators)
        dialect = self._detect_columns(detector, lines)
        quoting = self._choose_quoting(dialect, reader_config)
        text_names = [name for name in reader_config.spec.text if name in dialect.columns]
        dialect = replace(
            dialect,
            text_indices=tuple(dialect.columns[name] for name in text_names),
            quoting=quoting,
            may_escape=quoting is not False and not dialect.syntax.escapes,
        )
        if numeric_indices := _get_numeric_indices(dialect, reader_config):
            data = lines[dialect.data_start :]
            number_format = _detect_number_format(data, dialect, numeric_indices)
            dialect = replace(dialect, number_format=number_format)
        return dialect

    def read_stored_columns(self, source: Source, reader_config: ReaderConfig) -> list[str]:
        dialect = self.detect_dialect(source, reader_config)
        names = dialect.header or reader_config.spec.names or DEFAULT_COLUMN_NAMES
        if dialect.header or dialect.max_field_count == len(names):
            return [name.strip() for name in names]
        return list(dialect.columns)

    def read_declared_columns(self, source: Source, reader_config: ReaderConfig) -> list[str]:
        return self._guess_header(read_head(source), reader_config)

    def _guess_header(self, head: bytes, reader_config: ReaderConfig) -> list[str]:
        """Return the cells of the first line, or [] if one of them occurs again in its column."""
        head_lines = iterate_head_lines(head, detect_newline(head), SAMPLE_ROW_COUNT)
        lines = [line for *_, line in head_lines if line.strip(" \t,;|")] or [""]
        candidates = self._get_separators(head, reader_config)
        separator = next((candidate for candidate in candidates if candidate in lines[0]), ",")
        header, *rows = (split_line(line, separator) for line in lines)
        # One extra cell is a row name, as R writes it.
        rows = [row[1:] if len(row) == len(header) + 1 and row[-1] else row for row in rows]
        has_repeated_cell = any(
            cell and cell == name
            for row in rows
            if row != header
            for cell, name in zip(row, header, strict=False)
        )
        return [] if has_repeated_cell else header

    def _has_preferred_separator(
        self, text: bytes, dialect: Dialect, reader_config: ReaderConfig
    ) -> bool:
        """Return whether `text` has a character that detection prefers to `dialect.separator`."""
        separator = chr(dialect.separator)
        preferred = (reader_config.separator or self.separators).partition(separator)[0]
        if separator != "\t":
            preferred += "\t"
        return any(byte in text for byte in preferred.encode())

    def has_same_dialect(
        self, text: bytes, reference_text: bytes, dialect: Dialect, reader_config: ReaderConfig
    ) -> bool:
        has_row_names = dialect.header[:1] == ("",)
        if (
            dialect.max_field_count == 1
            or 0 in text
            or detect_newline(text[:HEAD_BYTES]) != dialect.newline
            or dialect.syntax != RFC_4180
            or has_row_names
            or may_have_nonstandard_syntax(text, dialect)
            or _may_have_other_number_format(text, dialect, reader_config)
        ):
            return False
        preamble = reference_text[: dialect.data_start]
        if dialect.header:
            is_header_line = not dialect.title_line_count and preamble[-1] == dialect.newline
            return is_header_line and text.startswith(preamble)
        return not (
            preamble
            or text.startswith(BOM)
            or dialect.max_field_count < len(reader_config.spec.names)
            or _may_have_header(text, dialect, reader_config)
            or self._has_preferred_separator(text, dialect, reader_config)
        )
