"""Declared columns are trusted, and the error for a file that is not a table names its type."""

import io
import pickle
import sqlite3

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pytest

import nbdask
import nbdask.pipeline.training
from tests.support.oracles import tsv
from tests.support.running import assert_exit_code

ONE_ROW_PER_CLASS = [(f"intent{index}", f"word{index} please") for index in range(30)]
TABLE = pa.table({"label": ["a", "b"], "text": ["late parcel", "wrong fee"]})


def serialize_with(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def serialize_database():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table tickets (label, text)")
    content = connection.serialize()
    connection.close()
    return content


OTHER_FILE_TYPES = {
    "ARFF": "% notes\n@relation t\n@attribute text string\n@data\n'a b',x\n'c d',y\n",
    "XML": '<?xml version="1.0"?>\n<rows>\n<row label="a">late, parcel</row>\n</rows>\n',
    "HTML": "<!DOCTYPE html>\n<html>late, parcel</html>\n",
    "mbox": "From a@example.org Mon Jan  4 10:00:00 2027\nSubject: late, parcel\n",
    "JSON": '{"kind": "a", "body": "late"}\n{"kind": "b", "body": "fee"}\n',
    "Vowpal Wabbit": "1 | late parcel\n-1 2.0 | wrong fee\n",
    "PDF": "%PDF-1.7\nlate, parcel\n",
    "Git LFS": "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
    "SQLite": serialize_database(),
    "Feather": serialize_with(lambda file: pa.feather.write_feather(TABLE, file)),
    "ORC": serialize_with(lambda file: pa.orc.write_table(TABLE, file)),
    "NumPy": serialize_with(lambda file: np.save(file, np.arange(9))),
    "pickle": pickle.dumps(TABLE.to_pydict()),
}


@pytest.mark.parametrize("file_type", OTHER_FILE_TYPES)
@pytest.mark.parametrize("flags", [(), ("--names", "text,label")])
def test_another_file_type_is_named_without_a_hint_about_columns(cli, file_type, flags):
    message = cli.fit_fails(3, cli.write("data", OTHER_FILE_TYPES[file_type]), *flags)
    assert file_type in message
    assert "--label" not in message
    assert "--names" not in message


@pytest.mark.parametrize(
    "content",
    [
        "1 | late parcel\n-1 | wrong fee\n",
        "1|late parcel\n0|wrong fee\n",
        "a\t<html>late</html>\nb\t<?xml fee\n",
        "ORC\tlate parcel\nELF\twrong fee\n",
        'a\t{"body": "late"}\nb\t{"body": "fee"}\n',
    ],
)
def test_tables_that_resemble_another_file_type_are_read(cli, content):
    assert cli.fit(cli.write("data", content))["documents"] == 2


@pytest.mark.parametrize("classifier", ["multinomial", "linear", "knn"])
def test_a_declared_label_column_may_have_one_row_per_class(cli, classifier):
    path = cli.write("t.tsv", tsv(ONE_ROW_PER_CLASS))
    flags = ("--neighbors", 1) if classifier == "knn" else ()
    cli.fit(path, "--classifier", classifier, *flags)
    assert cli.predict(path)["prediction"] == [label for label, _ in ONE_ROW_PER_CLASS]


def test_unique_labels_in_default_columns_fail_without_names(cli):
    path = cli.write("t.tsv", tsv(ONE_ROW_PER_CLASS).partition("\n")[2])
    assert "swapped" in cli.fit_fails(3, path)
    assert cli.fit(path, "--names", "label,text")["documents"] == 30


def test_the_limit_on_unique_labels_is_lifted_by_naming_the_column(cli):
    path = cli.write(
        "t.tsv", "label\ttext\n" + "".join(f"t{index}\tword\n" for index in range(10_001))
    )
    assert "over 10,000" in cli.fit_fails(3, path)
    assert cli.fit(path, "--label", "label")["documents"] == 10_001


@pytest.mark.parametrize(
    ("labels", "expected_message"),
    [
        ([label for label, _ in ONE_ROW_PER_CLASS], "most labels are unique"),
        (["a", "b", "a,b"] * 10, "--label-separator"),
        (["mW", "MW"] * 15, "--case-sensitive"),
        (["a"] * 30, "two classes"),
    ],
)
@pytest.mark.parametrize("flags", [("--tune",), ("--min-precision", 0.9)])
def test_labels_are_checked_before_any_search(cli, monkeypatch, labels, expected_message, flags):
    monkeypatch.setattr(
        nbdask.pipeline.training, "tune_model", lambda *_: pytest.fail("the search began")
    )
    path = cli.write("t.tsv", tsv((label, "some words") for label in labels))
    assert expected_message in cli.fit_fails(3, path, *flags)


@pytest.mark.parametrize("header", ["id,label", "label,ticket_id", "id,text"])
def test_header_that_lacks_a_column_is_not_read_as_a_row(cli, header):
    path = cli.write(
        "t.csv", header + "\n" + "".join(f"t{index},c{index % 2}\n" for index in range(20))
    )
    missing_column = "label" if "text" in header else "text"
    assert f"no column is called '{missing_column}'" in cli.fit_fails(3, path)


def test_the_error_lists_empty_cells_too(cli):
    path = cli.write("t.tsv", "s1\tfees\t\twrong total\ns1\tpost\t*\tlate parcel\n")
    assert "'s1', 'fees', '', 'wrong total'" in cli.fit_fails(3, path)


def test_an_inferred_column_is_in_the_result(cli):
    path = cli.write("t.csv", "text,intent\n" + "late parcel,post\nwrong fee,fees\n" * 2)
    assert cli.fit(path)["inferred_columns"] == {"label": "intent"}
    assert "inferred_columns" not in cli.fit(path, "--label", "intent")


def test_cross_validation_rejects_an_empty_text_column(cli):
    path = cli.write("t.csv", "label,text\n" + "a,\nb,\n" * 10)
    assert "0 features were found" in assert_exit_code(3, "evaluate", path, "--folds", 2)


@pytest.mark.parametrize("column", ["prediction", "probability", "margin", "label", "id"])
@pytest.mark.parametrize("keep", ["*", None])
def test_kept_column_that_collides_with_a_prediction_column_is_rejected(cli, column, keep):
    path = cli.write("t.csv", f"key,topic,text,{column}\n1,a,late,x\n2,b,fee,y\n")
    cli.fit(path, "--label", "topic", "--id", "key")
    assert f"--keep {column} would clash" in cli.predict_fails(2, path, "--keep", keep or column)


def test_keep_wildcard_includes_columns_with_similar_names(cli):
    path = cli.write("t.csv", "label,text,top,Margin,x,X\na,late,1,2,3,4\nb,fee,5,6,7,8\n")
    cli.fit(path)
    predictions = cli.predict(path, "--keep", "*")
    assert [predictions[name][0] for name in ("top", "Margin", "x", "X")] == ["1", "2", "3", "4"]


@pytest.mark.parametrize(
    ("last_row", "is_total"),
    [
        ("5,win cash,3,0", False),
        ("5,total,3,0", False),
        (",,3,0", False),
        ("Total,so far,3,0", False),
        ("Total,,3,0", True),
        ("Total,,99,-", True),
    ],
)
def test_last_row_is_a_totals_row_only_with_a_keyword_and_no_text(chunked_cli, last_row, is_total):
    chunked_cli.fit(chunked_cli.write("train.tsv", "a\twin cash\nb\tlunch\n"))
    rows = "id,text,likes,shares\n1,win,1,0\n2,lunch,0,0\n3,noon,2,0\n4,cash,0,0\n"
    paths = [chunked_cli.write(f"posts/{number}.csv", rows + last_row) for number in range(3)]
    chunked_cli.predict(*paths)
    expected = (12, 3) if is_total else (15, 0)
    assert (chunked_cli.summary["documents"], chunked_cli.summary["skipped_lines"]) == expected


def test_class_named_all_is_not_a_totals_row(cli):
    path = cli.write("t.csv", "label,size\nall,1\nsome,2\nsome,3\nall,6\n")
    assert cli.fit(path, "--numeric", "size")["class_documents"] == [2, 2]


def test_words_with_known_subwords_count_as_known_features():
    model = nbdask.fit([("fees", "invoice"), ("post", "delivery")] * 3, classifier="linear")
    result = nbdask.predict(["invoices", "invoice deliveries", "zzz"], model=model)
    assert result.to_pandas().known_features.tolist() == [1, 2, 0]
    assert result.no_evidence_share == pytest.approx(1 / 3)


def test_swapped_column_check_applies_only_to_unnamed_pairs_in_memory():
    labels = [label for label, _ in ONE_ROW_PER_CLASS]
    texts = [text for _, text in ONE_ROW_PER_CLASS]
    assert nbdask.fit(texts, labels=labels).documents == 30
    with pytest.raises(nbdask.InputError, match="swapped"):
        nbdask.fit(ONE_ROW_PER_CLASS)
    assert nbdask.fit(ONE_ROW_PER_CLASS, names="label,text").documents == 30
