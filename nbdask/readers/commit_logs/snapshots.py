"""Replace the listed files of tables that have a commit log by the files of their snapshots."""

import os
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from nbdask.errors import InputError
from nbdask.filesystem.listing import Entry, Listing, get_natural_sort_key, stat_path
from nbdask.filesystem.paths import is_local, redact_credentials
from nbdask.readers.commit_logs.delta import Snapshot, read_snapshot
from nbdask.readers.commit_logs.detection import (
    DELTA,
    LogFormat,
    TableFinder,
    check_databricks_commits,
    get_log_format_of_data_file,
    iterate_ancestors,
)
from nbdask.readers.sources import Source, make_sources


@dataclass(frozen=True)
class TableLocator:
    """Tells which table, if any, contains a path of one listing."""

    listing: Listing
    kind_by_root: Mapping[str, LogFormat]

    def locate(self, path: str) -> tuple[str, str] | None:
        """Return the root of the innermost table around `path`, and the path relative to it."""
        if not self.kind_by_root:
            return None
        return self._find_root(path) or (
            self._find_root(os.path.realpath(path)) if is_local(self.listing.fs) else None
        )

    def _find_root(self, path: str) -> tuple[str, str] | None:
        for root in iterate_ancestors(path):
            if root in self.kind_by_root:
                return root, path[len(root) :].lstrip("/")
        return None

    def get_kind(self, path: str) -> LogFormat | None:
        """Return the format of the table that contains `path`, if any."""
        location = self.locate(path)
        return self.kind_by_root[location[0]] if location else get_log_format_of_data_file(path)


def _is_delta_file(relative_path: str) -> bool:
    """Return whether Delta writes such files: data, change data, deletion vectors or metadata."""
    directory, _, name = relative_path.rpartition("/")
    return (
        name.endswith(".parquet")
        or name.startswith("deletion_vector_")
        or relative_path.startswith(("_", "."))
        or directory == "metadata"
    )


@dataclass
class SnapshotResolver:
    """Resolves the inputs of one job, and reads each table's log only once."""

    #: By the URL of the table's root, without symbolic links.
    snapshots: dict[str, Snapshot] = field(default_factory=dict)
    _finder: TableFinder = field(default_factory=TableFinder)

    def make_locator(self, listing: Listing) -> TableLocator:
        """Probe for the tables in and above `listing`."""
        return TableLocator(listing, self._finder.find_tables(listing))

    def _get_snapshot(self, listing: Listing, root: str) -> Snapshot:
        url = os.path.realpath(root) if is_local(listing.fs) else listing.get_url(root)
        if url not in self.snapshots:
            self.snapshots[url] = read_snapshot(url, redact_credentials(listing.get_url(root)))
        return self.snapshots[url]

    def resolve(
        self, locator: TableLocator, encoding: str, has_sibling_inputs: bool
    ) -> tuple[Listing, list[Source]]:
        """Split a listing into what lies outside any table, and the selected snapshot files.

        Raise InputError for a table that is not Delta. A foreign file in a Delta table's directory
        moves to `excluded_paths`, unless it is the only input.
        """
        listing = locator.listing
        check_databricks_commits(listing)
        plain_files = []
        excluded_paths = [path for path in listing.excluded_paths if not locator.locate(path)]
        selected: dict[str, dict[str, Entry]] = {}
        for entry in listing.files:
            log_format = locator.get_kind(entry.path)
            if log_format and log_format is not DELTA:
                raise log_format.make_error(redact_credentials(listing.get_url(entry.path)))
            if not (location := locator.locate(entry.path)):
                plain_files.append(entry)
                continue
            root, relative_path = location
            entries = selected.setdefault(root, {})
            if relative_path in self._get_snapshot(listing, root).files:
                entries[relative_path] = entry
            elif listing.is_file and not has_sibling_inputs and not _is_delta_file(relative_path):
                plain_files.append(entry)
            elif listing.is_file or not _is_delta_file(relative_path):
                excluded_paths.append(entry.path)
        self._add_unlisted_files(locator, selected)
        sources = [
            source
            for root, entries in selected.items()
            for source in self._make_sources(listing, root, entries, encoding)
        ]
        return replace(listing, files=plain_files, excluded_paths=excluded_paths), sources

    def _add_unlisted_files(
        self, locator: TableLocator, selected: dict[str, dict[str, Entry]]
    ) -> None:
        """Add the snapshot files that the listing lacks to `selected`, by root and then path."""
        listing = locator.listing
        for root, log_format in locator.kind_by_root.items():
            if log_format is DELTA and not listing.is_file and _overlaps_table(listing, root):
                entries = selected.setdefault(root, {})
                snapshot = self._get_snapshot(listing, root)
                for relative_path in _select_paths(listing, root, snapshot):
                    if relative_path not in entries:
                        entries[relative_path] = _stat_data_file(listing, root, relative_path)

    def _make_sources(
        self, listing: Listing, root: str, entries: Mapping[str, Entry], encoding: str
    ) -> list[Source]:
        snapshot = self._get_snapshot(listing, root)
        paths = sorted(entries, key=get_natural_sort_key)
        selection = replace(listing, files=[entries[path] for path in paths])
        return [
            snapshot.describe_source(replace(source, root=root), path)
            for source, path in zip(make_sources(selection, encoding, False), paths, strict=True)
        ]


def _overlaps_table(listing: Listing, table_root: str) -> bool:
    """Return whether the input is a part of the table, or selects its whole directory."""
    input_prefix = listing.root.rstrip("/") + "/"
    if input_prefix.startswith(f"{table_root}/"):
        return True
    return table_root.startswith(input_prefix) and listing.selects(table_root[len(input_prefix) :])


def _select_paths(listing: Listing, table_root: str, snapshot: Snapshot) -> Iterator[str]:
    """Yield the snapshot's paths that the input selects, even those that its listing lacks.

    The listing lacks files that are hidden, lost, or committed after it was made.
    """
    input_prefix = listing.root.rstrip("/") + "/"
    relative_prefix = input_prefix[len(table_root) + 1 :]
    paths = snapshot.sorted_paths
    for index in range(bisect_left(paths, relative_prefix), len(paths)):
        if not paths[index].startswith(relative_prefix):
            return
        if listing.selects(f"{table_root}/{paths[index]}"[len(input_prefix) :]):
            yield paths[index]


def _stat_data_file(listing: Listing, table_root: str, relative_path: str) -> Entry:
    path = f"{table_root}/{relative_path}"
    url = listing.get_url(path)
    try:
        return stat_path(listing.fs, path, url)
    except FileNotFoundError:
        raise InputError(
            f"{redact_credentials(url)} is in the current snapshot of its Delta table, but does "
            "not exist. Restore the file, or drop it from the log with "
            "deltalake.DeltaTable(path).repair()."
        ) from None
