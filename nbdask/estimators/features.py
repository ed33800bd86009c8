"""Transformers of a count matrix: tf-idf weighting and chi-squared feature selection."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, issparse
from scipy.special import chdtrc
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted
lazy from sklearn.feature_extraction.text import TfidfTransformer as SklearnTfidfTransformer

from nbdask.estimators.chunk_tasks import check_row_order
from nbdask.estimators.chunks import (
    canonicalize_csr,
    convert_pydata_sparse,
    is_lazy,
    map_rows,
    strip_feature_names,
    validate_rows,
)
from nbdask.estimators.counting import count_rows
from nbdask.features.selection import Selection, compute_chi_squared
from nbdask.features.vocabulary import compute_idf
from nbdask.kernels.arrays import BoolArray


class TfidfTransformer(
    OneToOneFeatureMixin, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None
):  # type: ignore[call-arg]
    """Tf-idf weighting, equal to scikit-learn's. `--weighting tfidf` sets `sublinear_tf=True`.

    Parameters
    ----------
    norm : "l2" or "l1" scales each row to unit norm; None does not scale.
    use_idf : whether to multiply each feature by its inverse document frequency.
    smooth_idf : whether to count one extra document that contains every feature.
    sublinear_tf : whether to replace each count by 1 + log(count).

    Examples
    --------
    >>> TfidfTransformer(use_idf=False).fit_transform([[3, 4]]).toarray().tolist()
    [[0.6, 0.8]]
    """

    def __init__(
        self,
        *,
        norm: str | None = "l2",
        use_idf: bool = True,
        smooth_idf: bool = True,
        sublinear_tf: bool = False,
    ) -> None:
        self.norm = norm
        self.use_idf = use_idf
        self.smooth_idf = smooth_idf
        self.sublinear_tf = sublinear_tf

    def fit(self, X: Any, y: Any = None) -> Self:
        """Compute `idf_` from the document frequencies of X, by map-reduce on Dask input."""
        if self.norm not in ("l1", "l2", None):
            raise ValueError(f"norm must be 'l1', 'l2' or None; got {self.norm!r}.")
        check_row_order(X, y)
        counts = count_rows(self, X, None, canonicalize_csr).counts.to_counts(keep_unseen=True)
        # `compute_idf` always smooths, by adding 1 to both arguments.
        offset = 0 if self.smooth_idf else 1
        self.idf_ = compute_idf(counts.document_frequency - offset, counts.document_count - offset)
        return self

    def _transform_chunk(self, X: Any) -> csr_array:
        """Apply scikit-learn's transformer, with this estimator's IDFs, to in-memory `X`."""
        rows = canonicalize_csr(validate_rows(self, X))
        if not rows.shape[0]:
            # scikit-learn rejects empty input, but a Dask chunk can be empty.
            return rows.astype(float)
        transformer = SklearnTfidfTransformer(norm=self.norm, sublinear_tf=self.sublinear_tf)
        transformer.n_features_in_ = self.n_features_in_
        transformer.idf_ = self.idf_ if self.use_idf else np.ones_like(self.idf_)
        return csr_array(transformer.transform(rows))

    def transform(self, X: Any) -> Any:
        """Return the sparse tf-idf matrix of X; lazily for Dask input."""
        check_is_fitted(self)
        estimator, X = strip_feature_names(self, X) if is_lazy(X) else (self, X)
        return map_rows(estimator._transform_chunk, X, self.n_features_in_, float)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class SelectChi2(SelectorMixin, BaseEstimator):
    """Selection of the `k` best features by Pearson's chi-squared on (present, absent) x class.

    This differs from scikit-learn's `chi2`, which sums values. A tie goes to the earlier column.

    Parameters
    ----------
    k : the number of features to select, or "all".
    min_df : the minimum number of rows that contain a selected feature.
    threshold : the score that a selected feature must exceed.

    Examples
    --------
    >>> SelectChi2(1).fit([[1, 1], [1, 0]], ["a", "b"]).get_support().tolist()
    [False, True]
    """

    def __init__(
        self, k: int | str = 10, *, min_df: int = 0, threshold: float | None = None
    ) -> None:
        self.k = k
        self.min_df = min_df
        self.threshold = threshold

    def fit(self, X: Any, y: Any) -> Self:
        """Score the features of X against the classes y, and select the best."""
        if self.k != "all" and not (isinstance(self.k, int | np.integer) and self.k > 0):
            raise ValueError(f"k must be 'all' or a positive integer; got {self.k!r}.")
        counts = count_rows(self, X, y, canonicalize_csr).counts.to_counts(keep_unseen=True)
        selection = Selection(self.min_df, self.threshold, None if self.k == "all" else int(self.k))
        self.scores_ = compute_chi_squared(counts.documents, counts.class_sizes)
        self.pvalues_ = chdtrc(max(len(counts.classes) - 1, 1), self.scores_)
        self._mask = next(selection.iterate_masks(counts))
        return self

    def _get_support_mask(self) -> BoolArray:
        check_is_fitted(self)
        return self._mask

    def _transform_chunk(self, X: Any) -> csr_array:
        return validate_rows(self, X)[:, self._mask].astype(X.dtype, copy=False)

    def transform(self, X: Any) -> Any:
        """Return the selected columns of X; lazily for Dask input."""
        estimator = self
        if is_lazy(X):
            estimator, X = strip_feature_names(self, X)
        else:
            is_dense = not issparse(convert_pydata_sparse(X))
            # scikit-learn's implementation rejects pydata/sparse input and empty chunks.
            if is_dense or (issparse(X) and X.shape[0]):
                return super().transform(X)
        selected_count = int(self.get_support().sum())
        return map_rows(estimator._transform_chunk, X, selected_count, getattr(X, "dtype", float))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags
