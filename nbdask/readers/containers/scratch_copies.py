"""Scratch files for the contents of containers, under generated names."""

import shutil
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from nbdask.filesystem.files import open_atomic
from nbdask.filesystem.paths import resolve_url
from nbdask.readers.sources import Source

COPY_BUFFER_SIZE = 1 << 20


class ScratchWriter:
    """Writes numbered files to a scratch directory that is created on first use. Thread-safe."""

    def __init__(self, get_scratch_url: Callable[[], str]) -> None:
        self._get_scratch_url = get_scratch_url
        self._directory = ""
        self._file_count = 0
        self._lock = threading.Lock()

    def _allocate_url(self) -> str:
        with self._lock:
            self._directory = self._directory or self._get_scratch_url()
            self._file_count += 1
            return f"{self._directory}/{self._file_count}"

    def write_member(self, container: Source, name: str, write: Callable[[Any], object]) -> Source:
        """Call `write` with a new binary file, and return that as the member `name`."""
        url = self._allocate_url()
        with open_atomic(url, durable=False) as file:
            write(file)
            size = file.tell()
        fs, path = resolve_url(url)
        copy = replace(container, fs=fs, path=path, url=url, size=size)
        return rename_member(copy, container, name)

    def copy_member(self, container: Source, name: str, stream: Any) -> Source:
        """Copy the binary `stream` to a new file, and return that as the member `name`."""
        return self.write_member(
            container, name, lambda file: shutil.copyfileobj(stream, file, COPY_BUFFER_SIZE)
        )


def rename_member(copy: Source, container: Source, name: str) -> Source:
    """Return the scratch file `copy` as the member `name` of `container`."""
    return replace(
        copy,
        canonical_url=f"{container.canonical_url}!/{name}",
        alias=f"{container}/{name}",
        inner_path=name,
    )
