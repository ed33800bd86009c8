"""Selection of the minimum probability at which predictions reach a target precision."""

import numpy as np

from nbdask.evaluation.calibration import ValidationScores
from nbdask.evaluation.decisions import apply_calibration, logistic, softmax
from nbdask.evaluation.label_thresholds import find_top_cells
from nbdask.evaluation.ranking import Curve
from nbdask.kernels.arrays import Float64Array
from nbdask.results import Threshold
from nbdask.spec import Calibration

#: z-score of the Wilson lower bound; 2 allows for testing many thresholds.
_Z_SCORE = 2


def _compute_wilson_lower_bound(successes: Float64Array, trials: Float64Array) -> Float64Array:
    """Return the lower confidence bound of `successes / trials` (Wilson, 1927)."""
    half_width = _Z_SCORE * np.sqrt(successes * (trials - successes) / trials + _Z_SCORE**2 / 4)
    return (successes + _Z_SCORE**2 / 2 - half_width) / (trials + _Z_SCORE**2)


def _compute_precision_curve(
    validation: ValidationScores, calibration: Calibration, multilabel: bool
) -> tuple[Curve, Float64Array]:
    """Return the curve whose keys are calibrated probabilities, and each row's top probability."""
    logits = apply_calibration(validation.scores, calibration, multilabel)
    if multilabel:
        cells = find_top_cells(logits, validation.y_true)
        probabilities = logistic(logits.ravel()[cells])
        is_correct = validation.y_true.ravel()[cells]
        top_probabilities = logistic(logits.max(axis=1))
    else:
        probabilities = softmax(logits)[np.arange(len(logits)), validation.best]
        is_correct = validation.is_correct
        top_probabilities = probabilities
    curve = Curve.from_counts([(probabilities, np.column_stack([~is_correct, is_correct]))])
    return curve, top_probabilities


def _format_unreached_note(threshold: Threshold, curve: Curve) -> str:
    """Explain why the target precision is not guaranteed, and what was saved instead."""
    target_precision = threshold["min_precision"]
    row_count = threshold["documents"]
    has_support = curve.true_positives >= min(row_count // 20, 20)
    if (curve.precision >= target_precision)[has_support].any():
        reason = f"the {row_count:,} held-out rows are too few to tell"
    else:
        reason = "the model is not right that often at any threshold"
    return (
        f"A precision of {target_precision:.1%} cannot be promised: {reason}. The threshold saved "
        f"is the best that can, with {threshold['precision']:.1%} right on "
        f"{threshold['coverage']:.1%} of the rows."
    )


def choose_min_probability(
    validation: ValidationScores,
    calibration: Calibration,
    multilabel: bool,
    target_precision: float,
) -> Threshold:
    """Return the lowest threshold whose precision's lower bound reaches `target_precision`.

    If none reaches it, return the threshold with the highest lower bound, and a note.
    """
    curve, top_probabilities = _compute_precision_curve(validation, calibration, multilabel)
    lower_bounds = _compute_wilson_lower_bound(
        curve.true_positives, curve.true_positives + curve.false_positives
    )
    is_reached = bool((lower_bounds >= target_precision).any())
    required_bound = target_precision if is_reached else lower_bounds.max()
    index = int(np.flatnonzero(lower_bounds >= required_bound)[-1])
    # Halfway to the next probability, so that rounding cannot move a row across the threshold.
    min_probability = (curve.keys[index] + np.append(curve.keys, 0)[index + 1]) / 2
    threshold: Threshold = {
        "min_precision": target_precision,
        "min_probability": float(min_probability),
        "precision": float(curve.precision[index]),
        "coverage": float(np.mean(top_probabilities >= min_probability)),
        "documents": len(top_probabilities),
        "reached": is_reached,
    }
    if not is_reached:
        threshold["note"] = _format_unreached_note(threshold, curve)
    return threshold
