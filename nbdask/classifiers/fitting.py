"""The two steps of every fit, counting and training, on Dask or in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from nbdask.block import Block
from nbdask.classifiers.base import Algorithm, Model, ModelSpec, TrainingDataset, TrainingOptions
from nbdask.model.artifact_store import ArtifactStore
from nbdask.model.counts_writer import CountResult

#: An undecided min_df becomes 2 if the data has more features than this, and otherwise 1.
_MAX_UNPRUNED_FEATURE_COUNT = 200_000


def _write_blocks(
    algorithm: Algorithm, store: ArtifactStore, blocks: Iterable[Block]
) -> Iterator[Block]:
    """Call `write_block` on each block, and record its files for `CountResult.files`."""
    for block_index, block in enumerate(blocks):
        files = algorithm.write_block(store, block, f"{block.part:06}{block_index:06}")
        yield replace(block, notes=replace(block.notes, written_files=tuple(files.items())))


def count_features(
    store: ArtifactStore, dataset: TrainingDataset, spec: ModelSpec, *, scoring_only: bool = False
) -> tuple[Model, CountResult]:
    """Run the counting pass, and return the untrained model for `train_model`.

    With `scoring_only`, omit the files that only updates and coverage statistics need.
    """
    writer = spec.create_counts_writer(
        store, keep_unpruned=spec.supports_update and not scoring_only, keep_seen=not scoring_only
    )
    algorithm = spec.algorithm
    transform = partial(_write_blocks, algorithm, store) if algorithm.writes_blocks else None
    result = dataset.count("Counting", writer, transform)
    if spec.selection.min_df is None:
        if result.seen_feature_count <= _MAX_UNPRUNED_FEATURE_COUNT:
            return count_features(store, dataset, spec.replace(min_df=1), scoring_only=scoring_only)
        spec = spec.replace(min_df=2)
    return Model.from_count_result(spec, store, result), result


def train_model(
    dataset: TrainingDataset,
    model: Model,
    *,
    calibrate: bool = True,
    check_convergence: bool = True,
) -> Model:
    """Run the algorithm's training step, if it has one. See `TrainingOptions` for the keywords."""
    if not model.spec.needs_training:
        return model
    options = TrainingOptions(calibrate, check_convergence)
    # The copy has a new cache key, so what tasks loaded of the untrained model is not reused.
    return replace(model.spec.algorithm.train(dataset, model, options))
