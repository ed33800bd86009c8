"""The label files of triples, in which the n-th non-blank line labels the n-th document.

A line is either a class name or a row of a 0/1 matrix. Planning builds a sparse index from row
numbers to byte offsets, so that a task reads little more than the lines of its own documents.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, groupby, pairwise

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from nbdask.block import (
    ALL_ROWS_CLASS,
    casefold_name,
    check_class_count,
    check_rejection_limit,
    normalize_label,
)
from nbdask.errors import InputError
from nbdask.features.labels import encode_labels
from nbdask.kernels.arrays import BoolArray
from nbdask.kernels.csr import make_indicator_matrix
from nbdask.kernels.fields import Fields, split_fields
from nbdask.kernels.triples import parse_label_rows
from nbdask.readers.chunks import Chunk, iterate_head_lines, read_head, read_lines, read_range
from nbdask.readers.planning import MapFunction, ReaderConfig
from nbdask.readers.sources import Source
from nbdask.readers.text.decoding import find_invalid_utf8
from nbdask.readers.text.dialect import create_line_dialect
from nbdask.readers.text.titles import MAX_TITLE_LINES
from nbdask.readers.triples.files import (
    PARSE_ERROR_MESSAGES,
    count_numeric_tokens,
    decompress_source,
    split_tokens,
)
from nbdask.spec import ReadSpec

_INDEX_ENTRIES_PER_BLOCK = 32
_MIN_BLOCK_BYTES = 4096
_SAMPLE_BYTES = 8 << 10


@dataclass(frozen=True)
class LabelFile:
    """An uncompressed label file."""

    source: Source
    newline: int
    #: The offset of the first line after the header.
    data_start: int
    #: The number of columns of a 0/1 matrix, or 0 if the lines are class names.
    matrix_width: int

    def split_lines(self, chunk: Chunk) -> Fields:
        """Parse each non-blank line of `chunk` as a record with one field."""
        return split_fields(chunk.data, self.newline, self.newline, (0,))

    def read_cells(self, start: int, stop: int) -> pa.Array | BoolArray:
        """Read whole lines as class names, or as a matrix with shape (rows, matrix_width).

        An invalid line is always fatal, because skipping it would shift all later labels.
        """
        chunk = Chunk(self.source, self.newline, start, read_range(self.source, start, stop))
        fields = self.split_lines(chunk)
        errors = {}
        if self.matrix_width:
            cells, error_index, error_code = parse_label_rows(
                chunk.data, fields.starts, fields.ends, self.matrix_width
            )
            if error_index >= 0:
                errors[error_index] = PARSE_ERROR_MESSAGES.get(error_code) or (
                    f"expected {self.matrix_width} labels, found {error_code}. Correct the line."
                )
        else:
            cells = fields.get_column(0)
            errors = find_invalid_utf8(chunk.data, fields, 1)
        rejections = chunk.make_rejections(fields.starts[list(errors)], list(errors.values()))
        check_rejection_limit(rejections, 0)
        return cells


@dataclass(frozen=True)
class LabelRange:
    """An entry of the index: the whole lines in the byte range [start, stop) of a label file."""

    file: LabelFile
    start: int
    stop: int
    row_count: int


def _normalize_class_name(cell: str) -> str:
    """Normalize a label, including "3.000000000000000000e+00" (from numpy.savetxt) to "3"."""
    name = normalize_label(cell)
    return f"{float(name):.15g}" if re.fullmatch(r"-?\d\.\d+e[+-]\d+", name) else name


def _encode_label_matrix(
    matrix: BoolArray, read_spec: ReadSpec
) -> tuple[csr_array, tuple[str, ...]]:
    """Convert a dense 0/1 matrix to sparse labels. A class is named after its column index."""
    row_count, column_count = matrix.shape
    row_boundaries = np.arange(row_count + 1)
    if read_spec.category is not None:
        return make_indicator_matrix(matrix[:, read_spec.category], row_boundaries, 2), ("0", "1")
    row_indices, column_indices = np.divmod(np.flatnonzero(matrix), column_count)
    indptr = np.searchsorted(row_indices, row_boundaries)
    classes = tuple(map(str, range(column_count)))
    if read_spec.single_label_lists:
        return make_indicator_matrix(column_indices, indptr, column_count), classes
    # With multiple labels, every row also has `ALL_ROWS_CLASS`, in column 0.
    class_indices = np.insert(column_indices + 1, indptr[:-1], 0)
    labels = make_indicator_matrix(class_indices, indptr + row_boundaries, column_count + 1)
    return labels, (ALL_ROWS_CLASS, *classes)


@dataclass(frozen=True)
class LabelIndex:
    """The location of `row_count` consecutive label lines, in one or more files."""

    ranges: tuple[LabelRange, ...]
    #: The row at which each range starts, then the end of the last one. In a slice, the first
    #: offset is negative if its range has lines before the slice's row 0.
    row_offsets: tuple[int, ...]
    row_count: int

    @classmethod
    def from_ranges(cls, ranges: Sequence[LabelRange]) -> LabelIndex:
        """Concatenate `ranges`, whose files must have the same `matrix_width`."""
        for file, next_file in pairwise(label_range.file for label_range in ranges):
            if file.matrix_width != next_file.matrix_width:
                raise InputError(
                    f"{next_file.source}, line 1: its columns differ from those of {file.source}. "
                    "Give label files of one shape."
                )
        row_counts = (label_range.row_count for label_range in ranges)
        row_offsets = tuple(accumulate(row_counts, initial=0))
        return cls(tuple(ranges), row_offsets, row_offsets[-1])

    @property
    def is_matrix(self) -> bool:
        return bool(self.ranges and self.ranges[0].file.matrix_width)

    def has_label_lists(self, read_spec: ReadSpec) -> bool:
        """Return whether a document can have any number of labels."""
        return bool(read_spec.label_separator) or (self.is_matrix and read_spec.category is None)

    def slice_rows(self, start: int, stop: int) -> LabelIndex:
        """Return the index of the rows [start, stop), renumbered from 0."""
        range_start = bisect_right(self.row_offsets, start) - 1
        range_stop = bisect_left(self.row_offsets, stop)
        row_offsets = self.row_offsets[range_start : range_stop + 1]
        return LabelIndex(
            self.ranges[range_start:range_stop],
            tuple(offset - start for offset in row_offsets),
            stop - start,
        )

    def read_labels(self, read_spec: ReadSpec) -> tuple[csr_array, tuple[str, ...]]:
        """Return the indicator matrix with shape (row_count, classes), and the class names."""
        arrays = []
        for file, group in groupby(self.ranges, lambda label_range: label_range.file):
            ranges = list(group)
            arrays.append(file.read_cells(ranges[0].start, ranges[-1].stop))
        skip_count = -self.row_offsets[0]
        row_slice = slice(skip_count, skip_count + self.row_count)
        if not self.is_matrix:
            cells = pa.concat_arrays(arrays)[row_slice]
            return encode_labels(cells, read_spec, _normalize_class_name)
        matrix = np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
        return _encode_label_matrix(matrix[row_slice], read_spec)


def _count_numeric_columns(line: str) -> int:
    """Return the number of tokens in `line` if they are all numbers, and otherwise 0."""
    number_count = count_numeric_tokens(line)
    return number_count if number_count == len(split_tokens(line)) else 0


def _detect_shape(lines: list[str], label_column: str) -> tuple[int, int]:
    """Return the number of header lines, and the most common number of numeric columns."""
    widths = [_count_numeric_columns(line) for line in lines]
    common_width = max(widths, key=lambda width: (widths.count(width), width), default=0)
    if common_width < 2:
        has_header = bool(lines) and casefold_name(lines[0]) == casefold_name(label_column)
        return int(has_header), common_width
    is_data = [
        bool({"0", "1"} & set(split_tokens(line))) or width == common_width
        for line, width in zip(lines, widths, strict=True)
    ]
    return is_data.index(True), common_width


def _open_label_file(scratch_url: str, read_spec: ReadSpec, source: Source) -> LabelFile:
    """Decompress `source` if necessary, and detect its header and whether it is a matrix."""
    source = decompress_source(source, scratch_url)
    dialect = create_line_dialect(source, read_head(source))
    head = read_lines(source, dialect.newline, 0, 0, min(_SAMPLE_BYTES, source.size)).data.tobytes()
    head_lines = iterate_head_lines(head, dialect.newline, MAX_TITLE_LINES)
    lines_by_end = {end: line for _, end, line in head_lines if line.strip()}
    header_line_count, matrix_width = _detect_shape(list(lines_by_end.values()), read_spec.label)
    category = read_spec.category
    if read_spec.label_separator or (matrix_width == 1 and category is None):
        matrix_width = 0
    check_class_count(matrix_width)
    if category is not None and category >= matrix_width and lines_by_end:
        raise InputError(
            f"{source}, line 1: --category {category} needs a 0/1 matrix of at least "
            f"{category + 1} columns, but this file has {max(matrix_width, 1)}. "
            "Categories count from 0, and a single column of classes needs no --category."
        )
    data_start = dialect.data_start
    if header_line_count:
        data_start = min(list(lines_by_end)[header_line_count - 1], source.size)
    return LabelFile(source, dialect.newline, data_start, matrix_width)


def _index_block(task: tuple[LabelFile, int, int]) -> list[LabelRange]:
    """Divide the lines that start in a (file, start, stop) into ranges with equal row counts."""
    file, block_start, block_stop = task
    chunk = read_lines(file.source, file.newline, file.data_start, block_start, block_stop)
    line_starts = file.split_lines(chunk).starts
    boundaries = np.linspace(0, len(line_starts), _INDEX_ENTRIES_PER_BLOCK + 1)
    row_indices = np.unique(boundaries.astype(int))
    offsets = np.append(line_starts, len(chunk.data))[row_indices] + chunk.offset
    row_counts = np.diff(row_indices).tolist()
    return [
        LabelRange(file, start, stop, row_count)
        for (start, stop), row_count in zip(pairwise(offsets.tolist()), row_counts, strict=True)
    ]


def index_label_files(
    sources: Sequence[Source], reader_config: ReaderConfig, scratch_url: str, map_tasks: MapFunction
) -> list[list[LabelRange]]:
    """Scan the label files in parallel, and return the index entries of each."""
    files = map_tasks(partial(_open_label_file, scratch_url, reader_config.spec), sources)
    block_size = max(reader_config.block_size, _MIN_BLOCK_BYTES)
    tasks = [
        (file, start, min(start + block_size, file.source.size))
        for file in files
        for start in range(file.data_start, file.source.size, block_size)
    ]
    ranges_by_file: dict[int, list[LabelRange]] = {source.index: [] for source in sources}
    for (file, _, _), ranges in zip(tasks, map_tasks(_index_block, tasks), strict=True):
        ranges_by_file[file.source.index] += ranges
    return list(ranges_by_file.values())
