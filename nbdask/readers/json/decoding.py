"""Decode a block of JSON Lines to columns: by Arrow if possible, and otherwise in Python."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nbdask.readers.json.arrow_parser import (
    TEXT,
    ColumnTypes,
    extract_source_text,
    read_columns,
    read_nested_column,
)
from nbdask.readers.json.columns import has_role
from nbdask.readers.json.paths import (
    ConflictingKeysError,
    collect_leaves,
    format_names,
    get_value,
)
from nbdask.readers.json.records import (
    Number,
    Record,
    convert_kept_value,
    convert_to_text,
    parse_record,
)
from nbdask.readers.label_cells import LABEL_DELIMITER
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.rows import Rows
from nbdask.readers.text.dialect import LINE_COLUMN

#: Prodigy adds these keys to every example. They distinguish its `answer` from other columns.
_PRODIGY_HASHES: ColumnTypes = {key: ((key,), pa.int64()) for key in ("_input_hash", "_task_hash")}
_UNACCEPTED_ANSWERS = ("reject", "ignore")
_BINARY_VALUES = (True, False, *map(Number, ("0", "1", "0.0", "1.0")))


class _NestedValueError(Exception):
    """Column `name` has a list or an object where a scalar is expected."""

    def __init__(self, name: str, value: Any) -> None:
        self.name = name
        self.value = value


def _needs_answer_check(reader_config: ReaderConfig) -> bool:
    """Return whether the labels are used, and `answer` is not itself a label or a feature."""
    names = (*reader_config.role_columns, *reader_config.spec.label_columns)
    return not reader_config.no_labels and "answer" not in map(str.lower, names)


def _describe_unaccepted_answer(record: Record, reader_config: ReaderConfig) -> str | None:
    """Return the reason to reject `record` if Prodigy marks its label as not applicable."""
    answer = record.get("answer")
    if answer not in _UNACCEPTED_ANSWERS or _PRODIGY_HASHES.keys().isdisjoint(record):
        return None
    if all(get_value(record, name) in (None, "", []) for name in reader_config.spec.label_columns):
        return None
    predict_hint = "" if reader_config.training else " To predict every row, give --no-labels."
    return (
        f'this Prodigy example has "answer": "{answer}", so its label is not confirmed. Export '
        "only the accepted examples (prodigy db-out --answer accept), or give --max-rejected N to "
        f"leave out up to N rows like this.{predict_hint}"
    )


def _has_unaccepted_answers(lines: pa.Array, columns: dict[str, pa.Array]) -> bool:
    """Return whether `lines` are Prodigy examples of which any is rejected or ignored."""
    if all(columns[key].null_count == len(lines) for key in _PRODIGY_HASHES):
        return False
    answers, _ = extract_source_text(lines, ["answer"])
    quoted_answers = pa.array([f'"{answer}"' for answer in _UNACCEPTED_ANSWERS], TEXT)
    return bool(pc.any(pc.is_in(answers, quoted_answers)).as_py())


def _describe_nested_values(name: str, values: Sequence[Any], reader_config: ReaderConfig) -> str:
    """Return the reason to reject rows with these `values` in column `name`, with their paths."""
    leaves = collect_leaves(values, (name,))
    if list(leaves) == [name]:
        leaves = {f"{name}.0": None}
    value_type = "a list" if isinstance(values[0], list) else "an object"
    reason = (
        f"the column {name!r} holds {value_type}, where one value is expected. The paths in it are "
        f"{format_names(leaves)}. Name one of those instead."
    )
    is_binary = len(leaves) > 1 and all(leaf in _BINARY_VALUES for leaf in leaves.values())
    if name == reader_config.spec.label and is_binary and isinstance(values[0], dict):
        reason += f" For one label per key, give --label {shlex.quote(','.join(leaves))}"
    return reason


def _convert_role_values(record: Record, item_prefixes: dict[str, str | None]) -> list[str | None]:
    """Return the text of each column in `item_prefixes`."""
    texts = []
    for name, item_prefix in item_prefixes.items():
        value = get_value(record, name)
        try:
            texts.append(convert_to_text(value, item_prefix))
        except TypeError:
            raise _NestedValueError(name, value) from None
    return texts


def _parse_rows(
    lines: list[str], role_names: list[str], reader_config: ReaderConfig
) -> tuple[list[list[str | None]], dict[int, str]]:
    """Return the role and kept values of each valid line and, by index, the errors of the rest."""
    list_prefixes = dict.fromkeys(reader_config.spec.text, " ") | {
        reader_config.spec.label: LABEL_DELIMITER
    }
    item_prefixes = {name: list_prefixes.get(name) for name in role_names}
    kept_names = _get_kept_names(reader_config)
    needs_answer_check = _needs_answer_check(reader_config)
    values = []
    errors = {}
    nested_values: dict[str, dict[int, Any]] = {}
    for index, line in enumerate(lines):
        try:
            record = parse_record(line)
            if needs_answer_check and (
                reason := _describe_unaccepted_answer(record, reader_config)
            ):
                errors[index] = reason
                continue
            kept_values = [convert_kept_value(get_value(record, name)) for name in kept_names]
            values.append(_convert_role_values(record, item_prefixes) + kept_values)
        except _NestedValueError as error:
            nested_values.setdefault(error.name, {})[index] = error.value
        except ConflictingKeysError as error:
            errors[index] = str(error)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            errors[index] = f"not a flat JSON object ({cause}). JSON Lines has one on each line."
    for name, values_by_index in nested_values.items():
        reason = _describe_nested_values(name, list(values_by_index.values()), reader_config)
        errors |= dict.fromkeys(values_by_index, reason)
    return values, errors


def _get_kept_names(reader_config: ReaderConfig) -> list[str]:
    return [name for name in reader_config.requested_columns if name in reader_config.keep]


def _decode_in_python(rows: Rows, reader_config: ReaderConfig) -> Rows:
    """Decode values of any types and spellings, and reject the invalid lines."""
    role_names = [name for name in reader_config.requested_columns if has_role(name, reader_config)]
    if reader_config.no_labels:
        used_names = (*reader_config.role_columns, reader_config.id_column)
        role_names = [name for name in role_names if name in used_names]
    values, errors = _parse_rows(rows.columns[LINE_COLUMN].to_pylist(), role_names, reader_config)
    rows = rows.reject_rows(errors, reader_config.max_rejected)
    kept_names = _get_kept_names(reader_config)
    arrays = [
        pa.array([row[index] for row in values], TEXT)
        for index in range(len(role_names) + len(kept_names))
    ]
    kept_columns = dict(zip(kept_names, arrays[len(role_names) :], strict=True))
    if values:
        # A kept list or object is copied as written, and not as Python would serialise it.
        for name, column in kept_columns.items():
            source_text, is_nested = extract_source_text(rows.columns[LINE_COLUMN], name.split("."))
            kept_columns[name] = pc.if_else(is_nested, source_text, column)
    return replace(
        rows, columns=dict(zip(role_names, arrays, strict=False)), kept_columns=kept_columns
    )


def _decode_in_arrow(
    lines: pa.Array, known_types: ColumnTypes, reader_config: ReaderConfig
) -> dict[str, pa.Array] | None:
    """Return the requested columns, or None if Python must parse the lines."""
    # An optional column may first appear after the lines that `known_types` come from.
    types: ColumnTypes = {
        name: (tuple(name.split(".")), TEXT) for name in reader_config.requested_columns
    }
    types |= known_types
    nested_columns = {}
    for field in reader_config.passthrough_schema:
        if field.name not in reader_config.keep:
            continue
        path, data_type = types[field.name]
        is_kept_only = not has_role(field.name, reader_config)
        if pa.types.is_nested(data_type):
            column = read_nested_column(lines, field.name, path) if is_kept_only else None
            if column is None:
                return None
            nested_columns[field.name] = column
            del types[field.name]
        elif is_kept_only:
            types[field.name] = path, field.type
    needs_answer_check = _needs_answer_check(reader_config)
    columns = read_columns(lines, types, _PRODIGY_HASHES if needs_answer_check else None)
    if columns is None or (needs_answer_check and _has_unaccepted_answers(lines, columns)):
        return None
    return {name: columns[name] for name in types} | nested_columns


def decode_lines(rows: Rows, known_types: ColumnTypes, reader_config: ReaderConfig) -> Rows:
    """Convert `rows`, whose one column is the line, to rows of the requested columns."""
    columns = _decode_in_arrow(rows.columns[LINE_COLUMN], known_types, reader_config)
    return (
        _decode_in_python(rows, reader_config)
        if columns is None
        else replace(rows, columns=columns)
    )
