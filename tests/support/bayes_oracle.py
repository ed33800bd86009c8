"""scikit-learn's Naive Bayes as an oracle."""

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB

from tests.support import oracles

PEERS = {"multinomial": MultinomialNB, "complement": ComplementNB, "bernoulli": BernoulliNB}


def vectorizer(weighting, **options):
    if weighting == "tfidf":
        return TfidfVectorizer(analyzer=oracles.tokens, sublinear_tf=True, **options)
    return CountVectorizer(analyzer=oracles.tokens, binary=weighting == "binary", **options)


def probabilities(rows):
    return np.array([list(row.values()) for row in rows["probabilities"]])


FRUIT = [("apple", "red round")] * 2 + [("apple", "green sour round"), ("apple", "green round")]
FRUIT += [("banana", "yellow skinny")] * 2 + [("banana", "green skinny")]
