import json
import os
import sys
import time
import uuid
from collections import Counter
from pathlib import Path

import fsspec
import pytest
from hypothesis import HealthCheck, is_hypothesis_test, settings

from tests.support.running import (
    SECRET,
    CliRunner,
    find_free_port,
    is_listening,
    open_process_group,
    start_dask_cluster,
    wait_until,
)

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=10,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "fuzz", settings.get_profile("quick"), derandomize=False, max_examples=200
)
settings.register_profile("brief", settings.get_profile("quick"), max_examples=6)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_addoption(parser):
    parser.addoption("--fuzz", type=float, metavar="MINUTES", help="run each property for so long")


def pytest_configure(config):
    if config.getoption("fuzz"):
        settings.load_profile("fuzz")


def pytest_collection_modifyitems(config, items):
    if minutes := config.getoption("fuzz"):
        items[:] = [item for item in items if is_hypothesis_test(item.obj)]
        variants = Counter(item.obj for item in items)
        for item in items:
            item.obj = _repeated(item.obj, 60 * minutes / variants[item.obj])


def _repeated(test, seconds):
    def repeat(**arguments):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            test(**arguments)

    return repeat


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("NBDASK_DATA"):
        pytest.skip("needs the public data sets: set NBDASK_DATA to their folder")
    return lambda name: _existing(Path(os.environ["NBDASK_DATA"], name).resolve())


def _existing(path):
    if not path.exists():
        pytest.skip(f"NBDASK_DATA has no {path.name}")
    return path


@pytest.fixture
def cli(tmp_path):
    return CliRunner(tmp_path)


@pytest.fixture(params=["16MB", "300B", "41B"])
def chunked_cli(request, tmp_path):
    """Return a `CliRunner` for each of three block sizes."""
    return CliRunner(tmp_path, "--block-size", request.param)


@pytest.fixture(scope="session")
def s3_port():
    return find_free_port()


@pytest.fixture(scope="session")
def s3_settings(s3_port):
    return {"endpoint_url": f"http://127.0.0.1:{s3_port}", "key": "dummy", "secret": SECRET}


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory, s3_port):
    with open_process_group(tmp_path_factory.mktemp("s3")) as running:
        running.start(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", s3_port)
        wait_until(lambda: is_listening(s3_port))
        yield


@pytest.fixture
def bucket(s3_server, s3_settings, monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "s3", s3_settings)
    name = uuid.uuid4().hex
    fsspec.filesystem("s3").mkdir(name)
    return f"s3://{name}"


@pytest.fixture(params=["disk", "s3"])
def root(request, tmp_path):
    return request.getfixturevalue("bucket") if request.param == "s3" else str(tmp_path / "root")


@pytest.fixture(scope="session")
def s3_environment(s3_settings):
    return {"FSSPEC_S3": json.dumps(s3_settings)}


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, s3_environment):
    with start_dask_cluster(tmp_path_factory.mktemp("cluster"), env=s3_environment) as running:
        yield running
