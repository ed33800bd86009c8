"""Converts the `Rows` of any table format to `RoleColumns`, and rejects rows with bad cells."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbdask.errors import InputError
from nbdask.features.labels import LABEL_DELIMITER
from nbdask.features.role_columns import RoleColumns, make_empty_strings
from nbdask.readers.label_cells import normalize_label_cells
from nbdask.readers.numbers import describe_invalid_number, parse_numbers
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.rows import Rows, sort_rejections
from nbdask.spec import ReadSpec

_STRING_TYPE = pa.large_string()
_LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def _make_contiguous(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _join_columns(columns: Sequence[pa.Array], separator: str) -> pa.Array:
    return pc.binary_join_element_wise(*columns, pa.scalar(separator, _STRING_TYPE))


def _cast_to_strings(cells: pa.Array, column_name: str, item_prefix: str | None = None) -> pa.Array:
    """Cast `cells` to large_string, with "" for null and NaN.

    Lists are accepted only with an `item_prefix`, which is written before each of their items.
    """
    cells = _make_contiguous(cells)
    if cells.type == _STRING_TYPE and not cells.null_count:
        return cells
    if pa.types.is_dictionary(cells.type):
        # A cast would first convert the whole dictionary, of which a slice may use little.
        cells = cells.dictionary_decode()
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    try:
        if item_prefix and isinstance(cells.type, _LIST_TYPES):
            empty_string = pa.scalar("", _STRING_TYPE)
            lists = cells.cast(pa.large_list(_STRING_TYPE)).fill_null([])
            items = _join_columns([empty_string, lists.values.fill_null("")], item_prefix)
            lists = pa.LargeListArray.from_arrays(lists.offsets, items)
            cells = pc.binary_join(lists, empty_string)
        cells = cells.cast(_STRING_TYPE)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        raise InputError(
            f"The column {column_name!r} holds {cells.type}, which is not text. Name another."
        ) from None
    return cells.fill_null("") if cells.null_count else cells


def get_label_cells(rows: Rows, reader_config: ReaderConfig) -> pa.Array:
    """Return the labels as strings, with `LABEL_DELIMITER` before each list item or 0/1 column."""
    spec = reader_config.spec
    empty_cells = make_empty_strings(len(rows.record_indices))
    if reader_config.no_labels:
        return empty_cells
    if spec.label_form != "columns":
        cells = rows.columns.get(spec.label, empty_cells)
        return _cast_to_strings(cells, spec.label, LABEL_DELIMITER)
    columns = [
        _cast_to_strings(rows.columns.get(name, empty_cells), name) for name in spec.label_columns
    ]
    return _join_columns([empty_cells, *columns], LABEL_DELIMITER)


def _join_text_columns(rows: Rows, spec: ReadSpec) -> pa.Array | None:
    if not spec.text:
        return None
    if spec.word_ids:
        return _make_contiguous(rows.columns[spec.text[0]])
    texts = [_cast_to_strings(rows.columns[name], name, " ") for name in spec.text]
    return _join_columns(texts, " ") if len(texts) > 1 else texts[0]


def _cast_passthrough_columns(rows: Rows, schema: pa.Schema) -> dict[str, pa.Array]:
    """Return the columns of `schema` in its types, with nulls for any that `rows` lacks."""
    columns = {}
    for name, data_type in zip(schema.names, schema.types, strict=True):
        cells = rows.kept_columns.get(name, rows.columns.get(name))
        if cells is None:
            columns[name] = pa.nulls(len(rows.record_indices), data_type)
            continue
        try:
            columns[name] = _make_contiguous(cells.cast(data_type))
        except pa.ArrowInvalid, pa.ArrowNotImplementedError:
            raise InputError(
                f"The column {name!r} has types that do not go together: {cells.type} cannot be "
                f"cast to {data_type}. Give it one type."
            ) from None
    return columns


def _check_no_unexpected_ids(rows: Rows, reader_config: ReaderConfig) -> None:
    """Raise InputError if a row has an id, although planning found no id column."""
    id_column = reader_config.id_column
    if not reader_config.numbered or id_column in reader_config.passthrough_schema.names:
        return
    if id_column not in rows.columns:
        return
    rows_with_id = np.flatnonzero(rows.columns[id_column].is_valid())
    if len(rows_with_id):
        reason = "has an id, but the first rows have none."
        (rejection,) = rows.make_rejections(rows_with_id[:1], [reason])
        raise InputError(f"{rejection} Give every row an id, or none.")


def _parse_numeric_columns(
    rows: Rows, reader_config: ReaderConfig
) -> tuple[dict[str, pa.Array], dict[int, str]]:
    """Return the numeric and binned columns as float64, and an error for each bad row's index."""
    columns = {}
    errors: dict[int, str] = {}
    for name in (*reader_config.spec.numeric, *reader_config.spec.bins):
        cells = rows.columns[name]
        try:
            values, is_invalid = parse_numbers(cells, rows.number_format)
        except pa.ArrowInvalid, pa.ArrowNotImplementedError:
            raise InputError(f"The column {name!r} holds {cells.type}, not numbers.") from None
        columns[name] = pa.array(values)
        for row_index in np.flatnonzero(is_invalid)[: reader_config.max_rejected + 1].tolist():
            cell = str(cells[row_index].cast(pa.string()))
            errors.setdefault(row_index, describe_invalid_number(name, cell))
    return columns, errors


def _drop_bad_rows(
    columns: RoleColumns, rows: Rows, errors: dict[int, str], max_rejected: int
) -> RoleColumns:
    """Move the rows that have `errors` to the rejections, up to one more than `max_rejected`."""
    bad_rows = sorted(errors)[: max_rejected + 1]
    new_rejections = rows.make_rejections(np.array(bad_rows), [errors[row] for row in bad_rows])
    rejections = sort_rejections(new_rejections + rows.read_statistics.rejections)
    return replace(
        columns.take(np.delete(np.arange(len(columns)), bad_rows)),
        read_statistics=replace(rows.read_statistics, rejections=rejections),
    )


def arrange_columns_by_role(
    rows: Rows, first_record_number: int, reader_config: ReaderConfig
) -> RoleColumns:
    """Convert `rows` to the job's column types, and reject those with a bad number or label."""
    spec = reader_config.spec
    labels, label_errors = normalize_label_cells(
        get_label_cells(rows, reader_config), spec, reader_config.vector_width
    )
    text = _join_text_columns(rows, spec)
    categorical = {
        name: _cast_to_strings(rows.columns[name], name)
        for group in spec.categorical_groups
        for name in group
        if name not in spec.bins
    }
    passthrough = _cast_passthrough_columns(rows, reader_config.passthrough_schema)
    kept_names = reader_config.keep if reader_config.numbered else ()
    _check_no_unexpected_ids(rows, reader_config)
    numeric, number_errors = _parse_numeric_columns(rows, reader_config)
    columns = RoleColumns(
        record_numbers=pa.array(first_record_number + rows.record_indices),
        file_indices=pa.array(rows.file_indices[rows.record_indices].astype(np.int32)),
        labels=labels,
        text=text,
        categorical=categorical,
        numeric=numeric,
        ids=passthrough.get(reader_config.id_column),
        kept={name: passthrough[name] for name in kept_names if name != "id"},
        read_statistics=rows.read_statistics,
    )
    # A row with both errors is reported for its label.
    errors = number_errors | label_errors
    return _drop_bad_rows(columns, rows, errors, reader_config.max_rejected) if errors else columns
