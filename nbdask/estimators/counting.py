"""Counting of an estimator's training rows by feature and class, in memory or on Dask."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, validate_data

from nbdask.block import Block
from nbdask.estimators.chunk_tasks import load_for_rows, reduce_chunks
from nbdask.estimators.chunks import check_dask_columns, convert_pydata_sparse, is_lazy, to_csr
from nbdask.features.partial_counts import PartialCounts, add_partial_counts
from nbdask.kernels.csr import make_indicator_matrix

#: Checks or transforms a chunk of rows before it is counted.
type Preprocessor = Callable[[csr_array], csr_array]


@dataclass(frozen=True)
class LabelCounts:
    """Counts by class, for labels of any type."""

    #: Its class names are those of `format_class_names`.
    counts: PartialCounts
    #: The distinct labels, sorted.
    classes: np.ndarray

    @classmethod
    def from_rows(cls, rows: csr_array, y: np.ndarray) -> LabelCounts:
        """Count `rows` by their labels `y`."""
        classes, codes = _factorize_labels(y)
        labels = make_indicator_matrix(codes, np.arange(len(y) + 1), len(classes))
        features = pa.array(np.arange(rows.shape[1]))
        block = Block.from_matrix(rows, features, labels, format_class_names(classes))
        return cls(PartialCounts.from_block(block), classes)

    @classmethod
    def from_classes(cls, classes: np.ndarray, feature_count: int) -> LabelCounts:
        """Return counts that have these `classes`, and no rows."""
        result = cls.from_rows(csr_array((len(classes), feature_count), dtype=int), classes)
        class_sizes = np.zeros_like(result.counts.class_sizes)
        return replace(result, counts=replace(result.counts, class_sizes=class_sizes))

    @classmethod
    def merge(cls, parts: Iterable[LabelCounts]) -> LabelCounts:
        """Return the sum of `parts`, over the union of their classes."""
        parts = list(parts)
        # The dtype of an empty chunk's labels must not affect that of the result.
        classes = [part.classes for part in parts if len(part.classes)] or [parts[0].classes]
        counts = add_partial_counts([part.counts for part in parts])
        return cls(counts, np.unique(np.concatenate(classes)))


def format_class_names(classes: np.ndarray) -> tuple[str, ...]:
    """Return the `repr` of each label, such that 1, 1.0 and `np.int64(1)` get the same name."""
    labels = (
        label.item() if isinstance(label, np.generic) else label for label in classes.tolist()
    )
    return tuple(repr(int(label) if isinstance(label, float) else label) for label in labels)


def _factorize_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct labels, and each row's index among them."""
    if y.dtype != object:
        return np.unique(y, return_inverse=True)
    # `np.unique` would sort all objects, which takes longer than the counting.
    indices = {label: index for index, label in enumerate(sorted(set(y)))}
    return np.array(list(indices), object), np.fromiter(map(indices.get, y), np.int32, len(y))


def _count_chunk(preprocess: Preprocessor, X: Any, y: Any = None) -> LabelCounts:
    rows = to_csr(check_array(convert_pydata_sparse(X), accept_sparse="csr", ensure_min_samples=0))
    labels = np.zeros(rows.shape[0], int) if y is None else np.asarray(y).ravel()
    if len(labels) != rows.shape[0]:
        raise ValueError(
            f"y must have one label for each row of X; a chunk has {rows.shape[0]} rows and "
            f"{len(labels)} labels."
        )
    return LabelCounts.from_rows(preprocess(rows), labels)


def count_rows(
    estimator: Any, X: Any, y: Any, preprocess: Preprocessor, reset: bool = True
) -> LabelCounts:
    """Validate the input as scikit-learn does, and count its preprocessed rows by class.

    If `estimator` needs no labels, all rows have one class. With `reset`, record the columns of `X`
    in `estimator`; otherwise check them against it.
    """
    if not estimator.__sklearn_tags__().target_tags.required:
        y = None
    elif y is None:
        # scikit-learn's estimator checks require this wording.
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    if is_lazy(X):
        check_dask_columns(estimator, X, reset)
        label_counts = reduce_chunks(partial(_count_chunk, preprocess), LabelCounts.merge, X, y=y)
        if not len(label_counts.classes):
            raise ValueError("X must have at least 1 row; got an array with 0 samples.")
        # The repetition avoids scikit-learn's warning that most labels are unique.
        check_classification_targets(np.repeat(label_counts.classes, 3))
        return label_counts
    validate = partial(
        validate_data, estimator, convert_pydata_sparse(X), accept_sparse="csr", reset=reset
    )
    if y is None:
        return _count_chunk(preprocess, validate())
    X, y = validate(load_for_rows(X, "y", y))
    check_classification_targets(y)
    return _count_chunk(preprocess, X, y)
