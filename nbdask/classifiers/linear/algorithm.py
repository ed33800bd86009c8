"""The linear model as an `Algorithm`: encode the counted rows once, then descend on them."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from nbdask.classifiers.base import (
    Algorithm,
    CorpusStatistics,
    Model,
    ModelSpec,
    Settings,
    TrainingDataset,
    TrainingOptions,
)
from nbdask.classifiers.linear.batches import compute_batch_count
from nbdask.classifiers.linear.calibration import find_calibration
from nbdask.classifiers.linear.encoding import write_training_batches
from nbdask.classifiers.linear.feature_blocks.registry import load_blocks, write_block_files
from nbdask.classifiers.linear.feature_blocks.subwords import (
    SHORT_TEXT_WORD_COUNT,
    SUBWORDS_FILE_PREFIX,
)
from nbdask.classifiers.linear.layout import ColumnRange, write_layout
from nbdask.classifiers.linear.problem import Problem, RowCosts
from nbdask.classifiers.linear.pruning import compute_column_magnitudes, write_pruned_weights
from nbdask.classifiers.linear.scoring import LinearScorer
from nbdask.classifiers.linear.solver import Solver
from nbdask.classifiers.scorer import Scorer
from nbdask.errors import OptionError
from nbdask.features.counts import Counts
from nbdask.features.priors import Priors
from nbdask.model.artifact_store import ArtifactStore
from nbdask.model.manifest import format_file_name

_log = logging.getLogger("nbdask")


@dataclass(frozen=True)
class _PreparationResult:
    """What the driver needs to know about the feature blocks, without loading them."""

    #: The model's files, including those of the blocks.
    files: dict[str, int]
    layout: tuple[ColumnRange, ...]
    #: The classes and their sizes, without any features.
    totals: Counts
    #: An estimate for the whole design matrix.
    nonzero_count: int


def _prepare_blocks(scratch: ArtifactStore, model: Model) -> _PreparationResult:
    """Write the feature blocks' files to the model, and their column statistics to `scratch`."""
    counts = model.read_counts()
    model = replace(model, files=model.files | write_block_files(model, counts))
    blocks = load_blocks(model, counts)
    layout = write_layout(scratch, blocks, [block.read_counts(model) for block in blocks], counts)
    totals = counts.take(np.empty(0, np.int64))
    nonzero_count = sum(block.estimate_nonzeros(counts) for block in blocks)
    return _PreparationResult(model.files, layout, totals, nonzero_count)


def _save_weights(dataset: TrainingDataset, model: Model, solver: Solver) -> dict[str, int]:
    """Write the pruned weights to the model, and return the class count of each file."""
    problem = solver.problem
    magnitudes = None
    if model.spec.weighting == "counts":
        measure_shard = partial(compute_column_magnitudes, problem)
        shard_magnitudes = dataset.map_tasks(measure_shard, range(problem.shard_count), "Saving")
        magnitudes = np.max(shard_magnitudes, axis=0)
    file_names = [format_file_name("weights", index) for index in range(len(solver.weight_files))]
    class_counts = dataset.map_tasks(
        partial(write_pruned_weights, problem, magnitudes, model.store),
        list(zip(solver.weight_files, file_names, strict=True)),
        "Saving",
    )
    return dict(zip(file_names, class_counts, strict=True))


@dataclass(frozen=True)
class Linear(Algorithm):
    """A one-vs-rest SVM with squared hinge loss. See `problem.py` for its objective."""

    cost: float
    #: None lets the length of the training texts decide. A trained model has True or False.
    subwords: bool | None
    bayes_prior: bool
    priors: Priors

    needs_record_numbers = True
    takes_negative_values = True
    defaults: ClassVar[Settings] = {
        "ngrams": 2,
        "symbols": True,
        "weighting": "tfidf",
        "min_df": None,
    }

    @property
    def class_priors(self) -> Priors:
        return self.priors

    def get_update_restriction(self, spec: ModelSpec) -> str | None:
        return (
            "it is a linear model, whose weights depend on all rows together. Fit it again on all "
            "the data, or use --classifier multinomial, which can be added to"
        )

    def validate(self, spec: ModelSpec) -> None:
        if self.subwords and (spec.reading.word_ids or not spec.reading.text):
            raise OptionError("--subwords needs a column of text. Remove it.")

    def train(self, dataset: TrainingDataset, model: Model, options: TrainingOptions) -> Model:
        """Prepare the feature blocks, encode the rows, calibrate, solve, and save the weights."""
        scratch = dataset.create_scratch_store()
        (preparation,) = dataset.map_tasks(partial(_prepare_blocks, scratch), [model], "Preparing")
        model = replace(model, files=preparation.files)
        has_subwords = bool(model.get_files(SUBWORDS_FILE_PREFIX))
        model = replace(model, spec=model.spec.replace(subwords=has_subwords))

        batch_count = compute_batch_count(preparation.nonzero_count)
        all_rows_have_labels = write_training_batches(dataset, model, scratch, batch_count)
        problem = Problem(
            scratch,
            batch_count,
            preparation.layout,
            RowCosts.from_priors(preparation.totals, self.cost, self.priors),
            self.bayes_prior,
            min_df=model.spec.selection.min_df if model.spec.weighting == "tfidf" else None,
        )
        solver = Solver(problem, dataset.map_tasks, dataset.slot_count)
        if options.calibrate:
            multilabel = model.spec.reading.multilabel
            labels = model.classes if multilabel else None
            at_least_one = multilabel and all_rows_have_labels
            calibration = find_calibration(solver, model.document_count, labels, at_least_one)
            model = replace(model, calibration=calibration)

        converged = solver.solve()
        if options.check_convergence:
            model = replace(model, converged=converged)
            if not converged:
                _log.warning(
                    "The linear model has not converged after %d rounds, so it may be less "
                    "accurate than it could be. A lower --cost converges sooner.",
                    solver.round_count,
                )
        return replace(model, files=model.files | _save_weights(dataset, model, solver))

    def load(self, model: Model, counts: Counts) -> Scorer:
        return LinearScorer(model, counts)

    def propose_candidates(self, spec: ModelSpec, statistics: CorpusStatistics) -> list[Settings]:
        candidates: list[Settings] = [
            {"cost": float(f"{self.cost * factor:.2g}")} for factor in (0.4, 2.5)
        ]
        candidates.append({"bayes_prior": not self.bayes_prior})
        if not statistics.mean_word_count or spec.reading.word_ids:
            return candidates
        is_short_text = statistics.mean_word_count < SHORT_TEXT_WORD_COUNT
        if statistics.mean_word_count < 3 * SHORT_TEXT_WORD_COUNT:
            has_subwords = is_short_text if self.subwords is None else self.subwords
            candidates.append({"subwords": not has_subwords})
        ngram_lengths = (1, 2, 3) if is_short_text else (2, 3)
        return candidates + [{"ngrams": length} for length in ngram_lengths]
