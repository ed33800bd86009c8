"""A failed gate publishes nothing, and reports its value and its limit."""

import json

import pytest
from sklearn.metrics import f1_score

import nbdask
from tests.support.oracles import tsv
from tests.support.running import read_directory_tree, run_and_parse_json, run_cli
from tests.support.sample_tables import CLEAN, ROWS
from tests.support.swapped_labels import SWAPPED

DRIFTED = "ham\twin cash\nham\tlunch\nham\tlunch\nspam\tcash\n"
MACRO_F1 = f1_score(["ham"] * 3 + ["spam"], ["spam", "ham", "ham", "spam"], average="macro")


@pytest.mark.parametrize("command", ["predict", "filter", "evaluate"])
@pytest.mark.parametrize(
    ("gate", "value", "limit"),
    [("min-accuracy", 0.75, 0.8), ("min-macro-f1", MACRO_F1, 0.9), ("max-shift", 13 / 40, 0.3)],
)
def test_a_failed_gate_prints_its_value_and_writes_the_report(cli, command, gate, value, limit):
    cli.fit(cli.write("t.tsv", CLEAN))
    extra_arguments = {
        "predict": ("--out", cli.out),
        "filter": ("--out", cli.out, "--class", "ham"),
    }
    arguments = (
        command,
        cli.write("new.tsv", DRIFTED),
        "--model",
        cli.model,
        *extra_arguments.get(command, ()),
    )
    exit_code, stdout, _ = run_cli(
        *arguments, f"--{gate}", limit, "--json", "--report", report := cli.folder / "r.html"
    )
    result = json.loads(stdout)
    assert exit_code == 4
    assert result["out"] is None
    assert (result["gate"]["name"], result["gate"]["limit"]) == (gate, limit)
    assert result["gate"]["figure"] == pytest.approx(value)
    assert f"--{gate} {limit}" in report.read_text()
    assert {path.name for path in cli.folder.iterdir()} == {"t.tsv", "new.tsv", "model", "r.html"}
    run_and_parse_json(*arguments, f"--{gate}", value)


def test_an_update_with_swapped_labels_fails_the_gate(cli):
    cli.fit(cli.write("t.tsv", CLEAN))
    original_files = read_directory_tree(cli.model)
    config = cli.write("job.toml", "min-accuracy = 0.8")
    with pytest.raises(nbdask.GateError) as raised:
        nbdask.update(cli.write("bad.tsv", tsv(SWAPPED)), model=cli.model, config=config)
    assert raised.value.result.gate["figure"] == 0
    assert read_directory_tree(cli.model) == original_files
    result = nbdask.update(cli.write("good.tsv", tsv(ROWS[:9])), model=cli.model, config=config)
    assert (result.added, result.accuracy) == (9, 1)
