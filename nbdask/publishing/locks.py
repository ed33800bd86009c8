"""Output locks that a dead process releases: flock on disk, and a lease on an object store."""

import fcntl
import os
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Protocol

from nbdask.errors import NbdaskError, UnavailableError
from nbdask.filesystem.errors import translate_storage_errors
from nbdask.filesystem.files import (
    list_directory,
    read_if_present,
    remove_file,
    try_cleanup,
    write_bytes,
)
from nbdask.filesystem.paths import resolve_url

#: On an object store, a lease expires this many seconds after its last renewal.
LEASE_SECONDS = 60.0
#: The fraction of that time for which the holder may write. The rest covers in-flight requests.
_SAFE_LEASE_FRACTION = 0.75
#: Stores whose `pipe_file(mode="create")` is one conditional write. fsspec's default, as on HDFS,
#: SFTP and SMB, checks and then writes, so two runs could both take a lease.
LEASE_PROTOCOLS = ("s3", "gs", "abfs", "memory")
_LEASE_NAME = re.compile("lock-[0-9]{9}")


class Lock(Protocol):
    """An exclusive lock on an output directory."""

    def check(self) -> None:
        """Raise UnavailableError if the lock may be lost, without sending a request."""

    def confirm(self) -> None:
        """Raise UnavailableError if the lock may be lost, after querying the storage."""


def is_lock(name: str) -> bool:
    """Return whether `name` is the name of a lock file or of a lease."""
    return name == "lock" or bool(_LEASE_NAME.fullmatch(name))


def _make_lock_held_error(target_name: str, hint: str = "") -> UnavailableError:
    return UnavailableError(f"Another run holds the lock on {target_name}. Try again later.{hint}")


@dataclass(frozen=True)
class _FileLock:
    """An flock on a local file."""

    path: str
    descriptor: int
    target_name: str

    def is_current(self) -> bool:
        """Return whether `path` still names the file that `descriptor` has open."""
        with suppress(FileNotFoundError):
            return os.path.samestat(os.fstat(self.descriptor), os.stat(self.path))
        return False

    def check(self) -> None:
        if not self.is_current():
            raise UnavailableError(f"The lock on {self.target_name} was removed during the run.")

    confirm = check


def _open_lock_file(path: str) -> int:
    """Open or create the empty lock file, world-writable so that any user can lock it later."""
    with suppress(FileExistsError):
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        with suppress(OSError):
            os.fchmod(descriptor, 0o666)
        return descriptor
    flags = os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY
    return os.open(path, flags | os.O_NOFOLLOW)


def _acquire_file_lock(
    path: str, make_directory: Callable[[], None], target_name: str
) -> _FileLock:
    """Lock `path` without blocking; raise UnavailableError if another run holds it."""
    # The previous holder removes the file and its directory, which can race with each attempt.
    for _ in range(100):
        with suppress(FileNotFoundError):
            make_directory()
            lock = _FileLock(path, _open_lock_file(path), target_name)
            try:
                fcntl.flock(lock.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if lock.is_current():
                    return lock
            except OSError as error:
                os.close(lock.descriptor)
                if isinstance(error, BlockingIOError):
                    raise _make_lock_held_error(target_name) from None
                raise
            os.close(lock.descriptor)
    raise _make_lock_held_error(target_name)


@contextmanager
def hold_file_lock(
    directory: str, make_directory: Callable[[], None], target_name: str
) -> Iterator[Lock]:
    """Hold an flock in `directory`, and remove the directory afterwards if it is empty.

    The OS releases the lock when the process ends. `make_directory` creates `directory`, and error
    messages name `target_name`.
    """
    with translate_storage_errors(target_name, writing=True):
        lock = _acquire_file_lock(f"{directory}/lock", make_directory, target_name)
    try:
        yield lock
    finally:
        with suppress(OSError):
            if lock.is_current():
                os.remove(lock.path)
                os.rmdir(directory)
        os.close(lock.descriptor)


def _get_modification_time(url: str) -> float | None:
    """Return the mtime of `url` by the store's clock, the only one that all clients share."""
    fs, path = resolve_url(url)
    with suppress(FileNotFoundError), translate_storage_errors(url):
        return fs.modified(path).timestamp()
    return None


def _get_store_time(directory: str) -> float | None:
    """Return the store's current time, as the mtime of a temporary object in `directory`."""
    probe_url = f"{directory}/clock-{uuid.uuid4().hex}"
    try:
        write_bytes(probe_url, b"")
        return _get_modification_time(probe_url)
    finally:
        try_cleanup(lambda: remove_file(probe_url))


class _Lease:
    """A lock on an object store, held through an object with a sequence number.

    To take over from a dead run, a run creates the next object with a conditional write, so only
    one of two competing runs succeeds.
    """

    def __init__(self, directory: str, target_name: str, holder_id: bytes) -> None:
        self.directory = directory
        self.target_name = target_name
        self.holder_id = holder_id
        self.previous_urls = self._list_lease_urls()
        sequence_number = int(self.previous_urls[-1][-9:]) + 1 if self.previous_urls else 0
        self.url = f"{directory}/lock-{sequence_number:09}"
        self.renewal_time = time.monotonic()

    def _list_lease_urls(self) -> list[str]:
        names = filter(_LEASE_NAME.fullmatch, list_directory(self.directory))
        return [f"{self.directory}/{name}" for name in names]

    def _check_previous_expired(self) -> float:
        """Return the previous lease's renewal time; raise UnavailableError unless it expired."""
        now = _get_store_time(self.directory)
        renewal_time = _get_modification_time(self.previous_urls[-1])
        if now is None or renewal_time is None:
            raise _make_lock_held_error(self.target_name)
        if (remaining_seconds := renewal_time + LEASE_SECONDS - now) > 0:
            hint = f" If that run has died, its lock expires in {remaining_seconds:.0f} s."
            raise _make_lock_held_error(self.target_name, hint)
        return renewal_time

    def acquire(self) -> None:
        """Create the lease; raise UnavailableError if another run holds it or wins the race."""
        previous_renewal_time = self._check_previous_expired() if self.previous_urls else None
        fs, path = resolve_url(self.url)
        self.renewal_time = time.monotonic()
        with translate_storage_errors(self.target_name, writing=True), suppress(FileExistsError):
            fs.pipe_file(path, self.holder_id, mode="create")
        # Since the listing, other runs may have acquired and released it, and restarted at 0.
        if not self._is_held() or (
            self.previous_urls
            and _get_modification_time(self.previous_urls[-1]) != previous_renewal_time
        ):
            raise _make_lock_held_error(self.target_name)
        for url in self.previous_urls:
            remove_file(url)

    def _is_held(self) -> bool:
        return (
            self._list_lease_urls()[-1:] == [self.url]
            and read_if_present(self.url) == self.holder_id
        )

    def check(self) -> None:
        if time.monotonic() - self.renewal_time > _SAFE_LEASE_FRACTION * LEASE_SECONDS:
            raise UnavailableError(
                f"The lock on {self.target_name} expired, as it could not be renewed. Try again."
            )

    def confirm(self) -> None:
        self.check()
        if not self._is_held():
            raise UnavailableError(
                f"The lock on {self.target_name} expired, and another run acquired it."
            )

    def renew_until_stopped(self, stop_event: threading.Event) -> None:
        """Renew the lease periodically, and retry sooner after a failure."""
        delay = LEASE_SECONDS / 6
        while not stop_event.wait(delay):
            delay = LEASE_SECONDS / 60
            with suppress(NbdaskError, OSError):
                self.confirm()
                request_time = time.monotonic()
                write_bytes(self.url, self.holder_id)
                self.check()
                self.renewal_time = request_time
                delay = LEASE_SECONDS / 6

    def release(self) -> None:
        if read_if_present(self.url) == self.holder_id:
            remove_file(self.url)


@contextmanager
def hold_lease(directory: str, target_name: str) -> Iterator[Lock]:
    """Hold a lease in `directory` on an object store, and renew it in a background thread."""
    lease = _Lease(directory, target_name, uuid.uuid4().hex.encode())
    stop_event = threading.Event()
    renewal_thread = threading.Thread(
        target=lease.renew_until_stopped, args=[stop_event], name="nbdask-lease", daemon=True
    )
    try:
        lease.acquire()
        renewal_thread.start()
        yield lease
    finally:
        stop_event.set()
        if renewal_thread.ident:
            renewal_thread.join()
        try_cleanup(lease.release)
