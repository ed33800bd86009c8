"""A compressed file gives the bytes of all of its streams, or an InputError."""

import bz2
import gzip
import lzma
import random
import struct
from compression import zstd
from itertools import accumulate

import pytest

from nbdask.errors import InputError
from nbdask.readers.chunks import open_stream
from nbdask.readers.sources import find_sources
from tests.support import oracles
from tests.support.sample_tables import CLEAN, ROWS

COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zst": lambda data: zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1}),
}
STREAM_CONTENTS = [b"", b"first stream\n" * 5, b"", b"second stream\n" * 7, b""]
parametrize_codec = pytest.mark.parametrize("suffix", COMPRESSORS)


def try_decompress(directory, suffix, data, encoding="utf-8"):
    """Return the text that nbdask reads from `data`, or None if it reports corruption."""
    path = directory / f"data.{suffix}"
    path.write_bytes(data)
    (source,) = find_sources([str(path)], encoding)
    try:
        with open_stream(source) as stream:
            return b"".join(iter(lambda: stream.read(100_000), b""))
    except InputError as error:
        if "damaged or cut short" not in str(error):
            raise
        return None


@parametrize_codec
@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_truncation_is_an_error_except_between_streams(tmp_path, suffix, encoding):
    streams = list(map(COMPRESSORS[suffix], STREAM_CONTENTS))
    expected = dict(zip(accumulate(map(len, streams)), accumulate(STREAM_CONTENTS), strict=True))
    data = b"".join(streams)
    for size in range(1, len(data) + 1):
        assert try_decompress(tmp_path, suffix, data[:size], encoding) == expected.get(size), size


@parametrize_codec
def test_a_corrupt_byte_never_changes_the_result(tmp_path, suffix):
    data = b"".join(map(COMPRESSORS[suffix], STREAM_CONTENTS))
    for index in range(len(data)):
        corrupt_data = data[:index] + bytes([data[index] ^ 0xFF]) + data[index + 1 :]
        assert try_decompress(tmp_path, suffix, corrupt_data) in (
            None,
            b"".join(STREAM_CONTENTS),
        ), index


@parametrize_codec
@pytest.mark.parametrize("garbage", [b"\n", b"ham\tone more row\n", bytes(4) + b"x"])
def test_trailing_garbage_is_an_error(tmp_path, suffix, garbage):
    assert try_decompress(tmp_path, suffix, COMPRESSORS[suffix](b"text") + garbage) is None


@parametrize_codec
@pytest.mark.parametrize("padding_size", [3, 4, 1 << 21])
def test_null_padding_is_skipped_where_the_codec_allows_it(tmp_path, suffix, padding_size):
    data = b"".join(COMPRESSORS[suffix](part) + bytes(padding_size) for part in (b"a", b"b"))
    is_valid = suffix in ("gz", "bz2") or (suffix == "xz" and padding_size % 4 == 0)
    assert try_decompress(tmp_path, suffix, data) == (b"ab" if is_valid else None)


@parametrize_codec
def test_streams_of_any_size_are_concatenated(tmp_path, suffix):
    generator = random.Random(0)
    parts = [generator.randbytes(size) for size in (1, 4096, 1_200_000, 0, *range(200))]
    parts.append(bytes(3_000_000))
    data = b"".join(map(COMPRESSORS[suffix], parts))
    assert try_decompress(tmp_path, suffix, data) == b"".join(parts)


def test_zstd_with_skippable_frames_and_the_largest_window_is_read(cli):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    frame = compressor.compress(CLEAN.encode()) + compressor.flush()
    with pytest.raises(zstd.ZstdError, match="memory"):
        zstd.decompress(frame)
    skippable_frame = struct.pack("<II", 0x184D2A50, 3) + b"abc"
    path = cli.write("data.tsv.zst", skippable_frame + frame + skippable_frame)
    assert cli.counts(path) == oracles.counts(ROWS)
