"""Conversions between Arrow types, for the columns of Parquet files and data frames."""

import json
import uuid
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_LIST_TYPES = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)
#: Types of one family differ only in width, unit or fields.
_TYPE_FAMILIES = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_decimal,
    pa.types.is_timestamp,
    pa.types.is_time,
    pa.types.is_duration,
    pa.types.is_nested,
    lambda data_type: data_type in (pa.binary(), pa.large_binary()),
)


def is_list_type(data_type: pa.DataType) -> bool:
    """Return whether `data_type` is a list of any layout. A map is not."""
    return isinstance(data_type, _LIST_TYPES) and not pa.types.is_map(data_type)


def _replace_field_views(field: pa.Field) -> pa.Field:
    return field.with_type(replace_view_types(field.type))


def replace_view_types(data_type: pa.DataType) -> pa.DataType:
    """Return `data_type` with offset layouts for its views, which most Arrow kernels reject."""
    if isinstance(data_type, pa.BaseExtensionType):
        storage_type = replace_view_types(data_type.storage_type)
        if storage_type == data_type.storage_type:
            return data_type
        return pa.json_(storage_type) if isinstance(data_type, pa.JsonType) else storage_type
    if pa.types.is_dictionary(data_type):
        value_type = replace_view_types(data_type.value_type)
        return pa.dictionary(data_type.index_type, value_type, data_type.ordered)
    if pa.types.is_struct(data_type):
        return pa.struct(map(_replace_field_views, data_type))
    if pa.types.is_map(data_type):
        key_field = _replace_field_views(data_type.key_field)
        return pa.map_(key_field, _replace_field_views(data_type.item_field), data_type.keys_sorted)
    if is_list_type(data_type):
        value_field = _replace_field_views(data_type.value_field)
        if isinstance(data_type, pa.LargeListType | pa.LargeListViewType):
            return pa.large_list(value_field)
        return pa.list_(value_field, getattr(data_type, "list_size", -1))
    if pa.types.is_string_view(data_type):
        return pa.string()
    return pa.binary() if pa.types.is_binary_view(data_type) else data_type


def replace_views(array: pa.Array) -> pa.Array:
    """Return the same values in the type that `replace_view_types` gives."""
    source_type = array.type
    target_type = replace_view_types(source_type)
    if target_type == source_type:
        return array
    if isinstance(source_type, pa.BaseExtensionType):
        storage = replace_views(array.storage)
        return storage if storage.type == target_type else target_type.wrap_array(storage)
    if pa.types.is_dictionary(source_type):
        dictionary = replace_views(array.dictionary)
        return pa.DictionaryArray.from_arrays(
            array.indices, dictionary, ordered=source_type.ordered
        )
    if not pa.types.is_nested(source_type):
        return array.cast(target_type)
    mask = array.is_null()
    if pa.types.is_struct(source_type):
        children = [replace_views(array.field(index)) for index in range(source_type.num_fields)]
        return pa.StructArray.from_arrays(children, fields=list(target_type), mask=mask)
    if pa.types.is_map(source_type):
        offsets = array.offsets.to_numpy()
        keys = replace_views(array.keys)
        return pa.MapArray.from_arrays(
            offsets, keys, replace_views(array.items), target_type, mask=mask
        )
    if pa.types.is_fixed_size_list(source_type):
        size = source_type.list_size
        values = replace_views(array.values.slice(array.offset * size, len(array) * size))
        return pa.FixedSizeListArray.from_arrays(values, type=target_type, mask=mask)
    offsets = np.append(0, np.cumsum(pc.list_value_length(array).fill_null(0).to_numpy()))
    array_class = pa.LargeListArray if pa.types.is_large_list(target_type) else pa.ListArray
    return array_class.from_arrays(offsets, replace_views(array.flatten()), target_type, mask=mask)


def decode_extension(array: pa.Array) -> pa.Array:
    """Return the values of an extension array in a type that casts to their usual text."""
    if not isinstance(array.type, pa.BaseExtensionType):
        return array
    if array.type == pa.uuid():
        values = array.storage.to_pylist()
        return pa.array([value and str(uuid.UUID(bytes=value)) for value in values], pa.string())
    return array.storage.cast(pa.bool_()) if array.type == pa.bool8() else array.storage


def format_periods(ordinals: pa.Array, field: pa.Field) -> pa.Array:
    """Return `ordinals` as pandas prints them if `field` holds pandas periods, else unchanged."""
    # The type is an extension type only in a process where pandas has registered it.
    metadata = field.metadata or {}
    if getattr(field.type, "extension_name", None) == "pandas.period":
        frequency = field.type.freq
    elif metadata.get(b"ARROW:extension:name") == b"pandas.period":
        frequency = json.loads(metadata[b"ARROW:extension:metadata"])["freq"]
    else:
        return ordinals
    import pandas as pd

    encoded = ordinals.dictionary_encode()
    periods = pd.PeriodIndex.from_ordinals(encoded.dictionary.to_numpy(), freq=frequency)
    return pa.array(map(str, periods), pa.string()).take(encoded.indices)


def promote_types(types: set[pa.DataType]) -> pa.DataType:
    """Return the type that holds the values of all `types`: their widest, or else string."""
    if len(types) == 1:
        return next(iter(types))
    is_one_family = any(all(map(is_member, types)) for is_member in _TYPE_FAMILIES)
    exceeds_int64 = pa.uint64() in types and any(map(pa.types.is_signed_integer, types))
    if types and is_one_family and not exceeds_int64:
        schemas = [pa.schema({"": data_type}) for data_type in sorted(types, key=str)]
        with suppress(pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
            return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    return pa.string()
