"""A worksheet as a sparse grid of texts, so that memory is proportional to its filled cells."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from xml.etree.ElementTree import Element

from nbdask.readers.workbooks.package import (
    CellStyle,
    Package,
    SheetInfo,
    get_local_name,
    read_rich_text,
    unescape_text,
)

#: Starts the text of a cell that has no value; any error code follows. XML forbids this character.
INVALID_CELL_MARKER = "\uffff"

#: Texts by row number and then by column number, both from 1.
Grid = dict[int, dict[int, str]]

_MAX_COLUMN_COUNT = 16_384
_RANGE = re.compile(r"([A-Z]+)(\d+):[A-Z]+(\d+)")
_DEFAULT_STYLE = CellStyle()


@dataclass
class Sheet:
    """The filled cells of a worksheet."""

    cells: Grid = field(default_factory=dict)
    #: The cells that nbdask 0.2.0 read differently, with its texts; None where it saw no cell.
    legacy_texts: dict[int, dict[int, str | None]] = field(default_factory=dict)

    def get_legacy_cells(self) -> Grid:
        """Return the cells as nbdask 0.2.0 read them."""
        cells = dict(self.cells)
        for row_number, legacy_row in self.legacy_texts.items():
            texts = cells.pop(row_number) | legacy_row
            if row := {column: text for column, text in texts.items() if text is not None}:
                cells[row_number] = row
        return cells


@lru_cache(_MAX_COLUMN_COUNT)
def _parse_column_name(letters: str) -> int:
    number = 0
    for letter in letters.upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    if not letters.isalpha() or not 1 <= number <= _MAX_COLUMN_COUNT:
        raise ValueError(f"{letters!r} is not a column")
    return number


def _read_cell(cell: Element, package: Package) -> tuple[str, str | None] | None:
    """Return the text of `cell` and the text that nbdask 0.2.0 read; None if it has no content."""
    stored = None
    has_formula = False
    for child in cell:
        name = get_local_name(child.tag)
        if name == "is":
            text = read_rich_text(child)
            return text, text
        if name == "v":
            stored = child.text or ""
        elif name == "f":
            has_formula = True
    return _decode_value(cell, stored, has_formula, package)


def _decode_value(
    cell: Element, stored: str | None, has_formula: bool, package: Package
) -> tuple[str, str | None] | None:
    """Convert the `stored` value of `cell` by its type. The result is that of `_read_cell`."""
    cell_type = cell.get("t", "n")
    if cell_type == "str" and stored is not None:
        text = unescape_text(stored)
    elif not stored:
        return (INVALID_CELL_MARKER, None) if has_formula else None
    elif cell_type == "s":
        text = package.shared_strings[int(stored)]
    elif cell_type == "e":
        return INVALID_CELL_MARKER + stored, ""
    elif cell_type == "b":
        text = str(stored not in ("0", "false"))
    elif cell_type == "n":
        style = package.styles.get(cell.get("s", "0"), _DEFAULT_STYLE)
        # XlsxWriter, which pandas uses, stores 0 as the result of every formula.
        is_placeholder = has_formula and stored == "0" and package.needs_calculation
        text = INVALID_CELL_MARKER if is_placeholder else style.format(stored)
        return text, style.legacy_format(stored)
    else:
        text = stored
    return text, text


def _read_row(row: Element, package: Package) -> Iterator[tuple[int, str, str | None]]:
    """Yield the column number, the text and the 0.2.0 text of each cell that has content."""
    column = 0
    for cell in row:
        reference = cell.get("r")
        column = _parse_column_name(reference.rstrip("0123456789")) if reference else column + 1
        if len(cell) and (texts := _read_cell(cell, package)):
            yield column, *texts


def _fill_merged_range(sheet: Sheet, row_numbers: list[int], reference: str) -> None:
    """Copy the value of a merged range down its first column, to rows with content of their own."""
    if not (match := _RANGE.fullmatch(reference)):
        return
    column = _parse_column_name(match[1])
    first_row = int(match[2])
    if not (text := sheet.cells.get(first_row, {}).get(column)):
        return
    start = bisect_right(row_numbers, first_row)
    stop = bisect_right(row_numbers, int(match[3]))
    for row_number in row_numbers[start:stop]:
        row = sheet.cells[row_number]
        sheet.legacy_texts.setdefault(row_number, {}).setdefault(column, row.get(column))
        row[column] = text


def has_data(package: Package, info: SheetInfo) -> bool:
    """Return whether any cell of the sheet is filled."""
    rows = package.iterate_elements(info.part_name, "row")
    return any(text for row in rows for _, text, _ in _read_row(row, package))


def read_sheet(package: Package, info: SheetInfo) -> Sheet:
    """Return the cells of a sheet, with the value of each merged range in all of its rows."""
    sheet = Sheet()
    merged_ranges = []
    row_number = 0
    for element in package.iterate_elements(info.part_name, "row", "mergeCell"):
        if get_local_name(element.tag) == "mergeCell":
            merged_ranges.append(element.get("ref", ""))
            continue
        row_number = int(element.get("r", row_number + 1))
        if row_number < 1:
            raise ValueError(f"{row_number} is not a row number")
        for column, text, legacy_text in _read_row(element, package):
            sheet.cells.setdefault(row_number, {})[column] = text
            if legacy_text != text:
                sheet.legacy_texts.setdefault(row_number, {})[column] = legacy_text
    row_numbers = sorted(number for number, row in sheet.cells.items() if any(row.values()))
    for reference in merged_ranges:
        _fill_merged_range(sheet, row_numbers, reference)
    return sheet
