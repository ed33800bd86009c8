"""Detect a spreadsheet's totals row: a last row with a cell such as "Total", and no text."""

import re
from collections.abc import Iterable, Iterator

from nbdask.kernels.fields import Fields
from nbdask.readers.chunks import HEAD_BYTES, Chunk, stream_chunks
from nbdask.readers.text.dialect import Dialect, split_line

_TOTAL_PATTERN = re.compile(
    r"(grand |overall )?(totals?|totale|totaal|sums?|summ[ae]|suma|somm[ae]|gesamt\w*|all|overall"
    r"|итого|всего|合计|合計|总计|總計)( \d{4}| général)?\W*",
    re.IGNORECASE,
)
_MAX_CELL_LENGTH = 40


def is_totals_row(
    fields: Fields, record_index: int, dialect: Dialect, text_above: Iterable[bytes]
) -> bool:
    """Return whether a record is a totals row. `text_above` yields chunks of the preceding lines.

    A cell that also occurs above is a value, such as the class "all", and marks no total.
    """
    record = fields.data[fields.starts[record_index] : fields.ends[record_index]]
    if dialect.max_field_count == 1 or len(record) > _MAX_CELL_LENGTH * dialect.max_field_count:
        return False
    separator = chr(dialect.separator)
    line = record.tobytes().decode(errors="replace")
    cells = [cell.strip() for cell in split_line(line, separator)]
    if any(cell for index, cell in enumerate(cells) if index in dialect.text_indices):
        return False
    words = {cell for cell in cells if any(map(str.isalpha, cell))}
    if len(words) != 1 or not _TOTAL_PATTERN.fullmatch(word := words.pop()):
        return False
    boundary = rf"[\r\n{re.escape(separator)}]"
    cell_pattern = rf"""(?i)(^|{boundary})[ "']*{re.escape(word)}[ "']*({boundary}|$)"""
    return not any(re.search(cell_pattern.encode(), text) for text in text_above)


def ends_in_totals(chunk: Chunk, fields: Fields, dialect: Dialect) -> bool:
    """Return whether the chunk's last record is the file's last, and a totals row."""
    source = chunk.source
    is_far_from_end = (
        not source.is_streamed and source.size - chunk.offset - len(chunk.data) > 16 * HEAD_BYTES
    )
    if is_far_from_end or not len(fields.starts):
        return False
    start = chunk.offset + fields.starts[-1]
    end = chunk.offset + fields.ends[-1]
    blank_bytes = b' \t\r\n"' + bytes([dialect.separator])
    is_last = True

    def read_text_above() -> Iterator[bytes]:
        """Yield the text before the record, and clear `is_last` if any text follows it."""
        nonlocal is_last
        for file_chunk in stream_chunks(source, dialect.newline, dialect.data_start, HEAD_BYTES):
            text = file_chunk.data.tobytes()
            yield text[: max(start - file_chunk.offset, 0)]
            if text[max(end - file_chunk.offset, 0) :].strip(blank_bytes):
                is_last = False
                return

    return is_totals_row(fields, -1, dialect, read_text_above()) and is_last
