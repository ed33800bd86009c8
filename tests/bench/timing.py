"""Measure the wall time and peak memory of whole processes."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from itertools import count

import psutil

from tests.bench.commands import Job, create_job
from tests.support.running import ROOT, start_dask_cluster

#: A command is not repeated once its runs have taken this long in total.
MAX_TOTAL_SECONDS = 6
#: These pin an old BLAS kernel on some machines, which would slow every tool that uses BLAS.
_BLAS_VARIABLES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_bytes: int
    #: The accuracy or the feature count, which shows that all tools did the same job.
    result: float


def _get_resident_bytes(processes):
    """Return the total resident memory of `processes` and their descendants."""
    try:
        descendants = [child for parent in processes for child in parent.children(recursive=True)]
        return sum(process.memory_info().rss for process in (*processes, *descendants))
    except psutil.Error:
        return 0


def measure_command(command, cluster_processes=()):
    """Run `command` once. The memory of `cluster_processes` is added to its own."""
    for name in _BLAS_VARIABLES:
        os.environ.pop(name, None)
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        peak_bytes = 0
        start = time.perf_counter()
        process = psutil.Popen(command, stdout=stdout, stderr=stderr, cwd=ROOT)
        for poll_index in count():
            if process.poll() is not None:
                break
            if poll_index % 10 == 0:
                peak_bytes = max(peak_bytes, _get_resident_bytes([process, *cluster_processes]))
            time.sleep(0.005)
        seconds = time.perf_counter() - start
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command, stderr=stderr.read())
        result = json.loads(stdout.read().strip().splitlines()[-1])
    if isinstance(result, list):  # From a script that times one call.
        seconds, result = result
    elif isinstance(result, dict):
        result = result["metrics"]["accuracy"] if "metrics" in result else result["features"]
    return Measurement(seconds, peak_bytes, round(result, 4))


def _measure_interleaved(commands, reset, repeat_count, cluster_processes=()):
    """Return the median time and the maximum memory of each of `commands`, by name."""
    runs_by_name = {name: [] for name in commands}
    for _ in range(repeat_count):
        for name, runs in runs_by_name.items():
            if sum(run.seconds for run in runs) < MAX_TOTAL_SECONDS:
                reset()
                runs.append(measure_command(commands[name], cluster_processes))
    return {
        name: Measurement(
            statistics.median(run.seconds for run in runs),
            max(run.peak_bytes for run in runs),
            runs[0].result,
        )
        for name, runs in runs_by_name.items()
    }


def _measure_on_cluster(case, work_directory, repeat_count, worker_count):
    """Start a cluster for this measurement alone, as even an idle one would slow the peers."""
    with (
        tempfile.TemporaryDirectory(dir=work_directory) as directory,
        start_dask_cluster(directory, worker_count) as cluster,
    ):
        warm_up = create_job("demo", f"{directory}/demo")
        measure_command(warm_up.with_scheduler(cluster.address, worker_count).build_cli_command())
        processes = [psutil.Process(process.pid) for process in cluster.started]
        command = case.job.with_scheduler(cluster.address, worker_count).build_cli_command()
        return _measure_interleaved({"cluster": command}, case.reset, repeat_count, processes)


def measure_case(case, inputs, arguments):
    """Return nbdask's measurements by interface, and the peers' by name."""
    is_job = isinstance(case.job, Job)
    commands = {"command": case.job.build_cli_command() if is_job else case.job}
    if is_job and "python" in arguments.also:
        commands["python"] = case.job.build_python_command()
    for command in case.setup_commands:
        measure_command(command)
    # This run fills the compile cache and the page cache.
    case.reset()
    measure_command(commands["command"])
    peers = {} if arguments.no_peers else case.peers
    measurements = _measure_interleaved(commands | peers, case.reset, arguments.repeats)
    if is_job and "cluster" in arguments.also and case.job.name != "explain":
        measurements |= _measure_on_cluster(
            case, inputs.directory, arguments.repeats, arguments.workers
        )
    by_interface = {name: run for name, run in measurements.items() if name not in peers}
    if len({run.result for run in by_interface.values()}) > 1:
        raise AssertionError(f"Expected one result from all interfaces; got {by_interface}")
    return by_interface, {name: measurements[name] for name in peers}
