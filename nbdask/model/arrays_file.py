"""The codec for a list of NumPy arrays in a scratch file or a checkpoint.

The format is a JSON line with the dtype and shape of each array, then the bytes of each array,
aligned to 64 bytes. Encoding returns views of contiguous arrays, and decoding returns views of
its input, so a memory-mapped file is never copied.

`pyarrow.ipc` does not fit, because callers store boolean masks and multidimensional arrays. Its
tensors turn `bool` into `uint8`, so they would still need this header. Its record batches have
one dimension and store booleans as bits, which must be copied to be read.
"""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nbdask.kernels.arrays import Array
from nbdask.model.artifact_store import Codec

_ALIGNMENT = 64
_MAX_HEADER_SIZE = 1 << 16


def _encode_arrays(arrays: Sequence[Array]) -> list[Any]:
    """Return the buffers to write: the header and each array, each followed by its padding."""
    header = json.dumps([(array.dtype.str, array.shape) for array in arrays]).encode() + b"\n"
    byte_views = [np.ascontiguousarray(array).reshape(-1).view(np.uint8) for array in arrays]
    buffers: list[Any] = []
    for buffer in (header, *byte_views):
        buffers += [buffer, bytes(-len(buffer) % _ALIGNMENT)]
    return buffers


def _decode_arrays(data: bytes) -> Sequence[Array]:
    """Return the arrays as views of `data`."""
    offset = bytes(memoryview(data)[:_MAX_HEADER_SIZE]).index(b"\n") + 1
    header = json.loads(bytes(memoryview(data)[:offset]))
    arrays = []
    for dtype, shape in header:
        offset += -offset % _ALIGNMENT
        array = np.frombuffer(data, dtype, math.prod(shape), offset).reshape(shape)
        arrays.append(array)
        offset += array.nbytes
    return arrays


ARRAYS_CODEC = Codec(_encode_arrays, _decode_arrays)
