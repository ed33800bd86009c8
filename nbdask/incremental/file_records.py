"""Digests and records by which a model recognises its training files."""

import hashlib
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial

from nbdask.block import ContentDigest
from nbdask.filesystem.paths import redact_credentials
from nbdask.model.manifest import TrainingFileRecord
from nbdask.readers.chunks import find_matching_prefixes, hash_prefixes
from nbdask.readers.digests import compute_digests
from nbdask.readers.sources import Source
from nbdask.runtime.dataset import Dataset
from nbdask.runtime.workspace import Workspace


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:32]


def hash_canonical_url(source: Source) -> str:
    """Return the hash that stands for the file's URL in `TrainingFileRecord.url_hashes`."""
    return _hash_text(source.canonical_url)


def hash_partition_key(digest: str, partition_key: str) -> str:
    """Return a key for a file's content and its class or partition, which reveals neither."""
    return _hash_text(f"{digest} {partition_key}")


def _hash_version(source: Source) -> str:
    """Return the file's key in `TrainingFileRecord.digests_by_version`."""
    return _hash_text(f"{source.canonical_url} {source.size} {source.version_tag}")


def recall_digests(
    workspace: Workspace, sources: Iterable[Source], records: Iterable[TrainingFileRecord]
) -> None:
    """Copy the recorded digests of unmodified `sources` to `workspace.digests`, to save hashing."""
    digests_by_version = {
        version: digest
        for record in records
        for version, digest in record.digests_by_version.items()
    }
    for source in sources:
        if digest := digests_by_version.get(_hash_version(source)):
            workspace.digests[source.canonical_url] = digest


def hash_stored_bytes(workspace: Workspace, sources: Iterable[Source]) -> None:
    """Add the missing digests of `sources`, without decompression, to `workspace.digests`."""
    unhashed = [source for source in sources if source.canonical_url not in workspace.digests]
    with workspace.measure_time("hashing"):
        digests = compute_digests(unhashed, workspace.engine.map_tasks)
    workspace.digests |= zip((source.canonical_url for source in unhashed), digests, strict=True)


def hash_file_prefixes(
    workspace: Workspace,
    sources: Sequence[Source],
    prefix_sizes: Iterable[int],
    unsized_digests: Collection[str] = (),
) -> list[set[ContentDigest]]:
    """Return, for each source, the digests of its prefixes of `prefix_sizes` bytes.

    A prefix that ends at a line end is also included if its digest is in `unsized_digests`.
    The digest of a compressed file's whole content is stored in `workspace.contents`.
    """
    hash_source = partial(_hash_source_prefixes, sorted(set(prefix_sizes) - {0}), unsized_digests)
    with workspace.measure_time("hashing"):
        results = workspace.engine.map_tasks(hash_source, sources, "Hashing")
    for source, prefixes in zip(sources, results, strict=True):
        if source.is_streamed:
            workspace.contents[source.canonical_url] = prefixes[-1]
    return list(map(set, results))


def _hash_source_prefixes(
    sizes: list[int], unsized_digests: Collection[str], source: Source
) -> list[ContentDigest]:
    """Hash one source's prefixes. For a compressed file, the last is its whole content."""
    if not source.is_text or not (sizes or unsized_digests or source.is_streamed):
        return []
    matches = find_matching_prefixes(unsized_digests, source) if unsized_digests else []
    if source.is_streamed:
        return matches + hash_prefixes(sizes, True, source)
    return matches + hash_prefixes(sizes[: bisect_left(sizes, source.size)], False, source)


def describe_files(workspace: Workspace, dataset: Dataset) -> Iterator[TrainingFileRecord]:
    """Yield a record for each data file of `dataset`, with the digests of its label files."""
    files = dataset.files
    hash_stored_bytes(workspace, files.all)
    unread_sources = [
        source
        for source in files.all
        if source.is_streamed and source.canonical_url not in workspace.contents
    ]
    hash_file_prefixes(workspace, unread_sources, ())

    def get_digest(source: Source) -> str:
        return workspace.digests[source.canonical_url]

    def get_content(source: Source) -> ContentDigest:
        stored_content = ContentDigest(get_digest(source), source.size)
        return workspace.contents.get(source.canonical_url, stored_content)

    for index, source in enumerate(files.data):
        labels = [files.labels[index]] if len(files.labels) == len(files.data) else files.labels
        partition_key = ""
        if source.format:
            partition_key = source.format.get_partition_key(source, dataset.reader_config)
        yield TrainingFileRecord(
            name=str(source),
            url_hashes=(hash_canonical_url(source),),
            partition_key=partition_key,
            digest=get_digest(source),
            label_digests="".join(map(get_digest, labels)),
            content_digest=get_content(source).digest,
            content_size=get_content(source).size,
            label_content_digests="".join(get_content(file).digest for file in labels),
            label_urls=tuple(redact_credentials(file.canonical_url) for file in labels),
            digests_by_version={
                _hash_version(file): get_digest(file)
                for file in (source, *labels)
                if file.version_tag
            },
            delta_file_id=source.delta_file_id,
            partition_values=source.partition_values,
        )
