"""The JSON Lines format: one object on each line."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from nbdask.readers.chunks import read_leading_lines, stream_chunks
from nbdask.readers.json.arrow_parser import TEXT, ColumnTypes, read_columns
from nbdask.readers.json.columns import (
    SCAN_CHUNK_SIZE,
    find_columns,
    has_index_ids,
    has_role,
    sample_records,
    search_file,
)
from nbdask.readers.json.decoding import decode_lines
from nbdask.readers.json.paths import ConflictingKeysError, get_value
from nbdask.readers.json.records import infer_scalar_type, parse_valid_records
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.rows import Rows, match_columns
from nbdask.readers.sources import Source
from nbdask.readers.text.dialect import Dialect, create_line_dialect
from nbdask.readers.text.text_format import TextFormat

_DEFAULT_ROLES = ("label", "text")


def _find_common_type(types: Collection[pa.DataType]) -> pa.DataType:
    """Return a type that stores JSON values of all `types`. A string stores any value."""
    types = set(types) - {pa.null()}
    if types == {pa.int64(), pa.float64()}:
        return pa.float64()
    return types.pop() if len(types) == 1 else pa.string()


def _may_have_large_integers(column: pa.Array) -> bool:
    """Return whether Arrow may have rounded an integer past the range of int64 to a float."""
    return column.type == pa.float64() and (pc.max(pc.abs(column)).as_py() or 0) >= 2**63


def _iterate_value_types(lines: pa.Array, types: ColumnTypes) -> Iterator[tuple[str, pa.DataType]]:
    """Yield the name of each column in `types` with each type that it has in `lines`."""
    columns = read_columns(lines, types)
    if columns and not any(map(_may_have_large_integers, columns.values())):
        for name, column in columns.items():
            if column.null_count < len(column):
                yield name, pa.string() if column.type == TEXT else column.type
        return
    for record in parse_valid_records(lines.cast(pa.large_binary()).to_pylist()):
        for name in types:
            with suppress(ConflictingKeysError):
                yield name, infer_scalar_type(get_value(record, name))


def _find_untyped_columns(known_types: ColumnTypes, reader_config: ReaderConfig) -> ColumnTypes:
    """Return the kept columns whose output type depends on all rows, with the type to try."""
    untyped_columns: ColumnTypes = {}
    for name in set(reader_config.keep) - {reader_config.id_column}:
        path, data_type = known_types.get(name, (tuple(name.split(".")), pa.null()))
        if data_type == TEXT and name in (*reader_config.spec.text, reader_config.spec.label):
            continue
        if has_role(name, reader_config):
            # The known type is the one that the role needs, and not that of the values.
            untyped_columns[name] = path, TEXT if data_type == TEXT else pa.int64()
        elif data_type != TEXT and not pa.types.is_nested(data_type):
            untyped_columns[name] = path, data_type
    return untyped_columns


@dataclass(frozen=True)
class _ObjectDecoder:
    """The `LineDecoder` for JSON objects."""

    #: The paths and types of the columns, as the first lines of the file have them.
    known_types: ColumnTypes

    def decode_lines(self, lines: Rows, reader_config: ReaderConfig) -> Rows:
        return decode_lines(lines, self.known_types, reader_config)

    def infer_schema(
        self, line_batches: Iterable[pa.Array], reader_config: ReaderConfig
    ) -> pa.Schema:
        """Return the requested columns that exist. Ids, lists and objects are strings."""
        schema = dict.fromkeys(self.known_types, pa.string())
        untyped_columns = _find_untyped_columns(self.known_types, reader_config)
        value_types: dict[str, set[pa.DataType]] = {name: set() for name in untyped_columns}
        if untyped_columns:
            for lines in filter(len, line_batches):
                for name, data_type in _iterate_value_types(lines, untyped_columns):
                    value_types[name].add(data_type)
        for name, types in value_types.items():
            if types - {pa.null()}:
                schema[name] = _find_common_type(types)
            elif name in self.known_types:
                schema[name] = pa.null()
        return pa.schema(schema)


class JsonLines(TextFormat):
    """Records that are JSON objects, whose keys and nested paths are the columns."""

    find_common_type = staticmethod(_find_common_type)

    def detect_dialect(
        self, source: Source, reader_config: ReaderConfig, text: bytes | None = None
    ) -> Dialect:
        head, _ = read_leading_lines(source, 0, text)
        dialect = create_line_dialect(source, head)
        return replace(dialect, decoder=_ObjectDecoder(find_columns(source, reader_config, text)))

    def read_declared_columns(self, source: Source, reader_config: ReaderConfig) -> list[str]:
        """Return the keys of the first lines, and the label and text if they appear later."""
        names = list(dict.fromkeys(key for record in sample_records(source) for key in record))
        if has_index_ids(source):
            names.remove("id")
        roles = match_columns(names, _DEFAULT_ROLES)
        if len(names) == 2 and len(roles) == 1:
            # The other column would get the missing role, so no later line may have that key.
            (missing_role,) = set(_DEFAULT_ROLES) - roles.keys()
            if missing_role in reader_config.requested_columns and search_file(
                source, missing_role
            ):
                names.append(missing_role)
        return names

    def read_stored_columns(self, source: Source, reader_config: ReaderConfig) -> list[str]:
        """Return the top-level keys of all lines."""
        keys: dict[str, None] = {}
        for chunk in stream_chunks(source, ord("\n"), 0, SCAN_CHUNK_SIZE):
            try:
                options = pa.json.ReadOptions(use_threads=False, block_size=len(chunk.data) + 1)
                table = pa.json.read_json(pa.py_buffer(chunk.data), options)
                keys |= dict.fromkeys(table.column_names)
            except pa.ArrowInvalid:
                for record in parse_valid_records(chunk.data.tobytes().splitlines()):
                    keys |= dict.fromkeys(record)
        return list(keys)
