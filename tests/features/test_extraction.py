"""Columns become blocks without a reader, and both keep their rows aligned when they are joined."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from nbdask.block import Block, ReadStatistics
from nbdask.config.model_settings import create_model_spec
from nbdask.config.options import Options
from nbdask.features.extraction import FeatureExtractor
from nbdask.features.role_columns import RoleColumns
from nbdask.packing import pack_by_size
from tests.support.oracles import corpora

READ_SPEC = create_model_spec(Options(), {"stop_words": (), "word_ids": False}).reading
EXTRACTOR = FeatureExtractor(replace(READ_SPEC, numeric=("length",)))


def make_columns(rows):
    texts = pa.array([text for _, text in rows], pa.large_string())
    return RoleColumns(
        record_numbers=pa.array(range(len(rows)), pa.int64()),
        file_indices=pa.array([0] * len(rows), pa.int32()),
        labels=pa.array([label for label, _ in rows], pa.large_string()),
        text=texts,
        categorical={},
        numeric={"length": pa.array([len(text) for _, text in rows], pa.float64())},
        ids=None,
        kept={"text": texts},
        read_statistics=ReadStatistics(skipped_line_count=1),
    )


def decode_rows(matrix, column_names):
    return [
        {name: value for name, value in zip(column_names, row, strict=True) if value}
        for row in matrix.toarray().tolist()
    ]


def describe_block(block):
    return {
        "features": decode_rows(block.matrix, block.features.to_pylist()),
        "labels": decode_rows(block.labels, block.classes),
        "numbers": block.numbers.tolist(),
        "files": block.files.tolist(),
        "passed": block.passed.to_pylist(),
        "numeric": block.numeric.tolist(),
        "notes": block.notes,
    }


@given(st.lists(corpora() | st.just([]), min_size=1, max_size=3))
def test_concatenation_commutes_with_extraction(row_lists):
    batches = [make_columns(rows) for rows in row_lists]
    expected = EXTRACTOR.extract_block(RoleColumns.concatenate(batches))
    actual = Block.concatenate([EXTRACTOR.extract_block(batch) for batch in batches])
    assert describe_block(actual) == describe_block(expected)
    assert len(actual.features) == len(expected.features)
    assert actual.notes.skipped_line_count == len(batches)


def test_a_new_row_field_needs_only_its_declaration():
    @dataclass(frozen=True)
    class WeightedBlock(Block):
        weights: np.ndarray | None = None

    block = EXTRACTOR.extract_block(make_columns([("ham", "see you"), ("spam", "win cash")]))
    unweighted = WeightedBlock(**vars(block))
    weighted = replace(unweighted, weights=np.array([0.5, 2.0]))
    last_row = np.array([1])
    assert Block.concatenate([weighted.take(last_row), weighted]).weights.tolist() == [2, 0.5, 2]
    assert Block.concatenate([unweighted.take(last_row), unweighted]).weights is None


def test_packs_keep_order_and_isolate_oversized_items():
    assert pack_by_size([0, 2, 3, 1, 9, 4], int, capacity=5) == [[0, 2, 3], [1], [9], [4]]
    assert pack_by_size([], int, capacity=5) == []
