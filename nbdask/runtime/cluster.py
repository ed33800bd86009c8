"""The connection to a distributed cluster, which is validated before a job and monitored in it."""

import json
import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import CancelledError, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import dask
import distributed
from dask.bag import Bag
from dask.utils import parse_timedelta
from distributed.comm import CommClosedError

from nbdask.config.validators import is_scheduler_file
from nbdask.errors import OptionError, UnavailableError
from nbdask.filesystem.files import read_if_present
from nbdask.filesystem.paths import redact_credentials
from nbdask.model.process_cache import clear_process_cache, release_freed_memory
from nbdask.runtime.cluster_probes import (
    HEARTBEAT_TIMEOUT_SECONDS,
    find_inaccessible_path,
    get_scheduler_status,
    list_unfinished_keys,
)
from nbdask.runtime.progress import ProgressCallback
from nbdask.version import VERSION

_log = logging.getLogger("nbdask")

#: The timeout for a reply, for the first workers, and for a lost worker to be replaced.
#: The Dask setting `nbdask.wait` overrides it, as in DASK_NBDASK__WAIT=5m.
_DEFAULT_TIMEOUT = "30s"
#: The timeout for the first workers of a managed cluster, which may wait in a job queue.
_MANAGED_CLUSTER_TIMEOUT = "15m"


def _get_timeout_seconds(default: str = _DEFAULT_TIMEOUT) -> float:
    return parse_timedelta(dask.config.get("nbdask.wait", default))


def _run_in_thread(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Future[Any]:
    """Call `function` in a daemon thread, so that the caller can apply a timeout."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(function(*args, **kwargs))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="nbdask-request", daemon=True).start()
    return future


@dataclass
class Cluster:
    """A wrapper of `distributed.Client` that puts a timeout on each request."""

    client: distributed.Client
    #: The scheduler's address for messages, without credentials.
    address: str
    #: False after a timeout, so that cleanup does not wait for the cluster again.
    is_responsive: bool = True
    #: The addresses of the workers whose nbdask version has been checked.
    checked_workers: set[str] = field(default_factory=set)

    def _record_timeout(self, subject: str) -> UnavailableError:
        """Mark the cluster as unresponsive, and return the error to raise."""
        self.is_responsive = False
        return UnavailableError(
            f"{subject} at {self.address} has not answered for {_get_timeout_seconds():.0f} s."
        )

    def _call_with_timeout(self, function: Callable[..., Any], *args: Any) -> Any:
        try:
            return _run_in_thread(function, *args).result(_get_timeout_seconds())
        except TimeoutError:
            raise self._record_timeout("The scheduler") from None

    def _get_thread_counts(self) -> dict[str, int]:
        """Return the number of threads of each worker, by address."""
        return self._call_with_timeout(self.client.nthreads)

    def _run_on_workers(
        self,
        function: Callable[..., Any],
        *args: Any,
        excluded: Collection[str] = (),
        timeout_seconds: float | None = None,
    ) -> dict[str, Any]:
        """Return the result of `function` on each worker, by address. Retry if a worker leaves."""
        deadline = time.monotonic() + (timeout_seconds or _get_timeout_seconds())
        while addresses := self._get_thread_counts().keys() - excluded:
            future = _run_in_thread(
                self.client.run, function, *args, workers=[*addresses], on_error="ignore"
            )
            while not wait([future], 1).done and addresses <= self._get_thread_counts().keys():
                if time.monotonic() > deadline:
                    raise self._record_timeout("A worker of the scheduler")
            if future.done():
                return future.result()
        return {}

    def _try_run_on_workers(self, function: Callable[..., Any]) -> dict[str, Any]:
        """Run a cleanup `function` on the workers with a short timeout, and ignore any failure."""
        if self.is_responsive and self.client.status == "running":
            with suppress(Exception):
                return self._run_on_workers(function, timeout_seconds=HEARTBEAT_TIMEOUT_SECONDS)
            self.is_responsive = False
        return {}

    @property
    def slot_count(self) -> int:
        """The number of tasks that can run concurrently."""
        return max(sum(self._get_thread_counts().values()), 1)

    def wait_for_workers(self, min_worker_count: int) -> None:
        """Wait for workers, and submit placeholder tasks so that an adaptive cluster scales up."""
        if len(self._get_thread_counts()) >= min_worker_count:
            return
        is_managed = bool(
            self._call_with_timeout(self.client.get_metadata, ["cluster-manager-info"], None)
        )
        timeout = _get_timeout_seconds(_MANAGED_CLUSTER_TIMEOUT if is_managed else _DEFAULT_TIMEOUT)
        _log.warning("Waiting up to %.0f s for workers at %s.", timeout, self.address)
        placeholder_seconds = [0.0]
        if is_managed and min_worker_count > 1:
            # An adaptive cluster starts about one worker for every five seconds of queued work.
            placeholder_seconds = [0.25] * 40 * min_worker_count
        deadline = time.monotonic() + timeout
        placeholders: list[Any] = []
        try:
            while (worker_count := len(self._get_thread_counts())) < min_worker_count:
                if time.monotonic() > deadline:
                    raise UnavailableError(
                        f"The scheduler at {self.address} has {worker_count or 'no'} workers, and "
                        f"the job needs {min_worker_count}. Start some with "
                        f"`dask worker {self.address}`."
                    )
                if all(future.done() for future in placeholders):
                    placeholders = self.client.map(time.sleep, placeholder_seconds, pure=False)
                time.sleep(0.1)
        finally:
            for future in placeholders:
                future.release()

    def check_versions(self) -> None:
        """Raise unless the scheduler and all new workers have the client's version of nbdask."""

        # A nested function is pickled by value, so it also runs where nbdask is not installed.
        def get_version() -> str:
            try:
                return "nbdask " + __import__("nbdask").__version__
            except ImportError:
                return "no nbdask"

        versions = {}
        if not self.checked_workers:
            versions["The scheduler"] = self._call_with_timeout(
                self.client.run_on_scheduler, get_version
            )
        worker_versions = self._run_on_workers(get_version, excluded=self.checked_workers)
        self.checked_workers.update(worker_versions)
        for address, version in worker_versions.items():
            versions[f"The worker {address}"] = version
        for subject, version in versions.items():
            if version != f"nbdask {VERSION}":
                raise OptionError(
                    f"{subject} has {version}, but the client has version {VERSION}. "
                    "Install the same version everywhere."
                )

    def check_visible(
        self, access_checks: Mapping[str, Callable[[], object]], description: str
    ) -> None:
        """Raise unless `access_checks` pass on every worker. `description` names the paths."""
        for address, path in self._run_on_workers(find_inaccessible_path, access_checks).items():
            if path:
                raise UnavailableError(
                    f"The worker {address} cannot see the {description} {path}. Workers need it at "
                    "the same path as the client: use a shared volume, or object storage."
                )

    def run(self, bag: Bag, report_progress: ProgressCallback) -> list[Any]:
        """Compute `bag`. On failure, wait for its running tasks to stop before raising."""
        # Optimise on the client, so that `graph` has the same keys as the tasks on the workers.
        graph = bag.__dask_optimize__(bag.dask, bag.__dask_keys__())
        future = self.client.compute(Bag(graph, bag.name, bag.npartitions), optimize_graph=False)
        try:
            self._monitor_until_done(future, report_progress)
            self.check_versions()
            return self._call_with_timeout(future.result)
        except BaseException:
            future.release()
            self._wait_until_stopped(graph)
            raise
        finally:
            future.release()

    def _monitor_until_done(self, future: Any, report_progress: ProgressCallback) -> None:
        """Poll the scheduler, and raise if the cluster stalls for longer than the timeout."""
        task_count = 0
        last_pending_count = -1
        last_progress_time = time.monotonic()
        while not future.done():
            with suppress(TimeoutError):
                future.exception(timeout=0.5)
                return
            self.wait_for_workers(1)
            self.check_versions()
            pending_count, stall_reason, is_out_of_memory = self._call_with_timeout(
                self.client.run_on_scheduler, get_scheduler_status
            )
            if pending_count != last_pending_count or not stall_reason:
                last_pending_count = pending_count
                last_progress_time = time.monotonic()
            elif time.monotonic() - last_progress_time > _get_timeout_seconds():
                raise UnavailableError(stall_reason)
            if is_out_of_memory:
                # A worker that has spilled all it can resumes only once its process has shrunk.
                self._try_run_on_workers(release_freed_memory)
            task_count = max(task_count, pending_count)
            report_progress(task_count - pending_count, task_count)

    def _wait_until_stopped(self, graph: Mapping[Any, Any]) -> None:
        """Wait for the tasks of `graph`, which could write into a directory that is removed."""
        deadline = time.monotonic() + _get_timeout_seconds()
        while time.monotonic() < deadline:
            keys_by_worker = self._try_run_on_workers(list_unfinished_keys)
            if not any(key in graph for keys in keys_by_worker.values() for key in keys):
                return
            time.sleep(0.05)

    def free_memory(self) -> None:
        """Clear the process cache of every worker."""
        self._try_run_on_workers(clear_process_cache)


def _read_scheduler_address(path: str) -> str:
    """Return the address in the scheduler file at `path`, waiting for the file to be written."""
    deadline = time.monotonic() + _get_timeout_seconds()
    while not (content := read_if_present(path)):
        if time.monotonic() > deadline:
            raise UnavailableError(f"No scheduler has written the file {path}. Check the path.")
        time.sleep(0.1)
    try:
        return str(json.loads(content)["address"])
    except ValueError, LookupError, TypeError:
        raise OptionError(
            f"--scheduler {path} is not a scheduler file: expected JSON with the key 'address'."
        ) from None


def _create_client(scheduler: str) -> distributed.Client:
    """Connect to `scheduler`, which is an address or the path of a scheduler file."""
    address = _read_scheduler_address(scheduler) if is_scheduler_file(scheduler) else scheduler
    try:
        return distributed.Client(address, timeout=_get_timeout_seconds(), set_as_default=False)
    except (OSError, TimeoutError) as error:
        raise UnavailableError(
            f"No scheduler answers at {redact_credentials(address)} ({error.__cause__ or error}). "
            "Check the address, and that `dask scheduler` runs there."
        ) from None
    except (ValueError, TypeError, RuntimeError) as error:
        raise OptionError(
            f"Cannot use the scheduler {redact_credentials(address)}: {error}"
        ) from None


def _close_client(client: distributed.Client) -> None:
    try:
        _run_in_thread(client.close, timeout=2).result(3)
    except OSError, TimeoutError:
        _log.debug("The scheduler did not acknowledge that the client closed.")


@contextmanager
def connect_to_cluster(
    scheduler: str | distributed.Client, min_worker_count: int
) -> Iterator[Cluster]:
    """Yield a validated cluster, and translate its failures into `UnavailableError`.

    `scheduler` is an address, the path of a scheduler file, or a client, which is left open.
    """
    with ExitStack() as stack:
        client = scheduler
        if isinstance(client, str):
            client = _create_client(client)
            stack.callback(_close_client, client)
        cluster = Cluster(client, redact_credentials(str(getattr(client.scheduler, "address", ""))))
        try:
            cluster.wait_for_workers(min_worker_count)
            cluster.check_versions()
            stack.callback(cluster.free_memory)
            yield cluster
        except distributed.KilledWorker as error:
            raise UnavailableError(
                f"Workers kept dying on the task {error.task}. If they ran out of memory, give "
                "them more, or use a smaller --block-size."
            ) from None
        except (CancelledError, CommClosedError, RuntimeError, AttributeError, OSError) as error:
            if isinstance(error, CancelledError | CommClosedError) or client.status != "running":
                raise UnavailableError(f"Lost the scheduler at {cluster.address}.") from None
            raise
