"""The codec for the names that a vocabulary file assigns to the word ids of triples."""

import pyarrow as pa

from nbdask.model.artifact_store import Codec
from nbdask.model.parquet_table import decode_table, encode_table


def _encode_names(names: dict[int, str]) -> pa.Buffer:
    columns = {
        "id": pa.array(list(names), pa.int64()),
        "name": pa.array(list(names.values()), pa.string()),
    }
    return encode_table(pa.table(columns), {})


def _decode_names(data: bytes) -> dict[int, str]:
    table, _ = decode_table(data)
    return dict(zip(table["id"].to_pylist(), table["name"].to_pylist(), strict=True))


WORD_NAMES_CODEC = Codec(_encode_names, _decode_names)
