"""The format of a workbook's CSV copy: delimited text whose syntax is known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbdask.block import Rejection
from nbdask.kernels.arrays import Int64Array
from nbdask.kernels.fields import QUOTE, RFC_4180
from nbdask.readers.chunks import stream_chunks
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.rows import RejectionFactory, Rows, match_columns
from nbdask.readers.sources import Source
from nbdask.readers.splits import Split
from nbdask.readers.tabular import TableFormat
from nbdask.readers.text.bundles import Bundle
from nbdask.readers.text.delimited import Delimited
from nbdask.readers.text.dialect import Dialect
from nbdask.readers.text.records import iterate_records
from nbdask.readers.workbooks.sheets import INVALID_CELL_MARKER

_NEWLINE = ord("\n")
_SCAN_SIZE = 1 << 20


def _get_row_numbers(source: Source, line_numbers: Sequence[int]) -> list[int]:
    """Return the sheet's row for each line of its copy; they differ once a cell has a newline."""
    lines = np.array(line_numbers)
    row_numbers = lines.copy()
    quote_count = 0
    for chunk in stream_chunks(source, _NEWLINE, 0, _SCAN_SIZE):
        first_line = (chunk.lines_before or 0) + 1
        if first_line >= lines.max():
            break
        quotes = np.flatnonzero(chunk.data == QUOTE)
        quotes_before = quote_count + np.searchsorted(
            quotes, np.flatnonzero(chunk.data == _NEWLINE)
        )
        continued_lines = first_line + np.flatnonzero(quotes_before % 2)
        row_numbers -= np.searchsorted(continued_lines, lines)
        quote_count += len(quotes)
    return row_numbers.tolist()


def _reject_sheet_rows(
    source: Source, reject_lines: RejectionFactory, indices: Int64Array, reasons: list[str]
) -> tuple[Rejection, ...]:
    if not (rejections := reject_lines(indices, reasons)):
        return ()
    row_numbers = _get_row_numbers(source, [rejection.line for rejection in rejections])
    return tuple(
        replace(rejection, line=row_number, text=rejection.text.replace(INVALID_CELL_MARKER, ""))
        for rejection, row_number in zip(rejections, row_numbers, strict=True)
    )


def _describe_invalid_cell(column_name: str, text: str) -> str:
    if error_code := text.removeprefix(INVALID_CELL_MARKER):
        return f"the column {column_name!r} holds the error {error_code}. Correct the cell."
    return (
        f"the column {column_name!r} holds a formula without a calculated value. Recalculate and "
        "save the workbook in a spreadsheet program or, if the cell is text, store it as text."
    )


def _find_invalid_cells(rows: Rows, reader_config: ReaderConfig) -> dict[int, str]:
    """Return the reason, by row index, for each row with an invalid cell in a column in use."""
    ignored_names = (
        set(reader_config.spec.label_columns) - set(reader_config.keep)
        if reader_config.no_labels
        else set()
    )
    reasons: dict[int, str] = {}
    for name, column in rows.columns.items():
        if name not in ignored_names:
            for index in np.flatnonzero(pc.starts_with(column, INVALID_CELL_MARKER)).tolist():
                reasons.setdefault(index, _describe_invalid_cell(name, column[index].as_py()))
    return reasons


def _make_unique_names(names: Sequence[str], column_count: int) -> dict[str, int]:
    """Return the index of each column by a unique name; `column_N` where it has none."""
    indices: dict[str, int] = {}
    for index in range(column_count):
        name = names[index].removeprefix(INVALID_CELL_MARKER).strip() if index < len(names) else ""
        name = name or f"column_{index + 1}"
        while name in indices:
            name += f"_{index + 1}"
        indices[name] = index
    return indices


@dataclass(frozen=True)
class Workbook(Delimited):
    """Finds the header as in a CSV file, rejects rows with invalid cells, and copies to Parquet."""

    separators: str = ","
    #: The copy that nbdask 0.2.0 made of the sheet, if that differs.
    legacy_copy: Source | None = field(default=None, compare=False, repr=False)

    def detect_dialect(
        self, source: Source, reader_config: ReaderConfig, text: bytes | None = None
    ) -> Dialect:
        dialect = super().detect_dialect(
            source, replace(reader_config, separator=",", quotes='"'), text
        )
        return replace(dialect, syntax=RFC_4180, quoting=True, may_escape=False)

    def group_into_bundles(
        self, splits: Sequence[Split], reader_config: ReaderConfig
    ) -> Iterator[Split | Bundle]:
        """Return the splits unbundled, because a bundle is read without calling `read`."""
        return iter(splits)

    def read_first_rows(self, source: Source, reader_config: ReaderConfig) -> Rows:
        rows = super().read_first_rows(source, reader_config)
        return rows.reject_rows(_find_invalid_cells(rows, reader_config), len(rows.record_indices))

    def read(self, split: Split, reader_config: ReaderConfig) -> Iterator[Rows]:
        for rows in super().read(split, reader_config):
            rows = replace(
                rows,
                make_rejections=partial(_reject_sheet_rows, split.source, rows.make_rejections),
            )
            yield rows.reject_rows(
                _find_invalid_cells(rows, reader_config), reader_config.max_rejected
            )

    def read_tables(self, split: Split, reader_config: ReaderConfig) -> Iterator[pa.Table]:
        """Yield the records with all of their columns as text; an error cell gives its code."""
        dialect = self._dialect(split, reader_config)
        names = dialect.header or reader_config.spec.names or ("label", "text")
        if len(names) > dialect.max_field_count:
            # The input to predict may lack the label columns that --names lists.
            label_indices = match_columns(names, reader_config.spec.label_columns).values()
            names = tuple(name for index, name in enumerate(names) if index not in label_indices)
        indices = _make_unique_names(names, dialect.max_field_count)
        for _, fields in iterate_records(
            split, replace(dialect, columns=indices), reader_config.block_size
        ):
            columns = [fields.get_column(index) for index in indices.values()]
            columns = [pc.utf8_ltrim(column, INVALID_CELL_MARKER) for column in columns]
            yield pa.table(columns, list(indices))

    def copy_records(
        self, split: Split, reader_config: ReaderConfig, record_indices: Int64Array, prefix: str
    ) -> str:
        """Write Parquet, since a spreadsheet program evaluates a text such as `=1+1` in CSV."""
        return TableFormat.copy_records(self, split, reader_config, record_indices, prefix)
