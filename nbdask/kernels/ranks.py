"""Sort keys that rank rows by their probability of each class, and histograms of those keys.

A histogram's bins are logarithmic in `1 + |key|`, and symmetric about 0. The bin index is the
exponent and the leading mantissa bits of that number as a float32.
"""

import numpy as np

from nbdask.kernels.arrays import Array, BoolArray, Float64Array, make_readonly_view
from nbdask.kernels.jit import as_index, kernel

#: The powers of two that a histogram covers on each side of 0. Larger keys share the last bin.
OCTAVES = 24

#: The bit pattern of 1.0 as a float32.
_FLOAT32_ONE = 0x3F800000
_FLOAT32_MANTISSA_BITS = 23
#: A term whose logarithm is below this does not change a float64 sum of at least 1.
_MIN_LOG_TERM = -40


@kernel
def _compute_rank_keys(log_scores: Float64Array, out: Float64Array) -> None:
    for row in range(len(out)):
        scores = log_scores[row]
        best = 0
        for column in range(len(scores)):
            best = column if scores[column] > scores[best] else best
        # Log-sum-exp over the other classes, relative to the second highest score.
        second_score = -np.inf
        other_sum = 0.0
        for column in range(len(scores)):
            second_score = max(second_score, scores[column] if column != best else -np.inf)
        for column in range(len(scores)):
            if column != best and scores[column] - second_score > _MIN_LOG_TERM:
                other_sum += np.exp(scores[column] - second_score)
        log_odds = scores[best] - second_score - np.log(other_sum) if other_sum else np.inf
        # -log p of the best class.
        surprisal = np.log1p(np.exp(-log_odds))
        for column in range(len(scores)):
            out[row, column] = scores[column] - scores[best] - surprisal + np.log(2)
        if log_odds > 0:
            out[row, best] = log_odds + surprisal - np.log(2)


def compute_rank_keys(log_scores: Float64Array) -> Float64Array:
    """Convert unnormalised log-probabilities, of shape (rows, classes), to sort keys.

    The key of probability p is `log(2p)` up to 1/2, and `-log(2(1 - p))` above. Keys are ordered as
    the one-vs-rest log-odds are, even where p would round to 0 or 1.
    """
    keys = np.empty(log_scores.shape)
    _compute_rank_keys(make_readonly_view(log_scores), keys)
    return keys


def _count_mantissa_bits(bin_count: int) -> int:
    """Return log2 of the number of bins in an octave."""
    return (bin_count // (2 * OCTAVES)).bit_length() - 1


@kernel
def _add_to_histogram(keys: Array, y_true: BoolArray, mantissa_bits: int, histogram: Array) -> None:
    middle = histogram.shape[1] // 2
    magnitude = np.empty(1, np.float32)
    magnitude_bits = magnitude.view(np.int32)
    for row in range(len(keys)):
        for column in range(keys.shape[1]):
            magnitude[0] = 1 + abs(keys[row, column])
            distance = min(
                (magnitude_bits[0] - _FLOAT32_ONE) >> (_FLOAT32_MANTISSA_BITS - mantissa_bits),
                middle - 1,
            )
            bin_index = middle + distance if keys[row, column] > 0 else middle - 1 - distance
            histogram[column, as_index(bin_index), as_index(y_true[row, column])] += 1


def add_to_histogram(keys: Array, y_true: BoolArray, histogram: Array) -> None:
    """Count `keys` into `histogram`, in place.

    `keys` and `y_true` have shape (rows, classes). `histogram` has shape (classes, bins, 2), with
    the negative rows at index 0 of the last axis and the positive rows at index 1.
    """
    mantissa_bits = _count_mantissa_bits(histogram.shape[1])
    _add_to_histogram(
        make_readonly_view(keys, np.float32), make_readonly_view(y_true), mantissa_bits, histogram
    )


def get_bin_lower_edges(bin_count: int) -> Float64Array:
    """Return the lowest key of each bin, in ascending order."""
    shift = _FLOAT32_MANTISSA_BITS - _count_mantissa_bits(bin_count)
    bit_patterns = (np.arange(bin_count // 2 + 1, dtype=np.int32) << shift) + _FLOAT32_ONE
    magnitudes = bit_patterns.view(np.float32) - 1.0
    return np.concatenate([-magnitudes[:0:-1], magnitudes[:-1]]).astype(float)
