"""Heuristic checks on triples without labels.

No label count can confirm a layout then, so the layout of the model's training data is assumed.
These functions look for evidence against that assumption.
"""

from collections.abc import Sequence

import numpy as np

from nbdask.errors import InputError
from nbdask.kernels.arrays import Int64Array
from nbdask.readers.planning import MapFunction
from nbdask.readers.triples.files import ByteRange
from nbdask.readers.triples.layout import ColumnStatistics, Layout
from nbdask.readers.triples.shared_numbering import SharedNumbering, summarize_endpoints


def _find_distinct_values(byte_ranges: Sequence[ByteRange]) -> list[Int64Array]:
    """Return the distinct values of each of the three columns."""
    arrays = [file.read_valid_triples(start, stop) for file, start, stop in byte_ranges]
    return [np.unique(column) for column in np.concatenate(arrays, axis=1)]


def _count_distinct_values(numbering: SharedNumbering, map_tasks: MapFunction) -> list[int]:
    """Scan all triples, and count the distinct values of each of the three columns."""
    values_by_task = map_tasks(_find_distinct_values, numbering.split_for_scan())
    return [len(np.unique(np.concatenate(arrays))) for arrays in zip(*values_by_task, strict=True)]


def check_columns_not_swapped(
    numbering: SharedNumbering, layout: Layout, statistics: ColumnStatistics, map_tasks: MapFunction
) -> None:
    """Raise `InputError` if the word column looks more like document ids than the document column.

    The check applies only if the order is assumed from the model, and the document column is not
    sorted. There are two signs of swapped columns:

    - The training data was sorted by document, but this input is sorted by word.
    - The word ids have no gaps, while over a quarter of the document ids are unused.
    """
    metadata = numbering.training_metadata
    word_column = layout.get_column_index("word")
    if not metadata or metadata.get("stated") or numbering.files[0].order:
        return
    if statistics.is_sorted[layout.document_column]:
        return
    is_swapped = metadata["grouped"] and statistics.is_sorted[word_column]
    if not is_swapped:
        distinct_counts = _count_distinct_values(numbering, map_tasks)
        _, max_document_index = statistics.get_document_bounds(layout)
        are_words_dense = distinct_counts[word_column] >= statistics.maximum[word_column]
        are_documents_sparse = 4 * distinct_counts[layout.document_column] < 3 * max_document_index
        is_swapped = are_words_dense and are_documents_sparse
    if is_swapped:
        raise InputError(
            f"{numbering}: the model was trained on {layout.order}, but here column "
            f"{word_column + 1} looks like the document. Say which it is with --triples."
        )


def has_separate_numberings(numbering: SharedNumbering, map_tasks: MapFunction) -> bool:
    """Return whether each of the files numbers its own documents from the first id.

    Files that all start at the first id are ambiguous, as they may also hold different words of
    the same documents. They are separate if the model's training files were. Otherwise `--triples`
    declares that they are shared, and without that option this raises `InputError`.
    """
    layout = numbering.candidate_layouts[0]
    summaries = [summary for summary in map_tasks(summarize_endpoints, numbering.files) if summary]
    all_start_at_first_id = all(
        summary.get_document_bounds(layout)[0] == 0 and summary.is_sorted[layout.document_column]
        for summary in summaries
    )
    metadata = numbering.training_metadata
    if len(summaries) < 2 or not all_start_at_first_id or not metadata:
        return False
    if not (metadata["separate"] or metadata.get("stated")):
        raise InputError(
            f"{numbering.files[0].source} and {numbering.files[1].source} both start at the first "
            "document. If they hold different documents, predict them in separate runs; if they "
            f"hold parts of the same ones, give --triples {layout.order}."
        )
    return bool(metadata["separate"])
