"""Trials: candidates fitted in memory on all folds of a sample but one, and scored on that."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np
import xxhash

from nbdask.block import ALL_ROWS_CLASS, Block, ReadStatistics
from nbdask.cancellation import iterate_until_cancelled
from nbdask.classifiers.base import BlockTransform, ModelSpec, Settings
from nbdask.classifiers.fitting import count_features, train_model
from nbdask.evaluation.calibration import ValidationScores
from nbdask.features.counts import Counts
from nbdask.features.partial_counts import PartialCounts
from nbdask.inference.predictor import Predictor
from nbdask.kernels.arrays import Float64Array
from nbdask.model.arrays_file import ARRAYS_CODEC
from nbdask.model.artifact_store import ArtifactStore, InMemoryArtifactStore
from nbdask.model.counts_writer import CountResult, CountsWriter
from nbdask.spec import ReadSpec
from nbdask.tuning.objectives import compute_row_scores
from nbdask.tuning.sampling import SAMPLE_CODEC, SAMPLE_FILE_NAME, get_fold_indices

#: The maximum number of scores (rows x classes) on which a fold is evaluated.
_MAX_SCORES_PER_FOLD = 1 << 22


def _count_block(block: Block, read_spec: ReadSpec) -> Counts:
    """Count `block`, whose features are sorted, by feature and class."""
    counts = PartialCounts.from_block(block)
    merged = counts.merge_spellings(read_spec.spelling_rule)
    return merged.to_counts(is_sorted=merged is counts)


@dataclass
class InMemoryDataset:
    """A `TrainingDataset` of one block with sorted features, whose counts all fits share."""

    block: Block
    slot_count: int = 1
    #: The counts of `block`, keyed by `ReadSpec.case_sensitive`.
    _counts_cache: dict[bool | None, Counts] = field(default_factory=dict)

    def count(
        self, title: str, writer: CountsWriter, transform: BlockTransform | None = None
    ) -> CountResult:
        (block,) = transform([self.block]) if transform else [self.block]
        if block.matrix is self.block.matrix:
            key = writer.reading.case_sensitive
            if key not in self._counts_cache:
                self._counts_cache[key] = _count_block(block, writer.reading)
            counts = self._counts_cache[key]
        else:
            counts = _count_block(block, writer.reading)
        return writer.finish(replace(writer.select(counts, counts), read_statistics=block.notes))

    def reduce(self, title: str, chunk: Callable[[Iterable[Block]], Any], combine: Any) -> Any:
        return combine([chunk([self.block])]), ReadStatistics()

    def map_tasks(
        self, function: Callable[[Any], Any], items: Sequence[Any], title: str
    ) -> list[Any]:
        return list(map(function, items))

    def create_scratch_store(self) -> ArtifactStore:
        return InMemoryArtifactStore()

    def clear_process_cache(self) -> None:
        pass


@dataclass(frozen=True)
class Trial:
    """One task: candidates with the same read spec, evaluated on one fold."""

    sample_store: ArtifactStore
    fold: int
    specs: Sequence[ModelSpec]

    def _split_sample(self) -> tuple[Block, Block]:
        """Return the training rows and the validation rows."""
        sample = self.sample_store.read(SAMPLE_CODEC, SAMPLE_FILE_NAME)
        is_held_out = get_fold_indices(sample) == self.fold
        train = _drop_unused_classes(sample.take(np.flatnonzero(~is_held_out)))
        test_indices = np.flatnonzero(is_held_out)[: _MAX_SCORES_PER_FOLD // len(sample.classes)]
        return train, sample.take(test_indices).drop_unused_features()

    def _iterate_validation_scores(self) -> Iterator[ValidationScores]:
        """Yield each candidate's scores. Those that differ only in scoring share one fit."""
        train, test = self._split_sample()
        dataset = InMemoryDataset(train)
        first_class_index = 1 if ALL_ROWS_CLASS in test.classes else 0
        y_true = test.labels.toarray()[:, first_class_index:] > 0
        column_by_class = {
            name: column for column, name in enumerate(test.classes[first_class_index:])
        }
        for _, group in groupby(self.specs, _get_fit_settings):
            specs = list(group)
            model, _ = count_features(InMemoryArtifactStore(), dataset, specs[0], scoring_only=True)
            model = train_model(dataset, model, calibrate=False, check_convergence=False)
            predictor = Predictor.load(model)
            queries = predictor.scorer.prepare_queries(
                predictor.create_queries(test), [spec.settings for spec in specs]
            )
            columns = [column_by_class[name] for name in model.classes]
            for spec in iterate_until_cancelled(specs):
                scores = predictor.replace_algorithm(spec.algorithm).scorer.compute_scores(queries)
                yield ValidationScores.from_scores(scores, columns, y_true)

    def evaluate_candidates(self, objective: str) -> list[Float64Array]:
        """Return each candidate's row scores, and save its class scores for calibration."""
        row_scores = []
        for spec, scores in zip(self.specs, self._iterate_validation_scores(), strict=True):
            _write_validation_scores(self.sample_store, spec, self.fold, scores)
            row_scores.append(compute_row_scores(scores, objective, spec.reading.multilabel))
        return row_scores


def _drop_unused_classes(block: Block) -> Block:
    """Drop the classes without a row, as when all rows of a rare class are held out."""
    class_indices = np.unique(block.labels.indices)
    classes = tuple(block.classes[index] for index in class_indices)
    return replace(block, labels=block.labels[:, class_indices], classes=classes)


def _format_scores_file_name(spec: ModelSpec, fold: int) -> str:
    return f"{xxhash.xxh3_64_hexdigest(repr(spec).encode())}-{fold}"


def _write_validation_scores(
    store: ArtifactStore, spec: ModelSpec, fold: int, scores: ValidationScores
) -> None:
    flags = np.array([scores.are_vote_fractions])
    arrays = [scores.values, scores.y_true, scores.evidence, scores.best, flags]
    store.write(ARRAYS_CODEC, arrays, _format_scores_file_name(spec, fold))


def read_validation_scores(store: ArtifactStore, spec: ModelSpec, fold: int) -> ValidationScores:
    """Read the scores that a trial saved for `spec` on `fold`."""
    file_name = _format_scores_file_name(spec, fold)
    values, y_true, evidence, best, (are_vote_fractions,) = store.read(ARRAYS_CODEC, file_name)
    return ValidationScores(values, y_true, evidence, best, bool(are_vote_fractions))


def _get_fit_settings(spec: ModelSpec) -> Settings:
    """Return the settings, with None for those that affect only scoring."""
    return spec.settings | dict.fromkeys(spec.algorithm.scoring_settings)


def group_into_trials(specs: Sequence[ModelSpec]) -> list[list[ModelSpec]]:
    """Group the candidates that share their counts, so that a task has at most one slow fit."""
    groups: dict[str, list[ModelSpec]] = {}
    for spec in sorted(specs, key=lambda spec: repr(_get_fit_settings(spec))):
        shared_settings = spec.reading if spec.is_counts_only else _get_fit_settings(spec)
        groups.setdefault(repr(shared_settings), []).append(spec)
    return list(groups.values())
