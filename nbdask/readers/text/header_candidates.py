"""Find rows at the top of a headerless file that may be an undeclared header or a title.

This module only collects candidates. After all rows are counted, a candidate is treated as a
header only if no other document has its label.
"""

import re
from functools import lru_cache

import numpy as np

from nbdask.block import HeaderCandidate
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.rows import Rows

#: The number of rows to examine in each file, as a header may follow a title.
_EXAMINED_ROW_COUNT = 6
_MAX_TEXT_LENGTH = 100
_COMMON_COLUMN_WORD = re.compile(
    r"label|class(es|ification)?|[ck]ategor(y|ies|ia|ie)|target|topic|sentiment|polarity|tag|type|kind"
    r"|intent|genre|lang(uage)?|rating|outcome|text|message|msg|sms|e?mail|body|content|review"
    r"|sentence|comment|doc(ument)?|description|title|headline|subject|summary|tweet|post|story"
    r"|question|utterance|phrase|col(umn)?|field"
)
#: Up to three short words, of which the first does not start with a digit.
_PLAUSIBLE_COLUMN_NAME = re.compile(r"[^\W\d][\w.-]{0,29}( [\w.()-]{1,29}){0,2}")

# The values of `HeaderCandidate.min_document_count`, by how much a row resembles a header.
_STRONG_MATCH = 0
_MODERATE_MATCH = 10
_WEAK_MATCH = 60


@lru_cache(maxsize=1024)
def _is_common_column_name(cell: str) -> bool:
    """Return whether `cell` is a name such as "label", "reviewText" or "v1"."""
    if cell.lower() in ("v1", "v2"):
        return True
    if not _PLAUSIBLE_COLUMN_NAME.fullmatch(cell):
        return False
    words = map(str.lower, re.findall(r"[A-Z]?[a-z]+|[A-Z]+", cell))
    return any(
        _COMMON_COLUMN_WORD.fullmatch(word) or _COMMON_COLUMN_WORD.fullmatch(word.removesuffix("s"))
        for word in words
    )


def are_common_column_names(cells: list[str]) -> bool:
    """Return whether the first two `cells` are both typical column names."""
    return len(cells) > 1 and all(map(_is_common_column_name, cells[:2]))


def _choose_min_document_count(
    label: str, text: str, is_first_row: bool, has_explicit_names: bool
) -> int | None:
    """Return how many documents must lack `label` for the row to be a header; None for data.

    The less the row resembles a header, the more documents are required.
    """
    is_label_common = _is_common_column_name(label)
    is_text_common = _is_common_column_name(text)
    is_pandas_default = (label, text) == ("0", "1")
    if (is_label_common and (is_text_common or not text)) or is_pandas_default:
        return _STRONG_MATCH
    if has_explicit_names or not is_first_row:
        return None
    if not _PLAUSIBLE_COLUMN_NAME.fullmatch(text):
        is_title = not text and " " in label
        return _MODERATE_MATCH if is_title else None
    if " " in text:
        is_plausible = is_label_common or (is_text_common and not label.islower())
        return _MODERATE_MATCH if is_plausible else None
    if is_label_common or is_text_common:
        return _STRONG_MATCH if _PLAUSIBLE_COLUMN_NAME.fullmatch(label) else _MODERATE_MATCH
    return _WEAK_MATCH if label.islower() or text.islower() else _MODERATE_MATCH


def find_header_candidates(rows: Rows, reader_config: ReaderConfig) -> tuple[HeaderCandidate, ...]:
    """Return the candidates in `rows`, in which each file's rows must start at its first record."""
    read_spec = reader_config.spec
    if read_spec.label not in rows.columns:
        return ()
    file_indices = rows.file_indices[rows.record_indices]
    starts = np.flatnonzero(np.diff(file_indices, prepend=-1))
    stops = np.minimum(starts + _EXAMINED_ROW_COUNT, np.append(starts[1:], len(file_indices)))
    labels = rows.columns[read_spec.label]
    texts = rows.columns.get(read_spec.text[0]) if read_spec.text else None
    candidates = {}
    for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
        for row_index, cell in enumerate(labels[start:stop].to_pylist(), start):
            label = cell.strip()
            is_first_row = row_index == start
            if not (label and (is_first_row or _is_common_column_name(label))):
                continue
            text = texts[row_index].as_py()[:_MAX_TEXT_LENGTH].strip() if texts else ""
            min_count = _choose_min_document_count(label, text, is_first_row, bool(read_spec.names))
            if min_count is not None:
                candidates[row_index] = label, text, min_count
    # The rows are not rejected; a `Rejection` is only the means to get a file and a line number.
    locations = rows.make_rejections(np.array(list(candidates), int), [""] * len(candidates))
    return tuple(
        HeaderCandidate(location.file, location.line, *candidate)
        for location, candidate in zip(locations, candidates.values(), strict=True)
    )
