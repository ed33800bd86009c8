"""fit: train a model on labelled rows, and publish it."""

from nbdask.config.options import Options
from nbdask.incremental.file_records import describe_files
from nbdask.incremental.history import complete_file_records, create_update_record
from nbdask.model.artifact_store import ArtifactStore
from nbdask.model.manifest_file import MODEL_OUTPUT
from nbdask.pipeline import training
from nbdask.pipeline.context import InMemoryWriters, open_job
from nbdask.pipeline.datasets import create_training_dataset
from nbdask.pipeline.discovery import find_files
from nbdask.pipeline.previous_runs import find_reusable_model, restore_model_summary
from nbdask.pipeline.publish import PendingOutput, publish_outputs
from nbdask.results import ModelSummary


def fit(options: Options, in_memory: InMemoryWriters | None = None) -> ModelSummary:
    """Fit a model on the training input, and publish it at --model."""
    options.require("train", "model")
    with open_job("fit", options, in_memory) as job:
        # Discover the input files, and decide how to read them.
        files = find_files(job, options.train, options.labels)
        dataset, spec = create_training_dataset(job, files)

        # Lock the output, and stop if a previous run has already made this model.
        staging = job.stage_output(MODEL_OUTPUT)
        fingerprint = training.compute_training_fingerprint(job, dataset)
        if existing := find_reusable_model(job, staging, fingerprint):
            summary = restore_model_summary(existing)
            output = PendingOutput.keep_existing(staging)
            return publish_outputs(job, summary, output, reported=existing.model)

        # Tune, count and train.
        dataset = dataset.balance_partitions()
        setup = training.tune_settings(job, dataset, spec)
        counted = training.count_training_features(job, setup, ArtifactStore(staging.url))
        result = training.train_classifier(job, setup, counted)
        summary = training.summarize_fit(job, result, spec, staging.target)

        # Save the manifest, with the file records that `update` needs.
        read_statistics = result.count_result.read_statistics
        batch = create_update_record(job, dataset, result.model.document_count)
        file_records = complete_file_records(describe_files(job, dataset), read_statistics, batch)
        run_record = job.create_run_record("fit", files.all, fingerprint, summary)
        model = training.save_fitted_model(job, result, run_record, batch, file_records).model

        # Publish.
        output = PendingOutput.from_model(staging, model, read_statistics.rejections)
        return publish_outputs(job, summary, output, reported=model)
