"""Which files a run reads, and how a model recognises the files that it has counted."""

import bz2
import gzip
import json
import os
import shutil
import zipfile

import dask.bag
import fsspec
import pandas as pd
import pytest

import nbdask
from nbdask.readers.digests import ContentHasher
from tests.support import oracles
from tests.support.oracles import tsv
from tests.support.running import (
    assert_exit_code,
    read_directory_tree,
    read_stored_counts,
    run_and_parse_json,
    start_web_server,
)
from tests.support.sample_tables import CLEAN, ROWS
from tests.support.saved_models import SAVED, edit_manifest


def run_update(cli, *inputs):
    return run_and_parse_json("update", *inputs, "--model", cli.model)


@pytest.mark.parametrize("input_path", ["in", "in/*/*.tsv", "in/**/*.tsv"])
def test_a_directory_that_cannot_be_listed_fails_the_job(cli, monkeypatch, input_path):
    cli.write("in/a/t.tsv", CLEAN)
    denied_directory = cli.write("in/b/t.tsv", CLEAN).parent
    listdir = os.listdir

    def list_unless_denied(path):
        if path == str(denied_directory):
            raise PermissionError(13, "Permission denied")
        return listdir(path)

    monkeypatch.setattr(os, "listdir", list_unless_denied)
    assert f"{denied_directory}: Permission" in assert_exit_code(
        3, "fit", cli.folder / input_path, "--model", cli.model
    )


def test_links_to_a_file_count_once_and_identical_files_count_separately(cli):
    path = cli.write("in/a.tsv", CLEAN)
    (path.parent / "latest.tsv").symlink_to("a.tsv")
    (path.parent / "hard.tsv").hardlink_to(path)
    (path.parent / "loop").symlink_to(".")
    assert cli.fit(path.parent, path, f"{path.parent}/../in/*.tsv")["documents"] == 40
    assert len(cli.predict(path.parent)["id"]) == 40
    duplicates = [cli.write(f"in/{name}.tsv", tsv(ROWS[:5])) for name in "bc"]
    assert run_update(cli, path.parent)["added"] == 10
    assert run_update(cli, shutil.copy(duplicates[0], cli.folder / "copy.tsv"))["skipped"]


def test_identical_partitions_are_all_counted(cli):
    cli.fit(cli.write("t.tsv", CLEAN))
    bag = dask.bag.from_sequence([("spam", "free prize")] * 12, npartitions=4)
    assert nbdask.update(bag, model=cli.model).added == 12


@pytest.mark.parametrize("fit_name", ["1.tsv", "1.tsv.gz"])
@pytest.mark.parametrize("update_name", ["1.tsv", "1.tsv.gz", "renamed.tsv", "renamed.tsv.bz2"])
@pytest.mark.parametrize("row_count", [20, 40])
def test_a_renamed_or_recompressed_file_adds_only_its_new_rows(
    cli, fit_name, update_name, row_count
):
    def write_compressed(name, rows):
        compress = {"gz": gzip.compress, "bz2": bz2.compress}.get(name.rpartition(".")[2], bytes)
        return cli.write(f"in/{name}", compress(tsv(rows).encode()))

    path = write_compressed(fit_name, ROWS[:20])
    cli.fit(path)
    path.unlink()
    assert (
        run_update(cli, write_compressed(update_name, ROWS[:row_count]))["added"] == row_count - 20
    )
    assert read_stored_counts(cli.model) == oracles.counts(ROWS[:row_count])
    assert run_update(cli, cli.folder / "in")["skipped"]


@pytest.mark.parametrize(
    "new_content", [CLEAN.rstrip() + "er\nham\tmore\n", tsv(ROWS[:30]), tsv(ROWS[::-1])]
)
def test_any_other_change_to_a_counted_path_is_refused(cli, new_content):
    counts = cli.counts(cli.write("t.tsv", CLEAN.rstrip()))
    assert "changed" in assert_exit_code(
        3, "update", cli.write("t.tsv", new_content), "--model", cli.model
    )
    assert read_stored_counts(cli.model) == counts


def test_a_format_1_model_recognises_compressed_and_grown_files(cli):
    fixture_directory = next(
        path for path in SAVED if path.parts[-2:] == ("format-1", "multinomial")
    )
    shutil.copytree(fixture_directory / "model", cli.model)
    table = (fixture_directory.parent / "table.csv").read_bytes()
    assert run_update(cli, cli.write("t.csv.gz", gzip.compress(table)))["skipped"]
    grown = run_update(cli, cli.write("t.csv", table + table.splitlines(keepends=True)[1]))
    assert (grown["added"], grown["documents"]) == (1, 13)


def test_a_replaced_file_is_detected_despite_equal_size_and_mtime(cli):
    cli.fit(cli.write("t.tsv", CLEAN))
    command = ("predict", cli.folder / "new.tsv", "--model", cli.model, "--out", cli.out)
    for name in ("old", "new"):
        path = cli.write("next.tsv", f"id\ttext\n{name}\twin cash\n")
        os.utime(path, (0, 0))
        path.replace(cli.folder / "new.tsv")
        run_and_parse_json(*command)
        assert cli.rows()["id"] == [name]


def test_generated_files_are_read_only_if_named(cli):
    directory = cli.write("data/t.tsv", CLEAN + "a bad row\n").parent
    options = ("--model", directory / "model", "--max-rejected", 1)
    assert [run_and_parse_json("fit", directory, *options)["skipped"] for _ in range(2)] == [
        False,
        True,
    ]
    for day in (1, 2):
        outputs = ("--out", directory / f"scored/dt={day}", "--report", directory / f"{day}.html")
        assert (
            run_and_parse_json("predict", directory, *options, *outputs, "--keep", "text")[
                "documents"
            ]
            == 40
        )
    assert len(cli.predict(directory / "scored", *options[:2])["id"]) == 80
    report_in_model = ("--out", cli.out, "--report", directory / "model/r.html")
    assert "--report" in assert_exit_code(2, "predict", directory, *options, *report_in_model)


def test_urls_that_differ_in_their_query_are_different_files(cli):
    content_by_path = {"/t.tsv?SECRET1": tsv(ROWS[:10]), "/t.tsv?SECRET2": tsv(ROWS[10:])}
    with start_web_server(lambda path: (200, content_by_path[path].encode())) as base_url:
        command = ("fit", *(base_url + path for path in content_by_path), "--model", cli.model)
        # The server sends no Last-Modified or ETag, so the run cannot be skipped.
        assert [run_and_parse_json(*command)["skipped"] for _ in range(2)] == [False, False]
    assert read_stored_counts(cli.model) == oracles.counts(ROWS)
    assert not any(b"SECRET" in data for data in read_directory_tree(cli.model).values())


def test_members_of_two_archives_are_different_files(cli):
    for name, rows in (("a", ROWS[:10]), ("b", ROWS[10:])):
        with zipfile.ZipFile(cli.folder / f"{name}.zip", "w") as archive:
            archive.writestr("t.tsv", tsv(rows))
    members = [f"zip://t.tsv::{cli.folder}/{name}.zip" for name in "ab"]
    assert cli.counts(*members) == oracles.counts(ROWS)


def test_rows_above_a_header_are_refused_and_titles_are_counted(cli):
    sorted_file = cli.write("sorted.tsv", tsv(ROWS[:2], "") + tsv(ROWS[2:]))
    assert "line 1: this looks like a row" in cli.fit_fails(3, sorted_file)
    assert cli.fit(cli.write("t.tsv", "Export of 4 May\n" + CLEAN))["skipped_lines"] == 1


def test_a_null_in_a_list_of_labels_loses_no_row(cli):
    frame = pd.DataFrame({"label": [["a", None], ["b"]], "text": ["red", "blue"]})
    lines = frame.to_json(orient="records", lines=True)
    paths = cli.write("t.parquet", frame.to_parquet()), cli.write("t.jsonl", lines)
    for data in (frame, *paths):
        assert nbdask.fit(data, label_separator=",").class_documents == [1, 1]


def test_identical_files_grow_independently(cli):
    for name in "abc":
        cli.write(f"in/{name}.tsv", tsv(ROWS[:10]))
    cli.fit(cli.folder / "in")
    for name, new_rows in (("a", ROWS[10:12]), ("b", ROWS[10:12]), ("c", ROWS[20:23])):
        cli.write(f"in/{name}.tsv", tsv(ROWS[:10] + new_rows))
    assert run_update(cli, cli.folder / "in")["added"] == 7
    assert run_update(cli, cli.folder / "in")["skipped"]


def test_a_change_is_detected_at_the_new_path_of_a_moved_file(cli):
    cli.fit(path := cli.write("a.tsv", CLEAN))
    assert run_update(cli, path.rename(cli.folder / "b.tsv"))["skipped"]
    new_content = cli.write("b.tsv", CLEAN.replace("win", "won"))
    assert "has changed" in assert_exit_code(3, "update", new_content, "--model", cli.model)


def test_format_1_needs_no_sizes_and_a_header_only_file_is_not_a_prefix(cli):
    fixture_directory = next(
        path for path in SAVED if path.parts[-2:] == ("format-1", "multinomial")
    )
    shutil.copytree(fixture_directory / "model", cli.model)
    manifest = json.loads((cli.model / "model.json").read_text())
    header_only_record = {
        "name": "empty.tsv",
        "digest": ContentHasher().update(tsv([]).encode()).get_digest().digest,
    }
    edit_manifest(
        cli,
        run=manifest["run"] | {"inputs": []},
        counted=[*manifest["counted"], header_only_record],
    )
    table = (fixture_directory.parent / "table.csv").read_bytes()
    grown = cli.write("t.csv", table + table.splitlines(keepends=True)[1])
    assert run_update(cli, grown)["added"] == 1
    for start in (0, 10):
        assert (
            run_update(cli, cli.write(f"{start}.tsv", tsv(ROWS[start : start + 10])))["added"] == 10
        )


def test_identical_files_in_different_label_partitions_are_all_counted(cli):
    part = pd.DataFrame({"text": ["red", "blue"]}).to_parquet()
    for label in "ab":
        cli.write(f"in/label={label}/p.parquet", part)
    cli.fit(cli.folder / "in")
    cli.write("in/label=c/p.parquet", part)
    assert run_update(cli, cli.folder / "in")["class_documents"] == [2, 2, 2]


def test_on_s3_a_doubled_slash_hides_no_file_and_another_scheme_adds_none(cli, bucket):
    fs = fsspec.url_to_fs(bucket)[0]
    fs.pipe_file(f"{bucket}/in/x.tsv", tsv(ROWS[:10]).encode())
    fs.pipe_file(f"{bucket}/in/sub//y.tsv", tsv(ROWS[10:]).encode())
    s3a_url = f"{bucket}/in/x.tsv".replace("s3://", "s3a://")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(fsspec.config.conf, "s3a", fsspec.config.conf["s3"])
        assert cli.counts(f"{bucket}/in", s3a_url) == oracles.counts(ROWS)
