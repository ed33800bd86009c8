"""Find the separator and the columns of a delimited file from its first lines.

A header is found by the names of the required columns. Without one, the columns are those of
`--names`, or `label,text`, and the separator is the one that gives that number of fields.
"""

import re
from dataclasses import dataclass, replace

import numpy as np

from nbdask.errors import InputError
from nbdask.kernels.arrays import UInt8Array
from nbdask.kernels.fields import SPACE
from nbdask.readers.chunks import HEAD_BYTES, MAX_HEADER_BYTES, iterate_head_lines
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.rows import make_missing_columns_error, match_columns
from nbdask.readers.sources import Source
from nbdask.readers.text.dialect import DEFAULT_COLUMN_NAMES, Dialect, split_line
from nbdask.readers.text.header_candidates import are_common_column_names
from nbdask.readers.text.syntax_detection import detect_row_names, detect_syntax
from nbdask.readers.text.titles import MAX_TITLE_LINES, check_titles

#: The number of data rows with which a possible header or title is compared.
SAMPLE_ROW_COUNT = 200
#: Without a header, a separator must give more than this fraction of rows the right field count.
_MIN_VALID_FRACTION = 0.49
_FIRST_FIELD_BYTES = 200
_COMMA_IN_SINGLE_QUOTES = re.compile(r"(^|,)'[^'\t]*,[^'\t]*'(,|$)")


def get_header_keyword(reader_config: ReaderConfig) -> str:
    """Return a lowercase substring of every valid header line, or "" if none is known."""
    return next((name.lower() for name in reader_config.required_columns if name.isascii()), "")


def _count_named_columns(header: list[str]) -> int:
    """Count the cells of `header` up to the last one that is not blank."""
    return max(index for index, cell in enumerate(header) if cell.strip()) + 1


def _is_space_separated(data: UInt8Array, dialect: Dialect, reader_config: ReaderConfig) -> bool:
    """Return whether the first words of each line are columns, and not the start of its text."""
    label_index = dialect.columns.get(reader_config.spec.label)
    if reader_config.separator and (reader_config.training or label_index is None):
        return True
    text = data.tobytes()
    rows = [line.split(None, dialect.max_field_count - 1) for line in text.splitlines()]
    rows = [row for row in rows if len(row) == dialect.max_field_count]
    if not rows or b"\t" in text or label_index is None:
        return False
    labels = [row[label_index].decode(errors="replace").strip('"') for row in rows]
    if reader_config.classes:
        class_keys = map(reader_config.spec.get_class_key, labels)
        known_label_count = sum(key in reader_config.classes for key in class_keys)
        return 2 * known_label_count > len(rows)
    return not any(separator in label for label in labels for separator in ",;|")


def _has_tab_in_first_field(data: UInt8Array, separator: int) -> bool:
    """Return whether an unquoted tab precedes the first `separator`, which suggests TSV."""
    first_field = data[:_FIRST_FIELD_BYTES].tobytes().split(bytes([separator]))[0]
    return b"\t" in first_field.split(b'"')[0].strip()


@dataclass(frozen=True)
class ColumnDetector:
    """Completes the dialect of one delimited file."""

    source: Source
    #: The first bytes of the file.
    head: bytes
    #: The dialect that has the file's line ending and quote character, and one column.
    line_dialect: Dialect
    reader_config: ReaderConfig
    #: The candidate separators, in order of preference.
    separators: str

    def detect_from_header(self) -> Dialect | None:
        """Use the first line that has the required columns as the header; None if there is none."""
        head = self.head
        keyword = get_header_keyword(self.reader_config)
        lines_above: list[str] = []
        head_lines = iterate_head_lines(head, self.line_dialect.newline, MAX_TITLE_LINES + 1)
        for _, line_end, line in head_lines:
            if line_end > len(head) >= MAX_HEADER_BYTES:
                break
            if keyword in line.lower():
                for separator in self.separators:
                    if self._is_header(line, separator, lines_above):
                        return self._create_header_dialect(line, line_end, separator, lines_above)
            lines_above.append(line)
        return None

    def _match_columns(self, names: list[str] | tuple[str, ...]) -> dict[str, int] | None:
        """Return the requested columns' indices in `names`; None if a required one is missing."""
        columns = match_columns(names, self.reader_config.requested_columns)
        is_complete = all(name in columns for name in self.reader_config.required_columns)
        return columns if is_complete else None

    def _is_header(self, line: str, separator: str, lines_above: list[str]) -> bool:
        cells = split_line(line, separator)
        columns = self._match_columns(cells)
        if columns is None:
            return False
        # One matching cell is weak evidence: below a row with as many cells, it is only data.
        cell_counts_above = (sum(map(bool, split_line(other, separator))) for other in lines_above)
        return len(columns) != 1 or _count_named_columns(cells) not in cell_counts_above

    def _create_header_dialect(
        self, line: str, line_end: int, separator: str, lines_above: list[str]
    ) -> Dialect:
        """Create the dialect for the header `line`, which ends at the offset `line_end`."""
        head = self.head
        newline = self.line_dialect.newline
        cells = split_line(line, separator)
        columns = match_columns(cells, self.reader_config.requested_columns)
        names = [cell.strip() for cell in cells]
        duplicates = [name for name, index in columns.items() if names.count(names[index]) > 1]
        if duplicates:
            raise InputError(
                f"{self.source}: two columns are called {duplicates[0]!r}. Rename one."
            )
        is_single_column = len(cells) == 1
        dialect = replace(
            self.line_dialect,
            separator=newline if is_single_column else ord(separator),
            data_start=min(line_end, len(head)),
            columns=columns,
            min_field_count=_count_named_columns(cells),
            max_field_count=len(cells),
            header=tuple(cells),
            leading_line_count=len(lines_above) + 1,
            title_line_count=sum(bool(other.strip(" \t,;|")) for other in lines_above),
            keep_blank=is_single_column,
        )
        if is_single_column:
            return dialect
        data = np.frombuffer(head[line_end : head.rfind(newline) + 1 or None], np.uint8)
        dialect = detect_row_names(data, dialect, is_header_quoted=line.startswith('"'))
        if dialect.title_line_count:
            sample = iterate_head_lines(head[line_end:], newline, SAMPLE_ROW_COUNT)
            lines_below = [text for *_, text in sample]
            check_titles(self.source, lines_above, lines_below, dialect, self.reader_config)
        return dialect

    def _list_name_candidates(self) -> list[tuple[str, ...]]:
        """List the possible column names. Input for prediction may lack the label columns."""
        read_spec = self.reader_config.spec
        names = read_spec.names or DEFAULT_COLUMN_NAMES
        if not read_spec.names or self.reader_config.training:
            return [names]
        label_indices = match_columns(names, read_spec.label_columns).values()
        other_names = (name for index, name in enumerate(names) if index not in label_indices)
        return [names, tuple(other_names)]

    def detect_without_header(self, data: UInt8Array) -> Dialect | None:
        """Return the dialect in which most of the lines `data` have a field for each name."""
        reader_config = self.reader_config
        for names in self._list_name_candidates():
            columns = self._match_columns(names)
            if columns is None:
                continue
            template = replace(
                self.line_dialect,
                columns=columns,
                min_field_count=len(names),
                max_field_count=len(names),
            )
            if len(names) == 1:
                return replace(template, keep_blank=True)
            dialect, valid_fraction = self._choose_separator(data, template)
            if dialect:
                # Below a header with unexpected names, ragged rows mean other columns.
                is_fatal = valid_fraction < 1 and not reader_config.max_rejected
                return None if is_fatal and self._has_unknown_header(data, dialect) else dialect
            if reader_config.spec.names and not reader_config.separator:
                dialect = detect_syntax(data, replace(template, separator=SPACE), reader_config)
                if dialect.syntax.rest > 0 and _is_space_separated(data, dialect, reader_config):
                    return dialect
        return None

    def _choose_separator(
        self, data: UInt8Array, template: Dialect
    ) -> tuple[Dialect | None, float]:
        """Return `template` with the best separator, and the fraction of rows that it fits.

        The first separator that fits all rows is chosen. Each is tried without quoting, with
        quoting, and with escapes, because those are decided later.
        """
        best_dialect = None
        best_fraction = _MIN_VALID_FRACTION
        for separator in self.separators.encode():
            if _has_tab_in_first_field(data, separator):
                continue
            dialect = replace(template, separator=separator)
            dialect = detect_syntax(data, dialect, self.reader_config)
            variants = ((dialect, False), (dialect, True), (dialect.with_escapes(True), True))
            for variant, quoting in variants:
                fields = variant.split_records(data, quoting)
                ragged_count = dialect.find_ragged_records(fields).sum()
                valid_fraction = 1 - ragged_count / max(len(fields.starts), 1)
                if valid_fraction == 1 and (
                    separator != SPACE or _is_space_separated(data, dialect, self.reader_config)
                ):
                    return dialect, valid_fraction
                if best_fraction < valid_fraction < 1:
                    best_dialect = dialect
                    best_fraction = valid_fraction
        return best_dialect, best_fraction

    def _has_unknown_header(self, data: UInt8Array, dialect: Dialect) -> bool:
        """Return whether the first line looks like a header although `label,text` is assumed."""
        if self.reader_config.spec.names:
            return False
        *_, first_line = next(iterate_head_lines(data[:HEAD_BYTES].tobytes(), dialect.newline, 1))
        return are_common_column_names(split_line(first_line, chr(dialect.separator)))

    def _find_closest_header(self, lines: list[str]) -> tuple[int, list[str]]:
        """Return the line number and cells of the earliest line with the most requested columns."""
        candidates = [
            (line_number, split_line(line, separator))
            for line_number, line in enumerate(lines, 1)
            for separator in self.separators
            if line.strip()
        ]

        def score_candidate(candidate: tuple[int, list[str]]) -> tuple[int, int, int]:
            line_number, cells = candidate
            match_count = len(match_columns(cells, self.reader_config.requested_columns))
            return match_count, -line_number, len(cells)

        return max(candidates, key=score_candidate, default=(1, []))

    def make_detection_error(self) -> InputError:
        """Return the error that best explains why no dialect was found."""
        source = self.source
        reader_config = self.reader_config
        names = reader_config.spec.names
        if len(self.head) >= MAX_HEADER_BYTES:
            return InputError(
                f"{source}: its header is longer than the limit of {MAX_HEADER_BYTES >> 20} MiB."
            )
        if b"\0" in self.head:
            return InputError(f"{source} is a binary file of an unknown type, and not a table.")
        head_lines = iterate_head_lines(self.head, self.line_dialect.newline, MAX_TITLE_LINES)
        lines = [line for *_, line in head_lines]
        if not reader_config.quotes and lines and _COMMA_IN_SINGLE_QUOTES.search(lines[0]):
            return InputError(
                f'{source}, line 1: a field seems to be in single quotes. Give --quotes "\'".'
            )
        line_number, cells = self._find_closest_header(lines)
        if not names:
            return make_missing_columns_error(f"{source}, line {line_number}", cells, reader_config)
        if self._match_columns(names) is None:
            return make_missing_columns_error("--names", names, reader_config)
        return InputError(
            f"{source}, line {line_number}: --names lists {len(names)} columns, but the line has "
            f"{len(cells)} fields. Name every column, or give --separator."
        )
