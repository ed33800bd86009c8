"""The base class of line-oriented formats: splitting large files and bundling small ones."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbdask.errors import InputError
from nbdask.kernels.arrays import Int64Array
from nbdask.readers.chunks import read_head, read_leading_lines
from nbdask.readers.copying import open_text_writer, partition_indices
from nbdask.readers.digests import ContentHasher
from nbdask.readers.label_cells import LABEL_DELIMITER
from nbdask.readers.partitions import (
    PartitionFiller,
    bind_partition_columns,
    get_partition_values,
    omit_stored_columns,
)
from nbdask.readers.planning import MapFunction, ReaderConfig
from nbdask.readers.rows import Rows
from nbdask.readers.sources import Source
from nbdask.readers.splits import Split
from nbdask.readers.tabular import TableFormat
from nbdask.readers.text.bundles import Bundle, SmallFile, bundle_files, read_small_file
from nbdask.readers.text.decoding import check_record_boundaries, decode_rows, infer_schema
from nbdask.readers.text.dialect import Dialect
from nbdask.readers.text.partitioned_records import (
    JsonEncoder,
    RecordEncoder,
    VerbatimEncoder,
    create_delimited_encoder,
)
from nbdask.readers.text.records import iterate_records
from nbdask.readers.text.skipped_lines import count_skipped_lines
from nbdask.readers.text.splitting import (
    align_splits,
    needs_scan,
    resolve_escapes,
    scan_split,
    split_file,
)

#: The number of lines that `read_first_rows` asks for.
SAMPLE_LINE_COUNT = 1000


def _check_no_default_names(source: Source, dialect: Dialect, reader_config: ReaderConfig) -> None:
    """Reject the default names `label,text` if the path gives one of those columns."""
    if dialect.header or dialect.max_field_count == 1 or reader_config.spec.names:
        return
    for name in reader_config.partition_columns:
        if name in dialect.columns:
            raise InputError(
                f"{source} has no header, and a directory in its path gives the column {name!r}, "
                f"so its {dialect.max_field_count} fields are not assumed to be label,text. Give "
                "--names with the name of each field of the file, as in --names language,text."
            )


def _drop_absent_columns(rows: Rows, dialect: Dialect, reader_config: ReaderConfig) -> Rows:
    """Drop the empty column that a decoder returns for a partition column that the file lacks."""
    if not (dialect.decoder and reader_config.partition_columns):
        return rows
    stored_names = infer_schema(dialect, [], reader_config).names
    absent_names = set(reader_config.partition_columns) - set(stored_names)
    return replace(
        rows,
        columns={name: cells for name, cells in rows.columns.items() if name not in absent_names},
        kept_columns={
            name: cells for name, cells in rows.kept_columns.items() if name not in absent_names
        },
    )


def _read_header(source: Source, dialect: Dialect) -> bytes:
    """Read the bytes before the first record, without title lines."""
    preamble = read_head(source, dialect.data_start)
    if not dialect.header:
        return b"" if dialect.title_line_count else preamble
    if dialect.leading_line_count > 1:
        return preamble[preamble.rfind(dialect.newline, 0, -1) + 1 :]
    return preamble


class TextFormat(TableFormat):
    """A format whose records end at line ends. A subclass must implement `detect_dialect`."""

    is_text = True

    @abstractmethod
    def detect_dialect(
        self, source: Source, reader_config: ReaderConfig, text: bytes | None = None
    ) -> Dialect:
        """Detect the dialect of `source`. `text` is its whole content, if already in memory."""

    def has_same_dialect(
        self, text: bytes, reference_text: bytes, dialect: Dialect, reader_config: ReaderConfig
    ) -> bool:
        """Test cheaply whether the file `text` has the `dialect` of the file `reference_text`.

        False is always safe, as the caller then runs full detection. The test may assume that no
        record is ragged, because bundling checks that.
        """
        return False

    def _detect_checked_dialect(
        self, source: Source, reader_config: ReaderConfig, text: bytes | None = None
    ) -> Dialect:
        """Call `detect_dialect` for a `reader_config` that is bound to the partition columns."""
        if not reader_config.required_columns:
            # Without a required column, a header cannot be distinguished from a record.
            reader_config = replace(reader_config, partition_columns=())
        dialect = self.detect_dialect(source, reader_config, text)
        _check_no_default_names(source, dialect, reader_config)
        return dialect

    def _dialect(self, split: Split, reader_config: ReaderConfig) -> Dialect:
        """Return the dialect that planning stored in `split`, or else detect it."""
        return split.layout or self._detect_checked_dialect(split.source, reader_config)

    def get_header_size(self, source: Source, reader_config: ReaderConfig) -> int:
        reader_config = bind_partition_columns(source, reader_config)
        return self._detect_checked_dialect(source, reader_config).data_start

    def read_first_rows(self, source: Source, reader_config: ReaderConfig) -> Rows:
        """Read a sample, silently dropping invalid rows, as the last one may be truncated."""
        reader_config = bind_partition_columns(source, reader_config)
        dialect = self._detect_checked_dialect(source, reader_config)
        head, _ = read_leading_lines(source, SAMPLE_LINE_COUNT)
        data = np.frombuffer(head, np.uint8)[dialect.data_start :]
        fields = dialect.split_records(data, dialect.quoting is not False)
        rows = decode_rows(
            fields,
            file_indices=np.full(len(fields.starts), source.index),
            file_start_count=0,
            reject_offsets=lambda offsets, reasons: (),
            dialect=dialect,
            reader_config=replace(reader_config, max_rejected=len(data)),
        )
        rows = _drop_absent_columns(rows, dialect, reader_config)
        return PartitionFiller([source], reader_config).add_columns(rows)

    def _split_file(self, reader_config: ReaderConfig, source: Source) -> list[Split]:
        dialect = self._detect_checked_dialect(source, reader_config)
        return split_file(source, dialect, reader_config)

    def split_files(
        self, sources: Sequence[Source], reader_config: ReaderConfig, map_tasks: MapFunction
    ) -> list[list[Split]]:
        """Split each file by byte range, then scan and align the splits that need it."""
        splits_by_file = map_tasks(partial(self._split_file, reader_config), sources)
        unaligned = {
            index: splits
            for index, splits in enumerate(splits_by_file)
            if needs_scan(splits[0], reader_config)
        }
        unaligned_splits = [split for splits in unaligned.values() for split in splits]
        scans = iter(map_tasks(scan_split, unaligned_splits))
        for index, splits in unaligned.items():
            file_scans = list(islice(scans, len(splits)))
            splits_by_file[index] = align_splits(*resolve_escapes(splits, file_scans, map_tasks))
        return splits_by_file

    def count_records(self, split: Split, reader_config: ReaderConfig) -> int:
        dialect = self._dialect(split, reader_config)
        chunks = iterate_records(split, dialect, reader_config.block_size)
        return sum(len(fields.starts) for _, fields in chunks)

    def read_schema(self, split: Split, reader_config: ReaderConfig) -> pa.Schema:
        dialect = self._dialect(split, reader_config)
        chunks = iterate_records(split, dialect, reader_config.block_size)
        return infer_schema(dialect, (fields for _, fields in chunks), reader_config)

    def read(self, split: Split, reader_config: ReaderConfig) -> Iterator[Rows]:
        source = split.source
        dialect = self._dialect(split, reader_config)
        hasher = ContentHasher() if reader_config.training else None
        for chunk, fields in iterate_records(split, dialect, reader_config.block_size, hasher):
            check_record_boundaries(chunk, fields)
            is_file_start = chunk.offset == dialect.data_start and not source.counted_byte_count
            rows = decode_rows(
                fields,
                file_indices=np.full(len(fields.starts), source.index),
                file_start_count=int(is_file_start),
                reject_offsets=chunk.make_rejections,
                dialect=dialect,
                reader_config=reader_config,
            )
            rows = _drop_absent_columns(rows, dialect, reader_config)
            uncounted_offset = max(source.counted_byte_count - chunk.offset, 0)
            skipped_line_count = count_skipped_lines(fields, dialect, uncounted_offset)
            read_statistics = replace(
                rows.read_statistics,
                contents=((source.canonical_url, chunk.content),) if chunk.content else (),
                skipped_line_count=rows.read_statistics.skipped_line_count + skipped_line_count,
            )
            yield replace(rows, read_statistics=read_statistics)

    def read_tables(self, split: Split, reader_config: ReaderConfig) -> Iterator[pa.Table]:
        """Yield the decoded columns of a line format, with its labels as lists."""
        label_column = reader_config.spec.label
        for table in super().read_tables(split, reader_config):
            index = table.schema.get_field_index(label_column)
            if index >= 0:
                labels = pc.list_slice(pc.split_pattern(table[index], LABEL_DELIMITER), 1)
                table = table.set_column(index, label_column, labels)
            yield table

    def _create_encoder(
        self, source: Source, dialect: Dialect, reader_config: ReaderConfig
    ) -> RecordEncoder | None:
        """Return None if the format's records cannot hold the file's partition columns."""
        values = get_partition_values(source, reader_config)
        if not values or self.word_ids:
            return VerbatimEncoder()
        if not dialect.decoder:
            return create_delimited_encoder(values, dialect, reader_config, source.extensions)
        stored_names = (
            self.read_declared_columns(source, reader_config)
            or infer_schema(dialect, [], reader_config).names
        )
        values = omit_stored_columns(values, stored_names)
        if not values:
            return VerbatimEncoder()
        return JsonEncoder(values) if ".jsonl" in self.extensions else None

    def copy_records(
        self, split: Split, reader_config: ReaderConfig, record_indices: Int64Array, prefix: str
    ) -> str:
        """Copy the header and the records, with partition columns and without title lines."""
        source = split.source
        dialect = self._dialect(split, reader_config)
        encoder = self._create_encoder(source, dialect, reader_config)
        if encoder is None:
            return super().copy_records(split, reader_config, record_indices, prefix)
        header = _read_header(source, dialect)
        url = prefix + source.file_suffix
        chunks = iterate_records(split, dialect, reader_config.block_size)
        batches = (fields for _, fields in chunks)
        with open_text_writer(url, source) as write:
            write(encoder.encode_header(header))
            for fields, indices in partition_indices(
                batches, lambda batch: len(batch.starts), record_indices
            ):
                write(encoder.encode_records(fields, indices))
        return url

    def _matches_dialect(
        self, file: SmallFile, reference: SmallFile, dialect: Dialect, reader_config: ReaderConfig
    ) -> bool:
        """Return whether `file` has the `dialect` of `reference`, trying the cheap test first."""
        return (
            self.has_same_dialect(file.text, reference.text, dialect, reader_config)
            or self._detect_checked_dialect(file.split.source, reader_config, file.text) == dialect
        )

    def group_into_bundles(
        self, splits: Sequence[Split], reader_config: ReaderConfig
    ) -> Iterator[Split | Bundle]:
        """Yield `splits` in order, with consecutive small files of one dialect as bundles."""
        group: list[SmallFile] = []
        group_size = 0
        dialect = None
        for split in splits:
            file = read_small_file(split) if len(splits) > 1 else None
            if dialect and not (
                file
                and group_size < reader_config.block_size
                and self._matches_dialect(file, group[0], dialect, reader_config)
            ):
                yield from bundle_files(group, dialect)
                group = []
                group_size = 0
                dialect = None
            if not file:
                yield split
                continue
            if not dialect:
                dialect = self._detect_checked_dialect(split.source, reader_config, file.text)
            group.append(file)
            group_size += len(file.text)
        if dialect:
            yield from bundle_files(group, dialect)

    def read_all(
        self, splits: Sequence[Split], reader_config: ReaderConfig
    ) -> Iterator[tuple[Rows, int]]:
        for item in self.group_into_bundles(splits, reader_config):
            if isinstance(item, Bundle):
                rows = item.read_rows(reader_config)
                rows = _drop_absent_columns(rows, item.dialect, reader_config)
                yield rows, item.splits[0].first_record_number
            else:
                yield from super().read_all([item], reader_config)

    def survey_splits(
        self, splits: Sequence[Split], reader_config: ReaderConfig
    ) -> Iterator[tuple[int, pa.Schema]]:
        for item in self.group_into_bundles(splits, reader_config):
            if isinstance(item, Bundle):
                schemas = item.read_schemas(reader_config)
                yield from zip(item.record_counts.tolist(), schemas, strict=True)
            else:
                yield from super().survey_splits([item], reader_config)
