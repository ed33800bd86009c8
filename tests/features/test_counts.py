"""Counts add in any order, and selection follows SciPy's chi-squared."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbdask.block import Block
from nbdask.config.model_settings import create_model_spec
from nbdask.config.options import Options
from nbdask.features.labels import encode_labels
from nbdask.features.partial_counts import PartialCounts
from nbdask.features.selection import compute_chi_squared
from nbdask.features.tokenizer import Tokenizer
from nbdask.inference.loading import open_model
from nbdask.model.counts_writer import CountsWriter
from tests.support import oracles
from tests.support.oracles import block_sizes, corpora
from tests.support.running import open_cli_runner, read_stored_counts, run_and_parse_json

READ_SPEC = create_model_spec(Options(), {"stop_words": (), "word_ids": False}).reading


@given(corpora(), block_sizes, st.sampled_from([0, 0.7, 1.9]), st.integers(1, 6))
def test_chi_squared_is_scipys_and_selects_with_ties_in_name_order(
    rows, block_size, min_chi2, max_features
):
    labels = [label for label, _ in rows]
    word_sets = [set(oracles.tokens(text)) for _, text in rows]
    expected = {
        word: oracles.chi_squared([word in words for words in word_sets], labels)
        for word in sorted(set().union(*word_sets))
    }
    significant_words = [word for word in expected if expected[word] > min_chi2 + 1e-9]
    top_words = sorted(significant_words, key=lambda word: (-round(expected[word], 9), word))[
        :max_features
    ]
    with open_cli_runner("--block-size", block_size) as cli:
        train = cli.write("train.tsv", oracles.tsv(rows))
        cli.fit(train)
        counts = open_model(str(cli.model)).model.read_counts()
        assert counts.features.to_pylist() == list(expected)
        actual = compute_chi_squared(counts.documents, counts.class_sizes)
        np.testing.assert_allclose(actual, list(expected.values()), rtol=1e-10, atol=1e-12)
        options = (train, "--min-chi2", min_chi2, "--max-features", max_features)
        if top_words:
            assert {word for word, _ in cli.counts(*options)[0]} == set(top_words)
        else:
            assert "none is left" in cli.fit_fails(3, *options)


@pytest.mark.parametrize("selection", [(), ("--min-df", 3), ("--max-features", 50)])
@pytest.mark.parametrize("weighting", ["counts", "tfidf"])
def test_a_sharded_vocabulary_gives_the_same_model(cli, monkeypatch, selection, weighting):
    rng = np.random.default_rng(0)
    rows = [
        (f"c{index % 3}", " ".join(f"w{word_id}" for word_id in rng.zipf(1.2, 20) + index % 3))
        for index in range(300)
    ]
    train = cli.write("train.tsv", oracles.tsv(rows))
    options = (train, "--block-size", "2kB", "--weighting", weighting, *selection)
    unsharded = cli.counts(*options)
    predicted = cli.predict(train)
    top_features = run_and_parse_json("inspect", cli.model)["top_features"]
    monkeypatch.setattr("nbdask.runtime.sharding._SHARD_FEATURES", 500)
    shard_indices = set()
    write_shard = CountsWriter.write_shard

    def record_and_write_shard(writer, shard, *arguments):
        shard_indices.add(shard.shard_index)
        return write_shard(writer, shard, *arguments)

    monkeypatch.setattr(CountsWriter, "write_shard", record_and_write_shard)
    cli.fit(*options)
    assert len(shard_indices) > 2
    sharded = read_stored_counts(cli.model)
    assert sharded[1] == unsharded[1]
    assert sharded[0].keys() == unsharded[0].keys()
    np.testing.assert_allclose(
        [sharded[0][key] for key in unsharded[0]], list(unsharded[0].values())
    )
    np.testing.assert_allclose(cli.predict(train)["margin"], predicted["margin"], atol=1e-9)
    assert run_and_parse_json("inspect", cli.model)["top_features"] == top_features


@given(st.lists(corpora(), min_size=3, max_size=3))
def test_adding_partial_counts_is_associative_commutative_and_pure(parts):
    def convert_to_lists(partial_counts):
        counts = partial_counts.to_counts()
        arrays = (counts.sums.toarray(), counts.documents.toarray(), counts.class_sizes)
        return counts.features.to_pylist(), counts.classes, [array.tolist() for array in arrays]

    def count_rows(rows):
        labels, texts = (pa.array(column, pa.large_string()) for column in zip(*rows, strict=True))
        return PartialCounts.from_block(
            Block.from_matrix(*Tokenizer().count(texts), *encode_labels(labels, READ_SPEC))
        )

    first, second, third = map(count_rows, parts)
    expected = convert_to_lists(count_rows([row for rows in parts for row in rows]))
    assert (
        convert_to_lists((first + second) + third)
        == convert_to_lists(third + (second + first))
        == expected
    )
    assert convert_to_lists(first) == convert_to_lists(count_rows(parts[0]))
