"""Subtracts the counts of removed documents from a model's counts."""

from dataclasses import dataclass

import numpy as np

from nbdask.errors import InputError
from nbdask.features.moments import Moments
from nbdask.features.partial_counts import PartialCounts
from nbdask.kernels.arrays import Int64Array
from nbdask.kernels.csr import make_csr, repeat_per_nonzero
from nbdask.kernels.lexicon import factorize

#: A float sum that shrinks by more than this factor has lost too many digits to cancellation.
_MAX_CANCELLATION = 1e6


@dataclass(frozen=True)
class RemainingMoments:
    """What `subtract_counts` needs besides the two tables, as it does not subtract moments."""

    #: The moments of the remaining documents in groups, and the class of each group.
    moments: Moments
    moment_classes: tuple[str, ...]
    #: Whether a class stays without any document, as the columns of a label matrix do.
    keeps_classes: bool


def make_inexact_removal_error(
    reason: str = "they do not give the rows that the model counted",
) -> InputError:
    """Return the error for a removal that cannot be exact. `reason` is a clause after "as"."""
    return InputError(
        f"The files cannot be taken out exactly, as {reason}. Fit again without them, with --force."
    )


def _locate_entries(total: PartialCounts, removed: PartialCounts) -> tuple[Int64Array, Int64Array]:
    """Return the index in `total` of each class and of each stored entry of `removed`."""
    features, (total_columns, removed_columns) = factorize([total.features, removed.features])
    index_by_class = {name: index for index, name in enumerate(total.classes)}
    if not index_by_class.keys() >= set(removed.classes):
        raise make_inexact_removal_error()
    class_indices = np.array([index_by_class[name] for name in removed.classes], np.int64)
    # The key of an entry is its flat index in a dense (classes, features) table.
    total_keys = (
        repeat_per_nonzero(total.sums, np.arange(len(index_by_class)) * len(features))
        + total_columns[total.sums.indices]
    )
    removed_keys = (
        repeat_per_nonzero(removed.sums, class_indices * len(features))
        + removed_columns[removed.sums.indices]
    )
    order = np.argsort(total_keys)
    # The sentinel -1 matches no key that sorts past the end.
    sorted_keys = np.append(total_keys[order], -1)
    matches = np.searchsorted(sorted_keys[:-1], removed_keys)
    if (sorted_keys[matches] != removed_keys).any():
        raise make_inexact_removal_error()
    return class_indices, order[matches]


def subtract_counts(
    total: PartialCounts, removed: PartialCounts, remaining: RemainingMoments
) -> PartialCounts:
    """Return `total - removed`. Raises InputError if no set of documents could have that result."""
    class_indices, entry_indices = _locate_entries(total, removed)
    sums = total.sums.data.astype(np.result_type(total.sums.data, removed.sums.data))
    document_counts = total.documents.copy()
    class_sizes = total.class_sizes.copy()
    sums[entry_indices] -= removed.sums.data
    document_counts[entry_indices] -= removed.documents
    class_sizes[class_indices] -= removed.class_sizes
    is_remaining = document_counts > 0
    is_float = sums.dtype.kind == "f"
    tolerance = 1e-9 * total.sums.data if is_float else 0
    if (
        min(document_counts.min(initial=0), class_sizes.min()) < 0
        or (document_counts > repeat_per_nonzero(total.sums, class_sizes)).any()
        or (np.where(is_remaining, -sums, np.abs(sums)) > tolerance).any()
    ):
        raise make_inexact_removal_error()
    if is_float and (total.sums.data > _MAX_CANCELLATION * np.maximum(sums, 1))[is_remaining].any():
        raise make_inexact_removal_error(
            "their weights are so large that the others were lost in the sums"
        )

    indptr = np.append(0, np.cumsum(is_remaining))[total.sums.indptr]
    remaining_sums = np.maximum(sums[is_remaining], 0)
    return PartialCounts(
        total.features,
        total.classes,
        class_sizes,
        make_csr(remaining_sums, total.sums.indices[is_remaining], indptr, len(total.features)),
        document_counts[is_remaining],
        remaining.moments.merge_by_name(remaining.moment_classes, total.classes),
    ).rename_classes(
        [
            name if size or remaining.keeps_classes else None
            for name, size in zip(total.classes, class_sizes, strict=True)
        ]
    )
