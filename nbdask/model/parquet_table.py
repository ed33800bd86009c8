"""The Parquet encoding that all model files share: a table, and JSON metadata in the footer."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nbdask.arrow_buffers import to_numpy_array
from nbdask.kernels.arrays import Array

#: The key of nbdask's JSON metadata in a Parquet footer.
FOOTER_KEY = b"nbdask"
#: The approximate number of list elements that `decode_table` reads in one batch.
_VALUES_PER_BATCH = 1 << 20


def encode_table(table: pa.Table, footer: object) -> pa.Buffer:
    """Serialise `table` as uncompressed Parquet, with `footer` as JSON under `FOOTER_KEY`."""
    # Delta encoding of integers is faster than compression, and as small.
    column_encodings = {
        f"{field.name}.list.element": "DELTA_BINARY_PACKED"
        for field in table.schema
        if pa.types.is_large_list(field.type) and pa.types.is_integer(field.type.value_type)
    }
    sink = pa.BufferOutputStream()
    pq.write_table(
        table.replace_schema_metadata({FOOTER_KEY: json.dumps(footer)}),
        sink,
        use_dictionary=False,
        write_statistics=False,
        compression="none",
        column_encoding=column_encodings,
    )
    return sink.getvalue()


def decode_table(data: bytes) -> tuple[pa.Table, dict[str, Any]]:
    """Return the validated table and the footer that `encode_table` wrote.

    It reads in batches, because Arrow needs three times the memory of the lists in a batch.
    """
    file = pq.ParquetFile(pa.BufferReader(data))
    row_groups = map(file.metadata.row_group, range(file.num_row_groups))
    value_count = sum(group.column(group.num_columns - 1).num_values for group in row_groups)
    rows_per_batch = max(file.metadata.num_rows * _VALUES_PER_BATCH // max(value_count, 1), 1)
    batches = file.iter_batches(rows_per_batch, use_threads=False)
    table = pa.Table.from_batches(batches, file.schema_arrow)
    table.validate(full=True)
    return table, json.loads(file.schema_arrow.metadata[FOOTER_KEY])


def make_list_array(indptr: Array, values: Array) -> pa.Array:
    """Return the list array whose row `i` is `values[indptr[i] : indptr[i + 1]]`."""
    return pa.LargeListArray.from_arrays(indptr.astype(np.int64), values)


def _check_range(values: Array, limit: int | None) -> None:
    if not len(values):
        return
    minimum = values.min()
    maximum = values.max()
    if limit is None and values.dtype.kind == "f":
        if not (np.isfinite(minimum) and np.isfinite(maximum)):
            raise ValueError(
                f"a value is out of range: expected finite numbers; got {minimum} to {maximum}"
            )
        return
    upper_bound = np.inf if limit is None else limit
    if not (minimum >= 0 and maximum < upper_bound):
        raise ValueError(
            f"a value is out of range: expected [0, {upper_bound}); got {minimum} to {maximum}"
        )


def unpack_list_array(column: pa.ChunkedArray, limit: int | None = None) -> tuple[Array, Array]:
    """Return the `indptr` and the values of a list column.

    Kernels do no bounds checks, so this raises ValueError unless the values are in `[0, limit)`.
    Without a `limit`, integers must be non-negative and floats must be finite.
    """
    lists = column.combine_chunks()
    values = to_numpy_array(lists.flatten())
    _check_range(values, limit)
    indptr = to_numpy_array(lists.offsets) if len(lists) else np.zeros(1, np.int64)
    return indptr, values
