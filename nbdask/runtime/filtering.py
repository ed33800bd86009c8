"""The passes of `filter`: score the rows, find the cutoff for --share, and copy the records.

Between the passes, the scores are stored in one file for each partition, so that no process
holds all of them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nbdask.block import Block, ReadStatistics
from nbdask.classifiers.base import Model
from nbdask.evaluation.accumulator import MetricsAccumulator, accumulate_metrics
from nbdask.inference.predictor import get_cached_predictor
from nbdask.kernels.arrays import Array, BoolArray, Float64Array, Int64Array
from nbdask.kernels.csr import get_first_column
from nbdask.model.arrays_file import ARRAYS_CODEC
from nbdask.model.artifact_store import ArtifactStore
from nbdask.publishing.staging import StagingArea
from nbdask.readers.planning import Partition
from nbdask.runtime.checkpoints import Checkpoints, load_checkpoint
from nbdask.runtime.dataset import Dataset
from nbdask.runtime.prediction import plan_reference_searches

_KEY_BITS = 64
#: The number of key bits that one round of the radix selection determines.
_DIGIT_BITS = 16
_RADIX = 1 << _DIGIT_BITS


class _Scores(NamedTuple):
    """Arrays with one element for each row of a partition."""

    record_indices: Int64Array
    #: uint64 keys that sort like the rows' scores for the class.
    sort_keys: Array
    #: Whether the row is kept if --share is not given.
    keep_mask: BoolArray


def _to_sort_keys(values: Float64Array) -> Array:
    """Map floats to uint64 keys with the same order. Adding 0.0 turns -0.0 into 0.0."""
    bits = (values + 0.0).view(np.uint64)
    return np.where(bits >> np.uint64(63), ~bits, bits | np.uint64(1 << 63))


@dataclass(frozen=True)
class ScoreStore:
    """A directory with a file of scores for each partition."""

    store: ArtifactStore

    def write(self, partition_index: int, scores: _Scores) -> None:
        self.store.write(ARRAYS_CODEC, list(scores), f"part-{partition_index}")

    def read(self, partition_index: int) -> _Scores:
        store = replace(self.store, durable=False)
        return _Scores(*store.read(ARRAYS_CODEC, f"part-{partition_index}"))

    def list_files(self, partition_index: int, _result: object) -> list[str]:
        return [f"{self.store.url}/part-{partition_index}"]


def _score_partition(
    model: Model,
    class_index: int,
    by_probability: bool,
    score_store: ScoreStore,
    blocks: Iterable[Block],
    *search_results: Iterable[Any],
) -> MetricsAccumulator:
    """Predict one partition, and store its scores for the class with `class_index`."""
    results_by_block = zip(*search_results, strict=True)
    min_probability = model.calibration.min_probability or 0
    accumulator = MetricsAccumulator()
    batch_scores = []
    for block in blocks:
        for batch in get_cached_predictor(model).predict(block, next(results_by_block, ())):
            accumulator.add(accumulate_metrics(batch))
            if by_probability:
                keep_mask = batch.decisions.probabilities[:, class_index] >= min_probability
            else:
                keep_mask = get_first_column(batch.decisions.chosen[:, [class_index]]) > 0
            sort_keys = _to_sort_keys(batch.rank_keys[:, class_index])
            batch_scores.append(_Scores(batch.block.numbers, sort_keys, keep_mask))
    score_store.write(block.part, _Scores(*map(np.concatenate, zip(*batch_scores, strict=True))))
    return accumulator


def score_dataset(
    dataset: Dataset, model: Model, class_index: int, by_probability: bool, staging: StagingArea
) -> tuple[ScoreStore, MetricsAccumulator, ReadStatistics]:
    """Store each row's score for one class in `staging`, resuming from any checkpoints there.

    A row is marked to be kept if the class is predicted or, with `by_probability`, if the class
    reaches the model's `min_probability`.
    """
    score_store = ScoreStore(ArtifactStore(staging.get_persistent_directory("scores")))
    checkpoints = Checkpoints(
        staging.get_persistent_directory("done"),
        "score",
        (score_store.store.url,),
        score_store.list_files,
    )
    accumulator, read_statistics = dataset.reduce(
        "Predicting",
        partial(_score_partition, model, class_index, by_probability, score_store),
        MetricsAccumulator.merge,
        plan_reference_searches(dataset, model),
        checkpoints=checkpoints,
    )
    return score_store, accumulator, read_statistics


def _count_digits(
    score_store: ScoreStore, prefix: int, shift: int, partition_indices: Iterable[int]
) -> Int64Array:
    """Return a histogram of the digit at bit `shift`, over the keys that start with `prefix`."""
    histogram = np.zeros(_RADIX, np.int64)
    for partition_index in partition_indices:
        high_bits = score_store.read(partition_index).sort_keys >> np.uint64(shift)
        digits = high_bits[high_bits >> np.uint64(_DIGIT_BITS) == prefix] % _RADIX
        histogram += np.bincount(digits.astype(int), minlength=_RADIX)
    return histogram


def _count_ties(score_store: ScoreStore, key: int, partition_index: int) -> int:
    return int(np.count_nonzero(score_store.read(partition_index).sort_keys == np.uint64(key)))


@dataclass(frozen=True)
class ScoreCutoff:
    """Selects a partition's rows above `key`, and its first `tie_count` rows that equal `key`."""

    key: int
    tie_count: int

    def select_rows(self, sort_keys: Array) -> BoolArray:
        keep_mask = sort_keys > np.uint64(self.key)
        keep_mask[np.flatnonzero(sort_keys == np.uint64(self.key))[: self.tie_count]] = True
        return keep_mask


def find_cutoffs(dataset: Dataset, score_store: ScoreStore, keep_count: int) -> list[ScoreCutoff]:
    """Return a cutoff for each partition, which together keep the top `keep_count` rows.

    A radix selection finds the key of the last kept row. Ties go to the earlier rows.
    """
    partition_indices = range(len(dataset.plan.partitions))
    if not keep_count:
        return [ScoreCutoff(2**_KEY_BITS - 1, 0) for _ in partition_indices]
    group_count = min(4 * dataset.slot_count, len(partition_indices))
    groups = [partition_indices[start::group_count] for start in range(group_count)]
    key = 0
    remaining_count = keep_count
    for shift in range(_KEY_BITS - _DIGIT_BITS, -1, -_DIGIT_BITS):
        count_digits = partial(_count_digits, score_store, key, shift)
        descending_counts = np.sum(dataset.map_tasks(count_digits, groups, "Ranking"), axis=0)[::-1]
        digit_rank = int(np.searchsorted(descending_counts.cumsum(), remaining_count))
        key = (key << _DIGIT_BITS) | (_RADIX - 1 - digit_rank)
        remaining_count -= int(descending_counts[:digit_rank].sum())
    cutoffs = []
    count_ties = partial(_count_ties, score_store, key)
    for tie_count in dataset.map_tasks(count_ties, partition_indices, "Ranking"):
        cutoffs.append(ScoreCutoff(key, max(remaining_count, 0)))
        remaining_count -= tie_count
    return cutoffs


class CopyResult(NamedTuple):
    """What was copied from one or more partitions."""

    kept_count: int
    #: For each output directory, the names of the files that were written.
    file_names: list[list[str]]


@dataclass(frozen=True)
class _CopyTask:
    """A partition whose records have yet to be copied."""

    partition_index: int
    partition: Partition
    cutoff: ScoreCutoff | None


def _list_copied_files(
    directories: Sequence[str], _partition_index: int, result: tuple[int, list[list[str]]]
) -> list[str]:
    return [
        f"{directory}/{name}"
        for directory, names in zip(directories, CopyResult(*result).file_names, strict=True)
        for name in names
    ]


def _copy_partition(
    score_store: ScoreStore, checkpoints: Checkpoints, index_width: int, task: _CopyTask | str
) -> CopyResult:
    """Copy one partition's records. `task` is a checkpoint URL if they are copied already."""
    if isinstance(task, str):
        return CopyResult(*load_checkpoint(task))
    scores = score_store.read(task.partition_index)
    keep_mask = task.cutoff.select_rows(scores.sort_keys) if task.cutoff else scores.keep_mask
    is_first_partition = task.partition_index == 0
    file_names = []
    for directory, mask in zip(checkpoints.outputs, (keep_mask, ~keep_mask), strict=False):
        url_prefix = f"{directory}/part-{task.partition_index:0{index_width}}"
        urls = task.partition.copy_records(
            scores.record_indices[mask], url_prefix, is_first_partition
        )
        file_names.append([url.rpartition("/")[2] for url in urls])
    result = CopyResult(int(keep_mask.sum()), file_names)
    checkpoints.save(task.partition_index, tuple(result))
    return result


def copy_selected_records(
    dataset: Dataset,
    score_store: ScoreStore,
    cutoffs: Sequence[ScoreCutoff] | None,
    staging_areas: Sequence[StagingArea],
) -> CopyResult:
    """Copy the kept records into `staging_areas[0]`, and the others into any second area."""
    partitions = dataset.plan.partitions
    directories = tuple(staging.url for staging in staging_areas)
    checkpoints = Checkpoints(
        staging_areas[0].get_persistent_directory("done"),
        "copy",
        directories,
        partial(_list_copied_files, directories),
    )
    finished = checkpoints.list_finished()
    tasks = [
        finished.get(index) or _CopyTask(index, partition, cutoffs[index] if cutoffs else None)
        for index, partition in enumerate(partitions)
    ]
    index_width = max(len(str(len(partitions))), 5)
    copy_partition = partial(_copy_partition, score_store, checkpoints, index_width)
    results = dataset.map_tasks(copy_partition, tasks, "Copying")
    file_names = [
        [name for result in results for name in result.file_names[directory_index]]
        for directory_index in range(len(directories))
    ]
    return CopyResult(sum(result.kept_count for result in results), file_names)
