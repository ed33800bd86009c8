"""Read, list and write files. Only a "not found" error means that a path does not exist.

fsspec's `exists`, `isfile`, `isdir`, `find`, `glob` and `walk` hide failures, and its `rm` treats
brackets as a glob, so nothing here relies on them.
"""

import errno
import io
import mmap
import os
import stat
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from nbdask.errors import NbdaskError
from nbdask.filesystem.errors import translate_storage_errors
from nbdask.filesystem.paths import is_local, resolve_url


def path_exists(url: str) -> bool:
    return get_path_type(url) is not None


def get_path_type(url: str) -> str | None:
    """Return "file" or "directory", or None if `url` does not exist."""
    fs, path = resolve_url(url)
    with suppress(FileNotFoundError), translate_storage_errors(url):
        if is_local(fs):
            return "directory" if stat.S_ISDIR(os.stat(path).st_mode) else "file"
        return fs.info(path)["type"]
    return None


def list_remote_entries(fs: Any, path: str) -> list[dict[str, Any]]:
    """Return fsspec's info dict for each child of the remote directory `path`."""
    path = path.rstrip("/")
    entries = [entry | {"name": entry["name"].rstrip("/")} for entry in fs.ls(path, detail=True)]
    children = [entry for entry in entries if entry["name"] != path]
    if any(entry["name"] == path and entry["type"] == "directory" for entry in entries):
        # Keys that contain "//" are in a directory with an empty name, which `ls` cannot list.
        descendants = fs.find(path, detail=True).values()
        children += [
            entry
            for entry in descendants
            if entry["name"].startswith(f"{path}//") and entry["size"]
        ]
    return children


def list_directory(url: str) -> list[str]:
    """Return the sorted names in the directory `url`; empty if it does not exist."""
    fs, path = resolve_url(url)
    with suppress(FileNotFoundError), translate_storage_errors(url):
        if is_local(fs):
            return sorted(os.listdir(path))
        return sorted({entry["name"].rpartition("/")[2] for entry in list_remote_entries(fs, path)})
    return []


def get_file_sizes(url: str) -> dict[str, int]:
    """Map each file name in the directory `url` to its size in bytes; empty if it is missing."""
    fs, path = resolve_url(url)
    with suppress(FileNotFoundError), translate_storage_errors(url):
        entries = fs.ls(path, detail=True) if is_local(fs) else list_remote_entries(fs, path)
        return {
            entry["name"].rpartition("/")[2]: entry["size"]
            for entry in entries
            if entry["type"] == "file"
        }
    return {}


def read_bytes(url: str, start: int | None = None, end: int | None = None) -> bytes:
    """Return the bytes `start:end` of a file; raise FileNotFoundError if it does not exist."""
    fs, path = resolve_url(url)
    with translate_storage_errors(url):
        return fs.cat_file(path, start=start, end=end)


def read_mapped(url: str, start: int = 0, end: int | None = None) -> Any:
    """Return the bytes `start:end` of an immutable scratch file, memory-mapped if it is local."""
    fs, path = resolve_url(url)
    if not is_local(fs):
        return read_bytes(url, start, end)
    with translate_storage_errors(url), open(path, "rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))[start:end]


def read_if_present(url: str) -> bytes | None:
    """Return the content of the file `url`, or None if it does not exist."""
    with suppress(FileNotFoundError):
        return read_bytes(url)
    return None


def starts_with(url: str, prefix: bytes) -> bool:
    """Return whether the file `url` exists and starts with `prefix`."""
    with suppress(FileNotFoundError):
        return read_bytes(url, 0, len(prefix)) == prefix
    return False


def is_read_denied(url: str) -> bool:
    """Return whether `url` is a local file that exists but that this user may not read."""
    fs, path = resolve_url(url)
    return is_local(fs) and not os.access(path, os.R_OK) and os.path.exists(path)


class GuardedFile(io.RawIOBase):
    """A file wrapper that translates storage errors before a parser reports them as bad data."""

    def __init__(self, url: str, opener: Callable[[], Any], writing: bool = False) -> None:
        self._url = url
        self._is_writable = writing
        # `close` runs on garbage collection, even if `opener` raises.
        self.file: Any = None
        self.file = self._call_guarded(opener)

    def _call_guarded(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with translate_storage_errors(self._url, self._is_writable):
            return function(*arguments)

    def readable(self) -> bool:
        return not self._is_writable

    def writable(self) -> bool:
        return self._is_writable

    def seekable(self) -> bool:
        return not self._is_writable

    def readinto(self, buffer: Any) -> int:
        return self._call_guarded(self.file.readinto, buffer)

    def read(self, size: int = -1) -> bytes:
        return self._call_guarded(self.file.read, size)

    def write(self, data: Any) -> int:
        return self._call_guarded(self.file.write, data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._call_guarded(self.file.seek, offset, whence)

    def tell(self) -> int:
        return self.file.tell()

    def close(self) -> None:
        # Closing an upload would commit it, which only `open_atomic` may do.
        if self.file and not self._is_writable:
            self.file.close()
        super().close()


@contextmanager
def _open_upload(url: str, fs: Any, path: str) -> Iterator[Any]:
    """Yield a remote file whose upload is committed on success, and discarded on failure."""
    guarded_file = GuardedFile(url, lambda: fs.open(path, "wb"), writing=True)
    try:
        yield guarded_file
        with translate_storage_errors(url, writing=True):
            guarded_file.file.close()
    except BaseException:
        with suppress(Exception):
            guarded_file.file.discard()
            guarded_file.file.closed = True
        raise


@contextmanager
def _open_local_atomic(
    path: str, durable: bool, restrict: Callable[[str], None] | None
) -> Iterator[Any]:
    """Yield a temporary file that is renamed to `path` on success, and removed on failure."""
    directory, name = os.path.split(path)
    temporary_path = f"{directory}/.{name[:100]}.{uuid.uuid4().hex}.unfinished"
    mode = 0o600 if restrict else 0o666

    def open_temporary_file() -> Any:
        return open(temporary_path, "wb", opener=partial(os.open, mode=mode))

    guarded_file = GuardedFile(path, open_temporary_file, writing=True)
    try:
        yield guarded_file
        with translate_storage_errors(path, writing=True):
            guarded_file.file.flush()
            if restrict:
                restrict(temporary_path)
            if durable:
                os.fsync(guarded_file.file.fileno())
            guarded_file.file.close()
            os.replace(temporary_path, path)
    except BaseException:
        with suppress(OSError):
            guarded_file.file.close()
        with suppress(OSError):
            os.remove(temporary_path)
        raise


def open_atomic(
    url: str, durable: bool = True, restrict: Callable[[str], None] | None = None
) -> Any:
    """Open a binary file for writing that appears only if the `with` block succeeds.

    Two attempts of one task may write it concurrently. On a local disk, `durable` calls fsync, and
    `restrict` is called with the temporary path to set its permissions; until then only the owner
    can read it.
    """
    fs, path = resolve_url(url)
    return (
        _open_local_atomic(path, durable, restrict) if is_local(fs) else _open_upload(url, fs, path)
    )


def write_bytes(url: str, data: Any, restrict: Callable[[str], None] | None = None) -> None:
    """Write `data` to `url` with `open_atomic`."""
    with open_atomic(url, restrict=restrict) as file:
        file.write(data)


def remove_file(url: str) -> None:
    """Remove the file `url`. A missing file is no error."""
    fs, path = resolve_url(url)
    with suppress(FileNotFoundError), translate_storage_errors(url, writing=True):
        fs.rm_file(path)


def make_directories(path: str) -> None:
    """Create a local directory and its parents. `exist_ok=True` would hide a failed `stat`."""
    with suppress(FileExistsError):
        os.makedirs(path)
    if not stat.S_ISDIR(os.stat(path).st_mode):
        raise FileExistsError(errno.EEXIST, "a part of its path is a file")


def fsync_directory(path: str) -> None:
    """Make the renames in a local directory durable across a system crash."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except PermissionError:
        # A directory can be writable without being readable.
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network file systems do not support fsync on a directory.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


def try_cleanup(cleanup: Callable[[], object]) -> None:
    """Call `cleanup`, retry once, and ignore failure: the next run removes what remains."""
    for _ in range(2):
        with suppress(OSError, NbdaskError):
            cleanup()
            return
