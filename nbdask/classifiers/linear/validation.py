"""The validation rows that are held out of the first batch to fit the calibration."""

import numpy as np
from scipy.sparse import csr_array

from nbdask.classifiers.linear.batches import TrainingBatch
from nbdask.classifiers.linear.layout import read_document_frequencies, read_unit_norm_mask
from nbdask.classifiers.linear.problem import Problem
from nbdask.features.vocabulary import normalize_rows
from nbdask.kernels.arrays import Int64Array
from nbdask.kernels.csr import replace_values

_FOLD_FRACTION = 0.15
_MAX_FOLD_ROWS = 10_000
#: Limit on validation rows x classes.
_MAX_VALIDATION_SCORES = 1 << 22
#: Folds are added until they total about this many rows.
_TARGET_VALIDATION_ROWS = 2500


def _compute_fold_size(row_count: int, class_count: int) -> int:
    return min(
        int(_FOLD_FRACTION * row_count), _MAX_FOLD_ROWS, _MAX_VALIDATION_SCORES // class_count
    )


def compute_fold_count(row_count: int, class_count: int) -> int:
    """Return how many folds to hold out in turn.

    A small data set needs several to yield enough scores, and is cheap to solve repeatedly.
    """
    target_row_count = min(_TARGET_VALIDATION_ROWS, _MAX_VALIDATION_SCORES // class_count)
    fold_count = target_row_count // _compute_fold_size(row_count, class_count)
    return min(max(fold_count, 1), int(1 / _FOLD_FRACTION))


def select_validation_rows(first_batch: TrainingBatch, fold: int | None) -> Int64Array:
    """Return the indices of the rows of `fold`; none if `fold` is None."""
    if fold is None:
        return np.empty(0, np.int64)
    fold_size = _compute_fold_size(*first_batch.labels.shape)
    return first_batch.permute_rows(seed=1)[fold * fold_size : (fold + 1) * fold_size]


def drop_leaked_features(problem: Problem, rows: csr_array) -> csr_array:
    """Zero the words that reach `min_df` only because of these validation `rows`, and renormalize.

    In new rows, such words would be out of vocabulary.
    """
    if problem.min_df is None:
        return rows
    is_word = read_unit_norm_mask(problem.store).take(rows.indices)
    frequencies, _ = read_document_frequencies(problem.store)
    is_frequent = frequencies.take(rows.indices) > problem.min_df
    words = normalize_rows(replace_values(rows, rows.data * (is_word & is_frequent)))
    return replace_values(rows, np.where(is_word, words.data, rows.data).astype(np.float32))
