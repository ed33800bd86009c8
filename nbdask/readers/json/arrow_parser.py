"""The fast path for JSON Lines: Arrow's parser, for blocks whose values have the expected types."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from nbdask.block import casefold_name
from nbdask.kernels.arrays import get_string_buffers
from nbdask.kernels.json_values import extract_json_values
from nbdask.readers.json.paths import JsonPath, format_path
from nbdask.readers.nested import ColumnPath, build_nested_fields

#: By column name, the path and the Arrow type to read it with.
type ColumnTypes = dict[str, tuple[JsonPath, pa.DataType]]

TEXT = pa.large_string()


def _convert_indices_to_list_types(
    types: Iterable[tuple[JsonPath, pa.DataType]],
) -> Iterator[tuple[ColumnPath, pa.DataType]]:
    """Cut each path at its first list index, and give the remaining prefix a list type."""
    item_types_by_prefix: dict[ColumnPath, list[tuple[JsonPath, pa.DataType]]] = {}
    for path, data_type in types:
        prefix_length = next(
            (index for index, key in enumerate(path) if isinstance(key, int)), len(path)
        )
        prefix = tuple(map(str, path[:prefix_length]))
        if prefix_length == len(path):
            yield prefix, data_type
        else:
            item_types_by_prefix.setdefault(prefix, []).append(
                (("item", *path[prefix_length + 1 :]), data_type)
            )
    for prefix, item_types in item_types_by_prefix.items():
        item_fields = build_nested_fields(_convert_indices_to_list_types(item_types))
        yield prefix, pa.list_(item_fields[0])


def _get_child(column: pa.Array, key: str | int) -> pa.Array:
    """Return a struct field or a list item. An index past the end of a list gives null."""
    if isinstance(key, str):
        return pc.struct_field(column, [key])
    offsets = column.offsets.to_numpy()
    return column.values.take(pa.array(offsets[:-1] + np.int64(key), mask=np.diff(offsets) <= key))


def _parse_lines(lines: pa.Array, types: ColumnTypes, unknown_keys: str) -> pa.Table | None:
    """Parse `lines`, with "error" or "ignore" as the handling of `unknown_keys`."""
    data, _ = get_string_buffers(lines)
    try:
        schema = pa.schema(build_nested_fields(_convert_indices_to_list_types(types.values())))
        return pa.json.read_json(
            pa.py_buffer(data),
            pa.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pa.json.ParseOptions(schema, True, unknown_keys),
        )
    except pa.ArrowInvalid:
        return None


def build_key_pattern(key: str) -> str:
    """Return a regular expression for `key` as a JSON string, in any case, padded or escaped."""
    characters = []
    for character in unicodedata.normalize("NFC", key.strip()):
        forms = {character, character.lower(), character.upper()}
        forms |= {unicodedata.normalize("NFD", form) for form in forms}
        spellings = {json.dumps(form)[1:-1] for form in forms}
        spellings |= {json.dumps(form, ensure_ascii=False)[1:-1] for form in forms}
        if character == "/":
            spellings.add(r"\/")
        characters.append(f"(?:{'|'.join(map(re.escape, sorted(spellings)))})")
    return rf'"(?i:\s*{"".join(characters)}\s*)"'


def has_other_spelling(lines: pa.Array, name: str, path: JsonPath, column: pa.Array) -> bool:
    """Return whether a key other than those of `path` may hold column `name` in some line."""
    if format_path(path) == name and column.null_count < len(column):
        # An exact spelling takes precedence, so only the lines without a value can differ.
        if not column.null_count:
            return False
        lines = lines.filter(column.is_null())
    path_keys = {key for key in path if isinstance(key, str)}
    keys = sorted({name, *name.split("."), *path_keys})
    pattern = "|".join(rf"{build_key_pattern(key)}\s*:" for key in keys)
    lines = lines.filter(pc.match_substring_regex(lines, pattern))
    exact_count = sum(
        pc.sum(pc.count_substring_regex(lines, rf'"{re.escape(key)}"\s*:'), min_count=0).as_py()
        for key in path_keys
    )
    return bool(pc.sum(pc.count_substring_regex(lines, pattern), min_count=0).as_py() > exact_count)


def read_columns(
    lines: pa.Array, types: ColumnTypes, exact_types: ColumnTypes | None = None
) -> dict[str, pa.Array] | None:
    """Return the columns of `types` and `exact_types`, or None if Python must parse the lines.

    That is the case if a line is not an object with values of these types, or if a column of
    `types` may have a key in another spelling. `exact_types` have only one spelling.
    """
    data, line_offsets = get_string_buffers(lines)
    if not np.isin(data[line_offsets[1:] - 1], list(b"} \t")).all():
        # Arrow would let an object continue on the next line.
        return None
    all_types = (exact_types or {}) | types
    # Another spelling of a key is either an unknown key or the name of another column.
    table = _parse_lines(lines, all_types, "error")
    needs_search = table is None or len(set(map(casefold_name, types))) < len(types)
    if table is None:
        table = _parse_lines(lines, all_types, "ignore")
    if table is None or len(table) != len(lines):
        return None
    columns = {}
    for name, (path, data_type) in all_types.items():
        try:
            column = reduce(_get_child, path[1:], table.column(path[0]).combine_chunks())
        except AttributeError, pa.ArrowException:
            # Two columns need different types at one path, and the schema has only one of them.
            return None
        if column.type != data_type:
            return None
        if needs_search and name in types and has_other_spelling(lines, name, path, column):
            return None
        columns[name] = column
    return columns


def extract_source_text(lines: pa.Array, keys: Iterable[str]) -> tuple[pa.Array, pa.Array]:
    """Return the source text of each line's value, and whether it is a list or an object."""
    values = reduce(extract_json_values, keys, lines)
    return values, pc.or_(pc.starts_with(values, "{"), pc.starts_with(values, "["))


def read_nested_column(lines: pa.Array, name: str, path: JsonPath) -> pa.Array | None:
    """Return the source text of a column of lists and objects, or None if Python must parse it."""
    keys = tuple(name.split("."))
    if path != keys:
        return None
    values, is_nested = extract_source_text(lines, keys)
    # The kernel does not find a key that is written with escapes.
    lines_without_key = lines.filter(pc.equal(pc.binary_length(values), 0))
    if pc.any(pc.match_substring_regex(lines_without_key, r'\\[^"]*"\s*:')).as_py():
        return None
    is_null = pc.is_in(values, pa.array(["", "null"], TEXT))
    if not pc.all(pc.or_(is_nested, is_null)).as_py():
        return None
    column = pc.if_else(is_nested, values, None)
    return None if has_other_spelling(lines, name, path, column) else column
