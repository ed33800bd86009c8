"""Validate parsed text records and convert them to `Rows`."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from nbdask.block import ReadStatistics, check_rejection_limit
from nbdask.errors import InputError
from nbdask.kernels.arrays import Int64Array, UInt8Array, make_string_array
from nbdask.kernels.fields import APOSTROPHE, MULTILINE, QUOTE, Fields, find_unclosed_quotes
from nbdask.readers.chunks import MAX_RECORD_BYTES, Chunk, make_record_too_long_error
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.rows import RejectionFactory, Rows
from nbdask.readers.text.dialect import Dialect
from nbdask.readers.text.header_candidates import find_header_candidates

_SEPARATOR_NAMES = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}


def infer_schema(
    dialect: Dialect, batches: Iterable[Fields], reader_config: ReaderConfig
) -> pa.Schema:
    """Return the requested columns that a file has. Only a line decoder consumes `batches`."""
    if not dialect.decoder:
        return pa.schema(dict.fromkeys(dialect.columns, pa.large_string()))
    line_batches = (fields.get_column(0) for fields in batches)
    return dialect.decoder.infer_schema(line_batches, reader_config)


def check_record_boundaries(chunk: Chunk, fields: Fields) -> None:
    """Raise `InputError` for an overlong record or an unclosed quote.

    Such a record may contain any number of rows, so it cannot be rejected as a single row.
    """
    is_too_long = fields.ends - fields.starts > MAX_RECORD_BYTES
    is_invalid = is_too_long | find_unclosed_quotes(fields.flags)
    if not is_invalid.any():
        return
    index = is_invalid.argmax()
    line_number = chunk.get_line_number(fields.starts[index])
    if is_too_long[index]:
        raise make_record_too_long_error(chunk.source, line_number)
    raise InputError(
        f"{chunk.source}, line {line_number}: a quote opens a field and never closes it. Close it, "
        "and double the quotes inside; or give --quotes no if quotes are just text."
    )


def find_invalid_utf8(data: UInt8Array, fields: Fields, max_count: int) -> dict[int, str]:
    """Return an error message, by index, for the first `max_count` records that are not UTF-8."""
    try:
        make_string_array(data, np.array([0, len(data)])).validate(full=True)
        return {}
    except pa.ArrowInvalid:
        errors: dict[int, str] = {}
    for index, (start, end) in enumerate(zip(fields.starts, fields.ends, strict=True)):
        try:
            data[start:end].tobytes().decode()
        except UnicodeDecodeError as error:
            errors[index] = (
                f"the byte {error.object[error.start]:#x} is not UTF-8. Name the file's encoding, "
                "as in --encoding latin-1 or --encoding cp1252."
            )
            if len(errors) == max_count:
                break
    return errors


def _describe_ragged_record(dialect: Dialect, fields: Fields, index: int) -> str:
    """Return the error message for the record `index`, which has too few or too many fields."""
    expected_count = dialect.min_field_count
    field_count = max(
        fields.filled_field_counts[index], min(fields.field_counts[index], expected_count)
    )
    if field_count < expected_count:
        hint = "Complete the row; if a text contains line breaks, quote it."
    else:
        separator_name = _SEPARATOR_NAMES.get(chr(dialect.separator), "the separator")
        hint = f"If texts contain {separator_name}, quote them, with no space before the quote."
        separator = bytes([dialect.separator])
        record = fields.data[fields.starts[index] : fields.ends[index]].tobytes()
        if dialect.syntax.quote == QUOTE and separator + b"'" in separator + record:
            hint += """ If the file's fields are in single quotes, give --quotes "'"."""
    return f"expected {expected_count} fields, found {field_count}. {hint}"


def _find_invalid_records(
    fields: Fields, dialect: Dialect, reader_config: ReaderConfig
) -> dict[int, str]:
    """Return error messages by record index. Each check stops once it exceeds `max_rejected`."""
    max_count = reader_config.max_rejected + 1
    ragged_indices = np.flatnonzero(dialect.find_ragged_records(fields))[:max_count].tolist()
    errors = {index: _describe_ragged_record(dialect, fields, index) for index in ragged_indices}
    errors |= find_invalid_utf8(fields.data, fields, max_count)
    if dialect.syntax.quote == APOSTROPHE and not reader_config.quotes:
        # Weka writes no line break in a field, so this is more likely an apostrophe.
        for index in np.flatnonzero(fields.flags & MULTILINE)[:max_count].tolist():
            errors[index] = (
                "a single quote spans lines. If such quotes are text, give --quotes '\"'."
            )
    return errors


def decode_rows(
    fields: Fields,
    file_indices: Int64Array,
    file_start_count: int,
    reject_offsets: RejectionFactory,
    dialect: Dialect,
    reader_config: ReaderConfig,
) -> Rows:
    """Convert records to `Rows`, rejecting the invalid ones.

    Args:
        fields: The parsed records.
        file_indices: The index of the input file of each record.
        file_start_count: The number of files whose first record is in `fields`.
        reject_offsets: Makes rejections of the records that start at offsets in `fields.data`.
        dialect: The dialect with which `fields` was parsed.
        reader_config: Gives the columns and the limit on rejected rows.
    """
    errors = _find_invalid_records(fields, dialect, reader_config)
    invalid_indices = np.array(sorted(errors), int)
    reasons = [errors[index] for index in invalid_indices]
    rejections = reject_offsets(fields.starts[invalid_indices], reasons)
    check_rejection_limit(rejections, reader_config.max_rejected)

    valid_fields = fields.drop_records(invalid_indices)
    columns_by_index = {
        column_index: valid_fields.get_column(slot)
        for slot, column_index in enumerate(dialect.column_indices)
    }
    rows = Rows(
        {name: columns_by_index[index] for name, index in dialect.columns.items()},
        np.delete(np.arange(len(file_indices)), invalid_indices),
        file_indices,
        lambda row_indices, reasons: reject_offsets(valid_fields.starts[row_indices], reasons),
        ReadStatistics(rejections, skipped_line_count=file_start_count * dialect.title_line_count),
        dialect.number_format,
    )
    if dialect.decoder:
        return dialect.decoder.decode_lines(rows, reader_config)
    if file_start_count and not dialect.header:
        read_statistics = replace(
            rows.read_statistics,
            header_candidates=find_header_candidates(rows, reader_config),
            has_assumed_columns=dialect.max_field_count > 1 and not reader_config.spec.names,
        )
        return replace(rows, read_statistics=read_statistics)
    return rows
