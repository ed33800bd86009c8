"""Merging the files that an algorithm stores besides the counts, such as rows of references."""

from collections.abc import Sequence

from nbdask.classifiers.base import Model
from nbdask.classifiers.merging import MergeInput, MergeRequest
from nbdask.pipeline.context import Job

#: Files are concatenated up to this many rows, so that small updates do not each leave a file.
_JOINED_ROWS = 4096


def merge_algorithm_files(
    job: Job, model: Model, inputs: Sequence[MergeInput], removed_models: Sequence[Model]
) -> Model:
    """Call the `merge` hook of `model`, which holds the summed counts."""
    trained_models = [removed for removed in removed_models if removed.document_count]
    request = MergeRequest(inputs, trained_models, job.engine.map_tasks, _JOINED_ROWS)
    return model.spec.algorithm.merge(model, request)
