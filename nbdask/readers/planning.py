"""The configuration of a read, and the plan of partitions that a format makes for it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Protocol

import pyarrow as pa

from nbdask.block import Block, ContentDigest, ReadStatistics
from nbdask.features.extraction import FeatureExtractor
from nbdask.kernels.arrays import Int64Array
from nbdask.spec import ReadSpec

DEFAULT_BLOCK_SIZE = 16 << 20

#: Calls a function on each item, on the workers, and returns the results in order.
MapFunction = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]
#: The type of the record ids: "numbers" if there is no id column, so that record numbers are used.
IdType = Literal["numbers", "integers", "text"]


def map_serially(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Map `function` over `items` in the calling thread, as a `MapFunction`."""
    return list(map(function, items))


@dataclass(frozen=True)
class ReaderConfig:
    """A model's `ReadSpec`, and the reader settings that apply to one run only."""

    spec: ReadSpec
    #: Whether the input must have labels.
    training: bool = True
    #: Whether records need their ids and their numbers over all inputs, which can cost a scan.
    numbered: bool = False
    #: Whether to ignore any labels.
    no_labels: bool = False
    #: Whether texts get no features, for a pass that needs only the labels.
    labels_only: bool = False
    #: Whether the weights of word ids may be negative.
    signed: bool = False
    #: The classes of the model that the input is for, as `ReadSpec.get_class_key` returns them.
    classes: frozenset[str] = frozenset()
    separator: str | None = None
    quotes: str | None = None
    max_rejected: int = 0
    keep: tuple[str, ...] = ()
    block_size: int = DEFAULT_BLOCK_SIZE
    #: The `layout` of the plan for the model's training data.
    trained: dict[str, Any] | None = None
    #: The numbers of the only records that will be used, so that a reader may skip the rest.
    only: Int64Array | None = field(default=None, compare=False)
    #: The length that every 0/1 label vector must have, if the first rows show one.
    vector_width: int | None = None
    #: By file index, the first record number of each JSON table whose ids are 0, 1, 2...
    default_index_starts: dict[int, int] = field(default_factory=dict, compare=False)
    #: The requested columns for which the path of the file that is being read has a value.
    #: They are still requested, as a stored column takes precedence, but are not required.
    partition_columns: tuple[str, ...] = ()
    #: The id and the kept columns, once planning has found their types.
    passthrough_schema: pa.Schema = field(default_factory=lambda: pa.schema([]))

    @cached_property
    def feature_extractor(self) -> FeatureExtractor:
        """The step that turns the columns that are read into blocks."""
        return FeatureExtractor(self.spec, skips_text=self.labels_only)

    @property
    def id_column(self) -> str:
        return self.spec.id or "id"

    @cached_property
    def role_columns(self) -> tuple[str, ...]:
        """The columns that each row needs, from its file or from its partition."""
        spec = self.spec
        names = [*spec.label_columns] if self.training else []
        names += [
            *spec.text,
            *spec.numeric,
            *(name for group in spec.categorical_groups for name in group),
        ]
        names += [self.id_column] if spec.id and self.numbered else []
        return tuple(dict.fromkeys(names))

    @cached_property
    def required_columns(self) -> tuple[str, ...]:
        """The columns that the file itself must have."""
        return tuple(name for name in self.role_columns if name not in self.partition_columns)

    @cached_property
    def requested_columns(self) -> tuple[str, ...]:
        """The columns that are read if a table has them."""
        passthrough_names = (self.id_column, *self.keep) if self.numbered else ()
        return tuple(
            dict.fromkeys([*self.role_columns, *self.spec.label_columns, *passthrough_names])
        )


@dataclass(frozen=True)
class Planner:
    """The services that a format may use while it plans."""

    map_tasks: MapFunction
    #: Creates a scratch directory that workers can access, and returns its URL.
    get_scratch_url: Callable[[], str]
    #: False once a plan has proved wrong, so that the next must assume nothing.
    may_assume: bool = True


class Partition(Protocol):
    """The input of one task."""

    def read_blocks(self) -> Iterator[Block]:
        """Read the rows and extract their features. Yield at least one block."""

    def estimate_features_per_byte(self) -> float:
        """Estimate the number of distinct features in a block, per byte of input."""

    def copy_records(self, record_numbers: Int64Array, prefix: str, keep_empty: bool) -> list[str]:
        """Write the records with the ascending `record_numbers` to files, and return their URLs.

        Each URL starts with `prefix`.

        With `keep_empty`, there is a file even if there is no such record.
        """


class ReplanError(Exception):
    """An assumption of the plan about the input was false, so the job must plan again."""


@dataclass(frozen=True)
class Plan:
    """The partitions of some files, and what planning learned about them. It holds no rows."""

    partitions: Sequence[Partition]
    #: Whether a row has any number of labels. None if the input cannot have labels.
    multilabel: bool | None
    id_type: IdType = "integers"
    #: The file layout that the format detected, which a model stores for later input.
    layout: dict[str, Any] | None = None
    #: Raises ReplanError if the merged statistics of all blocks show that the plan was wrong.
    verify: Callable[[ReadStatistics], None] = lambda read_statistics: None
    #: By canonical URL, for the compressed files that planning has read to their end.
    contents: tuple[tuple[str, ContentDigest], ...] = ()
    #: The length of the input's 0/1 label vectors, if it has any.
    vector_width: int | None = None
