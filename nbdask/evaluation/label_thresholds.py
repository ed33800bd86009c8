"""Decision thresholds for multi-label classification, chosen to maximize F1.

Throughout, `scores` and `y_true` are (rows, labels). `macro` selects macro-F1 instead of micro-F1,
and `at_least_one` gives a row its best label if no label exceeds its threshold.
"""

import numpy as np

from nbdask.evaluation.f1 import compute_average_f1, compute_f1
from nbdask.kernels.arrays import Array, BoolArray, Float64Array

#: Infinite scores are clipped to this magnitude, so that midpoints are finite.
_MAX_SCORE = 1e30
#: A label with fewer positive rows uses the shared threshold.
_MIN_POSITIVE_ROWS = 10
_MICRO_F1_ITERATIONS = 5
_SMOOTHING_KERNEL = (1, 2, 3, 2, 1)


def _enumerate_thresholds(
    scores: Float64Array, y_true: BoolArray
) -> tuple[Float64Array, Float64Array]:
    """Return the threshold that exactly n rows exceed, and the true positives among those rows.

    Both are (labels, rows + 1), indexed by n. Where no threshold can separate equal scores, the
    true positives are -inf.
    """
    scores = np.clip(scores.T, -_MAX_SCORE, _MAX_SCORE)
    order = np.argsort(-scores, axis=1)
    descending = np.take_along_axis(scores, order, 1)
    edges = np.column_stack([descending[:, :1] + 1, descending, descending[:, -1:] - 1])
    cumulative = np.pad(np.take_along_axis(y_true.T, order, 1).cumsum(axis=1), ((0, 0), (1, 0)))
    true_positives = np.where(edges[:, :-1] - edges[:, 1:] > 1e-9, cumulative, -np.inf)
    true_positives[:, 0] = 0
    return (edges[:, :-1] + edges[:, 1:]) / 2, true_positives


def find_best_thresholds(
    scores: Float64Array, y_true: BoolArray, macro: bool = False
) -> Float64Array:
    """Return the threshold of each label that maximizes F1 on these rows.

    At the best micro-F1 F, each label independently maximizes true positives - F / 2 * predictions
    (Lipton, Elkan and Naryanaswamy, 2014), so a few fixed-point iterations on F find it.
    """
    thresholds, true_positives = _enumerate_thresholds(scores, y_true)
    labels = np.arange(len(thresholds))
    predicted_counts = np.arange(thresholds.shape[1])
    if macro:
        f1_scores = compute_f1(true_positives, y_true.sum(axis=0)[:, None], predicted_counts)
        return thresholds[labels, f1_scores.argmax(axis=1)]
    f1 = 0.5
    for _ in range(_MICRO_F1_ITERATIONS):
        best_counts = (true_positives - f1 / 2 * predicted_counts).argmax(axis=1)
        f1 = compute_f1(true_positives[labels, best_counts].sum(), y_true.sum(), best_counts.sum())
    return thresholds[labels, best_counts]


def find_top_cells(scores: Float64Array, y_true: BoolArray) -> Array:
    """Return the sorted flat indices of the scores that are high enough to be predicted at all."""
    cell_count = min(4 * int(y_true.sum()) + 100, scores.size)
    return np.sort(np.argpartition(-scores.ravel(), cell_count - 1)[:cell_count])


def apply_thresholds(
    scores: Float64Array, thresholds: Float64Array | float, at_least_one: bool
) -> BoolArray:
    """Return the (rows, labels) mask of the predicted labels."""
    y_pred = scores > thresholds
    if at_least_one:
        empty_rows = np.flatnonzero(~y_pred.any(axis=1))
        y_pred[empty_rows, scores[empty_rows].argmax(axis=1)] = True
    return y_pred


def find_shared_threshold(
    scores: Float64Array, y_true: BoolArray, macro: bool, at_least_one: bool
) -> float:
    """Return the single threshold for all labels that maximizes F1.

    F1 is flat and noisy near its maximum, so it is smoothed over neighbouring candidates.
    """
    scores = np.clip(scores, -_MAX_SCORE, _MAX_SCORE)
    descending = np.sort(scores.ravel()[find_top_cells(scores, y_true)])[::-1]
    predicted_counts = np.geomspace(0.25, 4, 41) * max(int(y_true.sum()), 1)
    candidates = descending[np.minimum(predicted_counts.astype(int), len(descending) - 1)]
    f1_scores = [
        compute_average_f1(apply_thresholds(scores, candidate, at_least_one), y_true, macro)
        for candidate in candidates
    ]
    smoothed = np.convolve(np.pad(f1_scores, 2, "edge"), _SMOOTHING_KERNEL, "valid")
    threshold = candidates[smoothed.argmax()]
    higher_scores = descending[descending > threshold]
    return float((threshold + higher_scores[-1]) / 2 if len(higher_scores) else threshold)


def choose_thresholds(
    scores: Float64Array, y_true: BoolArray, macro: bool, at_least_one: bool
) -> Float64Array:
    """Return per-label thresholds if they beat a shared one in two-fold cross-validation.

    Otherwise return the shared threshold for every label.
    """
    shared_threshold = find_shared_threshold(scores, y_true, macro, at_least_one)

    def fit_label_thresholds(rows: slice) -> Float64Array:
        is_frequent = y_true[rows].sum(axis=0) >= _MIN_POSITIVE_ROWS
        thresholds = np.full(len(is_frequent), shared_threshold)
        if is_frequent.any():
            thresholds[is_frequent] = find_best_thresholds(
                scores[rows][:, is_frequent], y_true[rows][:, is_frequent], macro
            )
        return thresholds

    out_of_fold_predictions = np.empty_like(y_true)
    for fold in (0, 1):
        thresholds = fit_label_thresholds(slice(1 - fold, None, 2))
        out_of_fold_predictions[fold::2] = apply_thresholds(
            scores[fold::2], thresholds, at_least_one
        )
    shared_predictions = apply_thresholds(scores, shared_threshold, at_least_one)
    shared_f1 = compute_average_f1(shared_predictions, y_true, macro)
    if compute_average_f1(out_of_fold_predictions, y_true, macro) > shared_f1:
        return fit_label_thresholds(slice(None))
    return np.full(scores.shape[1], shared_threshold)
