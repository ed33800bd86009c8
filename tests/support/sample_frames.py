"""A generated table with text, categorical and numeric columns."""

import numpy as np
import pandas as pd


def frame(seed, rows=40):
    rng = np.random.default_rng(seed)
    label = rng.permutation(np.arange(rows) % 3)
    return pd.DataFrame(
        {
            "label": np.array(["a", "b", "c"])[label],
            "colour": rng.choice(["red", "green", "blue"], rows),
            "size": (label + rng.integers(0, 3, rows)).astype(str),
            "x": rng.normal(label, 1 + label),
            "y": 1e6 + rng.normal(0, 1, rows),
            "text": [" ".join(f"w{w}" for w in rng.integers(0, 9, 4) + one) for one in label],
        }
    )
