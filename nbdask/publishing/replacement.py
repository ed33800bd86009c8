"""Replace locked outputs and their sidecar files, all or nothing."""

import os
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

from nbdask.errors import UnavailableError
from nbdask.filesystem.access import copy_access
from nbdask.filesystem.bulk import remove_files
from nbdask.filesystem.errors import translate_storage_errors
from nbdask.filesystem.files import (
    fsync_directory,
    list_directory,
    make_directories,
    read_if_present,
    remove_file,
    try_cleanup,
    write_bytes,
)
from nbdask.filesystem.input_access import restrict_file
from nbdask.filesystem.paths import is_local, resolve_url
from nbdask.filesystem.work_directory import WORK_DIRECTORY
from nbdask.publishing.legacy_cleanup import remove_legacy_side_files
from nbdask.publishing.staging import LimitAccess, StagingArea


@dataclass(frozen=True)
class SidecarFile:
    """A file that belongs to a result, but is not one of its parts."""

    url: str
    #: The content, or None to remove the file of an earlier run.
    data: bytes | None
    limit_access: LimitAccess | None = None

    def _write_or_remove(self, data: bytes | None, limit_access: LimitAccess | None) -> None:
        fs, path = resolve_url(self.url)
        if data is None:
            remove_file(self.url)
            return
        with translate_storage_errors(self.url, writing=True):
            if is_local(fs):
                make_directories(os.path.dirname(path))
            write_bytes(self.url, data, limit_access)
            if is_local(fs):
                fsync_directory(os.path.dirname(path))

    def install(self, rollback: ExitStack) -> None:
        """Write or remove the file, and register its restoration with `rollback`."""
        old_data = read_if_present(self.url)
        limit_access = self.limit_access
        if not limit_access and old_data is not None:
            limit_access = partial(copy_access, resolve_url(self.url)[1])
        # Equal content may still need a narrower mode.
        if old_data != self.data or (self.data and self.limit_access):
            rollback.callback(try_cleanup, partial(self._write_or_remove, old_data, limit_access))
            self._write_or_remove(self.data, limit_access)


@dataclass(frozen=True)
class Replacement:
    """The staged files that replace the contents of a target."""

    staging: StagingArea
    names: Collection[str]
    #: The names of the files that must be no more readable than the inputs.
    restricted_names: Collection[str] = ()

    def stage_sidecar_files(self, sidecar_files: Sequence[SidecarFile]) -> Replacement:
        """Stage the `sidecar_files` that lie inside the target, so that the swap includes them."""
        names = list(self.names)
        for sidecar_file in sidecar_files:
            directory, _, name = sidecar_file.url.rpartition("/")
            if directory == self.staging.target.url and sidecar_file.data:
                write_bytes(f"{self.staging.url}/{name}", sidecar_file.data)
                names.append(name)
        return replace(self, names=names)

    def prepare(self) -> None:
        """Check the staged files, and set their permissions."""
        staging = self.staging
        target = staging.target
        staged_names = set(list_directory(staging.url))
        if missing_names := set(self.names) - staged_names:
            raise UnavailableError(
                f"{min(missing_names)} was written for {target}, but is missing."
            )
        # An abandoned read plan may have left other files.
        remove_files(staging.url, staged_names.difference(self.names))
        staging.lock.confirm()
        target.check_replaceable()
        staging.committer.prepare(staging.url)
        if target.is_local and (input_limits := staging.get_input_limits(target.url)):
            with translate_storage_errors(target.url, writing=True):
                for name in self.restricted_names:
                    restrict_file(f"{staging.url}/{name}", input_limits)

    def swap(self, rollback: ExitStack) -> None:
        """Replace the target's files, and register the reverse step with `rollback`."""
        staging = self.staging
        staging.lock.confirm()
        rollback.callback(try_cleanup, partial(staging.committer.undo, staging.url))
        staging.committer.swap(staging.url)
        staging.lock.confirm()
        if set(list_directory(staging.target.url)) - {WORK_DIRECTORY} != set(self.names):
            raise UnavailableError(f"{staging.target} was changed while it was published.")


def replace_outputs(
    replacements: Sequence[Replacement], sidecar_files: Sequence[SidecarFile] = ()
) -> None:
    """Publish all `replacements` and `sidecar_files` or, on any failure, none.

    Sidecar files go first, so that not even a crash leaves a result without its rejected rows.
    """
    replacements = [replacement.stage_sidecar_files(sidecar_files) for replacement in replacements]
    targets = [replacement.staging.target for replacement in replacements]
    for replacement in replacements:
        replacement.prepare()
    with ExitStack() as rollback:
        for sidecar_file in sidecar_files:
            if all(sidecar_file.url.rpartition("/")[0] != target.url for target in targets):
                sidecar_file.install(rollback)
        for replacement in replacements:
            replacement.swap(rollback)
        rollback.pop_all()
    for target in targets:
        try_cleanup(partial(remove_legacy_side_files, target))
