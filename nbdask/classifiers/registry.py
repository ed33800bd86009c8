"""The registry of algorithms, keyed by the value of --classifier."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from nbdask.classifiers.base import Algorithm, ModelSpec
from nbdask.classifiers.knn.algorithm import NearestNeighbors
from nbdask.classifiers.linear.algorithm import Linear
from nbdask.classifiers.naive_bayes.algorithm import NaiveBayes
from nbdask.errors import OptionError
from nbdask.features.selection import Selection
from nbdask.spec import ReadSpec, select_field_values

ALGORITHMS: dict[str, type[Algorithm]] = {
    "multinomial": NaiveBayes,
    "complement": NaiveBayes,
    "bernoulli": NaiveBayes,
    "linear": Linear,
    "knn": NearestNeighbors,
}
#: The algorithms that --tune tries besides the default, unless the options exclude them.
ADDITIONAL_TUNED_ALGORITHMS = ("linear",)


def get_algorithm_class(name: str) -> type[Algorithm]:
    """Return the algorithm registered as `name`, or raise OptionError."""
    if name not in ALGORITHMS:
        raise OptionError(f"--classifier cannot be {name!r}: give one of {', '.join(ALGORITHMS)}.")
    return ALGORITHMS[name]


def build_spec(settings: Mapping[str, Any]) -> ModelSpec:
    """Build a spec from `settings`, which has a value for every setting. Other keys are ignored."""
    algorithm_class = get_algorithm_class(settings["classifier"])
    read_spec = ReadSpec(**select_field_values(ReadSpec, settings))
    if not (read_spec.text or read_spec.categorical_groups or read_spec.numeric):
        read_spec = replace(read_spec, text=("text",))
    selection = Selection(**select_field_values(Selection, settings))
    algorithm = algorithm_class(**select_field_values(algorithm_class, settings))
    return ModelSpec(read_spec, selection, settings["weighting"], algorithm)
