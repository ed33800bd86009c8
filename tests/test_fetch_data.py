import hashlib
import importlib.util
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.running import ROOT

spec = importlib.util.spec_from_file_location("fetch_data", ROOT / "jobs" / "fetch_data.py")
fetch_data = importlib.util.module_from_spec(spec)
spec.loader.exec_module(fetch_data)


@pytest.fixture
def served(cli):
    for name in ("data/a.imat.txt", "data/other.md"):
        cli.write(f"source/{name}", name)
    cli.write("site/plain.tsv", "plain")
    for kind in ("zip", "gztar"):
        shutil.make_archive(cli.folder / "site" / "packed", kind, cli.folder / "source")
    handler = partial(SimpleHTTPRequestHandler, directory=cli.folder / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_files_are_downloaded_and_the_wanted_members_unpacked(cli, served):
    def download(folder, name, members=None):
        digest = hashlib.sha256((cli.folder / "site" / name).read_bytes()).hexdigest()
        return fetch_data.Download(folder, name, digest, members)

    wanted = [download(name, f"packed.{name}", "data/*.imat.txt") for name in ("zip", "tar.gz")]
    root = cli.folder / "data"
    fetch_data.fetch(root, [download("one", "plain.tsv"), *wanted], served)
    assert {str(path.relative_to(root)): path.read_text() for path in root.glob("[!.]*/*")} == {
        "one/plain.tsv": "plain",
        "zip/a.imat.txt": "data/a.imat.txt",
        "tar.gz/a.imat.txt": "data/a.imat.txt",
    }


def test_a_file_with_the_wrong_checksum_is_not_kept(cli, served):
    with pytest.raises(ValueError, match="SHA256"):
        fetch_data.fetch(
            cli.folder / "data", [fetch_data.Download("one", "plain.tsv", "0" * 64)], served
        )
    assert not list((cli.folder / "data").rglob("plain.tsv"))


def test_the_checksums_are_those_of_the_real_files(data):
    for download in (one for one in fetch_data.DOWNLOADS if not one.members):
        path = data(f"{download.folder}/{download.path.rpartition('/')[2]}")
        assert hashlib.sha256(path.read_bytes()).hexdigest() == download.sha256


def test_the_irises_come_from_scikit_learn(tmp_path):
    fetch_data.copy_iris(tmp_path)
    lines = (tmp_path / "iris" / "iris.data").read_text().splitlines()
    assert (len(lines), lines[0]) == (150, "5.1,3.5,1.4,0.2,Iris-setosa")
