"""Detect tables whose commit log, and not their directory listing, says which files are data."""

import json
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from nbdask.errors import InputError
from nbdask.filesystem.bulk import map_requests_in_threads
from nbdask.filesystem.files import get_path_type, list_directory, read_bytes
from nbdask.filesystem.listing import Listing
from nbdask.filesystem.paths import is_http_url, is_local, redact_credentials

_UUID = "[0-9a-f-]{36}"


@dataclass(frozen=True)
class LogFormat:
    """A table format that has a commit log."""

    description: str
    #: An expression that loads the table's current rows, for the remedy in an error message.
    reader: str
    #: The directory in the table's root that holds the log. Empty if `file_pattern` suffices.
    log_directory: str
    #: Matches a file in `log_directory` or, if that is empty, a component of a data file's path.
    file_pattern: str = ""

    def make_error(self, name: object) -> InputError:
        """Return the error for the input `name`, which belongs to a table of this format."""
        return InputError(
            f"{name} is part of {self.description}, whose commit log nbdask does not read. Its "
            "files can hold deleted or uncommitted rows. Load the table, as with "
            f"{self.reader}, write the rows to Parquet in another directory, and give that."
        )


DELTA = LogFormat("a Delta table", "deltalake.DeltaTable(path).scan()", "_delta_log")
#: Delta is first, because a Delta table can carry Iceberg or Hudi metadata as well (UniForm).
_LOG_FORMATS = (
    DELTA,
    LogFormat(
        "an Iceberg table",
        "pyiceberg's table.scan().to_arrow()",
        "metadata",
        rf"(v\d+|\d+-{_UUID})(\.gz)?\.metadata\.json(\.gz)?",
    ),
    LogFormat("a Hudi table", 'spark.read.format("hudi").load(path)', ".hoodie"),
    LogFormat("a Spark streaming sink", "spark.read.load(path, format)", "_spark_metadata"),
    LogFormat("a Lance dataset", "lance.dataset(path).to_table()", "_versions", r"\d+\.manifest"),
    LogFormat(
        "a Paimon table",
        'spark.read.format("paimon").load(path)',
        "",
        rf"bucket-\d+/(data|changelog)-{_UUID}-\d+\.[\w.]+",
    ),
    LogFormat(
        "a Hive ACID table",
        "SELECT * in Hive",
        "",
        r"(base_\d{7}|(delete_)?delta_\d{7}_\d{7}(_\d{4})?)(_v\d+)?/[^/]+",
    ),
    LogFormat(
        "a DuckLake table", "SELECT * in DuckDB", "", rf"ducklake-{_UUID}(-delete)?\.parquet"
    ),
)
_DATABRICKS = LogFormat("a Databricks output", "spark.read.load(path, format) there", "")
_FORMAT_BY_LOG_DIRECTORY = {
    log_format.log_directory: log_format for log_format in _LOG_FORMATS if log_format.log_directory
}
LOG_DIRECTORIES = frozenset(_FORMAT_BY_LOG_DIRECTORY)


def _compile_path_regex(log_formats: Iterable[LogFormat]) -> re.Pattern[str]:
    """Return a regex for the end of a path, in which group `k<index>` identifies the format."""
    alternatives = []
    for log_format in log_formats:
        prefix = f"{re.escape(log_format.log_directory)}/" if log_format.log_directory else ""
        alternatives.append(
            f"(?P<k{_LOG_FORMATS.index(log_format)}>{prefix}{log_format.file_pattern or '.+'})"
        )
    return re.compile(f"/(?:{'|'.join(alternatives)})$")


_DATA_FILE_REGEX = _compile_path_regex(
    log_format for log_format in _LOG_FORMATS if not log_format.log_directory
)
_ANY_FILE_REGEX = _compile_path_regex(_LOG_FORMATS)


def _match_log_format(regex: re.Pattern[str], path: str) -> LogFormat | None:
    match = regex.search(f"/{path}")
    return _LOG_FORMATS[int(match.lastgroup[1:])] if match and match.lastgroup else None


def get_log_format_of_data_file(path: str) -> LogFormat | None:
    """Return the format of the tables whose data files have paths like this one, if any."""
    return _match_log_format(_DATA_FILE_REGEX, path)


def get_kind_of_member(inner_path: str) -> LogFormat | None:
    """Return the format of the table whose log or data includes this archive member, if any."""
    return _match_log_format(_ANY_FILE_REGEX, inner_path)


def _read_removed_paths(listing: Listing, markers: Mapping[str, set[str]]) -> set[str]:
    """Return the files that later commits removed. `markers` are file names by directory."""
    removed_paths: set[str] = set()
    for directory, names in markers.items():
        commit_names = [name for name in names if name.startswith("_committed_")]
        if len(commit_names) < 2:
            continue
        for name in commit_names:
            with suppress(ValueError, LookupError, TypeError):
                commit = json.loads(read_bytes(listing.get_url(f"{directory}/{name}")))
                removed_paths.update(f"{directory}/{removed}" for removed in commit["removed"])
    return removed_paths


def check_databricks_commits(listing: Listing) -> None:
    """Raise InputError for a file that Databricks' commit markers in its directory do not list.

    A write leaves `_started_<id>`, and then `_committed_<id>` with the files that it added and
    removed. Files that were removed or never committed stay until a vacuum.
    """
    markers: dict[str, set[str]] = defaultdict(set)
    for directory, _, name in (path.rpartition("/") for path in listing.excluded_paths):
        if re.fullmatch(r"_(started|committed)_\d+", name):
            markers[directory].add(name)
    if not markers:
        return
    removed_paths = _read_removed_paths(listing, markers)
    for entry in listing.files:
        directory, _, name = entry.path.rpartition("/")
        names = markers.get(directory, set())
        match = re.search(r"-tid-(\d+)-", name)
        is_uncommitted = (
            match and f"_started_{match[1]}" in names and f"_committed_{match[1]}" not in names
        )
        if is_uncommitted or entry.path in removed_paths:
            raise _DATABRICKS.make_error(redact_credentials(listing.get_url(entry.path)))


def iterate_ancestors(path: str) -> Iterator[str]:
    """Yield the directories above `path`, nearest first. The top of a file system is ``""``."""
    while path:
        path = path.rpartition("/")[0]
        yield path


def _is_log_directory(url: str, log_format: LogFormat) -> bool:
    # A user needs no permission above the input.
    with suppress(InputError):
        if get_path_type(url) == "directory":
            pattern = log_format.file_pattern
            return not pattern or any(re.fullmatch(pattern, name) for name in list_directory(url))
    return False


class TableFinder:
    """Finds the tables in and above a job's inputs, and probes each directory only once."""

    def __init__(self) -> None:
        self._is_log_by_url: dict[str, bool] = {}

    def find_tables(self, listing: Listing) -> dict[str, LogFormat]:
        """Return the format of each table that can contain files of `listing`, by its root path."""
        if is_http_url(listing.root):
            return {}
        candidates = set(listing.watched_paths)
        for directory in self._get_unlisted_ancestors(listing):
            candidates.update(posixpath.join(directory, name) for name in LOG_DIRECTORIES)
        url_by_path = {path: listing.get_url(path) for path in candidates}
        unprobed = [path for path, url in url_by_path.items() if url not in self._is_log_by_url]

        def probe(path: str) -> tuple[str, bool]:
            log_format = _FORMAT_BY_LOG_DIRECTORY[posixpath.basename(path)]
            return url_by_path[path], _is_log_directory(url_by_path[path], log_format)

        is_on_disk = is_local(listing.fs)
        self._is_log_by_url.update(
            map(probe, unprobed) if is_on_disk else map_requests_in_threads(probe, unprobed)
        )
        tables: dict[str, LogFormat] = {}
        for path, url in url_by_path.items():
            root, _, name = path.rpartition("/")
            if self._is_log_by_url[url] and tables.get(root) is not DELTA:
                tables[root] = _FORMAT_BY_LOG_DIRECTORY[name]
        return tables

    @staticmethod
    def _get_unlisted_ancestors(listing: Listing) -> set[str]:
        """Return the directories above the root, and above the target of each symbolic link."""
        paths = [listing.root]
        if is_local(listing.fs):
            paths.append(os.path.realpath(listing.root))
            paths += [os.path.realpath(entry.path) for entry in listing.files if entry.is_link]
        return {ancestor for path in paths for ancestor in iterate_ancestors(path) if ancestor}
