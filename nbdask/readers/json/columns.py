"""Find the requested columns of a JSON Lines file: their paths, and the types to try first."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nbdask.errors import InputError
from nbdask.readers.chunks import HEAD_BYTES, detect_newline, read_head, stream_chunks
from nbdask.readers.json.arrow_parser import TEXT, ColumnTypes, build_key_pattern
from nbdask.readers.json.paths import JsonPath, collect_leaves, find_matches, format_names
from nbdask.readers.json.records import Record, infer_scalar_type, parse_valid_records
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.sources import Source

#: The member name of the JSON Lines copy of a JSON table. Models store a hash of it.
TABLE_COPY_NAME = "table.jsonl"
#: Starts each line of a copy whose ids are the table's index. Other keys have no space before
#: the colon.
INDEX_ID_PREFIX = '{"id" : '

SCAN_CHUNK_SIZE = 4 << 20
_SAMPLE_LINE_COUNT = 200


def has_role(name: str, reader_config: ReaderConfig) -> bool:
    """Return whether column `name` is a label, a feature or the id, and not only kept."""
    return name in (
        *reader_config.role_columns,
        *reader_config.spec.label_columns,
        reader_config.id_column,
    )


def has_index_ids(source: Source) -> bool:
    """Return whether `source` is the copy of a JSON table whose index was added as `id`."""
    is_copy = source.inner_path == TABLE_COPY_NAME
    return is_copy and read_head(source).startswith(INDEX_ID_PREFIX.encode())


def sample_records(source: Source, text: bytes | None = None) -> list[Record]:
    """Parse the first lines of `source`, from `text` if its content is already in memory."""
    head = text or next(stream_chunks(source, ord("\n"), 0, HEAD_BYTES)).data.tobytes()
    if len(head) >= HEAD_BYTES:
        head = head[: head.rfind(b"\n", 0, HEAD_BYTES) + 1 or head.find(b"\n") + 1 or None]
    lines = [line for line in head.splitlines() if line.strip()][:_SAMPLE_LINE_COUNT]
    records = list(parse_valid_records(lines))
    if lines and not records:
        raise InputError(f"{source}, line 1: expected JSON Lines, with one object on each line.")
    return records


def _iterate_candidate_records(source: Source, name: str) -> Iterator[Record]:
    """Yield the records of the whole file that contain the keys of column `name`."""
    # Without its quotes, the pattern also matches a part of a key that contains dots.
    parts = [build_key_pattern(part)[1:-1] for part in name.split(".") if not part.isdecimal()]
    newline = detect_newline(read_head(source))
    for chunk in stream_chunks(source, newline, 0, SCAN_CHUNK_SIZE):
        data = pa.array([chunk.data.tobytes()], pa.large_binary())
        patterns = [rf'[".]{part}(?:"\s*:|\.)' for part in parts]
        if all(_match_all_patterns(data, [pattern])[0].as_py() for pattern in patterns):
            lines = pc.split_pattern(data, bytes([newline])).flatten()
            yield from parse_valid_records(
                lines.filter(_match_all_patterns(lines, patterns)).to_pylist()
            )


def _match_all_patterns(lines: pa.Array, patterns: Iterable[str]) -> pa.Array:
    """Return whether each of the binary `lines` matches all `patterns`, as UTF-8."""
    mask = lines.is_valid()
    for pattern in patterns:
        mask = pc.and_(mask, pc.match_substring_regex(lines.view(TEXT), pattern))
    return mask


def _find_example(records: Iterable[Record], name: str) -> tuple[JsonPath, Any] | None:
    """Return the path and the first non-null value of column `name`, or else a null one."""
    example = None
    for record in records:
        for example in find_matches(record, name):
            if example[1] is not None:
                return example
    return example


def search_file(source: Source, name: str) -> tuple[JsonPath, Any] | None:
    """Return the first path and value of column `name`, which may need a scan of the file."""
    records = _iterate_candidate_records(source, name)
    return next((match for record in records for match in find_matches(record, name)), None)


def _choose_type(name: str, example: Any, reader_config: ReaderConfig) -> pa.DataType:
    """Return the type for Arrow to try. A block with other values is parsed in Python."""
    read_spec = reader_config.spec
    if name in (*read_spec.numeric, *read_spec.bins):
        return pa.float64()
    scalar_type = infer_scalar_type(example)
    if not has_role(name, reader_config):
        if isinstance(example, list | dict):
            return pa.struct([])
        return TEXT if scalar_type == pa.string() else scalar_type
    if isinstance(example, list) and name in (*read_spec.text, read_spec.label):
        has_integers = set(map(infer_scalar_type, example)) == {pa.int64()}
        return pa.list_(pa.int64() if has_integers else pa.string())
    # A label, an id or a category must stay as written, which a float would not.
    return scalar_type if scalar_type in (pa.int64(), pa.bool_()) else TEXT


def _make_missing_column_error(source: Source, name: str, records: list[Record]) -> InputError:
    message = (
        f"{source}: no column is called {name!r}. The columns found are "
        f"{format_names(collect_leaves(records))}. Name the right ones with --label and --text "
        "(or --categorical and --numeric). In a path, a number is a list index."
    )
    if source.inner_path == TABLE_COPY_NAME:
        message += (
            " If the file is one record and not a table, give it the extension .jsonl. If these "
            "are the names of its rows, write it with to_json(orient='table')."
        )
    return InputError(message)


def find_columns(
    source: Source, reader_config: ReaderConfig, text: bytes | None = None
) -> ColumnTypes:
    """Return the required columns, and those other requested columns that the first lines have."""
    records = sample_records(source, text)
    columns: ColumnTypes = {}
    for name in reader_config.requested_columns:
        example = _find_example(records, name)
        if not example and name in reader_config.required_columns:
            example = search_file(source, name) if records else ((name,), None)
            if not example:
                raise _make_missing_column_error(source, name, records)
        if example:
            path, value = example
            columns[name] = path, _choose_type(name, value, reader_config)
    return columns
