"""Rows that are already vectorised: each is a map from word ids to float weights."""

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from nbdask.kernels.arrays import Float64Array, Int64Array
from nbdask.kernels.csr import make_csr
from nbdask.kernels.lexicon import factorize

MAX_WEIGHT = 10**12


def build_map_array(indptr: Int64Array, ids: Int64Array, weights: Float64Array) -> pa.Array:
    """Convert the arrays of a CSR matrix to an Arrow array with a map for each row."""
    return pa.MapArray.from_arrays(indptr.astype(np.int32), pa.array(ids), pa.array(weights))


def find_invalid_weights(indptr: Int64Array, weights: Float64Array, signed: bool) -> dict[int, str]:
    """Return, by ascending row index, the error for the row's first weight that is out of range."""
    min_weight = -MAX_WEIGHT if signed else 0
    if min_weight <= weights.min(initial=0) and weights.max(initial=0) <= MAX_WEIGHT:
        return {}
    invalid_entries = np.flatnonzero(~((min_weight <= weights) & (weights <= MAX_WEIGHT)))
    rows, first_indices = np.unique(
        np.searchsorted(indptr, invalid_entries, "right") - 1, return_index=True
    )
    return {
        row: f"the weight {weight:g} is negative, which only --classifier linear allows."
        if -MAX_WEIGHT <= weight < 0
        else f"the weight {weight:g} is beyond the limit of 10^12. Scale that feature down."
        for row, weight in zip(rows.tolist(), weights[invalid_entries[first_indices]], strict=True)
    }


def build_weight_matrix(maps: pa.Array) -> tuple[csr_array, pa.Array]:
    """Return `maps` as a CSR matrix with a column for each id that occurs, and those ids."""
    indptr = maps.offsets.to_numpy() if len(maps) else np.zeros(1, int)
    entries = slice(indptr[0], indptr[-1])
    ids = maps.keys.to_numpy()[entries]
    weights = maps.items.to_numpy()[entries]
    if (max_id := int(ids.max(initial=0))) <= len(ids):
        # For small ids, a lookup table is faster than hashing.
        is_used = np.zeros(max_id + 1, bool)
        is_used[ids] = True
        features = pa.array(np.flatnonzero(is_used))
        columns = (np.cumsum(is_used, dtype=np.int32) - np.int32(1)).take(ids)
    else:
        features, (columns,) = factorize([pa.array(ids)])
    return make_csr(weights, columns, indptr - indptr[0], len(features)), features
