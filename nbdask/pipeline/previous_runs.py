"""Deciding whether a previous run has already produced a command's outputs.

Every output stores a run record with a fingerprint of the inputs and options. A command skips its
work if the stored fingerprint equals its own.
"""

import hashlib
import json
import uuid
from collections.abc import Callable
from dataclasses import replace

from nbdask.config.options import PATH_OPTIONS, Options, RunningOptions
from nbdask.errors import NoModelError, OptionError
from nbdask.filesystem.files import path_exists
from nbdask.inference.loading import SavedModel, open_model
from nbdask.pipeline.context import Job
from nbdask.publishing.staging import StagingArea
from nbdask.readers.sources import Source
from nbdask.results import Json, ModelSummary, PredictionSummary
from nbdask.version import VERSION


def compute_fingerprint(
    sources: list[Source], options: Options, ignored_options: set[str], *extra_values: object
) -> str:
    """Return a hash that is equal for two runs that would produce the same outputs.

    Paths, execution options and `ignored_options` are left out. `extra_values` must be JSON.
    """
    excluded = {*ignored_options, *PATH_OPTIONS, *RunningOptions.model_fields}
    files = [
        (
            str(source),
            source.canonical_url,
            source.size,
            # A file without a version tag may have changed, so it never matches.
            source.version_tag or uuid.uuid4().hex,
            # The root decides which `key=value` directories are partition columns.
            "=" in source.path and source.root,
            source.partition_values,
        )
        for source in sources
    ]
    content = [VERSION, files, options.model_dump(mode="json", exclude=excluded), extra_values]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def is_already_done(job: Job, run_record: Json | None, fingerprint: str) -> bool:
    """Return whether the output with `run_record` can stand for this run's.

    That requires the same `fingerprint`, no --force, and that any file of rejected rows exists.
    """
    if job.options.force or not run_record or run_record["fingerprint"] != fingerprint:
        return False
    rejected_file = run_record["summary"].get("rejected_file")
    return not rejected_file or path_exists(rejected_file)


def restore_prediction_summary(run_record: Json) -> PredictionSummary:
    """Return the summary in `run_record`, marked as that of a skipped run."""
    return replace(PredictionSummary.from_json(run_record["summary"]), skipped=True, resumed=0)


def restore_model_summary(model: SavedModel) -> ModelSummary:
    """Return the summary that is stored with `model`, marked as that of a skipped run."""
    return replace(model.get_summary(), skipped=True)


def find_reusable_model(
    job: Job,
    staging: StagingArea,
    fingerprint: str,
    may_discard_updates: Callable[[SavedModel], bool] = lambda existing: False,
) -> SavedModel | None:
    """Return the model in the target of `staging`, if it is intact and already done.

    Otherwise the run will replace it. That raises `OptionError` for a model that has been updated
    or merged, unless --force is given or `may_discard_updates` is true of the model.
    """
    if job.options.force:
        return None
    try:
        existing = open_model(staging.target.url)
    except NoModelError:
        return None
    if is_already_done(job, existing.manifest.run, fingerprint) and existing.is_intact():
        return existing
    if existing.manifest.updates and not may_discard_updates(existing):
        raise OptionError(
            f"The model {existing} has been updated or merged, and replacing it would erase that. "
            "Give --force to do so, or another --model."
        )
    return None
