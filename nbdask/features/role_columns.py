"""The output of a reader and the input of feature extraction: Arrow columns by role."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa

from nbdask.block import ReadStatistics
from nbdask.kernels.arrays import Int64Array, make_string_array


@dataclass(frozen=True, kw_only=True)
class RoleColumns:
    """Valid input rows, with the same column types for all files and formats of a job.

    Every field but `read_statistics` is an array with an element for each row, a mapping from
    column names to such arrays, or None. The methods handle a new field of these types as it is.
    """

    #: int64. Each record's number over all inputs, if the reader was asked to number them.
    record_numbers: pa.Array
    #: int32. The index of each record's input file.
    file_indices: pa.Array
    #: large_string without nulls, in the form that `encode_labels` takes.
    labels: pa.Array
    #: The joined text columns, as large_string without nulls; with `ReadSpec.word_ids`, maps from
    #: word ids to weights. None if the model has no text column.
    text: pa.Array | None
    #: The categorical columns that are not binned, as large_string without nulls.
    categorical: Mapping[str, pa.Array]
    #: The numeric and the binned columns, as float64 with NaN for an empty cell.
    numeric: Mapping[str, pa.Array]
    #: None if the record numbers serve as ids.
    ids: pa.Array | None
    #: The columns of `--keep`, which pass through to the predictions.
    kept: Mapping[str, pa.Array]
    read_statistics: ReadStatistics

    def __len__(self) -> int:
        return len(self.record_numbers)

    @property
    def byte_count(self) -> int:
        """The size of the data in these rows."""
        return sum(array.nbytes for array in self._list_arrays())

    @property
    def allocated_byte_count(self) -> int:
        """The size of the buffers that these rows keep alive, with a shared one counted once."""
        arrays = self._list_arrays()
        return pa.table(arrays, names=[""] * len(arrays)).get_total_buffer_size()

    def take(self, row_indices: Int64Array) -> RoleColumns:
        """Return the rows at `row_indices`, with all of the read statistics."""
        return _combine([self], lambda arrays: arrays[0].take(row_indices), self.read_statistics)

    def take_first(self, row_count: int) -> RoleColumns:
        """Return at most the first `row_count` rows, without copying them."""
        return _combine([self], lambda arrays: arrays[0][:row_count], self.read_statistics)

    @staticmethod
    def concatenate(batches: Sequence[RoleColumns]) -> RoleColumns:
        """Return the rows of one or more `batches` in order, with their read statistics merged."""
        if len(batches) == 1:
            return batches[0]
        statistics = ReadStatistics.merge(batch.read_statistics for batch in batches)
        return _combine(batches, pa.concat_arrays, statistics)

    def _list_arrays(self) -> list[pa.Array]:
        arrays: list[pa.Array] = []
        for name in _COLUMN_FIELDS:
            value = getattr(self, name)
            if isinstance(value, Mapping):
                arrays += value.values()
            elif value is not None:
                arrays.append(value)
        return arrays


_COLUMN_FIELDS = [field.name for field in fields(RoleColumns) if field.name != "read_statistics"]


def _combine(
    batches: Sequence[RoleColumns],
    combine_arrays: Callable[[list[pa.Array]], pa.Array],
    read_statistics: ReadStatistics,
) -> RoleColumns:
    """Build each column of the result by calling `combine_arrays` on that column of `batches`."""

    def combine_field(name: str) -> pa.Array:
        values = [getattr(batch, name) for batch in batches]
        if isinstance(values[0], Mapping):
            return {key: combine_arrays([value[key] for value in values]) for key in values[0]}
        return None if values[0] is None else combine_arrays(values)

    columns = {name: combine_field(name) for name in _COLUMN_FIELDS}
    return RoleColumns(**columns, read_statistics=read_statistics)


def make_empty_strings(row_count: int) -> pa.Array:
    """Return a large_string array of `row_count` empty strings."""
    return make_string_array(np.empty(0, np.uint8), np.zeros(row_count + 1, np.int64))
