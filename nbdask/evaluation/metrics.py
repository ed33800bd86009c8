"""Classification metrics and curves, computed from a `MetricsAccumulator`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

lazy from scipy.special import bdtr

from nbdask.evaluation.accumulator import (
    PROBABILITY_SCALE,
    RELIABILITY_BIN_COUNT,
    MetricsAccumulator,
)
from nbdask.evaluation.f1 import compute_f1
from nbdask.evaluation.ranking import Curve, Ranking, compute_curves
from nbdask.features.names import choose_canonical_names
from nbdask.results import Json, Metrics
from nbdask.spec import ReadSpec

#: With more classes, the confusion matrix is given as a list of its nonzero cells.
MAX_DENSE_CONFUSION = 1000
_MAX_CONFUSED_PAIRS = 20
#: The classes with the lowest F1 get a curve each; those with less than the minimum support last.
_MAX_CLASS_CURVES = 4
_MIN_CURVE_SUPPORT = 10


def _divide_or_zero(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else 0.0


def _compute_mean(values: Iterable[float | None]) -> float | None:
    """Return the mean of the values that are not None, or None if there are none."""
    defined = [value for value in values if value is not None]
    return sum(defined) / len(defined) if defined else None


def compute_reliability_curve(accumulator: MetricsAccumulator) -> list[dict[str, float]]:
    """Return the size, mean probability and accuracy of each non-empty probability bin."""
    sums = accumulator.reliability
    return [
        {
            "predictions": count,
            "probability": round(sums[bin_index, "probability"] / count / PROBABILITY_SCALE, 6),
            "accuracy": sums[bin_index, "correct"] / count,
        }
        for bin_index in range(RELIABILITY_BIN_COUNT)
        if (count := sums[bin_index, "predictions"])
    ]


def compute_calibration_error(accumulator: MetricsAccumulator) -> float:
    """Return the expected calibration error: the weighted mean of |probability - accuracy|."""
    curve = compute_reliability_curve(accumulator)
    total_error = sum(
        point["predictions"] * abs(point["probability"] - point["accuracy"]) for point in curve
    )
    return round(_divide_or_zero(total_error, sum(point["predictions"] for point in curve)), 6)


def _merge_label_variants(
    accumulator: MetricsAccumulator, classes: Sequence[str], spec: ReadSpec
) -> MetricsAccumulator:
    """Merge the spellings that different folds or unknown labels give to one class.

    The canonical spelling is the one in `classes`, or else the most frequent.
    """
    names = sorted(accumulator.actual | accumulator.predicted)
    classes_by_key = {spec.get_class_key(name): name for name in classes}
    frequent_spellings = choose_canonical_names(
        names, (accumulator.actual[name] for name in names), spec.get_class_key
    )
    canonical = {
        name: classes_by_key.get(spec.get_class_key(name), spelling)
        for name, spelling in zip(names, frequent_spellings, strict=True)
    }
    merged = replace(
        accumulator,
        actual=Counter(),
        predicted=Counter(),
        confusion_counts=Counter(),
        single_label_counts=Counter(),
    )
    for name in names:
        merged.actual[canonical[name]] += accumulator.actual[name]
        merged.single_label_counts[canonical[name]] += accumulator.single_label_counts[name]
        merged.predicted[canonical[name]] += accumulator.predicted[name]
    for (actual, predicted), count in accumulator.confusion_counts.items():
        merged.confusion_counts[canonical[actual], canonical[predicted]] += count
    return merged


def _compute_class_metrics(
    accumulator: MetricsAccumulator, name: str, curve: Curve | None
) -> dict[str, Any]:
    true_positives = accumulator.confusion_counts[name, name]
    actual_count = accumulator.actual[name]
    predicted_count = accumulator.predicted[name]
    return {
        "precision": _divide_or_zero(true_positives, predicted_count),
        "recall": _divide_or_zero(true_positives, actual_count),
        "f1": float(compute_f1(true_positives, actual_count, predicted_count)),
        "support": actual_count,
        "roc_auc": curve.roc_auc if curve else None,
        "average_precision": curve.average_precision if curve else None,
    }


def _format_confusion_cell(label: str, prediction: str, count: int) -> Json:
    return {"label": label, "prediction": prediction, "documents": count}


def _build_confusion_matrix(accumulator: MetricsAccumulator, names: list[str]) -> list[Any]:
    """Return the (true, predicted) matrix or, with very many classes, its nonzero cells."""
    counts = accumulator.confusion_counts
    if len(names) > MAX_DENSE_CONFUSION:
        return [_format_confusion_cell(*pair, count) for pair, count in sorted(counts.items())]
    return [[counts[actual, predicted] for predicted in names] for actual in names]


def _build_multilabel_confusion(accumulator: MetricsAccumulator, names: list[str]) -> list[Any]:
    """Return [[true negatives, false positives], [false negatives, true positives]] per label."""
    row_count = accumulator.totals["labelled"]
    matrices = []
    for name in names:
        true_positives = accumulator.confusion_counts[name, name]
        false_positives = accumulator.predicted[name] - true_positives
        false_negatives = accumulator.actual[name] - true_positives
        true_negatives = row_count - true_positives - false_positives - false_negatives
        matrices.append([[true_negatives, false_positives], [false_negatives, true_positives]])
    return matrices


def _find_confused_pairs(pair_counts: Counter[tuple[str, str]]) -> list[Json]:
    """Return the most frequent off-diagonal (label, prediction) pairs."""
    pairs = [pair for pair, count in pair_counts.items() if count and pair[0] != pair[1]]
    pairs.sort(key=lambda pair: (-pair_counts[pair], pair))
    return [
        _format_confusion_cell(*pair, pair_counts[pair]) for pair in pairs[:_MAX_CONFUSED_PAIRS]
    ]


def compute_metrics(
    accumulator: MetricsAccumulator, classes: Sequence[str], spec: ReadSpec
) -> Metrics | None:
    """Return the metrics as scikit-learn defines them, or None if no row is labelled."""
    totals = accumulator.totals
    row_count = totals["labelled"]
    if not row_count:
        return None
    curves = compute_class_curves(accumulator, spec)
    if not spec.case_sensitive:
        accumulator = _merge_label_variants(accumulator, classes, spec)
    actual = accumulator.actual
    predicted = accumulator.predicted
    names = sorted({*classes, *actual, *predicted})
    per_class = {
        name: _compute_class_metrics(accumulator, name, curves.get(spec.get_class_key(name)))
        for name in names
    }
    true_positives = sum(accumulator.confusion_counts[name, name] for name in names)
    f1_scores = [
        per_class[name]["f1"]
        for name in names
        if spec.multilabel or actual[name] or predicted[name]
    ]
    if spec.multilabel:
        confusion = _build_multilabel_confusion(accumulator, names)
        confused_pairs = _find_confused_pairs(accumulator.substitution_counts)
    else:
        confusion = _build_confusion_matrix(accumulator, names)
        confused_pairs = _find_confused_pairs(accumulator.confusion_counts)
    metrics: Metrics = {
        "documents": row_count,
        "accuracy": totals["exact"] / row_count,
        "micro_f1": float(compute_f1(true_positives, actual.total(), predicted.total())),
        "macro_f1": _divide_or_zero(sum(f1_scores), len(f1_scores)),
        "calibration_error": compute_calibration_error(accumulator),
        "confusion": confusion,
        "per_class": per_class,
        "roc_auc": _compute_mean(per_class[name]["roc_auc"] for name in names),
        "average_precision": _compute_mean(per_class[name]["average_precision"] for name in names),
        "majority_accuracy": max(accumulator.single_label_counts.values(), default=0) / row_count,
        "confused": confused_pairs,
    }
    if "accepted_evaluated" in totals:
        accepted_count = totals["accepted_evaluated"]
        metrics["accepted_accuracy"] = (
            totals["accepted_correct"] / accepted_count if accepted_count else None
        )
    return metrics


def _get_class_rankings(accumulator: MetricsAccumulator) -> list[Ranking]:
    return [ranking for classes, ranking in accumulator.rankings.items() if classes]


def compute_class_curves(accumulator: MetricsAccumulator, spec: ReadSpec) -> dict[str, Curve]:
    """Return the curve of each class key, and cache the result in `accumulator`."""
    if accumulator.curves is None:
        accumulator.curves = compute_curves(_get_class_rankings(accumulator), spec.get_class_key)
    return accumulator.curves


def _sample_overall_curve(accumulator: MetricsAccumulator, multilabel: bool) -> list[Json]:
    """Return points of precision against coverage or, for multi-label, against recall."""
    if multilabel:
        # With one key for all labels, their curves are pooled.
        (curve,) = compute_curves(_get_class_rankings(accumulator), lambda _: "").values()
        recall = curve.true_positives / max(accumulator.actual.total(), 1)
        return curve.sample_points("recall", recall)
    (curve,) = compute_curves([accumulator.rankings[()]]).values()
    coverage = (curve.true_positives + curve.false_positives) / accumulator.totals["labelled"]
    return curve.sample_points("coverage", coverage)


def compute_threshold_curves(
    accumulator: MetricsAccumulator, metrics: Metrics, spec: ReadSpec
) -> Json | None:
    """Return the overall precision curve, and the precision-recall curves of the worst classes."""
    curves = compute_class_curves(accumulator, spec)
    if not curves:
        return None
    per_class = metrics["per_class"]
    names = [name for name in per_class if per_class[name]["average_precision"] is not None]
    names.sort(
        key=lambda name: (per_class[name]["support"] < _MIN_CURVE_SUPPORT, per_class[name]["f1"])
    )
    class_points = {}
    for name in names[:_MAX_CLASS_CURVES]:
        curve = curves[spec.get_class_key(name)]
        class_points[name] = curve.sample_points("recall", curve.recall)
    return {
        "overall": _sample_overall_curve(accumulator, spec.multilabel),
        "per_class": class_points,
    }


def compute_mcnemar_p_value(only_first_correct: int, only_second_correct: int) -> float:
    """Return the two-sided p-value of McNemar's (1947) exact test of two models.

    The arguments count the rows that only one of the models classifies correctly.
    """
    smaller_count = min(only_first_correct, only_second_correct)
    discordant_count = only_first_correct + only_second_correct
    return min(2 * float(bdtr(smaller_count, discordant_count, 0.5)), 1.0)
