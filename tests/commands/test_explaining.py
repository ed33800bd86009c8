"""`explain` and `inspect` show values that match hand calculations, SciPy and scikit-learn."""

import numpy as np
import pytest
from scipy.stats import chi2_contingency
from sklearn.feature_extraction.text import CountVectorizer

from tests.support import sample_triples
from tests.support.bayes_oracle import FRUIT, PEERS
from tests.support.oracles import tsv
from tests.support.running import ROOT, assert_exit_code, run_and_parse_json, run_cli


def run_explain(cli, *texts):
    return run_and_parse_json("explain", "--model", cli.model, *texts)["explanations"]


def test_explanations_of_the_fruit_example_match_hand_calculations(cli):
    cli.fit(cli.write("fruit.tsv", tsv(FRUIT)))
    first, second = run_explain(cli, "a green Skinny kiwi", "green sour round")
    assert first["prior"] == {"apple": 4 / 7, "banana": 3 / 7}
    assert [row["feature"] for row in first["evidence"]] == ["skinny", "green"]
    assert first["evidence"][0]["count"] == {"apple": 0, "banana": 3}
    assert first["evidence"][0]["likelihood"]["apple"] == pytest.approx(1 / 15)
    assert list(first["score"].values()) == pytest.approx([0.007619, 0.023810], abs=1e-6)
    assert list(second["score"].values()) == pytest.approx([0.005079, 0.000496], abs=1e-6)
    assert (first["prediction"], first["ignored"]) == ("banana", ["kiwi", "a"])
    assert "0.0666667" in run_cli("explain", "--model", cli.model, "green", "skinny")[1]


@pytest.mark.parametrize("classifier", ["complement", "bernoulli"])
def test_complement_and_bernoulli_explanations_match_scikit_learn(cli, classifier):
    cli.fit(cli.write("fruit.tsv", tsv(FRUIT)), "--classifier", classifier)
    vectorizer = CountVectorizer().fit([text for _, text in FRUIT])
    sklearn_model = PEERS[classifier]().fit(
        vectorizer.transform([text for _, text in FRUIT]), [name for name, _ in FRUIT]
    )
    (explanation,) = run_explain(cli, "red")
    likelihood = np.exp(
        sklearn_model.feature_log_prob_[:, vectorizer.vocabulary_["red"]]
        * (-1 if classifier == "complement" else 1)
    )
    assert list(explanation["evidence"][0]["likelihood"].values()) == pytest.approx(likelihood)
    scores = sklearn_model.predict_joint_log_proba(vectorizer.transform(["red"]))[0]
    assert list(explanation["log_score"].values()) == pytest.approx(scores)


def test_neighbours_are_listed(cli):
    cli.fit(cli.write("fruit.tsv", tsv(FRUIT)), "--classifier", "knn", "--neighbors", 2)
    assert run_explain(cli, "yellow", "skinny")[0]["neighbors"] == [
        {"id": row, "distance": 0, "label": "banana"} for row in (4, 5)
    ]


def test_inspect_shows_priors_top_features_and_contingency_tables(cli):
    cli.fit(cli.write("fruit.tsv", tsv(FRUIT)))
    summary = run_and_parse_json("inspect", cli.model, "--feature", "Green")
    assert summary["priors"] == {"apple": 4 / 7, "banana": 3 / 7}
    assert [row["feature"] for row in summary["top_features"]["banana"]] == ["skinny", "yellow"]
    (table,) = summary["contingency"]
    expected = chi2_contingency([[2, 1], [2, 2]], correction=False)
    assert (table["observed"], table["chi2"]) == (
        [[2, 1], [2, 2]],
        pytest.approx(expected.statistic),
    )
    np.testing.assert_allclose(table["expected"], expected.expected_freq)
    assert "expected with" in run_cli("inspect", cli.model, "--feature", "green")[1]
    assert "no feature 'kiwi'" in assert_exit_code(3, "inspect", cli.model, "--feature", "kiwi")


@pytest.mark.parametrize("line_template", ["name{0}\n", "{0}\tname{0}\n"])
def test_a_vocabulary_names_word_ids(cli, line_template):
    vocabulary_path = cli.write("names.txt", "".join(map(line_template.format, range(47))))
    labels = cli.write("c.imat", sample_triples.LABELS)
    cli.fit(
        cli.write("w.imat", sample_triples.FORMS["clean"]),
        "--labels",
        labels,
        "--vocabulary",
        vocabulary_path,
    )
    (explanation,) = run_explain(cli, "name3:2", "46", "nameless")
    assert {row["feature"]: row["value"] for row in explanation["evidence"]} == {
        "name3": 2,
        "name46": 1,
    }
    assert explanation["ignored"] == ["nameless"]
    summary = run_and_parse_json("inspect", cli.model, "--feature", "name3")
    assert summary["top_features"]["1"][0]["feature"].startswith("name")
    assert sum(summary["contingency"][0]["observed"][0]) == np.count_nonzero(
        sample_triples.MATRIX[:, 3]
    )


def test_titanic_and_iris_explanations_match_hand_calculations(data, cli):
    options = ("--label", "survived", "--categorical", "sex,age group,PcClass,SibSp")
    cli.fit(data("titanic/entropyNotebookData.txt"), *options)
    (explanation,) = run_explain(cli, "sex=female", "age group=teen", "pcclass=1", "SibSp=Y")
    assert explanation["posterior"]["1"] == pytest.approx(0.9292035398230087)
    likelihoods = {row["feature"]: row["likelihood"]["1"] for row in explanation["evidence"]}
    assert (likelihoods["sex=female"], likelihoods["age group=teen"]) == pytest.approx(
        (0.75, 5 / 13)
    )
    assert "column=value" in assert_exit_code(2, "explain", "--model", cli.model, "female")

    run_and_parse_json(
        "fit", data("iris/iris.data"), "--config", ROOT / "configs/iris.toml", "--model", cli.model
    )
    (explanation,) = run_explain(
        cli, "sepal_length=6.1", "sepal_width=3", "petal_length=4.5", "petal_width=2"
    )
    assert list(explanation["evidence"][0]["count"].values()) == [0, 13, 4]
    assert list(explanation["posterior"].values()) == pytest.approx([0, 13 / 17, 4 / 17])
