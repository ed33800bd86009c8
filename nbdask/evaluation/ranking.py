"""ROC and precision-recall curves, from a summary of the scores that can be merged over blocks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from nbdask.kernels.arrays import Array, BoolArray, Float64Array
from nbdask.kernels.ranks import OCTAVES, add_to_histogram, get_bin_lower_edges

#: Up to this many scores are stored exactly. Beyond it, all go into histograms.
_MAX_EXACT_SCORES = 1 << 22
#: Limit on the histogram bins of all classes together.
_MAX_TOTAL_BINS = 1 << 21
_MAX_BINS_PER_OCTAVE = 1 << 12
#: With more classes the bins would be too coarse, and counting would cost more than predicting.
MAX_RANKED_CLASSES = 1000


@dataclass
class Ranking:
    """The distribution of rank keys among the positive and the negative rows of each class."""

    classes: tuple[str, ...]
    #: Pairs of (rows, classes) arrays: the keys from `compute_rank_keys`, and the true labels.
    batches: list[tuple[Array, BoolArray]] = field(default_factory=list)
    #: (classes, bins, [negatives, positives]). Once it exists, it absorbs all batches.
    histogram: Array | None = None

    def add(self, other: Ranking) -> None:
        """Merge `other`, which has the same classes, into this ranking."""
        self.batches += other.batches
        if self.histogram is None:
            score_count = sum(keys.size for keys, _ in self.batches)
            if other.histogram is None and score_count <= _MAX_EXACT_SCORES:
                return
            self.histogram = _allocate_histogram(len(self.classes))
        if other.histogram is not None:
            self.histogram += other.histogram
        while self.batches:
            add_to_histogram(*self.batches.pop(), self.histogram)

    def iterate_classes(self) -> Iterator[tuple[str, Float64Array, Array]]:
        """Yield each class's name, its keys, and (keys, [negatives, positives]) row counts."""
        if self.histogram is not None:
            edges = get_bin_lower_edges(self.histogram.shape[1])
            for name, counts in zip(self.classes, self.histogram, strict=True):
                yield name, edges, counts
        elif self.batches:
            keys, y_true = (np.concatenate(arrays).T for arrays in zip(*self.batches, strict=True))
            for name, class_keys, is_positive in zip(self.classes, keys, y_true, strict=True):
                yield name, class_keys.astype(float), np.column_stack([~is_positive, is_positive])


def _allocate_histogram(class_count: int) -> Array:
    """Return an empty histogram whose number of bins per octave is a power of two."""
    limit = min(_MAX_TOTAL_BINS // (2 * OCTAVES * class_count), _MAX_BINS_PER_OCTAVE)
    bins_per_octave = 1 << (limit.bit_length() - 1)
    return np.zeros((class_count, 2 * OCTAVES * bins_per_octave, 2), np.uint32)


@dataclass(frozen=True)
class Curve:
    """The true and false positives with each distinct key as the threshold, highest key first."""

    keys: Float64Array
    true_positives: Float64Array
    false_positives: Float64Array

    @classmethod
    def from_counts(cls, parts: Sequence[tuple[Float64Array, Array]]) -> Curve:
        """Build a curve from pairs of keys and (keys, [negatives, positives]) row counts."""
        keys, counts = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        order = np.flatnonzero(counts.any(axis=1))
        order = order[np.argsort(-keys[order])]
        keys = keys[order]
        totals = counts[order].cumsum(axis=0, dtype=float)
        is_last_of_key = np.append(keys[1:] != keys[:-1], True)[: len(keys)]
        return cls(keys[is_last_of_key], totals[is_last_of_key, 1], totals[is_last_of_key, 0])

    @property
    def precision(self) -> Float64Array:
        return self.true_positives / (self.true_positives + self.false_positives)

    @property
    def recall(self) -> Float64Array:
        return self.true_positives / self.true_positives[-1]

    @property
    def probabilities(self) -> Float64Array:
        """The probability that each rank key stands for."""
        tail_probability = np.exp(-np.abs(self.keys)) / 2
        return np.where(self.keys > 0, 1 - tail_probability, tail_probability)

    @property
    def roc_auc(self) -> float | None:
        """The area under the ROC curve; None without both positive and negative rows."""
        if not (self.true_positives[-1] and self.false_positives[-1]):
            return None
        area = np.trapezoid(np.append(0, self.true_positives), np.append(0, self.false_positives))
        return round(float(area / self.true_positives[-1] / self.false_positives[-1]), 6)

    @property
    def average_precision(self) -> float | None:
        """The mean precision over the positive rows; None if there are none."""
        if not self.true_positives[-1]:
            return None
        increments = np.diff(self.true_positives, prepend=0)
        return round(float(increments @ self.precision / self.true_positives[-1]), 6)

    def sample_points(self, x_name: str, x_values: Float64Array) -> list[dict[str, float]]:
        """Return up to 25 points, evenly spaced over the ascending `x_values`, such as recall."""
        targets = np.linspace(0.04, 1, 25) * x_values[-1]
        indices = np.unique(np.searchsorted(x_values, targets - 1e-12))
        columns = {x_name: x_values, "precision": self.precision, "probability": self.probabilities}
        return [
            {name: float(values[index]) for name, values in columns.items()} for index in indices
        ]


def compute_curves(
    rankings: Iterable[Ranking], get_class_key: Callable[[str], str] = str
) -> dict[str, Curve]:
    """Return a curve for each class key. Rankings may share classes, as those of folds do."""
    parts_by_class = defaultdict(list)
    for ranking in rankings:
        for name, keys, counts in ranking.iterate_classes():
            parts_by_class[get_class_key(name)].append((keys, counts))
    return {class_key: Curve.from_counts(parts) for class_key, parts in parts_by_class.items()}
