"""Expand a path, directory or glob to its files. An unlistable directory is an error."""

import glob
import os
import re
import stat
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import Any

from nbdask.errors import InputError, OptionError
from nbdask.filesystem.errors import translate_storage_errors
from nbdask.filesystem.files import list_remote_entries
from nbdask.filesystem.paths import (
    build_url,
    is_http_url,
    is_local,
    redact_credentials,
    resolve_url,
)
from nbdask.filesystem.threads import map_in_threads

_DIGITS = re.compile("([0-9]+)")
#: The keys of fsspec's info dict that can identify a file's version, in order of preference.
_VERSION_KEYS = ("ETag", "etag", "mtime", "Last-Modified", "LastModified", "updated", "created")
_MAX_CONCURRENT_LISTINGS = 16


@dataclass(frozen=True)
class Entry:
    """The metadata of a file or directory at the time when it was listed."""

    path: str
    is_directory: bool
    #: In bytes; None if it is not a regular file, such as a pipe.
    size: int | None
    #: Changes whenever the file does. Empty if the storage provides no version.
    version_tag: str = ""
    #: The device and inode numbers of a local file, which all links to it share.
    inode: tuple[int, int] | None = None
    #: Whether its path goes through a symbolic link.
    is_link: bool = False
    #: The inodes of its ancestor directories, to detect cycles of symbolic links.
    ancestor_inodes: tuple[tuple[int, int] | None, ...] = ()


def get_natural_sort_key(path: str) -> tuple[list[Any], str]:
    """Return a sort key that orders part-2 before part-10."""
    segments: list[Any] = _DIGITS.split(path)
    segments[1::2] = map(int, segments[1::2])
    return segments, path


def _make_remote_entry(path: str, info: dict[str, Any]) -> Entry:
    """Convert fsspec's info dict to an Entry."""
    version = next((info[key] for key in _VERSION_KEYS if info.get(key)), "")
    # Some file systems return a datetime from `info`, and a number from `ls`.
    version_tag = str(version.timestamp() if isinstance(version, datetime) else version)
    size = None if info["type"] == "other" else info.get("size")
    return Entry(path, info["type"] == "directory", size, version_tag)


def stat_path(fs: Any, path: str, url: str) -> Entry:
    """Return the Entry of `path`, or raise FileNotFoundError. Error messages name `url`."""
    with translate_storage_errors(url):
        if not is_local(fs):
            return _make_remote_entry(path, fs.info(path))
        status = os.lstat(path)
        if is_link := stat.S_ISLNK(status.st_mode):
            status = os.stat(path)
    # Tools that copy a file keep its size and mtime, but cannot keep its inode and ctime.
    version_tag = f"{status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
    size = status.st_size if stat.S_ISREG(status.st_mode) else None
    inode = (status.st_dev, status.st_ino) if status.st_ino else None
    return Entry(path, stat.S_ISDIR(status.st_mode), size, version_tag, inode, is_link)


@dataclass(frozen=True)
class Listing:
    """The files that one input path resolves to."""

    fs: Any
    #: The path, glob or URL as the user gave it.
    input_url: str
    #: The file or directory that was named, or the directory in which a glob starts.
    root: str
    #: The part of a glob below `root`; empty if the input is no glob.
    pattern: str
    #: In natural order.
    files: list[Entry]
    #: The files and directories that `is_excluded` rejected. Such directories were not entered.
    excluded_paths: list[str]
    #: The entries with one of the `watched_names`, whether or not the glob matched them.
    watched_paths: list[str]

    @property
    def is_file(self) -> bool:
        return bool(self.files) and self.files[0].path == self.root

    @cached_property
    def _relative_path_regex(self) -> re.Pattern[str]:
        return re.compile(glob.translate(self.pattern or "**", recursive=True, include_hidden=True))

    def get_url(self, path: str) -> str:
        return build_url(self.fs, path, self.input_url)

    def selects(self, relative_path: str) -> bool:
        """Return whether the input includes a file at this path below `root`, if one exists."""
        while relative_path and not self._relative_path_regex.match(relative_path):
            relative_path = relative_path.rpartition("/")[0]
        return bool(relative_path)

    def check_not_empty(self) -> None:
        """Raise InputError if the input has no files."""
        if not self.files:
            message = (
                f"{redact_credentials(self.input_url)}: no such file, or no files in it. "
                "Check the path."
            )
            if self.excluded_paths:
                name = redact_credentials(self.get_url(min(self.excluded_paths)))
                message += f" {name} was skipped for its name; to read it, give its own path."
            raise InputError(message)


@dataclass(frozen=True)
class _Walker:
    """A breadth-first directory traversal that records the excluded and watched paths."""

    fs: Any
    input_url: str
    is_excluded: Callable[[str], bool]
    watched_names: Collection[str]
    excluded_paths: set[str] = field(default_factory=set)
    watched_paths: set[str] = field(default_factory=set)

    def stat_entry(self, path: str) -> Entry:
        return stat_path(self.fs, path, build_url(self.fs, path, self.input_url))

    def _list_directory(self, directory: Entry) -> dict[str, dict[str, Any] | None]:
        """Map each child's path to its fsspec info, which a local listing does not have."""
        with translate_storage_errors(build_url(self.fs, directory.path, self.input_url)):
            if is_local(self.fs):
                prefix = directory.path.rstrip("/")
                return {f"{prefix}/{name}": None for name in os.listdir(directory.path)}
            # In an object store a file and a directory can have the same name.
            return {
                info["name"] + "/" * (info["type"] == "directory"): info
                for info in list_remote_entries(self.fs, directory.path)
            }

    def _make_child_entry(self, path: str, info: dict[str, Any] | None) -> Entry:
        """Return the Entry of a listed path, with a request only if `info` is insufficient."""
        if info:
            child = _make_remote_entry(path, info)
            # An HTTP index page gives no sizes.
            if child.is_directory or child.size is not None:
                return child
        return self.stat_entry(path)

    def _match_children(
        self, directory: Entry, pattern: str, directories_only: bool
    ) -> list[Entry]:
        """Return the result of `match` for one directory; empty if it closes a cycle of links."""
        if directory.inode and directory.inode in directory.ancestor_inodes:
            return []
        ancestor_inodes = (*directory.ancestor_inodes, directory.inode)
        # As in a shell, a pattern that spells out a hidden prefix matches hidden names.
        matches_hidden = pattern.startswith((".", "_"))
        children = []
        for key, info in self._list_directory(directory).items():
            path = key.removesuffix("/")
            name = path.rpartition("/")[2]
            if name in self.watched_names:
                self.watched_paths.add(path)
            if pattern != "*" and not fnmatchcase(name, pattern):
                continue
            if self.is_excluded(name) and not matches_hidden:
                if not directories_only or (key != path if info else os.path.isdir(path)):
                    self.excluded_paths.add(path)
                continue
            child = self._make_child_entry(path, info)
            if child.is_directory or directory.is_link:
                is_linked = child.is_link or directory.is_link
                child = replace(child, is_link=is_linked, ancestor_inodes=ancestor_inodes)
            children.append(child)
        return children

    def match(
        self, parents: Sequence[Entry], pattern: str = "*", directories_only: bool = False
    ) -> list[Entry]:
        """Return the children of `parents` whose name matches `pattern`.

        With `directories_only`, the caller ignores files, so excluded files are not recorded.
        """
        directories = [parent for parent in parents if parent.is_directory]
        match_children = partial(
            self._match_children, pattern=pattern, directories_only=directories_only
        )
        max_workers = 1 if is_local(self.fs) else min(len(directories), _MAX_CONCURRENT_LISTINGS)
        listings = map_in_threads(match_children, directories, max_workers)
        return [child for children in listings for child in children]

    def descend(self, level: Sequence[Entry], directories_only: bool = False) -> Iterator[Entry]:
        """Yield these entries and all their descendants."""
        while level:
            yield from level
            level = self.match(level, directories_only=directories_only)

    def glob(self, path: str) -> tuple[str, str, list[Entry]]:
        """Return the root, the pattern below it, and the matches.

        The longest prefix that exists is taken literally, so it may contain brackets.
        """
        parts = path.split("/")
        wildcard_indices = [index for index, part in enumerate(parts) if re.search(r"[*?[]", part)]
        for start in reversed(wildcard_indices):
            root = "/".join(parts[:start]) or "/" * path.startswith("/")
            with suppress(FileNotFoundError):
                level = [replace(self.stat_entry(root), is_directory=True)]
                break
        else:
            return path, "", []
        for index, pattern in enumerate(parts[start:], start + 1):
            directories_only = index < len(parts)
            if pattern == "**":
                level = list(self.descend(level, directories_only))
            elif "**" in pattern:
                raise OptionError(
                    f"{redact_credentials(self.input_url)}: ** must stand alone between slashes, "
                    "as in **/*.tsv."
                )
            else:
                level = self.match(level, pattern, directories_only)
        return root, "/".join(parts[start:]), level


def list_files(
    input_url: str, is_excluded: Callable[[str], bool], watched_names: Collection[str] = ()
) -> Listing:
    """List the files of a path, directory, glob or URL; raise InputError if nothing matches.

    `is_excluded` is called with the name of each file and directory below the root.
    """
    fs, path = resolve_url(input_url)
    walker = _Walker(fs, input_url, is_excluded, watched_names)
    root = path
    pattern = ""
    matches = []
    try:
        matches = [walker.stat_entry(path)]
    except FileNotFoundError:
        if not (is_http_url(path) and "?" in path):
            root, pattern, matches = walker.glob(path)
    files = {entry.path: entry for entry in walker.descend(matches) if not entry.is_directory}
    listing = Listing(
        fs,
        input_url,
        root,
        pattern,
        [files[path] for path in sorted(files, key=get_natural_sort_key)],
        sorted(walker.excluded_paths),
        sorted(walker.watched_paths),
    )
    if not matches and not listing.excluded_paths:
        listing.check_not_empty()
    for entry in listing.files:
        if entry.size is None:
            name = redact_credentials(listing.get_url(entry.path))
            raise InputError(f"{name} is not a file with a size. Save it as a regular file.")
    return listing
