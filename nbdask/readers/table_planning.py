"""The steps of planning for tables: split large files, number the records, pack small splits."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain

import pyarrow as pa

from nbdask.packing import pack_by_size
from nbdask.readers.partitions import add_partition_fields
from nbdask.readers.passthrough_columns import (
    find_default_indexes,
    get_single_type_or_string,
    unify_passthrough_columns,
)
from nbdask.readers.planning import IdType, MapFunction, ReaderConfig
from nbdask.readers.sources import Source
from nbdask.readers.splits import Split
from nbdask.readers.table_partition import get_table_format, group_splits

#: Opening a file costs about as much as reading this many bytes.
FILE_OPEN_COST = 32 << 10


def split_sources(
    sources: Sequence[Source], reader_config: ReaderConfig, map_tasks: MapFunction
) -> list[Split]:
    """Divide each seekable file that exceeds a block; any other file is one split."""
    whole_files = [Split(source, None, source.estimated_uncompressed_size) for source in sources]
    large_files = [
        split
        for split in whole_files
        if split.size > reader_config.block_size and not split.source.is_streamed
    ]
    large_files.sort(key=lambda split: repr(split.source.format))
    splits_by_file = [[split] for split in whole_files]
    for table_format, run, run_config in group_splits(large_files, reader_config):
        run_sources = [split.source for split in run]
        for splits in table_format.split_files(run_sources, run_config, map_tasks):
            splits_by_file[splits[0].source.index] = splits
    return list(chain.from_iterable(splits_by_file))


def pack_splits(splits: Iterable[Split], block_size: int) -> list[tuple[Split, ...]]:
    """Group consecutive splits into tasks that cost at most `block_size` bytes to read."""
    packs = pack_by_size(splits, lambda split: split.size + FILE_OPEN_COST, block_size)
    return list(map(tuple, packs))


def _survey_pack(reader_config: ReaderConfig, pack: Sequence[Split]) -> list[tuple[int, pa.Schema]]:
    """Return the record count and the schema, with partition columns, of each split."""
    return [
        (record_count, add_partition_fields(schema, split.source, run_config))
        for table_format, run, run_config in group_splits(pack, reader_config)
        for split, (record_count, schema) in zip(
            run, table_format.survey_splits(run, run_config), strict=True
        )
    ]


def number_records(
    splits: list[Split], reader_config: ReaderConfig, map_tasks: MapFunction
) -> tuple[list[Split], ReaderConfig]:
    """Scan `splits` for their record counts and schemas.

    Return them with `first_record_number` set, and `reader_config` with the types of the id and
    the kept columns.
    """
    last_split = splits[-1]
    if last_split.record_count is None and last_split.size > FILE_OPEN_COST:
        # No record number depends on the last split's count, so a placeholder saves its scan.
        last_split = replace(last_split, record_count=1)
    packs = pack_splits([*splits[:-1], last_split], reader_config.block_size)
    surveys = chain.from_iterable(map_tasks(partial(_survey_pack, reader_config), packs))
    record_counts, schemas = zip(*surveys, strict=True)
    first_numbers = accumulate(record_counts, initial=0)
    splits = [replace(split, first_record_number=next(first_numbers)) for split in splits]

    source_schemas = [
        (split.source, schema)
        for split, schema, record_count in zip(splits, schemas, record_counts, strict=True)
        if record_count
    ]
    if not source_schemas:
        null_schema = pa.schema(dict.fromkeys(reader_config.keep, pa.null()))
        source_schemas = [(last_split.source, pa.unify_schemas([null_schema, schemas[-1]]))]
    first_format, *other_formats = {get_table_format(source) for source, _ in source_schemas}
    find_common_type = get_single_type_or_string if other_formats else first_format.find_common_type
    index_starts = find_default_indexes(splits, source_schemas, reader_config)
    reader_config = replace(reader_config, default_index_starts=index_starts)
    passthrough_schema = unify_passthrough_columns(source_schemas, reader_config, find_common_type)
    return splits, replace(reader_config, passthrough_schema=passthrough_schema)


def get_id_type(reader_config: ReaderConfig) -> IdType:
    """Classify the ids by the type that `number_records` found for their column."""
    schema = reader_config.passthrough_schema
    if reader_config.id_column not in schema.names:
        return "numbers"
    is_integer = pa.types.is_signed_integer(schema.field(reader_config.id_column).type)
    return "integers" if is_integer else "text"
