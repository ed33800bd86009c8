"""Tables with a commit log: Delta is read by its snapshot, and the others are refused."""

import gzip
import json
import shutil
import sys
import uuid
from collections import Counter

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from tests.support.running import assert_exit_code, read_stored_counts, run_and_parse_json

LABELS = ("ham", "a b%20/c")


def make_rows(start, stop):
    return pa.Table.from_pylist(
        [
            {"id": index, "day": index % 3, "label": LABELS[index % 2], "text": f"word{index} and"}
            for index in range(start, stop)
        ]
    )


def scan_rows(table, predicate=None):
    """Return the sorted (id, label, text) rows that deltalake's own reader gives."""
    return get_rows(pa.table(DeltaTable(table).scan(predicate=predicate)).to_pydict())


def get_rows(columns):
    return sorted(zip(columns["id"], columns["label"], columns["text"], strict=True))


def predict_rows(cli, *inputs):
    return get_rows(cli.predict(*inputs, "--keep", "text"))


@pytest.fixture
def table(tmp_path):
    """Write a partitioned table with dead files, change data files and a checkpoint."""
    path = tmp_path / "lake" / "t %41#"
    configuration = {"delta.enableChangeDataFeed": "true"}
    write_deltalake(
        path, make_rows(0, 18), partition_by=["day", "label"], configuration=configuration
    )
    DeltaTable(path).delete("id = 0")
    DeltaTable(path).create_checkpoint()
    DeltaTable(path).cleanup_metadata()
    DeltaTable(path).update({"label": "'ham'"}, predicate="id = 1")
    return path


def test_every_path_to_a_delta_table_reads_its_snapshot(cli, table):
    expected = scan_rows(table)
    assert cli.fit(table)["documents"] == len(expected) == 17
    (table / "export.tsv").write_text("id\tlabel\ttext\n0\tham\tnot in the log\n")
    (cli.folder / "link").symlink_to(table / "day=1")
    for inputs in (
        [table],
        [table.parent],
        [f"{table.parent}/**/*.parquet"],
        [f"{table}/*"],
        sorted(table.iterdir()),
        sorted(table.rglob("*.parquet")),
    ):
        assert predict_rows(cli, *inputs) == expected
    for partition in (table / "day=1", f"{table}/day=1/*/*.parquet", cli.folder / "link"):
        assert predict_rows(cli, partition) == scan_rows(table, "day = 1")


def test_a_delta_table_on_s3_is_read_by_a_cluster(cli, table, bucket, cluster):
    filesystem = fsspec.url_to_fs(bucket)[0]
    for path in filter(lambda path: path.is_file(), table.rglob("*")):
        filesystem.pipe_file(f"{bucket}/t/{path.relative_to(table)}", path.read_bytes())
    assert cli.fit(f"{bucket}/t", "--scheduler", cluster.address)["documents"] == 17
    assert predict_rows(cli, bucket) == scan_rows(table)
    assert predict_rows(cli, f"{bucket}/t/day=1") == scan_rows(table, "day = 1")


def test_filter_keeps_the_partition_columns_of_a_delta_table(cli, table):
    cli.fit(table)
    outputs = ("--out", cli.out, "--dropped", cli.folder / "dropped")
    run_and_parse_json("filter", table, "--model", cli.model, "--class", "ham", *outputs)
    written = pa.concat_tables(map(pq.read_table, outputs[1::2]))
    assert get_rows(written.to_pydict()) == scan_rows(table)


def test_update_adds_new_commits_and_refuses_files_that_left_the_snapshot(cli):
    path = cli.folder / "t"
    write_deltalake(path, make_rows(0, 8), partition_by=["label"])
    fit = ("fit", path, "--model", cli.model)
    assert [run_and_parse_json(*fit)["skipped"] for _ in range(2)] == [False, True]
    write_deltalake(path, make_rows(8, 12), mode="append")
    assert run_and_parse_json(*fit)["documents"] == 12
    update = ("update", path, "--model", cli.model)
    # The same rows again give files with the same bytes.
    write_deltalake(path, make_rows(8, 12), mode="append")
    assert [run_and_parse_json(*update)["added"] for _ in range(2)] == [4, 0]

    files_before = set(DeltaTable(path).file_uris())
    DeltaTable(path).delete("id = 0")
    (deleted_file,) = files_before - set(DeltaTable(path).file_uris())
    message = assert_exit_code(3, *update)
    assert "left the snapshot" in message
    assert deleted_file in message
    moved = shutil.copytree(path, cli.folder / "moved")
    assert "left the snapshot" in assert_exit_code(3, "update", moved, "--model", cli.model)
    assert run_and_parse_json(*update, "--remove", deleted_file)["documents"] == 15
    assert read_stored_counts(cli.model) == cli.counts(path)


def test_files_that_predate_a_column_have_nulls_in_it(cli):
    path = cli.folder / "t"
    write_deltalake(path, make_rows(0, 4).drop_columns(["label", "day"]))
    write_deltalake(path, make_rows(4, 10), mode="append", schema_mode="merge")
    assert cli.fit(path)["documents"] == 6
    columns = cli.predict(path, "--keep", "text,day")
    assert get_rows(columns) == scan_rows(path)
    assert Counter(columns["day"]) == Counter(pa.table(DeltaTable(path).scan())["day"].to_pylist())


@pytest.mark.parametrize("feature", ["column mapping", "deletion vectors"])
def test_features_that_change_the_meaning_of_data_files_are_refused(cli, feature):
    path = cli.folder / "t"
    if feature == "column mapping":
        write_deltalake(path, make_rows(0, 8), configuration={"delta.columnMapping.mode": "name"})
    else:
        write_deltalake(
            path, make_rows(0, 8), configuration={"delta.enableDeletionVectors": "true"}
        )
        assert cli.fit(path)["documents"] == 8
        (log,) = (path / "_delta_log").glob("*.json")
        vector = {"storageType": "u", "pathOrInlineDv": "ab^-aqEH.-t@S}K{vb[*k^", "offset": 1}
        vector |= {"sizeInBytes": 34, "cardinality": 1}
        added = f'{{"add":{{"deletionVector":{json.dumps(vector)},'
        log.write_text(log.read_text().replace('{"add":{', added))
    assert feature in cli.fit_fails(3, path)
    if feature == "column mapping":
        write_deltalake(cli.folder / "plain", DeltaTable(path).scan())
        assert cli.fit(cli.folder / "plain")["documents"] == 8


def test_an_incomplete_or_empty_delta_table_is_refused(cli, table):
    archive = shutil.make_archive(cli.folder / "packed", "zip", table)
    assert "Unpack the archive" in cli.fit_fails(3, archive)
    live_file = table.joinpath(DeltaTable(table).file_uris()[0])
    live_file.write_bytes(b"")
    assert "has 0 bytes" in cli.fit_fails(3, table)
    live_file.unlink()
    for input_path in (table, f"{table}/*/*/*.parquet"):
        assert "does not exist" in cli.fit_fails(3, input_path)
    DeltaTable(table).delete()
    assert "current snapshot" in cli.fit_fails(3, table)
    max((table / "_delta_log").glob("*.json")).write_text('{"remove": {')
    assert "Cannot read the log" in cli.fit_fails(3, table)


def test_a_missing_extra_is_named(cli, table, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    assert 'pip install "nbdask[delta]"' in cli.fit_fails(2, table)


@pytest.mark.parametrize(
    ("table_format", "data_file", "log_file"),
    [
        ("Iceberg", "data/0.parquet", f"metadata/00001-{uuid.UUID(int=1)}.metadata.json"),
        ("Hudi", "data/0.parquet", ".hoodie/hoodie.properties"),
        ("Spark streaming", "data/0.parquet", "_spark_metadata/0"),
        ("Paimon", f"bucket-0/data-{uuid.UUID(int=1)}-0.parquet", "snapshot/snapshot-1"),
        ("Hive ACID", "delta_0000001_0000001_0000/bucket_00000", "_orc_acid_version"),
    ],
)
def test_other_commit_logs_are_refused_by_every_path(cli, table_format, data_file, log_file):
    data_path = cli.write(f"lake/t/{data_file}", make_rows(0, 4).to_pandas().to_parquet())
    cli.write(f"lake/t/{log_file}", "{}")
    lake = cli.folder / "lake"
    archive = shutil.make_archive(cli.folder / "packed", "tar", lake)
    glob = f"{lake}/*/{data_path.parent.name}/*"
    for input_path in (lake, lake / "t", data_path.parent, data_path, glob, archive):
        assert table_format in cli.fit_fails(3, input_path)


def test_a_directory_named_metadata_is_no_commit_log(cli):
    rows = b"label\ttext\nham\tlunch\nspam\tcash\n"
    cli.write("in/metadata/a.tsv", rows)
    cli.write("in/base_20270101/a.tsv.gz", gzip.compress(rows))
    assert cli.fit(cli.folder / "in")["documents"] == 4


def test_files_that_databricks_removed_or_never_committed_are_refused(cli):
    rows = "label\ttext\nham\tlunch\nspam\tcash\n"
    old_part, new_part = (f"part-0-tid-{commit}-a.tsv" for commit in (1, 2))
    cli.write("in/_committed_1", json.dumps({"added": [old_part], "removed": []}))
    for name in (old_part, new_part, "_started_1", "_started_2"):
        cli.write(f"in/{name}", "" if name.startswith("_") else rows)
    assert new_part in cli.fit_fails(3, cli.folder / "in")
    cli.write("in/_committed_2", json.dumps({"added": [new_part], "removed": [old_part]}))
    assert old_part in cli.fit_fails(3, cli.folder / "in")
    (cli.folder / "in" / old_part).unlink()
    assert cli.fit(cli.folder / "in")["documents"] == 2


def test_removing_and_adding_a_table_follows_a_delete_and_a_restore(cli, root, tmp_path):
    path = tmp_path / "writer"
    url = f"{root}/table"
    filesystem = fsspec.url_to_fs(root, **({} if "://" in root else {"auto_mkdir": True}))[0]

    def upload_new_files():
        for file in filter(lambda file: file.is_file(), path.rglob("*")):
            if not filesystem.exists(target := f"{url}/{file.relative_to(path)}"):
                filesystem.pipe_file(target, file.read_bytes())

    for start in (0, 6):
        write_deltalake(path, make_rows(start, start + 6), mode="append")
    upload_new_files()
    cli.fit(url)
    for change_table in (lambda table: table.delete("id = 0"), lambda table: table.restore(1)):
        change_table(DeltaTable(path))
        upload_new_files()
        summary = run_and_parse_json("update", url, "--remove", url, "--model", cli.model)
        assert (summary["documents"], summary["skipped_files"]) == (len(scan_rows(path)), 0)
    assert read_stored_counts(cli.model) == cli.counts(path)


def test_filter_writes_the_current_columns_of_an_evolved_table(cli, tmp_path):
    path = tmp_path / "table"
    old_rows = make_rows(0, 4).append_column("meta", pa.array([{"a": 1}] * 4))
    new_rows = make_rows(4, 8).append_column("meta", pa.array([{"a": 2, "b": "x"}] * 4))
    new_rows = new_rows.append_column("score", pa.array([0.5] * 4))
    for rows in (old_rows, new_rows):
        write_deltalake(path, rows, mode="append", schema_mode="merge")
    cli.fit(path)
    run_and_parse_json("filter", path, "--model", cli.model, "--class", "ham", "--out", cli.out)
    actual = [row for part in cli.out.glob("*.parquet") for row in pq.read_table(part).to_pylist()]
    expected = pa.table(DeltaTable(path).scan(predicate="label = 'ham'")).to_pylist()
    assert sorted(actual, key=lambda row: row["id"]) == sorted(expected, key=lambda row: row["id"])
