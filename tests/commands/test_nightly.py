"""The example job, jobs/nightly.py, over several days."""

import runpy
import sys

import pandas as pd
import pytest

from tests.support.oracles import tsv
from tests.support.running import ROOT, run_and_parse_json
from tests.support.sample_tables import ROWS
from tests.support.swapped_labels import SWAPPED


@pytest.mark.parametrize("extra_config", ["", 'classifier = "linear"'])
def test_a_week_with_a_failed_gate_an_undo_and_a_window(cli, monkeypatch, extra_config):
    config = cli.write(
        "configs/nightly.toml", (ROOT / "configs/nightly.toml").read_text() + extra_config
    )
    for day, rows in enumerate((ROWS, ROWS[1:11], SWAPPED, ROWS[2:22], ROWS[3:33]), 1):
        cli.write(f"data/nightly/labelled/2027-01-0{day}.tsv", tsv(rows))
        cli.write(f"data/nightly/incoming/2027-01-0{day}.tsv", "text\nwin cash\n")

    def run_nightly(day, *flags):
        """Run the job, and return its exit code and its model's document count, or False."""
        monkeypatch.setattr(sys, "argv", ["nightly", str(config), f"2027-01-0{day}", *flags])
        exit_code = 0
        model = cli.folder / f"output/nightly/models/2027-01-0{day}"
        try:
            runpy.run_path(str(ROOT / "jobs/nightly.py"), run_name="__main__")
        except SystemExit as error:
            exit_code = error.code
        return exit_code, model.exists() and run_and_parse_json("inspect", model)["documents"]

    assert [run_nightly(1), run_nightly(2), run_nightly(2), run_nightly(3)] == [
        (0, 40),
        (0, 50),
        (0, 50),
        (4, False),
    ]
    assert run_nightly(4) == (0, 70)
    assert run_nightly(4, "--undo", "2027-01-02") == run_nightly(4) == (0, 60)
    assert run_nightly(5, "--window", "2", "--undo", "2027-01-02") == (0, 50)
    assert run_nightly(6, "--undo", "2027-01-04") == (3, 30)
    cli.write("data/nightly/labelled/2027-01-07.tsv", tsv(SWAPPED[1:]))
    # With every earlier day undone, no model remains to evaluate the new day's rows.
    assert run_nightly(7, "--undo", "2027-01-05") == (3, 39)
    assert (
        list(pd.read_parquet(cli.folder / "output/nightly/predictions").prediction) == ["spam"] * 5
    )
