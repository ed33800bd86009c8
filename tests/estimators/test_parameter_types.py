"""Integers and NumPy scalars, as parameter grids produce them, equal Python's floats and ints."""

import numpy as np
import pytest

from nbdask import estimators

GENERATOR = np.random.default_rng(0)
Y = GENERATOR.integers(0, 3, 60)
X = GENERATOR.poisson(0.5 + np.eye(3, 6)[Y])
CLASSIFIER_PARAMETERS = [
    (estimators.LinearClassifier, {"cost": 2.0, "tol": 1.0, "max_iter": 50, "bayes_prior": True}),
    (estimators.MultinomialNB, {"alpha": 2.0, "fit_prior": False}),
    (estimators.ComplementNB, {"alpha": 2.0}),
    (estimators.BernoulliNB, {"alpha": 2.0, "binarize": 1.0}),
    (estimators.KNeighborsClassifier, {"n_neighbors": 3}),
]


@pytest.mark.parametrize("scalar_type", [int, np.int64, np.uint8, np.float32])
@pytest.mark.parametrize(("estimator_type", "parameters"), CLASSIFIER_PARAMETERS)
def test_classifiers_take_any_scalar_type(estimator_type, parameters, scalar_type):
    converted = {name: scalar_type(value) for name, value in parameters.items()}
    actual = estimator_type(**converted).fit(X, Y).predict_proba(X)
    np.testing.assert_array_equal(actual, estimator_type(**parameters).fit(X, Y).predict_proba(X))


@pytest.mark.parametrize("scalar_type", [np.int64, np.uint8])
def test_transformers_take_numpy_integers(scalar_type):
    one = scalar_type(1)
    two = scalar_type(2)
    vectorizer = estimators.CountVectorizer(ngram_range=(one, two), min_df=two, max_features=two)
    vectorizer.fit(["red round", "red round", "red long"])
    assert vectorizer.get_feature_names_out().tolist() == ["red", "red round"]
    selector = estimators.SelectChi2(two, min_df=one, threshold=one).fit(X, Y)
    assert selector.get_support().sum() == 2


def test_the_vectorizer_reads_a_lone_surrogate_as_a_separator():
    vectorizer = estimators.CountVectorizer().fit(["red\ud83dround"])
    assert vectorizer.get_feature_names_out().tolist() == ["red", "round"]
