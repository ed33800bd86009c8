"""Content digests, which identify a file at any path: the hash of its segments' hashes."""

from collections.abc import Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import xxhash

from nbdask.block import ContentDigest
from nbdask.packing import pack_by_size
from nbdask.readers.planning import MapFunction
from nbdask.readers.sources import Source

#: Models store digests that depend on this size, so it can never change.
_SEGMENT_SIZE = 64 << 20
#: A request to remote storage takes about as long as reading this many bytes.
_REMOTE_REQUEST_COST = 1 << 18

#: A file, and the byte offset of one of its segments.
_Segment = tuple[Source, int]


class ContentHasher:
    """Gives a stream the digest that `compute_digests` would give a file of the same bytes."""

    def __init__(self) -> None:
        self.size = 0
        self._segment_hashes: list[bytes] = []
        self._state = xxhash.xxh3_128()

    def update(self, data: Any) -> ContentHasher:
        """Append `data`, any buffer of bytes, and return `self`."""
        remaining = memoryview(data)
        while remaining:
            segment_capacity = _SEGMENT_SIZE - self.size % _SEGMENT_SIZE
            self._state.update(remaining[:segment_capacity])
            self.size += min(segment_capacity, len(remaining))
            if len(remaining) >= segment_capacity:
                self._segment_hashes.append(self._state.digest())
                self._state.reset()
            remaining = remaining[segment_capacity:]
        return self

    def get_digest(self) -> ContentDigest:
        """Return the digest of the bytes so far. More may be appended afterwards."""
        partial_hash = self._state.digest() if self.size % _SEGMENT_SIZE else b""
        digest = xxhash.xxh3_128_hexdigest(b"".join([*self._segment_hashes, partial_hash]))
        return ContentDigest(digest, self.size)


def _hash_segment(source: Source, offset: int) -> bytes:
    state = xxhash.xxh3_128()
    remaining_size = min(_SEGMENT_SIZE, source.size - offset)
    # A buffer that stays in the CPU cache is fastest on disk; remotely, large requests are.
    buffer_size = 1 << 18 if source.is_local else 1 << 24
    buffer = np.empty(min(remaining_size, buffer_size), np.uint8).data
    with source.open() as file:
        if offset:
            file.seek(offset)
        while remaining_size and (byte_count := file.readinto(buffer[:remaining_size])):
            state.update(buffer[:byte_count])
            remaining_size -= byte_count
    return state.digest()


def _hash_segments(segments: Sequence[_Segment]) -> list[bytes]:
    return [_hash_segment(source, offset) for source, offset in segments]


def _estimate_read_cost(segment: _Segment) -> int:
    source, offset = segment
    size = min(_SEGMENT_SIZE, source.size - offset)
    return size if source.is_local else max(size, _REMOTE_REQUEST_COST)


def _get_segment_offsets(source: Source) -> range:
    return range(0, source.size, _SEGMENT_SIZE)


def compute_digests(sources: Sequence[Source], map_tasks: MapFunction) -> list[str]:
    """Return the hexadecimal digest of each file's stored bytes, hashing segments in parallel."""
    segments = ((source, offset) for source in sources for offset in _get_segment_offsets(source))
    tasks = pack_by_size(segments, _estimate_read_cost, _SEGMENT_SIZE)
    hashes = chain.from_iterable(map_tasks(_hash_segments, tasks))
    return [
        xxhash.xxh3_128_hexdigest(b"".join(islice(hashes, len(_get_segment_offsets(source)))))
        for source in sources
    ]
