"""The optimization problem of the linear model.

For each class against the rest, with y = +1 or -1, training minimizes

    1/2 sum_j w[j]^2 / d[j]  +  cost * sum_i max(0, 1 - y[i] w . x[i])^2

where d[j] is the prior variance of column j; see `prior.py`.
"""

from dataclasses import dataclass

import numpy as np

from nbdask.classifiers.linear.batches import TrainingBatch, read_batch
from nbdask.classifiers.linear.layout import ColumnRange, read_document_frequencies
from nbdask.features.counts import Counts
from nbdask.features.priors import Priors, compute_prior_probabilities
from nbdask.kernels.arrays import Array, Float64Array
from nbdask.model.artifact_store import ArtifactStore

#: Batches in a shard: enough that descending takes far longer than exchanging weights.
SHARD_BATCHES = 24
#: A class has converged when its duality gap is below this fraction of its objective.
TOLERANCE = 0.01
MAX_EPOCHS = 200

#: The SIMD widths of the descent kernel. A task trains one class in each lane.
_NARROW_LANE_COUNT = 4
_WIDE_LANE_COUNT = 16
#: From this many columns on, tasks use the narrow width, to bound their weight tables.
_MAX_WIDE_COLUMNS = 6_000_000


@dataclass(frozen=True)
class RowCosts:
    """The factor of each row's loss in each class's objective."""

    #: (classes, 2): the cost of a negative row, and of a positive row.
    by_class: Float64Array
    #: For single-label data, a further factor for each row, by its true class.
    class_weights: Float64Array | None = None

    @classmethod
    def from_priors(cls, totals: Counts, cost: float, priors: Priors) -> RowCosts:
        """Weight the rows so that each class's fraction of the total cost equals its prior."""
        empirical = compute_prior_probabilities(totals, "data")
        target = compute_prior_probabilities(totals, priors)
        positive_weights = _divide_probabilities(target, empirical)
        if not totals.multilabel:
            return cls(np.full((len(empirical), 2), cost), positive_weights)
        negative_weights = _divide_probabilities(1 - target, 1 - empirical)
        return cls(cost * np.column_stack([negative_weights, positive_weights]))

    def compute_signed_costs(self, classes: slice, batch: TrainingBatch) -> Array:
        """Return the (rows, classes) costs, negated where the row does not have the class."""
        negative_costs, positive_costs = self.by_class[classes].T
        costs = np.where(batch.labels[:, classes].toarray() > 0, positive_costs, -negative_costs)
        if self.class_weights is not None:
            costs *= self.class_weights[batch.labels.indices, None]
        return costs.astype(np.float32)


def _divide_probabilities(numerators: Float64Array, denominators: Float64Array) -> Float64Array:
    return np.maximum(numerators, 1e-6) / np.maximum(denominators, 1e-6)


@dataclass(frozen=True)
class Problem:
    """The training data and hyperparameters, small enough to send to every task."""

    #: Holds the batches, the files of `write_layout`, and the solver's state.
    store: ArtifactStore
    batch_count: int
    layout: tuple[ColumnRange, ...]
    costs: RowCosts
    bayes_prior: bool
    #: The vocabulary's minimum document frequency, if rows are tf-idf weighted; otherwise None.
    min_df: int | None = None
    tolerance: float = TOLERANCE
    max_epochs: int = MAX_EPOCHS

    @property
    def column_count(self) -> int:
        return self.layout[-1].columns.stop

    @property
    def class_count(self) -> int:
        return len(self.costs.by_class)

    @property
    def shard_count(self) -> int:
        return -(-self.batch_count // SHARD_BATCHES)

    @property
    def lane_count(self) -> int:
        """The maximum number of classes that one task trains."""
        if self.class_count > _NARROW_LANE_COUNT and self.column_count < _MAX_WIDE_COLUMNS:
            return _WIDE_LANE_COUNT
        return _NARROW_LANE_COUNT

    def get_batch_indices(self, shard: int) -> range:
        return range(shard, self.batch_count, self.shard_count)

    def load_batch(self, batch_index: int) -> TrainingBatch:
        return read_batch(self.store, batch_index)

    def count_shards_per_column(self) -> Array:
        """Return `min(document_frequency, shard_count)`, at least 1, with the shape (columns, 1).

        This bounds the shards that hold a column, and is the CoCoA+ factor that divides each
        shard's update.
        """
        frequencies, _ = read_document_frequencies(self.store)
        return np.clip(frequencies, 1, self.shard_count).astype(np.float32)[:, None]
