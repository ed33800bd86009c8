"""The tokeniser's lookup tables of code point properties, filled lazily from `unicodedata`.

Filling them for all of Unicode would add most of a second to every run, and a corpus uses few
pages. A table has one int64 for each code point, which is 0 until its page is filled:

    bits 0-31    the normalized UTF-8: the lowercase character, or SEPARATOR bytes
    bits 32-39   the length of that, in bytes
    bits 40-47   the canonical combining class
    bits 48-53   the flags below
"""

import unicodedata
from collections.abc import Iterable
from functools import cache

import numpy as np

from nbdask.kernels.hash_table import SEPARATOR

#: The code points in a page.
PAGE_SIZE = 256
PAGE_COUNT = 0x110000 // PAGE_SIZE

#: A letter, a digit or the underscore.
WORD = 1 << 48
#: A combining mark.
MARK = 1 << 49
#: A word character of a script that is written without spaces, such as Chinese or Thai.
UNSPACED = 1 << 50
#: NFC or lowercasing may depend on adjacent characters, so Python must preprocess the document.
CONTEXTUAL = 1 << 51
#: Can be normalized in place: the bytes in bits 0-31 replace as many input bytes, at most three.
IN_PLACE = 1 << 52
#: Punctuation or an emoji that is a token by itself.
SYMBOL = 1 << 53

#: The table for each value of `keep_symbols`: whether punctuation and emoji are tokens.
CHARACTER_TABLES = {
    keep_symbols: np.zeros(PAGE_COUNT * PAGE_SIZE, np.int64) for keep_symbols in (False, True)
}

#: Inclusive ranges of code points.
_UNSPACED_RANGES = (
    (0x0E00, 0x0EFF),  # Thai, Lao
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x3005, 0x3007),  # Han iteration marks and zero
    (0x3021, 0x3029),  # Hangzhou numerals
    (0x3031, 0x30FF),  # kana and their repeat marks
    (0x31F0, 0x31FF),  # Katakana extensions
    (0x3400, 0x9FFF),  # Han
    (0xA9E0, 0xA9FF),  # Myanmar extensions
    (0xAA60, 0xAA7F),
    (0xF900, 0xFAFF),  # Han compatibility ideographs
    (0xFF66, 0xFF9F),  # half-width Katakana
    (0x116D0, 0x116FF),  # Myanmar digits
    (0x1AFF0, 0x1B16F),  # historic kana
    (0x20000, 0x3FFFF),  # Han extensions
)


@cache
def _find_composing_code_points() -> frozenset[int]:
    """Return the code points that NFC may compose with the preceding character."""
    # Hangul vowels and final consonants compose algorithmically, and have no decomposition entry.
    composing = set(range(0x1161, 0x11C3))
    for start, stop in ((0xC0, 0x3100), (0x10000, 0x17000)):
        for code_point in range(start, stop):
            decomposition = unicodedata.decomposition(chr(code_point)).split()
            if len(decomposition) == 2 and decomposition[0][0] != "<":
                composing.add(int(decomposition[1], 16))
    return frozenset(composing)


def _compute_table_entry(code_point: int, is_unspaced: bool, keep_symbols: bool) -> int:
    """Pack the properties of `code_point` as the module docstring describes."""
    character = chr(code_point)
    category = unicodedata.category(character)
    lowercase = character.lower()
    entry = unicodedata.combining(character) << 40
    if character.isalnum() or character == "_":
        entry |= WORD | UNSPACED * is_unspaced
    elif category[0] == "M":
        entry |= MARK
    elif keep_symbols and category[0] in "PS":
        entry |= SYMBOL
    may_compose = code_point >= 0x300 and category in ("Mn", "Mc", "Lo")
    if (
        len(lowercase) > 1
        or character == "Σ"
        or not unicodedata.is_normalized("NFC", character)
        or (
            may_compose
            and ord(unicodedata.normalize("NFD", character)[0]) in _find_composing_code_points()
        )
    ):
        entry |= CONTEXTUAL
    byte_count = len(character.encode(errors="replace"))
    if entry & (WORD | MARK | SYMBOL):
        normalized = lowercase[0].encode()
    else:
        normalized = bytes([SEPARATOR]) * byte_count
    if len(normalized) == byte_count < 4 and not entry & (MARK | UNSPACED | CONTEXTUAL | SYMBOL):
        entry |= IN_PLACE
    return entry | len(normalized) << 32 | int.from_bytes(normalized, "little")


def fill_character_pages(pages: Iterable[int], keep_symbols: bool) -> None:
    """Fill `pages` of a table. No lock is needed: racing threads write the same values."""
    for page in pages:
        code_points = np.arange(page * PAGE_SIZE, (page + 1) * PAGE_SIZE)
        unspaced_mask = np.zeros(PAGE_SIZE, bool)
        for first, last in _UNSPACED_RANGES:
            unspaced_mask |= (code_points >= first) & (code_points <= last)
        CHARACTER_TABLES[keep_symbols][code_points] = [
            _compute_table_entry(code_point, is_unspaced, keep_symbols)
            for code_point, is_unspaced in zip(
                code_points.tolist(), unspaced_mask.tolist(), strict=True
            )
        ]
