"""Dictionary encoding, sorting and sharding of names, compared with Python's built-ins."""

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from nbdask.kernels.lexicon import Lexicon, factorize
from nbdask.kernels.shards import assign_shards
from nbdask.kernels.strings import argsort_names, join_name_pairs, take_names


@st.composite
def long_name_lists(draw):
    """Generate enough names to fill batches and force a rehash. Some differ in only one byte."""
    rng = np.random.default_rng(draw(st.integers(0)))
    name_count = draw(st.integers(0, 12_000))
    lengths, offsets, digits = rng.integers(0, draw(st.integers(1, 80)), (3, name_count)).tolist()
    return [
        f"{'x' * offset}{digit % 7}{'x' * length}"[:length]
        for length, offset, digit in zip(lengths, offsets, digits, strict=True)
    ]


short_names = st.lists(st.sampled_from(["a", "\0", "é", "abcdefgh"]), max_size=5).map("".join)
name_lists = st.lists(short_names, max_size=30) | long_name_lists()
id_lists = st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-1, 3), max_size=30)


@given(
    st.tuples(name_lists, name_lists, st.just(pa.large_string()))
    | st.tuples(id_lists, id_lists, st.just(pa.int64()))
)
def test_codes_follow_the_insertion_order_of_a_dict(example):
    first, second, data_type = example
    distinct_names, codes = factorize([pa.array(first, data_type), pa.array(second, data_type)])
    expected = {name: code for code, name in enumerate(dict.fromkeys(first + second))}
    assert distinct_names.to_pylist() == list(expected)
    assert np.concatenate(codes).tolist() == list(map(expected.get, first + second))

    indexed_names = dict.fromkeys(first)
    lexicon = Lexicon.from_names(pa.array(list(indexed_names), data_type))
    actual = lexicon.find(pa.array(second, data_type))
    assert actual.tolist() == [expected[name] if name in indexed_names else -1 for name in second]


@given(name_lists)
def test_sort_take_and_join_match_python(names):
    array = pa.array(["sliced off", *names], pa.large_string())[1:]
    order = argsort_names(array).astype(np.int32)
    assert take_names(array, order).to_pylist() == sorted(names)
    pairs = zip(sorted(names), sorted(names, reverse=True), strict=True)
    joined = join_name_pairs(array, order, array, order[::-1])
    assert joined.to_pylist() == list(map(" ".join, pairs))


def test_the_names_of_one_shard_are_distributed_evenly_in_a_hash_table():
    names = pa.array([f"{'word ' * (number % 5)}{number}" for number in range(40_000)])
    slots = Lexicon.from_names(names.filter(assign_shards(names, 8) == 3)).slots
    occupied_counts = np.count_nonzero(slots[1::2].reshape(8, -1), axis=1)
    assert 0.8 * occupied_counts.max() < occupied_counts.min()
