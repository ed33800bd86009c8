"""Building the summaries that commands return, from counts, metrics and read statistics."""

from collections.abc import Iterable

from nbdask.block import ReadStatistics
from nbdask.classifiers.base import Model
from nbdask.evaluation.accumulator import MetricsAccumulator, Mistake
from nbdask.evaluation.metrics import (
    compute_metrics,
    compute_reliability_curve,
    compute_threshold_curves,
)
from nbdask.filesystem.paths import redact_credentials
from nbdask.model.counts_writer import CountResult
from nbdask.publishing.output_directory import OutputDirectory
from nbdask.results import Json, ModelSummary, PredictionSummary

#: The number of rejected rows that a summary lists, if a file holds all of them.
_MAX_LISTED_REJECTIONS = 100
#: With fewer tokens, the out-of-vocabulary rate is too noisy for a drift warning.
_MIN_DRIFT_TOKEN_COUNT = 100


def summarize_read_statistics(
    read_statistics: ReadStatistics, target: OutputDirectory | None
) -> Json:
    """Return the summary fields on rejected rows and skipped lines."""
    summary: Json = {
        "rejected": len(read_statistics.rejections),
        "skipped_lines": read_statistics.skipped_line_count,
    }
    if read_statistics.rejections:
        listed = read_statistics.rejections[: _MAX_LISTED_REJECTIONS if target else None]
        summary["rejections"] = [
            {"file": row.file, "line": row.line, "reason": row.reason} for row in listed
        ]
        if target:
            summary["rejected_file"] = redact_credentials(target.location.rejections_url)
    return summary


def _describe_model(model: Model) -> Json:
    return {
        "features": model.feature_count,
        "classes": list(model.classes),
        "classifier": model.spec.algorithm.classifier,
    }


def _find_merged_labels(model: Model, spellings: Iterable[str]) -> dict[str, list[str]]:
    return model.spec.reading.spelling_rule.find_merged_labels(model.classes, spellings)


def summarize_model(
    model: Model, count_result: CountResult, target: OutputDirectory | None
) -> ModelSummary:
    """Summarize a newly counted `model`. `target` is None if it will not be published."""
    has_categories = bool(model.spec.reading.categorical_groups)
    return ModelSummary(
        **_describe_model(model),
        **summarize_read_statistics(count_result.read_statistics, target),
        documents=model.document_count,
        unlabelled=count_result.read_statistics.unlabelled_count,
        empty_cells=count_result.read_statistics.empty_cell_count,
        merged_labels=_find_merged_labels(model, count_result.label_spellings),
        merged_categories=count_result.merged_category_count if has_categories else None,
        features_seen=count_result.seen_feature_count,
        class_documents=list(model.class_sizes.values()),
        model=str(target) if target else None,
        converged=model.converged,
        skipped=False,
    )


def _format_drift_warning(
    accumulator: MetricsAccumulator, expected_rate: float | None
) -> str | None:
    """Return a warning if the out-of-vocabulary rate is far above `expected_rate`.

    The limit is twice that rate plus 0.05, or a third of the way from it to 1 if that is lower.
    """
    token_count = accumulator.totals["tokens"]
    if expected_rate is None or token_count < _MIN_DRIFT_TOKEN_COUNT:
        return None
    rate = accumulator.totals["unknown_tokens"] / token_count
    if rate <= expected_rate + min(expected_rate + 0.05, (1 - expected_rate) / 3):
        return None
    return (
        f"This input is unlike the training data: {rate:.0%} of its tokens are new to the model, "
        f"against {expected_rate:.0%} in held-out training rows. Its predictions may mean little."
    )


def _describe_mistake(mistake: Mistake) -> Json:
    description: Json = {
        "id": mistake.id,
        "label": mistake.label,
        "prediction": mistake.prediction,
        "probability": mistake.probability,
    }
    if mistake.added is None:
        return description
    return description | {"added": mistake.added, "missed": mistake.missed}


def summarize_predictions(
    model: Model,
    accumulator: MetricsAccumulator,
    read_statistics: ReadStatistics,
    target: OutputDirectory | None = None,
) -> PredictionSummary:
    """Summarize the predictions of `model`. `target` is None if they are not written."""
    totals = accumulator.totals
    row_count = max(totals["documents"], 1)
    metrics = compute_metrics(accumulator, model.classes, model.spec.reading)
    mistakes = list(map(_describe_mistake, accumulator.mistakes))
    min_probability = model.calibration.min_probability
    return PredictionSummary(
        **_describe_model(model),
        **summarize_read_statistics(read_statistics, target),
        documents=totals["documents"],
        merged_labels=_find_merged_labels(model, accumulator.label_spellings) if metrics else None,
        unknown_token_share=totals["unknown_tokens"] / max(totals["tokens"], 1),
        no_evidence_share=totals["without_evidence"] / row_count,
        empty_cells=read_statistics.empty_cell_count,
        unseen_values=totals["unseen_values"],
        class_mix={
            name: {
                "predicted": accumulator.predicted_class_counts[name] / row_count,
                "training": class_size / model.document_count,
            }
            for name, class_size in model.class_sizes.items()
        },
        out=str(target) if target else None,
        metrics=metrics,
        reliability=compute_reliability_curve(accumulator) if metrics else None,
        mistakes=mistakes if metrics else None,
        curves=compute_threshold_curves(accumulator, metrics, model.spec.reading)
        if metrics
        else None,
        usual_unknown_share=model.expected_oov_rate,
        warning=_format_drift_warning(accumulator, model.expected_oov_rate),
        without_prediction=totals["without_prediction"] if model.spec.reading.multilabel else None,
        min_probability=min_probability,
        coverage=None if min_probability is None else totals["accepted"] / row_count,
    )
