"""Naive Bayes on triples and on columns of categories."""


def read_triples(words, cats):
    import polars as pl
    from scipy.sparse import csr_array

    schema = dict.fromkeys(("word", "doc", "count"), pl.Int32)
    frame = pl.read_csv(words, separator="\t", has_header=False, schema=schema)
    word, doc, count = (column.to_numpy() for column in frame)
    labels = pl.scan_csv(cats, separator="\t", has_header=False)
    return csr_array((count, (doc, word))), labels


def fit_one_category(words, cats, category):
    import polars as pl
    from sklearn.naive_bayes import MultinomialNB

    matrix, labels = read_triples(words, cats)
    label = labels.select(pl.nth(int(category))).collect().to_series().to_numpy()
    return int((MultinomialNB().fit(matrix, label).feature_count_.sum(0) > 0).sum())


def fit_all_categories(words, cats, out=None):
    import numpy as np
    import polars as pl
    from sklearn.naive_bayes import MultinomialNB

    matrix, labels = read_triples(words, cats)
    matrix = matrix.astype(float)
    columns = [column for column in labels.collect() if column.dtype.is_integer()]
    models = [MultinomialNB().fit(matrix, column.to_numpy()) for column in columns]
    if not out:
        return int((models[6].feature_count_.sum(0) > 0).sum())
    predicted = np.column_stack([model.predict(matrix) for model in models])
    pl.DataFrame(predicted).write_parquet(out)
    return (predicted == np.column_stack(columns)).all(axis=1).mean()


def fit_categorical_table(path):
    import pandas as pd
    from sklearn.naive_bayes import CategoricalNB
    from sklearn.preprocessing import OrdinalEncoder

    frame = pd.read_csv(path, engine="pyarrow")
    label = frame.pop("label")
    return int(
        CategoricalNB().fit(OrdinalEncoder().fit_transform(frame), label).n_categories_.sum()
    )


def read_svmlight(path):
    """Read the file, and fit no model."""
    from sklearn.datasets import load_svmlight_file

    return int((load_svmlight_file(path)[0].getnnz(0) > 0).sum())
