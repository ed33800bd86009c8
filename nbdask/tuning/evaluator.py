"""Cross-validation of candidates on a sample of the rows, for --tune and --min-precision."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from nbdask.block import ALL_ROWS_CLASS, Block
from nbdask.classifiers.base import ModelSpec
from nbdask.config.options import Options
from nbdask.errors import InputError
from nbdask.evaluation.calibration import ValidationScores
from nbdask.kernels.arrays import Float64Array, Int64Array
from nbdask.model.artifact_store import ArtifactStore
from nbdask.runtime.dataset import Dataset
from nbdask.spec import ReadSpec
from nbdask.tuning.sampling import (
    FOLD_COUNT,
    SAMPLE_CODEC,
    SAMPLE_FILE_NAME,
    RowSample,
    build_sample_block,
    select_sampled_rows,
)
from nbdask.tuning.trials import Trial, group_into_trials, read_validation_scores

#: The approximate limit on the sample's nonzeros. There is one for each distinct word of each row.
MAX_SAMPLE_NONZEROS = 4_000_000
_MIN_ROW_COUNT = 2 * FOLD_COUNT


def _sample_partition(max_row_count: int, seed: int, blocks: Iterable[Block]) -> RowSample:
    return RowSample.merge(
        RowSample.from_block(max_row_count, MAX_SAMPLE_NONZEROS, seed, block) for block in blocks
    )


def _collect_sampled_rows(record_numbers: Int64Array, blocks: Iterable[Block]) -> list[Block]:
    return [select_sampled_rows(record_numbers, block) for block in blocks]


def _flatten_blocks(block_lists: Iterable[list[Block]]) -> list[Block]:
    return [block for blocks in block_lists for block in blocks]


@dataclass
class SampleEvaluator:
    """Evaluates candidates on one sample of rows, which it tokenises once for each read spec."""

    dataset: Dataset
    row_sample: RowSample
    objective: str
    #: The sample's classes. Empty until the first evaluation.
    classes: tuple[str, ...] = ()
    #: The store of each tokenised sample, keyed by `repr(read_spec)`.
    _stores: dict[str, ArtifactStore] = field(default_factory=dict)

    @classmethod
    def from_dataset(cls, options: Options, dataset: Dataset, spec: ModelSpec) -> SampleEvaluator:
        """Choose the sample in one pass, and raise InputError if it is too small."""
        dataset = dataset.replace_reader_config(numbered=True)
        unigrams = dataset.replace_reader_config(spec=spec.replace(ngrams=1, symbols=True).reading)
        sample_rows = partial(_sample_partition, spec.algorithm.max_sample_row_count, options.seed)
        sample, _ = unigrams.reduce("Sampling", sample_rows, RowSample.merge)
        has_features = sample.nonzero_count or spec.reading.numeric
        if sample.row_count < _MIN_ROW_COUNT or not has_features:
            raise InputError(
                f"{dataset.files} has too little data to hold rows out: expected at least "
                f"{_MIN_ROW_COUNT} labelled rows with features; got {sample.row_count}"
                f"{'' if has_features else ' without any feature'}."
            )
        return cls(dataset, sample, options.objective)

    def _get_sample_store(self, read_spec: ReadSpec) -> ArtifactStore:
        """Return the store of the sample as tokenised by `read_spec`, creating it on first use."""
        key = repr(read_spec)
        if key not in self._stores:
            record_numbers = np.sort(self.row_sample.record_numbers)
            is_subset = len(record_numbers) < self.row_sample.totals["documents"]
            dataset = self.dataset.replace_reader_config(
                spec=read_spec, only=record_numbers if is_subset else None
            )
            collect_rows = partial(_collect_sampled_rows, record_numbers)
            blocks, _ = dataset.reduce("Sampling", collect_rows, _flatten_blocks)
            sample = build_sample_block(blocks, self.row_sample, read_spec.get_class_key)
            self.classes = tuple(name for name in sample.classes if name != ALL_ROWS_CLASS)
            self._stores[key] = dataset.create_scratch_store()
            self._stores[key].write(SAMPLE_CODEC, sample, SAMPLE_FILE_NAME)
        return self._stores[key]

    def evaluate_candidates(self, requests: Sequence[tuple[ModelSpec, int]]) -> list[Float64Array]:
        """Return the row scores for each (candidate, fold index) pair in `requests`."""
        trials = [
            Trial(self._get_sample_store(specs[0].reading), fold, specs)
            for fold in range(FOLD_COUNT)
            for specs in group_into_trials(
                [spec for spec, requested_fold in requests if requested_fold == fold]
            )
        ]
        results = self.dataset.map_tasks(
            partial(Trial.evaluate_candidates, objective=self.objective), trials, "Searching"
        )
        scores_by_request = {
            (repr(spec), trial.fold): row_scores
            for trial, result in zip(trials, results, strict=True)
            for spec, row_scores in zip(trial.specs, result, strict=True)
        }
        return [scores_by_request[repr(spec), fold] for spec, fold in requests]

    def get_validation_scores(
        self, spec: ModelSpec, evaluated_fold_count: int, fold_count: int
    ) -> ValidationScores:
        """Return the scores on the first `fold_count` folds, reusing those already evaluated."""
        self.evaluate_candidates([(spec, fold) for fold in range(evaluated_fold_count, fold_count)])
        store = self._get_sample_store(spec.reading)
        return ValidationScores.concatenate(
            [read_validation_scores(store, spec, fold) for fold in range(fold_count)]
        )
