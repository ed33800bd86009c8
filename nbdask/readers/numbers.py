"""Parses localised numbers: with a decimal dot or comma, and with thousands separators."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbdask.kernels.arrays import BoolArray, Float64Array

_MISSING_VALUE_MARKERS = ("", "na", "n/a", "nan", "null", "none", "?", "\\n")
NUMBER_PATTERN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"

_LEADING_DIGITS = r"^\s*[+-]?[1-9]\d{0,2}"
#: In these forms, the role of each separator is unambiguous.
_GROUPED_BY_COMMAS = _LEADING_DIGITS + r"((,\d{3})+\.\d*|(,\d{3}){2,})\s*$"
_GROUPED_BY_DOTS = _LEADING_DIGITS + r"((\.\d{3})+,\d*|(\.\d{3}){2,})\s*$"
_SPACE_OR_APOSTROPHE = "[ '’\u00a0\u202f]"
_GROUPED_BY_SPACES = _LEADING_DIGITS + rf"({_SPACE_OR_APOSTROPHE}\d{{3}})+([.,]\d*)?\s*$"
#: By separator, the form in which it is ambiguous: 1.250 and 1,250.
_AMBIGUOUS_PATTERNS = {
    separator: _LEADING_DIGITS + rf"[{separator}]\d{{3}}\s*$" for separator in ".,"
}


@dataclass(frozen=True)
class NumberFormat:
    """A file's separators. An ambiguous number with any other separator is invalid."""

    decimal_separator: str
    thousands_separator: str = ""
    #: Whether 1,5 is a number.
    has_decimal_commas: bool = False


DEFAULT_NUMBER_FORMAT = NumberFormat(".")


def _match_regex(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, pattern)


def _has_decimal_separator(cells: pa.Array, separator: str, grouped_pattern: str) -> bool:
    """Return whether any of `cells` unambiguously has `separator` before its decimals."""
    is_decimal = _match_regex(cells, rf"^\s*[+-]?\d*[{separator}]\d+([eE][+-]?\d+)?\s*$")
    is_decimal = pc.and_not(is_decimal, _match_regex(cells, _AMBIGUOUS_PATTERNS[separator]))
    return bool(pc.any(pc.or_(is_decimal, _match_regex(cells, grouped_pattern))).as_py())


def infer_number_format(columns: Sequence[pa.Array], has_semicolons: bool) -> NumberFormat:
    """Infer the separators from the first cells of a file's numeric `columns`.

    `has_semicolons` says that semicolons delimit the fields, which suggests decimal commas.
    """
    cells = pa.concat_arrays(columns).cast(pa.large_binary())
    has_decimal_dot = _has_decimal_separator(cells, ".", _GROUPED_BY_COMMAS)
    has_decimal_comma = _has_decimal_separator(cells, ",", _GROUPED_BY_DOTS)
    if has_decimal_dot and has_decimal_comma:
        return NumberFormat("", "", True) if has_semicolons else DEFAULT_NUMBER_FORMAT
    if has_decimal_dot:
        return NumberFormat(".", ",", has_semicolons)
    if has_decimal_comma:
        return NumberFormat(",", ".", True)
    return NumberFormat(",", "", True) if has_semicolons else DEFAULT_NUMBER_FORMAT


def _normalize_separators(cells: pa.Array, number_format: NumberFormat) -> pa.Array:
    """Rewrite `cells` with decimal dots and no thousands separators, where that is unambiguous."""
    # Each rule is (pattern of the cell, pattern to replace in it, replacement).
    rules = [
        (_GROUPED_BY_COMMAS, ",", ""),
        (_GROUPED_BY_SPACES, _SPACE_OR_APOSTROPHE, ""),
        (_GROUPED_BY_DOTS, r"(\.|(,))", r"\2"),
    ]
    replacements = {number_format.thousands_separator: "", number_format.decimal_separator: "."}
    for separator, pattern in _AMBIGUOUS_PATTERNS.items():
        # The "?" makes the cell fail to parse.
        rules.append((pattern, f"[{separator}]", replacements.get(separator, "?")))
    normalized = cells
    is_grouped = pc.is_null(cells)
    for pattern, target, replacement in rules:
        if pc.any(is_match := _match_regex(cells, pattern)).as_py():
            normalized = pc.if_else(
                is_match, pc.replace_substring_regex(cells, target, replacement), normalized
            )
            is_grouped = pc.or_(is_grouped, is_match)
    with_dots = pc.replace_substring(normalized, ",", ".")
    return (
        with_dots
        if number_format.has_decimal_commas
        else pc.if_else(is_grouped, with_dots, normalized)
    )


def describe_invalid_number(name: str, cell: str) -> str:
    """Return the reason for rejecting `cell`, of the column `name`, with its remedy."""
    for separator, separator_name, other_name in ((".", "dot", "comma"), (",", "comma", "dot")):
        if re.match(_AMBIGUOUS_PATTERNS[separator], cell):
            return (
                f"{name} is {cell!r}, where the {separator_name} may mark thousands or decimals. "
                f"Write it as {cell.replace(separator, '')}, or with a decimal {other_name}."
            )
    return f"{name} is {cell[:40]!r}, which is no number. Mend or empty it."


def _prepare_strings(cells: pa.Array, number_format: NumberFormat) -> pa.Array:
    """Return an array that casts to float64, with null for missing and infinity for invalid."""
    cells = pc.if_else(pc.equal(pc.binary_length(cells), 0), None, cells)
    if number_format.decimal_separator == ".":
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.float64(), safe=False)
    cells = pc.utf8_trim_whitespace(_normalize_separators(cells, number_format))
    is_missing = pc.is_in(pc.utf8_lower(cells), pa.array(_MISSING_VALUE_MARKERS))
    return pc.if_else(
        is_missing, None, pc.if_else(_match_regex(cells, NUMBER_PATTERN), cells, "inf")
    )


def parse_numbers(cells: pa.Array, number_format: NumberFormat) -> tuple[Float64Array, BoolArray]:
    """Return the values, with NaN for an empty cell, and a mask of invalid or infinite cells."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_float32(cells.type) or pa.types.is_float16(cells.type):
        # Widened bit by bit, the 0.1 that was saved would lie above the bin edge 0.1.
        cells = cells.cast(pa.float32()).cast(pa.large_string())
    elif not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
        cells = _prepare_strings(cells.cast(pa.large_string()), number_format)
    values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return values, np.isinf(values)
