"""Naive Bayes on text."""

import io
import os
import pickle
from pathlib import Path

from tests.bench.peers.counting import WORD_PATTERN


def read_text_frame(path):
    import pandas as pd

    if os.path.isdir(path):
        path = io.BytesIO(b"".join(file.read_bytes() for file in sorted(Path(path).iterdir())))
    elif path.endswith(".parquet"):
        return pd.read_parquet(path)
    elif path.endswith(".jsonl"):
        return pd.read_json(path, lines=True, dtype=False)
    elif path.endswith(".csv"):
        return pd.read_csv(path, na_filter=False, dtype=str)
    return pd.read_csv(
        path, sep="\t", names=["label", "text"], quoting=3, na_filter=False, dtype=str
    )


def _create_vectorizer(tokens):
    from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

    if tokens == "tfidf":
        return TfidfVectorizer(sublinear_tf=True)
    if tokens == "characters":
        return CountVectorizer(analyzer="char", ngram_range=(1, 2))
    return CountVectorizer(ngram_range=(1, 2 if tokens == "bigrams" else 1))


def run_sklearn(train, tokens="words", test=None, out=None):
    from sklearn.naive_bayes import MultinomialNB

    frame = read_text_frame(train)
    vectorizer = _create_vectorizer(tokens)
    model = MultinomialNB().fit(vectorizer.fit_transform(frame["text"]), frame["label"])
    if not test:
        return len(vectorizer.vocabulary_)
    frame = read_text_frame(test)
    scores = model.predict_proba(vectorizer.transform(frame.pop("text")))
    frame["prediction"] = model.classes_[scores.argmax(1)]
    frame["probability"] = scores.max(1)
    frame.to_parquet(out)
    return (frame["prediction"] == frame["label"]).mean()


def count_class_directories(path):
    """Read and count, and fit no model."""
    from sklearn.datasets import load_files

    return _create_vectorizer("words").fit_transform(load_files(path, shuffle=False).data).shape[1]


def cross_validate_sklearn(path):
    """Tokenise once. As in nbdask, each fold's vocabulary is that of its training rows."""
    import numpy as np
    from sklearn.model_selection import KFold
    from sklearn.naive_bayes import MultinomialNB

    frame = read_text_frame(path)
    matrix = _create_vectorizer("words").fit_transform(frame["text"])
    correct_count = 0
    labels = frame["label"].factorize()[0]
    for train, test in KFold(10, shuffle=True, random_state=0).split(labels):
        rows = matrix[train]
        seen_columns = np.flatnonzero(np.bincount(rows.indices))
        model = MultinomialNB().fit(rows[:, seen_columns], labels[train])
        correct_count += (model.predict(matrix[test][:, seen_columns]) == labels[test]).sum()
    return correct_count / len(labels)


def sweep_sklearn(train, test):
    import numpy as np
    from sklearn.feature_selection import chi2
    from sklearn.naive_bayes import MultinomialNB

    train = read_text_frame(train)
    test = read_text_frame(test)
    vectorizer = _create_vectorizer("words")
    matrix = vectorizer.fit_transform(train["text"])
    test_matrix = vectorizer.transform(test["text"])
    frequency = np.bincount(matrix.indices)
    ranked = np.argsort(-chi2(matrix, train["label"])[0])
    scores = []
    for min_frequency in (1, 2, 5, 10, 20):
        frequent = np.flatnonzero(frequency >= min_frequency)
        for selected_columns in (frequent, np.sort(ranked[: len(frequent)])):
            model = MultinomialNB().fit(matrix[:, selected_columns], train["label"])
            scores.append(model.score(test_matrix[:, selected_columns], test["label"]))
    return scores[0]


def update_sklearn(pipeline_path, path, out):
    """Update a pipeline. Its vocabulary cannot grow, so new words are lost."""
    with open(pipeline_path, "rb") as file:
        pipeline = pickle.load(file)
    frame = read_text_frame(path)
    pipeline[-1].partial_fit(pipeline[0].transform(frame["text"]), frame["label"])
    with open(out, "wb") as file:
        pickle.dump(pipeline, file)
    return pipeline[-1].n_features_in_


def fit_pipeline(path):
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.pipeline import make_pipeline

    frame = read_text_frame(path)
    return make_pipeline(CountVectorizer(), MultinomialNB()).fit(frame["text"], frame["label"])


def save_pipeline(path, pipeline_path):
    with open(pipeline_path, "wb") as file:
        pickle.dump(fit_pipeline(path), file)
    return 0


def predict_with_saved_pipeline(pipeline_path, text):
    with open(pipeline_path, "rb") as file:
        pipeline = pickle.load(file)
    pipeline.predict_proba([text])
    return pipeline[-1].n_features_in_


def fit_spark(path):
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    from pyspark.ml import Pipeline
    from pyspark.ml.classification import NaiveBayes
    from pyspark.ml.feature import CountVectorizer, RegexTokenizer, StringIndexer
    from pyspark.sql import SparkSession

    settings = {"driver.memory": "8g", "driver.host": "127.0.0.1", "ui.enabled": "false"}
    builder = SparkSession.builder.master("local[2]")
    spark = builder.config(
        map={f"spark.{key}": value for key, value in settings.items()}
    ).getOrCreate()
    frame = spark.read.csv(path, "class string, text string", sep="\t", quote="")
    stages = [
        StringIndexer(inputCol="class", outputCol="label"),
        RegexTokenizer(inputCol="text", outputCol="words", pattern=WORD_PATTERN, gaps=False),
        CountVectorizer(inputCol="words", outputCol="features", vocabSize=1 << 24),
        NaiveBayes(),
    ]
    return Pipeline(stages=stages).fit(frame.fillna("")).stages[-1].numFeatures


def fit_dask_ml(path):
    import dask
    import dask.array
    import dask.dataframe
    from dask_ml.feature_extraction.text import HashingVectorizer
    from dask_ml.wrappers import Incremental
    from sklearn.naive_bayes import MultinomialNB

    frame = dask.dataframe.read_csv(
        path, blocksize="16MB", sep="\t", names=["label", "text"], quoting=3, na_filter=False
    )
    # Its CountVectorizer would read the text twice.
    matrix = HashingVectorizer(alternate_sign=False, norm=None).transform(frame["text"].to_bag())
    with dask.config.set(scheduler="processes"):
        matrix, labels = dask.persist(matrix, frame["label"].astype(object).to_dask_array())
    classes = frame["label"].unique().compute().tolist()
    model = Incremental(MultinomialNB()).fit(matrix, labels, classes=classes)
    return int(model.feature_count_.any(axis=0).sum())
