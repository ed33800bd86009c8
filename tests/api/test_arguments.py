"""The values, containers, lists of strings and models that the job functions accept."""

import datetime
import gc
from collections import namedtuple
from decimal import Decimal
from pathlib import Path

import dask.bag
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import nbdask

TEXTS = ["lunch at noon", "win cash now"]
LABELS = ["ham", "spam"]
COLUMNS = {"label": LABELS, "text": TEXTS}
PAIRS = list(zip(LABELS, TEXTS, strict=True))
Record = namedtuple("Record", ["text", "label"])


@pytest.fixture(scope="module")
def model():
    return nbdask.fit(PAIRS)


def build_polars_frame():
    return pl.DataFrame(COLUMNS).with_columns(
        pl.col("label").cast(pl.Enum(LABELS)),
        pl.col("text").str.split(" "),
        nested=pl.struct("text", category=pl.col("label").cast(pl.Categorical)),
        wide=pl.lit(2**100, pl.Int128),
        objects=pl.Series([object(), object()], dtype=pl.Object),
    )


CONTAINERS = {
    "categoricals": lambda: pd.DataFrame(COLUMNS).astype("category"),
    "repeated unused columns": lambda: pd.DataFrame(
        [(*pair, 1, 2) for pair in PAIRS], columns=["label", "text", "note", "note"]
    ),
    "unused columns without an Arrow type": lambda: pd.DataFrame(COLUMNS).assign(
        complex=[1j, 2j],
        binned=pd.cut([1, 2], 2),
        empty=[{}, {}],
        mixed=pd.Categorical([1, "a"]),
        sparse=pd.arrays.SparseArray([0, 1]),
        offset=[pd.DateOffset(months=1)] * 2,
        period=pd.period_range("2020", periods=2),
        huge=pd.Series([10**5000, 1], dtype=object),
    ),
    "2D array": lambda: np.array(PAIRS),
    "structured array": lambda: pd.DataFrame(COLUMNS).to_records(),
    "generator": lambda: (pair for pair in PAIRS),
    "named tuples": lambda: [Record(text, label) for label, text in PAIRS],
    "dicts with other keys": lambda: [
        {"label": label, "text": text, 1: 2} for label, text in PAIRS
    ],
    "dict of iterators": lambda: {name: iter(values) for name, values in COLUMNS.items()},
    "bytes": lambda: [(label.encode(), text.encode()) for label, text in PAIRS],
    "Polars": build_polars_frame,
    "Polars LazyFrame": lambda: pl.LazyFrame(COLUMNS),
    "Arrow views": lambda: pa.table(
        build_polars_frame().drop("wide", "objects").to_arrow(compat_level=pl.CompatLevel.newest())
    ),
    "Arrow encodings": lambda: pa.table(
        {
            "label": pc.run_end_encode(pa.array(LABELS)),
            "text": pa.array([text.split() for text in TEXTS], pa.list_view(pa.string())),
        }
    ),
    "Arrow reader": lambda: pa.table(COLUMNS).to_reader(),
    "DuckDB": lambda: duckdb.from_arrow(pa.table(COLUMNS)),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_each_container_gives_its_rows(model, container):
    predictions = nbdask.predict(CONTAINERS[container](), model=model).to_arrow()
    assert predictions["prediction"].to_pylist() == predictions["label"].to_pylist() == LABELS
    assert predictions["known_features"].to_pylist() == [3, 3]
    assert nbdask.load(model).predict(CONTAINERS[container]()) == LABELS


@pytest.mark.parametrize(
    "convert",
    [np.array, iter, pl.Series, pa.array, pd.Categorical, pd.Index, lambda values: np.c_[values]],
)
def test_each_sequence_gives_texts_and_labels(model, convert):
    result = nbdask.evaluate(convert(TEXTS), labels=convert(LABELS), model=model)
    assert (result.documents, result.accuracy) == (2, 1)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["a", 1, pd.NA, pd.NaT, np.nan, None], ["a", "1", None, None, None, None]),
        (["a", 1, np.datetime64("NaT", "s"), Decimal("NaN")], ["a", "1", None, None]),
        ([2**70, 2**70 + 1], [str(2**70), str(2**70 + 1)]),
        ([b"caf\xc3\xa9", 1], ["café", "1"]),
        ([datetime.date(2020, 1, 2), 5], ["2020-01-02", "5"]),
    ],
)
def test_mixed_objects_keep_their_values(labels, expected):
    corpus = nbdask.read(["some text"] * len(labels), labels=pd.Series(labels, dtype=object))
    assert corpus.labels.compute().tolist() == expected


def test_interval_labels_are_named_as_pandas_prints_them():
    assert nbdask.fit(TEXTS, labels=pd.cut([1, 7], [0, 5, 9])).classes == ["(0, 5]", "(5, 9]"]


def test_to_pandas_keeps_large_ids_beside_a_missing_one(model):
    rows = [{"text": "cash", "id": 2**60 + 1}, {"text": "noon", "id": None}]
    assert nbdask.predict(rows, model=model).to_pandas().id.tolist() == [2**60 + 1, pd.NA]


def test_a_missing_text_has_no_words():
    corpus = nbdask.read(pd.Series(["cash", pd.NA, pd.NaT, 42], dtype=object), labels=LABELS * 2)
    assert corpus.feature_names == ["42", "cash"]


@pytest.mark.parametrize(
    ("data", "labels", "message"),
    [
        (pd.DataFrame([["a", "b", "c"]], columns=["label", "text", "text"]), None, "several col"),
        ({"label": LABELS, "text": TEXTS[:1]}, None, "2 rows"),
        ([PAIRS[0], "no"], None, "row 2 is of type str"),
        ([{"text": "a"}, None], None, "row 2 is of type NoneType"),
        (pd.Series(TEXTS), "ab", "a label for each row"),
        (TEXTS, set(LABELS), "a label for each row"),
        (set(TEXTS), LABELS, "no order"),
        (np.zeros((2, 2, 2)), LABELS, "got ndarray"),
    ],
)
def test_malformed_data_is_refused(data, labels, message):
    with pytest.raises(nbdask.NbdaskError, match=message):
        nbdask.fit(data, labels=labels)


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("day1", "day2", "my data"):
        Path(name).mkdir()
        pd.DataFrame(COLUMNS).to_csv(f"{name}/rows.csv", index=False)


@pytest.mark.usefixtures("working_directory")
@pytest.mark.parametrize(
    "values",
    [
        ["day1", "day2"],
        ["day1", "dya2"],
        ["day*"],
        ["day1/rows.csv", "day3"],
        ["my data/rows.csv", "my data/other rows"],
        ["day1/part-*"],
        ["http://127.0.0.1:1/export"],
    ],
)
def test_a_list_that_could_be_paths_or_texts_is_refused(model, values):
    with pytest.raises(nbdask.OptionError, match="paths or texts"):
        nbdask.predict(values, model=model)
    assert nbdask.predict(pd.Series(values), model=model).documents == len(values)


@pytest.mark.usefixtures("working_directory")
def test_unambiguous_lists_are_read_as_paths_or_as_texts(model):
    for paths in (
        ["day1/rows.csv", "my data/rows.csv"],
        [Path("day1"), "day2"],
        Path().glob("day*"),
        pd.Series([Path("day1"), Path("day2")]),
    ):
        assert nbdask.predict(paths, model=model).documents == 4
    assert nbdask.predict(["day1", "day2"], model=model, format="csv").documents == 4
    for texts in (["day1", "win cash", "."], ["cash", "and/or", "what?"]):
        assert nbdask.predict(texts, model=model).documents == 3
    assert nbdask.fit(TEXTS, labels=["day1/rows.csv", "b.csv"]).documents == 2
    with pytest.raises(nbdask.OptionError, match="paths or texts"):
        nbdask.fit(["day1/rows.csv", "day2/rows.csv"], labels=LABELS)


def test_every_job_takes_a_loaded_model(tmp_path):
    loaded = nbdask.load(nbdask.load(nbdask.fit(PAIRS)))
    other = nbdask.load(nbdask.fit([("news", "rain today"), ("ham", "see you")]))
    gc.collect()
    assert nbdask.predict(PAIRS, model=loaded).accuracy == 1
    assert nbdask.filter(TEXTS, model=loaded, class_="spam").kept == 1
    assert len(nbdask.evaluate(PAIRS, model=[loaded, other]).models) == 2
    assert nbdask.merge([loaded, other]).documents == 4
    assert nbdask.inspect(loaded).classes == LABELS
    assert nbdask.update(PAIRS[::-1], from_=loaded, model=tmp_path / "copy").documents == 4
    assert nbdask.update(PAIRS[::-1], model=loaded).documents == 4
    with pytest.raises(nbdask.OptionError, match="changed since it was loaded"):
        nbdask.predict(TEXTS, model=loaded)
    assert nbdask.inspect(nbdask.load(loaded)).documents == 4


def test_an_updated_temporary_model_lasts_as_long_as_the_result():
    updated = nbdask.update(PAIRS[::-1], model=nbdask.fit(PAIRS))
    gc.collect()
    assert nbdask.inspect(updated).documents == 4


def test_a_result_without_a_model_is_refused(model):
    with pytest.raises(nbdask.OptionError, match="saved a model"):
        nbdask.load(nbdask.run(PAIRS, PAIRS))


def test_options_take_numpy_values():
    result = nbdask.fit(PAIRS, ngrams=np.int64(2), alpha=np.float32(2), force=np.True_)
    assert result.features == 10
    steps = nbdask.sweep(PAIRS * 2, PAIRS, min_df=np.arange(1, 3)).sweep
    assert [step["features"] for step in steps] == [6, 6]


@pytest.mark.parametrize(
    "convert",
    [list, iter, set, np.array, pd.Series, lambda pairs: dask.bag.from_sequence(pairs, 7)],
)
def test_swapped_pairs_are_refused_in_every_container(convert):
    pairs = [(f"text number {index}", ["ham", "spam"][index % 2]) for index in range(20)]
    with pytest.raises(nbdask.InputError, match="swapped"):
        nbdask.fit(convert(pairs))
