"""Stable hashes of names, hash partitioning of features into shards, and sets of hashes."""

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from nbdask.kernels.arrays import (
    Array,
    BoolArray,
    Int32Array,
    Int64Array,
    UInt8Array,
    make_readonly_view,
)
from nbdask.kernels.csr import get_csr_buffers, make_csr
from nbdask.kernels.hash_table import hash_name
from nbdask.kernels.jit import as_index, kernel, u64
from nbdask.kernels.lexicon import get_name_buffers
from nbdask.kernels.simd import prefetch

_PREFETCH_DISTANCE = 16


@kernel
def _hash_names(data: UInt8Array, offsets: Int64Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = hash_name(data, offsets[i], offsets[i + 1]) >> u64(32)


def hash_names(names: pa.Array) -> Array:
    """Return a uint32 hash of each name. Models store these, so the function must not change."""
    hashes = np.empty(len(names), np.uint32)
    _hash_names(*get_name_buffers(names), hashes)
    return hashes


def assign_shards(names: pa.Array, shard_count: int) -> UInt8Array:
    """Return each name's shard index, which depends only on the name and `shard_count` (<= 256)."""
    return ((hash_names(names) >> 8) * np.uint32(shard_count) >> 24).astype(np.uint8)


@kernel
def _partition_entries(
    indptr: Int64Array,
    indices: Int32Array,
    values: Array,
    document_counts: Array,
    shard_by_feature: UInt8Array,
    column_by_feature: Int32Array,
    shard_indptrs: Int64Array,
    out: tuple[Int32Array, Array, Array],
) -> None:
    """Counting-sort the entries by shard into `out`: (indices, values, document counts).

    Feature f becomes column `column_by_feature[f]` of its shard. `shard_indptrs` has shape
    (shards, rows + 1), and receives the offset in `out` of each shard's part of each row.
    """
    cursors = np.zeros(len(shard_indptrs) + 1, np.int64)
    for entry in range(indptr[-1]):
        cursors[as_index(shard_by_feature[as_index(indices[entry])] + 1)] += 1
    for shard in range(len(shard_indptrs)):
        shard_indptrs[shard, 0] = cursors[shard]
        cursors[shard + 1] += cursors[shard]
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            feature = as_index(indices[as_index(entry)])
            target = as_index(cursors[shard_by_feature[feature]])
            cursors[shard_by_feature[feature]] += 1
            column = column_by_feature[feature]
            value = values[as_index(entry)]
            document_count = document_counts[as_index(entry)]
            out[0][target] = column
            out[1][target] = value
            out[2][target] = document_count
        for shard in range(len(shard_indptrs)):
            shard_indptrs[shard, row + 1] = cursors[shard]


def partition_features(
    sums: csr_array,
    document_counts: Array,
    shard_by_feature: UInt8Array,
    features_by_shard: list[Int32Array],
) -> list[tuple[csr_array, Array]]:
    """Split `sums` by column into one (matrix, document counts) pair for each shard.

    `document_counts` is parallel to `sums.data`. Shard s gets the columns `features_by_shard[s]`,
    which must be those where `shard_by_feature` is s.
    """
    column_by_feature = np.empty(len(shard_by_feature), np.int32)
    for features in features_by_shard:
        column_by_feature[features] = np.arange(len(features), dtype=np.int32)
    shard_indptrs = np.zeros((len(features_by_shard), len(sums.indptr)), np.int64)
    out = (np.empty(sums.nnz, np.int32), np.empty_like(sums.data), np.empty_like(document_counts))
    _partition_entries(
        *get_csr_buffers(sums),
        make_readonly_view(document_counts),
        make_readonly_view(shard_by_feature),
        column_by_feature,
        shard_indptrs,
        out,
    )
    shards = []
    for features, indptr in zip(features_by_shard, shard_indptrs, strict=True):
        # Copy, so that a shard that is waiting to be merged does not keep the others in memory.
        indices, values, counts = (array[indptr[0] : indptr[-1]].copy() for array in out)
        shards.append((make_csr(values, indices, indptr - indptr[0], len(features)), counts))
    return shards


@kernel
def _search_buckets(
    hashes: Array, bucket_starts: Int32Array, shift: int, queries: Array, out: BoolArray
) -> None:
    """Set `out[i]` to whether `queries[i]` is in its bucket, `queries[i] >> shift`."""
    for i in range(len(queries)):
        far_ahead = as_index(min(i + 2 * _PREFETCH_DISTANCE, len(queries) - 1))
        prefetch(bucket_starts, queries[far_ahead] >> shift)
        ahead = as_index(min(i + _PREFETCH_DISTANCE, len(queries) - 1))
        prefetch(hashes, bucket_starts[as_index(queries[ahead] >> shift)])
        bucket = as_index(queries[i] >> shift)
        match_count = 0
        for entry in range(bucket_starts[bucket], bucket_starts[bucket + as_index(1)]):
            match_count += hashes[as_index(entry)] == queries[i]
        out[i] = match_count > 0


class HashSet:
    """A read-only set of sorted `bit_count`-bit hashes, bucketed by their highest bits."""

    def __init__(self, hashes: Array, bit_count: int) -> None:
        self._hashes = make_readonly_view(hashes)
        # This gives two to four hashes in the average bucket.
        bucket_bits = max(len(hashes).bit_length() - 2, 0)
        self._shift = max(bit_count - bucket_bits, 0)
        bucket_sizes = np.bincount(
            hashes.astype(np.int64) >> self._shift, minlength=1 << (bit_count - self._shift)
        )
        self._bucket_starts = make_readonly_view(np.append(0, bucket_sizes.cumsum()), np.int32)

    def contains(self, queries: Array) -> BoolArray:
        """Return whether each of the hashes in `queries` is in the set."""
        is_member = np.empty(len(queries), bool)
        queries = make_readonly_view(queries)
        _search_buckets(self._hashes, self._bucket_starts, self._shift, queries, is_member)
        return is_member
