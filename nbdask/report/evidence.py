"""The sections for explanations, top features and contingency tables."""

from collections.abc import Iterator

from nbdask.report.layout import Section
from nbdask.results import Json

#: An explanation has columns for this many of the most probable classes.
_MAX_EXPLAINED_CLASSES = 3
_MAX_TABLES_PER_FEATURE = 5


def _format_number(value: float | None) -> str:
    """Format `value`. None stands for minus infinity, which JSON cannot represent."""
    if value is None:
        return "-inf"
    return f"{value:,}" if isinstance(value, int) else f"{value:.6g}"


def _build_likelihood_section(explanation: Json, classes: list[str]) -> Section:
    """Tabulate a Naive Bayes explanation, with a count and a likelihood column for each class."""

    def format_row(title: str, key: str) -> list[str]:
        values = explanation[key]
        return [
            title,
            "",
            *(cell for name in classes for cell in ("", _format_number(values[name]))),
        ]

    rows = [format_row("prior", "prior")]
    for item in explanation["evidence"]:
        values = [item[key][name] for name in classes for key in ("count", "likelihood")]
        rows.append([item["feature"], *map(_format_number, (item["value"], *values))])
    rows.append(format_row("score", "score"))
    rows.append(format_row("log score", "log_score"))
    rows.append(format_row("posterior", "posterior"))
    likelihood_name = explanation["likelihood_is"]
    columns = [title for name in classes for title in ("count", f"{likelihood_name} {name}")]
    note = explanation["note"]
    if explanation["calibrated"]:
        note += " The posterior is calibrated."
    return Section(
        "Evidence, strongest first", ("feature", "value", *columns), rows, note=note.strip()
    )


def _build_contribution_section(explanation: Json, classes: list[str]) -> Section:
    """Tabulate a linear model's explanation: each feature's contribution to each class's score."""

    def format_cells(values: Json) -> list[str]:
        return [f"{values[name]:.4f}" for name in classes]

    rows = [
        [item["feature"], f"{item['value']:.4g}", *format_cells(item["adds"])]
        for item in explanation["evidence"]
    ]
    rows += [
        [key, "", *format_cells(explanation[key])] for key in ("intercept", "score", "posterior")
    ]
    return Section("What each feature adds, strongest first", ("feature", "value", *classes), rows)


def _build_prediction_section(explanation: Json) -> Section:
    """List the input, its predicted classes with their probabilities, and the ignored words."""
    labels = explanation["prediction"]
    probabilities = explanation["probability"]
    if not isinstance(labels, list):
        labels = [labels]
        probabilities = [probabilities]
    prediction = ", ".join(
        f"{label} ({probability:.6g})"
        for label, probability in zip(labels, probabilities, strict=True)
    )
    rows = [("input", explanation["input"]), ("prediction", prediction or "none")]
    if "accepted" in explanation:
        rows.append(("accepted", "yes" if explanation["accepted"] else "no"))
    if explanation["ignored"]:
        rows.append(("ignored", ", ".join(explanation["ignored"])))
    return Section("Explanation", None, rows, text_columns=(0, 1))


def build_explanation_sections(explanation: Json) -> Iterator[Section]:
    """Yield the prediction for one document, then its neighbours or its evidence."""
    yield _build_prediction_section(explanation)
    if "neighbors" in explanation:
        rows = [
            (str(neighbor["id"]), neighbor["label"], _format_number(neighbor["distance"]))
            for neighbor in explanation["neighbors"]
        ]
        yield Section("Neighbours", ("id", "label", "distance"), rows, text_columns=(0, 1))
    elif "evidence" in explanation:
        posterior = explanation["posterior"]
        classes = sorted(posterior, key=lambda name: -posterior[name])[:_MAX_EXPLAINED_CLASSES]
        if "prior" in explanation:
            yield _build_likelihood_section(explanation, classes)
        else:
            yield _build_contribution_section(explanation, classes)


def _build_contingency_section(table: Json) -> Section:
    counts = zip(table["classes"], *table["observed"], *table["expected"], strict=True)
    rows = [(name, *map(_format_number, cells)) for name, *cells in counts]
    columns = ("class", "with", "without", "expected with", "expected without")
    return Section(
        f"Documents and {table['feature']}", columns, rows, note=f"chi-squared {table['chi2']:.6g}"
    )


def build_contingency_sections(tables: list[Json]) -> Iterator[Section]:
    """Yield the first few contingency tables of each feature."""
    for feature in dict.fromkeys(table["feature"] for table in tables):
        feature_tables = [table for table in tables if table["feature"] == feature]
        yield from map(_build_contingency_section, feature_tables[:_MAX_TABLES_PER_FEATURE])


def build_top_features_section(top_features: dict[str, list[Json]]) -> Section:
    """List the features with the highest chi-squared for each class."""
    rows = [
        (name, ", ".join(item["feature"] for item in items)) for name, items in top_features.items()
    ]
    return Section("Most telling features", ("class", "by chi-squared"), rows, text_columns=(0, 1))
