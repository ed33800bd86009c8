"""Hashes for sampling that depend only on a row, and so not on blocks, files or workers."""

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from nbdask.block import COLUMN_DELIMITER, Block, canonicalize_label
from nbdask.kernels.arrays import Array, Int64Array
from nbdask.kernels.csr import sum_each_row
from nbdask.kernels.rows import hash_rows
from nbdask.kernels.shards import hash_names


def hash_integers(numbers: Array, seed: int) -> Int64Array:
    """Hash `numbers` to 31 bits with SplitMix64's finaliser (Steele, Lea and Flood, 2014)."""
    mixed = numbers.astype(np.uint64) + np.uint64(seed * 0xD1342543DE82EF95 % 2**64)
    mixed = (mixed + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return (mixed >> np.uint64(33)).astype(np.int64)


def _hash_named_rows(matrix: csr_array, column_names: pa.Array) -> Array:
    """Hash each row of `matrix` by the names of its columns, and not by their order."""
    hashes = hash_names(column_names).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    hashes ^= hashes >> np.uint64(29)
    return hash_rows(matrix, hashes)


def compute_row_hashes(block: Block) -> Array:
    """Return a uint64 hash of each row's features, labels and numeric values."""
    classes = pa.array(
        [COLUMN_DELIMITER + canonicalize_label(name) for name in block.classes], pa.large_string()
    )
    numeric_bits = np.nan_to_num(block.numeric).view(np.uint64)
    hashes = _hash_named_rows(block.matrix, block.features) + _hash_named_rows(
        block.labels, classes
    )
    for column in (sum_each_row(block.matrix).astype(float).view(np.uint64), *numeric_bits.T):
        hashes = (hashes ^ column ^ column >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return hashes
