"""sweep: measure accuracy as fewer features are kept, by document frequency and by chi-squared."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from nbdask.block import ReadStatistics
from nbdask.classifiers.base import Model, Settings
from nbdask.classifiers.reselection import reselect_features
from nbdask.config.options import Options
from nbdask.errors import InputError, OptionError
from nbdask.evaluation.accumulator import MetricsAccumulator
from nbdask.evaluation.metrics import compute_metrics
from nbdask.features.selection import iterate_chi_squared
from nbdask.pipeline.context import InMemoryWriters, Job, open_job
from nbdask.pipeline.datasets import check_label_form, create_training_dataset
from nbdask.pipeline.discovery import find_files
from nbdask.pipeline.input_checks import check_test_labels
from nbdask.pipeline.prediction import create_prediction_dataset
from nbdask.pipeline.publish import publish_outputs
from nbdask.pipeline.summaries import summarize_predictions
from nbdask.pipeline.training import fit_model
from nbdask.results import Json, PredictionSummary
from nbdask.runtime.dataset import Dataset
from nbdask.runtime.prediction import evaluate_models, predict_dataset

_DEFAULT_MIN_DF_VALUES = (1, 2, 5, 10, 20)


def sweep(options: Options, in_memory: InMemoryWriters | None = None) -> PredictionSummary:
    """Evaluate each --min-df step, and the chi-squared threshold that keeps as many features."""
    options.require("train", "test")
    if options.min_chi2 is not None or options.max_features or options.min_df > 1 or options.tune:
        raise OptionError("A sweep makes its own selections. List the steps as in --min-df 1,2,5.")
    with open_job("sweep", options, in_memory) as job:
        training_files = find_files(job, options.train, options.labels)
        training_dataset, spec = create_training_dataset(job, training_files)
        test_files = find_files(job, options.test, options.test_labels, spec.reading.word_ids)
        if spec.reading.categorical_groups or not spec.reading.text:
            raise OptionError(
                "A sweep selects words, so it takes text or triples and no categories."
            )
        result = fit_model(
            job, job.create_scratch_store(), training_dataset, spec.replace(min_df=1)
        )
        test_dataset, model = create_prediction_dataset(
            job, test_files, result.model, result.layout, requires_labels=True
        )
        check_label_form(test_dataset, model)

        (steps,) = job.engine.map_tasks(partial(_compute_steps, options.steps), [model])
        selections = [{"min_df": step["min_df"]} for step in steps]
        selections += [{"min_chi2": _to_exclusive_bound(step["chi2"])} for step in steps]
        accumulators, read_statistics = _evaluate_selections(
            job, training_dataset, test_dataset, model, selections
        )
        check_test_labels(test_files, accumulators[0], read_statistics, model)
        key_prefixes = [""] * len(steps) + ["chi2_"] * len(steps)
        for step, prefix, accumulator in zip(steps * 2, key_prefixes, accumulators, strict=True):
            metrics = compute_metrics(accumulator, model.classes, model.spec.reading)
            if not metrics:
                raise InputError(f"{test_files} holds no labelled document to evaluate on.")
            step[f"{prefix}accuracy"] = metrics["accuracy"]
            step[f"{prefix}micro_f1"] = metrics["micro_f1"]
        summary = replace(
            summarize_predictions(model, accumulators[0], read_statistics),
            features=steps[0]["features"],
            sweep=steps,
            note=f"These figures are for min-df {steps[0]['min_df']}.",
        )
        return publish_outputs(job, summary, reported=model)


def _to_exclusive_bound(chi2: float) -> float | None:
    """Return the `min_chi2` setting that keeps the features whose score is at least `chi2`."""
    return float(np.nextafter(chi2, 0)) if chi2 else None


def _compute_steps(min_df_values: tuple[int, ...], model: Model) -> list[Json]:
    """Pair each min-df with the highest chi-squared threshold that keeps as many features."""
    counts = model.read_counts()
    descending_scores = np.sort(reduce(np.maximum, iterate_chi_squared(counts)))[::-1]
    steps: list[Json] = []
    for min_df in min_df_values or _DEFAULT_MIN_DF_VALUES:
        feature_count = int((counts.document_frequency >= min_df).sum())
        if not feature_count:
            if steps and not min_df_values:
                break
            raise OptionError(f"No feature is in {min_df} documents. Give a lower --min-df.")
        threshold = float(descending_scores[feature_count - 1])
        steps.append(
            {
                "min_df": min_df,
                "features": feature_count,
                "chi2": threshold,
                "chi2_features": int((descending_scores >= threshold).sum()),
            }
        )
    return steps


def _evaluate_selections(
    job: Job,
    training_dataset: Dataset,
    test_dataset: Dataset,
    model: Model,
    selections: Sequence[Settings],
) -> tuple[list[MetricsAccumulator], ReadStatistics]:
    """Evaluate `model` on `test_dataset` under each of the feature `selections`."""
    specs = [model.spec.replace(**selection) for selection in selections]
    variants = [reselect_features(model, spec) for spec in specs]
    if model.spec.is_counts_only:
        return evaluate_models(test_dataset, variants)
    if model.spec.needs_training:
        # The trained parameters depend on the selection, so fit each one.
        variants = [
            fit_model(job, job.create_scratch_store(), training_dataset, spec).model
            for spec in specs
        ]
    accumulators, statistics = zip(
        *(predict_dataset(test_dataset, variant) for variant in variants), strict=True
    )
    return list(accumulators), statistics[0]
