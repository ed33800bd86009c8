"""Splitting of normalized text into words, and dictionary encoding of those words."""

import numpy as np
import pyarrow as pa

from nbdask.kernels.arrays import Array, Int32Array, Int64Array, UInt8Array, make_readonly_view
from nbdask.kernels.hash_table import (
    BATCH_SIZE,
    SEPARATOR,
    allocate_hash_table,
    allocate_scratch,
    ensure_capacity,
    probe_batch,
)
from nbdask.kernels.jit import as_index, i64, inline_kernel, kernel, u64
from nbdask.kernels.lexicon import copy_names
from nbdask.kernels.ngrams import Ngrams
from nbdask.kernels.simd import (
    VECTOR_BYTES,
    clear_lowest_bit,
    count_set_bits,
    count_trailing_zeros,
    match_range,
)

#: This many boundaries are written for every vector, even if it has fewer, to avoid branches.
_UNROLLED_BOUNDARIES = 28
#: Heaps' law: a generous estimate of the vocabulary size is the byte count to this power.
_VOCABULARY_EXPONENT = 0.68


@inline_kernel
def _find_word_boundaries(
    normalized: UInt8Array, position: int, boundaries: Int64Array, boundary_count: int
) -> tuple[int, int]:
    """Append the alternating start and end offsets of one batch of words to `boundaries`.

    Returns the new `position` and `boundary_count`. An odd count means that a word is unfinished.
    """
    carry = u64(boundary_count % 2)
    while position < len(normalized) and boundary_count < 2 * BATCH_SIZE:
        word_mask = match_range(normalized, position, 0, SEPARATOR - 1)
        if len(normalized) - position < VECTOR_BYTES:
            word_mask &= (u64(1) << u64(len(normalized) - position)) - u64(1)
        transitions = word_mask ^ ((word_mask << u64(1)) | carry)
        carry = word_mask >> u64(63)
        cursor = boundary_count
        boundary_count += count_set_bits(transitions)
        for i in range(_UNROLLED_BOUNDARIES):
            boundaries[as_index(cursor + i)] = position + count_trailing_zeros(transitions)
            transitions = clear_lowest_bit(transitions)
        for index in range(cursor + _UNROLLED_BOUNDARIES, boundary_count):
            boundaries[as_index(index)] = position + count_trailing_zeros(transitions)
            transitions = clear_lowest_bit(transitions)
        position += VECTOR_BYTES
    return position, boundary_count


@kernel
def _factorize_words(
    normalized: UInt8Array,
    offsets: Int64Array,
    codes: Int32Array,
    indptr: Int64Array,
    scratch: Array,
    slots: Array,
    name_data: UInt8Array,
    name_offsets: Int64Array,
) -> int:
    """Insert every word into the hash table, and return the number of distinct words.

    The codes of document d are written to `codes[indptr[d] : indptr[d + 1]]`.
    """
    boundaries = np.empty(2 * BATCH_SIZE + 2 * VECTOR_BYTES, np.int64)
    position = boundary_count = token_count = document = name_count = i64(0)
    while position < len(normalized):
        position, boundary_count = _find_word_boundaries(
            normalized, position, boundaries, boundary_count
        )
        batch_size = boundary_count // 2
        slots = ensure_capacity(slots, name_count)
        batch = codes[token_count : token_count + batch_size]
        name_count = probe_batch(
            normalized,
            boundaries,
            i64(2),
            batch,
            scratch,
            slots,
            name_data,
            name_offsets,
            name_count,
        )

        # Find the first word of each document that starts before the batch's last word.
        word = 0
        while batch_size and offsets[document] <= boundaries[2 * batch_size - 2]:
            while boundaries[as_index(2 * word)] < offsets[document]:
                word += 1
            indptr[document] = token_count + word
            document += 1
        token_count += batch_size
        # Carry the start of an unfinished word into the next batch.
        boundaries[0] = boundaries[2 * batch_size]
        boundary_count %= 2
    for remaining_document in range(document, len(indptr)):
        indptr[remaining_document] = token_count
    return name_count


def factorize_words(normalized: UInt8Array, offsets: Int64Array) -> Ngrams:
    """Split the output of `normalize_texts` into words, coded in order of first appearance.

    Document d is `normalized[offsets[d] : offsets[d + 1]]`, and must end with a SEPARATOR.
    """
    max_words = len(normalized) // 2
    # Avoid rehashing, which would let rare words take the home slots of frequent ones.
    expected_words = int(len(normalized) ** _VOCABULARY_EXPONENT)
    slots, name_data, name_offsets = allocate_hash_table(len(normalized), max_words, expected_words)
    codes = np.empty(max_words, np.int32)
    indptr = np.empty(len(offsets), np.int64)
    name_count = _factorize_words(
        make_readonly_view(normalized),
        make_readonly_view(offsets),
        codes,
        indptr,
        allocate_scratch(),
        slots,
        name_data,
        name_offsets,
    )
    names = copy_names(name_data, name_offsets, name_count, pa.large_string())
    return Ngrams(names, codes[: indptr[-1]], indptr)
