"""The encoded training rows, stored in batches that are each a random sample of the rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from nbdask.cancellation import iterate_until_cancelled
from nbdask.features.hashing import hash_integers
from nbdask.kernels.aggregation import build_membership_matrix
from nbdask.kernels.arrays import Array, Int64Array
from nbdask.kernels.csr import vstack_csr
from nbdask.model.arrays_file import ARRAYS_CODEC
from nbdask.model.artifact_store import ArtifactStore, Codec, Span
from nbdask.model.csr_serialization import (
    pack_csr,
    pack_indicator_matrix,
    unpack_csr,
    unpack_indicator_matrix,
)

#: The target number of nonzeros in a batch. A task holds one batch in memory at a time.
BATCH_NONZEROS = 1 << 24
_INDEX_BITS = 31


@dataclass(frozen=True)
class TrainingBatch:
    """Rows of the design matrix with their labels: a complete batch, or a fragment of one."""

    matrix: csr_array
    #: (rows, classes) indicator matrix.
    labels: csr_array
    #: In a fragment, the hash of each row's content. In a complete batch, the row indices sorted by
    #: that hash. Random choices start from this order, so the input order does not affect them.
    keys: Array

    def take(self, rows: Array) -> TrainingBatch:
        return TrainingBatch(self.matrix[rows], self.labels[rows], self.keys[rows])

    @classmethod
    def from_fragments(cls, fragments: Sequence[TrainingBatch]) -> TrainingBatch:
        """Concatenate `fragments` into a complete batch."""
        hashes = np.concatenate([fragment.keys for fragment in fragments])
        return cls(
            vstack_csr([fragment.matrix for fragment in fragments]),
            vstack_csr([fragment.labels for fragment in fragments]),
            np.argsort(hashes, kind="stable"),
        )

    def permute_rows(self, seed: int) -> Int64Array:
        """Return a pseudorandom permutation of the row indices of a complete batch."""
        indices = np.arange(len(self.keys))
        # This is an argsort of the hashes, with each index packed into the low bits.
        packed = np.sort((hash_integers(indices, seed) << _INDEX_BITS) | indices)
        return self.keys[packed & ((1 << _INDEX_BITS) - 1)]


def _encode_batch(batch: TrainingBatch) -> list[Any]:
    arrays = [*pack_csr(batch.matrix), *pack_indicator_matrix(batch.labels), batch.keys]
    return ARRAYS_CODEC.encode(arrays)


def _decode_batch(data: bytes) -> TrainingBatch:
    arrays = iter(ARRAYS_CODEC.decode(data))
    return TrainingBatch(unpack_csr(arrays), unpack_indicator_matrix(arrays), next(arrays))


BATCH_CODEC = Codec(_encode_batch, _decode_batch)


def compute_batch_count(nonzero_count: int) -> int:
    return max(-(-nonzero_count // BATCH_NONZEROS), 1)


def partition_rows(
    rows: TrainingBatch, record_indices: Int64Array, batch_count: int
) -> Iterator[TrainingBatch]:
    """Yield each batch's fragment of `rows`.

    Rows are assigned by a hash of their record indices, because input is often sorted by class.
    """
    if batch_count == 1:
        yield rows
        return
    members = build_membership_matrix(hash_integers(record_indices, 0) % batch_count, batch_count)
    yield from map(rows.take, np.split(members.indices, members.indptr[1:-1]))


def write_batch(store: ArtifactStore, batch_index: int, fragments: Sequence[TrainingBatch]) -> None:
    """Concatenate `fragments`, and write them as the batch `batch_index`."""
    store.write(BATCH_CODEC, TrainingBatch.from_fragments(fragments), f"batch-{batch_index}")


def read_batch(store: ArtifactStore, batch_index: int) -> TrainingBatch:
    return store.read(BATCH_CODEC, f"batch-{batch_index}")


def gather_batch(store: ArtifactStore, task: tuple[int, Sequence[Span]]) -> None:
    """Write one batch. `task` holds its index and the spans of its fragments."""
    batch_index, spans = task
    fragments = [store.read_span(BATCH_CODEC, span) for span in iterate_until_cancelled(spans)]
    write_batch(store, batch_index, fragments)
