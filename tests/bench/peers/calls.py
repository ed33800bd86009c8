"""Single calls to nbdask or to a peer. Each returns [seconds, result]."""

import time
from importlib import import_module

from tests.bench.peers.text import fit_pipeline, read_text_frame


def _time_call(call, warm_up):
    warm_up()
    start = time.perf_counter()
    result = call()
    return [time.perf_counter() - start, result]


def time_vectorizer(path, tool):
    module = "nbdask.estimators" if tool == "nbdask" else "sklearn.feature_extraction.text"
    texts = read_text_frame(path)["text"].tolist()
    vectorizer = import_module(module).CountVectorizer()
    return _time_call(
        lambda: vectorizer.fit_transform(texts).nnz, lambda: vectorizer.fit_transform(texts[:99])
    )


def time_array_fit(path, tool):
    import dask.array
    import numpy as np
    from dask_ml.wrappers import Incremental
    from sklearn.naive_bayes import MultinomialNB

    from nbdask import estimators

    frame = read_text_frame(path)
    matrix = estimators.CountVectorizer().fit_transform(frame["text"])
    classes, codes = np.unique(frame["label"], return_inverse=True)
    rows = dask.array.from_array(matrix, (20_000, -1), asarray=False, name=False).persist()
    labels = dask.array.from_array(codes, 20_000)

    def fit(rows, labels):
        if tool == "nbdask":
            return estimators.MultinomialNB().fit(rows, labels).n_features_in_
        return (
            Incremental(MultinomialNB())
            .fit(rows, labels, classes=range(len(classes)))
            .n_features_in_
        )

    return _time_call(lambda: fit(rows, labels), lambda: fit(rows.blocks[0], labels.blocks[0]))


def time_single_predictions(path, tool):
    import nbdask

    model = nbdask.load(nbdask.fit(path)) if tool == "nbdask" else fit_pipeline(path)

    def predict_repeatedly():
        return len([model.predict(["send money now"]) for _ in range(1000)])

    return _time_call(predict_repeatedly, predict_repeatedly)
