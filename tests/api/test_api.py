"""The job functions, loaded models and corpora of the Python API."""

import dask.bag
import dask.dataframe
import distributed
import numpy as np
import pytest
import sparse
from sklearn.feature_extraction.text import CountVectorizer

import nbdask
from tests.support import oracles, sample_triples
from tests.support.running import read_stored_counts
from tests.support.sample_frames import frame
from tests.support.sample_tables import CLEAN, FRAME, ROWS

LABELS, TEXTS = map(list, zip(*ROWS, strict=True))
IN_MEMORY_INPUTS = {
    "pandas": lambda: (FRAME, None),
    "Dask DataFrame": lambda: (dask.dataframe.from_pandas(FRAME, 3), None),
    "pairs": lambda: (ROWS, None),
    "bag of pairs": lambda: (dask.bag.from_sequence(ROWS, npartitions=3), None),
    "bag of dicts": lambda: (dask.bag.from_sequence(FRAME.to_dict("records"), npartitions=3), None),
    "texts": lambda: (TEXTS, LABELS),
    "Series": lambda: (FRAME.text, FRAME.label),
    "two bags": lambda: tuple(
        dask.bag.from_sequence(items, npartitions=3) for items in (TEXTS, LABELS)
    ),
}


@pytest.mark.parametrize("container", IN_MEMORY_INPUTS)
def test_in_memory_data_gives_the_same_counts_and_predictions_as_a_file(container):
    data, labels = IN_MEMORY_INPUTS[container]()
    fitted = nbdask.fit(data, labels=labels)
    assert read_stored_counts(fitted.model) == oracles.counts(ROWS)
    result = nbdask.predict(data, labels=labels, model=fitted)
    assert result.to_pandas().prediction.tolist() == LABELS
    assert result.accuracy == nbdask.evaluate(data, labels=labels, folds=3).accuracy == 1


def test_a_list_of_strings_is_read_as_paths_or_as_texts(cli):
    paths = [str(cli.write(name, CLEAN)) for name in ("a.tsv", "b.tsv")]
    nbdask.fit(paths, model=cli.model, min_df=2)
    assert nbdask.predict(paths, model=cli.model).documents == 80
    result = nbdask.predict(["win cash", "lunch"], model=cli.model, out=cli.out)
    assert (cli.rows()["prediction"], result.metrics) == (["spam", "ham"], None)
    with pytest.raises(nbdask.InputError, match=r"missing\.tsv"):
        nbdask.predict([paths[0], "missing.tsv"], model=cli.model)


def test_results_render_as_tables_and_failures_raise_nbdask_errors(cli):
    path = cli.write("t.tsv", CLEAN.replace("spam", "<i>"))
    result = nbdask.sweep(path, path, min_df=[1, 7])
    assert [row["features"] for row in result.sweep] == [14, 7]
    assert "--min-chi2" in repr(result)
    assert "&lt;i&gt;" in result._repr_html_()
    with pytest.raises(nbdask.OptionError, match="min-df"):
        nbdask.fit(path, mindf=2)
    with pytest.raises(nbdask.GateError):
        nbdask.run(train=path, test=["novel"], max_unknown=0)
    with pytest.raises(nbdask.OptionError, match="fit it again"):
        nbdask.predict(path, model=nbdask.fit(path), ngrams=2)


def test_the_active_client_is_used(cluster):
    with distributed.Client(cluster.address), distributed.get_task_stream() as stream:
        assert nbdask.fit(dask.dataframe.from_pandas(FRAME, 2)).documents == 40
    assert any("count" in str(task["key"]) for task in stream.data)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"classifier": "knn"},
        {"label_separator": ","},
        {"numeric": "x", "categorical": ["colour"], "tune": True},
    ],
)
def test_a_loaded_model_predicts_the_same_as_the_job(options):
    fitted = nbdask.fit(frame(0), **options)
    expected = nbdask.predict(frame(1), model=fitted, probabilities=True).to_arrow()
    model = nbdask.load(fitted)
    rows = frame(1) if "numeric" in options else frame(1).text.tolist()
    assert model.predict(rows) == expected["prediction"].to_pylist()
    assert model.predict_proba(rows).tolist() == [
        list(row.values()) for row in expected["probabilities"].to_pylist()
    ]
    assert (
        model.predict_table(rows)["probability"].to_pylist() == expected["probability"].to_pylist()
    )
    assert model.predict(rows[:0]) == []
    assert "Explanation" in repr(model.explain("colour=red" if "numeric" in options else "w1 w2"))


def test_a_corpus_is_a_lazy_array_of_sparse_chunks(cli):
    corpus = nbdask.read(cli.write("t.tsv", CLEAN), block_size=300, ngrams=2)
    array = corpus.to_dask_array()
    vectorizer = CountVectorizer(ngram_range=(1, 2))
    expected = vectorizer.fit_transform(TEXTS).toarray()
    assert array.numblocks[0] > 1
    assert isinstance(array.blocks[0].compute(), sparse.COO)
    np.testing.assert_array_equal(array.compute().todense(), expected)
    np.testing.assert_array_equal(array.sum(axis=0).compute().todense(), expected.sum(axis=0))
    assert corpus.feature_names == vectorizer.get_feature_names_out().tolist()
    assert corpus.labels.compute().tolist() == LABELS
    assert corpus.blocks.map(len).sum().compute(scheduler="threads") == 40


def test_shuffled_triples_give_the_original_matrix_and_labels(cli):
    words = cli.write("w.imat", sample_triples.FORMS["shuffled"])
    labels = cli.write("c", sample_triples.LABELS)
    corpus = nbdask.read(words, labels=labels, block_size=300)
    counts = corpus.to_dask_array().compute().todense()
    np.testing.assert_array_equal(counts, sample_triples.MATRIX[:, corpus.feature_names])
    assert corpus.labels.compute().tolist() == [[str(label)] for label in sample_triples.CLASSES]
    model = nbdask.load(nbdask.fit(words, labels=labels, category=1))
    rows = [dict(enumerate(row.tolist())) for row in sample_triples.MATRIX]
    assert (
        model.predict(rows)
        == nbdask.run(train=words, labels=labels, category=1, test=words, out=cli.out)
        .to_pandas()
        .prediction.tolist()
    )


def test_unusual_in_memory_data_is_converted_or_refused():
    fitted = nbdask.fit(TEXTS, labels=FRAME[["label"]])
    model = nbdask.load(fitted)
    assert model.predict({"text": "win cash"}) == model.predict(["win cash \ud83d"]) == ["spam"]
    assert nbdask.predict([], model=fitted).documents == 0
    assert nbdask.fit(TEXTS[:2], labels=["a", ["a", "b"]], label_separator=",").classes == [
        "a",
        "b",
    ]
    with pytest.raises(nbdask.OptionError, match="in memory"):
        model.predict(dask.dataframe.from_pandas(FRAME, 2))
    with pytest.raises(nbdask.InputError, match="one column"):
        nbdask.fit(TEXTS, labels=np.ones((40, 2)))
