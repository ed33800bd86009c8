"""The base class of the formats whose records have named columns."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from nbdask.errors import OptionError
from nbdask.features.labels import reads_label_lists
from nbdask.kernels.arrays import Int64Array
from nbdask.readers.copying import write_rows
from nbdask.readers.label_cells import find_vector_width, infer_label_form
from nbdask.readers.label_sampling import check_labels_are_names, find_class_names, sample_labels
from nbdask.readers.partitions import (
    append_partition_columns,
    bind_partition_columns,
    format_partition_key,
    get_partition_values,
    omit_stored_columns,
)
from nbdask.readers.passthrough_columns import get_single_type_or_string
from nbdask.readers.planning import MapFunction, Plan, Planner, ReaderConfig
from nbdask.readers.rows import Rows
from nbdask.readers.sources import Files, Format, Source
from nbdask.readers.splits import Split
from nbdask.readers.table_partition import TablePartition, read_splits
from nbdask.readers.table_planning import (
    FILE_OPEN_COST,
    get_id_type,
    number_records,
    pack_splits,
    split_sources,
)


class TableFormat(Format):
    """A format with columns. A subclass must implement `read`; other overrides are optional.

    A subclass reads only what its files store. Its callers add the Hive partition columns.
    """

    word_ids = False
    #: Whether `read_class_names` can return any.
    may_name_classes = False

    @abstractmethod
    def read(self, split: Split, reader_config: ReaderConfig) -> Iterator[Rows]:
        """Yield the requested columns of the split's records, in at least one batch."""

    def read_all(
        self, splits: Sequence[Split], reader_config: ReaderConfig
    ) -> Iterator[tuple[Rows, int]]:
        """Yield each batch of `splits`, with the number of its first record."""
        for split in splits:
            first_record_number = split.first_record_number
            for rows in self.read(split, reader_config):
                yield rows, first_record_number
                first_record_number += len(rows.file_indices)

    def read_first_rows(self, source: Source, reader_config: ReaderConfig) -> Rows:
        """Read one small batch from the start of `source`."""
        small_block_config = replace(reader_config, block_size=FILE_OPEN_COST)
        rows, _ = next(read_splits([Split(source)], small_block_config))
        return rows

    def read_schema(self, split: Split, reader_config: ReaderConfig) -> pa.Schema:
        """Return the schema of those requested columns that the file has."""
        columns = next(self.read(split, reader_config)).columns
        return pa.schema({name: column.type for name, column in columns.items()})

    def read_declared_columns(self, source: Source, reader_config: ReaderConfig) -> list[str]:
        """Return the column names that the file unambiguously declares, if any."""
        return []

    def read_stored_columns(self, source: Source, reader_config: ReaderConfig) -> list[str]:
        """Return the names of all columns that the file has under `reader_config`."""
        return (
            self.read_declared_columns(source, reader_config)
            or self.read_schema(Split(source), reader_config).names
        )

    def list_columns(self, source: Source, reader_config: ReaderConfig) -> list[str]:
        """List the columns that `*` stands for: the stored ones, then the partition columns."""
        names = self.read_stored_columns(source, bind_partition_columns(source, reader_config))
        return [*names, *omit_stored_columns(get_partition_values(source, reader_config), names)]

    def get_partition_key(self, source: Source, reader_config: ReaderConfig) -> str:
        return format_partition_key(source, reader_config)

    def read_class_names(self, source: Source, reader_config: ReaderConfig) -> list[str] | None:
        """Return the names that the file's metadata gives to its integer labels, if any."""
        return None

    def infer_label_settings(
        self, files: Files, reader_config: ReaderConfig, map_tasks: MapFunction
    ) -> dict[str, Any]:
        """Infer the `ReadSpec` fields `label_form` and `named_labels` from the training files."""
        class_names = find_class_names(files.data, reader_config, map_tasks)
        spec = replace(reader_config.spec, named_labels=class_names is not None)
        reader_config = replace(reader_config, spec=spec)
        if class_names is not None:
            text_sources = [source for source in files.data if source.is_text]
            map_tasks(partial(check_labels_are_names, reader_config, class_names), text_sources)
        cells = sample_labels(files.data, reader_config, map_tasks)
        label_form = infer_label_form(cells, spec.label_separator)
        return {"label_form": label_form, "named_labels": spec.named_labels}

    def split_files(
        self, sources: Sequence[Source], reader_config: ReaderConfig, map_tasks: MapFunction
    ) -> list[list[Split]]:
        """Divide each of the large files `sources` into splits of about a block, if possible."""
        return [[Split(source, None, source.estimated_uncompressed_size)] for source in sources]

    def count_records(self, split: Split, reader_config: ReaderConfig) -> int:
        """Count the records of `split`, rejected ones included."""
        return sum(len(rows.file_indices) for rows in self.read(split, reader_config))

    def survey_splits(
        self, splits: Sequence[Split], reader_config: ReaderConfig
    ) -> Iterator[tuple[int, pa.Schema]]:
        """Yield the record count and the schema of each split."""
        for split in splits:
            record_count = split.record_count
            if record_count is None:
                record_count = self.count_records(split, reader_config)
            yield record_count, self.read_schema(split, reader_config)

    @staticmethod
    def find_common_type(types: set[pa.DataType]) -> pa.DataType:
        """Return the type for a column that has `types` in different files of this format."""
        return get_single_type_or_string(types)

    def read_tables(self, split: Split, reader_config: ReaderConfig) -> Iterator[pa.Table]:
        """Yield the records for `copy_records`: with all columns, or else the requested ones."""
        return (pa.table(dict(rows.columns)) for rows in self.read(split, reader_config))

    def copy_records(
        self, split: Split, reader_config: ReaderConfig, record_indices: Int64Array, prefix: str
    ) -> str:
        """Write the split's records at the ascending `record_indices`; return the file's URL."""
        values = get_partition_values(split.source, reader_config)
        tables = self.read_tables(split, reader_config)
        tables = (append_partition_columns(table, values) for table in tables)
        return write_rows(f"{prefix}.parquet", tables, record_indices)

    def plan(self, files: Files, reader_config: ReaderConfig, planner: Planner) -> Plan:
        """Divide `files`, which may be of different table formats, into partitions."""
        if (files.labels and not files.data[0].labels) or reader_config.spec.category is not None:
            raise OptionError(
                "--labels and --category are for triples (--labels also for --format lines), "
                f"and {files} is a table."
            )
        if reader_config.spec.label_form == "vectors" and not reader_config.no_labels:
            cells = sample_labels(files.data, reader_config, planner.map_tasks)
            reader_config = replace(reader_config, vector_width=find_vector_width(cells))
        splits = split_sources(files.data, reader_config, planner.map_tasks)
        if reader_config.numbered:
            splits, reader_config = number_records(splits, reader_config, planner.map_tasks)
        packs = pack_splits(splits, reader_config.block_size)
        return Plan(
            [TablePartition(pack, reader_config, index) for index, pack in enumerate(packs)],
            reads_label_lists(reader_config.spec),
            get_id_type(reader_config),
            vector_width=reader_config.vector_width,
        )
