"""Quality gates. When one fails, the job publishes only its report, and raises `GateError`."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from nbdask.block import ReadStatistics
from nbdask.classifiers.base import Model
from nbdask.config.options import GateOptions, Options, format_option_key
from nbdask.errors import GateError
from nbdask.evaluation.accumulator import MetricsAccumulator
from nbdask.pipeline.context import Job
from nbdask.pipeline.publish import write_report
from nbdask.pipeline.summaries import summarize_predictions
from nbdask.results import Gate, PredictionSummary

#: The gates that need labels. They are lower bounds, and the others are upper bounds.
LABEL_GATES = ("min_accuracy", "min_macro_f1")


@dataclass(frozen=True)
class _Measurement:
    """A quantity that a gate limits."""

    option_name: str
    description: str
    #: None if the input lacks the labels or the rows to compute it.
    value: float | None

    def describe_violation(self, limit: float) -> str | None:
        """Return why the value violates `limit`, or None if it passes."""
        flag = f"--{format_option_key(self.option_name)}"
        is_minimum = self.option_name in LABEL_GATES
        if self.value is None:
            return f"{flag} needs {'labels' if is_minimum else 'rows'}, and the input has none."
        excess = limit - self.value if is_minimum else self.value - limit
        # A value that equals its limit must pass despite floating-point error.
        if round(excess, 12) > 0:
            relation = "below" if is_minimum else "above"
            return f"The {self.description}, {self.value:.5f}, is {relation} {flag} {limit}."
        return None


def _measure_predictions(
    summary: PredictionSummary, accumulator: MetricsAccumulator
) -> list[_Measurement]:
    """Return every quantity that a gate can limit, in the order in which they are checked."""
    metrics = summary.metrics
    unknown_tokens = unfamiliar_rows = class_shift = None
    if summary.documents:
        unknown_tokens = summary.unknown_token_share
        unfamiliar_rows = accumulator.totals["unfamiliar"] / summary.documents
        # The total variation distance between the predicted and the training class distribution.
        fractions = summary.class_mix.values()
        class_shift = sum(abs(pair["predicted"] - pair["training"]) for pair in fractions) / 2
    return [
        _Measurement("min_accuracy", "accuracy", metrics["accuracy"] if metrics else None),
        _Measurement("min_macro_f1", "macro F1", metrics["macro_f1"] if metrics else None),
        _Measurement("max_unknown", "share of tokens that training never saw", unknown_tokens),
        _Measurement(
            "max_unknown", "share of rows with nothing that training saw", unfamiliar_rows
        ),
        _Measurement("max_shift", "shift of the classes from training", class_shift),
    ]


def get_gate_limits(options: Options, gate_names: Collection[str]) -> dict[str, float]:
    """Return the limits that `options` set for `gate_names`. A lower bound of 0 disables a gate."""
    limits = {name: getattr(options, name) for name in gate_names}
    return {
        name: limit
        for name, limit in limits.items()
        if limit or (limit == 0 and name not in LABEL_GATES)
    }


def check_gates(
    job: Job,
    model: Model,
    accumulator: MetricsAccumulator,
    read_statistics: ReadStatistics,
    gate_names: Collection[str] = tuple(GateOptions.model_fields),
    reported: Model | None = None,
) -> None:
    """Write the report and raise `GateError` if one of `gate_names` fails.

    The report lists the top features of `reported`, for a `model` that has no files of its own.
    """
    limits = get_gate_limits(job.options, gate_names)
    if not limits:
        return
    summary = summarize_predictions(model, accumulator, read_statistics)
    for measurement in _measure_predictions(summary, accumulator):
        limit = limits.get(measurement.option_name)
        if limit is not None and (violation := measurement.describe_violation(limit)):
            message = f"{violation} Nothing was published."
            gate = Gate(
                name=format_option_key(measurement.option_name),
                figure=measurement.value,
                limit=limit,
                message=message,
            )
            summary = write_report(job, replace(summary, gate=gate), reported or model)
            raise GateError(message, summary)
