"""Concatenate consecutive small text files of one dialect, and parse them in a single call.

Parsing a file separately has the same fixed cost as tokenising 100 kB. A file that might parse
differently on its own is excluded from the bundle, so bundling never changes the rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nbdask.block import ContentDigest, Rejection
from nbdask.kernels.arrays import BoolArray, Int64Array, UInt8Array
from nbdask.kernels.fields import (
    ESCAPE,
    MULTILINE,
    QUOTED,
    STRAY_QUOTE,
    UNCLOSED_QUOTE,
    Fields,
    compute_flags_per_segment,
    find_unclosed_quotes,
)
from nbdask.readers.chunks import Chunk, read_head
from nbdask.readers.digests import ContentHasher
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.rows import Rows
from nbdask.readers.splits import Split
from nbdask.readers.text.decoding import decode_rows, infer_schema
from nbdask.readers.text.dialect import Dialect
from nbdask.readers.text.skipped_lines import count_skipped_lines
from nbdask.readers.text.totals import is_totals_row

#: The limit on a small file's estimated size, and on its actual size after decompression.
_MAX_ESTIMATED_BYTES = 1 << 20
_MAX_TEXT_BYTES = 4 << 20


class SmallFile(NamedTuple):
    """A split that is a whole file, with the file's decompressed content."""

    split: Split
    text: bytes


def read_small_file(split: Split) -> SmallFile | None:
    """Read `split` if it is a whole, small, non-empty file that no model has partly counted."""
    if split.span or split.size >= _MAX_ESTIMATED_BYTES or split.source.counted_byte_count:
        return None
    text = read_head(split.source, _MAX_TEXT_BYTES)
    return SmallFile(split, text) if 0 < len(text) < _MAX_TEXT_BYTES else None


@dataclass(frozen=True)
class Bundle:
    """The parsed records of several small files, without their headers."""

    splits: Sequence[Split]
    dialect: Dialect
    #: The records of file i are in `fields.data[file_offsets[i] : file_offsets[i + 1]]`.
    file_offsets: Int64Array
    fields: Fields
    #: (canonical URL, digest) of each file that is not stored as plain UTF-8.
    content_digests: tuple[tuple[str, ContentDigest], ...]

    @property
    def record_counts(self) -> Int64Array:
        """The number of records in each file."""
        return np.diff(np.searchsorted(self.fields.starts, self.file_offsets))

    def _make_rejections(self, offsets: Int64Array, reasons: list[str]) -> tuple[Rejection, ...]:
        """Reject the records at `offsets` in `fields.data`, each with its own file and line."""
        dialect = self.dialect
        rejections: list[Rejection] = []
        file_indices = np.searchsorted(self.file_offsets, offsets, "right") - 1
        for file_index, group in groupby(range(len(offsets)), file_indices.__getitem__):
            indices = list(group)
            start, stop = self.file_offsets[file_index : file_index + 2]
            chunk = Chunk(
                self.splits[file_index].source,
                dialect.newline,
                dialect.data_start,
                self.fields.data[start:stop],
                dialect.leading_line_count,
            )
            file_reasons = [reasons[index] for index in indices]
            rejections += chunk.make_rejections(offsets[indices] - start, file_reasons)
        return tuple(rejections)

    def read_rows(self, reader_config: ReaderConfig) -> Rows:
        """Decode the records of all files."""
        source_indices = [split.source.index for split in self.splits]
        rows = decode_rows(
            self.fields,
            file_indices=np.repeat(source_indices, self.record_counts),
            file_start_count=len(self.splits),
            reject_offsets=self._make_rejections,
            dialect=self.dialect,
            reader_config=reader_config,
        )
        skipped_line_count = count_skipped_lines(self.fields, self.dialect)
        read_statistics = replace(
            rows.read_statistics,
            contents=self.content_digests,
            skipped_line_count=rows.read_statistics.skipped_line_count + skipped_line_count,
        )
        return replace(rows, read_statistics=read_statistics)

    def read_schemas(self, reader_config: ReaderConfig) -> list[pa.Schema]:
        """Return a schema for each file. A kept JSON column gets one type for all of them."""
        return [infer_schema(self.dialect, [self.fields], reader_config)] * len(self.splits)


def _choose_quoting(
    data: UInt8Array, file_offsets: Int64Array, dialect: Dialect
) -> tuple[bool, BoolArray]:
    """Return the quoting mode of most files, and a mask of the files that may need another."""
    if dialect.quoting is False:
        return False, np.zeros(len(file_offsets) - 1, bool)
    flags = compute_flags_per_segment(
        data, file_offsets, dialect.separator, dialect.newline, dialect.syntax
    )
    may_have_escapes = (flags & ESCAPE != 0) & dialect.may_escape
    if dialect.quoting:
        return True, may_have_escapes | find_unclosed_quotes(flags)
    has_invalid_quotes = flags & (STRAY_QUOTE | UNCLOSED_QUOTE) != 0
    has_valid_quotes = (flags & QUOTED != 0) & ~has_invalid_quotes
    if has_invalid_quotes.sum() >= has_valid_quotes.sum():
        return False, may_have_escapes | has_valid_quotes
    return True, may_have_escapes | has_invalid_quotes | (flags & MULTILINE != 0)


def _find_irregular_files(fields: Fields, file_offsets: Int64Array, dialect: Dialect) -> BoolArray:
    """Return a mask of the files that have a ragged record or end in a totals row."""
    is_irregular = np.zeros(len(file_offsets) - 1, bool)
    ragged_offsets = fields.starts[dialect.find_ragged_records(fields)]
    is_irregular[np.searchsorted(file_offsets, ragged_offsets, "right") - 1] = True
    last_record_indices = np.searchsorted(fields.starts, file_offsets[1:]) - 1
    record_counts = np.diff(last_record_indices, prepend=-1)
    for file_index in np.flatnonzero(record_counts > 1).tolist():
        last_index = last_record_indices[file_index]
        text_above = fields.data[file_offsets[file_index] : fields.starts[last_index]].tobytes()
        is_irregular[file_index] |= is_totals_row(fields, last_index, dialect, [text_above])
    return is_irregular


def _extract_body(text: bytes, dialect: Dialect) -> bytes:
    """Return the text after the header, terminated by a line end unless it is empty."""
    body = text[dialect.data_start :]
    newline = bytes([dialect.newline])
    return body if body.endswith(newline) or not body else body + newline


def bundle_files(files: Sequence[SmallFile], dialect: Dialect) -> Iterator[Split | Bundle]:
    """Yield `files` in order: as bundles where possible, and otherwise as their own splits."""
    if len(files) < 2:
        yield from (file.split for file in files)
        return
    bodies = [_extract_body(file.text, dialect) for file in files]
    data = np.frombuffer(b"".join(bodies), np.uint8)
    file_offsets = np.cumsum([0, *map(len, bodies)])
    quoting, is_excluded = _choose_quoting(data, file_offsets, dialect)
    if not is_excluded.any():
        fields = dialect.split_records(data, quoting)
        is_excluded = _find_irregular_files(fields, file_offsets, dialect)
        if not is_excluded.any():
            content_digests = tuple(
                (split.source.canonical_url, ContentHasher().update(text).get_digest())
                for split, text in files
                if split.source.is_streamed
            )
            splits = [file.split for file in files]
            yield Bundle(splits, dialect, file_offsets, fields, content_digests)
            return
    for is_group_excluded, indices in groupby(range(len(files)), is_excluded.__getitem__):
        group = [files[index] for index in indices]
        if is_group_excluded:
            yield from (file.split for file in group)
        else:
            yield from bundle_files(group, dialect)
