"""The likelihood of numeric columns (John and Langley, 1995)."""

from dataclasses import dataclass

import numpy as np

from nbdask.features.moments import Moments
from nbdask.kernels.arrays import Float64Array

#: As in scikit-learn, this fraction of the largest variance is added to every variance.
VARIANCE_SMOOTHING = 1e-9


@dataclass(frozen=True)
class Gaussians:
    """A normal distribution for each (class, column)."""

    mean: Float64Array
    variance: Float64Array

    @classmethod
    def fit(cls, by_class: Moments, overall: Moments) -> Gaussians:
        """Estimate from moments. A class with no value in a column gets the `overall` estimate."""
        overall_variance = overall.sum_squared_deviations / np.maximum(overall.count, 1)
        class_variance = by_class.sum_squared_deviations / np.maximum(by_class.count, 1)
        has_values = by_class.count > 0
        variance = np.where(has_values, class_variance, overall_variance)
        variance += VARIANCE_SMOOTHING * overall_variance.max(initial=0)
        # A constant column must not separate classes by rounding error. A NaN mean disables it.
        is_constant = np.sqrt(overall_variance) <= 1e-14 * np.abs(overall.mean)
        mean = np.where(has_values, by_class.mean, overall.mean)
        return cls(np.where(is_constant, np.nan, mean), np.where(is_constant, 1, variance))

    def compute_log_density(self, values: Float64Array, column: int) -> Float64Array:
        """Return the log density of `values[:, column]`, with shape (rows, classes).

        It is 0 for a missing value and for a constant column.
        """
        mean = self.mean[:, column]
        variance = self.variance[:, column]
        squared_z_scores = (values[:, column, None] - mean) ** 2 / variance
        log_density = -0.5 * (np.log(2 * np.pi * variance) + squared_z_scores)
        return np.nan_to_num(log_density, neginf=-1e300)
