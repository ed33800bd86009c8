"""Serialisation of checkpoints: tagged JSON and raw arrays, compressed with LZ4.

Pickle is not used, as anyone who can write beside the output could then execute code. Pydantic's
JSON cannot restore these results: they hold arrays, counters with tuple keys, and values whose
types no annotation declares. So each container is stored as `[type name, content]`.
"""

import json
from collections import Counter
from dataclasses import fields
from typing import Any

import numpy as np
import pyarrow as pa

from nbdask.block import ContentDigest, HeaderCandidate, ReadStatistics, Rejection
from nbdask.evaluation.accumulator import MetricsAccumulator, Mistake
from nbdask.evaluation.ranking import Ranking
from nbdask.kernels.arrays import Array
from nbdask.model.arrays_file import ARRAYS_CODEC

#: The only dataclasses that decoding constructs, by name.
_DATACLASS_TYPES = {
    dataclass_type.__name__: dataclass_type
    for dataclass_type in (
        MetricsAccumulator,
        Ranking,
        Mistake,
        ReadStatistics,
        Rejection,
        HeaderCandidate,
        ContentDigest,
    )
}
_COLLECTION_TYPES = {"list": list, "tuple": tuple, "frozenset": frozenset}


def encode_checkpoint(result: Any) -> pa.Buffer:
    """Serialise `result` as a list of arrays, of which the first holds the JSON text."""
    arrays: list[Array] = []

    def to_json(value: Any) -> Any:
        type_name = type(value).__name__
        if isinstance(value, np.ndarray):
            arrays.append(value)
            return ["array", len(arrays)]
        if isinstance(value, dict):
            return [type_name, [[to_json(key), to_json(item)] for key, item in value.items()]]
        if type_name in _DATACLASS_TYPES:
            return [type_name, [to_json(getattr(value, field.name)) for field in fields(value)]]
        if type_name in _COLLECTION_TYPES:
            return [type_name, list(map(to_json, value))]
        return value.item() if isinstance(value, np.generic) else value

    json_bytes = np.frombuffer(json.dumps(to_json(result)).encode(), np.uint8)
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, "lz4") as stream:
        for chunk in ARRAYS_CODEC.encode([json_bytes, *arrays]):
            stream.write(chunk)
    return sink.getvalue()


def decode_checkpoint(data: bytes) -> Any:
    """Restore the result that `encode_checkpoint` serialised as `data`."""
    arrays = ARRAYS_CODEC.decode(pa.input_stream(pa.py_buffer(data), "lz4").read())

    def from_json(value: Any) -> Any:
        if not isinstance(value, list):
            return value
        type_name, content = value
        if type_name == "array":
            return arrays[content]
        if type_name in _DATACLASS_TYPES:
            return _DATACLASS_TYPES[type_name](*map(from_json, content))
        if type_name in _COLLECTION_TYPES:
            return _COLLECTION_TYPES[type_name](map(from_json, content))
        mapping = {from_json(key): from_json(item) for key, item in content}
        return Counter(mapping) if type_name == "Counter" else mapping

    return from_json(json.loads(arrays[0].tobytes()))
