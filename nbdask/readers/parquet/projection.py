"""Selects and decodes the requested columns of a Parquet file."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nbdask.block import ReadStatistics
from nbdask.kernels.arrays import Int64Array
from nbdask.readers.arrow_types import (
    decode_extension,
    format_periods,
)
from nbdask.readers.class_names import (
    check_no_integers,
    decode_class_labels,
    get_class_names,
)
from nbdask.readers.column_paths import resolve_paths
from nbdask.readers.nested import (
    ColumnPath,
    get_nested_column,
    truncate_at_list,
)
from nbdask.readers.parquet.footers import (
    RangeIndex,
    append_index_fields,
    find_range_indexes,
)
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.rows import RejectionFactory, Rows, match_columns
from nbdask.readers.sources import Source


def read_range_indexes(file: pq.ParquetFile) -> list[RangeIndex]:
    """Return the pandas range indexes in the footer of `file`."""
    schema = file.schema_arrow
    return find_range_indexes(schema.metadata, schema.names, file.metadata.num_rows)


@dataclass(frozen=True)
class Projection:
    """The requested columns of one file."""

    source: Source
    reader_config: ReaderConfig
    #: Of the stored columns and the range indexes.
    schema: pa.Schema
    paths: dict[str, ColumnPath]
    indexes: list[RangeIndex]
    #: What to read from the file, as dotted names.
    stored_names: list[str]
    class_names: list[str] | None

    @classmethod
    def create(
        cls, file: pq.ParquetFile, source: Source, reader_config: ReaderConfig
    ) -> Projection:
        """Resolve the requested columns against the schema of the open `file`."""
        indexes = read_range_indexes(file)
        schema = append_index_fields(file.schema_arrow, indexes)
        paths = resolve_paths(schema, reader_config.requested_columns, source, reader_config)
        index_paths = [(index.field_name,) for index in indexes]
        stored_paths = [path for path in paths.values() if path not in index_paths]
        stored_names = [".".join(truncate_at_list(schema, path)) for path in stored_paths]
        return cls(
            source,
            reader_config,
            schema,
            paths,
            [index for index in indexes if (index.field_name,) in paths.values()],
            list(dict.fromkeys(stored_names)),
            get_class_names(schema, paths.get(reader_config.spec.label)),
        )

    def to_rows(
        self,
        table: pa.RecordBatch | pa.Table,
        source_indices: Int64Array,
        make_rejections: RejectionFactory,
    ) -> Rows:
        """Extract the requested columns from `table`, which includes `self.indexes`."""
        spec = self.reader_config.spec
        originals = {name: get_nested_column(table, path) for name, path in self.paths.items()}
        columns = dict(originals)
        for name in originals.keys() & {*self.reader_config.role_columns, *spec.label_columns}:
            columns[name] = decode_extension(originals[name])
            if len(self.paths[name]) == 1 and name not in (*spec.numeric, *spec.bins):
                field = self.schema.field(self.schema.names.index(self.paths[name][0]))
                columns[name] = format_periods(columns[name], field)
        if spec.label in columns and not self.reader_config.no_labels:
            labels = columns[spec.label]
            if self.class_names:
                labels = decode_class_labels(
                    self.source, labels, self.class_names, spec.named_labels
                )
                columns[spec.label] = labels
            elif spec.named_labels:
                check_no_integers(self.source, spec.label, labels)
        kept_columns = {
            name: cells for name, cells in originals.items() if cells is not columns[name]
        }
        return Rows(
            columns,
            np.arange(len(table)),
            source_indices,
            make_rejections,
            ReadStatistics(),
            kept_columns=kept_columns,
        )


def select_requested_indexes(
    indexes: Sequence[RangeIndex], reader_config: ReaderConfig
) -> list[RangeIndex]:
    """Return those `indexes` that are among the requested columns."""
    return [
        index
        for index in indexes
        if match_columns([index.field_name], reader_config.requested_columns)
    ]
