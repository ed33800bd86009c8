"""Tests of --tune: the search, its objectives and the calibration of the winner."""

import gzip
import itertools
from collections import Counter

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, f1_score

from nbdask.evaluation.calibration import ValidationScores
from nbdask.evaluation.decisions import softmax
from nbdask.evaluation.label_thresholds import find_best_thresholds, find_shared_threshold
from nbdask.inference.loading import open_model
from nbdask.tuning import evaluator
from nbdask.tuning.objectives import compute_row_scores
from nbdask.tuning.sampling import get_fold_indices
from tests.support.bayes_oracle import PEERS, vectorizer
from tests.support.noisy_corpus import noisy
from tests.support.oracles import tsv, write_parts
from tests.support.running import run_and_parse_json, run_cli
from tests.support.sample_tables import CLEAN


def test_leaderboard_scores_are_those_of_refits(cli, monkeypatch):
    samples = []
    build_sample_block = evaluator.build_sample_block

    def record_sample(*arguments):
        samples.append(build_sample_block(*arguments))
        return samples[-1]

    monkeypatch.setattr(evaluator, "build_sample_block", record_sample)
    rows = noisy(0, 90)
    options = ("--tune", "--ngrams", 1, "--no-symbols", "--alpha", 0.5)
    tuning = cli.fit(cli.write("t.tsv", tsv(rows)), *options)["tuning"]
    labels, texts = (np.array(column)[samples[0].numbers] for column in zip(*rows, strict=True))
    assert len(tuning["leaderboard"]) > 3
    for candidate in tuning["leaderboard"]:
        correct_count = 0
        for fold in range(5):
            is_test = get_fold_indices(samples[0]) == fold
            assert set(Counter(labels[is_test]).values()) == {6}
            encoder = vectorizer(candidate["weighting"])
            oracle = PEERS[candidate["classifier"]](alpha=0.5)
            oracle.fit(encoder.fit_transform(texts[~is_test]), labels[~is_test])
            y_pred = oracle.predict(encoder.transform(texts[is_test]))
            correct_count += np.sum(y_pred == labels[is_test])
        assert candidate["score"] == pytest.approx(correct_count / 90)


def test_neither_partitioning_nor_row_order_changes_the_search(cli, monkeypatch):
    rows = noisy(2, 150)
    options = ("--tune", "--ngrams", 1, "--no-subwords")
    expected = cli.fit(cli.write("t.tsv", tsv(rows)), *options)["tuning"]
    assert {row["classifier"] for row in expected["leaderboard"]} >= {"linear", "multinomial"}
    assert cli.fit(cli.write("u.tsv", tsv(sorted(rows))), *options)["tuning"] == expected
    monkeypatch.setattr(evaluator, "MAX_SAMPLE_NONZEROS", 300)
    options = ("--tune", "--weighting", "counts")
    sampled = cli.fit(cli.write("t.tsv.gz", gzip.compress(tsv(rows).encode())), *options)
    directory = write_parts(cli, "parts", [rows[:9], rows[9:]])
    assert cli.fit(directory, *options, "--block-size", 2000)["tuning"] == sampled["tuning"]
    assert sampled["documents"] == 150
    assert 40 < sampled["tuning"]["documents"] < 80


def test_an_insignificant_gain_keeps_the_defaults(cli):
    rng = np.random.default_rng(2)
    rows = [(label, " ".join(f"w{w}" for w in rng.integers(0, 30, 5))) for label in "ab" * 30]
    tuning = cli.fit(cli.write("t.tsv", tsv(rows)), "--tune", "--weighting", "counts")["tuning"]
    assert tuning["leaderboard"][0]["score"] > tuning["score"] == tuning["baseline"]["score"]


@pytest.mark.parametrize("multilabel", [False, True])
def test_row_scores_average_to_each_objective(multilabel):
    rng = np.random.default_rng(0)
    y_true = (
        rng.random((80, 4)) < 0.3 if multilabel else rng.integers(0, 4, 80)[:, None] == np.arange(4)
    )
    values = y_true + rng.normal(size=y_true.shape)
    validation = ValidationScores(values, y_true, np.zeros(80), values.argmax(axis=1))
    ranked = values if multilabel else softmax(values)
    precision = compute_row_scores(validation, "average-precision", multilabel).mean()
    assert precision == pytest.approx(average_precision_score(y_true, ranked))
    for objective, average in (("accuracy", "micro"), ("macro-f1", "macro")):
        y_pred = values == values.max(axis=1, keepdims=True)
        if multilabel:
            y_pred = values > find_shared_threshold(values, y_true, average == "macro", False)
        expected = f1_score(y_true, y_pred, average=average)
        assert compute_row_scores(validation, objective, multilabel).mean() == pytest.approx(
            expected
        )


@pytest.mark.parametrize("classifier", ["multinomial", "knn"])
def test_explicit_options_stay_fixed_and_probabilities_are_calibrated(cli, classifier):
    train = cli.write("t.tsv", tsv(noisy(0)))
    test = cli.write("u.tsv", tsv(noisy(1, 1500)))
    options = (train, "--classifier", classifier, "--weighting", "counts")
    cli.fit(*options)
    cli.predict(test)
    untuned_error = cli.summary["metrics"]["calibration_error"]
    tuning = cli.fit(*options, "--tune")["tuning"]
    assert not {"classifier", "weighting"} & tuning["chosen"].keys()
    assert cli.fit(*options, "--tune", "--block-size", "3kB")["tuning"] == tuning
    cli.predict(test)
    assert cli.summary["metrics"]["calibration_error"] < min(0.06, untuned_error / 2)

    before = open_model(str(cli.model)).manifest
    run_and_parse_json("update", test, "--model", cli.model)
    after = open_model(str(cli.model)).manifest
    assert (after.options, after.calibration, after.tuning) == (
        before.options,
        before.calibration,
        tuning,
    )
    assert "candidates" in run_cli("inspect", cli.model)[1]


def test_tuning_reports_its_limitations(cli):
    path = cli.write("t.tsv", tsv(noisy(0, 30)))
    options = ("--tune", "--weighting", "tfidf", "--alpha", 1, "--objective", "macro-f1")
    tuning = cli.fit(path, *options)["tuning"]
    assert (tuning["metric"], "--weighting counts" in tuning["note"]) == ("macro_f1", True)
    assert "too little" in cli.fit_fails(3, cli.write("u.tsv", "a\tone\nb\ttwo\n"), "--tune")
    assert "--tune" in cli.fit_fails(2, path, "--objective", "macro-f1")


def test_thresholds_reach_the_best_micro_f1():
    rng = np.random.default_rng(0)
    y_true = rng.random((12, 3)) < [0.5, 0.3, 0.1]
    scores = (y_true + rng.normal(size=y_true.shape)).round(1)
    threshold_grid = itertools.product(*([-9, *column] for column in scores.T))
    best_f1 = max(
        2 * (y_true & (scores > thresholds)).sum() / (y_true.sum() + (scores > thresholds).sum())
        for thresholds in threshold_grid
    )
    y_pred = scores > find_best_thresholds(scores, y_true)
    assert f1_score(y_true, y_pred, average="micro") == pytest.approx(best_f1)


@pytest.mark.parametrize(
    ("name", "options", "min_f1"),
    [
        ("20news", ("--classifier", "linear"), 0.872),
        ("thucnews", ("--tune",), 0.873),
        ("reuters", ("--classifier", "linear", "--label-separator", ","), 0.872),
    ],
)
def test_real_corpora(data, cli, name, options, min_f1):
    cli.fit(data(f"{name}/train.tsv.gz"), *options)
    cli.predict(data(f"{name}/test.tsv.gz"))
    assert cli.summary["metrics"]["micro_f1"] >= min_f1
    assert cli.summary["metrics"]["calibration_error"] <= (0.06 if name == "reuters" else 0.04)


@pytest.mark.parametrize(("classifier", "min_f1"), [("multinomial", 0.71), ("knn", 0.755)])
def test_real_rcv1_after_tuning(data, cli, classifier, min_f1):
    labels = ("--labels", data("rcv1/cats.imat.txt"))
    cli.fit(
        data("rcv1/words.imat.txt"),
        *labels,
        "--tune",
        "--classifier",
        classifier,
        "--weighting",
        "tfidf",
    )
    cli.predict(data("rcv1/testwords.imat.txt"), "--labels", data("rcv1/testcats.imat.txt"))
    assert cli.summary["metrics"]["micro_f1"] >= min_f1


@pytest.mark.parametrize("classifier", ["knn", "linear", "multinomial"])
def test_a_class_of_one_row_is_tuned_and_has_the_lowest_label_probability(cli, classifier):
    path = cli.write("t.tsv", CLEAN + "aaa\tzebra stripes\n")
    assert (
        cli.fit(path, "--classifier", classifier, "--tune", "--min-precision", 0.9)["documents"]
        == 41
    )
    run_and_parse_json(
        "evaluate",
        path,
        "--classifier",
        classifier,
        "--folds",
        3,
        "--out",
        cli.out,
        "--keep",
        "text",
    )
    rows = cli.rows()
    assert min(zip(rows["label_probability"], rows["text"], strict=True)) == (0, "zebra stripes")
