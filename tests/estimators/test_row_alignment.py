"""X, y and sample_weight come from one evaluation of a Dask graph."""

import dask.array
import distributed
import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

from nbdask import estimators
from tests.support.dask_inputs import (
    UNORDERED_FRAME_BUILDERS,
    build_frame,
    build_merged_frame,
    build_partitioned_frame,
    build_permuted_frame,
    build_shuffled_frame,
)

FRAME = build_frame()
FEATURES = ["ham_count", "spam_count"]
EXPECTED_COUNTS = np.diag(FRAME[FEATURES].sum())


def build_text_pipeline():
    return make_pipeline(
        estimators.CountVectorizer(),
        estimators.SelectChi2(4),
        estimators.TfidfTransformer(),
        estimators.MultinomialNB(),
    )


def assert_pipeline_is_aligned(frame):
    pipeline = build_text_pipeline().fit(frame.text, frame.label)
    expected = build_text_pipeline().fit(FRAME.text, FRAME.label)
    np.testing.assert_allclose(pipeline[-1].feature_count_, expected[-1].feature_count_)
    assert pipeline.score(frame.text, frame.label) == 1


@pytest.mark.parametrize("build", UNORDERED_FRAME_BUILDERS)
def test_a_pipeline_on_one_frame_stays_aligned(build):
    assert_pipeline_is_aligned(build())


def test_a_pipeline_shares_a_p2p_shuffle(cluster):
    with distributed.Client(cluster.address):
        assert_pipeline_is_aligned(build_merged_frame())


@pytest.mark.parametrize("build", [build_permuted_frame, build_shuffled_frame])
def test_fit_and_partial_fit_count_each_row_under_its_label(build):
    frame = build()
    classifier = estimators.MultinomialNB().fit(frame[FEATURES], frame.label)
    classifier.partial_fit(frame[FEATURES], frame.label)
    np.testing.assert_array_equal(classifier.feature_count_, 2 * EXPECTED_COUNTS)


@pytest.mark.parametrize(
    "classifier", [estimators.LinearClassifier(), estimators.KNeighborsClassifier()], ids=repr
)
def test_estimators_that_load_their_rows_stay_aligned(classifier):
    frame = build_permuted_frame()
    for X in (frame[FEATURES], estimators.TfidfTransformer().fit_transform(frame[FEATURES])):
        classifier.fit(X, frame.label)
        assert classifier.score(X, frame.label) == 1


def test_score_weights_each_row_by_its_own_weight():
    classifier = estimators.MultinomialNB().fit(FRAME[FEATURES], FRAME.label)
    frame = build_permuted_frame()
    labels = frame.label.where(frame.key < 10, "ham")
    is_correct = (FRAME.key < 10) | (FRAME.label == "ham")
    accuracy = classifier.score(frame[FEATURES], labels, frame.key)
    assert accuracy == pytest.approx(np.average(is_correct, weights=FRAME.key))


@pytest.mark.parametrize("lengths", [None, True])
def test_arrays_of_one_frame_stay_aligned(lengths):
    frame = build_permuted_frame()
    X = frame[FEATURES].to_dask_array(lengths=lengths)
    for y in (frame.spam_count, frame.spam_count.to_dask_array(lengths=lengths)):
        counts = estimators.MultinomialNB().fit(X, y).feature_count_
        np.testing.assert_array_equal(counts, EXPECTED_COUNTS)


def test_slices_of_one_array_stay_aligned():
    array = dask.array.from_array(FRAME[FEATURES].to_numpy(), (50, 2))
    array = array.map_blocks(lambda rows: np.random.default_rng().permutation(rows), dtype=int)
    classifier = estimators.MultinomialNB().fit(array, array[:, 1].rechunk(70))
    np.testing.assert_array_equal(classifier.feature_count_, EXPECTED_COUNTS)


def test_separate_evaluations_of_a_shuffle_are_refused():
    frame = build_shuffled_frame()
    with pytest.raises(ValueError, match=r"persist\(\)"):
        build_text_pipeline().fit(frame.text, frame.label.compute())
    with pytest.raises(ValueError, match=r"persist\(\)"):
        estimators.MultinomialNB().fit(frame[FEATURES].to_dask_array(), frame.label)
    frame = frame.persist()
    classifier = estimators.MultinomialNB().fit(frame[FEATURES].to_dask_array(), frame.label)
    np.testing.assert_array_equal(classifier.feature_count_, EXPECTED_COUNTS)


@pytest.mark.parametrize("frame", [FRAME, build_partitioned_frame()])
def test_labels_with_a_permuted_index_are_refused(frame):
    labels = FRAME.label.sample(frac=1, random_state=0)
    for estimator, X in (
        (estimators.MultinomialNB(), frame[FEATURES]),
        (estimators.TfidfTransformer(), frame[FEATURES]),
        (build_text_pipeline(), frame.text),
    ):
        with pytest.raises(ValueError, match="in another order"):
            estimator.fit(X, labels)


def test_a_pipeline_refuses_dask_labels_with_a_permuted_index():
    frame = build_partitioned_frame()
    permuted_frame = build_permuted_frame()
    for texts, labels in (
        (permuted_frame.text.persist(), permuted_frame.label.persist()),
        (permuted_frame.text, frame.label),
        (FRAME.text, permuted_frame.label),
    ):
        with pytest.raises(ValueError, match="in another order"):
            build_text_pipeline().fit(texts, labels)


def test_a_pipeline_accepts_derived_columns_of_one_frame():
    frame = build_permuted_frame()
    pipeline = build_text_pipeline().fit(frame.text.str.lower(), frame.label.str.upper())
    assert pipeline.score(FRAME.text, FRAME.label.str.upper()) == 1
