"""A classifier's scores for a batch of rows."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from nbdask.kernels.arrays import Array, Float64Array


@dataclass(frozen=True)
class Scores:
    """The uncalibrated score of each class for a batch of rows."""

    #: (rows, classes): log-probabilities up to a constant or, for multi-label, log-odds.
    values: Float64Array
    #: Whether `values` are fractions of a vote instead.
    are_vote_fractions: bool = False
    #: Computes the amount of evidence in each row, if the scores grow with it, as with its length.
    evidence: Callable[[], Float64Array] | None = None
    #: (rows, classes) ranks that break ties. Of tied classes the lowest rank wins, and a label that
    #: is exactly at its threshold is predicted if its rank is 0. If None, the first class wins.
    tie_order: Array | None = None
    #: For each row, a list of (id, distance).
    neighbors: pa.Array | None = None
    #: For each row, the number of out-of-vocabulary words that still contributed to its scores,
    #: as through their subwords.
    derived_feature_counts: Array | None = None
