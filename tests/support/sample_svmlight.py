"""Sample documents in svmlight's format."""

import io

import numpy as np
from scipy.sparse import random_array
from sklearn.datasets import dump_svmlight_file

MATRIX = (random_array((60, 12), density=0.5, rng=0) * 3).toarray().round(3)
LABELS = np.where(MATRIX[:, 0] > MATRIX[:, 1], 1, -1)


def dumped(matrix=MATRIX, labels=LABELS, **options):
    dump_svmlight_file(matrix, labels, buffer := io.BytesIO(), **options)
    return buffer.getvalue()
