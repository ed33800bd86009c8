"""Maps a block's features to a model's columns, and applies the model's term weighting."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from nbdask.features.counts import Counts
from nbdask.features.names import find_categorical_features, rename_categories
from nbdask.kernels.arrays import BoolArray, Float64Array, Int32Array, Int64Array
from nbdask.kernels.csr import remap_columns, repeat_per_nonzero, replace_values, sum_each_row
from nbdask.kernels.lexicon import Lexicon
from nbdask.kernels.rows import apply_tfidf
from nbdask.spelling import SpellingRule


def compute_idf(document_frequency: Int64Array, document_count: int) -> Float64Array:
    """Return the inverse document frequency (Spärck Jones, 1972).

    It is smoothed as in scikit-learn, as if one more document had every feature.
    """
    return np.log((1 + document_count) / (1 + document_frequency)) + 1


def compute_row_norms(matrix: csr_array) -> Float64Array:
    """Return the Euclidean norm of each row."""
    return np.sqrt(sum_each_row(matrix, np.square(matrix.data, dtype=float)))


def normalize_rows(matrix: csr_array, norms: Float64Array | None = None) -> csr_array:
    """Divide each row by `norms`, by default its Euclidean norm. A row of zeros is unchanged."""
    norms = compute_row_norms(matrix) if norms is None else norms
    return replace_values(
        matrix, matrix.data / repeat_per_nonzero(matrix, np.where(norms, norms, 1))
    )


def _replace_categories_by_keys(features: pa.Array, rule: SpellingRule | None) -> pa.Array:
    if rule is None:
        return features
    category_indices = find_categorical_features(features)
    keys = map(rule.get_category_key, features.take(category_indices).to_pylist())
    return rename_categories(features, category_indices, keys)


@dataclass(frozen=True)
class Vocabulary:
    """The features of a model, ready to be looked up."""

    lexicon: Lexicon
    #: How categories are matched; None if there are none, or if they must match exactly.
    category_rule: SpellingRule | None
    weighting: str
    is_word: BoolArray
    idf: Float64Array | None

    @classmethod
    def from_counts(cls, counts: Counts, weighting: str, rule: SpellingRule) -> Vocabulary:
        """Index the features of `counts`. `rule` decides which category spellings match."""
        is_word = np.ones(len(counts.features), bool)
        is_word[find_categorical_features(counts.features)] = False
        idf = None
        if weighting == "tfidf":
            idf = compute_idf(counts.document_frequency, counts.document_count)
        category_rule = None if rule.case_sensitive or is_word.all() else rule
        keys = _replace_categories_by_keys(counts.features, category_rule)
        return cls(Lexicon.from_names(keys), category_rule, weighting, is_word, idf)

    def __len__(self) -> int:
        return len(self.is_word)

    @cached_property
    def _word_idf(self) -> Float64Array:
        """Each feature's idf; 0 for a category and, at index -1, for an unknown feature."""
        assert self.idf is not None
        return np.append(self.idf * self.is_word, 0)

    def find(self, features: pa.Array) -> Int32Array:
        """Return the model's column index for each of `features`, or -1 if it is unknown."""
        return self.lexicon.find(_replace_categories_by_keys(features, self.category_rule))

    def apply_weighting(self, matrix: csr_array, model_columns: Int32Array) -> csr_array:
        """Return a block's `matrix` with weighted values, undefined for unknown features.

        `model_columns` is the result of `find` for the block's features.
        """
        if self.weighting == "binary":
            return replace_values(matrix, np.ones(matrix.nnz, np.int32))
        if self.idf is None or not len(self):
            return matrix
        # Categories keep their value of 1, and take no part in the norm of a row.
        idf = self._word_idf.take(model_columns)
        weighted = apply_tfidf(matrix, idf)
        if (is_category := (model_columns >= 0) & (idf == 0)).any():
            weighted.data[is_category[matrix.indices]] = 1
        return weighted

    def encode(self, matrix: csr_array, model_columns: Int32Array) -> csr_array:
        """Weight a block's `matrix`, and move it to `model_columns`, dropping unknown features."""
        return remap_columns(
            matrix, self.apply_weighting(matrix, model_columns).data, model_columns, len(self)
        )
