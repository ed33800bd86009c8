"""Compare an update's input with the counted files: which are known, have grown, or are new."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from nbdask.block import ContentDigest
from nbdask.errors import InputError
from nbdask.incremental.file_matcher import FileMatcher
from nbdask.incremental.file_records import (
    describe_files,
    hash_canonical_url,
    hash_file_prefixes,
    hash_stored_bytes,
)
from nbdask.model.manifest import TrainingFileRecord
from nbdask.readers.class_directories import ClassDirectories
from nbdask.readers.sources import Files, Source, renumber_sources
from nbdask.runtime.dataset import Dataset
from nbdask.runtime.workspace import Workspace


@dataclass(frozen=True)
class Additions:
    """The input files, or parts of files, that a model has not counted."""

    files: Files
    #: A record for each of `files.data`.
    described: list[TrainingFileRecord]
    #: The counted files, updated with what this input shows of them.
    known: list[TrainingFileRecord]
    #: The indices in `known` of the files of which the input has no copy or longer version.
    unmatched_indices: list[int]


def _add_format_1_sizes(
    counted: Sequence[TrainingFileRecord],
    dataset: Dataset,
    prefixes: Mapping[int, set[ContentDigest]],
) -> list[TrainingFileRecord]:
    """Fill in the sizes that format 1 lacks, and drop its files that held only a header."""
    format_1_digests = {file.digest for file in counted if not file.content_digest}
    if not format_1_digests:
        return list(counted)
    sizes = {}
    header_digests = set()
    for position, contents in prefixes.items():
        source = dataset.files.data[position]
        for prefix in contents:
            if prefix.digest in format_1_digests:
                sizes[prefix.digest] = prefix.size
                if source.format and prefix.size <= source.format.get_header_size(
                    source, dataset.reader_config
                ):
                    header_digests.add(prefix.digest)
    return [
        file.replace(content_size=sizes[file.digest]) if file.digest in sizes else file
        for file in counted
        if file.digest not in header_digests
    ]


def _hash_prefixes(
    workspace: Workspace, sources: Sequence[Source], counted: Sequence[TrainingFileRecord]
) -> dict[int, set[ContentDigest]]:
    """Hash the prefixes that may have been counted of each unknown source, keyed by its index."""
    by_digest = {digest: file for file in counted for digest in file.digests}
    unknown_sources = []
    unchanged_url_hashes = set()
    for source in sources:
        if known := by_digest.get(workspace.digests[source.canonical_url]):
            if known.content_digest:
                workspace.contents[source.canonical_url] = ContentDigest(
                    known.content_digest, known.content_size
                )
            unchanged_url_hashes.add(hash_canonical_url(source))
        else:
            unknown_sources.append(source)
    # A file that is unchanged at its only address has not grown under another name.
    candidates = [
        file
        for file in counted
        if not file.url_hashes or not unchanged_url_hashes.issuperset(file.url_hashes)
    ]
    unsized = {
        file.digest for file in candidates if not file.content_size and not file.content_digest
    }
    prefixes = hash_file_prefixes(
        workspace, unknown_sources, (file.content_size for file in candidates), unsized
    )
    return dict(zip((source.index for source in unknown_sources), prefixes, strict=True))


def _select_labels(files: Files, positions: Sequence[int]) -> list[Source]:
    """Return the label files of the data files at `positions`."""
    if len(positions) == len(files.data) or not files.labels:
        return files.labels
    if positions and len(files.labels) != len(files.data):
        raise InputError(
            f"Only some of {files} are new, but they share labels. Give those with their own."
        )
    return renumber_sources(files.labels[position] for position in positions)


def find_additions(
    workspace: Workspace, dataset: Dataset, counted: Sequence[TrainingFileRecord]
) -> Additions:
    """Return the files of `data` that are new or have grown; refuse any other change."""
    files = dataset.files
    hash_stored_bytes(workspace, files.all)
    prefixes = _hash_prefixes(workspace, files.data, counted)
    described = dict(enumerate(describe_files(workspace, dataset)))
    matcher = FileMatcher(_add_format_1_sizes(counted, dataset, prefixes), files.data)
    is_document = isinstance(files.format, ClassDirectories)
    # Matches by path come first, so that a copy cannot claim a file that is still in place.
    for match in (matcher.match_unchanged, matcher.match_copy):
        described = {
            position: file for position, file in described.items() if not match(file, is_document)
        }

    bases = {}
    for position, file in described.items():
        if (index := matcher.find_base_at_path(file, prefixes.get(position, set()))) is not None:
            bases[position] = index
            described[position] = matcher.extend(index, file)
    for position, file in described.items():
        if position not in bases:
            encoding = files.data[position].encoding
            index = matcher.find_renamed_base(file, prefixes.get(position, set()), encoding)
            if index is not None:
                bases[position] = index
                described[position] = matcher.extend(index, file)
    for file in described.values():
        matcher.check_path_is_free(file)

    known = matcher.versions
    sources = renumber_sources(
        replace(files.data[position], counted_byte_count=known[bases[position]].content_size)
        if position in bases
        else files.data[position]
        for position in described
    )
    return Additions(
        Files(sources, _select_labels(files, list(described))),
        list(described.values()),
        known,
        [index for index in range(len(known)) if index not in matcher.matched],
    )
