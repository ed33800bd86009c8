"""Distinguish title lines above a header from data rows that a sort or shuffle moved there."""

import re
from collections.abc import Sequence

from nbdask.block import casefold_name
from nbdask.errors import InputError
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.sources import Source
from nbdask.readers.text.dialect import Dialect, split_line

#: The maximum number of lines above a header.
MAX_TITLE_LINES = 50
_MAX_SHAPE_LENGTH = 100


def _classify_character(character: str) -> str:
    if character.isdigit():
        return "9"
    if character.isupper():
        return "A"
    return "a" if character.isalpha() else character


def _compute_word_shape(cell: str) -> str:
    """Collapse each run of digits, capitals or other letters: "Ticket-042" gives "Aa-9"."""
    character_classes = "".join(map(_classify_character, cell.strip()[:_MAX_SHAPE_LENGTH]))
    return re.sub(r"(.)\1+", r"\1", character_classes)


def _extract_keys(lines: Sequence[str], key_index: int, dialect: Dialect) -> dict[int, str]:
    """Return the cell `key_index`, by line number, of each line that could be a data row."""
    rows = (split_line(line, chr(dialect.separator)) for line in lines)
    return {
        line_number: cells[key_index]
        for line_number, cells in enumerate(rows, 1)
        if len(cells) >= dialect.min_field_count
        and not any(cells[dialect.max_field_count :])
        and cells[key_index].strip()
        and sum(bool(cell.strip()) for cell in cells) > 1
    }


def check_titles(
    source: Source,
    lines_above: Sequence[str],
    lines_below: Sequence[str],
    dialect: Dialect,
    reader_config: ReaderConfig,
) -> None:
    """Raise `InputError` if a line above the header looks like a data row.

    Such a line has as many fields as the header, and its key (the label, else the id, else the
    first cell) occurs again or has the word shape of a key below the header.
    """
    columns = dialect.columns
    key_index = columns.get(reader_config.spec.label, columns.get(reader_config.id_column, 0))
    keys_above = _extract_keys(lines_above, key_index, dialect)
    if not keys_above:
        return
    keys_below = list(_extract_keys(lines_below, key_index, dialect).values())
    shapes_below = set(map(_compute_word_shape, keys_below))
    all_keys = [casefold_name(key) for key in (*keys_above.values(), *keys_below)]
    for line_number, key in keys_above.items():
        is_repeated = all_keys.count(casefold_name(key)) > 1
        if not keys_below or is_repeated or _compute_word_shape(key) in shapes_below:
            raise InputError(
                f"{source}, line {line_number}: this looks like a row, but the header comes "
                f"later, on line {len(lines_above) + 1}. Put the header first or, if this is a "
                "title, remove it."
            )
