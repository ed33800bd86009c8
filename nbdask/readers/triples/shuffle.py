"""The map side of the external shuffle that groups unsorted triples by document."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nbdask.block import Rejection
from nbdask.filesystem.files import open_atomic, read_bytes
from nbdask.kernels.arrays import Array
from nbdask.kernels.triples import sort_triples
from nbdask.readers.triples.files import ByteRange, read_byte_ranges
from nbdask.readers.triples.layout import Layout


@dataclass(frozen=True)
class SpillSegment:
    """The triples with indices in [start, stop) of a binary scratch file."""

    url: str
    dtype: str
    start: int
    stop: int

    def read_triples(self) -> Array:
        """Return an array with shape (n, 3)."""
        triple_size = 3 * np.dtype(self.dtype).itemsize
        data = read_bytes(self.url, self.start * triple_size, self.stop * triple_size)
        return np.frombuffer(data, self.dtype).reshape(-1, 3)


def spill_buckets(
    scratch_url: str,
    layout: Layout,
    documents_per_bucket: int,
    max_rejected: int,
    byte_ranges: Sequence[ByteRange],
) -> tuple[dict[int, SpillSegment], tuple[Rejection, ...]]:
    """Write the triples of `byte_ranges` to one scratch file, stably sorted by document bucket.

    Returns:
        The segment of each non-empty bucket by bucket index, and the rejected lines.
    """
    triples, rejections = read_byte_ranges(byte_ranges, max_rejected)
    if not triples.size:
        return {}, rejections
    bucket_indices = (triples[layout.document_column] - layout.first_id) // documents_per_bucket
    bucket_count = int(bucket_indices.max()) + 1
    dtype = "<u4" if triples.max() < 2**32 else "<i8"
    sorted_triples, indptr = sort_triples(triples.T, bucket_indices, bucket_count, dtype)
    url = f"{scratch_url}/{uuid.uuid4().hex}"
    with open_atomic(url, durable=False) as file:
        file.write(sorted_triples.data.cast("B"))
    offsets = indptr.tolist()
    segments = {
        index: SpillSegment(url, dtype, offsets[index], offsets[index + 1])
        for index in np.flatnonzero(np.diff(indptr)).tolist()
    }
    return segments, rejections
