"""The commands' help, config files, option errors and terminal output."""

import json
import os
import pty
import subprocess
import sys

import pytest

from nbdask.config.options import Options, format_option_key
from tests.support.running import NBDASK, assert_exit_code, run_and_parse_json, run_cli
from tests.support.sample_tables import CLEAN

COMMANDS = (
    "run",
    "demo",
    "fit",
    "predict",
    "filter",
    "evaluate",
    "sweep",
    "update",
    "merge",
    "explain",
    "inspect",
)


def test_the_demo_runs_twice_and_does_not_overwrite_an_edited_file(tmp_path):
    first = run_and_parse_json("demo", tmp_path)
    second = run_and_parse_json("demo", tmp_path)
    assert (first["documents"], first["training"]["documents"], first["rejected"]) == (60, 240, 0)
    assert first["metrics"]["accuracy"] > 0.7
    assert (first["skipped"], second["skipped"]) == (False, True)
    assert "Confusion" in run_cli("demo", tmp_path)[1]
    (tmp_path / "train.tsv").write_text("edited")
    assert "train.tsv" in assert_exit_code(2, "demo", tmp_path)
    assert (tmp_path / "train.tsv").read_text() == "edited"


def test_every_option_is_in_some_commands_help():
    text = "".join(run_cli(command, "--help")[1] for command in COMMANDS)
    assert [
        name for name in Options.model_fields if f"--{format_option_key(name)} " not in text
    ] == ["steps"]


def test_help_and_import_load_no_heavy_library():
    code = "import sys, nbdask.cli.main as m; m.invoke(['fit', '--help']); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pyarrow", "dask", "numba"} & set(modules)


def test_the_entry_point_fits_and_writes_a_report_without_importing_pandas(cli):
    report_path = cli.model.with_name("report.html")
    arguments = ["fit", cli.write("t.tsv", CLEAN), "--model", cli.model, "--report", report_path]
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    process = subprocess.run(
        [*NBDASK, *arguments], env=environment, capture_output=True, text=True, check=True
    )
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "pyarrow.lib" in modules
    # The profile also lists failed imports, such as that of the package `pandas` itself.
    assert not [name for name in modules if name.startswith("pandas.")]
    assert report_path.exists()


def test_config_paths_are_relative_to_it_and_flags_override(cli):
    cli.write("data/t.tsv", CLEAN)
    cli.write("jobs/stop.txt", "Note\nwin\n")
    content = 'train = "../data/t.tsv"\ntest = ["../data/*.tsv"]\n'
    content += 'min-df = 10\nstop-words = "stop.txt"'
    config = cli.write("jobs/job.toml", content)
    assert run_and_parse_json("run", config)["features"] == 5
    assert run_and_parse_json("run", config, "--min-df", 1)["features"] == 12


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("mindf = 2", "Did you mean 'min-df'?"),
        ("min-df = 0", "--min-df cannot be 0"),
        ('classifier = "svm"', "multinomial, complement"),
        ("alpha = nan", "finite"),
        ('token-pattern = "("', "not a regular expression"),
        ('bins = "x=2,1"', "increasing"),
        ('encoding = "klingon"', "unknown encoding"),
        ('block-size = "big"', "--block-size"),
        ('scheduler = "fast"', "threads, processes"),
        ('out = "dt={date}"', "--date"),
        ('categorical = "label"', "two roles"),
        ('model = "x"\nout = "x/out"', "of its own"),
        ("min-df", "not valid TOML"),
    ],
)
def test_an_invalid_option_exits_2(cli, config, message):
    cli.write("t.tsv", CLEAN)
    assert message in assert_exit_code(
        2, "run", cli.write("job.toml", f'train = "t.tsv"\n{config}')
    )


def test_errors_name_the_missing_option_input_or_model(cli):
    assert "--model" in assert_exit_code(2, "fit", cli.write("t.tsv", CLEAN))
    assert "nothing.tsv" in cli.fit_fails(3, cli.folder / "nothing.tsv")
    assert "not a model" in cli.predict_fails(3, cli.folder / "t.tsv")
    assert "No such option" in assert_exit_code(2, "fit", "--mindf", 2)


def test_control_characters_in_the_input_are_escaped(cli):
    control_text = "\x1b[2J[red]\u202e"
    train = cli.write("t.tsv", f"{control_text}\tone {control_text}x\nb\ttwo\n")
    outputs = [
        run_cli("fit", train, "--model", cli.model, "--token-pattern", r"\S+"),
        run_cli("predict", train, "--model", cli.model, "--out", cli.out),
        run_cli("inspect", cli.model),
        run_cli("explain", "--model", cli.model, control_text),
        run_cli("fit", cli.write("u.tsv", f"{control_text}\tone\n"), "--model", cli.model),
    ]
    for _, stdout, stderr in outputs:
        assert "\\x1b[2J[red]\\u202e" in stdout + stderr
        assert "\x1b" not in stdout + stderr


def test_the_progress_bar_is_written_only_to_a_terminal_stderr(cli):
    command = [
        *NBDASK,
        "fit",
        cli.write("t.tsv", CLEAN),
        "--model",
        cli.model,
        "--json",
        "--force",
    ]
    assert b"Counting" not in subprocess.run(command, capture_output=True, check=True).stderr
    controller_fd, terminal_fd = pty.openpty()
    stdout = subprocess.check_output(
        command, stderr=terminal_fd, env=os.environ | {"TERM": "xterm"}
    )
    assert json.loads(stdout)["documents"] == 40
    assert b"Counting" in os.read(controller_fd, 1 << 16)


def test_evaluate_refuses_columns_to_keep_when_it_writes_nothing(cli):
    path = cli.write("t.tsv", CLEAN)
    assert "--out" in assert_exit_code(2, "evaluate", path, "--folds", 2, "--keep", "text")
