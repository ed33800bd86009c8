"""Divide a large text file into splits that tasks can read independently.

`split_file` cuts at arbitrary byte offsets, and each split owns the lines that start in its range.
That is enough if every line is a record and no record numbers are needed. Otherwise the splits
are scanned in parallel (see `quoting`), and `align_splits` moves them to record boundaries.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nbdask.kernels.fields import ESCAPE, STRAY_QUOTE
from nbdask.readers.chunks import MAX_RECORD_BYTES, Chunk, read_lines
from nbdask.readers.planning import MapFunction, ReaderConfig
from nbdask.readers.sources import Source
from nbdask.readers.splits import Split
from nbdask.readers.text.dialect import Dialect
from nbdask.readers.text.quoting import (
    ChunkScan,
    chain_scans,
    detect_escapes,
    detect_quoting,
    has_escape_sequences,
    scan_chunk,
)

_QUOTE_SAMPLE_BYTES = 4 << 20


class _Boundary(NamedTuple):
    """The start of an aligned split."""

    offset: int
    #: The number of lines between the header and `offset`.
    lines_before: int
    record_count: int


def _has_early_stray_quote(source: Source, dialect: Dialect) -> bool:
    """Return whether the start of the file has a stray quote, both with and without escapes."""
    start = dialect.data_start
    sample = read_lines(source, dialect.newline, start, start, _QUOTE_SAMPLE_BYTES).data
    flags = np.bitwise_or.reduce(dialect.split_records(sample, quoting=True).flags)
    if flags & ESCAPE:
        escaped_fields = dialect.with_escapes(True).split_records(sample, quoting=True)
        flags &= np.bitwise_or.reduce(escaped_fields.flags)
    return bool(flags & STRAY_QUOTE)


def split_file(source: Source, dialect: Dialect, reader_config: ReaderConfig) -> list[Split]:
    """Divide `source` into equal byte ranges of at most `reader_config.block_size`."""
    if dialect.quoting is None and _has_early_stray_quote(source, dialect):
        # One stray quote proves that quotes are text, which saves a scan of the whole file.
        dialect = replace(dialect, quoting=False)
    split_count = max(-(-(source.size - dialect.data_start) // reader_config.block_size), 1)
    offsets = np.linspace(dialect.data_start, source.size, split_count + 1).astype(np.int64)
    return [
        Split(source, (start, stop), stop - start, dialect)
        for start, stop in pairwise(offsets.tolist())
    ]


def needs_scan(split: Split, reader_config: ReaderConfig) -> bool:
    """Return whether reading `split` requires the quote state or line count at its start."""
    needs_counts = reader_config.numbered or reader_config.max_rejected > 0
    return split.layout is not None and (needs_counts or split.layout.quoting is not False)


def read_split_lines(split: Split, dialect: Dialect) -> Chunk:
    """Read the lines that start in the byte range of an unaligned `split`."""
    start, stop = split.span or (dialect.data_start, split.source.size)
    return read_lines(split.source, dialect.newline, dialect.data_start, start, stop)


def scan_split(split: Split) -> ChunkScan:
    """Run the parallel phase of the quote scan on one result of `split_file`."""
    assert split.layout
    return scan_chunk(read_split_lines(split, split.layout), split.layout)


def resolve_escapes(
    splits: list[Split], scans: list[ChunkScan], map_tasks: MapFunction
) -> tuple[list[Split], list[ChunkScan]]:
    """Decide whether backslashes escape quotes in one file, scanning it again only if necessary.

    Returns:
        The splits with the resolved dialect, and their scans under that dialect.
    """
    dialect = splits[0].layout
    if not (dialect and dialect.may_escape):
        return splits, scans
    escaped_splits = [replace(split, layout=dialect.with_escapes(True)) for split in splits]
    escaped_scans: list[ChunkScan] = []

    def rescan_lazily() -> Iterator[ChunkScan]:
        escaped_scans.extend(map_tasks(scan_split, escaped_splits))
        yield from escaped_scans

    if has_escape_sequences(scans) and detect_escapes(scans, rescan_lazily()):
        return escaped_splits, escaped_scans
    return [replace(split, layout=dialect.with_escapes(False)) for split in splits], scans


def align_splits(splits: list[Split], scans: list[ChunkScan]) -> list[Split]:
    """Move the splits of one file to record boundaries, and add their line and record counts.

    A split in which no record starts is merged into the one before it.
    """
    source = splits[0].source
    dialect = splits[0].layout
    assert dialect
    if dialect.quoting is None:
        dialect = replace(dialect, quoting=detect_quoting(source, scans, dialect))

    boundaries: list[_Boundary] = []
    line_count = 0
    record_offset = 0
    for scan, result in chain_scans(scans, bool(dialect.quoting)):
        if result.record_count or not boundaries:
            lines_before = line_count + result.lines_before
            boundaries.append(_Boundary(result.start_offset, lines_before, result.record_count))
        if result.record_count or not result.ends_inside_quotes:
            record_offset = result.start_offset
        elif result.start_offset - record_offset > MAX_RECORD_BYTES + splits[0].size:
            # The open record is too long. Truncating the file here lets the reader report
            # its line without loading the rest of the file.
            source = replace(source, size=result.start_offset)
            break
        line_count += scan.line_count

    stops = [boundary.offset for boundary in boundaries[1:]] + [source.size]
    aligned_splits = [
        Split(
            source,
            span=(boundary.offset, stop),
            size=stop - boundary.offset,
            layout=dialect,
            lines_before=dialect.leading_line_count + boundary.lines_before,
            record_count=boundary.record_count,
        )
        for boundary, stop in zip(boundaries, stops, strict=True)
    ]
    if dialect.max_field_count > 1:
        # The last row may be a totals row, which the scan counts and the reader drops.
        aligned_splits[-1] = replace(aligned_splits[-1], record_count=None)
    return aligned_splits
