"""Combining a TOML config file, whose flat keys are the flag names, with explicit options."""

import os
import tomllib
from collections.abc import Mapping
from typing import Any

from nbdask.config.options import PATH_OPTIONS, Options, format_option_key, parse_option_key
from nbdask.config.validators import is_scheduler_file
from nbdask.errors import OptionError

#: Options of `evaluate` that apply only if it fits models, as it does for cross-validation.
_CROSS_VALIDATION_OPTIONS = {"tune", "min_precision", "seed", "stop_words", "vocabulary"}


def _resolve_paths(base_directory: str, value: Any) -> Any:
    """Resolve a local path, or each in a list, against `base_directory`."""
    if isinstance(value, list):
        return [_resolve_paths(base_directory, item) for item in value]
    if not isinstance(value, str) or value in ("", "-") or "://" in value:
        return value
    return os.path.normpath(os.path.join(base_directory, os.path.expanduser(value)))


def _read_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the options in a config file by field name, with paths resolved against it."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            content = tomllib.loads(file.read())
    except OSError as error:
        raise OptionError(f"Cannot read the config {path}: {error.strerror}.") from None
    except ValueError as error:
        raise OptionError(f"The config {path} is not valid TOML: {error}") from None
    directory = os.path.dirname(os.path.realpath(path))
    values: dict[str, Any] = {}
    for key, value in content.items():
        name = parse_option_key(key)
        if name in values:
            raise OptionError(
                f"The config {path} sets {format_option_key(name)} twice. Remove one."
            )
        is_path = name in PATH_OPTIONS or (name == "scheduler" and is_scheduler_file(str(value)))
        values[name] = _resolve_paths(directory, value) if is_path else value
    return values


def _check_evaluate_options(explicit: Mapping[str, Any], options: Options) -> None:
    """Raise if `explicit` mixes options for cross-validation and for a saved model."""
    if "model" in explicit and "folds" in explicit:
        raise OptionError("Give --model or --folds, not both.")
    fitting_names = explicit.keys() & _CROSS_VALIDATION_OPTIONS
    if fitting_names and options.model and not options.folds:
        key = format_option_key(min(fitting_names))
        raise OptionError(f"--{key} is for fitting, so give --folds and no --model.")
    if "train" in explicit and (options.test or not options.folds):
        raise OptionError("train is for cross-validation without another input. Remove it.")
    if "keep" in explicit and "out" not in explicit:
        raise OptionError("--keep adds columns to predictions, so give --folds and --out.")
    if "out" in explicit and not options.folds:
        raise OptionError(
            "--out is for --folds here. For a saved model's predictions, use predict."
        )


def _check_options_apply(command: str, explicit: Mapping[str, Any], options: Options) -> None:
    """Raise if a flag or keyword in `explicit` would have no effect.

    Config keys are exempt, as one config file may serve several commands.
    """
    if command == "evaluate":
        _check_evaluate_options(explicit, options)
    if "objective" in explicit and not options.tune:
        raise OptionError("--objective is what --tune maximises. Give --tune as well.")
    if command == "run" and "holdout" in explicit and options.test:
        raise OptionError("--holdout is for a run without a test input. Remove one of the two.")
    if command == "run" and "test_labels" in explicit and not options.test:
        raise OptionError("--test-labels needs a test input.")


def parse_command_options(
    command: str, config_path: str | os.PathLike[str] | None, overrides: Mapping[str, Any]
) -> Options:
    """Return the options of `command`: those in the config file, updated with `overrides`.

    `overrides` has the flags or keywords by field name; None means that one was not given.
    """
    explicit = {name: value for name, value in overrides.items() if value is not None}
    values = _read_config(config_path) if config_path else {}
    if command == "evaluate":
        # In a config file, `out` is the output directory of `predict`.
        values.pop("out", None)
        if "model" in explicit:
            values.pop("folds", None)
    values |= explicit
    if command == "sweep" and "min_df" in values:
        values["steps"] = values.pop("min_df")
    options = Options.parse(values)
    _check_options_apply(command, explicit, options)
    return options
