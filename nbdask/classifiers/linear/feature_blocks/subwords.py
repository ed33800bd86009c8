"""The feature block of subwords: the character n-grams of each word."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from nbdask.arrow_buffers import to_numpy_array
from nbdask.classifiers.base import Model
from nbdask.classifiers.linear.feature_blocks.base import Contribution, FeatureBlock
from nbdask.classifiers.linear.feature_blocks.sparse_weights import SparseWeights
from nbdask.classifiers.scorer import Queries
from nbdask.evaluation.scores import Scores
from nbdask.features.counts import Counts
from nbdask.features.names import find_categorical_features
from nbdask.features.top_features import WordNames
from nbdask.features.vocabulary import compute_idf, normalize_rows
from nbdask.kernels.aggregation import count_tokens, sum_rows_by_group
from nbdask.kernels.arrays import Float64Array, Int32Array, Int64Array
from nbdask.kernels.csr import remap_columns, replace_values, sum_each_row
from nbdask.kernels.lexicon import Lexicon, factorize
from nbdask.kernels.rows import apply_tfidf
from nbdask.kernels.strings import argsort_names, take_names
from nbdask.kernels.subwords import extract_subwords
from nbdask.model.counts_file import COUNTS_CODEC
from nbdask.model.manifest import format_file_name

#: By default, subwords are used if a text has on average fewer distinct words than this.
SHORT_TEXT_WORD_COUNT = 50
#: The approximate number of nonzeros that one word adds to a row.
_SUBWORDS_PER_WORD = 14
SUBWORDS_FILE_PREFIX = "subwords"


def _find_unigrams(features: pa.Array) -> Int64Array:
    """Return the indices of the features that are single words, not n-grams or categories."""
    if pa.types.is_integer(features.type):
        return np.empty(0, np.int64)
    is_unigram = ~to_numpy_array(pc.match_substring(features, " "))
    is_unigram[find_categorical_features(features)] = False
    return np.flatnonzero(is_unigram)


def _count_unigram_nonzeros(counts: Counts) -> int:
    """Return the number of distinct words in a document, summed over all documents."""
    return int(counts.document_frequency[_find_unigrams(counts.features)].sum())


def _build_incidence_matrix(codes: Int32Array, indptr: Int64Array, subword_count: int) -> csr_array:
    """Return the (words, subwords) indicator matrix.

    Word i has the subwords `codes[indptr[i] : indptr[i + 1]]`, where -1 is an unknown one.
    """
    matrix = count_tokens(codes + 1, indptr, np.arange(subword_count + 1) > 0)
    return replace_values(matrix, np.ones(matrix.nnz, np.int32))


def _count_subwords(counts: Counts) -> Counts:
    """Count each subword once for each distinct word of a document that contains it."""
    unigrams = _find_unigrams(counts.features)
    subwords, indptr = extract_subwords(take_names(counts.features, unigrams))
    names, (codes,) = factorize([subwords])
    order = argsort_names(names)
    words_by_subword = _build_incidence_matrix(codes, indptr, len(names)).T.tocsr()[order]
    documents, _ = sum_rows_by_group(words_by_subword, counts.documents[unigrams])
    documents.sort_indices()
    return replace(counts, features=take_names(names, order), sums=documents, documents=documents)


def _read_subword_counts(model: Model) -> Counts | None:
    tables = model.store.read_all(COUNTS_CODEC, model.get_files(SUBWORDS_FILE_PREFIX))
    return tables[0] if tables else None


@dataclass(frozen=True)
class SubwordBlock(FeatureBlock[SparseWeights]):
    """A column for each subword of the training words.

    A word's vector holds the IDFs of its subwords, scaled to unit norm. A row is the tf-idf
    weighted sum of its words' vectors. Scoring keeps these two factors separate, so it handles each
    distinct word once, and never builds the much larger (rows, subwords) matrix.
    """

    lexicon: Lexicon
    subword_idf: Float64Array
    #: The IDF of each feature of the model and, last, that of an out-of-vocabulary word.
    word_idf: Float64Array

    # Subwords multiply the length of a row.
    max_input_nonzeros = 1 << 19

    @classmethod
    def write_files(cls, model: Model, counts: Counts) -> dict[str, int]:
        """Write the subword counts, if the setting `subwords` or else the text length says so."""
        unigram_nonzeros = _count_unigram_nonzeros(counts)
        is_enabled = model.spec.settings["subwords"]
        if is_enabled is None:
            is_enabled = unigram_nonzeros < SHORT_TEXT_WORD_COUNT * counts.document_count
        if not (is_enabled and unigram_nonzeros):
            return {}
        subword_counts = _count_subwords(counts)
        file_name = format_file_name(SUBWORDS_FILE_PREFIX)
        model.store.write(COUNTS_CODEC, subword_counts, file_name)
        return {file_name: len(subword_counts.features)}

    @classmethod
    def load(cls, model: Model, counts: Counts) -> Self | None:
        subword_counts = _read_subword_counts(model)
        if subword_counts is None:
            return None
        document_count = counts.document_count
        subword_frequency = np.minimum(subword_counts.document_frequency, document_count)
        return cls(
            Lexicon.from_names(subword_counts.features),
            compute_idf(subword_frequency, document_count),
            compute_idf(np.append(counts.document_frequency, 0), document_count),
        )

    @property
    def width(self) -> int:
        return len(self.subword_idf)

    @cached_property
    def _column_indices(self) -> Int32Array:
        return np.arange(self.width, dtype=np.int32)

    def _factorize_rows(self, queries: Queries) -> tuple[csr_array, csr_array, pa.Array]:
        """Return the factors (rows, words) and (words, subwords), and the words."""
        matrix = queries.matrix
        is_used = np.zeros(len(queries.features), bool)
        is_used[matrix.indices] = True
        unigrams = _find_unigrams(queries.features)
        unigrams = unigrams[is_used[unigrams]]
        word_indices = np.full(len(is_used), -1, np.int32)
        word_indices[unigrams] = np.arange(len(unigrams))
        rows = remap_columns(matrix, matrix.data, word_indices, len(unigrams))
        rows = apply_tfidf(rows, self.word_idf[queries.vocabulary_indices[unigrams]])

        words = take_names(queries.features, unigrams)
        subwords, indptr = extract_subwords(words)
        incidence = _build_incidence_matrix(self.lexicon.find(subwords), indptr, self.width)
        word_vectors = replace_values(incidence, self.subword_idf.take(incidence.indices))
        return rows, normalize_rows(word_vectors), words

    def transform(self, queries: Queries) -> csr_array:
        rows, word_vectors, _ = self._factorize_rows(queries)
        return rows @ word_vectors

    def read_counts(self, model: Model) -> Counts | None:
        return _read_subword_counts(model)

    def estimate_nonzeros(self, counts: Counts) -> int:
        return _SUBWORDS_PER_WORD * _count_unigram_nonzeros(counts)

    def convert_weights(self, weights: csr_array) -> SparseWeights:
        return SparseWeights.from_csr(weights)

    def compute_scores(self, queries: Queries, weights: SparseWeights) -> Scores:
        rows, word_vectors, words = self._factorize_rows(queries)
        word_weights = weights.multiply(word_vectors, self._column_indices)
        is_derived = (queries.vocabulary.find(words) < 0) & word_weights.any(axis=1)
        derived_feature_counts = sum_each_row(rows, is_derived[rows.indices].astype(np.int64))
        return Scores(rows @ word_weights, derived_feature_counts=derived_feature_counts)

    def explain(
        self, query: Queries, weights: SparseWeights, names: WordNames
    ) -> Iterator[Contribution]:
        """Yield one contribution for each word, summed over its subwords."""
        row, word_vectors, words = self._factorize_rows(query)
        word_weights = weights.multiply(word_vectors, self._column_indices)
        for index, value in zip(row.indices.tolist(), row.data.tolist(), strict=True):
            yield Contribution(f"parts of {words[index]}", value, value * word_weights[index])
