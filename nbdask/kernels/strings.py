"""Take, join and sort for Arrow strings, which dominate the run time for a large vocabulary."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbdask.kernels.arrays import (
    Array,
    Int32Array,
    Int64Array,
    UInt8Array,
    get_string_buffers,
    make_readonly_view,
    make_string_array,
)
from nbdask.kernels.jit import as_index, inline_kernel, kernel, u64
from nbdask.kernels.simd import VECTOR_BYTES, copy_vector, load_uint64, prefetch

_PREFETCH_DISTANCE = 16
# Sorting by prefix stops once this few names are tied, or this many bytes have been compared.
_MAX_TIES_FOR_FALLBACK = 10
_MAX_PREFIX_BYTES = 24
_SPACE = ord(" ")


@inline_kernel
def append_bytes(data: UInt8Array, start: int, end: int, out: UInt8Array, cursor: int) -> int:
    """Copy `data[start:end]` to `out[cursor:]`, and return the offset after the copy.

    Whole vectors are copied, so up to VECTOR_BYTES - 1 later bytes of `out` are overwritten.
    """
    for offset in range(0, end - start, VECTOR_BYTES):
        copy_vector(data, start + offset, out, cursor + offset)
    return cursor + end - start


@kernel
def _sum_lengths(offsets: Int64Array, indices: Int32Array, total: int) -> int:
    """Return `total` plus the byte lengths of the strings at `indices`."""
    for index in indices:
        total += offsets[as_index(index + 1)] - offsets[as_index(index)]
    return total


@kernel
def _take_strings(
    data: UInt8Array,
    offsets: Int64Array,
    indices: Int32Array,
    out: UInt8Array,
    out_offsets: Int64Array,
) -> None:
    cursor = out_offsets[0] = 0
    for i in range(len(indices)):
        far_ahead = as_index(min(i + 2 * _PREFETCH_DISTANCE, len(indices) - 1))
        prefetch(offsets, indices[far_ahead])
        ahead = as_index(min(i + _PREFETCH_DISTANCE, len(indices) - 1))
        prefetch(data, offsets[as_index(indices[ahead])])
        cursor = out_offsets[i + 1] = append_bytes(
            data, offsets[as_index(indices[i])], offsets[as_index(indices[i] + 1)], out, cursor
        )


def take_names(names: pa.Array, indices: Array) -> pa.Array:
    """Return the strings or int64s at `indices`."""
    if pa.types.is_int64(names.type):
        return names.take(indices)
    data, offsets = get_string_buffers(names)
    indices = make_readonly_view(indices, np.int32)
    out = np.empty(_sum_lengths(offsets, indices, 0), np.uint8)
    out_offsets = np.empty(len(indices) + 1, np.int64)
    _take_strings(data, offsets, indices, out, out_offsets)
    return make_string_array(out, out_offsets)


@kernel
def _join_string_pairs(
    left_data: UInt8Array,
    left_offsets: Int64Array,
    left_indices: Int32Array,
    right_data: UInt8Array,
    right_offsets: Int64Array,
    right_indices: Int32Array,
    out: UInt8Array,
    out_offsets: Int64Array,
) -> None:
    cursor = out_offsets[0] = 0
    for i in range(len(left_indices)):
        left = as_index(left_indices[i])
        right = as_index(right_indices[i])
        cursor = append_bytes(
            left_data, left_offsets[left], left_offsets[left + as_index(1)], out, cursor
        )
        out[as_index(cursor)] = _SPACE
        cursor = append_bytes(
            right_data, right_offsets[right], right_offsets[right + as_index(1)], out, cursor + 1
        )
        out_offsets[i + 1] = cursor


def join_name_pairs(
    left_names: pa.Array, left_indices: Int32Array, right_names: pa.Array, right_indices: Int32Array
) -> pa.Array:
    """Return `left_names[left_indices[i]] + " " + right_names[right_indices[i]]` for each i."""
    left_data, left_offsets = get_string_buffers(left_names)
    right_data, right_offsets = get_string_buffers(right_names)
    left_indices = make_readonly_view(left_indices)
    right_indices = make_readonly_view(right_indices)
    pair_count = len(left_indices)
    byte_count = _sum_lengths(right_offsets, right_indices, pair_count)
    byte_count = _sum_lengths(left_offsets, left_indices, byte_count)
    out = np.empty(byte_count, np.uint8)
    out_offsets = np.empty(pair_count + 1, np.int64)
    _join_string_pairs(
        left_data,
        left_offsets,
        left_indices,
        right_data,
        right_offsets,
        right_indices,
        out,
        out_offsets,
    )
    return make_string_array(out, out_offsets)


@kernel
def _load_sort_keys(
    data: UInt8Array, offsets: Int64Array, indices: Int32Array, depth: int, out: Array
) -> None:
    """Load bytes `depth` to `depth + 8` of the strings at `indices`, as zero-padded uint64."""
    for i in range(len(out)):
        start = offsets[as_index(indices[i])] + depth
        length = max(offsets[as_index(indices[i] + 1)] - start, 0)
        padding_mask = u64(0) if length >= 8 else ~u64(0) << u64(8 * length)
        out[i] = load_uint64(data, start) & ~padding_mask


def argsort_names(names: pa.Array) -> Array:
    """Return the indices that sort the strings or int64s.

    NumPy sorts integers many times faster than Arrow sorts strings, so this is a most-significant-
    digit sort on uint64 keys. In each round, a key has the rank of the prefix compared so far in
    its high bytes, and the name's next bytes below. Arrow sorts the names that remain tied.
    """
    if pa.types.is_int64(names.type):
        return np.argsort(names.to_numpy())
    order = np.arange(len(names), dtype=np.int32)
    # The positions in `order` of the names that are still tied, and the ranks of their prefixes.
    tied = np.arange(len(names))
    ranks = np.zeros(len(names), np.uint64)
    depth = 0
    while len(tied) > _MAX_TIES_FOR_FALLBACK and depth < _MAX_PREFIX_BYTES:
        indices = order[tied]
        keys = np.empty(len(tied), np.uint64)
        _load_sort_keys(*get_string_buffers(names), indices, depth, keys)
        byte_count = (64 - int(ranks[-1]).bit_length()) // 8
        key_bits = 8 * byte_count
        keys = keys.byteswap(inplace=True) >> u64(64 - key_bits) | ranks << u64(key_bits % 64)
        key_order = np.argsort(keys)
        order[tied] = indices[key_order]
        keys = keys[key_order]
        is_run_start = np.concatenate([[True], keys[1:] != keys[:-1], [True]])
        still_tied = np.flatnonzero(~(is_run_start[:-1] & is_run_start[1:]))
        tied = tied[still_tied]
        ranks = np.cumsum(is_run_start[still_tied], dtype=np.uint64)
        depth += byte_count
    indices = order[tied]
    order[tied] = indices[pc.sort_indices(take_names(names, indices)).to_numpy()]
    return order
