"""An interrupted run resumes from its finished parts, and gives the same output."""

import io
import itertools
import signal
import subprocess

import fsspec
import pyarrow.parquet as pq
import pytest

from nbdask.errors import UnavailableError
from nbdask.publishing import commit
from nbdask.runtime import checkpoints
from tests.support import sample_triples
from tests.support.oracles import tsv
from tests.support.running import (
    NBDASK,
    assert_exit_code,
    open_process_group,
    read_directory_tree,
    run_and_parse_json,
    run_cli,
    wait_until,
)
from tests.support.sample_tables import CLEAN, ROWS

TABLE_WITH_BAD_ROW = tsv(ROWS[:20]) + "a bad row\nham\twin cash\n" + tsv(ROWS[20:], "")


def collect_output(summary, root):
    """Return a run's files and summary, without the run record and the values that vary."""
    files = {
        name: pq.read_table(io.BytesIO(data)).to_pydict() if name.endswith("parquet") else data
        for name, data in read_directory_tree(root).items()
        if "_nbdask-" not in name and not name.endswith((".nbdask.json", ".nbdask-run"))
    }
    return files, {
        key: value for key, value in summary.items() if key not in ("seconds", "resumed")
    }


def run_with_failure(monkeypatch, failure_index, *command):
    """Run `command` with a storage failure, and return whether the failure was reached.

    The steps that `failure_index` counts are the points before and after each checkpoint and swap.
    """
    step_counter = itertools.count()

    def raise_if_due():
        if next(step_counter) >= failure_index:
            raise UnavailableError("The storage failed.")

    def inject_failure(method):
        def call_or_fail(*arguments):
            raise_if_due()
            method(*arguments)
            raise_if_due()

        return call_or_fail

    with monkeypatch.context() as patch:
        for owner, name in (
            (checkpoints.Checkpoints, "save"),
            (commit.RenameCommitter, "swap"),
            (commit.CopyCommitter, "swap"),
        ):
            patch.setattr(owner, name, inject_failure(getattr(owner, name)))
        exit_code = run_cli(*command, "--workers", 1)[0]
    assert exit_code in (0, 75)
    return exit_code == 75


@pytest.mark.parametrize("command", ["predict", "filter"])
def test_a_run_resumes_from_each_step(cli, root, monkeypatch, command):
    cli.fit(cli.write("t.tsv", CLEAN))
    filter_options = ("--class", "ham", "--share", 0.4, "--dropped", f"{root}/rest") * (
        command == "filter"
    )
    arguments = (
        command,
        cli.write("new.tsv", TABLE_WITH_BAD_ROW),
        "--model",
        cli.model,
        "--out",
        f"{root}/out",
    )
    arguments += (*filter_options, "--max-rejected", 1, "--block-size", 500)
    expected = collect_output(run_and_parse_json(*arguments), root)
    resumed_counts = []
    # The S3 test server is slow, so there `filter` fails only at the steps after a write.
    stride = 2 if "://" in root and filter_options else 1
    for failure_index in itertools.count(stride - 1, stride):
        fs, path = fsspec.url_to_fs(root, use_listings_cache=False)
        fs.rm(fs.find(path) if "://" in root else path, recursive=True)
        if not run_with_failure(monkeypatch, failure_index, *arguments):
            break
        summary = run_and_parse_json(*arguments)
        assert collect_output(summary, root) == expected
        resumed_counts.append(summary["resumed"])
    assert resumed_counts[: 5 // stride] == [0, 1, 1, 2, 2][stride - 1 :: stride]
    assert resumed_counts[-1] == 2


def test_a_truncated_part_is_recomputed_and_changed_options_discard_all_parts(cli, monkeypatch):
    cli.fit(path := cli.write("t.tsv", CLEAN))
    arguments = ("predict", path, "--model", cli.model, "--out", cli.out)
    assert run_with_failure(monkeypatch, 5, *arguments, "--block-size", 200)
    part = min(cli.folder.glob(".out.nbdask/*/new/part-*"))
    part.write_bytes(part.read_bytes()[:-9])
    assert run_and_parse_json(*arguments)["resumed"] == 2
    assert cli.rows() == cli.predict(path)

    for changed_options in (("--top", 2), ("--block-size", 300), ("--force",)):
        assert run_with_failure(monkeypatch, 5, *arguments, "--probabilities", "--block-size", 200)
        assert run_and_parse_json(*arguments, "--probabilities", *changed_options)["resumed"] == 0
        assert not list(cli.folder.glob(".*"))
        run_and_parse_json(*arguments)
    assert run_with_failure(monkeypatch, 5, *arguments, "--top", 1, "--block-size", 200)
    assert_exit_code(
        4,
        *arguments,
        "--max-shift",
        0,
        "--min-probability",
        1,
        "--max-unknown",
        0,
        "--no-labels",
        "--min-accuracy",
        1,
    )
    assert not list(cli.folder.glob(".*"))


@pytest.mark.parametrize("form", ["clean", "shuffled"])
def test_triples_and_neighbours_resume_on_a_cluster(cli, monkeypatch, cluster, form):
    inputs = (
        cli.write("w.imat", sample_triples.FORMS[form]),
        "--labels",
        cli.write("c.imat", sample_triples.LABELS),
    )
    cli.fit(*inputs, "--classifier", "knn")
    arguments = ("predict", *inputs, "--model", cli.model, "--out", cli.out, "--block-size", 300)
    assert run_with_failure(monkeypatch, 3, *arguments)
    summary = run_and_parse_json(*arguments, "--scheduler", cluster.address)
    rows = cli.rows()
    assert (summary["resumed"], rows) == (2, cli.predict(*inputs))
    assert summary["metrics"] == cli.summary["metrics"]


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_run_keeps_the_previous_output_and_the_next_run_resumes(cli, signal_number):
    cli.fit(cli.write("t.tsv", CLEAN))
    cli.predict(cli.folder / "t.tsv")
    large_path = cli.write("large.tsv", tsv(ROWS * 500))
    before = read_directory_tree(cli.out)
    arguments = (
        "predict",
        large_path,
        "--model",
        cli.model,
        "--out",
        cli.out,
        "--block-size",
        "4kB",
    )
    with open_process_group(cli.folder) as process_group:
        process = process_group.start(*NBDASK, *arguments, stdout=subprocess.DEVNULL)
        wait_until(lambda: len(list(cli.folder.glob(".out.nbdask/*/done/[!.]*"))) > 3)
        process.send_signal(signal_number)
        assert process.wait(60) in (-signal_number, 128 + signal_number)
    assert read_directory_tree(cli.out) == before
    assert run_and_parse_json(*arguments)["resumed"] > 3
    assert cli.rows() == cli.predict(large_path)
    assert not list(cli.folder.glob(".*"))
