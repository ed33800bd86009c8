"""Word n-grams, built incrementally: each (n + 1)-gram is a prefix n-gram and the next word."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nbdask.kernels.aggregation import build_membership_matrix
from nbdask.kernels.arrays import BoolArray, Int32Array, Int64Array, make_readonly_view
from nbdask.kernels.jit import as_index, kernel
from nbdask.kernels.simd import prefetch
from nbdask.kernels.strings import join_name_pairs

_PREFETCH_DISTANCE = 24


@kernel
def _filter_codes(
    codes: Int32Array,
    indptr: Int64Array,
    keep_mask: BoolArray,
    out_codes: Int32Array,
    out_indptr: Int64Array,
) -> None:
    cursor = 0
    for document in range(len(indptr) - 1):
        out_indptr[document] = cursor
        for token in range(indptr[document], indptr[document + 1]):
            out_codes[as_index(cursor)] = codes[as_index(token)]
            cursor += keep_mask[as_index(codes[as_index(token)])]
    out_indptr[len(indptr) - 1] = cursor


@kernel
def _pair_with_next_words(
    ngram_codes: Int32Array,
    ngram_indptr: Int64Array,
    word_codes: Int32Array,
    word_indptr: Int64Array,
    out_prefixes: Int32Array,
    out_words: Int32Array,
    out_indptr: Int64Array,
) -> None:
    """List each n-gram except a document's last, and in parallel the word that follows it."""
    cursor = 0
    for document in range(len(out_indptr) - 1):
        out_indptr[document] = cursor
        ngram_start = ngram_indptr[document]
        ngram_count = ngram_indptr[document + 1] - ngram_indptr[document]
        word_start = word_indptr[document + 1] - ngram_count + 1
        for i in range(ngram_count - 1):
            prefix = ngram_codes[as_index(ngram_start + i)]
            word = word_codes[as_index(word_start + i)]
            out_prefixes[as_index(cursor + i)] = prefix
            out_words[as_index(cursor + i)] = word
        cursor += max(ngram_count - 1, 0)
    out_indptr[len(out_indptr) - 1] = cursor


@kernel
def _factorize_pairs(
    prefix_indptr: Int64Array,
    positions: Int32Array,
    codes: Int32Array,
    last_code_by_word: Int32Array,
    out_prefixes: Int32Array,
    out_words: Int32Array,
) -> int:
    """Replace each word in `codes` with the code of its (prefix, word) pair.

    Prefix p occurs at `positions[prefix_indptr[p] : prefix_indptr[p + 1]]`. For one prefix, the
    word identifies the pair, so `last_code_by_word`, initially all -1, replaces a hash table.
    Pair c is written to `out_prefixes[c]` and `out_words[c]`. Returns the number of distinct pairs.
    """
    pair_count = 0
    for prefix in range(len(prefix_indptr) - 1):
        first_code = pair_count
        for entry in range(prefix_indptr[prefix], prefix_indptr[prefix + 1]):
            ahead = as_index(min(entry + _PREFETCH_DISTANCE, len(positions) - 1))
            prefetch(codes, positions[ahead])
            position = as_index(positions[as_index(entry)])
            word = codes[position]
            # A code below `first_code` belongs to an earlier prefix, so the pair is new.
            last_code = last_code_by_word[as_index(word)]
            code = pair_count if last_code < first_code else last_code
            last_code_by_word[as_index(word)] = codes[position] = code
            out_prefixes[as_index(pair_count)] = prefix
            out_words[as_index(pair_count)] = word
            pair_count += last_code < first_code
    return pair_count


@dataclass(frozen=True)
class Ngrams:
    """Documents as n-gram sequences: document d is `names[codes[indptr[d] : indptr[d + 1]]]`."""

    names: pa.Array
    codes: Int32Array
    indptr: Int64Array

    def _get_buffers(self) -> tuple[Int32Array, Int64Array]:
        return make_readonly_view(self.codes), make_readonly_view(self.indptr)

    def only(self, keep_mask: BoolArray) -> Ngrams:
        """Drop the occurrences of the names whose `keep_mask` is False. `names` is unchanged."""
        codes = np.empty_like(self.codes)
        indptr = np.empty_like(self.indptr)
        _filter_codes(*self._get_buffers(), make_readonly_view(keep_mask), codes, indptr)
        return Ngrams(self.names, codes[: indptr[-1]], indptr)

    def extended(self, words: Ngrams) -> Ngrams:
        """Return the (n + 1)-grams, given `words`, the unigrams that these n-grams came from."""
        prefixes = np.empty_like(self.codes)
        codes = np.empty_like(self.codes)
        last_words = np.empty_like(self.codes)
        indptr = np.empty_like(self.indptr)
        _pair_with_next_words(*self._get_buffers(), *words._get_buffers(), prefixes, codes, indptr)
        positions_by_prefix = build_membership_matrix(prefixes[: indptr[-1]], len(self.names))
        # From here on, `prefixes` is reused for the prefixes of the distinct pairs.
        pair_count = _factorize_pairs(
            make_readonly_view(positions_by_prefix.indptr, np.int64),
            make_readonly_view(positions_by_prefix.indices),
            codes,
            np.full(len(words.names), -1, np.int32),
            prefixes,
            last_words,
        )
        names = join_name_pairs(
            self.names, prefixes[:pair_count], words.names, last_words[:pair_count]
        )
        return Ngrams(names, codes[: indptr[-1]], indptr)
