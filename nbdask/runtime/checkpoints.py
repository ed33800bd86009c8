"""Stored results of finished partitions, from which an interrupted run resumes."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import xxhash

from nbdask.filesystem.files import get_file_sizes, read_bytes, write_bytes
from nbdask.filesystem.paths import is_url
from nbdask.runtime.checkpoint_codec import decode_checkpoint, encode_checkpoint

_CHECKPOINT_NAME = re.compile(
    r"(?P<step>[\w.]+)-(?P<partition>[0-9]+)-(?P<checksum>\w+)-(?P<size>[0-9]+)"
)
_OUTPUT_FILE_NAME = re.compile(r"part-(?P<partition>[0-9]+)")


def _hash_listing(file_sizes: Iterable[tuple[str, int]]) -> str:
    """Return a checksum of `(url, size in bytes)` pairs.

    The size of a remote object is ignored, as such an object is written atomically.
    """
    listing = sorted((url, 0 if is_url(url) else size) for url, size in file_sizes)
    return xxhash.xxh3_64_hexdigest(json.dumps(listing).encode())


@dataclass(frozen=True)
class Checkpoints:
    """A directory with one file for each finished partition, written after its output files.

    A checkpoint's name holds its own size and a checksum of the names and sizes of the output
    files, so directory listings suffice to tell which partitions are complete.
    """

    url: str
    #: Identifies the pass over the input, and its plan.
    step: str
    #: The directories of the output files, whose names start with `part-INDEX`.
    outputs: tuple[str, ...]
    #: Maps a partition's index and result to the URLs of its output files.
    list_output_files: Callable[[int, Any], Iterable[str]]

    def for_plan(self, plan_number: int) -> Checkpoints:
        """Return this step's checkpoints under the dataset's first (1) or second (2) plan."""
        return replace(self, step=f"{self.step}.plan{plan_number}")

    def save(self, partition_index: int, result: Any) -> None:
        """Store the `result` of a partition whose output files are complete."""
        data = encode_checkpoint(result)
        urls = self.list_output_files(partition_index, result)
        checksum = _hash_listing((url, 0 if is_url(url) else os.path.getsize(url)) for url in urls)
        write_bytes(f"{self.url}/{self.step}-{partition_index}-{checksum}-{len(data)}", data)

    def list_finished(self) -> dict[int, str]:
        """Return the checkpoint URL of each complete partition, by partition index."""
        checkpoint_sizes = get_file_sizes(self.url)
        if not checkpoint_sizes:
            return {}
        output_sizes = self._list_output_sizes()
        checkpoint_urls = {}
        for name, size in checkpoint_sizes.items():
            match = _CHECKPOINT_NAME.fullmatch(name)
            if not match or match["step"] != self.step or match["size"] != str(size):
                continue
            partition_index = int(match["partition"])
            if match["checksum"] == _hash_listing(output_sizes[partition_index]):
                checkpoint_urls[partition_index] = f"{self.url}/{name}"
        return checkpoint_urls

    def _list_output_sizes(self) -> defaultdict[int, list[tuple[str, int]]]:
        """Return `(url, size in bytes)` of the existing output files, by partition index."""
        output_sizes = defaultdict(list)
        for directory in self.outputs:
            for name, size in get_file_sizes(directory).items():
                if match := _OUTPUT_FILE_NAME.match(name):
                    output_sizes[int(match["partition"])].append((f"{directory}/{name}", size))
        return output_sizes


def load_checkpoint(url: str) -> Any:
    """Return the result that is stored in the checkpoint at `url`."""
    return decode_checkpoint(read_bytes(url))
