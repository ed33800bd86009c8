"""Read and write model.json. A model is only JSON and Parquet, so loading executes no code."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import batched, chain
from typing import Any

import xxhash

from nbdask.errors import InputError, NoModelError
from nbdask.filesystem.files import get_path_type, open_atomic, read_bytes, read_if_present
from nbdask.model.artifact_store import ArtifactStore, translate_corruption_errors
from nbdask.model.manifest import FILE_NAME_PATTERN, MANIFEST_NAME, Manifest
from nbdask.model.migrations import FORMAT_VERSION, migrate_manifest
from nbdask.publishing.output_directory import OutputDirectory, OutputType

#: The keys of the lists of training files, which are written an entry at a time.
_FILE_LIST_KEYS = ("counted", "removed")


def _encode_entries(content: Mapping[str, Any]) -> Iterator[bytes]:
    """Yield the JSON of `content` up to its last comma, a line for each key and training file."""
    yield b"{"
    for key, value in content.items():
        if key not in _FILE_LIST_KEYS:
            yield f"\n {json.dumps(key)}: {json.dumps(value)},".encode()
            continue
        yield f'\n "{key}": ['.encode()
        for index, entry in enumerate(value):
            yield f"{',' if index else ''}\n  {json.dumps(entry)}".encode()
        yield b"],"


def compute_manifest_checksum(content: Mapping[str, Any]) -> str:
    """Hash the keys and values of a parsed manifest, so that white space makes no difference."""
    hasher = xxhash.xxh3_64()
    for chunk in _encode_entries({key: content[key] for key in content if key != "checksum"}):
        hasher.update(chunk)
    return hasher.hexdigest()


def read_manifest(url: str) -> tuple[ArtifactStore, Manifest]:
    """Return the store and the validated manifest of the model at `url`, without writing.

    During a swap, or after an interrupted one, this reads the backup of the previous model.
    """
    target = OutputDirectory.from_url(url, MODEL_OUTPUT)
    # The target is tried again last, in case a swap finishes during the search.
    for directory in chain([target.url], target.iterate_backups(), [target.url]):
        if (data := read_if_present(f"{directory}/{MANIFEST_NAME}")) is not None:
            break
    else:
        raise NoModelError(f"{target} is not a model: it has no {MANIFEST_NAME}. Fit one first.")
    with translate_corruption_errors(target.url, MANIFEST_NAME):
        content = json.loads(data)
        if content["format"] > FORMAT_VERSION:
            raise InputError(
                f"{target} has format {content['format']}, from a newer nbdask; this one reads "
                f"up to format {FORMAT_VERSION}. Upgrade nbdask."
            )
        has_checksum = content["format"] >= 3 or "checksum" in content
        if has_checksum and content.get("checksum") != compute_manifest_checksum(content):
            raise ValueError("it was altered after it was saved, as its checksum does not match")
        manifest = Manifest.model_validate(migrate_manifest(content))
        manifest.check_consistency()
    return ArtifactStore(directory, manifest.checksums), manifest


def write_manifest(
    url: str, manifest: Manifest, restrict: Callable[[str], None] | None = None
) -> None:
    """Write `manifest` in the current format. `restrict` sets who may read the file."""
    content = manifest.replace(format=FORMAT_VERSION, counted=(), removed=()).model_dump()
    for key, records in zip(_FILE_LIST_KEYS, (manifest.counted, manifest.removed), strict=True):
        # These lists come last, and are serialised an entry at a time.
        del content[key]
        content[key] = (record.model_dump(exclude_defaults=True) for record in records)
    hasher = xxhash.xxh3_64()
    with open_atomic(f"{url}/{MANIFEST_NAME}", restrict=restrict) as file:
        for chunks in batched(_encode_entries(content), 1000, strict=False):
            data = b"".join(chunks)
            hasher.update(data)
            file.write(data)
        file.write(f'\n "checksum": "{hasher.hexdigest()}"\n}}\n'.encode())


def _find_foreign_files(url: str, names: list[str]) -> list[str]:
    """Return those of `names` that are neither an nbdask manifest nor a file that it lists."""
    if not names or get_path_type(f"{url}/{MANIFEST_NAME}") != "file":
        return names
    data = read_bytes(f"{url}/{MANIFEST_NAME}")
    try:
        content = json.loads(data)
        model_names = (
            {MANIFEST_NAME, *content["files"]} if content["product"] == "nbdask" else set()
        )
    except ValueError, LookupError, TypeError, RecursionError:
        return names
    return [
        name
        for name in names
        if name not in model_names or not re.match(f"{FILE_NAME_PATTERN}|{MANIFEST_NAME}$", name)
    ]


MODEL_OUTPUT = OutputType("model", MANIFEST_NAME, _find_foreign_files)
