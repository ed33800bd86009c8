"""inspect: describe a model, or the run that wrote a directory of predictions."""

import json
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from nbdask.block import casefold_name, format_feature_name
from nbdask.errors import InputError
from nbdask.features.counts import Counts
from nbdask.features.names import find_categorical_features
from nbdask.features.priors import compute_prior_probabilities
from nbdask.features.top_features import (
    WordNames,
    describe_contingency_tables,
    find_top_features,
    map_classes_to_values,
)
from nbdask.filesystem.errors import translate_job_errors
from nbdask.filesystem.files import list_directory
from nbdask.filesystem.paths import redact_credentials
from nbdask.incremental.history import describe_batches
from nbdask.inference.loading import SavedModel, open_model
from nbdask.kernels.tokens import lowercase_nfc
from nbdask.outputs.filtered import read_filter_record
from nbdask.outputs.predictions import read_prediction_record
from nbdask.results import ModelDescription, PredictionSummary, Summary


def inspect(url: str, features: Sequence[str] = ()) -> Summary:
    """Describe the output at `url`. For a model, add the contingency tables of `features`."""
    with translate_job_errors():
        if run_record := read_prediction_record(url) or read_filter_record(url):
            summary = PredictionSummary.from_json(run_record["summary"])
            return replace(summary, kind="predictions", run=run_record)
        if any(name.startswith("part-") for name in list_directory(url)):
            raise InputError(f"{redact_credentials(url)} is not the whole output of an nbdask run.")
        return _describe_model(open_model(url), features)


def _find_feature_index(counts: Counts, query: str, word_names: WordNames) -> int:
    """Return the index of `query` in `counts.features`, or -1.

    `query` is a word, the id or the name of a word id, or `column=value`.
    """
    folded_query = casefold_name(query)
    if pa.types.is_integer(counts.features.type):
        word_ids = (
            str(word_id)
            for word_id, name in word_names.items()
            if casefold_name(name) == folded_query
        )
        return pc.index(counts.features.cast(pa.string()), next(word_ids, query)).as_py()
    indices = find_categorical_features(counts.features)
    names = map(format_feature_name, counts.features.take(indices).to_pylist())
    index_by_name = dict(zip(names, indices.tolist(), strict=True))
    if query in index_by_name:
        return index_by_name[query]
    for name, index in index_by_name.items():
        if casefold_name(name) == folded_query:
            return index
    return pc.index(counts.features, lowercase_nfc(query)).as_py()


def _describe_model(saved_model: SavedModel, features: Sequence[str]) -> ModelDescription:
    model = saved_model.model
    manifest = saved_model.manifest
    counts = model.read_counts()
    word_names = model.read_word_names()
    contingency_tables = []
    for query in features:
        feature_index = _find_feature_index(counts, query, word_names)
        if feature_index < 0:
            raise InputError(
                f"The model has no feature {query!r}: it was not seen, or not selected."
            )
        contingency_tables += describe_contingency_tables(counts, feature_index, word_names)
    summary = replace(
        saved_model.get_summary(),
        kind="model",
        model=str(model),
        tuning=manifest.tuning,
        run=manifest.run,
    )
    priors = compute_prior_probabilities(counts, model.spec.algorithm.class_priors)
    return ModelDescription(
        **vars(summary),
        id=manifest.id,
        format=manifest.format,
        # The round trip converts tuples to lists.
        options=json.loads(json.dumps(manifest.options)),
        priors=map_classes_to_values(model.classes, priors),
        top_features=find_top_features(counts, word_names),
        contingency=contingency_tables,
        updates=manifest.updates,
        additive=model.spec.supports_update,
        counted=[file.name for file in manifest.counted],
        origins=list(manifest.origins),
        batches=describe_batches(manifest),
    )
