"""Summing models, which update and merge share."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from nbdask.block import ReadStatistics
from nbdask.classifiers.base import Model, ModelSpec, Settings
from nbdask.classifiers.merging import MergeInput
from nbdask.config.model_settings import (
    apply_settings,
    get_explicit_options,
    get_undecided_settings,
)
from nbdask.config.options import ADJUSTABLE, Options, SelectionOptions
from nbdask.errors import InputError, OptionError
from nbdask.features.subtraction import RemainingMoments
from nbdask.filesystem.files import list_directory
from nbdask.filesystem.paths import redact_credentials
from nbdask.incremental.references import merge_algorithm_files
from nbdask.inference.loading import SavedModel
from nbdask.model.artifact_store import ArtifactStore
from nbdask.model.counts_writer import CountResult
from nbdask.pipeline.context import Job
from nbdask.pipeline.input_checks import check_model_usable
from nbdask.pipeline.publish import PendingOutput, publish_outputs
from nbdask.pipeline.summaries import summarize_read_statistics
from nbdask.publishing.staging import StagingArea
from nbdask.results import Json, ModelSummary
from nbdask.runtime.counting import add_saved_counts
from nbdask.spec import Calibration
from nbdask.spelling import SpellingRule

_logger = logging.getLogger("nbdask")


def get_adjustable_settings(options: Options, spec: ModelSpec) -> Settings:
    """Return the explicit options that can change without counting the rows again."""
    names = {*SelectionOptions.model_fields, *spec.algorithm.scoring_settings} - {*ADJUSTABLE}
    return get_explicit_options(options, names | get_undecided_settings(spec))


def check_updatable(model: Model) -> None:
    """Raise unless the algorithm supports updates, and the files that they need exist."""
    algorithm = model.spec.algorithm
    if reason := algorithm.get_update_restriction(model.spec):
        raise OptionError(f"{model} cannot be added to exactly: {reason}.")
    required_files = algorithm.get_update_files(model)
    if missing := required_files.keys() - set(list_directory(model.store.url)):
        raise InputError(f"{model} lacks {min(missing)}, and can only be added to with that file.")


def _merge_word_names(models: Sequence[Model]) -> dict[int, str]:
    """Return the name of each word id, raising OptionError if the models disagree."""
    names: dict[int, str] = {}
    for model in models:
        for word_id, name in model.read_word_names().items():
            if names.setdefault(word_id, name) != name:
                raise OptionError(
                    f"The models differ in their vocabulary: the id {word_id} is "
                    f"{names[word_id]!r} in one and {name!r} in {model}. Their counts cannot be "
                    "added."
                )
    return names


def _unify_label_settings(models: Sequence[Model]) -> Model:
    """Return the first model with the label settings that a fit on all rows would have."""
    model = models[0]
    read_specs = [other.spec.reading for other in models]
    changes: Settings = {}
    if any(spec.label_separator == "" for spec in read_specs):
        changes["label_separator"] = ""
    if len({spec.spelling_rule for spec in read_specs}) > 1:
        # In a model of an older format, False was the default and not an explicit choice.
        choices = (
            spec.case_sensitive
            for spec in read_specs
            if spec.case_sensitive or not spec.legacy_spellings
        )
        case_sensitive = next((value for value in choices if value is not None), None)
        changes |= asdict(SpellingRule(case_sensitive))
    if model.spec.reading.single_label_lists and any(spec.multilabel for spec in read_specs):
        changes |= {"multilabel": True, "single_label_lists": False}
        if model.calibration != Calibration():
            _logger.warning(
                "%s becomes multi-label, so its calibration and threshold are left out. Fit again "
                "to learn new ones.",
                model,
            )
        model = replace(model, calibration=Calibration())
    return replace(model, spec=model.spec.replace(**changes))


def _unify_id_types(models: Sequence[Model]) -> str:
    """Return the `Model.id_type` that can represent the ids of all `models`."""
    id_types = {model.id_type for model in models}
    if len(id_types) == 1:
        return id_types.pop()
    return "text" if "text" in id_types else "integers"


def _remap_thresholds(calibration: Calibration, model: Model) -> Calibration:
    """Key the thresholds by the class names of `model`, dropping those of classes it lacks."""
    if not calibration.thresholds:
        return calibration
    get_key = model.spec.reading.get_class_key
    by_key = {get_key(name): value for name, value in calibration.thresholds.items()}
    thresholds = {name: by_key[get_key(name)] for name in model.classes if get_key(name) in by_key}
    return calibration.replace(thresholds=thresholds)


def merge_models(
    job: Job,
    inputs: Sequence[MergeInput],
    url: str,
    removed_models: Sequence[Model] = (),
    remaining_moments: RemainingMoments | None = None,
) -> tuple[Model, CountResult]:
    """Write the sum of `inputs`, minus `removed_models`, to the directory `url`.

    The result has the first input's settings, except for adjustable options that the user gave.
    `remaining_moments` is required if there are `removed_models`.
    """
    models = [merge_input.model for merge_input in inputs]
    base_model = _unify_label_settings(models)
    base_model = apply_settings(base_model, get_adjustable_settings(job.options, base_model.spec))
    spec = base_model.spec
    spec.algorithm.validate(spec)
    if spec.selection.uses_chi_squared and not spec.reading.text:
        raise OptionError("Chi-squared selects words, and the model has no text column.")
    word_names = _merge_word_names(models)
    store = ArtifactStore(url)
    with job.measure_time("adding"):
        writer = spec.create_counts_writer(store, keep_unpruned=True, keep_seen=True)
        result = add_saved_counts(job.engine, models, writer, removed_models, remaining_moments)
        model = Model.from_count_result(spec, store, result)
        model = replace(
            model,
            id_type=_unify_id_types(models),
            calibration=_remap_thresholds(base_model.calibration, model),
        )
        model = merge_algorithm_files(job, model, inputs, removed_models)
    model_name = redact_credentials(job.options.model or "")
    check_model_usable(model_name, model, result.seen_feature_count)
    return model.add_word_names(word_names), result


def finish_without_changes(
    job: Job,
    saved_model: SavedModel,
    staging: StagingArea,
    statistics: ReadStatistics,
    **summary_fields: Any,
) -> ModelSummary:
    """Finish a job that leaves the model unchanged. Any rejected rows are still published."""
    read_fields: Json = dict.fromkeys(("rejections", "rejected_file", "removed"))
    read_fields |= summarize_read_statistics(statistics, staging.target)
    summary = replace(
        saved_model.get_summary(),
        **read_fields,
        **summary_fields,
        unlabelled=statistics.unlabelled_count,
        skipped=not statistics.rejections,
        model=str(saved_model),
    )
    output = PendingOutput(staging, (), statistics.rejections, builds_on_earlier=True)
    return publish_outputs(job, summary, output)
