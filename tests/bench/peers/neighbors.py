"""kNN on tf-idf."""

from tests.bench.peers.tables import read_triples
from tests.bench.peers.text import read_text_frame


def _vectorize_corpora(references, queries):
    from sklearn.feature_extraction.text import TfidfVectorizer

    train = read_text_frame(references)
    test = read_text_frame(queries)
    vectorizer = TfidfVectorizer(sublinear_tf=True, dtype="float32")
    return vectorizer.fit_transform(train["text"]), train, vectorizer.transform(test["text"]), test


def run_sklearn_knn(references, queries, k):
    from sklearn.neighbors import KNeighborsClassifier

    matrix, train, query_matrix, test = _vectorize_corpora(references, queries)
    model = KNeighborsClassifier(int(k), metric="cosine", n_jobs=2).fit(matrix, train["label"])
    return (model.predict(query_matrix) == test["label"]).mean()


def _compute_vote_accuracy(top, labels, true_labels):
    import numpy as np
    from scipy.sparse import csr_array

    classes, codes = np.unique(labels, return_inverse=True)
    shape = (len(true_labels), len(classes))
    votes = csr_array((np.ones(top.nnz), codes[top.indices], top.indptr), shape)
    return (classes[votes.toarray().argmax(1)] == true_labels).mean()


def run_topn_on_text(references, queries, k):
    from sp_matmul_rs import sp_matmul_topn

    matrix, train, query_matrix, test = _vectorize_corpora(references, queries)
    top = sp_matmul_topn(query_matrix, matrix.T.tocsr(), int(k), n_threads=2)
    return _compute_vote_accuracy(top, train["label"], test["label"])


def run_topn_on_triples(references, queries, k):
    """Predict category 6, given two directories that each hold words.imat and cats.imat."""
    import polars as pl
    from scipy.sparse import csr_matrix
    from sklearn.feature_extraction.text import TfidfTransformer
    from sp_matmul_rs import sp_matmul_topn

    matrix, labels = read_triples(f"{references}/words.imat", f"{references}/cats.imat")
    query_matrix, true_labels = read_triples(f"{queries}/words.imat", f"{queries}/cats.imat")
    query_matrix.resize(query_matrix.shape[0], matrix.shape[1])
    weighting = TfidfTransformer(sublinear_tf=True)
    matrix = weighting.fit_transform(csr_matrix(matrix, dtype="float32"))
    query_matrix = weighting.transform(csr_matrix(query_matrix, dtype="float32"))
    top = sp_matmul_topn(query_matrix, matrix.T.tocsr(), int(k), n_threads=2)
    return _compute_vote_accuracy(
        top,
        *(
            frame.select(pl.nth(6)).collect().to_series().to_numpy()
            for frame in (labels, true_labels)
        ),
    )
