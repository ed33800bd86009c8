"""The prior variance of each weight.

With the Bayes prior, the variance of a counted column is proportional to the magnitude of its
Naive Bayes log-count ratio (Wang and Manning, 2012).
"""

import numpy as np

from nbdask.classifiers.linear.batches import TrainingBatch
from nbdask.classifiers.linear.layout import read_document_frequencies
from nbdask.classifiers.linear.problem import Problem
from nbdask.classifiers.linear.validation import select_validation_rows
from nbdask.kernels.arrays import Array
from nbdask.kernels.csr import replace_values, slice_csr_rows, sum_each_row
from nbdask.kernels.descent import compute_products

_SMOOTHING = 4
_MIN_LOG_RATIO = 1e-4
#: The number of columns whose counts are made dense at once.
_COLUMNS_PER_CHUNK = 1 << 13
#: The number of rows from which the normalization is estimated.
_SAMPLE_ROW_COUNT = 3000


def _compute_log_count_ratios(
    problem: Problem, classes: slice, excluded_rows: TrainingBatch, out: Array
) -> None:
    """Write |log-count ratio| to the (columns, classes) `out`, not counting `excluded_rows`."""
    frequencies, by_class = read_document_frequencies(problem.store)
    by_class = slice_csr_rows(by_class, classes.start, classes.stop)
    total = sum(frequencies[block.columns].sum() for block in problem.layout if block.has_counts)
    class_fractions = sum_each_row(by_class) / max(total, 1)
    class_fractions = np.clip(class_fractions, 1e-6, 1 - 1e-6).astype(np.float32)

    excluded = replace_values(excluded_rows.matrix, np.ones(excluded_rows.matrix.nnz, np.int32))
    by_column = (by_class - excluded_rows.labels[:, classes].T @ excluded).T.tocsr()
    frequencies = frequencies - np.bincount(excluded.indices, minlength=len(frequencies))
    for start in range(0, len(frequencies), _COLUMNS_PER_CHUNK):
        stop = min(start + _COLUMNS_PER_CHUNK, len(frequencies))
        positives = slice_csr_rows(by_column, start, stop).astype(np.float32).toarray()
        # An excluded row can have a subword that was never counted, from an unselected word.
        np.maximum(positives, 0, out=positives)
        negatives = np.maximum(frequencies[start:stop, None].astype(np.float32) - positives, 0)
        positive_rates = positives / class_fractions + _SMOOTHING
        negative_rates = negatives / (1 - class_fractions) + _SMOOTHING
        log_ratios = np.log(positive_rates / negative_rates)
        out[start:stop] = np.maximum(np.abs(log_ratios), _MIN_LOG_RATIO)


def set_variances(
    problem: Problem, classes: slice, first_batch: TrainingBatch, fold: int | None, table: Array
) -> None:
    """Write the variances d of `classes` to `table`, which is from `allocate_weight_table`.

    The Bayes prior ignores the validation rows of `fold`. It is normalized so that the mean over
    the rows of sum_j d[j] x[j]^2 is 1, not counting the blocks with a fixed variance.
    """
    variances = table[:, 1, : classes.stop - classes.start]
    if problem.bayes_prior:
        validation_rows = first_batch.take(select_validation_rows(first_batch, fold))
        _compute_log_count_ratios(problem, classes, validation_rows, variances)
        for block in problem.layout:
            if block.is_variance_fixed:
                variances[block.columns] = 0
            elif not block.has_counts:
                variances[block.columns] = block.prior_variance
            elif block.prior_variance != 1:
                variances[block.columns] *= block.prior_variance
        sample = first_batch.matrix[first_batch.permute_rows(seed=0)[:_SAMPLE_ROW_COUNT]]
        squared_norms = compute_products(table, sample, squares=True)[:, : variances.shape[1]]
        means = np.ascontiguousarray(squared_norms.T, float).mean(axis=1)
        variances *= (1 / np.where(means > 0, means, 1)).astype(np.float32)
    for block in problem.layout:
        if block.is_variance_fixed or not problem.bayes_prior:
            variances[block.columns] = block.prior_variance
