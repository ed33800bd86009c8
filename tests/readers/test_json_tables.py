"""JSON documents that hold a table: pandas' orients, records under a key, and exact values."""

import json

import pandas as pd
import pytest

from tests.support import oracles

ROWS = [("billing", "wrong invoice"), ("delivery", "late parcel")] * 3
FRAME = pd.DataFrame(ROWS, columns=["label", "text"])
RECORDS = FRAME.to_dict("records")
INDEXED_ORIENTS = ["columns", "index", "split", "table"]
INDEXES = {
    "from one": pd.RangeIndex(1, 7, name="id"),
    "shuffled": pd.Index([3, 0, 5, -1, 2, 4]),
    "named": pd.Index([10, 20, 30, 40, 50, 60], name="ticket"),
    "strings": pd.Index(list("fedcba")),
}


@pytest.mark.parametrize("orient", INDEXED_ORIENTS)
@pytest.mark.parametrize("index_name", INDEXES)
def test_ids_are_the_index_that_pandas_reads(cli, orient, index_name):
    path = cli.write("t.json", FRAME.set_index(INDEXES[index_name]).to_json(orient=orient))
    expected = pd.read_json(path, orient=orient)
    assert cli.counts(path) == oracles.counts(ROWS)
    rows = cli.predict(path)
    assert rows["id"] == list(map(str, expected.index))
    assert rows["label"] == list(expected.label)


@pytest.mark.parametrize("orient", INDEXED_ORIENTS)
def test_a_default_index_or_an_id_column_leaves_the_ids_unchanged(cli, orient):
    cli.fit(path := cli.write("t.json", FRAME.to_json(orient=orient)))
    assert cli.predict(path)["id"] == list(range(6))
    frame = FRAME.set_index(INDEXES["shuffled"]).assign(ID=list("uvwxyz"))
    assert cli.predict(cli.write("t.json", frame.to_json(orient=orient)))["id"] == list("uvwxyz")


@pytest.mark.parametrize("orient", ["columns", "index", "split"])
@pytest.mark.parametrize("index", [range(5, 11), [f"doc-{number}" for number in range(6)]])
def test_other_column_names_are_found_beside_an_index(cli, orient, index):
    frame = FRAME.set_axis(index).rename(columns={"label": "topic"})
    assert cli.counts(cli.write("t.json", frame.to_json(orient=orient))) == oracles.counts(ROWS)
    path = cli.write("t.json", frame.rename(columns={"text": "body"}).to_json(orient=orient))
    assert cli.counts(path, "--label", "topic", "--text", "body") == oracles.counts(ROWS)


def test_ambiguous_orient_is_rejected_and_the_suggested_orient_works(cli):
    frame = pd.DataFrame(ROWS)
    role_options = ("--label", "0", "--text", "1")
    assert "orient='split'" in cli.fit_fails(3, cli.write("t.json", frame.to_json()), *role_options)
    path = cli.write("t.json", frame.to_json(orient="split"))
    assert cli.counts(path, *role_options) == oracles.counts(ROWS)


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    "document",
    [
        {"sentences": RECORDS},
        {"name": "tickets", "classes": ["a", "b"], "info": {"year": 1}, "sentences": RECORDS},
        {"columns": ["label", "text"], "data": RECORDS},
        {"errors": [], "rows": RECORDS},
    ],
)
def test_records_under_one_key_are_the_rows(cli, document, indent):
    path = cli.write("t.json", json.dumps(document, indent=indent))
    assert cli.counts(path) == oracles.counts(ROWS)


def test_one_record_with_a_list_of_objects_is_one_row(cli):
    cli.fit(cli.write("t.json", json.dumps(RECORDS)))
    path = cli.write("t.json", json.dumps({"text": "late", "spans": [{"end": 1}, {"end": 2}]}))
    assert cli.predict(path)["prediction"] == ["delivery"]
    path = cli.write("t.json", json.dumps({"text": "late", "replies": RECORDS}))
    assert "extension .jsonl" in cli.predict_fails(3, path)
    assert cli.predict(path.rename(path.with_suffix(".jsonl")))["prediction"] == ["delivery"]


#: By a fragment of the expected error message.
INVALID_DOCUMENTS = {
    "'train', 'test'": json.dumps({"train": RECORDS, "test": RECORDS}),
    "'label' has 1, 'text' has 2": json.dumps({"label": ["a"], "text": ["x", "y"]}),
    "'7' occurs 2 times": '{"7": {"text": "x"}, "7": {"text": "y"}}',
    "'8' occurs 2 times": '{"text": {"8": "x", "8": "y"}}',
    "'rows' occurs 2 times": '{"rows": [{"text": "x"}], "rows": [{"text": "y"}]}',
    "row 2 of 'data' has 1 values": '{"columns": ["label", "text"], "data": [["a", "x"], ["b"]]}',
    "'index' must be": '{"columns": ["text"], "index": [5], "data": [["x"], ["y"]]}',
    "has two values": '{"columns": ["label", "text", "label"], "data": [["a", "x", "b"]]}',
    "whole copy": json.dumps({"name": "tickets", "rows": RECORDS}, indent=1)[:-9],
}


@pytest.mark.parametrize("expected_message", INVALID_DOCUMENTS)
def test_document_that_is_not_one_table_is_rejected(cli, expected_message):
    assert expected_message in cli.fit_fails(
        3, cli.write("t.json", INVALID_DOCUMENTS[expected_message])
    )


NUMBERS = ["250.00", "250.0", "1e3", "0.10", "NaN"]
LARGE_IDS = [str(10**20 + number) for number in range(5)]
OBJECTS = [
    f'{{"id": {row_id}, "label": {label}, "text": "word"}}'
    for row_id, label in zip(LARGE_IDS, NUMBERS, strict=True)
]
LISTS = ",".join(
    f'[{row_id}, {label}, "word"]' for row_id, label in zip(LARGE_IDS, NUMBERS, strict=True)
)
NUMBER_DOCUMENTS = {
    "lines": "\n".join(OBJECTS),
    "records": f"[{','.join(OBJECTS)}]",
    "split": f'{{"columns": ["id", "label", "text"], "data": [{LISTS}]}}',
    "values": f'[["id", "label", "text"], {LISTS}]',
}


@pytest.mark.parametrize("layout", NUMBER_DOCUMENTS)
def test_numbers_keep_their_source_text_and_nan_is_a_missing_label(cli, layout):
    path = cli.write("t.json", NUMBER_DOCUMENTS[layout])
    assert cli.fit(path, "--case-sensitive")["classes"] == sorted(NUMBERS[:-1])
    rows = cli.predict(path)
    assert rows["id"] == LARGE_IDS
    assert rows["label"] == [*NUMBERS[:-1], None]


def test_a_null_in_a_list_of_texts_keeps_its_row(cli):
    cli.fit(cli.write("t.json", json.dumps(RECORDS)))
    rows = cli.predict(cli.write("t.json", '[["invoice"], [null], ["parcel"]]'), "--keep", "text")
    assert rows["text"] == ["invoice", None, "parcel"]
