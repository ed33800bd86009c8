"""Match input files with counted files, as unchanged files, copies or longer versions.

Counted files are indexed by digest and by URL hash, so no step compares all pairs of files.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

from nbdask.block import ContentDigest
from nbdask.errors import InputError
from nbdask.incremental.locations import LocationChecker
from nbdask.model.manifest import TrainingFileRecord
from nbdask.readers.sources import Source

_CHANGED_FILE_HINT = (
    "and its old rows stay until you give --remove a copy of it as it was, with any labels. "
    "Otherwise put new rows in a new file, or fit again with --force."
)


def _get_path_keys(file: TrainingFileRecord) -> tuple[str, ...]:
    """Return the keys for a lookup by path. Format 1 recorded only the name."""
    return file.url_hashes or (str(file.name),)


def _check_not_held_out(known: TrainingFileRecord) -> None:
    if known.has_held_out_rows:
        raise InputError(
            f"The model counted {known.name} but for a held-out share, which cannot be added "
            "alone. To use all rows, fit again."
        )


def _has_same_labels(known: TrainingFileRecord, file: TrainingFileRecord) -> bool:
    known_digests = {known.label_digests, known.label_content_digests or known.label_digests}
    return not known_digests.isdisjoint((file.label_digests, file.label_content_digests))


class FileMatcher:
    """Assigns input files to counted files, which it refers to by their index in `versions`."""

    def __init__(self, counted: list[TrainingFileRecord], sources: Sequence[Source]) -> None:
        self.versions = counted
        #: The counted files that an input file is a copy or a longer version of.
        self.matched: set[int] = set()
        self._locations = LocationChecker(sources)
        self._by_digest: dict[str, list[int]] = defaultdict(list)
        self._by_path: dict[str, list[int]] = defaultdict(list)
        #: Maps the content digest of a file that has grown to the index of its next version.
        self._successors: dict[str, int] = {}
        for index, file in enumerate(counted):
            for digest in file.digests:
                self._by_digest[digest].append(index)
            for key in _get_path_keys(file):
                self._by_path[key].append(index)
            if file.base_content_digest:
                self._successors[file.base_content_digest] = index
        #: For `match_copy`: all equal counted files, and a stack of the unmatched ones.
        self._copies: dict[tuple[str, ...], tuple[list[int], list[int]]] = {}

    def _find_by_path(self, file: TrainingFileRecord) -> list[int]:
        keys = (*file.url_hashes, str(file.name))
        return [index for key in keys for index in self._by_path.get(key, ())]

    def _record_match(self, index: int, file: TrainingFileRecord) -> None:
        """Mark the counted file at `index` as matched, and record where `file` is."""
        known = self.versions[index]
        if not (known.shares_path_with(file) and known.content_digest):
            known = known.merge_copy(file)
        if known.url_hashes and known.location != file.name and not self._locations.exists(known):
            known = known.replace(moved_to=file.name if file.name != known.name else "")
        self.versions[index] = known
        self.matched.add(index)

    def _match_labels(self, indices: Iterable[int], file: TrainingFileRecord) -> int:
        """Return the first of these copies of `file` that was counted with the same labels."""
        for index in indices:
            _check_not_held_out(self.versions[index])
            if _has_same_labels(self.versions[index], file):
                return index
        raise InputError(
            f"The labels of {file.name} have changed since the model counted it, "
            f"{_CHANGED_FILE_HINT}"
        )

    def match_unchanged(self, file: TrainingFileRecord, is_document: bool) -> bool:
        """Return whether the model counted this content at this path."""
        indices = [
            index
            for index in self._find_by_path(file)
            if self.versions[index].digests & file.digests
            # Symbolic links in two class directories are two documents with one address.
            and (not is_document or self.versions[index].partition_key == file.partition_key)
        ]
        if indices:
            index = self._match_labels(indices, file)
            self._record_match(index, file)
            if file.delta_file_id:
                self.versions[index] = self.versions[index].replace(
                    delta_file_id=file.delta_file_id, partition_values=file.partition_values
                )
        return bool(indices)

    def match_copy(self, file: TrainingFileRecord, is_document: bool) -> bool:
        """Return whether `file` is a copy of a counted file with another path.

        Equal documents, and equal files of one Delta table, are distinct data.
        """
        table_id = file.delta_file_id.partition("/")[0]
        key = (file.content_digest, file.partition_key, table_id)
        if key not in self._copies:
            indices = sorted(
                {i for digest in file.digests for i in self._by_digest.get(digest, ())}
            )
            indices = [
                index
                for index in indices
                if self.versions[index].partition_key == file.partition_key
                # 0.2.0 recorded no partition for a text file, which then stored every column.
                or not (is_document or self.versions[index].partition_key)
                or not self.versions[index].url_hashes
            ]
            # Popped from the end, so files that have left their location come first.
            unmatched = sorted(
                indices, key=lambda index: self._locations.exists(self.versions[index])
            )[::-1]
            self._copies[key] = indices, unmatched
        indices, unmatched = self._copies[key]
        while unmatched and unmatched[-1] in self.matched:
            unmatched.pop()
        if is_document and not unmatched:
            return False
        if table_id:
            indices = [
                index
                for index in indices
                if self.versions[index].delta_file_id == file.delta_file_id
                or not self.versions[index].delta_file_id.startswith(f"{table_id}/")
            ]
            unmatched = []
        if indices:
            self._record_match(self._match_labels(chain(unmatched[-1:], indices), file), file)
        return bool(indices)

    def _find_prefixes(self, file: TrainingFileRecord, prefixes: set[ContentDigest]) -> list[int]:
        """Return the counted files that `file` starts with, longest first."""
        indices = [
            index
            for prefix in prefixes
            if prefix.digest != file.content_digest
            for index in self._by_digest.get(prefix.digest, ())
            if self.versions[index].content_size == prefix.size
        ]
        return sorted(
            indices, key=lambda i: (-self.versions[i].content_size, self.versions[i].has_grown, i)
        )

    def find_base_at_path(
        self, file: TrainingFileRecord, prefixes: set[ContentDigest]
    ) -> int | None:
        """Return the counted file at the same path that `file` continues, if any."""
        for index in self._find_by_path(file):
            known = self.versions[index]
            if (
                not known.has_grown
                and ContentDigest(known.content_digest or known.digest, known.content_size)
                in prefixes
            ):
                return index
        return None

    def find_renamed_base(
        self, file: TrainingFileRecord, prefixes: set[ContentDigest], encoding: str
    ) -> int | None:
        """Return the counted file that `file` continues under a new name, if any.

        A counted file that still exists was not renamed, so `file` merely starts like it.
        """
        for index in self._find_prefixes(file, prefixes):
            latest = index
            while self.versions[latest].has_grown and (
                successor := self._successors.get(self._get_content_digest(latest))
            ):
                latest = successor
            if latest in self.matched:
                continue
            if not self._locations.has_counted_text(self.versions[latest], encoding):
                if self.versions[index].has_grown:
                    raise InputError(
                        f"{file.name} starts like {self.versions[index].name}, but has changed "
                        f"since the model counted what followed there, {_CHANGED_FILE_HINT}"
                    )
                return index
        return None

    def _get_content_digest(self, index: int) -> str:
        return self.versions[index].content_digest or self.versions[index].digest

    def extend(self, index: int, file: TrainingFileRecord) -> TrainingFileRecord:
        """Record that `file` continues a counted file, and return the record of its new part."""
        base = self.versions[index]
        _check_not_held_out(base)
        if file.label_digests:
            raise InputError(
                f"{file.name} continues {base.name}, which the model has counted, but its labels "
                "are in another file. Put new documents in a new file, or fit again with --force."
            )
        self.versions[index] = base.replace(has_grown=True)
        self.matched.add(index)
        return file.replace(base_content_digest=self._get_content_digest(index))

    def check_path_is_free(self, file: TrainingFileRecord) -> None:
        """Refuse a new file at the path of a counted one, unless that grew under another name."""
        for index in self._find_by_path(file):
            known = self.versions[index]
            if not known.has_grown and known.content_digest != file.content_digest:
                raise InputError(
                    f"{file.name} has changed since the model counted it, {_CHANGED_FILE_HINT}"
                )
