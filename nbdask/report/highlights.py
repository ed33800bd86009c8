"""The sentences that summarise a result, at the top of the terminal output and the report."""

import statistics
from collections.abc import Iterator

from nbdask.report.layout import format_flags
from nbdask.results import Json, Metrics, ModelSummary, PredictionSummary, Summary, Threshold

#: A heading and its text.
type Highlight = tuple[str, str]


def sort_classes_by_f1(metrics: Metrics) -> list[str]:
    """Return the class names by ascending F1, with the classes that have no rows last."""
    scores = metrics["per_class"]
    return sorted(
        scores,
        key=lambda name: (
            not scores[name]["support"],
            scores[name]["f1"],
            -scores[name]["support"],
        ),
    )


def format_metric_name(key: str) -> str:
    """Convert a key such as `macro_f1` to its display name."""
    return key.replace("_f1", " F1").replace("_", " ")


def rank_sweep_steps(steps: list[Json], multilabel: bool) -> list[tuple[str, int, float]]:
    """Return (flag, feature count, score) of each selection, best first and then smallest."""
    metric = "micro_f1" if multilabel else "accuracy"
    rows = [(f"--min-df {row['min_df']}", row["features"], row[metric]) for row in steps]
    rows += [
        (f"--min-chi2 {row['chi2'] * (1 - 1e-6):.7g}", row["chi2_features"], row[f"chi2_{metric}"])
        for row in steps
    ]
    return sorted(rows, key=lambda row: (-row[2], row[1]))


def _describe_quality(summary: PredictionSummary, metrics: Metrics) -> str:
    """State the accuracy with its baseline or, for multi-label, micro F1 and exact matches."""
    rows_text = f"{metrics['documents']:,} labelled rows"
    if summary.is_multilabel:
        return (
            f"Micro F1 is {metrics['micro_f1']:.3f} on {rows_text}. "
            f"{metrics['accuracy']:.1%} of them got exactly the right labels, "
            f"and {summary.without_prediction:,} rows got no label."
        )
    return (
        f"{metrics['accuracy']:.1%} of {rows_text} are right. "
        f"Always guessing the largest class would get {metrics['majority_accuracy']:.1%}."
    )


def _describe_weakest_classes(metrics: Metrics) -> str:
    """State the two classes with the lowest F1, and the most frequent confusion."""
    scores = metrics["per_class"]
    names = [name for name in sort_classes_by_f1(metrics)[:2] if scores[name]["f1"] < 1]
    if not names:
        return "None: every row is right."
    text = " and ".join(
        f"{name} (F1 {scores[name]['f1']:.2f}, {scores[name]['support']:,} rows)" for name in names
    )
    if metrics.get("confused"):
        pair = metrics["confused"][0]
        text += (
            f". Most often, {pair['label']} is taken for {pair['prediction']} "
            f"({pair['documents']:,} rows)"
        )
    return f"{text}."


def _describe_applied_threshold(summary: PredictionSummary) -> str:
    """State the coverage of the threshold in use and, with labels, its precision."""
    text = (
        f"At a probability of {summary.min_probability:.4g}, "
        f"{summary.coverage:.1%} of the rows are accepted"
    )
    precision = summary.metrics.get("accepted_accuracy") if summary.metrics else None
    if precision is None:
        return f"{text}."
    subject = "the labels given" if summary.is_multilabel else "them"
    return f"{text}, and {precision:.1%} of {subject} are right."


def _suggest_threshold(summary: PredictionSummary) -> str | None:
    """Suggest the highest --min-precision with a coverage of a half, or else 0.8 if reachable."""
    points = summary.curves["overall"] if summary.curves else []
    for target_precision, min_coverage in ((0.99, 0.5), (0.95, 0.5), (0.9, 0.5), (0.8, 0)):
        precise_points = [point for point in points if point["precision"] >= target_precision]
        if not precise_points:
            continue
        point = precise_points[-1]
        key, unit = ("coverage", "rows") if "coverage" in point else ("recall", "labels")
        if point[key] >= min_coverage:
            return (
                f"The surest predictions cover {point[key]:.0%} of the {unit}, and "
                f"{point['precision']:.1%} of them are right. "
                f"Fit with --min-precision {target_precision} to save such a threshold."
            )
    return None


def _describe_tuning(tuning: Json, classifier: str) -> str:
    """State the chosen options, and how their score compares with that of the defaults."""
    text = format_flags(tuning["chosen"]) or "The defaults"
    if baseline := tuning.get("baseline"):
        score_text = f"{format_metric_name(tuning['metric'])} {tuning['score']:.4f}"
        gain = tuning["score"] - baseline["score"]
        if gain > 0:
            text += f", for {score_text}, {gain:.4f} above the best defaults"
        else:
            text = (
                f"The defaults of {format_flags({'classifier': classifier})}, with {score_text}. "
                "Nothing beat them by more than chance"
            )
    return f"{text}. {tuning.get('note', '')}".strip()


def _describe_learned_threshold(threshold: Threshold) -> str:
    return threshold.get("note") or (
        f"A probability of {threshold['min_probability']:.4g} accepts "
        f"{threshold['coverage']:.1%} of {threshold['documents']:,} held-out rows, and "
        f"{threshold['precision']:.1%} of the labels given are right."
    )


def _describe_comparison(comparison: Json) -> str:
    verdict = "more than chance" if comparison["significant"] else "which may be chance"
    return (
        f"{comparison['against']} is right on {abs(comparison['difference']):.2%} more of the "
        f"rows than {comparison['model']}, {verdict} (p = {comparison['p_value']:.2g})."
    )


def _describe_best_selection(steps: list[Json], multilabel: bool) -> str:
    flag, feature_count, score = rank_sweep_steps(steps, multilabel)[0]
    metric_name = "micro F1" if multilabel else "accuracy"
    return f"{flag}, with {feature_count:,} features and {metric_name} {score:.4f}."


def _describe_folds(accuracies: list[float]) -> str:
    return (
        f"Accuracy runs from {min(accuracies):.4f} to {max(accuracies):.4f} over "
        f"{len(accuracies)} folds, "
        f"with a standard deviation of {statistics.pstdev(accuracies):.4f}."
    )


def _get_model_highlights(summary: ModelSummary, show_threshold: bool) -> Iterator[Highlight]:
    if summary.tuning:
        yield "Tuning chose", _describe_tuning(summary.tuning, summary.classifier)
    if summary.threshold and show_threshold:
        yield "Threshold", _describe_learned_threshold(summary.threshold)
    if summary.converged is False:
        yield "Warning", "The fit has not converged. A lower --cost converges sooner."


def _get_single_model_highlights(summary: PredictionSummary) -> Iterator[Highlight]:
    """Yield the highlights of a prediction that is neither a comparison nor a sweep."""
    metrics = summary.metrics
    if summary.kept is not None:
        yield "Kept", f"{summary.kept:,} of {summary.documents:,} records."
    if metrics and "majority_accuracy" in metrics:
        yield "How good", _describe_quality(summary, metrics)
        yield "Weakest", _describe_weakest_classes(metrics)
    if summary.kept is None:
        if summary.coverage is not None:
            yield "Threshold", _describe_applied_threshold(summary)
        elif suggestion := _suggest_threshold(summary):
            yield "Threshold", suggestion
    if accuracies := [fold["accuracy"] for fold in summary.folds or () if fold["documents"]]:
        yield "Folds", _describe_folds(accuracies)
    if training := summary.training:
        # A threshold that reached its target was applied, and is described above.
        is_applied = bool(training.threshold and training.threshold["reached"])
        yield from _get_model_highlights(training, show_threshold=not is_applied)


def _get_prediction_highlights(summary: PredictionSummary) -> Iterator[Highlight]:
    if summary.gate:
        yield "Gate failed", summary.gate["message"]
    if summary.warning:
        yield "Warning", summary.warning
    if summary.comparison:
        for comparison in summary.comparison:
            yield "Comparison", _describe_comparison(comparison)
    elif summary.sweep:
        yield "Best selection", _describe_best_selection(summary.sweep, summary.is_multilabel)
    else:
        yield from _get_single_model_highlights(summary)


def get_highlights(summary: Summary) -> list[Highlight]:
    """Return the highlights of any job's summary."""
    if isinstance(summary, PredictionSummary):
        return list(_get_prediction_highlights(summary))
    if isinstance(summary, ModelSummary):
        return list(_get_model_highlights(summary, show_threshold=True))
    return []
