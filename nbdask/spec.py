"""The settings that a model stores besides its algorithm's. No default here may ever change."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Annotated, Any, Literal

from nbdask.spelling import SpellingRule
from nbdask.stored_keys import StoredRecord, stored_as

#: How a table gives labels: as text; as lists, also written as text; as lists of 0 and 1, one for
#: each position; as columns of 0 and 1.
LabelForm = Literal["text", "lists", "vectors", "columns"]


@dataclass(frozen=True, kw_only=True)
class ReadSpec:
    """How records become rows. Most fields are the options of the same names."""

    label: str
    text: tuple[str, ...]
    #: None takes the column "id" if there is one.
    id: str | None
    names: tuple[str, ...]
    categorical: tuple[str, ...]
    numeric: tuple[str, ...]
    joint: tuple[tuple[str, ...], ...]
    bins: dict[str, str]
    label_separator: str | None
    case_sensitive: bool | None
    category: int | None
    triples: str | None
    first_id: int | None
    ngrams: int
    symbols: bool
    token_pattern: str | None
    #: The words themselves, in NFC and lower case.
    stop_words: tuple[str, ...]
    label_form: LabelForm
    #: Whether numbers are read as the class names that a file's metadata gives them.
    named_labels: bool
    #: See `SpellingRule`. Both are False for a new model.
    legacy_spellings: bool
    loose_labels: bool
    #: Whether a row has any number of labels, and not exactly one.
    multilabel: bool
    #: Whether labels are read and written as lists although every row has exactly one.
    single_label_lists: bool
    #: Whether features are numbers that the input gives, and not the tokens of a text.
    word_ids: bool

    @cached_property
    def categorical_groups(self) -> tuple[tuple[str, ...], ...]:
        """The categorical variables, each made of one column or several."""
        declared_names = {*self.categorical, *(name for group in self.joint for name in group)}
        binned_names = (name for name in self.bins if name not in declared_names)
        return (*((name,) for name in (*self.categorical, *binned_names)), *self.joint)

    @cached_property
    def label_columns(self) -> tuple[str, ...]:
        """The label column, or all of the 0/1 label columns."""
        if self.label_form != "columns":
            return (self.label,)
        return tuple(name.strip() for name in self.label.split(","))

    @property
    def is_single_text(self) -> bool:
        """Whether all features come from one text column."""
        return len(self.text) == 1 and not (
            self.categorical_groups or self.numeric or self.word_ids
        )

    @property
    def has_label_lists(self) -> bool:
        """Whether labels and predictions are lists."""
        return self.multilabel or self.single_label_lists

    @cached_property
    def spelling_rule(self) -> SpellingRule:
        return SpellingRule(self.case_sensitive, self.legacy_spellings, self.loose_labels)

    def get_class_key(self, name: str) -> str:
        """Return the key that all spellings of the class `name` share."""
        return self.spelling_rule.get_class_key(name)


class Calibration(StoredRecord):
    """A monotonic map from scores to probabilities, and thresholds. The default is the identity."""

    #: Scores are multiplied by scale / (1 + evidence) ** damping. Naive Bayes takes each word for
    #: independent evidence, so it overrates long documents most.
    scale: Annotated[float, stored_as("scale")] = 1.0
    damping: Annotated[float, stored_as("damping")] = 0.0
    #: Added to the scaled log-odds of every label.
    shift: Annotated[float, stored_as("shift")] = 0.0
    #: The fraction of a row's best score that is first subtracted from all its labels' scores.
    contrast: Annotated[float, stored_as("contrast")] = 0.0
    #: A label's log-odds, if then positive, are multiplied by this.
    upper_slope: Annotated[float, stored_as("upper_slope")] = 1.0
    #: Each class's distance from the best is then raised to this power.
    power: Annotated[float, stored_as("power")] = 1.0
    #: Added to a vote fraction before its logarithm is taken as a score. None keeps the fractions.
    smoothing: Annotated[float | None, stored_as("smoothing")] = None
    #: For multi-label models, by label: the log-odds or the vote fraction that it must pass.
    thresholds: Annotated[dict[str, float] | None, stored_as("thresholds")] = None
    #: Whether a row gets its best label even if that is below its threshold.
    at_least_one: Annotated[bool, stored_as("at_least_one")] = False
    #: The probability from which a prediction is accepted. For multi-label it replaces those two.
    min_probability: Annotated[float | None, stored_as("min_probability")] = None

    @property
    def rescales_scores(self) -> bool:
        """Whether any of the scaling parameters differs from its default."""
        factors = (self.scale, self.upper_slope, self.power)
        return factors != (1, 1, 1) or any((self.damping, self.shift, self.contrast))


def select_field_values(dataclass_type: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the items of `settings` whose keys are fields of `dataclass_type`."""
    return {
        field.name: settings[field.name]
        for field in fields(dataclass_type)
        if field.name in settings
    }
