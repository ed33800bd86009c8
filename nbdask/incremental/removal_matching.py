"""Match the files given to --remove with the records of the files that a model counted."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from urllib.parse import unquote

from nbdask.errors import InputError
from nbdask.filesystem.paths import canonicalize_url, redact_credentials
from nbdask.incremental.file_records import (
    hash_canonical_url,
    hash_file_prefixes,
    hash_stored_bytes,
)
from nbdask.model.manifest import Manifest, TrainingFileRecord
from nbdask.pipeline.context import Job
from nbdask.readers.sources import Source, find_sources

#: The length of each digest in the concatenation `TrainingFileRecord.label_digests`.
_DIGEST_LENGTH = 32


def split_label_digests(record: TrainingFileRecord) -> list[str]:
    """Return the digest of each label file that `record` was counted with."""
    digests = record.label_digests
    offsets = range(0, len(digests), _DIGEST_LENGTH)
    return [digests[offset : offset + _DIGEST_LENGTH] for offset in offsets]


def list_versions(records: Sequence[TrainingFileRecord], index: int) -> list[int]:
    """Return the indices of all records of a file that has grown, from the oldest to `index`."""
    base_digest = records[index].base_content_digest
    if not base_digest:
        return [index]
    candidates = [
        candidate
        for candidate, record in enumerate(records)
        if record.has_grown and base_digest in record.digests
    ]
    base_index = max(candidates, key=lambda other: records[other].shares_path_with(records[index]))
    return [*list_versions(records, base_index), index]


def _is_in_partition(source: Source, record: TrainingFileRecord) -> bool:
    """Return whether the path of `source` has the class or partition directories of `record`."""
    directories = source.inner_path.split("/") + source.path.split("/")
    return {*record.partition_key.split("/")} <= {"", *map(unquote, directories)}


def match_sources(
    job: Job, sources: Sequence[Source], manifest: Manifest
) -> tuple[dict[int, Source], list[Source]]:
    """Return the sources by their index in `manifest.counted`, and those that were never counted.

    Files with equal content are distinguished by path. Files that were removed earlier are ignored.
    """
    records = manifest.counted
    indices_by_digest = defaultdict(list)
    for index, record in enumerate(records):
        for digest in record.digests:
            indices_by_digest[digest].append(index)
    removed_digests = {digest for record in manifest.removed for digest in record.digests}
    removed_locations = {
        (record.digest, url_hash) for record in manifest.removed for url_hash in record.url_hashes
    }
    matches: dict[int, Source] = {}
    unknown_sources = []
    for source in sources:
        digest = job.digests[source.canonical_url]
        url_hash = hash_canonical_url(source)
        if source.compression and digest not in indices_by_digest and digest not in removed_digests:
            hash_file_prefixes(job, [source], ())
            digest = job.contents[source.canonical_url].digest
        unmatched = [index for index in indices_by_digest[digest] if index not in matches]
        same_url = [index for index in unmatched if url_hash in records[index].url_hashes]
        # A document's directory is its class, so an equal file elsewhere is another document.
        same_partition = [
            index
            for index in unmatched
            if records[index].delta_file_id or _is_in_partition(source, records[index])
        ]
        if same_url:
            matches[same_url[0]] = source
        elif same_partition and (digest, url_hash) not in removed_locations:
            matches[same_partition[0]] = source
        elif digest not in removed_digests:
            unknown_sources.append(source)
    return matches, unknown_sources


def find_label_files(
    job: Job, records: Sequence[TrainingFileRecord], sources: Sequence[Source]
) -> list[Source]:
    """Find the label files of `records` among `sources`, or else at their recorded URLs."""
    required = {digest: record for record in records for digest in split_label_digests(record)}
    source_by_digest = {job.digests[source.canonical_url]: source for source in sources}
    for digest, record in required.items():
        if digest in source_by_digest:
            continue
        for url in record.label_urls:
            with suppress(InputError):
                candidates = find_sources([url])
                hash_stored_bytes(job, candidates)
                source_by_digest |= {job.digests[file.canonical_url]: file for file in candidates}
    if missing := [record for digest, record in required.items() if digest not in source_by_digest]:
        raise InputError(
            f"The labels that {missing[0].name} was counted with are needed to take it out. "
            "Give that file of labels to --remove as well."
        )
    has_one_label_file_each = all(len(record.label_digests) == _DIGEST_LENGTH for record in records)
    if has_one_label_file_each and len({record.label_urls for record in records}) == len(records):
        return [source_by_digest[record.label_digests] for record in records]
    return [source_by_digest[digest] for digest in required]


def check_no_modified_files(
    job: Job,
    records: Sequence[TrainingFileRecord],
    matched_indices: Collection[int],
    retained: Sequence[Source],
) -> None:
    """Raise InputError if a counted file under a --remove path has no match.

    A file that was emptied or deleted gives nothing to subtract, so its rows would silently stay.
    """
    paths_to_remove = {redact_credentials(canonicalize_url(url)) for url in job.options.remove}
    if not paths_to_remove:
        return
    matched_names = {records[index].name for index in matched_indices}
    retained_url_hashes = set(map(hash_canonical_url, retained))
    for record in records:
        if not retained_url_hashes.isdisjoint(record.url_hashes):
            continue
        segments = record.name.split("/")
        prefixes = ("/".join(segments[: end + 1]) for end in range(len(segments)))
        is_requested = not paths_to_remove.isdisjoint(prefixes)
        if is_requested and record.name not in matched_names and not record.has_grown:
            raise InputError(
                f"{record.name} is not as the model counted it, so nothing was changed. If it has "
                "grown, add its new rows first. Otherwise give --remove a copy of it as it was."
            )
