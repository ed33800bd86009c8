"""Rendering of a summary as HTML: a self-contained report, or tables for a notebook."""

import math
from collections.abc import Iterator
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from nbdask.escaping import escape_control_characters
from nbdask.report.charts import build_charts
from nbdask.report.evidence import build_top_features_section
from nbdask.report.highlights import Highlight, get_highlights
from nbdask.report.layout import RunDetails, Section, format_flags
from nbdask.report.sections import build_detail_sections, build_sections
from nbdask.results import PredictionSummary, Summary

#: Internal settings, which the report omits.
_INTERNAL_SETTINGS = (
    "multilabel",
    "word_ids",
    "single_label_lists",
    "legacy_spellings",
    "loose_labels",
)


@cache
def _get_environment() -> Environment:
    loader = PackageLoader("nbdask.report")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["escape_control_characters"] = escape_control_characters
    return environment


def render_tables(summary: Summary) -> str:
    """Return the sections of `summary` as an HTML fragment for a notebook."""
    return _get_environment().get_template("tables.html").render(sections=build_sections(summary))


def _format_threshold(probability: float) -> str:
    """Round `probability` down, with enough digits to show its distance from 1."""
    digit_count = 4 - math.floor(math.log10(1 - probability))
    return f"{math.floor(probability * 10**digit_count) / 10**digit_count:.{digit_count}f}"


def _build_threshold_sections(summary: PredictionSummary) -> Iterator[Section]:
    """Yield a table of every third point of the precision curve, if there is a curve."""
    if not summary.curves:
        return
    key = "recall" if summary.is_multilabel else "coverage"
    rows = [
        (_format_threshold(point["probability"]), f"{point[key]:.1%}", f"{point['precision']:.1%}")
        for point in summary.curves["overall"][::-3]
        if point["probability"] < 1 - 1e-12
    ]
    yield Section("Thresholds", ("--min-probability", key, "precision"), rows, text_columns=())


def _build_mistake_sections(summary: PredictionSummary) -> Iterator[Section]:
    """Yield a table of the most confident misclassifications, if there are any."""
    if not (summary.mistakes and summary.metrics):
        return
    keys = ("added", "missed") if summary.is_multilabel else ("label", "prediction")
    rows = [
        (
            row["id"],
            *(row[key] if isinstance(row[key], str) else ", ".join(row[key]) for key in keys),
            f"{row['probability']:.4f}",
        )
        for row in summary.mistakes
    ]
    error_count = round((1 - summary.metrics["accuracy"]) * summary.metrics["documents"])
    title = f"Most confident mistakes: {len(rows)} of {error_count:,}"
    yield Section(title, ("id", *keys, "probability"), rows, text_columns=(0, 1, 2))


def _get_unknown_token_highlights(summary: PredictionSummary) -> Iterator[Highlight]:
    """Yield the input's unknown-token rate, unless the drift warning already states it."""
    if summary.usual_unknown_share is not None and not summary.warning:
        text = (
            f"{summary.unknown_token_share:.1%} of its tokens are new to the model. "
            f"For held-out training rows that is {summary.usual_unknown_share:.1%}."
        )
        yield "Input", text


def render_page(summary: Summary, run: RunDetails) -> str:
    """Return the HTML report."""
    highlights = get_highlights(summary)
    sections = list(build_detail_sections(summary))
    charts = []
    if isinstance(summary, PredictionSummary):
        highlights += _get_unknown_token_highlights(summary)
        sections += [*_build_threshold_sections(summary), *_build_mistake_sections(summary)]
        charts = list(build_charts(summary))
    else:
        size_text = (
            f"{summary.documents:,} rows in {len(summary.classes):,} classes, with "
            f"{summary.features:,} features."
        )
        highlights.insert(0, ("Learned from", size_text))
    input_suffix = f" and {len(run.inputs) - 1:,} more" if len(run.inputs) > 1 else ""
    settings = {
        name: value for name, value in run.settings.items() if name not in _INTERNAL_SETTINGS
    }
    template = _get_environment().get_template("page.html")
    return template.render(
        run=run,
        input=f"{run.inputs[0]}{input_suffix}",
        title=f"nbdask {run.command}: {run.inputs[0].rpartition('/')[2]}{input_suffix}",
        classifier=summary.classifier,
        settings=format_flags(settings),
        highlights=highlights,
        charts=charts,
        sections=[*sections, build_top_features_section(run.top_features)],
    )
