"""The nearest-neighbour kernels, compared with a brute-force search."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from nbdask.features.vocabulary import normalize_rows
from nbdask.kernels.top_k import TopKSearch
from tests.support.knn_oracle import brute_force
from tests.support.random_matrices import seeded, sizes, table


def to_search_matrix(dense, is_cosine):
    """Convert to CSR, with the unit rows that the cosine metric requires."""
    return normalize_rows(csr_array(dense)) if is_cosine else csr_array(dense)


@given(seeded, sizes, st.integers(1, 300), st.integers(1, 300), st.integers(1, 20), st.booleans())
def test_any_tiling_matches_brute_force(
    rng, extra_query_count, reference_count, column_count, k, is_cosine
):
    max_value = rng.choice([1, 9, 10**4])
    k = min(k, reference_count)
    queries = table(rng, 1 + extra_query_count, column_count, max_value)
    references = table(rng, reference_count, column_count, max_value)
    search = TopKSearch.start(to_search_matrix(queries, is_cosine), k, is_cosine)
    tile_count = rng.integers(1, min(reference_count, 5), endpoint=True)
    for positions in np.array_split(np.arange(reference_count), tile_count):
        search.search_tile(to_search_matrix(references[positions], is_cosine), positions[0])

    metric = "cosine" if is_cosine else "euclidean"
    order, distances = brute_force(references, queries, reference_count, metric)
    assert_allclose(np.sort(search.distances), distances[:, :k], atol=1e-9)
    distances_by_position = np.take_along_axis(distances, np.argsort(order), 1)
    expected = np.take_along_axis(distances_by_position, search.positions, 1)
    assert_allclose(search.distances, expected, atol=1e-9)
    assert all(len(set(positions)) == k for positions in search.positions.tolist())


@given(seeded, st.integers(1, 200), st.booleans())
def test_signed_real_values_match_brute_force(rng, column_count, is_cosine):
    def generate_matrix(row_count):
        shape = (row_count, column_count)
        return rng.normal(size=shape) * (rng.random(shape) < 0.3) * 10 ** rng.uniform(-3, 3)

    queries = generate_matrix(9)
    references = generate_matrix(300)
    search = TopKSearch.start(to_search_matrix(queries, is_cosine), 5, is_cosine)
    search.search_tile(to_search_matrix(references, is_cosine), 0)
    _, distances = brute_force(references, queries, 5, "cosine" if is_cosine else "euclidean")
    assert_allclose(np.sort(search.distances), distances, 1e-9, 1e-9)


def test_large_shared_values_do_not_cancel_small_differences():
    search = TopKSearch.start(csr_array([[1e9, 1, 3]]), 2, False)
    search.search_tile(csr_array([[1e9, 0, 0], [1e9, 1, 0]]), 0)
    assert_allclose(search.distances[0, np.argsort(search.positions[0])], [10**0.5, 3])
