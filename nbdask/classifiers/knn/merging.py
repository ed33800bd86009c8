"""Copying reference files into an updated or merged model, without the removed rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nbdask.block import Block, format_ids
from nbdask.classifiers.base import Model
from nbdask.classifiers.knn.references_file import (
    REFERENCES_CODEC,
    REFERENCES_FILE_TYPE,
    get_reference_files,
    read_references,
)
from nbdask.classifiers.merging import MergeInput, MergeRequest, RemovedRowRange
from nbdask.features.subtraction import make_inexact_removal_error
from nbdask.filesystem.bulk import copy_files
from nbdask.kernels.csr import remap_columns, vstack_csr
from nbdask.kernels.lexicon import factorize
from nbdask.model.artifact_store import ArtifactStore
from nbdask.model.manifest import TrainingFileRecord, format_file_name


def compute_removed_ranges(
    records: Sequence[TrainingFileRecord], removed_indices: Sequence[int], document_count: int
) -> list[RemovedRowRange]:
    """Return the range of reference rows of each removed file. `removed_indices` is sorted.

    Offsets are computed from the end, because format 1 has no document count for its files.
    """
    for index in removed_indices:
        if records[index].document_count is None:
            raise make_inexact_removal_error(
                f"nbdask 0.1.0 did not record enough of how it counted {records[index].name}"
            )
    first_index = removed_indices[0]
    if any(record.document_count is None for record in records[first_index:]):
        raise make_inexact_removal_error(
            "nbdask 0.1.0 did not record where the rows of each file lie"
        )
    row_counts = [record.document_count or 0 for record in records[first_index:]]
    offsets = list(accumulate(row_counts, initial=document_count - sum(row_counts)))
    return [
        RemovedRowRange(
            offsets[index - first_index],
            offsets[index - first_index + 1],
            records[index].record_count,
        )
        for index in removed_indices
    ]


class _KeptRange(NamedTuple):
    """The rows `start:stop`, which are copied with `id_offset` added to their ids."""

    start: int
    stop: int
    id_offset: int


@dataclass(frozen=True)
class _FileSelection:
    """The rows of one reference file that are copied."""

    model: Model
    file_name: str
    ranges: list[_KeptRange]

    @property
    def row_count(self) -> int:
        return sum(stop - start for start, stop, _ in self.ranges)

    @property
    def can_copy_bytes(self) -> bool:
        """Whether the file is unchanged and has a checksum, so that it needs no decoding."""
        whole_file = _KeptRange(0, self.model.files[self.file_name], 0)
        return self.ranges == [whole_file] and bool(self.model.store.checksums)

    def read_blocks(self) -> Iterator[Block]:
        """Yield a block for each range, with its new ids."""
        file_block = read_references(self.model, self.file_name)
        for start, stop, id_offset in self.ranges:
            block = file_block.slice_rows(start, stop)
            if id_offset:
                ids = block.passed["id"].to_numpy() + id_offset
                block = replace(block, passed=pa.table({"id": ids}))
            yield block


def _compute_kept_ranges(merge_input: MergeInput, id_offset: int) -> list[_KeptRange]:
    """Return the non-empty ranges between the removed ones.

    Ids that are record numbers start at `id_offset`, and are renumbered to close the gaps.
    """
    model = merge_input.model
    sentinel = RemovedRowRange(model.document_count, model.document_count, 0)
    ranges = []
    start = 0
    for removed in (*merge_input.removed_ranges, sentinel):
        if start < removed.start:
            offset = id_offset if model.id_type == "numbers" else 0
            ranges.append(_KeptRange(start, removed.start, offset))
        start = removed.stop
        id_offset -= removed.record_count
    return ranges


def _select_rows_by_file(merge_input: MergeInput, id_offset: int) -> Iterator[_FileSelection]:
    """Yield the kept rows of each reference file that has any."""
    model = merge_input.model
    kept_ranges = _compute_kept_ranges(merge_input, id_offset)
    file_start = 0
    for file_name, row_count in get_reference_files(model).items():
        ranges = [
            _KeptRange(max(start - file_start, 0), min(stop - file_start, row_count), offset)
            for start, stop, offset in kept_ranges
            if start < file_start + row_count and stop > file_start
        ]
        file_start += row_count
        if ranges:
            # A task receives only the entry and the checksum of its own file.
            store = model.store.restrict_to_file(file_name)
            file_model = replace(model, files={file_name: row_count}, store=store)
            yield _FileSelection(file_model, file_name, ranges)


def _plan_output_files(request: MergeRequest) -> dict[str, list[_FileSelection]]:
    """Group consecutive selections into output files, and return the groups by file name."""
    groups: list[list[_FileSelection]] = []
    id_offset = 0
    remaining_capacity = 0
    for merge_input in request.inputs:
        for selection in _select_rows_by_file(merge_input, id_offset):
            if selection.row_count > remaining_capacity:
                groups.append([])
                remaining_capacity = request.max_joined_row_count
            groups[-1].append(selection)
            remaining_capacity -= selection.row_count
        id_offset += merge_input.record_count
    return {
        format_file_name(REFERENCES_FILE_TYPE, index): group for index, group in enumerate(groups)
    }


def _concatenate_blocks(blocks: Sequence[Block]) -> Block:
    """Concatenate `blocks`, dropping the features and classes that no row has."""
    blocks = [block.drop_unused_features() for block in blocks]
    features, column_maps = factorize([block.features for block in blocks])
    classes = sorted(
        {block.classes[index] for block in blocks for index in np.unique(block.labels.indices)}
    )
    class_indices = {name: index for index, name in enumerate(classes)}
    matrices = []
    labels = []
    for block, column_map in zip(blocks, column_maps, strict=True):
        matrices.append(remap_columns(block.matrix, block.matrix.data, column_map, len(features)))
        class_map = np.array([class_indices.get(name, -1) for name in block.classes], np.int32)
        labels.append(remap_columns(block.labels, block.labels.data, class_map, len(classes)))
    id_arrays = [block.passed["id"].combine_chunks() for block in blocks]
    if len({ids.type for ids in id_arrays}) > 1:
        id_arrays = list(map(format_ids, id_arrays))
    result = Block.from_matrix(vstack_csr(matrices), features, vstack_csr(labels), tuple(classes))
    return replace(result, passed=pa.table({"id": pa.concat_arrays(id_arrays)}))


def _write_output_file(store: ArtifactStore, task: tuple[str, list[_FileSelection]]) -> None:
    file_name, selections = task
    blocks = [block for selection in selections for block in selection.read_blocks()]
    store.write(REFERENCES_CODEC, _concatenate_blocks(blocks), file_name)


def merge_references(model: Model, request: MergeRequest) -> Model:
    """Copy the kept references of all inputs to `model.store`, and return `model` with them."""
    groups = _plan_output_files(request)
    unchanged = {
        name: group[0]
        for name, group in groups.items()
        if len(group) == 1 and group[0].can_copy_bytes
    }
    copy_files(
        {
            f"{model.store.url}/{name}": f"{source.model.store.url}/{source.file_name}"
            for name, source in unchanged.items()
        }
    )
    tasks = [(name, group) for name, group in groups.items() if name not in unchanged]
    request.map_tasks(partial(_write_output_file, model.store), tasks)
    files = {name: sum(source.row_count for source in group) for name, group in groups.items()}
    checksums = {
        name: source.model.store.checksums[source.file_name] for name, source in unchanged.items()
    }
    return replace(
        model, store=replace(model.store, checksums=checksums), files=model.files | files
    )
