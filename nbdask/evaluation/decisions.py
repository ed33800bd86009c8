"""Conversion of a classifier's scores to predicted classes, probabilities and margins."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from nbdask.evaluation.label_thresholds import apply_thresholds
from nbdask.evaluation.scores import Scores
from nbdask.kernels.arrays import Array, BoolArray, Float64Array, Int64Array
from nbdask.kernels.csr import make_indicator_matrix
from nbdask.spec import Calibration

#: Scores within this relative distance differ only by rounding, and are tied.
_RELATIVE_TOLERANCE = 1e-13
#: The absolute equivalent, for log-odds against a threshold and for vote fractions.
_ABSOLUTE_TOLERANCE = 1e-11
#: For up to this many top classes, repeated `argmax` is used instead of a sort.
_MAX_ARGMAX_PASSES = 8


@dataclass(frozen=True)
class Decisions:
    """The predicted classes of a batch of rows: one each, or any number for multi-label."""

    #: (rows, classes) indicator matrix of the predictions.
    chosen: csr_array
    #: The probability and the margin of each nonzero of `chosen`. Votes have no margin.
    probability: Float64Array
    margin: Float64Array | None
    #: (rows, classes).
    probabilities: Float64Array
    #: (rows, classes) logits, which keep their order where probabilities round to 0 or 1.
    #: For uncalibrated votes, this is the same object as `probabilities`.
    scores: Float64Array
    #: Whether each row reaches the minimum probability; None if there is no minimum.
    accepted: BoolArray | None
    #: Whether each class was decided independently, so that `scores` are log-odds.
    is_multilabel: bool


def softmax(logits: Float64Array) -> Float64Array:
    """Convert (rows, classes) logits to probabilities.

    `scipy.special.softmax` is not used, as its import would add about 0.1 s to `nbdask predict`.
    """
    probabilities = logits - logits.max(axis=1, keepdims=True)
    np.exp(probabilities, out=probabilities)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities


def logistic(log_odds: Float64Array) -> Float64Array:
    """Convert log-odds to probabilities.

    `scipy.special.expit` is not used, as its import would add about 0.1 s to `nbdask predict`.
    """
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-log_odds))


def get_top_scores(values: Float64Array) -> Float64Array:
    """Return each row's highest finite score, or 0 if it has none.

    A label that every training document had scores infinity.
    """
    return np.nan_to_num(values.max(axis=1, where=np.isfinite(values), initial=-np.inf), neginf=0)


def apply_calibration(scores: Scores, calibration: Calibration, multilabel: bool) -> Float64Array:
    """Return the calibrated (rows, classes) logits.

    Vote fractions become logits only if `calibration.smoothing` is set.
    """
    values = scores.values
    if calibration.smoothing is not None:
        log_complement = np.log(1 - values + calibration.smoothing) if multilabel else 0
        values = np.log(values + calibration.smoothing) - log_complement
    if not calibration.rescales_scores:
        return values
    scale: Any = calibration.scale
    if calibration.damping and scores.evidence:
        scale = scale / (1 + scores.evidence()[:, None]) ** calibration.damping
    if calibration.contrast:
        values = values - calibration.contrast * get_top_scores(values)[:, None]
    values = values * scale + calibration.shift
    if calibration.upper_slope != 1:
        values[values > 0] *= calibration.upper_slope
    if calibration.power == 1:
        return values
    return -((values.max(axis=1, keepdims=True) - values) ** calibration.power)


def select_best_classes(values: Float64Array, scores: Scores) -> Array:
    """Return each row's argmax of `values` (raw or calibrated), breaking ties as `scores` says."""
    maxima = values.max(axis=1, keepdims=True)
    if scores.are_vote_fractions:
        is_maximal = values >= maxima - _ABSOLUTE_TOLERANCE
    else:
        is_maximal = values >= maxima - _RELATIVE_TOLERANCE * (1 + np.abs(maxima))
    if scores.tie_order is None:
        return is_maximal.argmax(axis=1)
    last_rank = np.iinfo(scores.tie_order.dtype).max
    return np.where(is_maximal, scores.tie_order, last_rank).argmin(axis=1)


def _compute_margins(values: Float64Array, best_classes: Array) -> Float64Array:
    """Return each row's best score minus its second best. `values` is modified and restored."""
    rows = np.arange(len(values))
    best_scores = values[rows, best_classes]
    values[rows, best_classes] = -np.inf
    second_scores = values.max(axis=1)
    values[rows, best_classes] = best_scores
    return np.maximum(best_scores - second_scores, 0)


def _convert_mask_to_csr(mask: BoolArray) -> csr_array:
    indptr = np.concatenate([[0], np.cumsum(np.count_nonzero(mask, axis=1))])
    return make_indicator_matrix(np.flatnonzero(mask) % mask.shape[1], indptr, mask.shape[1])


def _select_labels(
    values: Float64Array, scores: Scores, calibration: Calibration, labels: Sequence[str]
) -> BoolArray:
    """Return the (rows, labels) mask of the `values` that exceed their labels' thresholds."""
    thresholds: Any = 0.5 if scores.are_vote_fractions else 0.0
    if calibration.thresholds:
        # A label that an update added has no fitted threshold.
        thresholds = np.array([calibration.thresholds.get(name, thresholds) for name in labels])
    y_pred = apply_thresholds(values, thresholds + _ABSOLUTE_TOLERANCE, calibration.at_least_one)
    if scores.tie_order is not None:
        y_pred |= (values >= thresholds - _ABSOLUTE_TOLERANCE) & (scores.tie_order == 0)
    return y_pred


def make_decisions(
    scores: Scores, calibration: Calibration, labels: Sequence[str] | None = None
) -> Decisions:
    """Predict each row's best class or, given the names of `labels`, all above their thresholds."""
    multilabel = labels is not None
    if scores.are_vote_fractions and calibration.smoothing is None:
        logits = probabilities = scores.values
    else:
        logits = apply_calibration(scores, calibration, multilabel)
        probabilities = logistic(logits) if multilabel else softmax(logits)
    # Calibration changes the probabilities of votes, but not their outcome.
    values = scores.values if scores.are_vote_fractions else logits
    min_probability = calibration.min_probability

    if labels is None:
        best_classes = select_best_classes(values, scores)
        row_count, class_count = values.shape
        chosen = make_indicator_matrix(best_classes, np.arange(row_count + 1), class_count)
        probability = probabilities[np.arange(row_count), best_classes]
        margin = None if scores.are_vote_fractions else _compute_margins(values, best_classes)
        accepted = None if min_probability is None else probability >= min_probability
    else:
        if min_probability is None:
            y_pred = _select_labels(values, scores, calibration, labels)
        else:
            y_pred = probabilities >= min_probability
        chosen = _convert_mask_to_csr(y_pred)
        probability = probabilities[y_pred]
        margin = None if scores.are_vote_fractions else values[y_pred]
        accepted = None if min_probability is None else np.count_nonzero(y_pred, axis=1) > 0
    return Decisions(chosen, probability, margin, probabilities, logits, accepted, multilabel)


def select_top_classes(decisions: Decisions, count: int) -> Int64Array:
    """Return the (rows, count) best class indices, best first. Predicted classes win ties."""
    count = min(count, decisions.scores.shape[1])
    is_predicted = decisions.chosen.toarray() > 0
    scores = np.clip(decisions.scores, -1e300, 1e300)
    tie_bonus = 10 * _ABSOLUTE_TOLERANCE * (1 + np.abs(scores))
    scores = np.where(is_predicted, scores + tie_bonus, scores)
    if count > _MAX_ARGMAX_PASSES:
        return np.argsort(-scores, axis=1, kind="stable")[:, :count]
    top_classes = np.empty((len(scores), count), np.int64)
    for rank in range(count):
        top_classes[:, rank] = scores.argmax(axis=1)
        scores[np.arange(len(scores)), top_classes[:, rank]] = -np.inf
    return top_classes
