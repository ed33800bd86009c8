"""`Block`, a batch of documents as sparse features; its read statistics; and its naming rules."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from nbdask.arrow_buffers import to_arrow_array
from nbdask.errors import InputError

MAX_CLASSES = 100_000

#: In multi-label data every labelled row also has this class, so that its counts are the totals.
ALL_ROWS_CLASS = ""

#: A categorical feature is named COLUMN_DELIMITER + column + COLUMN_DELIMITER + value.
COLUMN_DELIMITER = "\x1f"
#: Separates the values of joint columns in the name of a categorical feature.
VALUE_DELIMITER = "\x1e"
_INTEGER_AS_FLOAT = re.compile(
    rf"(?<![^{COLUMN_DELIMITER}{VALUE_DELIMITER}])(-?[0-9]+)\.0+(?![^{VALUE_DELIMITER}])"
)
_FINAL_FULL_STOP = re.compile(r"(?<=[^.。\s])[.。]$")
_FULL_WIDTH_TO_ASCII = {code_point: code_point - 0xFEE0 for code_point in range(0xFF01, 0xFF5F)}


def normalize_label(value: str) -> str:
    """Return a label or category value in NFC, without a byte order mark or outer whitespace."""
    return unicodedata.normalize("NFC", value.lstrip("\ufeff").strip())


def casefold_name(name: str) -> str:
    """Return the case-insensitive key of a label, category value or column name.

    1.0 is a spelling of 1, as pandas writes integers that way once a column has a null.
    """
    folded = unicodedata.normalize("NFC", name.strip(" \t").casefold())
    return _INTEGER_AS_FLOAT.sub(r"\1", folded) if ".0" in folded else folded


def canonicalize_label(label: str) -> str:
    """Return `casefold_name(label)`, also ignoring full-width forms and a final full stop."""
    return casefold_name(_FINAL_FULL_STOP.sub("", label.translate(_FULL_WIDTH_TO_ASCII)))


def format_feature_name(feature: str | int) -> str:
    """Return a feature's display name: the word, or column=value."""
    name = str(feature)
    if name.startswith(COLUMN_DELIMITER):
        return name[1:].replace(COLUMN_DELIMITER, "=", 1).replace(VALUE_DELIMITER, ",")
    return name


def format_ids(ids: pa.Array) -> pa.Array:
    """Convert ids of any Parquet type to strings, for messages and for kNN's references."""
    if isinstance(ids.type, pa.BaseExtensionType) or pa.types.is_nested(ids.type):
        strings = [None if value is None else str(value) for value in ids.to_pylist()]
    elif "binary" in str(ids.type):
        strings = [None if value is None else value.hex() for value in ids.to_pylist()]
    else:
        return ids.cast(pa.string())
    return pa.array(strings, pa.string())


def check_class_count(class_count: int) -> None:
    """Raise InputError if `class_count` exceeds `MAX_CLASSES`."""
    if class_count > MAX_CLASSES:
        raise InputError(
            f"The labels hold over {MAX_CLASSES:,} classes, which is the limit. Is the label "
            "column really a text or an id? Name the right one with --label."
        )


@dataclass(frozen=True)
class Rejection:
    """An input row that could not be read, with its line number from 1."""

    file: str
    line: int
    reason: str
    text: str = ""

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.reason}"


@dataclass(frozen=True)
class HeaderCandidate:
    """A row that is a header if `min_document_count` other documents all lack its label."""

    file: str
    line: int
    label: str
    text: str
    min_document_count: int


@dataclass(frozen=True)
class ContentDigest:
    """The digest and the length of a file's text, once decompressed."""

    digest: str
    size: int


@dataclass(frozen=True)
class ReadStatistics:
    """What readers observed besides the documents. It is validated once all blocks' are merged."""

    rejections: tuple[Rejection, ...] = ()
    #: Empty cells in columns of categories and numbers.
    empty_cell_count: int = 0
    #: Training rows that were skipped for having no label.
    unlabelled_count: int = 0
    header_candidates: tuple[HeaderCandidate, ...] = ()
    #: The tasks' evidence on the assumptions of a plan, which `Plan.verify` checks.
    plan_observations: Counter[Any] = field(default_factory=Counter)
    #: (name, row count) of the files that the blocks were written to.
    written_files: tuple[tuple[str, int], ...] = ()
    #: Titles, repeated headers, rows of bare separators and totals rows.
    skipped_line_count: int = 0
    #: The indices of the files that gave the label -1, and of those that gave any other.
    files_with_minus_one: frozenset[int] = frozenset()
    files_with_classes: frozenset[int] = frozenset()
    #: By canonical URL, for the compressed training files that were read to their end.
    contents: tuple[tuple[str, ContentDigest], ...] = ()
    #: By (file index, whether labelled), the rows that were counted.
    row_counts: Counter[tuple[int, bool]] = field(default_factory=Counter)
    #: For each block with numeric columns: (file index, class) groups, and their moments.
    moments: tuple[tuple[list[tuple[int, str]], Any], ...] = ()
    #: Whether some file has no column names, so that the order label, text was assumed.
    has_assumed_columns: bool = False

    @property
    def labelled_files(self) -> frozenset[int]:
        return self.files_with_minus_one | self.files_with_classes

    @classmethod
    def merge(cls, parts: Iterable[ReadStatistics]) -> ReadStatistics:
        """Combine the statistics of `parts`, keeping the order of their sequences."""
        parts = list(parts)
        plan_observations: Counter[Any] = Counter()
        row_counts: Counter[tuple[int, bool]] = Counter()
        for part in parts:
            plan_observations.update(part.plan_observations)
            row_counts.update(part.row_counts)
        return cls(
            rejections=tuple(row for part in parts for row in part.rejections),
            empty_cell_count=sum(part.empty_cell_count for part in parts),
            unlabelled_count=sum(part.unlabelled_count for part in parts),
            header_candidates=tuple(row for part in parts for row in part.header_candidates),
            plan_observations=plan_observations,
            written_files=tuple(file for part in parts for file in part.written_files),
            skipped_line_count=sum(part.skipped_line_count for part in parts),
            files_with_minus_one=frozenset().union(*(part.files_with_minus_one for part in parts)),
            files_with_classes=frozenset().union(*(part.files_with_classes for part in parts)),
            contents=tuple(pair for part in parts for pair in part.contents),
            row_counts=row_counts,
            moments=tuple(pair for part in parts for pair in part.moments),
            has_assumed_columns=any(part.has_assumed_columns for part in parts),
        )


def check_rejection_limit(
    rejections: tuple[Rejection, ...], max_rejected: int, previous_count: int = 0
) -> None:
    """Raise InputError for the first of `rejections` that brings the total past `max_rejected`."""
    if previous_count + len(rejections) > max_rejected:
        message = str(rejections[max_rejected - previous_count])
        if max_rejected:
            message += (
                f" That makes more than the {max_rejected:,} bad rows that --max-rejected allows."
            )
        raise InputError(message)


@dataclass(frozen=True)
class Block:
    """Whole documents as the rows of a sparse matrix. A block may have no rows.

    To add a per-row field, declare it here as a NumPy array, an Arrow table or None. `take` and
    `concatenate` treat every field that `_NON_ROW_FIELDS` does not list as one.
    """

    #: (rows, features) values. A row's columns are distinct, and not sorted.
    matrix: csr_array
    #: The block's own distinct feature names: strings, or the int64 word ids of triples.
    features: pa.Array
    #: (rows, classes) ones; the row of an unlabelled document is empty.
    labels: csr_array
    classes: tuple[str, ...]
    #: Each record's number over all inputs, if the corpus was planned with numbers.
    numbers: NDArray[np.int64]
    #: The index of each record's input file.
    files: NDArray[np.int32]
    #: The id, then the columns that predictions keep.
    passed: pa.Table
    #: (rows, numeric columns), with NaN for an empty cell.
    numeric: NDArray[np.float64]
    #: The index of the block's partition in the corpus.
    part: int = 0
    notes: ReadStatistics = field(default_factory=ReadStatistics)

    @classmethod
    def from_matrix(
        cls, matrix: csr_array, features: pa.Array, labels: csr_array, classes: tuple[str, ...]
    ) -> Block:
        """Make a block of rows that come from no file, numbered from 0."""
        row_count = matrix.shape[0]
        record_numbers = np.arange(row_count)
        return cls(
            matrix,
            features,
            labels,
            classes,
            numbers=record_numbers,
            files=np.zeros(row_count, np.int32),
            passed=pa.table({"id": to_arrow_array(record_numbers)}),
            numeric=np.empty((row_count, 0)),
        )

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def labelled(self) -> NDArray[np.bool_]:
        """Whether each row has a label."""
        return np.diff(self.labels.indptr) > 0

    def take(self, rows: NDArray[np.int64]) -> Block:
        """Return the rows at the indices `rows`, with all features, classes and statistics."""
        row_fields = {
            name: _take_rows(getattr(self, name), rows) for name in _list_row_fields(self)
        }
        return replace(self, matrix=self.matrix[rows], labels=self.labels[rows], **row_fields)

    @staticmethod
    def concatenate(blocks: Sequence[Block]) -> Block:
        """Return the rows of one or more `blocks`, in order.

        Features and classes are united by exact name, in order of first appearance. The read
        statistics are merged, and `part` is that of the first block.
        """
        matrix, features = _stack_by_column_name(
            [block.matrix for block in blocks], [block.features for block in blocks]
        )
        labels, classes = _stack_by_column_name(
            [block.labels for block in blocks],
            [pa.array(block.classes, pa.large_string()) for block in blocks],
        )
        row_fields = {
            name: _concatenate_rows([getattr(block, name) for block in blocks])
            for name in _list_row_fields(blocks[0])
        }
        return replace(
            blocks[0],
            matrix=matrix,
            features=features,
            labels=labels,
            classes=tuple(classes.to_pylist()),
            notes=ReadStatistics.merge(block.notes for block in blocks),
            **row_fields,
        )

    def drop_unused_features(self) -> Block:
        """Return the block without the features that no row has."""
        is_used = np.zeros(len(self.features), bool)
        is_used.put(self.matrix.indices, True)
        used_columns = np.flatnonzero(is_used)
        new_columns = np.empty(len(is_used), self.matrix.indices.dtype)
        new_columns[used_columns] = np.arange(len(used_columns))
        matrix = _renumber_columns(self.matrix, new_columns, len(used_columns))
        return replace(self, matrix=matrix, features=self.features.take(used_columns))

    def slice_rows(self, start: int, stop: int) -> Block:
        """Return the rows [start, stop); `self` if that is all of them."""
        return self if (start, stop) == (0, len(self)) else self.take(np.arange(start, stop))


#: The matrices with their column names, and the fields that describe a block as a whole.
_NON_ROW_FIELDS = frozenset({"matrix", "features", "labels", "classes", "part", "notes"})


def _list_row_fields(block: Block) -> list[str]:
    names = (definition.name for definition in fields(block))
    return [
        name for name in names if name not in _NON_ROW_FIELDS and getattr(block, name) is not None
    ]


def _take_rows(values: Any, rows: NDArray[np.int64]) -> Any:
    return values[rows] if isinstance(values, np.ndarray) else values.take(rows)


def _concatenate_rows(parts: list[Any]) -> Any:
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else pa.concat_tables(parts)


def _renumber_columns(matrix: csr_array, new_columns: NDArray[Any], column_count: int) -> csr_array:
    """Move each column `j` of `matrix` to `new_columns[j]`, keeping the order of the entries."""
    arrays = (matrix.data, new_columns.take(matrix.indices), matrix.indptr)
    return csr_array(arrays, shape=(matrix.shape[0], column_count))


def _stack_by_column_name(
    matrices: Sequence[csr_array], column_names: Sequence[pa.Array]
) -> tuple[csr_array, pa.Array]:
    """Stack `matrices` vertically over the union of their `column_names`, and return that too."""
    encoded_names = pa.concat_arrays(column_names).dictionary_encode()
    boundaries = np.cumsum([len(names) for names in column_names[:-1]], dtype=np.int64)
    column_maps = np.split(encoded_names.indices.to_numpy(), boundaries)
    aligned_matrices = [
        _renumber_columns(matrix, new_columns, len(encoded_names.dictionary))
        for matrix, new_columns in zip(matrices, column_maps, strict=True)
    ]
    return vstack(aligned_matrices, format="csr"), encoded_names.dictionary
