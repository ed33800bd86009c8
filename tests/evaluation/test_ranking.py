"""Ranking metrics against scikit-learn's, out-of-fold probabilities, and model comparison."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from scipy.stats import binomtest
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.naive_bayes import MultinomialNB

import nbdask
from tests.support.bayes_oracle import vectorizer
from tests.support.noisy_corpus import noisy
from tests.support.oracles import tsv
from tests.support.running import run_and_parse_json, run_cli
from tests.support.sample_tables import ROWS


@pytest.mark.parametrize("max_exact_scores", [1 << 22, 2000])
def test_auc_and_average_precision_equal_scikit_learn(cli, monkeypatch, max_exact_scores):
    train = noisy(0)
    # Repetition saturates the probabilities, so only the log-odds can rank the rows.
    test = [(label, " ".join([text] * 20)) for label, text in noisy(1, 900)]
    labels = np.array([label for label, _ in test])
    count_vectorizer = vectorizer("counts")
    matrix = count_vectorizer.fit_transform([text for _, text in train])
    reference = MultinomialNB().fit(matrix, [label for label, _ in train])
    test_matrix = count_vectorizer.transform([text for _, text in test])
    logits = reference.predict_joint_log_proba(test_matrix)

    monkeypatch.setattr("nbdask.evaluation.ranking._MAX_EXACT_SCORES", max_exact_scores)
    cli.fit(cli.write("t.tsv", tsv(train)))
    predictions = cli.predict(cli.write("u.tsv", tsv(test)), "--block-size", "50kB")
    assert np.mean(np.array(predictions["probability"]) == 1) > 0.5
    metrics = cli.summary["metrics"]
    oracles = {"roc_auc": roc_auc_score, "average_precision": average_precision_score}
    for index, name in enumerate(reference.classes_):
        log_odds = logits[:, index] - logsumexp(np.delete(logits, index, axis=1), axis=1)
        for key, oracle in oracles.items():
            expected = oracle(labels == name, log_odds)
            assert metrics["per_class"][name][key] == pytest.approx(expected, abs=1e-3)
    class_aucs = [class_metrics["roc_auc"] for class_metrics in metrics["per_class"].values()]
    assert metrics["roc_auc"] == pytest.approx(np.mean(class_aucs))
    expected_confusions = Counter(
        pair for pair in zip(labels, predictions["prediction"], strict=True) if pair[0] != pair[1]
    )
    confusions = {
        (cell["label"], cell["prediction"]): cell["documents"] for cell in metrics["confused"]
    }
    assert confusions == expected_confusions
    assert metrics["majority_accuracy"] == 1 / 3
    mistake_probabilities = [mistake["probability"] for mistake in cli.summary["mistakes"]]
    assert mistake_probabilities == sorted(mistake_probabilities, reverse=True)


@pytest.mark.parametrize("options", [("--classifier", "knn"), ("--label-separator", "+")])
def test_auc_of_votes_and_multilabel_scores_equals_scikit_learn(cli, options):
    rows = [
        (f"{label}+x" if "+" in options and index % 4 == 0 else label, " ".join(text.split()[::4]))
        for index, (label, text) in enumerate(noisy(0, 150))
    ]
    cli.fit(cli.write("t.tsv", tsv(rows[:90])), *options)
    predictions = cli.predict(cli.write("u.tsv", tsv(rows[90:])), "--probabilities")
    for name, class_metrics in cli.summary["metrics"]["per_class"].items():
        y_true = [name in label for label in predictions["label"]]
        y_score = [row[name] for row in predictions["probabilities"]]
        assert class_metrics["roc_auc"] == pytest.approx(roc_auc_score(y_true, y_score), abs=1e-3)


@pytest.mark.parametrize("classifier", ["multinomial", "linear", "knn"])
def test_mislabelled_rows_have_the_lowest_out_of_fold_label_probability(cli, classifier):
    mislabelled = {4, 22}
    rows = [
        ("ham" if index in mislabelled else label, text) for index, (label, text) in enumerate(ROWS)
    ]
    train = cli.write("t.tsv", tsv(rows))
    config = cli.write("job.toml", 'out = "not here"')
    options = ("--folds", 3, "--classifier", classifier, "--block-size", 400, "--config", config)
    summary = run_and_parse_json("evaluate", train, *options, "--out", cli.out)
    predictions = pd.DataFrame(cli.rows())
    assert predictions.id.tolist() == list(range(40))
    assert predictions.label.tolist() == [label for label, _ in rows]
    assert set(predictions.nsmallest(2, "label_probability").id) == mislabelled
    assert (predictions.label == predictions.prediction).mean() == summary["metrics"]["accuracy"]
    assert run_and_parse_json("evaluate", train, *options)["out"] is None


def test_models_are_compared_in_one_pass(cli):
    train = cli.write("t.tsv", tsv(noisy(0, 200)))
    test = cli.write("u.tsv", tsv(noisy(1, 300)))
    models = [train.parent / name for name in "abc"]
    is_correct = {}
    expected_metrics = []
    for model, options in zip(models, [(), ("--max-features", 2), ("--ngrams", 2)], strict=True):
        cli.fit(train, "--model", model, *options)
        predictions = cli.predict(test, "--model", model)
        is_correct[model] = np.equal(predictions["prediction"], predictions["label"])
        expected_metrics.append(cli.summary["metrics"])
    flags = [argument for model in models for argument in ("--model", model)]
    summary = run_and_parse_json("evaluate", test, *flags, "--block-size", 5000)
    assert [entry["metrics"] for entry in summary["models"]] == expected_metrics
    for row in summary["comparison"]:
        model_correct = is_correct[Path(row["model"])]
        best_correct = is_correct[Path(row["against"])]
        win_count = int(np.sum(model_correct & ~best_correct))
        discordant_count = int(np.sum(model_correct != best_correct))
        assert row["p_value"] == pytest.approx(binomtest(win_count, discordant_count).pvalue)
    assert sorted(row["significant"] for row in summary["comparison"]) == [False, True]
    assert nbdask.evaluate(test, model=models).comparison == summary["comparison"]
    assert "more than chance" in " ".join(run_cli("evaluate", test, *flags)[1].split())
