"""A stalled cluster causes a timeout with a reason, and a job leaves no tasks or models on it."""

import gc
import signal
import subprocess
import time

import dask
import distributed
import pytest

from nbdask.features.vocabulary import Vocabulary
from nbdask.runtime.cluster import Cluster
from tests.support.oracles import tsv
from tests.support.running import (
    NBDASK,
    open_process_group,
    read_directory_tree,
    start_dask_cluster,
    wait_until,
)
from tests.support.sample_tables import CLEAN, ROWS


@pytest.fixture
def slow_command(cli):
    cli.fit(cli.write("t.tsv", CLEAN))
    path = cli.write("large.tsv", tsv(ROWS * 400))
    return (*NBDASK, "predict", path, "--model", cli.model, "--block-size", "1kB")


def has_part_files(root):
    return any("part-" in name for name in read_directory_tree(root))


def test_a_paused_worker_and_a_frozen_scheduler_exit_75(cli, slow_command, tmp_path_factory):
    def import_nbdask():
        """Import in advance, as that can take longer than the timeouts below."""
        __import__("nbdask.runtime.cluster")
        __import__("nbdask.commands.fit")

    def set_memory_limit(limit, dask_worker):
        dask_worker.memory_manager.memory_limit = limit

    output_directory = tmp_path_factory.mktemp("out")
    with start_dask_cluster(tmp_path_factory.mktemp("cluster"), workers=1) as processes:
        arguments = ("--scheduler", processes.address)
        with distributed.Client(processes.address, set_as_default=False) as client:
            client.wait_for_workers(1, 60)
            client.run_on_scheduler(import_nbdask)
            client.run(import_nbdask)
            client.run(set_memory_limit, 1000)
            with dask.config.set({"nbdask.wait": "1s"}):
                assert "short of memory" in cli.fit_fails(75, cli.folder / "t.tsv", *arguments)
            client.run(set_memory_limit, 2**40)
        options = {"env": {"DASK_NBDASK__WAIT": "2s"}, "stderr": subprocess.PIPE, "text": True}
        process = processes.start(
            *slow_command, "--out", output_directory / "new", *arguments, **options
        )
        wait_until(lambda: list(output_directory.glob(".*/*/new/part-*")))
        processes.started[0].send_signal(signal.SIGSTOP)
        message = process.communicate(timeout=30)[1]
    assert (process.returncode, "has not answered" in message) == (75, True)
    assert "Traceback" not in message


def test_no_task_writes_after_sigterm(cluster, bucket, slow_command, cli, s3_environment):
    with open_process_group(cli.folder) as processes:
        arguments = ("--out", f"{bucket}/out", "--scheduler", cluster.address)
        process = processes.start(*slow_command, *arguments, env=s3_environment)
        wait_until(lambda: has_part_files(bucket))
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    files_at_exit = read_directory_tree(bucket)
    time.sleep(0.5)
    assert read_directory_tree(bucket) == files_at_exit


def test_a_job_frees_the_model_that_workers_loaded(cluster, cli, monkeypatch):
    def count_vocabularies():
        return sum(type(value) is Vocabulary for value in gc.get_objects())

    counts_before_cleanup = []
    free_memory = Cluster.free_memory

    def count_and_free_memory(self):
        counts_before_cleanup.extend(self.client.run(count_vocabularies).values())
        free_memory(self)

    monkeypatch.setattr(Cluster, "free_memory", count_and_free_memory)
    path = cli.write("t.tsv", CLEAN)
    cli.fit(path)
    cli.predict(path, "--scheduler", cluster.address, "--block-size", 200)
    # This shows that `count_vocabularies` detects a loaded model.
    assert any(counts_before_cleanup)
    with distributed.Client(cluster.address, set_as_default=False) as client:
        assert set(client.run(count_vocabularies).values()) == {0}
