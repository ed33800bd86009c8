"""Decompression that reads every stream of a file and reports any corruption.

The standard library's xz and bzip2 readers treat a corrupt stream after the first as the end of
the file. Arrow fails on empty bzip2 streams and on zstd windows above 128 MiB. All decompressors
used here release the GIL.
"""

import bz2
import io
import lzma
from collections.abc import Callable
from compression import zstd
from functools import partial
from typing import Any

from isal import igzip, isal_zlib

_MIN_FEED_SIZE = 1 << 12
_BUFFER_SIZE = 1 << 20
#: The largest window that zstd writes (`--long=31`).
_ZSTD_OPTIONS: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}


class CorruptStreamError(Exception):
    """Compressed data is invalid or truncated."""


#: What a stream from `open_decompressed` raises for invalid or truncated data.
DECOMPRESSION_ERRORS = (CorruptStreamError, EOFError, igzip.BadGzipFile, isal_zlib.error)


class _MultiStreamReader(io.RawIOBase):
    """The decompressed bytes of all concatenated streams in a file."""

    def __init__(
        self, file: Any, create_decompressor: Callable[[], Any], padding_unit: int | None
    ) -> None:
        """Allow a multiple of `padding_unit` null bytes after a stream; None allows none."""
        self._file = file
        self._create_decompressor = create_decompressor
        self._padding_unit = padding_unit
        self._decompressor = create_decompressor()
        self._input = memoryview(b"")
        self._offset = 0
        self._feed_size = _MIN_FEED_SIZE

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while len(buffer) and (self._decompressor or self._start_next_stream()):
            if data := self._decompress(min(len(buffer), _BUFFER_SIZE)):
                buffer[: len(data)] = data
                return len(data)
        return 0

    def _read_input(self, max_size: int) -> memoryview:
        """Return up to `max_size` compressed bytes; none at the end of the file."""
        if self._offset == len(self._input):
            self._input = memoryview(self._file.read(_BUFFER_SIZE))
            self._offset = 0
        data = self._input[self._offset : self._offset + max_size]
        self._offset += len(data)
        return data

    def _decompress(self, max_size: int) -> bytes:
        compressed = memoryview(b"")
        if self._decompressor.needs_input:
            compressed = self._read_input(self._feed_size)
            if not compressed:
                raise CorruptStreamError("the file ends before the end-of-stream marker")
            # A decompressor copies the input that follows its stream, so short streams get little.
            self._feed_size = min(2 * self._feed_size, _BUFFER_SIZE // 8)
        try:
            data = self._decompressor.decompress(compressed, max_size)
        except (OSError, lzma.LZMAError, zstd.ZstdError) as error:
            raise CorruptStreamError(str(error)) from None
        if self._decompressor.eof:
            self._offset -= len(self._decompressor.unused_data)
            self._decompressor = None
        return data

    def _start_next_stream(self) -> bool:
        """Skip the padding after a stream, and return whether another stream follows."""
        padding_size = 0
        while data := self._read_input(_MIN_FEED_SIZE):
            remaining_size = len(bytes(data).lstrip(b"\0"))
            padding_size += len(data) - remaining_size
            if remaining_size:
                self._offset -= remaining_size
                break
        if padding_size and (not self._padding_unit or padding_size % self._padding_unit):
            raise CorruptStreamError(f"invalid padding of {padding_size} bytes after a stream")
        if data:
            self._decompressor = self._create_decompressor()
            self._feed_size = _MIN_FEED_SIZE
        return bool(data)


#: For each compression, the decompressor factory and the padding unit.
_CODECS: dict[str, tuple[Callable[[], Any], int | None]] = {
    "bz2": (bz2.BZ2Decompressor, 1),
    "xz": (lzma.LZMADecompressor, 4),
    "zstd": (partial(zstd.ZstdDecompressor, options=_ZSTD_OPTIONS), None),
}


def open_decompressed(file: Any, compression: str) -> Any:
    """Return a binary stream of the decompressed contents of `file`."""
    if compression == "gzip":
        # ISA-L inflates nearly three times as fast as zlib, and checks every member.
        return igzip.open(file)
    return io.BufferedReader(_MultiStreamReader(file, *_CODECS[compression]))
