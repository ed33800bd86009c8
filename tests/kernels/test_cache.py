"""Loading, invalidation and sharing of the on-disk kernel cache."""

import os
import re
import shutil
import subprocess
import sys

from llvmlite.binding import get_host_cpu_name

from tests.support.running import ROOT

#: Prints a kernel's result, and whether numba's compiler was loaded.
SCRIPT = """
import sys, numpy
from nbdask.kernels.fields import count_byte
print(count_byte(numpy.ones(3, "u1"), 1), "numba.np.linalg" in sys.modules)
"""


def test_a_kernel_loads_without_the_compiler_until_its_cache_is_corrupt_or_stale(tmp_path):
    def run_script():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-c", SCRIPT]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    shutil.copytree(ROOT / "nbdask", tmp_path / "nbdask", ignore=shutil.ignore_patterns("*cache__"))
    assert run_script() == ["3", "True"]
    assert run_script() == ["3", "False"]

    for index_path in (tmp_path / "cache").rglob("*.nbi"):
        index_path.write_bytes(b"")
    assert run_script() == ["3", "True"]
    assert run_script() == ["3", "False"]

    # Make an intrinsic in another module return the mask, 0b111, instead of its population count.
    simd_path = tmp_path / "nbdask/kernels/simd.py"
    simd_path.write_text(re.sub(r"\w+\.ctpop\(mask\)", "mask", simd_path.read_text()))
    assert run_script() == ["7", "True"]


def test_processors_that_share_a_cache_never_write_the_same_file(tmp_path):
    # With a directory each, both see an empty index, as two hosts that save concurrently do.
    file_names = []
    for index, cpu_name in enumerate(("generic", get_host_cpu_name())):
        cache_directory = tmp_path / str(index)
        settings = {"NUMBA_CPU_NAME": cpu_name, "NUMBA_CACHE_DIR": str(cache_directory)}
        command = [sys.executable, "-c", SCRIPT]
        subprocess.run(command, cwd=ROOT, env=os.environ | settings, check=True)
        file_names.append({path.name for path in cache_directory.rglob("*.nbc")})
    assert all(file_names)
    assert file_names[0].isdisjoint(file_names[1])
