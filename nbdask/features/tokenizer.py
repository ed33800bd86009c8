"""Converts texts to a sparse matrix of token counts, over the vocabulary of those texts."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from nbdask.arrow_buffers import to_numpy_array, to_string_array
from nbdask.kernels.aggregation import count_tokens
from nbdask.kernels.arrays import BoolArray, Int64Array, UInt8Array
from nbdask.kernels.csr import hstack_csr
from nbdask.kernels.lexicon import factorize
from nbdask.kernels.strings import take_names
from nbdask.kernels.tokens import classify_words, lowercase_nfc, normalize_texts
from nbdask.kernels.words import factorize_words

#: Encodes as the byte between normalized words.
_WORD_SEPARATOR = "\udcff"


def join_features(parts: list[tuple[csr_array, pa.Array]]) -> tuple[csr_array, pa.Array]:
    """Join (matrix, feature names) pairs that have the same rows."""
    if len(parts) == 1:
        return parts[0]
    matrices, names = zip(*parts, strict=True)
    return hstack_csr(matrices), pa.concat_arrays(names)


def _merge_equal_features(matrix: csr_array, names: pa.Array) -> tuple[csr_array, pa.Array]:
    """Sum the columns of `matrix` that have equal `names`."""
    distinct_names, (codes,) = factorize([names])
    keep_all = np.ones(len(distinct_names), bool)
    counts = matrix.data.astype(np.int64)
    indptr = matrix.indptr.astype(np.int64)
    return count_tokens(codes[matrix.indices], indptr, keep_all, counts), distinct_names


@dataclass(frozen=True)
class Tokenizer:
    """Counts the words and word n-grams of texts."""

    #: The maximum number of words in a feature.
    ngrams: int = 1
    #: A regular expression whose matches are the words, instead of the built-in rules.
    pattern: str | None = None
    #: In NFC and lower case.
    stop_words: tuple[str, ...] = ()
    #: The minimum number of words in a feature.
    min_ngram_length: int = 1
    #: Whether one-letter words, punctuation and emoji are tokens.
    symbols: bool = False

    @cached_property
    def _stop_word_array(self) -> pa.Array:
        return to_string_array(self.stop_words)

    def count(self, texts: pa.Array) -> tuple[csr_array, pa.Array]:
        """Return the (texts, features) counts and the feature names. `texts` must have no nulls."""
        data, offsets = (
            self._match_pattern(texts) if self.pattern else normalize_texts(texts, self.symbols)
        )
        words = factorize_words(data, offsets)
        # Free the normalised text before the n-grams are built.
        del data, offsets
        is_unigram, is_in_ngrams = self._select_words(words.names)
        names = words.names
        if not is_unigram.all():
            names = take_names(names, np.flatnonzero(is_unigram))
        parts = [(count_tokens(words.codes, words.indptr, is_unigram), names)]
        if self.ngrams > 1:
            words = words.only(is_in_ngrams)
        ngrams = words
        for _ in range(1, self.ngrams):
            ngrams = ngrams.extended(words)
            keep_all = np.ones(len(ngrams.names), bool)
            parts.append((count_tokens(ngrams.codes, ngrams.indptr, keep_all), ngrams.names))
        matrix, names = join_features(parts[self.min_ngram_length - 1 :])
        if self.pattern and self.ngrams > 1:
            # A pattern may match spaces, and then a token can be spelled like an n-gram.
            return _merge_equal_features(matrix, names)
        return matrix, names

    def _select_words(self, words: pa.Array) -> tuple[BoolArray, BoolArray]:
        """Return which of the distinct `words` are features, and which may be part of n-grams."""
        is_single_character, is_fragment = (
            np.zeros((2, len(words)), bool) if self.pattern else classify_words(words, self.symbols)
        )
        is_dropped = is_single_character & (not self.symbols)
        if self.stop_words:
            is_stop_word = pc.is_in(words, self._stop_word_array)
            is_dropped = is_dropped | to_numpy_array(is_stop_word)
        return ~is_dropped, ~(is_dropped | is_fragment)

    def _match_pattern(self, texts: pa.Array) -> tuple[UInt8Array, Int64Array]:
        """Return bytes and offsets as `normalize_texts` does, with the matches as words."""
        find_matches = re.compile(self.pattern or "").findall
        documents = [
            (_WORD_SEPARATOR.join(find_matches(lowercase_nfc(text))) + _WORD_SEPARATOR).encode(
                errors="surrogateescape"
            )
            for text in texts.to_pylist()
        ]
        return np.frombuffer(b"".join(documents), np.uint8), np.cumsum([0, *map(len, documents)])
