"""Means and variances of numeric columns by class, merged without loss of precision."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from nbdask.kernels.aggregation import build_membership_matrix
from nbdask.kernels.arrays import Float64Array
from nbdask.kernels.csr import repeat_per_nonzero, sum_each_row


@dataclass(frozen=True)
class Moments:
    """Arrays of shape (groups, columns). A mean of no values is 0."""

    count: Float64Array
    mean: Float64Array
    #: The sum of squared differences from the mean.
    sum_squared_deviations: Float64Array

    @classmethod
    def from_rows(cls, values: Float64Array) -> Moments:
        """Make each row of the (rows, columns) `values` a group. NaN is a missing value."""
        is_present = ~np.isnan(values)
        return cls(
            is_present.astype(float), np.where(is_present, values, 0), np.zeros(values.shape)
        )

    @classmethod
    def stack(cls, parts: list[Moments]) -> Moments:
        """Concatenate the groups of `parts`."""
        return cls(*map(np.concatenate, zip(*(part.arrays for part in parts), strict=True)))

    @classmethod
    def from_text(cls, text: str) -> Moments:
        """Decode the one group that `to_text` encoded."""
        return cls(*np.frombuffer(base64.b64decode(text), "<f8").reshape(3, 1, -1))

    def to_text(self, group_index: int) -> str:
        """Encode the group at `group_index` as base64 of little-endian float64."""
        values = np.array([array[group_index] for array in self.arrays], "<f8")
        return base64.b64encode(values.tobytes()).decode()

    def merge_by_name(self, names: Sequence[Any], target_names: Sequence[Any]) -> Moments:
        """Return a group for each of `target_names`, pooling those that `names` calls so."""
        index_by_name = {name: index for index, name in enumerate(target_names)}
        codes = np.array([index_by_name[name] for name in names], np.int32)
        return self.merge(build_membership_matrix(codes, len(target_names)))

    @property
    def arrays(self) -> tuple[Float64Array, Float64Array, Float64Array]:
        return self.count, self.mean, self.sum_squared_deviations

    def merge(self, membership: csr_array) -> Moments:
        """Pool the groups that each row of `membership` lists (Chan, Golub and LeVeque, 1979)."""
        shape = (membership.shape[0], self.count.shape[1])
        merged = Moments(np.zeros(shape), np.zeros(shape), np.zeros(shape))
        for column in range(shape[1]):
            count, mean, within_groups = (part[membership.indices, column] for part in self.arrays)
            pooled_count = sum_each_row(membership, count)
            pooled_mean = sum_each_row(membership, count * mean) / np.maximum(pooled_count, 1)
            between_groups = count * (mean - repeat_per_nonzero(membership, pooled_mean)) ** 2
            merged.count[:, column] = pooled_count
            merged.mean[:, column] = pooled_mean
            merged.sum_squared_deviations[:, column] = sum_each_row(
                membership, within_groups + between_groups
            )
        return merged

    def subtract(self, part: Moments) -> Moments:
        """Return, for each group of `part`, the moments of this single group without it."""
        count = self.count - part.count
        mean = self.mean + part.count * (self.mean - part.mean) / np.maximum(count, 1)
        between_groups = part.count * count / np.maximum(self.count, 1) * (mean - part.mean) ** 2
        return Moments(
            count,
            mean,
            np.maximum(
                self.sum_squared_deviations - part.sum_squared_deviations - between_groups, 0
            ),
        )
