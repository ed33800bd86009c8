"""Naive Bayes estimators, for counts or any other non-negative values."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logsumexp
from sklearn.utils.validation import check_non_negative

from nbdask.classifiers.naive_bayes.scoring import LogPosterior
from nbdask.estimators.blockwise import BlockwiseClassifier
from nbdask.estimators.chunks import canonicalize_csr, is_lazy, strip_feature_names, validate_rows
from nbdask.estimators.counting import LabelCounts, Preprocessor, count_rows, format_class_names
from nbdask.evaluation.scores import Scores
from nbdask.features.priors import Priors, compute_prior_probabilities
from nbdask.features.selection import Selection
from nbdask.kernels.arrays import Float64Array
from nbdask.kernels.csr import replace_values


def _check_non_negative(rows: csr_array) -> csr_array:
    if rows.nnz:
        check_non_negative(rows, "Naive Bayes (input X)")
    return rows


class _BaseNB(BlockwiseClassifier):
    """A Naive Bayes classifier that is computed from additive per-class counts."""

    #: The name of the likelihood, as in `--classifier`.
    _variant: ClassVar[str]
    _label_counts: LabelCounts

    def __init__(
        self, *, alpha: float = 1.0, fit_prior: bool = True, class_prior: Any = None
    ) -> None:
        self.alpha = alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior

    @property
    def _preprocessor(self) -> Preprocessor:
        """A function that does not reference the estimator, so that tasks need not pickle it."""
        return _check_non_negative

    def fit(self, X: Any, y: Any) -> Self:
        """Count the rows of X, which is (rows, features), by their classes y."""
        return self._fit_counts(count_rows(self, X, y, self._preprocessor))

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add rows, with the same result as one fit on all. Any call may add new classes."""
        is_fitted = hasattr(self, "classes_")
        parts = [count_rows(self, X, y, self._preprocessor, reset=not is_fitted)]
        if is_fitted:
            parts.append(self._label_counts)
        if classes is not None:
            parts.append(LabelCounts.from_classes(np.asarray(classes), self.n_features_in_))
        return self._fit_counts(LabelCounts.merge(parts))

    def _get_priors(self, class_names: tuple[str, ...]) -> Priors:
        if self.class_prior is None:
            return "data" if self.fit_prior else "uniform"
        if len(self.class_prior) != len(class_names):
            raise ValueError(
                f"Number of priors must match number of classes: class_prior has "
                f"{len(self.class_prior)} values; expected {len(class_names)}."
            )
        return dict(zip(class_names, map(float, self.class_prior), strict=True))

    def _fit_counts(self, label_counts: LabelCounts) -> Self:
        """Compute the model and the fitted attributes from `label_counts`."""
        if not self.alpha >= 0:
            raise ValueError(f"alpha must be >= 0; got {self.alpha}.")
        if self.alpha == 0 and self._variant == "complement":
            raise ValueError(f"alpha must be > 0 for ComplementNB; got {self.alpha}.")
        class_names = format_class_names(label_counts.classes)
        counts = label_counts.counts.to_counts(keep_unseen=True)
        priors = self._get_priors(class_names)
        prior_probabilities = compute_prior_probabilities(counts, priors)
        model_priors = "data" if self._variant == "complement" else priors
        self._model = LogPosterior.fit(
            counts, self._variant, float(self.alpha), model_priors, False, Selection()
        )
        self._label_counts = label_counts
        self._counts = counts
        # `counts` sorts classes by name, and `classes_` by value, so 10 and 2 are in another order.
        self._class_order = np.argsort(np.argsort(np.array(class_names)))
        self.classes_ = label_counts.classes
        self.class_count_ = counts.class_sizes[self._class_order].astype(float)
        with np.errstate(divide="ignore"):
            self.class_log_prior_ = np.log(prior_probabilities[self._class_order])
        return self

    @property
    def feature_count_(self) -> Float64Array:
        """The (classes, features) sums of the training values, densified on each access."""
        return self._counts.sums.T.toarray()[self._class_order].astype(float)

    @property
    def feature_log_prob_(self) -> Float64Array:
        """The (classes, features) log-probabilities, as in scikit-learn."""
        features = np.arange(self.n_features_in_, dtype=np.int32)
        terms = self._model.evidence.get_feature_terms(features)
        if self._variant == "bernoulli":
            # Its terms are log-odds.
            terms = -np.logaddexp(0, -terms)
        return terms.T[self._class_order]

    def predict_joint_log_proba(self, X: Any) -> Float64Array:
        """Return log P(class) + log P(row | class) for in-memory X, as (rows, classes)."""
        rows = validate_rows(self, X)
        if self._variant == "bernoulli":
            rows = self._preprocessor(rows)
        features = np.arange(rows.shape[1], dtype=np.int32)
        numeric_columns = np.empty((rows.shape[0], 0))
        return self._model.compute_scores(rows, features, numeric_columns)[:, self._class_order]

    def predict_log_proba(self, X: Any) -> Any:
        """Return the (rows, classes) log-probabilities."""
        if is_lazy(X):
            estimator, rows = strip_feature_names(self, X)
            chunks = (rows.chunks[0], (len(self.classes_),))
            meta = np.empty((0, 0))
            return rows.map_blocks(estimator.predict_log_proba, chunks=chunks, meta=meta)
        scores = self.predict_joint_log_proba(X)
        return scores - logsumexp(scores, axis=1, keepdims=True)

    def _compute_scores(self, X: Any) -> Scores:
        return Scores(self.predict_joint_log_proba(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self._variant != "bernoulli"
        tags.classifier_tags.poor_score = True
        return tags


class MultinomialNB(_BaseNB):
    """Multinomial Naive Bayes, equal to scikit-learn's and fitted by map-reduce.

    Parameters
    ----------
    alpha : the additive smoothing of each count.
    fit_prior : whether the priors are the class frequencies; otherwise they are uniform.
    class_prior : explicit (classes,) priors, which override `fit_prior`.

    Examples
    --------
    >>> MultinomialNB().fit([[2, 0], [0, 3]], ["a", "b"]).predict([[1, 0]]).tolist()
    ['a']
    """

    _variant = "multinomial"


class ComplementNB(_BaseNB):
    """Complement Naive Bayes, equal to scikit-learn's with `norm=False`.

    As in scikit-learn, priors do not affect predictions.

    Parameters
    ----------
    alpha : the additive smoothing of each count.
    fit_prior : whether the priors are the class frequencies; otherwise they are uniform.
    class_prior : explicit (classes,) priors, which override `fit_prior`.

    Examples
    --------
    >>> ComplementNB().fit([[2, 0], [0, 3]], ["a", "b"]).predict([[1, 0]]).tolist()
    ['a']
    """

    _variant = "complement"


def _binarize_rows(threshold: float | None, rows: csr_array) -> csr_array:
    """Return the indicator matrix of the values above `threshold`, or `rows` if it is None."""
    if threshold is None:
        return _check_non_negative(rows)
    if threshold < 0:
        raise ValueError(f"binarize must be >= 0 or None, as rows are sparse; got {threshold}.")
    rows = canonicalize_csr(rows)
    return canonicalize_csr(replace_values(rows, (rows.data > threshold).astype(np.int32)))


class BernoulliNB(_BaseNB):
    """Bernoulli Naive Bayes, equal to scikit-learn's.

    Parameters
    ----------
    alpha : the additive smoothing of each count.
    fit_prior : whether the priors are the class frequencies; otherwise they are uniform.
    class_prior : explicit (classes,) priors, which override `fit_prior`.
    binarize : the value above which a feature is present; None uses X unchanged.

    Examples
    --------
    >>> BernoulliNB().fit([[2, 0], [0, 3]], ["a", "b"]).predict([[1, 0]]).tolist()
    ['a']
    """

    _variant = "bernoulli"

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        super().__init__(alpha=alpha, fit_prior=fit_prior, class_prior=class_prior)
        self.binarize = binarize

    @property
    def _preprocessor(self) -> Preprocessor:
        return partial(_binarize_rows, self.binarize)
