"""The rows that a table format reads, and the matching of requested column names to a file's."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from nbdask.block import ReadStatistics, Rejection, casefold_name, check_rejection_limit
from nbdask.errors import InputError
from nbdask.filesystem.listing import get_natural_sort_key
from nbdask.kernels.arrays import Int64Array
from nbdask.readers.numbers import DEFAULT_NUMBER_FORMAT, NumberFormat
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.sources import Source

#: Takes row indices and a reason for each, and returns rejections with file names and line numbers.
RejectionFactory = Callable[[Int64Array, list[str]], tuple[Rejection, ...]]


@dataclass(frozen=True)
class Rows:
    """The requested columns of some consecutive records, in the types that their files have."""

    columns: Mapping[str, pa.Array]
    #: The index of each row among the records, which include the rejected ones.
    record_indices: Int64Array
    #: For each record, rejected or not, the index of its input file.
    file_indices: Int64Array
    make_rejections: RejectionFactory
    read_statistics: ReadStatistics
    number_format: NumberFormat = DEFAULT_NUMBER_FORMAT
    #: The values for `--keep`, where they differ from those in `columns`.
    kept_columns: Mapping[str, pa.Array] = field(default_factory=dict)

    @classmethod
    def from_table(
        cls, table: pa.Table, source: Source, reader_config: ReaderConfig, row_offset: int = 0
    ) -> Rows:
        """Select the requested columns of `table`, which starts at `row_offset` in `source`."""
        column_indices = match_columns(table.column_names, reader_config.requested_columns)
        if not all(name in column_indices for name in reader_config.required_columns):
            raise make_missing_columns_error(source, table.column_names, reader_config)
        return cls(
            columns={name: table[index].combine_chunks() for name, index in column_indices.items()},
            record_indices=np.arange(len(table)),
            file_indices=np.full(len(table), source.index),
            make_rejections=partial(make_row_rejections, source, row_offset),
            read_statistics=ReadStatistics(),
        )

    def reject_rows(self, errors: Mapping[int, str], max_rejected: int) -> Rows:
        """Move the rows that `errors` lists by index to the rejections.

        Raises InputError if there are then more than `max_rejected` rejections.
        """
        if not errors:
            return self
        bad_rows = sorted(errors)[: max_rejected + 1]
        new_rejections = self.make_rejections(np.array(bad_rows), [errors[row] for row in bad_rows])
        rejections = sort_rejections(self.read_statistics.rejections + new_rejections)
        check_rejection_limit(rejections, max_rejected)
        valid_rows = np.delete(np.arange(len(self.record_indices)), bad_rows)
        return replace(
            self,
            columns={name: cells.take(valid_rows) for name, cells in self.columns.items()},
            kept_columns={
                name: cells.take(valid_rows) for name, cells in self.kept_columns.items()
            },
            record_indices=self.record_indices[valid_rows],
            make_rejections=lambda rows, reasons: self.make_rejections(valid_rows[rows], reasons),
            read_statistics=replace(self.read_statistics, rejections=rejections),
        )


def sort_rejections(rejections: Iterable[Rejection]) -> tuple[Rejection, ...]:
    """Sort by file name, in natural order, and then by line."""
    return tuple(sorted(rejections, key=lambda row: (get_natural_sort_key(row.file), row.line)))


def make_row_rejections(
    source: Source, row_offset: int, row_indices: Int64Array, reasons: list[str]
) -> tuple[Rejection, ...]:
    """Make rejections for a file without lines, where the row number from 1 serves as the line."""
    return tuple(
        Rejection(str(source), row_offset + row_index + 1, reason)
        for row_index, reason in zip(row_indices.tolist(), reasons, strict=True)
    )


def match_columns(column_names: Sequence[str], requested_names: Sequence[str]) -> dict[str, int]:
    """Map each of `requested_names` that is in `column_names` to its index there.

    Case and surrounding whitespace are ignored, but an exact match takes precedence.
    """
    folded_names = [casefold_name(name.strip()) for name in column_names]
    column_indices = {}
    for name in requested_names:
        key = casefold_name(name)
        matches = [index for index, folded_name in enumerate(folded_names) if folded_name == key]
        if matches:
            exact_matches = (index for index in matches if column_names[index] == name)
            column_indices[name] = next(exact_matches, matches[0])
    return column_indices


def make_missing_columns_error(
    location: object, column_names: Sequence[str], reader_config: ReaderConfig
) -> InputError:
    """Make the error for a header at `location` that lacks required columns, or is misplaced."""
    required_names = reader_config.required_columns
    present_names = match_columns(column_names, required_names)
    missing = " or ".join(repr(name) for name in required_names if name not in present_names)
    if not missing:
        return InputError(
            f"{location}: this could be the header, or a row like those above it. Put the header "
            "first, or give --format lines if each line is one text."
        )
    available = ", ".join(repr(name[:40]) for name in column_names[:30]) or "none"
    return InputError(
        f"{location}: no column is called {missing}. The columns found are {available}. Name the "
        "right ones with --label and --text (or --categorical and --numeric), give --names if "
        "there is no header, or --format lines if each line is one text. --format also takes "
        "fasttext, svmlight and folders."
    )
