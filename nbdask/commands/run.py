"""run: fit and predict. Neither output is published unless both steps succeed."""

from dataclasses import replace

from nbdask.classifiers.base import ModelSpec
from nbdask.config.options import Options
from nbdask.evaluation.splits import Holdout
from nbdask.incremental.file_records import describe_files
from nbdask.incremental.history import complete_file_records, create_update_record
from nbdask.inference.loading import SavedModel
from nbdask.model.artifact_store import ArtifactStore
from nbdask.model.manifest_file import MODEL_OUTPUT
from nbdask.outputs.predictions import PREDICTIONS_OUTPUT
from nbdask.pipeline import training
from nbdask.pipeline.context import InMemoryWriters, Job, open_job
from nbdask.pipeline.datasets import create_training_dataset
from nbdask.pipeline.discovery import find_files
from nbdask.pipeline.prediction import create_prediction_dataset, predict_unless_done
from nbdask.pipeline.previous_runs import find_reusable_model, restore_model_summary
from nbdask.pipeline.publish import PendingOutput, publish_outputs
from nbdask.publishing.staging import StagingArea
from nbdask.results import ModelSummary, PredictionSummary
from nbdask.runtime.dataset import Dataset


def run(options: Options, in_memory: InMemoryWriters | None = None) -> PredictionSummary:
    """Fit a model, and predict the test input or, if there is none, held-out training rows."""
    options.require("train")
    with open_job("run", options, in_memory) as job:
        training_files = find_files(job, options.train, options.labels)
        if options.test:
            word_ids = training_files.format.word_ids
            test_files = find_files(job, options.test, options.test_labels, word_ids)
            holdout = None
        else:
            test_files = training_files
            holdout = Holdout(options.holdout, options.seed)
        dataset, spec = create_training_dataset(job, training_files, numbered=bool(holdout))
        model_staging = job.stage_output(MODEL_OUTPUT) if options.model else None
        prediction_staging = job.stage_output(PREDICTIONS_OUTPUT) if options.out else None

        dataset = dataset.with_view(holdout.select_training_rows if holdout else None)
        saved_model, fit_summary, model_output = _fit_unless_done(job, dataset, spec, model_staging)

        manifest = saved_model.manifest
        test_dataset, model = create_prediction_dataset(
            job, test_files, saved_model.model, manifest.layout
        )
        test_dataset = test_dataset.with_view(holdout.select_test_rows if holdout else None)
        # A model that is not published has a new id in each run, so its fingerprint identifies it.
        model_id = manifest.id if options.model else manifest.run["fingerprint"]
        summary, prediction_output = predict_unless_done(
            job, test_dataset, model, model_id, prediction_staging
        )

        summary = replace(summary, training=fit_summary)
        if holdout:
            note = (
                f"With no test input, {holdout.fraction:.0%} of the rows were held out "
                f"(seed {holdout.seed})."
            )
            summary = replace(summary, holdout=holdout.fraction, note=note)
        return publish_outputs(job, summary, model_output, prediction_output, reported=model)


def _fit_unless_done(
    job: Job, dataset: Dataset, spec: ModelSpec, staging: StagingArea | None
) -> tuple[SavedModel, ModelSummary, PendingOutput | None]:
    """Fit a model into `staging`, or into scratch storage if it will not be published."""
    fingerprint = training.compute_training_fingerprint(job, dataset)
    if staging and (existing := find_reusable_model(job, staging, fingerprint)):
        return existing, restore_model_summary(existing), None
    dataset = dataset.balance_partitions()
    store = ArtifactStore(staging.url) if staging else job.create_scratch_store()
    result = training.fit_model(job, store, dataset, spec)
    summary = training.summarize_fit(job, result, spec, staging.target if staging else None)

    read_statistics = result.count_result.read_statistics
    batch = create_update_record(job, dataset, result.model.document_count)
    file_records = []
    output = None
    if staging:
        file_records = [
            record.replace(has_held_out_rows=bool(dataset.view))
            for record in complete_file_records(
                describe_files(job, dataset), read_statistics, batch
            )
        ]
        output = PendingOutput.from_model(staging, result.model, read_statistics.rejections)
    run_record = job.create_run_record("fit", dataset.files.all, fingerprint, summary)
    return training.save_fitted_model(job, result, run_record, batch, file_records), summary, output
