"""A run publishes atomically, on a local disk and on S3."""

import errno
import itertools
import os

import dask.dataframe
import duckdb
import fsspec
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

from nbdask.commands import fit as fit_command
from nbdask.outputs.predictions import PREDICTIONS_OUTPUT
from nbdask.publishing.output_directory import OutputDirectory
from nbdask.publishing.staging import open_staging_area
from tests.support.running import (
    SECRET,
    assert_exit_code,
    read_directory_tree,
    run_and_parse_json,
    run_cli,
)
from tests.support.sample_tables import CLEAN, ROWS


@pytest.fixture
def run_command(cli, root):
    """Return the arguments of a command that fits and predicts into `root`."""
    config = cli.write("job.toml", 'train = "t.tsv"\ntest = "t.tsv"')
    cli.write("t.tsv", CLEAN)
    return "run", config, "--model", f"{root}/model", "--out", f"{root}/out"


def test_a_rerun_does_nothing_until_something_changes(run_command, root, cli):
    run_and_parse_json(*run_command, "--block-size", 300)
    before = read_directory_tree(root)
    assert run_and_parse_json(*run_command)["skipped"]
    assert read_directory_tree(root) == before
    assert not run_and_parse_json(*run_command, "--force")["skipped"]
    assert sorted(read_directory_tree(f"{root}/out")) == [
        "/_SUCCESS",
        "/part-00000.parquet",
        "/part-00001.parquet",
    ]
    summary = run_and_parse_json(*run_command, "--probabilities")
    assert (summary["training"]["skipped"], summary["skipped"]) == (True, False)
    assert not run_and_parse_json(*run_command, "--probabilities", "--alpha", 2)["skipped"]
    cli.write("t.tsv", CLEAN.replace("win", "won"))
    assert not run_and_parse_json(*run_command, "--probabilities", "--alpha", 2)["training"][
        "skipped"
    ]
    assert {name.split("/")[1] for name in read_directory_tree(root)} == {"model", "out"}


class SimulatedCrash(BaseException):
    """Stands for the death of the process, which no `except Exception` can handle."""


def inject_failure(function, failure_mode, failure_index, call_counter):
    """Wrap `function` so that it fails when the shared `call_counter` reaches `failure_index`."""

    def call_or_fail(*arguments, **keywords):
        call_index = next(call_counter)
        # A dead process cannot clean up, so every later call fails too.
        if failure_mode == "crash" and call_index >= failure_index:
            raise SimulatedCrash
        if call_index == failure_index:
            raise OSError(errno.ENOSPC, "No space left on device")
        return function(*arguments, **keywords)

    return call_or_fail


@pytest.mark.parametrize("failure_mode", ["error", "crash"])
def test_a_failure_at_each_step_of_publishing_loses_nothing(
    run_command, root, cli, monkeypatch, failure_mode
):
    run_and_parse_json(*run_command)
    drifted_path = cli.write("drifted.tsv", "text\nnovel words\n")
    predict_command = ("predict", run_command[1].with_name("t.tsv"), *run_command[2:], "--force")
    patched_calls = [(os, "rename"), (os, "replace"), (os, "fsync")]
    if root.startswith("s3"):
        fs = fsspec.url_to_fs(root, use_listings_cache=False)[0]
        patched_calls = [(fs, name) for name in ("call_s3", "rm_file", "pipe_file")]
    before = read_directory_tree(f"{root}/out")
    for failure_index in itertools.count():
        call_counter = itertools.count()
        with monkeypatch.context() as patch:
            for owner, name in patched_calls:
                patch.setattr(
                    owner,
                    name,
                    inject_failure(getattr(owner, name), failure_mode, failure_index, call_counter),
                )
            try:
                exit_code = run_cli(*predict_command)[0]
            except SimulatedCrash:
                exit_code = 75
        if root.startswith("s3") and failure_mode == "crash":
            # Its lease would expire after a minute.
            fs.rm(fs.glob(f"{root}/out/.nbdask/lock-*") or f"{root}/none")
        # The next run restores the directory, and then fails its gate.
        assert_exit_code(4, "predict", drifted_path, *run_command[2:], "--max-unknown", 0)
        after = read_directory_tree(f"{root}/out")
        assert {name.split("/")[1] for name in read_directory_tree(root)} == {"model", "out"}
        if after != before:
            assert run_and_parse_json("inspect", f"{root}/out")["documents"] == 40
            break
        assert exit_code == 75
    assert failure_index >= 4


def test_a_concurrent_run_is_refused(run_command, root):
    with open_staging_area(OutputDirectory.from_url(f"{root}/out", PREDICTIONS_OUTPUT)):
        assert "lock" in assert_exit_code(75, *run_command)
    run_and_parse_json(*run_command)


def test_inputs_on_s3_are_read_and_no_credential_is_stored(bucket, cli):
    fs = fsspec.url_to_fs(bucket)[0]
    fs.pipe_file(f"{bucket}/in/a.tsv", CLEAN.encode())
    fs.pipe_file(
        f"{bucket}/in/b.parquet", pd.DataFrame(ROWS, columns=["label", "text"]).to_parquet()
    )
    fit_summary = run_and_parse_json(
        "fit", f"{bucket}/in", "--model", f"{bucket}/model", "--block-size", 300
    )
    paths = ("--model", f"{bucket}/model", "--out", f"{bucket}/out/dt=1")
    assert (
        run_and_parse_json("predict", f"{bucket}/in/*", *paths)["documents"]
        == fit_summary["documents"]
        == 80
    )
    assert not any(SECRET.encode() in data for data in read_directory_tree(bucket).values())
    assert SECRET not in assert_exit_code(
        3, "fit", f"memory://user:{SECRET}@host/a?token={SECRET}", *paths[:2]
    )


def test_a_model_left_half_swapped_is_read_without_writing_and_restored_by_the_next_writer(cli):
    cli.fit(cli.write("t.tsv", CLEAN))
    (cli.folder / ".model.nbdask").mkdir()
    cli.model.rename(cli.folder / ".model.nbdask" / "old")
    assert len(cli.predict(cli.folder / "t.tsv")["id"]) == 40
    assert not cli.model.exists()
    summary = run_and_parse_json("update", cli.write("u.tsv", "ham\tmore\n"), "--model", cli.model)
    assert summary["documents"] == 41


def test_a_file_that_changes_during_a_run_is_an_error(cli, monkeypatch):
    path = cli.write("t.tsv", CLEAN)
    publish_outputs = fit_command.publish_outputs

    def modify_input_and_publish(*arguments, **keywords):
        path.write_text(CLEAN * 2)
        return publish_outputs(*arguments, **keywords)

    monkeypatch.setattr(fit_command, "publish_outputs", modify_input_and_publish)
    assert "changed during the run" in assert_exit_code(3, "fit", path, "--model", cli.model)
    assert not cli.model.exists()


@pytest.mark.parametrize("name", ["notes.txt", "part-00007.parquet", "model.json", "sub/file"])
@pytest.mark.parametrize("has_previous_output", [False, True])
def test_foreign_files_are_never_replaced(cli, name, has_previous_output):
    path = cli.write("t.tsv", CLEAN)
    foreign_content = pd.DataFrame({"a": [1]}).to_parquet()
    cli.fit(path)
    if has_previous_output:
        cli.predict(path)
    cli.write(f"out/{name}", foreign_content)
    assert "did not write" in cli.predict_fails(2, path)
    cli.write(f"model/{name}", foreign_content)
    assert "did not write" in cli.fit_fails(2, path)
    assert "new or empty directory" in assert_exit_code(2, "fit", path, "--model", path)


def test_a_failed_gate_publishes_nothing(cli):
    cli.fit(cli.write("t.tsv", CLEAN))
    drifted_path = cli.write(
        "new.tsv", "ham\twin cash\nham\tnovel lunch\nham\tall new\nspam\tcash\n"
    )
    assert "accuracy" in cli.predict_fails(4, drifted_path, "--min-accuracy", 0.8)
    assert "--max-unknown" in cli.predict_fails(4, drifted_path, "--max-unknown", 0.4)
    cli.predict(drifted_path, "--min-accuracy", 0.75, "--max-unknown", 0.5)
    assert cli.summary["unknown_token_share"] == 3 / 7
    assert cli.summary["no_evidence_share"] == 1 / 4
    assert cli.summary["class_mix"]["spam"] == {"predicted": 0.5, "training": 13 / 40}


def test_date_partitions_open_in_every_reader_even_during_a_run(cli):
    cli.fit(cli.write("2027-01-03.tsv", CLEAN))
    cli.write("2027-01-04.tsv", "text\nwin cash\n")
    for day in ("2027-01-03", "2027-01-04"):
        paths = (cli.folder / "{date}.tsv", "--model", cli.model, "--out", cli.out / "dt={date}")
        run_and_parse_json("predict", *paths, "--date", day, "--block-size", 300)
    record = run_and_parse_json("inspect", cli.out / "dt=2027-01-04")["run"]
    assert record["inputs"][0]["name"].endswith("2027-01-04.tsv")
    assert record["model"] == run_and_parse_json("inspect", cli.model)["id"]
    assert {"options", "versions", "timings"} <= record.keys()
    with open_staging_area(
        OutputDirectory.from_url(str(cli.out / "dt=2027-01-05"), PREDICTIONS_OUTPUT)
    ) as staging:
        pd.DataFrame({"a": [1]}).to_parquet(f"{staging.url}/part-00000.parquet")
        for directory, row_count in ((cli.out, 41), (cli.out / "dt=2027-01-03", 40)):
            assert len(pd.read_parquet(directory)) == len(pq.read_table(directory)) == row_count
            assert (
                len(dask.dataframe.read_parquet(directory).compute())
                == len(pl.read_parquet(directory))
                == row_count
            )
            query = f"select count(*) from '{directory}/**/*.parquet'"
            assert duckdb.sql(query).fetchall() == [(row_count,)]
