"""An output directory that runs replace, and the locations of its work and sidecar files."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nbdask.errors import InputError, OptionError
from nbdask.filesystem.files import get_path_type, list_directory, path_exists, starts_with
from nbdask.filesystem.paths import (
    build_url,
    canonicalize_url,
    is_local,
    redact_credentials,
    resolve_url,
)
from nbdask.filesystem.work_directory import WORK_DIRECTORY

#: In a work directory: the backup of the target that a swap makes.
BACKUP_NAME = "old"
#: On an object store: marks that the backup is complete and the target may be partly replaced.
COMMIT_MARKER_NAME = "swapping"
#: The start of a file of rejected rows.
REJECTIONS_MAGIC = b'{"rejected_by": "nbdask"'
#: On an object store, the sidecar files inside the output, without their extension.
REJECTIONS_NAME = ".nbdask-rejected"
RECORD_NAME = ".nbdask-run"
#: Model files that can hold features which selection dropped.
_UNSELECTED_DATA = re.compile(r"(counts|seen|references|names)-[0-9]+\.parquet")


@dataclass(frozen=True)
class OutputType:
    """The type of an output directory: a model, predictions or filtered records."""

    #: The option that names the directory, without its dashes.
    option: str
    #: The file whose presence marks the directory as complete.
    marker: str
    #: Given the directory's URL and its entries, returns those that nbdask did not write.
    find_foreign_files: Callable[[str, list[str]], list[str]]
    #: The extension of the sidecar files inside the output on an object store.
    side_file_extension: str = ""


@dataclass(frozen=True)
class StagingLocation:
    """The URLs of a target's work directory and sidecar files, all in `parent_url`."""

    parent_url: str
    work_url: str
    rejections_url: str
    #: The run record of `filter`.
    record_url: str

    @classmethod
    def create_above(cls, directory: str, name: str) -> StagingLocation:
        """Return the location in `directory` for a target that `name` identifies there."""
        work_url = f"{directory}/.{name}.nbdask"
        return cls(directory, work_url, f"{directory}/{name}.rejected.jsonl", f"{work_url}.json")

    @classmethod
    def create_inside(cls, url: str, extension: str) -> StagingLocation:
        """Return the location inside the target `url`."""
        return cls(
            url,
            f"{url}/{WORK_DIRECTORY}",
            f"{url}/{REJECTIONS_NAME}{extension}",
            f"{url}/{RECORD_NAME}{extension}",
        )


@dataclass(frozen=True)
class OutputDirectory:
    """The target of a run: a directory that is replaced as a whole."""

    #: Canonical: a local path is absolute, with links resolved.
    url: str
    fs: Any
    output_type: OutputType

    @classmethod
    def from_url(cls, url: str, output_type: OutputType) -> OutputDirectory:
        """Resolve `url`; raise OptionError if it is inside an archive."""
        if "::" in url and "://" in url.partition("::")[0]:
            raise OptionError(
                f"--{output_type.option} cannot lie in an archive; got {redact_credentials(url)}."
            )
        return cls(canonicalize_url(url), resolve_url(url)[0], output_type)

    def __str__(self) -> str:
        return redact_credentials(self.url)

    @property
    def is_local(self) -> bool:
        return is_local(self.fs)

    def contains(self, url: str) -> bool:
        """Return whether `url` is this directory or a path below it."""
        return f"{canonicalize_url(url)}/".startswith(f"{self.url}/")

    @cached_property
    def outer_locations(self) -> list[StagingLocation]:
        """The locations above the target, from the highest to the one beside it.

        Readers of a tree of key=value directories would take any file in it for data, so the
        highest is the directory that holds the tree's root.
        """
        parts = resolve_url(self.url)[1].split("/")
        root_depths = (index - 1 for index, part in enumerate(parts) if "=" in part)
        min_depth = next(root_depths, len(parts) - 1)
        return [
            StagingLocation.create_above(
                build_url(self.fs, "/".join(parts[:depth]), self.url),
                ".".join(parts[depth:])[-200:],
            )
            for depth in range(max(min_depth, 1), len(parts))
        ]

    @property
    def locations(self) -> list[StagingLocation]:
        """The locations that a run may use, best first.

        An object store grants access by prefix, so there the only one is inside the target.
        """
        if self.is_local:
            return self.outer_locations
        return [StagingLocation.create_inside(self.url, self.output_type.side_file_extension)]

    @property
    def legacy_locations(self) -> list[StagingLocation]:
        """The locations that only versions up to 0.2.0 used. Access to them may be denied."""
        return [] if self.is_local else self.outer_locations

    @cached_property
    def location(self) -> StagingLocation:
        """The best location that this user can use, once the target's parent exists."""
        usable_locations = (
            location for location in self.locations[:-1] if _can_rename_from(location, self.url)
        )
        return next(usable_locations, self.locations[-1])

    def list_directories_below(self, location: StagingLocation) -> list[str]:
        """Return the local directories between `location` and the target, both excluded."""
        parts = self.url.split("/")
        return [
            "/".join(parts[:end]) for end in range(location.parent_url.count("/") + 2, len(parts))
        ]

    def iterate_backups(self) -> Iterator[str]:
        """Yield the complete copies of the target that a running or interrupted swap has made."""
        for location in (*self.locations, *self.legacy_locations):
            # Only the last of `locations` must be readable.
            ignored_errors = () if location == self.locations[-1] else (InputError,)
            indicator_name = BACKUP_NAME if self.is_local else COMMIT_MARKER_NAME
            with suppress(*ignored_errors):
                if path_exists(f"{location.work_url}/{indicator_name}"):
                    yield f"{location.work_url}/{BACKUP_NAME}"

    def find_legacy_rejections(self) -> Iterator[str]:
        """Yield the URLs of the readable files of rejected rows in `legacy_locations`."""
        for location in self.legacy_locations:
            with suppress(InputError):
                if starts_with(location.rejections_url, REJECTIONS_MAGIC):
                    yield location.rejections_url

    def check_replaceable(self) -> None:
        """Raise OptionError if the directory holds a file that nbdask did not write."""
        if get_path_type(self.url) == "file":
            foreign_names = [posixpath.basename(self.url)]
        else:
            foreign_names = self.output_type.find_foreign_files(
                self.url, list_result_files(self.url)
            )
        if foreign_names:
            raise OptionError(
                f"{self} would be replaced, but nbdask did not write {foreign_names[0]!r} as part "
                f"of it. Give --{self.output_type.option} a new or empty directory."
            )


def list_result_files(url: str) -> list[str]:
    """Return the names in the output `url`, except the work directory and the sidecar files."""
    reserved_stems = (WORK_DIRECTORY, REJECTIONS_NAME, RECORD_NAME)
    return [
        name for name in list_directory(url) if name.removesuffix(".parquet") not in reserved_stems
    ]


def holds_unselected_data(name: str) -> bool:
    """Return whether the model file `name` is restricted to the readers of the training files."""
    return bool(_UNSELECTED_DATA.fullmatch(name))


def list_unselected_data(model_directory: str) -> list[str]:
    """Return the paths of the files in `model_directory` that `holds_unselected_data` matches."""
    names = filter(holds_unselected_data, list_directory(model_directory))
    return [f"{model_directory}/{name}" for name in names]


def list_directory_and_files(directory: str) -> Iterable[str]:
    """Return the paths that decide who can use the result in `directory`."""
    names = (name for name in list_directory(directory) if not holds_unselected_data(name))
    return [directory, *(f"{directory}/{name}" for name in names)]


def _can_rename_from(location: StagingLocation, target_path: str) -> bool:
    """Return whether the local `location` is writable, and on the device of `target_path`."""
    parent = location.parent_url or "/"
    directories = [parent, location.work_url] if os.path.lexists(location.work_url) else [parent]
    return (
        all(os.access(directory, os.W_OK | os.X_OK) for directory in directories)
        and os.stat(parent).st_dev == os.stat(os.path.dirname(target_path)).st_dev
    )
