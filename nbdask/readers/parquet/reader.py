"""The Parquet format: split by row group, and reading only the requested columns."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

import numpy as np
import pyarrow as pa

from nbdask.kernels.arrays import Int64Array
from nbdask.readers.arrow_types import (
    promote_types,
    replace_views,
)
from nbdask.readers.chunks import read_range
from nbdask.readers.class_names import (
    HUGGING_FACE_METADATA_KEY,
    get_class_names,
)
from nbdask.readers.column_paths import resolve_paths
from nbdask.readers.commit_logs.delta import conform_to_schema
from nbdask.readers.copying import write_rows
from nbdask.readers.nested import (
    get_nested_type,
    list_column_paths,
)
from nbdask.readers.parquet.files import (
    SMALL_FILE_SIZE,
    find_enum_columns,
    get_row_groups,
    get_uncompressed_size,
    open_parquet,
    read_batches,
    slice_into_blocks,
)
from nbdask.readers.parquet.footers import (
    append_index_columns,
    append_index_fields,
    update_footer,
)
from nbdask.readers.parquet.projection import (
    Projection,
    read_range_indexes,
    select_requested_indexes,
)
from nbdask.readers.parquet.small_files import is_small_file, read_small_files
from nbdask.readers.partitions import (
    append_partition_columns,
    get_copied_values,
    get_partition_values,
    omit_stored_columns,
)
from nbdask.readers.planning import MapFunction, ReaderConfig
from nbdask.readers.rows import Rows, make_row_rejections, match_columns
from nbdask.readers.sources import Source
from nbdask.readers.splits import Split
from nbdask.readers.tabular import TableFormat

#: Dictionary encoding can make a file far smaller than its rows.
_MAX_BATCH_ROWS = 1 << 18
_COPY_BATCH_ROWS = 1 << 13
_WRITABLE_CODECS = ("SNAPPY", "GZIP", "BROTLI", "ZSTD", "LZ4")


def _split_by_row_group(reader_config: ReaderConfig, source: Source) -> list[Split]:
    """Return runs of row groups of about `reader_config.block_size` bytes each."""
    splits: list[Split] = []
    with open_parquet(source) as file:
        metadata = file.metadata
        first_group = 0
        first_row = 0
        size = 0
        row_count = 0
        for group in range(file.num_row_groups):
            size += metadata.row_group(group).total_byte_size
            row_count += metadata.row_group(group).num_rows
            if size >= reader_config.block_size or group == file.num_row_groups - 1:
                span = (first_group, group + 1)
                splits.append(
                    Split(source, span, size, lines_before=first_row, record_count=row_count)
                )
                first_group = group + 1
                first_row += row_count
                size = 0
                row_count = 0
    return splits or [Split(source, record_count=0)]


class Parquet(TableFormat):
    """Parquet files, with nested columns, pandas indexes and Hugging Face class names."""

    is_text = False
    may_name_classes = True
    find_common_type = staticmethod(promote_types)

    def read_declared_columns(self, source: Source, reader_config: ReaderConfig) -> list[str]:
        with open_parquet(source) as file:
            names = file.schema_arrow.names
        return [*names, *omit_stored_columns(get_partition_values(source, reader_config), names)]

    def read_stored_columns(self, source: Source, reader_config: ReaderConfig) -> list[str]:
        with open_parquet(source) as file:
            indexes = [index for index in read_range_indexes(file) if index.name is not None]
            return append_index_fields(file.schema_arrow, indexes).names

    def read_class_names(self, source: Source, reader_config: ReaderConfig) -> list[str] | None:
        label = reader_config.spec.label
        # Searching a small file is faster than parsing its footer.
        if source.size <= SMALL_FILE_SIZE:
            data = read_range(source, 0, source.size).tobytes()
            if HUGGING_FACE_METADATA_KEY not in data:
                return None
        with open_parquet(source) as file:
            if HUGGING_FACE_METADATA_KEY not in (file.metadata.metadata or {}):
                return None
            schema = file.schema_arrow
        paths = list_column_paths(schema, [label])
        index = match_columns(list(paths), [label]).get(label)
        return None if index is None else get_class_names(schema, list(paths.values())[index])

    def split_files(
        self, sources: Sequence[Source], reader_config: ReaderConfig, map_tasks: MapFunction
    ) -> list[list[Split]]:
        return map_tasks(partial(_split_by_row_group, reader_config), sources)

    def count_records(self, split: Split, reader_config: ReaderConfig) -> int:
        with open_parquet(split.source) as file:
            return file.metadata.num_rows

    def read_schema(self, split: Split, reader_config: ReaderConfig) -> pa.Schema:
        """Return the types of the requested columns that the file has, dictionaries decoded."""
        with open_parquet(split.source) as file:
            schema = append_index_fields(file.schema_arrow, read_range_indexes(file))
        paths = resolve_paths(schema, reader_config.requested_columns, split.source, reader_config)
        types = {}
        for name, path in paths.items():
            data_type = get_nested_type(schema, path)
            if data_type == pa.binary() and ".".join(path) in find_enum_columns(file):
                data_type = pa.string()
            types[name] = data_type.value_type if pa.types.is_dictionary(data_type) else data_type
        return pa.schema(types)

    def read_tables(self, split: Split, reader_config: ReaderConfig) -> Iterator[pa.Table]:
        """Yield all columns, any named or requested range index, and the partition columns."""
        with open_parquet(split.source) as file:
            schema = file.schema_arrow
            indexes = read_range_indexes(file)
            requested = select_requested_indexes(indexes, reader_config)
            indexes = [index for index in indexes if index.name is not None or index in requested]
            values = get_copied_values(split.source, reader_config)
            values = omit_stored_columns(values, append_index_fields(schema, indexes).names)
            metadata = update_footer(schema, indexes, list(values))
            enum_names = find_enum_columns(file)
            first_row = split.lines_before or 0
            for batch in read_batches(file, get_row_groups(file, split), _COPY_BATCH_ROWS):
                arrays = [
                    array.cast(pa.string()) if name in enum_names else replace_views(array)
                    for name, array in zip(schema.names, batch.columns, strict=True)
                ]
                pairs = zip(schema, arrays, strict=True)
                fields = [field.with_type(array.type) for field, array in pairs]
                table = pa.Table.from_arrays(arrays, schema=pa.schema(fields, metadata))
                table = append_index_columns(table, indexes, first_row)
                table = conform_to_schema(table, split.source.table_schema)
                yield append_partition_columns(table, values)
                first_row += len(batch)

    def copy_records(
        self, split: Split, reader_config: ReaderConfig, record_indices: Int64Array, prefix: str
    ) -> str:
        """Write the records as Parquet, with the compression codec of the source."""
        with open_parquet(split.source) as file:
            codec = file.metadata.row_group(0).column(0).compression if file.num_row_groups else ""
        codec = codec if codec in _WRITABLE_CODECS else "NONE"
        return write_rows(
            f"{prefix}.parquet", self.read_tables(split, reader_config), record_indices, codec
        )

    def read_all(
        self, splits: Sequence[Split], reader_config: ReaderConfig
    ) -> Iterator[tuple[Rows, int]]:
        """Yield each batch with its first record number; consecutive small files form one."""
        for is_small, group in groupby(splits, is_small_file):
            run = list(group)
            if is_small and len(run) > 1 and (rows := read_small_files(run, reader_config)):
                yield rows, run[0].first_record_number
            else:
                yield from super().read_all(run, reader_config)

    def read(self, split: Split, reader_config: ReaderConfig) -> Iterator[Rows]:
        source = split.source
        with open_parquet(source, reader_config.block_size) as file:
            projection = Projection.create(file, source, reader_config)
            row_groups = get_row_groups(file, split)
            row_count = sum(file.metadata.row_group(group).num_rows for group in row_groups)
            block_count = round(get_uncompressed_size(file, row_groups) / reader_config.block_size)
            batch_size = min(-(-row_count // max(block_count, 1)), _MAX_BATCH_ROWS)
            first_row = split.lines_before or 0
            for batch in read_batches(file, row_groups, batch_size, projection.stored_names):
                for block in slice_into_blocks(batch, reader_config.block_size):
                    table = append_index_columns(block, projection.indexes, first_row)
                    source_indices = np.full(len(block), source.index)
                    yield projection.to_rows(
                        table, source_indices, partial(make_row_rejections, source, first_row)
                    )
                    first_row += len(block)
