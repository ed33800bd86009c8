"""The F1 functions against scikit-learn's `f1_score`."""

import numpy as np
import pytest
from sklearn.metrics import f1_score

from nbdask.evaluation.f1 import compute_average_f1, compute_f1, compute_f1_row_scores


@pytest.mark.parametrize("average", ["micro", "macro"])
def test_average_f1_and_the_mean_row_score_equal_scikit_learn(average):
    y_pred, y_true = np.random.default_rng(0).random((2, 60, 4)) < 0.3
    expected = pytest.approx(f1_score(y_true, y_pred, average=average))
    assert compute_average_f1(y_pred, y_true, average == "macro") == expected
    assert compute_f1_row_scores(y_pred, y_true, average == "macro").mean() == expected


def test_f1_is_zero_without_positives():
    assert compute_f1(0, 0, 0) == 0
