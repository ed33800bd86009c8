"""A partition of triples: consecutive whole documents, from sorted files or from a shuffle."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from nbdask.block import ALL_ROWS_CLASS, Block, ReadStatistics, Rejection
from nbdask.errors import InputError
from nbdask.kernels.aggregation import count_tokens
from nbdask.kernels.arrays import Array, Int64Array
from nbdask.kernels.csr import make_indicator_matrix
from nbdask.kernels.lexicon import factorize
from nbdask.kernels.triples import sort_triples
from nbdask.readers.copying import write_rows
from nbdask.readers.planning import ReaderConfig, ReplanError
from nbdask.readers.sources import Source
from nbdask.readers.triples.files import ByteRange, read_byte_ranges
from nbdask.readers.triples.label_files import LabelIndex
from nbdask.readers.triples.layout import Layout
from nbdask.readers.triples.shuffle import SpillSegment

#: Keeps sums of counts far from int64 overflow.
_MAX_COUNT = 10**12

# What a task can observe about an optimistic plan. A key of `ReadStatistics.plan_observations` is
# one of these with the `document_offset` that identifies the partition's files.
#: Document ids are out of order, or a count is so large that it must be an id.
_PLAN_CONTRADICTED = "contradicted"
#: The partition's largest word id is a possible id for the last document.
_WORD_IDS_MATCH_LABELS = "match"
#: A word id is too large to be a document id.
_WORD_IDS_EXCEED_LABELS = "exceed"


def verify_plan(read_statistics: ReadStatistics) -> None:
    """Raise `ReplanError` if the merged observations of all tasks invalidate an optimistic plan.

    Besides a contradiction, that is the case if the largest word id of all matches the number of
    labels, because the supposed word column could then be the document column.
    """
    # Unary plus drops the keys whose count is 0.
    observations = +read_statistics.plan_observations
    for observation, document_offset in observations:
        is_order_ambiguous = (
            observation == _WORD_IDS_MATCH_LABELS
            and not observations[_WORD_IDS_EXCEED_LABELS, document_offset]
        )
        if observation == _PLAN_CONTRADICTED or is_order_ambiguous:
            raise ReplanError


def _build_count_matrix(
    word_ids: Int64Array, counts: Int64Array, indptr: Int64Array
) -> tuple[Array, pa.Array]:
    """Return the sparse (documents, distinct words) matrix, and the word id of each column."""
    max_word_id = int(word_ids.max(initial=0))
    if max_word_id <= len(word_ids):
        # Small ids need no hash table: they are their own codes, and unused ones are dropped.
        is_used = np.zeros(max_word_id + 1, bool)
        is_used[word_ids] = True
        features = pa.array(np.flatnonzero(is_used))
        return count_tokens(word_ids.astype(np.int32), indptr, is_used, counts), features
    features, (codes,) = factorize([pa.array(word_ids)])
    return count_tokens(codes, indptr, np.ones(len(features), bool), counts), features


@dataclass(frozen=True)
class TriplesPartition:
    """The documents with zero-based indices in [start, stop) of one `SharedNumbering`."""

    reader_config: ReaderConfig
    layout: Layout
    start: int
    stop: int
    #: The number of documents in all partitions of the numbering.
    total_document_count: int
    #: The labels of this partition's documents.
    labels: LabelIndex | None
    #: The first file of the numbering, to which all its documents are attributed.
    source: Source
    #: Where the triples are, if the input is sorted by document.
    byte_ranges: tuple[ByteRange, ...] = ()
    #: Where the triples are, if the input was shuffled.
    segments: tuple[SpillSegment, ...] = ()
    #: Lines that the shuffle rejected, which this partition reports.
    rejections: tuple[Rejection, ...] = ()
    #: Whether the column order was inferred from a sample, so that the word ids must confirm it.
    is_order_guessed: bool = False
    #: The number of documents in earlier files that have their own numbering.
    document_offset: int = 0
    #: The index of this partition in the plan.
    index: int = 0

    def _read_sorted_triples(self) -> tuple[Int64Array, Int64Array, ReadStatistics]:
        """Return the (3, n) triples sorted by document, their CSR `indptr`, and statistics."""
        column = self.layout.document_column
        start_id = self.start + self.layout.first_id
        stop_id = self.stop + self.layout.first_id
        if self.segments:
            triples = np.concatenate([segment.read_triples() for segment in self.segments])
            row_indices = triples[:, column] - start_id
            triples, indptr = sort_triples(triples, row_indices, stop_id - start_id, triples.dtype)
            return triples.T.astype(np.int64, "C"), indptr, ReadStatistics(self.rejections)

        triples, rejections = read_byte_ranges(self.byte_ranges, self.reader_config.max_rejected)
        read_statistics = ReadStatistics(self.rejections + rejections)
        ids = triples[column]
        if len(ids) and (ids[0] < start_id or ids[-1] >= stop_id or (ids[1:] < ids[:-1]).any()):
            # The input is not sorted after all. The job will be planned again, so drop the data.
            read_statistics.plan_observations[_PLAN_CONTRADICTED, self.document_offset] = 1
            triples = triples[:, :0]
        indptr = np.searchsorted(triples[column], np.arange(start_id, stop_id + 1))
        return triples, indptr, read_statistics

    def _record_order_evidence(
        self, read_statistics: ReadStatistics, max_word_id: int, max_count: int
    ) -> None:
        """Add the observations with which `verify_plan` checks a guessed column order."""
        # The last document id would be the document count, or one less.
        matches_labels = 0 <= self.total_document_count - max_word_id <= 1
        exceeds_labels = max_word_id > self.total_document_count
        observations = read_statistics.plan_observations
        observations[_WORD_IDS_MATCH_LABELS, self.document_offset] = int(matches_labels)
        observations[_WORD_IDS_EXCEED_LABELS, self.document_offset] = int(exceeds_labels)
        observations[_PLAN_CONTRADICTED, self.document_offset] += int(max_count > _MAX_COUNT)

    def _read_labels(self) -> tuple[csr_array, tuple[str, ...]]:
        """Return the indicator matrix and the class names, of which unlabelled input has none."""
        row_count = self.stop - self.start
        if self.labels and row_count:
            return self.labels.read_labels(self.reader_config.spec)
        return make_indicator_matrix(np.empty(0, int), np.zeros(row_count + 1, int), 0), ()

    def read_blocks(self) -> Iterator[Block]:
        """Yield the partition as a single block."""
        triples, indptr, read_statistics = self._read_sorted_triples()
        word_ids = triples[self.layout.get_column_index("word")]
        counts = triples[self.layout.get_column_index("count")]
        max_count = counts.max(initial=0)
        if max_count > _MAX_COUNT and not self.is_order_guessed:
            raise InputError(
                f"{self.source}: the count {max_count} is above the limit of 10^12. "
                "If it is an id, give the order of the columns with --triples."
            )
        matrix, features = _build_count_matrix(word_ids, counts, indptr)
        if self.is_order_guessed:
            # For a partition without words, -2 cannot match any document count.
            max_word_id = features.to_numpy().max(initial=-2)
            self._record_order_evidence(read_statistics, max_word_id, max_count)

        labels, classes = self._read_labels()
        document_indices = np.arange(self.start, self.stop)
        yield Block(
            matrix,
            features,
            labels,
            classes,
            self.document_offset + document_indices,
            np.full(len(document_indices), self.source.index, np.int32),
            pa.table({"id": document_indices + self.layout.first_id}),
            np.empty((len(document_indices), 0)),
            self.index,
            read_statistics,
        )

    def estimate_features_per_byte(self) -> float:
        """Return 0, as word ids are few enough for one shard."""
        return 0.0

    def copy_records(self, record_numbers: Int64Array, prefix: str, keep_empty: bool) -> list[str]:
        """Write the selected documents as Parquet, with one row for each document."""
        if not (len(record_numbers) or keep_empty):
            return []
        (block,) = self.read_blocks()
        matrix = block.matrix
        labels = block.labels[:, 1 if ALL_ROWS_CLASS in block.classes else 0 :]
        classes = pa.array([name for name in block.classes if name != ALL_ROWS_CLASS], pa.string())
        columns = {
            "id": block.passed["id"],
            "labels": pa.ListArray.from_arrays(labels.indptr, classes.take(labels.indices)),
            "words": pa.ListArray.from_arrays(matrix.indptr, block.features.take(matrix.indices)),
            "counts": pa.ListArray.from_arrays(matrix.indptr, matrix.data),
        }
        row_indices = record_numbers - self.document_offset - self.start
        return [write_rows(f"{prefix}.parquet", [pa.table(columns)], row_indices)]
