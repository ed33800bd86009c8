"""scikit-learn estimators that take NumPy, SciPy and Dask input, and are lazy on Dask input."""

from nbdask.estimators.features import SelectChi2, TfidfTransformer
from nbdask.estimators.linear import LinearClassifier
from nbdask.estimators.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB
from nbdask.estimators.neighbors import KNeighborsClassifier
from nbdask.estimators.text import CountVectorizer

__all__ = [
    "BernoulliNB",
    "ComplementNB",
    "CountVectorizer",
    "KNeighborsClassifier",
    "LinearClassifier",
    "MultinomialNB",
    "SelectChi2",
    "TfidfTransformer",
]
