"""Swap a staged directory with its target, or roll the swap back: by rename or by copy."""

import os
import uuid
from dataclasses import dataclass

from nbdask.filesystem.access import copy_access
from nbdask.filesystem.bulk import copy_files, remove_files
from nbdask.filesystem.errors import translate_storage_errors
from nbdask.filesystem.files import (
    fsync_directory,
    get_file_sizes,
    list_directory,
    path_exists,
    remove_file,
    write_bytes,
)
from nbdask.filesystem.work_directory import WORK_DIRECTORY
from nbdask.publishing.locks import Lock
from nbdask.publishing.output_directory import BACKUP_NAME, COMMIT_MARKER_NAME, OutputDirectory


@dataclass(frozen=True)
class RenameCommitter:
    """Commits on a local disk, by renaming directories."""

    target: OutputDirectory
    lock: Lock

    def prepare(self, staged_url: str) -> None:
        """Give the staged directory and files the permissions of those that they replace."""
        url = self.target.url
        with translate_storage_errors(url, writing=True):
            if old_names := list_directory(url):
                name_by_prefix = {name.partition("-")[0]: name for name in old_names}
                default_name = name_by_prefix.get(self.target.output_type.marker, old_names[0])
                for name in list_directory(staged_url):
                    template_name = name_by_prefix.get(name.partition("-")[0], default_name)
                    # A hard link shares its permissions with the file of another model.
                    if os.stat(f"{staged_url}/{name}").st_nlink == 1:
                        copy_access(f"{url}/{template_name}", f"{staged_url}/{name}")
            fsync_directory(staged_url)
            if path_exists(url):
                copy_access(url, staged_url)

    def swap(self, staged_url: str) -> None:
        """Rename the target to the backup, and `staged_url` to the target."""
        url = self.target.url
        with translate_storage_errors(url, writing=True):
            if path_exists(url):
                os.rename(url, f"{self.target.location.work_url}/{BACKUP_NAME}")
            os.rename(staged_url, url)
            fsync_directory(os.path.dirname(url))

    def undo(self, staged_url: str) -> None:
        """Roll back a partial or complete `swap`."""
        self.lock.check()
        if not path_exists(staged_url):
            os.rename(self.target.url, staged_url)
        self.recover()

    def recover(self) -> None:
        """Restore the backup if the target is missing or empty, and otherwise mark it obsolete."""
        url = self.target.url
        with translate_storage_errors(url, writing=True):
            for location in self.target.locations:
                backup_url = f"{location.work_url}/{BACKUP_NAME}"
                is_target_empty = not list_directory(url)
                if is_target_empty and path_exists(backup_url):
                    os.rename(backup_url, url)
                    fsync_directory(os.path.dirname(url))
                elif os.path.isdir(backup_url) and os.access(location.work_url, os.W_OK):
                    # Rename it first, so that a partly removed backup is never restored.
                    os.rename(backup_url, f"{backup_url}-{uuid.uuid4().hex}")


@dataclass(frozen=True)
class CopyCommitter:
    """Commits on an object store, which has no rename, by copying objects."""

    target: OutputDirectory
    lock: Lock
    work_directory: str

    @property
    def _backup_url(self) -> str:
        return f"{self.work_directory}/{BACKUP_NAME}"

    @property
    def _commit_marker_url(self) -> str:
        return f"{self.work_directory}/{COMMIT_MARKER_NAME}"

    def _mirror_directory(self, source: str, destination: str) -> None:
        """Make `destination` a copy of `source`. Its marker is removed first and copied last."""
        marker = self.target.output_type.marker
        check_lock = self.lock.check
        sizes = {f"{destination}/{name}": size for name, size in get_file_sizes(source).items()}
        sources = {url: source + url.removeprefix(destination) for url in sizes}
        marker_url = f"{destination}/{marker}"
        marker_source = sources.pop(marker_url, None)
        old_names = set(list_directory(destination)) - {WORK_DIRECTORY}
        remove_files(destination, old_names & {marker}, check_lock)
        remove_files(destination, sorted(old_names - {marker}), check_lock)
        copy_files(sources, sizes, check_lock)
        if marker_source:
            copy_files({marker_url: marker_source}, sizes, check_lock)

    def prepare(self, staged_url: str) -> None:
        """Back up the target."""
        self._mirror_directory(self.target.url, self._backup_url)

    def swap(self, staged_url: str) -> None:
        """Copy `staged_url` over the target, with the commit marker present meanwhile."""
        self.lock.check()
        write_bytes(self._commit_marker_url, b"")
        self._mirror_directory(staged_url, self.target.url)
        self.lock.check()
        remove_file(self._commit_marker_url)

    def undo(self, staged_url: str) -> None:
        """Roll back a partial or complete `swap`."""
        self.lock.confirm()
        write_bytes(self._commit_marker_url, b"")
        self.recover()

    def recover(self) -> None:
        """Restore the backup if the commit marker shows that a swap did not finish."""
        if path_exists(self._commit_marker_url):
            self._mirror_directory(self._backup_url, self.target.url)
            self.lock.check()
            remove_file(self._commit_marker_url)
