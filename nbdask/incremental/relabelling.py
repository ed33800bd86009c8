"""Find the counted documents that were moved to the directory of another class."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from nbdask.incremental.file_records import hash_canonical_url, hash_stored_bytes
from nbdask.incremental.locations import LocationChecker
from nbdask.model.manifest import Manifest, TrainingFileRecord
from nbdask.pipeline.context import Job
from nbdask.readers.class_directories import get_class_name
from nbdask.readers.sources import Source


def _is_in_other_tree(file: TrainingFileRecord, source: Source) -> bool:
    """Return whether `source` has the counted document's name in a copy of its directory tree."""
    old_parts = file.location.rsplit("/", 2)
    new_parts = str(source).rsplit("/", 2)
    return old_parts[-1] == new_parts[-1] and old_parts[0] != new_parts[0]


def _discard_matches_by_url(
    sources: Sequence[Source], records: dict[int, TrainingFileRecord]
) -> tuple[list[Source], dict[int, TrainingFileRecord]]:
    """Return the sources and the records that have no counterpart with their URL and class."""
    index_by_location = {
        (url_hash, record.partition_key): index
        for index, record in records.items()
        for url_hash in record.url_hashes
    }
    new_sources = []
    unmatched = dict(records)
    for source in sources:
        index = index_by_location.get((hash_canonical_url(source), get_class_name(source)))
        if index is None:
            new_sources.append(source)
        else:
            unmatched.pop(index, None)
    return new_sources, unmatched


def _discard_renames(
    job: Job, sources: Sequence[Source], records: dict[int, TrainingFileRecord]
) -> tuple[list[Source], dict[str, list[int]]]:
    """Pair off the documents that were only renamed within their class.

    Returns the other sources, and for each of their digests the indices of the unpaired records.
    """
    by_content: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, record in records.items():
        by_content[record.digest][record.partition_key].append(index)
    moved_sources = []
    for source in sources:
        if same_class := by_content[job.digests[source.canonical_url]].get(get_class_name(source)):
            same_class.pop()
        else:
            moved_sources.append(source)
    digests = {job.digests[source.canonical_url] for source in moved_sources}
    return moved_sources, {
        digest: list(chain.from_iterable(by_content[digest].values())) for digest in digests
    }


def find_relabelled(job: Job, sources: Sequence[Source], manifest: Manifest) -> dict[int, Source]:
    """Return a source with the old class for each moved document, by index in `manifest.counted`.

    A document has moved if its text appears under a new class and is gone from the old one.
    """
    batch_ids = {batch.id for batch in manifest.batches if batch.options.get("format") == "folders"}
    documents = {
        index: file for index, file in enumerate(manifest.counted) if file.update_id in batch_ids
    }
    hash_stored_bytes(job, sources)
    new_sources, unmatched = _discard_matches_by_url(sources, documents)
    if not unmatched:
        return {}
    moved_sources, indices_by_digest = _discard_renames(job, new_sources, unmatched)

    locations = LocationChecker(sources)
    absent: dict[str, list[int]] = defaultdict(list)
    present: dict[tuple[str, str], int] = {}
    for digest, indices in indices_by_digest.items():
        for index in indices:
            if locations.exists(unmatched[index]):
                present[digest, posixpath.basename(unmatched[index].location)] = index
            else:
                absent[digest].append(index)
    relabelled = {}
    for source in moved_sources:
        digest = job.digests[source.canonical_url]
        name = posixpath.basename(source.inner_path)
        key = digest, name
        if absent[digest]:
            index = absent[digest].pop()
        elif key in present and _is_in_other_tree(unmatched[present[key]], source):
            index = present.pop(key)
        else:
            continue
        relabelled[index] = replace(source, inner_path=f"{unmatched[index].partition_key}/{name}")
    return relabelled
