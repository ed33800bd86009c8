"""Fitting of a `Calibration` to the scores of validation rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
lazy from scipy.optimize import minimize

from nbdask.evaluation.decisions import (
    apply_calibration,
    get_top_scores,
    logistic,
    select_best_classes,
    softmax,
)
from nbdask.evaluation.label_thresholds import choose_thresholds, find_top_cells
from nbdask.evaluation.scores import Scores
from nbdask.kernels.arrays import Array, BoolArray, Float64Array
from nbdask.spec import Calibration

#: Rows are subsampled so that the optimizer evaluates at most about this many scores.
_MAX_SCORE_COUNT = 300_000


@dataclass(frozen=True)
class ValidationScores:
    """A model's scores for rows that it was not trained on, with their true labels."""

    #: (rows, classes), as in `Scores`.
    values: Float64Array
    #: (rows, classes).
    y_true: BoolArray
    #: (rows,): the result of `Scores.evidence`, or zeros.
    evidence: Float64Array
    #: The index of each row's best class.
    best: Array
    are_vote_fractions: bool = False

    @classmethod
    def from_scores(
        cls, score_batches: Iterable[Scores], columns: Sequence[int], y_true: BoolArray
    ) -> ValidationScores:
        """Concatenate `score_batches`. `columns` maps the model's classes to those of `y_true`."""
        batches = list(score_batches)
        are_vote_fractions = batches[0].are_vote_fractions
        values = np.full(y_true.shape, 0.0 if are_vote_fractions else -np.inf)
        values[:, columns] = np.concatenate([batch.values for batch in batches])
        evidence = [
            batch.evidence() if batch.evidence else np.zeros(len(batch.values)) for batch in batches
        ]
        best_classes = [select_best_classes(batch.values, batch) for batch in batches]
        best_columns = np.take(columns, np.concatenate(best_classes))
        return cls(values, y_true, np.concatenate(evidence), best_columns, are_vote_fractions)

    @classmethod
    def concatenate(cls, parts: Sequence[ValidationScores]) -> ValidationScores:
        return replace(
            parts[0],
            values=np.concatenate([part.values for part in parts]),
            y_true=np.concatenate([part.y_true for part in parts]),
            evidence=np.concatenate([part.evidence for part in parts]),
            best=np.concatenate([part.best for part in parts]),
        )

    def take(self, rows: Any) -> ValidationScores:
        """Return the rows that `rows`, any NumPy index, selects."""
        return replace(
            self,
            values=self.values[rows],
            y_true=self.y_true[rows],
            evidence=self.evidence[rows],
            best=self.best[rows],
        )

    @property
    def scores(self) -> Scores:
        return Scores(self.values, self.are_vote_fractions, lambda: self.evidence)

    @property
    def is_correct(self) -> BoolArray:
        """Whether each row's best class is a true label."""
        return self.y_true[np.arange(len(self.best)), self.best]


def _compute_log_loss(probabilities: Float64Array, is_positive: BoolArray) -> float:
    """Return the binary log loss against Platt's (1999) smoothed targets.

    The smoothing keeps a sample without errors from producing probabilities of 1.
    """
    positive_count = is_positive.sum()
    negative_count = (~is_positive).sum()
    targets = np.where(
        is_positive, (positive_count + 1) / (positive_count + 2), 1 / (negative_count + 2)
    )
    clipped = np.clip(probabilities, 1e-9, 1 - 1e-9)
    return float(-np.mean(targets * np.log(clipped) + (1 - targets) * np.log1p(-clipped)))


def _decode_parameters(
    are_vote_fractions: bool, multilabel: bool, parameters: Float64Array
) -> Calibration:
    """Map the optimizer's unconstrained `parameters` (3, or 5 for multi-label) to valid ranges."""
    fields = {"scale": np.exp(np.clip(parameters[0], -20, 20))}
    if are_vote_fractions:
        fields["smoothing"] = np.exp(np.clip(3 * parameters[1] - 4, -12, 3))
    else:
        fields["damping"] = np.clip(parameters[1], 0, 1.5)
    if multilabel:
        fields["shift"] = parameters[2]
        fields["contrast"] = np.clip(parameters[3], 0, 0.9)
        fields["upper_slope"] = np.exp(np.clip(parameters[4], -2, 1))
    else:
        fields["power"] = np.exp(np.clip(parameters[2], -1.5, 1))
    return Calibration(**{name: value.item() for name, value in fields.items()})


def _extract_top_cells(validation: ValidationScores) -> ValidationScores:
    """Return a row for each high-scoring (row, label): its score, and its row's top score.

    The other cells are certain negatives, and so many that they would dominate the loss.
    """
    logits = apply_calibration(validation.scores, Calibration(damping=0.5), multilabel=True)
    cells = find_top_cells(logits, validation.y_true)
    rows = cells // validation.values.shape[1]
    top_scores = get_top_scores(validation.values)[rows]
    return replace(
        validation,
        values=np.column_stack([validation.values.ravel()[cells], top_scores]),
        y_true=validation.y_true.ravel()[cells, None],
        evidence=validation.evidence[rows],
        best=np.zeros(len(cells), int),
    )


def _minimize_log_loss(validation: ValidationScores, multilabel: bool) -> Calibration:
    """Search a grid of scales for a starting point, then refine all parameters by Nelder-Mead."""
    sample = _extract_top_cells(validation) if multilabel else validation
    stride = -(-sample.values.size // _MAX_SCORE_COUNT)
    sample = sample.take(slice(None, None, stride))
    is_correct = sample.is_correct
    decode = partial(_decode_parameters, validation.are_vote_fractions, multilabel)

    def compute_loss(parameters: Float64Array) -> float:
        logits = apply_calibration(sample.scores, decode(parameters), multilabel)
        probabilities = logistic(logits) if multilabel else softmax(logits)
        return _compute_log_loss(probabilities[np.arange(len(logits)), sample.best], is_correct)

    parameter_count = 5 if multilabel else 3
    grid = (np.array([log_scale, 0.5, 0, 0.1, 0])[:parameter_count] for log_scale in range(-5, 6))
    start = min(grid, key=compute_loss)
    steps = np.diag([0.7, 0.25, 0.5, 0.3, -0.5][:parameter_count])
    options = {
        "initial_simplex": np.vstack([start, start + steps]),
        "xatol": 0.02,
        "fatol": 1e-5,
        "maxfev": 100 * parameter_count,
    }
    return decode(minimize(compute_loss, start, method="Nelder-Mead", options=options).x)


def fit_calibration(
    validation: ValidationScores, labels: Sequence[str] | None, objective: str, at_least_one: bool
) -> Calibration:
    """Return the calibration that minimizes the log loss of each row's best class being correct.

    Given the names of `labels` (multi-label), minimize the log loss of each label instead, and
    choose thresholds for `objective`. `at_least_one` then gives every row a label.
    """
    calibration = _minimize_log_loss(validation, multilabel=labels is not None)
    if labels is None:
        return calibration
    if validation.are_vote_fractions:
        scores = validation.values
    else:
        scores = apply_calibration(validation.scores, calibration, multilabel=True)
    thresholds = choose_thresholds(scores, validation.y_true, objective == "macro-f1", at_least_one)
    return calibration.replace(
        thresholds=dict(zip(labels, thresholds.tolist(), strict=True)),
        at_least_one=at_least_one,
    )
