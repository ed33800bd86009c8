"""An open-addressing hash table, with linear probing, that assigns codes to names.

Codes are consecutive, in order of first appearance. Names are looked up in batches, so that their
cache misses overlap. The tokeniser, vocabulary merging and feature lookup all use this table.

The table is three arrays. `name_data` and `name_offsets` hold the distinct names, in order of code.
`slots` has two uint64 for each slot, so a slot index is always even:

    slots[i]       the key's head: the name's first 8 bytes
    slots[i + 1]   bits 32-63: the key's tail, the next 4 bytes; bits 0-31: code + 1, or 0 if empty

Names are padded with SEPARATOR, so a name of up to 12 bytes is its own key. A longer name has its
hash as the head, and is then compared in full, so a collision cannot merge two names.
"""

import numpy as np

from nbdask.kernels.arrays import Array, Int32Array, Int64Array, UInt8Array
from nbdask.kernels.jit import as_index, i64, inline_kernel, kernel, u64
from nbdask.kernels.simd import VECTOR_BYTES, count_trailing_zeros, load_uint64, prefetch
from nbdask.kernels.strings import append_bytes

#: A byte that never occurs in UTF-8. It pads keys, and separates the words of normalized text.
SEPARATOR = 0xFF
#: The names in a batch.
BATCH_SIZE = 2048

_MAX_INLINE_BYTES = 12
_CODE_MASK = u64(0xFFFFFFFF)
# Sentinel tails of long names, after and before hashing. Neither byte occurs in UTF-8.
_HASHED_TAIL = u64(0xFEFEFEFE << 32)
_UNHASHED_TAIL = u64(0xFDFDFDFD << 32)
# These tables are indexed by name length, and their last element serves all long names. A long
# name's tail is first ORed to all ones, and then XORed to _UNHASHED_TAIL.
_HEAD_PADDING = np.array(
    [(2**64 - 1 << 8 * length) % 2**64 for length in range(_MAX_INLINE_BYTES + 2)], np.uint64
)
_TAIL_PADDING = _HEAD_PADDING[[*np.maximum(np.arange(_MAX_INLINE_BYTES + 1) - 8, 0), 0]] << u64(32)
_TAIL_XOR = np.array(
    [0] * (_MAX_INLINE_BYTES + 1) + [_TAIL_PADDING[-1] ^ _UNHASHED_TAIL], np.uint64
)
_MULTIPLIER_A = u64(0x9E3779B97F4A7C15)
_MULTIPLIER_B = u64(0xD6E8FEB86659FD93)


@inline_kernel
def _mix_hash(state: int, value: int) -> int:
    """Combine two uint64 by multiply, xorshift, add and multiply."""
    state *= _MULTIPLIER_A
    return ((state ^ (state >> u64(32))) + value) * _MULTIPLIER_B


@inline_kernel
def _compute_home_slot(head: int, tail: int, slots: Array) -> int:
    """Return the slot index at which probing for the key starts, from the hash's highest bits."""
    shift = u64(65 - count_trailing_zeros(len(slots)))
    return _mix_hash(head, tail >> u64(32)) >> shift << u64(1)


@inline_kernel
def _hash_long_name(data: UInt8Array, start: int, end: int) -> int:
    """Hash at least 8 bytes. All lengths up to 32 take four steps, to avoid mispredictions."""
    state = u64(end - start)
    for position in range(start, max(end, start + 32), 8):
        state = _mix_hash(state, load_uint64(data, min(position, end - 8)))
    return state


@inline_kernel
def hash_name(data: UInt8Array, start: int, end: int) -> int:
    """Return a uint64 hash of `data[start:end]` that is independent of the name's home slot."""
    if end - start >= 8:
        state = _hash_long_name(data, start, end)
    else:
        state = _mix_hash(load_uint64(data, start) | _HEAD_PADDING[end - start], _MULTIPLIER_A)
    # After only one round, this would be a long name's home slot plus a constant.
    return _mix_hash(_mix_hash(state, _MULTIPLIER_A), _MULTIPLIER_A)


@inline_kernel
def _equals_stored_name(
    data: UInt8Array, start: int, length: int, name_data: UInt8Array, name_start: int, name_end: int
) -> bool:
    """Compare `data[start : start + length]`, at least 8 bytes, with a stored name."""
    if name_end - name_start != length:
        return False
    difference = u64(0)
    for position in range(0, max(length, 32), 8):
        offset = min(position, length - 8)
        difference |= load_uint64(data, start + offset) ^ load_uint64(
            name_data, name_start + offset
        )
    return difference == 0


@inline_kernel
def ensure_capacity(slots: Array, name_count: int) -> Array:
    """Return `slots`, rehashed at four times the size if another batch could fill over half."""
    if 4 * (name_count + 2 * BATCH_SIZE) <= len(slots):
        return slots
    new_slots = np.zeros(4 * len(slots), np.uint64)
    for old_slot in range(0, len(slots), 2):
        if slots[old_slot + 1]:
            slot = _compute_home_slot(slots[old_slot], slots[old_slot + 1], new_slots)
            while new_slots[slot + as_index(1)]:
                slot = (slot + as_index(2)) & as_index(len(new_slots) - 1)
            new_slots[slot], new_slots[slot + as_index(1)] = slots[old_slot], slots[old_slot + 1]
    return new_slots


@kernel
def _probe_home_slots(
    data: UInt8Array,
    boundaries: Int64Array,
    stride: int,
    codes: Int32Array,
    scratch: Array,
    slots: Array,
) -> int:
    """Look up, without branches, the short names that are in their home slots, as most are.

    Fills the first four rows of `scratch`, and returns the number of misses.
    """
    heads = scratch[0]
    tails = scratch[1]
    home_slots = scratch[2]
    misses = scratch[3]
    for i in range(len(codes)):
        start = boundaries[as_index(i * stride)]
        length = min(
            as_index(boundaries[as_index(i * stride + 1)] - start), as_index(_MAX_INLINE_BYTES + 1)
        )
        heads[i] = load_uint64(data, start) | _HEAD_PADDING[length]
        padded_tail = load_uint64(data, start + 8) << u64(32) | _TAIL_PADDING[length]
        tails[i] = padded_tail ^ _TAIL_XOR[length]
    for i in range(len(codes)):
        home_slots[i] = _compute_home_slot(heads[i], tails[i], slots)
    for i in range(len(codes)):
        prefetch(slots, home_slots[i])
    for i in range(len(codes)):
        # If the tails match, the XOR leaves code + 1. A mismatch or an empty slot gives code -1.
        code = (slots[home_slots[i] + as_index(1)] ^ tails[i]) - u64(1)
        codes[i] = i64(code) | -i64((slots[home_slots[i]] != heads[i]) | (code >= _CODE_MASK))
    miss_count = 0
    for i in range(len(codes)):
        misses[as_index(miss_count)] = i
        miss_count += codes[i] < 0
    return miss_count


@inline_kernel
def _prepare_long_names(
    data: UInt8Array,
    boundaries: Int64Array,
    stride: int,
    misses: Array,
    scratch: Array,
    slots: Array,
    name_data: UInt8Array,
    name_offsets: Int64Array,
) -> None:
    """Hash the long names among `misses`, and prefetch the stored names to compare them with.

    Each loop prefetches what the next loop reads, so that the cache misses overlap.
    """
    heads = scratch[0]
    tails = scratch[1]
    home_slots = scratch[2]
    long_names = scratch[4]
    long_count = 0
    for i in misses:
        long_names[as_index(long_count)] = i
        long_count += tails[i] == _UNHASHED_TAIL
    for i in long_names[:long_count]:
        boundary = i * as_index(stride)
        heads[i] = _hash_long_name(data, boundaries[boundary], boundaries[boundary + as_index(1)])
        tails[i] = _HASHED_TAIL
        home_slots[i] = _compute_home_slot(heads[i], tails[i], slots)
        prefetch(slots, home_slots[i])
    for i in long_names[:long_count]:
        prefetch(name_offsets, slots[home_slots[i] + as_index(1)] & _CODE_MASK)
    for i in long_names[:long_count]:
        prefetch(name_data, name_offsets[slots[home_slots[i] + as_index(1)] & _CODE_MASK] - 8)


@kernel
def probe_batch(
    data: UInt8Array,
    boundaries: Int64Array,
    stride: int,
    codes: Int32Array,
    scratch: Array,
    slots: Array,
    name_data: UInt8Array,
    name_offsets: Int64Array,
    name_count: int,
) -> int:
    """Fill `codes` for one batch, inserting new names, and return the new `name_count`.

    Name i is `data[boundaries[i * stride] : boundaries[i * stride + 1]]`. If `name_count` is -1,
    the table is not modified, and unknown names get the code -1.
    """
    heads = scratch[0]
    tails = scratch[1]
    home_slots = scratch[2]
    misses = scratch[3, : _probe_home_slots(data, boundaries, stride, codes, scratch, slots)]
    _prepare_long_names(data, boundaries, stride, misses, scratch, slots, name_data, name_offsets)
    for i in misses:
        head = heads[i]
        tail = tails[i]
        slot = home_slots[i]
        start = boundaries[i * as_index(stride)]
        end = boundaries[i * as_index(stride) + as_index(1)]
        while True:
            tail_and_code = slots[slot + as_index(1)]
            code = i64(tail_and_code & _CODE_MASK) - 1
            if code < 0 or (
                (slots[slot] ^ head) | ((tail_and_code ^ tail) >> u64(32)) == 0
                and (
                    tail != _HASHED_TAIL
                    or _equals_stored_name(
                        data,
                        start,
                        end - start,
                        name_data,
                        name_offsets[code],
                        name_offsets[code + 1],
                    )
                )
            ):
                break
            slot = (slot + as_index(2)) & as_index(len(slots) - 1)
        if code < 0 and name_count >= 0:
            name_offsets[name_count + 1] = append_bytes(
                data, start, end, name_data, name_offsets[name_count]
            )
            slots[slot] = head
            slots[slot + as_index(1)] = tail | u64(name_count + 1)
            code = i64(name_count)
            name_count += 1
        codes[i] = code
    return name_count


@kernel
def probe_names(
    data: UInt8Array,
    offsets: Int64Array,
    codes: Int32Array,
    scratch: Array,
    slots: Array,
    name_data: UInt8Array,
    name_offsets: Int64Array,
    name_count: int,
) -> tuple[Array, int]:
    """Run `probe_batch` on every `data[offsets[i] : offsets[i + 1]]`.

    Returns `slots`, which may have been reallocated, and the new `name_count`.
    """
    boundaries = np.empty(BATCH_SIZE + 1, np.int64)
    for batch_start in range(0, len(codes), BATCH_SIZE):
        batch = codes[batch_start : batch_start + BATCH_SIZE]
        for i in range(len(batch) + 1):
            boundaries[i] = offsets[as_index(batch_start + i)]
        slots = ensure_capacity(slots, name_count)
        name_count = probe_batch(
            data, boundaries, i64(1), batch, scratch, slots, name_data, name_offsets, name_count
        )
    return slots, name_count


def allocate_scratch() -> Array:
    """Allocate the working memory of `probe_batch`.

    Its rows are: key heads, key tails, home slots, indices of misses, and indices of long names.
    """
    return np.empty((5, BATCH_SIZE + VECTOR_BYTES), np.uint64)


def allocate_hash_table(
    max_bytes: int, max_names: int, expected_names: int
) -> tuple[Array, UInt8Array, Int64Array]:
    """Allocate an empty (slots, name_data, name_offsets). Only `slots` can grow later."""
    slots = np.empty(1 << (4 * (expected_names + 2 * BATCH_SIZE)).bit_length(), np.uint64)
    slots[:] = 0
    name_offsets = np.empty(max_names + 1, np.int64)
    name_offsets[0] = 0
    return slots, np.empty(max_bytes, np.uint8), name_offsets
