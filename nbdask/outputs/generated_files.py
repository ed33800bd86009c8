"""Identify the files that nbdask wrote, so that they are not read as input."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePath

from nbdask.filesystem.files import starts_with
from nbdask.filesystem.paths import canonicalize_url, is_url
from nbdask.model.manifest import FILE_NAME_PATTERN, MANIFEST_NAME
from nbdask.model.manifest_file import MODEL_OUTPUT
from nbdask.outputs.filtered import is_filtered
from nbdask.outputs.predictions import (
    SUCCESS_MARKER,
    is_part_name,
    is_prediction_part,
    read_prediction_record,
)
from nbdask.publishing.output_directory import REJECTIONS_MAGIC
from nbdask.publishing.sidecar_files import REPORT_MAGIC

_MAGIC_BY_SUFFIX = {
    ".rejected.jsonl": REJECTIONS_MAGIC,
    ".html": REPORT_MAGIC,
    ".htm": REPORT_MAGIC,
}


def _group_by_directory(urls: Iterable[str]) -> dict[str, list[str]]:
    names_by_directory = defaultdict(list)
    for url in urls:
        directory, _, name = url.rpartition("/")
        names_by_directory[directory].append(name)
    return names_by_directory


def find_prediction_files(urls: Iterable[str]) -> set[str]:
    """Return those of `urls` that are parts of a predictions directory.

    To save requests, a directory is searched only if nbdask wrote its first or its last part.
    """
    generated_urls: set[str] = set()
    for directory, names in _group_by_directory(urls).items():
        part_urls = [f"{directory}/{name}" for name in names if is_part_name(name)]
        if len(part_urls) > 1 and (
            is_prediction_part(part_urls[0]) or is_prediction_part(part_urls[-1])
        ):
            generated_urls.update(filter(is_prediction_part, part_urls))
    return generated_urls


def find_other_generated_files(urls: list[str]) -> set[str]:
    """Return those of `urls` that are model files, reports or files of rejected rows."""
    generated_urls = set()
    suffixes = tuple(_MAGIC_BY_SUFFIX)
    for url in urls:
        if url.lower().endswith(suffixes):
            magic = next(
                magic for suffix, magic in _MAGIC_BY_SUFFIX.items() if url.lower().endswith(suffix)
            )
            if starts_with(url, magic):
                generated_urls.add(url)
    for directory, names in _group_by_directory(urls).items():
        if MANIFEST_NAME in names or any(re.match(FILE_NAME_PATTERN, name) for name in names):
            model_names = set(names).difference(MODEL_OUTPUT.find_foreign_files(directory, names))
            generated_urls.update(f"{directory}/{name}" for name in model_names)
    return generated_urls


def _is_output_directory(directory: str) -> bool:
    """Return whether the local `directory` holds a model, predictions or filtered records."""
    has_manifest = os.access(f"{directory}/{MANIFEST_NAME}", os.R_OK)
    if has_manifest and not MODEL_OUTPUT.find_foreign_files(directory, [MANIFEST_NAME]):
        return True
    if not os.access(f"{directory}/{SUCCESS_MARKER}", os.R_OK):
        return False
    return bool(read_prediction_record(directory)) or is_filtered(directory)


def find_enclosing_output(url: str) -> str | None:
    """Return the nearest local output directory that contains `url`, if any."""
    path = canonicalize_url(url)
    if is_url(path):
        return None
    return next(filter(_is_output_directory, map(str, PurePath(path).parents)), None)
