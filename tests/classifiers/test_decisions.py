"""Precision thresholds and top classes, for every classifier."""

import pandas as pd
import pytest

import nbdask
from tests.support.noisy_corpus import noisy
from tests.support.oracles import tsv


@pytest.mark.parametrize("classifier", ["multinomial", "linear", "knn"])
def test_accepted_rows_reach_the_requested_precision(cli, classifier):
    train = cli.write("t.tsv", tsv(noisy(0, 900)))
    test = cli.write("u.tsv", tsv(noisy(1, 2000)))
    knn_options = ("--votes", "similarity", "--neighbors", 15)
    summary = cli.fit(train, "--classifier", classifier, "--min-precision", 0.9, *knn_options)
    threshold = summary["threshold"]
    rows = pd.DataFrame(cli.predict(test, "--top", 2, "--probabilities"))
    accepted = rows[rows.accepted]
    assert threshold["reached"]
    assert rows.accepted.equals(rows.probability >= threshold["min_probability"])
    assert cli.summary["coverage"] == rows.accepted.mean() > 0.2
    precision = cli.summary["metrics"]["accepted_accuracy"]
    assert 0.88 < precision == (accepted.prediction == accepted.label).mean() < 0.97
    for row in rows[:50].itertuples():
        assert row.top[0]["class"] == row.prediction
        expected = sorted(row.probabilities.values(), reverse=True)[:2]
        assert [entry["probability"] for entry in row.top] == pytest.approx(expected)
    assert all(cli.predict(test, "--min-probability", 0)["accepted"])
    assert "accepted" in nbdask.load(cli.model).predict_table(["w1"]).column_names


@pytest.mark.parametrize(
    ("rows", "reason"),
    [(noisy(0, 30), "too few"), ([("a", "same"), ("b", "same")] * 300, "not right that often")],
)
def test_an_unreachable_precision_is_reported_with_its_reason(cli, rows, reason):
    threshold = cli.fit(cli.write("t.tsv", tsv(rows)), "--min-precision", 0.99)["threshold"]
    assert threshold["reached"] is False
    assert reason in threshold["note"]


def test_min_probability_selects_the_labels_of_a_multilabel_model(cli):
    rows = [
        (f"{label}+all" if index % 2 else label, text)
        for index, (label, text) in enumerate(noisy(0, 400))
    ]
    path = cli.write("t.tsv", tsv(rows))
    cli.fit(path, "--label-separator", "+", "--classifier", "linear")
    predictions = cli.predict(path, "--min-probability", 0.8, "--probabilities", "--top", 9)
    expected = [[name for name in row if row[name] >= 0.8] for row in predictions["probabilities"]]
    assert predictions["prediction"] == expected
    assert predictions["accepted"] == list(map(bool, expected))
    assert 0 < cli.summary["coverage"] < 1
    assert {len(top) for top in predictions["top"]} == {4}


def test_banking77_has_90_percent_coverage_at_95_percent_precision(data, cli):
    cli.fit(
        data("banking77/train.csv"),
        "--label",
        "category",
        "--classifier",
        "linear",
        "--min-precision",
        0.95,
    )
    cli.predict(data("banking77/test.csv"))
    assert cli.summary["metrics"]["accepted_accuracy"] >= 0.945
    assert cli.summary["coverage"] >= 0.9
    cli.predict(data("sms/sms.tsv"), "--format", "lines")
    assert "unlike the training data" in cli.summary["warning"]
