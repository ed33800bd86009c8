"""The predictions for a block, and their output columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from nbdask.block import Block
from nbdask.evaluation.decisions import Decisions, select_top_classes
from nbdask.evaluation.scores import Scores
from nbdask.kernels.arrays import Float64Array, Int64Array
from nbdask.kernels.csr import repeat_per_nonzero
from nbdask.kernels.ranks import compute_rank_keys

#: The name of the internal column of record indices.
NUMBER_COLUMN = "_record"


@dataclass(frozen=True)
class OptionalColumns:
    """The optional columns to include in the output."""

    probabilities: bool = False
    #: The number of classes in the column `top`; None omits it.
    top: int | None = None
    label_probability: bool = False
    #: Whether to include the record index, as `NUMBER_COLUMN`.
    number: bool = False


@dataclass(frozen=True)
class PredictionBatch:
    """The predictions for the rows of a block."""

    block: Block
    scores: Scores
    decisions: Decisions
    #: The model's classes, followed by the block's labels that the model does not have.
    names: tuple[str, ...]
    #: (rows, names) indicator matrix of the true labels.
    y_true: csr_array
    #: Whether a row of `y_true` may have any number of labels.
    multilabel: bool
    #: Whether the output's predictions and labels are lists.
    has_label_lists: bool
    #: The number of each row's features that the model has.
    known_features: Int64Array
    #: Vocabulary coverage, as entries of `MetricsAccumulator.totals`.
    coverage: Mapping[str, int]

    @cached_property
    def rank_keys(self) -> Float64Array:
        """(rows, classes) keys that increase with the probability. See `compute_rank_keys`."""
        scores = self.decisions.scores
        if scores is self.decisions.probabilities:
            with np.errstate(divide="ignore"):
                return np.where(scores > 0.5, -np.log(2 - 2 * scores), np.log(2 * scores))
        if not self.decisions.is_multilabel:
            return compute_rank_keys(scores)
        magnitudes = np.abs(scores)
        return np.sign(scores) * (magnitudes + np.log1p(np.exp(-magnitudes)) - np.log(2))

    def _build_top_column(self, class_names: pa.Array, count: int) -> pa.Array:
        """Return each row's `count` best classes, as a list of (class, probability)."""
        top_classes = select_top_classes(self.decisions, count)
        probabilities = np.take_along_axis(self.decisions.probabilities, top_classes, 1)
        entries = pa.StructArray.from_arrays(
            [class_names.take(top_classes.ravel()), probabilities.ravel()], ["class", "probability"]
        )
        offsets = np.arange(len(top_classes) + 1, dtype=np.int32) * top_classes.shape[1]
        return pa.ListArray.from_arrays(offsets, entries)

    def _build_label_probability_column(self) -> pa.Array:
        """Return the lowest probability among each row's true labels, or null if it has none.

        A label that the model does not have gets the probability 0.
        """
        y_true = self.y_true
        probabilities = self.decisions.probabilities
        rows = repeat_per_nonzero(y_true, np.arange(len(probabilities)))
        is_known = y_true.indices < probabilities.shape[1]
        minima = np.ones(len(probabilities))
        np.minimum.at(minima, rows, probabilities[rows, y_true.indices * is_known] * is_known)
        return pa.array(minima, mask=np.diff(y_true.indptr) == 0)

    def _build_label_column(self, class_names: pa.Array) -> pa.Array:
        """Return each row's true label or list of labels, or null if it is unlabelled."""
        is_labelled = self.block.labelled
        if self.has_label_lists:
            y_true = self.y_true.sorted_indices()
            return _group_by_row(y_true, class_names.take(y_true.indices), pa.array(~is_labelled))
        class_indices = np.zeros(len(self.block), np.int32)
        class_indices[is_labelled] = self.y_true.indices
        return class_names.take(pa.array(class_indices, mask=~is_labelled))

    def _build_optional_columns(
        self, class_names: pa.Array, optional_columns: OptionalColumns
    ) -> dict[str, Any]:
        columns = {}
        if optional_columns.label_probability:
            columns["label_probability"] = self._build_label_probability_column()
        if optional_columns.number:
            columns[NUMBER_COLUMN] = self.block.numbers
        if optional_columns.top:
            columns["top"] = self._build_top_column(class_names, optional_columns.top)
        if optional_columns.probabilities:
            probabilities = self.decisions.probabilities
            columns["probabilities"] = pa.FixedSizeListArray.from_arrays(
                pa.array(probabilities.ravel()), probabilities.shape[1]
            )
        return columns

    def to_table(self, optional_columns: OptionalColumns) -> pa.Table:
        """Return the output table. Its column `probabilities` holds lists in class order."""
        decisions = self.decisions
        class_names = pa.array(self.names, pa.string())
        columns = {
            "prediction": class_names.take(decisions.chosen.indices),
            "probability": decisions.probability,
        }
        if decisions.margin is not None:
            columns["margin"] = decisions.margin
        if self.has_label_lists:
            columns = {
                name: _group_by_row(decisions.chosen, values) for name, values in columns.items()
            }
        columns["known_features"] = self.known_features
        columns["label"] = self._build_label_column(class_names)
        if self.scores.neighbors is not None:
            columns["neighbors"] = self.scores.neighbors
        if decisions.accepted is not None:
            columns["accepted"] = decisions.accepted
        columns |= self._build_optional_columns(class_names, optional_columns)
        passthrough = self.block.passed
        for name, column in zip(passthrough.column_names, passthrough.columns, strict=True):
            columns.setdefault(name, column)
        return pa.table({"id": columns.pop("id")} | columns)


def _group_by_row(matrix: csr_array, values: Any, null_mask: Any = None) -> pa.Array:
    """Return a list for each row of `matrix`, from `values`, which has one for each nonzero."""
    return pa.ListArray.from_arrays(matrix.indptr.astype(np.int32), values, mask=null_mask)
