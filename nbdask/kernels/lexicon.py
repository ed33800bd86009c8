"""Dictionary encoding and lookup of Arrow strings or int64s, built on `hash_table.py`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nbdask.kernels.arrays import (
    Array,
    Int32Array,
    Int64Array,
    UInt8Array,
    get_string_buffers,
    make_readonly_view,
    make_string_array,
)
from nbdask.kernels.hash_table import allocate_hash_table, allocate_scratch, probe_names


def get_name_buffers(names: pa.Array) -> tuple[UInt8Array, Int64Array]:
    """Return the bytes and the n + 1 offsets of n names. An int64 is treated as 8 bytes."""
    if pa.types.is_int64(names.type):
        data = names.to_numpy().view(np.uint8)
        return make_readonly_view(data), make_readonly_view(np.arange(0, 8 * len(names) + 1, 8))
    return get_string_buffers(names)


def copy_names(
    name_data: UInt8Array, name_offsets: Int64Array, name_count: int, data_type: pa.DataType
) -> pa.Array:
    """Copy a hash table's names out of its oversized buffers, as int64s or large strings."""
    data = name_data[: name_offsets[name_count]].copy()
    if pa.types.is_int64(data_type):
        return pa.array(data.view(np.int64))
    return make_string_array(data, name_offsets[: name_count + 1].copy())


@dataclass(frozen=True)
class Lexicon:
    """A read-only, thread-safe hash index of distinct strings or int64s."""

    slots: Array
    name_data: UInt8Array
    name_offsets: Int64Array

    @classmethod
    def from_names(cls, names: pa.Array) -> Lexicon:
        """Index `names`, which must be distinct for their codes to equal their positions."""
        return _build_lexicon([names], len(names))[0]

    def find(self, names: pa.Array) -> Int32Array:
        """Return the code of each name, or -1 if the lexicon lacks it."""
        codes = np.empty(len(names), np.int32)
        table = (self.slots, self.name_data, self.name_offsets)
        data, offsets = get_name_buffers(names)
        probe_names(data, offsets, codes, allocate_scratch(), *table, -1)
        return codes


def _build_lexicon(
    arrays: list[pa.Array], expected_names: int
) -> tuple[Lexicon, list[Int32Array], int]:
    """Return the lexicon of all names, the codes of each array, and the distinct name count."""
    buffers = [get_name_buffers(array) for array in arrays]
    max_bytes = sum(offsets[-1] - offsets[0] for _, offsets in buffers)
    max_names = sum(map(len, arrays))
    slots, name_data, name_offsets = allocate_hash_table(max_bytes, max_names, expected_names)
    code_arrays = [np.empty(len(array), np.int32) for array in arrays]
    name_count = 0
    for (data, offsets), codes in zip(buffers, code_arrays, strict=True):
        slots, name_count = probe_names(
            data, offsets, codes, allocate_scratch(), slots, name_data, name_offsets, name_count
        )
    return Lexicon(slots, name_data, name_offsets), code_arrays, name_count


def factorize(arrays: list[pa.Array], expected_names: int = 0) -> tuple[pa.Array, list[Int32Array]]:
    """Return the distinct names in order of first appearance, and each array's indices into them.

    `expected_names` estimates the distinct count, and only sets the hash table's initial size.
    """
    lexicon, code_arrays, name_count = _build_lexicon(arrays, expected_names)
    names = copy_names(lexicon.name_data, lexicon.name_offsets, name_count, arrays[0].type)
    return names, code_arrays
