"""Round trips: nbdask reads the same rows from a table as the library that wrote it."""

import random
from collections import Counter
from functools import partial

import deltalake
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

from tests.support.running import CliRunner

ROW_COUNT = 24
CLASSES = ["billing", "café", "on time", "a=b"]
TEXT_FRAGMENTS = [
    *("invoice", "parcel", "text", "label", "naïve", "日本語", "🙂", "null", "007", "#", "%", " "),
    *('"', '""', "'", ",", ";", "|", "\t", "\n", "\r\n", "\\", '\\"', "\u2028", '{"a": [1]}'),
]


def generate_table(seed, id_type):
    """Return a table with special characters in its texts, and null and empty labels and texts."""
    generator = random.Random(seed)
    numbers = generator.sample(range(1, 1000), ROW_COUNT)
    labels = [*CLASSES * 5, None, None, "", ""]
    texts = ["".join(generator.choices(TEXT_FRAGMENTS, k=5)) for _ in range(ROW_COUNT - 2)]
    texts += ["", None]
    generator.shuffle(labels)
    generator.shuffle(texts)
    ids = {
        "integer": [2**53 + number for number in numbers],
        "string": [f'é{number:04},"{number}"' for number in numbers],
        "index": numbers,
        "range index": range(5, 5 + ROW_COUNT),
    }[id_type]
    days = [f"day {index % 3}" for index in range(ROW_COUNT)]
    return pa.table({"id": ids, "label": labels, "text": texts, "day": days})


# Each function writes `table` to `path`, and returns what the same library reads from there.


def convert_from_pandas(frame):
    return pa.Table.from_pandas(frame if "id" in frame else frame.reset_index(names="id"))


def round_trip_pandas_csv(frame, path, **options):
    frame.to_csv(path, **options)
    return pd.read_csv(path, keep_default_na=False, dtype=str, **options)


def round_trip_pandas_csv_without_index(frame, path):
    frame.to_csv(path, index=False)
    return pd.read_csv(path)


def round_trip_pandas_json(frame, path, **options):
    frame.to_json(path, **options)
    return pd.read_json(path, dtype=False, **options)


def round_trip_pandas_parquet(frame, path, **options):
    frame.to_parquet(path, **options)
    return pd.read_parquet(path)


def round_trip_polars_csv(table, path, **options):
    pl.from_arrow(table).write_csv(path, **options)
    return pl.read_csv(path, **options).to_arrow()


def round_trip_polars(format_name, table, path, **options):
    getattr(pl.from_arrow(table), f"write_{format_name}")(path, **options)
    return getattr(pl, f"read_{format_name}")(path).to_arrow()


def round_trip_duckdb(options, table, path, pattern=""):
    with duckdb.connect() as connection:
        connection.register("source", table)
        connection.execute(f"COPY source TO '{path}' ({options})")
        return connection.sql(f"FROM '{path}{pattern}'").to_arrow_table()


def round_trip_pyarrow_csv(table, path, delimiter=","):
    pa.csv.write_csv(table, path, pa.csv.WriteOptions(delimiter=delimiter))
    options = pa.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True)
    return pa.csv.read_csv(path, parse_options=options)


def round_trip_pyarrow_parquet(table, path):
    pq.write_table(table, path, row_group_size=7)
    return pq.read_table(path)


def round_trip_pyarrow_dataset(format_name, table, path):
    options = {"format": format_name}
    pa.dataset.write_dataset(
        table, path, partitioning=["label"], partitioning_flavor="hive", **options
    )
    return pa.dataset.dataset(path, partitioning="hive", **options).to_table()


def round_trip_delta(table, path, **options):
    deltalake.write_deltalake(path, table[:16], **options)
    deltalake.write_deltalake(path, table[16:], mode="append", **options)
    deltalake.DeltaTable(path).delete("day = 'day 0'")
    deltalake.DeltaTable(path).update(new_values={"label": "moved"}, predicate="day = 'day 1'")
    # This reader applies the commit log itself, and avoids Arrow's threads calling into Python.
    query = deltalake.QueryBuilder().register("source", deltalake.DeltaTable(path))
    return pa.table(query.execute("SELECT * FROM source").read_all())


PANDAS_WRITERS = {
    "pandas.csv": round_trip_pandas_csv,
    "pandas.tsv": partial(round_trip_pandas_csv, sep="\t"),
    "pandas.csv.gz": round_trip_pandas_csv,
    "pandas.parquet": round_trip_pandas_parquet,
    "pandas-partitioned": partial(round_trip_pandas_parquet, partition_cols=["day"]),
    **{
        f"pandas-{orient}.json": partial(round_trip_pandas_json, orient=orient)
        for orient in ("columns", "index", "split", "table")
    },
}
#: These do not write the index.
PANDAS_RECORD_WRITERS = {
    "pandas-records.json": partial(round_trip_pandas_json, orient="records"),
    "pandas.jsonl": partial(round_trip_pandas_json, orient="records", lines=True),
}
ARROW_WRITERS = {
    "polars.csv": round_trip_polars_csv,
    "polars.tsv": partial(round_trip_polars_csv, separator="\t"),
    "polars.json": partial(round_trip_polars, "json"),
    "polars.jsonl": partial(round_trip_polars, "ndjson"),
    "polars.parquet": partial(round_trip_polars, "parquet"),
    "polars-partitioned": partial(round_trip_polars, "parquet", partition_by="label"),
    "duckdb.csv": partial(round_trip_duckdb, "FORMAT csv"),
    "duckdb.tsv": partial(round_trip_duckdb, "FORMAT csv, DELIMITER '\t'"),
    "duckdb.json": partial(round_trip_duckdb, "FORMAT json, ARRAY true"),
    "duckdb-lines.json": partial(round_trip_duckdb, "FORMAT json"),
    "duckdb.parquet": partial(round_trip_duckdb, "FORMAT parquet"),
    **{
        f"duckdb-partitioned-{name}": partial(
            round_trip_duckdb, f"FORMAT {name}, PARTITION_BY (label)", pattern=f"/*/*.{name}"
        )
        for name in ("csv", "parquet")
    },
    "pyarrow.csv": round_trip_pyarrow_csv,
    "pyarrow.tsv": partial(round_trip_pyarrow_csv, delimiter="\t"),
    "pyarrow.parquet": round_trip_pyarrow_parquet,
    "pyarrow-partitioned-csv": partial(round_trip_pyarrow_dataset, "csv"),
    "pyarrow-partitioned-parquet": partial(round_trip_pyarrow_dataset, "parquet"),
    "delta": round_trip_delta,
    "delta-partitioned": partial(round_trip_delta, partition_by=["label"]),
}
CASES = [
    *(
        (name, id_type)
        for name in PANDAS_WRITERS | PANDAS_RECORD_WRITERS | ARROW_WRITERS
        for id_type in ("integer", "string")
    ),
    *((name, "index") for name in PANDAS_WRITERS),
    # Partition files do not store a range index for each row, so even pandas reads it back wrong.
    *((name, "range index") for name in PANDAS_WRITERS if name != "pandas-partitioned"),
]


def round_trip_table(name, id_type, path):
    table = generate_table(f"{name} {id_type}", id_type)
    if name in ARROW_WRITERS:
        return ARROW_WRITERS[name](table, path)
    frame = table.to_pandas()
    if id_type == "range index":
        frame = frame.drop(columns="id").set_axis(pd.RangeIndex(5, 5 + ROW_COUNT, name="id"))
    elif id_type == "index":
        frame = frame.set_index("id")
    return convert_from_pandas((PANDAS_WRITERS | PANDAS_RECORD_WRITERS)[name](frame, path))


def list_rows(columns):
    """Return the rows as strings. An empty cell equals null, as CSV cannot tell them apart."""
    cells = (columns[name] for name in ("id", "label", "text", "day"))
    return [
        tuple("" if cell is None else str(cell) for cell in row) for row in zip(*cells, strict=True)
    ]


@pytest.mark.parametrize(("name", "id_type"), CASES)
def test_rows_equal_those_that_the_writer_reads_back(tmp_path, name, id_type):
    path = tmp_path / name
    expected = list_rows(round_trip_table(name, id_type, path).to_pydict())
    assert len(expected) >= 16
    cli = CliRunner(tmp_path, "--block-size", 400 if id_type == "string" else 10**6)

    summary = cli.fit(path)
    class_counts = dict(zip(summary["classes"], summary["class_documents"], strict=True))
    assert class_counts == Counter(label for _, label, _, _ in expected if label)

    actual = list_rows(cli.predict(path, "--keep", "text,day"))
    if path.is_dir():
        # Readers list the files of a directory in different orders.
        actual.sort()
        expected.sort()
    assert actual == expected


@pytest.mark.parametrize(
    ("name", "round_trip_frame"),
    [
        ("t.jsonl", PANDAS_RECORD_WRITERS["pandas.jsonl"]),
        ("t.json", round_trip_pandas_json),
        ("t.parquet", round_trip_pandas_parquet),
    ],
)
def test_a_row_of_nulls_keeps_its_number(cli, name, round_trip_frame):
    rows = [("billing", "wrong invoice"), (None, None), ("delivery", "late parcel")] * 2
    path = cli.folder / name
    expected = round_trip_frame(pd.DataFrame(rows, columns=["label", "text"]), path)
    cli.fit(path)
    assert cli.predict(path)["id"] == list(expected.index)


@pytest.mark.parametrize("file_count", [1, 3])
def test_a_row_of_bare_separators_is_skipped_and_counted(chunked_cli, file_count):
    """Such a row is how pandas writes a row of nulls, and how a spreadsheet writes an empty one."""
    rows = [("billing", "wrong invoice"), (None, None), ("delivery", "late parcel")] * 2
    content = pd.DataFrame(rows, columns=["label", "text"]).to_csv(index=False) + "\n"
    paths = [chunked_cli.write(f"{number}.csv", content) for number in range(file_count)]
    expected = (4 * file_count, 2 * file_count)
    summary = chunked_cli.fit(*paths)
    assert (summary["documents"], summary["skipped_lines"]) == expected
    chunked_cli.predict(*paths)
    assert (chunked_cli.summary["documents"], chunked_cli.summary["skipped_lines"]) == expected
