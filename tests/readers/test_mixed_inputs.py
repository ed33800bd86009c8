"""Files and rows keep their meaning whatever precedes them in the input."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.running import assert_exit_code, read_stored_counts

TEXTS = ["card fee", "lost parcel", "bank fee", "late parcel", "high fee", "torn parcel"]
FRAME = pd.DataFrame({"label": ["fees", "post"] * 3, "text": TEXTS})
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path),
}


def write_labels(cli, name, labels):
    path = cli.folder / name
    texts = [TEXTS[index % len(TEXTS)] for index in range(len(labels))]
    WRITERS[path.suffix[1:]](pd.DataFrame({"label": labels, "text": texts}), path)
    return path


def write_named_labels(cli):
    features = {"label": {"_type": "ClassLabel", "names": ["fees", "post"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    path = cli.folder / "named.parquet"
    pq.write_table(pa.table({"label": [0, 1] * 3, "text": TEXTS}, metadata=metadata), path)
    return path


@pytest.mark.parametrize("extension", WRITERS)
@pytest.mark.parametrize("labels", [[["a", "b"], ["b"]], [[0, 1, 1], [1, 0, 0]]])
def test_unlabelled_rows_do_not_decide_the_label_form(cli, extension, labels):
    labelled_path = write_labels(cli, f"b.{extension}", labels * 3)
    expected = cli.counts(labelled_path)
    assert cli.counts(write_labels(cli, f"a.{extension}", [None] * 6), labelled_path) == expected
    assert cli.counts(write_labels(cli, f"c.{extension}", [None] * 6000 + labels * 3)) == expected


@pytest.mark.parametrize("labels", [[["a", "b"], ["b"]], [[0, 1, 1], [1, 0, 0]]])
def test_null_marker_among_lists_is_a_missing_label(cli, labels):
    expected = cli.counts(write_labels(cli, "a.csv", labels * 3))
    assert cli.counts(write_labels(cli, "b.csv", [*labels * 3, "\\N"])) == expected


@pytest.mark.parametrize("extension", WRITERS)
def test_late_vector_of_another_width_is_rejected(cli, extension):
    path = write_labels(cli, f"a.{extension}", [[0, 1, 1], [1, 0, 0]] * 3000 + [[1, 0]])
    assert "expected a list of 3 values" in cli.fit_fails(3, path)
    assert cli.fit(path, "--max-rejected", 1)["documents"] == 6000


@pytest.mark.parametrize("labels", [[0, 1] * 3, [0, 1, None]])
def test_numerals_after_named_labels_are_rejected(cli, labels):
    named_path = write_named_labels(cli)
    numerals_path = write_labels(cli, "numerals.csv", labels)
    assert "numerals.csv has numbers as labels" in cli.fit_fails(3, named_path, numerals_path)
    expected = cli.counts(named_path)
    assert "has numbers as labels" in assert_exit_code(
        3, "update", numerals_path, "--model", cli.model
    )
    assert read_stored_counts(cli.model) == expected


@pytest.mark.parametrize("orient", ["columns", "index", "split"])
def test_slices_of_a_frame_in_json_keep_their_index(cli, orient):
    paths = [cli.folder / "tail.json", cli.folder / "head.json"]
    FRAME[3:].to_json(paths[0], orient=orient)
    FRAME[:3].to_json(paths[1], orient=orient)
    cli.fit(*paths)
    predictions = cli.predict(*paths, "--keep", "text")
    texts_by_id = dict(zip(map(int, predictions["id"]), predictions["text"], strict=True))
    assert texts_by_id == dict(FRAME.text)


def test_a_null_row_of_json_values_keeps_its_record_number(cli):
    path = cli.folder / "values.json"
    FRAME.reindex([0, 1, -1, 2, 3]).to_json(path, orient="values")
    cli.fit(path)
    assert cli.predict(path)["label"] == ["fees", "post", None, "fees", "post"]


def test_period_labels_are_read_as_pandas_prints_them(cli):
    labels = pd.PeriodIndex(["2024Q1", "2024Q2", None] * 2, freq="Q")
    summary = cli.fit(write_labels(cli, "a.parquet", labels))
    assert (summary["classes"], summary["unlabelled"]) == (["2024Q1", "2024Q2"], 2)


@pytest.mark.parametrize("command", ["update", "evaluate"])
def test_vectors_shorter_than_those_of_the_model_are_rejected(cli, command):
    cli.fit(write_labels(cli, "a.csv", [[0, 1, 1], [1, 0, 0]] * 3))
    path = write_labels(cli, "b.csv", [[0, 1], [1, 0]] * 3)
    assert "lists of 2 values" in assert_exit_code(3, command, path, "--model", cli.model)
