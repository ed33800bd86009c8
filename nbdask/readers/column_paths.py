"""Resolves the column names of a job against the Arrow schema of a file or a data frame."""

from collections.abc import Sequence

import pyarrow as pa

from nbdask.errors import InputError
from nbdask.readers.arrow_types import is_list_type
from nbdask.readers.nested import ColumnPath, get_nested_type, list_column_paths
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.rows import make_missing_columns_error, match_columns

_MAX_LISTED_PATHS = 30


def _is_flat(data_type: pa.DataType) -> bool:
    """Return whether `data_type` is a scalar or a list of scalars."""
    return not pa.types.is_nested(data_type.value_type if is_list_type(data_type) else data_type)


def _check_flat(schema: pa.Schema, path: ColumnPath, role: str, location: object) -> None:
    data_type = get_nested_type(schema, path)
    if _is_flat(data_type):
        return
    inner_names = [
        name
        for name, inner_path in list_column_paths(schema, [".".join(path)]).items()
        if inner_path[: len(path)] == path and _is_flat(get_nested_type(schema, inner_path))
    ]
    listed = ", ".join(map(repr, inner_names[:_MAX_LISTED_PATHS]))
    remedy = f"Name one of the paths inside it: {listed}." if listed else "Name another column."
    raise InputError(
        f"{location}: the {role} column {'.'.join(path)!r} has the type {str(data_type)[:200]}; "
        f"expected a scalar or a list of scalars. {remedy}"
    )


def resolve_paths(
    schema: pa.Schema, names: Sequence[str], location: object, reader_config: ReaderConfig
) -> dict[str, ColumnPath]:
    """Return the path of each of `names` that `schema` has.

    Raises InputError, naming `location`, if a required column is missing or is too deeply nested.
    """
    available = list_column_paths(schema, names)
    available_names = list(available)
    indices = match_columns(available_names, names)
    if not all(name in indices for name in reader_config.required_columns):
        raise make_missing_columns_error(location, available_names, reader_config)
    paths = {name: available[available_names[index]] for name, index in indices.items()}
    spec = reader_config.spec
    columns_by_role = {
        "label": () if reader_config.no_labels else spec.label_columns,
        "text": () if spec.word_ids else spec.text,
        "numeric": spec.numeric,
        "categorical": [name for group in spec.categorical_groups for name in group],
    }
    for role, columns in columns_by_role.items():
        for name in filter(paths.__contains__, columns):
            _check_flat(schema, paths[name], role, location)
    return paths
