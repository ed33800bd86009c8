"""Reads files as chunks of whole lines: by byte range where possible, and otherwise as a stream."""

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from nbdask.block import ContentDigest, Rejection
from nbdask.errors import InputError, UnavailableError
from nbdask.kernels.arrays import Array, UInt8Array
from nbdask.kernels.fields import count_byte
from nbdask.readers.decompression import DECOMPRESSION_ERRORS, open_decompressed
from nbdask.readers.digests import ContentHasher
from nbdask.readers.sources import Source

MAX_RECORD_BYTES = 64 << 20
MAX_HEADER_BYTES = 16 << 20
HEAD_BYTES = 64 << 10
BOM = b"\xef\xbb\xbf"
_STREAM_BUFFER_SIZE = 1 << 20
_SCAN_SIZE = 16 << 20
_MAX_REJECTED_TEXT_BYTES = 1000


def _fill_buffer(file: Any, buffer: UInt8Array) -> int:
    """Read until `buffer` is full or `file` ends, and return the number of bytes read."""
    filled_size = 0
    while filled_size < len(buffer) and (byte_count := file.readinto(buffer.data[filled_size:])):
        filled_size += byte_count
    return filled_size


def read_range(source: Source, start: int, stop: int) -> UInt8Array:
    """Read the stored bytes [start, stop) of `source`, clipped to its size."""
    buffer = np.empty(max(min(stop, source.size) - start, 0), np.uint8)
    if len(buffer):
        with source.open() as file:
            if start:
                file.seek(start)
            if _fill_buffer(file, buffer) < len(buffer):
                source.check_unchanged()
                raise UnavailableError(f"Reading {source} ended early. Try again.")
    return buffer


def make_damage_error(source: Source, cause: object) -> InputError:
    """Return the error for a file that is corrupt or truncated."""
    return InputError(f"{source} is damaged or cut short ({cause}). Get a whole copy of it.")


@contextmanager
def open_stream(source: Source, read_ahead: bool = True) -> Iterator[Any]:
    """Open `source` as a binary stream, decompressed and transcoded to UTF-8."""
    with source.open(read_ahead) as file:
        if source.compression:
            stream = open_decompressed(file, source.compression)
        else:
            stream = pa.input_stream(file, None, _STREAM_BUFFER_SIZE)
        if source.encoding != "utf-8":
            stream = pa.transcoding_input_stream(pa.input_stream(stream), source.encoding, "utf-8")
        try:
            yield stream
        except UnicodeError as error:
            raise InputError(
                f"{source} is not {source.encoding} text ({error}). Check --encoding."
            ) from None
        except DECOMPRESSION_ERRORS as error:
            raise make_damage_error(source, error) from None


def read_head(source: Source, size: int = HEAD_BYTES) -> bytes:
    """Return the first `size` bytes of the text of `source`."""
    if not source.is_streamed:
        return read_range(source, 0, size).tobytes()
    # A remote file system reads ahead by tens of megabytes, which a short head does not need.
    read_ahead = size > HEAD_BYTES or source.size <= _STREAM_BUFFER_SIZE
    with open_stream(source, read_ahead) as stream:
        buffer = np.empty(size, np.uint8)
        return buffer[: _fill_buffer(stream, buffer)].tobytes()


def read_leading_lines(
    source: Source, line_count: int, text: bytes | None = None
) -> tuple[bytes, bool]:
    """Return the head of `source`, and whether that is the whole file.

    If one of the first `line_count` lines crosses `HEAD_BYTES`, the head extends to that line's
    end. `text` is the file's content, if the caller has already read it.
    """
    size = HEAD_BYTES
    while True:
        head = text[:size] if text else read_head(source, size)
        newline = detect_newline(head[:HEAD_BYTES])
        if (
            len(head) < size
            or size >= MAX_HEADER_BYTES
            or head.count(newline, 0, HEAD_BYTES) >= line_count
        ):
            return head, len(head) < size
        if (end := head.find(newline, HEAD_BYTES - 1)) >= 0:
            return head[: end + 1], False
        size *= 2


def detect_newline(head: bytes) -> int:
    """Return the byte that ends lines. It is CR only if there is no LF outside quotes."""
    if b"\r" not in head:
        return ord("\n")
    unquoted_parts = head.split(b'"')[::2]
    has_unquoted_cr = any(b"\r" in part for part in unquoted_parts)
    uses_only_cr = has_unquoted_cr and not any(b"\n" in part for part in unquoted_parts)
    return ord("\r" if uses_only_cr or b"\n" not in head else "\n")


def iterate_head_lines(
    head: bytes, newline: int, max_line_count: int
) -> Iterator[tuple[int, int, str]]:
    """Yield (start offset, end offset, text) of the first lines, after any byte order mark."""
    start = len(BOM) if head.startswith(BOM) else 0
    for line in head[start:].split(bytes([newline]), max_line_count)[:max_line_count]:
        yield start, start + len(line) + 1, line.decode(errors="replace").rstrip("\r")
        start += len(line) + 1


def make_record_too_long_error(source: Source, line: int) -> InputError:
    """Return the error for a record that starts at `line` and exceeds `MAX_RECORD_BYTES`."""
    return InputError(
        f"{source}, line {line}: a record is longer than the limit of {MAX_RECORD_BYTES >> 20} "
        "MiB. Look for a quote that never closes, or for missing line ends."
    )


def _count_lines(source: Source, newline: int, stop: int) -> int:
    """Count the line ends in the first `stop` bytes of `source`."""
    return sum(
        count_byte(read_range(source, start, min(start + _SCAN_SIZE, stop)), newline)
        for start in range(0, stop, _SCAN_SIZE)
    )


@dataclass(frozen=True)
class Chunk:
    """Whole lines of a file."""

    source: Source
    newline: int
    #: The byte offset of `data` in the file's text.
    offset: int
    data: UInt8Array
    #: If not known, the lines before are counted when a message needs them.
    lines_before: int | None = None
    #: The digest of the whole file, on the last chunk of a stream that was hashed.
    content: ContentDigest | None = None

    def get_line_numbers(self, offsets: Array) -> list[int]:
        """Return the file's line numbers, from 1, at `offsets` into `data`."""
        lines_before = self.lines_before
        if lines_before is None:
            lines_before = _count_lines(self.source, self.newline, self.offset)
        line_ends = np.flatnonzero(self.data == self.newline)
        return (lines_before + 1 + np.searchsorted(line_ends, offsets)).tolist()

    def get_line_number(self, offset: int) -> int:
        return self.get_line_numbers(np.array([offset]))[0]

    def make_rejections(self, offsets: Array, reasons: list[str]) -> tuple[Rejection, ...]:
        """Make a rejection for each line that starts at one of `offsets` into `data`."""
        if not reasons:
            return ()
        lines = self.get_line_numbers(offsets)
        return tuple(
            Rejection(str(self.source), line, reason, self._get_line_text(offset))
            for line, reason, offset in zip(lines, reasons, offsets, strict=True)
        )

    def _get_line_text(self, offset: int) -> str:
        data = self.data[offset : offset + _MAX_REJECTED_TEXT_BYTES].tobytes()
        return data.split(bytes([self.newline]))[0].decode(errors="replace").rstrip("\r")


def find_line_start(source: Source, newline: int, offset: int, limit: int) -> int:
    """Return the first line start at or after `offset`, or `limit` if there is none before it."""
    window_start = offset - 1
    window_size = 4096
    while window_start < limit - 1:
        window = read_range(source, window_start, min(window_start + window_size, limit))
        if (index := window.tobytes().find(newline)) >= 0:
            return window_start + index + 1
        window_start += window_size
        window_size *= 2
        if window_start - offset > MAX_RECORD_BYTES and window_start < limit:
            raise make_record_too_long_error(source, _count_lines(source, newline, offset) + 1)
    return limit


def read_lines(source: Source, newline: int, data_offset: int, start: int, stop: int) -> Chunk:
    """Read the lines that start in the bytes [start, stop). Records begin at `data_offset`."""
    if start > data_offset:
        start = find_line_start(source, newline, start, stop)
    if start < stop < source.size:
        stop = find_line_start(source, newline, stop, source.size)
    return Chunk(source, newline, start, read_range(source, start, stop))


def _find_last_line_end(data: UInt8Array, newline: int) -> int:
    """Return the offset just past the last `newline` in `data`, or 0 if there is none."""
    for end in range(len(data), 0, -HEAD_BYTES):
        start = max(end - HEAD_BYTES, 0)
        if (index := data[start:end].tobytes().rfind(newline)) >= 0:
            return start + index + 1
    return 0


def stream_chunks(
    source: Source,
    newline: int,
    start: int,
    size: int,
    measure_records: Callable[[UInt8Array], int] = len,
    hasher: ContentHasher | None = None,
) -> Iterator[Chunk]:
    """Yield the text from the byte `start` on, in at least one chunk of about `size` bytes.

    `measure_records` returns how many leading bytes of some lines are complete records. `hasher`
    receives all of the text, including that before `start`.
    """
    with open_stream(source) as stream:
        skipped_text = stream.read(start)
        line_count = skipped_text.count(newline)
        # The incomplete record at the end of the previous buffer.
        remainder = np.empty(0, np.uint8)
        if hasher:
            hasher.update(skipped_text)
        while True:
            buffer = np.empty(len(remainder) + max(size, len(remainder)), np.uint8)
            buffer[: len(remainder)] = remainder
            filled_size = len(remainder) + _fill_buffer(stream, buffer[len(remainder) :])
            if hasher:
                hasher.update(buffer[len(remainder) : filled_size])
            if filled_size < len(buffer):
                content = hasher.get_digest() if hasher else None
                yield Chunk(source, newline, start, buffer[:filled_size], line_count, content)
                return
            end = measure_records(buffer[: _find_last_line_end(buffer, newline)])
            if end:
                yield Chunk(source, newline, start, buffer[:end], line_count)
            start += end
            line_count += count_byte(buffer[:end], newline)
            remainder = buffer[end:]
            if len(remainder) > MAX_RECORD_BYTES:
                raise make_record_too_long_error(source, line_count + 1)


def hash_prefixes(lengths: Sequence[int], to_end: bool, source: Source) -> list[ContentDigest]:
    """Return the digest of the text's prefix of each ascending length, then of all if `to_end`.

    A length past the end of the text gives the digest of the whole text, as the last result.
    """
    prefix_digests = []
    hasher = ContentHasher()
    buffer = np.empty(1 << 20, np.uint8)
    with open_stream(source) as stream:
        for length in [*lengths, sys.maxsize] if to_end else lengths:
            while hasher.size < length and (
                size := _fill_buffer(stream, buffer[: length - hasher.size])
            ):
                hasher.update(buffer[:size])
            prefix_digests.append(hasher.get_digest())
            if hasher.size < length:
                break
    return prefix_digests


def find_matching_prefixes(digests: Collection[str], source: Source) -> list[ContentDigest]:
    """Return those of `digests` that a prefix of whole lines has. This hashes per line: slow."""
    prefix_digests = []
    hasher = ContentHasher()
    for chunk in stream_chunks(source, detect_newline(read_head(source)), 0, 1 << 20):
        for line in chunk.data.tobytes().splitlines(keepends=True):
            if (content := hasher.update(line).get_digest()).digest in digests:
                prefix_digests.append(content)
    return prefix_digests
