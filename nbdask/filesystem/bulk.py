"""Copy and remove many files, with few and concurrent requests on an object store."""

import os
import posixpath
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import batched
from typing import Any

from nbdask.filesystem.errors import translate_storage_errors
from nbdask.filesystem.files import (
    GuardedFile,
    get_path_type,
    list_remote_entries,
    open_atomic,
    remove_file,
)
from nbdask.filesystem.paths import has_protocol, is_local, resolve_url
from nbdask.filesystem.threads import map_in_threads
from nbdask.filesystem.work_directory import get_store, get_stored_path

#: Called before each request. Raises if the output's lock may have been lost.
LockCheck = Callable[[], None]

_MAX_CONCURRENT_REQUESTS = 32
#: S3's limits for one DeleteObjects request and one CopyObject request.
_MAX_KEYS_PER_DELETE = 1000
_MAX_COPY_BYTES = 5 << 30
#: Stores whose `cp_file` returns when the copy is complete. adlfs only starts the copy.
_SYNCHRONOUS_COPY_PROTOCOLS = ("s3", "gs", "memory")
_COPY_BUFFER_SIZE = 4 << 20


def map_requests_in_threads[Value](
    request: Callable[[Any], Value], items: Iterable[Any]
) -> list[Value]:
    """Call `map_in_threads` with enough threads to hide the latency of an object store."""
    return map_in_threads(request, items, max_workers=_MAX_CONCURRENT_REQUESTS)


def _copy_through_client(source: str, destination: str) -> None:
    """Copy a file by streaming its bytes through this process."""
    fs, path = resolve_url(source)
    with (
        GuardedFile(source, lambda: fs.open(path, "rb")) as original,
        open_atomic(destination) as copy,
    ):
        shutil.copyfileobj(original, copy, _COPY_BUFFER_SIZE)


def _locate_object(url: str) -> tuple[Any, str]:
    """Return the underlying file system of `url`, and the path as it is stored there."""
    fs, path = resolve_url(url)
    return get_store(fs), get_stored_path(fs, path)


def _copy_file(source: str, destination: str, size: int | None) -> None:
    """Copy a file by hard link or server-side copy if possible. `size` is in bytes, if known."""
    source_fs, source_path = _locate_object(source)
    destination_fs, destination_path = _locate_object(destination)
    with translate_storage_errors(destination, writing=True):
        if is_local(source_fs) and is_local(destination_fs):
            try:
                os.link(source_path, destination_path)
            except OSError:
                _copy_through_client(source, destination)
        elif type(source_fs) is not type(destination_fs) or not has_protocol(
            source_fs, *_SYNCHRONOUS_COPY_PROTOCOLS
        ):
            _copy_through_client(source, destination)
        elif has_protocol(source_fs, "s3") and size is not None and size < _MAX_COPY_BYTES:
            # s3fs would send an extra request for the size.
            bucket, _, key = destination_path.partition("/")
            copy_source = dict(zip(("Bucket", "Key"), source_path.split("/", 1), strict=True))
            source_fs.call_s3("copy_object", Bucket=bucket, Key=key, CopySource=copy_source)
        else:
            source_fs.cp_file(source_path, destination_path)


def copy_files(
    sources: Mapping[str, str],
    sizes: Mapping[str, int] | None = None,
    check: LockCheck = lambda: None,
) -> None:
    """Copy files concurrently. On a local disk, the copies are hard links.

    `sources` maps each destination URL to its source URL, and `sizes` maps it to its size in bytes.
    `check` is called before each copy.
    """

    def check_and_copy(destination: str) -> None:
        check()
        _copy_file(sources[destination], destination, (sizes or {}).get(destination))

    map_requests_in_threads(check_and_copy, sources)


def _remove_s3_objects(fs: Any, paths: Sequence[str]) -> None:
    """Remove `paths`, which are in one bucket, with one DeleteObjects request."""
    bucket = paths[0].partition("/")[0]
    keys = [{"Key": path.partition("/")[2]} for path in paths]
    response = fs.call_s3("delete_objects", Bucket=bucket, Delete={"Objects": keys, "Quiet": True})
    # The request succeeds even if some keys remain. A request for one key raises its error.
    for failure in response.get("Errors", ()):
        fs.rm_file(f"{bucket}/{failure['Key']}")


def _remove_paths(fs: Any, paths: Sequence[str], url: str, check: LockCheck) -> None:
    """Remove the files `paths` concurrently. Error messages name `url`."""

    def remove_batch(batch: Sequence[str]) -> None:
        check()
        with suppress(FileNotFoundError), translate_storage_errors(url, writing=True):
            if len(batch) > 1:
                _remove_s3_objects(fs, batch)
            else:
                fs.rm_file(batch[0])

    batch_size = _MAX_KEYS_PER_DELETE if has_protocol(fs, "s3") else 1
    map_requests_in_threads(remove_batch, batched(paths, batch_size, strict=False))


def remove_files(url: str, names: Iterable[str], check: LockCheck = lambda: None) -> None:
    """Remove the files `names` from the directory `url`, calling `check` before each request."""
    fs, path = resolve_url(url)
    paths = [get_stored_path(fs, posixpath.join(path, name)) for name in names]
    _remove_paths(get_store(fs), paths, url, check)


def remove_tree(url: str) -> None:
    """Remove a file, or a directory recursively. A missing path is no error."""
    fs, path = resolve_url(url)
    if get_path_type(url) == "file":
        remove_file(url)
        return
    with suppress(FileNotFoundError), translate_storage_errors(url, writing=True):
        if is_local(fs):
            shutil.rmtree(path)
            return
        directories = [path]
        files: list[str] = []
        while directories:
            for entry in list_remote_entries(get_store(fs), directories.pop()):
                (directories if entry["type"] == "directory" else files).append(entry["name"])
        _remove_paths(get_store(fs), files, url, lambda: None)
