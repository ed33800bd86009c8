"""The svmlight and LIBSVM format: each line has its labels, then `id:weight` pairs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbdask.features.word_weights import build_map_array, find_invalid_weights
from nbdask.kernels.pairs import Pairs, parse_pairs
from nbdask.readers.chunks import (
    HEAD_BYTES,
    detect_newline,
    iterate_head_lines,
    read_head,
    read_leading_lines,
)
from nbdask.readers.label_cells import EMPTY_LABEL_SET, LABEL_DELIMITER, reads_label_lists
from nbdask.readers.planning import MapFunction, ReaderConfig
from nbdask.readers.rows import Rows
from nbdask.readers.sources import Files, Source
from nbdask.readers.text.dialect import LINE_COLUMN, Dialect, create_line_dialect
from nbdask.readers.text.text_format import TextFormat
from nbdask.spec import ReadSpec

_NUMBER = r"[+-]?+(?:\d++\.?+\d*+|\.\d++)(?:[eE][+-]?\d++)?+"
#: Only spaces may precede a pair, since after a tab the pairs could be the text of a table.
_RECORD_PATTERN = re.compile(
    rf"(?:{_NUMBER}(?:,{_NUMBER})*+)?+(?: ++qid:\d++)?+(?: ++\d++:{_NUMBER})*+\s*+(?:#.*)?"
)
#: The Extreme Classification Repository starts a file with its row, feature and label counts.
_DIMENSIONS_PATTERN = re.compile(r"\d+ \d+ \d+\s*")
_PAIR_PATTERN = re.compile(rb":[-+.\d]")
_MULTILABEL_PATTERN = re.compile(rb"(?:^|[\r\n])[ \t]*+[^\s#:,]++,")
_DETECTION_LINE_COUNT = 50
_MAX_QUOTED_TOKEN_BYTES = 40


def _build_label_cells(pairs: Pairs, lines: pa.Array, read_spec: ReadSpec) -> pa.Array:
    """Return the labels without plus signs, and with `LABEL_DELIMITER` before each list item."""
    labels = pc.replace_substring_regex(pairs.labels, r"(^|,)\+", r"\1")
    expects_lists = reads_label_lists(read_spec)
    if read_spec.label_separator == "" or not (
        expects_lists or pc.any(pc.match_substring(labels, ",")).as_py()
    ):
        return labels
    label_lists = pc.replace_substring(labels, ",", LABEL_DELIMITER)
    label_lists = pc.utf8_replace_slice(label_lists, 0, 0, LABEL_DELIMITER)
    if not expects_lists:
        return label_lists
    # For an empty list of labels, scikit-learn starts the line with a space.
    is_empty_list = pc.and_(pc.equal(pc.binary_length(labels), 0), pc.starts_with(lines, " "))
    return pc.if_else(is_empty_list, EMPTY_LABEL_SET, label_lists)


def _find_invalid_lines(
    pairs: Pairs, lines: pa.Array, reader_config: ReaderConfig
) -> dict[int, str]:
    """Return error messages, by row index, for invalid weights, duplicate ids and syntax errors."""
    errors = find_invalid_weights(pairs.indptr, pairs.weights, reader_config.signed)
    if not pairs.rising.all():
        row_indices = np.repeat(np.arange(len(lines)), np.diff(pairs.indptr))
        sorted_ids = pairs.ids[np.lexsort((pairs.ids, row_indices))]
        is_duplicate = (np.diff(sorted_ids) == 0) & (np.diff(row_indices) == 0)
        for index in np.flatnonzero(is_duplicate).tolist():
            errors[int(row_indices[index])] = (
                f"the id {sorted_ids[index]} occurs twice. Give it one weight."
            )
    for row_index in np.flatnonzero(pairs.faults >= 0)[: reader_config.max_rejected + 1].tolist():
        remainder = lines[row_index].as_buffer()[pairs.faults[row_index] :]
        token = remainder[:_MAX_QUOTED_TOKEN_BYTES].to_pybytes().split()[0].decode(errors="replace")
        errors[row_index] = f"expected id:weight, found {token!r}. Correct it."
    return errors


@dataclass(frozen=True)
class _SvmLightDecoder:
    """The `LineDecoder` that gives a label column, and the pairs as a map in the text column."""

    def decode_lines(self, lines: Rows, reader_config: ReaderConfig) -> Rows:
        read_spec = reader_config.spec
        texts = lines.columns[LINE_COLUMN]
        pairs = parse_pairs(texts)
        columns = {
            read_spec.label: _build_label_cells(pairs, texts, read_spec),
            read_spec.text[0]: build_map_array(pairs.indptr, pairs.ids, pairs.weights),
        }
        errors = _find_invalid_lines(pairs, texts, reader_config)
        return replace(lines, columns=columns).reject_rows(errors, reader_config.max_rejected)

    def infer_schema(
        self, line_batches: Iterable[pa.Array], reader_config: ReaderConfig
    ) -> pa.Schema:
        return pa.schema({reader_config.spec.label: pa.large_string()})


class SvmLight(TextFormat):
    """Sparse vectors whose features are integer ids."""

    word_ids = True

    def matches_head(self, head: bytes) -> bool:
        if not _PAIR_PATTERN.search(head):
            return False
        # The head may end in the middle of a pair.
        whole_pairs = head[: max(head.rfind(b" "), head.rfind(b"\n")) + 1]
        head_lines = iterate_head_lines(whole_pairs, detect_newline(head), _DETECTION_LINE_COUNT)
        lines = [line for *_, line in head_lines]
        if _DIMENSIONS_PATTERN.fullmatch(lines[0]):
            lines = lines[1:]
        has_pairs = any(":" in line.partition("#")[0] for line in lines)
        return has_pairs and all(map(_RECORD_PATTERN.fullmatch, lines))

    def detect_dialect(
        self, source: Source, reader_config: ReaderConfig, text: bytes | None = None
    ) -> Dialect:
        head, _ = read_leading_lines(source, 0, text)
        dialect = create_line_dialect(source, head)
        dialect = replace(dialect, comment_byte=ord("#"), decoder=_SvmLightDecoder())
        _, line_end, first_line = next(iterate_head_lines(head, dialect.newline, 1))
        if _DIMENSIONS_PATTERN.fullmatch(first_line):
            data_start = min(line_end, len(head))
            return replace(dialect, data_start=data_start, leading_line_count=1, title_line_count=1)
        return dialect

    def infer_label_settings(
        self, files: Files, reader_config: ReaderConfig, map_tasks: MapFunction
    ) -> dict[str, Any]:
        has_commas = _MULTILABEL_PATTERN.search(read_head(files.data[0], 16 * HEAD_BYTES))
        is_multilabel = has_commas and reader_config.spec.label_separator != ""
        return {"label_form": "lists" if is_multilabel else "text"}
