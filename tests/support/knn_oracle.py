"""A brute-force nearest-neighbour search as an oracle."""

import numpy as np


def brute_force(references, queries, k, metric):
    """(positions, distances), by distance rounded to 12 decimals and then by position."""
    references, queries = np.asarray(references, float), np.asarray(queries, float)
    if metric == "cosine":
        unit = [
            rows / np.maximum(np.linalg.norm(rows, axis=1), 1e-300)[:, None]
            for rows in (queries, references)
        ]
        distances = np.maximum(1 - unit[0] @ unit[1].T, 0)
    else:
        distances = np.array([np.linalg.norm(references - query, axis=1) for query in queries])
    order = np.argsort(distances.round(12), axis=1, kind="stable")[:, :k]
    return order, np.take_along_axis(distances, order, 1)
