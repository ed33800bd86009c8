"""The text of a numeric cell, which its number format declares to be a date, an id or a number."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial

#: Converts the stored text of a number to the text that is read.
NumberFormatter = Callable[[str], str]

#: The built-in number formats that are dates or times, by id (ECMA-376 part 1, 18.8.30).
BUILTIN_FORMATS = dict.fromkeys([*range(14, 23), 45, 47], "yyyy-mm-dd") | {46: "[h]:mm:ss"}

_MILLISECONDS_PER_DAY = 86_400_000
#: Below this magnitude, a float holds every integer exactly.
_MAX_EXACT_INTEGER = 1 << 53
#: Quoted text, and characters that are escaped or that only set spacing.
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')
_ELAPSED_TIME = re.compile(r"\[(h+|m+|s+)\]", re.IGNORECASE)
_BRACKETS = re.compile(r"\[[^\]]*\]")
_DATE_CODE = re.compile(r"[dmyhs]|a/p", re.IGNORECASE)
_MASK_TOKEN = re.compile(r'0|"[^"]*"|\\.|[-() ]')


def format_as_float(stored: str) -> str:
    """Return the shortest text of the float `stored`, without a fraction if it is an integer."""
    value = float(stored)
    return str(int(value) if value.is_integer() else value)


def format_number(stored: str) -> str:
    """Format as `format_as_float` does, but keep the digits of an integer that a float rounds."""
    value = float(stored)
    if math.isfinite(value) and abs(value) >= _MAX_EXACT_INTEGER:
        return str(int(Decimal(stored)))
    return format_as_float(stored)


def _to_timedelta(days: float) -> timedelta:
    return timedelta(milliseconds=math.floor(days * _MILLISECONDS_PER_DAY + 0.5))


def _format_duration(stored: str) -> str:
    with suppress(OverflowError):
        return str(_to_timedelta(float(stored)))
    return format_as_float(stored)


def _format_date(uses_1904_epoch: bool, stored: str) -> str:
    days = float(stored)
    # Excel counts 29 February 1900, a day that did not exist, as day 60.
    epoch_1900 = datetime(1899, 12, 31 if days < 60 else 30)
    epoch = datetime(1904, 1, 1) if uses_1904_epoch else epoch_1900
    with suppress(OverflowError):
        timestamp = epoch + _to_timedelta(days)
        if days < 1:
            return str(timestamp.time())
        return str(timestamp.date() if days.is_integer() else timestamp)
    return format_as_float(stored)


def _format_with_mask(tokens: list[str], stored: str) -> str:
    """Put the digits of a non-negative integer at the "0" tokens, padded with zeros."""
    number = format_number(stored)
    if not number.isdigit():
        return number
    digits = number.zfill(tokens.count("0"))
    start = 0
    # The first placeholder takes all digits that have no placeholder of their own.
    stop = len(digits) - tokens.count("0") + 1
    pieces = []
    for token in tokens:
        if token == "0":
            pieces.append(digits[start:stop])
            start = stop
            stop += 1
        else:
            pieces.append(token[1:] if token.startswith("\\") else token.strip('"'))
    return "".join(pieces)


def create_date_formatter(format_code: str, uses_1904_epoch: bool) -> NumberFormatter | None:
    """Return the formatter for `format_code` if that is a date, a time or a duration."""
    section = _LITERAL.sub("", format_code).partition(";")[0]
    if _ELAPSED_TIME.search(section):
        return _format_duration
    if _DATE_CODE.search(_BRACKETS.sub("", section)):
        return partial(_format_date, uses_1904_epoch)
    return None


def create_number_formatter(format_code: str) -> NumberFormatter:
    """Return a formatter that applies `format_code` only if it pads with zeros, as `000-00` does.

    Other formats round or decorate a value, so the value itself is read.
    """
    section = _BRACKETS.sub("", format_code.partition(";")[0])
    tokens = _MASK_TOKEN.findall(section)
    if "".join(tokens) == section and tokens.count("0") > 1 and "[<" not in format_code:
        return partial(_format_with_mask, tokens)
    return format_number
