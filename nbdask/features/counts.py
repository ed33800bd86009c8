"""Per-feature, per-class value sums and document counts, from which every model is derived."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from nbdask.block import ALL_ROWS_CLASS
from nbdask.features.moments import Moments
from nbdask.kernels.arrays import Array, Int64Array
from nbdask.kernels.csr import (
    get_first_column,
    make_indicator_matrix,
    replace_values,
    sum_each_row,
    vstack_csr,
)


@dataclass(frozen=True)
class Counts:
    """For each (feature, class), the sum of its values and the number of documents that have it.

    Classes are sorted. Features are too, or those of each shard. In multi-label counts the first
    class is `ALL_ROWS_CLASS`.
    """

    features: pa.Array
    classes: tuple[str, ...]
    #: The number of documents in each class.
    class_sizes: Int64Array
    #: (features, classes) sums: int32 if their total fits, or float64 for weighted values.
    sums: csr_array
    #: (features, classes) document counts, with the same entries as `sums`.
    documents: csr_array
    #: (classes, numeric columns).
    moments: Moments

    @property
    def multilabel(self) -> bool:
        return self.classes[:1] == (ALL_ROWS_CLASS,)

    @property
    def predictable_classes(self) -> tuple[str, ...]:
        """The classes that can be predicted."""
        return self.classes[self.first_class_index :]

    @property
    def first_class_index(self) -> int:
        """The column of the first class that can be predicted."""
        return 1 if self.multilabel else 0

    @property
    def document_count(self) -> int:
        """The number of documents."""
        return int(self.class_sizes[0] if self.multilabel else self.class_sizes.sum())

    @cached_property
    def document_frequency(self) -> Int64Array:
        """The number of documents that have each feature."""
        return self.sum_by_feature(self.documents)

    @property
    def overall_moments(self) -> Moments:
        """The moments of all documents, as one group."""
        class_indices = np.arange(1 if self.multilabel else len(self.classes))
        return self.moments.merge(
            make_indicator_matrix(
                class_indices, np.array([0, len(class_indices)]), len(self.classes)
            )
        )

    def sum_by_feature(self, table: csr_array) -> Array:
        """Sum `table` (`sums` or `documents`) over classes, counting each document once."""
        return get_first_column(table) if self.multilabel else sum_each_row(table)

    def take(self, feature_indices: Array) -> Counts:
        """Return the counts of the features at `feature_indices`."""
        sums = self.sums[feature_indices]
        documents = replace_values(sums, self.documents[feature_indices].data)
        return replace(
            self, features=self.features.take(feature_indices), sums=sums, documents=documents
        )


def concatenate_shards(shards: Sequence[Counts]) -> Counts:
    """Join `shards`, which have the same documents and classes but disjoint features."""
    if len(shards) == 1:
        return shards[0]
    sums = vstack_csr([shard.sums for shard in shards])
    documents = replace_values(sums, np.concatenate([shard.documents.data for shard in shards]))
    features = pa.concat_arrays([shard.features for shard in shards])
    return replace(shards[0], features=features, sums=sums, documents=documents)
