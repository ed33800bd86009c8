"""Builds blocks from in-memory input, for the Python API."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from nbdask.block import Block, ReadStatistics
from nbdask.errors import InputError
from nbdask.features.word_weights import build_map_array, find_invalid_weights
from nbdask.kernels.arrays import Int64Array
from nbdask.readers.arrow_types import decode_extension
from nbdask.readers.column_paths import resolve_paths
from nbdask.readers.nested import get_nested_column
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.roles import arrange_columns_by_role
from nbdask.readers.rows import Rows


def _raise_first_error(row_indices: Int64Array, reasons: list[str]) -> NoReturn:
    """Raise InputError for the first bad row, as in-memory input allows no rejections."""
    raise InputError(f"Row {row_indices[0] + 1}: {reasons[0]}")


def create_block_from_table(table: pa.Table, reader_config: ReaderConfig) -> Block:
    """Extract the features of all rows of `table`. Raises InputError if any row is bad."""
    paths = resolve_paths(table.schema, reader_config.required_columns, "The input", reader_config)
    rows = Rows(
        columns={
            name: decode_extension(get_nested_column(table, path)) for name, path in paths.items()
        },
        record_indices=np.arange(len(table)),
        file_indices=np.zeros(len(table), int),
        make_rejections=_raise_first_error,
        read_statistics=ReadStatistics(),
    )
    columns = arrange_columns_by_role(rows, 0, reader_config)
    return reader_config.feature_extractor.extract_block(columns)


def _is_valid_entry(word_id: Any, weight: Any) -> bool:
    try:
        return 0 <= int(word_id) < 2**63 and float(word_id).is_integer() and math.isfinite(weight)
    except TypeError, ValueError, OverflowError:
        return False


def create_block_from_word_ids(
    documents: Sequence[Mapping[int, float]], reader_config: ReaderConfig
) -> Block:
    """Build a block from `documents`, each of which maps word ids to weights."""
    for row_number, document in enumerate(documents, 1):
        for word_id, weight in document.items():
            if not _is_valid_entry(word_id, weight):
                raise InputError(
                    f"Row {row_number}: word ids are whole numbers that are not negative, and "
                    f"weights are numbers, but it holds {word_id!r}: {weight!r}."
                )
    rows = [
        {word_id: weight for word_id, weight in document.items() if weight}
        for document in documents
    ]
    word_ids = np.array([word_id for row in rows for word_id in row], np.int64)
    weights = np.array([weight for row in rows for weight in row.values()], float)
    indptr = np.cumsum([0, *map(len, rows)])
    if errors := find_invalid_weights(indptr, weights, reader_config.signed):
        _raise_first_error(np.array(list(errors)), list(errors.values()))
    table = pa.table({reader_config.spec.text[0]: build_map_array(indptr, word_ids, weights)})
    return create_block_from_table(table, reader_config)
