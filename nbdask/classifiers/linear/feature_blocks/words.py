"""The feature block of the vocabulary: words, n-grams and categories."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from nbdask.classifiers.base import Model
from nbdask.classifiers.linear.feature_blocks.base import Contribution, FeatureBlock
from nbdask.classifiers.linear.feature_blocks.sparse_weights import SparseWeights
from nbdask.classifiers.scorer import Queries
from nbdask.evaluation.scores import Scores
from nbdask.features.counts import Counts
from nbdask.features.names import find_categorical_features
from nbdask.features.top_features import WordNames, format_feature
from nbdask.kernels.arrays import BoolArray


@dataclass(frozen=True)
class WordBlock(FeatureBlock[SparseWeights]):
    """A column for each selected feature, weighted as the model's `weighting` says."""

    counts: Counts

    @classmethod
    def load(cls, model: Model, counts: Counts) -> Self:
        return cls(counts)

    @property
    def width(self) -> int:
        return len(self.counts.features)

    def transform(self, queries: Queries) -> csr_array:
        return queries.encode()

    def read_counts(self, model: Model) -> Counts:
        return self.counts

    def get_unit_norm_mask(self) -> BoolArray:
        is_word = np.ones(self.width, bool)
        is_word[find_categorical_features(self.counts.features)] = False
        return is_word

    def estimate_nonzeros(self, counts: Counts) -> int:
        return int(counts.document_frequency.sum())

    def convert_weights(self, weights: csr_array) -> SparseWeights:
        return SparseWeights.from_csr(weights)

    def compute_scores(self, queries: Queries, weights: SparseWeights) -> Scores:
        return Scores(weights.multiply(queries.apply_weighting(), queries.vocabulary_indices))

    def explain(
        self, query: Queries, weights: SparseWeights, names: WordNames
    ) -> Iterator[Contribution]:
        row = self.transform(query)
        features = self.counts.features.take(row.indices).to_pylist()
        row_weights = weights.table[row.indices].toarray()
        for feature, value, weight in zip(features, row.data.tolist(), row_weights, strict=True):
            yield Contribution(format_feature(feature, names), value, value * weight)
