"""The current snapshot of a Delta table, as `deltalake` computes it from the commit log."""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from nbdask.errors import InputError, OptionError
from nbdask.filesystem.bulk import map_requests_in_threads
from nbdask.filesystem.files import list_directory, read_bytes, read_if_present
from nbdask.filesystem.paths import is_url
from nbdask.readers.commit_logs.detection import DELTA
from nbdask.readers.sources import Source

#: The reader features under which a data file is plain Parquet with the table's columns.
#: Deletion vectors and column mapping qualify only while unused, which is checked separately.
_READER_FEATURES = {
    *("timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "variantType", "variantType-preview"),
    *("deletionVectors", "columnMapping"),
}
_LOG_FILE = re.compile(r"(\d{20})\.(json|checkpoint\..+)")


@dataclass(frozen=True)
class DataFile:
    """An `add` action of the snapshot."""

    size: int
    #: With a null for each other column that has no statistics, as the file may predate it.
    #: A column that the file does store takes precedence.
    partition_values: tuple[tuple[str, str | None], ...]


@dataclass(frozen=True)
class Snapshot:
    """The data files and the schema of a Delta table at one version."""

    #: The table's root, without credentials.
    name: str
    table_id: str
    version: int
    #: By path relative to the table's root.
    files: dict[str, DataFile]
    #: Without the partition columns.
    schema: pa.Schema

    @cached_property
    def sorted_paths(self) -> list[str]:
        return sorted(self.files)

    def describe_source(self, source: Source, relative_path: str) -> Source:
        """Return `source` with what the log says about the data file at `relative_path`."""
        data_file = self.files[relative_path]
        if source.size != data_file.size:
            raise InputError(
                f"{source} has {source.size:,} bytes, but the log of the Delta table {self.name} "
                f"says {data_file.size:,}. Restore the file, or get a complete copy of the table."
            )
        return replace(
            source,
            partition_values=data_file.partition_values,
            delta_file_id=f"{self.table_id}/{relative_path}",
            table_schema=self.schema,
        )


def conform_to_schema(table: pa.Table, schema: pa.Schema | None) -> pa.Table:
    """Add nulls for the columns and nested fields of `schema` that are newer than `table`."""
    for field in schema or ():
        index = table.schema.get_field_index(field.name)
        if index < 0:
            nulls = pa.nulls(len(table), field.type)
            table = table.append_column(pa.field(field.name, field.type), nulls)
        elif _count_leaves(table[index].type) < _count_leaves(field.type):
            table = table.set_column(index, field.name, table[index].cast(field.type))
    return table


def _count_leaves(data_type: pa.DataType) -> int:
    children = (data_type.field(index).type for index in range(data_type.num_fields))
    return sum(map(_count_leaves, children)) or 1


def _get_checkpoint_version(hint_url: str) -> int:
    """Return the version in `_last_checkpoint`, which is only a hint, or else 0."""
    with suppress(ValueError, LookupError, TypeError):
        return int(json.loads(read_if_present(hint_url) or "")["version"])
    return 0


@contextmanager
def _open_local_log(table_url: str) -> Iterator[str]:
    """Yield a local table root that has the log of `table_url` from its last checkpoint on.

    deltalake has its own storage clients and credential chain. Fetching the log through fsspec
    gives it the credentials, endpoint and error handling of every other read.
    """
    if not is_url(table_url):
        yield table_url
        return

    def get_url(relative_path: str) -> str:
        url, separator, outer_url = table_url.partition("::")
        return f"{url}/{DELTA.log_directory}{relative_path}{separator}{outer_url}"

    first_version = _get_checkpoint_version(get_url("/_last_checkpoint"))
    names = list_directory(get_url(""))
    paths = [
        f"/{name}"
        for name in names
        if (match := _LOG_FILE.fullmatch(name)) and int(match[1]) >= first_version
    ]
    if "_sidecars" in names:
        paths += [f"/_sidecars/{name}" for name in list_directory(get_url("/_sidecars"))]
    with tempfile.TemporaryDirectory(prefix="nbdask-delta-log-") as root:
        log_directory = f"{root}/{DELTA.log_directory}"
        os.makedirs(f"{log_directory}/_sidecars")
        map_requests_in_threads(
            lambda path: Path(log_directory + path).write_bytes(read_bytes(get_url(path))), paths
        )
        yield root


def _make_unsupported_error(name: str, feature: str) -> InputError:
    return InputError(
        f"The Delta table {name} uses {feature}, so its Parquet files cannot be read as they are. "
        "Copy its rows to a plain table, as with "
        f"deltalake.write_deltalake(new_path, {DELTA.reader}), and give that."
    )


def _check_protocol(table: Any, name: str) -> None:
    if features := set(table.protocol().reader_features or ()) - _READER_FEATURES:
        raise _make_unsupported_error(name, f"the reader feature {min(features)}")
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        raise _make_unsupported_error(name, "column mapping")


def _get_field(actions: pa.Table, column: str, field: str) -> pa.ChunkedArray:
    """Return a field of a struct column, or nulls if `actions` lacks it."""
    if column in actions.column_names and field in actions[column].type.names:
        return pc.struct_field(actions[column], [field])
    return pa.chunked_array([pa.nulls(len(actions))])


def _parse_actions(
    actions: pa.Table, columns: Sequence[str], partition_columns: Sequence[str], name: str
) -> dict[str, DataFile]:
    """Convert the table of `add` actions to data files by relative path."""
    if pc.any(_get_field(actions, "deletion_vector", "cardinality").is_valid()).as_py():
        raise _make_unsupported_error(name, "deletion vectors")
    partition_values = {
        column: _get_field(actions, "partition", column).cast(pa.string()).to_pylist()
        for column in partition_columns
    }
    has_statistics = {
        column: _get_field(actions, "null_count", column).is_valid().to_pylist()
        for column in columns
        if column not in partition_columns
    }
    files = {}
    sizes = actions["size_bytes"].to_pylist()
    for index, path in enumerate(actions["path"].to_pylist()):
        if re.match(r"/|[\w+]+:/", path) or ".." in unquote(path).split("/"):
            raise _make_unsupported_error(name, "absolute file paths, as a shallow clone does")
        constants = [(column, values[index]) for column, values in partition_values.items()]
        constants += [
            (column, None) for column, flags in has_statistics.items() if not flags[index]
        ]
        files[unquote(path)] = DataFile(sizes[index], tuple(constants))
    return files


def read_snapshot(table_url: str, name: str) -> Snapshot:
    """Read the latest snapshot of the table at `table_url`; `name` is shown in errors."""
    try:
        import deltalake
    except ImportError:
        raise OptionError(
            f"{name} is a Delta table, and reading it needs the extra `delta`. "
            'Install it with: pip install "nbdask[delta]"'
        ) from None
    with _open_local_log(table_url) as root:
        try:
            table = deltalake.DeltaTable(Path(root).as_uri())
            _check_protocol(table, name)
            metadata = table.metadata()
            schema = pa.schema(table.schema().to_arrow())
            actions = pa.table(table.get_add_actions())
            files = _parse_actions(actions, schema.names, metadata.partition_columns, name)
        except InputError, MemoryError:
            raise
        # deltalake raises its own errors, OSError, ValueError and plain Exception.
        except Exception as error:
            reason = " ".join(str(error).replace(root, name).split())
            raise InputError(
                f"Cannot read the log of the Delta table {name} ({reason}). Check that "
                f"{DELTA.log_directory} is complete and readable."
            ) from None
        fields = [field for field in schema if field.name not in metadata.partition_columns]
        return Snapshot(name, str(metadata.id), table.version(), files, pa.schema(fields))
