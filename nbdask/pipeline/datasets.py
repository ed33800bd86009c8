"""Creating the dataset, with its reader configuration, for a job's input files."""

import logging
import re
from dataclasses import replace
from typing import Any

from nbdask.classifiers.base import Model, ModelSpec
from nbdask.config.model_settings import (
    create_model_spec,
    create_reader_config,
    warn_about_unused_options,
)
from nbdask.config.options import Options
from nbdask.errors import InputError, OptionError
from nbdask.pipeline.context import Job
from nbdask.pipeline.schema_inference import (
    expand_categorical_wildcard,
    expand_keep_wildcard,
    infer_table_settings,
)
from nbdask.pipeline.word_lists import read_stop_words
from nbdask.readers.label_cells import reads_label_lists
from nbdask.readers.sources import Files
from nbdask.results import Json
from nbdask.runtime.dataset import Dataset

_log = logging.getLogger("nbdask")


def _create_dataset(
    job: Job, files: Files, spec: ModelSpec, options: Options, **reader_settings: Any
) -> Dataset:
    reader_config = create_reader_config(
        options, spec.reading, signed=spec.algorithm.takes_negative_values, **reader_settings
    )
    reader_config = expand_keep_wildcard(job, files, reader_config)
    return Dataset(job, files, reader_config, has_fixed_blocks=bool(job.options.block_size))


def create_training_dataset(
    job: Job, files: Files, numbered: bool = False
) -> tuple[Dataset, ModelSpec]:
    """Return the dataset and the initial spec of a new model, from the options and the `files`.

    With `numbered`, rows carry their record indices. The label mode is provisional until
    `resolve_training_label_mode` has run.
    """
    options = job.options
    if options.vocabulary and not files.format.word_ids:
        raise OptionError("--vocabulary names word ids, as of triples, and the input is a table.")
    spec = create_model_spec(
        options, {"stop_words": read_stop_words(job), "word_ids": files.format.word_ids}
    )
    if spec.reading.word_ids and not replace(spec.reading, word_ids=False).is_single_text:
        raise OptionError(f"{files} holds word ids, and has no columns to name.")
    if options.token_pattern and re.compile(options.token_pattern).groups:
        _log.warning("The group of --token-pattern is the token. For whole matches, write (?:...).")
    spec = expand_categorical_wildcard(job, files, spec)
    table_settings = infer_table_settings(job, files, create_reader_config(options, spec.reading))
    spec = spec.replace(**table_settings)
    spec = spec.replace(multilabel=reads_label_lists(spec.reading))
    spec.algorithm.validate(spec)
    warn_about_unused_options(options, spec)
    numbered = numbered or spec.algorithm.needs_record_numbers
    return _create_dataset(job, files, spec, options, numbered=numbered), spec


def create_dataset_for_model(
    job: Job,
    files: Files,
    model: Model,
    layout: Json | None,
    options: Options | None = None,
    **reader_settings: Any,
) -> Dataset:
    """Return a dataset that reads `files` like the training input of `model`, which had `layout`.

    `options` defaults to the job's. `reader_settings` are further fields of `ReaderConfig`.
    """
    read_spec = model.spec.reading
    options = options or job.options
    if files.format.word_ids != read_spec.word_ids:
        expected = "word ids" if read_spec.word_ids else "a table"
        actual = "word ids" if files.format.word_ids else "a table"
        raise OptionError(f"The model was fitted on {expected}, but {files} is given as {actual}.")
    training_layout = layout and layout | {"stated": bool(options.triples)}
    class_keys = frozenset(map(read_spec.get_class_key, model.classes if read_spec.names else ()))
    return _create_dataset(
        job,
        files,
        model.spec,
        options,
        trained=training_layout,
        classes=class_keys,
        **reader_settings,
    )


def check_label_form(dataset: Dataset, model: Model) -> None:
    """Raise if `dataset` and `model` disagree on label lists, or on the length of 0/1 vectors."""
    has_label_lists = model.spec.reading.has_label_lists
    if dataset.plan.multilabel not in (None, has_label_lists):
        expected = "several labels" if has_label_lists else "one label"
        actual = "one" if has_label_lists else "several"
        raise InputError(
            f"The model gives a row {expected}, but the labels of {dataset.files} give it "
            f"{actual}. Give labels like those that it was fitted on."
        )
    width = dataset.plan.vector_width
    if width and any(label.isdecimal() and int(label) >= width for label in model.classes):
        raise InputError(
            f"The labels of {dataset.files} are lists of {width} values of 0 or 1, but the model "
            "was fitted on longer ones, so their positions may be other labels. Give every row one "
            "value for each label of the model."
        )
