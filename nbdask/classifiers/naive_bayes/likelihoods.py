"""The log-likelihoods of each variant of Naive Bayes, in a form as sparse as the counts.

A value x of feature f adds x * (weights[f, c] + unseen[c] + shared[f]) to the score of class c,
where the weight is 0 for a class that never had the feature. Every document adds bias[c].
"""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from scipy.sparse import csr_array

from nbdask.kernels.arrays import Array, Float64Array, Int64Array
from nbdask.kernels.csr import (
    get_first_column,
    iterate_row_slices,
    repeat_per_nonzero,
    replace_values,
    sum_each_row,
)

#: `compute_finite_log` or `count_zero_factors`.
Logarithm = Callable[[Array], Float64Array]


def compute_finite_log(values: Array) -> Float64Array:
    """Return the logarithm, with 0 for log 0."""
    return np.log(np.where(values > 0, values, 1))


def count_zero_factors(values: Array) -> Float64Array:
    """Return 1 for each 0. In place of a logarithm, this counts a likelihood's zero factors."""
    return np.asarray(values <= 0, float)


@dataclass(frozen=True)
class LikelihoodTerms:
    """The terms of the formula in the module docstring."""

    #: Maps a slice of the count table's rows, and those rows, to their weights.
    compute_weights: Callable[[slice, csr_array], csr_array]
    #: Shape (classes,).
    unseen: Float64Array
    #: Shape (classes,).
    bias: Float64Array
    #: Shape (features,).
    shared: Float64Array


#: Takes a (features, classes) count table, the documents per class, alpha and a logarithm.
Likelihood = Callable[[csr_array, Int64Array, float, Logarithm], LikelihoodTerms]


def _sum_by_class(
    table: csr_array, get_values: Callable[[csr_array], Array] = attrgetter("data")
) -> Float64Array:
    """Sum each column of `table`. `get_values` maps a slice of rows to a value per nonzero."""
    totals = np.zeros(table.shape[1])
    for _, chunk in iterate_row_slices(table):
        totals += np.bincount(chunk.indices, get_values(chunk), len(totals))
    return totals


def compute_multinomial_terms(
    sums: csr_array, class_sizes: Int64Array, alpha: float, log: Logarithm
) -> LikelihoodTerms:
    """Compute the terms of P(f | c) = (sums[f, c] + alpha) / (total of c + alpha * features).

    McCallum and Nigam (1998), equation 6.
    """
    feature_count, class_count = sums.shape
    log_alpha = log(np.array(alpha))
    unseen = np.full(class_count, log_alpha)
    # Zero factors are counted in the numerators only, which already exclude an empty class.
    if log is compute_finite_log:
        unseen -= log(_sum_by_class(sums) + alpha * feature_count)

    def compute_weights(_: slice, chunk: csr_array) -> csr_array:
        return replace_values(chunk, log(chunk.data + alpha) - log_alpha)

    return LikelihoodTerms(compute_weights, unseen, np.zeros(class_count), np.zeros(feature_count))


def compute_complement_terms(
    sums: csr_array, class_sizes: Int64Array, alpha: float, log: Logarithm
) -> LikelihoodTerms:
    """Compute the terms of the reciprocal of the multinomial likelihood in all other classes.

    Rennie, Shih, Teevan and Karger (2003), equation 6.
    """
    return _compute_negated_rest_terms(sums, sum_each_row(sums), alpha)


def _compute_negated_rest_terms(
    sums: csr_array, feature_totals: Array, alpha: float
) -> LikelihoodTerms:
    """Compute the negated multinomial log-likelihood of the documents outside each class."""
    feature_count, class_count = sums.shape

    def compute_weights(row_slice: slice, chunk: csr_array) -> csr_array:
        totals = repeat_per_nonzero(chunk, feature_totals[row_slice])
        rest_sums = np.maximum(totals - chunk.data, 0)
        return replace_values(chunk, np.log((totals + alpha) / (rest_sums + alpha)))

    unseen = compute_finite_log(feature_totals.sum() - _sum_by_class(sums) + alpha * feature_count)
    shared = -np.log(feature_totals + alpha)
    return LikelihoodTerms(compute_weights, unseen, np.zeros(class_count), shared)


def compute_label_odds_terms(
    sums: csr_array, class_sizes: Int64Array, alpha: float, log: Logarithm
) -> LikelihoodTerms:
    """Compute each label's one-vs-rest multinomial log-odds. `sums[:, 0]` holds feature totals."""
    positive = compute_multinomial_terms(sums, class_sizes, alpha, log)
    negative = _compute_negated_rest_terms(sums, get_first_column(sums), alpha)

    def compute_weights(row_slice: slice, chunk: csr_array) -> csr_array:
        log_odds = (
            positive.compute_weights(row_slice, chunk).data
            + negative.compute_weights(row_slice, chunk).data
        )
        return replace_values(chunk, log_odds)[:, 1:]

    unseen = (positive.unseen + negative.unseen)[1:]
    return LikelihoodTerms(compute_weights, unseen, positive.bias[1:], negative.shared)


def compute_bernoulli_terms(
    frequencies: csr_array, class_sizes: Int64Array, alpha: float, log: Logarithm
) -> LikelihoodTerms:
    """Compute the terms of P(f | c) = (frequencies[f, c] + alpha) / (class_sizes[c] + 2 alpha).

    `frequencies` are document frequencies. The absence of a feature is evidence too, and goes into
    the bias. McCallum and Nigam (1998), equations 2 and 3.
    """
    feature_count = frequencies.shape[0]
    log_alpha = log(np.array(alpha))

    def compute_absence_terms(chunk: csr_array) -> Float64Array:
        sizes = class_sizes[chunk.indices]
        return log(sizes - chunk.data + alpha) - log(sizes + alpha)

    def compute_weights(_: slice, chunk: csr_array) -> csr_array:
        weights = log(chunk.data + alpha) - log_alpha - compute_absence_terms(chunk)
        return replace_values(chunk, weights)

    bias = _sum_by_class(frequencies, compute_absence_terms) + feature_count * (
        log(class_sizes + alpha) - log(class_sizes + 2 * alpha)
    )
    unseen = log_alpha - log(class_sizes + alpha)
    return LikelihoodTerms(compute_weights, unseen, bias, np.zeros(feature_count))


LIKELIHOODS = {
    "multinomial": compute_multinomial_terms,
    "complement": compute_complement_terms,
    "bernoulli": compute_bernoulli_terms,
}
