"""Files as lazy Dask collections, for other tools to work on."""

import atexit
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Unpack

import dask
import dask.array
import numpy as np
import pyarrow as pa
from dask.bag import Bag
lazy import sparse

from nbdask.api.arguments import parse_arguments
from nbdask.api.keywords import Keywords
from nbdask.block import ALL_ROWS_CLASS, Block, format_feature_name
from nbdask.features.names import choose_canonical_names
from nbdask.kernels.csr import remap_columns, vstack_csr
from nbdask.kernels.lexicon import Lexicon, factorize
from nbdask.kernels.strings import argsort_names
from nbdask.pipeline.context import open_job
from nbdask.pipeline.datasets import create_training_dataset
from nbdask.pipeline.discovery import find_files
from nbdask.readers.planning import Partition
from nbdask.runtime.bags import create_block_bag
from nbdask.runtime.dataset import Dataset


@dataclass(frozen=True)
class _CorpusStatistics:
    """The feature names, chunk sizes and label frequencies that one pass over a corpus finds."""

    features: pa.Array
    #: (partition index, row count) of each block.
    block_sizes: list[tuple[int, int]]
    #: (label, row count) of each class of each block.
    label_counts: list[tuple[str, int]]

    @classmethod
    def from_block(cls, block: Block) -> _CorpusStatistics:
        row_counts = np.bincount(block.labels.indices, minlength=len(block.classes)).tolist()
        label_counts = list(zip(block.classes, row_counts, strict=True))
        features = block.drop_unused_features().features
        return cls(features, [(block.part, len(block))], label_counts)

    @classmethod
    def merge(cls, statistics: Iterable[_CorpusStatistics]) -> _CorpusStatistics:
        items = list(statistics)
        return cls(
            factorize([item.features for item in items])[0],
            [pair for item in items for pair in item.block_sizes],
            [pair for item in items for pair in item.label_counts],
        )


def _compute_statistics(blocks: Iterable[Block]) -> _CorpusStatistics:
    return _CorpusStatistics.merge(map(_CorpusStatistics.from_block, blocks))


def _read_count_chunk(partition: Partition, lexicon: Lexicon, feature_count: int) -> Any:
    """Return the partition's (rows, feature_count) counts as a `sparse.COO`."""
    matrices = []
    for block in partition.read_blocks():
        values = block.matrix.data.astype(np.int64)
        column_indices = lexicon.find(block.features)
        matrices.append(remap_columns(block.matrix, values, column_indices, feature_count))
    return sparse.COO.from_scipy_sparse(vstack_csr(matrices).sorted_indices())


def _read_label_chunk(partition: Partition, canonical_names: dict[str, str]) -> np.ndarray:
    """Return an object array with each row's label, list of labels, or None."""
    is_multilabel = ALL_ROWS_CLASS in canonical_names
    labels: list[Any] = []
    for block in partition.read_blocks():
        classes = np.array([canonical_names[name] for name in block.classes], object)
        rows = np.split(classes[block.labels.indices], block.labels.indptr[1:-1])
        for row in rows[: len(block)]:
            label = sorted(set(row) - {ALL_ROWS_CLASS}) if is_multilabel else "".join(row)
            labels.append(label if len(row) else None)
    return np.fromiter(labels, object, len(labels))


class Corpus:
    """Documents in files. They are read when a property is first used, or a collection computed.

    Examples
    --------
    >>> nbdask.read([("apple", "red round"), ("banana", "long")]).labels.compute().tolist()
    ['apple', 'banana']
    """

    def __init__(self, dataset: Dataset, stack: ExitStack) -> None:
        self._dataset = dataset
        # Collections may outlive this object and still read its scratch files, if it has any.
        atexit.register(stack.close)

    def __repr__(self) -> str:
        return f"<nbdask corpus: {self._dataset.files}>"

    @cached_property
    def _statistics(self) -> _CorpusStatistics:
        """The result of one pass over the corpus, with the features sorted."""
        result, _ = self._dataset.reduce("Surveying", _compute_statistics, _CorpusStatistics.merge)
        self._dataset.workspace.finish()
        return replace(result, features=result.features.take(argsort_names(result.features)))

    @property
    def feature_names(self) -> list[Any]:
        """The sorted names of the array's columns: words, column=value, or the ids of triples."""
        return [
            name if isinstance(name, int) else format_feature_name(name)
            for name in self._statistics.features.to_pylist()
        ]

    @property
    def blocks(self) -> Bag:
        """A bag of `nbdask.block.Block`, each with its own feature names."""
        self._statistics  # noqa: B018 - only a full pass confirms the plan for triples
        return create_block_bag(self._dataset.plan.partitions)

    def _build_array(
        self, read_chunk: Any, arguments: tuple[Any, ...], meta: Any, row_shape: tuple[int, ...]
    ) -> dask.array.Array:
        """Return an array with the chunk `read_chunk(partition, *arguments)` for each partition."""
        partition_indices, block_row_counts = zip(*self._statistics.block_sizes, strict=True)
        row_counts = np.bincount(partition_indices, block_row_counts).astype(int).tolist()
        tasks = (
            dask.delayed(read_chunk)(dask.delayed(partition, traverse=False), *arguments)
            for partition in self._dataset.plan.partitions
        )
        chunks = [
            dask.array.from_delayed(task, (row_count, *row_shape), meta=meta)
            for task, row_count in zip(tasks, row_counts, strict=True)
        ]
        return dask.array.concatenate(chunks)

    def to_dask_array(self) -> dask.array.Array:
        """Return the (documents, features) counts, with `sparse.COO` chunks."""
        features = self._statistics.features
        lexicon = dask.delayed(Lexicon.from_names)(dask.delayed(features, traverse=False))
        meta = sparse.zeros((0, 0), np.int64)
        return self._build_array(
            _read_count_chunk, (lexicon, len(features)), meta, (len(features),)
        )

    @property
    def labels(self) -> dask.array.Array:
        """Each row's label, list of labels or None, chunked like `to_dask_array()`."""
        label_counts = self._statistics.label_counts
        names = [name for name, _ in label_counts]
        canonical_names = choose_canonical_names(
            names,
            (row_count for _, row_count in label_counts),
            self._dataset.reader_config.spec.get_class_key,
        )
        mapping = dask.delayed(dict(zip(names, canonical_names, strict=True)), traverse=False)
        return self._build_array(_read_label_chunk, (mapping,), np.empty(0, object), ())


def read(data: Any, **options: Unpack[Keywords]) -> Corpus:
    """Open documents as a lazy corpus, for other tools.

    Parameters
    ----------
    data : files or data in memory. The keywords are the options for files, columns and tokens.

    Examples
    --------
    >>> corpus = nbdask.read([("apple", "red round"), ("banana", "long")])
    >>> corpus.feature_names, corpus.to_dask_array().shape
    (['long', 'red', 'round'], (2, 3))
    """
    parsed_options, in_memory = parse_arguments("read", {**options}, train=data)
    with ExitStack() as stack:
        job = stack.enter_context(open_job("read", parsed_options, in_memory.get_writers()))
        parsed_options.require("train")
        dataset, _ = create_training_dataset(
            job, find_files(job, parsed_options.train, parsed_options.labels)
        )
        return Corpus(dataset.replace_reader_config(training=False), stack.pop_all())
