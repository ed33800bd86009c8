"""Dual coordinate descent for the squared hinge loss, with one SIMD lane for each class.

This is algorithm 1 of Hsieh, Chang, Lin, Keerthi and Sundararajan (2008), with a prior variance for
each weight. Lanes are independent, so the grouping of classes does not affect the result.
`lanes.py` describes the `table` and `lanes` parameters.
"""

import numpy as np
from scipy.sparse import csr_array

from nbdask.kernels.arrays import Array, BoolArray, Float64Array, Int32Array, Int64Array
from nbdask.kernels.csr import get_csr_buffers
from nbdask.kernels.jit import as_index, i64, kernel
from nbdask.kernels.lanes import PREFETCH_DISTANCE, add_to_weights, dot_variances, dot_weights
from nbdask.kernels.simd import prefetch

#: A dual variable is updated only if the magnitude of its projected gradient exceeds this.
_GRADIENT_TOLERANCE = 1e-6
_TABLE_ALIGNMENT_BYTES = 128


def allocate_weight_table(feature_count: int, lane_count: int) -> Array:
    """Allocate float32 zeros of shape (feature_count, 2, lane_count), aligned to cache lines."""
    element_count = feature_count * 2 * lane_count
    buffer = np.zeros(element_count + _TABLE_ALIGNMENT_BYTES // 4, np.float32)
    start = -buffer.ctypes.data % _TABLE_ALIGNMENT_BYTES // 4
    return buffer[start : start + element_count].reshape(feature_count, 2, lane_count)


@kernel
def _run_epoch(
    lanes: tuple[int, ...],
    table: Array,
    indptr: Int64Array,
    indices: Int32Array,
    values: Array,
    order: Int64Array,
    costs: Array,
    curvatures: Array,
    tolerances: Float64Array,
    duals: Array,
    duality_gaps: Float64Array,
    objectives: Float64Array,
) -> None:
    """Minimise over the dual variables of each row in `order`. See `run_epoch` for the arrays.

    A lane is updated where the magnitude of its projected gradient exceeds `tolerances[lane]`.
    """
    margins = np.empty(len(lanes), np.float32)
    steps = np.zeros(len(lanes), np.float32)
    gradients = np.zeros(len(lanes))
    for position in range(len(order)):
        row = order[position]
        next_row = order[min(position + 1, len(order) - 1)]
        later_row = order[min(position + 2, len(order) - 1)]
        # Prefetch the data of the row after next: up to 512 entries, 16 to a cache line.
        for entry in range(
            indptr[later_row], min(indptr[later_row] + 512, indptr[later_row + 1] + 15), 16
        ):
            prefetch(indices, entry)
            prefetch(values, entry)
        prefetch(costs, later_row * len(duality_gaps))
        prefetch(duals, later_row * len(duality_gaps))
        prefetch(curvatures, later_row * len(lanes))
        # Prefetch the next row's first weights and variances; `dot_weights` prefetches the rest.
        for entry in range(
            indptr[next_row], min(indptr[next_row] + PREFETCH_DISTANCE, indptr[next_row + 1])
        ):
            prefetch(table, 2 * len(lanes) * i64(indices[as_index(entry)]))
            prefetch(table, 2 * len(lanes) * i64(indices[as_index(entry)]) + len(lanes))

        row_values = values[indptr[row] : indptr[row + 1]]
        row_indices = indices[indptr[row] : indptr[row + 1]]
        dot_weights(lanes, table, row_indices, row_values, margins)
        update_count = 0
        for lane in range(len(duality_gaps)):
            cost = costs[row, lane]
            dual = duals[row, lane]
            gradient = np.sign(cost) * margins[lane] - 1 + dual / (2 * abs(cost))
            gradient = gradient if dual > 0 else min(gradient, 0)
            duality_gaps[lane] += abs(cost) * gradient * gradient
            gradients[lane] = gradient if abs(gradient) > tolerances[lane] else 0
            objectives[lane] += dual / 2
            update_count += abs(gradient) > tolerances[lane]
        if update_count:
            if not curvatures[row, 0]:
                dot_variances(lanes, table, row_indices, row_values, curvatures[row])
            for lane in range(len(duality_gaps)):
                cost = costs[row, lane]
                dual = duals[row, lane]
                duals[row, lane] = max(
                    dual - gradients[lane] / (curvatures[row, lane] + 0.5 / abs(cost)), 0
                )
                steps[lane] = np.sign(cost) * (duals[row, lane] - dual)
            add_to_weights(lanes, table, row_indices, row_values, steps)


def run_epoch(
    table: Array,
    matrix: csr_array,
    order: Int64Array,
    costs: Array,
    curvatures: Array,
    active_mask: BoolArray,
    duals: Array,
) -> Float64Array:
    """Run one epoch, updating `table`, `curvatures` and `duals` in place.

    Args:
        table: float32 (features, 2, lanes), from `allocate_weight_table`.
        matrix: float32 (rows, features).
        order: The row indices, in the order to visit them.
        costs: float32 (rows, classes): each row's cost, with the sign of its label.
        curvatures: float32 (rows, lanes): a cache of the Gram matrix's diagonal. Pass zeros at
            first; a row is computed when it is first updated.
        active_mask: (classes,): the classes to update. There may be fewer classes than lanes.
        duals: float32 (rows, classes).

    Returns:
        Shape (2, classes). Row 0 is the duality gap, accumulated as the rows are visited. Row 1 is
        half the sum of the duals, which equals the objective at the optimum.
    """
    tolerances = np.where(active_mask, _GRADIENT_TOLERANCE, np.inf)
    gaps_and_objectives = np.zeros((2, len(active_mask)))
    _run_epoch(
        (0,) * table.shape[2],
        table,
        *get_csr_buffers(matrix),
        order,
        costs,
        curvatures,
        tolerances,
        duals,
        *gaps_and_objectives,
    )
    return gaps_and_objectives


@kernel
def _compute_products(
    lanes: tuple[int, ...],
    table: Array,
    indptr: Int64Array,
    indices: Int32Array,
    values: Array,
    squares: bool,
    out: Array,
) -> None:
    for row in range(len(out)):
        row_values = values[indptr[row] : indptr[row + 1]]
        # The slice is open-ended so that prefetching continues into the next rows.
        row_indices = indices[indptr[row] :]
        if squares:
            dot_variances(lanes, table, row_indices, row_values, out[row])
        else:
            dot_weights(lanes, table, row_indices, row_values, out[row])


def compute_products(table: Array, matrix: csr_array, squares: bool = False) -> Array:
    """Return `matrix @ weights`, or `matrix**2 @ variances` if `squares`: float32 (rows, lanes)."""
    products = np.empty((matrix.shape[0], table.shape[2]), np.float32)
    _compute_products((0,) * table.shape[2], table, *get_csr_buffers(matrix), squares, products)
    return products
