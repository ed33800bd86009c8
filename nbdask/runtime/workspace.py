"""The resources of one run: locks, staging and scratch directories, and the executor."""

import datetime
import os
import platform
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial

import dask
import numba
import numpy as np
import pyarrow as pa

from nbdask.block import ContentDigest
from nbdask.errors import OptionError
from nbdask.filesystem.access import ReadAccess, limit_mode, make_scratch_directory
from nbdask.filesystem.bulk import remove_tree
from nbdask.filesystem.errors import translate_storage_errors
from nbdask.filesystem.files import read_bytes, try_cleanup, write_bytes
from nbdask.filesystem.input_access import InputAccess
from nbdask.filesystem.paths import (
    canonicalize_url,
    is_local,
    is_url,
    redact_credentials,
    resolve_url,
)
from nbdask.model.artifact_store import ArtifactStore
from nbdask.publishing.output_directory import OutputDirectory
from nbdask.publishing.staging import StagingArea, open_staging_area
from nbdask.readers.sources import Source
from nbdask.runtime.executor import TaskExecutor, open_executor
from nbdask.version import VERSION

#: About this many input files are checked for access from the workers of a cluster.
_ACCESS_CHECK_SAMPLE_SIZE = 20


class Workspace:
    """Acquires a run's resources on first use, and records its inputs and timings."""

    def __init__(
        self,
        exit_stack: ExitStack,
        scheduler: str | None,
        worker_count: int | None,
        scratch_parent: str | None,
    ) -> None:
        """Take `exit_stack`, which closes when the run ends, and the values of three options.

        Those are --scheduler, --workers and --scratch.
        """
        self._scheduler = scheduler
        self._worker_count = worker_count
        self._scratch_parent = scratch_parent
        #: The digests of the files' stored bytes, by canonical URL.
        self.digests: dict[str, str] = {}
        #: The digests of the decompressed contents of compressed files, by canonical URL.
        self.contents: dict[str, ContentDigest] = {}
        #: Every input file, which must be unchanged when the results are published.
        self.sources: list[Source] = []
        #: The names of the files under the inputs that were not read as data.
        self.skipped_files: set[str] = set()
        #: Whether data in memory came as pairs, so that the order label, text was assumed.
        self.has_assumed_columns = False
        #: Elapsed seconds, by step.
        self.timings: dict[str, float] = {}
        #: The number of partitions that the last `Dataset.reduce` loaded from checkpoints.
        self.resumed = 0
        self.stagings: list[StagingArea] = []
        self.input_access = InputAccess()
        self._scratch_url: str | None = None
        self._exit_stack = exit_stack
        #: Holds the executor. Closing it stops all tasks.
        self.running = ExitStack()
        self.started = datetime.datetime.now(datetime.UTC)
        self._start_counter = time.perf_counter()

    @property
    def seconds(self) -> float:
        """The time since the run started."""
        return round(time.perf_counter() - self._start_counter, 3)

    @property
    def stored_sources(self) -> list[Source]:
        """The input files, without those that this run wrote to scratch."""
        if not self._scratch_url:
            return self.sources
        prefix = f"{self._scratch_url}/"
        return [source for source in self.sources if not source.url.startswith(prefix)]

    def get_input_limits(self, output_path: str) -> set[ReadAccess]:
        """Return the access restrictions that the inputs impose on the local `output_path`."""
        sources = self.stored_sources
        self.input_access.add_files(source.canonical_url for source in sources if source.is_local)
        return self.input_access.get_limits(output_path)

    def lock_outputs(self) -> None:
        """Lock every output that is not yet locked. Subclasses that have outputs override this."""

    def lock(self, target: OutputDirectory) -> StagingArea:
        """Lock a directory that the run will replace, unless this run has locked it already."""
        for staging in self.stagings:
            if staging.target.output_type.option == target.output_type.option:
                return staging
        self.stagings.append(
            self._exit_stack.enter_context(open_staging_area(target, self.get_input_limits))
        )
        if "engine" in vars(self):
            self._check_worker_access(self.engine)
        return self.stagings[-1]

    @cached_property
    def engine(self) -> TaskExecutor:
        """The executor, which is started on first use."""
        executor = self.running.enter_context(open_executor(self._scheduler, self._worker_count))
        self._check_worker_access(executor)
        return executor

    def _check_worker_access(self, executor: TaskExecutor) -> None:
        """Raise unless remote workers can access a sample of the inputs, and all outputs."""
        if not executor.check_visible:
            return
        stride = len(self.sources) // _ACCESS_CHECK_SAMPLE_SIZE + 1
        sample = self.sources[::stride] + self.sources[-1:]
        executor.check_visible({str(source): source.stat for source in sample}, "input")
        for staging in self.stagings:
            _check_directory_shared(executor, staging.scratch, f"output {staging.target}, at")

    @property
    def scratch(self) -> str:
        """A directory that workers can access, and that is removed when the run ends."""
        if not self._scratch_url:
            self._scratch_url = self._create_scratch()
        url = self._scratch_url
        if not is_url(url):
            # The run may have found further inputs since the last call.
            input_limits = self.get_input_limits(url)
            with translate_storage_errors(url, writing=True):
                limit_mode(url, input_limits)
        return url

    def _create_scratch(self) -> str:
        """Return a directory under --scratch, else beside an output, else in a default parent."""
        if not self._scratch_parent:
            self.lock_outputs()
            if self.stagings:
                return self.stagings[-1].scratch
        is_cluster = bool(self.engine.check_visible)
        default_parent = os.getcwd() if is_cluster else tempfile.gettempdir()
        url = create_scratch_directory(self._scratch_parent or default_parent, shared=is_cluster)
        self._exit_stack.callback(try_cleanup, partial(remove_tree, url))
        _check_directory_shared(self.engine, url, "directory for --scratch, at")
        return url

    def create_scratch_store(self) -> ArtifactStore:
        """Create an empty store in the scratch directory."""
        url = f"{self.scratch}/{uuid.uuid4().hex}"
        if not is_url(url):
            with translate_storage_errors(url, writing=True):
                os.mkdir(url)
        return ArtifactStore(url, durable=False)

    @contextmanager
    def measure_time(self, step: str) -> Iterator[None]:
        """Add the duration of the `with` block to `timings[step]`."""
        start = time.perf_counter()
        yield
        self.timings[step] = round(self.timings.get(step, 0) + time.perf_counter() - start, 3)

    def finish(self) -> None:
        """Stop all tasks, and raise if an input file has changed since it was listed."""
        self.running.close()
        for source in self.sources:
            source.check_unchanged()


def create_scratch_directory(parent: str, shared: bool) -> str:
    """Create a directory in `parent`, private to this user unless it is `shared` with workers."""
    url = f"{canonicalize_url(parent)}/.nbdask-{uuid.uuid4().hex}"
    if is_local(resolve_url(url)[0]):
        try:
            with translate_storage_errors(url, writing=True):
                if shared:
                    make_scratch_directory(url)
                else:
                    os.makedirs(url, 0o700)
        except OptionError, FileNotFoundError:
            raise OptionError(
                f"Cannot create a directory in {parent}. Give another --scratch."
            ) from None
    return url


def _check_directory_shared(executor: TaskExecutor, directory: str, description: str) -> None:
    """Raise unless remote workers can read a file that the client writes to `directory`."""
    if executor.check_visible:
        marker_url = f"{directory}/seen"
        write_bytes(marker_url, b"")
        access_checks = {redact_credentials(directory): partial(read_bytes, marker_url)}
        executor.check_visible(access_checks, description)


def get_library_versions() -> dict[str, str]:
    """Return the versions for a run record, by package name."""
    libraries = {module.__name__: module.__version__ for module in (dask, numba, np, pa)}
    return {"nbdask": VERSION} | libraries | {"python": platform.python_version()}
