"""The map-reduce graphs that count features by class, and that add the counts of saved models."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import numpy as np
from dask.bag import Bag, concat

from nbdask.block import ALL_ROWS_CLASS, Block, ReadStatistics, check_class_count
from nbdask.classifiers.base import Model
from nbdask.evaluation.splits import exclude_fold
from nbdask.features.moments import Moments
from nbdask.features.partial_counts import PartialCounts, ShardCounts, add_partial_counts_streaming
from nbdask.features.subtraction import RemainingMoments, subtract_counts
from nbdask.kernels.arrays import Array
from nbdask.kernels.csr import make_indicator_matrix, repeat_per_nonzero
from nbdask.model.artifact_store import ArtifactStore
from nbdask.model.counts_file import COUNTS_CODEC
from nbdask.model.counts_writer import CountResult, CountsWriter
from nbdask.runtime.bags import create_result_bag, reduce_tree
from nbdask.runtime.executor import TaskExecutor
from nbdask.runtime.sharding import Sharding, compute_shard_count

#: Counts are added before they are sharded if the graph would otherwise exceed this many tasks.
_MAX_TASK_COUNT = 20_000


def _count_rows_by_file(block: Block) -> Counter[tuple[int, bool]]:
    """Return the row counts by `(file index, is labelled)`."""
    row_counts = np.bincount(2 * block.files + block.labelled)
    codes = np.flatnonzero(row_counts).tolist()
    return Counter({(code // 2, code % 2 == 1): int(row_counts[code]) for code in codes})


def _compute_moments_by_file(block: Block) -> tuple[list[tuple[int, str]], Moments]:
    """Return the `(file index, class)` groups that occur, and their numeric columns' moments."""
    labels = block.labels
    class_count = len(block.classes)
    codes = repeat_per_nonzero(labels, block.files.astype(np.int64)) * class_count + labels.indices
    group_codes, group_indices = np.unique(codes, return_inverse=True)
    membership = make_indicator_matrix(group_indices, labels.indptr, len(group_codes)).T.tocsr()
    groups = [
        (code // class_count, block.classes[code % class_count]) for code in group_codes.tolist()
    ]
    return groups, Moments.from_rows(block.numeric).merge(membership)


def _find_distinct_indices(indices: Array) -> frozenset[int]:
    return frozenset(np.flatnonzero(np.bincount(indices)).tolist())


def _count_block(block: Block) -> ShardCounts:
    """Count the features of `block`, and add its per-file figures to its read statistics."""
    # Both arrays have one element for each (row, label) pair.
    file_indices = repeat_per_nonzero(block.labels, block.files)
    is_minus_one = np.array([name == "-1" for name in block.classes], bool)[block.labels.indices]
    read_statistics = replace(
        block.notes,
        unlabelled_count=int(np.count_nonzero(~block.labelled)),
        files_with_minus_one=_find_distinct_indices(file_indices[is_minus_one]),
        files_with_classes=_find_distinct_indices(file_indices[~is_minus_one]),
        row_counts=_count_rows_by_file(block),
        moments=(_compute_moments_by_file(block),) if block.numeric.size else (),
    )
    return ShardCounts(PartialCounts.from_block(block), read_statistics)


def _add_counts(fold_count: int, summands: Iterable[ShardCounts]) -> ShardCounts:
    """Add counts of one shard as they arrive. Each class occurs up to `fold_count` times."""
    statistics: list[ReadStatistics] = []
    shard_index = 0

    def iterate_counts() -> Iterator[PartialCounts]:
        nonlocal shard_index
        for summand in summands:
            shard_index = summand.shard_index
            statistics.append(summand.read_statistics)
            yield summand.counts

    counts = add_partial_counts_streaming(iterate_counts())
    check_class_count((len(counts.classes) - (ALL_ROWS_CLASS in counts.classes)) // fold_count)
    return ShardCounts(counts, ReadStatistics.merge(statistics), shard_index)


def _count_partition(fold_count: int, blocks: Iterable[Block]) -> list[ShardCounts]:
    return [_add_counts(fold_count, map(_count_block, blocks))]


def _add_and_shard(
    shard_count: int, fold_count: int, summands: Iterable[ShardCounts]
) -> list[list[ShardCounts]]:
    """Add `summands` and split the sum by feature. Only shard 0 gets the read statistics."""
    total = _add_counts(fold_count, summands)
    shards = [
        ShardCounts(counts, ReadStatistics() if index else total.read_statistics, index)
        for index, counts in enumerate(total.counts.split_into_shards(shard_count))
    ]
    return [shards]


def _reduce_counts(counts: Bag, sharding: Sharding, fold_count: int = 1) -> Bag:
    """Reduce a bag of unsharded `ShardCounts` to a bag with the total of each shard."""
    shard_count = sharding.shard_count
    shard_bags = [counts]
    if shard_count > 1:
        group_size = max(sharding.group_size, counts.npartitions * shard_count // _MAX_TASK_COUNT)
        groups = counts.repartition(npartitions=ceil(counts.npartitions / group_size))
        sharded = groups.map_partitions(
            partial(_add_and_shard, shard_count, fold_count), token="shard"
        )
        shard_bags = [sharded.pluck(index) for index in range(shard_count)]
    add = partial(_add_counts, fold_count)
    return concat([reduce_tree(bag, add, "add-counts") for bag in shard_bags])


def count_blocks(blocks: Bag, sharding: Sharding, fold_count: int = 1) -> Bag:
    """Return a bag with the `ShardCounts` of each feature shard.

    If the classes are tagged by fold, `fold_count` is the number of distinct tags.
    """
    counts = blocks.map_partitions(partial(_count_partition, fold_count), token="count")
    return _reduce_counts(counts, sharding, fold_count)


def write_counts(shards: Bag, writer: CountsWriter) -> Bag:
    """Select the features of each shard and write them. Return a bag of one `CountResult`."""
    shard_results = shards.map(writer.write_shard)
    return reduce_tree(shard_results, writer.merge_results, "select").map(writer.finish)


def _exclude_fold_from_shard(fold_index: int, shard: ShardCounts) -> ShardCounts:
    return replace(shard, counts=exclude_fold(shard.counts, fold_index))


def _collect_results(results: Iterable[CountResult]) -> list[list[CountResult]]:
    return [list(results)]


def write_fold_counts(tagged_shards: Bag, writers: Sequence[CountsWriter]) -> Bag:
    """Write the counts without fold i through `writers[i]`, from counts that are tagged by fold.

    Return a bag whose one element is the list of the writers' results.
    """
    bags = [
        write_counts(tagged_shards.map(partial(_exclude_fold_from_shard, fold_index)), writer)
        for fold_index, writer in enumerate(writers)
    ]
    return concat(bags).repartition(npartitions=1).map_partitions(_collect_results)


@dataclass(frozen=True)
class _CountsFile:
    """One shard of the counts of a saved model."""

    store: ArtifactStore
    name: str
    shard_index: int


def _read_counts_file(multilabel: bool, file: _CountsFile) -> ShardCounts:
    counts = PartialCounts.from_counts(file.store.read(COUNTS_CODEC, file.name))
    if multilabel:
        counts = counts.add_all_rows_class()
    if file.shard_index:
        # Every shard repeats the per-class totals, which must be added only once.
        moments = Moments(*map(np.zeros_like, counts.moments.arrays))
        counts = replace(counts, class_sizes=np.zeros_like(counts.class_sizes), moments=moments)
    return ShardCounts(counts, ReadStatistics())


def _sum_model_counts(models: Sequence[Model], shard_count: int, multilabel: bool) -> Bag:
    """Return a bag with the total counts of `models` for each of `shard_count` shards."""
    files = [
        _CountsFile(model.store.restrict_to_file(name), name, shard_index)
        for model in models
        for shard_index, name in enumerate(model.get_files("counts"))
    ]
    counts = create_result_bag(partial(_read_counts_file, multilabel), files, "read-counts")
    return _reduce_counts(counts, Sharding(shard_count))


def _subtract_shard(
    remaining_moments: RemainingMoments, total: ShardCounts, removed: ShardCounts
) -> ShardCounts:
    return replace(total, counts=subtract_counts(total.counts, removed.counts, remaining_moments))


def add_saved_counts(
    executor: TaskExecutor,
    models: Sequence[Model],
    writer: CountsWriter,
    removed_models: Sequence[Model] = (),
    remaining_moments: RemainingMoments | None = None,
) -> CountResult:
    """Add the unpruned counts of `models`, and write the sum through `writer`.

    If `remaining_moments` is given, the counts of `removed_models` are subtracted first.
    """
    feature_count = sum(sum(model.get_files("counts").values()) for model in models)
    shard_count = compute_shard_count(feature_count, executor.slot_count)
    multilabel = writer.reading.multilabel
    total = _sum_model_counts(models, shard_count, multilabel)
    if remaining_moments:
        removed = _sum_model_counts(removed_models, shard_count, multilabel)
        total = total.map(partial(_subtract_shard, remaining_moments), removed)
    return executor.compute(write_counts(total, writer), "Adding")[0]
