"""Escaping of users' text for terminals and logs."""

import unicodedata

_CONTROL_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")
_DIRECTION_OVERRIDES = ("LRO", "RLO", "LRE", "RLE", "LRI", "RLI", "FSI")


def escape_control_characters(text: str) -> str:
    """Return `text` with control and direction characters as Python escape sequences."""
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in _CONTROL_CATEGORIES
        or unicodedata.bidirectional(character) in _DIRECTION_OVERRIDES
        else character
        for character in text
    )
