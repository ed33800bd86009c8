"""The directory inside an output's prefix in which a run keeps its files on an object store.

Dask, DuckDB and Polars read every `*.parquet` or `*.csv` object below a prefix, hidden or not.
So each object in this directory is stored under a suffix that no such pattern matches.
"""

import posixpath
from contextlib import suppress
from typing import Any

from fsspec import AbstractFileSystem

WORK_DIRECTORY = ".nbdask"
_SUFFIX = ".tmp"


def _add_suffix(path: str) -> str:
    return path + _SUFFIX if "." in posixpath.basename(path) else path


def _remove_suffix(entry: dict[str, Any]) -> dict[str, Any]:
    if entry["type"] == "directory":
        return entry
    return entry | {"name": entry["name"].removesuffix(_SUFFIX)}


class SuffixedFileSystem(AbstractFileSystem):
    """A view of `store` that appends a suffix to the key of each file that has an extension."""

    cachable = False

    def __init__(self, store: Any) -> None:
        super().__init__()
        self.store = store
        self.protocol = store.protocol
        self._strip_protocol = store._strip_protocol
        self.unstrip_protocol = store.unstrip_protocol

    def ls(self, path: str, detail: bool = True, **options: Any) -> list[Any]:
        entries = [_remove_suffix(entry) for entry in self.store.ls(path, detail=True, **options)]
        return entries if detail else [entry["name"] for entry in entries]

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        if (key := _add_suffix(path)) != path:
            with suppress(FileNotFoundError):
                return _remove_suffix(self.store.info(key, **options))
        return self.store.info(path, **options)

    def open(self, path: str, *arguments: Any, **options: Any) -> Any:
        return self.store.open(_add_suffix(path), *arguments, **options)

    def cat_file(self, path: str, *arguments: Any, **options: Any) -> bytes:
        return self.store.cat_file(_add_suffix(path), *arguments, **options)

    def pipe_file(self, path: str, *arguments: Any, **options: Any) -> None:
        self.store.pipe_file(_add_suffix(path), *arguments, **options)

    def rm_file(self, path: str) -> None:
        self.store.rm_file(_add_suffix(path))

    def modified(self, path: str) -> Any:
        return self.store.modified(_add_suffix(path))


def get_store(fs: Any) -> Any:
    """Return the file system that `fs` is a view of, or `fs` itself."""
    return fs.store if isinstance(fs, SuffixedFileSystem) else fs


def get_stored_path(fs: Any, path: str) -> str:
    """Return the path of the file `path` in `get_store(fs)`."""
    return _add_suffix(path) if isinstance(fs, SuffixedFileSystem) else path
