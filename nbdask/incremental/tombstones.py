"""Keep the files that were removed from a model out of its later updates."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from nbdask.incremental.file_records import (
    hash_canonical_url,
    hash_file_prefixes,
    hash_partition_key,
    hash_stored_bytes,
)
from nbdask.incremental.removal import RemovalPlan
from nbdask.model.manifest import Manifest, TrainingFileRecord
from nbdask.name_lists import format_names
from nbdask.pipeline.context import Job
from nbdask.readers.class_directories import ClassDirectories, get_class_name
from nbdask.readers.sources import Files, Source, renumber_sources
from nbdask.runtime.dataset import Dataset


def _find_removed_documents(
    job: Job,
    sources: Sequence[Source],
    tombstones: Sequence[TrainingFileRecord],
    counted: Sequence[TrainingFileRecord],
) -> set[int]:
    """Return the positions of the removed documents. Under another class, a text is new."""
    removed_keys = {file.partition_key_hash for file in tombstones}
    removed_url_hashes = {
        (file.digest, url_hash) for file in tombstones for url_hash in file.url_hashes
    }
    # Format 2 did not record the class of a removed document.
    classless_digests = {file.digest for file in tombstones if not file.partition_key_hash}
    counted_url_hashes = {url_hash for file in counted for url_hash in file.url_hashes}
    duplicate_counts = Counter((file.digest, file.partition_key) for file in counted)
    class_names = {file.partition_key for file in counted}

    def was_in_other_class(source: Source, digest: str) -> bool:
        root_url = source.canonical_url.removesuffix(source.inner_path)
        name = source.inner_path.rpartition("/")[2]
        return any(
            (
                digest,
                hash_canonical_url(replace(source, canonical_url=f"{root_url}{class_name}/{name}")),
            )
            in removed_url_hashes
            for class_name in class_names - {get_class_name(source)}
        )

    positions = set()
    for source in sorted(
        sources, key=lambda source: hash_canonical_url(source) not in counted_url_hashes
    ):
        digest = job.digests[source.canonical_url]
        key = digest, get_class_name(source)
        is_at_removed_path = (digest, hash_canonical_url(source)) in removed_url_hashes
        if hash_partition_key(*key) in removed_keys or (
            digest in classless_digests
            and (is_at_removed_path or not was_in_other_class(source, digest))
        ):
            # Equal documents that stayed in the model stay in the input.
            if duplicate_counts[key] and not is_at_removed_path:
                duplicate_counts[key] -= 1
            else:
                positions.add(source.index)
    return positions


class _TombstoneIndex:
    """Looks up the tombstones of an input table by its content, labels and partition."""

    def __init__(
        self, job: Job, dataset: Dataset, tombstones: Sequence[TrainingFileRecord]
    ) -> None:
        files = dataset.files
        self._reader_config = dataset.reader_config
        self._label_digests = [job.digests[source.canonical_url] for source in files.labels]
        is_paired = len(files.labels) == len(files.data)
        #: None if each data file has its own label file.
        self._shared_labels = None if is_paired else "".join(self._label_digests)
        self._by_content: dict[tuple[str, str], list[TrainingFileRecord]] = defaultdict(list)
        for file in tombstones:
            for digest in file.digests:
                self._by_content[digest, file.label_digests].append(file)

    def find_tombstones(self, source: Source, digest: str) -> list[TrainingFileRecord]:
        """Return the tombstones with `digest`, which is that of `source` or of a prefix of it."""
        labels = self._shared_labels
        if labels is None:
            labels = self._label_digests[source.index]
        if (digest, labels) not in self._by_content:
            return []
        # In another partition, such as label=b, the same bytes are other rows.
        key = source.format.get_partition_key(source, self._reader_config) if source.format else ""
        return [
            file
            for file in self._by_content[digest, labels]
            if hash_canonical_url(source) in file.url_hashes
            or file.partition_key_hash
            in ("", hash_partition_key(file.digest, ""), hash_partition_key(file.digest, key))
        ]


def _find_removed_tables(
    job: Job,
    sources: Sequence[Source],
    dataset: Dataset,
    tombstones: Sequence[TrainingFileRecord],
    counted: Sequence[TrainingFileRecord],
) -> set[int]:
    """Return the positions of the `sources` that are removed files, also if moved or grown."""
    find_tombstones = _TombstoneIndex(job, dataset, tombstones).find_tombstones
    counted_digests = {digest for file in counted for digest in file.digests}
    removed_delta_files = {file.delta_file_id for file in tombstones}
    removed_url_hashes = {url_hash for file in tombstones for url_hash in file.url_hashes}
    removed_url_hashes -= {url_hash for file in counted for url_hash in file.url_hashes}
    input_url_hashes = set(map(hash_canonical_url, dataset.files.data))

    positions = set()
    unknown_sources = []
    for source in sources:
        digest = job.digests[source.canonical_url]
        matches = find_tombstones(source, digest)
        if source.delta_file_id:
            # A later commit can add the same bytes again, as new rows.
            if hash_partition_key(source.delta_file_id, "") in removed_delta_files or any(
                hash_canonical_url(source) in file.url_hashes for file in matches
            ):
                positions.add(source.index)
        elif matches and (
            digest not in counted_digests or hash_canonical_url(source) in removed_url_hashes
        ):
            positions.add(source.index)
        elif digest not in counted_digests:
            unknown_sources.append(source)
    prefixes = hash_file_prefixes(job, unknown_sources, (file.content_size for file in tombstones))
    for source, contents in zip(unknown_sources, prefixes, strict=True):
        # While a removed file is still in place, a longer file merely starts like it.
        if any(
            content == job.contents.get(source.canonical_url)
            or hash_canonical_url(source) in file.url_hashes
            or input_url_hashes.isdisjoint(file.url_hashes)
            for content in contents
            for file in find_tombstones(source, content.digest)
        ):
            positions.add(source.index)
    return positions


def exclude_removed_files(
    job: Job,
    dataset: Dataset,
    manifest: Manifest,
    removals: RemovalPlan,
    to_remove: Sequence[Source],
) -> Files:
    """Return the files of `dataset` without those that were removed, which count as skipped.

    A file that the user names is added again, unless it is also in `to_remove`.
    """
    files = dataset.files
    tombstones = [*manifest.removed, *removals.tombstones]
    if not tombstones:
        return files
    hash_stored_bytes(job, files.all)
    leaving_url_hashes = {source.canonical_url for source in to_remove}
    candidates = [
        source
        for source in files.data
        if not source.is_named or source.canonical_url in leaving_url_hashes
    ]
    if isinstance(files.format, ClassDirectories):
        positions = _find_removed_documents(job, candidates, tombstones, removals.remaining_files)
    else:
        positions = _find_removed_tables(
            job, candidates, dataset, tombstones, removals.remaining_files
        )
    skipped = [files.data[position] for position in sorted(positions)]
    job.skipped_files.update(map(str, skipped))
    if names := [
        str(source) for source in skipped if source.canonical_url not in leaving_url_hashes
    ]:
        logging.getLogger("nbdask").warning(
            "Skipped, as removed from the model earlier: %s. To add a file again, give its path.",
            format_names(names),
        )
    kept = [source for source in files.data if source.index not in positions]
    labels = files.labels
    if len(labels) == len(files.data):
        labels = [labels[source.index] for source in kept]
    return Files(renumber_sources(kept), renumber_sources(labels) if kept else [])
