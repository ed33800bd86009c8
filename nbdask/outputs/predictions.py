"""A predictions directory: Parquet parts, the last with the run record, and _SUCCESS."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from nbdask.errors import UnavailableError
from nbdask.filesystem.bulk import map_requests_in_threads
from nbdask.filesystem.errors import is_storage_failure
from nbdask.filesystem.files import (
    GuardedFile,
    get_file_sizes,
    get_path_type,
    list_directory,
    open_atomic,
    write_bytes,
)
from nbdask.filesystem.paths import is_url, redact_credentials, resolve_url
from nbdask.model.parquet_table import FOOTER_KEY
from nbdask.publishing.output_directory import OutputType
from nbdask.publishing.parquet_payload import PARQUET_EXTENSION

SUCCESS_MARKER = "_SUCCESS"
PREDICTION_COLUMNS = (
    "prediction",
    "probability",
    "probabilities",
    "margin",
    "known_features",
    "neighbors",
)
#: With at least this many classes, small tables are concatenated into one row group.
_MIN_CLASSES_TO_COALESCE = 1000
#: The size, in rows times classes, at which a concatenated row group is complete.
_CELLS_PER_ROW_GROUP = 1 << 24
_PART_NAME = re.compile(r"part-[0-9]{5,}\.parquet")


def format_part_name(index: int, part_count: int) -> str:
    """Return the name of a part, zero-padded so that the names sort in index order."""
    return f"part-{index:0{max(len(str(part_count)), 5)}}.parquet"


def convert_probabilities_to_struct(table: pa.Table, classes: Sequence[str]) -> pa.Table:
    """Convert the `probabilities` column, if any, from lists to a struct with a field per class.

    Earlier steps use lists, which are cheaper to concatenate.
    """
    if "probabilities" not in table.column_names:
        return table
    by_class = np.empty((len(classes), len(table)))
    start = 0
    for chunk in table["probabilities"].chunks:
        by_row = chunk.flatten().to_numpy().reshape(len(chunk), len(classes))
        by_class[:, start : start + len(chunk)] = by_row.T
        start += len(chunk)
    column = pa.StructArray.from_arrays(list(by_class), classes)
    return table.set_column(table.column_names.index("probabilities"), "probabilities", column)


def group_into_row_groups(tables: Iterable[pa.Table], classes: Sequence[str]) -> Iterator[pa.Table]:
    """Yield the row groups to write for `tables`, with their probabilities as structs.

    Each row group costs memory for each class, so with many classes small tables are concatenated.
    """
    should_coalesce = len(classes) >= _MIN_CLASSES_TO_COALESCE
    pending: list[pa.Table] = []
    for table in tables:
        pending.append(table)
        if not should_coalesce or sum(map(len, pending)) * len(classes) >= _CELLS_PER_ROW_GROUP:
            row_group = convert_probabilities_to_struct(pa.concat_tables(pending), classes)
            pending.clear()
            yield row_group
    if pending:
        yield convert_probabilities_to_struct(pa.concat_tables(pending), classes)


def _create_parquet_writer(file: Any, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        file,
        schema,
        use_dictionary=["prediction", "label"],
        write_page_checksum=True,
        write_statistics=[name for name in schema.names if name != "probabilities"],
    )


@contextmanager
def open_part_writer(url: str, record: dict[str, Any] | None = None) -> Iterator[Any]:
    """Yield a function that appends a table to the new part `url`, whose footer holds `record`.

    The function must be called at least once, because the first table sets the schema.
    """
    with open_atomic(url) as file, ExitStack() as stack:
        writer: pq.ParquetWriter | None = None

        def append_table(table: pa.Table) -> None:
            nonlocal writer
            if writer is None:
                writer = stack.enter_context(_create_parquet_writer(file, table.schema))
                writer.add_key_value_metadata({FOOTER_KEY: json.dumps(record or {})})
            if len(table):
                writer.write_table(table)

        yield append_table


def _read_footer(url: str) -> tuple[dict[str, Any], pa.Schema] | None:
    """Return the run record and the schema of a part, or None if nbdask did not write it."""
    fs, path = resolve_url(url)
    try:
        with GuardedFile(url, lambda: fs.open(path, cache_type="none")) as file:
            metadata = pq.read_metadata(file)
        return json.loads(metadata.metadata[FOOTER_KEY]), metadata.schema.to_arrow_schema()
    except pa.ArrowInvalid, json.JSONDecodeError, LookupError, TypeError, FileNotFoundError:
        return None
    except OSError as error:
        if is_storage_failure(error):
            raise
        return None


def is_part_name(name: str) -> bool:
    return bool(_PART_NAME.fullmatch(name))


def is_prediction_part(url: str) -> bool:
    """Return whether `url` is a Parquet file with nbdask's footer."""
    return get_path_type(url) == "file" and _read_footer(url) is not None


def _hash_part_sizes(url: str, part_count: int) -> str:
    """Return a digest of the names and sizes of the data parts in the directory `url`."""
    sizes = get_file_sizes(url)
    names = sorted(format_part_name(index, part_count) for index in range(part_count))
    entries = [(name, sizes.get(name, 0)) for name in names]
    return xxhash.xxh3_64_hexdigest(json.dumps(entries).encode())


def complete_predictions(url: str, part_count: int, record: dict[str, Any]) -> tuple[str, ...]:
    """Write the run record and _SUCCESS in the directory `url`, and return all its file names.

    The record is the footer of an extra part with no rows, because readers reject other files.
    """
    first_footer = _read_footer(f"{url}/{format_part_name(0, part_count)}")
    if not first_footer:
        raise UnavailableError(
            f"The workers wrote predictions to {redact_credentials(url)}, but none is there."
        )
    _, schema = first_footer
    names = [format_part_name(index, part_count) for index in range(part_count + 1)]
    record = record | {"parts": part_count, "sizes": _hash_part_sizes(url, part_count)}
    with open_part_writer(f"{url}/{names[-1]}", record) as append_table:
        append_table(pa.Table.from_batches([], schema.remove_metadata()))
    write_bytes(f"{url}/{SUCCESS_MARKER}", b"")
    return (*names, SUCCESS_MARKER)


def read_prediction_record(url: str) -> dict[str, Any] | None:
    """Return the run record of the directory `url`, or None unless it has all its files."""
    names = list_directory(url)
    part_names = [name for name in names if _PART_NAME.fullmatch(name)]
    footer = (
        _read_footer(f"{url}/{part_names[-1]}") if part_names and SUCCESS_MARKER in names else None
    )
    return footer[0] if footer and footer[0].get("parts") == len(part_names) - 1 else None


def has_recorded_sizes(url: str, record: dict[str, Any]) -> bool:
    """Return whether the parts at `url` have the sizes that `record` lists."""
    return record.get("sizes") == _hash_part_sizes(url, record["parts"])


def _find_foreign_files(url: str, names: list[str]) -> list[str]:
    """Return those of `names`, in the directory `url`, that are not nbdask's predictions."""
    other_names = [
        name for name in names if name != SUCCESS_MARKER and not _PART_NAME.fullmatch(name)
    ]
    if other_names or names == [SUCCESS_MARKER]:
        return other_names or names
    part_names = [name for name in names if name != SUCCESS_MARKER]
    # Reading a part's footer takes three requests, so on an object store check the record first.
    record = read_prediction_record(url) if is_url(url) else None
    if record and has_recorded_sizes(url, record):
        return []
    generated_flags = map_requests_in_threads(
        is_prediction_part, [f"{url}/{name}" for name in part_names]
    )
    return [
        name
        for name, is_generated in zip(part_names, generated_flags, strict=True)
        if not is_generated
    ]


PREDICTIONS_OUTPUT = OutputType("out", SUCCESS_MARKER, _find_foreign_files, PARQUET_EXTENSION)
