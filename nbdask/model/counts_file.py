"""Codecs for a model's count tables, and for the hashes of the words that it saw in training.

In Parquet, a count table has a row for each feature, and the per-class totals in the footer.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from nbdask.features.counts import Counts
from nbdask.features.moments import Moments
from nbdask.features.seen_words import SeenWords
from nbdask.kernels.csr import replace_values
from nbdask.model.arrays_file import ARRAYS_CODEC
from nbdask.model.artifact_store import Codec
from nbdask.model.csr_serialization import (
    make_csr_columns,
    pack_class_names,
    pack_csr,
    pack_feature_names,
    pop_csr_columns,
    unpack_class_names,
    unpack_csr,
    unpack_feature_names,
)
from nbdask.model.parquet_table import (
    decode_table,
    encode_table,
    make_list_array,
    unpack_list_array,
)

#: The footer's key for each of `Moments.arrays`.
_MOMENT_KEYS = ("count", "mean", "spread")


def _encode_counts(counts: Counts) -> pa.Buffer:
    columns = {
        "feature": counts.features,
        **make_csr_columns(counts.sums, "class", "sum"),
        "documents": make_list_array(counts.sums.indptr, counts.documents.data),
    }
    moments = {
        key: array.tolist() for key, array in zip(_MOMENT_KEYS, counts.moments.arrays, strict=True)
    }
    footer = {"classes": counts.classes, "sizes": counts.class_sizes.tolist(), "moments": moments}
    return encode_table(pa.table(columns), footer)


def _decode_counts(data: bytes) -> Counts:
    """Parse a Parquet count table; raise ValueError if it is inconsistent."""
    table, footer = decode_table(data)
    classes = tuple(footer["classes"])
    # Drop the table's references, so that each column is freed once its chunks are combined.
    columns = dict(zip(table.column_names, table.columns, strict=True))
    del table
    sums = pop_csr_columns(columns, "class", "sum", len(classes))
    _, document_counts = unpack_list_array(columns.pop("documents"))
    pa.default_memory_pool().release_unused()
    class_sizes = np.array(footer["sizes"], np.int64)
    if len(document_counts) != sums.nnz:
        raise ValueError(
            f"column 'documents' has {len(document_counts)} values, but 'sum' has {sums.nnz}"
        )
    if len(class_sizes) != len(classes):
        raise ValueError(f"it has {len(class_sizes)} class sizes for {len(classes)} classes")
    if (min_count := document_counts.min(initial=1)) < 1:
        raise ValueError(f"column 'documents' is out of range: expected >= 1; got {min_count}")
    if columns["feature"].null_count:
        raise ValueError("column 'feature' has a null")
    moments = Moments(*(np.array(footer["moments"][key]) for key in _MOMENT_KEYS))
    features = columns["feature"].combine_chunks()
    documents = replace_values(sums, document_counts)
    return Counts(features, classes, class_sizes, sums, documents, moments)


def _encode_scratch_counts(counts: Counts) -> Any:
    return ARRAYS_CODEC.encode(
        [
            *pack_feature_names(counts.features),
            *pack_class_names(counts.classes),
            counts.class_sizes,
            *pack_csr(counts.sums),
            counts.documents.data,
            *counts.moments.arrays,
        ]
    )


def _decode_scratch_counts(data: bytes) -> Counts:
    arrays = iter(ARRAYS_CODEC.decode(data))
    features = unpack_feature_names(arrays)
    classes = unpack_class_names(arrays)
    class_sizes = next(arrays)
    sums = unpack_csr(arrays)
    documents = replace_values(sums, next(arrays))
    return Counts(features, classes, class_sizes, sums, documents, Moments(*arrays))


def _encode_seen_words(seen_words: SeenWords) -> pa.Buffer:
    indptr = np.array([0, len(seen_words.hashes)])
    hashes = make_list_array(indptr, seen_words.hashes.astype(np.int64))
    return encode_table(pa.table({"hash": hashes}), {"shift": seen_words.shift})


def _decode_seen_words(data: bytes) -> SeenWords:
    table, footer = decode_table(data)
    _, hashes = unpack_list_array(table["hash"], 2**32)
    return SeenWords(hashes.astype(np.uint32), int(footer["shift"]))


COUNTS_CODEC = Codec(
    _encode_counts,
    _decode_counts,
    scratch_codec=Codec(_encode_scratch_counts, _decode_scratch_counts),
)
SEEN_WORDS_CODEC = Codec(_encode_seen_words, _decode_seen_words)
