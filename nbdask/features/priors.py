"""Prior probabilities of the classes."""

from collections.abc import Collection, Mapping

import numpy as np

from nbdask.block import casefold_name
from nbdask.errors import OptionError
from nbdask.features.counts import Counts
from nbdask.kernels.arrays import Float64Array

#: "data" for the class frequencies, another string for equal priors, or a weight for each class.
Priors = str | Mapping[str, float]


def check_priors(priors: Priors, classes: Collection[str], others_allowed: bool) -> None:
    """Raise OptionError unless a mapping of `priors` names exactly `classes`.

    With `others_allowed` it may name more, as a fold or a sample may lack some classes.
    """
    if isinstance(priors, str):
        return
    prior_keys = set(map(casefold_name, priors))
    class_keys = set(map(casefold_name, classes))
    if class_keys - prior_keys or (prior_keys - class_keys and not others_allowed):
        raise OptionError(
            f"--priors must name just the classes {', '.join(classes)}. "
            f"It names {', '.join(priors)}."
        )


def compute_prior_probabilities(counts: Counts, priors: Priors) -> Float64Array:
    """Return the prior of each class; for multi-label counts, of each label against its absence."""
    class_sizes = counts.class_sizes[counts.first_class_index :]
    if priors == "data":
        return class_sizes / counts.document_count
    if isinstance(priors, str):
        weights = np.full(len(class_sizes), 0.5)
    else:
        weight_by_key = {casefold_name(name): weight for name, weight in priors.items()}
        check_priors(priors, counts.predictable_classes, others_allowed=True)
        weights = np.array(
            [
                priors.get(name, weight_by_key[casefold_name(name)])
                for name in counts.predictable_classes
            ]
        )
    if not counts.multilabel:
        if not weights.any():
            return np.full(len(class_sizes), 1 / len(class_sizes))
        return weights / weights.sum()
    # Nothing can be learned of a label that no document has, or that none lacks.
    return np.where(
        class_sizes % counts.document_count == 0,
        class_sizes / counts.document_count,
        np.minimum(weights, 1),
    )
