"""The section that lists a job's counts, metrics and output paths."""

from collections.abc import Iterator

from nbdask.report.layout import Section
from nbdask.results import Json, Summary

#: The display name of each count in a summary. A count of 0 is omitted.
_COUNT_NAMES = {
    "kept": "kept",
    "dropped": "dropped",
    "added": "of which new",
    "removed": "taken out",
    "already_counted": "files already counted",
    "resumed": "parts resumed",
    "rejected": "rejected rows",
    "skipped_lines": "lines skipped",
    "skipped_files": "files skipped",
    "merged_categories": "category spellings merged",
    "unlabelled": "left out, no label",
    "empty_cells": "empty cells",
    "unseen_values": "unseen values",
}
_FRACTION_NAMES = {
    "unknown_token_share": "unknown tokens",
    "no_evidence_share": "rows without evidence",
}
_OPTIONAL_METRIC_NAMES = {
    "macro_f1": "macro F1",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
}

#: A display name and its formatted value.
type _Row = tuple[str, str]


def _format_input_rows(fields: Json) -> Iterator[_Row]:
    yield "documents", f"{fields['documents']:,}"
    for key, name in _COUNT_NAMES.items():
        if fields.get(key):
            yield name, f"{fields[key]:,}"
    for role, column in fields.get("inferred_columns", {}).items():
        yield f"{role} column", column
    selected_count = fields["features"]
    total_count = fields.get("features_seen", 0)
    total_text = f" of {total_count:,}" if total_count > selected_count else ""
    yield "features", f"{selected_count:,}{total_text}"
    yield "classes", f"{len(fields['classes']):,}"
    for key, name in _FRACTION_NAMES.items():
        if fields.get(key):
            yield name, f"{fields[key]:.1%}"


def _format_metric_rows(metrics: Json) -> Iterator[_Row]:
    yield "accuracy", f"{metrics['accuracy']:.5f}"
    if metrics["micro_f1"] != metrics["accuracy"]:
        yield "micro F1", f"{metrics['micro_f1']:.5f}"
    for key, name in _OPTIONAL_METRIC_NAMES.items():
        if metrics.get(key) is not None:
            yield name, f"{metrics[key]:.5f}"


def _format_path_rows(fields: Json) -> list[_Row]:
    names = {
        "model": "model",
        "out": "kept records" if "kept" in fields else "predictions",
        "dropped_to": "dropped records",
        "report": "report",
        "rejected_file": "rejected rows in",
    }
    return [(name, fields[key]) for key, name in names.items() if fields.get(key)]


def build_overview_section(title: str, summary: Summary, note: str | None = None) -> Section:
    """List the counts, metrics, output paths and duration in `summary`."""
    fields = summary.as_json()
    rows = list(_format_input_rows(fields))
    if fields.get("metrics"):
        rows += _format_metric_rows(fields["metrics"])
    rows += _format_path_rows(fields)
    if "seconds" in fields:
        rows.append(("seconds", f"{fields['seconds']:.2f}"))
    return Section(title, None, rows, text_columns=(0, 1), note=note or "")
