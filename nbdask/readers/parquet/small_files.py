"""Reads many small Parquet files as one batch."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from nbdask.block import Rejection
from nbdask.errors import InputError
from nbdask.kernels.arrays import Int64Array
from nbdask.readers.class_names import (
    HUGGING_FACE_METADATA_KEY,
)
from nbdask.readers.parquet.files import (
    SMALL_FILE_SIZE,
    find_repetitive_columns,
    get_row_groups,
    get_uncompressed_size,
    open_parquet,
)
from nbdask.readers.parquet.footers import (
    append_index_columns,
    find_range_indexes,
)
from nbdask.readers.parquet.projection import Projection, select_requested_indexes
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.rows import Rows
from nbdask.readers.sources import Source
from nbdask.readers.splits import Split


def read_small_files(splits: Sequence[Split], reader_config: ReaderConfig) -> Rows | None:
    """Read whole files as one `Rows`, which avoids the fixed cost of each.

    Returns None if the files differ in their columns, are large once decoded, or are damaged.
    """
    tables: list[pa.Table] = []
    size = 0
    with suppress(pa.ArrowException, OSError):
        for split in splits:
            with open_parquet(split.source) as file:
                metadata = file.metadata
                footer = metadata.metadata or {}
                if not tables:
                    projection = Projection.create(file, split.source, reader_config)
                    first_schema = metadata.schema
                    first_footer = footer
                    column_names = file.schema_arrow.names
                size += get_uncompressed_size(file, get_row_groups(file, split))
                if (
                    not metadata.schema.equals(first_schema)
                    or footer.get(HUGGING_FACE_METADATA_KEY)
                    != first_footer.get(HUGGING_FACE_METADATA_KEY)
                    or size > 4 * reader_config.block_size
                    or find_repetitive_columns(file, reader_config.block_size)
                ):
                    return None
                table = file.read(projection.stored_names, use_threads=False)
                if len(table) != metadata.num_rows:
                    return None
                if (
                    len(projection.paths) < len(reader_config.requested_columns)
                    or projection.indexes
                ):
                    indexes = find_range_indexes(footer, column_names, len(table))
                    table = append_index_columns(
                        table, select_requested_indexes(indexes, reader_config), 0
                    )
                # Files with different index columns make concat_tables raise.
                tables.append(table)
        return _concatenate_files([split.source for split in splits], tables, projection)
    return None


def _concatenate_files(
    sources: Sequence[Source], tables: Sequence[pa.Table], projection: Projection
) -> Rows | None:
    """Join the `tables` of `sources`. Return None if the files must be read one at a time."""
    table = pa.concat_tables(tables)
    table.validate(full=True)
    file_indices = np.repeat(np.arange(len(sources)), list(map(len, tables)))
    if len(table) != len(file_indices):
        return None

    def make_rejections(rows: Int64Array, reasons: list[str]) -> tuple[Rejection, ...]:
        lines = rows - np.searchsorted(file_indices, file_indices[rows]) + 1
        entries = zip(file_indices[rows].tolist(), lines.tolist(), reasons, strict=True)
        return tuple(
            Rejection(str(sources[index]), line, reason) for index, line, reason in entries
        )

    source_indices = np.array([source.index for source in sources])[file_indices]
    # Reading each file alone then names the one that has bad labels.
    with suppress(InputError):
        return projection.to_rows(table, source_indices, make_rejections)
    return None


def is_small_file(split: Split) -> bool:
    """Return whether `split` is a whole file that is read in one request."""
    return not split.span and split.source.size <= SMALL_FILE_SIZE
