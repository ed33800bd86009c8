"""Pruning the saved weights of the linear model changes no result that matters."""

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

import nbdask
from nbdask.inference.loading import open_model
from nbdask.model.weights_file import WEIGHTS_CODEC

FEATURE_COUNT = 40


def build_counts(seed, row_count=300):
    generator = np.random.default_rng(seed)
    labels = np.arange(row_count) % 3
    rates = 1 + (np.arange(FEATURE_COUNT) % 3 == labels[:, None])
    return generator.poisson(rates).astype(float), labels


def fit_with_and_without_pruning(monkeypatch, train, **options):
    pruned = nbdask.fit(train, classifier="linear", **options)
    monkeypatch.setattr(
        "nbdask.classifiers.linear.pruning.select_weights", lambda _, weights, __: weights != 0
    )
    return pruned, nbdask.fit(train, classifier="linear", **options)


def count_saved_weights(result):
    model = open_model(result.model).model
    return sum(
        weights.nnz for weights in model.store.read_all(WEIGHTS_CODEC, model.get_files("weights"))
    )


@pytest.mark.parametrize(
    ("scales", "outlier", "options"),
    [
        (1e4, 0, {}),
        (1e4, 0, {"bayes_prior": False}),
        (10.0 ** (np.arange(FEATURE_COUNT) % 8 - 2), 0, {"bayes_prior": False}),
        (1, 0, {"cost": 1e-6}),
        (1, 1e7, {"cost": 1e-6, "bayes_prior": False}),
        (1, 0, {"cost": 1e-6, "weighting": "tfidf"}),
        (1, 0, {"cost": 1e-6, "weighting": "binary"}),
        (1e3, 0, {"cost": 1e6}),
    ],
)
def test_probabilities_equal_those_without_pruning(tmp_path, monkeypatch, scales, outlier, options):
    counts, labels = build_counts(0)
    outlier_column = np.eye(len(counts), 1) * outlier
    path = str(tmp_path / "train.svm")
    dump_svmlight_file(np.hstack([counts * scales, outlier_column]), labels, path)
    results = fit_with_and_without_pruning(monkeypatch, path, **{"weighting": "counts"} | options)
    rows = [dict(enumerate(row)) for row in (build_counts(1)[0] * scales).tolist()]
    actual, expected = (nbdask.load(result).predict_proba(rows) for result in results)
    assert np.mean(actual.argmax(axis=1) == expected.argmax(axis=1)) >= 0.99
    assert np.abs(actual - expected).mean() < 0.003


def test_a_default_model_drops_its_negligible_weights(monkeypatch):
    generator = np.random.default_rng(0)
    rows = [
        (f"c{label}", " ".join(f"w{word}" for word in generator.integers(0, 30, 8) + 25 * label))
        for label in np.arange(400) % 20
    ]
    pruned, complete = fit_with_and_without_pruning(monkeypatch, rows)
    assert count_saved_weights(pruned) < 0.7 * count_saved_weights(complete)
    assert nbdask.load(pruned).predict(rows) == nbdask.load(complete).predict(rows)
