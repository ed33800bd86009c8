"""The input of a job: partitioned once, and read on Dask in as many passes as the job needs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import ceil
from typing import Any, NamedTuple

from dask.bag import Bag, map_partitions

from nbdask.block import Block, ReadStatistics, check_rejection_limit
from nbdask.classifiers.base import BlockTransform
from nbdask.errors import InputError
from nbdask.evaluation.splits import Folds
from nbdask.model.artifact_store import ArtifactStore
from nbdask.model.counts_writer import CountResult, CountsWriter
from nbdask.readers.planning import Plan, Planner, ReaderConfig, ReplanError
from nbdask.readers.sources import Files
from nbdask.runtime.bags import (
    create_block_bag,
    create_result_bag,
    interleave_partitions,
    reduce_tree,
)
from nbdask.runtime.checkpoints import Checkpoints, load_checkpoint
from nbdask.runtime.counting import count_blocks, write_counts, write_fold_counts
from nbdask.runtime.sharding import Sharding, plan_sharding
from nbdask.runtime.workspace import Workspace

#: Selects rows of a block.
View = Callable[[Block], Block]


class _Reduction(NamedTuple):
    """The result of reducing one or more partitions."""

    value: Any
    read_statistics: ReadStatistics
    #: The number of these partitions that were loaded from checkpoints.
    resumed_count: int = 0


def _reduce_partition(
    chunk: Callable[..., Any],
    checkpoints: Checkpoints | None,
    blocks: Iterable[Block],
    *extra_inputs: Iterable[Any],
) -> list[_Reduction]:
    """Call `chunk` on the blocks of one partition, and collect their read statistics."""
    block_statistics = []
    partition_index = 0

    def iterate_blocks() -> Iterator[Block]:
        nonlocal partition_index
        for block in blocks:
            partition_index = block.part
            block_statistics.append(block.notes)
            yield block

    value = chunk(iterate_blocks(), *extra_inputs)
    read_statistics = ReadStatistics.merge(block_statistics)
    if checkpoints:
        checkpoints.save(partition_index, (value, read_statistics))
    return [_Reduction(value, read_statistics)]


def _load_reduction(checkpoint_url: str) -> _Reduction:
    value, read_statistics = load_checkpoint(checkpoint_url)
    return _Reduction(value, read_statistics, resumed_count=1)


def _combine_reductions(
    combine: Callable[[Iterable[Any]], Any], reductions: Iterable[_Reduction]
) -> _Reduction:
    values, statistics, resumed_counts = zip(*reductions, strict=True)
    return _Reduction(combine(values), ReadStatistics.merge(statistics), sum(resumed_counts))


def _map_blocks(function: Callable[[Block], Any], blocks: Iterable[Block]) -> list[Any]:
    return list(map(function, blocks))


@dataclass(frozen=True)
class Dataset:
    """Input files and their reader configuration. Implements `TrainingDataset` on Dask."""

    workspace: Workspace
    files: Files
    reader_config: ReaderConfig
    #: Whether the user chose the block size.
    has_fixed_blocks: bool = False
    #: Applied to every block, for example to hold rows out.
    view: View | None = None
    #: The optimistic plan and, if that proved wrong, the exact one. Views share this list.
    _plans: list[Plan] = field(default_factory=list)

    @property
    def slot_count(self) -> int:
        """The number of tasks that can run concurrently."""
        return self.workspace.engine.slot_count

    def with_view(self, view: View | None) -> Dataset:
        """Return the dataset with `view` in place of its current view, and the same plan."""
        return replace(self, view=view)

    def replace_reader_config(self, **changes: Any) -> Dataset:
        """Return the dataset with `changes` to its reader config. A change discards the plan."""
        reader_config = replace(self.reader_config, **changes)
        if reader_config == self.reader_config and reader_config.only is self.reader_config.only:
            return self
        return replace(self, reader_config=reader_config, _plans=[])

    def read_labels_only(self) -> Dataset:
        """Return the same rows without the features of their texts, for a quick pass."""
        if self.reader_config.spec.word_ids:
            return self
        return self.replace_reader_config(labels_only=True)

    def balance_partitions(self, min_block_size: int = 4 << 20) -> Dataset:
        """Choose a block size, in bytes, that gives every slot the same number of partitions."""
        if self.has_fixed_blocks:
            return self
        byte_count = self.files.size
        partitions_per_slot = ceil(byte_count / (self.slot_count * self.reader_config.block_size))
        block_size = ceil(byte_count / (self.slot_count * partitions_per_slot))
        return self.replace_reader_config(block_size=max(block_size, min_block_size))

    @property
    def plan(self) -> Plan:
        """The current partitioning of the files, which is created on first use."""
        if not self._plans:
            self._add_plan(may_assume=True)
        return self._plans[-1]

    def _add_plan(self, may_assume: bool) -> None:
        """Partition the files. With `may_assume`, the plan may rest on unverified assumptions."""
        planner = Planner(
            self.workspace.engine.map_tasks, lambda: self.workspace.scratch, may_assume
        )
        with self.workspace.measure_time("plan"):
            self._plans.append(self.files.format.plan(self.files, self.reader_config, planner))

    def _run_pass(
        self,
        title: str,
        build_graph: Callable[[Bag], Bag],
        get_statistics: Callable[[Any], ReadStatistics] = lambda result: result.read_statistics,
    ) -> Any:
        """Return the single element of `build_graph(blocks)`.

        If the result's read statistics refute the plan, the pass is repeated with an exact plan.
        """
        while True:
            plan = self.plan
            with self.workspace.measure_time(title.lower()):
                bag = build_graph(create_block_bag(plan.partitions, self.view))
                (result,) = self.workspace.engine.compute(bag, title)
            read_statistics = get_statistics(result)
            try:
                plan.verify(read_statistics)
            except ReplanError:
                if len(self._plans) > 1:
                    raise InputError(f"{self.files} changed during the run. Run again.") from None
                self._add_plan(may_assume=False)
            else:
                self.workspace.contents.update([*plan.contents, *read_statistics.contents])
                check_rejection_limit(read_statistics.rejections, self.reader_config.max_rejected)
                return result

    def reduce[Result](
        self,
        title: str,
        chunk: Callable[..., Result],
        combine: Callable[[Iterable[Result]], Result],
        ahead: Sequence[Callable[[Block], Any]] = (),
        beside: Sequence[Dataset] = (),
        checkpoints: Checkpoints | None = None,
    ) -> tuple[Result, ReadStatistics]:
        """Call `chunk` on the blocks of each partition, and `combine` the results in input order.

        After the blocks, `chunk` gets one argument for each function in `ahead`: its results for
        these blocks, computed in a separate task. Then it gets one for each dataset in `beside`:
        that dataset's blocks of the same partition.

        Partitions that `checkpoints` lists as finished are loaded instead of being recomputed.
        """
        if checkpoints and len(self._plans) == 1 and checkpoints.for_plan(2).list_finished():
            # The interrupted run had already refuted the optimistic plan.
            self._add_plan(may_assume=False)

        def build_graph(blocks: Bag) -> Bag:
            plan_checkpoints = checkpoints.for_plan(len(self._plans)) if checkpoints else None
            finished = plan_checkpoints.list_finished() if plan_checkpoints else {}
            pending = [index for index in range(blocks.npartitions) if index not in finished]
            if finished:
                partitions = [self.plan.partitions[index] for index in pending]
                blocks = create_block_bag(partitions, self.view)
            extra_inputs = [
                blocks.map_partitions(partial(_map_blocks, function), token="search")
                for function in ahead
            ]
            extra_inputs += [create_block_bag(dataset.plan.partitions) for dataset in beside]
            reduce_blocks = partial(_reduce_partition, chunk, plan_checkpoints)
            reductions = map_partitions(reduce_blocks, blocks, *extra_inputs, token=title.lower())
            if finished:
                loaded = create_result_bag(_load_reduction, list(finished.values()), "resume")
                reductions = interleave_partitions([reductions, loaded], [pending, finished])
            return reduce_tree(reductions, partial(_combine_reductions, combine), "combine")

        reduction = self._run_pass(title, build_graph)
        self.workspace.resumed = reduction.resumed_count
        return reduction.value, reduction.read_statistics

    def count(
        self, title: str, writer: CountsWriter, transform: BlockTransform | None = None
    ) -> CountResult:
        """Count the labelled rows by feature and class, and write the selected features."""

        def build_graph(blocks: Bag) -> Bag:
            if transform:
                blocks = blocks.map_partitions(transform, token="prepare")
            return write_counts(count_blocks(blocks, self._sharding), writer)

        return self._run_pass(title, build_graph)

    def count_folds(self, folds: Folds, writers: Sequence[CountsWriter]) -> list[CountResult]:
        """Write the counts of the rows outside fold i through `writers[i]`, in one pass."""

        def build_graph(blocks: Bag) -> Bag:
            tagged_blocks = blocks.map(folds.tag_classes_by_fold)
            shards = count_blocks(tagged_blocks, self._sharding, folds.count + 1)
            return write_fold_counts(shards, writers)

        return self._run_pass("Counting", build_graph, lambda results: results[0].read_statistics)

    @cached_property
    def _sharding(self) -> Sharding:
        max_ngram_length = self.reader_config.spec.ngrams
        return plan_sharding(
            self.plan.partitions, self.files.size, max_ngram_length, self.workspace.engine
        )

    def map_tasks[Result](
        self, function: Callable[[Any], Result], items: Sequence[Any], title: str
    ) -> list[Result]:
        """Run `function` on each of `items`, timed under `title` up to its first comma."""
        with self.workspace.measure_time(title.lower().partition(",")[0]):
            return self.workspace.engine.map_tasks(function, items, title)

    def create_scratch_store(self) -> ArtifactStore:
        """Create an empty store that is removed when the run ends."""
        return self.workspace.create_scratch_store()

    def clear_process_cache(self) -> None:
        """Drop the values that tasks have cached in the worker processes."""
        self.workspace.engine.free_memory()
