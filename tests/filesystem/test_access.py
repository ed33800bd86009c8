"""No file of a run is more readable than its output."""

import os
import stat
from pathlib import Path

import pytest

from nbdask.outputs.predictions import PREDICTIONS_OUTPUT
from nbdask.publishing.output_directory import OutputDirectory
from nbdask.publishing.staging import open_staging_area
from tests.support.running import run_and_parse_json
from tests.support.sample_tables import CLEAN


def get_mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def test_files_outside_a_private_tree_are_private(cli):
    cli.fit(cli.write("t.tsv", CLEAN))
    cli.out.mkdir(0o700)
    bad_path = cli.write("bad.tsv", CLEAN + "a private note\n")
    options = ("--out", cli.out / "dt=1", "--max-rejected", 1)
    summary = run_and_parse_json(
        "predict", bad_path, "--model", cli.model, *options, "--report", cli.folder / "r.html"
    )
    assert get_mode(summary["rejected_file"]) == get_mode(summary["report"]) == 0o600
    with open_staging_area(
        OutputDirectory.from_url(str(cli.out / "dt=2"), PREDICTIONS_OUTPUT)
    ) as staging:
        assert get_mode(Path(staging.url).parents[1]) == 0o700


def test_modes_survive_a_swap(cli):
    cli.fit(cli.write("t.tsv", CLEAN))
    cli.model.chmod(0o750)
    for path in cli.model.iterdir():
        path.chmod(0o640)
    bad_path = cli.write("u.tsv", "ham\tmore\nham\tagain\na bad row\n")
    summary = run_and_parse_json("update", bad_path, "--model", cli.model, "--max-rejected", 1)
    assert get_mode(cli.model) == 0o750
    assert set(map(get_mode, [*cli.model.iterdir(), summary["rejected_file"]])) == {0o640}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can assign a directory to any group")
def test_a_new_output_inherits_its_group_and_a_replaced_output_keeps_it(cli):
    cli.fit(path := cli.write("t.tsv", CLEAN))
    cli.out.mkdir()
    os.chown(cli.out, -1, 1234)
    cli.out.chmod(0o2750)
    run_and_parse_json("predict", path, "--model", cli.model, "--out", cli.out / "dt=1")
    assert {entry.stat().st_gid for entry in cli.out.rglob("*")} == {1234}
    os.chown(cli.model, -1, 4321)
    cli.fit(path)
    assert cli.model.stat().st_gid == 4321
