"""The arguments of `Algorithm.merge`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nbdask.classifiers.base import Model


@dataclass(frozen=True)
class RemovedRowRange:
    """The training rows `start:stop` of a model, which came from one removed file."""

    start: int
    stop: int
    #: The number of records in that file, including unlabelled and rejected ones.
    record_count: int


@dataclass(frozen=True)
class MergeInput:
    """A model that is one term of a sum of models."""

    model: Model
    #: The number of records in its training files, excluding the removed files.
    record_count: int
    #: The result of `Algorithm.locate_removed_rows`.
    removed_ranges: Sequence[RemovedRowRange] = ()


@dataclass(frozen=True)
class MergeRequest:
    """The models to add and to subtract, and the means to do so."""

    #: The models to add, in the order of their training input.
    inputs: Sequence[MergeInput]
    #: The models to subtract. Each was counted and trained on removed rows, without `write_block`.
    removed_models: Sequence[Model]
    #: Calls a function on each item in a separate task, and returns the results.
    map_tasks: Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]
    #: Small files of rows should be concatenated up to this many rows.
    max_joined_row_count: int
