"""One-hot encodes categorical columns and binned numeric columns."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from nbdask.block import COLUMN_DELIMITER, VALUE_DELIMITER, normalize_label
from nbdask.kernels.aggregation import count_tokens
from nbdask.kernels.arrays import Array, Float64Array, Int32Array
from nbdask.kernels.lexicon import factorize

#: The distinct values of a column, with "" for an empty cell, and each row's index into them.
_EncodedColumn = tuple[list[str], Int32Array]


def _assign_bins(values: Float64Array, bins: str) -> tuple[list[str], Array]:
    """Return the names of right-closed bins, and each value's bin index.

    `bins` is "width:W" or comma-separated edges. NaN goes to a bin with an empty name.
    """
    if bins.startswith("width:"):
        width = float(bins.removeprefix("width:"))
        # Rounding first keeps 2.1 / 0.3, which comes out slightly above 7, in bin 7.
        bin_numbers = np.ceil(np.round(values / width, 9)) + 0.0
        distinct_numbers, codes = np.unique(bin_numbers, return_inverse=True)
        return [
            "" if math.isnan(edge) else f"{edge:.15g}" for edge in distinct_numbers * width
        ], codes
    edges = [float(edge) for edge in bins.split(",")]
    names = [
        f"({low:.15g}, {high:.15g}]"
        for low, high in zip([-math.inf, *edges], [*edges, math.inf], strict=True)
    ]
    return [*names, ""], np.where(np.isnan(values), len(names), np.searchsorted(edges, values))


def _encode_column(cells: pa.Array, bins: str | None) -> _EncodedColumn:
    if bins:
        return _assign_bins(cells.to_numpy(), bins)
    distinct_cells, (codes,) = factorize([cells])
    return list(map(normalize_label, distinct_cells.to_pylist())), codes


def _cross_columns(left: _EncodedColumn, right: _EncodedColumn) -> _EncodedColumn:
    """Combine two columns into one of value pairs. A pair is empty if either value is."""
    left_values, left_codes = left
    right_values, right_codes = right
    keys, (codes,) = factorize([pa.array(left_codes.astype(np.int64) << 32 | right_codes)])
    pairs = ((left_values[key >> 32], right_values[key & 0xFFFFFFFF]) for key in keys.to_pylist())
    return [VALUE_DELIMITER.join(pair) if all(pair) else "" for pair in pairs], codes


def encode_categories(
    columns: Mapping[str, pa.Array], groups: Sequence[Sequence[str]], bins: Mapping[str, str]
) -> tuple[csr_array, pa.Array, int]:
    """Return the (rows, features) one-hot matrix, the feature names and the empty cell count.

    Each of `groups` names the columns of one categorical variable. `bins` is by column name.
    """
    row_count = len(columns[groups[0][0]])
    codes = np.empty((len(groups), row_count), np.int32)
    # Index 0 collects the empty cells, and is dropped from the matrix.
    features = {"": 0}
    for group, group_codes in zip(groups, codes, strict=True):
        encoded_columns = (_encode_column(columns[name], bins.get(name)) for name in group)
        values, value_codes = reduce(_cross_columns, encoded_columns)
        prefix = f"{COLUMN_DELIMITER}{','.join(group)}{COLUMN_DELIMITER}"
        indices = [features.setdefault(value and prefix + value, len(features)) for value in values]
        np.take(np.array(indices, np.int32), value_codes, out=group_codes, mode="clip")
    indptr = np.arange(0, codes.size + 1, len(groups))
    matrix = count_tokens(codes.T.ravel(), indptr, np.arange(len(features)) > 0)
    return matrix, pa.array(list(features)[1:], pa.large_string()), codes.size - matrix.nnz
