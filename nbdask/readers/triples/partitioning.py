"""Resolve the layout of one `SharedNumbering`, and divide it into partitions of whole documents.

Most files are sorted by document, and can be planned without being read. So there are two plans:

1. The optimistic plan assumes sorted input. The first and last triple of each file then give the
   range of document ids, which resolves the layout, and a few kilobytes after each split point give
   the next document boundary. Each task checks the assumption as it reads. If `verify_plan` finds
   that it was false, the job starts again with the second plan.
2. The exact plan scans all triples for the true range and order of each column. Input that is
   sorted is split in the same way, and any other is shuffled through scratch files.

The exact plan is also used at once if the sampled triples are out of order or fit no layout, so a
layout error is always based on all of the data.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from nbdask.errors import InputError
from nbdask.readers.planning import MapFunction
from nbdask.readers.triples.files import ByteRange, TriplesFile, read_byte_ranges
from nbdask.readers.triples.layout import (
    MAX_EMPTY_DOCUMENTS,
    ColumnStatistics,
    Layout,
    is_order_known,
    resolve_layout,
)
from nbdask.readers.triples.partition import TriplesPartition
from nbdask.readers.triples.shared_numbering import FileOffset, SharedNumbering, summarize_endpoints
from nbdask.readers.triples.shuffle import spill_buckets
from nbdask.readers.triples.unlabelled import check_columns_not_swapped

#: Unlabelled input may have this many more documents than bytes, as empty ones take no space.
_MAX_EXCESS_DOCUMENTS = 10**6
#: Stands for a document id where the ids decrease. It is below every valid id.
_UNSORTED = -1


class _DocumentStart(NamedTuple):
    """The offset in a file of the first triple of a document."""

    offset: int
    document_id: int


def _find_next_document(column: int, task: tuple[TriplesFile, int]) -> _DocumentStart | None:
    """Find the first change of the id in `column` after a (file, offset); None if there is none."""
    file, offset = task
    window_size = 4096
    while True:
        stop = min(offset + window_size, file.source.size)
        ids = file.read_valid_triples(offset, stop)[column]
        if (ids[1:] < ids[:-1]).any():
            return _DocumentStart(offset, _UNSORTED)
        if len(ids) and ids[-1] > ids[0]:
            triple_index = int((ids > ids[0]).argmax())
            chunk = file.read_chunk(offset, stop)
            line_offset = chunk.offset + file.find_line_offset(chunk, triple_index)
            return _DocumentStart(line_offset, int(ids[triple_index]))
        if stop == file.source.size:
            return None
        window_size *= 4


def _partition_sorted(
    numbering: SharedNumbering, layout: Layout, document_count: int, map_tasks: MapFunction
) -> list[TriplesPartition] | None:
    """Split at a document boundary after each block; None if the ids there do not increase."""
    data_start, *points = numbering.list_split_points(numbering.reader_config.block_size)
    tasks = [(numbering.files[point.file_index], point.offset) for point in points]
    document_starts = map_tasks(partial(_find_next_document, layout.document_column), tasks)
    # Several points in one long document lead to the same boundary, which the dict deduplicates.
    document_index_by_boundary = {data_start: 0}
    for point, document_start in zip(points, document_starts, strict=True):
        if document_start:
            boundary = FileOffset(point.file_index, document_start.offset)
            document_index_by_boundary[boundary] = document_start.document_id - layout.first_id
    boundaries = sorted(document_index_by_boundary)
    start_indices = [document_index_by_boundary[boundary] for boundary in boundaries]
    document_ranges = list(pairwise([*start_indices, document_count]))
    if any(start >= stop for start, stop in document_ranges):
        return None
    ranges_by_partition = numbering.split_at_points(boundaries)
    return [
        numbering.create_partition(layout, start, stop, document_count, byte_ranges=byte_ranges)
        for (start, stop), byte_ranges in zip(document_ranges, ranges_by_partition, strict=True)
    ]


def _partition_by_shuffle(
    numbering: SharedNumbering, layout: Layout, document_count: int, map_tasks: MapFunction
) -> list[TriplesPartition]:
    """Spill all triples in buckets of consecutive documents, and make each bucket a partition."""
    reader_config = numbering.reader_config
    block_count = len(numbering.list_split_points(reader_config.block_size))
    documents_per_bucket = -(-document_count // block_count)
    spill = partial(
        spill_buckets,
        numbering.scratch_url,
        layout,
        documents_per_bucket,
        reader_config.max_rejected,
    )
    results = map_tasks(spill, numbering.split_for_scan())
    all_rejections = tuple(rejection for _, rejections in results for rejection in rejections)
    return [
        numbering.create_partition(
            layout,
            start,
            min(start + documents_per_bucket, document_count),
            document_count,
            segments=tuple(segments[bucket] for segments, _ in results if bucket in segments),
            rejections=all_rejections if bucket == 0 else (),
        )
        for bucket, start in enumerate(range(0, document_count, documents_per_bucket))
    ]


def _resolve_documents(
    numbering: SharedNumbering, statistics: ColumnStatistics
) -> tuple[Layout, int]:
    """Return the layout and the number of documents, which labels give if there are any."""
    candidates = numbering.candidate_layouts
    if labels := numbering.labels:
        layout = resolve_layout(
            statistics, labels.row_count, candidates, numbering.training_layout, str(numbering)
        )
        return layout, labels.row_count
    if len(candidates) > 1:
        raise InputError(
            f"{numbering}: without labels, give the layout with --triples and --first-id."
        )
    layout = candidates[0]
    min_index, _ = statistics.get_document_bounds(layout)
    if min_index > MAX_EMPTY_DOCUMENTS:
        # This is a later part of a larger corpus, and not so many empty documents.
        layout = replace(layout, first_id=layout.first_id + min_index)
    min_index, max_index = statistics.get_document_bounds(layout)
    if min_index < 0 or max_index > numbering.byte_count + _MAX_EXCESS_DOCUMENTS:
        raise InputError(
            f"{numbering}: read as {layout.order} from id {layout.first_id}, the documents "
            f"would run from {min_index + layout.first_id} to {max_index + layout.first_id}. "
            "Give the right layout with --triples and --first-id."
        )
    return layout, max_index + 1


def _plan_optimistically(
    numbering: SharedNumbering, map_tasks: MapFunction
) -> list[TriplesPartition] | None:
    """Plan from samples, or return None if they contradict the assumption of sorted input."""
    statistics = ColumnStatistics.merge(map_tasks(summarize_endpoints, numbering.files))
    if not statistics:
        return None
    try:
        layout, document_count = _resolve_documents(numbering, statistics)
    except InputError:
        return None
    if not statistics.is_sorted[layout.document_column]:
        return None
    partitions = _partition_sorted(numbering, layout, document_count, map_tasks)
    if partitions is None or is_order_known(numbering.candidate_layouts):
        return partitions
    return [replace(partition, is_order_guessed=True) for partition in partitions]


def _summarize_ranges(
    max_rejected: int, byte_ranges: Sequence[ByteRange]
) -> ColumnStatistics | None:
    triples, _ = read_byte_ranges(byte_ranges, max_rejected)
    return ColumnStatistics.from_triples(triples)


def _plan_exactly(numbering: SharedNumbering, map_tasks: MapFunction) -> list[TriplesPartition]:
    """Plan from a scan of all triples."""
    summarize = partial(_summarize_ranges, numbering.reader_config.max_rejected)
    statistics = ColumnStatistics.merge(map_tasks(summarize, numbering.split_for_scan()))
    if not statistics:
        raise InputError(f"{numbering.files[0].source} holds no triples. Check the file.")
    layout, document_count = _resolve_documents(numbering, statistics)
    if not numbering.labels:
        check_columns_not_swapped(numbering, layout, statistics, map_tasks)
    partitions = None
    if statistics.is_sorted[layout.document_column]:
        partitions = _partition_sorted(numbering, layout, document_count, map_tasks)
    return partitions or _partition_by_shuffle(numbering, layout, document_count, map_tasks)


def create_partitions(
    numbering: SharedNumbering, assume_sorted: bool, map_tasks: MapFunction
) -> list[TriplesPartition]:
    """Return at least one partition, trying the optimistic plan first if `assume_sorted`."""
    if assume_sorted and (partitions := _plan_optimistically(numbering, map_tasks)):
        return partitions
    return _plan_exactly(numbering, map_tasks)
