"""Conversion of a job function's arguments to options and in-memory inputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nbdask.api.classifier import Classifier, get_model_url
from nbdask.api.in_memory import InMemoryInputs
from nbdask.api.paths import collect_paths, is_file_input
from nbdask.config.command_options import get_option_names
from nbdask.config.options import FIXED, Options, TableOptions
from nbdask.config.parsing import parse_command_options
from nbdask.errors import OptionError
from nbdask.inference.loading import open_model

#: For each data argument, the keyword with its labels.
_LABEL_KEYWORDS = {"train": "labels", "test": "test_labels"}
#: Keywords that a function takes although `OPTIONS_BY_COMMAND` does not list them for its command.
_EXTRA_KEYWORDS = {"sweep": {"min_df"}, "evaluate": {"train", "test_labels"}}


def _check_keywords(command: str, keywords: Mapping[str, Any]) -> None:
    """Raise if `keywords` has an option that `command` does not take."""
    allowed_names = get_option_names(command) | {"config"} | _EXTRA_KEYWORDS.get(command, set())
    for name, value in keywords.items():
        if value is not None and name in Options.model_fields and name not in allowed_names:
            hint = "Remove it."
            if name in FIXED and command in ("predict", "update", "merge"):
                hint = "The model stores it. To change that, fit it again."
            raise OptionError(f"{command} does not take {name}. {hint}")


def _to_builtin(value: Any) -> Any:
    """Replace the NumPy scalars and arrays in an option's `value` with Python's types."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, dict):
        return {_to_builtin(key): _to_builtin(item) for key, item in value.items()}
    return [_to_builtin(item) for item in value] if isinstance(value, list | tuple) else value


def _extract_in_memory_inputs(values: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Replace each input in `values` that is not files with a placeholder name, in place.

    Return the data and the labels of those inputs, by placeholder name.
    """
    inputs = {}
    for name, labels_name in _LABEL_KEYWORDS.items():
        data = values[name] = collect_paths(values.get(name))
        labels = values[labels_name] = collect_paths(values.get(labels_name))
        is_removal_only = values.get("remove") and isinstance(data, list | tuple) and not data
        if data is None or is_removal_only:
            continue
        # Training needs labels, and `format` describes files.
        expects_files = name == "train" or bool(values.get("format"))
        if not is_file_input(name, data, labels, expects_files):
            inputs[f"<{name}>"] = data, values.pop(labels_name)
            values[name] = f"<{name}>"
    return inputs


def _add_model_columns(command: str, options: Options) -> Options:
    """Return `options` with the saved model's column names, for rows that have no names."""
    uses_saved_model = command in ("predict", "evaluate", "update", "filter") and not options.folds
    if not (options.model and uses_saved_model):
        return options
    url = (options.from_ if command == "update" else None) or options.model
    settings = open_model(url).model.spec.settings
    names = (settings.keys() & TableOptions.model_fields.keys()) - options.model_fields_set
    return options.replace(**{name: settings[name] for name in names})


def parse_arguments(
    command: str, keywords: dict[str, Any], **inputs: Any
) -> tuple[Options, InMemoryInputs]:
    """Parse the options, in which a placeholder name stands for each input that is in memory."""
    _check_keywords(command, keywords)
    values = keywords | {name: data for name, data in inputs.items() if data is not None}
    for name in ("model", "from_"):
        if isinstance(values.get(name), Mapping | Classifier):
            values[name] = get_model_url(values[name])
    in_memory = _extract_in_memory_inputs(values)
    values = {name: _to_builtin(value) for name, value in values.items()}
    options = parse_command_options(command, values.pop("config", None), values)
    column_options = _add_model_columns(command, options) if in_memory else options
    indexed_name = None
    if command == "predict" or (command in ("run", "evaluate") and options.out):
        indexed_name = "<test>" if options.test else "<train>"
    return options, InMemoryInputs(in_memory, column_options, indexed_name)
