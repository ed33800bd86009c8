"""Encodes the cells of a label column as a sparse indicator matrix."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from nbdask.block import ALL_ROWS_CLASS, MAX_CLASSES, check_class_count, normalize_label
from nbdask.kernels.arrays import get_string_buffers
from nbdask.kernels.csr import make_indicator_matrix
from nbdask.kernels.lexicon import factorize
from nbdask.spec import ReadSpec

#: Precedes each item in a cell that holds a list of labels.
LABEL_DELIMITER = "\x1e"
#: The cell of a row that is labelled with the empty set, as opposed to unlabelled.
EMPTY_LABEL_SET = LABEL_DELIMITER + "\x1f"
#: How Hive, MySQL and PostgreSQL write NULL in a text file.
NULL_MARKER = "\\N"


def reads_label_lists(spec: ReadSpec) -> bool:
    """Return whether the cells of the label column are read as lists."""
    return bool(spec.label_separator) or spec.label_form != "text"


def _parse_cell(cell: str, spec: ReadSpec, normalize: Callable[[str], str]) -> list[str]:
    """Return the distinct classes of a row with this label cell; none if it is unlabelled."""
    if cell.startswith(LABEL_DELIMITER):
        items = cell[1:].split(LABEL_DELIMITER)
    else:
        items = cell.split(spec.label_separator) if spec.label_separator else [cell]
    labels = [label for label in map(normalize, items) if label not in ("", NULL_MARKER)]
    if reads_label_lists(spec) and (labels or cell == EMPTY_LABEL_SET):
        labels = list({spec.get_class_key(label): label for label in labels}.values())
        if not spec.single_label_lists:
            labels.insert(0, ALL_ROWS_CLASS)
    return labels


def encode_labels(
    cells: pa.Array, spec: ReadSpec, normalize: Callable[[str], str] = normalize_label
) -> tuple[csr_array, tuple[str, ...]]:
    """Return the (rows, classes) indicator matrix of `cells`, and the class names.

    An empty cell leaves its row unlabelled. `normalize` maps each label to its class name.
    """
    offsets = get_string_buffers(cells)[1]
    if offsets[0] == offsets[-1]:
        empty_indptr = np.zeros(len(offsets), np.int32)
        return make_indicator_matrix(np.empty(0, np.int32), empty_indptr, 0), ()
    distinct_cells, (codes,) = factorize([cells])
    class_indices: dict[str, int] = {}
    indices: list[int] = []
    indptr = [0]
    # Batches let a column of texts or ids fail before all of it has become Python strings.
    for start in range(0, len(distinct_cells), MAX_CLASSES):
        for cell in distinct_cells.slice(start, MAX_CLASSES).to_pylist():
            labels = _parse_cell(cell, spec, normalize)
            indices += (class_indices.setdefault(label, len(class_indices)) for label in labels)
            indptr.append(len(indices))
        check_class_count(len(class_indices) - (ALL_ROWS_CLASS in class_indices))
    classes = tuple(class_indices)
    by_cell = make_indicator_matrix(np.array(indices, np.int32), np.array(indptr), len(classes))
    if len(indices) == len(distinct_cells) and not reads_label_lists(spec):
        # Every row has exactly one class, so the slower sparse row indexing is not needed.
        row_indptr = np.arange(len(codes) + 1)
        return make_indicator_matrix(by_cell.indices[codes], row_indptr, len(classes)), classes
    return by_cell[codes], classes
