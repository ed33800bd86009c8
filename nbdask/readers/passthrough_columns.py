"""Finds one type, over all input files, for the id and for each column of `--keep`."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from nbdask.errors import InputError
from nbdask.features.role_columns import RoleColumns
from nbdask.readers.json.columns import TABLE_COPY_NAME, has_index_ids
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.sources import Source
from nbdask.readers.splits import Split


def find_default_indexes(
    splits: Sequence[Split],
    schemas: Sequence[tuple[Source, pa.Schema]],
    reader_config: ReaderConfig,
) -> dict[int, int]:
    """Return the first record number of each JSON table that needs its default index as ids.

    The copy of such a table has no id column, but needs one beside tables with another index.
    """
    sources_with_column = [
        source for source, schema in schemas if reader_config.id_column in schema.names
    ]
    file_indices = {
        source.index
        for source, schema in schemas
        if reader_config.id_column not in schema.names and source.inner_path == TABLE_COPY_NAME
    }
    if not (file_indices and sources_with_column and all(map(has_index_ids, sources_with_column))):
        return {}
    return {
        split.source.index: split.first_record_number
        for split in reversed(splits)
        if split.source.index in file_indices
    }


def fill_default_index(columns: RoleColumns, reader_config: ReaderConfig) -> RoleColumns:
    """Set the ids in `columns` for the files that `reader_config.default_index_starts` lists."""
    if not reader_config.default_index_starts or columns.ids is None:
        return columns
    file_indices = columns.file_indices.to_pylist()
    starts = pa.array(map(reader_config.default_index_starts.get, file_indices), pa.int64())
    row_numbers = pc.subtract(columns.record_numbers, starts).cast(columns.ids.type)
    ids = pc.coalesce(row_numbers, columns.ids)
    kept = {
        name: ids if name == reader_config.id_column else cells
        for name, cells in columns.kept.items()
    }
    return replace(columns, ids=ids, kept=kept)


def get_single_type_or_string(types: set[pa.DataType]) -> pa.DataType:
    """Return the only type in `types`, or the string type if there is not exactly one."""
    return next(iter(types)) if len(types) == 1 else pa.string()


def unify_passthrough_columns(
    schemas: Sequence[tuple[Source, pa.Schema]],
    reader_config: ReaderConfig,
    find_common_type: Callable[[set[pa.DataType]], pa.DataType],
) -> pa.Schema:
    """Return the schema of the id and the kept columns. A file may lack a kept column."""
    fields = {}
    for name in (reader_config.id_column, *reader_config.keep):
        sources_with_column = [source for source, schema in schemas if name in schema.names]
        default_index_files = (
            reader_config.default_index_starts if name == reader_config.id_column else {}
        )
        sources_without_column = [
            source
            for source, schema in schemas
            if name not in schema.names and source.index not in default_index_files
        ]
        if name == reader_config.id_column and sources_with_column and sources_without_column:
            raise InputError(
                f"{sources_with_column[0]} has the column {name!r}, but "
                f"{sources_without_column[0]} has not, so their rows would get ids of two kinds. "
                "Add it there, or give the files in separate runs."
            )
        if not sources_with_column and name in reader_config.keep:
            raise InputError(
                f"{sources_without_column[0]}: no column is called {name!r}, which --keep names."
            )
        types = {schema.field(name).type for _, schema in schemas if name in schema.names}
        types = {
            pa.string() if data_type == pa.large_string() else data_type for data_type in types
        }
        if sources_with_column:
            fields[name] = find_common_type(types - {pa.null()})
    return pa.schema(fields)
