"""Conversion of one column of Python, NumPy, pandas, Polars or Arrow values to Arrow."""

from decimal import Decimal
from numbers import Number
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pandas as pd

from nbdask.errors import InputError
from nbdask.readers.arrow_types import replace_view_types, replace_views

_LIST_TYPES = (list, tuple, set, frozenset, np.ndarray)


def _is_storable(data_type: pa.DataType) -> bool:
    """Return whether Parquet can store `data_type`."""
    if pa.types.is_union(data_type) or pa.types.is_interval(data_type):
        return False
    if pa.types.is_dictionary(data_type):
        value_type = data_type.value_type
        return not (pa.types.is_nested(value_type) or isinstance(value_type, pa.BaseExtensionType))
    if pa.types.is_struct(data_type) and not data_type.num_fields:
        return False
    return all(_is_storable(data_type.field(index).type) for index in range(data_type.num_fields))


def _to_text(value: Any) -> str | None:
    """Convert one value to valid Unicode text, or to None if it is missing."""
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if not isinstance(value, str) and pd.isna(value) is True:
        return None
    # `str` refuses an integer of more than 4,300 digits.
    text = str(Decimal(value) if type(value) is int else value)
    return text.encode(errors="replace").decode()


def _to_text_column(values: Any) -> pa.Array:
    """Convert values without a common Arrow type to strings, or to lists of strings."""
    if not any(isinstance(value, _LIST_TYPES) for value in values):
        return pa.array([_to_text(value) for value in values], pa.large_string())
    lists = (value if isinstance(value, _LIST_TYPES) else [value] for value in values)
    texts = [[text for text in map(_to_text, items) if text] for items in lists]
    return pa.array(texts, pa.list_(pa.string()))


def _has_numbers_among_dates(values: Any) -> bool:
    """Return whether Arrow would read some numbers in `values` as dates or durations."""
    if not pd.api.types.is_object_dtype(getattr(values, "dtype", object)):
        return False
    return any(
        isinstance(value, Number) and not isinstance(value, np.timedelta64) and not pd.isna(value)
        for value in values
    )


def _convert_values(values: Any) -> Any:
    """Convert `values` to Arrow, as strings if they have no common type."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return pc.run_end_decode(values) if pa.types.is_run_end_encoded(values.type) else values
    is_polars = type(values).__module__.startswith("polars.")
    try:
        if is_polars and not values.dtype.is_object():
            return values.to_arrow()
        column = pa.array(values.to_list() if is_polars else values, from_pandas=True)
    except pa.ArrowException, TypeError, ValueError, OverflowError:
        return _to_text_column(values)
    if pa.types.is_temporal(column.type) and _has_numbers_among_dates(values):
        return _to_text_column(values)
    return column


def to_column(values: Any) -> pa.Array | pa.ChunkedArray:
    """Return `values` as an Arrow column that Parquet can store. Missing values become nulls."""
    shape = getattr(values, "shape", ())
    if len(shape) > 1:
        if shape[1:] != (1,):
            raise InputError(
                f"Expected one column; got an array of shape {shape}. For several labels, give a "
                "list for each row."
            )
        values = np.asarray(values).ravel()
    column = _convert_values(values)
    if not _is_storable(column.type):
        is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
        return _to_text_column(column.to_pylist() if is_arrow else values)
    if isinstance(column, pa.Array):
        return replace_views(column)
    chunks = [replace_views(chunk) for chunk in column.chunks]
    return pa.chunked_array(chunks, replace_view_types(column.type))
