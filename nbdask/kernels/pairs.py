"""A parser of svmlight lines: `label id:weight id:weight ...`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nbdask.kernels.arrays import (
    Float64Array,
    Int64Array,
    UInt8Array,
    get_string_buffers,
    make_string_array,
)
from nbdask.kernels.fields import count_byte
from nbdask.kernels.jit import as_index, i64, inline_kernel, kernel

_SPACE = ord(" ")
_HASH = ord("#")
_COLON = ord(":")
_DOT = ord(".")
_PLUS = ord("+")
_MINUS = ord("-")
_ZERO = ord("0")
_LOWER_E = ord("e")
_LOWERCASE_BIT = 0x20
_QID_PREFIX = np.frombuffer(b"qid:", np.uint8)
_POWERS_OF_TEN = np.array([float(f"1e{exponent}") for exponent in range(309)])
#: A mantissa below this can take another digit without overflow. Later digits are dropped.
_MANTISSA_LIMIT = 10**17


@inline_kernel
def _is_digit(data: UInt8Array, position: int, end: int) -> bool:
    return position < end and as_index(i64(data[as_index(position)]) - _ZERO) < 10


@inline_kernel
def _parse_unsigned(data: UInt8Array, position: int, end: int) -> tuple[int, int]:
    """Return the offset after the digits, and their value: -1 unless there are 1 to 18."""
    start = position
    value = 0
    while _is_digit(data, position, end):
        value = value * 10 + (i64(data[as_index(position)]) - _ZERO)
        position += 1
    if position == start or position - start > 18:
        value = -1
    return position, value


@inline_kernel
def _parse_sign(data: UInt8Array, position: int, end: int) -> tuple[int, int]:
    """Return the offset after an optional sign, and -1 or 1."""
    if position < end and (data[as_index(position)] == _MINUS or data[as_index(position)] == _PLUS):
        return position + 1, -1 if data[as_index(position)] == _MINUS else 1
    return position, 1


@inline_kernel
def _parse_float(data: UInt8Array, position: int, end: int) -> tuple[int, float]:
    """Return the offset after a decimal number, and its value: NaN if it is malformed."""
    position, sign = _parse_sign(data, position, end)
    digit_count = mantissa = exponent = 0
    while _is_digit(data, position, end):
        digit = i64(data[as_index(position)]) - _ZERO
        if mantissa < _MANTISSA_LIMIT:
            mantissa = mantissa * 10 + digit
        else:
            exponent += 1
        position += 1
        digit_count += 1
    if position < end and data[as_index(position)] == _DOT:
        position += 1
        while _is_digit(data, position, end):
            digit = i64(data[as_index(position)]) - _ZERO
            if mantissa < _MANTISSA_LIMIT:
                mantissa = mantissa * 10 + digit
                exponent -= 1
            position += 1
            digit_count += 1
    if position < end and data[as_index(position)] | _LOWERCASE_BIT == _LOWER_E:
        position, exponent_sign = _parse_sign(data, position + 1, end)
        position, exponent_magnitude = _parse_unsigned(data, position, end)
        exponent += exponent_sign * exponent_magnitude
        digit_count *= exponent_magnitude >= 0
    if not digit_count:
        return position, np.nan
    if exponent < 0:
        return position, (
            sign * mantissa / _POWERS_OF_TEN[-exponent] if -exponent < len(_POWERS_OF_TEN) else 0.0
        )
    return position, sign * mantissa * _POWERS_OF_TEN[min(exponent, len(_POWERS_OF_TEN) - 1)]


@inline_kernel
def _is_token_end(data: UInt8Array, position: int, end: int) -> bool:
    return (
        position == end or data[as_index(position)] <= _SPACE or data[as_index(position)] == _HASH
    )


@inline_kernel
def _skip_token(data: UInt8Array, position: int, end: int) -> int:
    while not _is_token_end(data, position, end):
        position += 1
    return position


@inline_kernel
def _skip_whitespace(data: UInt8Array, position: int, end: int) -> int:
    while position < end and data[as_index(position)] <= _SPACE:
        position += 1
    return position


@inline_kernel
def _has_qid_prefix(data: UInt8Array, start: int, end: int) -> bool:
    length = 0
    while (
        length < len(_QID_PREFIX)
        and start + length < end
        and data[as_index(start + length)] == _QID_PREFIX[length]
    ):
        length += 1
    return length == len(_QID_PREFIX)


@kernel
def _parse_pairs(
    data: UInt8Array,
    offsets: Int64Array,
    label_data: UInt8Array,
    label_offsets: Int64Array,
    indptr: Int64Array,
    ids: Int64Array,
    weights: Float64Array,
    error_offsets: Int64Array,
    is_ascending: UInt8Array,
) -> None:
    """Parse each line `data[offsets[r] : offsets[r + 1]]` into the arrays of `Pairs`."""
    cursor = label_cursor = indptr[0] = label_offsets[0] = 0
    for row in range(len(error_offsets)):
        end = offsets[row + 1]
        position = _skip_whitespace(data, offsets[row], end)
        # If the first token has a colon, it is a pair, and the line has no label.
        label_end = position
        while not _is_token_end(data, label_end, end) and data[as_index(label_end)] != _COLON:
            label_end += 1
        while position < label_end and _is_token_end(data, label_end, end):
            label_data[as_index(label_cursor)] = data[as_index(position)]
            label_cursor += 1
            position += 1
        error_offsets[row] = -1
        is_ascending[row] = True
        previous_id = -1
        while True:
            start = _skip_whitespace(data, position, end)
            if start == end or data[as_index(start)] == _HASH:
                break
            position, feature_id = _parse_unsigned(data, start, end)
            weight = np.nan
            if feature_id >= 0 and position < end and data[as_index(position)] == _COLON:
                position, weight = _parse_float(data, position + 1, end)
            # NaN, which marks a malformed pair, does not equal itself.
            if weight == weight and _is_token_end(data, position, end):
                ids[as_index(cursor)] = feature_id
                weights[as_index(cursor)] = weight
                cursor += weight != 0
                is_ascending[row] &= feature_id > previous_id
                previous_id = feature_id
            elif _has_qid_prefix(data, start, end):
                position = _skip_token(data, start, end)
            else:
                error_offsets[row] = start - offsets[row]
                break
        indptr[row + 1] = cursor
        label_offsets[row + 1] = label_cursor


@dataclass(frozen=True)
class Pairs:
    """Parsed svmlight lines."""

    #: The first token of each line, or "" if that is a pair.
    labels: pa.Array
    #: Line r has the pairs from `indptr[r]` to `indptr[r + 1]`. Pairs of weight 0 are omitted.
    indptr: Int64Array
    ids: Int64Array
    weights: Float64Array
    #: The byte offset, within each line, of its first malformed token, or -1.
    faults: Int64Array
    #: Whether each line's ids are strictly ascending, which rules out duplicates.
    rising: UInt8Array


def parse_pairs(lines: pa.Array) -> Pairs:
    """Parse svmlight lines, ignoring `qid:` tokens and `#` comments."""
    data, offsets = get_string_buffers(lines)
    max_pairs = count_byte(data, _COLON)
    label_data = np.empty(len(data), np.uint8)
    label_offsets = np.empty(len(lines) + 1, np.int64)
    indptr = np.empty(len(lines) + 1, np.int64)
    ids = np.empty(max_pairs, np.int64)
    weights = np.empty(max_pairs)
    error_offsets = np.empty(len(lines), np.int64)
    is_ascending = np.empty(len(lines), np.uint8)
    _parse_pairs(
        data, offsets, label_data, label_offsets, indptr, ids, weights, error_offsets, is_ascending
    )
    labels = make_string_array(label_data[: label_offsets[-1]].copy(), label_offsets)
    pair_count = indptr[-1]
    return Pairs(
        labels, indptr, ids[:pair_count], weights[:pair_count], error_offsets, is_ascending
    )
