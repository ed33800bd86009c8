"""Reads the first labels and the class names of tables, from which label settings are inferred."""

from collections.abc import Sequence
from functools import partial
from itertools import batched

from nbdask.readers.class_names import check_no_numerals
from nbdask.readers.label_cells import select_filled_cells
from nbdask.readers.planning import MapFunction, ReaderConfig
from nbdask.readers.roles import get_label_cells
from nbdask.readers.rows import Rows
from nbdask.readers.sources import Source
from nbdask.readers.table_partition import get_table_format, read_splits
from nbdask.readers.table_planning import pack_splits, split_sources

_MAX_SAMPLE_SIZE = 1000
_FOOTERS_PER_TASK = 256


def _list_first_labels(rows: Rows, reader_config: ReaderConfig) -> list[str]:
    """Return the label cells of the first labelled rows in `rows`."""
    cells = select_filled_cells(get_label_cells(rows, reader_config))
    return list(cells[:_MAX_SAMPLE_SIZE].to_pylist())


def _read_first_labels(source: Source, reader_config: ReaderConfig) -> list[str]:
    rows = get_table_format(source).read_first_rows(source, reader_config)
    return _list_first_labels(rows, reader_config)


def sample_labels(
    sources: Sequence[Source], reader_config: ReaderConfig, map_tasks: MapFunction
) -> list[str]:
    """Return the first label cells of the input. Training input is scanned until it has any."""
    cells = _read_first_labels(sources[0], reader_config)
    if cells or not reader_config.training:
        return cells
    splits = split_sources(sources, reader_config, map_tasks)
    for pack in pack_splits(splits, reader_config.block_size):
        for rows, _ in read_splits(pack, reader_config):
            if cells := _list_first_labels(rows, reader_config):
                return cells
    return []


def check_labels_are_names(
    reader_config: ReaderConfig, class_names: list[str], source: Source
) -> None:
    """Raise InputError if `source` has class numbers where other files have `class_names`."""
    cells = _read_first_labels(source, reader_config)
    check_no_numerals(source, reader_config.spec.label, cells, class_names)


def _read_first_class_names(
    reader_config: ReaderConfig, sources: Sequence[Source]
) -> list[str] | None:
    for source in sources:
        if class_names := get_table_format(source).read_class_names(source, reader_config):
            return class_names
    return None


def find_class_names(
    sources: Sequence[Source], reader_config: ReaderConfig, map_tasks: MapFunction
) -> list[str] | None:
    """Return the class names of the first file whose metadata has any."""
    candidates = [source for source in sources if get_table_format(source).may_name_classes]
    read_names = partial(_read_first_class_names, reader_config)
    class_names = read_names(candidates[:1])
    if class_names or len(candidates) < 2:
        return class_names
    tasks = list(batched(candidates[1:], _FOOTERS_PER_TASK, strict=False))
    return next(filter(None, map_tasks(read_names, tasks)), None)
