"""Cross-validation: each row is predicted by a model that was fitted without the row's fold."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from nbdask.block import ALL_ROWS_CLASS, ReadStatistics
from nbdask.classifiers.base import Model, ModelSpec
from nbdask.config.model_settings import apply_threshold_option
from nbdask.config.options import Options
from nbdask.errors import InputError, OptionError
from nbdask.evaluation.accumulator import MetricsAccumulator
from nbdask.evaluation.predictions import OptionalColumns
from nbdask.evaluation.splits import Folds
from nbdask.features.names import choose_canonical_names
from nbdask.features.priors import check_priors
from nbdask.outputs.predictions import PREDICTIONS_OUTPUT, complete_predictions
from nbdask.pipeline.context import Job
from nbdask.pipeline.datasets import create_training_dataset
from nbdask.pipeline.discovery import find_files
from nbdask.pipeline.gates import check_gates
from nbdask.pipeline.input_checks import check_model_usable, check_training_labels
from nbdask.pipeline.label_mode import resolve_training_label_mode
from nbdask.pipeline.prediction import check_kept_columns
from nbdask.pipeline.publish import PendingOutput
from nbdask.pipeline.summaries import summarize_predictions
from nbdask.pipeline.training import fit_model
from nbdask.readers.sources import Files
from nbdask.results import Json, PredictionSummary
from nbdask.runtime.dataset import Dataset
from nbdask.runtime.prediction import (
    PredictionOutput,
    evaluate_models,
    interleave_fold_predictions,
    predict_dataset,
)


class _FoldResults(NamedTuple):
    """A model and its metrics for each fold, and the read statistics of the whole input."""

    models: list[Model]
    accumulators: list[MetricsAccumulator]
    read_statistics: ReadStatistics


def cross_validate(job: Job) -> tuple[PredictionSummary, Model, PendingOutput | None]:
    """Return the summary, the first fold's model, and the predictions if --out is given."""
    options = job.options
    if options.test:
        files = find_files(job, options.test, options.test_labels)
    else:
        files = find_files(job, options.train, options.labels)
    folds = _create_folds(options, files)
    dataset, spec = create_training_dataset(job, files, numbered=True)
    check_kept_columns(dataset.reader_config, ["label_probability", "accepted"])
    staging = job.stage_output(PREDICTIONS_OUTPUT) if options.out else None
    columns = OptionalColumns(label_probability=True)
    output = PredictionOutput(staging.url, columns) if staging else None
    dataset, spec = resolve_training_label_mode(dataset, spec)

    can_share_passes = spec.is_counts_only and not (options.tune or options.min_precision)
    evaluate_folds = _evaluate_in_two_passes if can_share_passes else _evaluate_each_fold
    models, accumulators, read_statistics = evaluate_folds(job, dataset, spec, folds, output)
    total = MetricsAccumulator.merge(accumulators)
    pooled_model = _pool_classes(models[0], total, dataset)
    check_training_labels(files, pooled_model, read_statistics, job)
    class_priors = pooled_model.spec.algorithm.class_priors
    check_priors(class_priors, pooled_model.class_sizes, others_allowed=False)
    check_gates(job, pooled_model, total, read_statistics, reported=models[0])

    target = staging.target if staging else None
    summary = replace(
        summarize_predictions(pooled_model, total, read_statistics, target),
        features=max(model.feature_count for model in models),
        folds=list(map(_describe_fold, accumulators)),
        note=f"Cross-validated on {folds.count} folds. Features are the most that a fold kept.",
    )
    if not staging:
        return summary, models[0], None
    run_record = job.create_run_record("evaluate", files.all, "", summary)
    file_names = complete_predictions(staging.url, len(dataset.plan.partitions), run_record)
    return summary, models[0], PendingOutput(staging, file_names, read_statistics.rejections)


def _create_folds(options: Options, files: Files) -> Folds:
    if isinstance(options.folds, int):
        return Folds(options.folds, options.seed)
    if len(files.data) < 2:
        raise OptionError("--folds files needs at least two input files.")
    return Folds(len(files.data), by_file=True)


def _evaluate_in_two_passes(
    job: Job, dataset: Dataset, spec: ModelSpec, folds: Folds, output: PredictionOutput | None
) -> _FoldResults:
    """Count all folds in one pass and predict them in another, for a model of counts alone."""
    writers = [
        spec.create_counts_writer(job.create_scratch_store(), keep_seen=True)
        for _ in range(folds.count)
    ]
    count_results = dataset.count_folds(folds, writers)
    models = [
        Model.from_count_result(spec, writer.store, count_result)
        for writer, count_result in zip(writers, count_results, strict=True)
    ]
    if not all(model.document_count for model in models):
        raise InputError(
            f"{dataset.files}: cross-validation needs labelled rows in at least two folds."
        )
    largest_index = max(range(folds.count), key=lambda index: models[index].feature_count)
    seen_feature_count = count_results[largest_index].seen_feature_count
    check_model_usable(dataset.files, models[largest_index], seen_feature_count, has_all_rows=False)
    models = [apply_threshold_option(model, job.options) for model in models]
    return _FoldResults(models, *evaluate_models(dataset, models, folds, output))


def _evaluate_each_fold(
    job: Job, dataset: Dataset, spec: ModelSpec, folds: Folds, output: PredictionOutput | None
) -> _FoldResults:
    """Fit and predict the folds in turn, and then merge their predictions into `output`."""
    models = []
    accumulators = []
    fold_directories = []
    for fold_index in range(folds.count):
        training_dataset = dataset.with_view(partial(folds.select_training_rows, fold_index))
        model = fit_model(job, job.create_scratch_store(), training_dataset, spec).model
        model = apply_threshold_option(model, job.options)
        # Tuning may have changed the tokenizer settings.
        test_dataset = dataset.replace_reader_config(spec=model.spec.reading)
        test_dataset = test_dataset.with_view(partial(folds.select_test_rows, fold_index))
        fold_output = None
        if output:
            directory = job.create_scratch_store().url
            fold_directories.append(directory)
            fold_output = PredictionOutput(directory, replace(output.extras, number=True))
        accumulator, read_statistics = predict_dataset(test_dataset, model, fold_output)
        models.append(model)
        accumulators.append(accumulator)
    if output:
        interleave_fold_predictions(dataset, fold_directories, output.url)
    return _FoldResults(models, accumulators, read_statistics)


def _pool_classes(model: Model, total: MetricsAccumulator, dataset: Dataset) -> Model:
    """Return `model` with the classes and sizes that a fit on all folds would have."""
    spelling_rule = dataset.reader_config.spec.spelling_rule
    # A label of multi-label data is a class even if no row has it.
    spelling_counts = dict.fromkeys(model.classes, 0) | total.label_spellings
    spelling_counts.pop(ALL_ROWS_CLASS, None)
    spelling_rule.check_unambiguous(spelling_counts)
    class_names = choose_canonical_names(
        list(spelling_counts), spelling_counts.values(), spelling_rule.get_class_key
    )
    class_sizes = dict.fromkeys(sorted(class_names), 0)
    for class_name, row_count in zip(class_names, spelling_counts.values(), strict=True):
        class_sizes[class_name] += row_count
    return replace(model, class_sizes=class_sizes, document_count=total.totals["labelled"])


def _describe_fold(accumulator: MetricsAccumulator) -> Json:
    row_count = accumulator.totals["labelled"]
    accuracy = accumulator.totals["exact"] / row_count if row_count else None
    return {"documents": row_count, "accuracy": accuracy}
