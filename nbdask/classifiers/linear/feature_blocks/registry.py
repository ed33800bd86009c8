"""The list of feature blocks, which alone defines the linear model's column order."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from nbdask.classifiers.base import Model
from nbdask.classifiers.linear.feature_blocks.base import FeatureBlock
from nbdask.classifiers.linear.feature_blocks.intercept import InterceptBlock
from nbdask.classifiers.linear.feature_blocks.numeric import NumericBlock
from nbdask.classifiers.linear.feature_blocks.subwords import SubwordBlock
from nbdask.classifiers.linear.feature_blocks.words import WordBlock
from nbdask.features.counts import Counts

#: Saved weights are in this order, so existing entries must not be reordered. A new entry can go
#: anywhere, if its `load` returns None for models that were saved without it.
BLOCK_TYPES: tuple[type[FeatureBlock[Any]], ...] = (
    WordBlock,
    SubwordBlock,
    NumericBlock,
    InterceptBlock,
)


def write_block_files(model: Model, counts: Counts) -> dict[str, int]:
    """Write the files of all blocks, and return the entries to add to `model.files`."""
    files: dict[str, int] = {}
    for block_type in BLOCK_TYPES:
        files |= block_type.write_files(model, counts)
    return files


def load_blocks(model: Model, counts: Counts) -> list[FeatureBlock[Any]]:
    """Return the blocks that `model` has, in column order."""
    blocks = (block_type.load(model, counts) for block_type in BLOCK_TYPES)
    return [block for block in blocks if block is not None]


def compute_column_slices(blocks: Sequence[FeatureBlock[Any]]) -> list[slice]:
    """Return the columns of each block in the design matrix."""
    offsets = accumulate((block.width for block in blocks), initial=0)
    return [slice(start, stop) for start, stop in pairwise(offsets)]
