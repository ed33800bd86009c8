"""JSON Lines: paths into lists, Prodigy's answers, and keys or types that first appear late."""

import json
import shlex

import pytest

from tests.support import oracles

ROWS = [("billing", "wrong invoice"), ("delivery", "late parcel")] * 3
LABELS = [label for label, _ in ROWS]
#: More lines than the reader samples, and more bytes than the head of a file.
EARLY_RECORD_COUNT = 1500
BLOCK_SIZES = [20_000, 10**7]


def dump_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def build_task(number, label, text):
    result = {"value": {"choices": [label]}}
    return {
        "messages": [{"content": text, "ref": f"m{number}"}, {"content": "thanks"}],
        "annotations": [{"result": [result], "lead_time": number + 0.5, "by": label[0]}],
    }


TASKS = [build_task(number, *row) for number, row in enumerate(ROWS)]
CHOICES = "annotations.0.result.0.value.choices"


@pytest.mark.parametrize("name", ["tasks.jsonl", "tasks.json"])
@pytest.mark.parametrize("has_mixed_types", [False, True])
def test_every_role_takes_a_path_with_list_indices(cli, name, has_mixed_types):
    unlabelled = {"messages": [{"content": "hello", "ref": 6 if has_mixed_types else "6"}]}
    tasks = [*TASKS, unlabelled | {"annotations": []}]
    path = cli.write(name, dump_lines(tasks) if name.endswith("l") else json.dumps(tasks))
    role_options = ("--label", f"{CHOICES}.0", "--text", "messages.0.content")
    assert cli.counts(path, *role_options) == oracles.counts(ROWS)

    role_options += ("--categorical", "annotations.0.by", "--numeric", "annotations.0.lead_time")
    cli.fit(path, *role_options, "--id", "messages.0.ref")
    rows = cli.predict(path, "--keep", f"messages.1.content,annotations.0.lead_time,{CHOICES}")
    assert rows["id"] == ["m0", "m1", "m2", "m3", "m4", "m5", "6"]
    assert rows["label"] == [*LABELS, None]
    assert rows["prediction"][:6] == LABELS
    assert rows["messages.1.content"] == ["thanks"] * 6 + [None]
    assert rows["annotations.0.lead_time"] == [0.5, 1.5, 2.5, 3.5, 4.5, 5.5, None]
    assert rows[CHOICES] == [json.dumps([label]) for label in LABELS] + [None]


def test_items_of_one_list_may_have_different_types(cli):
    lines = '{"row": [250.00, 1.5, "wrong invoice"]}\n{"row": [1e3, 2, "late parcel"]}\n'
    role_options = ("--label", "row.0", "--numeric", "row.1", "--text", "row.2")
    assert cli.fit(cli.write("t.jsonl", lines * 2), *role_options)["classes"] == ["1e3", "250.00"]


@pytest.mark.parametrize("label", ["label", "annotations", "annotations.0.result"])
def test_errors_list_the_paths_that_exist(cli, label):
    path = cli.write("tasks.jsonl", dump_lines(TASKS))
    text = ("--text", "messages.0.content")
    assert repr(CHOICES) in cli.fit_fails(3, path, "--label", label, *text)
    assert cli.fit(path, "--label", CHOICES, *text)["classes"] == ["billing", "delivery"]


def test_hint_for_an_object_of_flags_lists_all_its_keys(cli):
    records = [{"text": text, "cats": {f"{label} issue": 1.0}} for label, text in ROWS]
    path = cli.write("spacy.jsonl", dump_lines(records))
    suggested_options = shlex.split(cli.fit_fails(3, path).rpartition("give ")[2])
    assert cli.fit(path, *suggested_options)["classes"] == [
        "cats.billing issue",
        "cats.delivery issue",
    ]
    assert cli.predict(path)["label"] == [[f"cats.{label} issue"] for label in LABELS]


@pytest.mark.parametrize("answer", ["reject", "ignore"])
@pytest.mark.parametrize(
    "prefix", [[], [{"text": "plain", "label": "billing"}] * EARLY_RECORD_COUNT]
)
def test_unaccepted_prodigy_examples_are_rejected(cli, answer, prefix):
    accepted = [
        {"text": text, "label": label, "answer": "accept", "_input_hash": -7}
        for label, text in ROWS
    ]
    unaccepted = {"text": "late", "label": "billing", "answer": answer, "_task_hash": 1}
    path = cli.write("prodigy.jsonl", dump_lines([*prefix, *accepted, unaccepted]))
    message = cli.fit_fails(3, path)
    assert f'line {len(prefix) + 7}: this Prodigy example has "answer": "{answer}"' in message
    assert cli.fit(path, "--max-rejected", 1)["documents"] == len(prefix) + 6
    assert "--no-labels" in cli.predict_fails(3, path)
    assert len(cli.predict(path, "--no-labels")["id"]) == len(prefix) + 7
    assert cli.fit(path, "--label", "answer")["classes"] == ["accept", answer]


def test_an_ordinary_answer_column_is_not_checked(cli):
    records = [{"text": text, "label": label, "answer": "reject"} for label, text in ROWS]
    assert cli.counts(cli.write("t.jsonl", dump_lines(records))) == oracles.counts(ROWS)


#: Each case is an early record, a late record, the late label, and options.
LATE_LABELS = {
    "absent": ({}, {"label": "late"}, "late", ()),
    "absent, one other key": ({"source": "web"}, {"label": "late"}, "late", ()),
    "absent, other case": ({}, {"Label": "late"}, "late", ()),
    "null, then number": ({"label": None}, {"label": 7}, "7", ()),
    "number, then string": ({"label": 1}, {"label": "late"}, "late", ()),
    "integer, then float": ({"label": 1}, {"label": 2.5}, "2.5", ()),
    "other case": ({"label": "a"}, {"LaBeL": "late", "meta": {"label": 1}}, "late", ()),
    "padded": ({"label": "a"}, {" label ": "late"}, "late", ()),
    "exact spelling wins": ({"Label": "a"}, {"Label": "a", "label": "late"}, "late", ()),
    "escaped": ({"étiquette": "a"}, {"Étiquette": "late"}, "late", ("--label", "étiquette")),
    "outer key": ({"m": {"k": "a"}}, {"M": {"k": "late"}}, "late", ("--label", "m.k")),
    "dotted key": ({"m": {"k": "a"}}, {"m.k": "late"}, "late", ("--label", "m.k")),
    "list item": ({"m": []}, {"m": [{"k": "late"}]}, "late", ("--label", "m.0.k")),
}


@pytest.mark.parametrize("case", LATE_LABELS)
@pytest.mark.parametrize("block_size", BLOCK_SIZES)
def test_a_late_label_is_read_as_if_it_came_first(cli, case, block_size):
    early, late, label, options = LATE_LABELS[case]
    options += ("--block-size", block_size)
    early_records = [
        early | {"text": "an early row with a text of some length"}
    ] * EARLY_RECORD_COUNT
    late_records = [late | {"text": "rare"}]
    other_record = json.loads(json.dumps(late).replace(json.dumps(label), '"b"').replace("7", "8"))
    late_records = [*late_records, other_record | {"text": "other"}] * 2
    expected = cli.counts(
        cli.write("first.jsonl", dump_lines(late_records + early_records)), *options
    )
    path = cli.write("late.jsonl", dump_lines(early_records + late_records))
    assert cli.counts(path, *options) == expected
    assert cli.predict(path, "--block-size", block_size)["label"][-2] == label


@pytest.mark.parametrize("labels", [[["a", "b"], ["b"]], [[1, 0, 0], [0, 1, 1]]])
@pytest.mark.parametrize("early", [{}, {"label": None}])
def test_label_lists_after_unlabelled_rows_are_read_as_if_they_came_first(cli, labels, early):
    early_records = [
        early | {"text": "an early row with a text of some length"}
    ] * EARLY_RECORD_COUNT
    late_records = [{"label": label, "text": f"word{len(label)}"} for label in labels] * 2
    expected = cli.counts(cli.write("first.jsonl", dump_lines(late_records + early_records)))
    assert cli.counts(cli.write("late.jsonl", dump_lines(early_records + late_records))) == expected


@pytest.mark.parametrize("block_size", BLOCK_SIZES)
def test_late_kept_values_are_not_lost(cli, block_size):
    cli.fit(cli.write("t.tsv", oracles.tsv(ROWS)))
    early = {"text": "an early row", "tags": ["a"], "size": 0.5}
    late = {"text": "late", "Tags": ["b"], "size": 10**20 + 1, "Note": "new"}
    path = cli.write("t.jsonl", dump_lines([early] * EARLY_RECORD_COUNT + [late]))
    rows = cli.predict(path, "--keep", "tags,size,note", "--block-size", block_size)
    last_row = [rows[name][-1] for name in ("tags", "size", "note")]
    assert last_row == ['["b"]', f"{10**20 + 1}", "new"]
    path = cli.write("t.jsonl", dump_lines([early] * EARLY_RECORD_COUNT + [early | {"ID": "x"}]))
    assert "has an id" in cli.predict_fails(3, path, "--block-size", block_size)


@pytest.mark.parametrize("keys", [("label", "label"), ("Label", "LABEL")])
@pytest.mark.parametrize("name", ["t.jsonl", "t.json"])
def test_row_with_two_values_for_one_column_is_rejected(cli, keys, name):
    def write_records(second_label):
        lines = [json.dumps({keys[0]: label, "text": text}) for label, text in ROWS[:-1]]
        lines.append(
            f'{{"{keys[0]}": "delivery", "{keys[1]}": "{second_label}", "text": "late parcel", '
            '"unused": 1, "unused": 2}'
        )
        return cli.write(name, "\n".join(lines) if name == "t.jsonl" else f"[{','.join(lines)}]")

    assert "line 6: the column 'label' has two values" in cli.fit_fails(3, write_records("billing"))
    assert cli.counts(write_records("delivery")) == oracles.counts(ROWS)
