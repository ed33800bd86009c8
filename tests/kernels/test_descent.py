"""The solver's kernels, compared with a NumPy reference implementation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from nbdask.kernels.descent import allocate_weight_table, compute_products, run_epoch

ROW_COUNT = 9
FEATURE_COUNT = 70


def run_reference_epoch(matrix, order, costs, variances):
    """Run dual coordinate descent for one class, and return its weights and duals."""
    weights = np.zeros(FEATURE_COUNT)
    duals = np.zeros(ROW_COUNT)
    for row in order:
        x = matrix[row]
        y = np.sign(costs[row])
        ridge = 0.5 / abs(costs[row])
        gradient = y * weights @ x - 1 + duals[row] * ridge
        dual = max(duals[row] - gradient / (variances @ x**2 + ridge), 0)
        weights += (dual - duals[row]) * y * variances * x
        duals[row] = dual
    return weights, duals


@pytest.mark.parametrize(("lane_count", "class_count"), [(4, 3), (16, 16)])
@given(st.integers(0, 10**6))
def test_an_epoch_equals_the_reference_implementation(lane_count, class_count, seed):
    rng = np.random.default_rng(seed)
    shape = (ROW_COUNT, FEATURE_COUNT)
    values = rng.normal(size=shape)
    matrix = (values * (rng.random(shape) < rng.random((ROW_COUNT, 1)))).astype("f4") / 4
    order = rng.integers(0, ROW_COUNT, 20)
    table = allocate_weight_table(FEATURE_COUNT, lane_count)
    table[:, 1] = variances = rng.random((FEATURE_COUNT, lane_count)) + 0.1
    signs = rng.choice([-1, 1], (ROW_COUNT, class_count))
    costs = (signs * (rng.random(signs.shape) + 0.1)).astype("f4")
    active_mask = rng.random(class_count) < 0.8
    duals = np.zeros_like(costs)
    curvatures = np.zeros((ROW_COUNT, lane_count), "f4")

    run_epoch(table, csr_array(matrix), order, costs, curvatures, active_mask, duals)

    for lane in range(class_count):
        visited_rows = order if active_mask[lane] else []
        expected_weights, expected_duals = run_reference_epoch(
            matrix, visited_rows, costs[:, lane], variances[:, lane]
        )
        assert_allclose(table[:, 0, lane], expected_weights, atol=1e-4)
        assert_allclose(duals[:, lane], expected_duals, atol=1e-4)
    assert_allclose(compute_products(table, csr_array(matrix)), matrix @ table[:, 0], atol=1e-4)
