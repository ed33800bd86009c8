"""Conversion of one sheet of a workbook to a CSV file in scratch, with a record for each row.

Models identify a workbook by the digest of this file, so its bytes must not change.
"""

import csv
import io
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import ParseError

from nbdask.errors import InputError, OptionError
from nbdask.readers.chunks import read_range
from nbdask.readers.containers.archives import (
    UnpackBudget,
    get_size_limit,
    open_zip,
    translate_archive_errors,
)
from nbdask.readers.containers.scratch_copies import COPY_BUFFER_SIZE, ScratchWriter
from nbdask.readers.containers.unpacking import decompress_to_scratch
from nbdask.readers.sources import Source
from nbdask.readers.workbooks.package import Package, SheetInfo
from nbdask.readers.workbooks.reader import Workbook
from nbdask.readers.workbooks.sheets import Grid, Sheet, has_data, read_sheet

_COPY_NAME = "table.csv"
#: The signature of the container that holds an .xls file or an encrypted workbook.
_COMPOUND_FILE_SIGNATURE = b"\xd0\xcf\x11\xe0"


def _list_names(sheets: Iterable[SheetInfo]) -> str:
    return ", ".join(repr(info.name) + ("" if info.is_visible else " (hidden)") for info in sheets)


def _select_sheet(source: Source, package: Package, name: str | None) -> SheetInfo:
    """Return the sheet called `name` or, without a name, the only visible sheet with data."""
    sheets = package.sheets
    if name is not None:
        for info in sheets:
            if info.name.casefold() == name.casefold():
                return info
        raise OptionError(
            f"--sheet must name a sheet of {source}; got {name!r}. "
            f"Its sheets are {_list_names(sheets)}."
        )
    filled_sheets = [info for info in sheets if info.is_visible and has_data(package, info)]
    if len(filled_sheets) == 1:
        return filled_sheets[0]
    if filled_sheets:
        raise OptionError(
            f"{source} has data on several sheets: {_list_names(filled_sheets)}. "
            "Choose one with --sheet."
        )
    if hidden_sheets := [
        info for info in sheets if not info.is_visible and has_data(package, info)
    ]:
        raise OptionError(
            f"{source} has data only on hidden sheets: {_list_names(hidden_sheets)}. "
            "Choose one with --sheet."
        )
    if not sheets:
        raise ValueError("it has no worksheet")
    return sheets[0]


def _load_sheet(source: Source, name: str | None) -> tuple[Sheet, str]:
    """Return the selected sheet, and a name for its copy that no other sheet's copy has."""
    if read_range(source, 0, 4).tobytes() == _COMPOUND_FILE_SIGNATURE:
        raise InputError(
            f"{source} is encrypted or in the .xls format. Save it as .xlsx without a password."
        )
    try:
        with translate_archive_errors(source), open_zip(source, UnpackBudget(source)) as archive:
            package = Package(archive)
            info = _select_sheet(source, package, name)
            is_first = info == next((other for other in package.sheets if other.is_visible), None)
            prefix = "" if is_first else f"sheet-{quote(info.name, safe='')}-"
            return read_sheet(package, info), prefix + _COPY_NAME
    except InputError, OptionError:
        raise
    except (ParseError, LookupError, ValueError, RecursionError) as error:
        raise InputError(
            f"{source} is damaged or not an .xlsx workbook ({error}). Get a whole copy of it."
        ) from None


def _get_shape(cells: Grid) -> tuple[int, int]:
    """Return the numbers of the last row and of the last column."""
    return max(cells, default=0), max(map(max, cells.values()), default=0)


def _check_table_size(source: Source, cells: Grid) -> None:
    row_count, column_count = _get_shape(cells)
    text_size = sum(len(text) for row in cells.values() for text in row.values())
    size = row_count * column_count + text_size
    if size > get_size_limit(source):
        raise InputError(
            f"{source} unpacks past the limit of {get_size_limit(source):,} bytes: its sheet spans "
            f"{row_count:,} rows and {column_count:,} columns, with {text_size:,} characters. "
            "Delete any stray cells outside the table, or save the sheet as CSV."
        )


def _write_csv(cells: Grid, file: Any) -> None:
    """Write the rectangle from A1 to the last row and column as CSV."""
    row_count, column_count = _get_shape(cells)
    if not cells:
        # Readers expect no empty files, since discovery skips those.
        file.write(b"\n")
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    # The csv module quotes a lone empty field.
    empty_line = ("," * (column_count - 1) or '""') + "\r\n"
    for row_number in range(1, row_count + 1):
        if row_number in cells:
            fields = [""] * column_count
            for column, text in cells[row_number].items():
                fields[column - 1] = text
            writer.writerow(fields)
        else:
            buffer.write(empty_line)
        if buffer.tell() >= COPY_BUFFER_SIZE or row_number == row_count:
            file.write(buffer.getvalue().encode())
            buffer.seek(0)
            buffer.truncate()


def convert_workbook(source: Source, sheet_name: str | None, writer: ScratchWriter) -> Source:
    """Return a CSV copy of the sheet `sheet_name`, or of the only visible sheet with data."""
    sheet, copy_name = _load_sheet(decompress_to_scratch(source, writer), sheet_name)
    _check_table_size(source, sheet.cells)

    def write_copy(cells: Grid) -> Source:
        return writer.write_member(source, copy_name, partial(_write_csv, cells))

    legacy_copy = write_copy(sheet.get_legacy_cells()) if sheet.legacy_texts else None
    return replace(write_copy(sheet.cells), format=Workbook(legacy_copy=legacy_copy))
