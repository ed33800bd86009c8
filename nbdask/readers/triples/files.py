"""A file of triples: header detection, and parsing of byte ranges."""

import re
import uuid
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nbdask.block import Rejection, check_rejection_limit
from nbdask.filesystem.files import open_atomic
from nbdask.kernels import triples as kernel
from nbdask.kernels.arrays import Int64Array, UInt8Array
from nbdask.readers.chunks import Chunk, iterate_head_lines, open_stream, read_head, read_lines
from nbdask.readers.digests import ContentHasher
from nbdask.readers.numbers import NUMBER_PATTERN
from nbdask.readers.sources import Source, find_sources
from nbdask.readers.text.dialect import create_line_dialect
from nbdask.readers.text.titles import MAX_TITLE_LINES

#: By the parser's error code. Any other code is the wrong number of fields that a line has.
PARSE_ERROR_MESSAGES = {
    kernel.NOT_A_NUMBER: "a field is not a number. Correct or remove the line.",
    kernel.NEGATIVE: "a number is negative, but ids and counts cannot be. Correct or remove the "
    "line.",
    kernel.FRACTION: "a number is not whole. Triples hold counts; real-valued weights such as "
    "tf-idf are not counts. Give the counts, and weight them with --weighting.",
    kernel.TOO_LARGE: "a number is above the limit of 2^63 - 1. Renumber the ids.",
    kernel.NOT_BINARY: "a label matrix holds only 0 and 1. For classes, give one column.",
}
#: By role, a regular expression for the name that a header gives to that column.
_COLUMN_NAME_PATTERNS = {
    "word": "word|term|token|feature",
    "doc": "doc",
    "count": "count|freq|tf|val|weight|^n$",
}
_COPY_BUFFER_BYTES = 4 << 20


def split_tokens(line: str) -> list[str]:
    """Split `line` at whitespace, separators and quotes."""
    return re.findall(r'[^\s,;|"]+', line)


def count_numeric_tokens(line: str) -> int:
    return sum(bool(re.match(NUMBER_PATTERN, token)) for token in split_tokens(line))


def decompress_source(source: Source, scratch_url: str) -> Source:
    """Return `source` if it supports range reads, or else a plain copy under `scratch_url`."""
    if not source.is_streamed:
        return source
    copy_url = f"{scratch_url}/{uuid.uuid4().hex}"
    hasher = ContentHasher()
    with open_stream(source) as stream, open_atomic(copy_url, durable=False) as file:
        while data := stream.read(_COPY_BUFFER_BYTES):
            hasher.update(data)
            file.write(data)
        if not hasher.size:
            # `find_sources` would not return an empty file.
            file.write(b"\n")
    return replace(
        find_sources([copy_url])[0],
        canonical_url=source.canonical_url,
        index=source.index,
        alias=str(source),
        content=hasher.get_digest(),
    )


@dataclass(frozen=True)
class TriplesFile:
    """An uncompressed file of triples.

    Triples are returned with the shape (3, n), in the file's column order. A byte range
    [start, stop) stands for the lines that start in it.
    """

    source: Source
    newline: int
    separator: int
    #: The offset of the first line after the header.
    data_start: int
    #: The parts of the `Layout` that the header declares, if any.
    order: str | None = None
    first_id: int | None = None

    def read_chunk(self, start: int, stop: int) -> Chunk:
        return read_lines(self.source, self.newline, self.data_start, start, stop)

    def _parse_valid_triples(self, data: UInt8Array) -> Int64Array:
        return kernel.parse_triples(data, self.newline, self.separator)[0]

    def read_valid_triples(self, start: int, stop: int) -> Int64Array:
        """Read the triples of a byte range, silently skipping invalid lines."""
        return self._parse_valid_triples(self.read_chunk(start, stop).data)

    def read_triples(
        self, start: int, stop: int, max_rejected: int
    ) -> tuple[Int64Array, tuple[Rejection, ...]]:
        """Read the triples of a byte range, and reject up to `max_rejected` invalid lines."""
        chunk = self.read_chunk(start, stop)
        triples, errors = kernel.parse_triples(chunk.data, self.newline, self.separator)
        error_offsets, error_codes = errors[: max_rejected + 1].T
        reasons = [
            PARSE_ERROR_MESSAGES.get(code)
            or f"expected 3 numbers, found {code}. Correct or remove the line."
            for code in error_codes.tolist()
        ]
        rejections = chunk.make_rejections(error_offsets, reasons)
        check_rejection_limit(rejections, max_rejected)
        return triples, rejections

    def find_line_offset(self, chunk: Chunk, triple_index: int) -> int:
        """Return the offset in `chunk` of the line of its valid triple `triple_index`.

        Blank and invalid lines give no triple, so this is a binary search over parsed prefixes.
        """
        line_ends = np.append(np.flatnonzero(chunk.data == self.newline) + 1, len(chunk.data))

        def count_triples_before(offset: int) -> int:
            return self._parse_valid_triples(chunk.data[:offset]).shape[1]

        line_index = bisect_right(line_ends, triple_index, key=count_triples_before)
        return int(line_ends[line_index - 1]) if line_index else 0

    def read_endpoint(self, last: bool) -> Int64Array:
        """Read the first or the `last` valid triple, with shape (3, 1); (3, 0) if there is none."""
        file_size = self.source.size
        window_size = 256
        while True:
            start = max(file_size - window_size, self.data_start) if last else self.data_start
            stop = file_size if last else min(start + window_size, file_size)
            triples = self.read_valid_triples(start, stop)
            if triples.size or window_size > file_size:
                return (triples[:, -1:] if last else triples[:, :1]).copy()
            window_size *= 16


class ByteRange(NamedTuple):
    """The lines of `file` that start at an offset in [start, stop)."""

    file: TriplesFile
    start: int
    stop: int


def read_byte_ranges(
    byte_ranges: Sequence[ByteRange], max_rejected: int
) -> tuple[Int64Array, tuple[Rejection, ...]]:
    """Concatenate the triples, with shape (3, n), and the rejections of `byte_ranges`."""
    results = [file.read_triples(start, stop, max_rejected) for file, start, stop in byte_ranges]
    if len(results) == 1:
        return results[0]
    arrays = [np.empty((3, 0), np.int64), *(triples for triples, _ in results)]
    all_rejections = tuple(rejection for _, rejections in results for rejection in rejections)
    return np.concatenate(arrays, axis=1), all_rejections


class _Header(NamedTuple):
    """The number of non-blank lines before the first triple, and the layout that they declare."""

    line_count: int
    order: str | None = None
    first_id: int | None = None


def _parse_column_order(line: str) -> str | None:
    """Return the `Layout.order` that a header line names, or None if it names none."""
    roles = [
        next((role for role, names in _COLUMN_NAME_PATTERNS.items() if re.search(names, token)), "")
        for token in split_tokens(line.lower())
    ]
    return ",".join(roles) if sorted(roles) == sorted(_COLUMN_NAME_PATTERNS) else None


def _parse_header(lines: list[str]) -> _Header:
    """Find the header in a file's first non-blank `lines`. It ends at a mostly numeric line."""
    token_counts = [len(split_tokens(line)) for line in lines]
    number_counts = [count_numeric_tokens(line) for line in lines]
    counts = list(zip(token_counts, number_counts, strict=True))
    is_numeric = [2 * number_count > token_count for token_count, number_count in counts]
    # Without a numeric line, a single line is a header, and several lines are invalid triples.
    title_count = is_numeric.index(True) if any(is_numeric) else int(len(lines) == 1)
    if counts[title_count : title_count + 3] == [(1, 1)] * 3:
        # A UCI bag of words starts with its document, word and triple counts, one per line.
        return _Header(title_count + 3, order="doc,word,count", first_id=1)
    if lines and lines[0].startswith("%%MatrixMarket"):
        # The first numeric line gives the dimensions of the matrix.
        return _Header(title_count + 1, first_id=1)
    if title_count:
        return _Header(title_count, order=_parse_column_order(lines[title_count - 1]))
    return _Header(0)


def open_triples_file(scratch_url: str, source: Source) -> TriplesFile:
    """Decompress `source` if necessary, and detect its header and separator."""
    source = decompress_source(source, scratch_url)
    head = read_head(source)
    dialect = create_line_dialect(source, head)
    head_lines = iterate_head_lines(head, dialect.newline, MAX_TITLE_LINES)
    lines_by_end = {end: line for _, end, line in head_lines if split_tokens(line)}
    header = _parse_header(list(lines_by_end.values()))
    data_start = dialect.data_start
    if header.line_count:
        data_start = min(list(lines_by_end)[header.line_count - 1], source.size)
    match = re.search(rb"[\t ,;|]", head[data_start:])
    separator = match[0][0] if match else ord("\t")
    return TriplesFile(
        source, dialect.newline, separator, data_start, header.order, header.first_id
    )
