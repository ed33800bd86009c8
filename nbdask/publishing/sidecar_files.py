"""Build the sidecar files of a result: its rejected rows and its report."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial

from nbdask.block import Rejection
from nbdask.errors import OptionError
from nbdask.filesystem.files import get_path_type, read_bytes, read_if_present, starts_with
from nbdask.filesystem.paths import is_http_url, redact_credentials
from nbdask.publishing.output_directory import REJECTIONS_MAGIC
from nbdask.publishing.parquet_payload import embed_payload
from nbdask.publishing.replacement import SidecarFile
from nbdask.publishing.staging import LimitAccess, StagingArea

#: The start of a report.
REPORT_MAGIC = b"<!-- nbdask report -->\n"


def _is_replaceable(url: str, magic: bytes) -> bool:
    """Return whether `url` is missing, or a file that is empty or starts with `magic`."""
    path_type = get_path_type(url)
    return not path_type or (
        path_type == "file" and (starts_with(url, magic) or not read_bytes(url))
    )


def check_report_path(url: str) -> None:
    """Raise OptionError unless a report can be written to `url` without losing a user's file."""
    if is_http_url(url) or "::" in url:
        raise OptionError(
            f"--report cannot be {redact_credentials(url)}: give a file on a disk or in a bucket."
        )
    if not _is_replaceable(url, REPORT_MAGIC):
        raise OptionError(
            f"{redact_credentials(url)} exists, and is no nbdask report. Give --report a new file."
        )


def create_report_file(url: str, html: str, limit_access: LimitAccess | None) -> SidecarFile:
    """Return the sidecar file for the report `html`, after checking its path."""
    check_report_path(url)
    return SidecarFile(url, REPORT_MAGIC + html.encode(errors="backslashreplace"), limit_access)


def _encode_rejection(rejection: Rejection) -> bytes:
    record = {
        "rejected_by": "nbdask",
        "file": rejection.file,
        "line": rejection.line,
        "reason": rejection.reason,
        "text": rejection.text,
    }
    return f"{json.dumps(record)}\n".encode()


def create_rejection_files(
    rejections: Sequence[Rejection],
    staging: StagingArea,
    result_url: str,
    keep_previous: bool = False,
    removed_files: Collection[str] = (),
) -> list[SidecarFile]:
    """Return the change to the target's file of rejected rows, as a list of at most one file.

    `result_url` is the directory that holds the result's files. With `keep_previous`, the rows of
    earlier runs remain, except those of `removed_files`.
    """
    target = staging.target
    url = target.location.rejections_url
    if result_url == target.url and not rejections:
        return []
    if target.is_local and not _is_replaceable(url, REJECTIONS_MAGIC):
        if rejections:
            raise OptionError(
                f"Rejected rows go to {redact_credentials(url)}, but nbdask did not write that. "
                "Move it."
            )
        return []
    lines = list(map(_encode_rejection, rejections))
    if keep_previous:
        previous_urls = [url, *target.find_legacy_rejections()]
        previous_content = next(filter(None, map(read_if_present, previous_urls)), b"")
        previous_lines = previous_content.splitlines(keepends=True)
        if removed_files:
            previous_lines = [
                line for line in previous_lines if json.loads(line)["file"] not in removed_files
            ]
        # A file that is read again yields the same rejections, which must not be duplicated.
        lines = previous_lines + list((Counter(lines) - Counter(previous_lines)).elements())
    content = embed_payload(b"".join(lines), url, result_url)
    return [SidecarFile(url, content or None, partial(staging.limit_record_access, result_url))]
