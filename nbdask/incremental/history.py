"""The record of each run that counted files, which makes it possible to remove them later."""

import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from nbdask.block import ReadStatistics
from nbdask.features.moments import Moments
from nbdask.inference.loading import SavedModel
from nbdask.model.manifest import READING_OPTIONS, Manifest, TrainingFileRecord, UpdateRecord
from nbdask.pipeline.context import Job
from nbdask.results import Json
from nbdask.runtime.dataset import Dataset


def create_update_record(
    job: Job, dataset: Dataset | None, added_count: int, removed_count: int = 0
) -> UpdateRecord:
    """Record this run, and the options with which it read `dataset`. Counts are of documents."""
    options = job.options.model_dump(mode="json", include={*READING_OPTIONS}, exclude_unset=True)
    layout = dataset.plan.layout if dataset else None
    return UpdateRecord(
        id=uuid.uuid4().hex[:12],
        command=job.command,
        started=job.started.isoformat(timespec="seconds"),
        added_count=added_count,
        removed_count=removed_count,
        options=options if dataset else {},
        has_shared_numbering=bool(layout and not layout["separate"]),
    )


def _serialize_moments(statistics: ReadStatistics) -> dict[int, dict[str, str]]:
    """Return the moments of the numeric columns as text, by file index and class name."""
    by_file: dict[int, dict[str, str]] = defaultdict(dict)
    if groups := [group for block_groups, _ in statistics.moments for group in block_groups]:
        distinct_groups = sorted(set(groups))
        stacked = Moments.stack([moments for _, moments in statistics.moments])
        pooled = stacked.merge_by_name(groups, distinct_groups)
        for group_index, (file_index, class_name) in enumerate(distinct_groups):
            by_file[file_index][class_name] = pooled.to_text(group_index)
    return by_file


def complete_file_records(
    records: Iterable[TrainingFileRecord], statistics: ReadStatistics, update: UpdateRecord
) -> Iterator[TrainingFileRecord]:
    """Yield `records` with the row counts and the moments from the counting pass.

    A table without a labelled row is omitted, so that it can be corrected and given again.
    """
    rejection_counts = Counter(rejection.file for rejection in statistics.rejections)
    moments_by_file = _serialize_moments(statistics)
    for index, record in enumerate(records):
        document_count = statistics.row_counts[index, True]
        unlabelled_count = statistics.row_counts[index, False]
        if document_count or record.label_digests or record.base_content_digest:
            yield record.replace(
                update_id=update.id,
                document_count=document_count,
                record_count=document_count + unlabelled_count + rejection_counts[record.name],
                moments=moments_by_file[index],
            )


def describe_batches(manifest: Manifest) -> list[Json]:
    """Describe each fit or update for `inspect`, with its files that are still in the model."""
    names_by_update = defaultdict(list)
    for record in manifest.counted:
        names_by_update[record.update_id].append(record.name)
    return [
        {
            "command": update.command,
            "started": update.started,
            "added": update.added_count,
            "removed": update.removed_count,
            "options": update.options,
            "files": names_by_update[update.id],
        }
        for update in manifest.batches
    ]


def describe_origin(saved_model: SavedModel) -> dict[str, str]:
    """Return the entry of `Manifest.origins` for a model that another is derived from."""
    return {"model": str(saved_model), "id": saved_model.manifest.id}
