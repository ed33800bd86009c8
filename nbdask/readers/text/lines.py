"""The `lines` format: one text per line, with optional labels on the same lines of another file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa

from nbdask.errors import InputError, OptionError
from nbdask.kernels.fields import count_byte
from nbdask.readers.chunks import read_leading_lines, stream_chunks
from nbdask.readers.planning import MapFunction, ReaderConfig
from nbdask.readers.rows import Rows
from nbdask.readers.sources import Files, Source
from nbdask.readers.splits import Split
from nbdask.readers.text.bundles import Bundle
from nbdask.readers.text.dialect import Dialect, create_line_dialect
from nbdask.readers.text.header_candidates import find_header_candidates
from nbdask.readers.text.text_format import SAMPLE_LINE_COUNT, TextFormat

_LABEL_CHUNK_BYTES = 1 << 20


def _iterate_label_lines(source: Source, first_line_index: int) -> Iterator[str]:
    """Yield the lines of a label file, starting at the zero-based `first_line_index`."""
    head, _ = read_leading_lines(source, 0)
    dialect = create_line_dialect(source, head)
    newline = chr(dialect.newline)
    for chunk in stream_chunks(source, dialect.newline, dialect.data_start, _LABEL_CHUNK_BYTES):
        skip_count = max(first_line_index - (chunk.lines_before or 0), 0)
        if len(chunk.data) and skip_count <= count_byte(chunk.data, dialect.newline):
            try:
                text = chunk.data.tobytes().decode()
            except UnicodeDecodeError as error:
                line_number = chunk.get_line_number(error.start)
                raise InputError(
                    f"{source}, line {line_number}: not UTF-8. Give --encoding."
                ) from None
            yield from text.removesuffix(newline).split(newline)[skip_count:]


def _make_line_count_error(source: Source, comparison: str) -> InputError:
    return InputError(
        f"{source.labels} has {comparison} lines than {source}. Give a label for each text."
    )


def _add_labels(
    rows: Rows, label_lines: Iterator[str], source: Source, reader_config: ReaderConfig
) -> Rows:
    """Consume a label line for each record of `rows`. Only trailing blank texts may lack one."""
    record_count = len(rows.file_indices)
    labels = list(islice(label_lines, record_count))
    texts = rows.columns[reader_config.spec.text[0]]
    unlabelled_texts = texts.take(np.flatnonzero(rows.record_indices >= len(labels)))
    if any(map(str.strip, unlabelled_texts.to_pylist())):
        raise _make_line_count_error(source, "fewer")
    labels += [""] * (record_count - len(labels))
    cells = pa.array(labels, pa.large_string()).take(rows.record_indices)
    return replace(rows, columns={**rows.columns, reader_config.spec.label: cells})


class Lines(TextFormat):
    """Every line is a text, even if it is blank."""

    def arrange_files(self, files: Files) -> Files:
        """Attach each label file to the text file with the same index."""
        if not files.labels:
            return files
        if len(files.labels) != len(files.data):
            raise OptionError(
                f"--labels gives {len(files.labels)} files for {len(files.data)} input files. "
                "Give one file of labels for each file of texts, in the same order."
            )
        pairs = zip(files.data, files.labels, strict=True)
        return Files([replace(source, labels=labels) for source, labels in pairs], files.labels)

    def detect_dialect(
        self, source: Source, reader_config: ReaderConfig, text: bytes | None = None
    ) -> Dialect:
        head, _ = read_leading_lines(source, 0, text)
        dialect = create_line_dialect(source, head)
        text_columns = reader_config.spec.text
        available_column_count = 2 if reader_config.training and source.labels else 1
        if len(reader_config.required_columns) > available_column_count or not text_columns:
            raise InputError(
                f"{source}: --format lines gives texts alone, but this job needs the columns "
                f"{', '.join(reader_config.required_columns)}. Give --labels FILE, or use a table."
            )
        return replace(dialect, columns={text_columns[0]: 0}, keep_blank=True)

    def read_first_rows(self, source: Source, reader_config: ReaderConfig) -> Rows:
        """Read a sample. If there is a label file, its lines fill every column."""
        if not source.labels:
            return super().read_first_rows(source, reader_config)
        label_lines = islice(_iterate_label_lines(source.labels, 0), SAMPLE_LINE_COUNT)
        labels = pa.array(label_lines, pa.large_string())
        table = pa.table(dict.fromkeys(reader_config.required_columns, labels))
        return Rows.from_table(table, source, reader_config)

    def split_files(
        self, sources: Sequence[Source], reader_config: ReaderConfig, map_tasks: MapFunction
    ) -> list[list[Split]]:
        """Count lines if there are label files, as a split finds its labels by line number."""
        numbered = reader_config.numbered or bool(sources[0].labels)
        return super().split_files(sources, replace(reader_config, numbered=numbered), map_tasks)

    def group_into_bundles(
        self, splits: Sequence[Split], reader_config: ReaderConfig
    ) -> Iterator[Split | Bundle]:
        """Bundle only unlabelled files, because a bundle is read without calling `read`."""
        if splits[0].source.labels:
            return iter(splits)
        return super().group_into_bundles(splits, reader_config)

    def read(self, split: Split, reader_config: ReaderConfig) -> Iterator[Rows]:
        source = split.source
        if not source.labels:
            yield from super().read(split, reader_config)
            return
        label_lines = _iterate_label_lines(source.labels, split.lines_before or 0)
        is_file_start = not split.lines_before
        for rows in super().read(split, reader_config):
            rows = _add_labels(rows, label_lines, source, reader_config)
            if is_file_start:
                candidates = find_header_candidates(rows, reader_config)
                read_statistics = replace(rows.read_statistics, header_candidates=candidates)
                rows = replace(rows, read_statistics=read_statistics)
                is_file_start = False
            yield rows
        is_last_split = not split.span or split.span[1] == source.size
        if is_last_split and any(map(str.strip, label_lines)):
            raise _make_line_count_error(source, "more")
