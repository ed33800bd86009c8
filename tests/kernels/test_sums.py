"""Kernels on sparse matrices, compared with the same operations on dense arrays."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from nbdask.kernels.aggregation import count_tokens, sum_rows_by_group
from nbdask.kernels.csr import hstack_csr, replace_values
from nbdask.kernels.scores import compute_scores, count_feature_coverage, densify_weight_rows
from nbdask.kernels.shards import partition_features
from nbdask.kernels.triples import sort_triples
from tests.support.random_matrices import seeded, sizes, table


@given(seeded, sizes, sizes, st.sampled_from([9, 2**24, 2**31, 10**12]))
def test_group_sums_hstack_and_partitioning_match_numpy(rng, row_count, column_count, max_value):
    dense = table(rng, row_count, column_count, max_value)
    membership = table(rng, 5, row_count, 1)
    expected_sums = membership @ dense
    expected_counts = membership @ (dense > 0)
    sums, document_counts = sum_rows_by_group(csr_array(membership), csr_array(dense))
    assert_array_equal(sums.toarray(), expected_sums)
    assert_array_equal(replace_values(sums, document_counts).toarray(), expected_counts)
    assert_array_equal(hstack_csr([sums, sums]).toarray(), np.tile(expected_sums, 2))

    shard_by_feature = rng.integers(0, 3, column_count, np.uint8)
    features_by_shard = [np.flatnonzero(shard_by_feature == shard) for shard in range(4)]
    shards = partition_features(sums, document_counts, shard_by_feature, features_by_shard)
    for features, (shard_sums, shard_counts) in zip(features_by_shard, shards, strict=True):
        assert_array_equal(shard_sums.toarray(), expected_sums[:, features])
        actual_counts = replace_values(shard_sums, shard_counts).toarray()
        assert_array_equal(actual_counts, expected_counts[:, features])


def test_a_sum_that_overflows_int32_is_exact():
    matrix = csr_array(np.full((2, 1), 2**30, np.int32))
    assert sum_rows_by_group(csr_array([[1, 1]]), matrix)[0].toarray().tolist() == [[2**31]]


@given(seeded, sizes, st.integers(1, 40))
def test_triples_are_sorted_and_counted_as_in_python(rng, triple_count, word_count):
    triples = rng.integers(0, (word_count, 7, 4), (triple_count, 3))
    sorted_triples, indptr = sort_triples(triples, triples[:, 1], 7, np.int64)
    assert sorted_triples.tolist() == sorted(triples.tolist(), key=lambda triple: triple[1])

    keep_mask = rng.random(word_count) < 0.8
    expected = Counter()
    for word, document, count in triples.tolist():
        expected[document, keep_mask[:word].sum()] += count * keep_mask[word]
    codes = sorted_triples[:, 0].astype(np.int32)
    matrix = count_tokens(codes, indptr, keep_mask, sorted_triples[:, 2])
    assert dict(matrix.todok().items()) == +expected


@given(seeded, sizes, sizes, st.integers(1, 250), st.integers(1, 35))
def test_scores_equal_the_dense_product(rng, row_count, column_count, feature_count, class_count):
    dense = table(rng, row_count, column_count)
    matrix = csr_array(dense)
    weights = table(rng, feature_count, class_count) / 7
    feature_indices = rng.integers(-1, feature_count, column_count)
    groups = rng.integers(0, 3, feature_count)
    baselines = rng.normal(size=(3, class_count))
    expected = (dense * (feature_indices >= 0)) @ (weights + baselines[groups])[feature_indices]
    densified = densify_weight_rows(csr_array(weights), class_count, lambda _, submatrix: submatrix)
    actual = compute_scores(matrix, feature_indices, densified, groups, baselines)
    assert_allclose(actual, expected, atol=1e-9)

    column_flags = rng.integers(0, 4, column_count, np.uint8)
    known_counts, totals = count_feature_coverage(matrix, column_flags)
    assert_array_equal(known_counts, (dense[:, column_flags % 2 == 0] > 0).sum(axis=1))
    assert totals.tolist() == [dense[:, column_flags == flags].sum() for flags in range(4)]
