"""Which spellings of a label or category are one value, in every command."""

import shutil
from pathlib import Path

import pytest

import nbdask
from tests.support.oracles import tsv
from tests.support.running import assert_exit_code, read_stored_counts, run_and_parse_json

FORMAT_2_FIXTURES = Path(__file__).parents[1] / "fixtures/models/format-2"


def write_labels(cli, labels, name="train.tsv"):
    rows = [(label, f"word{index} common") for index, label in enumerate(labels)]
    return cli.write(name, tsv(rows * 2))


@pytest.mark.parametrize(
    ("canonical", "variants"),
    [
        ("spam", ["SPAM", "Spam"]),
        ("1", ["1.0"]),
        ("-12.0", ["-12"]),
        ("lost card", ["LOST CARD", "Lost Card", "Lost card"]),
        ("Straße", ["STRASSE"]),
    ],
)
def test_regular_forms_merge_and_are_reported(chunked_cli, canonical, variants):
    path = write_labels(chunked_cli, [canonical, "other", *variants, canonical])
    for summary in (
        chunked_cli.fit(path),
        run_and_parse_json("evaluate", path, "--model", chunked_cli.model),
        run_and_parse_json("evaluate", path, "--folds", 2),
    ):
        assert summary["classes"] == sorted([canonical, "other"])
        assert summary["merged_labels"] == {canonical: variants}


@pytest.mark.parametrize(
    "labels",
    [["250.0", "250.00"], ["1.10", "1.1"], ["01", "01.0"], ["etc", "etc."], ["ham", "ｈａｍ"]],
)
@pytest.mark.parametrize("flags", [(), ("--no-case-sensitive",)])
def test_other_spellings_remain_distinct_classes(cli, labels, flags):
    summary = cli.fit(path := write_labels(cli, labels), *flags)
    assert (summary["classes"], summary["merged_labels"]) == (sorted(labels), {})
    assert cli.predict(path)["label"] == labels * 2


@pytest.mark.parametrize("labels", [["MW", "mW"], ["iPhone", "iphone"], ["masse", "maße"]])
def test_irregular_case_fails_a_fit_without_a_case_flag(chunked_cli, labels):
    path = write_labels(chunked_cli, [*labels, "other"])
    assert "--no-case-sensitive" in chunked_cli.fit_fails(3, path)
    assert "--no-case-sensitive" in assert_exit_code(3, "evaluate", path, "--folds", 2)
    assert chunked_cli.fit(path, "--case-sensitive")["classes"] == [*labels, "other"]
    assert chunked_cli.fit(path, "--no-case-sensitive")["merged_labels"] == {labels[0]: labels[1:]}


@pytest.mark.parametrize(
    ("flag", "class_count"), [("--case-sensitive", 3), ("--no-case-sensitive", 2)]
)
@pytest.mark.parametrize("command", ["update", "evaluate", "merge"])
def test_irregular_case_fails_later_commands_without_a_case_flag(cli, command, flag, class_count):
    cli.fit(write_labels(cli, ["MW", "other"]))
    later_path = write_labels(cli, ["mW", "other"], "later.tsv")
    arguments = (command, later_path, "--model", cli.model)
    if command == "merge":
        run_and_parse_json("fit", later_path, "--model", cli.folder / "later")
        arguments = (command, cli.model, cli.folder / "later", "--model", cli.folder / "sum")
    assert "'MW' and 'mW'" in assert_exit_code(3, *arguments)
    summary = run_and_parse_json(*arguments, flag)
    classes = summary["metrics"]["per_class"] if command == "evaluate" else summary["classes"]
    assert len(classes) == class_count


def test_categories_follow_the_rule_of_labels(cli):
    def write_units(*units):
        return cli.write("t.csv", "label,unit\n" + "".join(f"a,{unit}\nb,x\n" for unit in units))

    summary = cli.fit(write_units("kW", "1", "1.0", "1.00", "X"), "--categorical", "unit")
    assert (summary["features"], summary["merged_categories"]) == (4, 2)
    assert cli.predict(write_units("KW", "kW"))["known_features"] == [0, 1, 1, 1]
    assert "'unit=MW' and 'unit=mW'" in cli.fit_fails(
        3, write_units("mW", "MW"), "--categorical", "unit"
    )


def test_case_sensitive_model_rejects_labels_in_another_case(cli):
    cli.fit(write_labels(cli, ["spam", "ham"]), "--case-sensitive")
    path = write_labels(cli, ["SPAM", "HAM"], "upper.tsv")
    assert "not classes of the model" in assert_exit_code(3, "evaluate", path, "--model", cli.model)


def test_null_marker_of_database_dumps_is_a_missing_label(cli):
    summary = cli.fit(cli.write("000000_0", "ham\tlunch\nspam\tcash\n\\N\tnobody\n" * 3))
    assert (summary["classes"], summary["unlabelled"]) == (["ham", "spam"], 3)


def test_a_model_of_format_2_keeps_its_rule_and_reports_it(cli):
    shutil.copytree(FORMAT_2_FIXTURES / "spellings/model", cli.model)
    summary = run_and_parse_json("update", write_labels(cli, ["Banana."]), "--model", cli.model)
    assert summary["class_documents"] == [4, 6, 4]
    assert summary["merged_labels"]["Banana."] == ["BANANA", "banana", "banana."]


@pytest.mark.parametrize("order", [1, -1])
def test_merging_a_model_of_format_2_with_a_new_one_equals_a_new_fit(cli, order):
    path = write_labels(cli, ["APPLE", "apple.", "plum"])
    models = [FORMAT_2_FIXTURES / "multinomial/model", nbdask.fit(path)]
    nbdask.merge(models[::order], model=cli.folder / "sum")
    assert read_stored_counts(cli.folder / "sum") == cli.counts(
        FORMAT_2_FIXTURES / "table.csv", path
    )
