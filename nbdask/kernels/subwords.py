"""Subwords: the character n-grams of words (Bojanowski, Grave, Joulin and Mikolov, 2017)."""

import numpy as np
import pyarrow as pa

from nbdask.kernels.arrays import Int64Array, UInt8Array, get_string_buffers, make_string_array
from nbdask.kernels.jit import as_index, kernel
from nbdask.kernels.strings import append_bytes

# In characters, including the spaces that mark the word's boundaries.
MIN_SUBWORD_LENGTH = 2
MAX_SUBWORD_LENGTH = 5
#: Words are truncated to this length. Longer ones are mostly identifiers.
MAX_WORD_CHARACTERS = 30

_MAX_WORD_BYTES = 4 * MAX_WORD_CHARACTERS
_SPACE = ord(" ")


@kernel
def _extract_subwords(
    data: UInt8Array,
    offsets: Int64Array,
    out: UInt8Array,
    out_offsets: Int64Array,
    indptr: Int64Array,
) -> None:
    padded_word = np.empty(_MAX_WORD_BYTES + 2, np.uint8)
    character_offsets = np.empty(MAX_WORD_CHARACTERS + 3, np.int64)
    subword_count = cursor = out_offsets[0] = 0
    for word in range(len(offsets) - 1):
        indptr[word] = subword_count
        padded_word[0] = _SPACE
        character_offsets[0] = 0
        byte_count = 1
        character_count = 1
        for position in range(offsets[word], offsets[word + 1]):
            # Any byte but a UTF-8 continuation byte starts a character.
            if data[as_index(position)] & 0xC0 != 0x80:
                if character_count > MAX_WORD_CHARACTERS:
                    break
                character_offsets[character_count] = byte_count
                character_count += 1
            if byte_count > _MAX_WORD_BYTES:
                break
            padded_word[byte_count] = data[as_index(position)]
            byte_count += 1
        padded_word[byte_count] = _SPACE
        character_offsets[character_count] = byte_count
        character_offsets[character_count + 1] = byte_count + 1
        for start in range(character_count + 1):
            for end in range(
                start + MIN_SUBWORD_LENGTH, min(start + MAX_SUBWORD_LENGTH, character_count + 1) + 1
            ):
                cursor = append_bytes(
                    padded_word, character_offsets[start], character_offsets[end], out, cursor
                )
                subword_count += 1
                out_offsets[subword_count] = cursor
    indptr[len(offsets) - 1] = subword_count


def extract_subwords(words: pa.Array) -> tuple[pa.Array, Int64Array]:
    """Return (subwords, indptr), where word w has `subwords[indptr[w] : indptr[w + 1]]`.

    Each word is first padded with a space on both sides.
    """
    data, offsets = get_string_buffers(words)
    padded_byte_count = (np.minimum(np.diff(offsets), _MAX_WORD_BYTES) + 2).sum()
    lengths = range(MIN_SUBWORD_LENGTH, MAX_SUBWORD_LENGTH + 1)
    out = np.empty(sum(lengths) * padded_byte_count, np.uint8)
    out_offsets = np.empty(len(lengths) * padded_byte_count + 1, np.int64)
    indptr = np.empty(len(offsets), np.int64)
    _extract_subwords(data, offsets, out, out_offsets, indptr)
    out_offsets = out_offsets[: indptr[-1] + 1]
    return make_string_array(out[: out_offsets[-1]], out_offsets), indptr
