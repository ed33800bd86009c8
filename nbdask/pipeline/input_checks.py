"""Checks for a misread input that need the label counts of all of its rows.

`input_name` is any object whose `str` names the input in an error message. `class_sizes` maps each
label to its number of rows.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import product

from nbdask.block import ReadStatistics, casefold_name
from nbdask.classifiers.base import Model
from nbdask.errors import InputError
from nbdask.evaluation.accumulator import MetricsAccumulator
from nbdask.features.priors import check_priors
from nbdask.pipeline.context import Job
from nbdask.readers.class_names import check_no_numerals, is_numeral
from nbdask.readers.sources import Files

#: With fewer documents, unique labels are no evidence of a misread column.
_MIN_DOCUMENT_COUNT = 10
#: More classes with one row each are taken for ids, unless --label or --names confirms them.
_MAX_UNIQUE_LABELS = 10_000
_BRACKETED_LABEL = re.compile(r"\[([^\[\]]*)\]")
_BINARY_VECTOR = re.compile(r"[01]([,;|] ?[01])+")
_FASTTEXT_LABEL = re.compile(r"\s__label__\S|^__label__\S+\s")
_NO_TOKENS_HINT = (
    "Check the text column. A token needs two characters, unless you give --symbols or "
    "--token-pattern."
)
_NAME_COLUMNS_HINT = (
    "Name the columns with --label and --text or, if there is no header, with --names."
)


def _check_no_unknown_header(
    read_statistics: ReadStatistics, class_sizes: Mapping[str, int], document_count: int
) -> None:
    """Raise if a label occurs only in rows that may be headers, and enough other rows exist."""
    candidates = read_statistics.header_candidates
    if not candidates:
        return
    candidate_counts = Counter(casefold_name(row.label) for row in candidates)
    total_counts: Counter[str] = Counter()
    for label, row_count in class_sizes.items():
        total_counts[casefold_name(label)] += row_count
    for row in candidates:
        label = casefold_name(row.label)
        is_only_in_candidates = 0 < total_counts[label] <= candidate_counts[label]
        if is_only_in_candidates and document_count - len(candidates) >= row.min_document_count:
            raise InputError(
                f"{row.file}, line {row.line}: {row.label!r} and {row.text!r} look like a header "
                f"or a title, as that label occurs nowhere else. {_NAME_COLUMNS_HINT}"
            )


def _get_unique_labels(class_sizes: Mapping[str, int], document_count: int) -> list[str]:
    """Return the labels that occur once, if most of the rows have such a label."""
    unique_labels = [label for label, row_count in class_sizes.items() if row_count == 1]
    is_majority = document_count >= _MIN_DOCUMENT_COUNT and 2 * len(unique_labels) > document_count
    return unique_labels if is_majority else []


def _check_unique_labels(
    input_name: object,
    class_sizes: Mapping[str, int],
    document_count: int,
    read_statistics: ReadStatistics,
    job: Job,
) -> None:
    """Refuse mostly unique labels, unless the options or a header declare the label column."""
    unique_labels = _get_unique_labels(class_sizes, document_count)
    if (read_statistics.has_assumed_columns or job.has_assumed_columns) and unique_labels:
        raise InputError(
            f"{input_name}: most labels are unique, such as {unique_labels[0][:40]!r}. Are label "
            f"and text swapped, or is the label an id? {_NAME_COLUMNS_HINT}"
        )
    is_named = job.options.names or "label" in job.options.model_fields_set
    if len(unique_labels) > _MAX_UNIQUE_LABELS and not is_named:
        raise InputError(
            f"{input_name}: most labels are unique, such as {unique_labels[0][:40]!r}, and there "
            f"are over {_MAX_UNIQUE_LABELS:,} of those. If they are classes and not ids, name "
            "their column with --label."
        )


def check_can_hold_out(input_name: object, model: Model) -> None:
    """Refuse to tune on mostly unique labels, as a held-out row with one is always wrong."""
    unique_labels = _get_unique_labels(model.class_sizes, model.document_count)
    if unique_labels and not model.spec.reading.multilabel:
        raise InputError(
            f"{input_name}: most labels are unique, such as {unique_labels[0][:40]!r}, so no rows "
            "can be held out. Check the label column, or fit without --tune and --min-precision."
        )


def _find_permuted_label(labels: Collection[str]) -> tuple[str, str] | None:
    """Return a label that has the items of another in a different order, and their separator."""
    for separator in ",;|":
        labels_by_items: dict[frozenset[str], str] = {}
        for label in sorted(label for label in labels if separator in label):
            items = frozenset(map(casefold_name, label.split(separator)))
            first_label = labels_by_items.setdefault(items, label)
            if first_label.replace(" ", "") != label.replace(" ", ""):
                return label, separator
    return None


def _find_joined_label(
    labels: Collection[str], model_classes: Collection[str]
) -> tuple[str, str] | None:
    """Return one of `labels` that looks like a list of labels, and the list's separator."""
    all_labels = set(map(casefold_name, (*labels, *model_classes)))
    for label, separator in product(labels, ",;|"):
        items = list(map(casefold_name, label.split(separator)))
        if len(items) > 1 and all_labels.issuperset(items):
            return label, separator
    are_all_bracketed = all(map(_BRACKETED_LABEL.fullmatch, all_labels))
    for label, separator in product(labels, ";| "):
        if match := _BRACKETED_LABEL.fullmatch(label):
            items = list(map(casefold_name, match[1].strip().split(separator)))
            if len(items) > 1 and (are_all_bracketed or all_labels.issuperset(items)):
                return label, separator
    return _find_permuted_label(all_labels)


def _check_not_joined(
    input_name: object, labels: Collection[str], model_classes: Collection[str]
) -> None:
    """Refuse `labels` that look like lists, given the classes that a model already has."""
    if labels and all(map(_BINARY_VECTOR.fullmatch, (*labels, *model_classes))):
        raise InputError(
            f"{input_name}: labels such as {min(labels)!r} could be 0/1 vectors, lists of class "
            "numbers or plain classes. Write vectors in brackets, as in [0, 1]. Otherwise fit "
            "with --label-separator ',' to split them, or --label-separator '' to keep them whole."
        )
    if joined := _find_joined_label(labels, model_classes):
        label, separator = joined
        raise InputError(
            f"{input_name}: the label {label[:60]!r} looks like several labels. Fit with "
            f"--label-separator '{separator}' to split such labels, or --label-separator '' to "
            "keep them whole."
        )


def _check_not_fasttext(input_name: object, labels: Collection[str]) -> None:
    if label := next(filter(_FASTTEXT_LABEL.search, labels), None):
        raise InputError(
            f"{input_name}: the label {label[:60]!r} is part of a line in fastText's format. Give "
            "--format fasttext."
        )


def _check_minus_one_label(files: Files, read_statistics: ReadStatistics, class_count: int) -> None:
    """Refuse files whose only label is -1 if no other file has it, as it may mean "unlabelled".

    With two classes this is allowed, as one file for each class is common.
    """
    only_minus_one = read_statistics.labelled_files - read_statistics.files_with_classes
    if (
        only_minus_one
        and only_minus_one == read_statistics.files_with_minus_one
        and read_statistics.files_with_classes
        and class_count > 2
    ):
        raise InputError(
            f"{files.data[min(only_minus_one)]} has only the label -1, which the other files never "
            "have and which often means no label. Leave it out or, if -1 is a class, give it "
            "another name."
        )


def check_new_labels(
    files: Files, model: Model, read_statistics: ReadStatistics, job: Job, base: Model | None = None
) -> None:
    """Check the labels that `model` has counted, except for the classes of the `base` model."""
    read_spec = model.spec.reading
    class_sizes = base.select_unknown_labels(model.class_sizes) if base else model.class_sizes
    base_classes = base.classes if base else ()
    has_plain_labels = not read_spec.has_label_lists and read_spec.label_separator is None
    if has_plain_labels:
        _check_not_fasttext(files, class_sizes)
    if base and read_spec.named_labels and not any(map(is_numeral, base_classes)):
        numerals = filter(is_numeral, class_sizes)
        indices = (label for label in numerals if float(label) < len(base_classes))
        check_no_numerals(files, read_spec.label, indices, base_classes)
    if not read_spec.multilabel:
        _check_unique_labels(files, class_sizes, model.document_count, read_statistics, job)
    total_document_count = model.document_count + (base.document_count if base else 0)
    _check_no_unknown_header(read_statistics, class_sizes, total_document_count)
    _check_minus_one_label(files, read_statistics, len(base_classes) + len(class_sizes))
    if has_plain_labels:
        _check_not_joined(files, class_sizes, base_classes)


def check_training_labels(
    files: Files, model: Model, read_statistics: ReadStatistics, job: Job
) -> None:
    """Raise unless a new `model` has plausible labels, and enough classes to choose from."""
    if not model.document_count:
        raise InputError(
            f"{files} holds no labelled document. Check the file and its label column."
        )
    check_new_labels(files, model, read_statistics, job)
    if not model.spec.reading.multilabel and len(model.classes) == 1:
        raise InputError(
            f"{files}: every training document has the class {model.classes[0]!r}. A classifier "
            "needs at least two classes: add examples of another, or check --label and --category."
        )


def check_model_usable(
    input_name: object, model: Model, seen_feature_count: int, has_all_rows: bool = True
) -> None:
    """Raise if `model` has no features, or if its priors do not match its classes.

    Without `has_all_rows`, the priors may name classes that occur only in held-out rows.
    """
    check_priors(model.spec.algorithm.class_priors, model.classes, others_allowed=not has_all_rows)
    if not model.feature_count and not model.spec.reading.numeric:
        hint = "Relax --min-df or --min-chi2." if seen_feature_count else _NO_TOKENS_HINT
        raise InputError(
            f"{input_name}: {seen_feature_count:,} features were found, and none is left. {hint}"
        )


def check_test_labels(
    input_name: object,
    accumulator: MetricsAccumulator,
    read_statistics: ReadStatistics,
    model: Model,
) -> None:
    """Raise if the labels of the predicted rows cannot be meant as classes of `model`."""
    read_spec = model.spec.reading
    read_spec.spelling_rule.check_unambiguous([*model.classes, *accumulator.label_spellings])
    unknown_sizes = model.select_unknown_labels(accumulator.actual)
    _check_no_unknown_header(read_statistics, unknown_sizes, accumulator.totals["documents"])
    unique_count = list(unknown_sizes.values()).count(1)
    are_mostly_unique = 2 * unique_count > max(accumulator.totals["labelled"], _MIN_DOCUMENT_COUNT)
    if unknown_sizes and (len(unknown_sizes) == len(accumulator.actual) or are_mostly_unique):
        raise InputError(
            f"{input_name}: the labels are not classes of the model: found "
            f"{min(unknown_sizes)[:40]!r}, expected one like {model.classes[0]!r}. If they are "
            "ids, name the columns with --names id,text or --id; otherwise check the column "
            f"{read_spec.label!r}, or ignore it with --no-labels."
        )
    if not read_spec.has_label_lists and read_spec.label_separator is None:
        _check_not_joined(input_name, unknown_sizes, model.classes)
