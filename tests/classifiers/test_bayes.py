"""Naive Bayes jobs against the oracles, on generated corpora in random files and blocks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

from tests.support import oracles
from tests.support.bayes_oracle import FRUIT, PEERS, probabilities, vectorizer
from tests.support.oracles import block_sizes, corpora, partitions, write_parts
from tests.support.running import open_cli_runner


@given(corpora(), block_sizes, st.integers(1, 2), st.data())
def test_counts_do_not_depend_on_the_partitioning(rows, block_size, ngrams, data):
    with open_cli_runner("--block-size", block_size) as cli:
        train = write_parts(cli, "train", data.draw(partitions(rows)))
        actual = cli.counts(train, "--ngrams", ngrams)
    assert actual == oracles.counts(rows, lambda text: oracles.tokens(text, ngrams))


@pytest.mark.parametrize("weighting", ["counts", "binary", "tfidf"])
@pytest.mark.parametrize("variant", PEERS)
@given(
    corpora(), corpora(), block_sizes, st.sampled_from([1, 0.01, 2.5]), st.integers(1, 2), st.data()
)
def test_probabilities_equal_scikit_learn(
    variant, weighting, train, test, block_size, alpha, min_df, data
):
    with open_cli_runner("--block-size", block_size) as cli:
        options = ("--classifier", variant, "--weighting", weighting, "--alpha", alpha)
        cli.fit(
            write_parts(cli, "train", data.draw(partitions(train))), *options, "--min-df", min_df
        )
        rows = cli.predict(write_parts(cli, "test", data.draw(partitions(test))), "--probabilities")

    text_vectorizer = vectorizer(weighting, min_df=min_df)
    reference = PEERS[variant](alpha=alpha).fit(
        text_vectorizer.fit_transform([text for _, text in train]), [label for label, _ in train]
    )
    matrix = text_vectorizer.transform([text for _, text in test])
    expected = reference.predict_proba(matrix)
    np.testing.assert_allclose(probabilities(rows), expected, atol=1e-9, rtol=0)
    np.testing.assert_allclose(rows["probability"], expected.max(axis=1), atol=1e-9, rtol=0)
    scores = np.sort(reference.predict_joint_log_proba(matrix))
    np.testing.assert_allclose(rows["margin"], scores[:, -1] - scores[:, -2], atol=1e-9)
    first_best = (expected > expected.max(axis=1, keepdims=True) - 1e-12).argmax(axis=1)
    assert rows["prediction"] == reference.classes_[first_best].tolist()
    assert rows["id"] == list(range(len(test)))
    assert rows["label"] == [label for label, _ in test]
    assert rows["known_features"] == np.diff(matrix.indptr).tolist()


@given(corpora(), corpora(), block_sizes)
def test_metrics_equal_scikit_learn(train, test, block_size):
    with open_cli_runner("--block-size", block_size) as cli:
        cli.fit(cli.write("train.tsv", oracles.tsv(train)))
        rows = cli.predict(cli.write("test.tsv", oracles.tsv(test)))
    actual = cli.summary["metrics"]
    y_true = rows["label"]
    y_pred = rows["prediction"]
    names = list(actual["per_class"])
    assert actual["accuracy"] == pytest.approx(metrics.accuracy_score(y_true, y_pred))
    for average in ("micro", "macro"):
        assert actual[f"{average}_f1"] == pytest.approx(
            metrics.f1_score(y_true, y_pred, average=average)
        )
    assert actual["confusion"] == metrics.confusion_matrix(y_true, y_pred, labels=names).tolist()
    expected = metrics.precision_recall_fscore_support(
        y_true, y_pred, labels=names, zero_division=0
    )
    by_class = [
        [scores[key] for key in ("precision", "recall", "f1", "support")]
        for scores in actual["per_class"].values()
    ]
    np.testing.assert_allclose(by_class, np.transpose(expected))


def test_the_fruit_example_matches_hand_computed_probabilities(chunked_cli):
    joint_probabilities = {
        "red round": (0.038095, 0.002976),
        "green sour round": (0.005079, 0.000496),
        "green round": (0.038095, 0.005952),
        "yellow skinny": (0.002540, 0.035714),
        "green skinny": (0.007619, 0.023810),
    }
    chunked_cli.fit(chunked_cli.write("fruit.tsv", oracles.tsv(FRUIT, "")))
    rows = chunked_cli.predict(
        chunked_cli.write("new.tsv", "text\n" + "\n".join(joint_probabilities)), "--probabilities"
    )
    expected = np.array(list(joint_probabilities.values()))
    np.testing.assert_allclose(probabilities(rows), expected / expected.sum(1)[:, None], atol=1e-4)
    assert rows["label"] == [None] * 5


@pytest.mark.parametrize(
    ("priors", "weights"), [("uniform", [0.5, 0.5]), ("Banana=3,apple=1", [0.25, 0.75])]
)
def test_explicit_priors_equal_scikit_learn(cli, priors, weights):
    train = cli.write("fruit.tsv", oracles.tsv(FRUIT))
    cli.fit(train, "--priors", priors)
    matrix = CountVectorizer().fit_transform([text for _, text in FRUIT])
    reference = MultinomialNB(class_prior=weights).fit(matrix, [label for label, _ in FRUIT])
    actual = probabilities(cli.predict(train, "--probabilities"))
    np.testing.assert_allclose(actual, reference.predict_proba(matrix), atol=1e-12)
    assert "must name just" in cli.fit_fails(2, train, "--priors", "apple=1,cherry=1")


@pytest.mark.parametrize("variant", ["multinomial", "bernoulli"])
def test_alpha_zero_gives_exact_zeros_and_an_impossible_row_gets_the_prior(cli, variant):
    cli.fit(cli.write("fruit.tsv", oracles.tsv(FRUIT)), "--alpha", 0, "--classifier", variant)
    rows = cli.predict(cli.write("new.tsv", "text\nred round\nred skinny\n"), "--probabilities")
    np.testing.assert_array_equal(probabilities(rows)[0], [1, 0])
    np.testing.assert_allclose(probabilities(rows)[1], [4 / 7, 3 / 7])
    assert rows["margin"] == [np.inf, pytest.approx(np.log(4 / 3))]
