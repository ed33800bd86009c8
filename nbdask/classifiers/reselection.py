"""A view of a fitted model under a stricter feature selection, for `sweep`."""

from dataclasses import dataclass, fields

from nbdask.classifiers.base import Model, ModelSpec
from nbdask.features.counts import Counts
from nbdask.features.seen_words import SeenWords
from nbdask.kernels.shards import hash_names


@dataclass(frozen=True)
class _ReselectedModel(Model):
    """A model whose files hold more features than its settings select."""

    def read_features(self) -> tuple[Counts, SeenWords | None]:
        counts, seen_words = super().read_features()
        seen_words = seen_words or SeenWords.from_hashes(hash_names(counts.features))
        return self.spec.selection.apply(counts), seen_words


def reselect_features(model: Model, spec: ModelSpec) -> Model:
    """Return a model that shares the files of `model`, and applies `spec.selection` on loading."""
    values = {field.name: getattr(model, field.name) for field in fields(model) if field.init}
    values["spec"] = spec
    return _ReselectedModel(**values)
