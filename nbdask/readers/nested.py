"""Paths to values inside a table's columns, as in meta.source or annotations.0.label."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbdask.readers.arrow_types import is_list_type, replace_view_types, replace_views

#: The name of a column, then the field names and list indices that lead into it.
ColumnPath = tuple[str, ...]

_MAX_INDEX = 1 << 62


def is_list_index(component: str) -> bool:
    """Return whether a component of a path can index a list."""
    return component.isascii() and component.isdigit()


def _iterate_paths(
    path: ColumnPath, data_type: pa.DataType, indices: Sequence[str]
) -> Iterator[ColumnPath]:
    yield path
    if pa.types.is_struct(data_type):
        for field in data_type:
            yield from _iterate_paths((*path, field.name), field.type, indices)
    elif is_list_type(data_type):
        for index in indices:
            yield from _iterate_paths((*path, index), data_type.value_type, indices)


def list_column_paths(schema: pa.Schema, requested: Iterable[str] = ()) -> dict[str, ColumnPath]:
    """Return the paths of `schema` by dotted name; of equal names, the shortest path.

    Lists are entered at index 0 and at each index that occurs in a `requested` name.
    """
    components = (component for name in requested for component in name.split(".")[1:])
    indices = sorted({"0", *filter(is_list_index, components)})
    paths = (
        path for field in schema for path in _iterate_paths((field.name,), field.type, indices)
    )
    paths_by_name: dict[str, ColumnPath] = {}
    for path in sorted(paths, key=len):
        paths_by_name.setdefault(".".join(path), path)
    return paths_by_name


def _take_list_element(lists: pa.Array, index: int) -> pa.Array:
    """Return element `index` of each list, or null if the list is null or too short."""
    if pa.types.is_fixed_size_list(lists.type):
        lists = lists.cast(pa.large_list(lists.type.value_field))
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    value_indices = lists.offsets.to_numpy()[:-1].astype(np.int64) + min(index, _MAX_INDEX)
    return lists.values.take(pa.array(value_indices, mask=lengths <= index))


def get_nested_column(table: pa.Table | pa.RecordBatch, path: ColumnPath) -> pa.Array:
    """Return the values at `path`, in a type without views."""
    column = table.column(table.column_names.index(path[0]))
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    column = replace_views(column)
    for component in path[1:]:
        if pa.types.is_struct(column.type):
            column = pc.struct_field(column, [component])
        else:
            column = _take_list_element(column, int(component))
    return column


def _iterate_types(schema: pa.Schema, path: ColumnPath) -> Iterator[pa.DataType]:
    """Yield the type at each prefix of `path`."""
    data_type = schema.field(schema.names.index(path[0])).type
    yield data_type
    for component in path[1:]:
        is_struct = pa.types.is_struct(data_type)
        data_type = data_type.field(component).type if is_struct else data_type.value_type
        yield data_type


def get_nested_type(schema: pa.Schema, path: ColumnPath) -> pa.DataType:
    """Return the type of the array that `get_nested_column` returns."""
    *_, data_type = _iterate_types(schema, path)
    return replace_view_types(data_type)


def truncate_at_list(schema: pa.Schema, path: ColumnPath) -> ColumnPath:
    """Return the prefix of `path` that has no list index."""
    for length, data_type in enumerate(_iterate_types(schema, path), 1):
        if is_list_type(data_type):
            return path[:length]
    return path


def build_nested_fields(types: Iterable[tuple[ColumnPath, pa.DataType]]) -> list[pa.Field]:
    """Build the fields, with structs as needed, that have each of `types` at its path."""
    subpaths_by_name: dict[str, dict[ColumnPath, pa.DataType]] = {}
    for path, data_type in types:
        subpaths_by_name.setdefault(path[0], {})[path[1:]] = data_type
    if any(() in subpaths and len(subpaths) > 1 for subpaths in subpaths_by_name.values()):
        raise pa.ArrowInvalid("an object is requested both whole and in part")
    return [
        pa.field(
            name,
            subpaths[()] if () in subpaths else pa.struct(build_nested_fields(subpaths.items())),
        )
        for name, subpaths in subpaths_by_name.items()
    ]
