"""The objectives of --tune, linearised into a score for each row.

The mean of the row scores is the objective. The paired differences between two candidates' row
scores give the standard error of the difference in their objectives (the delta method).
"""

import numpy as np

from nbdask.evaluation.calibration import ValidationScores
from nbdask.evaluation.decisions import apply_calibration
from nbdask.evaluation.f1 import compute_f1_row_scores
from nbdask.evaluation.label_thresholds import apply_thresholds, find_shared_threshold
from nbdask.kernels.arrays import BoolArray, Float64Array
from nbdask.kernels.ranks import compute_rank_keys
from nbdask.spec import Calibration


def _linearize_average_precision(scores: Float64Array, y_true: BoolArray) -> Float64Array:
    """Return row scores whose mean is the macro average precision.

    For each of its true classes, a row contributes the precision with its score as the threshold.
    """
    row_scores = np.zeros(len(y_true))
    class_indices = np.flatnonzero(y_true.any(axis=0))
    for class_index in class_indices:
        positive_rows = np.flatnonzero(y_true[:, class_index])
        sort_keys = -scores[:, class_index]
        positive_keys = sort_keys[positive_rows]
        true_positives = np.searchsorted(np.sort(positive_keys), positive_keys, "right")
        predicted_positives = np.searchsorted(np.sort(sort_keys), positive_keys, "right")
        precisions = true_positives / predicted_positives
        row_scores[positive_rows] += precisions * len(y_true) / len(positive_rows)
    return row_scores / max(len(class_indices), 1)


def compute_row_scores(
    validation: ValidationScores, objective: str, multilabel: bool
) -> Float64Array:
    """Return each row's score for `objective`: "accuracy", "macro-f1" or "average-precision"."""
    y_true = validation.y_true
    if not len(y_true):
        return np.empty(0)
    scores = apply_calibration(validation.scores, Calibration(damping=0.5), multilabel)
    if objective == "average-precision":
        if not (multilabel or validation.are_vote_fractions):
            scores = compute_rank_keys(scores)
        return _linearize_average_precision(scores, y_true)
    is_macro = objective == "macro-f1"
    if multilabel:
        at_least_one = bool(y_true.any(axis=1).all())
        threshold = find_shared_threshold(scores, y_true, is_macro, at_least_one)
        y_pred = apply_thresholds(scores, threshold, at_least_one)
    else:
        y_pred = validation.best[:, None] == np.arange(y_true.shape[1])
    return compute_f1_row_scores(y_pred, y_true, is_macro)
