"""The base class of the classifiers, which predicts Dask input chunk by chunk through dask-ml."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
lazy from dask_ml.wrappers import ParallelPostFit

from nbdask.estimators.chunk_tasks import load_for_rows, reduce_chunks
from nbdask.estimators.chunks import is_lazy, strip_feature_names
from nbdask.evaluation.decisions import Decisions, make_decisions
from nbdask.evaluation.scores import Scores
from nbdask.runtime.graphs import is_dask_frame
from nbdask.spec import Calibration


def _score_chunk(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> np.ndarray:
    """Return the weight of the correctly classified rows, and the weight of all rows."""
    weights = np.ones(X.shape[0]) if sample_weight is None else np.asarray(sample_weight, float)
    if not weights.any():
        return np.zeros(2)
    correct_weight = accuracy_score(y, estimator.predict(X), normalize=False, sample_weight=weights)
    return np.array([correct_weight, weights.sum()])


class BlockwiseClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that predicts Dask input lazily. Subclasses define `_compute_scores`."""

    classes_: np.ndarray

    _calibration = Calibration()

    def _compute_scores(self, X: Any) -> Scores:
        """Return the scores of in-memory `X`."""
        raise NotImplementedError

    def _make_decisions(self, X: Any) -> Decisions:
        return make_decisions(self._compute_scores(X), self._calibration)

    def _wrap_for_dask(self, X: Any) -> tuple[Any, Any]:
        """Return dask-ml's blockwise wrapper of this estimator, and `X` as an array for it."""
        estimator, rows = strip_feature_names(self, X)
        wrapper = ParallelPostFit(
            estimator, predict_meta=self.classes_[:0], predict_proba_meta=np.empty((0, 0))
        )
        return wrapper, rows

    def predict(self, X: Any) -> Any:
        """Return the predicted class of each row."""
        if is_lazy(X):
            wrapper, rows = self._wrap_for_dask(X)
            return wrapper.predict(rows)
        # `classes_` is read afterwards, so that an unfitted estimator raises NotFittedError.
        class_indices = self._make_decisions(X).chosen.indices
        return self.classes_[class_indices]

    def predict_proba(self, X: Any) -> Any:
        """Return the (rows, classes) probabilities."""
        if is_lazy(X):
            wrapper, rows = self._wrap_for_dask(X)
            return wrapper.predict_proba(rows)
        return self._make_decisions(X).probabilities

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy, weighted by `sample_weight`."""
        if not is_lazy(X):
            labels = load_for_rows(X, "y", y)
            return super().score(X, labels, load_for_rows(X, "sample_weight", sample_weight))
        estimator, rows = strip_feature_names(self, X)
        if is_dask_frame(X):
            # A DataFrame's partitions keep their index, which is checked against that of `y`.
            estimator = self
            rows = X
        correct_weight, total_weight = reduce_chunks(
            partial(_score_chunk, estimator), sum, rows, y=y, sample_weight=sample_weight
        )
        if not total_weight:
            raise ValueError("Cannot compute the accuracy: X has no rows, or sample_weight is 0.")
        return float(correct_weight / total_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
