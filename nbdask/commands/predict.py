"""predict: classify the rows, check the quality gates, and publish the predictions."""

from nbdask.config.model_settings import warn_about_unused_options
from nbdask.config.options import Options
from nbdask.inference.loading import open_model
from nbdask.outputs.predictions import PREDICTIONS_OUTPUT
from nbdask.pipeline.context import InMemoryWriters, open_job
from nbdask.pipeline.prediction import (
    create_prediction_dataset,
    find_test_files,
    predict_unless_done,
)
from nbdask.pipeline.publish import publish_outputs
from nbdask.results import PredictionSummary


def predict(options: Options, in_memory: InMemoryWriters | None = None) -> PredictionSummary:
    """Write the predictions of --model for the test input to --out."""
    options.require("test", "model", "out")
    with open_job("predict", options, in_memory) as job:
        saved_model = open_model(options.model or "")
        files = find_test_files(job, saved_model.model)
        dataset, model = create_prediction_dataset(
            job, files, saved_model.model, saved_model.manifest.layout
        )
        warn_about_unused_options(options, model.spec)
        staging = job.stage_output(PREDICTIONS_OUTPUT)
        summary, output = predict_unless_done(job, dataset, model, saved_model.manifest.id, staging)
        return publish_outputs(job, summary, output, reported=model)
