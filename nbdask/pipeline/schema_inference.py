"""Inferring the roles of a table's columns, and the form of its labels, from its first rows."""

import logging
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from nbdask.block import casefold_name
from nbdask.classifiers.base import ModelSpec, Settings
from nbdask.config.model_settings import create_reader_config
from nbdask.config.options import Options
from nbdask.pipeline.context import Job
from nbdask.readers.partitions import find_partition_columns
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.rows import match_columns
from nbdask.readers.sources import Files, Source
from nbdask.readers.tabular import TableFormat
from nbdask.spec import ReadSpec

_log = logging.getLogger("nbdask")
_ROLES = ("label", "text")
#: A longer cell, or one with more words for its role, is taken for data and not a column name.
_MAX_NAME_LENGTH = 40
_MAX_NAME_WORDS = {"label": 1, "text": 3}
#: The names that pandas, Arrow and Dask give to an unnamed index.
_INDEX_COLUMN_NAME = re.compile(r"Unnamed: \d+|__index_level_\d+__|__null_dask_index__")
_ID_SUFFIX = re.compile(r"[ _.-](?i:id)$|[a-z]I[dD]$")


def _infer_second_role(
    job: Job, names: list[str], partition_columns: tuple[str, ...], reader_config: ReaderConfig
) -> Settings:
    """If one of two columns is named `text` or `label`, assign the other role to the other."""
    spec = reader_config.spec
    names = [name.strip() for name in names if name.strip()]
    index_by_role = match_columns(names, _ROLES)
    if len(names) != 2 or len(index_by_role) != 1 or spec.names or not spec.is_single_text:
        return {}
    (role,) = set(_ROLES) - index_by_role.keys()
    if role in partition_columns or role in job.options.model_fields_set:
        return {}
    column = names[1 - min(index_by_role.values())]
    is_name = len(column) <= _MAX_NAME_LENGTH and len(column.split()) <= _MAX_NAME_WORDS[role]
    assigned_names = map(casefold_name, ("id", reader_config.id_column, spec.label, *spec.text))
    if not is_name or casefold_name(column) in assigned_names or _ID_SUFFIX.search(column):
        return {}
    _log.warning("Taking the column %r as the %s.", column, role)
    return {role: column if role == "label" else (column,)}


def get_inferred_columns(options: Options, spec: ReadSpec) -> dict[str, str]:
    """Return, by role, the columns that `spec` reads although `options` did not name them."""
    inferred = {"label": spec.label} if spec.label != options.label else {}
    if not options.text and spec.text and casefold_name(spec.text[0]) != "text":
        inferred["text"] = spec.text[0]
    return inferred


def infer_table_settings(job: Job, files: Files, reader_config: ReaderConfig) -> Settings:
    """Return the column and label settings that `files` imply, if they are tables."""
    file_format = files.format
    if not isinstance(file_format, TableFormat):
        return {}
    spec = reader_config.spec
    names = [*spec.names] or file_format.read_declared_columns(files.data[0], reader_config)
    if "," in spec.label and not match_columns(names, [spec.label]):
        return {"label_form": "columns"}
    partition_columns = find_partition_columns(files.data[0], reader_config)
    column_settings = _infer_second_role(job, names, partition_columns, reader_config)
    reader_config = replace(reader_config, spec=replace(spec, **column_settings))
    # The lambda defers starting the executor until a task needs it.
    return column_settings | file_format.infer_label_settings(
        files, reader_config, lambda *arguments: job.engine.map_tasks(*arguments)
    )


def _list_columns(reader_config: ReaderConfig, source: Source) -> list[str]:
    assert isinstance(source.format, TableFormat)
    return source.format.list_columns(source, reader_config)


def _find_remaining_columns(
    job: Job, files: Files, reader_config: ReaderConfig, excluded_names: Iterable[str]
) -> list[str]:
    """Return the columns of all `files`, except for `excluded_names` and unnamed indexes."""
    if files.format.word_ids:
        return []
    seen_names = {*map(casefold_name, excluded_names), ""}
    columns = []
    for names in job.engine.map_tasks(partial(_list_columns, reader_config), files.data):
        # Names that differ only in case are one column across files, and two within a file.
        new_names = [name for name in dict.fromkeys(names) if casefold_name(name) not in seen_names]
        columns += [name for name in new_names if not _INDEX_COLUMN_NAME.fullmatch(name)]
        seen_names.update(map(casefold_name, new_names))
    return columns


def expand_categorical_wildcard(job: Job, files: Files, spec: ModelSpec) -> ModelSpec:
    """Replace `*` in --categorical by the unassigned columns. One named `text` stays a text."""
    if "*" not in spec.reading.categorical:
        return spec
    named_columns = tuple(name for name in spec.reading.categorical if name != "*")
    read_spec = replace(spec.reading, categorical=named_columns)
    reader_config = replace(create_reader_config(job.options, read_spec), numbered=True)
    assigned_columns = (*reader_config.requested_columns, *read_spec.label.split(","))
    if "," in read_spec.label:
        reader_config = replace(reader_config, spec=replace(read_spec, label_form="columns"))
    remaining = _find_remaining_columns(job, files, reader_config, assigned_columns)
    text = read_spec.text
    if not text:
        text = tuple(name for name in remaining if casefold_name(name) == "text")
        remaining = [name for name in remaining if name not in text]
    return spec.replace(text=text, categorical=(*named_columns, *remaining))


def expand_keep_wildcard(job: Job, files: Files, reader_config: ReaderConfig) -> ReaderConfig:
    """Replace `*` in --keep by the text columns and the columns that have no role."""
    if "*" not in reader_config.keep:
        return reader_config
    named_columns = tuple(name for name in reader_config.keep if name != "*")
    reader_config = replace(reader_config, keep=named_columns)
    role_columns = set(reader_config.requested_columns) - set(reader_config.spec.text)
    remaining = _find_remaining_columns(job, files, reader_config, (*role_columns, *named_columns))
    return replace(reader_config, keep=(*named_columns, *remaining))
