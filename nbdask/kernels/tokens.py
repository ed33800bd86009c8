"""Text normalization: UTF-8 in, lowercase tokens delimited by SEPARATOR bytes out.

`table` is one of the CHARACTER_TABLES, and an `entry` is one of its elements; see `characters.py`.
"""

import unicodedata
from string import punctuation

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbdask.arrow_buffers import to_arrow_array, to_string_array
from nbdask.kernels.arrays import BoolArray, Int64Array, UInt8Array, get_string_buffers
from nbdask.kernels.characters import (
    CHARACTER_TABLES,
    CONTEXTUAL,
    IN_PLACE,
    MARK,
    PAGE_COUNT,
    PAGE_SIZE,
    SYMBOL,
    UNSPACED,
    WORD,
    fill_character_pages,
)
from nbdask.kernels.hash_table import SEPARATOR
from nbdask.kernels.jit import as_index, i64, inline_kernel, kernel
from nbdask.kernels.simd import (
    VECTOR_BYTES,
    clear_lowest_bit,
    copy_vector,
    count_trailing_zeros,
    match_range,
    normalize_vector,
)

_IS_ASCII_SYMBOL = np.array([chr(byte) in punctuation.replace("_", "") for byte in range(256)])


@inline_kernel
def _decode_utf8(data: UInt8Array, position: int) -> tuple[int, int]:
    """Return the code point at `position` of valid UTF-8, and the offset after it."""
    lead_byte = i64(data[as_index(position)])
    if lead_byte < 0x80:
        return lead_byte, position + 1
    code_point = (lead_byte & 0x1F) << 6 | data[as_index(position + 1)] & 0x3F
    if lead_byte < 0xE0:
        return code_point, position + 2
    code_point = (code_point & 0x3FF) << 6 | data[as_index(position + 2)] & 0x3F
    if lead_byte < 0xF0:
        return code_point, position + 3
    return (code_point & 0x7FFF) << 6 | data[as_index(position + 3)] & 0x3F, position + 4


@inline_kernel
def _append_character(entry: int, out: UInt8Array, cursor: int) -> int:
    """Write all four bytes of a table entry, and return `cursor` advanced by its true length."""
    for i in range(4):
        out[as_index(cursor + i)] = entry >> 8 * i
    return cursor + (entry >> 32 & 0xFF)


@inline_kernel
def _append_copy(out: UInt8Array, start: int, end: int, cursor: int) -> int:
    """Copy `out[start:end]` to `out[cursor:]`, and return the offset after the copy."""
    for i in range(end - start):
        out[as_index(cursor + i)] = out[as_index(start + i)]
    return cursor + end - start


@inline_kernel
def _normalize_fast_path(
    data: UInt8Array,
    start: int,
    end: int,
    table: Int64Array,
    keep_symbols: bool,
    out: UInt8Array,
    cursor: int,
) -> int:
    """Normalize one vector, stopping at a multibyte character that is not IN_PLACE.

    Returns the number of bytes consumed, which is also the number written.
    """
    low, high = (ord("!"), ord("~")) if keep_symbols else (ord("0"), ord("9"))
    normalize_vector(data, start, out, cursor, SEPARATOR, low, high)
    consumed = length = min(VECTOR_BYTES, end - start)
    lead_byte_mask = match_range(data, start, 0xC0, 0xFF)
    while count_trailing_zeros(lead_byte_mask) < length:
        offset = count_trailing_zeros(lead_byte_mask)
        code_point, character_end = _decode_utf8(data, start + offset)
        entry = table[as_index(code_point)]
        if not entry & IN_PLACE:
            return offset
        # The character has two or three bytes. With two, the last store repeats the second.
        last_byte = character_end - start - offset - 1
        out[as_index(cursor + offset)] = entry
        out[as_index(cursor + offset + 1)] = entry >> 8
        out[as_index(cursor + offset + last_byte)] = entry >> 8 * last_byte
        consumed = max(length, character_end - start)
        lead_byte_mask = clear_lowest_bit(lead_byte_mask)
    return consumed


@kernel
def _normalize_documents(  # noqa: C901 - one state machine, whose state must stay in registers
    data: UInt8Array,
    offsets: Int64Array,
    table: Int64Array,
    keep_symbols: bool,
    out: UInt8Array,
    out_offsets: Int64Array,
    is_contextual: BoolArray,
    missing_pages: BoolArray,
) -> None:
    """Normalize each document into `out`, with a SEPARATOR at both ends.

    An unspaced script gives character unigrams and bigrams: each character, with its marks, is
    written alone and then joined to the previous one. The output is valid only if no element of
    `missing_pages` gets set. A document for which `is_contextual` gets set is valid only if it was
    already in NFC and lowercase.
    """
    cursor = 0
    for document in range(len(offsets) - 1):
        out_offsets[document] = cursor
        out[cursor] = SEPARATOR
        cursor += 1
        position = offsets[document]
        end = offsets[document + 1]
        document_flags = 0
        while position < end:
            consumed = _normalize_fast_path(data, position, end, table, keep_symbols, out, cursor)
            position += consumed
            cursor += consumed
            if consumed >= VECTOR_BYTES:
                continue

            # The slow path takes one character at a time, up to the next ASCII byte.
            # out[unigram_start:cursor] is the current unspaced character, and
            # out[previous_start:previous_end] is the one before. A start of -1 means none.
            unigram_start = previous_start = previous_end = -1
            combining_class = 0
            while True:
                is_run_end = position >= end or data[as_index(position)] < 0x80
                entry = 0
                if not is_run_end:
                    code_point, position = _decode_utf8(data, position)
                    entry = table[as_index(code_point)]
                    if entry == 0:
                        missing_pages[code_point // PAGE_SIZE] = True
                    document_flags |= entry
                if entry & MARK:
                    previous_class = combining_class
                    combining_class = entry >> 40 & 0xFF
                    # NFC reorders marks that are not in canonical order.
                    if 0 < combining_class < previous_class:
                        document_flags |= CONTEXTUAL
                    if (
                        out[as_index(cursor - 1)] != SEPARATOR
                        and not _IS_ASCII_SYMBOL[out[as_index(cursor - 1)]]
                    ):
                        cursor = _append_character(entry, out, cursor)
                    continue
                combining_class = 0
                if unigram_start >= 0:
                    unigram_end = cursor
                    if previous_start >= 0:
                        out[as_index(cursor)] = SEPARATOR
                        cursor = _append_copy(out, previous_start, previous_end, cursor + 1)
                        cursor = _append_copy(out, unigram_start, unigram_end, cursor)
                    out[as_index(cursor)] = SEPARATOR
                    cursor += 1
                    previous_start = unigram_start
                    previous_end = unigram_end
                    unigram_start = -1
                if is_run_end:
                    break
                if entry & (WORD | UNSPACED) != WORD and out[as_index(cursor - 1)] != SEPARATOR:
                    out[as_index(cursor)] = SEPARATOR
                    cursor += 1
                if entry & UNSPACED:
                    unigram_start = cursor
                else:
                    previous_start = -1
                if entry & (WORD | SYMBOL):
                    cursor = _append_character(entry, out, cursor)
                if entry & SYMBOL:
                    out[as_index(cursor)] = SEPARATOR
                    cursor += 1
        out[cursor] = SEPARATOR
        cursor += 1
        is_contextual[document] = document_flags & CONTEXTUAL != 0
    out_offsets[len(offsets) - 1] = cursor


@kernel
def _separate_ascii_symbols(
    data: UInt8Array, offsets: Int64Array, out: UInt8Array, out_offsets: Int64Array
) -> None:
    """Copy normalized documents, adding a SEPARATOR on both sides of every ASCII symbol."""
    cursor = 0
    for document in range(len(offsets) - 1):
        end = offsets[document + 1]
        out_offsets[document] = cursor
        for start in range(offsets[document], end, VECTOR_BYTES):
            word_mask = match_range(data, start, ord("0"), ord("9"))
            word_mask |= match_range(data, start, ord("a"), ord("z"))
            word_mask |= match_range(data, start, ord("_"), ord("_"))
            symbol_mask = match_range(data, start, ord("!"), ord("~")) & ~word_mask
            position = start
            vector_end = min(start + VECTOR_BYTES, end)
            while start + count_trailing_zeros(symbol_mask) < vector_end:
                symbol_position = start + count_trailing_zeros(symbol_mask)
                copy_vector(data, position, out, cursor)
                cursor += symbol_position - position
                symbol = data[as_index(symbol_position)]
                out[as_index(cursor)] = SEPARATOR
                out[as_index(cursor + 1)] = symbol
                out[as_index(cursor + 2)] = SEPARATOR
                position = symbol_position + 1
                cursor += 3
                symbol_mask = clear_lowest_bit(symbol_mask)
            copy_vector(data, position, out, cursor)
            cursor += vector_end - position
    out_offsets[len(offsets) - 1] = cursor


def lowercase_nfc(text: str) -> str:
    """Normalize `text` to NFC, and lowercase it."""
    return unicodedata.normalize("NFC", text).lower()


def _normalize_context_free(
    texts: pa.Array, keep_symbols: bool
) -> tuple[UInt8Array, Int64Array, BoolArray]:
    """Run `_normalize_documents`, filling table pages and retrying until none is missing.

    Returns the normalized bytes, their offsets, and a mask of the contextual documents.
    """
    data, offsets = get_string_buffers(texts)
    table = CHARACTER_TABLES[keep_symbols]
    # Unspaced text expands most: a 3-byte character is written 3 times, with 2 separators.
    out = np.empty(4 * (offsets[-1] - offsets[0]) + 2 * len(texts) + 8, np.uint8)
    out_offsets = np.empty(len(offsets), np.int64)
    is_contextual = np.empty(len(texts), bool)
    while True:
        missing_pages = np.zeros(PAGE_COUNT, bool)
        _normalize_documents(
            data, offsets, table, keep_symbols, out, out_offsets, is_contextual, missing_pages
        )
        if not missing_pages.any():
            return out[: out_offsets[-1]], out_offsets, is_contextual
        fill_character_pages(np.flatnonzero(missing_pages).tolist(), keep_symbols)


def normalize_texts(texts: pa.Array, keep_symbols: bool = False) -> tuple[UInt8Array, Int64Array]:
    """Return the normalized bytes of n texts, and the n + 1 offsets of the texts in them.

    If `keep_symbols`, each punctuation mark or emoji is a token; otherwise it is a separator.
    """
    normalized, offsets, is_contextual = _normalize_context_free(texts, keep_symbols)
    if is_contextual.any():
        mask = to_arrow_array(is_contextual)
        preprocessed = to_string_array(map(lowercase_nfc, texts.filter(mask).to_pylist()))
        texts = pc.replace_with_mask(texts, mask, preprocessed.cast(texts.type))
        normalized, offsets, _ = _normalize_context_free(texts, keep_symbols)
    if not keep_symbols:
        return normalized, offsets
    separated = np.empty(3 * len(normalized), np.uint8)
    separated_offsets = np.empty_like(offsets)
    _separate_ascii_symbols(normalized, offsets, separated, separated_offsets)
    return separated[: separated_offsets[-1]], separated_offsets


@kernel
def _classify_words(
    data: UInt8Array,
    offsets: Int64Array,
    table: Int64Array,
    is_single_character: BoolArray,
    is_unspaced: BoolArray,
) -> None:
    for word in range(len(is_single_character)):
        code_point, character_end = _decode_utf8(data, offsets[word])
        is_unspaced[word] = table[as_index(code_point)] & UNSPACED != 0
        is_single_character[word] = character_end == offsets[word + 1] and not is_unspaced[word]


def classify_words(words: pa.Array, keep_symbols: bool = False) -> tuple[BoolArray, BoolArray]:
    """Return two disjoint masks of normalized words: single characters, and unspaced n-grams."""
    is_single_character = np.empty(len(words), bool)
    is_unspaced = np.empty(len(words), bool)
    table = CHARACTER_TABLES[keep_symbols]
    _classify_words(*get_string_buffers(words), table, is_single_character, is_unspaced)
    return is_single_character, is_unspaced
