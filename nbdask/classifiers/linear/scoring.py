"""Scores and explanations from a saved linear model."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from nbdask.classifiers.base import Model
from nbdask.classifiers.linear.feature_blocks.registry import compute_column_slices, load_blocks
from nbdask.classifiers.scorer import Queries, Scorer, sort_by_contribution
from nbdask.evaluation.scores import Scores
from nbdask.features.counts import Counts
from nbdask.features.top_features import WordNames, map_classes_to_values
from nbdask.kernels.csr import slice_csr_rows, vstack_csr
from nbdask.model.artifact_store import translate_corruption_errors
from nbdask.model.manifest import format_file_name
from nbdask.model.weights_file import WEIGHTS_CODEC


def _read_weights(model: Model, class_count: int, column_count: int) -> csr_array:
    """Return the saved weights as (columns, classes), after checking their shape."""
    tables = model.store.read_all(WEIGHTS_CODEC, model.get_files("weights"))
    by_class = vstack_csr(tables or [csr_array((0, 0))])
    expected_shape = (class_count, column_count)
    with translate_corruption_errors(model.store.url, format_file_name("weights")):
        if by_class.shape != expected_shape:
            raise ValueError(
                f"the weights have the shape {by_class.shape}; expected (classes, columns) = "
                f"{expected_shape}"
            )
        if (max_index := by_class.indices.max(initial=0)) >= column_count:
            raise ValueError(f"a weight has the column {max_index}; expected < {column_count}")
    return by_class.T.tocsr()


class LinearScorer(Scorer):
    """Sums the scores of the model's feature blocks."""

    def __init__(self, model: Model, counts: Counts) -> None:
        self._classes = counts.predictable_classes
        self._multilabel = counts.multilabel
        blocks = load_blocks(model, counts)
        column_slices = compute_column_slices(blocks)
        weights = _read_weights(model, len(self._classes), column_slices[-1].stop)
        self._weighted_blocks = [
            (block, block.convert_weights(slice_csr_rows(weights, columns.start, columns.stop)))
            for block, columns in zip(blocks, column_slices, strict=True)
        ]

    def _sum_block_scores(self, queries: Queries) -> Scores:
        block_scores = (
            block.compute_scores(queries, weights) for block, weights in self._weighted_blocks
        )
        first = next(block_scores)
        values = first.values
        derived_counts = first.derived_feature_counts
        for scores in block_scores:
            values += scores.values
            if derived_counts is None:
                derived_counts = scores.derived_feature_counts
            elif scores.derived_feature_counts is not None:
                # Two blocks can cover the same out-of-vocabulary word, so their counts do not add.
                derived_counts = np.maximum(derived_counts, scores.derived_feature_counts)
        return Scores(values, derived_feature_counts=derived_counts)

    def compute_scores(self, queries: Queries) -> Iterator[Scores]:
        return map(self._sum_block_scores, queries.iterate_slices(len(self._classes)))

    def explain(self, query: Queries, names: WordNames) -> dict[str, Any]:
        """Return the row's evidence, strongest first, its intercept and its scores."""
        scores = self._sum_block_scores(query).values[0]
        intercept = np.zeros(len(self._classes))
        evidence = []
        for block, weights in self._weighted_blocks:
            for contribution in block.explain(query, weights, names):
                if contribution.is_intercept:
                    intercept += contribution.scores
                else:
                    evidence.append(contribution)
        order = sort_by_contribution([term.scores for term in evidence], scores, self._multilabel)
        key_by_class = partial(map_classes_to_values, self._classes)
        return {
            "evidence": [
                {"feature": term.feature, "value": term.value, "adds": key_by_class(term.scores)}
                for term in (evidence[index] for index in order)
            ],
            "intercept": key_by_class(intercept),
            "score": key_by_class(scores),
        }
