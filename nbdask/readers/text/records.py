"""Read a split of a text file as chunks of whole records."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nbdask.errors import InputError
from nbdask.kernels.arrays import UInt8Array
from nbdask.kernels.fields import ESCAPE, QUOTED, STRAY_QUOTE, UNCLOSED_QUOTE, Fields, count_byte
from nbdask.readers.chunks import Chunk, read_range, stream_chunks
from nbdask.readers.digests import ContentHasher
from nbdask.readers.sources import Source
from nbdask.readers.splits import Split
from nbdask.readers.text.dialect import Dialect
from nbdask.readers.text.quoting import detect_escapes, detect_quoting, scan_stream
from nbdask.readers.text.splitting import read_split_lines
from nbdask.readers.text.totals import ends_in_totals


@dataclass
class _RecordParser:
    """Parses the chunks of one file, whose dialect may leave quoting or escapes undecided.

    Deciding takes a scan of the whole file, so it is deferred until a chunk has a quoted field or
    an escape sequence. The decision does not affect the chunks before that one.
    """

    source: Source
    dialect: Dialect

    def split_records(self, data: UInt8Array) -> Fields:
        """Parse `data`, first resolving any part of the dialect on which the result depends."""
        dialect = self.dialect
        fields = dialect.split_records(data, dialect.quoting is not False)
        flags = np.bitwise_or.reduce(fields.flags)
        if dialect.may_escape and flags & ESCAPE:
            has_escapes = detect_escapes(
                scan_stream(self.source, dialect),
                scan_stream(self.source, dialect.with_escapes(True)),
            )
            self.dialect = dialect.with_escapes(has_escapes)
        elif dialect.quoting is None and flags & QUOTED:
            is_quoted = not flags & STRAY_QUOTE and detect_quoting(
                self.source, scan_stream(self.source, dialect), dialect
            )
            self.dialect = replace(dialect, quoting=is_quoted)
        else:
            return fields
        return self.split_records(data)

    def find_last_boundary(self, data: UInt8Array) -> int:
        """Return the offset in `data`, which ends at a line end, after its last whole record."""
        if self.dialect.quoting is False or not count_byte(data, self.dialect.syntax.quote):
            return len(data)
        fields = self.split_records(data)
        is_last_incomplete = (fields.flags[-1:] & UNCLOSED_QUOTE).any()
        return int(fields.starts[-1]) if is_last_incomplete else len(data)


def _drop_counted_records(chunk: Chunk, fields: Fields) -> Fields:
    """Keep only the records that were appended to the file after a model counted it."""
    counted_end = chunk.source.counted_byte_count - chunk.offset
    counted_indices = np.flatnonzero(fields.starts < counted_end)
    if len(counted_indices):
        last_index = counted_indices[-1]
        appended_text = fields.data[counted_end : fields.ends[last_index]].tobytes()
        if appended_text.strip(b"\r\n"):
            line_number = chunk.get_line_number(fields.starts[last_index])
            raise InputError(
                f"{chunk.source}, line {line_number}: this row has changed since the model "
                "counted it, and cannot be taken out. Fit again with --force."
            )
    return fields.drop_records(counted_indices)


def iterate_records(
    split: Split, dialect: Dialect, chunk_size: int, hasher: ContentHasher | None = None
) -> Iterator[tuple[Chunk, Fields]]:
    """Yield each chunk of `split` with its records, except a totals row and counted records.

    A file that can only be streamed gives chunks of about `chunk_size` bytes, and its text
    updates `hasher`. Any other split is a single chunk.
    """
    source = split.source
    parser = _RecordParser(source, dialect)
    if source.is_streamed:
        chunks = stream_chunks(
            source,
            dialect.newline,
            dialect.data_start,
            chunk_size,
            parser.find_last_boundary,
            hasher,
        )
    elif split.span and split.lines_before is not None:
        # The split is aligned, so its byte range holds whole records.
        data = read_range(source, *split.span)
        chunks = iter([Chunk(source, dialect.newline, split.span[0], data, split.lines_before)])
    else:
        chunks = iter([read_split_lines(split, dialect)])
    for chunk in chunks:
        fields = parser.split_records(chunk.data)
        if ends_in_totals(chunk, fields, parser.dialect):
            fields = fields.drop_records(np.array([-1]))
        if source.counted_byte_count:
            fields = _drop_counted_records(chunk, fields)
        yield chunk, fields
