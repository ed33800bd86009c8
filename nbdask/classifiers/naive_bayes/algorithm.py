"""The Naive Bayes algorithm, whose model is the table of counts itself."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from nbdask.block import Block
from nbdask.classifiers.base import (
    Algorithm,
    CorpusStatistics,
    Model,
    ModelSpec,
    Settings,
    TrainingDataset,
    TrainingOptions,
    get_cached_vocabulary,
)
from nbdask.classifiers.naive_bayes.explanation import Explainer
from nbdask.classifiers.naive_bayes.scoring import LogPosterior
from nbdask.classifiers.scorer import Queries, Scorer
from nbdask.errors import OptionError
from nbdask.evaluation.scores import Scores
from nbdask.features.counts import Counts
from nbdask.features.priors import Priors
from nbdask.features.top_features import WordNames


def _apply_weighting(model: Model, blocks: Iterable[Block]) -> Iterator[Block]:
    """Yield each block with the model's weighting applied, and without unselected features."""
    for block in blocks:
        vocabulary = get_cached_vocabulary(model)
        vocabulary_indices = vocabulary.find(block.features)
        known_columns = np.flatnonzero(vocabulary_indices >= 0)
        matrix = vocabulary.apply_weighting(block.matrix, vocabulary_indices)[:, known_columns]
        yield replace(block, matrix=matrix, features=block.features.take(known_columns))


@dataclass(frozen=True)
class _BayesScorer(Scorer):
    """Scores queries by their unnormalised log posterior."""

    model: Model
    counts: Counts
    algorithm: NaiveBayes
    posterior: LogPosterior

    def compute_scores(self, queries: Queries) -> Iterator[Scores]:
        for batch in queries.iterate_slices(len(self.counts.classes)):
            matrix = batch.apply_weighting()
            is_known = batch.vocabulary_indices >= 0
            values = self.posterior.compute_scores(matrix, batch.vocabulary_indices, batch.numeric)
            yield Scores(values, evidence=partial(matrix.dot, is_known.astype(float)))

    def explain(self, query: Queries, names: WordNames) -> dict[str, Any]:
        algorithm = self.algorithm
        explainer = Explainer(
            self.posterior, self.counts, algorithm.classifier, algorithm.alpha, algorithm.priors
        )
        return explainer.explain(query, names, self.model.spec.reading.numeric)


@dataclass(frozen=True)
class NaiveBayes(Algorithm):
    """Multinomial, complement or Bernoulli Naive Bayes, according to `classifier`."""

    #: The additive smoothing constant.
    alpha: float
    priors: Priors

    scoring_settings = ("alpha", "priors")

    def get_weighting(self, requested: str) -> str:
        return "binary" if self.classifier == "bernoulli" else requested

    @property
    def class_priors(self) -> Priors:
        return self.priors

    def get_update_restriction(self, spec: ModelSpec) -> str | None:
        if not self.needs_training(spec):
            return None
        return (
            "it is Naive Bayes on tf-idf, where new documents change the weights of the old ones. "
            "Fit on all the data, or fit with --weighting counts or binary"
        )

    def validate(self, spec: ModelSpec) -> None:
        if self.alpha == 0 and self.classifier == "complement":
            raise OptionError(
                "Complement Naive Bayes divides by counts, so --alpha must be above 0; got 0."
            )
        if self.alpha == 0 and spec.reading.multilabel:
            raise OptionError("A multi-label model needs --alpha above 0; got 0.")

    def needs_training(self, spec: ModelSpec) -> bool:
        return self.get_weighting(spec.weighting) == "tfidf"

    def train(self, dataset: TrainingDataset, model: Model, options: TrainingOptions) -> Model:
        """Sum the tf-idf weighted rows, with the features and the IDF of the counting pass."""
        writer = model.spec.create_counts_writer(model.store)
        dataset.count("Weighting", writer, partial(_apply_weighting, model))
        return model

    def load(self, model: Model, counts: Counts) -> Scorer:
        is_binary = self.get_weighting(model.spec.weighting) == "binary"
        posterior = LogPosterior.fit(
            counts, self.classifier, self.alpha, self.priors, is_binary, model.spec.selection
        )
        return _BayesScorer(model, counts, self, posterior)

    def propose_candidates(self, spec: ModelSpec, statistics: CorpusStatistics) -> list[Settings]:
        changes: list[Settings] = [{"alpha": alpha} for alpha in (1.0, 0.3, 0.1, 0.03)]
        if not spec.reading.text:
            return changes
        if self.classifier != "bernoulli":
            # These settings interact, so they are varied jointly.
            combinations = product(("multinomial", "complement"), ("counts", "binary", "tfidf"))
            changes += [
                {"classifier": variant, "weighting": weighting, "alpha": alpha}
                for variant, weighting in combinations
                for alpha in (1.0, 0.1)
            ]
        changes += [{"max_features": limit} for limit in (3_000, 30_000, 300_000)]
        return [*changes, {"ngrams": 1}, {"ngrams": 2}]
