"""Extraction of the source text of one key's value from JSON objects, without parsing them."""

import numpy as np
import pyarrow as pa

from nbdask.kernels.arrays import (
    Int64Array,
    UInt8Array,
    get_string_buffers,
    make_readonly_view,
    make_string_array,
)
from nbdask.kernels.jit import as_index, i64, inline_kernel, kernel
from nbdask.kernels.simd import VECTOR_BYTES, count_trailing_zeros, match_range
from nbdask.kernels.strings import append_bytes

_QUOTE = ord('"')
_BACKSLASH = ord("\\")
_COLON = ord(":")
_COMMA = ord(",")
_SPACE = ord(" ")
_LEFT_BRACE = ord("{")
_RIGHT_BRACE = ord("}")
#: Setting this bit maps `[` to `{` and `]` to `}`.
_BRACE_BIT = 0x20


@inline_kernel
def _skip_string(data: UInt8Array, position: int, end: int) -> int:
    """Scan from the byte after an opening quote, and return the offset after the closing quote."""
    while position < end:
        step = count_trailing_zeros(
            match_range(data, position, _QUOTE, _QUOTE)
            | match_range(data, position, _BACKSLASH, _BACKSLASH)
        )
        position += step
        if step < VECTOR_BYTES and position < end:
            if data[as_index(position)] == _QUOTE:
                return position + 1
            position += 2
    return end


@inline_kernel
def _equals_key(data: UInt8Array, start: int, end: int, key: UInt8Array) -> bool:
    length = 0
    while (
        length < len(key) and start + length < end and data[as_index(start + length)] == key[length]
    ):
        length += 1
    return length == len(key) and end - start == length


@kernel
def _extract_json_values(
    data: UInt8Array,
    offsets: Int64Array,
    quoted_key: UInt8Array,
    out: UInt8Array,
    out_offsets: Int64Array,
) -> None:
    out_offsets[0] = 0
    for row in range(len(offsets) - 1):
        position = offsets[row]
        end = offsets[row + 1]
        depth = 0
        is_key_match = False
        # The start of a matching value whose end has not been reached, or -1.
        pending_start = -1
        value_start = position
        value_end = position
        while position < end:
            byte = i64(data[as_index(position)])
            next_position = position + 1
            if byte == _QUOTE:
                next_position = _skip_string(data, next_position, end)
                is_key_match = _equals_key(data, position, next_position, quoted_key)
            elif depth == 1 and byte == _COLON and is_key_match:
                pending_start = next_position
            elif depth == 1 and pending_start >= 0 and byte in (i64(_COMMA), i64(_RIGHT_BRACE)):
                value_start = pending_start
                value_end = position
                pending_start = -1
            depth += i64(byte | _BRACE_BIT == _LEFT_BRACE) - i64(byte | _BRACE_BIT == _RIGHT_BRACE)
            position = next_position
        while value_start < value_end and data[as_index(value_start)] <= _SPACE:
            value_start += 1
        while value_start < value_end and data[as_index(value_end - 1)] <= _SPACE:
            value_end -= 1
        out_offsets[row + 1] = append_bytes(data, value_start, value_end, out, out_offsets[row])


def extract_json_values(objects: pa.Array, key: str) -> pa.Array:
    """Return the source text of the top-level `key`'s value in each JSON object, or "" if absent.

    Keys are compared byte for byte, without decoding escapes. Of duplicate keys, the last is used.
    """
    data, offsets = get_string_buffers(objects)
    out = np.empty(len(data), np.uint8)
    out_offsets = np.empty(len(offsets), np.int64)
    quoted_key = make_readonly_view(np.frombuffer(f'"{key}"'.encode(), np.uint8))
    _extract_json_values(data, offsets, quoted_key, out, out_offsets)
    return make_string_array(out[: out_offsets[-1]].copy(), out_offsets)
