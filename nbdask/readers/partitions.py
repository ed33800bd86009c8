"""Hive partition columns: the `key=value` directories in the path of a table file.

A column that the file itself has takes precedence over a partition column of the same name.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from urllib.parse import unquote_to_bytes

import numpy as np
import pyarrow as pa

from nbdask.filesystem.paths import redact_credentials
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.rows import Rows, match_columns
from nbdask.readers.sources import Source

#: Values by column name, with None for null.
PartitionValues = dict[str, str | None]

_NULL_MARKER = "__HIVE_DEFAULT_PARTITION__"


@lru_cache(maxsize=4096)
def _decode_escapes(text: str) -> str:
    """Decode percent-escapes. Bytes that are not UTF-8 stay distinct, as backslash escapes."""
    return unquote_to_bytes(text.encode(errors="surrogateescape")).decode(errors="backslashreplace")


def _list_directories(source: Source) -> list[tuple[str, bool]]:
    """List the directories in the original file's path, and whether each is inside the input."""
    # The alias of a scratch copy is the original's path, which may start with a protocol.
    path = source.alias or redact_credentials(source.path)
    root = redact_credentials(source.root).rstrip("/")
    root_depth = path[: max(path.find(root), 0) + len(root)].count("/")
    return [
        (name, depth > root_depth)
        for depth, name in enumerate(path.split("/")[:-1])
        # In a canonical URL, "!" follows the name of each archive.
        if f"/{name}!/" not in source.canonical_url
    ]


def get_partition_values(source: Source, reader_config: ReaderConfig) -> PartitionValues:
    """Return the file's partition columns.

    A directory above the input gives a column only if `reader_config` requires or keeps it.
    """
    if source.partition_values is not None:
        return dict(source.partition_values)
    if "=" not in (source.alias or source.path):
        return {}
    requested = (*reader_config.role_columns, *reader_config.keep)
    values: PartitionValues = {}
    for directory, is_inside_input in _list_directories(source):
        key, separator, value = directory.partition("=")
        if not (key and separator):
            continue
        name = _decode_escapes(key)
        if is_inside_input or match_columns([name], requested):
            values[name] = None if value == _NULL_MARKER else _decode_escapes(value)
    return values


def get_copied_values(source: Source, reader_config: ReaderConfig) -> PartitionValues:
    """Return the partition values that a typed copy of the file stores as string columns.

    A commit log also gives null for a column that is newer than the file. That one is omitted,
    as a string column could conflict with its type in the other files.
    """
    path_values = get_partition_values(replace(source, partition_values=None), reader_config)
    values = get_partition_values(source, reader_config)
    return {
        name: value for name, value in values.items() if value is not None or name in path_values
    }


def _select_values(
    source: Source, reader_config: ReaderConfig, names: Sequence[str]
) -> PartitionValues:
    """Return the partition values of the columns `names`, keyed as `names` spells them."""
    values = get_partition_values(source, reader_config)
    if not values:
        return {}
    keys = list(values)
    return {name: values[keys[index]] for name, index in match_columns(keys, names).items()}


def find_partition_columns(source: Source, reader_config: ReaderConfig) -> tuple[str, ...]:
    """Return the requested columns for which the file has a partition value."""
    return tuple(_select_values(source, reader_config, reader_config.requested_columns))


def bind_partition_columns(source: Source, reader_config: ReaderConfig) -> ReaderConfig:
    """Return a `ReaderConfig` that does not require the file to store its partition columns."""
    names = find_partition_columns(source, reader_config)
    if names == reader_config.partition_columns:
        return reader_config
    return replace(reader_config, partition_columns=names)


def format_partition_key(source: Source, reader_config: ReaderConfig) -> str:
    """Join the partition values that affect training. Saved models store this string."""
    values = _select_values(source, reader_config, reader_config.role_columns)
    return "/".join(f"{name}={value or ''}" for name, value in values.items())


class PartitionFiller:
    """Adds `reader_config.partition_columns` to the rows of some files, sorted by index."""

    def __init__(self, sources: Sequence[Source], reader_config: ReaderConfig) -> None:
        names = reader_config.partition_columns
        values_by_file = (
            [_select_values(source, reader_config, names) for source in sources] if names else []
        )
        self._source_indices = np.array([source.index for source in sources])
        self._values = {
            name: pa.array([values[name] for values in values_by_file]) for name in names
        }

    def add_columns(self, rows: Rows) -> Rows:
        """Return `rows` with the partition columns that it lacks."""
        missing_names = [name for name in self._values if name not in rows.columns]
        if not missing_names:
            return rows
        file_indices = np.searchsorted(self._source_indices, rows.file_indices[rows.record_indices])
        added = {name: self._values[name].take(file_indices) for name in missing_names}
        return replace(rows, columns={**rows.columns, **added})


def add_partition_fields(
    schema: pa.Schema, source: Source, reader_config: ReaderConfig
) -> pa.Schema:
    """Return `schema` with the `reader_config.partition_columns` that it lacks.

    A null value has the null type, so that it does not change the type that other files give.
    """
    missing_names = [name for name in reader_config.partition_columns if name not in schema.names]
    if missing_names:
        for name, value in _select_values(source, reader_config, missing_names).items():
            schema = schema.append(pa.field(name, pa.null() if value is None else pa.string()))
    return schema


def omit_stored_columns(values: PartitionValues, stored_names: Iterable[str]) -> PartitionValues:
    """Return the partition values of the columns that are not among `stored_names`."""
    stored = match_columns(list(stored_names), list(values))
    return {name: value for name, value in values.items() if name not in stored}


def append_partition_columns(table: pa.Table, values: PartitionValues) -> pa.Table:
    """Return `table` with a constant string column for each partition column that it lacks."""
    for name, value in omit_stored_columns(values, table.column_names).items():
        table = table.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(table)))
    return table
