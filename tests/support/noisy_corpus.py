"""A generated corpus whose classes overlap."""

import numpy as np


def noisy(seed, rows=600):
    """Each word comes four times, so plain Naive Bayes is far too sure."""
    rng = np.random.default_rng(seed)
    return [
        (
            f"c{n % 3}",
            " ".join(f"w{word}" for word in np.repeat(rng.integers(0, 14, 6) + n % 3 * 2, 4)),
        )
        for n in range(rows)
    ]
