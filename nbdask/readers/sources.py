"""Input files (`Source`), the interface of their formats, and the expansion of input paths."""

import os
import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Any, ClassVar

import pyarrow as pa

from nbdask.block import ContentDigest
from nbdask.errors import InputError
from nbdask.filesystem.files import GuardedFile
from nbdask.filesystem.listing import Entry, Listing, list_files, stat_path
from nbdask.filesystem.paths import is_http_url, is_local, redact_credentials
from nbdask.readers.file_names import is_hidden
from nbdask.readers.planning import Plan, Planner, ReaderConfig

_COMPRESSIONS = {
    "gz": "gzip",
    "gzip": "gzip",
    "bz2": "bz2",
    "zst": "zstd",
    "zstd": "zstd",
    "xz": "xz",
}


@lru_cache
def _parse_extensions(extensions: str) -> tuple[str, str | None]:
    """Split a file's `extensions` into those of its format, with dots, and its compression."""
    leading, _, last = re.sub(r"\.tgz$", ".tar.gz", f".{extensions.lower()}").rpartition(".")
    return (leading, _COMPRESSIONS[last]) if last in _COMPRESSIONS else (f"{leading}.{last}", None)


@dataclass(frozen=True)
class Format(ABC):
    """An input file format. `nbdask.readers.registry.FORMATS` lists them."""

    #: With their dots, in lower case.
    extensions: tuple[str, ...] = ()

    #: Whether its features are numbers, and not the columns of a table.
    word_ids: ClassVar[bool]
    #: Whether the file is text, which may be compressed, be in another encoding, and grow.
    is_text: ClassVar[bool]

    @abstractmethod
    def plan(self, files: Files, reader_config: ReaderConfig, planner: Planner) -> Plan:
        """Divide `files`, of which the first has this format, into partitions."""

    def matches_head(self, head: bytes) -> bool:
        """Return whether a file that starts with `head` has this format, and is not delimited."""
        return False

    def arrange_files(self, files: Files) -> Files:
        """Return `files` with the selection and fields that depend on the whole set of files."""
        return files

    def get_header_size(self, source: Source, reader_config: ReaderConfig) -> int:
        """Return the number of bytes before the first record of a text file."""
        return 0

    def get_partition_key(self, source: Source, reader_config: ReaderConfig) -> str:
        """Return what the file's path contributes to its training rows, or "" if nothing."""
        return ""


@dataclass(frozen=True)
class Source:
    """An input file, as it was when the job began."""

    fs: Any
    path: str
    #: As the user would write it, with any secrets.
    url: str
    #: The URL with links resolved, which is equal for all names of a file.
    canonical_url: str
    size: int
    #: Changes whenever the file does. Empty if the storage gives no such thing.
    version_tag: str
    #: The directory or file that was named, or the directory in which a glob starts.
    root: str
    encoding: str = "utf-8"
    #: None for a file that holds no records, such as a list of words.
    format: Format | None = None
    #: Its index among the inputs.
    index: int = 0
    #: For a scratch copy, the name of the original and, if that was compressed, what it held.
    alias: str = ""
    content: ContentDigest | None = None
    #: How many bytes at the start of its text a model has already counted.
    counted_byte_count: int = 0
    #: Its path inside an archive, or below the directory that holds the classes.
    inner_path: str = ""
    #: The file that has a label for each of its lines.
    labels: Source | None = None
    #: Whether the user named it or its archive, and not a directory or a glob.
    is_named: bool = False
    #: On disk, the same under all names of one file.
    inode: tuple[int, int] | None = None
    #: Whether its path leads through a symbolic link.
    is_link: bool = False
    #: Partition column values from a table's commit log, with None for null. If this is None
    #: itself, any `key=value` directories in the path give the values.
    partition_values: tuple[tuple[str, str | None], ...] | None = None
    #: For a data file of a Delta table, the table's id, a slash, and the file's path in the table.
    delta_file_id: str = ""
    #: For such a file, the table's current columns without its partition columns.
    table_schema: pa.Schema | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return self.alias or redact_credentials(self.url)

    def copy_at(self, index: int, inner_path: str | None = None) -> Source:
        """Return a copy with `index` and any `inner_path`, far faster than `replace` does."""
        copy = object.__new__(type(self))
        fields = vars(copy)
        fields.update(vars(self), index=index)
        if inner_path is not None:
            fields["inner_path"] = inner_path
            fields.pop("_extensions_and_compression", None)
        return copy

    @property
    def is_local(self) -> bool:
        return is_local(self.fs)

    @cached_property
    def _extensions_and_compression(self) -> tuple[str, str | None]:
        file_name = (self.inner_path or redact_credentials(self.path)).rpartition("/")[2]
        return _parse_extensions(file_name.partition(".")[2])

    @property
    def extensions(self) -> str:
        """All that follows the first dot of its name, but for the extension of a compression."""
        return self._extensions_and_compression[0]

    @property
    def file_suffix(self) -> str:
        """The extension of its format, if it has one, and that of any compression."""
        extension = self.extensions.rpartition(".")[2]
        suffix = f".{extension}" if extension.isalnum() and not extension.isdigit() else ""
        for compression_extension, compression in _COMPRESSIONS.items():
            if compression == self.compression:
                return f"{suffix}.{compression_extension}"
        return suffix

    @property
    def is_text(self) -> bool:
        return not self.format or self.format.is_text

    @property
    def compression(self) -> str | None:
        return self._extensions_and_compression[1]

    @property
    def estimated_uncompressed_size(self) -> int:
        """About how many bytes the file has once decompressed."""
        return self.size * (3 if self.compression else 1 if self.is_text else 2)

    @property
    def is_streamed(self) -> bool:
        """Whether the file can only be read from its start."""
        is_plain = not self.compression and self.encoding == "utf-8" and not self.counted_byte_count
        return self.is_text and not is_plain

    def open(self, read_ahead: bool = False) -> GuardedFile:
        """Open the stored bytes. `read_ahead` buffers them, for sequential reads."""
        if self.is_local:
            return GuardedFile(self.url, partial(open, self.path, "rb", -1 if read_ahead else 0))
        cache_options = {} if read_ahead else {"cache_type": "none"}
        return GuardedFile(self.url, partial(self.fs.open, self.path, **cache_options))

    def stat(self) -> Entry:
        """Return the current size and version of the file."""
        return stat_path(self.fs, self.path, self.url)

    def check_unchanged(self) -> None:
        """Raise InputError if the file was modified or removed since the job began."""
        try:
            entry = self.stat()
        except FileNotFoundError:
            raise InputError(f"{self} was removed during the run. Run again.") from None
        if (entry.size, entry.version_tag) != (self.size, self.version_tag):
            raise InputError(f"{self} changed during the run. Run again once it is complete.")


@dataclass(frozen=True)
class Files:
    """Input files, each with its format, and any files that hold their labels."""

    data: list[Source]
    labels: list[Source]

    @property
    def all(self) -> list[Source]:
        return self.data + self.labels

    @property
    def format(self) -> Format:
        """The format of the first file. All files agree with it in `word_ids`."""
        assert self.data[0].format
        return self.data[0].format

    @property
    def size(self) -> int:
        """About how many bytes the data has once decompressed."""
        return sum(source.estimated_uncompressed_size for source in self.data)

    def __str__(self) -> str:
        other_count = len(self.data) - 1
        return f"{self.data[0]} and {other_count} more" if other_count else str(self.data[0])


def _get_canonical_urls(listing: Listing, urls: list[str]) -> list[str]:
    """Return the `Source.canonical_url` of each file of `listing`, whose URLs are `urls`."""
    if is_http_url(urls[0]):
        return urls
    if not is_local(listing.fs):
        # A file system may have several names, as s3 and s3a.
        protocol = listing.fs.unstrip_protocol("").partition("://")[0]
        return [re.sub(r"^\w+(?=://)", protocol, url) for url in urls]
    root = os.path.realpath(listing.root).rstrip("/")
    return [
        os.path.realpath(entry.path)
        if entry.is_link
        else root + entry.path[len(listing.root.rstrip("/")) :]
        for entry in listing.files
    ]


def get_partition_root(directory: str) -> str:
    """Return the nearest of `directory` and its ancestors that is not named `key=value`."""
    while "=" in posixpath.basename(directory):
        directory = posixpath.dirname(directory)
    return directory


def make_sources(listing: Listing, encoding: str, has_sibling_inputs: bool) -> list[Source]:
    """Return a source for each file of `listing`, empty files included."""
    if not listing.files:
        return []
    urls = [listing.get_url(entry.path) for entry in listing.files]
    is_named = listing.is_file
    root = listing.root
    if has_sibling_inputs:
        # As when a shell expands table/*, the inputs are parts of one table.
        root = get_partition_root(posixpath.dirname(root) if is_named else root)
    return [
        Source(
            listing.fs,
            entry.path,
            url,
            canonical_url,
            entry.size or 0,
            entry.version_tag,
            root,
            encoding,
            is_named=is_named,
            inode=entry.inode,
            is_link=entry.is_link,
        )
        for entry, url, canonical_url in zip(
            listing.files, urls, _get_canonical_urls(listing, urls), strict=True
        )
    ]


def drop_duplicate_links(sources: Iterable[Source], per_directory: bool = False) -> list[Source]:
    """Keep one name of each file: the first that is no symbolic link, or else the first.

    With `per_directory`, names in differently named directories are distinct files.
    """
    unique: dict[object, Source] = {}
    for source in sources:
        # Some file systems give different files one inode, so the version tag must agree as well.
        identity: object = (
            (source.inode, source.version_tag) if source.inode else source.canonical_url
        )
        if per_directory:
            identity = (identity, *source.path.rsplit("/", 2)[-2:-1])
        if identity in unique and unique[identity].is_link and not source.is_link:
            del unique[identity]
        unique.setdefault(identity, source)
    return list(unique.values())


def find_sources(inputs: Sequence[str], encoding: str = "utf-8") -> list[Source]:
    """Return the non-empty, non-hidden files of auxiliary inputs, such as word lists or scratch.

    A job's data goes through `nbdask.pipeline.discovery`, which also honours commit logs.
    """
    sources = []
    for input_url in inputs:
        listing = list_files(input_url, is_hidden)
        listing.check_not_empty()
        sources += make_sources(listing, encoding, len(inputs) > 1)
    return renumber_sources(source for source in drop_duplicate_links(sources) if source.size)


def renumber_sources(sources: Iterable[Source]) -> list[Source]:
    """Return `sources` with consecutive indices from 0."""
    return [source.copy_at(index) for index, source in enumerate(sources)]
