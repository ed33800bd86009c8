"""Rendering of sections as aligned text that fits 80 columns.

`rich.table` is not used, as it cannot give this output: it truncates a cell at the end and not in
the middle, it splits or crops a path that is too long for its column, and it does not continue a
wide table in further tables. Importing it would also add 23 ms to each command.
"""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len, set_cell_size

from nbdask.escaping import escape_control_characters
from nbdask.report.layout import Section

_MAX_TABLE_ROWS = 110
#: Widths are in terminal cells. This one excludes the indent of 2.
_MAX_TABLE_WIDTH = 78
#: A text column is not narrowed below this width to make a table fit.
_MIN_TEXT_WIDTH = 16
_COLUMN_GAP = "  "


def _truncate_middle(text: str, width: int) -> str:
    """Shorten `text` to `width` by eliding its middle, as names often differ at their ends."""
    if cell_len(text) <= width:
        return text
    suffix = set_cell_size(text[::-1], (width - 1) // 2).rstrip()[::-1]
    return set_cell_size(text, width - 1 - cell_len(suffix)) + "…" + suffix


def _wrap_text(text: str, width: int) -> list[str]:
    """Wrap `text` at spaces only, so that a path stays whole and can be copied."""
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False) or [""]


def _measure_columns(rows: list[list[str]]) -> list[int]:
    return [max(map(cell_len, column)) for column in zip(*rows, strict=True)]


def _compute_table_width(widths: Sequence[int]) -> int:
    return sum(widths) + len(_COLUMN_GAP) * (len(widths) - 1)


def _fit_column_widths(rows: list[list[str]], text_columns: Sequence[int]) -> list[int]:
    """Return the column widths, with the widest text columns narrowed until the table fits."""
    widths = _measure_columns(rows)
    while _compute_table_width(widths) > _MAX_TABLE_WIDTH:
        widest_index = max(text_columns, key=widths.__getitem__, default=None)
        if widest_index is None or widths[widest_index] <= _MIN_TEXT_WIDTH:
            break
        widths[widest_index] -= 1
    return widths


def _pad_cell(text: str, width: int, align_left: bool) -> str:
    padding = " " * (width - cell_len(text))
    return text + padding if align_left else padding + text


def _render_table(
    rows: list[list[str]], text_columns: Sequence[int], has_header: bool
) -> Iterator[str]:
    """Yield the lines of a table. Long text wraps in the last column, and is elided in others."""
    widths = _fit_column_widths(rows, text_columns)
    wraps_last_column = len(widths) - 1 in text_columns
    indent = " " * (_compute_table_width(widths) - widths[-1])
    for row_index, row in enumerate(rows):
        cells = list(map(_truncate_middle, row, widths, strict=True))
        continuation_lines: list[str] = []
        if wraps_last_column:
            cells[-1], *continuation_lines = _wrap_text(row[-1], widths[-1])
        yield _COLUMN_GAP.join(
            _pad_cell(cell, widths[index], align_left=index in text_columns)
            for index, cell in enumerate(cells)
        )
        yield from (indent + line for line in continuation_lines)
        if has_header and row_index == 0:
            yield _COLUMN_GAP.join("-" * width for width in widths)


def _group_columns(rows: list[list[str]], text_columns: Sequence[int]) -> Iterator[list[int]]:
    """Yield the indices of the columns that fit in each table. Each table repeats column 0."""
    widths = [
        min(width, _MIN_TEXT_WIDTH) if index in text_columns else width
        for index, width in enumerate(_measure_columns(rows))
    ]
    group = [0]
    for index in range(1, len(widths)):
        table_width = _compute_table_width([widths[column] for column in (*group, index)])
        if len(group) > 1 and table_width > _MAX_TABLE_WIDTH:
            yield group
            group = [0]
        group.append(index)
    yield group


def _render_section_body(section: Section) -> Iterator[str]:
    """Yield the lines below the title of `section`, without their indent."""
    visible_rows = section.rows[: section.max_terminal_rows or _MAX_TABLE_ROWS]
    header_rows = [section.columns] if section.columns else []
    rows = [list(map(escape_control_characters, row)) for row in (*header_rows, *visible_rows)]
    if rows:
        for group_index, group in enumerate(_group_columns(rows, section.text_columns)):
            if group_index:
                yield ""
            group_rows = [[row[column] for column in group] for row in rows]
            text_columns = [
                index for index, column in enumerate(group) if column in section.text_columns
            ]
            yield from _render_table(group_rows, text_columns, has_header=bool(header_rows))
    if hidden_row_count := len(section.rows) - len(visible_rows):
        yield f"and {hidden_row_count:,} more, which --json and --report list"
    if section.note:
        yield from _wrap_text(escape_control_characters(section.note), _MAX_TABLE_WIDTH)


def _render_section(section: Section) -> str:
    body = (f"  {line}".rstrip() for line in _render_section_body(section))
    return "\n".join([escape_control_characters(section.title), *body])


def render_sections(sections: Iterable[Section]) -> str:
    """Return `sections` as text, with control characters escaped."""
    return "\n\n".join(map(_render_section, sections))
