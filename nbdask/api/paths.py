"""Deciding whether an argument names files or holds data. An ambiguous list is refused."""

import glob
import os
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

import numpy as np
import pyarrow as pa

from nbdask.errors import OptionError
from nbdask.filesystem.paths import is_http_url, is_url, redact_credentials
from nbdask.readers.registry import FORMATS
from nbdask.runtime.alignment import get_pandas_index
from nbdask.runtime.graphs import materialize

_DATA_EXTENSIONS = (
    *(extension for data_format in FORMATS.values() for extension in data_format.extensions),
    *(".txt", ".xlsx", ".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst"),
)


class _StringCategory(Enum):
    """How much a string resembles a path."""

    #: It exists and has a directory or an extension, names a data file, or is a storage URL.
    PATH = auto()
    #: A bare name that exists, or a glob that matches.
    EXISTING_NAME = auto()
    #: It has the form of a path or a web address, as a text may too.
    PATH_SYNTAX = auto()
    #: One word, which may be a text or a mistyped path.
    WORD = auto()
    TEXT = auto()


def _classify_string(value: str) -> _StringCategory:
    """Categorise `value` by its syntax and by what exists on the local file system."""
    path = os.path.expanduser(value) if value.startswith("~/") else value
    has_extension = value.lower().endswith(_DATA_EXTENSIONS)
    is_word = value.split() == [value]
    if os.path.exists(path):
        is_qualified = ("/" in value or "." in value) and any(map(str.isalnum, value))
        return _StringCategory.PATH if is_qualified else _StringCategory.EXISTING_NAME
    if is_url(value) and value.partition("://")[0].replace("::", "").isalnum():
        if not is_http_url(value.lower()):
            return _StringCategory.PATH
        if is_word:
            return _StringCategory.PATH if has_extension else _StringCategory.PATH_SYNTAX
    if is_word and has_extension:
        return _StringCategory.PATH
    if is_word and "\0" not in value and glob.has_magic(value) and next(glob.iglob(path), None):
        return _StringCategory.EXISTING_NAME
    if has_extension or os.path.isdir(os.path.dirname(path).rstrip("/.")):
        return _StringCategory.PATH_SYNTAX
    if is_word and value.startswith(("/", "./", "../", "~/")):
        return _StringCategory.PATH_SYNTAX
    return _StringCategory.WORD if is_word else _StringCategory.TEXT


def _build_ambiguity_error(name: str, value: str) -> OptionError:
    return OptionError(
        f"Cannot tell whether the list given as {name} holds paths or texts: "
        f"{redact_credentials(value)!r} could be either. For texts, pass pandas.Series(texts). "
        "For files, pass pathlib.Path objects or give format=, and take their labels from a "
        "column."
    )


def _are_paths(name: str, values: Sequence[str]) -> bool:
    """Return whether `values` are paths, rather than texts. Raise if they could be either."""
    examples: dict[_StringCategory, str] = {}
    for value in values:
        category = _classify_string(value)
        if category is _StringCategory.TEXT:
            return False
        examples.setdefault(category, value)
    if examples.keys() == {_StringCategory.PATH}:
        return True
    for category in (_StringCategory.EXISTING_NAME, _StringCategory.PATH):
        if category in examples:
            raise _build_ambiguity_error(name, examples[category])
    if _StringCategory.WORD not in examples:
        raise _build_ambiguity_error(name, examples[_StringCategory.PATH_SYNTAX])
    return False


def collect_paths(data: Any) -> Any:
    """Return an iterator, or a collection of `os.PathLike`, as a list; other `data` as it is."""
    if isinstance(data, pa.RecordBatchReader):
        return data
    is_series = get_pandas_index(data) is not None or isinstance(data, np.ndarray)
    is_collection = isinstance(data, set | frozenset) or (is_series and data.ndim == 1)
    if is_collection and isinstance(next(iter(data), None), os.PathLike):
        return sorted(data) if isinstance(data, set | frozenset) else list(data)
    return materialize(data)


def _could_be_paths(values: Any) -> bool:
    """Return whether `values` is a non-empty list or tuple of strings and `os.PathLike`."""
    if not isinstance(values, list | tuple) or not values:
        return False
    return all(isinstance(value, str | os.PathLike) for value in values)


def _is_declared_path(values: Any) -> bool:
    """Return whether the type of `values` alone shows that it names files."""
    if isinstance(values, str | os.PathLike):
        return True
    return _could_be_paths(values) and any(isinstance(value, os.PathLike) for value in values)


def is_file_input(name: str, data: Any, labels: Any, expects_files: bool) -> bool:
    """Return whether the argument `name`, with the value `data`, names files.

    `labels` is the argument with its labels or label files, or None. With `expects_files`, a list
    of strings without labels cannot be texts.
    """
    if _is_declared_path(data):
        return True
    if not _could_be_paths(data):
        return False
    if labels is None:
        return expects_files or _are_paths(name, data)
    if _is_declared_path(labels):
        return True
    if not all(_classify_string(value) is _StringCategory.PATH for value in data):
        return False
    if _could_be_paths(labels) and all(
        _classify_string(value) is _StringCategory.PATH or os.path.isfile(value) for value in labels
    ):
        return True
    if all(map(os.path.exists, data)):
        raise _build_ambiguity_error(name, data[0])
    return False
