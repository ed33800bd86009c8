"""Operations on feature and class names: finding categories, and merging spellings."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbdask.block import COLUMN_DELIMITER
from nbdask.kernels.arrays import Int32Array, Int64Array, get_string_buffers
from nbdask.kernels.lexicon import factorize


def find_categorical_features(features: pa.Array) -> Int64Array:
    """Return the indices of the features that are values of a categorical column."""
    if pa.types.is_integer(features.type):
        return np.empty(0, np.int64)
    data, offsets = get_string_buffers(features)
    return np.flatnonzero(data[offsets[:-1]] == ord(COLUMN_DELIMITER))


def get_feature_groups(features: pa.Array) -> Int32Array:
    """Return each feature's group: 0 for words, and a number from 1 for each categorical column."""
    groups = np.zeros(len(features), np.int32)
    category_indices = find_categorical_features(features)
    if len(category_indices):
        column_names = pc.list_element(
            pc.split_pattern(features.take(category_indices), COLUMN_DELIMITER, max_splits=2), 1
        )
        _, (codes,) = factorize([column_names])
        groups[category_indices] = codes + 1
    return groups


def rename_categories(
    features: pa.Array, category_indices: Int64Array, names: Iterable[str]
) -> pa.Array:
    """Return `features` with `names` at the ascending `category_indices`."""
    if not len(category_indices):
        return features
    mask = np.zeros(len(features), bool)
    mask[category_indices] = True
    return pc.replace_with_mask(features, pa.array(mask), pa.array(names, features.type))


def choose_canonical_names(
    names: Sequence[str], frequencies: Iterable[int], key: Callable[[str], str]
) -> list[str]:
    """Map each of `names` to the most frequent name with the same `key`; ties go by sort order."""
    totals: Counter[str] = Counter()
    for name, frequency in zip(names, frequencies, strict=True):
        totals[name] += frequency
    canonical_by_key: dict[str, str] = {}
    for name in sorted(totals, key=lambda name: (-totals[name], name)):
        canonical_by_key.setdefault(key(name), name)
    return [canonical_by_key[key(name)] for name in names]


def find_unspaced_words(features: pa.Array) -> Int64Array:
    """Return the indices of the features that start in a script without spaces."""
    if pa.types.is_integer(features.type):
        return np.empty(0, np.int64)
    return np.flatnonzero(
        pc.match_substring_regex(
            features, r"^[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
        ).to_numpy(zero_copy_only=False)
    )
