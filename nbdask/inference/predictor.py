"""A loaded model, which classifies blocks of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nbdask.block import Block
from nbdask.classifiers.base import Algorithm, Model, build_vocabulary
from nbdask.classifiers.scorer import Queries, Scorer
from nbdask.evaluation.decisions import Decisions, make_decisions
from nbdask.evaluation.predictions import PredictionBatch
from nbdask.evaluation.scores import Scores
from nbdask.features.counts import Counts
from nbdask.features.names import find_categorical_features
from nbdask.features.seen_words import SeenWords
from nbdask.features.vocabulary import Vocabulary
from nbdask.filesystem.threads import map_in_threads
from nbdask.kernels.arrays import Array, UInt8Array
from nbdask.kernels.scores import count_feature_coverage
from nbdask.model.process_cache import load_once

#: Bit flags that give each feature its index in the totals of `count_feature_coverage`.
_UNKNOWN = 1
_CATEGORICAL = 2


@dataclass(frozen=True)
class Predictor:
    """A model with its vocabulary and its scorer in memory."""

    model: Model
    #: The counts of the selected features.
    counts: Counts
    vocabulary: Vocabulary
    scorer: Scorer
    #: All training words, including unselected ones. None if only the vocabulary is known.
    seen_words: SeenWords | None

    @classmethod
    def load(cls, model: Model) -> Predictor:
        """Read the files of `model`."""
        counts, seen_words = model.read_features()
        vocabulary = build_vocabulary(model.spec, counts)
        return cls(model, counts, vocabulary, model.spec.algorithm.load(model, counts), seen_words)

    def replace_algorithm(self, algorithm: Algorithm) -> Predictor:
        """Return a predictor for `algorithm`, which may differ only in its `scoring_settings`."""
        if algorithm == self.model.spec.algorithm:
            return self
        model = replace(self.model, spec=replace(self.model.spec, algorithm=algorithm))
        return replace(self, model=model, scorer=algorithm.load(model, self.counts))

    def create_queries(self, block: Block, search_results: Sequence[Any] = ()) -> Queries:
        """Look up the features of `block` in the vocabulary, and return its rows as queries."""
        indices = self.vocabulary.find(block.features)
        return Queries(
            block.matrix, block.features, block.numeric, self.vocabulary, indices, search_results
        )

    def decide(self, scores: Scores) -> Decisions:
        """Apply the calibration and the thresholds of the model to `scores`."""
        labels = self.model.classes if self.counts.multilabel else None
        return make_decisions(scores, self.model.calibration, labels)

    def _flag_features(self, queries: Queries) -> tuple[UInt8Array, UInt8Array]:
        """Return the flags of each feature, relative to the vocabulary and to all training words.

        The two arrays are the same object if there are no `seen_words`.
        """
        vocabulary_flags = (queries.vocabulary_indices < 0).astype(np.uint8)
        vocabulary_flags[find_categorical_features(queries.features)] += _CATEGORICAL
        if not self.seen_words:
            return vocabulary_flags, vocabulary_flags
        training_flags = vocabulary_flags.copy()
        word_indices = np.flatnonzero(vocabulary_flags == _UNKNOWN)
        training_flags[word_indices] = ~self.seen_words.contains(
            queries.features.take(word_indices)
        )
        return vocabulary_flags, training_flags

    def predict(
        self, block: Block, search_results: Sequence[Any] = ()
    ) -> Iterator[PredictionBatch]:
        """Yield the predictions for consecutive slices of `block`."""
        read_spec = self.model.spec.reading
        queries = self.create_queries(block, search_results)
        vocabulary_flags, training_flags = self._flag_features(queries)
        start = 0
        for scores in self.scorer.compute_scores(queries):
            stop = start + len(scores.values)
            batch = block.slice_rows(start, stop)
            start = stop
            evidence_counts, totals = _measure_coverage(
                batch, scores, vocabulary_flags, training_flags
            )
            y_true, label_names = self.model.encode_labels(batch)
            yield PredictionBatch(
                batch,
                scores,
                self.decide(scores),
                label_names,
                y_true,
                read_spec.multilabel,
                read_spec.has_label_lists,
                evidence_counts,
                totals,
            )


def _measure_coverage(
    batch: Block, scores: Scores, vocabulary_flags: UInt8Array, training_flags: UInt8Array
) -> tuple[Array, dict[str, int]]:
    """Return each row's number of known features and numeric values, and the coverage totals."""
    known_counts, value_sums = count_feature_coverage(batch.matrix, vocabulary_flags)
    seen_counts = known_counts
    if training_flags is not vocabulary_flags:
        seen_counts, value_sums = count_feature_coverage(batch.matrix, training_flags)
    if scores.derived_feature_counts is not None:
        known_counts = known_counts + scores.derived_feature_counts
    numeric_counts = np.count_nonzero(~np.isnan(batch.numeric), axis=1)
    evidence_counts = known_counts + numeric_counts
    totals = {
        "tokens": int(value_sums[0] + value_sums[_UNKNOWN]),
        "unknown_tokens": int(value_sums[_UNKNOWN]),
        "unseen_values": int(value_sums[_CATEGORICAL | _UNKNOWN]),
        "without_evidence": int(np.count_nonzero(evidence_counts == 0)),
        "unfamiliar": int(np.count_nonzero(seen_counts + numeric_counts == 0)),
    }
    return evidence_counts, totals


def get_cached_predictors(models: Sequence[Model]) -> list[Predictor]:
    """Return a predictor for each model, loading them once per process."""
    key = tuple(model.cache_key for model in models)
    return load_once(key, lambda: map_in_threads(Predictor.load, models))


def get_cached_predictor(model: Model) -> Predictor:
    """Return the predictor for `model`, loading it once per process."""
    return get_cached_predictors([model])[0]
