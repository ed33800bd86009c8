"""Every file under an input is read, counted as skipped, or refused."""

import shutil

import fsspec
import pytest

from tests.support.running import assert_exit_code, run_and_parse_json

ROWS = "label\ttext\nham\tsee you\nspam\tfree prize\n"
FOLDERS_FORMAT = ("--format", "folders")


@pytest.fixture(params=["disk", "s3", "zip", "tar"])
def store_files(request, cli):
    """Return a function that stores {relative path: text} and returns the input's URL."""

    def write_files(files):
        if request.param == "s3":
            bucket = request.getfixturevalue("bucket")
            contents = {f"{bucket}/in/{name}": text.encode() for name, text in files.items()}
            fsspec.url_to_fs(bucket)[0].pipe(contents)
            return f"{bucket}/in"
        for name, text in files.items():
            cli.write(f"in/{name}", text)
        if request.param == "disk":
            return cli.folder / "in"
        return shutil.make_archive(cli.folder / "packed", request.param, cli.folder / "in")

    return write_files


def test_skipped_tables_are_counted_and_markers_are_not(cli, store_files):
    data = dict.fromkeys(["a.tsv", "_day=1/b.tsv"], ROWS)
    skipped = dict.fromkeys(["_c.tsv", ".d.tsv", "_old/e.tsv", "README.md"], ROWS) | {"f.tsv": ""}
    markers = {"_SUCCESS": "", ".a.tsv.crc": "crc", ".DS_Store": "x", "__MACOSX/._a.tsv": "x"}
    summary = cli.fit(store_files(data | skipped | markers))
    assert (summary["documents"], summary["skipped_files"]) == (2 * len(data), len(skipped))


@pytest.mark.parametrize("name", ["b.tsv._COPYING_", "_temporary/0/b.tsv", "b.tsv.part"])
def test_an_unfinished_write_is_refused(cli, store_files, name):
    assert name.partition("/")[0] in cli.fit_fails(3, store_files({"a.tsv": ROWS, name: ROWS}))


def test_a_shell_expansion_follows_the_same_rules(cli):
    paths = [cli.write(f"in/{name}", ROWS) for name in ("a.tsv", "_SUCCESS", "_b.tsv")]
    assert cli.fit(*paths)["documents"] == 4
    assert cli.fit(cli.folder / "in/_*.tsv")["documents"] == 2
    staging_directory = cli.write("in/_temporary/c.tsv", ROWS).parent
    assert "still running" in cli.fit_fails(3, *paths, staging_directory)


def test_a_second_name_of_a_file_is_counted_as_skipped(cli):
    path = cli.write("in/a.tsv", ROWS)
    (path.parent / "latest.tsv").symlink_to(path)
    summary = cli.fit(path.parent, path)
    assert (summary["documents"], summary["skipped_files"]) == (2, 1)


def test_every_document_is_read_whatever_its_name(cli, store_files):
    names = ["java/1", "java/_2", "java/.3", "java/README", ".net/1", "_other/1", "__x__/1"]
    documents = {name: f"text of {name}" for name in names} | {"java/empty": ""}
    others = {"LICENSE": "above the classes", ".git/HEAD": "ref", "java/.DS_Store": "x"}
    url = store_files(documents | others)
    summary = cli.fit(url, *FOLDERS_FORMAT)
    assert (summary["documents"], summary["skipped_files"]) == (len(documents), 2)
    columns = cli.predict(url, *FOLDERS_FORMAT)
    assert dict(zip(columns["id"], columns["label"], strict=True)) == {
        name: name.partition("/")[0] for name in documents
    }


def test_one_file_linked_into_two_classes_is_two_documents(cli):
    path = cli.write("in/ham/1.txt", "same")
    cli.write("in/spam/2.txt", "cash").with_name("1.txt").symlink_to(path)
    assert cli.fit(cli.folder / "in", *FOLDERS_FORMAT)["class_documents"] == [1, 2]
    assert (
        run_and_parse_json("update", cli.folder / "in", *FOLDERS_FORMAT, "--model", cli.model)[
            "added"
        ]
        == 0
    )


def test_documents_that_would_be_lost_are_refused(cli):
    cli.write("flat/1.txt", "a document")
    cli.write("flat/_done/2.txt", "no class")
    assert "not plain" in cli.fit_fails(3, cli.folder / "flat", *FOLDERS_FORMAT)
    message = "From a@example.com Mon Jan  4 10:00:00 2027\nTo: b\n\n" + "Hello\n" * 20_000
    for name in ("ham", "spam"):
        cli.write(f"mail/{name}/box", message)
    assert cli.fit(cli.folder / "mail", *FOLDERS_FORMAT)["documents"] == 2
    cli.write("mail/ham/box", message * 2)
    assert "mbox" in cli.fit_fails(3, cli.folder / "mail", *FOLDERS_FORMAT)


def test_filtered_records_are_input_except_to_the_run_that_writes_them(cli):
    cli.fit(cli.write("clean/manual.tsv", ROWS))
    directory = cli.folder / "clean"
    options = ("--model", cli.model, "--class", "spam", "--out", directory / "web")
    for _ in range(2):
        summary = run_and_parse_json("filter", directory, *options, "--force")
        assert (summary["documents"], summary["kept"]) == (2, 1)
    assert "lies in" in assert_exit_code(2, "filter", directory / "web", *options)
    for input_path in (directory, f"{directory}/*"):
        assert cli.fit(input_path)["documents"] == 3


def test_one_warning_names_the_first_skipped_files(cli, caplog):
    directory = cli.write("in/a.tsv", ROWS).parent
    paths = [cli.write(f"in/_{index}.tsv", ROWS) for index in range(7)]
    cli.fit(directory)
    (message,) = (message for message in caplog.messages if "Not read" in message)
    assert message.endswith(f"{', '.join(map(str, paths[:5]))} and 2 more.")
