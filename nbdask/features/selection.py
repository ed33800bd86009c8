"""Feature selection by document frequency and by the chi-squared statistic."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from nbdask.features.counts import Counts
from nbdask.features.names import find_categorical_features
from nbdask.kernels.arrays import BoolArray, Float64Array, Int64Array
from nbdask.kernels.csr import make_csr, repeat_per_nonzero, sum_each_row


def build_contingency_table(documents: Int64Array, class_sizes: Int64Array) -> Int64Array:
    """Return the (2, classes) documents with and without a feature that `documents` have."""
    return np.stack([documents, class_sizes - documents])


def compute_chi_squared(documents: csr_array, class_sizes: Int64Array) -> Float64Array:
    """Return Pearson's (1900) statistic of each feature's contingency table, to 12 digits.

    `documents` is (features, classes). The rounding lets equal tables in another class order tie.
    Classes without the feature share one term, so the cost is linear in the stored entries.
    """
    document_count = float(class_sizes.sum())
    frequency = sum_each_row(documents).astype(float)
    entry_class_sizes = class_sizes[documents.indices].astype(float)
    # (observed - expected) * document_count, for each stored entry.
    deviations = documents.data * document_count - entry_class_sizes * repeat_per_nonzero(
        documents, frequency
    )
    squares = sum_each_row(documents, deviations**2 / np.maximum(entry_class_sizes, 1))
    squares += frequency**2 * (document_count - sum_each_row(documents, entry_class_sizes))
    statistic = squares / np.maximum(frequency * (document_count - frequency), 1)
    scale = 10.0 ** (11 - np.floor(np.log10(np.maximum(statistic, 1e-200))))
    return np.rint(statistic * scale) / scale


def iterate_one_vs_rest(counts: Counts, table: csr_array) -> Iterator[csr_array]:
    """Yield, for each label of multi-label counts, `table` as (features, [without, with it])."""
    totals = counts.sum_by_feature(table)
    by_label = table.tocsc()
    feature_count = len(totals)
    indices = np.tile(np.array([0, 1], np.int32), feature_count)
    indptr = np.arange(0, 2 * feature_count + 1, 2)
    for label_index in range(1, len(counts.classes)):
        entries = slice(*by_label.indptr[label_index : label_index + 2])
        with_label = np.zeros_like(totals)
        with_label[by_label.indices[entries]] = by_label.data[entries]
        values = np.column_stack([np.maximum(totals - with_label, 0), with_label]).ravel()
        yield make_csr(values, indices, indptr, 2)


def iterate_chi_squared(counts: Counts) -> Iterator[Float64Array]:
    """Yield every feature's chi-squared: once, or for multi-label counts once for each label."""
    if not counts.multilabel:
        yield compute_chi_squared(counts.documents, counts.class_sizes)
        return
    tables = iterate_one_vs_rest(counts, counts.documents)
    for table, label_size in zip(tables, counts.class_sizes[1:], strict=True):
        yield compute_chi_squared(table, np.array([counts.document_count - label_size, label_size]))


@dataclass(frozen=True)
class Selection:
    """Which features to keep. Selecting from a selection, or from its shards, changes nothing."""

    #: None until the counts have decided between 1 and 2. Meanwhile it acts as 2.
    min_df: int | None = 1
    min_chi2: float | None = None
    max_features: int | None = None

    @property
    def uses_chi_squared(self) -> bool:
        return self.min_chi2 is not None or self.max_features is not None

    def iterate_masks(self, counts: Counts) -> Iterator[BoolArray]:
        """Yield which features of sorted `counts` to keep: once, or per label if that differs."""
        is_frequent = counts.document_frequency >= (2 if self.min_df is None else self.min_df)
        if not self.uses_chi_squared:
            yield is_frequent
            return
        # Categories are exempt: their probabilities sum to 1, so dropping some distorts the rest.
        is_candidate = is_frequent.copy()
        is_candidate[find_categorical_features(counts.features)] = False
        for statistic in iterate_chi_squared(counts):
            is_kept = is_candidate & (True if self.min_chi2 is None else statistic > self.min_chi2)
            if self.max_features is not None and is_kept.sum() > self.max_features:
                threshold = np.partition(statistic[is_kept], -self.max_features)[-self.max_features]
                tied_indices = np.flatnonzero(is_kept & (statistic == threshold))
                is_kept &= statistic > threshold
                is_kept[tied_indices[: self.max_features - is_kept.sum()]] = True
            yield is_kept | (is_frequent & ~is_candidate)

    def apply(self, counts: Counts) -> Counts:
        """Return the counts of the features that any label keeps; `counts` itself if all."""
        is_kept = np.zeros(len(counts.features), bool)
        for mask in self.iterate_masks(counts):
            is_kept |= mask
        return counts if is_kept.all() else counts.take(np.flatnonzero(is_kept))
