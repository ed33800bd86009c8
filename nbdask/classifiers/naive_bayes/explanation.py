"""Decomposition of one document's Naive Bayes scores into per-feature contributions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nbdask.classifiers.naive_bayes.scoring import LogPosterior
from nbdask.classifiers.scorer import Queries, sort_by_contribution
from nbdask.features.counts import Counts
from nbdask.features.priors import Priors, compute_prior_probabilities
from nbdask.features.top_features import WordNames, format_feature, map_classes_to_values
from nbdask.kernels.arrays import Array, BoolArray, Float64Array, Int32Array

_NOTE_BY_VARIANT = {
    "bernoulli": "The score also counts the words that are absent.",
    "complement": "Complement scores divide by P, and use no prior.",
}


@dataclass(frozen=True)
class _Factor:
    """The effect of one feature or numeric column. Each array has shape (classes,)."""

    name: str
    #: The weighted value in the document.
    value: float
    #: What it adds to the log score.
    contribution: Float64Array
    training_count: Array
    likelihood: Float64Array


@dataclass(frozen=True)
class Explainer:
    """Builds the Naive Bayes fields of `nbdask explain`."""

    posterior: LogPosterior
    counts: Counts
    #: "multinomial", "complement" or "bernoulli".
    variant: str
    alpha: float
    priors: Priors

    def _compute_likelihoods(
        self, feature_indices: Int32Array, is_word: BoolArray, terms: Float64Array
    ) -> Float64Array:
        """Return P(feature | class), with the shape (features, classes) of `terms`.

        For complement it is P(feature | other classes), and for multi-label a likelihood ratio.
        """
        counts = self.counts
        likelihoods = np.exp(terms)
        if self.variant == "complement" and not counts.multilabel:
            likelihoods[is_word] = np.exp(-terms[is_word])
        elif self.variant == "bernoulli" and not counts.multilabel:
            frequencies = counts.documents[feature_indices[is_word]].toarray()
            denominators = counts.class_sizes + 2 * self.alpha
            likelihoods[is_word] = (frequencies + self.alpha) / denominators
        return likelihoods

    def _iterate_feature_factors(self, query: Queries, names: WordNames) -> Iterator[_Factor]:
        """Yield a factor for each known word or category of the single row in `query`."""
        counts = self.counts
        row = query.encode()
        terms = self.posterior.evidence.get_feature_terms(row.indices)
        if zero_factors := self.posterior.zero_factors:
            terms[zero_factors.get_feature_terms(row.indices) > 0.5] = -np.inf
        table = counts.documents if query.vocabulary.weighting == "binary" else counts.sums
        training_counts = table[row.indices].toarray()[:, counts.first_class_index :]
        is_word = query.vocabulary.is_word[row.indices]
        likelihoods = self._compute_likelihoods(row.indices, is_word, terms)
        for index, feature in enumerate(counts.features.take(row.indices).to_pylist()):
            value = row.data[index].item()
            yield _Factor(
                name=format_feature(feature, names),
                value=value,
                contribution=value * terms[index],
                training_count=training_counts[index],
                likelihood=likelihoods[index],
            )

    def _iterate_numeric_factors(
        self, query: Queries, column_names: Sequence[str]
    ) -> Iterator[_Factor]:
        """Yield a factor for each numeric column that has a value in `query`."""
        counts = self.counts
        for column in np.flatnonzero(~np.isnan(query.numeric[0])).tolist():
            term = self.posterior.compute_numeric_evidence(query.numeric, column)[0]
            yield _Factor(
                name=column_names[column],
                value=float(query.numeric[0, column]),
                contribution=term,
                training_count=counts.moments.count[counts.first_class_index :, column],
                likelihood=np.exp(term),
            )

    def explain(
        self, query: Queries, names: WordNames, numeric_columns: Sequence[str]
    ) -> dict[str, Any]:
        """Return the prior, the factors (strongest first) and the scores of the row in `query`."""
        counts = self.counts
        map_by_class = partial(map_classes_to_values, counts.predictable_classes)
        log_scores = self.posterior.compute_scores(
            query.apply_weighting(), query.vocabulary_indices, query.numeric
        )[0]
        factors = [
            *self._iterate_feature_factors(query, names),
            *self._iterate_numeric_factors(query, numeric_columns),
        ]
        contributions = [factor.contribution for factor in factors]
        order = sort_by_contribution(contributions, log_scores, counts.multilabel)
        with np.errstate(over="ignore"):
            unnormalised_scores = np.exp(log_scores)
        likelihood_title = "P outside" if self.variant == "complement" else "P"
        return {
            "prior": map_by_class(compute_prior_probabilities(counts, self.priors)),
            "evidence": [
                {
                    "feature": factor.name,
                    "value": factor.value,
                    "count": map_by_class(factor.training_count),
                    "likelihood": map_by_class(factor.likelihood),
                    "adds": map_by_class(factor.contribution),
                }
                for factor in (factors[index] for index in order)
            ],
            "log_score": map_by_class(log_scores),
            "score": map_by_class(unnormalised_scores),
            "likelihood_is": "ratio" if counts.multilabel else likelihood_title,
            "note": _NOTE_BY_VARIANT.get(self.variant, ""),
        }
