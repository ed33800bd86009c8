"""The transformer from texts to a matrix of token counts."""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from functools import cached_property, partial
from numbers import Integral
from typing import Any, Self

import dask
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, csr_matrix
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted
lazy from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from nbdask.block import Block
from nbdask.estimators.chunk_tasks import check_row_order, reduce_chunks
from nbdask.estimators.chunks import is_lazy, map_partitions_to_array
from nbdask.features.partial_counts import PartialCounts, add_partial_counts_streaming
from nbdask.features.tokenizer import Tokenizer
from nbdask.kernels.csr import make_indicator_matrix, remap_columns, sum_each_row, vstack_csr
from nbdask.kernels.lexicon import Lexicon
from nbdask.kernels.tokens import lowercase_nfc

_DEFAULT_PATTERN = r"(?u)\b\w\w+\b"
_CHUNK_BYTES = 8 << 20


def _to_string_array(texts: Any) -> pa.Array:
    """Validate in-memory `texts`, and convert them to one Arrow array."""
    if isinstance(texts, str):
        # This is scikit-learn's wording.
        raise ValueError("Iterable over raw text documents expected, string object received.")
    if getattr(texts, "ndim", 1) != 1:
        raise ValueError(f"X must be one column of documents; got {texts.ndim} dimensions.")
    if not isinstance(texts, pa.Array):
        texts = texts if hasattr(texts, "__len__") else list(texts)
        try:
            texts = pa.array(texts, pa.large_string(), from_pandas=True)
        except UnicodeEncodeError:
            # Arrow cannot hold a lone surrogate, which is part of no token.
            return _to_string_array(
                [text.encode(errors="replace") if isinstance(text, str) else text for text in texts]
            )
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    if texts.null_count:
        raise ValueError(f"Every document must be a string; got {texts.null_count} missing.")
    return texts


def _split_texts(texts: Any) -> list[pa.Array]:
    """Split in-memory `texts` into at least one slice of about `_CHUNK_BYTES`."""
    strings = _to_string_array(texts)
    step = max(len(strings) * _CHUNK_BYTES // max(strings.nbytes, 1), 1)
    return [strings[start : start + step] for start in range(0, max(len(strings), 1), step)]


def _map_on_dask_threads[Result](
    function: Callable[[Any], Result], items: list[Any]
) -> list[Result]:
    """Map `function` over `items` on Dask's threaded scheduler, which has a thread per core."""
    if len(items) == 1:
        return [function(items[0])]
    tasks = (dask.delayed(partial(function, item))() for item in items)
    return list(dask.compute(*tasks, scheduler="threads"))


def _tokenize_and_count(tokenizer: Tokenizer, texts: Any) -> tuple[Block, PartialCounts]:
    """Return the block of `texts`, with one class for all rows, and its feature counts."""
    matrix, features = tokenizer.count(_to_string_array(texts))
    row_count = matrix.shape[0]
    labels = make_indicator_matrix(np.zeros(row_count, np.int32), np.arange(row_count + 1), 1)
    block = Block.from_matrix(matrix, features, labels, ("all",))
    return block, PartialCounts.from_block(block)


def _count_features(tokenizer: Tokenizer, texts: Any) -> PartialCounts:
    return _tokenize_and_count(tokenizer, texts)[1]


class CountVectorizer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A count vectorizer like scikit-learn's, with nbdask's tokenizer.

    It takes a list or Series of strings, or a Dask bag, Series or array of them. `min_df` and
    `max_df` apply to all partitions together.

    Parameters
    ----------
    stop_words : words to drop, or "english".
    token_pattern : a regular expression for the tokens. Any but the default is slower.
    ngram_range : the minimum and maximum number of words in a feature.
    max_df, min_df : limits on a feature's document frequency, as a count or a fraction.
    max_features : the number of most frequent features to keep.
    vocabulary : explicit features, instead of those that `fit` would find.
    binary : whether a feature counts once in a document.
    dtype : the dtype of the (documents, features) matrix.

    Examples
    --------
    >>> CountVectorizer().fit_transform(["red red round", "long"]).toarray().tolist()
    [[0, 2, 1], [1, 0, 0]]
    """

    def __init__(
        self,
        *,
        stop_words: str | Iterable[str] | None = None,
        token_pattern: str = _DEFAULT_PATTERN,
        ngram_range: tuple[int, int] = (1, 1),
        max_df: float = 1.0,
        min_df: float = 1,
        max_features: int | None = None,
        vocabulary: Mapping[str, int] | Iterable[str] | None = None,
        binary: bool = False,
        dtype: Any = np.int64,
    ) -> None:
        self.stop_words = stop_words
        self.token_pattern = token_pattern
        self.ngram_range = ngram_range
        self.max_df = max_df
        self.min_df = min_df
        self.max_features = max_features
        self.vocabulary = vocabulary
        self.binary = binary
        self.dtype = dtype

    def _build_tokenizer(self) -> Tokenizer:
        min_length, max_length = map(int, self.ngram_range)
        if not 1 <= min_length <= max_length:
            raise ValueError(
                f"ngram_range must be (min, max) with 1 <= min <= max; got {self.ngram_range}."
            )
        stop_words = () if self.stop_words is None else self.stop_words
        if isinstance(stop_words, str):
            if stop_words != "english":
                raise ValueError(
                    f"stop_words must be 'english', a list of words or None; got {stop_words!r}."
                )
            stop_words = ENGLISH_STOP_WORDS
        pattern = None if self.token_pattern == _DEFAULT_PATTERN else self.token_pattern
        return Tokenizer(max_length, pattern, tuple(map(lowercase_nfc, stop_words)), min_length)

    def _select_features(self, partial_counts: PartialCounts) -> pa.Array:
        """Return the names of the features that pass `min_df`, `max_df` and `max_features`."""
        counts = partial_counts.to_counts()
        frequencies = counts.document_frequency
        min_count, max_count = (
            limit if isinstance(limit, Integral) else limit * counts.document_count
            for limit in (self.min_df, self.max_df)
        )
        selected = np.flatnonzero((frequencies >= min_count) & (frequencies <= max_count))
        if not len(selected):
            raise ValueError(
                f"The vocabulary is empty with min_df={self.min_df} and max_df={self.max_df}. "
                "Are all words stop words, or min_df too high?"
            )
        if self.max_features:
            term_counts = frequencies if self.binary else sum_each_row(counts.sums)
            order = np.argsort(-term_counts[selected], kind="stable")
            selected = np.sort(selected[order[: self.max_features]])
        return counts.features.take(selected)

    def _validate_vocabulary(self) -> pa.Array:
        """Return the words of the parameter `vocabulary`, in column order."""
        words: Any = self.vocabulary
        if isinstance(words, Mapping):
            words = sorted(words, key=words.__getitem__)
        elif isinstance(words, set):
            words = sorted(words)
        names = _to_string_array(words)
        distinct_count = pc.count_distinct(names).as_py()
        if distinct_count != len(names):
            raise ValueError(
                f"vocabulary must have no duplicates; got {len(names)} words, of which "
                f"{distinct_count} are distinct."
            )
        return names

    def _fit_vocabulary(self, texts: Any) -> list[Block]:
        """Build the vocabulary, and return any blocks that were tokenized in memory for it."""
        self._tokenizer = self._build_tokenizer()
        blocks = []
        if self.vocabulary is not None:
            names = self._validate_vocabulary()
        elif is_lazy(texts):
            count_chunk = partial(_count_features, self._tokenizer)
            counts = reduce_chunks(count_chunk, add_partial_counts_streaming, texts)
            names = self._select_features(counts)
        else:
            tokenize = partial(_tokenize_and_count, self._tokenizer)
            results = _map_on_dask_threads(tokenize, _split_texts(texts))
            blocks = [block for block, _ in results]
            counts = add_partial_counts_streaming(block_counts for _, block_counts in results)
            names = self._select_features(counts)
        self._feature_names = names
        self._lexicon = Lexicon.from_names(names)
        self.fixed_vocabulary_ = self.vocabulary is not None
        # Invalidate the cached property.
        self.__dict__.pop("vocabulary_", None)
        return blocks

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the vocabulary of the documents X. y is only checked for its row order."""
        check_row_order(X, y)
        self._fit_vocabulary(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit and transform X. In-memory documents are tokenized only once."""
        check_row_order(X, y)
        blocks = self._fit_vocabulary(X)
        if not blocks:
            return self.transform(X)
        chunks = _map_on_dask_threads(
            lambda block: self._map_to_vocabulary(block.matrix, block.features), blocks
        )
        return csr_matrix(vstack_csr(chunks))

    def _map_to_vocabulary(self, matrix: csr_array, features: pa.Array) -> csr_array:
        """Move the columns of `matrix`, which are `features`, to those of the vocabulary."""
        values = np.ones(matrix.nnz, self.dtype) if self.binary else matrix.data.astype(self.dtype)
        return remap_columns(matrix, values, self._lexicon.find(features), len(self._feature_names))

    def _transform_chunk(self, texts: Any) -> csr_matrix:
        return csr_matrix(self._map_to_vocabulary(*self._tokenizer.count(_to_string_array(texts))))

    def transform(self, X: Any) -> Any:
        """Return the CSR count matrix of X or, for Dask input, a lazy array of such chunks."""
        if self.vocabulary is not None and not hasattr(self, "_feature_names"):
            self._fit_vocabulary(X)
        check_is_fitted(self)
        if not is_lazy(X):
            chunks = _map_on_dask_threads(self._transform_chunk, _split_texts(X))
            return csr_matrix(vstack_csr(chunks))
        # The copy keeps a later fit from changing the lazy result.
        transform_chunk = copy(self)._transform_chunk
        meta = csr_matrix((0, 0), dtype=self.dtype)
        return map_partitions_to_array(transform_chunk, X, len(self._feature_names), meta)

    @cached_property
    def vocabulary_(self) -> dict[str, int]:
        """The column index of each feature."""
        return {name: column for column, name in enumerate(self._feature_names.to_pylist())}

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the name of each column. `input_features` is ignored, as in scikit-learn."""
        check_is_fitted(self)
        return self._feature_names.to_numpy(zero_copy_only=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags
