"""A row's text, label, id, index and kept columns come from one evaluation of a Dask graph."""

import random

import dask.array
import dask.bag
import dask.dataframe
import distributed
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import nbdask
from nbdask.runtime.graphs import merge_graphs
from tests.support.dask_inputs import (
    ROW_COUNT,
    TEXT_BY_LABEL,
    UNORDERED_FRAME_BUILDERS,
    build_frame,
    build_merged_frame,
    build_partitioned_frame,
    build_permuted_frame,
    build_shuffled_frame,
)

FRAME = build_frame()


@pytest.fixture(scope="module")
def model():
    return nbdask.fit(FRAME)


def assert_aligned(model, texts, labels, **options):
    result = nbdask.evaluate(texts, labels=labels, model=model, **options)
    assert (result.documents, result.accuracy) == (ROW_COUNT, 1)


def assert_rows_match_index(predictions):
    assert predictions.index.tolist() == predictions.serial.tolist()
    assert predictions.prediction.tolist() == FRAME.label[predictions.index].tolist()


@pytest.mark.parametrize("build", UNORDERED_FRAME_BUILDERS)
def test_series_of_one_frame_stay_aligned(model, build):
    frame = build()
    assert_aligned(model, frame.text, frame.label)
    assert_aligned(model, frame[["text"]], frame.label.str.lower())


@pytest.mark.filterwarnings("ignore:Dask currently has limited support")
@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: (frame.text.to_bag(), frame.label.to_bag()),
        lambda frame: (frame.text.to_dask_array(), frame.label.to_dask_array(lengths=True)),
        lambda frame: (frame.text, frame.label.to_dask_array()),
        lambda frame: (frame.text, frame.label.repartition(npartitions=3)),
    ],
    ids=["bags", "arrays", "series and array", "repartitioned"],
)
def test_converted_collections_stay_aligned(model, convert):
    assert_aligned(model, *convert(build_permuted_frame()))


def test_bags_that_share_a_generator_stay_aligned(model):
    def permute(records):
        yield from random.sample(records, len(records))

    bag = dask.bag.from_sequence(FRAME.to_dict("records"), npartitions=3).map_partitions(permute)
    assert_aligned(model, bag.pluck("text"), bag.pluck("label"))


def test_columns_of_one_array_stay_aligned(model):
    array = dask.array.from_array(FRAME[["text", "label"]].to_numpy(object), (50, 2))
    array = array.map_blocks(lambda rows: np.random.default_rng().permutation(rows), dtype=object)
    assert_aligned(model, array[:, 0], array[:, 1].rechunk(70))


def test_processes_share_one_shuffle(model):
    frame = build_shuffled_frame()
    assert_aligned(model, frame.text, frame.label, scheduler="processes", workers=1)


def test_a_cluster_shares_one_shuffle(model, cluster):
    frame = build_shuffled_frame()
    assert_aligned(model, frame.text, frame.label, scheduler=cluster.address)
    with distributed.Client(cluster.address):
        for frame in (build_shuffled_frame(), build_merged_frame()):
            assert "shuffle-barrier" in str(merge_graphs([frame]).shuffles)
            assert_aligned(model, frame.text, frame.label)
        frame = build_shuffled_frame()
        assert_aligned(model, frame.text, frame.label, scheduler="threads")
        assert_rows_match_index(nbdask.predict(frame, model=model, keep="serial").to_pandas())
        frame = frame.persist()
        assert_aligned(model, frame.text, frame.label.compute())


@pytest.mark.parametrize(
    "select",
    [
        lambda frame: (frame.text, frame.label.compute()),
        lambda frame: (frame.text.compute(), frame.label),
        lambda frame: (frame.text.to_bag(), frame.label.to_bag()),
    ],
    ids=["computed labels", "computed texts", "bags"],
)
def test_separate_shuffles_are_refused_and_persist_is_the_remedy(model, select):
    frame = build_shuffled_frame()
    texts, labels = select(frame)
    with pytest.raises(nbdask.InputError, match=r"df\.persist\(\)"):
        nbdask.fit(texts, labels=labels)
    assert_aligned(model, *select(frame.persist()))


def test_parquet_columns_are_read_selectively_and_stay_aligned(model, tmp_path):
    build_partitioned_frame().to_parquet(tmp_path)
    frame = dask.dataframe.read_parquet(tmp_path)
    assert_aligned(model, frame.text, frame.label)
    merged = merge_graphs([frame.text, frame.label])
    partitions = dask.get(merged.graph, [key for key in merged.graph if "parquet" in key[0]])
    assert {len(pd.DataFrame(partition).columns) for partition in partitions} == {1}


@pytest.mark.parametrize("build", [build_permuted_frame, build_shuffled_frame])
def test_to_pandas_has_the_index_of_the_evaluated_rows(model, build, tmp_path):
    predictions = nbdask.predict(build(), model=model, keep="serial").to_pandas()
    assert len(predictions) == ROW_COUNT
    assert_rows_match_index(predictions)
    result = nbdask.evaluate(build(), folds=3, keep="serial", out=tmp_path / "folds")
    assert_rows_match_index(result.to_pandas())


def test_to_pandas_with_a_holdout_rejected_rows_and_empty_partitions(tmp_path):
    frame = FRAME.assign(size=np.where(FRAME.serial % 7 == 0, "large", "1"))
    frame = dask.dataframe.from_pandas(frame, 24)
    frame = frame[(frame.serial >= 1020) & ~frame.serial.between(1100, 1130)]
    frame = frame.map_partitions(lambda partition: partition.sample(frac=1))
    options = {"text": "text", "numeric": "size", "keep": "serial", "max_rejected": 100}
    result = nbdask.run(frame, holdout=0.5, seed=3, out=tmp_path / "out", **options)
    predictions = result.to_pandas()
    assert result.rejected > 0
    assert len(predictions) > 50
    assert_rows_match_index(predictions)


def test_to_pandas_keeps_a_multiindex_as_it_was_at_the_call(model):
    frame = FRAME.set_index(["key", "serial"])
    expected_index = frame.index.copy(deep=True)
    result = nbdask.predict(frame, model=model)
    frame.index.names = ["renamed", "too"]
    frame.loc[(99, 99), :] = frame.iloc[0]
    pd.testing.assert_index_equal(result.to_pandas().index, expected_index)


def test_a_frame_without_rows_has_no_predictions(model):
    frame = build_partitioned_frame()
    assert nbdask.predict(frame[frame.key < 0], model=model).to_pandas().empty


def test_run_evaluates_the_splits_of_one_frame_together(tmp_path):
    frame = build_permuted_frame()
    frame = frame.assign(text=frame.text + " row" + frame.serial.astype(str))
    train = frame.map_partitions(lambda partition: partition.iloc[:30])
    test = frame.map_partitions(lambda partition: partition.iloc[30:])
    predictions = nbdask.run(train, test, keep="serial", out=tmp_path / "out").to_pandas()
    assert_rows_match_index(predictions)
    # A test row that was also a training row would have its serial as a fourth known feature.
    assert predictions.known_features.tolist() == [3] * (ROW_COUNT // 2)


def test_read_gives_counts_and_labels_of_the_same_rows():
    frame = build_permuted_frame()
    corpus = nbdask.read(frame.text, labels=frame.label)
    cash_counts = corpus.to_dask_array().compute().todense()[:, corpus.feature_names.index("cash")]
    assert cash_counts.tolist() == (corpus.labels.compute() == "spam").tolist()


@pytest.mark.parametrize("texts", [FRAME.text, FRAME, build_partitioned_frame().text])
def test_labels_with_a_permuted_index_are_refused(model, texts):
    labels = FRAME.label.sample(frac=1, random_state=0)
    with pytest.raises(nbdask.InputError, match="in another order"):
        nbdask.fit(texts, labels=labels)
    assert_aligned(model, texts, labels.loc[FRAME.index])


def test_labels_with_an_unrelated_index_are_paired_by_position(model):
    assert_aligned(model, FRAME.text, FRAME.label.reset_index(drop=True))


def test_named_index_levels_are_columns(model):
    frame = FRAME[["text"]].set_axis(pd.RangeIndex(1000, 1000 + ROW_COUNT, name="id"))
    for data in (frame, frame.text, pa.table(frame), dask.dataframe.from_pandas(frame, 3)):
        assert nbdask.predict(data, model=model).to_arrow()["id"].to_pylist() == list(FRAME.index)
    result = nbdask.predict(FRAME.set_index(["serial", "label", "text"]), model=model, id="serial")
    assert (result.accuracy, result.to_arrow()["id"].to_pylist()) == (1, list(FRAME.serial))
    assert nbdask.fit(FRAME.set_index("label")).classes == list(TEXT_BY_LABEL)


def test_a_result_that_the_cluster_still_holds_is_not_reused(model, cluster):
    with distributed.Client(cluster.address) as client:
        frame = build_permuted_frame()
        texts = frame.text
        earlier_texts = client.compute(texts.to_delayed(optimize_graph=False), optimize_graph=False)
        distributed.wait(earlier_texts)
        assert_aligned(model, texts, frame.label.repartition(npartitions=3))
