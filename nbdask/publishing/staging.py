"""Lock an output directory, and stage its new files."""

import os
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

from nbdask.errors import InputError, NbdaskError, OptionError, UnavailableError
from nbdask.filesystem.access import (
    ReadAccess,
    copy_access,
    limit_mode,
    make_directory_like,
    make_scratch_directory,
    restrict_access,
)
from nbdask.filesystem.bulk import remove_tree
from nbdask.filesystem.errors import translate_storage_errors
from nbdask.filesystem.files import (
    get_path_type,
    list_directory,
    make_directories,
    try_cleanup,
)
from nbdask.filesystem.input_access import restrict_file
from nbdask.filesystem.paths import has_protocol
from nbdask.publishing.commit import CopyCommitter, RenameCommitter
from nbdask.publishing.legacy_cleanup import clear_legacy_work_directories
from nbdask.publishing.locks import LEASE_PROTOCOLS, Lock, hold_file_lock, hold_lease, is_lock
from nbdask.publishing.output_directory import OutputDirectory, list_directory_and_files

_RESUMABLE_PREFIX = "parts-"
#: On disk, sets who may read the file at a given path.
LimitAccess = Callable[[str], None]
#: Given a local output path, returns the access restrictions of the run's inputs.
GetInputLimits = Callable[[str], Collection[ReadAccess]]


@dataclass(frozen=True)
class StagingArea:
    """A locked target, and this run's directories for new files and for scratch."""

    target: OutputDirectory
    lock: Lock
    run_id: str
    get_input_limits: GetInputLimits
    #: Identifies the directory of the new files if a later run may resume from them.
    resume_key: str = ""

    @property
    def committer(self) -> RenameCommitter | CopyCommitter:
        if self.target.is_local:
            return RenameCommitter(self.target, self.lock)
        return CopyCommitter(self.target, self.lock, self.target.location.work_url)

    def _make_run_directory(self, name: str) -> str:
        """Create a directory in the work directory, no more readable than input and output."""
        target = self.target
        url = f"{target.location.work_url}/{name}"
        if target.is_local:
            input_limits = self.get_input_limits(target.url)
            with translate_storage_errors(target.url, writing=True):
                make_directory_like(os.path.dirname(target.url), target.location.work_url)
                restrict_access(
                    target.location.work_url, target.list_directories_below(target.location)
                )
                make_scratch_directory(url)
                restrict_access(url, list_directory_and_files(target.url))
                limit_mode(url, input_limits)
        return url

    def _make_subdirectory(self, run_directory_name: str, name: str) -> str:
        """Create a directory whose parent protects it, so that it can have the output's mode."""
        url = f"{self._make_run_directory(run_directory_name)}/{name}"
        if self.target.is_local:
            with translate_storage_errors(self.target.url, writing=True):
                make_directories(url)
        return url

    @cached_property
    def url(self) -> str:
        """The directory for the new files."""
        if self.resume_key:
            return self.get_persistent_directory("new")
        return self._make_subdirectory(f"new-{self.run_id}", "new")

    def get_persistent_directory(self, name: str) -> str:
        """Create a directory that outlasts an interrupted run."""
        return self._make_subdirectory(_RESUMABLE_PREFIX + self.resume_key, name)

    def list_resume_keys(self) -> list[str]:
        """Return the keys of the interrupted runs that this user can resume."""
        work_url = self.target.location.work_url
        names = [name for name in list_directory(work_url) if name.startswith(_RESUMABLE_PREFIX)]
        if self.target.is_local:
            names = [name for name in names if os.access(f"{work_url}/{name}", os.R_OK | os.W_OK)]
        return [name.removeprefix(_RESUMABLE_PREFIX) for name in names]

    def make_resumable(self, key: str) -> StagingArea:
        """Return a staging area that resumes the run `key`, and remove other runs' files."""
        work_url = self.target.location.work_url
        usable_keys = self.list_resume_keys()
        for other_key in set(usable_keys) - {key}:
            self.lock.check()
            remove_tree(f"{work_url}/{_RESUMABLE_PREFIX}{other_key}")
        belongs_to_other_user = (
            key not in usable_keys and f"{_RESUMABLE_PREFIX}{key}" in list_directory(work_url)
        )
        return replace(self, resume_key=self.run_id if belongs_to_other_user else key)

    @cached_property
    def scratch(self) -> str:
        """The directory for this run's temporary files."""
        return self._make_run_directory(f"scratch-{self.run_id}")

    def limit_access(self, result_url: str, path: str) -> None:
        """Make the sidecar file `path` no more readable than the local directory `result_url`."""
        target = self.target
        copy_access(f"{result_url}/{target.output_type.marker}", path)
        reference_paths = (
            *target.list_directories_below(target.location),
            *list_directory_and_files(result_url),
            target.location.rejections_url,
        )
        restrict_access(path, reference_paths)

    def limit_record_access(self, result_url: str, path: str) -> None:
        """Make a sidecar file with input rows no more readable than the result and the inputs."""
        self.limit_access(result_url, path)
        restrict_file(path, self.get_input_limits(self.target.url))

    def clear(self, should_keep: Callable[[str], bool] = lambda url: False) -> None:
        """Roll back an unfinished swap, and remove the work files that `should_keep` rejects."""
        self.lock.confirm()
        self.committer.recover()
        for location in self.target.locations:
            if self.target.is_local and not os.access(location.work_url, os.R_OK | os.W_OK):
                continue
            for name in list_directory(location.work_url):
                # This user may lack permission to remove the files of another user's dead run.
                with suppress(InputError, OptionError):
                    if not (is_lock(name) or should_keep(f"{location.work_url}/{name}")):
                        self.lock.check()
                        remove_tree(f"{location.work_url}/{name}")
            if self.target.is_local:
                with suppress(OSError):
                    os.rmdir(location.work_url)


def _list_missing_parents(path: str) -> list[str]:
    """Return the ancestors of `path` that do not exist, the nearest first."""
    parent = os.path.dirname(path)
    return [] if os.path.lexists(parent) else [parent, *_list_missing_parents(parent)]


@contextmanager
def _lock_local_target(target: OutputDirectory) -> Iterator[Lock]:
    """Hold a file lock directly beside `target`, so that all users lock the same path."""
    if os.path.ismount(target.url):
        raise OptionError(
            f"{target} is a mount point. Give --{target.output_type.option} a directory in it."
        )
    parent = os.path.dirname(target.url)
    lock_directory = target.locations[-1].work_url
    created_parents = _list_missing_parents(target.url)

    def make_lock_directory() -> None:
        try:
            make_directories(parent)
        except NotADirectoryError:
            raise OptionError(f"Cannot write {target}: a part of its path is a file.") from None
        make_directory_like(parent, lock_directory)

    try:
        with hold_file_lock(lock_directory, make_lock_directory, str(target)) as lock:
            yield lock
    finally:
        with suppress(OSError):
            for path in created_parents:
                os.rmdir(path)


@contextmanager
def _lock_remote_target(target: OutputDirectory) -> Iterator[Lock]:
    """Hold a lease on `target`, and clean up after older versions of nbdask."""
    # The lease lies below the target's URL, which therefore must not name a file.
    if get_path_type(target.url) == "file":
        target.check_replaceable()
    with hold_lease(target.location.work_url, str(target)) as lock:
        clear_legacy_work_directories(target, lock)
        yield lock


def _check_lockable(target: OutputDirectory) -> None:
    """Raise OptionError unless `target` is a directory on a file system that can lock it."""
    # A chained file system, such as a cache, reports the protocol of the store behind it.
    has_lease = has_protocol(target.fs, *LEASE_PROTOCOLS) and "::" not in target.url
    if not (target.is_local or has_lease):
        reason = "its file system has no atomic create, which locking needs"
    elif not target.outer_locations:
        reason = "it is the root of its file system"
    else:
        return
    raise OptionError(
        f"--{target.output_type.option} cannot be {target}: {reason}. Give a directory on a "
        "local or mounted disk, or in a bucket on S3, GCS or Azure."
    )


def _has_resumable_parts(url: str) -> bool:
    """Return whether `url` is the directory of a resumable run, and holds any file."""
    if not url.rpartition("/")[2].startswith(_RESUMABLE_PREFIX):
        return False
    return any(list_directory(f"{url}/{name}") for name in list_directory(url))


@contextmanager
def open_staging_area(
    target: OutputDirectory, get_input_limits: GetInputLimits = lambda _: ()
) -> Iterator[StagingArea]:
    """Lock `target` and yield its staging area. Only `replace_outputs` changes the target.

    After a transient failure or an interrupt, the finished parts are kept for the next run.
    """
    _check_lockable(target)
    lock_target = _lock_local_target if target.is_local else _lock_remote_target
    with lock_target(target) as lock:
        staging = StagingArea(target, lock, uuid.uuid4().hex[:12], get_input_limits)
        may_resume = False
        try:
            staging.clear(should_keep=_has_resumable_parts)
            target.check_replaceable()
            yield staging
        except BaseException as error:
            may_resume = isinstance(error, UnavailableError) or not isinstance(error, NbdaskError)
            raise
        finally:
            try_cleanup(
                partial(staging.clear, _has_resumable_parts) if may_resume else staging.clear
            )
