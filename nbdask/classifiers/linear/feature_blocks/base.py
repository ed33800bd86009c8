"""The interface of a feature block, and its implementation for dense columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from nbdask.classifiers.base import Model
from nbdask.classifiers.scorer import Queries
from nbdask.evaluation.scores import Scores
from nbdask.features.counts import Counts
from nbdask.features.top_features import WordNames
from nbdask.kernels.arrays import BoolArray, Float64Array


@dataclass(frozen=True)
class Contribution:
    """One term of a row's scores. A row's contributions sum to its scores."""

    feature: str
    #: The feature's value, as the explanation shows it.
    value: float
    #: The amount added to the score of each class.
    scores: Float64Array
    #: Whether the explanation reports it as the intercept, instead of as evidence.
    is_intercept: bool = False


class FeatureBlock[Weights](ABC):
    """A group of adjacent columns of the design matrix.

    `Weights` is the representation of the block's weights that it uses for scoring.
    """

    #: The variance of the prior on each weight; must be > 0. With the Bayes prior, it is multiplied
    #: by the column's log-count ratio if the block has counts, and then normalized over all blocks.
    prior_variance: float = 1.0
    #: Whether `prior_variance` is exempt from the Bayes prior and its normalization.
    is_variance_fixed: ClassVar[bool] = False
    #: The nonzeros of `Queries.matrix` to pass to one call of `transform`, to bound its memory.
    max_input_nonzeros: ClassVar[int] = 1 << 30

    @classmethod
    def write_files(cls, model: Model, counts: Counts) -> dict[str, int]:
        """Write what `load` needs to `model.store`, and return the row count of each file.

        This runs once, before training. `counts` are those of the model's selected features.
        """
        return {}

    @classmethod
    def load(cls, model: Model, counts: Counts) -> Self | None:
        """Return the block of `model`, or None if the model has no such columns."""
        return cls()

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of columns."""

    @abstractmethod
    def transform(self, queries: Queries) -> csr_array | Float64Array:
        """Return the (rows, width) values of the block's columns."""

    def read_counts(self, model: Model) -> Counts | None:
        """Return the training counts of the columns, for the Bayes prior.

        None means that the columns are not counted. Their weights are then never pruned.
        """
        return None

    def get_unit_norm_mask(self) -> BoolArray:
        """Return the mask of the columns that tf-idf weighting scales to unit norm in each row."""
        return np.zeros(self.width, bool)

    def estimate_nonzeros(self, counts: Counts) -> int:
        """Estimate the nonzeros of all training rows, from the model's feature `counts`."""
        return counts.document_count * self.width

    @abstractmethod
    def convert_weights(self, weights: csr_array) -> Weights:
        """Convert the saved (width, classes) `weights` for `compute_scores` and `explain`."""

    @abstractmethod
    def compute_scores(self, queries: Queries, weights: Weights) -> Scores:
        """Return the product of `transform(queries)` and `weights`, in a new array."""

    @abstractmethod
    def explain(self, query: Queries, weights: Weights, names: WordNames) -> Iterator[Contribution]:
        """Yield the contributions to the scores of the single row of `query`."""


class DenseBlock(FeatureBlock[Float64Array]):
    """A block of dense columns. A subclass defines `width`, `transform` and `explain`."""

    @abstractmethod
    def transform(self, queries: Queries) -> Float64Array:
        """Return the (rows, width) values of the block's columns."""

    def convert_weights(self, weights: csr_array) -> Float64Array:
        return weights.toarray().astype(float)

    def compute_scores(self, queries: Queries, weights: Float64Array) -> Scores:
        # Not a BLAS product, whose rounding would depend on how the rows are partitioned.
        columns = self.transform(queries).T
        values = np.outer(columns[0], weights[0])
        for column, column_weights in zip(columns[1:], weights[1:], strict=True):
            values += np.outer(column, column_weights)
        return Scores(values)
