"""Every representation of labels in a table is either decoded correctly or rejected."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.oracles import tsv
from tests.support.running import read_stored_counts

TEXTS = ["wrong total", "late parcel", "late and wrong", "crushed box", "refund fee", "no note"]
LABEL_LISTS = [
    ["fees, charges"],
    ["post"],
    ["fees, charges", "post"],
    ["post"],
    ["fees, charges"],
    ["post"],
]
LABEL_VECTORS = [[1, 0], [0, 1], [1, 1], [0, 1], [1, 0], [0, 0]]
WRITERS = {
    "t.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "t.parquet": lambda frame, path: frame.to_parquet(path),
    "t.csv": lambda frame, path: frame.to_csv(path),
}


def write_table(cli, name, **columns):
    """Write `columns` in the format that `WRITERS` has for `name`, and return the path."""
    WRITERS[name](pd.DataFrame(columns), cli.folder / name)
    return cli.folder / name


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("flags", [(), ("--label-separator", ",")])
def test_list_items_are_labels_and_are_not_split(cli, name, flags):
    path = write_table(cli, name, label=LABEL_LISTS, text=TEXTS)
    summary = cli.fit(path, *flags)
    assert (summary["classes"], summary["class_documents"]) == (["fees, charges", "post"], [3, 4])
    assert cli.predict(path)["label"] == LABEL_LISTS


@pytest.mark.parametrize("name", WRITERS)
def test_vector_indices_are_classes_and_a_zero_vector_is_labelled(cli, name):
    path = write_table(cli, name, label=LABEL_VECTORS, text=TEXTS)
    summary = cli.fit(path)
    assert (summary["documents"], summary["class_documents"]) == (6, [3, 3])
    assert cli.predict(path)["label"] == [["0"], ["1"], ["0", "1"], ["1"], ["0"], []]


@pytest.mark.parametrize("name", WRITERS)
def test_indicator_columns_give_one_class_each(cli, name):
    fees, post = zip(*LABEL_VECTORS, strict=True)
    path = write_table(cli, name, fees=fees, text=TEXTS, post=list(map(bool, post)))
    assert cli.fit(path, "--label", "fees,post")["class_documents"] == [3, 3]
    assert cli.predict(path)["label"][1:] == [["post"], ["fees", "post"], ["post"], ["fees"], []]
    assert cli.predict(write_table(cli, name, text=TEXTS))["label"] == [None] * 6
    path = write_table(cli, name, fees=[*fees[:5], 2], text=TEXTS, post=post)
    assert "but one is '2'" in cli.fit_fails(3, path, "--label", "fees,post")


def test_lists_of_class_numbers_are_not_vectors(cli):
    path = write_table(cli, "t.jsonl", label=[[0], [1], [0, 1], [1], [0], [1]], text=TEXTS)
    assert cli.fit(path)["class_documents"] == [3, 4]


def test_joined_labels_fail_and_both_remedies_work(cli):
    path = cli.write("t.tsv", tsv(zip(["a", "b", "a,b"] * 2, TEXTS, strict=True)))
    assert "--label-separator ','" in cli.fit_fails(3, path)
    assert cli.fit(path, "--label-separator", ",")["classes"] == ["a", "b"]
    assert cli.fit(path, "--label-separator", "")["classes"] == ["a", "a,b", "b"]


def write_integer_labels(cli, name, labels, class_names=None):
    """Write integer `labels` to Parquet, with any `class_names` as Hugging Face metadata."""
    features = {"label": {"names": class_names, "_type": "ClassLabel"}}
    metadata = class_names and {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table({"label": labels, "text": TEXTS}, metadata=metadata), cli.folder / name)
    return cli.folder / name


def test_class_names_come_from_metadata_unless_the_model_has_numbers(cli):
    path = write_integer_labels(cli, "named.parquet", [0, 1, 1, 1, 0, -1], ["fees", "post"])
    summary = cli.fit(path)
    assert (summary["classes"], summary["unlabelled"]) == (["fees", "post"], 1)
    cli.fit(write_integer_labels(cli, "plain.parquet", [0, 1, 1, 1, 0, 1]))
    assert cli.predict(path)["label"] == ["0", "1", "1", "1", "0", None]


def test_file_with_only_label_minus_one_is_rejected_unless_labels_are_ignored(cli):
    train_path = write_integer_labels(cli, "a.parquet", [0, 1] * 3)
    test_path = write_integer_labels(cli, "b.parquet", [-1] * 6)
    assert "b.parquet has only the label -1" in cli.fit_fails(3, train_path, test_path)
    assert cli.fit(write_integer_labels(cli, "c.parquet", [1] * 6), test_path)["classes"] == [
        "-1",
        "1",
    ]
    cli.fit(train_path)
    assert "--no-labels" in cli.predict_fails(3, test_path)
    assert cli.predict(test_path, "--no-labels")["label"] == [None] * 6


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(("label", "text"), [("intent", "text"), ("label", "Review Body")])
def test_second_of_two_columns_is_inferred_and_stored_in_the_model(cli, name, label, text):
    labels = ["a", "b"] * 3
    expected_counts = cli.counts(cli.write("clean.tsv", tsv(zip(labels, TEXTS, strict=True))))
    cli.fit(path := write_table(cli, name, **{text: TEXTS, label: labels}))
    assert read_stored_counts(cli.model) == expected_counts
    assert cli.predict(path)["label"] == labels


def test_cell_with_the_value_text_is_not_a_header(cli):
    assert cli.fit(cli.write("t.tsv", "ham\ttext\nspam\twin\nham\tcall\n"))["documents"] == 3
    assert cli.fit(cli.write("t.tsv", "text\thello\nimage\tcat\ntext\tcall\n"))["documents"] == 3


@pytest.mark.parametrize(
    "cell",
    ["('a', 'b')", "[np.str_('a'), np.str_('b')]", "['a' 'b']", "array(['a', 'b'], dtype=object)"],
)
def test_python_and_numpy_list_syntax_is_parsed_in_a_label_file(cli, cell):
    label_path = cli.write("labels.txt", f"{cell}\n['a']\n('c',)\n" * 2)
    summary = cli.fit(
        cli.write("t.txt", "\n".join(TEXTS)), "--format", "lines", "--labels", label_path
    )
    assert (summary["classes"], summary["class_documents"]) == (["a", "b", "c"], [4, 2, 2])


@pytest.mark.parametrize(
    ("labels", "expected_message"),
    [([[1, 0, 1], [1, 0]], "several lengths"), ([[0.9, 0.1], [0.2, 0.8]], "0.9")],
)
def test_ragged_and_fractional_vectors_are_rejected(cli, labels, expected_message):
    assert expected_message in cli.fit_fails(
        3, write_table(cli, "t.jsonl", label=labels * 3, text=TEXTS)
    )


def test_unnamed_integer_labels_cannot_be_mixed_with_named_classes(cli):
    named_path = write_integer_labels(cli, "a.parquet", [0, 1] * 3, ["fees", "post"])
    assert "no names" in cli.fit_fails(
        3, named_path, write_integer_labels(cli, "b.parquet", [0, 1] * 3)
    )


def test_undeclared_header_is_detected_in_a_label_file_and_above_an_id_column(cli):
    text_path = cli.write("t.txt", "\n".join(["text", *TEXTS]))
    label_path = cli.write("l.txt", "label\n" + "a\nb\n" * 3)
    assert "header" in cli.fit_fails(3, text_path, "--format", "lines", "--labels", label_path)
    table_path = cli.write("t.csv", "user_id,text\n" + "7,late\n8,late\n" * 6)
    assert "header" in cli.fit_fails(3, table_path)


def test_a_prefixed_label_before_a_comma_is_a_column(cli):
    summary = cli.fit(cli.write("t.txt", "__label__a,late parcel\n__label__b,wrong fee\n"))
    assert summary["classes"] == ["__label__a", "__label__b"]


def test_trailing_separators_leave_two_columns(cli):
    path = cli.write("t.csv", "text,intent,\n" + "late parcel,post,\nwrong fee,fees,\n" * 2)
    assert cli.fit(path)["classes"] == ["fees", "post"]


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["[a, b]", "[b]"], ["a", "b"]),
        (["(0, 10]", "(10, 20]"], ["(0, 10]", "(10, 20]"]),
        (["1.0 0.0", "0.0 1.0"], ["0", "1"]),
        (["[a]", "[b]"], ["[a]", "[b]"]),
        (["1 0 1", "0 1 0"], ["0", "1", "2"]),
        (["1,0,1", "0,1,0"], ["0", "1", "2"]),
    ],
)
def test_unquoted_lists_and_matrix_rows_are_parsed(cli, cells, classes):
    rows = "".join(f"{cell}\tsome words\n" for cell in cells * 3)
    assert cli.fit(cli.write("t.tsv", rows))["classes"] == classes
