"""Infer the layout of triples: which column has the document ids, and whether they start at 0 or 1.

Most files declare neither, and a wrong choice silently trains on the transposed matrix or on
shifted labels. The evidence is the label file: if it has N lines, the document ids must run from 0
to N - 1, or from 1 to N. `resolve_layout` accepts a layout only if that evidence is unambiguous.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from nbdask.errors import InputError
from nbdask.kernels.arrays import BoolArray, Int64Array

_CANDIDATE_ORDERS = ("word,doc,count", "doc,word,count")

#: The longest plausible sequence of documents without triples at either end of the input.
#: More label lines than this after the last document id mean that the labels are for other data.
MAX_EMPTY_DOCUMENTS = 100


@dataclass(frozen=True)
class Layout:
    """The meaning of the numbers in a file of triples."""

    #: The roles "word", "doc" and "count" in column order, separated by commas.
    order: str
    #: The id of the document whose index is 0.
    first_id: int

    def get_column_index(self, role: str) -> int:
        return self.order.split(",").index(role)

    @property
    def document_column(self) -> int:
        """The index of the column of document ids."""
        return self.get_column_index("doc")


@dataclass(frozen=True)
class ColumnStatistics:
    """A summary of one or more consecutive triples. Each array has a value for each column."""

    minimum: Int64Array
    maximum: Int64Array
    #: Whether the column is non-decreasing.
    is_sorted: BoolArray

    @classmethod
    def from_triples(cls, triples: Int64Array) -> ColumnStatistics | None:
        """Summarize `triples`, with shape (3, n). Return None if n is 0."""
        if not triples.size:
            return None
        is_sorted = np.array([(column[1:] >= column[:-1]).all() for column in triples])
        return cls(triples.min(axis=1), triples.max(axis=1), is_sorted)

    def concatenate(self, following: ColumnStatistics) -> ColumnStatistics:
        """Return the statistics of these triples followed by those of `following`."""
        return ColumnStatistics(
            np.minimum(self.minimum, following.minimum),
            np.maximum(self.maximum, following.maximum),
            self.is_sorted & following.is_sorted & (self.maximum <= following.minimum),
        )

    @classmethod
    def merge(cls, statistics: Iterable[ColumnStatistics | None]) -> ColumnStatistics | None:
        """Concatenate `statistics`, which must be in file order."""
        non_empty = [item for item in statistics if item]
        return reduce(cls.concatenate, non_empty) if non_empty else None

    def get_document_bounds(self, layout: Layout) -> tuple[int, int]:
        """Return the smallest and the largest zero-based document index under `layout`."""
        min_id = int(self.minimum[layout.document_column])
        max_id = int(self.maximum[layout.document_column])
        return min_id - layout.first_id, max_id - layout.first_id


def list_candidate_layouts(order: str | None, first_id: int | None) -> list[Layout]:
    """List the layouts that agree with `order` and `first_id`, where None means unknown."""
    orders = (order,) if order else _CANDIDATE_ORDERS
    first_ids = (0, 1) if first_id is None else (first_id,)
    return [Layout(order, first_id) for order in orders for first_id in first_ids]


def is_order_known(candidates: Sequence[Layout]) -> bool:
    """Return whether all `candidates` have the same column order."""
    return len({layout.order for layout in candidates}) == 1


def resolve_layout(
    statistics: ColumnStatistics,
    label_count: int,
    candidates: Sequence[Layout],
    training_layout: Layout | None,
    input_name: str,
) -> Layout:
    """Choose the candidate whose document ids agree with the number of label lines.

    A candidate is an *exact* match if its document indices run from 0 to `label_count - 1`. It is
    a *loose* match if they lie within that range and end at most `MAX_EMPTY_DOCUMENTS` early, as
    when the first or last documents have no triples. The result is, in order of precedence:

    1. `training_layout`, the layout of the model's training data, if it is an exact match.
    2. The only exact match.
    3. The only loose match, but only if the column order is known, since word ids could easily
       be a loose match by chance.

    Raises:
        InputError: No rule applies. The message starts with `input_name`.
    """
    last_index = label_count - 1
    bounds = {layout: statistics.get_document_bounds(layout) for layout in candidates}
    exact_matches = [layout for layout in candidates if bounds[layout] == (0, last_index)]
    if training_layout in exact_matches:
        return training_layout
    if len(exact_matches) == 1:
        return exact_matches[0]
    loose_matches = [
        layout
        for layout, (min_index, max_index) in bounds.items()
        if min_index >= 0 and 0 <= last_index - max_index <= MAX_EMPTY_DOCUMENTS
    ]
    if len(loose_matches) == 1 and is_order_known(candidates):
        return loose_matches[0]

    id_ranges = " and ".join(
        f"{statistics.minimum[column]} to {statistics.maximum[column]} in column {column + 1}"
        for column in sorted({layout.document_column for layout in candidates})
    )
    summary = f"{input_name}: there are {label_count} label lines, and the ids run from {id_ranges}"
    hint = "Say which column is the document, as in --triples word,doc,count --first-id 0."
    if exact_matches:
        raise InputError(f"{summary}, so either column could be the document. {hint}")
    if loose_matches:
        raise InputError(
            f"{summary}, so the labels do not match the documents, unless the first or last "
            f"documents have no triples. Check the label file. If it is right: {hint}"
        )
    raise InputError(
        f"{summary}, so the labels do not match the documents. Give the label file that has one "
        "line for each of these documents."
    )
