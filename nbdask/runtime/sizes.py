"""`sizeof` handlers for task results, which Dask needs to spill them and to schedule tasks."""

from dataclasses import fields, is_dataclass
from typing import Any

from dask.sizeof import sizeof
from scipy.sparse import csr_array

from nbdask.block import Block, ReadStatistics
from nbdask.classifiers.scorer import SearchResult
from nbdask.evaluation.accumulator import MetricsAccumulator
from nbdask.evaluation.ranking import Ranking
from nbdask.features.counts import Counts
from nbdask.features.moments import Moments
from nbdask.features.partial_counts import PartialCounts, ShardCounts
from nbdask.model.counts_writer import CountResult


@sizeof.register(
    (
        Block,
        ShardCounts,
        Counts,
        Moments,
        ReadStatistics,
        Ranking,
        CountResult,
        PartialCounts,
        MetricsAccumulator,
        SearchResult,
    )
)
def _sum_field_sizes(value: Any) -> int:
    return sum(_estimate_size(getattr(value, field.name)) for field in fields(value))


def _estimate_size(value: Any) -> int:
    """Return the size in bytes. Dask handles SciPy's sparse matrices, but not its sparse arrays."""
    if isinstance(value, csr_array):
        return sizeof([value.data, value.indices, value.indptr])
    if is_dataclass(value):
        return _sum_field_sizes(value)
    return sizeof(value)
