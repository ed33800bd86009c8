"""Saving a model's manifest."""

from dataclasses import replace
from typing import Any

from nbdask.classifiers.base import Model
from nbdask.inference.loading import SavedModel, get_stored_settings
from nbdask.model.artifact_store import ArtifactStore
from nbdask.model.manifest import Manifest
from nbdask.model.manifest_file import write_manifest
from nbdask.pipeline.context import Job


def save_model(job: Job, model: Model, **history: Any) -> SavedModel:
    """Write the manifest of `model`, whose other files are in its store already.

    `history` holds the fields of `Manifest` that do not follow from the model.
    """
    checksums = dict(model.store.checksums)
    unhashed_names = [name for name in model.files if name not in checksums]
    compute_checksum = ArtifactStore(model.store.url).compute_checksum
    new_checksums = job.engine.map_tasks(compute_checksum, unhashed_names, "Saving")
    checksums |= zip(unhashed_names, new_checksums, strict=True)
    manifest = Manifest.model_construct(
        options=get_stored_settings(model.spec),
        stop_words=model.spec.reading.stop_words,
        classes=model.classes,
        sizes=tuple(model.class_sizes.values()),
        multilabel=model.spec.reading.multilabel,
        documents=model.document_count,
        features=model.feature_count,
        files=model.files,
        checksums=checksums,
        ids=model.id_type,
        calibration=model.calibration,
        usual_unknown=model.expected_oov_rate,
        **history,
    )
    write_manifest(model.store.url, manifest)
    return SavedModel(replace(model, store=replace(model.store, checksums=checksums)), manifest)
