"""Dual coordinate descent on a `Problem`, in rounds of tasks.

Groups of classes are independent tasks. A large data set is also split into shards: in each round,
every shard descends from the shared weights, and their updates are added (CoCoA+; Ma et al., 2015).
The shards depend only on the rows, and therefore so does the result.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import batched, pairwise, product
from typing import Any

import numpy as np

from nbdask.cancellation import iterate_until_cancelled
from nbdask.classifiers.linear.batches import TrainingBatch
from nbdask.classifiers.linear.prior import set_variances
from nbdask.classifiers.linear.problem import MAX_EPOCHS, Problem
from nbdask.classifiers.linear.validation import drop_leaked_features, select_validation_rows
from nbdask.kernels.arrays import Array, BoolArray, Float64Array, Int64Array
from nbdask.kernels.descent import allocate_weight_table, run_epoch
from nbdask.model.arrays_file import ARRAYS_CODEC

#: Calls a function on each item as a task, under a progress title.
type MapTasks = Callable[[Callable[[Any], Any], Sequence[Any], str], list[Any]]

#: The epochs in a round, with one shard and with several.
_UNSHARDED_ROUND_EPOCHS = 25
_SHARDED_ROUND_EPOCHS = 2
#: With several shards, each round counts as this many epochs towards `Problem.max_epochs`.
_SHARDED_ROUND_BUDGET = 4 * _SHARDED_ROUND_EPOCHS


@dataclass(frozen=True)
class _ClassGroup:
    """Classes that one task trains together, and the names of the files that hold their state."""

    classes: slice
    #: Whether each class has yet to converge.
    is_active: BoolArray
    #: The rounds that the group has completed.
    round_count: int = 0
    #: The validation fold that the last round held out.
    fold: int | None = None

    def advance(self) -> _ClassGroup:
        """Return the group as of the end of the current round."""
        return replace(self, round_count=self.round_count + 1)

    def format_file_name(self, prefix: str, shard: int = 0) -> str:
        return f"{prefix}-{self.classes.start}-{self.round_count}-{shard}"

    @property
    def weights_file(self) -> str:
        return self.format_file_name("weights")


def _load_weight_table(
    problem: Problem, group: _ClassGroup, first_batch: TrainingBatch, fold: int | None
) -> Array:
    """Return the table of the current weights, and of the variances that a shard descends with."""
    table = allocate_weight_table(problem.column_count, problem.lane_count)
    weights, variances = table[:, :, : len(group.is_active)].swapaxes(0, 1)
    if group.round_count:
        weights[:] = problem.store.read(ARRAYS_CODEC, group.weights_file)[0]
    # The Bayes prior depends on the fold. For fixed duals, a weight is proportional to its
    # variance, so a warm start must rescale it.
    needs_rescaling = problem.bayes_prior and group.round_count > 0 and group.fold != fold
    if needs_rescaling:
        set_variances(problem, group.classes, first_batch, group.fold, table)
        weights /= variances
    set_variances(problem, group.classes, first_batch, fold, table)
    if needs_rescaling:
        weights *= variances
    if problem.shard_count > 1:
        variances *= problem.count_shards_per_column()
    return table


def _read_duals(problem: Problem, group: _ClassGroup, shard: int) -> dict[int, Array]:
    """Return writable (rows, classes) duals by batch index; none before the first round."""
    if not group.round_count:
        return {}
    arrays = problem.store.read(ARRAYS_CODEC, group.format_file_name("duals", shard))
    return dict(zip(problem.get_batch_indices(shard), map(np.array, arrays), strict=True))


def _permute_training_rows(batch: TrainingBatch, seed: int, fold: int | None) -> Int64Array:
    """Return the row indices of `batch` in random order, without the validation rows of `fold`."""
    # Seeds 0 and 1 select the samples and the validation rows.
    rows = batch.permute_rows(seed + 2)
    return rows if fold is None else rows[~np.isin(rows, select_validation_rows(batch, fold))]


def _descend_shard(
    problem: Problem, round_seed: int, fold: int | None, task: tuple[_ClassGroup, int]
) -> Float64Array:
    """Run one round for the (group, shard) of `task`, and write its new duals and weights.

    Return the duality gaps and the objectives, as (2, classes).
    """
    group, shard = task
    is_sharded = problem.shard_count > 1
    is_active = group.is_active
    first_batch = problem.load_batch(0)
    table = _load_weight_table(problem, group, first_batch, fold)
    weights = table[:, 0, : len(is_active)]
    initial_weights = weights.copy() if is_sharded else None
    duals = _read_duals(problem, group, shard)
    costs: dict[int, Array] = {}
    curvatures: dict[int, Array] = {}
    epoch_statistics = []
    epoch_count = _SHARDED_ROUND_EPOCHS if is_sharded else _UNSHARDED_ROUND_EPOCHS
    for epoch in range(min(epoch_count, problem.max_epochs)):
        statistics = np.zeros((2, len(is_active)))
        seed = round_seed * MAX_EPOCHS + epoch
        for index in iterate_until_cancelled(problem.get_batch_indices(shard)):
            batch = first_batch if index == 0 else problem.load_batch(index)
            if index not in costs:
                costs[index] = problem.costs.compute_signed_costs(group.classes, batch)
                curvatures[index] = np.zeros((len(batch.keys), problem.lane_count), np.float32)
                duals.setdefault(index, np.zeros_like(costs[index]))
            order = _permute_training_rows(batch, seed, fold if index == 0 else None)
            statistics += run_epoch(
                table, batch.matrix, order, costs[index], curvatures[index], is_active, duals[index]
            )
        gaps, objectives = statistics
        gaps *= is_active
        epoch_statistics.append(statistics)
        if not is_sharded:
            is_active = gaps > problem.tolerance * objectives
            if not is_active.any():
                break

    store = problem.store
    next_group = group.advance()
    store.write(ARRAYS_CODEC, list(duals.values()), next_group.format_file_name("duals", shard))
    if initial_weights is None:
        store.write(ARRAYS_CODEC, [np.ascontiguousarray(weights)], next_group.weights_file)
        return epoch_statistics[-1]
    update = (weights - initial_weights) / problem.count_shards_per_column()
    if shard == 0:
        update += initial_weights
    store.write(ARRAYS_CODEC, [update], next_group.format_file_name("update", shard))
    # Only the first epoch measures the shared weights; later ones measure the shard's own.
    return epoch_statistics[0]


def _sum_updates(problem: Problem, group: _ClassGroup) -> None:
    """Write the round's weights: the sum of the shards' updates. Shard 0's has the old weights."""
    next_group = group.advance()
    updates = (
        problem.store.read(ARRAYS_CODEC, next_group.format_file_name("update", shard))[0]
        for shard in iterate_until_cancelled(range(problem.shard_count))
    )
    problem.store.write(ARRAYS_CODEC, [reduce(np.add, updates)], next_group.weights_file)


def _remove_previous_state(problem: Problem, group: _ClassGroup) -> None:
    """Remove the files that the round that started from `group` has superseded."""
    for shard in range(problem.shard_count):
        problem.store.remove(group.format_file_name("duals", shard))
        problem.store.remove(group.advance().format_file_name("update", shard))
    problem.store.remove(group.weights_file)


def _score_validation_rows(problem: Problem, group: _ClassGroup) -> tuple[Array, BoolArray]:
    batch = problem.load_batch(0)
    rows = batch.take(select_validation_rows(batch, group.fold))
    (weights,) = problem.store.read(ARRAYS_CODEC, group.weights_file)
    scores = drop_leaked_features(problem, rows.matrix) @ weights
    return scores, rows.labels[:, group.classes].toarray() > 0


def _split_classes(problem: Problem, slot_count: int) -> list[_ClassGroup]:
    """Split the classes into groups that fit the lanes, and whose tasks fill `slot_count` slots."""
    class_count = problem.class_count
    group_count = -(-class_count // problem.lane_count)
    if group_count > 1:
        concurrent_groups = -(-slot_count // problem.shard_count)
        group_count = min(-(-group_count // concurrent_groups) * concurrent_groups, class_count)
    bounds = pairwise(class_count * index // group_count for index in range(group_count + 1))
    return [_ClassGroup(slice(start, stop), np.ones(stop - start, bool)) for start, stop in bounds]


class Solver:
    """Schedules the rounds. The weights and duals stay in `problem.store`."""

    def __init__(self, problem: Problem, map_tasks: MapTasks, slot_count: int) -> None:
        """Start from zero weights. `slot_count` is the number of tasks that can run at once."""
        self.problem = problem
        self.round_count = 0
        self._map_tasks = map_tasks
        self._groups = _split_classes(problem, slot_count)

    def _run_round(self, round_seed: int, fold: int | None) -> None:
        """Run one round for the groups that have an active class."""
        problem = self.problem
        active_groups = {
            index: group for index, group in enumerate(self._groups) if group.is_active.any()
        }
        self.round_count += 1
        title = f"Training, round {self.round_count}"
        tasks = list(product(active_groups.values(), range(problem.shard_count)))
        results = self._map_tasks(partial(_descend_shard, problem, round_seed, fold), tasks, title)
        if problem.shard_count > 1:
            self._map_tasks(partial(_sum_updates, problem), list(active_groups.values()), title)
        results_by_group = batched(results, problem.shard_count, strict=True)
        for (index, group), statistics in zip(active_groups.items(), results_by_group, strict=True):
            _remove_previous_state(problem, group)
            gaps, objectives = reduce(np.add, statistics)
            is_active = group.is_active & (gaps > problem.tolerance * objectives)
            self._groups[index] = replace(group.advance(), is_active=is_active, fold=fold)

    def solve(self, fold: int | None = None) -> bool:
        """Run rounds up to `problem.max_epochs`, and return whether all classes converged.

        With a validation `fold` to hold out, start from zero. With None, train on all rows, and
        warm-start from the previous solution.
        """
        self._groups = [
            replace(
                group,
                is_active=np.ones_like(group.is_active),
                round_count=group.round_count if fold is None else 0,
            )
            for group in self._groups
        ]
        is_sharded = self.problem.shard_count > 1
        round_budget = _SHARDED_ROUND_BUDGET if is_sharded else _UNSHARDED_ROUND_EPOCHS
        for round_index in range(-(-self.problem.max_epochs // round_budget)):
            self._run_round(round_seed=2 * round_index + (fold is None), fold=fold)
            if not any(group.is_active.any() for group in self._groups):
                return True
        return False

    def compute_validation_scores(self) -> tuple[Float64Array, BoolArray]:
        """Return the (rows, classes) scores and true labels of the fold last held out."""
        score_group = partial(_score_validation_rows, self.problem)
        results = self._map_tasks(score_group, self._groups, "Calibrating")
        scores, y_true = zip(*results, strict=True)
        return np.hstack(scores).astype(float), np.hstack(y_true)

    @property
    def weight_files(self) -> list[str]:
        """The files in `problem.store` that each hold (columns, classes), in class order."""
        return [group.weights_file for group in self._groups]
