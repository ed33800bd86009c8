"""Recognition of the JSON tables and workbooks that 0.2.0 counted from a copy with other bytes."""

import io
from collections.abc import Collection, Sequence
from dataclasses import replace

from nbdask.block import ContentDigest
from nbdask.errors import InputError
from nbdask.model.manifest import TrainingFileRecord
from nbdask.pipeline.context import Job
from nbdask.readers.chunks import hash_prefixes
from nbdask.readers.containers.conversion import unpack_archives
from nbdask.readers.containers.scratch_copies import ScratchWriter
from nbdask.readers.containers.unpacking import get_last_extension
from nbdask.readers.digests import ContentHasher, compute_digests
from nbdask.readers.json.legacy_tables import convert_legacy_table
from nbdask.readers.sources import Source
from nbdask.readers.workbooks.legacy import restore_legacy_copies
from nbdask.readers.workbooks.reader import Workbook


def _starts_with_known_content(data: bytes, known_contents: Collection[ContentDigest]) -> bool:
    """Return whether `data` is a counted file, or one that has grown since."""
    hasher = ContentHasher()
    view = memoryview(data)
    sizes = sorted({content.size for content in known_contents if 0 < content.size <= len(data)})
    return any(
        hasher.update(view[hasher.size : size]).get_digest() in known_contents for size in sizes
    )


def _get_container_url(copy: Source) -> str:
    return copy.canonical_url.rpartition("!/")[0]


def _restore_legacy_json_copies(
    job: Job, sources: Sequence[Source], known: Collection[TrainingFileRecord]
) -> list[Source]:
    """Replace the copy of each JSON table by 0.2.0's copy, if only that is among `known`.

    The table is then neither counted twice nor subtracted with other labels than it added.
    This must run before any digest of `sources` is stored in `job`.
    """

    def create_scratch_directory() -> str:
        return job.create_scratch_store().url

    known_contents = {
        ContentDigest(file.content_digest or file.digest, file.content_size) for file in known
    }
    copies = [source for source in sources if ".json" in _get_container_url(source).lower()]
    copy_digests = compute_digests(copies, job.engine.map_tasks) if copies else []
    unknown_copies = {
        _get_container_url(copy): copy
        for copy, digest in zip(copies, copy_digests, strict=True)
        if ContentDigest(digest, copy.size) not in known_contents
    }
    input_urls = {url.partition("!/")[0] for url in unknown_copies}
    inputs = {
        source.canonical_url: source for source in job.sources if source.canonical_url in input_urls
    }
    writer = ScratchWriter(create_scratch_directory)
    replacements = {}
    for original in unpack_archives(list(inputs.values()), create_scratch_directory):
        copy = unknown_copies.get(original.canonical_url)
        if not copy or get_last_extension(original) != "json":
            continue
        data = convert_legacy_table(original)
        if _starts_with_known_content(data, known_contents):
            file = writer.copy_member(original, copy.inner_path, io.BytesIO(data))
            replacements[copy.canonical_url] = replace(
                copy, fs=file.fs, path=file.path, url=file.url, size=file.size, root=file.root
            )
    return [replacements.get(source.canonical_url, source) for source in sources]


def check_no_grown_legacy_workbook(
    sources: Sequence[Source], counted: Collection[TrainingFileRecord]
) -> None:
    """Raise InputError if a workbook continues a counted one only when read as 0.2.0 read it.

    Its counted rows would otherwise be added again, with today's values for their cells.
    """
    by_content = {
        ContentDigest(file.content_digest or file.digest, file.content_size): file
        for file in counted
    }
    sizes = sorted({content.size for content in by_content} - {0})

    def find_counted_prefixes(copy: Source) -> list[TrainingFileRecord]:
        contents = hash_prefixes([size for size in sizes if size <= copy.size], False, copy)
        return [by_content[content] for content in contents if content in by_content]

    for source in sources:
        legacy_copy = source.format.legacy_copy if isinstance(source.format, Workbook) else None
        bases = find_counted_prefixes(legacy_copy) if legacy_copy else []
        if bases and not find_counted_prefixes(source):
            raise InputError(
                f"{source} continues {bases[-1].name}, whose merged, error or formatted cells "
                "nbdask 0.2.0 counted with other values, so nothing was changed. Give --remove a "
                "copy of that workbook as it was in this update, or fit again with --force."
            )


def restore_legacy_conversions(
    job: Job, sources: Sequence[Source], known: Collection[TrainingFileRecord]
) -> list[Source]:
    """Read each JSON table and workbook as 0.2.0 did, if that reading is among `known`."""
    known_digests = {digest for file in known for digest in file.digests}
    return restore_legacy_copies(_restore_legacy_json_copies(job, sources, known), known_digests)
