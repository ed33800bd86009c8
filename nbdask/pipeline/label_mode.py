"""Deciding whether lists of labels mean multi-label. They do unless every list has one label."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from nbdask.block import Block
from nbdask.classifiers.base import Model, ModelSpec
from nbdask.readers.planning import Partition
from nbdask.runtime.dataset import Dataset


def _is_block_single_label(block: Block) -> bool:
    """Return whether each labelled row has exactly one label besides the all-rows class."""
    return bool(np.isin(np.diff(block.labels.indptr), (0, 2)).all())


def _is_partition_single_label(partition: Partition) -> bool:
    return all(map(_is_block_single_label, partition.read_blocks()))


def _are_blocks_single_label(blocks: Iterable[Block]) -> bool:
    """Test `blocks` without short-circuiting, as the plan is verified against all of them."""
    results = list(map(_is_block_single_label, blocks))
    return all(results)


def _is_single_label(dataset: Dataset) -> bool:
    """Scan the labels of all rows, unless the first partition already has a multi-label row."""
    labels = dataset.with_view(None).read_labels_only()
    partitions = labels.plan.partitions
    if not labels.map_tasks(_is_partition_single_label, partitions[:1], "Checking")[0]:
        return False
    return len(partitions) == 1 or labels.reduce("Checking", _are_blocks_single_label, all)[0]


def _set_label_mode(
    dataset: Dataset, spec: ModelSpec, multilabel: bool
) -> tuple[Dataset, ModelSpec]:
    spec = spec.replace(multilabel=multilabel, single_label_lists=not multilabel)
    return dataset.replace_reader_config(spec=spec.reading), spec


def resolve_training_label_mode(dataset: Dataset, spec: ModelSpec) -> tuple[Dataset, ModelSpec]:
    """Set `multilabel` and `single_label_lists` for a new model, from all of its rows."""
    if dataset.plan.multilabel and not spec.reading.single_label_lists:
        if _is_single_label(dataset):
            dataset, spec = _set_label_mode(dataset, spec, multilabel=False)
        else:
            spec = spec.replace(multilabel=True)
    spec.algorithm.validate(spec)
    return dataset, spec


def resolve_input_label_mode(dataset: Dataset, model: Model) -> tuple[Dataset, Model]:
    """Switch to multi-label reading if the model's rows had one label each, and these do not."""
    if (
        not model.spec.reading.single_label_lists
        or dataset.reader_config.no_labels
        or not dataset.plan.multilabel
    ):
        return dataset, model
    multilabel_dataset, spec = _set_label_mode(dataset, model.spec, multilabel=True)
    if _is_single_label(multilabel_dataset):
        return dataset, model
    return multilabel_dataset, replace(model, spec=spec)
