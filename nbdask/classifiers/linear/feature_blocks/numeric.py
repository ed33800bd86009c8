"""The feature block of the numeric input columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from nbdask.classifiers.base import Model
from nbdask.classifiers.linear.feature_blocks.base import Contribution, DenseBlock
from nbdask.classifiers.scorer import Queries
from nbdask.features.counts import Counts
from nbdask.features.top_features import WordNames
from nbdask.kernels.arrays import Float64Array


@dataclass(frozen=True)
class NumericBlock(DenseBlock):
    """The z-score of each numeric column, or 0 for an empty cell."""

    column_names: tuple[str, ...]
    means: Float64Array
    #: Infinite for a constant column, so that its z-score is 0.
    standard_deviations: Float64Array

    @classmethod
    def load(cls, model: Model, counts: Counts) -> Self | None:
        column_names = model.spec.reading.numeric
        if not column_names:
            return None
        moments = counts.overall_moments
        means = moments.mean[0]
        deviations = np.sqrt(moments.sum_squared_deviations[0] / np.maximum(moments.count[0], 1))
        # Both statistics are rounded, as their last digits depend on the order of summation.
        deviations = deviations.astype(np.float32).astype(float)
        deviations[deviations <= 1e-12 * np.abs(means)] = np.inf
        means = np.round(means / deviations, 6) * np.where(np.isinf(deviations), 0, deviations)
        return cls(column_names, means, deviations)

    @property
    def width(self) -> int:
        return len(self.column_names)

    def transform(self, queries: Queries) -> Float64Array:
        return np.nan_to_num((queries.numeric - self.means) / self.standard_deviations)

    def explain(
        self, query: Queries, weights: Float64Array, names: WordNames
    ) -> Iterator[Contribution]:
        z_scores = self.transform(query)[0]
        for index, value in enumerate(query.numeric[0].tolist()):
            if not np.isnan(value):
                scores = z_scores[index] * weights[index]
                yield Contribution(self.column_names[index], value, scores)
