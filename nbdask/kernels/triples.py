"""Parsers for lines of integers: (word, document, count) triples, and rows of 0/1 labels.

An error code is one of the negative constants below, or else the line's unexpected field count.
"""

import numpy as np
from numpy.typing import DTypeLike

from nbdask.kernels.aggregation import start_counting_sort
from nbdask.kernels.arrays import Array, BoolArray, Int64Array, UInt8Array, make_readonly_view
from nbdask.kernels.fields import CARRIAGE_RETURN, QUOTE, SPACE, count_byte
from nbdask.kernels.jit import as_index, i64, inline_kernel, kernel, u64
from nbdask.kernels.simd import (
    VECTOR_BYTES,
    clear_lowest_bit,
    count_set_bits,
    count_trailing_zeros,
    load_uint64,
    match_range,
)

NOT_A_NUMBER = -1
NEGATIVE = -2
FRACTION = -3
TOO_LARGE = -4
NOT_BINARY = -5

_COMMA = ord(",")
_SEMICOLON = ord(";")
_PIPE = ord("|")
_PLUS = ord("+")
_MINUS = ord("-")
_DOT = ord(".")
_ZERO = ord("0")
_NINE = ord("9")
_LOWER_E = ord("e")
_LOWERCASE_BIT = 0x20
_MAX_INT64 = 2**63 - 1
_LINES_PER_BATCH = 1024


@inline_kernel
def _is_separator(byte: int) -> bool:
    return (byte <= SPACE) | (byte == _COMMA) | (byte == _SEMICOLON) | (byte == _PIPE)


@inline_kernel
def _scale_and_add(value: int, exponent: int, digit: int) -> int:
    """Return `value * 10**exponent + digit`, or TOO_LARGE if that overflows int64."""
    for _ in range(exponent):
        if value > _MAX_INT64 // 10:
            return TOO_LARGE
        value *= 10
    return TOO_LARGE if value > _MAX_INT64 - digit else value + digit


@inline_kernel
def _parse_integer(  # noqa: C901 - one scanner, whose stages share `position` and the mantissa
    data: UInt8Array, position: int, end: int
) -> int:
    """Return the exact value of a field such as 3, "3", +3.0 or 3.0e+00, or an error code."""
    if end - position > 2 and data[position] == QUOTE and data[end - 1] == QUOTE:
        position += 1
        end -= 1
    is_negative = data[position] == _MINUS
    position += is_negative or data[position] == _PLUS
    # Zeros are deferred until a nonzero digit follows, so that trailing zeros cannot overflow.
    value = pending_digits = digit_count = exponent = 0
    has_dot = False
    while position < end and (
        _ZERO <= data[position] <= _NINE or (data[position] == _DOT and not has_dot)
    ):
        if data[position] == _DOT:
            has_dot = True
        else:
            digit_count += 1
            exponent -= has_dot
            pending_digits += 1
            if data[position] != _ZERO:
                if value >= 0:
                    value = _scale_and_add(value, pending_digits, data[position] - _ZERO)
                pending_digits = 0
        position += 1
    if position + 1 < end and data[position] | _LOWERCASE_BIT == _LOWER_E:
        exponent_sign = -1 if data[position + 1] == _MINUS else 1
        position += 1 + (
            position + 2 < end and (data[position + 1] == _MINUS or data[position + 1] == _PLUS)
        )
        exponent_magnitude = 0
        while position < end and _ZERO <= data[position] <= _NINE:
            exponent_magnitude = min(10 * exponent_magnitude + data[position] - _ZERO, 999)
            position += 1
        exponent += exponent_sign * exponent_magnitude
    if position < end or digit_count == 0:
        return NOT_A_NUMBER
    if value == 0:
        return 0
    if is_negative:
        return NEGATIVE
    if exponent + pending_digits < 0:
        return FRACTION
    return value if value < 0 else _scale_and_add(value, exponent + pending_digits, 0)


@kernel
def _parse_line(data: UInt8Array, position: int, end: int, out: Int64Array) -> int:
    """Parse any line, storing up to `len(out)` values. Return its field count or an error code."""
    field_count = 0
    while position < end:
        start = position
        while position < end and not _is_separator(data[position]):
            position += 1
        if position > start:
            value = _parse_integer(data, start, position)
            if value < 0:
                return value
            if field_count < len(out):
                out[field_count] = value
            field_count += 1
        position += 1
    return field_count


@inline_kernel
def _parse_short_integer(data: UInt8Array, start: int, digit_count: int) -> int:
    """Parse one to eight digits by SWAR: combine them in one register by twos, fours and eights."""
    packed = load_uint64(data, start) << u64(64 - 8 * digit_count)
    packed = (packed & u64(0x0F0F0F0F0F0F0F0F)) * u64(10 << 8 | 1) >> u64(8)
    packed = (packed & u64(0x00FF00FF00FF00FF)) * u64(100 << 16 | 1) >> u64(16)
    return (packed & u64(0x0000FFFF0000FFFF)) * u64(10_000 << 32 | 1) >> u64(32)


@inline_kernel
def _find_line_ends(
    data: UInt8Array, position: int, newline: int, line_ends: Int64Array
) -> tuple[int, int]:
    """Fill `line_ends` with one batch. Return the line count, and the offset to resume from."""
    line_count = 0
    while position < len(data) and line_count < _LINES_PER_BATCH:
        mask = match_range(data, position, newline, newline)
        cursor = line_count
        line_count += count_set_bits(mask)
        while mask:
            # Writing eight at a time, even past the last line end, avoids a branch for each.
            for i in range(8):
                line_ends[as_index(cursor + i)] = position + count_trailing_zeros(mask)
                mask = clear_lowest_bit(mask)
            cursor += 8
        position += VECTOR_BYTES
    if position >= len(data) and data[len(data) - 1] != newline:
        line_ends[line_count] = len(data)
        line_count += 1
    return line_count, position


@kernel
def _parse_triples(
    data: UInt8Array, newline: int, separator: int, out: Int64Array, errors: Int64Array
) -> tuple[int, int]:
    """Fill `out` and `errors` as `parse_triples` returns them, and return the count of each.

    A line of three numbers of up to eight digits, with single separators, takes a loop-free path.
    """
    line_ends = np.empty(_LINES_PER_BATCH + 2 * VECTOR_BYTES, np.int64)
    values = np.empty(3, np.int64)
    position = start = triple_count = error_count = i64(0)
    while position < len(data):
        line_count, position = _find_line_ends(data, position, newline, line_ends)
        for line in range(line_count):
            end = line_ends[line]
            # The ends of the three numbers, relative to `start`.
            nondigit_mask = ~match_range(data, start, _ZERO, _NINE)
            first_end = count_trailing_zeros(nondigit_mask)
            nondigit_mask = clear_lowest_bit(nondigit_mask)
            second_end = count_trailing_zeros(nondigit_mask)
            third_end = count_trailing_zeros(clear_lowest_bit(nondigit_mask))
            second_length = second_end - first_end - 1
            third_length = third_end - second_end - 1
            if (
                as_index((first_end - 1) | (second_length - 1) | (third_length - 1)) < 8
                and start + third_end + (data[as_index(end - 1)] == CARRIAGE_RETURN) == end
                and data[as_index(start + first_end)] == separator
                and data[as_index(start + second_end)] == separator
            ):
                column = as_index(triple_count)
                out[0, column] = _parse_short_integer(data, start, first_end)
                out[1, column] = _parse_short_integer(data, start + first_end + 1, second_length)
                out[2, column] = _parse_short_integer(data, start + second_end + 1, third_length)
                triple_count += 1
            else:
                field_count = _parse_line(data, start, end, values)
                if field_count == 3:
                    first, second, third = values[0], values[1], values[2]
                    out[0, triple_count] = first
                    out[1, triple_count] = second
                    out[2, triple_count] = third
                    triple_count += 1
                elif field_count:
                    errors[error_count, 0] = start
                    errors[error_count, 1] = field_count
                    error_count += 1
            start = end + 1
    return triple_count, error_count


def parse_triples(data: UInt8Array, newline: int, separator: int) -> tuple[Int64Array, Int64Array]:
    """Parse lines of three non-negative integers, skipping blank lines.

    Returns the values, of shape (3, valid lines), and a (byte offset, error code) row for each
    invalid line. `separator` only selects the fast path: any run of whitespace, commas, semicolons
    and pipes separates fields.
    """
    capacity = count_byte(data, newline) + 1
    triples = np.empty(3 * capacity, np.int64).reshape(3, capacity)
    errors = np.empty((capacity, 2), np.int64)
    triple_count, error_count = _parse_triples(
        make_readonly_view(data), newline, separator, triples, errors
    )
    return triples[:, :triple_count], errors[:error_count].copy()


@kernel
def _parse_label_rows(
    data: UInt8Array, starts: Int64Array, ends: Int64Array, out: BoolArray
) -> tuple[int, int]:
    """Fill a row of `out` from each line. Return (first invalid row, error code), or (-1, 0)."""
    label_count = out.shape[1]
    values = np.empty(label_count, np.int64)
    for row in range(len(starts)):
        line = data[starts[row] : ends[row]]
        labels = out[row]
        # The fast path is for single digits, each followed by one separator.
        if 2 * label_count <= len(line) <= 2 * label_count + 2:
            is_irregular = False
            for column in range(label_count):
                digit = line[as_index(2 * column)]
                labels[column] = digit != _ZERO
                is_irregular |= (digit | 1 != _ZERO | 1) | (
                    not _is_separator(line[as_index(2 * column + 1)])
                )
            for position in range(2 * label_count, len(line)):
                is_irregular |= not _is_separator(line[position])
            if not is_irregular:
                continue
        field_count = _parse_line(data, starts[row], ends[row], values)
        if field_count != label_count:
            return row, field_count
        for column in range(label_count):
            if values[column] > 1:
                return row, NOT_BINARY
            labels[column] = values[column] == 1
    return -1, 0


def parse_label_rows(
    data: UInt8Array, starts: Array, ends: Array, label_count: int
) -> tuple[BoolArray, int, int]:
    """Parse each line `data[starts[i] : ends[i]]` as `label_count` zeros and ones.

    Returns the (lines, label_count) matrix, the first invalid row or -1, and that row's error code.
    The matrix is uninitialised from the invalid row on.
    """
    labels = np.empty((len(starts), label_count), bool)
    invalid_row, error_code = _parse_label_rows(
        make_readonly_view(data), make_readonly_view(starts), make_readonly_view(ends), labels
    )
    return labels, invalid_row, error_code


@kernel
def _sort_triples(triples: Array, keys: Array, indptr: Int64Array, out: Array) -> None:
    start_counting_sort(keys, indptr)
    for i in range(len(keys)):
        row = as_index(indptr[as_index(keys[i] + 1)])
        indptr[as_index(keys[i] + 1)] += 1
        out[row, 0], out[row, 1], out[row, 2] = triples[i, 0], triples[i, 1], triples[i, 2]


def sort_triples(
    triples: Array, keys: Array, key_count: int, dtype: DTypeLike
) -> tuple[Array, Int64Array]:
    """Sort the (n, 3) `triples` by `keys`, which are below `key_count`, by stable counting sort.

    Returns the sorted triples as `dtype`, and the `key_count + 1` offsets of the keys' rows.
    """
    sorted_triples = np.empty(triples.shape, dtype)
    indptr = np.zeros(key_count + 2, np.int64)
    _sort_triples(triples, make_readonly_view(keys), indptr, sorted_triples)
    return sorted_triples, indptr[:-1]
