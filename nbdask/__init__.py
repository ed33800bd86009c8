"""Text classification as a batch job on Dask: a linear model, Naive Bayes and kNN.

import nbdask
nbdask.fit("train.tsv", model="model")
nbdask.predict("new.tsv", model="model", out="predictions")
nbdask.load("model").predict(["send money now"])
"""

from nbdask.errors import (
    GateError,
    InputError,
    NbdaskError,
    NoModelError,
    OptionError,
    UnavailableError,
)
from nbdask.version import VERSION

# Lazy, as the libraries take most of a second to import: `--help` needs none of them, and `load`
# does not need Dask.
lazy from nbdask.api.classifier import Classifier, load
lazy from nbdask.api.corpus import Corpus, read
lazy from nbdask.api.jobs import evaluate, filter, fit, inspect, merge, predict, run, sweep, update
lazy from nbdask.api.results import Result

__version__ = VERSION
__all__ = [
    "Classifier",
    "Corpus",
    "GateError",
    "InputError",
    "NbdaskError",
    "NoModelError",
    "OptionError",
    "Result",
    "UnavailableError",
    "evaluate",
    "filter",
    "fit",
    "inspect",
    "load",
    "merge",
    "predict",
    "read",
    "run",
    "sweep",
    "update",
]
