"""Conversions between Arrow and NumPy that do not import pandas.

pyarrow imports pandas, which takes 0.3 s, in `pa.array`, `pa.scalar` and `Array.to_numpy`, and
wherever it is passed a NumPy array or a Python scalar. Code that loads a model or predicts a list
of texts uses these functions instead.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa


def to_numpy_array(array: pa.Array) -> np.ndarray:
    """Return numbers or booleans as a read-only array. Raise ValueError if any is null."""
    if pa.types.is_boolean(array.type):
        return to_numpy_array(array.cast(pa.uint8())).view(np.bool_)
    if array.null_count or not (
        pa.types.is_integer(array.type) or pa.types.is_floating(array.type)
    ):
        raise ValueError(
            f"expected numbers without nulls; got {array.type} with {array.null_count} nulls"
        )
    values = np.from_dlpack(array)
    values.setflags(write=False)
    return values


def to_arrow_array(values: np.ndarray) -> pa.Array:
    """Return a one-dimensional array of numbers or booleans as an Arrow array."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffers = [None, pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def to_string_array(texts: Iterable[str]) -> pa.Array:
    """Return `texts` as a `large_string` array. A lone surrogate becomes "?"."""
    encoded_texts = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded_texts)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded_texts))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded_texts), buffers)
