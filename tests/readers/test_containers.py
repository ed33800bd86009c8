"""The same rows in each format and container give the clean file's model and predictions."""

import random

import duckdb
import polars
import pyarrow as pa
import pytest

import nbdask
from nbdask.readers.containers import archives
from nbdask.readers.label_cells import join_labels
from nbdask.readers.text.fasttext import split_labels_from_texts
from tests.support import oracles
from tests.support.running import read_stored_counts, run_and_parse_json
from tests.support.sample_containers import FASTTEXT, FILES, FRAME, tarred, zipped
from tests.support.sample_tables import ROWS

DOCUMENTS = {f"all/{label}/{index}.txt": text for index, (label, text) in enumerate(ROWS)}


@pytest.mark.parametrize("name", FILES)
def test_each_container_gives_the_clean_result_and_is_skipped_on_a_rerun(cli, name):
    path = cli.write(f"in/{name}", FILES[name])
    assert cli.counts(path, "--block-size", 300) == oracles.counts(ROWS)
    assert cli.predict(path)["label"] == list(FRAME.label)
    assert run_and_parse_json("predict", path, "--model", cli.model, "--out", cli.out)["skipped"]
    assert run_and_parse_json("update", path, "--model", cli.model)["skipped"]

    output_directory = cli.folder / "kept"
    options = ("--model", cli.model, "--out", output_directory, "--class", "spam")
    assert run_and_parse_json("filter", path, *options)["kept"] == sum(FRAME.label == "spam")
    assert set(cli.predict(output_directory)["label"]) == {"spam"}
    visible_names = {entry.name for entry in cli.folder.iterdir() if entry.name[0] != "."}
    assert visible_names == {"in", "model", "out", "kept"}


@pytest.mark.parametrize("name", ["t.tsv.xz", "t.zip", "t.tgz", "t.xlsx", "records.json"])
def test_truncated_file_is_rejected(cli, name):
    assert "whole copy" in cli.fit_fails(3, cli.write(name, FILES[name][:-6]))


@pytest.mark.parametrize(("name", "build_archive"), [("t.zip", zipped), ("t.tar.gz", tarred)])
def test_archive_above_the_size_limit_is_rejected(cli, monkeypatch, name, build_archive):
    monkeypatch.setattr(archives, "_MIN_SIZE_LIMIT", 1000)
    assert "past the limit" in cli.fit_fails(
        3, cli.write(name, build_archive({"a.tsv": "a" * 10**6}))
    )


def test_class_directories_are_read_from_disk_and_from_an_archive(cli):
    files = DOCUMENTS | {"README": "about the data"}
    for name, text in files.items():
        cli.write(f"in/{name}", text)
    for path in (cli.write("t.tar.gz", tarred(files)), cli.folder / "in"):
        assert cli.counts(path, "--format", "folders") == oracles.counts(ROWS)
        rows = cli.predict(path, "--format", "folders")
        assert {f"all/{name}" for name in rows["id"]} == DOCUMENTS.keys()
        assert rows["label"] == [name.split("/")[0] for name in rows["id"]]
    cli.write("in/all/ham/new.txt", "one more")
    update_arguments = ("update", cli.folder / "in", "--format", "folders", "--model", cli.model)
    assert run_and_parse_json(*update_arguments)["added"] == 1
    cli.write("in/all/_other/1.txt", "a class whose name starts with an underscore")
    assert "_other" in cli.fit(cli.folder / "in", "--format", "folders")["classes"]
    cli.write("in/test/ham/1.txt", "another level")
    assert "not plain" in cli.fit_fails(3, cli.folder / "in", "--format", "folders")


@pytest.mark.parametrize("block_size", [100, 10**6])
def test_lines_format_pairs_texts_with_a_label_file(cli, block_size):
    text_path = cli.write("t.txt", "\n".join(FRAME.text) + "\n\n")
    labels = "\r\n".join(FRAME.label)
    label_path = cli.write("l.txt", labels)
    options = (text_path, "--format", "lines", "--block-size", block_size, "--labels")
    assert cli.counts(*options, label_path) == oracles.counts(ROWS)
    assert cli.predict(*options, label_path)["label"] == [*FRAME.label, None]
    assert "more lines" in cli.fit_fails(3, *options, cli.write("l.txt", labels + "\nham\nham"))
    assert "fewer lines" in cli.fit_fails(3, *options, cli.write("l.txt", labels[:50]))


def test_several_labels_on_the_last_line_make_fasttext_multi_label(cli):
    cli.fit(path := cli.write("t.txt", FASTTEXT * 50 + "__label__ham so late __label__new"))
    assert cli.predict(path)["label"][-2:] == [[ROWS[-1][0]], ["ham", "new"]]


@pytest.mark.parametrize("seed", range(30))
def test_fasttext_line_splitting_matches_str_split(seed):
    generator = random.Random(seed)
    fragments = ["__label__a", "__label__é", "x__label__b", "word", " ", " ", " ", "\t"]
    lines = ["".join(generator.choices(fragments, k=seed % 7 + 1)) for _ in range(seed % 3 + 1)]
    label_cells, texts = split_labels_from_texts(pa.array(lines, pa.large_string()))
    for line, labels, text in zip(lines, label_cells.to_pylist(), texts.to_pylist(), strict=True):
        words = line.split()
        assert labels == join_labels([word[9:] for word in words if word.startswith("__label__")])
        assert text.split() == [word for word in words if not word.startswith("__label__")]


def test_polars_and_duckdb_tables_give_the_clean_counts(cli):
    for table in (polars.from_pandas(FRAME), duckdb.from_df(FRAME)):
        nbdask.fit(table, model=cli.model)
        assert read_stored_counts(cli.model) == oracles.counts(ROWS)


def test_two_labels_before_a_tab_are_detected_as_fasttext(cli):
    lines = FASTTEXT.replace(" note", "\tnote").replace("spam", "spam __label__ham")
    assert cli.fit(cli.write("t.txt", lines))["class_documents"] == [13, 27, 13]
