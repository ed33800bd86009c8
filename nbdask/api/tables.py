"""Conversion of a caller's rows in memory to an Arrow table."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import dask
import numpy as np
import pyarrow as pa
from scipy.sparse import issparse

from nbdask.api.columns import to_column
from nbdask.config.options import Options
from nbdask.errors import InputError, OptionError
from nbdask.readers.parquet.footers import append_index_columns, find_range_indexes
from nbdask.readers.rows import match_columns
from nbdask.runtime.alignment import check_index_order, check_pairing, get_pandas_index
from nbdask.runtime.graphs import materialize
from nbdask.spec import ReadSpec

#: The name and the values of each column. Names may repeat.
type Columns = list[tuple[Any, Any]]


def _get_text_name(options: Options | ReadSpec) -> str:
    return options.text[0] if options.text else "text"


def _split_pandas(rows: Any, options: Options | ReadSpec) -> Columns:
    """Return the columns and the named index levels, which Parquet stores as columns too."""
    if rows.ndim == 2:
        columns = list(rows.items())
    elif rows.dtype.kind == "O" and rows.dtype != "str":
        columns = _split_items(rows, options)
    else:
        columns = [(_get_text_name(options), rows)]
    names = {str(name) for name, _ in columns}
    for level, name in enumerate(rows.index.names):
        if name is not None and str(name) not in names:
            columns.append((name, rows.index.get_level_values(level)))
    return columns


def _split_mapping(rows: Mapping[Any, Any]) -> Columns:
    """Return the columns of one record, or of a mapping from column names to values."""
    if not all(
        isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping)
        for values in rows.values()
    ):
        return [(name, [value]) for name, value in rows.items()]
    columns = [(name, materialize(values)) for name, values in rows.items()]
    indexes = [(name, get_pandas_index(values)) for name, values in columns]
    indexes = [(name, index) for name, index in indexes if index is not None]
    for name, values in columns[1:]:
        check_pairing(f"data[{name!r}]", columns[0][1], values)
    for name, index in indexes[1:]:
        check_index_order(f"data[{name!r}]", indexes[0][1], index)
    return columns


def _get_declared_names(item: Any, options: Options | ReadSpec) -> Sequence[str]:
    """Return the column names that `options` or the named tuple `item` declare, if any."""
    fields = getattr(item, "_fields", ())
    return options.names or (fields if _get_text_name(options) in fields else ())


def has_unnamed_fields(rows: Any, options: Options | ReadSpec) -> bool:
    """Return whether `to_table` takes `rows` for (label, text) pairs by position alone."""
    if isinstance(rows, np.ndarray) and rows.ndim == 2:
        return rows.shape[1] == 2 and not options.names
    if isinstance(rows, Mapping) or not isinstance(rows, Collection) or hasattr(rows, "columns"):
        return False
    first_item = next(iter(rows), None)
    return isinstance(first_item, tuple | list) and not _get_declared_names(first_item, options)


def _split_tuples(items: Sequence[Any], options: Options | ReadSpec) -> Columns:
    """Return the columns of tuples, which are (label, text) unless names are declared."""
    names = _get_declared_names(items[0], options) or (options.label, _get_text_name(options))
    for index, item in enumerate(items):
        if len(item) != len(names):
            raise InputError(
                f"Expected rows of {len(names)} values ({', '.join(names)}); row {index + 1} has "
                f"{len(item)}. Give names= with a name for each value."
            )
    return list(zip(names, map(list, zip(*items, strict=True)), strict=True))


def _check_item_types(items: Sequence[Any], expected_type: Any, description: str) -> None:
    for index, item in enumerate(items):
        if not isinstance(item, expected_type):
            raise InputError(
                f"Expected every row to be {description}, like the first; row {index + 1} is of "
                f"type {type(item).__name__}. Give all rows in one form."
            )


def _split_items(rows: Iterable[Any], options: Options | ReadSpec) -> Columns:
    """Return the columns of a sequence of texts, tuples or dicts."""
    items = list(rows)
    first_item = next((item for item in items if item is not None), None)
    if isinstance(first_item, Mapping):
        _check_item_types(items, Mapping, "a dict")
        names = dict.fromkeys(name for item in items for name in item)
        return [(name, [item.get(name) for item in items]) for name in names]
    if isinstance(first_item, tuple | list):
        _check_item_types(items, tuple | list, "a tuple or a list")
        return _split_tuples(items, options)
    return [(_get_text_name(options), items)]


def _split_numpy(rows: np.ndarray, options: Options | ReadSpec) -> Columns:
    """Return the columns of a structured, one-dimensional or two-dimensional array."""
    if rows.dtype.names:
        return [(name, rows[name]) for name in rows.dtype.names]
    if rows.ndim == 2 and rows.shape[1] == 1 and not options.names:
        rows = rows.ravel()
    return _split_items(rows.tolist(), options)


def _split_columns(rows: Any, options: Options | ReadSpec) -> Columns:
    """Return the columns of `rows` in any supported container."""
    if get_pandas_index(rows) is not None:
        return _split_pandas(rows, options)
    if isinstance(rows, Mapping):
        return _split_mapping(rows)
    if isinstance(rows, np.ndarray) and rows.ndim in (1, 2):
        return _split_numpy(rows, options)
    if isinstance(rows, pa.Array | pa.ChunkedArray):
        return _split_items(rows.to_pylist(), options)
    if type(rows).__module__.startswith("polars.") and hasattr(type(rows), "lazy"):
        return [(series.name, series) for series in rows.lazy().collect().get_columns()]
    if hasattr(rows, "__arrow_c_stream__") and (
        hasattr(rows, "columns") or hasattr(rows, "schema")
    ):
        table = pa.table(rows)
        indexes = find_range_indexes(table.schema.metadata, table.column_names, len(table))
        named_indexes = [index for index in indexes if index.name is not None]
        table = append_index_columns(table, named_indexes, first_row=0)
        return list(zip(table.column_names, table.columns, strict=True))
    is_unsupported = isinstance(rows, str | bytes | np.ndarray) or issparse(rows)
    if is_unsupported or not isinstance(rows, Iterable):
        raise OptionError(
            "Expected a DataFrame, or a sequence of texts, (label, text) pairs or dicts; got "
            f"{type(rows).__name__}. For a feature matrix, use nbdask.estimators."
        )
    return _split_items(rows, options)


def _deduplicate_names(names: Sequence[str], options: Options | ReadSpec) -> list[str]:
    """Rename repeated names to `name.1`, `name.2` and so on. Raise if `options` selects one."""
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if not repeated:
        return list(names)
    selected = [
        *options.label.split(","),
        *(options.text or ["text"]),
        options.id or "id",
        *options.categorical,
        *options.numeric,
        *options.bins,
        *(name for group in options.joint for name in group),
        *getattr(options, "keep", ()),
    ]
    if ambiguous_names := match_columns(repeated, selected):
        name = next(iter(ambiguous_names))
        raise InputError(
            f"The data has several columns named {name!r}; expected one column with that name. "
            "Rename or drop the others."
        )
    unique_names: list[str] = []
    for name in names:
        candidate = name
        suffix = 0
        while candidate in unique_names or (suffix and candidate in names):
            suffix += 1
            candidate = f"{name}.{suffix}"
        unique_names.append(candidate)
    return unique_names


def to_table(rows: Any, options: Options | ReadSpec, labels: Any = None) -> pa.Table:
    """Convert a DataFrame, an Arrow table, or a sequence of texts, pairs or dicts to a table.

    `labels` has a value for each row, and replaces the label column.
    """
    if dask.is_dask_collection(rows):
        raise OptionError("This takes data in memory. Give a Dask collection to nbdask.predict.")
    columns = _split_columns(rows, options)
    if labels is not None:
        if columns:
            check_pairing("labels", columns[0][1], labels)
        check_index_order("labels", get_pandas_index(rows), get_pandas_index(labels))
        columns = [(name, values) for name, values in columns if name != options.label]
        columns.append((options.label, labels))
    names = [str(name).encode(errors="backslashreplace").decode() for name, _ in columns]
    names = _deduplicate_names(names, options)
    return pa.table([to_column(values) for _, values in columns], names=names)
