"""The steps of fitting a model: tune, count, train and save."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from nbdask.classifiers.base import Model, ModelSpec
from nbdask.classifiers.fitting import count_features, train_model
from nbdask.config.model_settings import get_explicit_options
from nbdask.config.options import (
    SETTINGS,
    FilterOptions,
    GateOptions,
    OutputOptions,
    ThresholdOptions,
)
from nbdask.inference.loading import SavedModel
from nbdask.model.artifact_store import ArtifactStore
from nbdask.model.counts_writer import CountResult
from nbdask.model.manifest import TrainingFileRecord, UpdateRecord
from nbdask.pipeline.context import Job
from nbdask.pipeline.input_checks import (
    check_can_hold_out,
    check_model_usable,
    check_training_labels,
)
from nbdask.pipeline.label_mode import resolve_training_label_mode
from nbdask.pipeline.models import save_model
from nbdask.pipeline.previous_runs import compute_fingerprint
from nbdask.pipeline.schema_inference import get_inferred_columns
from nbdask.pipeline.summaries import summarize_model
from nbdask.pipeline.word_lists import read_word_names
from nbdask.publishing.output_directory import OutputDirectory
from nbdask.readers.sources import find_sources
from nbdask.results import Json, ModelSummary
from nbdask.runtime.dataset import Dataset
lazy from nbdask.tuning.tuner import TuningResult, tune_model


@dataclass(frozen=True)
class TrainingSetup:
    """The final settings of a model, and the training rows as those settings read them."""

    dataset: Dataset
    spec: ModelSpec
    #: None without --tune and --min-precision.
    tuning: TuningResult | None = None


@dataclass(frozen=True)
class FitResult:
    """A model that has no manifest yet, and what was learned while fitting it."""

    model: Model
    count_result: CountResult
    #: The layout of a training input of word ids.
    layout: Json | None
    tuning: TuningResult | None


def compute_training_fingerprint(job: Job, dataset: Dataset) -> str:
    """Return the fingerprint of fitting a model on `dataset` with the job's options."""
    options = job.options
    prediction_groups = (OutputOptions, ThresholdOptions, FilterOptions, GateOptions)
    ignored_options = {name for group in prediction_groups for name in group.model_fields}
    # An option that is not given may differ from its default, by the algorithm or by tuning.
    explicit_names = sorted(get_explicit_options(options, SETTINGS))
    sources = dataset.files.all + find_sources([options.vocabulary] if options.vocabulary else [])
    stop_words = dataset.reader_config.spec.stop_words
    has_view = bool(dataset.view)
    return compute_fingerprint(
        sources, options, ignored_options, stop_words, has_view, explicit_names
    )


def tune_settings(job: Job, dataset: Dataset, spec: ModelSpec) -> TrainingSetup:
    """Resolve the label mode, and run the search that --tune or --min-precision requests."""
    dataset, spec = resolve_training_label_mode(dataset, spec)
    if not (job.options.tune or job.options.min_precision):
        return TrainingSetup(dataset, spec)
    _check_labels_before_search(job, dataset, spec)
    tuning = tune_model(job.options, dataset, spec)
    dataset = dataset.replace_reader_config(
        spec=tuning.spec.reading,
        numbered=dataset.reader_config.numbered or tuning.spec.algorithm.needs_record_numbers,
    )
    return TrainingSetup(dataset, tuning.spec, tuning)


def _check_labels_before_search(job: Job, dataset: Dataset, spec: ModelSpec) -> None:
    """Count only the labels, so that a misread input fails before a long search."""
    unfiltered_spec = spec.replace(min_df=1, min_chi2=None, max_features=None)
    writer = unfiltered_spec.create_counts_writer(job.create_scratch_store())
    count_result = dataset.read_labels_only().count("Checking", writer)
    model = Model.from_count_result(spec, writer.store, count_result)
    check_training_labels(dataset.files, model, count_result.read_statistics, job)
    check_can_hold_out(dataset.files, model)


def count_training_features(job: Job, setup: TrainingSetup, store: ArtifactStore) -> FitResult:
    """Write the feature counts into `store`, and check the labels and features that were found."""
    dataset = setup.dataset
    model, count_result = count_features(store, dataset, setup.spec)
    model = replace(model, id_type=dataset.plan.id_type)
    check_training_labels(dataset.files, model, count_result.read_statistics, job)
    check_model_usable(
        dataset.files, model, count_result.seen_feature_count, has_all_rows=not dataset.view
    )
    return FitResult(model, count_result, dataset.plan.layout, setup.tuning)


def train_classifier(job: Job, setup: TrainingSetup, counted: FitResult) -> FitResult:
    """Run the algorithm's training step on the `counted` model, and add any --vocabulary."""
    model = counted.model
    if setup.tuning:
        model = replace(model, calibration=setup.tuning.calibration)
    model = train_model(setup.dataset, model, calibrate=not setup.tuning)
    if job.options.vocabulary:
        first_id = counted.layout["first_id"] if counted.layout else job.options.first_id
        model = model.add_word_names(read_word_names(job, 1 if first_id is None else first_id))
    return replace(counted, model=model)


def fit_model(job: Job, store: ArtifactStore, dataset: Dataset, spec: ModelSpec) -> FitResult:
    """Tune, count and train, writing all of the model's files but its manifest into `store`."""
    setup = tune_settings(job, dataset, spec)
    return train_classifier(job, setup, count_training_features(job, setup, store))


def summarize_fit(
    job: Job, result: FitResult, initial_spec: ModelSpec, target: OutputDirectory | None
) -> ModelSummary:
    """Summarize `result`. `initial_spec` holds the settings as they were before tuning."""
    return replace(
        summarize_model(result.model, result.count_result, target),
        tuning=result.tuning.record if result.tuning else None,
        threshold=result.tuning.threshold if result.tuning else None,
        inferred_columns=get_inferred_columns(job.options, initial_spec.reading) or None,
    )


def save_fitted_model(
    job: Job,
    result: FitResult,
    run_record: Json,
    batch: UpdateRecord,
    file_records: Iterable[TrainingFileRecord],
) -> SavedModel:
    """Write the manifest of a new model. `batch` and `file_records` start its update history."""
    read_statistics = result.count_result.read_statistics
    unused_row_count = read_statistics.unlabelled_count + len(read_statistics.rejections)
    return save_model(
        job,
        result.model,
        layout=result.layout,
        records=result.model.document_count + unused_row_count,
        tuning=result.tuning.record if result.tuning else None,
        counted=tuple(file_records),
        batches=(batch,),
        run=run_record,
    )
