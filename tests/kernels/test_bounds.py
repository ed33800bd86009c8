"""A second run of the kernels' tests, compiled with bounds checks for a generic processor."""

import os
import subprocess
import sys
from xml.etree import ElementTree

from tests.support.running import ROOT

#: Whole paths, not test names: pytest fails if a path is missing, so a rename cannot drop a test.
TEST_PATHS = ("tests/kernels", "tests/classifiers/test_neighbors.py")


def test_kernels_pass_their_tests_with_bounds_checks_and_without_wide_vectors(tmp_path):
    cache_directory = tmp_path / "cache"
    report_path = tmp_path / "report.xml"
    environment = os.environ | {
        "NUMBA_BOUNDSCHECK": "1",
        "NUMBA_CACHE_DIR": str(cache_directory),
        # Every other run tests the wide vectors.
        "NUMBA_CPU_NAME": "generic",
        "HYPOTHESIS_PROFILE": "brief",
    }
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *TEST_PATHS]
    command += [f"--ignore={__file__}", f"--junit-xml={report_path}"]
    process = subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False
    )
    assert process.returncode == 0, process.stdout[-3000:]

    passed_modules = {
        test_case.get("classname")
        for test_case in ElementTree.parse(report_path).iter("testcase")
        if test_case.find("skipped") is None
    }
    for path in TEST_PATHS:
        prefix = path.removesuffix(".py").replace("/", ".")
        assert any(module.startswith(prefix) for module in passed_modules), f"no test ran in {path}"
    assert list(cache_directory.rglob("*.nbc")), "the kernels were not recompiled"
