"""filter: classify the records, and copy those of one class in their original format."""

import difflib
from collections.abc import Sequence
from dataclasses import replace

from nbdask.block import Rejection, normalize_label
from nbdask.classifiers.base import Model
from nbdask.config.options import Options
from nbdask.errors import OptionError
from nbdask.inference.loading import open_model
from nbdask.outputs.filtered import (
    DROPPED_OUTPUT,
    KEPT_OUTPUT,
    complete_filtered_output,
    match_side_files_to_parts,
    read_filter_record,
)
from nbdask.pipeline.context import InMemoryWriters, open_job
from nbdask.pipeline.datasets import check_label_form
from nbdask.pipeline.prediction import (
    check_not_emptied,
    compute_prediction_fingerprint,
    create_prediction_dataset,
    find_test_files,
    restore_checkpoint,
    validate_predictions,
)
from nbdask.pipeline.previous_runs import is_already_done, restore_prediction_summary
from nbdask.pipeline.publish import PendingOutput, publish_outputs
from nbdask.pipeline.summaries import summarize_predictions
from nbdask.publishing.staging import StagingArea
from nbdask.readers.sources import Files
from nbdask.results import Json, PredictionSummary
from nbdask.runtime.filtering import copy_selected_records, find_cutoffs, score_dataset
from nbdask.runtime.prediction import repartition_for_model


def filter_records(options: Options, in_memory: InMemoryWriters | None = None) -> PredictionSummary:
    """Copy the records of --class to --out, and the others to --dropped if that is given."""
    _check_options(options)
    with open_job("filter", options, in_memory) as job:
        saved_model = open_model(options.model or "")
        files = find_test_files(job, saved_model.model)
        _check_single_format(files)
        dataset, model = create_prediction_dataset(
            job, files, saved_model.model, saved_model.manifest.layout
        )
        dataset = repartition_for_model(dataset.replace_reader_config(keep=()), model)
        class_index = _find_class_index(model, options.class_ or "")
        staging_areas = [job.stage_output(KEPT_OUTPUT)]
        if options.dropped:
            staging_areas.append(job.stage_output(DROPPED_OUTPUT))

        model_id = saved_model.manifest.id
        dropped_urls = [str(staging.target) for staging in staging_areas[1:]]
        fingerprint = compute_prediction_fingerprint(job, dataset, f"{model_id} {dropped_urls}")
        previous_records = [read_filter_record(staging.target.url) for staging in staging_areas]
        kept_record = previous_records[0]
        if kept_record and all(
            is_already_done(job, record, fingerprint) for record in previous_records
        ):
            output = PendingOutput.keep_existing(staging_areas[0])
            summary = restore_prediction_summary(kept_record)
            return publish_outputs(job, summary, output, reported=model)

        dataset, staging_areas = restore_checkpoint(job, dataset, fingerprint, staging_areas)
        check_label_form(dataset, model)
        by_probability = options.min_probability is not None
        score_store, accumulator, read_statistics = score_dataset(
            dataset, model, class_index, by_probability, staging_areas[0]
        )
        validate_predictions(job, dataset, model, accumulator, read_statistics)
        check_not_emptied(kept_record, accumulator, files)

        cutoffs = None
        if options.share is not None:
            keep_count = round(options.share * accumulator.totals["documents"])
            cutoffs = find_cutoffs(dataset, score_store, keep_count)
        kept_count, file_names = copy_selected_records(dataset, score_store, cutoffs, staging_areas)
        staging_areas = [
            replace(staging, target=match_side_files_to_parts(staging.target, names))
            for staging, names in zip(staging_areas, file_names, strict=True)
        ]

        summary = summarize_predictions(
            model, accumulator, read_statistics, staging_areas[0].target
        )
        summary = _add_filter_results(summary, options, kept_count, staging_areas)
        summary = replace(summary, skipped=False, resumed=job.resumed)
        run_record = job.create_run_record("filter", files.all, fingerprint, summary)
        run_record["model"] = model_id
        outputs = _complete_outputs(
            staging_areas, file_names, run_record, read_statistics.rejections
        )
        # Publish the dropped records first, so that the kept ones never exist without them.
        return publish_outputs(job, summary, *reversed(outputs), reported=model)


def _check_options(options: Options) -> None:
    options.require("test", "model", "out", "class_")
    if options.share is not None and options.min_probability is not None:
        raise OptionError("Give --share or --min-probability, not both.")
    if options.dropped == options.out:
        raise OptionError("--out and --dropped are the same path. Give them a directory each.")


def _check_single_format(files: Files) -> None:
    expected_format = replace(files.format, extensions=())
    for source in files.data:
        if source.format and replace(source.format, extensions=()) != expected_format:
            raise OptionError(
                f"{files.data[0]} and {source} have different formats, and filter keeps the format "
                "of its input. Filter each format in a separate run."
            )


def _find_class_index(model: Model, class_name: str) -> int:
    """Return the index of `class_name` in `model.classes`, under the model's spelling rule."""
    get_class_key = model.spec.reading.get_class_key
    if model.spec.reading.word_ids:
        class_name = class_name.removeprefix("+")
    key = get_class_key(normalize_label(class_name))
    class_keys = list(map(get_class_key, model.classes))
    if key not in class_keys:
        suggestions = difflib.get_close_matches(class_name, model.classes, n=5, cutoff=0)
        raise OptionError(
            f"The model has no class {class_name!r}. "
            f"The nearest are {', '.join(map(repr, suggestions))}."
        )
    return class_keys.index(key)


def _add_filter_results(
    summary: PredictionSummary,
    options: Options,
    kept_count: int,
    staging_areas: Sequence[StagingArea],
) -> PredictionSummary:
    """Add the kept and dropped counts, and make `coverage` the fraction of the rows kept."""
    if summary.metrics:
        # It covers the rows that reach the threshold for any class, and not the kept rows.
        summary.metrics.pop("accepted_accuracy", None)
    has_threshold = options.min_probability is not None
    return replace(
        summary,
        kept=kept_count,
        dropped=summary.documents - kept_count,
        dropped_to=str(staging_areas[1].target) if options.dropped else None,
        min_probability=options.min_probability,
        coverage=kept_count / max(summary.documents, 1) if has_threshold else None,
    )


def _complete_outputs(
    staging_areas: Sequence[StagingArea],
    file_names: Sequence[list[str]],
    run_record: Json,
    rejections: tuple[Rejection, ...],
) -> list[PendingOutput]:
    """Add `run_record` to each output. Only the first, of kept records, gets the `rejections`."""
    outputs = []
    for index, (staging, part_names) in enumerate(zip(staging_areas, file_names, strict=True)):
        names, record_file = complete_filtered_output(staging, part_names, run_record)
        outputs.append(
            PendingOutput(staging, names, () if index else rejections, sidecar_files=(record_file,))
        )
    return outputs
