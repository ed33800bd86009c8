"""Naive Bayes scoring: from the table of counts to a log posterior for each class."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.sparse import csc_array, csr_array

from nbdask.classifiers.naive_bayes.gaussians import Gaussians
from nbdask.classifiers.naive_bayes.likelihoods import (
    LIKELIHOODS,
    Likelihood,
    LikelihoodTerms,
    Logarithm,
    compute_finite_log,
    compute_label_odds_terms,
    compute_multinomial_terms,
    count_zero_factors,
)
from nbdask.features.counts import Counts
from nbdask.features.moments import Moments
from nbdask.features.names import get_feature_groups
from nbdask.features.priors import Priors, compute_prior_probabilities
from nbdask.features.selection import Selection, iterate_one_vs_rest
from nbdask.kernels.aggregation import build_membership_matrix
from nbdask.kernels.arrays import BoolArray, Float64Array, Int32Array, Int64Array
from nbdask.kernels.csr import replace_values, vstack_csr
from nbdask.kernels.scores import compute_scores, densify_weight_rows


@dataclass(frozen=True)
class LogLikelihood:
    """The `LikelihoodTerms` of all features.

    Features are in groups: group 0 is the words, and each categorical column is another group.
    """

    #: Shape (features, classes).
    weights: csr_array
    #: The group index of each feature.
    groups: Int32Array
    #: Shape (groups, classes).
    unseen: Float64Array
    #: Shape (classes,).
    bias: Float64Array
    #: Shape (features,).
    shared: Float64Array

    @classmethod
    def from_counts(
        cls,
        table: csr_array,
        class_sizes: Int64Array,
        groups: Int32Array,
        alpha: float,
        word_likelihood: Likelihood,
        category_likelihood: Likelihood = compute_multinomial_terms,
        log: Logarithm = compute_finite_log,
    ) -> LogLikelihood:
        """Estimate a separate distribution for each group from the (features, classes) `table`."""

        def fit_group(group_table: csr_array, group: int) -> tuple[csr_array, LikelihoodTerms]:
            likelihood = category_likelihood if group else word_likelihood
            terms = likelihood(group_table, class_sizes, alpha, log)
            return densify_weight_rows(group_table, len(terms.bias), terms.compute_weights), terms

        if not groups.any():
            weights, terms = fit_group(table, 0)
            return cls(weights, groups, terms.unseen[None], terms.bias, terms.shared)
        members = build_membership_matrix(groups, int(groups.max()) + 1)
        indices_by_group = np.split(members.indices, members.indptr[1:-1])
        fits = [fit_group(table[indices], group) for group, indices in enumerate(indices_by_group)]
        inverse_order = np.argsort(members.indices)
        return cls(
            vstack_csr([weights for weights, _ in fits])[inverse_order],
            groups,
            np.stack([terms.unseen for _, terms in fits]),
            np.sum([terms.bias for _, terms in fits], axis=0),
            np.concatenate([terms.shared for _, terms in fits])[inverse_order],
        )

    @cached_property
    def _has_shared_terms(self) -> bool:
        return bool(self.shared.any())

    def compute_scores(self, matrix: csr_array, vocabulary_indices: Int32Array) -> Float64Array:
        """Return the log-likelihoods of the rows of `matrix`, with shape (rows, classes)."""
        scores = compute_scores(matrix, vocabulary_indices, self.weights, self.groups, self.unseen)
        scores += self.bias
        if self._has_shared_terms:
            shared = self.shared[vocabulary_indices] * (vocabulary_indices >= 0)
            scores += (matrix @ shared)[:, None]
        return scores

    def get_feature_terms(self, feature_indices: Int32Array) -> Float64Array:
        """Return what a value of 1 adds to the scores, with shape (feature_indices, classes)."""
        terms = self.weights[feature_indices].toarray() + self.unseen[self.groups[feature_indices]]
        return terms + self.shared[feature_indices, None]


def _fit_one_vs_rest(
    counts: Counts,
    table: csr_array,
    groups: Int32Array,
    variant: str,
    alpha: float,
    feature_masks: list[BoolArray],
) -> LogLikelihood:
    """Compute each label's log-odds from a two-class model on the label's selected features.

    `feature_masks` has a mask for each label, or a single mask for all.
    """
    indices_by_label = []
    log_odds_by_label = []
    biases = []
    for label_index, binary_table in enumerate(iterate_one_vs_rest(counts, table)):
        indices = np.flatnonzero(feature_masks[label_index % len(feature_masks)])
        positive_count = counts.class_sizes[label_index + 1]
        class_sizes = np.array([counts.document_count - positive_count, positive_count])
        binary_model = LogLikelihood.from_counts(
            binary_table[indices], class_sizes, groups[indices], alpha, LIKELIHOODS[variant]
        )
        terms = binary_model.get_feature_terms(np.arange(len(indices), dtype=np.int32))
        indices_by_label.append(indices)
        log_odds_by_label.append(np.diff(terms)[:, 0])
        biases.append(np.diff(binary_model.bias)[0])
    feature_count = len(groups)
    label_count = len(biases)
    indptr = np.cumsum([0, *map(len, indices_by_label)])
    weights = csc_array(
        (np.concatenate(log_odds_by_label), np.concatenate(indices_by_label), indptr),
        (feature_count, label_count),
    ).tocsr()
    return LogLikelihood(
        weights=densify_weight_rows(weights, label_count, lambda _, chunk: chunk),
        groups=np.zeros(feature_count, np.int32),
        unseen=np.zeros((1, label_count)),
        bias=np.array(biases),
        shared=np.zeros(feature_count),
    )


def _compute_log_prior(counts: Counts, variant: str, priors: Priors) -> Float64Array:
    """Return the log prior of each class or, for multi-label, the prior log-odds of each label."""
    prior = compute_prior_probabilities(counts, priors)
    # Like scikit-learn's, complement Naive Bayes has no prior unless one is requested.
    if variant == "complement" and priors == "data":
        if counts.multilabel:
            prior = compute_prior_probabilities(counts, "uniform")
        else:
            prior = np.ones_like(prior)
    with np.errstate(divide="ignore"):
        return np.log(prior) - (np.log1p(-prior) if counts.multilabel else 0)


@dataclass(frozen=True)
class LogPosterior:
    """Scores of log prior + log-likelihood or, for multi-label, the log-odds of each label."""

    log_prior: Float64Array
    evidence: LogLikelihood
    #: If alpha is 0, its scores are the number of factors of the likelihood that are 0.
    zero_factors: LogLikelihood | None
    gaussians: Gaussians
    #: For multi-label, the distributions of the documents without each label.
    rest_gaussians: Gaussians | None

    @classmethod
    def fit(
        cls,
        counts: Counts,
        variant: str,
        alpha: float,
        priors: Priors,
        is_binary: bool,
        selection: Selection,
    ) -> LogPosterior:
        """Estimate from the selected `counts`. If `is_binary`, use document frequencies."""
        table = counts.documents if is_binary else counts.sums
        groups = get_feature_groups(counts.features)
        log_prior = _compute_log_prior(counts, variant, priors)
        overall = counts.overall_moments
        fit_terms = partial(LogLikelihood.from_counts, table, counts.class_sizes, groups, alpha)

        if not counts.multilabel:
            likelihood = LIKELIHOODS[variant]
            zero_factors = fit_terms(likelihood, log=count_zero_factors) if alpha == 0 else None
            gaussians = Gaussians.fit(counts.moments, overall)
            return cls(log_prior, fit_terms(likelihood), zero_factors, gaussians, None)

        if variant == "bernoulli" or selection.uses_chi_squared:
            feature_masks = list(selection.iterate_masks(counts))
            evidence = _fit_one_vs_rest(counts, table, groups, variant, alpha, feature_masks)
        else:
            evidence = fit_terms(compute_label_odds_terms, compute_label_odds_terms)
        label_moments = Moments(*(array[1:] for array in counts.moments.arrays))
        rest_gaussians = Gaussians.fit(overall.subtract(label_moments), overall)
        return cls(log_prior, evidence, None, Gaussians.fit(label_moments, overall), rest_gaussians)

    def compute_numeric_evidence(self, numeric: Float64Array, column: int) -> Float64Array:
        """Return what `numeric[:, column]` adds to the scores, with shape (rows, classes)."""
        log_density = self.gaussians.compute_log_density(numeric, column)
        if self.rest_gaussians:
            return log_density - self.rest_gaussians.compute_log_density(numeric, column)
        return log_density

    def compute_scores(
        self, matrix: csr_array, vocabulary_indices: Int32Array, numeric: Float64Array
    ) -> Float64Array:
        """Return scores of shape (rows, classes). A row that no class allows gets the prior."""
        scores = self.evidence.compute_scores(matrix, vocabulary_indices)
        scores += self.log_prior
        for column in range(numeric.shape[1]):
            scores += self.compute_numeric_evidence(numeric, column)
        if self.zero_factors:
            indicators = replace_values(matrix, (matrix.data > 0).astype(np.int32))
            scores[self.zero_factors.compute_scores(indicators, vocabulary_indices) > 0.5] = -np.inf
            scores[np.isneginf(scores).all(axis=1)] = self.log_prior
        return scores
