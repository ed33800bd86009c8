"""The package as users install it: outside the checkout, and with nothing writable."""

import os
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.support.running import NBDASK, ROOT

UV = Path(sys.executable).with_name("uv")


def test_a_wheel_from_the_sdist_runs_the_demo_with_no_compile_cache(tmp_path):
    if not UV.exists():
        pytest.skip("needs uv, which `make test` installs")
    subprocess.run([UV, "build", "--quiet", "--out-dir", tmp_path, ROOT], check=True)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist:
        assert not [name for name in sdist.getnames() if "/.venv" in name or "/data/" in name]
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert (site / "nbdask" / "py.typed").exists()

    # Permissions do not bind root, but nobody can make a directory where a file is.
    blocked = site / "nbdask" / "kernels" / "__pycache__"
    blocked.touch()
    env = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA")}
    env |= {
        "HOME": str(blocked),
        "XDG_CACHE_HOME": str(blocked),
        "MPLCONFIGDIR": str(tmp_path / "mpl"),
    }
    env["PYTHONPATH"] = os.pathsep.join([str(site), sysconfig.get_path("purelib")])
    command = [sys.executable, "-S", "-m", "nbdask", "demo", "--report", "report.html"]
    process = subprocess.run(
        command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False
    )
    assert process.returncode == 0, process.stderr
    assert "Compiling" in process.stderr
    assert not list(tmp_path.rglob("*.nbi"))
    assert (tmp_path / "demo" / "predictions" / "_SUCCESS").exists()


def test_after_the_demo_the_common_commands_compile_nothing(tmp_path):
    def run_and_list_cache(*arguments):
        subprocess.run(
            [*NBDASK, *arguments], cwd=tmp_path, env=env, check=True, capture_output=True
        )
        return sorted(tmp_path.glob("cache/**/*.nbc"))

    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    compiled = run_and_list_cache("demo", ".")
    for classifier in ("linear", "knn"):
        run_and_list_cache("fit", "train.tsv", "--model", classifier, "--classifier", classifier)
        assert (
            run_and_list_cache("predict", "test.tsv", "--model", classifier, "--out", "out")
            == compiled
            != []
        )
