"""merge: add models together, giving the model that a fit on all of their rows would give."""

import reprlib
from collections import defaultdict
from collections.abc import Collection, Sequence

from nbdask.block import ReadStatistics
from nbdask.classifiers.base import Model, Settings
from nbdask.classifiers.merging import MergeInput
from nbdask.config.model_settings import warn_about_unused_options
from nbdask.config.options import ADJUSTABLE, Options, SelectionOptions, format_option_key
from nbdask.errors import InputError, OptionError
from nbdask.incremental.history import describe_origin
from nbdask.incremental.model_merge import (
    check_updatable,
    finish_without_changes,
    get_adjustable_settings,
    merge_models,
)
from nbdask.inference.loading import SavedModel, open_model
from nbdask.model.manifest import TrainingFileRecord
from nbdask.model.manifest_file import MODEL_OUTPUT
from nbdask.pipeline.context import Job, open_job
from nbdask.pipeline.models import save_model
from nbdask.pipeline.previous_runs import find_reusable_model
from nbdask.pipeline.publish import PendingOutput, publish_outputs
from nbdask.pipeline.summaries import summarize_model
from nbdask.results import Json, ModelSummary

#: Settings that `merge_models` reconciles.
_UNIFIED_SETTINGS = ("legacy_spellings", "loose_labels", "single_label_lists")


def merge(urls: Sequence[str], options: Options) -> ModelSummary:
    """Merge the models at `urls` into --model, which may be one of them."""
    options.require("model")
    if not urls:
        raise OptionError("Give at least one model to merge.")
    with open_job("merge", options) as job:
        staging = job.stage_output(MODEL_OUTPUT)
        inputs = list(map(open_model, urls))
        models = [saved_model.model for saved_model in inputs]
        for model in models:
            job.add_model_input(model.store.url)
        overrides = get_adjustable_settings(options, models[0].spec)
        warn_about_unused_options(options, models[0].spec)

        # The target's id changes when it is replaced, so the fingerprint leaves it out.
        other_ids = [
            saved_model.manifest.id
            for saved_model in inputs
            if saved_model.model.store.url != staging.target.url
        ]
        is_in_place = len(other_ids) < len(inputs)
        fingerprint = f"{other_ids} {len(inputs)} {sorted(overrides.items())}"
        if existing := find_reusable_model(job, staging, fingerprint, lambda _: is_in_place):
            return finish_without_changes(job, existing, staging, ReadStatistics())

        for model in models:
            check_updatable(model)
        _check_same_settings(models, overrides)
        _check_no_shared_file(inputs, options.force)
        merge_inputs = [
            MergeInput(saved_model.model, saved_model.manifest.records) for saved_model in inputs
        ]
        merged, count_result = merge_models(job, merge_inputs, staging.url)
        summary = summarize_model(merged, count_result, staging.target)
        run_record = job.create_run_record("merge", [], fingerprint, summary)
        _save_merged_model(job, merged, inputs, run_record)
        output = PendingOutput.from_model(staging, merged, builds_on_earlier=is_in_place)
        return publish_outputs(job, summary, output)


def _save_merged_model(
    job: Job, merged: Model, inputs: Sequence[SavedModel], run_record: Json
) -> None:
    """Write the manifest of `merged`, with the combined history of `inputs`."""
    manifests = [saved_model.manifest for saved_model in inputs]
    batches_by_id = {batch.id: batch for manifest in manifests for batch in manifest.batches}
    save_model(
        job,
        merged,
        layout=manifests[0].layout,
        records=sum(manifest.records for manifest in manifests),
        tuning=manifests[0].tuning,
        counted=tuple(file for manifest in manifests for file in manifest.counted),
        removed=tuple(file for manifest in manifests for file in manifest.removed),
        batches=tuple(batches_by_id.values()),
        origins=tuple(map(describe_origin, inputs)),
        updates=sum(manifest.updates for manifest in manifests) + len(inputs) - 1,
        run=run_record,
    )


def _get_comparable_settings(model: Model, overridden_names: Collection[str]) -> Settings:
    """Return the settings that must be equal in all models, in the order of their comparison."""
    spec = model.spec
    ignored_names = (*ADJUSTABLE, *overridden_names, *_UNIFIED_SETTINGS)
    label_settings = {
        "label_separator": spec.reading.label_separator or None,
        "multilabel": spec.reading.has_label_lists,
        "case_sensitive": bool(spec.reading.case_sensitive),
    }
    return (
        {"classifier": spec.algorithm.classifier, "word_ids": spec.reading.word_ids}
        | {name: value for name, value in spec.settings.items() if name not in ignored_names}
        | {name: value for name, value in label_settings.items() if name not in overridden_names}
        | {"text columns": len(spec.reading.text)}
    )


def _check_same_settings(models: Sequence[Model], overridden_names: Collection[str]) -> None:
    first_model, *other_models = models
    expected = _get_comparable_settings(first_model, overridden_names)
    overridable = {*SelectionOptions.model_fields, *first_model.spec.algorithm.scoring_settings}
    for model in other_models:
        for name, value in _get_comparable_settings(model, overridden_names).items():
            if value == expected[name]:
                continue
            key = format_option_key(name)
            hint = "Fit them with the same settings."
            if name in overridable:
                hint = f"Choose one with --{key}."
            raise OptionError(
                f"{first_model} and {model} differ in {key}: {reprlib.repr(expected[name])} and "
                f"{reprlib.repr(value)}. {hint}"
            )


def _check_no_shared_file(inputs: Sequence[SavedModel], force: bool) -> None:
    """Raise if two models counted the same file or, without `force`, two versions of one."""
    model_by_content: dict[tuple[str, str], SavedModel] = {}
    files_by_path: dict[str, list[tuple[TrainingFileRecord, SavedModel]]] = defaultdict(list)
    for model in inputs:
        for file in model.manifest.counted:
            for digest in file.digests:
                if other_model := model_by_content.get((digest, file.partition_key)):
                    raise InputError(
                        f"{other_model} and {model} both counted {file.name}, so merging them "
                        "would count it twice."
                    )
            if not force:
                _check_no_other_version(file, model, files_by_path)
        for file in model.manifest.counted:
            model_by_content |= {(digest, file.partition_key): model for digest in file.digests}
            for path in (file.name, *file.url_hashes):
                files_by_path[path].append((file, model))


def _check_no_other_version(
    file: TrainingFileRecord,
    model: SavedModel,
    files_by_path: dict[str, list[tuple[TrainingFileRecord, SavedModel]]],
) -> None:
    for path in (file.name, *file.url_hashes):
        for other_file, other_model in files_by_path.get(path, ()):
            if other_file.shares_path_with(file):
                raise InputError(
                    f"{other_model} and {model} counted different versions of {file.name}. "
                    "If those have no rows in common, give --force."
                )
