"""The estimators against scikit-learn's, on NumPy, SciPy, pydata/sparse and Dask input."""

import subprocess
import sys

import dask.array
import dask.bag
import dask.dataframe
import numpy as np
import pytest
import sparse
from dask_ml.model_selection import GridSearchCV
from dask_ml.wrappers import Incremental, ParallelPostFit
from scipy.sparse import csr_matrix
from sklearn import naive_bayes, neighbors
from sklearn.base import clone
from sklearn.feature_extraction import text
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from nbdask import estimators
from tests.support import oracles
from tests.support.running import ROOT
from tests.support.sample_tables import FRAME

RNG = np.random.default_rng(0)
Y = np.sort(RNG.choice([2, 10, 33], 90))
X = RNG.gamma(1, 1, (90, 12)) * (
    RNG.random((90, 12)) < 0.3 + (Y[:, None] % 12 == np.arange(12)) / 2
)
X[:, 5] = 0


def build_dask_rows(convert):
    """Return X in three chunks, one of them empty, each passed through `convert`."""
    return dask.array.from_array(X, ((40, 0, 50), (12,))).map_blocks(convert)


def erase_chunk_sizes(array):
    """Return `array` with chunks of unknown length."""
    parts = (
        dask.array.from_delayed(part, (np.nan, *array.shape[1:]), meta=array._meta)
        for part in array.to_delayed().ravel()
    )
    return dask.array.concatenate(list(parts))


INPUT_BUILDERS = {
    "NumPy": lambda: (X, Y),
    "SciPy": lambda: (csr_matrix(X), Y),
    "pydata": lambda: (sparse.COO(X), Y),
    "Dask, column chunks": lambda: (dask.array.from_array(X, (25, 5)), dask.array.from_array(Y, 7)),
    "Dask, SciPy chunks": lambda: (build_dask_rows(csr_matrix), Y),
    "Dask, sparse chunks": lambda: (build_dask_rows(sparse.COO), dask.array.from_array(Y)),
    "Dask, unknown length": lambda: (
        erase_chunk_sizes(build_dask_rows(csr_matrix)),
        erase_chunk_sizes(dask.array.from_array(Y, ((40, 0, 50),))),
    ),
}


def to_numpy(result, source):
    """Return `result` as a NumPy array, after asserting that it is lazy only if `source` is."""
    assert dask.is_dask_collection(result) == dask.is_dask_collection(source)
    result = result.compute() if dask.is_dask_collection(result) else result
    return np.asarray(result.todense() if hasattr(result, "todense") else result)


def get_expected_failures(estimator):
    if isinstance(estimator, estimators.KNeighborsClassifier):
        return {"check_classifiers_train": "a tied vote goes to the nearest neighbour's class"}
    return {}


@parametrize_with_checks(
    [getattr(estimators, name)() for name in estimators.__all__ if name != "CountVectorizer"],
    expected_failed_checks=get_expected_failures,
)
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("input_type", INPUT_BUILDERS)
@pytest.mark.parametrize("name", ["MultinomialNB", "ComplementNB", "BernoulliNB"])
def test_naive_bayes_equals_scikit_learn(input_type, name):
    rows, labels = INPUT_BUILDERS[input_type]()
    reference = getattr(naive_bayes, name)(alpha=0.4).fit(X, Y)
    model = getattr(estimators, name)(alpha=0.4).fit(rows, labels)
    for attribute in (
        "classes_",
        "class_count_",
        "class_log_prior_",
        "feature_count_",
        "feature_log_prob_",
    ):
        np.testing.assert_allclose(getattr(model, attribute), getattr(reference, attribute))
    for method in ("predict", "predict_proba", "predict_log_proba"):
        np.testing.assert_allclose(
            to_numpy(getattr(model, method)(rows), rows), getattr(reference, method)(X), atol=1e-9
        )
    assert model.score(rows, labels) == pytest.approx(reference.score(X, Y))


@pytest.mark.parametrize("input_type", INPUT_BUILDERS)
def test_transformers_and_neighbours_equal_their_oracles(input_type):
    rows, labels = INPUT_BUILDERS[input_type]()
    for options in ({}, {"norm": "l1", "sublinear_tf": True}, {"norm": None, "use_idf": False}):
        actual = to_numpy(estimators.TfidfTransformer(**options).fit_transform(rows), rows)
        np.testing.assert_allclose(
            actual, text.TfidfTransformer(**options).fit_transform(X).toarray()
        )
    selector = estimators.SelectChi2(3).fit(rows, labels)
    scores = [oracles.chi_squared(column, Y) for column in X.T]
    np.testing.assert_allclose(selector.scores_, scores)
    np.testing.assert_array_equal(
        to_numpy(selector.transform(rows), rows), X[:, np.sort(np.argsort(scores)[-3:])]
    )
    model = estimators.KNeighborsClassifier(4, weights="distance").fit(rows, labels)
    reference = neighbors.KNeighborsClassifier(4, weights="distance").fit(X, Y)
    np.testing.assert_allclose(model.predict_proba(X + 0.1), reference.predict_proba(X + 0.1))
    np.testing.assert_array_equal(to_numpy(model.predict(rows), rows), model.predict(X))


def test_partial_fit_takes_new_classes_and_declared_ones():
    model = estimators.MultinomialNB()
    for indices in reversed(np.array_split(np.arange(90), 5)):
        model.partial_fit(X[indices], Y[indices])
    np.testing.assert_allclose(
        model.predict_proba(X), naive_bayes.MultinomialNB().fit(X, Y).predict_proba(X)
    )
    assert not model.partial_fit(X, Y, classes=[1, 2]).predict_proba(X)[:, 0].any()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"min_df": 6, "max_df": 0.9},
        {"ngram_range": (2, 3), "binary": True},
        {"stop_words": ["note"], "token_pattern": r"\w{3}"},
        {"stop_words": "english", "max_features": 3},
        {"vocabulary": ["win", "absent", "cash"]},
    ],
)
@pytest.mark.parametrize("input_type", ["list", "bag", "series"])
def test_the_vectorizer_equals_scikit_learn_over_all_partitions(options, input_type, monkeypatch):
    monkeypatch.setattr("nbdask.estimators.text._CHUNK_BYTES", 200)
    texts = {
        "list": FRAME.text.tolist(),
        "bag": dask.bag.from_sequence(FRAME.text, npartitions=8),
        "series": dask.dataframe.from_pandas(FRAME.text, 8),
    }[input_type]
    vectorizer = clone(estimators.CountVectorizer(**options))
    reference = text.CountVectorizer(**options)
    expected = reference.fit_transform(FRAME.text).toarray()
    np.testing.assert_array_equal(to_numpy(vectorizer.fit_transform(texts), texts), expected)
    np.testing.assert_array_equal(to_numpy(vectorizer.transform(texts), texts), expected)
    assert vectorizer.vocabulary_ == reference.vocabulary_


def test_a_pipeline_runs_on_a_bag():
    texts = dask.bag.from_sequence(FRAME.text, npartitions=3)
    labels = dask.bag.from_sequence(FRAME.label, npartitions=3)
    pipeline = make_pipeline(
        estimators.CountVectorizer(),
        estimators.SelectChi2(6),
        estimators.TfidfTransformer(),
        estimators.MultinomialNB(),
    )
    assert pipeline.fit(texts, labels).predict(texts).compute().tolist() == FRAME.label.tolist()
    assert pipeline.score(texts, FRAME.label) == 1


def test_dask_ml_wrappers_accept_the_estimators():
    rows = dask.array.from_array(X, (30, 12))
    labels = dask.array.from_array(Y, 30)
    expected = naive_bayes.MultinomialNB().fit(X, Y).predict(X)
    for wrapper in (ParallelPostFit, Incremental):
        np.testing.assert_array_equal(
            wrapper(estimators.MultinomialNB()).fit(rows, labels).predict(rows).compute(), expected
        )
    grid = {"alpha": [0.1, 30]}
    search = GridSearchCV(estimators.MultinomialNB(), grid, cv=3).fit(X, Y)
    reference = GridSearchCV(naive_bayes.MultinomialNB(), grid, cv=3).fit(X, Y)
    np.testing.assert_allclose(
        search.cv_results_["mean_test_score"], reference.cv_results_["mean_test_score"]
    )


def test_the_grid_search_job_reaches_its_accuracy():
    output = subprocess.check_output([sys.executable, ROOT / "jobs/grid_search.py"], text=True)
    assert float(output.split()[1]) > 0.6
