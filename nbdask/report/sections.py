"""Conversion of a job's summary to sections."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain

from nbdask.report.evidence import (
    build_contingency_sections,
    build_explanation_sections,
    build_top_features_section,
)
from nbdask.report.highlights import (
    format_metric_name,
    get_highlights,
    rank_sweep_steps,
    sort_classes_by_f1,
)
from nbdask.report.layout import Section, format_flags
from nbdask.report.overview import build_overview_section
from nbdask.results import (
    Explanations,
    Json,
    Metrics,
    ModelDescription,
    ModelSummary,
    PredictionSummary,
    Summary,
)

#: The terminal output lists all classes if there are at most this many.
_MAX_LISTED_CLASSES = 12
#: With more than `_MAX_LISTED_CLASSES`, the per-class table is truncated to this many rows.
_TRUNCATED_ROW_COUNT = 10
#: The number of confusions or tuning candidates in the terminal output.
_TOP_ROW_COUNT = 5
_MAX_CONFUSION_MATRIX_CLASSES = 6
_MAX_LISTED_INPUTS = 10


def _build_class_size_section(summary: ModelSummary, priors: Mapping[str, float]) -> Section:
    """Tabulate each class's document count and fraction and, unless `priors` is empty, prior."""
    rows = []
    for name, document_count in zip(summary.classes, summary.class_documents, strict=True):
        row = [name, f"{document_count:,}", f"{document_count / summary.documents:.1%}"]
        if priors:
            row.append(f"{priors[name]:.6g}")
        rows.append(row)
    return Section("Classes", ("class", "documents", "share", *(["prior"] if priors else [])), rows)


def _build_per_class_section(summary: PredictionSummary) -> Section:
    """Tabulate each class's predicted and training fractions and, with labels, its metrics."""
    metrics = summary.metrics
    class_mix = summary.class_mix
    if metrics:
        title = "By class, worst first"
        names = sort_classes_by_f1(metrics)
        metric_columns = ["F1", "precision", "recall", "support"]
    else:
        title = "By class"
        names = sorted(class_mix, key=lambda name: -class_mix[name]["predicted"])
        metric_columns = []
    rows = []
    for name in names:
        row = [name]
        if metrics:
            scores = metrics["per_class"][name]
            row += [f"{scores[key]:.4f}" for key in ("f1", "precision", "recall")]
            row.append(f"{scores['support']:,}")
        fractions = class_mix.get(name, {})
        row += [f"{fractions.get(key, 0):.1%}" for key in ("predicted", "training")]
        rows.append(row)
    columns = ("class", *metric_columns, "predicted", "trained")
    max_rows = _TRUNCATED_ROW_COUNT if len(rows) > _MAX_LISTED_CLASSES else None
    return Section(title, columns, rows, max_terminal_rows=max_rows)


def _build_confused_pairs_section(metrics: Metrics, multilabel: bool) -> Section:
    rows = [
        (pair["label"], pair["prediction"], f"{pair['documents']:,}")
        for pair in metrics["confused"]
    ]
    columns = ("missed", "given instead", "rows") if multilabel else ("true", "taken for", "rows")
    return Section(
        "Most often confused", columns, rows, text_columns=(0, 1), max_terminal_rows=_TOP_ROW_COUNT
    )


def _build_comparison_section(models: list[Json]) -> Section:
    keys = ("accuracy", "micro_f1", "macro_f1")
    rows = [
        (model["model"], model["classifier"], *(f"{model['metrics'][key]:.5f}" for key in keys))
        for model in sorted(models, key=lambda model: -model["metrics"]["accuracy"])
    ]
    columns = ("model", "classifier", *map(format_metric_name, keys))
    return Section("Models, best first", columns, rows, text_columns=(0, 1))


def _has_small_confusion_matrix(metrics: Metrics) -> bool:
    """Return whether `confusion` is a (classes, classes) matrix that is small enough to show.

    Its other forms are one table for each label, and a list.
    """
    first_item = metrics["confusion"][0]
    is_matrix = isinstance(first_item, list) and isinstance(first_item[0], int)
    return is_matrix and len(metrics["per_class"]) <= _MAX_CONFUSION_MATRIX_CLASSES


def _build_confusion_matrix_section(metrics: Metrics) -> Section:
    names = list(metrics["per_class"])
    rows = [
        (name, *(f"{count:,}" for count in counts))
        for name, counts in zip(names, metrics["confusion"], strict=True)
    ]
    return Section("Confusion", ("true, predicted as", *names), rows)


def _build_sweep_section(steps: list[Json], multilabel: bool) -> Section:
    rows = [
        (flag, f"{feature_count:,}", f"{score:.5f}", "best" if rank == 0 else "")
        for rank, (flag, feature_count, score) in enumerate(rank_sweep_steps(steps, multilabel))
    ]
    columns = ("option", "features", "micro F1" if multilabel else "accuracy", "")
    return Section("Selection", columns, rows, text_columns=(0, 3))


def _build_leaderboard_section(tuning: Json) -> Section:
    """Tabulate the best candidates, each with the settings that differ from the chosen ones."""
    chosen = tuning["chosen"]
    rows = []
    for candidate in tuning["leaderboard"]:
        settings = {name: value for name, value in candidate.items() if name != "score"}
        differences = {name: value for name, value in settings.items() if chosen.get(name) != value}
        tags = []
        if settings == chosen:
            tags.append("chosen")
        if candidate == tuning.get("baseline"):
            tags.append("default")
        flags = format_flags(differences or settings)
        rows.append((f"{candidate['score']:.5f}", ", ".join(tags), flags))
    title = (
        f"Best of {tuning['candidates']} candidates, cross-validated on "
        f"{tuning['documents']:,} rows"
    )
    columns = (format_metric_name(tuning["metric"]), "", "options")
    return Section(title, columns, rows, text_columns=(1, 2), max_terminal_rows=_TOP_ROW_COUNT)


def _build_folds_section(folds: list[Json]) -> Section:
    rows = []
    for number, fold in enumerate(folds, 1):
        accuracy = f"{fold['accuracy']:.5f}" if fold["documents"] else ""
        rows.append((str(number), f"{fold['documents']:,}", accuracy))
    return Section("Folds", ("fold", "documents", "accuracy"), rows, text_columns=())


def _format_mapping(values: Json, unit: str = "") -> str:
    return ", ".join(f"{name} {value}{unit}" for name, value in values.items())


def _build_run_section(record: Json) -> Section:
    """List the command, inputs, options, timings and versions in a run record."""
    inputs = record["inputs"]
    rows = [("command", record["command"]), ("started", record["started"])]
    for file in inputs[:_MAX_LISTED_INPUTS]:
        rows.append(("input", f"{file['name']} ({file['bytes']:,} bytes)"))
    if len(inputs) > _MAX_LISTED_INPUTS:
        rows.append(("", f"and {len(inputs) - _MAX_LISTED_INPUTS:,} more"))
    if "model" in record:
        rows.append(("model id", record["model"]))
    for name, value in record["options"].items():
        rows.append((f"--{name.rstrip('_').replace('_', '-')}", str(value)))
    rows.append(("timings", _format_mapping(record["timings"], " s")))
    rows.append(("versions", _format_mapping(record["versions"])))
    return Section("Run", None, rows, text_columns=(0, 1))


def _build_history_section(summary: ModelDescription) -> Section:
    """Tabulate the fit and the updates that made the model, and name its source models."""
    rows = []
    for batch in reversed(summary.batches):
        files = batch["files"]
        names = ", ".join(files[:2]) + (f" and {len(files) - 2:,} more" if len(files) > 2 else "")
        counts = (f"{batch[key]:,}" for key in ("added", "removed"))
        rows.append((batch["started"], batch["command"], *counts, names))
    origins = " and ".join(f"{origin['model']} (id {origin['id']})" for origin in summary.origins)
    columns = ("started", "command", "added", "removed", "files still in the model")
    note = f"Made from {origins}." if origins else ""
    return Section("Batches, newest first", columns, rows, text_columns=(0, 1, 4), note=note)


def _build_model_sections(summary: ModelSummary) -> Iterator[Section]:
    yield build_overview_section("Model", summary, summary.note)
    if summary.tuning:
        yield _build_leaderboard_section(summary.tuning)
    if isinstance(summary, ModelDescription):
        yield _build_class_size_section(summary, summary.priors)
        yield build_top_features_section(summary.top_features)
        yield _build_history_section(summary)
    else:
        section = _build_class_size_section(summary, priors={})
        yield replace(section, max_terminal_rows=_MAX_LISTED_CLASSES)


def _build_prediction_sections(summary: PredictionSummary) -> Iterator[Section]:
    training = summary.training
    metrics = summary.metrics
    if summary.models:
        yield _build_comparison_section(summary.models)
        return
    if summary.sweep:
        yield _build_sweep_section(summary.sweep, summary.is_multilabel)
    if training:
        yield build_overview_section("Training", training)
    yield build_overview_section("Prediction", summary, summary.note)
    yield _build_per_class_section(summary)
    if metrics and _has_small_confusion_matrix(metrics):
        yield _build_confusion_matrix_section(metrics)
    elif metrics and metrics.get("confused"):
        yield _build_confused_pairs_section(metrics, summary.is_multilabel)
    if training and training.tuning:
        yield _build_leaderboard_section(training.tuning)
    if summary.folds:
        yield _build_folds_section(summary.folds)


def build_detail_sections(summary: Summary) -> Iterator[Section]:
    """Yield the sections that follow the highlights."""
    match summary:
        case Explanations():
            yield from chain.from_iterable(map(build_explanation_sections, summary.explanations))
        case ModelDescription() if summary.contingency:
            yield from build_contingency_sections(summary.contingency)
            return
        case ModelSummary():
            yield from _build_model_sections(summary)
        case PredictionSummary():
            yield from _build_prediction_sections(summary)
    if summary.merged_labels:
        spellings = [(name, ", ".join(others)) for name, others in summary.merged_labels.items()]
        yield Section(
            "Merged labels",
            ("class", "also spelled"),
            spellings,
            text_columns=(0, 1),
            max_terminal_rows=_TRUNCATED_ROW_COUNT,
        )
    if summary.rejections:
        rows = [(row["file"], str(row["line"]), row["reason"]) for row in summary.rejections]
        yield Section("Rejected rows", ("file", "line", "reason"), rows, text_columns=(0, 2))
    if summary.run:
        yield _build_run_section(summary.run)


def build_sections(summary: Summary) -> Iterator[Section]:
    """Yield all sections of `summary`, starting with its highlights."""
    if highlights := get_highlights(summary):
        yield Section("In short", None, highlights, text_columns=(0, 1))
    yield from build_detail_sections(summary)
