"""Calibration of the linear model on held-out training rows."""

from collections.abc import Sequence

import numpy as np

from nbdask.classifiers.linear.solver import Solver
from nbdask.classifiers.linear.validation import compute_fold_count
from nbdask.evaluation.calibration import ValidationScores, fit_calibration
from nbdask.spec import Calibration

#: With fewer training rows, the validation scores would be too noisy, so the default scale is used.
_MIN_ROW_COUNT = 100
_DEFAULT_SCALE = 3.0


def find_calibration(
    solver: Solver, row_count: int, labels: Sequence[str] | None, at_least_one: bool
) -> Calibration:
    """Solve without each validation fold in turn, and fit a calibration to the folds' scores.

    The last solution stays in `solver`, as a warm start for the final one. `labels` and
    `at_least_one` are as in `fit_calibration`.
    """
    if row_count < _MIN_ROW_COUNT:
        return Calibration(scale=_DEFAULT_SCALE, at_least_one=at_least_one)
    fold_scores = []
    for fold in range(compute_fold_count(row_count, solver.problem.class_count)):
        solver.solve(fold)
        values, y_true = solver.compute_validation_scores()
        evidence = np.zeros(len(values))
        fold_scores.append(ValidationScores(values, y_true, evidence, values.argmax(axis=1)))
    validation = ValidationScores.concatenate(fold_scores)
    return fit_calibration(validation, labels, "accuracy", at_least_one)
