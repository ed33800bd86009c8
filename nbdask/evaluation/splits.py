"""Holdout and k-fold splits.

A row's assignment depends only on its record index and the seed, not on the block that holds it.
"""

from dataclasses import dataclass, replace

import numpy as np

from nbdask.block import ALL_ROWS_CLASS, COLUMN_DELIMITER, Block
from nbdask.features.hashing import hash_integers
from nbdask.features.partial_counts import PartialCounts
from nbdask.kernels.arrays import BoolArray, Int64Array
from nbdask.kernels.csr import make_indicator_matrix, repeat_per_nonzero

#: A holdout fraction is rounded to a multiple of the inverse of this, for exact integer arithmetic.
_FRACTION_DENOMINATOR = 10**6


def select_holdout_rows(record_indices: Int64Array, fraction: float, seed: int) -> BoolArray:
    """Return the mask of the held-out records.

    One record is drawn from each stratum of `1 / fraction` consecutive records, so that sorted
    input is sampled evenly too.
    """
    numerator = max(round(fraction * _FRACTION_DENOMINATOR), 1)
    strata = record_indices * numerator // _FRACTION_DENOMINATOR
    starts = -(-strata * _FRACTION_DENOMINATOR // numerator)
    stops = -(-(strata + 1) * _FRACTION_DENOMINATOR // numerator)
    return record_indices == starts + hash_integers(strata, seed) % (stops - starts)


@dataclass(frozen=True)
class Holdout:
    """A split that holds out `fraction` of the rows for testing."""

    fraction: float
    seed: int

    def select_training_rows(self, block: Block) -> Block:
        is_test_row = select_holdout_rows(block.numbers, self.fraction, self.seed)
        return block.take(np.flatnonzero(~is_test_row))

    def select_test_rows(self, block: Block) -> Block:
        is_test_row = select_holdout_rows(block.numbers, self.fraction, self.seed)
        return block.take(np.flatnonzero(is_test_row))


@dataclass(frozen=True)
class Folds:
    """A split into `count` folds for cross-validation."""

    count: int
    seed: int = 0
    #: Whether each input file is one fold.
    by_file: bool = False

    def assign_by_number(self, record_indices: Int64Array) -> Int64Array:
        """Return the fold of each record.

        Each group of `count` consecutive records gives one to each fold, from a random offset.
        """
        offsets = hash_integers(record_indices // self.count, self.seed)
        return (record_indices + offsets) % self.count

    def assign_rows(self, block: Block) -> Int64Array:
        """Return the fold of each row of `block`."""
        if self.by_file:
            return block.files.astype(np.int64)
        return self.assign_by_number(block.numbers)

    def select_training_rows(self, fold: int, block: Block) -> Block:
        return block.take(np.flatnonzero(self.assign_rows(block) != fold))

    def select_test_rows(self, fold: int, block: Block) -> Block:
        return block.take(np.flatnonzero(self.assign_rows(block) == fold))

    def tag_classes_by_fold(self, block: Block) -> Block:
        """Return `block` with a class for each (fold, class), so that one pass counts all folds."""
        labels = block.labels
        class_count = len(block.classes)
        label_folds = repeat_per_nonzero(labels, self.assign_rows(block))
        pair_codes, columns = np.unique(
            label_folds * class_count + labels.indices, return_inverse=True
        )
        classes = [
            f"{COLUMN_DELIMITER}{fold}{COLUMN_DELIMITER}{block.classes[class_index]}"
            for fold, class_index in zip(*np.divmod(pair_codes, class_count), strict=True)
        ]
        if ALL_ROWS_CLASS in block.classes:
            classes += block.classes
        return replace(
            block,
            labels=make_indicator_matrix(columns, labels.indptr, len(classes)),
            classes=tuple(classes),
        )


def exclude_fold(tagged_counts: PartialCounts, fold: int) -> PartialCounts:
    """Return the counts of all folds except `fold`, with the tags removed from the class names."""

    def remove_tag(name: str) -> str | None:
        if not name.startswith(COLUMN_DELIMITER):
            return name
        _, class_fold, label = name.split(COLUMN_DELIMITER, 2)
        return None if int(class_fold) == fold else label

    return tagged_counts.rename_classes(list(map(remove_tag, tagged_counts.classes)))
