"""The fastText format: one text per line, whose words with the prefix `__label__` are labels."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbdask.errors import InputError
from nbdask.readers.chunks import (
    detect_newline,
    iterate_head_lines,
    read_leading_lines,
    stream_chunks,
)
from nbdask.readers.label_cells import LABEL_DELIMITER
from nbdask.readers.partitions import bind_partition_columns
from nbdask.readers.planning import MapFunction, ReaderConfig
from nbdask.readers.rows import Rows
from nbdask.readers.sources import Files, Source
from nbdask.readers.text.dialect import LINE_COLUMN, Dialect, create_line_dialect
from nbdask.readers.text.text_format import TextFormat

_LABEL_PREFIX = "__label__"
#: A word that starts with the prefix. One that contains a separator is more likely a table row.
_LABEL_PATTERN = re.compile(r"(?:^|\s)__label__[^\s,;|]++(?!\S)", re.ASCII)
_TWO_LABELS_PATTERN = r"(^|\s)__label__\S[^\n]*[\t\v\f\r ]__label__\S"
_DETECTION_LINE_COUNT = 50
_SCAN_CHUNK_BYTES = 1 << 20


def _join_per_line(
    word_lists: pa.Array, mask: pa.Array, values: pa.Array, separator: str
) -> pa.Array:
    """Join `values` by line. There is one value for each word that `mask` selects."""
    selected_before = np.append(0, np.cumsum(mask.to_numpy(zero_copy_only=False)))
    lists = pa.LargeListArray.from_arrays(selected_before[word_lists.offsets.to_numpy()], values)
    return pc.binary_join(lists, pa.scalar(separator, values.type))


def _partition_words(word_lists: pa.Array) -> tuple[pa.Array, pa.Array, pa.Array]:
    """Return a mask of the flattened words that are labels, those labels, and the other words."""
    words = word_lists.values
    is_label = pc.starts_with(words, _LABEL_PREFIX)
    return is_label, words.filter(is_label), words.filter(pc.invert(is_label))


def _contains_pattern(strings: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(strings, pattern)).as_py())


def split_labels_from_texts(lines: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return the labels of each line, each preceded by `LABEL_DELIMITER`, and its text."""
    # Usually only the first word is a label, so the rest need not be split into words.
    word_lists = pc.split_pattern(lines, " ", max_splits=1)
    is_label, labels, texts = _partition_words(word_lists)
    if _contains_pattern(texts, _LABEL_PREFIX) or _contains_pattern(labels, r"[\t-\r ]"):
        word_lists = pc.ascii_split_whitespace(lines)
        is_label, labels, texts = _partition_words(word_lists)
    labels = pc.utf8_replace_slice(labels, 0, len(_LABEL_PREFIX), LABEL_DELIMITER)
    return (
        _join_per_line(word_lists, is_label, labels, ""),
        _join_per_line(word_lists, pc.invert(is_label), texts, " "),
    )


@dataclass(frozen=True)
class _FastTextDecoder:
    """The `LineDecoder` that gives a label column and a text column."""

    def decode_lines(self, lines: Rows, reader_config: ReaderConfig) -> Rows:
        read_spec = reader_config.spec
        labels, texts = split_labels_from_texts(lines.columns[LINE_COLUMN])
        return replace(lines, columns={read_spec.label: labels, read_spec.text[0]: texts})

    def infer_schema(
        self, line_batches: Iterable[pa.Array], reader_config: ReaderConfig
    ) -> pa.Schema:
        names = (reader_config.spec.label, reader_config.spec.text[0])
        return pa.schema(dict.fromkeys(names, pa.large_string()))


class FastText(TextFormat):
    """The input format of fastText's supervised training."""

    def matches_head(self, head: bytes) -> bool:
        if _LABEL_PREFIX.encode() not in head:
            return False
        head_lines = iterate_head_lines(head, detect_newline(head), _DETECTION_LINE_COUNT)
        first_line, *other_lines = [line for *_, line in head_lines if line.strip()] or [""]
        if _LABEL_PATTERN.search(first_line):
            # Tabs between other fields make the label a column of a table.
            return "\t" not in _LABEL_PATTERN.sub("", first_line).strip()
        # A first line without a label may be a table's header, unless it has no separator.
        return not re.search("[\t,;|]", first_line) and any(map(_LABEL_PATTERN.match, other_lines))

    def detect_dialect(
        self, source: Source, reader_config: ReaderConfig, text: bytes | None = None
    ) -> Dialect:
        read_spec = reader_config.spec
        required_columns = set(bind_partition_columns(source, reader_config).required_columns)
        if not read_spec.text or required_columns - {read_spec.label, read_spec.text[0]}:
            raise InputError(
                f"{source}: fastText's format has labels and one text, but this job needs the "
                f"columns {', '.join(reader_config.required_columns)}. Use a table."
            )
        head, _ = read_leading_lines(source, 0, text)
        return replace(create_line_dialect(source, head), decoder=_FastTextDecoder())

    def _has_multilabel_line(self, reader_config: ReaderConfig, source: Source) -> bool:
        """Scan all of `source` for a line with more than one label."""
        dialect = self.detect_dialect(source, reader_config)
        for chunk in stream_chunks(source, dialect.newline, dialect.data_start, _SCAN_CHUNK_BYTES):
            # Comparing three bytes of the prefix is faster than the regular expression, which is
            # needed only if a possible label is not at the start of its line.
            data = chunk.data
            starts = np.flatnonzero(data[1 : -len(_LABEL_PREFIX)] == ord("_")) + 1
            starts = starts[(data[starts + 2] == ord("l")) & (data[starts + 8] == ord("_"))]
            if (data[starts - 1] != dialect.newline).any():
                text = data.tobytes().replace(bytes([dialect.newline]), b"\n")
                if _contains_pattern(pa.array([text], pa.large_binary()), _TWO_LABELS_PATTERN):
                    return True
        return False

    def infer_label_settings(
        self, files: Files, reader_config: ReaderConfig, map_tasks: MapFunction
    ) -> dict[str, Any]:
        sources = [source for source in files.data if source.format == self]
        is_multilabel = any(map_tasks(partial(self._has_multilabel_line, reader_config), sources))
        return {"label_form": "lists" if is_multilabel else "text"}
