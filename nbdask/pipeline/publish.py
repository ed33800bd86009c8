"""The last step of a job: render its report, and publish all of its outputs atomically."""

import logging
from dataclasses import dataclass, replace
from functools import partial

from nbdask.block import Rejection
from nbdask.classifiers.base import Model
from nbdask.features.top_features import find_top_features
from nbdask.filesystem.files import list_directory
from nbdask.filesystem.paths import redact_credentials
from nbdask.model.manifest import MANIFEST_NAME
from nbdask.model.manifest_file import MODEL_OUTPUT
from nbdask.pipeline.context import Job
from nbdask.publishing.output_directory import holds_unselected_data
from nbdask.publishing.replacement import Replacement, SidecarFile, replace_outputs
from nbdask.publishing.sidecar_files import create_rejection_files, create_report_file
from nbdask.publishing.staging import LimitAccess, StagingArea
from nbdask.report.layout import RunDetails
from nbdask.results import Json, Summary
lazy from nbdask.report.page import render_page

_log = logging.getLogger("nbdask")


@dataclass(frozen=True)
class PendingOutput:
    """A model, predictions or filtered records that are staged and not yet published."""

    staging: StagingArea
    #: The names of the staged files. If there are none, the target directory is left unchanged.
    files: tuple[str, ...]
    rejections: tuple[Rejection, ...]
    #: Whether the output extends the one that it replaces, whose rejected rows are then kept.
    builds_on_earlier: bool = False
    sidecar_files: tuple[SidecarFile, ...] = ()
    #: The input files that were removed from the model. Their rejected rows are dropped.
    removed_file_names: frozenset[str] = frozenset()

    @classmethod
    def from_model(
        cls,
        staging: StagingArea,
        model: Model,
        rejections: tuple[Rejection, ...] = (),
        builds_on_earlier: bool = False,
    ) -> PendingOutput:
        """Return the output for a `model` that has been saved in `staging`."""
        return cls(staging, (MANIFEST_NAME, *model.files), rejections, builds_on_earlier)

    @classmethod
    def keep_existing(cls, staging: StagingArea) -> PendingOutput:
        """Return an output that leaves the target of `staging` and its rejected rows unchanged."""
        return cls(staging, files=(), rejections=(), builds_on_earlier=True)

    @property
    def url(self) -> str:
        """The directory that now holds the output's files."""
        return self.staging.url if self.files else self.staging.target.url


def _read_top_features(model: Model) -> dict[str, list[Json]]:
    return find_top_features(model.read_counts(), model.read_word_names())


def _render_report(
    job: Job, summary: Summary, model: Model, limit_access: LimitAccess | None
) -> SidecarFile:
    """Return the HTML report on `summary` and `model`, as a file to publish at --report."""
    options = job.options
    (top_features,) = job.engine.map_tasks(_read_top_features, [model], "Reporting")
    summary = job.add_run_statistics(summary)
    settings = {
        name: value for name, value in model.spec.settings.items() if value not in (None, (), {})
    }
    if "stop_words" in settings:
        settings["stop_words"] = len(settings["stop_words"])
    model_url = redact_credentials(options.model) if options.model and not options.folds else None
    details = RunDetails(
        job.command,
        job.started.strftime("%Y-%m-%d %H:%M UTC"),
        list(map(str, job.sources)),
        model_url,
        settings,
        model.spec.reading.multilabel,
        top_features,
    )
    return create_report_file(options.report or "", render_page(summary, details), limit_access)


def write_report[Result: Summary](job: Job, summary: Result, model: Model) -> Result:
    """Publish only the report, if --report is given, and return the completed `summary`.

    The report gets the access restrictions of the job's existing outputs.
    """
    if job.options.report:
        existing = [staging for staging in job.stagings if list_directory(staging.target.url)]
        limit_access = None
        if existing:
            limit_access = partial(existing[-1].limit_access, existing[-1].target.url)
        replace_outputs([], [_render_report(job, summary, model, limit_access)])
        summary = replace(summary, report=redact_credentials(job.options.report))
    return job.add_run_statistics(summary)


def _plan_replacement(job: Job, output: PendingOutput) -> Replacement:
    """Decide which files of `output` must be no more readable than the inputs."""
    restricted_names = []
    if output.staging.target.output_type is MODEL_OUTPUT:
        restricted_names = list(filter(holds_unselected_data, output.files))
    elif job.command == "filter" or job.options.keep:
        restricted_names = [name for name in output.files if name.startswith("part-")]
    return Replacement(output.staging, output.files, restricted_names)


def publish_outputs[Result: Summary](
    job: Job, summary: Result, *pending: PendingOutput | None, reported: Model | None = None
) -> Result:
    """Publish the `pending` outputs in order, all or none, and return the completed `summary`.

    Their rejected rows are published with them, and so is any --report on the model `reported`.
    """
    outputs = [output for output in pending if output]
    sidecar_files: list[SidecarFile] = []
    for output in outputs:
        sidecar_files += create_rejection_files(
            output.rejections,
            output.staging,
            output.url,
            output.builds_on_earlier,
            output.removed_file_names,
        )
    sidecar_files += [file for output in outputs for file in output.sidecar_files]
    if reported and job.options.report:
        limit_access = None
        if outputs:
            limit_access = partial(outputs[-1].staging.limit_access, outputs[-1].url)
        sidecar_files.insert(0, _render_report(job, summary, reported, limit_access))
        summary = replace(summary, report=redact_credentials(job.options.report))
    job.finish()
    replacements = [_plan_replacement(job, output) for output in outputs if output.files]
    replace_outputs(replacements, sidecar_files)
    if summary.skipped and not replacements:
        _log.warning("Already done, with these files and options.")
    return job.add_run_statistics(summary)
