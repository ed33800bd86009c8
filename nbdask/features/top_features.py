"""Reports the features that best discriminate between the classes, from the counts alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nbdask.block import format_feature_name
from nbdask.features.counts import Counts
from nbdask.features.selection import build_contingency_table, compute_chi_squared
from nbdask.kernels.arrays import Array
from nbdask.kernels.csr import make_csr, repeat_per_nonzero
from nbdask.kernels.strings import argsort_names

#: Names for the word ids of triples.
WordNames = Mapping[int, str]


def format_feature(feature: Any, names: WordNames) -> str:
    """Return the display name of `feature`, looking up a word id in `names`."""
    return names.get(feature) or format_feature_name(feature)


def find_top_features(
    counts: Counts, names: WordNames, max_count: int = 10
) -> dict[str, list[dict[str, Any]]]:
    """Return, for each class, up to `max_count` features by one-vs-rest chi-squared."""
    # Ties go by name, however the features were sharded.
    counts = counts.take(argsort_names(counts.features))
    table = counts.documents
    document_count = counts.document_count
    # These have an element for each stored entry of the table.
    frequency = repeat_per_nonzero(table, counts.document_frequency)
    class_size = counts.class_sizes[table.indices]
    # The closed form for two classes (Yang and Pedersen, 1997), signed so that features that are
    # negatively correlated with a class come last.
    deviation = table.data * float(document_count) - frequency * class_size.astype(float)
    marginal_product = (
        frequency
        * (document_count - frequency.astype(float))
        * class_size
        * (document_count - class_size)
    )
    statistic = document_count * deviation * np.abs(deviation) / np.maximum(marginal_product, 1)
    by_class = make_csr(statistic, table.indices, table.indptr, table.shape[1]).tocsc()
    top_features = {}
    for class_index, name in enumerate(counts.predictable_classes, counts.first_class_index):
        entries = slice(*by_class.indptr[class_index : class_index + 2])
        scores = by_class.data[entries]
        top_indices = np.argsort(-scores, kind="stable")[: min(max_count, int((scores > 0).sum()))]
        features = counts.features.take(by_class.indices[entries][top_indices]).to_pylist()
        pairs = zip(features, scores[top_indices].tolist(), strict=True)
        top_features[name] = [
            {"feature": format_feature(feature, names), "chi2": chi2} for feature, chi2 in pairs
        ]
    return top_features


def _describe_table(
    feature_name: str, classes: tuple[str, ...], document_counts: Array, class_sizes: Array
) -> dict[str, Any]:
    """Describe one feature's contingency table, from its document count in each class."""
    observed = build_contingency_table(document_counts, class_sizes)
    documents = make_csr(
        document_counts,
        np.arange(len(document_counts)),
        np.array([0, len(document_counts)]),
        len(document_counts),
    )
    return {
        "feature": feature_name,
        "classes": list(classes),
        "observed": observed.tolist(),
        "expected": (np.outer(observed.sum(axis=1), class_sizes) / class_sizes.sum()).tolist(),
        "chi2": float(compute_chi_squared(documents, class_sizes)[0]),
    }


def describe_contingency_tables(
    counts: Counts, feature_index: int, names: WordNames
) -> list[dict[str, Any]]:
    """Describe the documents with and without a feature by class; for multi-label, per label."""
    feature_name = format_feature(counts.features[feature_index].as_py(), names)
    document_counts = counts.documents[[feature_index]].toarray()[0]
    if not counts.multilabel:
        return [_describe_table(feature_name, counts.classes, document_counts, counts.class_sizes)]
    tables = [
        _describe_table(
            feature_name,
            (name, "others"),
            np.array([label_count, document_counts[0] - label_count]),
            np.array([label_size, counts.document_count - label_size]),
        )
        for name, label_count, label_size in zip(
            counts.predictable_classes, document_counts[1:], counts.class_sizes[1:], strict=True
        )
    ]
    return sorted(tables, key=lambda table: -table["chi2"])


def map_classes_to_values(classes: Sequence[str], values: Array) -> dict[str, Any]:
    """Return `values` by class, with None for the logarithm of 0, as JSON has no infinity."""
    pairs = zip(classes, values.tolist(), strict=True)
    return {name: value if np.isfinite(value) else None for name, value in pairs}
