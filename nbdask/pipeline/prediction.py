"""The steps that commands share when they apply a model to an input."""

from collections.abc import Sequence
from dataclasses import replace

from nbdask.block import ReadStatistics, casefold_name
from nbdask.classifiers.base import Model
from nbdask.config.model_settings import apply_option_overrides, get_explicit_options
from nbdask.config.options import ADJUSTABLE
from nbdask.errors import InputError, OptionError
from nbdask.evaluation.accumulator import MetricsAccumulator
from nbdask.evaluation.predictions import OptionalColumns
from nbdask.outputs.predictions import (
    PREDICTION_COLUMNS,
    complete_predictions,
    has_recorded_sizes,
    read_prediction_record,
)
from nbdask.pipeline.context import Job
from nbdask.pipeline.datasets import check_label_form, create_dataset_for_model
from nbdask.pipeline.discovery import find_files
from nbdask.pipeline.gates import check_gates
from nbdask.pipeline.input_checks import check_test_labels
from nbdask.pipeline.label_mode import resolve_input_label_mode
from nbdask.pipeline.previous_runs import (
    compute_fingerprint,
    is_already_done,
    restore_prediction_summary,
)
from nbdask.pipeline.publish import PendingOutput
from nbdask.pipeline.summaries import summarize_predictions
from nbdask.publishing.staging import StagingArea
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.sources import Files
from nbdask.results import Json, PredictionSummary
from nbdask.runtime.dataset import Dataset
from nbdask.runtime.prediction import PredictionOutput, predict_dataset, repartition_for_model


def find_test_files(job: Job, model: Model) -> Files:
    """Return the files of the job's test input, which `model` will classify."""
    return find_files(job, job.options.test, job.options.test_labels, model.spec.reading.word_ids)


def check_kept_columns(reader_config: ReaderConfig, optional_columns: Sequence[str]) -> None:
    """Raise if --keep names a standard column of the predictions, or one of `optional_columns`."""
    # The output calls these columns `id` and `label`, whatever their names in the input are.
    renamed_roles = {"id", "label"} - {
        casefold_name(reader_config.id_column),
        casefold_name(reader_config.spec.label),
    }
    reserved_names = {*PREDICTION_COLUMNS, *optional_columns, *renamed_roles}
    if conflicts := reserved_names.intersection(reader_config.keep):
        raise OptionError(
            f"--keep {min(conflicts)} would clash with a column of the predictions. Rename the "
            "input's column, or list only the others in --keep."
        )


def create_prediction_dataset(
    job: Job, files: Files, model: Model, layout: Json | None, requires_labels: bool = False
) -> tuple[Dataset, Model]:
    """Return `files` as the model reads them, and the model with this run's option overrides.

    `layout` is that of the model's training input.
    """
    stored_label = model.spec.reading.label
    model = apply_option_overrides(model, job.options)
    # A label column that this run names must exist.
    is_label_overridden = model.spec.reading.label != stored_label
    options = job.options.replace(keep=()) if job.command == "filter" else job.options
    dataset = create_dataset_for_model(
        job,
        files,
        model,
        layout,
        options,
        training=requires_labels or is_label_overridden,
        no_labels=options.no_labels,
        numbered=True,
    )
    optional_columns = ["top"] if options.top else []
    if model.calibration.min_probability is not None:
        optional_columns.append("accepted")
    check_kept_columns(dataset.reader_config, optional_columns)
    return resolve_input_label_mode(dataset, model)


def validate_predictions(
    job: Job,
    dataset: Dataset,
    model: Model,
    accumulator: MetricsAccumulator,
    read_statistics: ReadStatistics,
) -> None:
    """Raise unless the input's labels match the model's classes and the quality gates pass."""
    check_test_labels(dataset.files, accumulator, read_statistics, model)
    check_gates(job, model, accumulator, read_statistics)


def compute_prediction_fingerprint(job: Job, dataset: Dataset, model_id: str) -> str:
    """Return the fingerprint of applying the model with `model_id` to `dataset`."""
    files = dataset.files
    explicit_names = sorted(get_explicit_options(job.options, ADJUSTABLE))
    has_view = bool(dataset.view)
    return compute_fingerprint(
        files.all, job.options, set(), model_id, explicit_names, len(files.labels), has_view
    )


def restore_checkpoint(
    job: Job, dataset: Dataset, fingerprint: str, staging_areas: Sequence[StagingArea]
) -> tuple[Dataset, list[StagingArea]]:
    """Adopt the block size and the staged files of an interrupted run with this `fingerprint`."""
    # With --force, a run resumes only from another forced run.
    prefix = f"{fingerprint[:32]}{'f' if job.options.force else ''}-"
    if not dataset.has_fixed_blocks:
        for resume_key in staging_areas[0].list_resume_keys():
            if resume_key.startswith(prefix):
                block_size = int(resume_key.removeprefix(prefix))
                dataset = dataset.replace_reader_config(block_size=block_size)
    resume_key = f"{prefix}{dataset.reader_config.block_size}"
    return dataset, [staging.make_resumable(resume_key) for staging in staging_areas]


def check_not_emptied(
    previous_record: Json | None, accumulator: MetricsAccumulator, files: Files
) -> None:
    """Raise if an input without rows would replace an output that has rows."""
    if not previous_record or accumulator.totals["documents"]:
        return
    if previous_record["summary"]["documents"]:
        raise InputError(
            f"{files} holds no row, so what is in {previous_record['summary']['out']} stays. "
            "Check the input, or remove that first."
        )


def predict_unless_done(
    job: Job, dataset: Dataset, model: Model, model_id: str, staging: StagingArea | None
) -> tuple[PredictionSummary, PendingOutput | None]:
    """Write the predictions into `staging`, unless its target already holds them.

    Without `staging`, compute only the summary.
    """
    fingerprint = compute_prediction_fingerprint(job, dataset, model_id)
    previous_record = read_prediction_record(staging.target.url) if staging else None
    if (
        staging
        and previous_record
        and is_already_done(job, previous_record, fingerprint)
        and has_recorded_sizes(staging.target.url, previous_record)
    ):
        return restore_prediction_summary(previous_record), PendingOutput.keep_existing(staging)

    dataset = repartition_for_model(dataset, model)
    checkpoint_directory = None
    if staging and job.command == "predict" and not job.in_memory:
        dataset, (staging,) = restore_checkpoint(job, dataset, fingerprint, [staging])
        checkpoint_directory = staging.get_persistent_directory("done")
    check_label_form(dataset, model)
    columns = OptionalColumns(job.options.probabilities, job.options.top)
    output = PredictionOutput(staging.url, columns, checkpoint_directory) if staging else None
    accumulator, read_statistics = predict_dataset(dataset, model, output)
    validate_predictions(job, dataset, model, accumulator, read_statistics)
    check_not_emptied(previous_record, accumulator, dataset.files)

    target = staging.target if staging else None
    summary = summarize_predictions(model, accumulator, read_statistics, target)
    summary = replace(summary, skipped=False, resumed=job.resumed)
    if not staging:
        return summary, None
    run_record = job.create_run_record("predict", dataset.files.all, fingerprint, summary)
    run_record["model"] = model_id
    file_names = complete_predictions(staging.url, len(dataset.plan.partitions), run_record)
    return summary, PendingOutput(staging, file_names, read_statistics.rejections)
