"""A saved model, loaded to classify rows in the calling thread.

Loading a model and predicting a list of texts import neither Dask nor pandas. That is why the
conversion of other containers is imported lazily.
"""

import os
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from nbdask.arrow_buffers import to_string_array
from nbdask.block import Block
from nbdask.classifiers.scorer import Queries
from nbdask.errors import OptionError
from nbdask.evaluation.decisions import Decisions
from nbdask.evaluation.predictions import OptionalColumns
from nbdask.filesystem.paths import redact_credentials
from nbdask.inference.explanations import create_in_memory_reader_config, explain_documents
from nbdask.inference.loading import SavedModel, open_model
from nbdask.inference.predictor import Predictor
from nbdask.kernels.arrays import Float64Array
from nbdask.readers.memory import create_block_from_table, create_block_from_word_ids
lazy from nbdask.api.results import Result
lazy from nbdask.api.tables import to_table


class Classifier:
    """Classifies data in memory, in the calling thread and without Dask. It is thread-safe.

    Rows are texts; for a model with columns, a DataFrame or dicts; for a model of word ids, dicts
    of id to count or weight.

    Examples
    --------
    >>> model = nbdask.load(nbdask.fit(["red round", "yellow long"], labels=["apple", "banana"]))
    >>> model.predict(["so long"]), model.predict_proba(["so long"]).round(2).tolist()
    (['banana'], [[0.33, 0.67]])
    >>> model.explain("so long").evidence[0]["feature"]
    'long'
    """

    def __init__(self, saved_model: SavedModel, keep_alive: object = None) -> None:
        """Load `saved_model`. `keep_alive` is the owner of its temporary directory, if any."""
        model = saved_model.model
        self._predictor = Predictor.load(model)
        self._keep_alive = keep_alive
        self._url = model.store.url
        self._model_id = saved_model.manifest.id
        self._reader_config = create_in_memory_reader_config(model)
        #: In the order of the columns of `predict_proba`.
        self.classes: list[str] = list(model.classes)
        self.features: int = model.feature_count

    def __repr__(self) -> str:
        name = self._predictor.model.spec.algorithm.classifier
        return f"<nbdask {name} model: {len(self.classes):,} classes, {self.features:,} features>"

    def _is_text_list(self, rows: Any) -> bool:
        """Return whether `rows` is a list of strings, and the model needs no other column."""
        if not (self._reader_config.spec.is_single_text and isinstance(rows, list)):
            return False
        return all(isinstance(row, str) for row in rows)

    def _create_block(self, rows: Any) -> Block:
        """Convert `rows` in any supported container to a block."""
        spec = self._reader_config.spec
        if self._is_text_list(rows):
            table = pa.table([to_string_array(rows)], names=list(spec.text))
            return create_block_from_table(table, self._reader_config)
        if not spec.word_ids:
            return create_block_from_table(to_table(rows, spec), self._reader_config)
        rows = list(rows)
        for row in rows:
            if not isinstance(row, Mapping):
                raise OptionError(
                    "The model was fitted on word ids, so each row must be a dict of word id to "
                    f"count; got {type(row).__name__}."
                )
        return create_block_from_word_ids(rows, self._reader_config)

    def _create_queries(self, rows: Any) -> Queries:
        """Extract the features of `rows`.

        A list of texts goes straight to the tokenizer, which halves the latency for one text.
        """
        if not self._is_text_list(rows):
            return self._predictor.create_queries(self._create_block(rows))
        matrix, features = self._reader_config.feature_extractor.tokenizer.count(
            to_string_array(rows)
        )
        vocabulary = self._predictor.vocabulary
        return Queries(
            matrix, features, np.empty((len(rows), 0)), vocabulary, vocabulary.find(features)
        )

    def _classify_rows(self, rows: Any) -> list[Decisions]:
        """Return the decisions for each consecutive batch of `rows`."""
        score_batches = self._predictor.scorer.compute_scores(self._create_queries(rows))
        return [self._predictor.decide(scores) for scores in score_batches]

    def predict(self, rows: Any) -> list[Any]:
        """Return the class of each row or, for a multi-label model, a list of classes."""
        predictions: list[Any] = []
        for decisions in self._classify_rows(rows):
            chosen = decisions.chosen
            names = [self.classes[index] for index in chosen.indices.tolist()]
            if self._reader_config.spec.has_label_lists:
                predictions += [names[start:stop] for start, stop in pairwise(chosen.indptr)]
            else:
                predictions += names
        return predictions

    def predict_proba(self, rows: Any) -> Float64Array:
        """Return the (rows, classes) probabilities, with columns in the order of `classes`."""
        return np.vstack([decisions.probabilities for decisions in self._classify_rows(rows)])

    def predict_table(self, rows: Any, top: int | None = None) -> pa.Table:
        """Return the columns that `nbdask predict` writes, as an Arrow table.

        Parameters
        ----------
        rows : as for `predict`.
        top : the number of most probable classes to list in the column `top`.

        If the model has a threshold, the column `accepted` says which rows reach it.

        Examples
        --------
        >>> fruit = nbdask.fit(["red round", "yellow long"], labels=["apple", "banana"])
        >>> nbdask.load(fruit).predict_table(["red"], top=2)["top"][0][1]["class"].as_py()
        'banana'
        """
        return pa.concat_tables(
            batch.to_table(OptionalColumns(top=top))
            for batch in self._predictor.predict(self._create_block(rows))
        )

    def explain(self, *text: str) -> Result:
        """Return the evidence for one document, given as its text or as column=value pairs."""
        summary = explain_documents(self._predictor, [text])
        return Result(summary, extra_fields=summary.explanations[0])


#: A model's directory, the result of the job that saved it, or the loaded model.
type ModelReference = str | os.PathLike[str] | Mapping[str, Any] | Classifier


def to_model_list(models: Any) -> list[ModelReference]:
    """Return None, one model or an iterable of models as a list."""
    if isinstance(models, Iterable) and not isinstance(models, str | Mapping):
        return list(models)
    return [] if models is None else [models]


def get_model_url(model: ModelReference) -> str:
    """Return the directory of `model`. Raise if it no longer holds the model that was loaded."""
    if isinstance(model, Classifier):
        if open_model(model._url).manifest.id != model._model_id:
            raise OptionError(
                f"The model in {redact_credentials(model._url)} has changed since it was "
                "loaded. Pass that directory, or load it again with nbdask.load(model)."
            )
        return model._url
    url = model.get("model") if isinstance(model, Mapping) else model
    if not isinstance(url, str | os.PathLike):
        raise OptionError(
            "model must be a directory, a loaded model, or the result of a job that saved a "
            f"model; got {type(model).__name__}. To keep the model of run, give it model=."
        )
    return os.fspath(url)


def load(model: ModelReference) -> Classifier:
    """Load a model to predict in this thread. Loading runs no code from the model's files.

    Parameters
    ----------
    model : a model's directory, the result of the job that saved it, or a loaded model, whose
        directory is read again.

    Examples
    --------
    >>> fruit = nbdask.fit(["red round", "yellow long"], labels=["apple", "banana"])
    >>> nbdask.load(fruit).predict(["so long"])
    ['banana']
    """
    if isinstance(model, Classifier):
        return Classifier(open_model(model._url), model._keep_alive)
    return Classifier(open_model(get_model_url(model)), model)
