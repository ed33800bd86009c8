"""A list of labels means the same wherever it first appears, and one-item lists are one label."""

import json

import numpy as np
import pytest

import nbdask
from tests.support.oracles import tsv
from tests.support.running import assert_exit_code, read_stored_counts, run_and_parse_json

CLASSES = ["fees", "login", "post"]


def generate_rows(row_count, seed):
    """Return (label, text) pairs whose texts overlap enough that no class is ever certain."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, 3, row_count)
    return [
        (CLASSES[code], " ".join(f"w{word}" for word in rng.integers(code * 3, code * 3 + 14, 4)))
        for code in codes
    ]


def write_json_lines(cli, name, rows):
    lines = (json.dumps({"label": label, "text": text}) + "\n" for label, text in rows)
    return cli.write(name, "".join(lines))


def wrap_labels(rows):
    return [([label], text) for label, text in rows]


@pytest.mark.parametrize(
    "flags",
    [
        (),
        ("--max-features", 8),
        ("--classifier", "knn"),
        ("--classifier", "linear", "--min-precision", 0.6),
    ],
)
def test_one_item_lists_give_the_single_label_result_as_lists(cli, flags):
    train_rows = generate_rows(120, seed=0)
    test_rows = generate_rows(40, seed=1)
    cli.fit(write_json_lines(cli, "train.jsonl", train_rows), *flags)
    expected = cli.predict(write_json_lines(cli, "test.jsonl", test_rows))
    expected_metrics = cli.summary["metrics"]

    cli.fit(
        write_json_lines(cli, "train.jsonl", wrap_labels(train_rows)), *flags, "--block-size", "2kB"
    )
    actual = cli.predict(write_json_lines(cli, "test.jsonl", wrap_labels(test_rows)))
    for column in ("prediction", "label"):
        assert actual[column] == [[value] for value in expected[column]]
    assert np.ravel(actual["probability"]) == pytest.approx(expected["probability"])
    assert cli.summary["metrics"] == expected_metrics
    assert nbdask.load(cli.model).predict([text for _, text in test_rows]) == actual["prediction"]


def test_one_hot_columns_and_matrices_are_single_label(cli):
    rows = generate_rows(60, seed=0)
    expected_accuracy = nbdask.evaluate(rows, folds=3).accuracy
    indicators = [[int(label == name) for name in CLASSES] for label, _ in rows]
    columns = dict(zip(CLASSES, np.transpose(indicators), strict=True))
    table = columns | {"text": [text for _, text in rows]}
    assert nbdask.evaluate(table, label=",".join(CLASSES), folds=3).accuracy == expected_accuracy

    triples_path = cli.write(
        "words.imat", "".join(f"{100 + row % 2}\t{row}\t1\n" for row in range(60))
    )
    cli.fit(
        triples_path,
        "--labels",
        cli.write("m.txt", "".join("{} {} {}\n".format(*row) for row in indicators)),
    )
    assert {len(prediction) for prediction in cli.predict(triples_path)["prediction"]} == {1}


def test_one_late_pair_of_labels_makes_the_model_multi_label(chunked_cli):
    rows = [*wrap_labels(generate_rows(30, seed=0)), (["fees", "post"], "w1 w9")]
    late_counts = chunked_cli.counts(write_json_lines(chunked_cli, "late.jsonl", rows))
    assert late_counts[1][""] == 31
    assert late_counts == chunked_cli.counts(
        write_json_lines(chunked_cli, "early.jsonl", rows[::-1])
    )


@pytest.mark.parametrize("classifier", ["multinomial", "knn"])
def test_model_of_one_item_lists_accepts_rows_with_several_labels(cli, classifier):
    first_path = write_json_lines(cli, "first.jsonl", wrap_labels(generate_rows(30, seed=0)))
    later_path = write_json_lines(
        cli, "later.jsonl", [(["fees", "post"], "w1 w9"), (["fees"], "w0 w1 w0")]
    )
    expected_counts = cli.counts(first_path, later_path, "--classifier", classifier)
    expected_predictions = cli.predict(first_path)

    cli.fit(first_path, "--classifier", classifier)
    assert cli.predict(later_path)["label"] == [["fees", "post"], ["fees"]]
    assert cli.summary["metrics"]["per_class"]["fees"]["support"] == 2
    run_and_parse_json("update", later_path, "--model", cli.model, "--min-accuracy", 0.1)
    assert read_stored_counts(cli.model) == expected_counts
    assert cli.predict(first_path) == expected_predictions


@pytest.mark.parametrize(
    "cell", ["['fees', 'post']", "[fees, post]", "{fees,post}", 'c("fees", "post")']
)
@pytest.mark.parametrize("is_late", [False, True])
def test_serialized_list_among_plain_labels_fails_and_both_remedies_work(cli, cell, is_late):
    plain_path = cli.write("plain.tsv", tsv(generate_rows(20, seed=0)))
    mixed_path = cli.write("mixed.tsv", f"label\ttext\nfees\tw1\n{cell}\tw2\n{cell}\tw3\n")
    paths = (plain_path, mixed_path) if is_late else (mixed_path, plain_path)
    assert "mixed.tsv, line 3" in cli.fit_fails(3, *paths)
    assert cli.fit(*paths, "--label-separator", ",")["classes"] == CLASSES
    assert cell in cli.fit(*paths, "--label-separator", "")["classes"]


def test_a_late_one_item_list_is_its_label_in_fit_update_and_evaluate(cli):
    plain_path = cli.write("plain.tsv", tsv(generate_rows(20, seed=0)))
    list_path = cli.write("listed.tsv", "['fees']\tw1\n")
    assert cli.fit(plain_path, list_path)["classes"] == CLASSES
    cli.fit(plain_path)
    assert cli.predict(list_path)["label"] == ["fees"]
    assert run_and_parse_json("update", list_path, "--model", cli.model)["classes"] == CLASSES


def test_late_svmlight_label_lists_fail_and_the_remedy_works(cli):
    first_path = cli.write("a.svm", "1 1:1\n2 2:1\n")
    second_path = cli.write("b.svm", "1,3 1:1 3:1\n")
    assert "b.svm, line 1" in cli.fit_fails(3, first_path, second_path)
    assert cli.counts(first_path, second_path, "--label-separator", ",") == cli.counts(
        second_path, first_path
    )


@pytest.mark.parametrize(
    ("cells", "separator", "classes"),
    [
        (["[a b]", "[b]"], " ", ["a", "b"]),
        (["[a b]", "[c d]"], " ", ["a", "b", "c", "d"]),
        (["0,1", "1,0"], ",", ["0", "1"]),
        (["a|b", "b|a", "c"], "|", ["a", "b", "c"]),
    ],
)
def test_ambiguous_lists_fail_and_both_remedies_work(cli, cells, separator, classes):
    path = cli.write("t.tsv", "".join(f"{cell}\tsome words\n" for cell in cells * 3))
    assert f"--label-separator '{separator}'" in cli.fit_fails(3, path)
    assert cli.fit(path, "--label-separator", separator)["classes"] == classes
    assert cli.fit(path, "--label-separator", "")["classes"] == sorted(cells)


@pytest.mark.parametrize("cell", ['{"choices": ["a", "b"]}', "[{'start': 0, 'labels': ['a']}]"])
def test_serialized_object_is_rejected_as_a_label(cli, cell):
    path = cli.write("t.tsv", f"label\ttext\na\tone\n{cell}\ttwo\nb\tthree\n")
    assert "line 3: expected a class" in cli.fit_fails(3, path)


FASTTEXT_LAYOUTS = [
    "__label__{label} , title , {text}",
    "__label__{label}\t{text}",
    "{text} __label__{label}",
    "hello, {text} my_cluster_id __label__{label}",
    "__label__{label} {text} my_cluster_id",
]


@pytest.mark.parametrize("layout", FASTTEXT_LAYOUTS)
def test_fasttext_labels_are_found_anywhere_in_a_line(cli, layout):
    rows = generate_rows(20, seed=0)
    lines = (layout.format(label=label, text=text) + "\n" for label, text in rows)
    path = cli.write("data.train", "".join(lines))
    assert cli.fit(path)["classes"] == CLASSES
    assert cli.predict(path)["label"] == [label for label, _ in rows]


def test_fasttext_lines_read_as_a_table_are_rejected(cli):
    path = cli.write("t.csv", "late, sorry __label__post\nwrong, sorry __label__fees\n")
    assert "--format fasttext" in assert_exit_code(
        3, "fit", path, "--names", "text,label", "--model", cli.model
    )
    assert cli.fit(path, "--format", "fasttext")["classes"] == ["fees", "post"]


def test_prefixed_labels_in_a_middle_column_are_not_detected_as_fasttext(cli):
    path = cli.write("data.txt", "7\t__label__a\tlate\n8\t__label__b\twrong\n")
    assert cli.fit(path, "--names", "id,label,text")["features"] == 2


def test_numeric_columns_stay_exact_when_an_update_adds_label_lists_and_removes_a_file(cli):
    def write_table(name, first_size, last_label):
        return cli.write(name, f"label,size\na,{first_size}\nb,2\na,5\n{last_label},9\n")

    first_path = write_table("first.csv", 1, "b")
    removed_path = write_table("removed.csv", 7, "b")
    later_path = write_table("later.csv", 3, "a+b")
    flags = ("--numeric", "size", "--label-separator", "+")
    cli.fit(first_path, later_path, *flags)
    expected = cli.predict(later_path, "--probabilities")["probabilities"]
    cli.fit(first_path, removed_path, *flags)
    run_and_parse_json("update", later_path, "--remove", removed_path, "--model", cli.model)
    actual = cli.predict(later_path, "--probabilities")["probabilities"]
    assert actual == list(map(pytest.approx, expected))


@pytest.mark.parametrize(
    ("cell", "labels"),
    [
        ("['a', None]", ["a"]),
        ("['a', nan, 'None']", ["a", "None"]),
        ('["a", null]', ["a"]),
        ("[np.int64(3), np.int64(4)]", ["3", "4"]),
        ("[a b, 'it\\'s', NULL]", ["a b", "it's"]),
        ("['c,d', e]", ["c,d", "e"]),
        ('{"a b",c,"NULL"}', ["a b", "c", "NULL"]),
        ("{a,NULL}", ["a"]),
        ("set()", []),
        ("character(0)", []),
    ],
)
def test_lists_written_by_python_r_and_sql_equal_native_lists(cli, cell, labels):
    rows = [(["x", "y"], "card fee"), (["y"], "lost parcel")]
    expected = cli.counts(write_json_lines(cli, "native.jsonl", [*rows, (labels, "late")]))
    written_rows = [(str(items), text) for items, text in rows]
    assert (
        cli.counts(write_json_lines(cli, "text.jsonl", [*written_rows, (cell, "late")])) == expected
    )


def test_a_bracketed_class_may_be_called_none(cli):
    path = write_json_lines(cli, "tags.jsonl", [("[Bug]", "card fee"), ("[None]", "lost parcel")])
    assert cli.fit(path)["classes"] == ["[Bug]", "[None]"]
