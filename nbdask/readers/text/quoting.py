"""The two-state quote scan, which finds record boundaries in parallel and detects quoting.

A quoted field may contain line breaks, so a line start is not always a record start. A task that
gets a chunk from the middle of a file cannot know which it has without reading all that precedes
it. However, the parser has only two possible states at a line start: outside a quoted field, or
inside one. So the scan has two phases:

1. `scan_chunk` parses one chunk from both start states. Chunks are independent of each other,
   so this phase runs in parallel, and it returns only a few integers for each chunk.
2. `chain_scans` visits the results in file order. The file starts outside a quoted field, and the
   end state of each chunk (the flag `UNCLOSED_QUOTE`) selects the result for the next chunk.

The same results tell whether quotes enclose fields at all (`detect_quoting`), since they are
ordinary characters in many TSV files, and whether backslashes escape them (`detect_escapes`).

A record is *ragged* if it has too few or too many fields. A *stray quote* is a closing quote that
is followed by text instead of a separator or a line end.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from nbdask.errors import InputError
from nbdask.kernels.fields import ESCAPE, MULTILINE, STRAY_QUOTE, UNCLOSED_QUOTE, count_byte
from nbdask.readers.chunks import HEAD_BYTES, MAX_RECORD_BYTES, Chunk, stream_chunks
from nbdask.readers.sources import Source
from nbdask.readers.text.dialect import Dialect


@dataclass(frozen=True)
class ScanResult:
    """The result of parsing a chunk from one start state."""

    #: The number of records that start in the chunk.
    record_count: int
    #: The file offset after any record that continues from the previous chunk.
    start_offset: int
    #: The number of the chunk's lines before `start_offset`.
    lines_before: int
    #: The bitwise OR of the flags of all records.
    flags: int
    has_ragged_records: bool

    @property
    def ends_inside_quotes(self) -> bool:
        """Whether the next chunk starts inside a quoted field."""
        return bool(self.flags & UNCLOSED_QUOTE)


@dataclass(frozen=True)
class ChunkScan:
    """The results of parsing a chunk under each hypothesis."""

    line_count: int
    #: Quotes are ordinary characters.
    unquoted: ScanResult
    #: Quotes enclose fields, and the chunk starts at a record boundary.
    from_outside: ScanResult
    #: Quotes enclose fields, and the chunk starts inside a quoted field.
    from_inside: ScanResult


class _ErrorSeverity(IntEnum):
    """The worst error in a parse of a whole file."""

    NONE = 0
    RAGGED_RECORD = 1
    INVALID_QUOTE = 2


def _parse_chunk(
    chunk: Chunk, dialect: Dialect, quoting: bool, starts_inside: bool = False
) -> ScanResult:
    """Parse `chunk` under one hypothesis and summarize its records."""
    fields = dialect.split_records(chunk.data, quoting, starts_inside)
    # Inside a quoted field, the first "record" is the tail of one that an earlier chunk owns.
    tail_count = int(starts_inside)
    tail_size = int(fields.ends[0]) if starts_inside else 0
    # A tail with a stray quote is an error, which the reader of that record will report.
    is_tail_invalid = starts_inside and bool(fields.flags[0] & STRAY_QUOTE)
    is_complete = fields.flags[tail_count:] & UNCLOSED_QUOTE == 0
    is_ragged = dialect.find_ragged_records(fields)[tail_count:]
    return ScanResult(
        record_count=len(fields.starts) - tail_count,
        start_offset=chunk.offset + (len(chunk.data) if is_tail_invalid else tail_size),
        lines_before=count_byte(chunk.data[:tail_size], dialect.newline),
        flags=int(np.bitwise_or.reduce(fields.flags)),
        has_ragged_records=bool((is_ragged & is_complete).any()),
    )


def scan_chunk(chunk: Chunk, dialect: Dialect) -> ChunkScan:
    """Parse `chunk` under each hypothesis, skipping the parses whose result is already known."""
    from_outside = _parse_chunk(chunk, dialect, quoting=dialect.quoting is not False)
    unquoted = from_outside
    if dialect.quoting is None and from_outside.flags:
        unquoted = _parse_chunk(chunk, dialect, quoting=False)
    if dialect.quoting is not False and (
        from_outside.flags or count_byte(chunk.data, dialect.syntax.quote)
    ):
        from_inside = _parse_chunk(chunk, dialect, quoting=True, starts_inside=True)
    else:
        # Without a quote, a field that is open at the start of the chunk is open at its end.
        from_inside = ScanResult(
            record_count=0,
            start_offset=chunk.offset,
            lines_before=0,
            flags=UNCLOSED_QUOTE,
            has_ragged_records=False,
        )
    return ChunkScan(count_byte(chunk.data, dialect.newline), unquoted, from_outside, from_inside)


def scan_stream(source: Source, dialect: Dialect) -> Iterator[ChunkScan]:
    """Scan all of `source` sequentially and lazily, so that the caller can stop early."""
    for chunk in stream_chunks(source, dialect.newline, dialect.data_start, 4 * HEAD_BYTES):
        yield scan_chunk(chunk, dialect)


def chain_scans(
    scans: Iterable[ChunkScan], quoting: bool
) -> Iterator[tuple[ChunkScan, ScanResult]]:
    """Yield each of a file's `scans`, in file order, with the result for its true start state."""
    is_inside = False
    for scan in scans:
        if is_inside:
            result = scan.from_inside
        elif quoting:
            result = scan.from_outside
        else:
            result = scan.unquoted
        is_inside = result.ends_inside_quotes
        yield scan, result


def detect_quoting(source: Source, scans: Iterable[ChunkScan], dialect: Dialect) -> bool:
    """Return whether quotes enclose fields, which requires all of the file to parse that way.

    They do not if the quoted parse has a stray quote, a field that is unclosed or longer than
    `MAX_RECORD_BYTES`, or ragged records where the unquoted parse has none. Consumption of `scans`
    stops at the first stray quote or overlong field.

    Raises:
        InputError: Both parses are valid, but they give different records.
    """
    flags = 0
    record_offset = 0
    ends_inside_quotes = False
    is_ragged_if_quoted = False
    is_ragged_if_unquoted = False
    for scan, result in chain_scans(scans, quoting=True):
        flags |= result.flags
        ends_inside_quotes = result.ends_inside_quotes
        is_ragged_if_quoted |= result.has_ragged_records
        is_ragged_if_unquoted |= scan.unquoted.has_ragged_records
        if result.record_count or not ends_inside_quotes:
            record_offset = result.start_offset
        if flags & STRAY_QUOTE or result.start_offset - record_offset > MAX_RECORD_BYTES:
            return False
    if ends_inside_quotes or (is_ragged_if_quoted and not is_ragged_if_unquoted):
        return False
    if flags & MULTILINE and not is_ragged_if_unquoted and dialect.max_field_count > 1:
        raise InputError(
            f"{source} can be read in two ways: a quoted field spans lines, yet each of those "
            "lines is also a whole row. Give --quotes no if quotes are just text in this file, "
            "or --quotes yes if they enclose fields."
        )
    return True


def has_escape_sequences(scans: Iterable[ChunkScan]) -> bool:
    """Return whether a quoted field has a backslash before a quote or another backslash."""
    return any(result.flags & ESCAPE for _, result in chain_scans(scans, quoting=True))


def _find_worst_error(scans: Iterable[ChunkScan]) -> _ErrorSeverity:
    severity = _ErrorSeverity.NONE
    ends_inside_quotes = False
    for _, result in chain_scans(scans, quoting=True):
        if result.flags & STRAY_QUOTE:
            return _ErrorSeverity.INVALID_QUOTE
        if result.has_ragged_records:
            severity = _ErrorSeverity.RAGGED_RECORD
        ends_inside_quotes = result.ends_inside_quotes
    return _ErrorSeverity.INVALID_QUOTE if ends_inside_quotes else severity


def detect_escapes(plain_scans: Iterable[ChunkScan], escaped_scans: Iterable[ChunkScan]) -> bool:
    """Return whether a file parses strictly better with backslash escapes than without them.

    `escaped_scans` is consumed only if `plain_scans`, made without escapes, show an error.
    """
    severity = _find_worst_error(plain_scans)
    return severity > _ErrorSeverity.NONE and _find_worst_error(escaped_scans) < severity
