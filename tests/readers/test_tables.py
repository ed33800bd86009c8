"""Common variations of a table file give the same result as the clean file."""

import gzip
import json
import os
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import oracles
from tests.support.oracles import block_sizes, tsv
from tests.support.running import NBDASK, open_cli_runner, read_stored_counts
from tests.support.sample_tables import CLEAN, FORMS, FRAME, JSON, ROWS, written


@pytest.mark.parametrize("name", FORMS)
def test_every_variant_gives_the_result_of_the_clean_file(chunked_cli, name):
    path = chunked_cli.write(name, FORMS[name])
    assert chunked_cli.counts(path) == oracles.counts(ROWS)
    predictions = chunked_cli.predict(path)
    assert predictions["id"] == list(range(40))
    assert predictions["prediction"] == predictions["label"] == [label for label, _ in ROWS]


cell_strategy = st.lists(
    st.sampled_from(["ab", "cd", " ", '"', "\n", "\r\n", "\t", ",", ";"]), max_size=8
).map("".join)


@given(
    st.lists(cell_strategy, min_size=2, max_size=12),
    st.sampled_from(",;\t"),
    block_sizes,
    st.booleans(),
)
def test_any_cell_quoted_by_a_csv_writer_round_trips(texts, separator, block_size, is_compressed):
    rows = [(f"{index:03}", "xy"[index % 2], text, "ab") for index, text in enumerate(texts)]
    content = written([("id", "label", "note", "text"), *rows], separator).encode()
    with open_cli_runner("--block-size", block_size) as cli:
        if is_compressed:
            path = cli.write("t.txt.gz", gzip.compress(content))
        else:
            path = cli.write("t.txt", content)
        cli.fit(path)
        predictions = cli.predict(path, "--keep", "note")
    assert (predictions["id"], predictions["note"]) == ([row[0] for row in rows], texts)


def test_directory_is_read_in_natural_order_without_marker_files(chunked_cli):
    for name, rows in (("part-10", ROWS[30:]), ("part-2", ROWS[:30]), ("part-3", [])):
        chunked_cli.write(f"in [x]/{name}.tsv", tsv(rows))
    for name in ("_SUCCESS", ".part-2.tsv.crc"):
        chunked_cli.write(f"in [x]/{name}", "\0junk")
    chunked_cli.write("in [x]/part-4.tsv", "")
    for pattern in ("in [x]", "in [x]/*"):
        path = chunked_cli.folder / pattern
        assert chunked_cli.counts(path) == oracles.counts(ROWS)
        assert chunked_cli.predict(path)["label"] == [label for label, _ in ROWS]


@pytest.mark.parametrize("name", ["t.tsv", "t.jsonl"])
def test_ids_labels_and_texts_keep_their_source_text(chunked_cli, name):
    rows = [("007", "NA", "null"), ("1e3", "None", "NaN"), ("", "NA", "")]
    content = tsv(rows, "id\tlabel\ttext\n")
    if name == "t.jsonl":
        objects = (json.dumps(dict(zip(("id", "label", "text"), row, strict=True))) for row in rows)
        content = "\n".join(objects).replace('"1e3"', "1e3")
    path = chunked_cli.write(name, content)
    assert chunked_cli.counts(path) == (
        {("null", "NA"): (1, 1), ("nan", "None"): (1, 1)},
        {"NA": 2, "None": 1},
    )
    predictions = chunked_cli.predict(path)
    assert (predictions["id"], predictions["known_features"]) == (["007", "1e3", ""], [1, 1, 0])


def test_case_sensitive_labels_remain_distinct(cli):
    path = cli.write("t.tsv", FORMS["spelling.tsv"])
    assert cli.fit(path, "--case-sensitive")["classes"] == ["Spam", "café", "ham", "spam"]


@pytest.mark.parametrize(
    ("content", "options"),
    [("text\nwin, cash\n\nlunch\n", ()), ('win, cash\n\n"lunch', ("--format", "lines"))],
)
def test_a_blank_line_of_one_column_gets_a_prediction(chunked_cli, content, options):
    chunked_cli.fit(chunked_cli.write("t.tsv", CLEAN))
    path = chunked_cli.write("new.txt", content)
    assert chunked_cli.predict(path, *options)["known_features"] == [2, 0, 1]


def test_model_stores_column_names_and_prediction_input_may_lack_the_label(chunked_cli):
    train_path = chunked_cli.write("t.tsv", tsv([(text, "-", label) for label, text in ROWS], ""))
    chunked_cli.fit(train_path, "--names", "text,x,label")
    test_path = chunked_cli.write("new.tsv", "win cash\t-\n")
    assert chunked_cli.predict(test_path)["prediction"] == ["spam"]


def test_hive_directories_give_columns_and_predictions_are_valid_input(chunked_cli):
    hive_directory = chunked_cli.folder / "hive"
    table = pa.Table.from_pandas(FRAME.assign(id=range(100, 140)))
    pq.write_to_dataset(table, hive_directory, partition_cols=["label"])
    assert chunked_cli.counts(hive_directory) == oracles.counts(ROWS)
    predictions = chunked_cli.predict(hive_directory, "--keep", "text")
    assert sorted(predictions["id"]) == list(range(100, 140))

    output_directory = chunked_cli.out.rename(chunked_cli.folder / "first")
    assert chunked_cli.counts(output_directory, "--label", "prediction") == oracles.counts(ROWS)
    assert chunked_cli.predict(output_directory)["id"] == predictions["id"]


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_error_suggests_an_encoding_that_reads_the_file(chunked_cli, encoding):
    path = chunked_cli.write("t.tsv", tsv([*ROWS[:2], *ROWS[:2], ROWS[2]]).encode(encoding))
    message = chunked_cli.fit_fails(3, path)
    assert f"line {6 if encoding == 'latin-1' else 1}:" in message
    assert f"--encoding {encoding}" in message
    for input_path in (path, chunked_cli.write("t.tsv.gz", gzip.compress(path.read_bytes()))):
        actual_counts = chunked_cli.counts(input_path, "--encoding", encoding)
        assert actual_counts == oracles.counts([*ROWS[:2], *ROWS[:3]])


def test_an_ascii_locale_changes_nothing(cli):
    path = cli.write("данные.tsv", CLEAN)
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for command in (["fit"], ["predict", "--out", cli.out]):
        subprocess.run([*NBDASK, *command, path, "--model", cli.model], env=env, check=True)
    assert read_stored_counts(cli.model) == oracles.counts(ROWS)
    assert "café" in cli.rows()["prediction"]


def test_symlinks_in_a_directory_are_followed(cli):
    (cli.folder / "in").mkdir()
    (cli.folder / "in" / "link.tsv").symlink_to(cli.write("t.tsv", CLEAN))
    assert cli.counts(cli.folder / "in") == cli.counts(cli.folder / "in/*") == oracles.counts(ROWS)


def test_whole_numbers_written_as_floats_are_the_same_values(cli):
    table = pa.table({"label": [0.0, 1.0, float("nan")], "size": [3.0, 4.0, 4.0]})
    pq.write_table(table, cli.folder / "a.parquet")
    paths = (cli.folder / "a.parquet", cli.write("b.csv", "label,size\n1.0,4.0\n0,3\n"))
    summary = cli.fit(*paths, "--categorical", "size")
    assert (summary["classes"], summary["features"], summary["unlabelled"]) == (["0", "1"], 2, 1)
    assert cli.predict(cli.write("c.csv", "size\n3.0\n"))["known_features"] == [1]


def test_json_lines_keep_nested_values_and_reject_a_late_id(cli):
    cli.fit(cli.write("t.tsv", CLEAN))
    path = cli.write("a.jsonl", '{"text": "", "tags": ["a"]}')
    assert cli.predict(path, "--keep", "tags")["tags"] == ['["a"]']
    late_id_path = cli.write("b.jsonl", JSON * 6 + '{"id": "x", "text": ""}')
    assert "line 241: has an id" in cli.predict_fails(3, late_id_path)
