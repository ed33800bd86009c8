"""The linear model against LinearSVC and its documented objective, at any partitioning."""

import numpy as np
import pytest
from sklearn.svm import LinearSVC

import nbdask
from nbdask.estimators import LinearClassifier
from nbdask.inference.loading import open_model
from nbdask.model.weights_file import WEIGHTS_CODEC
from tests.support.bayes_oracle import vectorizer
from tests.support.oracles import tsv, write_parts
from tests.support.running import assert_exit_code, run_and_parse_json, run_cli

LINEAR = ("--classifier", "linear")


def build_corpus(seed, row_count=300, class_count=3):
    """Return (label, text) rows, sorted by class."""
    rng = np.random.default_rng(seed)
    return [
        (f"c{label}", " ".join(f"w{word}" for word in rng.zipf(1.4, 8) % 60 + 3 * label))
        for label in np.sort(rng.integers(0, class_count, row_count))
    ]


def build_tfidf_matrix(corpus):
    """Return the tf-idf matrix and the labels of `corpus`."""
    labels, texts = zip(*corpus, strict=True)
    return vectorizer("tfidf").fit_transform(texts), np.array(labels)


def compute_objective(matrix, signs, weights, intercept, variances=1.0):
    """Return the objective of `nbdask.classifiers.linear.problem`, at a cost of 1."""
    losses = np.maximum(1 - signs * (matrix @ weights + intercept), 0)
    return ((weights**2 / variances).sum() + intercept**2) / 2 + (losses**2).sum()


def compute_prior_variances(matrix, is_positive):
    """Return the normalized magnitudes of the log-count ratios of the dense `matrix`."""
    positives = (matrix[is_positive] > 0).sum(axis=0)
    negatives = (matrix[~is_positive] > 0).sum(axis=0)
    fraction = positives.sum() / (matrix > 0).sum()
    positive_rates = (positives + 4 * fraction) / fraction
    negative_rates = (negatives + 4 * (1 - fraction)) / (1 - fraction)
    variances = np.abs(np.log(positive_rates) - np.log(negative_rates))
    return variances / (matrix**2 @ variances).mean()


def read_saved_weights(cli):
    model = open_model(str(cli.model)).model
    tables = model.store.read_all(WEIGHTS_CODEC, model.get_files("weights"))
    return np.vstack([table.toarray() for table in tables])


def set_shard_size(monkeypatch, batch_nonzeros):
    """Make each shard two batches of `batch_nonzeros`."""
    monkeypatch.setattr("nbdask.classifiers.linear.batches.BATCH_NONZEROS", batch_nonzeros)
    monkeypatch.setattr("nbdask.classifiers.linear.problem.SHARD_BATCHES", 2)


@pytest.mark.parametrize("class_count", [2, 5])
def test_without_the_prior_the_objective_equals_that_of_linear_svc(class_count):
    matrix, labels = build_tfidf_matrix(build_corpus(0, class_count=class_count))
    model = LinearClassifier(bayes_prior=False, tol=1e-7).fit(matrix, labels)
    reference = LinearSVC(tol=1e-8, max_iter=10**5).fit(matrix, labels)
    for index, name in enumerate(reference.classes_[-len(reference.coef_) :]):
        signs = np.where(labels == name, 1, -1)
        actual, expected = (
            compute_objective(matrix, signs, estimator.coef_[index], estimator.intercept_[index])
            for estimator in (model, reference)
        )
        assert actual == pytest.approx(expected, rel=1e-5)
    np.testing.assert_allclose(model.coef_, reference.coef_, atol=3e-3)


# With many shards, the variances are normalized on a sample, so the tolerance is wider.
@pytest.mark.parametrize(("batch_nonzeros", "max_ratio"), [(1 << 24, 1.02), (300, 1.05)])
def test_one_shard_and_many_approach_the_optimum(cli, monkeypatch, batch_nonzeros, max_ratio):
    set_shard_size(monkeypatch, batch_nonzeros)
    corpus = build_corpus(1)
    summary = cli.fit(cli.write("t.tsv", tsv(corpus)), *LINEAR, "--ngrams", 1, "--no-subwords")
    matrix, labels = build_tfidf_matrix(corpus)
    matrix = matrix.toarray()
    assert summary["converged"]
    for name, weights in zip(summary["classes"], read_saved_weights(cli), strict=True):
        signs = np.where(labels == name, 1, -1)
        variances = compute_prior_variances(matrix, labels == name)
        scales = variances**0.5
        reference = LinearSVC(tol=1e-8, max_iter=10**5).fit(matrix * scales, signs)
        optimum = compute_objective(
            matrix, signs, reference.coef_[0] * scales, reference.intercept_[0], variances
        )
        actual = compute_objective(matrix, signs, weights[:-1], weights[-1], variances)
        assert actual < optimum * max_ratio


@pytest.mark.parametrize("batch_nonzeros", [1 << 24, 9000])
def test_predictions_do_not_depend_on_files_blocks_or_workers(cli, monkeypatch, batch_nonzeros):
    set_shard_size(monkeypatch, batch_nonzeros)
    monkeypatch.setattr("nbdask.runtime.sharding._SHARD_FEATURES", 500)
    rows = build_corpus(2, class_count=20)
    test = cli.write("test.tsv", tsv(build_corpus(3, 50, 20)))
    cli.fit(cli.write("t.tsv", tsv(rows)), *LINEAR, "--workers", 1)
    expected = cli.predict(test, "--probabilities")
    # With a single batch, the row order has no effect either.
    rows = rows if batch_nonzeros == 9000 else rows[::-1]
    parts = write_parts(cli, "parts", [rows[:7], rows[7:200], rows[200:]])
    cli.fit(parts, *LINEAR, "--workers", 3, "--block-size", 2000)
    assert cli.predict(test, "--probabilities", "--block-size", 500) == expected


def test_singleton_classes_empty_texts_and_conflicting_labels_are_learned(cli):
    rows = [*build_corpus(4), ("alone", "unique words"), ("c0", ""), ("c1", "")]
    rows += [("c0", "same text")] * 3 + [("c1", "same text")]
    assert cli.fit(cli.write("t.tsv", tsv(rows)), *LINEAR)["converged"]
    predictions = cli.predict(cli.write("new.tsv", "text\nunique words\nsame text\n\n"))
    assert predictions["prediction"][:2] == ["alone", "c0"]
    assert predictions["known_features"][2] == 0


def test_a_thousand_classes_are_learned(cli):
    rows = [
        (f"c{index}", f"word{index} {suffix}")
        for index in range(1000)
        for suffix in ("this", "that")
    ]
    path = cli.write("t.tsv", tsv(rows))
    cli.fit(path, *LINEAR, "--no-subwords")
    assert cli.predict(path)["prediction"] == [label for label, _ in rows]


def test_symbols_subwords_categories_and_numbers_are_evidence(cli):
    rows = [
        ("happy", "well 😀", "red", 1),
        ("angry", "well !", "red", 1),
        ("bill", "invoice", "red", 1),
        ("blue", "well", "blue", 1),
        ("large", "well", "red", 90),
    ]
    header = "label\ttext\tcolour\tsize\n"
    columns = ("--text", "text", "--categorical", "colour", "--numeric", "size")
    cli.fit(cli.write("t.tsv", tsv(rows * 9, header)), *LINEAR, *columns)
    rows[2] = ("bill", "invoices", "red", 1)
    predictions = cli.predict(cli.write("u.tsv", tsv(rows, header)))
    assert predictions["prediction"] == [row[0] for row in rows]
    arguments = ("explain", "--model", cli.model, "invoices", "!", "colour=red", "size=3")
    (explanation,) = run_and_parse_json(*arguments)["explanations"]
    for name, score in explanation["score"].items():
        evidence_sum = sum(term["adds"][name] for term in explanation["evidence"])
        assert evidence_sum + explanation["intercept"][name] == pytest.approx(score)
    assert "parts of invoices" in run_cli(*arguments)[1]


def test_uniform_priors_raise_the_recall_of_a_rare_class(cli):
    rows = [
        (label, " ".join(text.split()[:2]))
        for index, (label, text) in enumerate(build_corpus(5, 900, 2))
        if label == "c0" or index % 12 == 0
    ]
    path = cli.write("t.tsv", tsv(rows))
    recalls = {}
    for priors in ("data", "uniform"):
        cli.fit(path, *LINEAR, "--priors", priors, "--cost", 0.05)
        cli.predict(path)
        recalls[priors] = cli.summary["metrics"]["per_class"]["c1"]["recall"]
    assert recalls["uniform"] > recalls["data"] + 0.1


def test_every_row_gets_a_label_only_if_every_training_row_had_one(cli):
    words = cli.write("w.imat", "".join(f"{10 + row % 3} {row} 1\n" for row in range(30)))
    for third_row, expected in (("1 1", ["0", "1"]), ("0 0", [])):
        labels = ("--labels", cli.write("c.txt", f"1 0\n0 1\n{third_row}\n" * 10))
        cli.fit(words, *labels, *LINEAR)
        assert cli.predict(words, *labels)["prediction"][:3] == [["0"], ["1"], expected]
        (oov_prediction,) = nbdask.load(cli.model).predict([{99: 1}])
        assert bool(oov_prediction) == bool(expected)


def test_a_fit_that_has_not_converged_logs_a_warning(cli, caplog):
    conflicting_rows = [(label, "same text") for label in "ab" * 10]
    summary = cli.fit(cli.write("t.tsv", tsv(conflicting_rows)), *LINEAR, "--cost", 10**6)
    assert summary["converged"] is False
    assert "not converged" in caplog.text


def test_update_and_merge_are_refused_with_a_remedy(cli):
    path = cli.write("t.tsv", tsv(build_corpus(0, 20)))
    cli.fit(path, *LINEAR)
    assert "Fit it again" in assert_exit_code(2, "update", path, "--model", cli.model)
    assert "Fit it again" in assert_exit_code(2, "merge", cli.model, "--model", cli.out)
