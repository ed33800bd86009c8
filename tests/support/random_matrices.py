"""Strategies and generators for random sparse matrices."""

import numpy as np
from hypothesis import strategies as st

seeded = st.integers(0).map(np.random.default_rng)
sizes = st.integers(0, 12) | st.integers(0, 250)


def table(rng, rows, columns, top=9):
    """Each row has a density of its own."""
    stored = rng.random((rows, columns)) < rng.random((rows, 1)) ** 2 * 1.5
    return rng.integers(1, top, (rows, columns), endpoint=True) * stored
