"""update: add the counts of new rows to a model, and subtract those of removed files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from nbdask.block import ReadStatistics
from nbdask.classifiers.base import Model
from nbdask.classifiers.fitting import count_features, train_model
from nbdask.classifiers.merging import MergeInput
from nbdask.config.model_settings import (
    apply_option_overrides,
    get_explicit_options,
    warn_about_unused_options,
)
from nbdask.config.options import SETTINGS, Options
from nbdask.errors import InputError, OptionError
from nbdask.evaluation.metrics import compute_metrics
from nbdask.filesystem.access import copy_access, restrict_access
from nbdask.filesystem.listing import Listing
from nbdask.filesystem.paths import canonicalize_url, is_url, redact_credentials
from nbdask.incremental.additions import find_additions
from nbdask.incremental.file_records import hash_partition_key, recall_digests
from nbdask.incremental.history import complete_file_records, create_update_record, describe_origin
from nbdask.incremental.legacy_conversions import (
    check_no_grown_legacy_workbook,
    restore_legacy_conversions,
)
from nbdask.incremental.model_merge import (
    check_updatable,
    finish_without_changes,
    get_adjustable_settings,
    merge_models,
)
from nbdask.incremental.relabelling import find_relabelled
from nbdask.incremental.removal import (
    RemovalPlan,
    compute_remaining_moments,
    find_removals,
    find_sources_to_remove,
)
from nbdask.incremental.rewrites import (
    check_snapshots,
    confirm_vanished,
    find_departed,
    find_vanished,
    split_retained,
)
from nbdask.incremental.tombstones import exclude_removed_files
from nbdask.inference.loading import SavedModel, open_model
from nbdask.model.manifest import MANIFEST_NAME, TrainingFileRecord
from nbdask.model.manifest_file import MODEL_OUTPUT, write_manifest
from nbdask.pipeline.context import InMemoryWriters, Job, open_job
from nbdask.pipeline.datasets import check_label_form, create_dataset_for_model
from nbdask.pipeline.discovery import FileFinder
from nbdask.pipeline.gates import LABEL_GATES, check_gates, get_gate_limits
from nbdask.pipeline.input_checks import check_new_labels
from nbdask.pipeline.label_mode import resolve_input_label_mode
from nbdask.pipeline.models import save_model
from nbdask.pipeline.previous_runs import compute_fingerprint, find_reusable_model
from nbdask.pipeline.publish import PendingOutput, publish_outputs
from nbdask.pipeline.summaries import summarize_model
from nbdask.publishing.output_directory import list_directory_and_files
from nbdask.publishing.staging import StagingArea
from nbdask.readers.commit_logs.delta import Snapshot
from nbdask.readers.sources import Files, Source
from nbdask.results import Json, Metrics, ModelSummary
from nbdask.runtime.dataset import Dataset
from nbdask.runtime.prediction import predict_dataset, repartition_for_model


@dataclass(frozen=True)
class _NewRows:
    """The part of the input that the base model has not counted."""

    #: The files that the base model has counted and keeps.
    known_files: list[TrainingFileRecord]
    new_files: list[TrainingFileRecord] = field(default_factory=list)
    #: A model of the new rows alone, and their dataset. None if no new row is labelled.
    model: Model | None = None
    dataset: Dataset | None = None
    read_statistics: ReadStatistics = field(default_factory=ReadStatistics)
    summary_fields: Json = field(default_factory=lambda: {"added": 0})


def update(options: Options, in_memory: InMemoryWriters | None = None) -> ModelSummary:
    """Update the base model, which is --from or else --model, and publish it at --model."""
    options.require("model")
    if not options.remove:
        options.require("train")
    with open_job("update", options, in_memory) as job:
        base_url = options.from_ or options.model or ""
        finder = FileFinder(job, options.format == "folders")
        files, to_remove = _find_inputs(job, finder, open_model(base_url))
        to_remove, retained = split_retained(options, files.data if files else (), to_remove)

        staging = job.stage_output(MODEL_OUTPUT)
        is_in_place = canonicalize_url(base_url) == staging.target.url
        # Reopen the model, as another run may have replaced it before the lock was taken.
        base = open_model(staging.target.url if is_in_place else base_url)
        check_updatable(base.model)
        warn_about_unused_options(options, base.model.spec)
        fingerprint = ""
        if not is_in_place:
            _check_not_nested(base, staging)
            fingerprint = _compute_update_fingerprint(job, base)
            is_update_of_base = partial(_is_derived_from, base)
            if existing := find_reusable_model(job, staging, fingerprint, is_update_of_base):
                return finish_without_changes(job, existing, staging, ReadStatistics(), added=0)

        file_records = base.manifest.counted + base.manifest.removed
        to_remove = restore_legacy_conversions(job, to_remove, file_records)
        if files:
            files = replace(files, data=restore_legacy_conversions(job, files.data, file_records))
        recall_digests(job, [*(files.all if files else ()), *to_remove], file_records)
        relabelled = {}
        if files and finder.reads_documents:
            relabelled = find_relabelled(job, files.data, base.manifest)
        removals = find_removals(job, base, to_remove, relabelled, retained)
        check_snapshots(finder.resolver.snapshots, removals.remaining_files)
        removals = _drop_departed_tombstones(removals, finder.resolver.snapshots)
        new_rows = _NewRows(removals.remaining_files)
        if files:
            check_no_grown_legacy_workbook(files.data, removals.remaining_files)
            new_rows = _count_new_rows(job, base, files, removals, to_remove, finder.listings)

        spec = base.model.spec
        has_new_settings = spec != spec.replace(**get_adjustable_settings(options, spec))
        if is_in_place and not (has_new_settings or new_rows.model or removals.removed_files):
            base.check_intact()
            _record_moved_files(base, new_rows.known_files, staging)
            return finish_without_changes(
                job, base, staging, new_rows.read_statistics, **new_rows.summary_fields
            )
        model, summary = _merge_and_save(job, staging, base, new_rows, removals, fingerprint)
        if not is_in_place and staging.target.is_local and not is_url(base.model.store.url):
            restrict_access(staging.url, list_directory_and_files(base.model.store.url))
        output = replace(
            PendingOutput.from_model(
                staging, model, new_rows.read_statistics.rejections, is_in_place
            ),
            removed_file_names=frozenset(file.name for file in removals.removed_files),
        )
        return publish_outputs(job, summary, output, reported=model)


def _find_inputs(
    job: Job, finder: FileFinder, base: SavedModel
) -> tuple[Files | None, list[Source]]:
    """Return the files to add, if any are given, and the files to remove."""
    options = job.options
    files = None
    if options.train:
        files = finder.find_files(options.train, options.labels, base.model.spec.reading.word_ids)
    paths_to_remove = options.remove + (() if files else options.labels)
    return files, find_sources_to_remove(job, paths_to_remove, base.manifest)


def _check_not_nested(base: SavedModel, staging: StagingArea) -> None:
    if base.model.store.url.startswith(f"{staging.target.url}/"):
        raise OptionError(f"{base} lies in {staging.target}. Give --model a directory of its own.")
    if staging.target.url.startswith(f"{base.model.store.url}/"):
        raise OptionError(f"{staging.target} lies in {base}. Give --model another path.")


def _compute_update_fingerprint(job: Job, base: SavedModel) -> str:
    options = job.options
    explicit_names = sorted(get_explicit_options(options, SETTINGS))
    paths_by_role = [
        list(map(redact_credentials, paths)) for paths in (options.train, options.remove)
    ]
    return compute_fingerprint(
        job.sources, options, set(), base.manifest.id, explicit_names, paths_by_role
    )


def _is_derived_from(base: SavedModel, model: SavedModel) -> bool:
    return [origin["model"] for origin in model.manifest.origins] == [str(base)]


def _drop_departed_tombstones(
    removals: RemovalPlan, snapshots: Mapping[str, Snapshot]
) -> RemovalPlan:
    """Leave no tombstone for a file that has left its snapshot, as RESTORE can bring it back."""
    departed = find_departed(snapshots, removals.dismissed).values()
    locations = {file.location for files in departed for file in files}
    dismissed = [file for file in removals.dismissed if file.location not in locations]
    return replace(removals, dismissed=dismissed)


def _count_new_rows(
    job: Job,
    base: SavedModel,
    files: Files,
    removals: RemovalPlan,
    to_remove: Sequence[Source],
    listings: Sequence[Listing],
) -> _NewRows:
    """Fit a model on the rows of `files` that `base` lacks, and check the gates on those rows."""
    overrides = get_adjustable_settings(job.options, base.model.spec)
    model = apply_option_overrides(base.model, job.options, overrides)
    dataset = create_dataset_for_model(
        job, files, model, base.manifest.layout, numbered=model.spec.algorithm.needs_record_numbers
    )
    files = exclude_removed_files(job, dataset, base.manifest, removals, to_remove)
    if not files.data:
        return _NewRows(removals.remaining_files)
    additions = find_additions(job, replace(dataset, files=files), removals.remaining_files)
    summary_fields: Json = {
        "added": 0,
        "already_counted": len(files.data) - len(additions.files.data),
    }
    if not additions.files.data:
        return _NewRows(additions.known, summary_fields=summary_fields)

    dataset = replace(dataset, files=additions.files)
    check_label_form(dataset, model)
    dataset, model = resolve_input_label_mode(dataset, model)
    new_model, count_result = count_features(job.create_scratch_store(), dataset, model.spec)
    read_statistics = count_result.read_statistics
    if not new_model.document_count:
        summary_fields["note"] = f"{dataset.files} holds no new labelled row, so nothing was added."
        return _NewRows(
            removals.remaining_files, read_statistics=read_statistics, summary_fields=summary_fields
        )
    vanished = find_vanished(additions, listings, files.data, is_dated=bool(job.options.date))
    known_files = confirm_vanished(additions, vanished, job.options.force)
    check_new_labels(dataset.files, new_model, read_statistics, job, base=model)
    summary_fields["added"] = new_model.document_count
    summary_fields["metrics"] = _evaluate_update_gates(job, dataset, base, removals)
    new_model = replace(new_model, id_type=dataset.plan.id_type)
    new_model = train_model(dataset, new_model, calibrate=False)
    return _NewRows(
        known_files, additions.described, new_model, dataset, read_statistics, summary_fields
    )


def _create_base_input(base: SavedModel, removals: RemovalPlan) -> MergeInput:
    """Return `base` as the input of a merge, without the records of the removed files."""
    removed_count = sum(file.record_count for file in removals.removed_files)
    return MergeInput(base.model, base.manifest.records - removed_count, removals.removed_ranges)


def _evaluate_update_gates(
    job: Job, dataset: Dataset, base: SavedModel, removals: RemovalPlan
) -> Metrics | None:
    """If a label gate is set, check it on the new rows, with `base` less the removed files."""
    if not get_gate_limits(job.options, LABEL_GATES):
        return None
    model = base.model
    if 0 < removals.document_count < model.document_count:
        url = job.create_scratch_store().url
        moments = compute_remaining_moments(
            removals.remaining_files, base, model.spec.reading.multilabel
        )
        inputs = [_create_base_input(base, removals)]
        model, _ = merge_models(job, inputs, url, removals.models, moments)
    read_spec = dataset.reader_config.spec
    spec = model.spec.replace(
        case_sensitive=read_spec.case_sensitive,
        multilabel=read_spec.multilabel,
        single_label_lists=read_spec.single_label_lists,
    )
    model = replace(model, spec=spec)
    accumulator, read_statistics = predict_dataset(repartition_for_model(dataset, model), model)
    check_gates(job, model, accumulator, read_statistics, LABEL_GATES)
    return compute_metrics(accumulator, model.classes, model.spec.reading)


def _merge_and_save(
    job: Job,
    staging: StagingArea,
    base: SavedModel,
    new_rows: _NewRows,
    removals: RemovalPlan,
    fingerprint: str,
) -> tuple[Model, ModelSummary]:
    """Write `base`, plus `new_rows` and minus `removals`, into `staging`."""
    manifest = base.manifest
    read_statistics = new_rows.read_statistics
    added_count = new_rows.summary_fields["added"]
    if base.model.document_count - removals.document_count + added_count == 0:
        raise InputError("That would leave the model without a document, so nothing was changed.")
    batch = create_update_record(job, new_rows.dataset, added_count, removals.document_count)
    new_files = complete_file_records(new_rows.new_files, read_statistics, batch)
    counted_files = (*new_rows.known_files, *new_files)
    inputs = [_create_base_input(base, removals)]
    if new_rows.model:
        unused_count = read_statistics.unlabelled_count + len(read_statistics.rejections)
        inputs.append(MergeInput(new_rows.model, added_count + unused_count))
    moments = None
    if removals.removed_files:
        multilabel = any(merge_input.model.spec.reading.multilabel for merge_input in inputs)
        moments = compute_remaining_moments(counted_files, base, multilabel)
    model, count_result = merge_models(job, inputs, staging.url, removals.models, moments)
    if len(model.classes) == 1 and not model.spec.reading.multilabel:
        raise InputError("That would leave the model with one class, so nothing was changed.")

    has_threshold = model.calibration.min_probability is not None
    count_result = replace(count_result, read_statistics=read_statistics)
    summary = replace(
        summarize_model(model, count_result, staging.target),
        **new_rows.summary_fields,
        removed=removals.document_count if job.options.remove or removals.removed_files else None,
        threshold=base.get_summary().threshold if has_threshold else None,
    )
    # The metrics and the paths of other files could name classes that have just been removed.
    sources = new_rows.dataset.files.all if new_rows.dataset else []
    run_record = job.create_run_record(
        "update", sources, fingerprint, replace(summary, metrics=None)
    )
    run_record["options"].pop("remove", None)
    new_batches = (batch,) if new_rows.model or removals.removed_files else ()
    save_model(
        job,
        model,
        layout=manifest.layout,
        records=sum(merge_input.record_count for merge_input in inputs),
        tuning=manifest.tuning,
        counted=counted_files,
        removed=_exclude_readded((*manifest.removed, *removals.tombstones), new_rows.new_files),
        batches=(*manifest.batches, *new_batches),
        origins=(describe_origin(base),),
        updates=manifest.updates + len(new_batches),
        run=run_record,
    )
    return model, summary


def _exclude_readded(
    tombstones: Sequence[TrainingFileRecord], new_files: Sequence[TrainingFileRecord]
) -> tuple[TrainingFileRecord, ...]:
    """Return the `tombstones` of the files that are not among `new_files`."""
    # A tombstone of format 2 has an empty `partition_key_hash`.
    readded = {
        (file.digest, key_hash)
        for file in new_files
        if not file.delta_file_id
        for key_hash in ("", hash_partition_key(file.digest, file.partition_key))
    }
    return tuple(
        file for file in tombstones if (file.digest, file.partition_key_hash) not in readded
    )


def _record_moved_files(
    base: SavedModel, known_files: Sequence[TrainingFileRecord], staging: StagingArea
) -> None:
    """Rewrite only the manifest if a file has moved, so that a later change to it is detected."""
    if any(
        (stored.url_hashes, stored.moved_to) != (current.url_hashes, current.moved_to)
        for stored, current in zip(base.manifest.counted, known_files, strict=False)
    ):
        staging.lock.confirm()
        keep_access = partial(copy_access, f"{staging.target.url}/{MANIFEST_NAME}")
        manifest = base.manifest.replace(counted=tuple(known_files))
        write_manifest(staging.target.url, manifest, keep_access)
