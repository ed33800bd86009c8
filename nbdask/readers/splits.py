"""The unit of reading for table formats: a whole file, or a range of one."""

from dataclasses import dataclass
from typing import Any

from nbdask.readers.sources import Source


@dataclass(frozen=True)
class Split:
    """A range of a file. Each record of the file belongs to exactly one of its splits."""

    source: Source
    #: The [start, stop) bytes in which its records start, or Parquet row groups. None is all.
    span: tuple[int, int] | None = None
    #: The estimated uncompressed size in bytes.
    size: int = 0
    #: What the format has detected about the file, such as its dialect. Only the format reads it.
    layout: Any = None
    #: These are known only once the file has been scanned.
    lines_before: int | None = None
    record_count: int | None = None
    #: The number of its first record over all inputs.
    first_record_number: int = 0
