"""The input of one task for table formats: some splits, which may be of different formats."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, cast

import numpy as np

from nbdask.block import Block, check_rejection_limit
from nbdask.features.role_columns import RoleColumns
from nbdask.kernels.arrays import Int64Array
from nbdask.readers.overlap import map_overlapped
from nbdask.readers.partitions import (
    PartitionFiller,
    bind_partition_columns,
    find_partition_columns,
)
from nbdask.readers.passthrough_columns import fill_default_index
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.roles import arrange_columns_by_role
from nbdask.readers.rows import Rows
from nbdask.readers.sources import Source
from nbdask.readers.splits import Split

if TYPE_CHECKING:
    from nbdask.readers.tabular import TableFormat


def get_table_format(source: Source) -> TableFormat:
    """Return the format of `source`, which must be a table."""
    return cast("TableFormat", source.format)


def group_splits(
    splits: Iterable[Split], reader_config: ReaderConfig
) -> Iterator[tuple[TableFormat, list[Split], ReaderConfig]]:
    """Yield each run of splits with equal format and partition columns, and its `ReaderConfig`."""

    def get_key(split: Split) -> tuple[TableFormat, tuple[str, ...]]:
        return get_table_format(split.source), find_partition_columns(split.source, reader_config)

    for (table_format, _), group in groupby(splits, get_key):
        run = list(group)
        yield table_format, run, bind_partition_columns(run[0].source, reader_config)


def read_splits(splits: Iterable[Split], reader_config: ReaderConfig) -> Iterator[tuple[Rows, int]]:
    """Yield the rows of `splits` with their partition columns, and each first record number."""
    for table_format, run, run_config in group_splits(splits, reader_config):
        filler = PartitionFiller([split.source for split in run], run_config)
        for rows, first_record_number in table_format.read_all(run, run_config):
            yield filler.add_columns(rows), first_record_number


@dataclass(frozen=True)
class TablePartition:
    """A `Partition` of consecutive splits: about a block of input, or one unsplittable file."""

    splits: tuple[Split, ...]
    reader_config: ReaderConfig
    index: int

    @property
    def has_bounded_size(self) -> bool:
        """Whether the input is at most two blocks, and so not a long stream."""
        return sum(split.size for split in self.splits) <= 2 * self.reader_config.block_size

    def read_blocks(self) -> Iterator[Block]:
        """Read the columns, and extract their features."""
        if self.has_bounded_size:
            return map(self._extract_block, self.read_columns())
        return map_overlapped(self._extract_block, self.read_columns())

    def read_columns(self) -> Iterator[RoleColumns]:
        """Yield the rows in batches of about a block, as feature extraction has a cost per call."""
        batches: list[RoleColumns] = []
        byte_count = 0
        for batch in self._read_batches():
            batches.append(batch)
            byte_count += batch.allocated_byte_count
            if 2 * byte_count >= self.reader_config.block_size:
                yield RoleColumns.concatenate(batches)
                batches = []
                byte_count = 0
        if batches:
            yield RoleColumns.concatenate(batches)

    def _read_batches(self) -> Iterator[RoleColumns]:
        """Yield the valid, selected rows, in the batches in which their formats read them."""
        config = self.reader_config
        rejection_count = 0
        for rows, first_record_number in read_splits(self.splits, config):
            batch = arrange_columns_by_role(rows, first_record_number, config)
            batch = fill_default_index(batch, config)
            rejections = batch.read_statistics.rejections
            check_rejection_limit(rejections, config.max_rejected, rejection_count)
            rejection_count += len(rejections)
            if config.only is not None:
                is_selected = np.isin(batch.record_numbers.to_numpy(), config.only)
                batch = batch.take(np.flatnonzero(is_selected))
            yield batch

    def _extract_block(self, columns: RoleColumns) -> Block:
        return self.reader_config.feature_extractor.extract_block(columns, self.index)

    def estimate_features_per_byte(self) -> float:
        """Extrapolate a block's vocabulary size from its growth in the first eighth of a block."""
        block_size = self.reader_config.block_size
        first_splits = self.splits[: len(self.splits) // 4 + 1]
        columns = next(replace(self, splits=first_splits).read_columns())
        sample = columns.take_first(
            max(len(columns) * block_size // (8 * columns.byte_count + 1), 2)
        )
        block = self._extract_block(sample)
        first_half = block.take(np.arange(len(block) // 2)).drop_unused_features()
        growth_per_doubling = min((len(block.features) + 1) / (len(first_half.features) + 1), 2)
        doubling_count = math.log2(block_size / (sample.byte_count + 1))
        return len(block.features) * growth_per_doubling**doubling_count / block_size

    def copy_records(self, record_numbers: Int64Array, prefix: str, keep_empty: bool) -> list[str]:
        """Write a file for each split that has any of `record_numbers`, and return the URLs."""
        split_starts = [split.first_record_number for split in self.splits[1:]]
        numbers_by_split = np.split(record_numbers, np.searchsorted(record_numbers, split_starts))
        needs_empty_file = keep_empty and not len(record_numbers)
        urls = []
        for index, (split, numbers) in enumerate(zip(self.splits, numbers_by_split, strict=True)):
            if len(numbers) or (needs_empty_file and index == 0):
                url = get_table_format(split.source).copy_records(
                    split,
                    bind_partition_columns(split.source, self.reader_config),
                    numbers - split.first_record_number,
                    f"{prefix}-{index:05}" if len(self.splits) > 1 else prefix,
                )
                urls.append(url)
        return urls
