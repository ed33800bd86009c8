"""Selection of the weights to save, relative to feature magnitudes and the range of the scores."""

import numpy as np
from scipy.sparse import csr_array

from nbdask.cancellation import iterate_until_cancelled
from nbdask.classifiers.linear.problem import Problem
from nbdask.kernels.arrays import Array, BoolArray
from nbdask.kernels.csr import make_csr
from nbdask.model.arrays_file import ARRAYS_CODEC
from nbdask.model.artifact_store import ArtifactStore
from nbdask.model.weights_file import WEIGHTS_CODEC

#: A weight is dropped if it changes no score by this fraction of its class's score scale.
_MIN_CONTRIBUTION = 2e-3
#: Limit on the root mean square of the total change of a class's scores, in the same unit.
_MAX_SCORE_ERROR = 4e-3
_QUARTILE_RANGE_FACTOR = 8
_SAMPLE_ROW_COUNT = 2048


def compute_column_magnitudes(problem: Problem, shard: int) -> Array:
    """Return the largest absolute value of each column in the batches of `shard`."""
    magnitudes = np.zeros(problem.column_count, np.float32)
    for batch_index in iterate_until_cancelled(problem.get_batch_indices(shard)):
        matrix = problem.load_batch(batch_index).matrix
        np.maximum.at(magnitudes, matrix.indices, np.abs(matrix.data))
    return magnitudes


def select_weights(problem: Problem, weights: Array, magnitudes: Array | None) -> BoolArray:
    """Return the mask of the (columns, classes) `weights` to save.

    `magnitudes` holds each column's largest absolute value, or is None if rows are normalised.
    Classes are pruned independently, so the result does not depend on how tasks group them.
    The weights of blocks without counts, such as numbers and the intercept, are always saved.
    """
    contributions = np.abs(weights)
    if magnitudes is not None:
        contributions *= magnitudes[:, None]
    for block in problem.layout:
        if not block.has_counts:
            contributions[block.columns] = np.inf

    batch = problem.load_batch(0)
    sample = batch.matrix[batch.permute_rows(seed=0)[:_SAMPLE_ROW_COUNT]]
    used_columns, indices = np.unique(sample.indices, return_inverse=True)
    shape = sample.shape[0], len(used_columns)
    sample = csr_array((sample.data.astype(float), indices, sample.indptr), shape)
    thresholds = [
        _find_threshold(sample, class_weights, class_contributions)
        for class_weights, class_contributions in zip(
            weights[used_columns].T, contributions[used_columns].T, strict=True
        )
    ]
    return contributions > np.array(thresholds, np.float32)


def write_pruned_weights(
    problem: Problem, magnitudes: Array | None, model_store: ArtifactStore, task: tuple[str, str]
) -> int:
    """Prune the weights of one group of classes, write them, and return the group's class count.

    `task` holds the file's name in `problem.store`, and its name in `model_store`.
    """
    source_name, target_name = task
    (weights,) = problem.store.read(ARRAYS_CODEC, source_name)
    column_count, class_count = weights.shape
    selected = np.flatnonzero(select_weights(problem, weights, magnitudes))
    columns, classes = np.divmod(selected, class_count)
    indptr = np.searchsorted(columns, np.arange(column_count + 1))
    by_column = make_csr(weights.ravel()[selected], classes, indptr, class_count)
    model_store.write(WEIGHTS_CODEC, by_column.T.tocsr(), target_name)
    return class_count


def _compute_score_scale(scores: Array) -> float:
    """Return the SVM's margin of 1, or less if `scores` vary less, as with a low cost.

    The interquartile range keeps a few rows with large values from setting the scale.
    """
    minimum, lower, upper, maximum = np.quantile(np.unique(scores), [0, 0.25, 0.75, 1])
    return float(min(1, maximum - minimum, _QUARTILE_RANGE_FACTOR * (upper - lower)))


def _find_threshold(sample: csr_array, weights: Array, contributions: Array) -> float:
    """Return the contribution up to which one class's weights are dropped."""
    score_scale = _compute_score_scale(sample @ weights)
    if score_scale == 0:
        return 0.0
    threshold = _MIN_CONTRIBUTION * score_scale
    # In a row with many features, contributions that are each negligible can add up.
    while True:
        score_errors = sample @ np.where(contributions > threshold, 0, weights)
        if np.sqrt(np.mean(score_errors**2)) <= _MAX_SCORE_ERROR * score_scale:
            return threshold
        threshold /= 2
