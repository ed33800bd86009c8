"""Refuse an update whose new files may hold the rows of counted files that are gone."""

import glob
import os
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from nbdask.config.options import Options
from nbdask.errors import InputError
from nbdask.filesystem.listing import Listing
from nbdask.filesystem.paths import canonicalize_url, is_http_url, is_url, redact_credentials
from nbdask.incremental.additions import Additions
from nbdask.incremental.locations import LocationChecker
from nbdask.model.manifest import TrainingFileRecord
from nbdask.name_lists import format_names
from nbdask.readers.commit_logs.delta import Snapshot
from nbdask.readers.commit_logs.detection import iterate_ancestors
from nbdask.readers.file_names import is_hidden
from nbdask.readers.registry import FORMATS
from nbdask.readers.sources import Source, get_partition_root


class _PathNormalizer:
    """Spells a file's name without its URL scheme and without links in its directories."""

    def __init__(self) -> None:
        self._resolve_links = lru_cache(maxsize=None)(os.path.realpath)

    def normalize_directory(self, name: str) -> str:
        if is_url(name):
            return "//" + redact_credentials(name).partition("://")[2].rstrip("/")
        return self._resolve_links(name).rstrip("/") if name.startswith("/") else name

    def normalize(self, name: str) -> str:
        directory, _, base_name = name.rpartition("/")
        return f"{self.normalize_directory(directory)}/{base_name}"

    def get_spellings(self, name: str) -> set[str]:
        """Return both spellings, as a link below an input leads out of its real directory."""
        return {name, self.normalize(name)}


def _format_names(files: Sequence[TrainingFileRecord]) -> str:
    return format_names([file.location for file in files])


def find_departed(
    snapshots: Mapping[str, Snapshot], counted: Iterable[TrainingFileRecord]
) -> dict[str, list[TrainingFileRecord]]:
    """Return the counted files that have left these Delta snapshots, by table and version."""
    if not snapshots:
        return {}
    normalizer = _PathNormalizer()
    by_id = {snapshot.table_id: snapshot for snapshot in snapshots.values()}
    by_root = {normalizer.normalize_directory(url): snapshot for url, snapshot in snapshots.items()}
    departed: dict[str, list[TrainingFileRecord]] = defaultdict(list)
    for file in counted:
        table_id, _, relative_path = file.delta_file_id.partition("/")
        snapshot = by_id.get(table_id)
        if not snapshot and (file.delta_file_id or file.location.endswith(".parquet")):
            # The table was created anew, or format 2 counted it as a directory of files.
            path = normalizer.normalize(file.location)
            root = next((root for root in iterate_ancestors(path) if root in by_root), "")
            snapshot = by_root.get(root)
            relative_path = path[len(root) + 1 :]
        if snapshot and relative_path not in snapshot.files:
            departed[f"{snapshot.name} (version {snapshot.version})"].append(file)
    return departed


def check_snapshots(
    snapshots: Mapping[str, Snapshot], counted: Iterable[TrainingFileRecord]
) -> None:
    """Raise InputError if a counted file of one of these Delta tables has left its snapshot."""
    if departed := find_departed(snapshots, counted):
        table, files = next(iter(departed.items()))
        raise InputError(
            f"Counted files have left the snapshot of the Delta table {table}, as after a delete, "
            f"update, merge or compaction: {_format_names(files)}. The model still holds their "
            "rows, so nothing was changed. Either fit again with --force or, if VACUUM has not "
            "deleted these files, run this update with --remove for each of them, or give the "
            "table's path both as the input and to --remove."
        )


def split_retained(
    options: Options, inputs: Sequence[Source], to_remove: Sequence[Source]
) -> tuple[list[Source], list[Source]]:
    """Split `to_remove` into the files to remove and those that stay.

    `update TABLE --remove TABLE` removes only the files that have left the Delta snapshot.
    A directory that holds no input path, such as one partition, is removed whole.
    """
    live_urls = {source.canonical_url for source in inputs if source.delta_file_id}
    if not (live_urls and to_remove):
        return list(to_remove), []
    input_prefixes = [f"{canonicalize_url(url)}/" for url in options.train]
    prefixes = tuple(
        prefix
        for prefix in (f"{canonicalize_url(url)}/" for url in options.remove)
        if any(input_prefix.startswith(prefix) for input_prefix in input_prefixes)
    )
    removed: list[Source] = []
    retained: list[Source] = []
    for source in to_remove:
        is_live = source.canonical_url in live_urls and source.canonical_url.startswith(prefixes)
        (retained if is_live else removed).append(source)
    return removed, retained


def _find_expanded_directories(listings: Sequence[Listing], locations: LocationChecker) -> set[str]:
    """Return the directories in which the named files are what a shell makes of `*.extension`.

    One named text file does not qualify, as that is how a daily batch is given.
    """
    named: dict[tuple[str, str], set[str]] = defaultdict(set)
    for listing in listings:
        if listing.is_file:
            directory, name = posixpath.split(redact_credentials(listing.get_url(listing.root)))
            named[directory, posixpath.splitext(name)[1]].add(name)
    return {
        directory
        for (directory, extension), names in named.items()
        if (len(names) > 1 or extension.lower() in FORMATS["parquet"].extensions)
        and names.issuperset(
            name
            for name in locations.list_directory(directory)
            if posixpath.splitext(name)[1] == extension and not is_hidden(name)
        )
    }


class _InputScope:
    """The paths from which rows may have been rewritten into an update's new files."""

    def __init__(
        self,
        listings: Sequence[Listing],
        new_sources: Sequence[Source],
        expanded_directories: Collection[str],
    ) -> None:
        self._normalizer = _PathNormalizer()
        #: By directory, the inputs that select files there. None selects every file.
        self._selectors: dict[str, list[Listing | None]] = defaultdict(list)
        parents = {
            ancestor
            for source in new_sources
            if not source.delta_file_id and not is_http_url(source.url)
            for ancestor in (str(source), *iterate_ancestors(str(source)))
        }
        for listing in listings:
            root = redact_credentials(listing.get_url(listing.root))
            if root not in parents:
                continue
            self._add(root, listing)
            directory, name = posixpath.split(root) if listing.is_file else (root, "")
            # A shell expands table/* to such names. Any other named file is declared to be new.
            if name and (name.startswith("part-") or "=" in posixpath.basename(directory)):
                self._add(directory, None)
            elif name and directory in expanded_directories:
                pattern = f"*{glob.escape(posixpath.splitext(name)[1])}"
                self._add(directory, replace(listing, pattern=pattern))
            if len(listings) > 1 and "=" in posixpath.basename(directory):
                self._add(get_partition_root(directory), None)

    def _add(self, directory: str, listing: Listing | None) -> None:
        for spelling in {directory.rstrip("/"), self._normalizer.normalize_directory(directory)}:
            self._selectors[spelling].append(listing)

    def contains(self, name: str) -> bool:
        return any(
            not listing or listing.selects(path[len(ancestor) + 1 :])
            for path in self._normalizer.get_spellings(name)
            for ancestor in iterate_ancestors(path)
            for listing in self._selectors.get(ancestor, ())
        )


def find_vanished(
    additions: Additions, listings: Sequence[Listing], sources: Sequence[Source], is_dated: bool
) -> list[int]:
    """Return the indices of the counted files that are gone from an input that has new files.

    `sources` are all files of the input. A file that was moved within it has not vanished.
    `is_dated` says that --date gave the paths of one day's batch, which no shell expanded.
    """
    new_sources = [source for source in additions.files.data if not source.counted_byte_count]
    locations = LocationChecker(sources)
    expanded_directories = () if is_dated else _find_expanded_directories(listings, locations)
    scope = _InputScope(listings, new_sources, expanded_directories)
    return [
        index
        for index in additions.unmatched_indices
        if not (file := additions.known[index]).has_grown
        and not file.is_archived
        and scope.contains(file.location)
        and not locations.exists(file)
    ]


def confirm_vanished(
    additions: Additions, vanished_indices: Collection[int], is_forced: bool
) -> list[TrainingFileRecord]:
    """Return the counted files with the vanished ones marked as archived, if `is_forced`."""
    known = list(additions.known)
    if vanished_indices and not is_forced:
        names = _format_names([known[index] for index in vanished_indices])
        raise InputError(
            f"Counted files have vanished from the input: {names}. The new files "
            f"({additions.files}) may hold the same rows, as after a compaction, so nothing was "
            "changed. If they do, give --remove a copy of each vanished file, or fit again with "
            "--force. If the old files were only archived or deleted, run this update with --force."
        )
    for index in vanished_indices:
        known[index] = known[index].replace(is_archived=True)
    return known
