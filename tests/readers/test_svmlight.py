"""Results on svmlight files equal those of scikit-learn on the matrix that it exported."""

import numpy as np
import pytest
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier

from nbdask.filesystem.files import write_bytes
from tests.support.running import read_stored_counts, run_and_parse_json
from tests.support.sample_svmlight import LABELS, MATRIX, dumped


@pytest.mark.parametrize("name", ["t.svm", "plain"])
def test_naive_bayes_matches_sklearn_with_comments_and_query_ids(chunked_cli, name):
    path = chunked_cli.write(name, dumped(comment="a note", query_id=np.arange(60)))
    chunked_cli.fit(path)
    expected = MultinomialNB().fit(MATRIX, LABELS).predict_proba(MATRIX).max(1)
    assert chunked_cli.predict(path)["probability"] == pytest.approx(expected)


def test_neighbor_distances_match_sklearn(cli):
    cli.fit(path := cli.write("t.svm", dumped()), "--classifier", "knn", "--metric", "euclidean")
    actual = [[neighbor["distance"] for neighbor in row] for row in cli.predict(path)["neighbors"]]
    expected, _ = KNeighborsClassifier(3).fit(MATRIX, LABELS).kneighbors(MATRIX)
    assert actual == pytest.approx(expected, abs=1e-6)


def test_negative_weights_require_the_linear_classifier(cli):
    path = cli.write("t.svm", dumped(MATRIX - 0.5))
    assert "--classifier linear" in cli.fit_fails(3, path)
    cli.fit(path, "--classifier", "linear")
    cli.predict(path)
    assert cli.summary["metrics"]["accuracy"] > 0.85


def test_rows_may_have_several_labels_or_none(cli):
    labels = (MATRIX[:, :3] > 1).astype(int)
    cli.fit(path := cli.write("t.svm", dumped(labels=labels, multilabel=True)))
    assert cli.predict(path)["label"] == [list(map(str, np.flatnonzero(row))) for row in labels]


def test_invalid_pair_is_reported_with_its_line_number(chunked_cli):
    message = chunked_cli.fit_fails(3, chunked_cli.write("t.svm", dumped() + b"1 3:0.5 4:x\n"))
    assert "t.svm, line 61: expected id:weight, found '4:x'" in message


def test_update_and_filter_from_s3_on_a_cluster(cli, bucket, cluster):
    for name, row_slice in {"a": slice(30), "b": slice(30, None)}.items():
        write_bytes(f"{bucket}/in/{name}.svm", dumped(MATRIX[row_slice], LABELS[row_slice]))
    options = ("--model", f"{bucket}/model", "--scheduler", cluster.address, "--block-size", 900)
    run_and_parse_json("fit", f"{bucket}/in/a.svm", *options)
    assert run_and_parse_json("update", f"{bucket}/in", *options)["added"] == 30
    sums = {key: total for key, (total, _) in read_stored_counts(f"{bucket}/model")[0].items()}
    expected_sums = {
        (word_id, str(label)): MATRIX[label == LABELS, word_id].sum()
        for word_id in range(12)
        for label in (-1, 1)
    }
    assert sums == pytest.approx(expected_sums)
    summary = run_and_parse_json(
        "filter", f"{bucket}/in", *options, "--class", "1", "--out", cli.out
    )
    assert summary["kept"] == sum(MultinomialNB().fit(MATRIX, LABELS).predict(MATRIX) == 1)
