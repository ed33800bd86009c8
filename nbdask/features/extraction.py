"""Feature extraction: turns the columns that a reader yields into a `Block`."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from nbdask.block import Block
from nbdask.features.categories import encode_categories
from nbdask.features.labels import encode_labels
from nbdask.features.role_columns import RoleColumns, make_empty_strings
from nbdask.features.tokenizer import Tokenizer, join_features
from nbdask.features.word_weights import build_weight_matrix
from nbdask.kernels.arrays import Float64Array
from nbdask.spec import ReadSpec


@dataclass(frozen=True)
class FeatureExtractor:
    """Tokenises text and encodes categories and labels. It keeps no state between blocks."""

    spec: ReadSpec
    #: Whether text gets no features, for a pass that needs only the labels.
    skips_text: bool = False

    @cached_property
    def tokenizer(self) -> Tokenizer:
        spec = self.spec
        return Tokenizer(spec.ngrams, spec.token_pattern, spec.stop_words, symbols=spec.symbols)

    def extract_block(self, columns: RoleColumns, partition_index: int = 0) -> Block:
        """Encode `columns` as a block with its own vocabulary and its own list of classes."""
        labels, classes = encode_labels(columns.labels, self.spec)
        matrix, features, empty_category_count = self._extract_sparse_features(columns)
        numeric = self._stack_numeric_columns(columns)
        empty_cell_count = empty_category_count + int(np.isnan(numeric).sum())
        ids = columns.record_numbers if columns.ids is None else columns.ids
        return Block(
            matrix=matrix,
            features=features,
            labels=labels,
            classes=classes,
            numbers=columns.record_numbers.to_numpy(),
            files=columns.file_indices.to_numpy(),
            passed=pa.table({"id": ids, **columns.kept}),
            numeric=numeric,
            part=partition_index,
            notes=replace(columns.read_statistics, empty_cell_count=empty_cell_count),
        )

    def _extract_sparse_features(self, columns: RoleColumns) -> tuple[csr_array, pa.Array, int]:
        """Return the (rows, features) matrix, its feature names and the empty category count."""
        spec = self.spec
        if not spec.categorical_groups:
            return *self._extract_text_features(columns), 0
        parts = [] if columns.text is None else [self._extract_text_features(columns)]
        matrix, features, empty_cell_count = encode_categories(
            {**columns.categorical, **columns.numeric}, spec.categorical_groups, spec.bins
        )
        return *join_features([*parts, (matrix, features)]), empty_cell_count

    def _extract_text_features(self, columns: RoleColumns) -> tuple[csr_array, pa.Array]:
        if self.spec.word_ids:
            return build_weight_matrix(columns.text)
        if columns.text is None or self.skips_text:
            return self.tokenizer.count(make_empty_strings(len(columns)))
        return self.tokenizer.count(columns.text)

    def _stack_numeric_columns(self, columns: RoleColumns) -> Float64Array:
        numeric = np.empty((len(columns), len(self.spec.numeric)))
        for index, name in enumerate(self.spec.numeric):
            numeric[:, index] = columns.numeric[name].to_numpy()
        return numeric
