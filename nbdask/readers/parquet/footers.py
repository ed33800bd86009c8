"""What pandas and Spark record about a table in a Parquet footer."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

_PANDAS_KEY = b"pandas"
_SPARK_KEY = b"org.apache.spark.sql.parquet.row.metadata"
#: What parsing raises for metadata that does not have the documented structure.
_MALFORMED_METADATA_ERRORS = (LookupError, TypeError, ValueError, AttributeError)


@dataclass(frozen=True)
class RangeIndex:
    """A level of a pandas index that is stored only in the footer."""

    level: int
    #: The name in pandas, which need not be a string. None for an unnamed index.
    name: Any
    #: The name of the column in which pandas would store this level.
    field_name: str
    values: range

    def to_array(self, first_row: int, row_count: int) -> pa.Array:
        """Return the index values of `row_count` rows from `first_row` on."""
        rows = np.arange(first_row, first_row + row_count, dtype=np.int64)
        return pa.array(self.values.start + rows * self.values.step)


def find_range_indexes(
    metadata: Mapping[bytes, bytes] | None, column_names: Sequence[str], row_count: int
) -> list[RangeIndex]:
    """Return the footer's range indexes.

    Like pandas, ignore a range whose length is not `row_count`. Writers of partitioned datasets
    copy the range of the whole frame into each file, where it says nothing about any row.
    """
    if not metadata or _PANDAS_KEY not in metadata:
        return []
    indexes = []
    with suppress(*_MALFORMED_METADATA_ERRORS, OverflowError):
        for level, descriptor in enumerate(json.loads(metadata[_PANDAS_KEY])["index_columns"]):
            if isinstance(descriptor, str) or descriptor["kind"] != "range":
                continue
            name = descriptor["name"]
            values = range(descriptor["start"], descriptor["stop"], descriptor["step"])
            is_name_free = name is not None and str(name) not in column_names
            field_name = str(name) if is_name_free else f"__index_level_{level}__"
            if len(values) == row_count and field_name not in column_names:
                indexes.append(RangeIndex(level, name, field_name, values))
    return indexes


def append_index_fields(schema: pa.Schema, indexes: Sequence[RangeIndex]) -> pa.Schema:
    """Return `schema` with a field for each of `indexes`."""
    for index in indexes:
        schema = schema.append(pa.field(index.field_name, pa.int64()))
    return schema


def append_index_columns[Table: (pa.Table, pa.RecordBatch)](
    table: Table, indexes: Sequence[RangeIndex], first_row: int
) -> Table:
    """Return `table`, which starts at the file's row `first_row`, with a column for each index."""
    for index in indexes:
        table = table.append_column(index.field_name, index.to_array(first_row, len(table)))
    return table


def _update_pandas_metadata(
    text: bytes, stored_names: Sequence[str], indexes: Sequence[RangeIndex]
) -> str:
    metadata = json.loads(text)
    levels = metadata["index_columns"]
    # Entries for partition columns give the types that those had before they became strings.
    columns = [
        column
        for column in metadata["columns"]
        if column.get("field_name", column["name"]) in stored_names
    ]
    for index in indexes:
        levels[index.level] = index.field_name
        types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
        columns.append({"name": index.name, "field_name": index.field_name} | types)
    index_names = [*stored_names, *(index.field_name for index in indexes)]
    levels = [level for level in levels if level in index_names]
    return json.dumps(metadata | {"index_columns": levels, "columns": columns})


def _update_spark_metadata(text: bytes, partition_names: Sequence[str]) -> str:
    schema = json.loads(text)
    fields = [field for field in schema["fields"] if field["name"] not in partition_names]
    fields += [
        {"name": name, "type": "string", "nullable": True, "metadata": {}}
        for name in partition_names
    ]
    return json.dumps(schema | {"fields": fields})


def update_footer(
    schema: pa.Schema, indexes: Sequence[RangeIndex], partition_names: Sequence[str]
) -> dict[bytes, bytes]:
    """Return the metadata for a subset of the rows of a file with this `schema`.

    The subset also stores `indexes` and `partition_names` as columns. Any other range index no
    longer describes its rows, and is removed.
    """
    metadata = dict(schema.metadata or {})
    with suppress(*_MALFORMED_METADATA_ERRORS):
        pandas_metadata = _update_pandas_metadata(metadata[_PANDAS_KEY], schema.names, indexes)
        metadata[_PANDAS_KEY] = pandas_metadata.encode()
    if partition_names:
        # Spark takes a file's columns from this entry, and would not see the added ones.
        with suppress(*_MALFORMED_METADATA_ERRORS):
            metadata[_SPARK_KEY] = _update_spark_metadata(
                metadata[_SPARK_KEY], partition_names
            ).encode()
    return metadata
