"""An update equals a refit, or fails, when input files are moved, deleted or duplicated."""

import gzip
import shutil

import fsspec
import openpyxl
import pandas as pd
import pytest

from tests.support.oracles import tsv
from tests.support.running import assert_exit_code, read_stored_counts, run_and_parse_json

FOLDERS_FORMAT = ("--format", "folders")


def make_rows(start, stop):
    return [(("ham", "spam")[index % 2], f"word{index} and") for index in range(start, stop)]


def make_parquet(start, stop):
    return pd.DataFrame(make_rows(start, stop), columns=["label", "text"]).to_parquet()


def run_update(cli, *arguments):
    return run_and_parse_json("update", *arguments, "--model", cli.model)


def assert_equals_refit(cli, *arguments):
    assert read_stored_counts(cli.model) == cli.counts(*arguments)


@pytest.mark.parametrize("new_directory", ["dt=1", "dt=all"])
def test_a_compaction_stops_the_update_until_the_old_files_are_removed(cli, root, new_directory):
    filesystem = fsspec.url_to_fs(root, **({} if "://" in root else {"auto_mkdir": True}))[0]
    old_parts = {"dt=1/a.parquet": make_parquet(0, 4), "dt=1/b.parquet": make_parquet(4, 8)}
    for name, data in (old_parts | {"dt=2/c.parquet": make_parquet(8, 12)}).items():
        filesystem.pipe_file(f"{root}/t/{name}", data)
    cli.fit(f"{root}/t")
    for name, data in old_parts.items():
        cli.write(f"backup/{name}", data)
        filesystem.rm_file(f"{root}/t/{name}")
    filesystem.pipe_file(f"{root}/t/{new_directory}/d.parquet", make_parquet(0, 8))
    for inputs in (["t"], ["t/*/*.parquet"], [f"t/{new_directory}", "t/dt=2"]):
        message = assert_exit_code(
            3, "update", *(f"{root}/{path}" for path in inputs), "--model", cli.model
        )
        assert all(text in message for text in ("dt=1/a.parquet", "--remove", "--force"))
    run_update(cli, f"{root}/t", "--remove", cli.folder / "backup")
    assert_equals_refit(cli, f"{root}/t")


def test_files_can_be_archived_out_of_an_inbox(cli):
    inbox = cli.folder / "inbox"
    cli.fit(cli.write("inbox/1.tsv", tsv(make_rows(0, 4))).parent)
    (inbox / "1.tsv").unlink()
    cli.write("inbox/2.tsv", tsv(make_rows(4, 8)))
    assert "vanished" in assert_exit_code(3, "update", inbox, "--model", cli.model)
    assert run_update(cli, inbox, "--force")["added"] == 4
    cli.write("inbox/3.tsv", tsv(make_rows(8, 12)))
    assert run_update(cli, inbox)["added"] == 4
    (inbox / "2.tsv").unlink()
    assert run_update(cli, cli.write("inbox/4.tsv", tsv(make_rows(12, 16))))["documents"] == 16


def test_a_moved_file_has_not_vanished_until_it_leaves_its_new_path(cli):
    path = cli.write("in/1.tsv", tsv(make_rows(0, 4)))
    cli.fit(path.parent)
    moved = cli.write("other/1.tsv.gz", gzip.compress(path.read_bytes()))
    path.unlink()
    cli.write("in/2.tsv", tsv(make_rows(4, 8)))
    assert run_update(cli, path.parent, moved.parent)["added"] == 4
    cli.write("in/3.tsv", tsv(make_rows(8, 12)))
    assert run_update(cli, path.parent)["added"] == 4
    moved.unlink()
    cli.write("other/all.tsv", tsv(make_rows(0, 4)[::-1]))
    assert "1.tsv.gz" in assert_exit_code(3, "update", moved.parent, "--model", cli.model)


@pytest.mark.parametrize("gives_directory", [False, True])
@pytest.mark.parametrize("is_removed", [False, True])
def test_a_file_that_starts_like_an_existing_file_is_new(cli, gives_directory, is_removed):
    cli.write("in/0.tsv", tsv(make_rows(10, 14)))
    short_file = cli.write("in/1.tsv", tsv(make_rows(0, 1)))
    cli.fit(short_file.parent)
    if is_removed:
        run_update(cli, "--remove", short_file)
    path = cli.write("in/2.tsv", tsv(make_rows(0, 3)))
    summary = run_update(cli, path.parent if gives_directory else path)
    assert (summary["added"], summary["skipped_files"]) == (3, is_removed and gives_directory)


@pytest.mark.parametrize("input_path", ["logs", "logs/app.1.tsv"])
def test_a_rotated_log_adds_only_its_new_rows(cli, input_path):
    cli.fit(cli.write("logs/app.tsv", tsv(make_rows(0, 4))))
    cli.write("logs/app.1.tsv", tsv(make_rows(0, 6)))
    cli.write("logs/app.tsv", tsv(make_rows(6, 8)))
    run_update(cli, cli.folder / input_path)
    assert_equals_refit(cli, cli.folder / input_path)


@pytest.fixture
def documents(cli):
    for index, (label, text) in enumerate(make_rows(0, 6)):
        cli.write(f"docs/{label}/{index}.txt", text)
    cli.write("docs/ham/empty.txt", "")
    return cli.folder / "docs"


@pytest.mark.parametrize("classifier", ["multinomial", "knn"])
@pytest.mark.parametrize("is_removed", [False, True])
def test_a_relabelled_document_moves_to_its_new_class(cli, documents, classifier, is_removed):
    options = (*FOLDERS_FORMAT, "--classifier", classifier)
    cli.fit(documents, *options)
    if is_removed:
        run_update(cli, "--remove", documents / "ham/0.txt")
    (documents / "ham/0.txt").rename(documents / "spam/moved.txt")
    (documents / "ham/2.txt").rename(documents / "ham/renamed.txt")
    assert [run_update(cli, documents, *FOLDERS_FORMAT)["added"] for _ in range(2)] == [1, 0]
    (documents / "ham/renamed.txt").rename(documents / "spam/2.txt")
    assert run_update(cli, documents, *FOLDERS_FORMAT)["removed"] == 1
    assert_equals_refit(cli, documents, *options)


def test_equal_documents_each_count_and_a_removed_one_stays_out(cli, documents):
    cli.fit(documents, *FOLDERS_FORMAT)
    duplicate = cli.write("docs/ham/twin.txt", (documents / "ham/0.txt").read_text())
    shutil.copy(duplicate, documents / "spam")
    cli.write("docs/ham/also-empty.txt", "")
    assert run_update(cli, documents, *FOLDERS_FORMAT)["added"] == 3
    run_update(cli, "--remove", duplicate)
    summary = run_update(cli, documents, *FOLDERS_FORMAT)
    assert (summary["added"], summary["skipped_files"]) == (0, 1)
    duplicate.unlink()
    assert_equals_refit(cli, documents, *FOLDERS_FORMAT)


def test_a_relabelled_document_moves_in_a_new_version_of_an_archive(cli, documents):
    cli.fit(shutil.make_archive(cli.folder / "v1", "zip", documents), *FOLDERS_FORMAT)
    (documents / "ham/0.txt").rename(documents / "spam/0.txt")
    archive = shutil.make_archive(cli.folder / "v2", "zip", documents)
    run_update(cli, archive, *FOLDERS_FORMAT)
    assert_equals_refit(cli, archive, *FOLDERS_FORMAT)


def test_a_removed_file_is_new_under_another_label_partition(cli):
    for index, label in enumerate("aab"):
        part = pd.DataFrame({"text": [f"word{index}"]}).to_parquet()
        cli.write(f"t/label={label}/{index}.parquet", part)
    table = cli.folder / "t"
    cli.fit(table)
    run_update(cli, "--remove", table / "label=a/0.parquet")
    (table / "label=a/0.parquet").rename(table / "label=b/0.parquet")
    run_update(cli, table)
    assert_equals_refit(cli, table)


@pytest.mark.parametrize("has_untouched_file", [False, True])
def test_a_shell_expansion_of_a_compacted_directory_stops_the_update(cli, has_untouched_file):
    old_paths = [
        cli.write(f"t/{start}.parquet", make_parquet(start, start + 4)) for start in (0, 4)
    ]
    directory = old_paths[0].parent
    if has_untouched_file:
        cli.write("t/other.parquet", make_parquet(8, 12))
    cli.fit(directory)
    for path in old_paths:
        path.unlink()
    cli.write("t/compacted.parquet", make_parquet(0, 8))
    assert "vanished" in assert_exit_code(
        3, "update", *directory.glob("*.parquet"), "--model", cli.model
    )


def test_a_grown_and_renamed_workbook_of_the_release_is_not_counted_twice(cli):
    def write_workbook(name, extra_rows):
        workbook = openpyxl.Workbook()
        for row in [("label", "text"), ("a", "one"), (None, "two"), ("b", "three"), *extra_rows]:
            workbook.active.append(row)
        workbook.active.merge_cells("A2:A3")
        workbook.save(cli.folder / name)
        return cli.folder / name

    # A model that counted this file stores the digest that 0.2.0 stored for the first workbook.
    legacy_copy = cli.write("copy.csv", "label,text\r\na,one\r\n,two\r\nb,three\r\n")
    cli.fit(legacy_copy)
    legacy_copy.unlink()
    original = write_workbook("old.xlsx", [])
    grown = write_workbook("new.xlsx", [("b", "four")])
    assert run_update(cli, original)["added"] == 0
    assert "--remove" in assert_exit_code(3, "update", grown, "--model", cli.model)
    run_update(cli, grown, "--remove", original)
    assert run_update(cli, grown)["added"] == 0
    assert_equals_refit(cli, grown)


def test_a_dated_file_is_new_although_earlier_days_were_deleted(cli):
    first_day = cli.write("days/2027-01-01.parquet", make_parquet(0, 4))
    cli.fit(first_day)
    first_day.unlink()
    cli.write("days/2027-01-02.parquet", make_parquet(4, 8))
    pattern = cli.folder / "days/{date}.parquet"
    assert run_update(cli, pattern, "--date", "2027-01-02")["documents"] == 8
