"""Only one run writes at a time, despite clock skew, and readers never write."""

import threading
import time

import pytest

from nbdask.errors import UnavailableError
from nbdask.filesystem.files import write_bytes
from nbdask.inference.loading import open_model
from nbdask.model.manifest_file import MODEL_OUTPUT
from nbdask.publishing import locks
from nbdask.publishing.output_directory import OutputDirectory
from nbdask.publishing.staging import open_staging_area
from tests.support.running import (
    assert_exit_code,
    read_directory_tree,
    run_and_parse_json,
    wait_until,
)
from tests.support.sample_tables import CLEAN


@pytest.fixture
def short_leases(monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 2.0)


def test_a_dead_runs_lease_expires_by_the_stores_clock(bucket, monkeypatch):
    write_bytes(f"{bucket}/work/lock-000000000", b"a dead run")
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time: now() + 90)
        with (
            pytest.raises(UnavailableError, match="expires in"),
            locks.hold_lease(f"{bucket}/work", "m"),
        ):
            pass
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.9)
    time.sleep(1.1)
    with locks.hold_lease(f"{bucket}/work", "m"):
        assert list(read_directory_tree(bucket)) == ["/work/lock-000000001"]
    assert not read_directory_tree(bucket)


def test_a_lease_survives_a_short_outage_but_not_a_long_one(short_leases, monkeypatch):
    outage = threading.Event()
    failed_urls = []

    def write_unless_unavailable(url, data):
        if outage.is_set():
            failed_urls.append(url)
            raise UnavailableError("no response")
        write_bytes(url, data)

    monkeypatch.setattr(locks, "write_bytes", write_unless_unavailable)
    with locks.hold_lease("memory://outage/work", "m") as lock:
        outage.set()
        wait_until(lambda: len(failed_urls) > 2)
        outage.clear()
        time.sleep(1.6)
        lock.confirm()
        outage.set()
        time.sleep(1.6)
        outage.clear()
        with pytest.raises(UnavailableError, match="expired"):
            lock.confirm()


def test_all_paths_to_a_directory_share_one_lock(cli):
    path = cli.write("t.tsv", CLEAN)
    (cli.folder / "models").mkdir()
    (cli.folder / "link").symlink_to("models")
    with open_staging_area(OutputDirectory.from_url(f"{cli.folder}/models/v=1", MODEL_OUTPUT)):
        assert "lock" in assert_exit_code(75, "fit", path, "--model", f"{cli.folder}/link/v=1/")


@pytest.mark.parametrize("work_directory", ["model/.nbdask", ".model.nbdask"])
def test_a_reader_of_a_half_swapped_model_writes_nothing(bucket, cli, work_directory):
    path = cli.write("t.tsv", CLEAN)
    cli.fit(path)
    for name, content in read_directory_tree(cli.model).items():
        write_bytes(f"{bucket}/{work_directory}/old{name}", content)
    write_bytes(f"{bucket}/{work_directory}/swapping", b"")
    before = read_directory_tree(bucket)
    assert len(cli.predict(path, "--model", f"{bucket}/model")["id"]) == 40
    assert read_directory_tree(bucket) == before


def test_a_model_replaced_while_in_use_raises_a_transient_error(cli):
    cli.fit(cli.write("t.tsv", CLEAN))
    model = open_model(str(cli.model))
    run_and_parse_json("update", cli.write("u.tsv", "ham\tmore\n"), "--model", cli.model)
    with pytest.raises(UnavailableError, match="replaced"):
        model.model.read_counts()
