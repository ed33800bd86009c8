"""Files of triples that share one sequence of document ids, treated as their concatenation."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from nbdask.readers.planning import ReaderConfig
from nbdask.readers.triples.files import ByteRange, TriplesFile
from nbdask.readers.triples.label_files import LabelIndex
from nbdask.readers.triples.layout import ColumnStatistics, Layout, list_candidate_layouts
from nbdask.readers.triples.partition import TriplesPartition


class FileOffset(NamedTuple):
    """A byte offset in one of `SharedNumbering.files`."""

    file_index: int
    offset: int


@dataclass(frozen=True)
class SharedNumbering:
    """Files in which equal document ids mean the same document, and their labels."""

    files: tuple[TriplesFile, ...]
    labels: LabelIndex | None
    reader_config: ReaderConfig
    scratch_url: str

    def __str__(self) -> str:
        """Name the first file of triples and the first label file, for error messages."""
        if self.labels and self.labels.ranges:
            return f"{self.files[0].source} with {self.labels.ranges[0].file.source}"
        return str(self.files[0].source)

    @property
    def byte_count(self) -> int:
        """The total size of the files of triples."""
        return sum(file.source.size for file in self.files)

    @property
    def training_metadata(self) -> dict[str, Any] | None:
        """The `Plan.layout` of the model's training data, or None without one.

        Its additional key "stated" says whether this run was given `--triples`.
        """
        return self.reader_config.trained

    @property
    def training_layout(self) -> Layout | None:
        """The layout of the model's training data."""
        metadata = self.training_metadata
        return Layout(metadata["order"], metadata["first_id"]) if metadata else None

    @property
    def candidate_layouts(self) -> list[Layout]:
        """The layouts allowed by the options, else the header, else (without labels) the model."""
        read_spec = self.reader_config.spec
        first_file = self.files[0]
        order = read_spec.triples or first_file.order
        first_id = first_file.first_id if read_spec.first_id is None else read_spec.first_id
        if not self.labels and (training_layout := self.training_layout):
            order = order or training_layout.order
            first_id = training_layout.first_id if first_id is None else first_id
        return list_candidate_layouts(order, first_id)

    def list_split_points(self, step: int) -> list[FileOffset]:
        """List the start of the data, and a point every `step` bytes of the concatenated data."""
        points = []
        # The distance from the start of the current file's data to the next point.
        distance = 0
        for file_index, file in enumerate(self.files):
            offsets = range(file.data_start + distance, file.source.size, step)
            points += [FileOffset(file_index, offset) for offset in offsets]
            distance = (distance - (file.source.size - file.data_start)) % step
        return points or [FileOffset(0, self.files[0].data_start)]

    def _list_ranges_between(self, start: FileOffset, stop: FileOffset) -> tuple[ByteRange, ...]:
        files = self.files[start.file_index : stop.file_index + 1]
        return tuple(
            ByteRange(
                file,
                start.offset if index == start.file_index else file.data_start,
                stop.offset if index == stop.file_index else file.source.size,
            )
            for index, file in enumerate(files, start.file_index)
        )

    def split_at_points(self, points: Sequence[FileOffset]) -> list[tuple[ByteRange, ...]]:
        """Return, for each of `points`, the byte ranges from it to the next point or the end."""
        end = FileOffset(len(self.files) - 1, self.files[-1].source.size)
        return [self._list_ranges_between(start, stop) for start, stop in pairwise([*points, end])]

    def split_for_scan(self) -> list[tuple[ByteRange, ...]]:
        """Return the byte ranges of each task of a full scan or a shuffle.

        Every partition of a shuffle reads from every task's output. That cost is quadratic, so
        the tasks have a minimum size even if the block size is tiny.
        """
        min_step = min(self.byte_count // 8, 1 << 20)
        step = max(self.reader_config.block_size, min_step)
        return self.split_at_points(self.list_split_points(step))

    def create_partition(
        self, layout: Layout, start: int, stop: int, total_document_count: int, **fields: Any
    ) -> TriplesPartition:
        """Create the partition of documents [start, stop), with any of its optional `fields`."""
        return TriplesPartition(
            reader_config=self.reader_config,
            layout=layout,
            start=start,
            stop=stop,
            total_document_count=total_document_count,
            labels=self.labels.slice_rows(start, stop) if self.labels else None,
            source=self.files[0].source,
            **fields,
        )


def summarize_endpoints(file: TriplesFile) -> ColumnStatistics | None:
    """Summarize only the first and the last triple, which bound any column that is sorted."""
    endpoints = [file.read_endpoint(last=False), file.read_endpoint(last=True)]
    return ColumnStatistics.from_triples(np.concatenate(endpoints, axis=1))
