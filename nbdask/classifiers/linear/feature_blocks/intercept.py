"""The feature block of the intercept."""

from collections.abc import Iterator

import numpy as np

from nbdask.classifiers.linear.feature_blocks.base import Contribution, DenseBlock
from nbdask.classifiers.scorer import Queries
from nbdask.features.top_features import WordNames
from nbdask.kernels.arrays import Float64Array


class InterceptBlock(DenseBlock):
    """A constant column of ones, regularized as in LIBLINEAR."""

    width = 1
    is_variance_fixed = True

    def transform(self, queries: Queries) -> Float64Array:
        return np.ones((len(queries), 1))

    def explain(
        self, query: Queries, weights: Float64Array, names: WordNames
    ) -> Iterator[Contribution]:
        yield Contribution("intercept", 1.0, weights[0], is_intercept=True)
