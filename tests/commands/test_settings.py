"""A model's settings apply in every command, and no option is silently ignored."""

import json
import random

import pandas as pd
import pyarrow as pa
import pytest

import nbdask
from nbdask.kernels.shards import hash_names
from tests.support import sample_triples
from tests.support.oracles import tsv
from tests.support.running import assert_exit_code, run_and_parse_json
from tests.support.sample_tables import CLEAN, ROWS


@pytest.mark.parametrize(
    "flags", [("--label", "a", "--label", "b"), ("--model", "b"), ("--tune", "--no-tune")]
)
def test_a_flag_given_twice_is_refused(cli, flags):
    assert "twice" in assert_exit_code(
        2, "fit", cli.write("t.tsv", CLEAN), "--model", cli.model, *flags
    )


def test_an_option_of_another_command_is_refused_as_a_keyword_but_not_in_a_config(cli):
    path = cli.write("t.tsv", CLEAN)
    with pytest.raises(nbdask.OptionError, match="does not take min_accuracy"):
        nbdask.sweep(path, path, min_accuracy=0.99)
    assert nbdask.fit(path, config=cli.write("job.toml", "min-accuracy = 0.99")).documents == 40


def test_folds_use_the_tokenizer_of_the_tuned_model(cli):
    rows = random.Random(0).choices([("a", "dog bites man"), ("b", "man bites dog")], k=60)
    assert nbdask.evaluate(cli.write("t.tsv", tsv(rows)), folds=3, tune=True).accuracy == 1


def test_priors_may_name_a_class_that_a_fold_lacks():
    rows = [("a", "red one"), ("b", "blue two")] * 10 + [("c", "green three")]
    assert nbdask.evaluate(rows, priors="a=1,b=1,c=1", folds=3).accuracy == 20 / 21


def test_models_with_different_read_settings_are_not_merged(cli):
    labels = cli.write("c.imat", sample_triples.LABELS)
    models = [
        nbdask.fit(
            cli.write(f"{name}.imat", sample_triples.FORMS[form]),
            labels=labels,
            vocabulary=cli.write(f"{name}.txt", f"1 {name}\n"),
        )
        for name, form in (("one", "clean"), ("other", "shuffled"))
    ]
    with pytest.raises(nbdask.OptionError, match="vocabulary"):
        nbdask.merge(models)
    frame = pd.DataFrame({"label": ["x", "y"], "c": ["p", "q"], "text": ["red", "blue"]})
    text_model = nbdask.fit(frame, categorical="c", text="text")
    with pytest.raises(nbdask.OptionError, match="text"):
        nbdask.merge([nbdask.fit(frame[::-1], categorical="c"), text_model])


def test_unknown_means_never_seen_in_training(cli):
    cli.fit(path := cli.write("t.tsv", CLEAN), "--max-features", 2)
    (cli.model / "counts-00000.parquet").unlink()
    cli.predict(path, "--max-unknown", 0)
    cli.predict(cli.write("new.tsv", "text\nnote lunch win novel\n"))
    assert cli.summary["unknown_token_share"] == 1 / 4


def test_the_hashes_that_models_store_never_change():
    words = pa.array(["a", "lunch", "internationalisation"], pa.large_string())
    assert hash_names(words).tolist() == [2568940168, 101364344, 2460851141]


def test_rows_without_text_fail_the_gate_and_an_empty_input_is_refused(cli):
    cli.fit(path := cli.write("t.tsv", CLEAN))
    cli.predict(path)
    lines = [{"text": ROWS[0][1]}] + [{"body": "win cash"}] * 9
    renamed_field_path = cli.write("new.jsonl", "\n".join(map(json.dumps, lines)))
    assert "0.90000" in cli.predict_fails(4, renamed_field_path, "--max-unknown", 0.5)
    assert "holds no row" in cli.predict_fails(3, cli.write("none.tsv", "text\n"))


def test_kept_json_values_keep_their_types(cli):
    cli.fit(cli.write("t.tsv", CLEAN))
    cli.write("in/1.jsonl", '{"text": "win", "n": 5, "meta": {"k": 5}, "ok": true}\n')
    cli.write("in/2.jsonl", '{"text": "win", "meta": {"k": "5"}}\n')
    rows = cli.predict(cli.folder / "in", "--keep", "n,meta,ok")
    assert (rows["n"], rows["ok"]) == ([5, None], [True, None])
    assert list(map(json.loads, rows["meta"])) == [{"k": 5}, {"k": "5"}]


def test_a_dot_is_the_thousands_separator_in_a_file_with_decimal_commas(cli):
    path = cli.write("t.csv", "label;x\na;1.250\nb;2,5\n")
    assert nbdask.read(path, bins="x=width:50").feature_names == ["x=1250", "x=50"]
    ambiguous_path = cli.write("u.csv", "label;x\na;1.250\nb;2\n")
    assert "thousands" in cli.fit_fails(3, ambiguous_path, "--numeric", "x")


def test_a_wide_header_is_read(cli):
    header = ",".join(["label,text", *(f"column_{index}" for index in range(7000))])
    rows = "".join(f"\n{label},some words" + ",1" * 7000 for label in "abab")
    summary = run_and_parse_json("fit", cli.write("w.csv", header + rows), "--model", cli.model)
    assert summary["documents"] == 4


@pytest.mark.parametrize(
    "ids",
    [
        pa.array([1, 2], pa.timestamp("ns")),
        pa.array([b"a" * 16, b"b" * 16], pa.uuid()),
        pa.array([{"k": 1}, {"k": 2}]),
    ],
)
@pytest.mark.parametrize("classifier", ["multinomial", "knn"])
def test_ids_of_any_type_pass_through(ids, classifier):
    table = pa.table({"id": ids, "label": ["a", "b"], "text": ["red", "blue"]})
    swapped = table.set_column(1, "label", pa.array(["b", "a"]))
    result = nbdask.predict(swapped, model=nbdask.fit(table, classifier=classifier))
    assert result.to_arrow()["id"].combine_chunks() == ids
    assert len(result.mistakes) == 2
