"""A job's inputs in memory or on Dask. They are written to scratch as Parquet, and read from it."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import dask
import numpy as np
import pyarrow.parquet as pq
from dask.bag import Bag

from nbdask.api.tables import has_unnamed_fields, to_table
from nbdask.config.options import Options
from nbdask.errors import OptionError
from nbdask.filesystem.bulk import copy_files
from nbdask.filesystem.files import list_directory, open_atomic
from nbdask.runtime.alignment import AlignedInput, get_pandas_index, load_column, map_aligned
from nbdask.runtime.executor import TaskExecutor, get_active_client
from nbdask.runtime.graphs import is_dask_frame, materialize
from nbdask.runtime.workspace import Workspace

_ROW_GROUP_SIZE = 8192


@dataclass(frozen=True)
class WrittenPartition:
    """One partition of an input, as it was evaluated. An empty partition has no file."""

    row_count: int
    #: Its pandas index, if it has one and the job's result needs it.
    index: Any
    #: Whether its rows were pairs, so that the order label, text was assumed.
    has_assumed_columns: bool


def _write_partition(
    directory: str,
    options: Options,
    keep_index: bool,
    partition_index: int,
    rows: Any,
    labels: Any = None,
    keep_empty: bool = False,
) -> WrittenPartition:
    """Write one partition as a Parquet file, unless it is empty and `keep_empty` is false."""
    table = to_table(rows, options, labels)
    if len(table) or keep_empty:
        with open_atomic(f"{directory}/part-{partition_index}.parquet") as file:
            pq.write_table(table, file, _ROW_GROUP_SIZE, compression="none", write_statistics=False)
    index = get_pandas_index(rows) if keep_index else None
    index = None if index is None else index.copy(deep=True)
    has_assumed_columns = labels is None and has_unnamed_fields(rows, options)
    return WrittenPartition(len(table), index, has_assumed_columns)


def _select_shuffle_method(executor: TaskExecutor) -> AbstractContextManager[Any]:
    """Override Dask's default, which suits the active client, if the job runs elsewhere.

    A P2P shuffle needs a cluster, and a disk shuffle needs one machine.
    """
    if bool(executor.check_visible) == bool(get_active_client()):
        return nullcontext()
    return dask.config.set({"dataframe.shuffle.method": "tasks"})


def _check_labels(data: Any, labels: Any) -> None:
    """Raise unless `labels` is None or can be paired with the rows of `data`."""
    if labels is None:
        return
    if isinstance(data, set | frozenset):
        raise OptionError("A set has no order to pair labels with. Give the data as a list.")
    if dask.is_dask_collection(labels):
        return
    if isinstance(labels, str | bytes | Mapping | set | frozenset) or not np.iterable(labels):
        raise OptionError(
            f"For data in memory, labels must be a sequence with a label for each row; got "
            f"{type(labels).__name__}. To name the label column, use label=."
        )


@dataclass
class InMemoryInputs:
    """The inputs of one job that are not files, by placeholder name."""

    #: The data and the labels (or None) of each input.
    inputs: Mapping[str, tuple[Any, Any]]
    #: Provides the column names for rows that have none.
    options: Options
    #: The input whose pandas index the result needs.
    indexed_name: str | None = None
    #: The partitions of each input that has been written.
    partitions: dict[str, list[WrittenPartition]] = field(default_factory=dict)
    #: The directories of Dask inputs that were evaluated together with an earlier input.
    _directories: dict[str, str] = field(default_factory=dict)

    def get_writers(self) -> dict[str, Any]:
        """Return, for each input, the function that writes it to a directory."""
        return {name: partial(self._write_input, name) for name in self.inputs}

    def get_indexes(self) -> list[Any] | None:
        """Return the pandas index of each partition of the input `indexed_name`, if it has one."""
        partitions = self.partitions.get(self.indexed_name or "")
        if not partitions or partitions[0].index is None:
            return None
        return [partition.index for partition in partitions]

    def _get_partition_writer(self, name: str, directory: str) -> Any:
        return partial(_write_partition, directory, self.options, name == self.indexed_name)

    def _write_input(self, name: str, workspace: Workspace, directory: str) -> None:
        self._write_partitions(name, workspace, directory)
        if any(partition.has_assumed_columns for partition in self.partitions[name]):
            workspace.has_assumed_columns = True

    def _write_partitions(self, name: str, workspace: Workspace, directory: str) -> None:
        """Write the input `name` to `directory`, as one file at least."""
        data, labels = self.inputs[name]
        _check_labels(data, labels)
        write = self._get_partition_writer(name, directory)
        if not dask.is_dask_collection(data):
            if dask.is_dask_collection(labels):
                with _select_shuffle_method(workspace.engine):
                    labels = load_column("labels", labels, partial(_compute_bag, workspace))
            self.partitions[name] = [write(0, data, materialize(labels), keep_empty=True)]
            return
        if source := self._directories.get(name):
            copy_files(
                {f"{directory}/{file}": f"{source}/{file}" for file in list_directory(source)}
            )
        else:
            self._write_collections(name, workspace, directory)
        if not any(partition.row_count for partition in self.partitions[name]):
            rows = data._meta if is_dask_frame(data) else []
            write(0, rows, None if labels is None else [], keep_empty=True)

    def _write_collections(
        self, first_name: str, workspace: Workspace, first_directory: str
    ) -> None:
        """Write all Dask inputs from one evaluation, as they may be splits of one collection."""
        aligned_inputs = []
        for name, (data, labels) in self.inputs.items():
            if dask.is_dask_collection(data):
                _check_labels(data, labels)
                directory = (
                    first_directory if name == first_name else workspace.create_scratch_store().url
                )
                self._directories[name] = directory
                write = partial(_write_with_name, name, self._get_partition_writer(name, directory))
                columns = {} if labels is None else {"labels": materialize(labels)}
                aligned_inputs.append(AlignedInput(write, data, columns))
        with _select_shuffle_method(workspace.engine):
            written = map_aligned(aligned_inputs, partial(_compute_bag, workspace), "write-input")
        for name, partition in _compute_bag(workspace, written):
            self.partitions.setdefault(name, []).append(partition)


def _write_with_name(name: str, write: Any, *arguments: Any, **keywords: Any) -> tuple[str, Any]:
    return name, write(*arguments, **keywords)


def _compute_bag(workspace: Workspace, bag: Bag) -> list[Any]:
    return workspace.engine.compute(bag, "Gathering")
