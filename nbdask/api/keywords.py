"""The options as keyword arguments, for type checkers, which cannot derive them from `Options`.

tests/api/test_option_declarations.py checks the names, types and choices against `Options`.
"""

import datetime
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from nbdask.api.classifier import ModelReference

PathArgument = str | os.PathLike[str]
ColumnNames = str | Sequence[str]


class Keywords(TypedDict, total=False):
    """The keyword arguments of the job functions."""

    config: PathArgument
    #: `evaluate` compares a list of them.
    model: ModelReference | Sequence[ModelReference]
    out: PathArgument
    report: PathArgument
    format: Literal[
        "delimited",
        "tsv",
        "csv",
        "lines",
        "fasttext",
        "svmlight",
        "folders",
        "jsonl",
        "parquet",
        "triples",
    ]
    separator: str
    quotes: str
    encoding: str
    sheet: str
    max_rejected: int
    label: str
    text: ColumnNames
    id: str
    names: ColumnNames
    categorical: ColumnNames
    numeric: ColumnNames
    joint: ColumnNames | Sequence[ColumnNames]
    bins: ColumnNames | Mapping[str, str | Sequence[float]]
    label_separator: str
    case_sensitive: bool
    no_labels: bool
    #: The label files of triples, or the labels of data in memory.
    labels: Any
    test_labels: Any
    category: int
    triples: ColumnNames
    first_id: int
    vocabulary: PathArgument
    ngrams: int
    symbols: bool
    token_pattern: str
    stop_words: PathArgument
    weighting: Literal["counts", "binary", "tfidf"]
    #: A list for `sweep`.
    min_df: int | Sequence[int]
    min_chi2: float
    max_features: int
    classifier: Literal["multinomial", "complement", "bernoulli", "linear", "knn"]
    alpha: float
    priors: str | Mapping[str, float]
    metric: Literal["cosine", "euclidean"]
    cost: float
    subwords: bool
    bayes_prior: bool
    neighbors: int
    votes: Literal["uniform", "similarity"]
    tune: bool
    objective: Literal["accuracy", "macro-f1", "average-precision"]
    min_precision: float
    top: int
    min_probability: float
    class_: str | int
    share: float
    dropped: PathArgument
    keep: ColumnNames
    probabilities: bool
    min_accuracy: float
    min_macro_f1: float
    max_shift: float
    max_unknown: float
    remove: PathArgument | Sequence[PathArgument]
    from_: ModelReference
    folds: int | Literal["files"]
    holdout: float
    seed: int
    scheduler: str
    workers: int
    block_size: int | str
    scratch: PathArgument
    date: datetime.date | str
    force: bool
