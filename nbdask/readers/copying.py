"""Writes selected input records to new files, for the `filter` command."""

import codecs
import lzma
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from isal import igzip

from nbdask.filesystem.files import open_atomic
from nbdask.kernels.arrays import Int64Array
from nbdask.readers.sources import Source


def partition_indices[Item](
    items: Iterable[Item], get_size: Callable[[Item], int], record_indices: Int64Array
) -> Iterator[tuple[Item, Int64Array]]:
    """Yield each batch in `items` with those `record_indices` that lie in it, relative to it.

    `record_indices` are ascending and count over all batches. `get_size` counts a batch's records.
    """
    start = 0
    for item in items:
        stop = start + get_size(item)
        low, high = np.searchsorted(record_indices, [start, stop])
        yield item, record_indices[low:high] - start
        start = stop


def write_rows(
    url: str, tables: Iterable[pa.Table], record_indices: Int64Array, codec: str = "snappy"
) -> str:
    """Write the rows of one or more `tables` at `record_indices` as Parquet, and return `url`."""
    with open_atomic(url) as file, ExitStack() as stack:
        writer = None
        for table, row_indices in partition_indices(tables, len, record_indices):
            writer = writer or stack.enter_context(
                pq.ParquetWriter(file, table.schema, compression=codec)
            )
            if len(row_indices):
                writer.write_table(table.take(row_indices))
    return url


@contextmanager
def open_text_writer(url: str, template: Source) -> Iterator[Callable[[Any], object]]:
    """Yield a function that writes UTF-8 to `url` in the encoding and compression of `template`."""
    with open_atomic(url) as file, ExitStack() as stack:
        if template.compression == "gzip":
            file = stack.enter_context(igzip.IGzipFile("", "wb", 1, file, mtime=0))
        elif template.compression == "xz":
            file = stack.enter_context(lzma.open(file, "wb", preset=1))
        elif template.compression:
            file = stack.enter_context(pa.CompressedOutputStream(file, template.compression))
        if template.encoding == "utf-8":
            yield file.write
        else:
            encode = codecs.getincrementalencoder(template.encoding)().encode
            yield lambda data: file.write(encode(bytes(data).decode()))
