"""The F1 score: from counts, from indicator matrices, and decomposed by row."""

from typing import Any

import numpy as np

from nbdask.kernels.arrays import BoolArray, Float64Array


def compute_f1(true_positives: Any, actual_count: Any, predicted_count: Any) -> Any:
    """Return F1, or 0 where there is neither an actual nor a predicted positive.

    The arguments are numbers, or arrays that broadcast together.
    """
    return 2 * true_positives / np.maximum(actual_count + predicted_count, 1)


def compute_average_f1(y_pred: BoolArray, y_true: BoolArray, macro: bool) -> float:
    """Return the micro-F1 of two (rows, labels) matrices, or the macro-F1 over all labels."""
    axis = 0 if macro else None
    true_positives = (y_pred & y_true).sum(axis=axis)
    return float(np.mean(compute_f1(true_positives, y_true.sum(axis=axis), y_pred.sum(axis=axis))))


def compute_f1_row_scores(y_pred: BoolArray, y_true: BoolArray, macro: bool) -> Float64Array:
    """Return a score for each row of two (rows, labels) matrices, whose mean is their F1.

    The scores linearize F1 (the delta method), so their variance gives its standard error.
    Macro-F1 averages over the labels that occur in `y_pred` or `y_true`.
    """
    if not macro:
        return _linearize_micro_f1(y_pred, y_true)
    labels = np.flatnonzero((y_pred | y_true).any(axis=0))
    label_scores = (_linearize_micro_f1(y_pred[:, [label]], y_true[:, [label]]) for label in labels)
    return sum(label_scores, np.zeros(len(y_true))) / max(len(labels), 1)


def _linearize_micro_f1(y_pred: BoolArray, y_true: BoolArray) -> Float64Array:
    """Return micro-F1 plus each row's first-order influence on it."""
    true_positives = (y_pred & y_true).sum(axis=1)
    actual_counts = y_true.sum(axis=1)
    predicted_counts = y_pred.sum(axis=1)
    f1 = compute_f1(true_positives.sum(), actual_counts.sum(), predicted_counts.sum())
    denominators = actual_counts + predicted_counts
    return f1 + (2 * true_positives - f1 * denominators) / max(denominators.mean(), 1e-9)
