"""The hooks that a classification algorithm provides, and the model that it produces.

A fit counts the rows by feature and class, calling `Algorithm.write_block` on the way, and then
calls `Algorithm.train`. An update fits the new rows and the removed rows separately in the same
way, sums the counts, and calls `Algorithm.merge`. Prediction starts with `Algorithm.load`.
"""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from scipy.sparse import csr_array

from nbdask.block import ALL_ROWS_CLASS, Block, ReadStatistics
from nbdask.classifiers.merging import MergeRequest, RemovedRowRange
from nbdask.classifiers.scorer import Scorer
from nbdask.features.counts import Counts, concatenate_shards
from nbdask.features.priors import Priors
from nbdask.features.seen_words import SeenWords
from nbdask.features.selection import Selection
from nbdask.features.vocabulary import Vocabulary
from nbdask.filesystem.paths import redact_credentials
from nbdask.kernels.csr import remap_columns
from nbdask.model.artifact_store import ArtifactStore, translate_corruption_errors
from nbdask.model.counts_file import COUNTS_CODEC, SEEN_WORDS_CODEC
from nbdask.model.counts_writer import CountResult, CountsWriter
from nbdask.model.manifest import (
    MANIFEST_NAME,
    TrainingFileRecord,
    format_file_name,
    select_files,
)
from nbdask.model.process_cache import load_once
from nbdask.model.word_names_file import WORD_NAMES_CODEC
from nbdask.spec import Calibration, ReadSpec, select_field_values

#: Transforms the stream of blocks of one task.
BlockTransform = Callable[[Iterable[Block]], Iterable[Block]]
#: Values of some of a model's settings, by setting name.
Settings = dict[str, Any]


class TrainingDataset(Protocol):
    """The training rows, on Dask or in memory, so that one implementation of a fit serves both."""

    @property
    def slot_count(self) -> int:
        """The number of tasks that can run concurrently."""

    def count(
        self, title: str, writer: CountsWriter, transform: BlockTransform | None = None, /
    ) -> CountResult:
        """Count the labelled rows by feature and class, and write the selected features."""

    def reduce[Result](
        self,
        title: str,
        chunk: Callable[[Iterable[Block]], Result],
        combine: Callable[[Iterable[Result]], Result],
        /,
    ) -> tuple[Result, ReadStatistics]:
        """Apply `chunk` to the blocks of each task, and `combine` the results in input order."""

    def map_tasks[Result](
        self, function: Callable[[Any], Result], items: Sequence[Any], title: str, /
    ) -> list[Result]:
        """Call `function` on each item in a separate task. The results must be small."""

    def create_scratch_store(self) -> ArtifactStore:
        """Create a store that is deleted when the run ends."""

    def clear_process_cache(self) -> None:
        """Drop the values that tasks have loaded with `load_once`."""


@dataclass(frozen=True)
class CorpusStatistics:
    """Statistics of the training rows, from which --tune derives its candidates."""

    #: The mean number of distinct words per row.
    mean_word_count: float
    #: Whether most words are in scripts that are written without spaces.
    is_unspaced: bool


@dataclass(frozen=True)
class TrainingOptions:
    """The optional parts of `Algorithm.train` that the caller needs."""

    #: Whether to fit a calibration. False if the model has one already, or needs none.
    calibrate: bool = True
    #: Whether an iterative algorithm sets `Model.converged`, and warns if it is False.
    check_convergence: bool = True


@dataclass(frozen=True)
class Algorithm(ABC):
    """A classification algorithm, registered in `ALGORITHMS`. Only `load` is mandatory.

    The dataclass fields are its settings. They have the names of their options, and are saved.
    """

    classifier: str

    #: Whether fitting needs `Block.numbers`, the index of each record over all input files.
    needs_record_numbers: ClassVar[bool] = False
    #: Whether feature values may be negative.
    takes_negative_values: ClassVar[bool] = False
    #: Overrides for the defaults of the options that all algorithms share.
    defaults: ClassVar[Settings] = {}
    #: Settings that affect only scoring, and so can change without a new fit.
    scoring_settings: ClassVar[tuple[str, ...]] = ()
    #: The maximum number of rows that --tune samples.
    max_sample_row_count: ClassVar[int] = 200_000
    #: If set, rows to predict are spread evenly over the workers, in blocks of at least this many
    #: bytes. For an algorithm whose scoring takes far longer than reading.
    min_query_block_size: ClassVar[int | None] = None

    # Settings

    def validate(self, spec: ModelSpec) -> None:  # noqa: B027
        """Raise OptionError if the settings in `spec` are incompatible."""

    @property
    def class_priors(self) -> Priors:
        """The class priors that scoring assumes."""
        return "data"

    def get_weighting(self, requested: str) -> str:
        """Return the feature weighting to use when --weighting is `requested`."""
        return requested

    # Fitting

    def write_block(self, store: ArtifactStore, block: Block, block_id: str) -> dict[str, int]:
        """Write model files for one block in the counting pass, and return their row counts.

        `block_id` is a string of digits that sorts in input order, for `format_file_name`.
        """
        return {}

    @property
    def writes_blocks(self) -> bool:
        """Whether the counting pass must call `write_block`."""
        return self._overrides("write_block")

    def train(self, dataset: TrainingDataset, model: Model, options: TrainingOptions) -> Model:
        """Train on `dataset`, whose counts `model` holds, and return the model with any new files.

        In an update, `dataset` is only the added rows or only the removed rows. So if the model
        is updatable, its files must not depend on feature selection or on record numbers.
        """
        return model

    def needs_training(self, spec: ModelSpec) -> bool:
        """Return whether `train` has work to do for these settings."""
        return self._overrides("train")

    # Updating and merging

    def merge(self, model: Model, request: MergeRequest) -> Model:
        """Write the algorithm's files for a sum of models, and return `model` with them.

        `model` already holds the summed counts. This one hook serves update, removal and merge.
        """
        return model

    def get_update_restriction(self, spec: ModelSpec) -> str | None:
        """Return why the model cannot be updated or merged, with a remedy; None if it can."""
        if self._overrides("merge") or not (self.needs_training(spec) or self.writes_blocks):
            return None
        return f"the {self.classifier} classifier has no merge step. Fit it again on all the data"

    def get_update_files(self, model: Model) -> dict[str, int]:
        """Return the files of `model` that must exist for an update or a merge."""
        return model.get_files("counts")

    def locate_removed_rows(
        self, model: Model, records: Sequence[TrainingFileRecord], removed_indices: Sequence[int]
    ) -> list[RemovedRowRange]:
        """Return the `MergeInput.removed_ranges` that `merge` needs, if it needs any.

        `records` lists the training files of `model`. `removed_indices` is sorted and not empty.
        """
        return []

    # Predicting

    def validate_files(self, model: Model) -> None:  # noqa: B027
        """Raise ValueError if `model.files`, as read from a manifest, is inconsistent."""

    @abstractmethod
    def load(self, model: Model, counts: Counts) -> Scorer:
        """Create the scorer of `model`. `counts` holds only the selected features."""

    def split_search(self, model: Model, max_task_count: int) -> list[list[str]]:
        """Return groups of model files for parallel `Scorer.search` tasks; [] for no such tasks."""
        return []

    # Tuning

    def propose_candidates(self, spec: ModelSpec, statistics: CorpusStatistics) -> list[Settings]:
        """Return the changes to `spec` that --tune should try next."""
        return []

    @property
    def tuning_preference(self) -> int:
        """The rank among candidates whose scores are statistically tied; the highest wins."""
        return 0

    def _overrides(self, hook_name: str) -> bool:
        return getattr(type(self), hook_name) is not getattr(Algorithm, hook_name)


@dataclass(frozen=True)
class ModelSpec:
    """All settings of a model. Every one of them is saved."""

    reading: ReadSpec
    selection: Selection
    weighting: str
    algorithm: Algorithm

    @property
    def settings(self) -> Settings:
        """All settings in one flat dict."""
        return (
            asdict(self.reading)
            | asdict(self.selection)
            | {"weighting": self.weighting}
            | asdict(self.algorithm)
        )

    def replace(self, **changes: Any) -> ModelSpec:
        """Return a copy with `changes` applied. Names that are not its settings are ignored."""
        return ModelSpec(
            replace(self.reading, **select_field_values(self.reading, changes)),
            replace(self.selection, **select_field_values(self.selection, changes)),
            changes.get("weighting", self.weighting),
            replace(self.algorithm, **select_field_values(self.algorithm, changes)),
        )

    @property
    def supports_update(self) -> bool:
        """Whether the model can be updated and merged."""
        return self.algorithm.get_update_restriction(self) is None

    @property
    def needs_training(self) -> bool:
        """Whether a fit has a training step after the counting pass."""
        return self.algorithm.needs_training(self)

    @property
    def is_counts_only(self) -> bool:
        """Whether the model consists only of the counts of one pass."""
        return not (self.needs_training or self.algorithm.writes_blocks)

    def create_counts_writer(
        self, store: ArtifactStore, *, keep_unpruned: bool = False, keep_seen: bool = False
    ) -> CountsWriter:
        """Create the writer that applies this feature selection and writes counts to `store`."""
        return CountsWriter(store, self.selection, self.reading, keep_unpruned, keep_seen)


@dataclass(frozen=True)
class Model:
    """A handle on a model's files, which is small enough to send with every task."""

    spec: ModelSpec
    store: ArtifactStore
    #: The row count of each file. Files from `write_block` are in training input order.
    files: dict[str, int]
    #: The number of training documents of each class, sorted by class name.
    class_sizes: dict[str, int]
    document_count: int
    #: The type of the training rows' ids: "numbers" (record numbers), "integers" or "text".
    id_type: str = "numbers"
    calibration: Calibration = field(default_factory=Calibration)
    #: The fraction of training tokens that occur in only one row. It estimates the
    #: out-of-vocabulary rate of new rows from the same distribution (Good, 1953).
    expected_oov_rate: float | None = None
    #: Whether training reached the optimum; None unless the algorithm is iterative.
    converged: bool | None = None
    #: Identifies this instance in the process cache. Every `replace` generates a new key.
    cache_key: str = field(init=False, default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def from_count_result(cls, spec: ModelSpec, store: ArtifactStore, result: CountResult) -> Self:
        """Create the model whose counts a counting pass has written to `store`."""
        totals = result.totals
        sizes = totals.class_sizes[totals.first_class_index :].tolist()
        class_sizes = dict(zip(totals.predictable_classes, sizes, strict=True))
        oov_rate = result.singleton_token_count / result.token_count if result.token_count else None
        return cls(
            spec,
            store,
            result.files,
            class_sizes,
            totals.document_count,
            expected_oov_rate=oov_rate,
        )

    def __str__(self) -> str:
        return redact_credentials(self.store.url)

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names, sorted."""
        return tuple(self.class_sizes)

    @property
    def feature_count(self) -> int:
        """The number of selected features."""
        return sum(self.get_files("features").values())

    def get_files(self, file_type: str) -> dict[str, int]:
        """Return the row count of each file whose name starts with `file_type`."""
        return select_files(self.files, file_type)

    def select_unknown_labels(self, label_counts: Mapping[str, int]) -> dict[str, int]:
        """Return the items of `label_counts` that are no spelling of any class of the model."""
        get_key = self.spec.reading.get_class_key
        return {
            label: count
            for label, count in label_counts.items()
            if get_key(label) not in self._class_index_by_key
        }

    def read_counts(self) -> Counts:
        """Read the counts of the selected features."""
        counts = concatenate_shards(self.store.read_all(COUNTS_CODEC, self.get_files("features")))
        with translate_corruption_errors(self.store.url, format_file_name("features")):
            if counts.predictable_classes != self.classes:
                raise ValueError(f"its classes are not those of {MANIFEST_NAME}")
        return counts

    def read_features(self) -> tuple[Counts, SeenWords | None]:
        """Read the counts to predict with, and the training words if selection dropped some."""
        counts = self.read_counts()
        seen_words = self.store.read_all(SEEN_WORDS_CODEC, self.get_files("seen"))
        return counts, next(iter(seen_words), None)

    def read_word_names(self) -> dict[int, str]:
        """Read the name of each word id. The result is empty if no --vocabulary was given."""
        tables = self.store.read_all(WORD_NAMES_CODEC, self.get_files("names"))
        return {word_id: name for table in tables for word_id, name in table.items()}

    def add_word_names(self, names: dict[int, str]) -> Model:
        """Write the name of each word id, and return the model with that file."""
        if not names:
            return self
        self.store.write(WORD_NAMES_CODEC, names, format_file_name("names"))
        return replace(self, files=self.files | {format_file_name("names"): len(names)})

    def encode_labels(self, block: Block) -> tuple[csr_array, tuple[str, ...]]:
        """Return the block's label matrix and its column names.

        The columns are the model's classes, followed by the labels that the model does not know.
        """
        names = list(self.class_sizes)
        columns = []
        for name in block.classes:
            column = self._class_index_by_key.get(self.spec.reading.get_class_key(name), len(names))
            if name == ALL_ROWS_CLASS:
                column = -1
            elif column == len(names):
                names.append(name)
            columns.append(column)
        labels = remap_columns(
            block.labels, block.labels.data, np.array(columns, np.int32), len(names)
        )
        return labels, tuple(names)

    @cached_property
    def _class_index_by_key(self) -> dict[str, int]:
        get_key = self.spec.reading.get_class_key
        return {get_key(name): index for index, name in enumerate(self.class_sizes)}


def build_vocabulary(spec: ModelSpec, counts: Counts) -> Vocabulary:
    """Build the vocabulary of the features in `counts`, with the weighting of `spec`."""
    weighting = spec.algorithm.get_weighting(spec.weighting)
    return Vocabulary.from_counts(counts, weighting, spec.reading.spelling_rule)


def get_cached_vocabulary(model: Model) -> Vocabulary:
    """Return the vocabulary for the training passes of a fit, loading it once per process."""
    return load_once(
        ("vocabulary", model.cache_key), lambda: build_vocabulary(model.spec, model.read_counts())
    )
