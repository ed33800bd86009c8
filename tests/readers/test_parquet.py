"""Parquet's logical types, nested paths, and the metadata of pandas, Spark and Hugging Face."""

import datetime
import json
import uuid
from decimal import Decimal

import dask.dataframe
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nbdask
from nbdask.readers.arrow_types import replace_views
from tests.support.running import run_and_parse_json

COLUMNS = {"label": ["ham", "spam"] * 6, "text": ["lunch at noon", "win cash now"] * 6}
FRAME = pd.DataFrame(COLUMNS)
VIEW = pa.string_view()
UUIDS = [uuid.UUID(int=1), uuid.UUID(int=2**127)]
CLASS_LABEL = {"_type": "ClassLabel", "names": ["neg", "pos", "other"]}
#: The type of a column and two of its values, by column name.
TYPED_VALUES = {
    "string_view": (VIEW, ["aa", "a string of more than twelve bytes"]),
    "binary_view": (pa.binary_view(), [b"\xff", b""]),
    "list_view": (pa.list_view(VIEW), [["a", None], []]),
    "large_list_view": (pa.large_list_view(pa.int8()), [[1], [2, 3]]),
    "fixed_list": (pa.list_(VIEW, 2), [["a", "b"], ["c", None]]),
    "struct": (pa.struct({"a": pa.list_(VIEW)}), [{"a": ["x"]}, {"a": None}]),
    "map": (pa.map_(VIEW, VIEW), [[("a", "b")], []]),
    "json": (pa.json_(VIEW), ["1", "[]"]),
    "uuid": (pa.uuid(), UUIDS),
    "decimal": (pa.decimal32(5, 2), [Decimal("1.50"), Decimal("-2.00")]),
    "float16": (pa.float16(), [0.5, 2.0]),
    "uint64": (pa.uint64(), [2**64 - 1, 0]),
    "time": (pa.time32("s"), [datetime.time(1), datetime.time(2)]),
    "dictionaries": (pa.list_(pa.dictionary(pa.int8(), pa.string())), [["a"], ["b"]]),
    "null": (pa.null(), [None, None]),
}


@pytest.fixture
def fitted_cli(cli):
    """Return a `CliRunner` whose model is fitted on COLUMNS."""
    cli.fit(write_table(cli, "train.parquet", COLUMNS))
    return cli


def write_table(fitted_cli, name, columns, features=None, **options):
    metadata = features and {"huggingface": json.dumps({"info": {"features": features}})}
    path = fitted_cli.write(name, b"")
    pq.write_table(pa.table(columns, metadata=metadata), path, **options)
    return path


def filter_spam_rows(fitted_cli, *arguments):
    output_directory = fitted_cli.folder / "kept"
    options = ("--model", fitted_cli.model, "--out", output_directory, "--class", "spam")
    run_and_parse_json("filter", *arguments, *options, "--force")
    return output_directory


def read_records(directory):
    files = map(pq.ParquetFile, sorted(directory.glob("part-*")))
    groups = (file.read_row_group(index) for file in files for index in range(file.num_row_groups))
    return [record for group in groups for record in group.to_pylist()]


@pytest.mark.parametrize("options", [(), ("--block-size", 100)])
def test_every_type_survives_keep_and_filter(fitted_cli, options):
    values = {name: [*pair, None] * 4 for name, (_, pair) in TYPED_VALUES.items()}
    arrays = {name: pa.array(values[name], TYPED_VALUES[name][0]) for name in values}
    path = write_table(fitted_cli, "in.parquet", COLUMNS | arrays, row_group_size=5)
    run_and_parse_json(
        "predict",
        path,
        "--model",
        fitted_cli.model,
        "--out",
        fitted_cli.out,
        "--keep",
        "*",
        *options,
    )
    predictions = read_records(fitted_cli.out)
    filtered = read_records(filter_spam_rows(fitted_cli, path, *options))
    for name, expected in values.items():
        assert [record[name] for record in predictions] == expected
        assert [record[name] for record in filtered] == expected[1::2]


@pytest.mark.parametrize("name", TYPED_VALUES)
def test_views_are_replaced_in_slices(name):
    data_type, pair = TYPED_VALUES[name]
    array = pa.array([*pair, None] * 3, data_type).slice(4, 4)
    replaced = replace_views(array)
    replaced.validate(full=True)
    assert replaced.take([3, 2, 1, 0]).to_pylist() == array.to_pylist()[::-1]


def test_uuid_is_text_as_a_label_and_uuid_when_kept(cli):
    path = write_table(cli, "in.parquet", COLUMNS | {"key": pa.array(UUIDS * 6, pa.uuid())})
    assert cli.fit(path, "--label", "key")["classes"] == list(map(str, UUIDS))
    assert cli.predict(path, "--keep", "key")["key"] == UUIDS * 6


def test_int96_keeps_dates_outside_the_nanosecond_range(fitted_cli):
    times = [datetime.datetime(1, 1, 1), datetime.datetime(9999, 12, 31, 1, 2, 3, 4)] * 6
    columns = COLUMNS | {"time": times, "nested": [[time] for time in times]}
    path = write_table(fitted_cli, "in.parquet", columns, use_deprecated_int96_timestamps=True)
    assert fitted_cli.predict(path, "--keep", "time")["time"] == times
    filtered = pq.read_table(filter_spam_rows(fitted_cli, path))
    assert filtered["time"].type == pa.timestamp("us")
    assert filtered["nested"].to_pylist() == columns["nested"][1::2]


def test_enum_columns_stay_strings(fitted_cli):
    path = write_table(fitted_cli, "in.parquet", COLUMNS, store_schema=False)
    # pyarrow cannot write ENUM, so replace the Thrift encoding of the STRING annotation.
    path.write_bytes(path.read_bytes().replace(b"\x25\x00\x4c\x1c", b"\x25\x08\x4c\x4c"))
    assert pq.ParquetFile(path).schema.column(1).logical_type.type == "ENUM"
    assert fitted_cli.predict(path, "--keep", "text")["text"] == COLUMNS["text"]
    assert pq.read_table(filter_spam_rows(fitted_cli, path))["label"].to_pylist() == ["spam"] * 6


def test_files_with_different_schemas_share_the_widest_type(fitted_cli):
    old = {"id": pa.array([1], pa.int16()), "meta": [{"a": 1}], "mixed": [1]}
    new = {"id": [2**40], "meta": [{"b": "x", "a": 2}], "mixed": [0.5], "added": [True]}
    for name, columns in (("1", old), ("2", new)):
        write_table(fitted_cli, f"in/{name}.parquet", columns | {"text": ["win"]})
    predictions = fitted_cli.predict(fitted_cli.folder / "in", "--keep", "*")
    assert predictions["id"] == [1, 2**40]
    assert predictions["meta"] == [{"a": 1, "b": None}, {"a": 2, "b": "x"}]
    assert (predictions["added"], predictions["mixed"]) == ([None, True], ["1", "0.5"])


@pytest.mark.parametrize("options", [(), ("--block-size", 100)])
def test_range_index_gives_ids_and_survives_filter(fitted_cli, options):
    indexes = [range(1, 13), range(100, 64, -3), range(200, 212)]
    frames = [FRAME.set_axis(pd.RangeIndex(index, name="id")) for index in indexes]
    for number, frame in enumerate(frames):
        frame.to_parquet(fitted_cli.write(f"in/{number}.parquet", b""), row_group_size=5)
    path = fitted_cli.folder / "in"
    for has_stored_index in (False, True):
        if has_stored_index:
            frames[-1].to_parquet(path / "2.parquet", index=True)
        expected = pd.concat(frames)
        assert fitted_cli.predict(path, *options)["id"] == expected.index.tolist()
        filtered = pd.read_parquet(filter_spam_rows(fitted_cli, path, *options))
        pd.testing.assert_frame_equal(filtered, expected[expected.label == "spam"])


def test_range_index_takes_any_role(cli):
    path = cli.folder / "in.parquet"
    FRAME.set_axis(pd.RangeIndex(5, 17, name="row")).to_parquet(path)
    assert cli.fit(path, "--categorical", "*")["features"] == 6 + 12
    assert cli.predict(path, "--keep", "row")["row"] == list(range(5, 17))


def test_other_pandas_indexes_survive_filter(fitted_cli):
    path = fitted_cli.folder / "in.parquet"
    frame_with_ids = FRAME.assign(id=range(3, 15))
    for frame in (
        frame_with_ids.set_index(["id", "label"]),
        frame_with_ids.set_index("id", drop=False),
        FRAME.set_axis(list("abcdefghijkl")),
    ):
        frame.to_parquet(path)
        filtered = pd.read_parquet(filter_spam_rows(fitted_cli, path))
        pd.testing.assert_frame_equal(filtered, frame.iloc[1::2], check_index_type=False)
    FRAME.set_axis(range(7, 19)).to_parquet(path)
    assert fitted_cli.predict(path, "--id", "__index_level_0__")["id"] == list(range(7, 19))
    assert pq.read_table(filter_spam_rows(fitted_cli, path)).column_names == list(COLUMNS)
    path = fitted_cli.folder / "dask"
    dask.dataframe.from_pandas(FRAME, 2).to_parquet(path)
    assert pd.read_parquet(filter_spam_rows(fitted_cli, path)).index.tolist() == list(
        range(1, 12, 2)
    )


def test_range_of_a_whole_partitioned_frame_is_ignored(fitted_cli):
    path = fitted_cli.folder / "in"
    frame = FRAME.assign(day=pd.array([1, 1, 2] * 4, "Int64"))
    frame.set_axis(pd.RangeIndex(50, 62, name="id")).to_parquet(path, partition_cols=["day"])
    assert fitted_cli.predict(path)["id"] == list(range(12))
    assert pd.read_parquet(filter_spam_rows(fitted_cli, path)).day.tolist() == list("111122")


def test_spark_footer_lists_added_partition_columns(fitted_cli):
    key = b"org.apache.spark.sql.parquet.row.metadata"
    fields = [{"name": name, "type": "string"} for name in COLUMNS]
    table = pa.table(COLUMNS, metadata={key: json.dumps({"type": "struct", "fields": fields})})
    pq.write_table(table, fitted_cli.write("in/day=1/part.parquet", b""))
    (output_path,) = filter_spam_rows(fitted_cli, fitted_cli.folder / "in").glob("part-*")
    schema = json.loads(pq.read_metadata(output_path).metadata[key])
    assert [field["name"] for field in schema["fields"]] == ["label", "text", "day"]


def test_paths_index_lists_in_files_and_frames(cli):
    annotations = [[{"result": [{"choice": "x"}, {"choice": label}]}] for label in COLUMNS["label"]]
    annotations[:3] = [None, [], [{"result": [{"choice": "x"}]}]]
    turns = [["ignored", text] for text in COLUMNS["text"]]
    path = write_table(cli, "in.parquet", {"annotations": annotations, "turns": turns})
    options = (path, "--text", "turns.1", "--label")
    assert "'annotations.0.result.0.choice'" in cli.fit_fails(3, *options, "annotations")
    summary = cli.fit(*options, "annotations.0.result.1.choice")
    assert summary["classes"] == ["ham", "spam"]
    assert summary["unlabelled"] == 3
    assert summary["features"] == 6
    assert cli.predict(path, "--keep", "turns.2")["turns.2"] == [None] * 12
    frame = pd.DataFrame({"turns": [["win", "lunch"], ["lunch", "win"], ["lunch"]]})
    predictions = nbdask.load(cli.model).predict_table(frame).to_pydict()
    assert predictions["prediction"][:2] == ["ham", "spam"]
    assert predictions["known_features"] == [1, 1, 0]


@pytest.mark.parametrize(
    ("data_type", "feature"),
    [
        (pa.list_(pa.int64(), 2), {"_type": "List", "length": 2, "feature": CLASS_LABEL}),
        (pa.large_list(pa.uint8()), {"_type": "LargeList", "feature": CLASS_LABEL}),
        (pa.list_(pa.int64()), [CLASS_LABEL]),
    ],
)
def test_list_features_give_class_names(cli, data_type, feature):
    columns = COLUMNS | {"label": pa.array([[0, 2], [1, 2]] * 6, data_type)}
    path = write_table(cli, "in.parquet", columns, {"label": feature})
    assert cli.fit(path)["classes"] == ["neg", "other", "pos"]
    assert cli.fit(path, "--label", "label.0")["classes"] == ["neg", "pos"]


@pytest.mark.parametrize(
    ("cells", "list_type", "label"),
    [
        ([{"feature": [0]}, {"feature": [1]}], "Sequence", "tags.feature.0"),
        ([[{"feature": 0}], [{"feature": 1}]], "List", "tags.0.feature"),
    ],
)
def test_nested_features_give_class_names(cli, cells, list_type, label):
    features = {"tags": {"_type": list_type, "feature": {"feature": CLASS_LABEL}}}
    path = write_table(cli, "in.parquet", COLUMNS | {"tags": cells * 6}, features)
    assert cli.fit(path, "--label", label)["classes"] == ["neg", "pos"]


def test_each_file_has_its_own_class_names(cli):
    columns = COLUMNS | {"label": [0, 1] * 6}
    named_paths = [
        write_table(cli, f"{names[0]}.parquet", columns, {"label": CLASS_LABEL | {"names": names}})
        for names in (["ham", "spam"], ["eggs", "ham"])
    ]
    strings_path = write_table(cli, "strings.parquet", COLUMNS)
    for first_path in (strings_path, cli.write("strings.csv", FRAME.to_csv(index=False))):
        assert cli.counts(first_path, *named_paths)[1] == {"eggs": 6, "ham": 18, "spam": 12}
    integers_path = write_table(cli, "integers.parquet", columns)
    numerals_path = cli.write("integers.csv", "label,text\n0,lunch\n1,win\n")
    for paths in (
        (integers_path, *named_paths),
        (*named_paths, integers_path),
        (numerals_path, *named_paths),
    ):
        assert "integers." in cli.fit_fails(3, *paths)
    out_of_range_path = write_table(
        cli, "in.parquet", COLUMNS | {"label": [3] * 12}, {"label": CLASS_LABEL}
    )
    assert "the label 3" in cli.fit_fails(3, out_of_range_path)


def test_nested_extension_type_is_kept(fitted_cli):
    keys = pa.ListArray.from_arrays(range(13), pa.array(UUIDS * 6, pa.uuid()))
    path = write_table(fitted_cli, "in.parquet", COLUMNS | {"keys": keys})
    assert fitted_cli.predict(path, "--keep", "keys")["keys"] == keys.to_pylist()
