"""Count the lines of a delimited file that are neither records nor blank."""

import numpy as np

from nbdask.kernels.fields import Fields
from nbdask.readers.text.dialect import Dialect


def count_skipped_lines(fields: Fields, dialect: Dialect, start: int = 0) -> int:
    """Count the repeated headers, rows of bare separators and totals rows from offset `start` on.

    These are the lines that lie between the records of `fields`.
    """
    if dialect.max_field_count == 1:
        return 0
    # The data alternates between gaps and records, and starts and ends with a gap.
    record_boundaries = np.column_stack([fields.starts, fields.ends]).ravel()
    boundaries = np.concatenate([[0], record_boundaries, [len(fields.data)]])
    sizes = np.diff(np.clip(boundaries, start, len(fields.data)))
    if not sizes[::2].any():
        return 0
    is_gap = np.repeat(np.arange(len(sizes)) % 2 == 0, sizes)
    text = fields.data[start:][is_gap].tobytes()
    return sum(bool(line.strip(b" ")) for line in text.splitlines())
