"""Plan the removal of counted files: find them, and count them again for subtraction."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from nbdask.block import ALL_ROWS_CLASS, ReadStatistics
from nbdask.classifiers.base import Model
from nbdask.classifiers.fitting import train_model
from nbdask.classifiers.merging import RemovedRowRange
from nbdask.config.model_settings import apply_option_overrides
from nbdask.config.options import Options
from nbdask.errors import InputError, OptionError
from nbdask.features.moments import Moments
from nbdask.features.subtraction import RemainingMoments, make_inexact_removal_error
from nbdask.incremental.file_records import (
    hash_canonical_url,
    hash_partition_key,
    hash_stored_bytes,
)
from nbdask.incremental.removal_matching import (
    check_no_modified_files,
    find_label_files,
    list_versions,
    match_sources,
    split_label_digests,
)
from nbdask.inference.loading import SavedModel
from nbdask.model.manifest import Manifest, TrainingFileRecord, UpdateRecord
from nbdask.pipeline.context import Job
from nbdask.pipeline.datasets import create_dataset_for_model
from nbdask.pipeline.discovery import FileFinder
from nbdask.readers.registry import assign_formats
from nbdask.readers.sources import Files, Source, renumber_sources


@dataclass(frozen=True)
class RemovalPlan:
    """The files that an update removes from a model."""

    #: Models of the removed files, read with the options with which they were first counted.
    models: list[Model]
    removed_files: list[TrainingFileRecord]
    remaining_files: list[TrainingFileRecord]
    #: The result of `Algorithm.locate_removed_rows`.
    removed_ranges: list[RemovedRowRange]
    #: The `removed_files` that get a tombstone: all but documents that only change their class.
    dismissed: list[TrainingFileRecord]

    @property
    def document_count(self) -> int:
        """The number of removed documents."""
        return sum(model.document_count for model in self.models)

    @property
    def tombstones(self) -> list[TrainingFileRecord]:
        """Records that identify the files by hashes only, as a name could reveal a class."""
        return [
            TrainingFileRecord(
                name="",
                url_hashes=file.url_hashes,
                digest=file.digest,
                label_digests=file.label_digests,
                content_digest=file.content_digest,
                content_size=file.content_size,
                digests_by_version=file.digests_by_version,
                delta_file_id=file.delta_file_id and hash_partition_key(file.delta_file_id, ""),
                partition_key_hash=hash_partition_key(file.digest, file.partition_key),
            )
            for file in self.dismissed
        ]


def find_sources_to_remove(job: Job, inputs: Sequence[str], manifest: Manifest) -> list[Source]:
    """Return the files of `inputs`, with no format yet.

    In a table that has a commit log these are the counted files, in its snapshot or not.
    """
    url_hashes = {url_hash for file in manifest.counted for url_hash in file.url_hashes}
    finder = FileFinder(
        job,
        reads_documents=any(batch.options.get("format") == "folders" for batch in manifest.batches),
        is_counted=lambda source: hash_canonical_url(source) in url_hashes,
    )
    return finder.unpack(finder.list_sources(inputs))


def _restore_read_settings(source: Source, update: UpdateRecord) -> Source:
    """Return `source` with the encoding and the inner path with which `update` read it."""
    if update.options.get("format") == "folders":
        # A document is given by its own path, and its class is its parent directory.
        segments = (source.inner_path or source.path).split("/")[-2:]
        source = replace(source, inner_path="/".join(segments))
    return replace(source, encoding=update.options.get("encoding", "utf-8"))


def _refit_files(
    job: Job, saved_model: SavedModel, files: Files, update: UpdateRecord
) -> tuple[Model, ReadStatistics]:
    """Count and train on `files` with the options of `update`, instead of this run's."""
    options = Options(**update.options, block_size=job.options.block_size)
    model = apply_option_overrides(saved_model.model, options)
    files = assign_formats(files, options.format, model.spec.reading.word_ids)
    dataset = create_dataset_for_model(job, files, model, saved_model.manifest.layout, options)
    writer = model.spec.create_counts_writer(job.create_scratch_store(), keep_unpruned=True)
    result = dataset.count("Counting", writer)
    model = Model.from_count_result(model.spec, writer.store, result)
    if model.document_count:
        model = train_model(dataset, model, calibrate=False)
    return model, result.read_statistics


def _check_removable(record: TrainingFileRecord) -> None:
    if record.has_held_out_rows:
        raise make_inexact_removal_error(f"a share of {record.name} was held out")
    if not record.update_id:
        raise make_inexact_removal_error(
            f"nbdask 0.1.0 did not record enough of how it counted {record.name}"
        )


def _check_no_labelled_rows(job: Job, saved_model: SavedModel, sources: list[Source]) -> None:
    """Raise InputError unless `sources`, which the model never counted, have no labelled row.

    A daily file without one gets no record, but a sliding window still gives it to --remove.
    """
    updates = [update for update in saved_model.manifest.batches if update.added_count]
    if updates:
        with suppress(InputError, OptionError):
            restored = renumber_sources(
                _restore_read_settings(source, updates[-1]) for source in sources
            )
            model, _ = _refit_files(job, saved_model, Files(restored, []), updates[-1])
            if not model.document_count:
                return
    raise InputError(
        f"The model never counted {sources[0]} as it is now, so nothing was changed. Give the file "
        "as it was counted; `nbdask inspect` lists them."
    )


def _match_requested_files(
    job: Job, saved_model: SavedModel, sources: Sequence[Source], retained: Sequence[Source]
) -> dict[int, Source]:
    """Return the data files in `sources` by record index; raise if one cannot be removed."""
    manifest = saved_model.manifest
    hash_stored_bytes(job, sources)
    label_digests = {
        digest
        for record in (*manifest.counted, *manifest.removed)
        for digest in split_label_digests(record)
    }
    data_sources = [
        source for source in sources if job.digests[source.canonical_url] not in label_digests
    ]
    matches, unknown_sources = match_sources(job, data_sources, manifest)
    check_no_modified_files(job, manifest.counted, matches, retained)
    if unknown_sources:
        _check_no_labelled_rows(job, saved_model, unknown_sources)
    if sources and not data_sources:
        raise InputError(
            f"{sources[0]} holds labels. Give --remove the file of their documents too."
        )
    return matches


def _group_by_read_options(
    manifest: Manifest, record_indices: Collection[int]
) -> list[tuple[UpdateRecord, list[int]]]:
    """Group the files that one pass can read, each group with an update that has its options."""
    update_by_id = {update.id: update for update in manifest.batches}
    groups: dict[str, tuple[UpdateRecord, list[int]]] = {}
    for index in sorted(record_indices):
        record = manifest.counted[index]
        update = update_by_id[record.update_id]
        needs_separate_pass = record.label_digests or update.options.get("max_rejected")
        key = update.id if needs_separate_pass else repr(update.options)
        groups.setdefault(key, (update, []))[1].append(index)
    for update, indices in groups.values():
        if update.has_shared_numbering and len(indices) < sum(
            record.update_id == update.id for record in manifest.counted
        ):
            raise InputError(
                f"{manifest.counted[indices[0]].name} shares its numbering of documents with other "
                "files. Give --remove all of them."
            )
    return list(groups.values())


def _check_document_count(
    records: Sequence[TrainingFileRecord], model: Model, statistics: ReadStatistics
) -> None:
    """Raise unless `model`, a new count of `records`, has as many documents as they recorded."""
    recorded_counts = [record.document_count for record in records]
    if None in recorded_counts:
        # 0.1.0 recorded no count, and counted a totals row, which is now skipped.
        is_exact = not statistics.skipped_line_count
    else:
        is_exact = sum(filter(None, recorded_counts)) == model.document_count
    if not is_exact:
        raise make_inexact_removal_error()


def find_removals(
    job: Job,
    saved_model: SavedModel,
    sources: Sequence[Source],
    relabelled: Mapping[int, Source],
    retained: Sequence[Source],
) -> RemovalPlan:
    """Recount the `sources` given to --remove, and the `relabelled` documents in their old class.

    The `retained` files lie in a directory given to --remove, but stay in the model.
    """
    records = saved_model.manifest.counted
    requested = _match_requested_files(job, saved_model, sources, retained)
    moved_indices = relabelled.keys() - requested.keys()
    matches = {**relabelled, **requested}
    versions = {index: list_versions(records, index) for index in matches}
    removed_indices = sorted(set(chain.from_iterable(versions.values())))
    for index in removed_indices:
        _check_removable(records[index])
    removed_ranges = []
    if removed_indices:
        algorithm = saved_model.model.spec.algorithm
        removed_ranges = algorithm.locate_removed_rows(saved_model.model, records, removed_indices)
    for index, source in matches.items():
        if records[index].has_grown:
            raise InputError(
                f"{source} had grown when the model last counted it. Give --remove the longer file."
            )

    models = []
    for update, indices in _group_by_read_options(saved_model.manifest, matches):
        data_files = renumber_sources(
            replace(
                _restore_read_settings(matches[index], update),
                partition_values=records[index].partition_values,
            )
            for index in indices
        )
        label_files = renumber_sources(
            replace(source, encoding=data_files[0].encoding)
            for source in find_label_files(job, [records[index] for index in indices], sources)
        )
        model, statistics = _refit_files(job, saved_model, Files(data_files, label_files), update)
        group_records = [records[version] for index in indices for version in versions[index]]
        _check_document_count(group_records, model, statistics)
        models.append(model)
    remaining_indices = sorted(set(range(len(records))).difference(removed_indices))
    return RemovalPlan(
        models=models,
        removed_files=[records[index] for index in removed_indices],
        remaining_files=[records[index] for index in remaining_indices],
        removed_ranges=removed_ranges,
        dismissed=[records[index] for index in removed_indices if index not in moved_indices],
    )


def compute_remaining_moments(
    files: Sequence[TrainingFileRecord], saved_model: SavedModel, multilabel: bool
) -> RemainingMoments:
    """Describe the `files` that stay in a model, which is `multilabel` after the update."""
    read_spec = saved_model.model.spec.reading
    if read_spec.numeric and any(file.document_count is None for file in files):
        raise make_inexact_removal_error("nbdask 0.1.0 did not record the numbers of each file")
    # Pairs of a class name and its serialised moments in one file.
    entries = [entry for file in files for entry in file.moments.items()]
    if multilabel:
        # A file that was counted while each row had one label lacks the all-rows class.
        single_label_files = (file for file in files if ALL_ROWS_CLASS not in file.moments)
        entries += [
            (ALL_ROWS_CLASS, text) for file in single_label_files for text in file.moments.values()
        ]
    empty = Moments.from_rows(np.empty((0, len(read_spec.numeric))))
    moments = Moments.stack([empty, *(Moments.from_text(text) for _, text in entries)])
    has_label_matrix = bool(
        saved_model.manifest.layout and read_spec.multilabel and not read_spec.label_separator
    )
    return RemainingMoments(moments, tuple(name for name, _ in entries), has_label_matrix)
