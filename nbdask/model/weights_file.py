"""The codec for a linear model's weights, a sparse matrix of shape (classes, features)."""

import pyarrow as pa
from scipy.sparse import csr_array

from nbdask.model.artifact_store import Codec
from nbdask.model.csr_serialization import make_csr_columns, pop_csr_columns
from nbdask.model.parquet_table import decode_table, encode_table


def _encode_weights(weights: csr_array) -> pa.Buffer:
    table = pa.table(make_csr_columns(weights, "feature", "weight"))
    return encode_table(table, {"features": weights.shape[1]})


def _decode_weights(data: bytes) -> csr_array:
    table, footer = decode_table(data)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    return pop_csr_columns(columns, "feature", "weight", int(footer["features"]))


WEIGHTS_CODEC = Codec(_encode_weights, _decode_weights)
