"""The names that Hugging Face's metadata gives to the integers in a label column."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nbdask.errors import InputError
from nbdask.features.labels import LABEL_DELIMITER
from nbdask.readers.arrow_types import is_list_type
from nbdask.readers.nested import ColumnPath, is_list_index
from nbdask.readers.sources import Source

HUGGING_FACE_METADATA_KEY = b"huggingface"


def _unwrap_lists(feature: Any) -> Any:
    """Return the element feature of `[x]`, List, LargeList or Sequence, at any depth."""
    if isinstance(feature, list):
        return _unwrap_lists(feature[0])
    # A struct has no "_type" string, and may have a field that is called "feature".
    if "feature" in feature and isinstance(feature.get("_type"), str):
        return _unwrap_lists(feature["feature"])
    return feature


def get_class_names(schema: pa.Schema, path: ColumnPath | None) -> list[str] | None:
    """Return the names of the ClassLabel feature at `path` or in its lists, if there is one."""
    if path is None:
        return None
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        feature = json.loads(schema.metadata[HUGGING_FACE_METADATA_KEY])["info"]["features"]
        for component in path:
            # Indices are skipped, as a Sequence of a struct is stored as a struct of lists.
            if component in feature or not is_list_index(component):
                feature = _unwrap_lists(feature[component])
        if isinstance(feature["names"], list):
            return list(map(str, feature["names"])) or None
    return None


def decode_class_labels(
    source: Source, cells: pa.Array, class_names: list[str], use_names: bool
) -> pa.Array:
    """Replace negative labels by null and, with `use_names`, the others by their class names."""
    if is_list_type(cells.type):
        lists = cells.cast(pa.large_list(cells.type.value_type)).fill_null([])
        values = decode_class_labels(source, lists.values, class_names, use_names)
        return pa.LargeListArray.from_arrays(lists.offsets, values)
    if not pa.types.is_integer(cells.type):
        return cells
    max_label = pc.max(cells).as_py() or 0
    if max_label >= len(class_names):
        raise InputError(
            f"{source} has the label {max_label}, but its Hugging Face metadata names only the "
            f"labels 0 to {len(class_names) - 1}. Write it again with a name for each label."
        )
    indices = pc.if_else(pc.less(cells, 0), None, cells)
    return pa.array(class_names, pa.large_string()).take(indices) if use_names else indices


def _create_unnamed_error(source: object, column: str) -> InputError:
    return InputError(
        f"{source} has numbers as labels in the column {column!r} and no names for them, but the "
        "model's classes are the names in the Hugging Face metadata of other files. Put the "
        "names in its label column."
    )


def check_no_integers(source: Source, column: str, cells: pa.Array) -> None:
    """Refuse integer labels without class names, where other files have class names."""
    values = cells.flatten() if is_list_type(cells.type) else cells
    if pa.types.is_integer(values.type) and values.null_count < len(values):
        raise _create_unnamed_error(source, column)


def is_numeral(label: str) -> bool:
    """Return whether `label` is an integer, also as pandas writes one in a column with nulls."""
    return bool(re.fullmatch(r"-?[0-9]+(\.0)?", label))


def check_no_numerals(
    source: object, column: str, cells: Iterable[str], class_names: Sequence[str]
) -> None:
    """Refuse the labels of a text file if all are integers and none is a class name."""
    labels = {item.strip() for cell in cells for item in cell.split(LABEL_DELIMITER)} - {""}
    are_integers = all(map(is_numeral, labels))
    if labels and are_integers and labels.isdisjoint(class_names):
        raise _create_unnamed_error(source, column)
