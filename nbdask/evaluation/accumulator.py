"""Counts of predictions against true labels, which can be merged over blocks."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.sparse import csr_array

from nbdask.block import check_class_count, format_ids
from nbdask.evaluation.predictions import PredictionBatch
from nbdask.evaluation.ranking import MAX_RANKED_CLASSES, Curve, Ranking
from nbdask.kernels.arrays import Array, BoolArray, Float64Array, Int64Array
from nbdask.kernels.csr import make_indicator_matrix, repeat_per_nonzero, sum_each_row

_MAX_MISTAKES = 20
#: A row with more true and predicted labels is not counted in `substitution_counts`: it would
#: pair them all, which is uninformative.
_MAX_PAIRED_LABELS = 20
RELIABILITY_BIN_COUNT = 10
#: Probabilities are summed as integer multiples of its inverse, so that the order has no effect.
PROBABILITY_SCALE = 1e9


@dataclass(frozen=True, order=True)
class Mistake:
    """A misclassified row."""

    #: (-probability, -margin, record index), so that the most confident mistake sorts first.
    rank: tuple[float, float, int]
    id: str
    label: str
    prediction: str
    probability: float
    #: For multi-label: the false positive labels, and the false negative labels.
    added: list[str] | None = None
    missed: list[str] | None = None


@dataclass
class MetricsAccumulator:
    """The sufficient statistics of all metrics, for the rows of any number of blocks."""

    #: Named totals: documents, labelled, exact, tokens, unknown_tokens, and so on.
    totals: Counter[str] = field(default_factory=Counter)
    #: Rows by predicted class, labelled or not.
    predicted_class_counts: Counter[str] = field(default_factory=Counter)
    #: Labelled rows by true class, and by predicted class.
    actual: Counter[str] = field(default_factory=Counter)
    predicted: Counter[str] = field(default_factory=Counter)
    #: Labelled rows by label, as the input spells it.
    label_spellings: Counter[str] = field(default_factory=Counter)
    #: Labelled rows by (true class, predicted class); for multi-label, only the diagonal.
    confusion_counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    #: By (probability bin, statistic): the number of "predictions", the number that are "correct",
    #: and the sum of their "probability" times `PROBABILITY_SCALE`.
    reliability: Counter[tuple[int, str]] = field(default_factory=Counter)
    #: For multi-label, rows by (false negative label, false positive label).
    substitution_counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    #: Rows that have exactly one true label, by that label.
    single_label_counts: Counter[str] = field(default_factory=Counter)
    #: By the classes of the model that predicted. The key () ranks the predictions themselves.
    rankings: dict[tuple[str, ...], Ranking] = field(default_factory=dict)
    #: Cache of `compute_class_curves`, valid once all blocks have been added.
    curves: dict[str, Curve] | None = None
    #: The most confident incorrect predictions.
    mistakes: list[Mistake] = field(default_factory=list)

    @classmethod
    def merge(cls, parts: Iterable[MetricsAccumulator]) -> MetricsAccumulator:
        """Return a new accumulator with the sum of `parts`."""
        total = cls()
        for part in parts:
            total.add(part)
        return total

    def add(self, other: MetricsAccumulator) -> None:
        """Add the statistics of `other` in place."""
        for name, value in vars(other).items():
            if isinstance(value, Counter):
                getattr(self, name).update(value)
        for classes, ranking in other.rankings.items():
            self.rankings.setdefault(classes, Ranking(ranking.classes)).add(ranking)
        self.mistakes = sorted(self.mistakes + other.mistakes)[:_MAX_MISTAKES]
        check_class_count(len(self.actual))


def _count_by_name(class_indices: Array, names: Sequence[str]) -> Counter[str]:
    counts = np.bincount(class_indices)
    return Counter({names[index]: int(counts[index]) for index in np.flatnonzero(counts).tolist()})


def _count_class_pairs(
    left: csr_array, right: csr_array, names: Sequence[str]
) -> Counter[tuple[str, str]]:
    """Count the rows of two indicator matrices by (class in `left`, class in `right`)."""
    product = (left.astype(np.int32).T @ right).tocoo()
    cells = zip(product.row.tolist(), product.col.tolist(), product.data.tolist(), strict=True)
    return Counter({(names[row], names[column]): count for row, column, count in cells if count})


def _bin_by_probability(
    probabilities: Float64Array, is_correct: BoolArray
) -> Counter[tuple[int, str]]:
    """Return the `MetricsAccumulator.reliability` of these predictions."""
    scaled = np.rint(probabilities * PROBABILITY_SCALE)
    bin_width = PROBABILITY_SCALE / RELIABILITY_BIN_COUNT
    bin_indices = np.minimum(scaled // bin_width, RELIABILITY_BIN_COUNT - 1).astype(int)
    weights_by_statistic = {"predictions": None, "correct": is_correct, "probability": scaled}
    return Counter(
        {
            (bin_index, statistic): int(total)
            for statistic, weights in weights_by_statistic.items()
            for bin_index, total in enumerate(np.bincount(bin_indices, weights))
        }
    )


def _get_row_labels(matrix: csr_array, row: int, names: Sequence[str]) -> set[str]:
    return {names[index] for index in matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]}


def _find_confident_mistakes(batch: PredictionBatch, false_positives: Int64Array) -> list[Mistake]:
    """Return the rows with the most confident `false_positives`.

    `false_positives` indexes the nonzeros of `batch.decisions.chosen`.
    """
    block = batch.block
    decisions = batch.decisions
    rows = repeat_per_nonzero(decisions.chosen, np.arange(len(block)))[false_positives]
    probabilities = np.round(decisions.probability[false_positives], 9)
    # Many probabilities round to 1, so the margin breaks ties.
    margins = probabilities
    if decisions.margin is not None:
        margins = np.round(decisions.margin[false_positives], 9)
    order = np.lexsort((-margins, -probabilities))
    _, first_of_each_row = np.unique(rows[order], return_index=True)
    selected = order[np.sort(first_of_each_row)[:_MAX_MISTAKES]]
    row_ids = format_ids(block.passed["id"].take(rows[selected]).combine_chunks()).to_pylist()

    mistakes = []
    for index, row_id in zip(selected.tolist(), row_ids, strict=True):
        row = int(rows[index])
        actual = _get_row_labels(batch.y_true, row, batch.names)
        predicted = _get_row_labels(decisions.chosen, row, batch.names)
        mistake = Mistake(
            rank=(-float(probabilities[index]), -float(margins[index]), int(block.numbers[row])),
            id=str(row_id),
            label=", ".join(sorted(actual)),
            prediction=", ".join(sorted(predicted)),
            probability=float(probabilities[index]),
        )
        if batch.multilabel:
            mistake = replace(
                mistake, added=sorted(predicted - actual), missed=sorted(actual - predicted)
            )
        mistakes.append(mistake)
    return mistakes


def _build_rankings(
    batch: PredictionBatch, is_evaluated: BoolArray, is_correct: BoolArray
) -> dict[tuple[str, ...], Ranking]:
    """Return the `MetricsAccumulator.rankings` of `batch`. Masks have a value per prediction."""
    y_pred = batch.decisions.chosen
    classes = batch.names[: y_pred.shape[1]]
    if len(classes) > MAX_RANKED_CLASSES:
        return {}
    labelled_rows = np.flatnonzero(batch.block.labelled)
    keys = batch.rank_keys.astype(np.float32)
    y_true = batch.y_true[labelled_rows].toarray()[:, : len(classes)] > 0
    prediction_keys = keys[repeat_per_nonzero(y_pred, np.arange(len(keys))), y_pred.indices]
    return {
        classes: Ranking(classes, [(keys[labelled_rows], y_true)]),
        (): Ranking(("",), [(prediction_keys[is_evaluated, None], is_correct[is_evaluated, None])]),
    }


def find_correct_predictions(batch: PredictionBatch) -> tuple[BoolArray, BoolArray]:
    """Return the mask of the correct predictions, and the mask of the rows that match exactly.

    The first has a value for each nonzero of `batch.decisions.chosen`.
    """
    y_pred = batch.decisions.chosen
    y_true = batch.y_true
    if not batch.multilabel:
        is_correct = batch.block.labelled.copy()
        is_correct[is_correct] = y_true.indices == y_pred.indices[is_correct]
        return is_correct, is_correct
    row_offsets = np.arange(y_pred.shape[0]) * y_true.shape[1]
    predicted_cells = repeat_per_nonzero(y_pred, row_offsets) + y_pred.indices
    true_cells = repeat_per_nonzero(y_true, row_offsets) + y_true.indices
    is_correct = np.isin(predicted_cells, true_cells, assume_unique=True)
    label_counts = np.diff(y_true.indptr) + np.diff(y_pred.indptr)
    is_exact_match = 2 * sum_each_row(y_pred, is_correct) == label_counts
    return is_correct, is_exact_match & batch.block.labelled


def _count_multilabel_confusions(
    accumulator: MetricsAccumulator, batch: PredictionBatch, is_correct: BoolArray
) -> None:
    """Set the confusion, single-label and substitution counts of `accumulator`."""
    names = batch.names
    y_true = batch.y_true
    chosen = batch.decisions.chosen
    y_pred = make_indicator_matrix(chosen.indices, chosen.indptr, len(names))
    true_positives = _count_by_name(y_pred.indices[is_correct], names)
    accumulator.confusion_counts = Counter(
        {(name, name): count for name, count in true_positives.items()}
    )
    label_counts = np.diff(y_true.indptr)
    is_only_label = repeat_per_nonzero(y_true, label_counts == 1)
    accumulator.single_label_counts = _count_by_name(y_true.indices[is_only_label], names)
    rows = np.flatnonzero(label_counts + np.diff(y_pred.indptr) <= _MAX_PAIRED_LABELS)
    false_negatives = y_true[rows] > y_pred[rows]
    false_positives = y_pred[rows] > y_true[rows]
    accumulator.substitution_counts = _count_class_pairs(false_negatives, false_positives, names)


def _compare_with_labels(accumulator: MetricsAccumulator, batch: PredictionBatch) -> None:
    """Set the statistics of `accumulator` that need true labels."""
    decisions = batch.decisions
    y_pred = decisions.chosen
    is_evaluated = repeat_per_nonzero(y_pred, batch.block.labelled)
    is_correct, is_exact_match = find_correct_predictions(batch)
    accumulator.totals["exact"] = int(is_exact_match.sum())
    if decisions.accepted is not None:
        is_accepted = is_evaluated & repeat_per_nonzero(y_pred, decisions.accepted)
        accumulator.totals["accepted_evaluated"] = int(is_accepted.sum())
        accumulator.totals["accepted_correct"] = int(is_correct[is_accepted].sum())
    accumulator.actual = _count_by_name(batch.y_true.indices, batch.names)
    accumulator.predicted = _count_by_name(y_pred.indices[is_evaluated], batch.names)
    accumulator.label_spellings = _count_by_name(batch.block.labels.indices, batch.block.classes)
    if batch.multilabel:
        _count_multilabel_confusions(accumulator, batch, is_correct)
    else:
        accumulator.single_label_counts = accumulator.actual
        accumulator.confusion_counts = _count_class_pairs(batch.y_true, y_pred, batch.names)
    accumulator.reliability = _bin_by_probability(
        decisions.probability[is_evaluated], is_correct[is_evaluated]
    )
    false_positives = np.flatnonzero(is_evaluated & ~is_correct)
    accumulator.mistakes = _find_confident_mistakes(batch, false_positives)
    accumulator.rankings = _build_rankings(batch, is_evaluated, is_correct)


def accumulate_metrics(batch: PredictionBatch) -> MetricsAccumulator:
    """Return the statistics of one batch of predictions."""
    y_pred = batch.decisions.chosen
    is_labelled = batch.block.labelled
    totals = Counter(batch.coverage)
    totals["documents"] = len(is_labelled)
    totals["labelled"] = int(is_labelled.sum())
    totals["without_prediction"] = int(np.count_nonzero(np.diff(y_pred.indptr) == 0))
    if batch.decisions.accepted is not None:
        totals["accepted"] = int(batch.decisions.accepted.sum())
    accumulator = MetricsAccumulator(totals, _count_by_name(y_pred.indices, batch.names))
    if is_labelled.any():
        _compare_with_labels(accumulator, batch)
    return accumulator
