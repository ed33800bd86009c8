"""The output directory of `filter`: part files, _SUCCESS, and an empty run marker.

Some readers refuse a directory that has a non-empty file of another format. So the run record is
a sidecar file, like the rejected rows, and the marker's name holds the part count and the run id.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from nbdask.errors import InputError
from nbdask.filesystem.files import list_directory, read_if_present, write_bytes
from nbdask.outputs.predictions import SUCCESS_MARKER
from nbdask.publishing.output_directory import OutputDirectory, OutputType, list_result_files
from nbdask.publishing.parquet_payload import PARQUET_EXTENSION, embed_payload, extract_payload
from nbdask.publishing.replacement import SidecarFile
from nbdask.publishing.staging import StagingArea
from nbdask.results import Json

_PART_NAME = re.compile(r"part-[0-9]{5,}(-[0-9]{5})?(\.[^/]*)?")
_RUN_MARKER = re.compile(r"_nbdask-(?P<part_count>[0-9]+)-parts-(?P<run_id>[0-9a-f]+)")


def is_filtered_part_name(name: str) -> bool:
    return bool(_PART_NAME.fullmatch(name))


def _match_run_markers(names: Sequence[str]) -> list[re.Match[str]]:
    return [match for name in names if (match := _RUN_MARKER.fullmatch(name))]


def _get_run_id(names: Sequence[str]) -> str | None:
    """Return the id of the run whose complete output is exactly the files `names`, if any."""
    markers = _match_run_markers(names)
    if len(markers) != 1 or SUCCESS_MARKER not in names:
        return None
    part_count = sum(map(is_filtered_part_name, names))
    is_complete = int(markers[0]["part_count"]) == part_count == len(names) - 2
    return markers[0]["run_id"] if is_complete else None


def is_filtered(url: str) -> bool:
    """Return whether the directory `url` has the run marker of `filter`."""
    return any(map(_RUN_MARKER.fullmatch, list_directory(url)))


def _find_foreign_files(url: str, names: list[str]) -> list[str]:
    """Return those of `names` that `filter` did not write; all, if the marker does not match."""
    markers = _match_run_markers(names)
    part_count = sum(map(is_filtered_part_name, names))
    if not markers or part_count > int(markers[0]["part_count"]):
        return names
    marker_names = (SUCCESS_MARKER, markers[0].group())
    return [name for name in names if name not in marker_names and not is_filtered_part_name(name)]


KEPT_OUTPUT = OutputType("out", SUCCESS_MARKER, _find_foreign_files)
DROPPED_OUTPUT = OutputType("dropped", SUCCESS_MARKER, _find_foreign_files)


def match_side_files_to_parts(target: OutputDirectory, names: Sequence[str]) -> OutputDirectory:
    """Return `target` with sidecar files that readers of the parts `names` ignore."""
    if any(name.endswith(PARQUET_EXTENSION) for name in names):
        return replace(
            target, output_type=replace(target.output_type, side_file_extension=PARQUET_EXTENSION)
        )
    return target


def complete_filtered_output(
    staging: StagingArea, part_names: Sequence[str], record: Json
) -> tuple[tuple[str, ...], SidecarFile]:
    """Write the markers, and return the names of all staged files and the run record's file."""
    marker_names = f"_nbdask-{len(part_names)}-parts-{staging.run_id}", SUCCESS_MARKER
    for name in marker_names:
        write_bytes(f"{staging.url}/{name}", b"")
    url = staging.target.location.record_url
    content = embed_payload(json.dumps(record | {"run": staging.run_id}).encode(), url, staging.url)
    return (*part_names, *marker_names), SidecarFile(
        url, content, partial(staging.limit_access, staging.url)
    )


def read_filter_record(url: str) -> Json | None:
    """Return the record of the run that wrote the directory `url`, if that is complete."""
    names = list_result_files(url)
    if not (run_id := _get_run_id(names)):
        return None
    target = match_side_files_to_parts(OutputDirectory.from_url(url, KEPT_OUTPUT), names)
    for location in (*target.locations, *target.legacy_locations):
        with suppress(InputError, ValueError):
            record = json.loads(extract_payload(read_if_present(location.record_url) or b""))
            if record.pop("run", None) == run_id:
                return record
    return None
