"""The reference files, which hold kNN's training rows.

Each is a Parquet file for one block, whose single row holds the block's arrays. A file has its own
feature names and raw counts, so an update only has to add files.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from nbdask.arrow_buffers import to_numpy_array
from nbdask.block import ALL_ROWS_CLASS, Block, format_ids
from nbdask.classifiers.base import Model
from nbdask.kernels.csr import make_csr, make_indicator_matrix
from nbdask.model.artifact_store import Codec, translate_corruption_errors
from nbdask.model.manifest import MANIFEST_NAME
from nbdask.model.parquet_table import decode_table, encode_table, unpack_list_array

#: The prefix of the file names.
REFERENCES_FILE_TYPE = "references"
_MAX_OFFSET = 2**63


def _encode_references(block: Block) -> pa.Buffer:
    ids = block.passed["id"].combine_chunks()
    arrays = {
        "id": ids.cast(pa.int64()) if pa.types.is_signed_integer(ids.type) else format_ids(ids),
        "feature": block.features,
        "row_start": block.matrix.indptr,
        "column": block.matrix.indices,
        "count": block.matrix.data,
        "label_start": block.labels.indptr,
        "label": block.labels.indices,
        "numeric": block.numeric.ravel(),
    }
    columns = {
        name: pa.LargeListArray.from_arrays([0, len(array)], array)
        for name, array in arrays.items()
    }
    return encode_table(pa.table(columns), {"classes": block.classes})


def _decode_references(data: bytes) -> Block:
    """Decode a reference file, raising ValueError if its indices or offsets are invalid."""
    table, footer = decode_table(data)
    ids = table["id"].combine_chunks().flatten()
    features = table["feature"].combine_chunks().flatten()
    numeric = to_numpy_array(table["numeric"].combine_chunks().flatten())
    classes = tuple(footer["classes"])
    _, indptr = unpack_list_array(table["row_start"], _MAX_OFFSET)
    _, indices = unpack_list_array(table["column"], len(features))
    _, counts = unpack_list_array(table["count"], None)
    _, label_indptr = unpack_list_array(table["label_start"], _MAX_OFFSET)
    _, label_indices = unpack_list_array(table["label"], len(classes))
    # A row may have no feature, but it has at least one label.
    for offsets, min_row_length in ((indptr, 0), (label_indptr, 1)):
        if len(offsets) != len(ids) + 1 or np.diff(offsets).min(initial=1) < min_row_length:
            raise ValueError("its rows are out of order")
    matrix = make_csr(counts, indices, indptr, len(features))
    labels = make_indicator_matrix(label_indices, label_indptr, len(classes))
    return replace(
        Block.from_matrix(matrix, features, labels, classes),
        passed=pa.table({"id": ids}),
        numeric=numeric.reshape(len(ids), len(numeric) // max(len(ids), 1)),
    )


REFERENCES_CODEC = Codec(_encode_references, _decode_references)


def get_reference_files(model: Model) -> dict[str, int]:
    """Return the row count of each reference file, in the order of the training input."""
    return model.get_files(REFERENCES_FILE_TYPE)


def read_references(model: Model, file_name: str) -> Block:
    """Read one reference file, check its classes, and cast its ids to the model's id type."""
    block = model.store.read(REFERENCES_CODEC, file_name)
    with translate_corruption_errors(model.store.url, file_name):
        labels = {block.classes[index]: 1 for index in np.unique(block.labels.indices)}
        if model.select_unknown_labels(labels).keys() - {ALL_ROWS_CLASS}:
            raise ValueError(f"its classes are not those of {MANIFEST_NAME}")
        id_type = pa.string() if model.id_type == "text" else pa.int64()
        return replace(block, passed=block.passed.cast(pa.schema({"id": id_type})))
