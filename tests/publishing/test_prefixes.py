"""On an object store, a run writes only inside its output's prefix, and readers ignore that."""

import json
import shutil
import tarfile
from pathlib import Path

import dask.dataframe
import duckdb
import fsspec
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from nbdask.filesystem.files import write_bytes
from nbdask.outputs.predictions import PREDICTIONS_OUTPUT
from nbdask.publishing.output_directory import OutputDirectory
from nbdask.publishing.staging import open_staging_area
from tests.support.rejected_rows import read_rejected_rows
from tests.support.running import assert_exit_code, read_directory_tree, run_and_parse_json
from tests.support.sample_tables import CLEAN, ROWS

RELEASED_OUTPUTS = Path(__file__).parents[1] / "fixtures/outputs-0.2.0"
BAD_ROW = "a private note"


@pytest.fixture
def memory_bucket(tmp_path):
    return f"memory://{tmp_path.name}"


def download_objects(url, directory):
    """Copy the objects below `url`, under their keys, so that all five readers can open them."""
    shutil.rmtree(directory, ignore_errors=True)
    for name, content in read_directory_tree(url).items():
        path = Path(f"{directory}{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return directory


def count_rows_by_reader(directory, polars_pattern=""):
    return [
        len(pd.read_parquet(directory)),
        len(pq.read_table(directory)),
        len(dask.dataframe.read_parquet(directory).compute()),
        len(duckdb.sql(f"from '{directory}/**/*.parquet'").fetchall()),
        len(pl.read_parquet(f"{directory}{polars_pattern}")),
    ]


def test_no_version_of_any_key_lies_outside_the_outputs(cli, bucket):
    fs = fsspec.filesystem("s3")
    name = bucket.removeprefix("s3://")
    fs.call_s3("put_bucket_versioning", Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    with tarfile.open(archive := cli.folder / "t.tar", "w") as tar:
        tar.add(cli.write("t.tsv", f"{CLEAN}{BAD_ROW}\n"), "t.tsv")
    options = (archive, "--model", f"{bucket}/model", "--max-rejected", 1, "--force")
    filter_outputs = ("--out", f"{bucket}/team/kept", "--dropped", f"{bucket}/rest")
    run_and_parse_json("fit", *options)
    run_and_parse_json("fit", *options)
    run_and_parse_json("predict", *options, "--out", f"{bucket}/scores/dt=1")
    run_and_parse_json("filter", *options, *filter_outputs, "--class", "ham")

    outputs = ("model", "scores/dt=1", "team/kept")
    listing = fs.call_s3("list_object_versions", Bucket=name)
    prefixes = tuple(f"{output}/" for output in (*outputs, "rest"))
    keys = [version["Key"] for version in listing["Versions"] + listing["DeleteMarkers"]]
    assert not [key for key in keys if not key.startswith(prefixes)]
    assert not [key for key in read_directory_tree(bucket) if "/.nbdask/" in key]
    for output in outputs:
        (row,) = read_rejected_rows(bucket, output)
        assert BAD_ROW in row.values()


@pytest.mark.parametrize("partition", ["", "/dt=1"])
def test_predictions_with_rejected_rows_open_in_every_reader(cli, memory_bucket, partition):
    cli.fit(cli.write("t.tsv", CLEAN))
    output = f"{memory_bucket}/out{partition}"
    options = ("--model", cli.model, "--out", output, "--max-rejected", 1, "--probabilities")
    bad_path = cli.write("bad.tsv", f"{CLEAN}{BAD_ROW}\n")
    summary = run_and_parse_json("predict", bad_path, *options)
    assert summary["rejected_file"] == f"{output}/.nbdask-rejected.parquet"
    assert run_and_parse_json("predict", bad_path, *options)["skipped"]
    assert count_rows_by_reader(download_objects(f"{memory_bucket}/out", cli.out)) == [40] * 5

    with open_staging_area(OutputDirectory.from_url(output, PREDICTIONS_OUTPUT)) as staging:
        write_bytes(f"{staging.url}/part-00000.parquet", pd.DataFrame({"a": [1]}).to_parquet())
        download_objects(f"{memory_bucket}/out", cli.out)
    assert count_rows_by_reader(cli.out, "/**/*.parquet") == [40] * 5

    run_and_parse_json("predict", cli.folder / "t.tsv", *options)
    assert not [name for name in read_directory_tree(memory_bucket) if ".nbdask" in name]


def test_filtered_parquet_opens_in_every_reader(cli, memory_bucket):
    table = pd.DataFrame(ROWS, columns=["label", "text"])
    cli.fit(path := cli.write("t.parquet", table.to_parquet()))
    output = f"{memory_bucket}/out"
    command = ("filter", path, "--model", cli.model, "--out", output, "--class", "ham")
    kept_count = run_and_parse_json(*command)["kept"]
    assert run_and_parse_json(*command)["skipped"]
    assert run_and_parse_json("inspect", output)["kept"] == kept_count > 0
    assert count_rows_by_reader(download_objects(output, cli.out)) == [kept_count] * 5


def test_filtered_output_of_0_2_0_is_inspected_replaced_and_cleaned_up(cli, memory_bucket):
    for name, content in read_directory_tree(RELEASED_OUTPUTS).items():
        if "filtered" in name:
            write_bytes(memory_bucket + name, content)
    write_bytes(f"{memory_bucket}/filtered.rejected.jsonl", b'{"rejected_by": "nbdask"}\n')
    write_bytes(f"{memory_bucket}/.filtered.nbdask/parts-1/new/part-00000.csv", b"a,b\n")
    output = f"{memory_bucket}/filtered"
    assert run_and_parse_json("inspect", output)["kept"] > 0
    cli.fit(path := cli.write("t.tsv", CLEAN))
    run_and_parse_json("filter", path, "--model", cli.model, "--out", output, "--class", "ham")
    assert {name.split("/")[1] for name in read_directory_tree(memory_bucket)} == {"filtered"}


def test_an_update_recovers_a_swap_and_the_rejected_rows_of_0_2_0(cli, memory_bucket):
    cli.fit(cli.write("t.tsv", CLEAN))
    for name, content in read_directory_tree(cli.model).items():
        write_bytes(f"{memory_bucket}/.models.v=1.nbdask/old{name}", content)
    write_bytes(f"{memory_bucket}/.models.v=1.nbdask/swapping", b"")
    earlier_row = {"rejected_by": "nbdask", "file": "t.tsv"}
    write_bytes(
        f"{memory_bucket}/models.v=1.rejected.jsonl", b"%s\n" % json.dumps(earlier_row).encode()
    )
    new_path = cli.write("u.tsv", f"ham\tmore\nham\tagain\n{BAD_ROW}\n")
    options = ("--model", f"{memory_bucket}/models/v=1", "--max-rejected", 1)
    assert run_and_parse_json("update", new_path, *options)["documents"] == 42
    assert read_rejected_rows(memory_bucket, "models/v=1")[:-1] == [earlier_row]
    assert all(name.startswith("/models/v=1/") for name in read_directory_tree(memory_bucket))


def test_a_running_0_2_0_keeps_its_lock(cli, memory_bucket):
    write_bytes(f"{memory_bucket}/.model.nbdask/lock-000000000", b"a running job")
    path = cli.write("t.tsv", CLEAN)
    assert "lock" in assert_exit_code(75, "fit", path, "--model", f"{memory_bucket}/model")


@pytest.mark.parametrize(("chain", "protocol"), [("", "hdfs"), ("simplecache::", "memory")])
def test_a_file_system_without_atomic_create_is_refused(
    cli, memory_bucket, monkeypatch, chain, protocol
):
    monkeypatch.setattr(MemoryFileSystem, "protocol", protocol)
    path = cli.write("t.tsv", CLEAN)
    assert "atomic create" in assert_exit_code(
        2, "fit", path, "--model", f"{chain}{memory_bucket}/model"
    )


def test_a_swap_does_not_rely_on_an_asynchronous_copy(cli, memory_bucket, monkeypatch):
    # adlfs returns from `cp_file` when the copy has only started.
    monkeypatch.setattr(MemoryFileSystem, "protocol", ("abfs",))
    monkeypatch.setattr(MemoryFileSystem, "cp_file", lambda *_: None)
    path = cli.write("t.tsv", CLEAN)
    run_and_parse_json("fit", path, "--model", f"{memory_bucket}/model")
    assert run_and_parse_json("inspect", f"{memory_bucket}/model")["documents"] == 40
