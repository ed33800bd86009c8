"""Exact k nearest neighbours as a scikit-learn estimator."""

from numbers import Real
from typing import Any, Self

import numpy as np
import pyarrow as pa

from nbdask.classifiers.knn.algorithm import count_votes
from nbdask.classifiers.knn.search import NeighborLists, References, search_references
from nbdask.estimators.blockwise import BlockwiseClassifier
from nbdask.estimators.chunks import canonicalize_csr, gather_training_data, validate_rows
from nbdask.evaluation.scores import Scores

_METRICS = {
    "minkowski": "euclidean",
    "euclidean": "euclidean",
    "l2": "euclidean",
    "cosine": "cosine",
}
_WEIGHTS = ("uniform", "distance", "similarity")


def _to_neighbor_count(n_neighbors: Any) -> int:
    if not (isinstance(n_neighbors, Real) and float(n_neighbors) >= 1 and not n_neighbors % 1):
        raise ValueError(f"n_neighbors must be an integer >= 1; got {n_neighbors!r}.")
    return int(float(n_neighbors))


class KNeighborsClassifier(BlockwiseClassifier):
    """Exact nearest neighbours, for sparse (rows, features) matrices.

    Equidistant neighbours are in the order of the training rows, and a tied vote goes to the class
    of the nearest neighbour. The references are held in memory; `nbdask.fit` streams them.

    Parameters
    ----------
    n_neighbors : the number of neighbours that vote.
    weights : "uniform", "distance" (inverse distance) or "similarity".
    metric : "minkowski" or "euclidean", which are the same, or "cosine".

    Examples
    --------
    >>> KNeighborsClassifier(1).fit([[2, 0], [0, 3]], ["a", "b"]).predict([[1, 0]]).tolist()
    ['a']
    """

    def __init__(
        self, n_neighbors: int = 5, *, weights: str = "uniform", metric: str = "minkowski"
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric

    def fit(self, X: Any, y: Any) -> Self:
        """Store X, which is (rows, features), and its classes y as the references."""
        if self.metric not in _METRICS:
            raise ValueError(f"metric must be one of {list(_METRICS)}; got {self.metric!r}.")
        if self.weights not in _WEIGHTS:
            raise ValueError(f"weights must be one of {list(_WEIGHTS)}; got {self.weights!r}.")
        _to_neighbor_count(self.n_neighbors)
        rows, self.classes_, labels = gather_training_data(self, X, y)
        self.n_samples_fit_ = rows.shape[0]
        self.effective_metric_ = _METRICS[self.metric]
        self._references = References(rows, labels, pa.array(np.arange(rows.shape[0])))
        return self

    def _find_neighbors(self, X: Any, n_neighbors: int) -> NeighborLists:
        queries = canonicalize_csr(validate_rows(self, X))
        neighbor_count = min(_to_neighbor_count(n_neighbors), self.n_samples_fit_)
        return search_references(
            queries, [self._references], neighbor_count, self.effective_metric_
        )

    def kneighbors(
        self, X: Any, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return the distances and indices of the neighbours of in-memory X, nearest first."""
        nearest = self._find_neighbors(X, n_neighbors or self.n_neighbors)
        indices = nearest.ids.to_numpy()[nearest.rows]
        return (nearest.distances, indices) if return_distance else indices

    def _compute_scores(self, X: Any) -> Scores:
        nearest = self._find_neighbors(X, self.n_neighbors)
        return count_votes(nearest, self.weights, self.effective_metric_)
