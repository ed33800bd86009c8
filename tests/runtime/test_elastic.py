"""Clusters that start with no workers, change during a job, or are short of memory."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import dask
import distributed
import numpy as np
import pytest

from nbdask import cancellation
from tests.support.oracles import tsv
from tests.support.running import wait_until
from tests.support.sample_tables import CLEAN, ROWS

TIMEOUT_SECONDS = 30
LOOPBACK_OPTIONS = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "processes": False,
    "protocol": "tcp://",
    "threads_per_worker": 1,
    "silence_logs": 50,
}


@pytest.mark.parametrize("worker_count", [1, 2])
def test_an_adaptive_cluster_scales_up_from_zero_workers(cli, worker_count):
    path = cli.write("t.tsv", CLEAN)
    expected = cli.counts(path)
    with distributed.LocalCluster(n_workers=0, **LOOPBACK_OPTIONS) as cluster:
        cluster.adapt(minimum=0, maximum=2, interval="50ms", wait_count=20)
        scheduler_file = cli.write(
            "scheduler.json", json.dumps({"address": cluster.scheduler_address})
        )
        assert (
            cli.counts(path, "--scheduler", scheduler_file, "--workers", worker_count) == expected
        )


@contextmanager
def replace_worker_during_job(cluster, monkeypatch):
    """Replace the only worker of `cluster` while the job in the `with` block reads its input.

    The workers are threads of this process. After each block, the original worker waits until a
    new one has read a block, and the new one waits until the original has retired. So the job
    cannot finish before both events. Yields the addresses of the workers that have read a block.
    """
    reader_addresses = set()
    has_retired = threading.Event()

    with distributed.Client(cluster.scheduler_address, set_as_default=False) as client:
        client.wait_for_workers(1, TIMEOUT_SECONDS)
        (original_address,) = client.nthreads()

        def pause_after_block():
            address = distributed.get_worker().address
            reader_addresses.add(address)
            if address == original_address:
                wait_until(lambda: len(reader_addresses) == 2, TIMEOUT_SECONDS)
            else:
                assert has_retired.wait(TIMEOUT_SECONDS)

        def replace_worker():
            wait_until(lambda: reader_addresses, TIMEOUT_SECONDS)
            cluster.scale(2)
            wait_until(lambda: len(reader_addresses) == 2, TIMEOUT_SECONDS)
            assert list(client.retire_workers([original_address])) == [original_address]
            has_retired.set()

        checks = [pause_after_block, *cancellation.CANCELLATION_CHECKS]
        with monkeypatch.context() as patch, ThreadPoolExecutor(1) as pool:
            patch.setattr(cancellation, "CANCELLATION_CHECKS", checks)
            replacement = pool.submit(replace_worker)
            yield reader_addresses
            replacement.result()


@pytest.mark.parametrize("command", ["fit", "predict"])
def test_workers_that_join_and_retire_do_not_change_the_result(cli, monkeypatch, command):
    path = cli.write("t.tsv", tsv(ROWS * 50))
    cli.fit(path)
    run_job = cli.counts if command == "fit" else cli.predict
    expected = run_job(path)
    with (
        distributed.LocalCluster(n_workers=1, **LOOPBACK_OPTIONS) as cluster,
        replace_worker_during_job(cluster, monkeypatch) as reader_addresses,
    ):
        actual = run_job(path, "--scheduler", cluster.scheduler_address, "--block-size", 2000)
    assert len(reader_addresses) == 2
    assert actual == expected


def test_partial_counts_above_the_memory_limit_are_spilled(cli, monkeypatch):
    monkeypatch.setattr("nbdask.runtime.sharding._SHARD_FEATURES", 10_000)
    words = np.random.default_rng(0).integers(0, 10**9, (400, 200))
    path = cli.write(
        "t.tsv", tsv(("ab"[index % 2], " ".join(map(str, row))) for index, row in enumerate(words))
    )
    expected = cli.counts(path)
    # The worker shares the test's process, so limit the `sizeof` of results, not process memory.
    settings = {
        f"distributed.worker.memory.{key}": False for key in ("spill", "pause", "terminate")
    }
    with (
        dask.config.set(settings),
        distributed.LocalCluster(
            n_workers=1,
            memory_limit="1MB",
            local_directory=cli.folder / "spill",
            **LOOPBACK_OPTIONS,
        ) as cluster,
    ):
        assert (
            cli.counts(path, "--scheduler", cluster.scheduler_address, "--block-size", "50kB")
            == expected
        )
        assert cluster.workers[0].data.cumulative_metrics["disk-write", "bytes"] > 10**6
