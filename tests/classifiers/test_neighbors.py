"""k nearest neighbours against a brute-force search."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from nbdask.classifiers.knn import search as neighbors
from nbdask.runtime.executor import TaskExecutor
from tests.support.bayes_oracle import vectorizer
from tests.support.knn_oracle import brute_force
from tests.support.oracles import block_sizes, corpora, partitions, plain_text, tsv, write_parts
from tests.support.running import open_cli_runner


def compute_vote(labels, distances, votes, metric):
    """Return the winning label of one row's neighbours, and its fraction of the vote."""
    weights = 1 - distances.round(12) if metric == "cosine" else 1 / (1 + distances)
    totals = Counter()
    for label, weight in zip(labels, weights, strict=True):
        totals[label] += weight if votes == "similarity" and weights.any() else 1
    best = next(label for label in labels if totals[label] > max(totals.values()) - 1e-9)
    return best, totals[best] / totals.total()


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("weighting", ["counts", "binary", "tfidf"])
@given(
    corpora(plain_text),
    corpora(plain_text),
    block_sizes,
    st.sampled_from([1, 2, 3, 4, 40, 200]),
    st.sampled_from(["uniform", "similarity"]),
    st.integers(1, 2),
    st.data(),
)
def test_jobs_equal_brute_force_on_data_with_many_ties(
    metric, weighting, train, test, block_size, k, votes, min_df, data
):
    options = ("--metric", metric, "--weighting", weighting, "--neighbors", k, "--votes", votes)
    with open_cli_runner(
        "--block-size", block_size, "--workers", data.draw(st.integers(1, 8))
    ) as cli:
        parts = write_parts(cli, "train", data.draw(partitions(train)))
        cli.fit(parts, "--classifier", "knn", "--min-df", min_df, *options)
        rows = cli.predict(cli.write("test.tsv", tsv(test)))

    text_vectorizer = vectorizer(weighting, min_df=min_df)
    references = text_vectorizer.fit_transform([text for _, text in train]).toarray()
    queries = text_vectorizer.transform([text for _, text in test]).toarray()
    order, distances = brute_force(references, queries, k, metric)
    assert [[neighbor["id"] for neighbor in row] for row in rows["neighbors"]] == order.tolist()
    actual = [[neighbor["distance"] for neighbor in row] for row in rows["neighbors"]]
    np.testing.assert_allclose(actual, distances, atol=1e-11)
    expected_votes = [
        compute_vote([train[index][0] for index in indices], row_distances, votes, metric)
        for indices, row_distances in zip(order, distances, strict=True)
    ]
    assert rows["prediction"] == [label for label, _ in expected_votes]
    np.testing.assert_allclose(rows["probability"], [fraction for _, fraction in expected_votes])


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("case", ["ties", "too close for float32", "signed", "one outlier"])
def test_many_tiles_equal_brute_force(monkeypatch, metric, case):
    monkeypatch.setattr(neighbors, "TILE", 150)
    rng = np.random.default_rng(1)
    rows = rng.poisson(2 / np.arange(1, 61), (1300, 60))
    if case == "too close for float32":
        rows[:, 0] += 20_000
    elif case == "signed":
        rows = rows * rng.normal(size=rows.shape)
    elif case == "one outlier":
        rows[7] *= 10**9
    references = rows[:1000]
    queries = rows[990:]
    stream = (
        neighbors.References(
            csr_array(references[part]), csr_array(np.ones((len(part), 1))), pa.array(part)
        )
        for part in np.array_split(np.arange(1000), 3)
    )
    nearest = neighbors.search_references(csr_array(queries), stream, 7, metric)
    order, distances = brute_force(references, queries, 7, metric)
    np.testing.assert_allclose(nearest.distances, distances, atol=1e-11)
    np.testing.assert_array_equal(nearest.ids.to_numpy()[nearest.rows], order)


def test_a_query_without_evidence_gets_the_first_references(cli):
    train = tsv([("r1", "b", ""), ("r2", "a", "red"), ("r3", "a", "red")], "id\tlabel\ttext\n")
    cli.fit(cli.write("train.tsv", train), "--classifier", "knn", "--votes", "similarity")
    rows = cli.predict(cli.write("new.tsv", "text\nunknown\nred\n"), "--neighbors", 2)
    assert rows["neighbors"] == [
        [{"id": "r1", "distance": 1}, {"id": "r2", "distance": 1}],
        [{"id": "r2", "distance": 0}, {"id": "r3", "distance": 0}],
    ]
    assert (rows["prediction"], rows["probability"]) == (["b", "a"], [0.5, 1])


def test_the_task_count_is_linear_in_the_query_partitions(cli, monkeypatch):
    path = cli.write("t.tsv", "a\tred\nb\tblue\n" * 40)
    task_counts = []
    compute = TaskExecutor.compute

    def record_task_count(executor, collection, *arguments):
        task_counts.append(len(dict(collection.dask)))
        return compute(executor, collection, *arguments)

    cli.fit(path, "--classifier", "knn", "--block-size", 20)
    monkeypatch.setattr(TaskExecutor, "compute", record_task_count)
    cli.predict(path, "--block-size", 20, "--workers", 20)
    partition_count = len(list(cli.out.glob("part-*")))
    assert len(list(cli.model.glob("references-*"))) > 20
    assert max(task_counts) <= 4 * partition_count


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_ties_between_identical_documents_go_to_the_earliest(chunked_cli, metric):
    path = chunked_cli.write("t.tsv", "a\tsame words\nb\tother words\n" * 20)
    chunked_cli.fit(path, "--classifier", "knn", "--metric", metric)
    actual = [
        [neighbor["id"] for neighbor in row] for row in chunked_cli.predict(path)["neighbors"]
    ]
    assert actual == [[0, 2, 4], [1, 3, 5]] * 20
