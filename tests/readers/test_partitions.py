"""Hive partition columns, for every table format."""

import csv
import json
import shutil
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nbdask.inference.loading import open_model
from nbdask.readers.planning import Planner, ReaderConfig, map_serially
from nbdask.readers.registry import assign_formats
from nbdask.readers.sources import Files, find_sources
from tests.support import oracles
from tests.support.running import read_stored_counts, run_and_parse_json

TEXTS = {"ham": ["lunch at noon", 'see you, "soon"'], "spam": ["win cash now", "free prize"]}
ROWS = [(label, text) for label, texts in TEXTS.items() for text in texts * 3]
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv.gz": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "parquet": lambda frame, path: frame.to_parquet(path),
}
TABLE = pa.table(
    {
        "id": range(8),
        "text": ["win cash"] * 8,
        "the key": ["a b", "a/b", "a%20b", "é+:=", None, "", "NULL", 'x,"y"'],
    }
)


@pytest.fixture
def fitted_cli(cli):
    """Return a `CliRunner` whose model is fitted on ROWS."""
    cli.fit(cli.write("train.tsv", "".join(f"{label}\t{text}\n" for label, text in ROWS)))
    return cli


def write_partitions(directory, extension):
    for label, texts in TEXTS.items():
        partition = directory / f"label={label}" / "day=a%2Cb"
        partition.mkdir(parents=True)
        frame = pd.DataFrame({"language": "en", "text": texts * 3, "size": 1})
        WRITERS[extension](frame, partition / f"part.{extension}")
    return directory


def filter_spam_rows(fitted_cli, *arguments):
    output_directory = fitted_cli.folder / "kept"
    options = ("--model", fitted_cli.model, "--out", output_directory, "--class", "spam")
    run_and_parse_json("filter", *arguments, *options)
    return sorted(output_directory.glob("part-*"))


@pytest.mark.parametrize("is_archived", [False, True])
@pytest.mark.parametrize("extension", WRITERS)
def test_directories_give_labels_and_kept_columns(cli, extension, is_archived):
    path = write_partitions(cli.folder / "above=1" / "table", extension)
    if is_archived:
        path = shutil.make_archive(cli.folder / "above=1" / "name=1", "zip", path)
    assert cli.counts(path) == oracles.counts(ROWS)
    predictions = cli.predict(path, "--keep", "day")
    assert predictions["label"] == [label for label, _ in ROWS]
    assert set(predictions["day"]) == {"a,b"}


@pytest.mark.parametrize("extension", ["csv", "tsv.gz", "jsonl", "parquet"])
def test_filter_writes_partition_columns(fitted_cli, extension):
    (output_path,) = filter_spam_rows(
        fitted_cli, write_partitions(fitted_cli.folder / "above=1/in", extension)
    )
    query = f"select * from read_{extension.partition('.')[0]}('{output_path}')"
    records = duckdb.sql(query.replace("_tsv", "_csv").replace("_jsonl", "_json")).df()
    constants = {"label": "spam", "day": "a,b", "language": "en", "size": 1}
    assert records.to_dict("records") == [constants | {"text": text} for text in TEXTS["spam"] * 3]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ('text\r\n"win, ""cash"""\r\n', (), {"text": 'win, "cash"'}),
        ("win, cash\n", ("--format", "lines"), {"text": "win, cash"}),
        ("spam,win cash", (), {"label": "spam", "text": "win cash"}),
        ('\ufeffid;text\r\n7;"win\ncash"\r\n', (), {"id": "7", "text": "win\ncash"}),
        ('"text"\t"n"\n"r1"\t"win cash"\t2\n', (), {"": "r1", "text": "win cash", "n": "2"}),
        ("day,text\nown,win cash\n", (), {"day": "own", "text": "win cash"}),
    ],
)
def test_filter_extends_each_delimited_dialect(fitted_cli, content, options, expected):
    separator = next((character for character in ";\t" if character in content), ",")
    fitted_cli.write("in/day=1/part.csv", content)
    (output_path,) = filter_spam_rows(fitted_cli, fitted_cli.folder / "in", *options)
    with output_path.open(newline="", encoding="utf-8-sig") as file:
        assert list(csv.DictReader(file, delimiter=separator)) == [{"day": "1"} | expected]


def test_partitioned_fasttext_is_filtered_to_parquet(fitted_cli):
    fitted_cli.write("in/day=1/part.txt", "__label__spam win cash\n__label__ham lunch\n")
    assert fitted_cli.predict(fitted_cli.folder / "in", "--keep", "day")["day"] == ["1", "1"]
    (output_path,) = filter_spam_rows(fitted_cli, fitted_cli.folder / "in")
    assert pq.read_table(output_path).to_pylist() == [
        {"label": ["spam"], "text": "win cash", "day": "1"}
    ]


@pytest.mark.parametrize("writer", ["pyarrow", "polars", "parquet", "csv"])
def test_escapes_and_nulls_are_decoded(fitted_cli, writer):
    path = fitted_cli.folder / "in"
    if writer == "pyarrow":
        pq.write_to_dataset(TABLE, path, ["the key"])
    elif writer == "polars":
        pl.from_arrow(TABLE).write_parquet(path, partition_by="the key")
    else:
        connection = duckdb.connect().register("source", TABLE)
        connection.sql(f"""copy source to '{path}' (format {writer}, partition_by ("the key"))""")
    predictions = fitted_cli.predict(path, "--keep", "the key")
    values = dict(zip(map(int, predictions["id"]), predictions["the key"], strict=True))
    assert values == dict(enumerate(TABLE["the key"].to_pylist()))


def test_headerless_file_needs_names_if_the_path_gives_the_label(cli):
    for label, texts in TEXTS.items():
        cli.write(f"in/label={label}/part", "".join(f"en\t{text}\n" for text in texts * 3))
    assert "--names" in cli.fit_fails(3, cli.folder / "in")
    assert cli.counts(cli.folder / "in", "--names", "x,text") == oracles.counts(ROWS)


def test_lines_take_their_label_from_the_path(cli):
    for label, texts in TEXTS.items():
        cli.write(f"in/label={label}/part.txt", "\n".join(texts * 3))
    for options in ((), ("--block-size", 20)):
        assert cli.counts(cli.folder / "in", "--format", "lines", *options) == oracles.counts(ROWS)


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet"])
def test_stored_column_takes_precedence(cli, extension):
    directory = cli.folder / "in" / "label=other"
    directory.mkdir(parents=True)
    frame = pd.DataFrame([*ROWS, (None, "unlabelled")], columns=["label", "text"])
    WRITERS[extension](frame, directory / f"part.{extension}")
    assert cli.counts(directory.parent) == oracles.counts(ROWS)


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet"])
def test_partition_columns_take_every_role(cli, extension):
    for index, label in enumerate(["a", "b", "a", "b"]):
        directory = cli.folder / f"in/id={index}/kind={label}{label}/size={index}.5/text={label}x"
        directory.mkdir(parents=True)
        WRITERS[extension](
            pd.DataFrame({"label": [label], "color": ["red"]}), directory / f"part.{extension}"
        )
    role_options = ("--text", "text", "--numeric", "size")
    role_options += ("--categorical", "kind", "--categorical", "color")
    assert cli.fit(cli.folder / "in", *role_options)["features"] == 5
    predictions = cli.predict(cli.folder / "in")
    assert (predictions["id"], predictions["prediction"]) == (list("0123"), list("abab"))


def test_rejected_rows_do_not_shift_partition_values(fitted_cli):
    for day in range(3):
        fitted_cli.write(f"in/day={day}/part.jsonl", json.dumps({"text": f"{day}"}) + "\n{bad\n")
    options = ("--keep", "day", "--keep", "text", "--max-rejected", 3)
    predictions = fitted_cli.predict(fitted_cli.folder / "in", *options)
    assert predictions["day"] == predictions["text"] == ["0", "1", "2"]


def test_equal_files_in_different_partitions_count_separately(cli):
    for label in "ab":
        cli.write(f"in/label={label}/part.csv", "text\nsame words\nmore words\n")
    cli.fit(cli.folder / "in")
    cli.write("in/label=c/part.csv", "text\nsame words\nmore words\n")
    for _ in range(2):
        run_and_parse_json("update", cli.folder / "in", "--model", cli.model)
        assert read_stored_counts(cli.model)[1] == {"a": 2, "b": 2, "c": 2}


def test_commit_log_values_replace_those_of_the_path(fitted_cli):
    for name in "ab":
        pq.write_table(TABLE.slice(0, 1), fitted_cli.write(f"in/day=path/{name}.parquet", b""))
    sources = find_sources([str(fitted_cli.folder / "in")])
    sources = [
        replace(source, partition_values=(("day", value),))
        for source, value in zip(sources, ["a%20b", None], strict=True)
    ]
    files = assign_formats(Files(sources, []), None)
    read_spec = open_model(str(fitted_cli.model)).model.spec.reading
    reader_config = ReaderConfig(read_spec, training=False, numbered=True, keep=("day",))
    (partition,) = files.format.plan(files, reader_config, Planner(map_serially, str)).partitions
    assert next(partition.read_blocks()).passed["day"].to_pylist() == ["a%20b", None]


def test_null_from_a_commit_log_keeps_the_type_of_other_files(fitted_cli):
    tables = [{"text": ["old"]}, {"text": ["new"], "added": [[1]]}]
    for index, table in enumerate(tables):
        pq.write_table(pa.table(table), fitted_cli.write(f"in/{index}.parquet", b""))
    sources = find_sources([str(fitted_cli.folder / "in")])
    sources = [replace(source, partition_values=(("added", None),)) for source in sources]
    files = assign_formats(Files(sources, []), None)
    read_spec = open_model(str(fitted_cli.model)).model.spec.reading
    reader_config = ReaderConfig(read_spec, training=False, numbered=True, keep=("added",))
    (partition,) = files.format.plan(files, reader_config, Planner(map_serially, str)).partitions
    assert next(partition.read_blocks()).passed["added"].to_pylist() == [None, [1]]
    copies = partition.copy_records(np.arange(2), str(fitted_cli.folder / "copy"), False)
    assert [pq.read_table(url).to_pydict() for url in copies] == tables


@pytest.mark.parametrize("extension", WRITERS)
def test_wildcards_include_partition_columns(cli, extension):
    path = write_partitions(cli.folder / "above=1" / "in", extension)
    cli.fit(path, "--categorical", "*")
    read_spec = open_model(str(cli.model)).model.spec.reading
    assert read_spec.categorical == ("language", "size", "day")
    cli.fit(path)
    assert set(cli.predict(path, "--keep", "*")["day"]) == {"a,b"}


def test_label_in_the_path_is_not_inferred_from_another_column(cli):
    for label in "ab":
        cli.write(f"in/label={label}/part.csv", "language,text\n" + "en,hello\nde,hallo\n" * 3)
    assert cli.fit(cli.folder / "in")["classes"] == ["a", "b"]


def test_fasttext_takes_a_category_from_the_path(cli):
    for label in "ab":
        cli.write(f"in/kind={label}/part.txt", f"__label__{label} same\n" * 3)
    assert cli.fit(cli.folder / "in", "--text", "text", "--categorical", "kind")["features"] == 3
