"""One run of a command: its options, its workspace, its output directories and its run record."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from nbdask.config.options import PATH_OPTIONS, Options
from nbdask.errors import OptionError
from nbdask.escaping import escape_control_characters
from nbdask.filesystem.errors import translate_job_errors
from nbdask.filesystem.paths import (
    canonicalize_url,
    check_not_standard_stream,
    is_url,
    redact_credentials,
)
from nbdask.model.manifest_file import MODEL_OUTPUT
from nbdask.outputs.filtered import DROPPED_OUTPUT, KEPT_OUTPUT
from nbdask.outputs.generated_files import find_enclosing_output
from nbdask.outputs.predictions import PREDICTIONS_OUTPUT
from nbdask.publishing.output_directory import OutputDirectory, OutputType, list_unselected_data
from nbdask.publishing.sidecar_files import check_report_path
from nbdask.publishing.staging import StagingArea
from nbdask.readers.sources import Source
from nbdask.results import Json, Summary
from nbdask.runtime.workspace import Workspace, get_library_versions

_WRITTEN_PATH_OPTIONS = ("model", "out", "dropped", "report", "scratch")
#: The outputs of each command, in the order in which it locks them.
_OUTPUT_TYPES = {
    "fit": (MODEL_OUTPUT,),
    "update": (MODEL_OUTPUT,),
    "merge": (MODEL_OUTPUT,),
    "run": (MODEL_OUTPUT, PREDICTIONS_OUTPUT),
    "predict": (PREDICTIONS_OUTPUT,),
    "evaluate": (PREDICTIONS_OUTPUT,),
    "filter": (KEPT_OUTPUT, DROPPED_OUTPUT),
}
#: By its placeholder name among the inputs, a function that writes in-memory data to a directory.
InMemoryWriters = Mapping[str, Callable[[Workspace, str], None]]


def _escape_log_record(record: logging.LogRecord) -> bool:
    """Escape control characters, which file names, labels and column names can contain."""
    record.msg = escape_control_characters(record.getMessage())
    record.args = ()
    return True


# A filter on the logger also covers the handlers of a program that calls the Python API.
logging.getLogger("nbdask").addFilter(_escape_log_record)


class Job(Workspace):
    """A `Workspace` that knows its command and its options."""

    def __init__(
        self, command: str, options: Options, in_memory: InMemoryWriters, exit_stack: ExitStack
    ) -> None:
        super().__init__(exit_stack, options.scheduler, options.workers, options.scratch)
        self.command = command
        self.options = options
        self.in_memory = in_memory

    def lock_outputs(self) -> None:
        """Lock the command's outputs, so that the scratch directory can be created beside them."""
        # Without --folds, `evaluate` writes no predictions.
        if self.command != "evaluate" or self.options.folds:
            for output_type in _OUTPUT_TYPES.get(self.command, ()):
                if getattr(self.options, output_type.option):
                    self.stage_output(output_type)

    def add_model_input(self, url: str) -> None:
        """Restrict this run's files as the unselected data of the model at `url` is restricted."""
        if not is_url(directory := canonicalize_url(url)):
            self.input_access.add_files(list_unselected_data(directory))

    def stage_output(self, output_type: OutputType) -> StagingArea:
        """Lock the directory that the option `output_type.option` names.

        A repeated call keeps the lock, and checks the inputs that were found in the meantime.
        """
        target = OutputDirectory.from_url(getattr(self.options, output_type.option), output_type)
        other_options = [name for name in _WRITTEN_PATH_OPTIONS if name != output_type.option]
        paths = [path for name in other_options if (path := getattr(self.options, name))]
        enclosed_paths = [path for path in paths if target.contains(path)]
        enclosed_paths += [
            source.url
            for source in self.stored_sources
            if source.canonical_url.startswith(f"{target.url}/")
        ]
        if enclosed_paths:
            raise OptionError(
                f"{redact_credentials(enclosed_paths[0])} lies in {target}, which the run "
                f"replaces. Give --{output_type.option} a directory of its own."
            )
        self.check_outside_outputs(output_type.option)
        staging = self.lock(target)
        if self.command == "update":
            self.add_model_input(self.options.from_ or target.url)
        return staging

    def check_outside_outputs(self, option: str) -> None:
        """Raise if the path of `option` is inside an output, which could not be replaced then."""
        url = getattr(self.options, option)
        model_url = self.options.model
        enclosing_url = find_enclosing_output(url)
        if (
            model_url
            and option != "model"
            and canonicalize_url(url).startswith(f"{canonicalize_url(model_url)}/")
        ):
            enclosing_url = model_url
        if enclosing_url:
            raise OptionError(
                f"{redact_credentials(url)} lies in {redact_credentials(enclosing_url)}, which "
                f"must hold nothing but its own files. Give --{option} another path."
            )

    def create_run_record(
        self, command: str, sources: list[Source], fingerprint: str, summary: Summary
    ) -> Json:
        """Return the record of this run that is stored with its outputs, without credentials."""
        options = self.options.model_dump(mode="json", exclude_defaults=True)
        for name in options.keys() & {*PATH_OPTIONS, "scheduler"}:
            value = options[name]
            options[name] = (
                redact_credentials(value)
                if isinstance(value, str)
                else [*map(redact_credentials, value)]
            )
        return {
            "command": command,
            "fingerprint": fingerprint,
            "started": self.started.isoformat(timespec="seconds"),
            "inputs": [
                {"name": str(source), "bytes": source.size, "stamp": source.version_tag}
                for source in sources
            ],
            "options": options,
            "versions": get_library_versions(),
            "timings": dict(self.timings),
            "summary": self.add_run_statistics(summary).as_json(),
        }

    def add_run_statistics[Result: Summary](self, summary: Result) -> Result:
        """Return `summary` with the elapsed time and the number of skipped files."""
        return replace(summary, seconds=self.seconds, skipped_files=len(self.skipped_files))


@contextmanager
def open_job(
    command: str, options: Options, in_memory: InMemoryWriters | None = None
) -> Iterator[Job]:
    """Yield a job, and translate its storage errors. Its tasks stop before its cleanup starts."""
    for name in _WRITTEN_PATH_OPTIONS:
        check_not_standard_stream(f"--{name}", getattr(options, name))
    if options.scheduler == "processes" and any("memory://" in path for path in options.paths):
        raise OptionError("Processes cannot share memory:// paths. Give --scheduler threads.")
    with translate_job_errors(), ExitStack() as exit_stack:
        job = Job(command, options, in_memory or {}, exit_stack)
        if options.report:
            job.check_outside_outputs("report")
            check_report_path(options.report)
        with job.running:
            yield job
