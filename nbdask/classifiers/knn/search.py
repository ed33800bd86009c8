"""Exact neighbour search over tiles of references, and merging of the results."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from nbdask.arrow_buffers import to_arrow_array
from nbdask.classifiers.scorer import SearchResult
from nbdask.features.vocabulary import normalize_rows
from nbdask.kernels.aggregation import build_membership_matrix
from nbdask.kernels.arrays import Array, Float64Array, Int64Array
from nbdask.kernels.csr import make_csr, repeat_per_nonzero, slice_csr_rows, vstack_csr
from nbdask.kernels.rows import find_duplicate_rows
from nbdask.kernels.top_k import TILE, TopKSearch


@dataclass(frozen=True)
class References:
    """Training rows, encoded with the model's features and classes."""

    #: Shape (rows, features).
    matrix: csr_array
    #: Shape (rows, classes).
    labels: csr_array
    ids: pa.Array

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, row_indices: Array) -> References:
        """Return the rows at `row_indices`."""
        return References(
            self.matrix[row_indices],
            self.labels[row_indices],
            self.ids.take(to_arrow_array(row_indices)),
        )

    def slice_rows(self, start: int, stop: int) -> References:
        """Return the rows `start:stop`."""
        matrix = slice_csr_rows(self.matrix, start, stop)
        labels = slice_csr_rows(self.labels, start, stop)
        return References(matrix, labels, self.ids[start:stop])

    @classmethod
    def concatenate(cls, batches: Sequence[References]) -> References:
        """Stack the rows of `batches`."""
        if len(batches) == 1:
            return batches[0]
        matrix = vstack_csr([batch.matrix for batch in batches])
        labels = vstack_csr([batch.labels for batch in batches])
        return cls(matrix, labels, pa.concat_arrays([batch.ids for batch in batches]))


@dataclass(frozen=True)
class NeighborLists(SearchResult):
    """Each query's neighbours, sorted by distance and then by training input order."""

    #: Shape (queries, k).
    distances: Float64Array
    #: Shape (queries, k): row indices into `labels` and `ids`, which are in training input order.
    rows: Int64Array
    labels: csr_array
    ids: pa.Array

    @classmethod
    def from_candidates(
        cls,
        distances: Float64Array,
        row_indices: Int64Array,
        labels: csr_array,
        ids: pa.Array,
        k: int,
    ) -> NeighborLists:
        """Keep each query's `k` nearest candidates, and only the labels and ids that they use.

        `distances` and `row_indices` have shape (queries, candidates). Padding is infinitely far.
        """
        order = np.lexsort((row_indices, distances))[:, :k]
        order = order[:, : int(np.isfinite(distances).sum(axis=1).min(initial=k))]
        distances = np.take_along_axis(distances, order, 1)
        row_indices = np.take_along_axis(row_indices, order, 1)
        is_used = np.zeros(len(ids), bool)
        is_used[row_indices] = True
        used_indices = np.flatnonzero(is_used)
        compact_indices = (np.cumsum(is_used) - 1)[row_indices]
        return cls(
            distances, compact_indices, labels[used_indices], ids.take(to_arrow_array(used_indices))
        )

    def select_queries(self, indices: slice | Int64Array) -> NeighborLists:
        """Return the lists of the queries at `indices`."""
        return NeighborLists(self.distances[indices], self.rows[indices], self.labels, self.ids)

    def to_arrow(self) -> pa.Array:
        """Convert to a list of (id, distance) structs for each query."""
        columns = [
            self.ids.take(to_arrow_array(self.rows.ravel())),
            to_arrow_array(self.distances.ravel()),
        ]
        offsets = np.arange(len(self.rows) + 1, dtype=np.int32) * self.rows.shape[1]
        return pa.ListArray.from_arrays(
            to_arrow_array(offsets), pa.StructArray.from_arrays(columns, ["id", "distance"])
        )


def merge_neighbor_lists(results: Sequence[NeighborLists], k: int) -> NeighborLists:
    """Merge the `results` of the same queries over consecutive ranges of the references."""
    offsets = np.cumsum([0, *(len(result.ids) for result in results)])
    return NeighborLists.from_candidates(
        np.hstack([result.distances for result in results]),
        np.hstack([result.rows + offset for result, offset in zip(results, offsets, strict=False)]),
        vstack_csr([result.labels for result in results]),
        pa.concat_arrays([result.ids for result in results]),
        k,
    )


def _limit_duplicates(references: References, k: int) -> References:
    """Keep the first `k` of each set of equal rows, as no later one can be a neighbour."""
    first_occurrences = find_duplicate_rows(references.matrix)
    if np.bincount(first_occurrences).max(initial=0) <= k:
        return references
    groups = build_membership_matrix(first_occurrences, len(references))
    rank_in_group = np.arange(len(references)) - repeat_per_nonzero(groups, groups.indptr[:-1])
    return references.take(np.sort(groups.indices[rank_in_group < k]))


def _iterate_tiles(batches: Iterable[References]) -> Iterator[References]:
    """Regroup `batches` into tiles of `TILE / 2` to `TILE` rows. The last may be smaller."""
    pending: list[References] = []
    for batch in batches:
        pending.append(batch)
        row_count = sum(map(len, pending))
        if 2 * row_count >= TILE:
            combined = References.concatenate(pending)
            pending = []
            tile_count = math.ceil(row_count / TILE)
            boundaries = np.linspace(0, row_count, tile_count + 1).astype(int).tolist()
            yield from (combined.slice_rows(start, stop) for start, stop in pairwise(boundaries))
    if pending:
        yield References.concatenate(pending)


def search_references(
    queries: csr_array, batches: Iterable[References], k: int, metric: str
) -> NeighborLists:
    """Find each query's exact `k` nearest references, holding one tile of `batches` at a time."""
    is_cosine = metric == "cosine"
    unique_indices, inverse = np.unique(find_duplicate_rows(queries), return_inverse=True)
    if len(unique_indices) < len(inverse):
        queries = queries[unique_indices]
    # All features that no query has map to column 0, so no array grows with the vocabulary.
    is_queried = np.zeros(queries.shape[1], bool)
    is_queried[queries.indices] = True
    column_count = int(is_queried.sum()) + 1
    column_map = np.where(is_queried, np.cumsum(is_queried), 0).astype(np.int32)

    def compact_columns(matrix: csr_array) -> csr_array:
        values = (normalize_rows(matrix) if is_cosine else matrix).data
        return make_csr(values, column_map.take(matrix.indices), matrix.indptr, column_count)

    search = TopKSearch.start(compact_columns(queries), k, is_cosine)
    tile_start = 0
    # The references that were among some query's nearest when their tile was searched.
    positions = []
    labels = []
    ids = []
    with np.errstate(over="ignore", invalid="ignore"):
        for tile in _iterate_tiles(_limit_duplicates(batch, k) for batch in batches):
            search.search_tile(compact_columns(tile.matrix), tile_start)
            hits = search.positions[search.positions >= tile_start] - tile_start
            hit_indices = np.flatnonzero(np.bincount(hits))
            positions.append(hit_indices + tile_start)
            labels.append(tile.labels[hit_indices])
            ids.append(tile.ids.take(to_arrow_array(hit_indices)))
            tile_start += len(tile)
    row_indices = np.searchsorted(np.concatenate(positions), search.positions)
    neighbors = NeighborLists.from_candidates(
        search.distances, row_indices, vstack_csr(labels), pa.concat_arrays(ids), k
    )
    return neighbors.select_queries(inverse)
