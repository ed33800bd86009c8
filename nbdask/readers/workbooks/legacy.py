"""Recognition of the workbooks that nbdask 0.2.0 counted."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from nbdask.readers.digests import compute_digests
from nbdask.readers.planning import map_serially
from nbdask.readers.sources import Source
from nbdask.readers.workbooks.reader import Workbook


def _restore_legacy_copy(source: Source, known_digests: Collection[str]) -> Source:
    copy = source.format.legacy_copy if isinstance(source.format, Workbook) else None
    if copy and compute_digests([copy], map_serially)[0] in known_digests:
        return replace(source, path=copy.path, url=copy.url, size=copy.size)
    return source


def restore_legacy_copies(
    sources: Sequence[Source], known_digests: Collection[str]
) -> list[Source]:
    """Read each workbook as 0.2.0 did, if the digest of that copy is in `known_digests`.

    0.2.0 ignored merged ranges, error cells and number formats. With the copy that it made, an
    update neither counts such a workbook again nor subtracts rows that were never added.
    """
    return [_restore_legacy_copy(source, known_digests) for source in sources]
