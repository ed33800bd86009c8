"""Normalises the notations for label lists to one: a string with LABEL_DELIMITER before each."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbdask.errors import InputError
from nbdask.features.labels import EMPTY_LABEL_SET, LABEL_DELIMITER, NULL_MARKER, reads_label_lists
from nbdask.kernels.arrays import get_string_buffers
from nbdask.kernels.lexicon import factorize
from nbdask.spec import LabelForm, ReadSpec

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+" """.strip()
_SCALAR = rf"{_QUOTED}|-?[0-9]++\.?+[0-9]*+|True|False"
_QUOTES = ("'", '"')
_NULLS = ("None", "null", "nan", "NULL")
_NUMPY_TYPE = r"np\.(?:str_|u?int[0-9]++|float[0-9]++)\("
_VALUE = re.compile(rf"(?:{_NUMPY_TYPE})?+({_SCALAR}|{'|'.join(_NULLS)})")
_ITEMS = rf"\s*+(?:(?:{_NUMPY_TYPE}(?:{_SCALAR})\)|{_SCALAR}|{'|'.join(_NULLS)})[\s,]*+)*+"
#: A list, set or tuple of Python, NumPy, JSON or R.
_WRITTEN_LIST = re.compile(
    rf"\s*(?:\[{_ITEMS}\]|\{{{_ITEMS}\}}|c\({_ITEMS}\)|\({_ITEMS}(?<=[,'\"])\))\s*"
)
#: The repr of a NumPy array, around such a list.
_NUMPY_ARRAY = re.compile(r"\s*array\((\[.*\])(?:,\s*dtype=[^()]+)?\)\s*", re.DOTALL)
#: The empty set of Python, and the empty vector of R.
_EMPTY_LISTS = ("set()", "character(0)")
_MIXED_ITEM = re.compile(rf"""\s*+({_QUOTED}|[^,'"\[\]{{}}]++)\s*+""")
_MIXED_ITEMS = rf"{_MIXED_ITEM.pattern}(?:,{_MIXED_ITEM.pattern})*+"
#: A list in which only some items have quotes, as DuckDB and PostgreSQL write it.
_MIXED_LIST = re.compile(rf"""\s*(?=.*['"])(?:\[{_MIXED_ITEMS}\]|\{{{_MIXED_ITEMS}\}})\s*""")
#: A list without quotes, as Spark and PostgreSQL write it.
_BARE_LIST = re.compile(r"""\s*(?:\[(?!['"])([^\[\]]*)\]|\{([^{}'"]*)\})\s*""")
#: An object, or a list of objects, of JSON or Python.
_WRITTEN_OBJECT = re.compile(rf"\s*\[?\s*\{{\s*(?:{_QUOTED})\s*:")
_FLAG = r"[01](?:\.0++(?:e\+00)?)?"
#: A row of a 0/1 matrix, as NumPy's savetxt writes it.
_BARE_VECTOR = re.compile(rf"\s*{_FLAG}(?:(?:[ \t]+{_FLAG})++|(?:, ?{_FLAG}){{2,}})\s*")
_FRACTION = re.compile(r"0(\.[0-9]+)?|1(\.0)?")
_FLAGS = {
    **dict.fromkeys(("0", "0.", "0.0", "false"), False),
    **dict.fromkeys(("1", "1.", "1.0", "true"), True),
}
#: By byte: whether a list that is written as text can end in it.
_IS_LIST_END = np.isin(np.arange(256), list(b"]}) \t\r\n"))
_NO_SEPARATOR_HINT = "--label-separator '' to keep each cell whole"


def join_labels(items: Sequence[str]) -> str:
    """Return the normalised cell for the list of labels `items`."""
    return "".join(LABEL_DELIMITER + item for item in items)


def _decode_sql_item(item: str) -> str:
    """Remove the quotes and escapes of a list item. Without quotes, NULL is no value."""
    if item.startswith(_QUOTES):
        return re.sub(r"\\(.)", r"\1", item[1:-1])
    return "" if item.strip() == "NULL" else item


def _parse_list(cell: str, separator: str | None) -> list[str] | None:
    """Return the items of a list, or of one written as text; None for any other cell."""
    if cell.startswith(LABEL_DELIMITER):
        return cell[1:].split(LABEL_DELIMITER)
    if separator == "":
        return None
    if array := _NUMPY_ARRAY.fullmatch(cell):
        cell = array[1]
    if _WRITTEN_LIST.fullmatch(cell):
        with suppress(SyntaxError, ValueError):
            values = _VALUE.findall(cell)
            values = ["" if value in _NULLS else value for value in values]
            texts = (ast.literal_eval(value) if value[:1] in _QUOTES else value for value in values)
            # JSON escapes a character outside the BMP as a surrogate pair.
            return [text.encode("utf-16", "surrogatepass").decode("utf-16") for text in texts]
    if cell.strip() in _EMPTY_LISTS:
        return []
    if _MIXED_LIST.fullmatch(cell):
        return list(map(_decode_sql_item, _MIXED_ITEM.findall(cell.strip()[1:-1])))
    if bare_list := _BARE_LIST.fullmatch(cell):
        content = bare_list[1] or bare_list[2] or ""
        items = content.split(separator if separator and "," not in content else ",")
        return ["" if item.strip() == "NULL" else item for item in items]
    return None


def _parse_vector(cell: str, separator: str | None) -> list[str] | None:
    """Parse `cell` as `_parse_list` does, but also accept 0s and 1s without brackets."""
    if separator != "" and _BARE_VECTOR.fullmatch(cell):
        return [flag[0] for flag in re.findall(_FLAG, cell)]
    return _parse_list(cell, separator)


def _is_bracketed_class(cell: str, items: Sequence[str]) -> bool:
    """Return whether a cell such as [spam] may just as well be a class as a list."""
    if len(items) != 1 or cell.startswith(LABEL_DELIMITER):
        return False
    if cell.strip()[1:-1] in _NULLS:
        return True
    return not any(form.fullmatch(cell) for form in (_WRITTEN_LIST, _MIXED_LIST, _NUMPY_ARRAY))


def select_filled_cells(cells: pa.Array) -> pa.Array:
    """Return the cells that are neither blank nor `NULL_MARKER`."""
    trimmed_cells = pc.utf8_trim_whitespace(cells)
    return cells.filter(pc.invert(pc.is_in(trimmed_cells, pa.array(["", NULL_MARKER]))))


def find_vector_width(cells: Sequence[str]) -> int | None:
    """Return the most common length of the vectors in `cells`, or None if there are none."""
    widths = Counter(len(items) for cell in cells if (items := _parse_vector(cell, None)))
    return max(widths, key=widths.__getitem__, default=None)


def infer_label_form(cells: Sequence[str], separator: str | None) -> LabelForm:
    """Infer the form of a label column from its first cells.

    A later cell of another form is a bad row, so the form never changes a label silently.
    """
    filled_cells = {cell for cell in cells if cell.strip() not in ("", NULL_MARKER)}
    lists = {
        cell: items
        for cell in filled_cells
        if (items := _parse_vector(cell, separator)) is not None
    }
    has_native_lists = any(cell.startswith(LABEL_DELIMITER) for cell in filled_cells)
    are_written_lists = len(lists) == len(filled_cells) and not all(
        _is_bracketed_class(cell, items) for cell, items in lists.items()
    )
    if not (has_native_lists or are_written_lists):
        return "text"
    widths = set(map(len, lists.values()))
    values = {item.strip().lower() for items in lists.values() for item in items}
    if not values <= _FLAGS.keys():
        # Fractions are no classes. As vectors, their rows are refused with their lines.
        are_fractions = max(widths) > 1 and all(map(_FRACTION.fullmatch, values))
        return "vectors" if are_fractions else "lists"
    # A list of classes has none twice.
    has_repeats = any(len(set(items)) < len(items) for items in lists.values())
    if not has_repeats and not (len(widths) == 1 and min(widths) > 1):
        return "lists"
    if len(widths - {0}) > 1:
        raise InputError("The labels are lists of 0 and 1 of several lengths. Give them one.")
    return "vectors"


def _select_flagged_labels(items: Sequence[str], names: Sequence[str]) -> str:
    """Return the normalised cell of those `names` whose 0/1 flag in `items` is set."""
    flags = [_FLAGS.get(item.strip().lower() or "0") for item in items]
    if None in flags:
        invalid = items[flags.index(None)]
        raise ValueError(f"the labels are given as 0 and 1, but one is {invalid[:40]!r}. Mend it.")
    return (
        join_labels([name for name, flag in zip(names, flags, strict=True) if flag])
        or EMPTY_LABEL_SET
    )


def _normalize_flags(cell: str, spec: ReadSpec, vector_width: int | None) -> str:
    """Convert a cell of 0/1 flags to the list of their indices or column names that are set."""
    if not cell.replace(NULL_MARKER, "").strip(f" {LABEL_DELIMITER}"):
        return ""
    items = _parse_vector(cell, spec.label_separator or None)
    if items is None:
        raise ValueError(f"expected a list of 0 and 1 as the labels, found {cell[:40]!r}. Mend it.")
    if items and vector_width not in (None, len(items)):
        raise ValueError(
            f"expected a list of {vector_width} values of 0 or 1 as the labels, as in the first "
            f"rows, but found {len(items)}. Give every row one value for each label."
        )
    index_names = list(map(str, range(len(items))))
    names = spec.label_columns if spec.label_form == "columns" else index_names
    return _select_flagged_labels(items, names)


def _normalize_cell(cell: str, spec: ReadSpec, vector_width: int | None) -> str:
    """Return `cell` with any list normalised. Raises ValueError if it does not fit `spec`."""
    if spec.label_form in ("vectors", "columns"):
        return _normalize_flags(cell, spec, vector_width)
    if spec.label_separator != "" and _WRITTEN_OBJECT.match(cell):
        raise ValueError(
            f"expected a class or a list of classes as the label, found the object {cell[:60]!r}. "
            "Replace it by its labels, or export JSON and name their path with --label."
        )
    items = _parse_list(cell, spec.label_separator)
    if items is None:
        return cell
    if reads_label_lists(spec):
        return join_labels(items)
    if len(items) > 1:
        raise ValueError(
            f"the label is a list of {len(items)}, {', '.join(items)[:60]!r}, but other rows have "
            "one plain label each. Fit with --label-separator ',' to allow several labels"
            + ("." if cell.startswith(LABEL_DELIMITER) else f", or with {_NO_SEPARATOR_HINT}.")
        )
    return cell if _is_bracketed_class(cell, items) else join_labels(items)


def _may_hold_lists(cells: pa.Array) -> bool:
    """Return whether any cell may be a list, by its first and last byte, which avoids parsing."""
    data, offsets = get_string_buffers(cells)
    if offsets[0] == offsets[-1]:
        return False
    # An empty cell gives a neighbour's byte, which at worst costs a parse.
    first_bytes = data.take(offsets[:-1], mode="clip")
    last_bytes = data.take(offsets[1:] - 1, mode="clip")
    return bool((first_bytes == ord(LABEL_DELIMITER)).any() or _IS_LIST_END.take(last_bytes).any())


def normalize_label_cells(
    cells: pa.Array, spec: ReadSpec, vector_width: int | None = None
) -> tuple[pa.Array, dict[int, str]]:
    """Return the cells with any lists normalised and, by row index, the error of each bad cell."""
    if spec.label_form == "text" and not _may_hold_lists(cells):
        return cells, {}
    distinct_cells, (codes,) = factorize([cells])
    normalized_cells = []
    errors = {}
    for code, cell in enumerate(distinct_cells.to_pylist()):
        try:
            normalized_cells.append(_normalize_cell(cell, spec, vector_width))
        except ValueError as error:
            normalized_cells.append("")
            errors[code] = str(error)
    bad_rows = np.flatnonzero(np.isin(codes, list(errors))).tolist()
    return (
        pa.array(normalized_cells, cells.type).take(codes),
        {row: errors[codes[row]] for row in bad_rows},
    )
