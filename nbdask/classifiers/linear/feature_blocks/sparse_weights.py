"""The weights of a sparse feature block, in the layout of the scoring kernel."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from nbdask.kernels.arrays import Float64Array, Int32Array
from nbdask.kernels.scores import compute_scores, densify_weight_rows


@dataclass(frozen=True)
class SparseWeights:
    """Pruned weights that sparse rows can be multiplied with."""

    #: (block columns, classes), from `densify_weight_rows`.
    table: csr_array
    #: The kernel's baseline group of each column. There is one group, whose baseline is 0.
    groups: Int32Array

    @classmethod
    def from_csr(cls, weights: csr_array) -> SparseWeights:
        """Convert (block columns, classes) `weights`."""
        column_count, class_count = weights.shape
        table = densify_weight_rows(weights, class_count, lambda _, rows: rows, np.float32)
        return cls(table, np.zeros(column_count, np.int32))

    def multiply(self, matrix: csr_array, column_indices: Int32Array) -> Float64Array:
        """Return the (rows, classes) product of `matrix` and the weights.

        Column j of `matrix` is the block's column `column_indices[j]`, or is ignored if that is -1.
        """
        baselines = np.zeros((1, self.table.shape[1]))
        return compute_scores(matrix, column_indices, self.table, self.groups, baselines)
