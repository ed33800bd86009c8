"""Exact k-nearest-neighbour search by filter and refine, one tile of references at a time.

`top_k_bounds.py` computes a cheap upper bound on every similarity. `top_k_distances.py` measures
only the references whose bound could beat a query's k-th neighbour, in float64 and from that
reference's entries alone. So neither the tiling nor the choice of dense features affects a result.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from nbdask.kernels.arrays import Float64Array, Int64Array, UInt8Array
from nbdask.kernels.csr import get_csr_buffers, replace_values
from nbdask.kernels.strips import STRIP_WIDTH
from nbdask.kernels.top_k_bounds import build_tile_index, compute_upper_bounds, quantize_rows
from nbdask.kernels.top_k_distances import compute_score_coefficients, update_neighbor_heaps

#: The maximum number of references in a tile, chosen so that a query's bounds stay in the cache.
TILE = 1 << 13
#: The number of queries that use a strip while it is in the cache.
_QUERY_BATCH_SIZE = 128


@dataclass(frozen=True)
class TopKSearch:
    """The state of a search. For the cosine metric, queries and references must have unit norm."""

    queries: csr_array
    #: The quantised `queries.data`.
    query_levels: UInt8Array
    #: Shape (features,): the fraction of the queries that has each feature.
    query_frequencies: Float64Array
    #: Whether the metric is cosine distance, and not Euclidean distance.
    is_cosine: bool
    #: Shape (queries, k): a max-heap of each query's nearest references so far, padded with inf.
    distances: Float64Array
    #: Parallel to `distances`: each neighbour's position among all references, padded with -1.
    positions: Int64Array

    @classmethod
    def start(cls, queries: csr_array, k: int, is_cosine: bool) -> TopKSearch:
        """Create a search that has seen no references."""
        query_count, feature_count = queries.shape
        query_levels, _ = quantize_rows(queries)
        queries_per_feature = np.bincount(queries.indices, minlength=feature_count)
        return cls(
            queries=replace_values(queries, queries.data.astype(float, copy=False)),
            query_levels=query_levels,
            query_frequencies=queries_per_feature / max(query_count, 1),
            is_cosine=is_cosine,
            distances=np.full((query_count, k), np.inf),
            positions=np.full((query_count, k), -1),
        )

    def search_tile(self, tile: csr_array, first_position: int) -> None:
        """Update the heaps from at most TILE references, numbered from `first_position`.

        Tiles must come in ascending order of position, so that the earliest reference wins a tie.
        """
        levels, norms = quantize_rows(tile)
        index = build_tile_index(tile, levels, self.query_frequencies)
        reference_buffers = get_csr_buffers(tile, float)
        strip_count = len(index.strips)
        coefficients = compute_score_coefficients(norms, strip_count, self.is_cosine)

        indptr, indices, values = get_csr_buffers(self.queries)
        # The row stride is an odd number of strips: a power of two would cause cache set conflicts.
        upper_bounds = np.empty((_QUERY_BATCH_SIZE, (strip_count | 1) * STRIP_WIDTH), np.uint16)
        strip_maxima = np.empty((_QUERY_BATCH_SIZE, strip_count), np.uint16)
        dense_query = np.zeros(tile.shape[1])
        for start in range(0, len(self.distances), _QUERY_BATCH_SIZE):
            stop = start + _QUERY_BATCH_SIZE
            batch_indptr = indptr[start : stop + 1]
            compute_upper_bounds(
                batch_indptr, indices, self.query_levels, *index, upper_bounds, strip_maxima
            )
            update_neighbor_heaps(
                batch_indptr,
                indices,
                values,
                *reference_buffers,
                coefficients,
                first_position,
                self.is_cosine,
                upper_bounds,
                strip_maxima,
                dense_query,
                self.distances[start:stop],
                self.positions[start:stop],
            )
