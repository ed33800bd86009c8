"""The interface of a loaded model, which maps query rows to class scores."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from nbdask.evaluation.scores import Scores
from nbdask.features.top_features import WordNames
from nbdask.features.vocabulary import Vocabulary
from nbdask.kernels.arrays import Array, Float64Array, Int32Array
from nbdask.kernels.csr import slice_csr_rows

#: The maximum number of scores (rows x classes) that are held at once.
MAX_SCORES_IN_MEMORY = 1 << 21


class SearchResult:
    """Base of the dataclasses that `Scorer.search` returns, so that Dask can measure their size."""


@dataclass(frozen=True)
class Queries:
    """Rows to classify. The columns of `matrix` are `features`, not the model's vocabulary."""

    matrix: csr_array
    features: pa.Array
    numeric: Float64Array
    vocabulary: Vocabulary
    #: Each column's index in the vocabulary, or -1 for an unknown feature.
    vocabulary_indices: Int32Array
    #: The result of `Scorer.search` for each group of files, if it has been called in advance.
    search_results: Sequence[Any] = ()

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def apply_weighting(self) -> csr_array:
        """Return `matrix` weighted. The values of unknown features are meaningless."""
        return self.vocabulary.apply_weighting(self.matrix, self.vocabulary_indices)

    def encode(self) -> csr_array:
        """Return `matrix` weighted and mapped to the vocabulary's columns."""
        return self.vocabulary.encode(self.matrix, self.vocabulary_indices)

    def iterate_slices(
        self, values_per_row: int, max_value_count: int = MAX_SCORES_IN_MEMORY
    ) -> Iterator[Queries]:
        """Yield one or more consecutive slices that each need at most `max_value_count` values."""
        slice_size = max(max_value_count // values_per_row, 1)
        if len(self) <= slice_size:
            yield self
            return
        for start in range(0, len(self), slice_size):
            stop = min(start + slice_size, len(self))
            matrix = slice_csr_rows(self.matrix, start, stop)
            yield replace(self, matrix=matrix, numeric=self.numeric[start:stop])


class Scorer(ABC):
    """An algorithm with a model's files loaded. Only `compute_scores` is mandatory."""

    @abstractmethod
    def compute_scores(self, queries: Queries) -> Iterator[Scores]:
        """Yield the scores of one or more consecutive slices that together cover `queries`."""

    def explain(self, query: Queries, names: WordNames) -> dict[str, Any]:
        """Return the algorithm's own fields for the explanation of the single row in `query`."""
        return {}

    def search(self, queries: Queries, file_names: Iterable[str]) -> SearchResult:
        """Search one group of files from `Algorithm.split_search`, for `Queries.search_results`."""
        raise NotImplementedError

    def prepare_queries(self, queries: Queries, candidates: Sequence[dict[str, Any]]) -> Queries:
        """Precompute what tuning `candidates` share; they differ only in `scoring_settings`."""
        return queries


def sort_by_contribution(
    terms: Sequence[Float64Array], scores: Float64Array, multilabel: bool
) -> Array:
    """Return the indices of `terms` by decreasing magnitude of their effect on the prediction.

    Each term, like `scores`, has shape (classes,). Its effect is its contribution to the margin
    between the two best classes or, if `multilabel`, to the best label's score.
    """
    best, runner_up = np.argsort(-scores, kind="stable")[[0, min(1, len(scores) - 1)]]
    with np.errstate(invalid="ignore"):
        effects = [term[best] - (0 if multilabel else term[runner_up]) for term in terms]
    return np.argsort(-np.abs(np.nan_to_num(effects)), kind="stable")
