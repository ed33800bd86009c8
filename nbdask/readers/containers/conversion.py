"""Replaces archives, workbooks and JSON tables by scratch copies that can be read in splits."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from nbdask.filesystem.bulk import map_requests_in_threads
from nbdask.readers.containers.scratch_copies import ScratchWriter
from nbdask.readers.containers.unpacking import get_last_extension, is_archive, unpack_archive
from nbdask.readers.json.tables import convert_json_table
from nbdask.readers.sources import Source, renumber_sources
from nbdask.readers.workbooks.conversion import convert_workbook

#: A conversion holds the whole table in memory, so larger files are converted one at a time.
_MAX_CONCURRENT_FILE_SIZE = 1 << 20


def unpack_archives(sources: Sequence[Source], get_scratch_url: Callable[[], str]) -> list[Source]:
    """Replace each archive by all of its members, hidden and empty ones included."""
    if not any(map(is_archive, sources)):
        return list(sources)
    writer = ScratchWriter(get_scratch_url)
    members = []
    for source in sources:
        members += unpack_archive(source, writer) if is_archive(source) else [source]
    return renumber_sources(members)


def _convert_table(writer: ScratchWriter, sheet: str | None, source: Source) -> Source:
    """Return a copy of a workbook or a JSON table; return a JSON Lines file itself."""
    if get_last_extension(source) == "xlsx":
        copies = [convert_workbook(source, sheet, writer)]
    else:
        copies = [writer.copy_member(source, *member) for member in convert_json_table(source)]
    return replace(copies[0], alias=str(source), encoding="utf-8") if copies else source


def convert_tables(
    sources: Sequence[Source], get_scratch_url: Callable[[], str], sheet: str | None
) -> list[Source]:
    """Replace each workbook and each JSON table by a copy that can be read in splits."""
    convert = partial(_convert_table, ScratchWriter(get_scratch_url), sheet)
    candidates = {
        index: source
        for index, source in enumerate(sources)
        if get_last_extension(source) in ("xlsx", "json")
    }
    concurrent = {
        index: source
        for index, source in candidates.items()
        if not source.is_local and source.size <= _MAX_CONCURRENT_FILE_SIZE
    }
    copies = dict(
        zip(concurrent, map_requests_in_threads(convert, concurrent.values()), strict=True)
    )
    copies |= {
        index: convert(source) for index, source in candidates.items() if index not in copies
    }
    return [copies.get(index, source) for index, source in enumerate(sources)]
