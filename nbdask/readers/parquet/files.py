"""Opens Parquet files, and reads their row groups in batches of bounded size."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nbdask.errors import InputError
from nbdask.filesystem.errors import (
    convert_storage_error,
    is_storage_failure,
    translate_storage_errors,
)
from nbdask.readers.chunks import read_range
from nbdask.readers.sources import Source
from nbdask.readers.splits import Split

#: A file of at most this many bytes is read in one request.
SMALL_FILE_SIZE = 1 << 20
#: A column with fewer bytes per row outside its dictionary consists mostly of dictionary indices.
_MAX_INDEX_BYTES_PER_ROW = 16
_STRING_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def _open_stream(source: Source) -> Any:
    if source.size <= SMALL_FILE_SIZE:
        return pa.BufferReader(read_range(source, 0, source.size).data)
    if not source.is_local:
        return source.open(read_ahead=True)
    with translate_storage_errors(source.url):
        return pa.OSFile(os.fsencode(source.path))


def find_repetitive_columns(file: pq.ParquetFile, block_size: int) -> list[str]:
    """Return the dictionary-encoded string columns that may exceed a block once decoded."""
    metadata = file.metadata
    names = set()
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        if group.num_rows * group.total_byte_size <= block_size:
            continue
        for column in map(group.column, range(group.num_columns)):
            if column.physical_type == "BYTE_ARRAY" and column.has_dictionary_page:
                dictionary_size = column.data_page_offset - column.dictionary_page_offset
                data_size = column.total_compressed_size - dictionary_size
                max_decoded_size = group.num_rows * column.total_uncompressed_size
                if (
                    data_size < _MAX_INDEX_BYTES_PER_ROW * group.num_rows
                    and max_decoded_size > block_size
                ):
                    names.add(column.path_in_schema)
    return sorted(names.intersection(file.schema_arrow.names)) if names else []


@contextmanager
def open_parquet(source: Source, block_size: int | None = None) -> Iterator[pq.ParquetFile]:
    """Open `source`. With a `block_size`, repetitive columns are read as dictionary arrays."""
    with _open_stream(source) as stream:
        create_reader = partial(
            pq.ParquetFile,
            stream,
            buffer_size=1 << 20 if source.size > SMALL_FILE_SIZE else 0,
            pre_buffer=False,
            page_checksum_verification=True,
            # Spark's unit. In nanoseconds, years outside 1677 to 2262 overflow.
            coerce_int96_timestamp_unit="us",
        )
        try:
            file = create_reader()
            if block_size and (names := find_repetitive_columns(file, block_size)):
                file = create_reader(metadata=file.metadata, read_dictionary=names)
            yield file
        except pa.ArrowNotImplementedError as error:
            raise InputError(
                f"{source} uses a Parquet feature that pyarrow does not support ({error}). Write "
                "it again without that feature."
            ) from None
        except (pa.ArrowInvalid, OSError) as error:
            if is_storage_failure(error):
                raise convert_storage_error(error, source.url) from None
            raise InputError(
                f"{source} is damaged, cut short or not Parquet ({error}). Get a whole copy of it."
            ) from None


def get_row_groups(file: pq.ParquetFile, split: Split) -> range:
    """Return the indices of the row groups of `split`."""
    return range(*(split.span or (file.num_row_groups,)))


def get_uncompressed_size(file: pq.ParquetFile, row_groups: range) -> int:
    """Return the bytes that `row_groups` have after decompression, but before decoding."""
    return sum(file.metadata.row_group(group).total_byte_size for group in row_groups)


def find_enum_columns(file: pq.ParquetFile) -> set[str]:
    """Return the dotted paths of the ENUM columns, whose strings Arrow reads as binary."""
    return {column.path for column in file.schema if column.logical_type.type == "ENUM"}


def _has_nested_dictionary(data_type: pa.DataType) -> bool:
    children = (data_type.field(index).type for index in range(data_type.num_fields))
    return any(pa.types.is_dictionary(child) or _has_nested_dictionary(child) for child in children)


def read_batches(
    file: pq.ParquetFile, row_groups: range, batch_size: int, columns: Sequence[str] | None = None
) -> Iterator[pa.RecordBatch]:
    """Yield all rows of `row_groups`, in at least one batch."""
    schema = file.schema_arrow
    expected_count = sum(file.metadata.row_group(group).num_rows for group in row_groups)
    if not expected_count:
        arrays = [pa.nulls(0, field.type) for field in schema]
        yield pa.RecordBatch.from_arrays(arrays, schema=schema)
        return
    # Arrow cannot build a nested array from the dictionaries of several row groups.
    reads_groups_separately = any(map(_has_nested_dictionary, schema.types))
    group_runs = (
        [[group] for group in row_groups] if reads_groups_separately else [list(row_groups)]
    )
    row_count = 0
    for groups in group_runs:
        for batch in file.iter_batches(batch_size, groups, columns, use_threads=False):
            row_count += len(batch)
            yield batch
    if row_count != expected_count:
        # Arrow takes a page that it does not recognise for the end of a column.
        raise pa.ArrowInvalid(f"{row_count} of {expected_count} rows could be read")


def slice_into_blocks(batch: pa.RecordBatch, block_size: int) -> Iterator[pa.RecordBatch]:
    """Validate `batch`, and yield slices of about `block_size` bytes with dictionaries decoded."""
    for column in batch.columns:
        column.validate(full=True)
    sizes = [
        pc.binary_length(column.dictionary).take(column.indices).fill_null(0).to_numpy()
        for column in batch.columns
        if pa.types.is_dictionary(column.type) and column.type.value_type in _STRING_TYPES
    ]
    if not sizes or not len(batch):
        yield batch
        return
    block_indices = np.cumsum(np.sum(sizes, axis=0)) // block_size
    boundaries = [0, *(np.flatnonzero(np.diff(block_indices)) + 1).tolist(), len(batch)]
    yield from (batch.slice(start, stop - start) for start, stop in pairwise(boundaries))
