"""Matrices and names survive a round trip through a scratch file or a model file."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

from nbdask.model import csr_serialization
from nbdask.model.arrays_file import ARRAYS_CODEC
from nbdask.model.weights_file import WEIGHTS_CODEC

#: The last row and column are empty, so the shape does not follow from the indices.
MATRIX = csr_array(np.array([[0, -1.5, 0], [2, 0, 0], [0, 0, 0]], np.float32))


@pytest.mark.parametrize(
    "features",
    [
        pa.array(["a", "", "é"], pa.large_string()),
        pa.array([], pa.large_string()),
        pa.array([7, 1, 3]),
        pa.array([], pa.int64()),
    ],
)
def test_packed_values_share_one_file_and_are_read_without_a_copy(features):
    buffers = ARRAYS_CODEC.encode(
        [
            *csr_serialization.pack_feature_names(features),
            *csr_serialization.pack_csr(MATRIX),
            *csr_serialization.pack_indicator_matrix(MATRIX),
            *csr_serialization.pack_class_names(("ham", "spam")),
        ]
    )
    data = b"".join(buffers)
    arrays = iter(ARRAYS_CODEC.decode(data))
    assert csr_serialization.unpack_feature_names(arrays) == features
    matrix = csr_serialization.unpack_csr(arrays)
    np.testing.assert_array_equal(matrix.toarray(), MATRIX.toarray(), strict=True)
    assert np.shares_memory(matrix.data, np.frombuffer(data, np.uint8))
    indicators = csr_serialization.unpack_indicator_matrix(arrays)
    np.testing.assert_array_equal(indicators.toarray(), MATRIX.toarray() != 0)
    assert csr_serialization.unpack_class_names(arrays) == ("ham", "spam")
    assert not list(arrays)


@pytest.mark.parametrize("invalid_value", [np.nan, np.inf, -np.inf])
def test_weights_may_be_negative_but_must_be_finite(invalid_value):
    weights = WEIGHTS_CODEC.decode(WEIGHTS_CODEC.encode(MATRIX))
    np.testing.assert_array_equal(weights.toarray(), MATRIX.toarray(), strict=True)
    invalid_weights = MATRIX.copy()
    invalid_weights.data[0] = invalid_value
    with pytest.raises(ValueError, match="out of range"):
        WEIGHTS_CODEC.decode(WEIGHTS_CODEC.encode(invalid_weights))
