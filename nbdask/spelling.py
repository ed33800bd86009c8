"""Which spellings of a label or of a category value are the same value."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from nbdask.block import (
    COLUMN_DELIMITER,
    VALUE_DELIMITER,
    canonicalize_label,
    casefold_name,
    format_feature_name,
)
from nbdask.errors import InputError

#: pandas writes the integer 1 as 1.0 once its column has a null.
_INTEGER_AS_FLOAT = re.compile(r"(0|-?[1-9][0-9]*)\.0")
#: The column name and each value in the name of a categorical feature; all of a label.
_COMPONENT = re.compile(f"[^{COLUMN_DELIMITER}{VALUE_DELIMITER}]+")


def _has_regular_case(value: str) -> bool:
    """Return whether `value` is in lower case, in UPPER CASE, Capitalised or in Title Case."""
    return value in (value.lower(), value.upper(), value.capitalize(), value.title()) or all(
        word == word.capitalize() for word in value.split()
    )


def _fold_case(value: str) -> str:
    if integer := _INTEGER_AS_FLOAT.fullmatch(value):
        return integer[1]
    return unicodedata.normalize("NFC", value.casefold())


def _fold_regular_case(value: str) -> str:
    return _fold_case(value) if _has_regular_case(value) else value


def _are_regular_variants(values: set[str]) -> bool:
    """Return whether values with one case folding are regular forms of one word.

    Case folding also equates different lower-case words, such as the German "maße" and "masse".
    """
    words = {value.lower() for value in values if value != value.upper()}
    return len(values) == 1 or (len(words) <= 1 and all(map(_has_regular_case, values)))


@dataclass(frozen=True)
class SpellingRule:
    """Maps all spellings of one label or category value to one key."""

    #: True merges nothing, and False merges all spellings that differ only in case. None merges
    #: the regular forms, and leaves any others to `check_unambiguous`.
    case_sensitive: bool | None
    #: The rules of models of formats 1 and 2. The first also equates 1.0 with 1.00. The second
    #: ignores full-width letters and a final full stop in labels.
    legacy_spellings: bool = False
    loose_labels: bool = False

    def get_category_key(self, feature: str) -> str:
        """Return the key that all spellings of the categorical `feature` share."""
        if self.case_sensitive:
            return feature
        if self.legacy_spellings:
            return casefold_name(feature)
        fold = _fold_regular_case if self.case_sensitive is None else _fold_case
        return _COMPONENT.sub(lambda component: fold(component[0]), feature)

    def get_class_key(self, label: str) -> str:
        """Return the key that all spellings of `label` share."""
        if self.case_sensitive or not self.legacy_spellings:
            return self.get_category_key(label)
        # Such a model has the prefix in its classes if it read fastText's format as a table.
        label = label.removeprefix("__label__") or label
        return canonicalize_label(label) if self.loose_labels else casefold_name(label)

    def check_unambiguous(self, names: Iterable[str]) -> None:
        """Raise InputError if labels or categorical features differ only by irregular case."""
        if self.case_sensitive is not None:
            return
        groups: dict[str, list[str]] = defaultdict(list)
        for name in sorted(set(names)):
            groups[unicodedata.normalize("NFC", name.casefold())].append(name)
        for group in (group for group in groups.values() if len(group) > 1):
            components = zip(*map(_COMPONENT.findall, group), strict=True)
            if not all(_are_regular_variants(set(values)) for values in components):
                subject = "categories" if group[0].startswith(COLUMN_DELIMITER) else "labels"
                spellings = " and ".join(repr(format_feature_name(name)[:60]) for name in group[:3])
                raise InputError(
                    f"The {subject} {spellings} differ only in case, and may mean different "
                    "things. Give --case-sensitive to keep all spellings apart, or "
                    "--no-case-sensitive to merge them."
                )

    def find_merged_labels(
        self, classes: Iterable[str], spellings: Iterable[str]
    ) -> dict[str, list[str]]:
        """Return, for each of `classes` that has any, the other `spellings` that are read as it."""
        classes_by_key = {self.get_class_key(name): name for name in classes}
        merged: dict[str, list[str]] = defaultdict(list)
        for spelling in sorted(set(spellings)):
            name = classes_by_key.get(self.get_class_key(spelling), spelling)
            if name != spelling:
                merged[name].append(spelling)
        return dict(sorted(merged.items()))
