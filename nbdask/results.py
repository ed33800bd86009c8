"""The summaries that jobs return. Their field names are the keys of `--json`."""

from dataclasses import dataclass, fields
from typing import Any, NotRequired, Self, TypedDict

from nbdask.spec import select_field_values

Json = dict[str, Any]


class Metrics(TypedDict):
    """Classification metrics on labelled rows."""

    documents: int
    accuracy: float
    micro_f1: float
    macro_f1: float
    calibration_error: float
    confusion: list[Any]
    per_class: dict[str, Json]
    #: Means over the classes. None above 1,000 classes, or if no class has both positive and
    #: negative rows.
    roc_auc: float | None
    average_precision: float | None
    majority_accuracy: float
    confused: list[Json]
    accepted_accuracy: NotRequired[float | None]


class Threshold(TypedDict):
    """The threshold that --min-precision chose, and its metrics on the held-out rows."""

    min_precision: float
    min_probability: float
    precision: float
    coverage: float
    documents: int
    reached: bool
    note: NotRequired[str]


class Gate(TypedDict):
    """The quality gate that failed."""

    name: str
    #: The measured value. None if the input lacks the rows or labels to compute it.
    figure: float | None
    limit: float
    message: str


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The fields that every job reports."""

    documents: int
    features: int
    classes: list[str]
    classifier: str
    rejected: int = 0
    skipped_lines: int | None = None
    #: The number of input files that were not read as data.
    skipped_files: int | None = None
    #: For each class, the other spellings in the input that were read as it.
    merged_labels: dict[str, list[str]] | None = None
    rejections: list[Json] | None = None
    rejected_file: str | None = None
    #: Whether the work was already done.
    skipped: bool | None = None
    note: str | None = None
    report: str | None = None
    seconds: float | None = None
    #: From `inspect`: "model" or "predictions", and the record of the run.
    kind: str | None = None
    run: Json | None = None

    def as_json(self) -> Json:
        """Return the fields as a dict. Omit those that are None, except `model` and `out`."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: value.as_json() if isinstance(value, Summary) else value
            for name, value in values.items()
            if value is not None or name in ("model", "out")
        }

    @classmethod
    def from_json(cls, values: Json) -> Self:
        """Create a summary from `values`, ignoring keys that are not fields."""
        return cls(**select_field_values(cls, values))


@dataclass(frozen=True, kw_only=True)
class ModelSummary(Summary):
    """The summary of fit, update and merge."""

    model: str | None
    class_documents: list[int]
    features_seen: int
    unlabelled: int
    empty_cells: int
    #: The number of category spellings that were read as another spelling.
    merged_categories: int | None = None
    #: By role, the column that was inferred because the header has only one other.
    inferred_columns: dict[str, str] | None = None
    tuning: Json | None = None
    threshold: Threshold | None = None
    converged: bool | None = None
    added: int | None = None
    already_counted: int | None = None
    removed: int | None = None
    #: With a gate: the model's metrics on the new rows, before the update.
    metrics: Metrics | None = None


@dataclass(frozen=True, kw_only=True)
class ModelDescription(ModelSummary):
    """The summary of inspect for a model."""

    id: str
    format: int
    options: Json
    priors: dict[str, float]
    top_features: dict[str, list[Json]]
    contingency: list[Json]
    updates: int
    #: Whether `update` and `merge` can add to it.
    additive: bool
    counted: list[str]
    #: The directory and id of each model that this one was made from.
    origins: list[Json]
    batches: list[Json]

    def as_json(self) -> Json:
        return super().as_json() | {"tuning": self.tuning}


@dataclass(frozen=True, kw_only=True)
class PredictionSummary(Summary):
    """The summary of predict, run, filter, evaluate and sweep."""

    out: str | None
    unknown_token_share: float
    no_evidence_share: float
    empty_cells: int
    unseen_values: int
    class_mix: dict[str, dict[str, float]]
    #: These three need labels.
    metrics: Metrics | None = None
    reliability: list[dict[str, float]] | None = None
    mistakes: list[Json] | None = None
    training: ModelSummary | None = None
    holdout: float | None = None
    folds: list[Json] | None = None
    sweep: list[Json] | None = None
    curves: Json | None = None
    #: The unknown-token rate expected of rows like the training rows, and the drift warning.
    usual_unknown_share: float | None = None
    warning: str | None = None
    #: For multi-label, the number of rows with no predicted label.
    without_prediction: int | None = None
    #: With a threshold.
    min_probability: float | None = None
    coverage: float | None = None
    gate: Gate | None = None
    #: The number of partitions that an interrupted run had already finished.
    resumed: int | None = None
    #: From `filter`.
    kept: int | None = None
    dropped: int | None = None
    dropped_to: str | None = None
    #: From a comparison: each model's result and directory, and its test against the best model.
    models: list[Json] | None = None
    comparison: list[Json] | None = None

    @property
    def is_multilabel(self) -> bool:
        """Whether the predictions are lists of labels."""
        return self.without_prediction is not None


@dataclass(frozen=True, kw_only=True)
class Explanations(Summary):
    """The summary of explain, with one item for each document."""

    explanations: list[Json]
