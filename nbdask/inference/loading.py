"""Opening a saved model from its manifest."""

from dataclasses import dataclass

from nbdask.classifiers.base import Model, ModelSpec, Settings
from nbdask.classifiers.registry import build_spec
from nbdask.config.model_settings import get_explicit_options
from nbdask.config.options import SETTINGS, Options
from nbdask.errors import InputError, OptionError
from nbdask.model.artifact_store import Codec, translate_corruption_errors
from nbdask.model.manifest import MANIFEST_NAME, Manifest
from nbdask.model.manifest_file import read_manifest
from nbdask.results import ModelSummary

_BYTES_CODEC = Codec[bytes](bytes, bytes)
#: Settings that are fields of the manifest itself, and not keys of its `options`.
_TOP_LEVEL_SETTINGS = ("stop_words", "multilabel")


@dataclass(frozen=True)
class SavedModel:
    """A model and its manifest. Tasks get only `model`, as `manifest` lists every training file."""

    model: Model
    manifest: Manifest

    def __str__(self) -> str:
        return str(self.model)

    def get_summary(self) -> ModelSummary:
        """Return the summary of the run that wrote the model."""
        return ModelSummary.from_json(self.manifest.run["summary"])

    def check_intact(self) -> None:
        """Raise InputError unless every file of the model is present and matches its checksum."""
        for name in self.model.files:
            self.model.store.read(_BYTES_CODEC, name)

    def is_intact(self) -> bool:
        """Return whether `check_intact` passes."""
        try:
            self.check_intact()
        except InputError:
            return False
        return True


def _parse_spec(manifest: Manifest) -> ModelSpec:
    """Build the spec from the stored settings, raising OptionError or ValueError if invalid."""
    stored = manifest.options
    validated = Options(**{name: stored[name] for name in stored.keys() & SETTINGS})
    top_level = {name: getattr(manifest, name) for name in _TOP_LEVEL_SETTINGS}
    spec = build_spec(stored | get_explicit_options(validated, SETTINGS) | top_level)
    if mismatched_names := stored.keys() ^ get_stored_settings(spec).keys():
        raise ValueError(
            "its settings are not those of its classifier (missing or unexpected: "
            f"{', '.join(sorted(mismatched_names))})"
        )
    spec.algorithm.validate(spec)
    return spec


def get_stored_settings(spec: ModelSpec) -> Settings:
    """Return the settings that belong in `Manifest.options`."""
    return {name: value for name, value in spec.settings.items() if name not in _TOP_LEVEL_SETTINGS}


def open_model(url: str) -> SavedModel:
    """Read and validate the manifest of the model at `url`. No other file is read."""
    store, manifest = read_manifest(url)
    with translate_corruption_errors(store.url, MANIFEST_NAME):
        try:
            spec = _parse_spec(manifest)
        except OptionError as error:
            raise ValueError(error) from None
        model = Model(
            spec=spec,
            store=store,
            files=manifest.files,
            class_sizes=dict(zip(manifest.classes, manifest.sizes, strict=True)),
            document_count=manifest.documents,
            id_type=manifest.ids,
            calibration=manifest.calibration,
            expected_oov_rate=manifest.usual_unknown,
        )
        spec.algorithm.validate_files(model)
    return SavedModel(model, manifest.replace(options=get_stored_settings(spec)))
