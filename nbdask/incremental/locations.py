"""Check whether a counted file is still where the model last saw it."""

import re
from collections.abc import Iterable
from contextlib import suppress

from nbdask.block import ContentDigest
from nbdask.errors import InputError, OptionError
from nbdask.filesystem.files import list_directory
from nbdask.filesystem.paths import is_http_url, is_url
from nbdask.model.manifest import TrainingFileRecord
from nbdask.readers.chunks import hash_prefixes
from nbdask.readers.sources import Source, find_sources

_ARCHIVE_MEMBER = re.compile(r"(?i)(.*?\.(zip|tgz|tar(\.\w+)?))/.+")


class LocationChecker:
    """Lists each directory at most once. A location that cannot be checked counts as absent."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self._source_by_name = {str(source): source for source in sources}
        self._input_archives = set(map(_get_archive, self._source_by_name))
        self._names_by_directory: dict[str, set[str]] = {}

    def is_in_input(self, file: TrainingFileRecord) -> bool:
        return file.location in self._source_by_name

    def exists(self, file: TrainingFileRecord) -> bool:
        """Return whether a file exists at the location, or an archive that is not being read."""
        if self.is_in_input(file):
            return True
        if self._is_listed(file.location):
            return True
        archive = _get_archive(file.location)
        return bool(archive) and archive not in self._input_archives and self._is_listed(archive)

    def has_counted_text(self, file: TrainingFileRecord, encoding: str) -> bool:
        """Return whether the text at the location still starts with all that was counted."""
        source = self._source_by_name.get(file.location)
        if not source and not self._is_listed(file.location):
            # An archive is not unpacked for this.
            return self.exists(file)
        with suppress(InputError, FileNotFoundError):
            expected = ContentDigest(file.content_digest or file.digest, file.content_size)
            sources = [source] if source else find_sources([file.location], encoding)
            return any(
                expected in hash_prefixes([file.content_size], False, current)
                for current in sources
            )
        return False

    def _is_listed(self, location: str) -> bool:
        directory, _, name = location.rpartition("/")
        return name in self.list_directory(directory or "/") if "/" in location else False

    def list_directory(self, directory: str) -> set[str]:
        """Return the names in `directory`, or none if it cannot be listed."""
        if is_http_url(directory) or not (is_url(directory) or directory.startswith("/")):
            return set()
        if directory not in self._names_by_directory:
            self._names_by_directory[directory] = set()
            with suppress(InputError, OptionError):
                self._names_by_directory[directory] = set(list_directory(directory))
        return self._names_by_directory[directory]


def _get_archive(location: str) -> str:
    match = _ARCHIVE_MEMBER.fullmatch(location)
    return match[1] if match else ""
