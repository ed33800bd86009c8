"""Conversion of a job's options to model settings and to a reader configuration."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import asdict, replace
from typing import Any

from nbdask.classifiers.base import Model, ModelSpec, Settings
from nbdask.classifiers.registry import ADDITIONAL_TUNED_ALGORITHMS, build_spec, get_algorithm_class
from nbdask.config.options import ADJUSTABLE, FIXED, SETTINGS, Options, format_option_key
from nbdask.errors import OptionError
from nbdask.readers.planning import DEFAULT_BLOCK_SIZE, ReaderConfig
from nbdask.spec import ReadSpec

_log = logging.getLogger("nbdask")
#: Options that name a file. A model stores the content of the file, not its path.
_FILE_OPTIONS = {"stop_words", "vocabulary"}
#: Defaults of the settings that are inferred from the input and have no option.
_INFERRED_SETTING_DEFAULTS = {
    "multilabel": False,
    "label_form": "text",
    "named_labels": False,
    "legacy_spellings": False,
    "loose_labels": False,
    "single_label_lists": False,
}


def get_option_values(options: Options, names: Iterable[str]) -> Settings:
    """Return the values of the options `names`, except those in `_FILE_OPTIONS`."""
    return {name: getattr(options, name) for name in names if name not in _FILE_OPTIONS}


def get_explicit_options(options: Options, names: Iterable[str]) -> Settings:
    """Return the values of those options in `names` that the user gave explicitly."""
    return get_option_values(options, options.model_fields_set.intersection(names))


def create_model_spec(
    options: Options, read_settings: Settings, classifier: str | None = None
) -> ModelSpec:
    """Return the spec for `classifier`, which defaults to `options.classifier`.

    The precedence is `read_settings`, explicit options, the algorithm's defaults, general defaults.
    """
    classifier = classifier or options.classifier
    defaults = (
        _INFERRED_SETTING_DEFAULTS
        | get_option_values(options, SETTINGS)
        | get_algorithm_class(classifier).defaults
    )
    explicit = get_explicit_options(options, SETTINGS)
    return build_spec(defaults | explicit | read_settings | {"classifier": classifier})


def build_initial_specs(options: Options, spec: ModelSpec) -> list[ModelSpec]:
    """Return `spec` and, with --tune, a spec of each other algorithm that the options allow."""
    explicit = get_explicit_options(options, spec.settings)
    specs = [spec]
    if not options.tune or "classifier" in explicit:
        return specs
    for classifier in ADDITIONAL_TUNED_ALGORITHMS:
        # Keep the read settings of `spec`, except those for which this algorithm has a default.
        defaults = get_algorithm_class(classifier).defaults
        read_settings = {
            name: value for name, value in asdict(spec.reading).items() if name not in defaults
        }
        candidate = create_model_spec(options, read_settings, classifier)
        default_weighting = candidate.algorithm.defaults.get("weighting", candidate.weighting)
        takes_all_options = explicit.keys() <= candidate.settings.keys()
        if candidate.weighting == default_weighting and takes_all_options:
            candidate.algorithm.validate(candidate)
            specs.append(candidate)
    return specs


def warn_about_unused_options(options: Options, spec: ModelSpec) -> None:
    """Log a warning for each explicit option that no candidate algorithm uses."""
    specs = build_initial_specs(options, spec)
    used_names = {name for candidate in specs for name in candidate.settings}
    for name in sorted(get_explicit_options(options, SETTINGS).keys() - used_names):
        _log.warning(
            "--%s does not apply to --classifier %s.",
            format_option_key(name),
            spec.algorithm.classifier,
        )


def apply_threshold_option(model: Model, options: Options) -> Model:
    """Return `model` with the threshold --min-probability, if that is given."""
    if options.min_probability is None:
        return model
    return replace(
        model, calibration=model.calibration.replace(min_probability=options.min_probability)
    )


def apply_settings(model: Model, changes: Settings) -> Model:
    """Return `model` with `changes`. Drop its learned threshold if they alter its scores."""
    spec = model.spec.replace(**changes)
    calibration = model.calibration
    has_same_scores = (
        spec.algorithm == model.spec.algorithm and spec.selection == model.spec.selection
    )
    if calibration.min_probability is not None and not has_same_scores:
        _log.warning(
            "The threshold of %s does not hold for these settings, and is left out. "
            "Fit with them and --min-precision to learn one.",
            model,
        )
        calibration = calibration.replace(min_probability=None)
    return replace(model, spec=spec, calibration=calibration)


def get_undecided_settings(spec: ModelSpec) -> set[str]:
    """Return the names of the settings that the fit left for a later run to decide."""
    return {"case_sensitive"} if spec.reading.case_sensitive is None else set()


def apply_option_overrides(
    model: Model, options: Options, changeable: Collection[str] = ()
) -> Model:
    """Return `model` with the explicit options that are `ADJUSTABLE` or in `changeable`.

    Raise OptionError if any other explicit option differs from the model's setting.
    """
    settings = model.spec.settings
    changeable = {*changeable, *get_undecided_settings(model.spec)}
    # This raises if the classifier is unknown.
    get_algorithm_class(options.classifier)
    fixed_names = settings.keys() & (set(FIXED) - changeable)
    for name, value in get_explicit_options(options, fixed_names).items():
        if value != settings[name] and not (name == "categorical" and "*" in value):
            raise OptionError(
                f"The model was fitted with {format_option_key(name)} = {settings[name]!r}; "
                f"got {value!r}. To change that, fit it again."
            )
    if options.text and not settings["text"]:
        raise OptionError("The model was fitted without text, so --text does not apply.")
    changes = get_explicit_options(options, (*ADJUSTABLE, *changeable))
    return apply_threshold_option(apply_settings(model, changes), options)


def create_reader_config(options: Options, spec: ReadSpec, **extra_fields: Any) -> ReaderConfig:
    """Return the reader configuration for `spec`, with the file options from `options`."""
    values = get_option_values(options, ("separator", "quotes", "max_rejected", "keep"))
    block_size = int(options.block_size or DEFAULT_BLOCK_SIZE)
    return ReaderConfig(spec, block_size=block_size, **values, **extra_fields)
