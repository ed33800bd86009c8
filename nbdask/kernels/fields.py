"""A parser of delimited text into records and fields, with RFC 4180 quoting or a variant of it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nbdask.kernels.arrays import (
    Array,
    BoolArray,
    Int64Array,
    UInt8Array,
    make_readonly_view,
    make_string_array,
)
from nbdask.kernels.jit import as_index, i64, inline_kernel, kernel
from nbdask.kernels.simd import (
    VECTOR_BYTES,
    copy_vector,
    count_set_bits,
    count_trailing_zeros,
    match_range,
)

QUOTE = ord('"')
APOSTROPHE = ord("'")
BACKSLASH = ord("\\")
CARRIAGE_RETURN = ord("\r")
SPACE = ord(" ")

# The bit flags of a record.
QUOTED = 1  #: a field starts with a quote
STRAY_QUOTE = 2  #: text follows a closing quote
MULTILINE = 4  #: a quoted field contains a line break
UNCLOSED_QUOTE = 8  #: the data ends inside a quoted field
ESCAPE = 16  #: a quoted field contains a backslash before a quote or before another backslash


class Syntax(NamedTuple):
    """The rules for writing fields, apart from the separator and the line terminator."""

    quote: int = QUOTE
    #: Whether a backslash in a quoted field escapes the next quote or backslash.
    escapes: bool = False
    #: Whether spaces after a separator are skipped.
    padded: bool = False
    #: The index of a field that extends to the end of its line, including separators; else -1.
    rest: int = -1


RFC_4180 = Syntax()
#: The byte that a backslash and each byte decode to in Weka's single-quoted fields, or 0.
_WEKA_ESCAPES = np.zeros(256, np.uint8)
_WEKA_ESCAPES[list(b'nrt"%')] = list(b'\n\r\t"%')


@inline_kernel
def _find_any_byte(data: UInt8Array, position: int, byte_a: int, byte_b: int, byte_c: int) -> int:
    """Return the offset of the first of the three bytes from `position` on, or `len(data)`."""
    while position < len(data):
        mask = match_range(data, position, byte_a, byte_a)
        mask |= match_range(data, position, byte_b, byte_b)
        mask |= match_range(data, position, byte_c, byte_c)
        if mask:
            return min(position + count_trailing_zeros(mask), len(data))
        position += VECTOR_BYTES
    return len(data)


@inline_kernel
def _skip_quoted(data: UInt8Array, position: int, newline: int, syntax: Syntax) -> tuple[int, int]:
    """Scan from inside a quoted field. Return the offset after its closing quote, and its flags."""
    flags = QUOTED
    while True:
        position = _find_any_byte(data, position, syntax.quote, newline, i64(BACKSLASH)) + 1
        if position > len(data):
            return len(data), flags | UNCLOSED_QUOTE
        byte = data[as_index(position - 1)]
        next_byte = data[as_index(position)] if position < len(data) else 0
        if byte == newline:
            flags |= MULTILINE
        elif byte == BACKSLASH:
            if next_byte == syntax.quote or next_byte == BACKSLASH:
                flags |= ESCAPE
                position += syntax.escapes
        elif next_byte == syntax.quote:
            position += 1
        else:
            return position, flags


@inline_kernel
def _has_text(data: UInt8Array, start: int, end: int) -> bool:
    """Return whether `data[start:end]` has any byte besides spaces and control characters."""
    while start < end and data[as_index(start)] <= SPACE:
        start += 1
    return start < end


@kernel
def _count_byte(data: UInt8Array, byte: int) -> int:
    total = 0
    for position in range(0, len(data), VECTOR_BYTES):
        total += count_set_bits(match_range(data, position, byte, byte))
    return total


@kernel
def _split_fields(  # noqa: C901 - one state machine, whose state must stay in registers
    data: UInt8Array,
    separator: int,
    newline: int,
    syntax: Syntax,
    quoting: bool,
    in_quotes: bool,
    keep_blank: bool,
    slot_by_column: Int64Array,
    spans: Int64Array,
    records: Int64Array,
) -> int:
    """Fill `spans` and `records`, and return the record count. See `split_fields` for the options.

    The (start, end) of field c of record r is written to `spans[slot_by_column[c], r]`, unless that
    slot is -1. `records[r]` is (start, end, field count, filled field count, flags); see `Fields`.
    """
    position = record_count = 0
    is_speculative = in_quotes
    while position < len(data):
        record_start = position
        field_count = filled_count = flags = 0
        while True:
            while (
                syntax.padded
                and field_count
                and position < len(data)
                and data[as_index(position)] == SPACE
            ):
                position += 1
            start = unquoted_start = position
            if in_quotes or (
                quoting and position < len(data) and data[as_index(position)] == syntax.quote
            ):
                unquoted_start, field_flags = _skip_quoted(
                    data, position + (not in_quotes), newline, syntax
                )
                flags |= field_flags
                if in_quotes or unquoted_start > start + 2 or field_flags & UNCLOSED_QUOTE:
                    filled_count = field_count + 1
                in_quotes = False
            terminator = newline if field_count == syntax.rest else separator
            end = position = _find_any_byte(data, unquoted_start, terminator, newline, newline)
            is_last = position == len(data) or data[as_index(position)] == newline
            while is_last and end > unquoted_start and data[as_index(end - 1)] == CARRIAGE_RETURN:
                end -= 1
            if _has_text(data, unquoted_start, end):
                filled_count = field_count + 1
                if unquoted_start > start:
                    flags |= STRAY_QUOTE
            if field_count < len(slot_by_column) and slot_by_column[as_index(field_count)] >= 0:
                slot = as_index(slot_by_column[as_index(field_count)])
                spans[slot, as_index(record_count), 0] = start
                spans[slot, as_index(record_count), 1] = end
            field_count += 1
            position += 1
            if is_last:
                break
        record = records[as_index(record_count)]
        record[0] = record_start
        record[1] = min(position, len(data))
        record[2] = field_count
        record[3] = filled_count
        record[4] = flags
        record_count += filled_count > 0 or keep_blank
        if is_speculative and flags & STRAY_QUOTE:
            break
        is_speculative = False
    return record_count


@kernel
def _compute_flags_per_segment(
    data: UInt8Array,
    offsets: Int64Array,
    separator: int,
    newline: int,
    syntax: Syntax,
    records: Int64Array,
    out: Int64Array,
) -> None:
    no_slots = np.empty(0, np.int64)
    no_spans = np.empty((0, 0, 2), np.int64)
    # Boolean literals would make numba compile `_split_fields` a second time.
    true = bool(i64(1))
    false = bool(i64(0))
    for segment in range(len(out)):
        text = data[offsets[segment] : offsets[segment + 1]]
        record_count = _split_fields(
            text, separator, newline, syntax, true, false, true, no_slots, no_spans, records
        )
        for record in range(record_count):
            out[segment] |= records[record, 4]


@inline_kernel
def _decode_escape(byte: int, quote: int) -> int:
    """Return the byte that a backslash and `byte` decode to, or 0 if they are no escape."""
    if i64(byte) in (i64(quote), i64(BACKSLASH)):
        return byte
    return _WEKA_ESCAPES[byte] if quote == APOSTROPHE else 0


@kernel
def _copy_spans(
    data: UInt8Array,
    spans: Int64Array,
    syntax: Syntax,
    quoting: bool,
    out: UInt8Array,
    out_offsets: Int64Array,
) -> None:
    """Concatenate the (start, end) rows of `spans`, removing quotes and escapes if `quoting`."""
    cursor = 0
    quote = syntax.quote
    escape = BACKSLASH if syntax.escapes else quote
    for row in range(len(spans)):
        out_offsets[row] = cursor
        position = spans[row, 0]
        end = spans[row, 1]
        in_quotes = quoting and position < end and data[as_index(position)] == quote
        position += in_quotes
        while position < end:
            # Copy a whole vector, but advance only to its first quote or escape.
            copy_vector(data, position, out, cursor)
            literal_length = VECTOR_BYTES
            if in_quotes:
                literal_length = count_trailing_zeros(
                    match_range(data, position, quote, quote)
                    | match_range(data, position, escape, escape)
                )
            step = min(literal_length, end - position)
            position += step
            cursor += step
            if literal_length < VECTOR_BYTES and position < end:
                next_byte = data[as_index(position + 1)] if position + 1 < end else 0
                if data[as_index(position)] == quote:
                    in_quotes = next_byte == quote
                    position += 1 + in_quotes
                    cursor += in_quotes
                else:
                    decoded = _decode_escape(next_byte, quote)
                    out[as_index(cursor)] = decoded or BACKSLASH
                    position += 2 if decoded else 1
                    cursor += 1
    out_offsets[len(spans)] = cursor


@dataclass(frozen=True)
class Fields:
    """The locations of the records and fields in `data`. Arrays have shape (records,)."""

    data: UInt8Array
    syntax: Syntax
    quoting: bool
    #: Byte offsets. A record includes its line terminator.
    starts: Int64Array
    ends: Int64Array
    field_counts: Int64Array
    #: The field count without trailing blank fields.
    filled_field_counts: Int64Array
    flags: Int64Array
    #: Shape (requested columns, records, 2): each field's (start, end), including its quotes.
    spans: Int64Array

    def drop_records(self, record_indices: Array) -> Fields:
        """Return these fields without the records at `record_indices`."""
        if not len(record_indices):
            return self
        return replace(
            self,
            starts=np.delete(self.starts, record_indices),
            ends=np.delete(self.ends, record_indices),
            field_counts=np.delete(self.field_counts, record_indices),
            filled_field_counts=np.delete(self.filled_field_counts, record_indices),
            flags=np.delete(self.flags, record_indices),
            spans=np.delete(self.spans, record_indices, axis=1),
        )

    def get_column(self, slot: int) -> pa.Array:
        """Return the unquoted strings of `column_indices[slot]`, as passed to `split_fields`.

        Every record must have that column: the spans of shorter records are uninitialised.
        """
        spans = make_readonly_view(self.spans[slot])
        out = np.empty((spans[:, 1] - spans[:, 0]).sum(), np.uint8)
        offsets = np.empty(len(spans) + 1, np.int64)
        _copy_spans(self.data, spans, self.syntax, self.quoting, out, offsets)
        return make_string_array(out, offsets)


def find_unclosed_quotes(flags: Int64Array) -> BoolArray:
    """Return a mask of the records whose quote runs to the end, or over lines to a stray quote."""
    multiline_stray = STRAY_QUOTE | MULTILINE
    return (flags & UNCLOSED_QUOTE != 0) | (flags & multiline_stray == multiline_stray)


def count_byte(data: UInt8Array, byte: int) -> int:
    """Count the occurrences of `byte`, which must not be 0."""
    return _count_byte(make_readonly_view(data), byte)


def split_fields(
    data: UInt8Array,
    separator: int,
    newline: int,
    column_indices: tuple[int, ...] = (),
    *,
    syntax: Syntax = RFC_4180,
    quoting: bool = False,
    inside: bool = False,
    keep_blank: bool = False,
) -> Fields:
    """Locate the records of `data`, and in each the fields at the distinct `column_indices`.

    Args:
        quoting: Whether a field that starts with `syntax.quote` is quoted.
        inside: Assume that `data` starts inside a quoted field, not at a record. A wrong assumption
            usually gives the first record a stray quote, and then only that record is returned.
        keep_blank: Keep the records in which no field has text.
    """
    data = make_readonly_view(data)
    capacity = _count_byte(data, newline) + 1
    slot_count = len(column_indices)
    slot_by_column = np.full(max(column_indices, default=-1) + 1, -1)
    slot_by_column[list(column_indices)] = range(slot_count)
    spans = np.empty(slot_count * capacity * 2, np.int64).reshape(slot_count, capacity, 2)
    records = np.empty(capacity * 5, np.int64).reshape(capacity, 5)
    record_count = _split_fields(
        data,
        separator,
        newline,
        syntax,
        quoting,
        inside,
        keep_blank,
        slot_by_column,
        spans,
        records,
    )
    starts, ends, field_counts, filled_counts, flags = records[:record_count].T
    spans = spans[:, :record_count]
    return Fields(data, syntax, quoting, starts, ends, field_counts, filled_counts, flags, spans)


def compute_flags_per_segment(
    data: UInt8Array, offsets: Int64Array, separator: int, newline: int, syntax: Syntax = RFC_4180
) -> Int64Array:
    """Parse each `data[offsets[i] : offsets[i + 1]]` alone, with quoting, and OR its flags."""
    flags = np.zeros(len(offsets) - 1, np.int64)
    records = np.empty((np.diff(offsets).max(initial=0) + 1, 5), np.int64)
    data = make_readonly_view(data)
    offsets = make_readonly_view(offsets)
    _compute_flags_per_segment(data, offsets, separator, newline, syntax, records, flags)
    return flags


def concatenate_records(fields: Fields, record_indices: Int64Array) -> UInt8Array:
    """Concatenate the raw bytes of the records at `record_indices`."""
    spans = make_readonly_view(
        np.column_stack([fields.starts[record_indices], fields.ends[record_indices]])
    )
    out = np.empty((spans[:, 1] - spans[:, 0]).sum(), np.uint8)
    _copy_spans(fields.data, spans, RFC_4180, False, out, np.empty(len(spans) + 1, np.int64))
    return out
