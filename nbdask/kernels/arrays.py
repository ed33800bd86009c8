"""Array type aliases, and conversion between Arrow strings and NumPy buffers."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

UInt8Array = NDArray[np.uint8]
Int32Array = NDArray[np.int32]
Int64Array = NDArray[np.int64]
Float64Array = NDArray[np.float64]
BoolArray = NDArray[np.bool_]
Array = NDArray[Any]


def make_readonly_view(array: Array, dtype: DTypeLike | None = None) -> Array:
    """Return a contiguous read-only view, copying only if the layout or `dtype` differs.

    numba types writable and read-only arrays differently, and would compile a kernel for each.
    """
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


def get_string_buffers(strings: pa.Array) -> tuple[UInt8Array, Int64Array]:
    """Return the bytes of n Arrow strings and the n + 1 offsets into them. Nulls must be filled."""
    if not len(strings):
        return make_readonly_view(np.empty(0, np.uint8)), make_readonly_view(np.zeros(1, np.int64))
    if strings.type != pa.large_string():
        strings = strings.cast(pa.large_string())
    _, offset_buffer, data_buffer = strings.buffers()
    data = np.frombuffer(data_buffer or b"", np.uint8)
    offsets = np.frombuffer(offset_buffer, np.int64, len(strings) + 1, strings.offset * 8)
    return make_readonly_view(data), make_readonly_view(offsets)


def make_string_array(data: UInt8Array, offsets: Int64Array) -> pa.Array:
    """Wrap the buffers in a `large_string` array, without copying or validating them."""
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)
