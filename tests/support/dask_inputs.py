"""Dask DataFrames whose row order differs on each evaluation."""

import dask.dataframe
import numpy as np
import pandas as pd

ROW_COUNT = 240
TEXT_BY_LABEL = {"ham": "lunch at noon", "spam": "win cash now"}


def build_frame():
    """Return rows whose text, features and weight each determine the label."""
    generator = np.random.default_rng(0)
    is_spam = generator.integers(0, 2, ROW_COUNT)
    labels = np.array(["ham", "spam"])[is_spam]
    columns = {
        "key": generator.integers(0, 20, ROW_COUNT),
        "serial": np.arange(ROW_COUNT) + 1000,
        "text": [TEXT_BY_LABEL[label] for label in labels],
        "label": labels,
        "ham_count": 1 - is_spam,
        "spam_count": is_spam,
    }
    return pd.DataFrame(columns, index=np.arange(ROW_COUNT) + 1000)


def build_partitioned_frame():
    return dask.dataframe.from_pandas(build_frame(), 4)


def build_permuted_frame():
    frame = build_partitioned_frame()
    return frame.map_partitions(lambda partition: partition.sample(frac=1), meta=frame._meta)


def build_shuffled_frame():
    return build_partitioned_frame().shuffle("key")


def build_merged_frame():
    countries = dask.dataframe.from_pandas(pd.DataFrame({"key": range(20), "country": "nl"}), 4)
    return build_partitioned_frame().merge(countries, on="key", broadcast=False)


def build_reindexed_frame():
    return build_partitioned_frame().set_index("key")


UNORDERED_FRAME_BUILDERS = [
    build_permuted_frame,
    build_shuffled_frame,
    build_merged_frame,
    build_reindexed_frame,
]
