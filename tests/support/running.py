"""Runs commands as a user would, and starts real schedulers and workers on loopback."""

import http.server
import io
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path

import fsspec
import psutil
import pyarrow.parquet as pq

from nbdask.cli.main import invoke
from nbdask.inference.loading import open_model

ROOT = Path(__file__).parents[2]
NBDASK = [sys.executable, "-m", "nbdask"]
SECRET = "dummy-secret-key"


def run_cli(*arguments):
    """Run a command in this process, and return its exit code, stdout and stderr."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        code = invoke(list(map(str, arguments)))
    return code, out.getvalue(), err.getvalue()


def run_and_parse_json(*arguments):
    code, out, err = run_cli(*arguments, "--json")
    assert code == 0, err
    return json.loads(out)


def assert_exit_code(code, *arguments):
    found, out, err = run_cli(*arguments)
    assert (found, out) == (code, ""), err
    return err


def read_stored_counts(model):
    """{(feature, class): (sum, documents)} of the selected features, and the classes' sizes."""
    counts = open_model(str(model)).model.read_counts()
    cells, features = counts.sums.tocoo(), counts.features.to_pylist()
    entries = zip(cells.row, cells.col, cells.data, counts.documents.data, strict=True)
    table = {(features[f], counts.classes[c]): (total, held) for f, c, total, held in entries}
    return table, dict(zip(counts.classes, counts.class_sizes.tolist(), strict=True))


class CliRunner:
    """A folder with a model and predictions in it, and options that all its jobs get."""

    def __init__(self, folder, *options):
        self.folder, self.options = Path(folder), options
        self.model, self.out = self.folder / "model", self.folder / "out"

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def _command(self, name, arguments, *folders):
        """Build a command line, in which a flag among `arguments` replaces the runner's default."""
        own = (*folders, *self.options)
        pairs = [own[at : at + 2] for at in range(0, len(own), 2) if own[at] not in arguments]
        return name, "--force", *(word for pair in pairs for word in pair), *arguments

    def _fit(self, arguments):
        return self._command("fit", arguments, "--model", self.model)

    def _predict(self, arguments):
        return self._command("predict", arguments, "--model", self.model, "--out", self.out)

    def fit(self, *arguments):
        return run_and_parse_json(*self._fit(arguments))

    def predict(self, *arguments):
        self.summary = run_and_parse_json(*self._predict(arguments))
        return self.rows()

    def rows(self):
        return pq.read_table(self.out).to_pydict()

    def counts(self, *arguments):
        self.fit(*arguments)
        return read_stored_counts(self.model)

    def fit_fails(self, code, *arguments):
        before = self.snapshot()
        message = assert_exit_code(code, *self._fit(arguments))
        assert self.snapshot() == before
        return message

    def predict_fails(self, code, *arguments):
        before = self.snapshot()
        message = assert_exit_code(code, *self._predict(arguments))
        assert self.snapshot() == before
        return message

    def snapshot(self):
        return {path: path.is_file() and path.read_bytes() for path in self.folder.rglob("*")}


@contextmanager
def open_cli_runner(*options):
    with tempfile.TemporaryDirectory() as folder:
        yield CliRunner(folder, *options)


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@dataclass
class ProcessGroup:
    """Processes that a test started, and will end."""

    folder: Path
    started: list
    address: str = ""

    def start(self, *command, env=None, **rest):
        with open(self.folder / f"process-{len(self.started)}.log", "w") as log:
            streams = {"stdout": log, "stderr": log, "cwd": self.folder} | rest
            process = subprocess.Popen(
                list(map(str, command)), env=os.environ | (env or {}), **streams
            )
        self.started.append(process)
        return process

    def start_worker(self, *options, env=None):
        loopback = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard")
        command = (sys.executable, "-m", "dask", "worker", self.address, "--nthreads", 1)
        return self.start(*command, "--no-nanny", *loopback, *options, env=env)


@contextmanager
def open_process_group(folder):
    running = ProcessGroup(Path(folder), [])
    try:
        yield running
    finally:
        for process in running.started:
            with suppress(psutil.Error):
                for child in (
                    psutil.Process(process.pid).children(True) if process.poll() is None else ()
                ):
                    child.kill()
            process.kill()
            process.wait()


@contextmanager
def start_dask_cluster(folder, workers=2, protocol="tcp", env=None, worker_options=()):
    """Start a scheduler, which is the first process, and workers, in another directory."""
    with open_process_group(folder) as running:
        port = find_free_port()
        running.address = f"{protocol}://127.0.0.1:{port}"
        loopback = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard")
        command = (sys.executable, "-m", "dask", "scheduler", "--protocol", protocol)
        running.start(*command, "--port", port, *loopback, env=env)
        for _ in range(workers):
            running.start_worker(*worker_options, env=env)
        wait_until(lambda: is_listening(port))
        yield running


def read_directory_tree(url):
    """Every file below a folder on disk or on S3, by its path from there."""
    fs, path = fsspec.url_to_fs(str(url), use_listings_cache=False)
    return {name[len(path) :]: fs.cat_file(name) for name in fs.find(path)}


@contextmanager
def start_web_server(answer, ranges=True):
    """On loopback. `answer` gives the status and the body for a path. Yields the address."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answer(self.path)
            if ranges and status == 200 and (wanted := self.headers.get("Range")):
                first, last = map(int, wanted.removeprefix("bytes=").split("-"))
                status, body = 206, body[first : last + 1]
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
