"""evaluate: compute the metrics of saved models, or cross-validate."""

from collections.abc import Sequence
from dataclasses import replace

from nbdask.block import ReadStatistics
from nbdask.classifiers.base import Model
from nbdask.config.model_settings import warn_about_unused_options
from nbdask.config.options import Options
from nbdask.errors import InputError, OptionError
from nbdask.evaluation.accumulator import MetricsAccumulator
from nbdask.evaluation.metrics import compute_mcnemar_p_value
from nbdask.inference.loading import SavedModel, open_model
from nbdask.kernels.arrays import Int64Array
from nbdask.pipeline.context import InMemoryWriters, Job, open_job
from nbdask.pipeline.cross_validation import cross_validate
from nbdask.pipeline.datasets import check_label_form
from nbdask.pipeline.prediction import (
    create_prediction_dataset,
    find_test_files,
    validate_predictions,
)
from nbdask.pipeline.publish import publish_outputs
from nbdask.pipeline.summaries import summarize_predictions
from nbdask.readers.sources import Files
from nbdask.results import Json, PredictionSummary
from nbdask.runtime.dataset import Dataset
from nbdask.runtime.prediction import compare_models, predict_dataset, repartition_for_model

#: A difference between two models is significant if its p-value is below this.
_SIGNIFICANCE_LEVEL = 0.05


def evaluate(
    options: Options, in_memory: InMemoryWriters | None = None, others: Sequence[str] = ()
) -> PredictionSummary:
    """Evaluate --model on the test input, and compare it with the models whose URLs are `others`.

    With --folds, cross-validate on the training input or, if there is none, on the test input.
    """
    if not options.folds and not options.model:
        raise OptionError("Give --model to evaluate a saved model, or --folds to cross-validate.")
    options.require("train" if options.folds and options.train else "test")
    if not (options.folds and options.out):
        options = options.replace(keep=())
    with open_job("evaluate", options, in_memory) as job:
        if options.folds:
            summary, model, output = cross_validate(job)
            return publish_outputs(job, summary, output, reported=model)
        urls = (options.model or "", *others)
        saved_models = [open_model(options.substitute_date(url)) for url in urls]
        files = find_test_files(job, saved_models[0].model)
        pairs = [_create_labelled_dataset(job, files, saved_model) for saved_model in saved_models]
        datasets, models = zip(*pairs, strict=True)
        if others:
            summary = _evaluate_and_compare(job, datasets, models)
        else:
            summary = _evaluate_model(job, datasets[0], models[0])
        return publish_outputs(job, summary, reported=models[0])


def _create_labelled_dataset(
    job: Job, files: Files, saved_model: SavedModel
) -> tuple[Dataset, Model]:
    dataset, model = create_prediction_dataset(
        job, files, saved_model.model, saved_model.manifest.layout, requires_labels=True
    )
    warn_about_unused_options(job.options, model.spec)
    check_label_form(dataset, model)
    return dataset, model


def _validate_and_summarize(
    job: Job,
    dataset: Dataset,
    model: Model,
    accumulator: MetricsAccumulator,
    read_statistics: ReadStatistics,
) -> PredictionSummary:
    validate_predictions(job, dataset, model, accumulator, read_statistics)
    if not accumulator.totals["labelled"]:
        raise InputError(f"{dataset.files} holds no labelled document to evaluate on.")
    return summarize_predictions(model, accumulator, read_statistics)


def _evaluate_model(job: Job, dataset: Dataset, model: Model) -> PredictionSummary:
    dataset = repartition_for_model(dataset, model)
    accumulator, read_statistics = predict_dataset(dataset, model)
    return _validate_and_summarize(job, dataset, model, accumulator, read_statistics)


def _evaluate_and_compare(
    job: Job, datasets: Sequence[Dataset], models: Sequence[Model]
) -> PredictionSummary:
    """Return the first model's summary, with every model's results and their comparison."""
    read_specs = [model.spec.reading for model in models]
    if len({(spec.has_label_lists, spec.category, spec.label) for spec in read_specs}) > 1:
        raise OptionError("The models predict different labels, so they cannot be compared.")
    if read_specs[0].word_ids and len({spec.multilabel for spec in read_specs}) == 1:
        # Tokenizer settings do not apply to word ids, and all models must share one plan.
        datasets = [datasets[0]] * len(models)
    (accumulators, win_counts), read_statistics = compare_models(datasets, models)
    summaries = [
        _validate_and_summarize(job, dataset, model, accumulator, read_statistics)
        for dataset, model, accumulator in zip(datasets, models, accumulators, strict=True)
    ]
    results = [
        summary.as_json() | {"model": str(model)}
        for summary, model in zip(summaries, models, strict=True)
    ]
    comparison = _compare_with_best(models, accumulators, win_counts)
    return replace(summaries[0], curves=None, models=results, comparison=comparison)


def _compare_with_best(
    models: Sequence[Model], accumulators: Sequence[MetricsAccumulator], win_counts: Int64Array
) -> list[Json]:
    """Compare each model with the most accurate one, by McNemar's test.

    `win_counts[i, j]` is the number of rows that model i predicts correctly and model j does not.
    """
    correct_counts = [accumulator.totals["exact"] for accumulator in accumulators]
    row_count = accumulators[0].totals["labelled"]
    best = correct_counts.index(max(correct_counts))
    comparison = []
    for index, model in enumerate(models):
        if index == best:
            continue
        p_value = compute_mcnemar_p_value(win_counts[index, best], win_counts[best, index])
        comparison.append(
            {
                "model": str(model),
                "against": str(models[best]),
                "difference": (correct_counts[index] - correct_counts[best]) / row_count,
                "p_value": p_value,
                "significant": p_value < _SIGNIFICANCE_LEVEL,
            }
        )
    return comparison
