"""A job's memory does not grow with the number of blocks."""

import gzip
import weakref

import pytest

from nbdask.features.extraction import FeatureExtractor
from tests.support.oracles import tsv
from tests.support.sample_tables import ROWS


@pytest.mark.parametrize("name", ["t.tsv", "t.tsv.gz"])
@pytest.mark.parametrize("options", [(), ("--weighting", "tfidf"), ("--classifier", "knn")])
def test_only_a_few_blocks_are_ever_alive(cli, monkeypatch, name, options):
    matrix_references = []
    live_block_counts = []
    extract_block = FeatureExtractor.extract_block

    def extract_and_track_block(*arguments):
        block = extract_block(*arguments)
        matrix_references.append(weakref.ref(block.matrix))
        live_block_counts.append(sum(reference() is not None for reference in matrix_references))
        return block

    monkeypatch.setattr(FeatureExtractor, "extract_block", extract_and_track_block)
    content = tsv(
        (label, f"{text} n{index * 7919 % 10007}") for index, (label, text) in enumerate(ROWS * 30)
    ).encode()
    path = cli.write(name, gzip.compress(content) if name.endswith("gz") else content)
    runtime_options = ("--block-size", "1kB", "--workers", 2)
    cli.fit(path, *options, *runtime_options)
    cli.predict(path, *runtime_options)
    assert len(matrix_references) > 50
    assert max(live_block_counts) <= 8
