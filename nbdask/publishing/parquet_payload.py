"""Sidecar files that lie inside a Parquet table without changing what its readers return.

Polars refuses a directory in which non-empty files have different extensions, and Dask and DuckDB
read every `.parquet` file. So a sidecar file is a Parquet file with the table's schema and no
row group. Its payload lies between the magic number and the footer, where no reader looks, and
starts on a new line, so that `grep -a` finds JSON lines in it.
"""

import io

import pyarrow.parquet as pq

from nbdask.filesystem.files import GuardedFile, list_directory
from nbdask.filesystem.paths import resolve_url

PARQUET_EXTENSION = ".parquet"
_MAGIC = b"PAR1"
_HEADER = _MAGIC + b"\n"
#: The footer's length, then the magic number.
_TRAILER_SIZE = 8


def embed_payload(payload: bytes, url: str, table_url: str) -> bytes:
    """Return the content for the sidecar file `url` of the table whose parts are in `table_url`."""
    if not payload or not url.endswith(PARQUET_EXTENSION):
        return payload
    part_name = next(name for name in list_directory(table_url) if name.startswith("part-"))
    part_url = f"{table_url}/{part_name}"
    fs, path = resolve_url(part_url)
    with GuardedFile(part_url, lambda: fs.open(path, cache_type="none")) as part:
        schema = pq.read_schema(part)
    empty_file = io.BytesIO()
    pq.ParquetWriter(empty_file, schema).close()
    return _HEADER + payload + empty_file.getvalue().removeprefix(_MAGIC)


def extract_payload(content: bytes) -> bytes:
    """Return the payload of a sidecar file, whether or not it is embedded in Parquet."""
    if not content.startswith(_HEADER):
        return content
    footer_size = int.from_bytes(content[-_TRAILER_SIZE : -len(_MAGIC)], "little")
    return content[len(_HEADER) : -_TRAILER_SIZE - footer_size]
