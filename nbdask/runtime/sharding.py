"""Choosing the number of feature shards over which counts are added."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from nbdask.readers.planning import Partition
from nbdask.runtime.bags import FAN_IN
from nbdask.runtime.executor import TaskExecutor

#: The target number of features in a shard, assuming that no two blocks share a feature.
_SHARD_FEATURES = 3_000_000
#: With fewer features, a further parallel task costs more than it saves.
_MIN_FEATURES_PER_TASK = 300_000
_MAX_SHARD_COUNT = 64
_MAX_SAMPLED_PARTITIONS = 8
#: An input has at most one distinct word for this many bytes.
_MIN_BYTES_PER_WORD = 4


@dataclass(frozen=True)
class Sharding:
    """How the counts of the partitions are split by feature."""

    shard_count: int = 1
    #: The number of partitions whose counts are added before the sum is split.
    group_size: int = 1


def compute_shard_count(feature_count: int, slot_count: int) -> int:
    """Return enough shards for each to fit in a task, and to keep several workers busy."""
    parallelism = min(feature_count // _MIN_FEATURES_PER_TASK + 1, slot_count, FAN_IN)
    round_count = feature_count // (parallelism * _SHARD_FEATURES) + 1
    return min(round_count * parallelism, _MAX_SHARD_COUNT)


def plan_sharding(
    partitions: Sequence[Partition], byte_count: int, max_ngram_length: int, executor: TaskExecutor
) -> Sharding:
    """Choose the sharding for an input of `byte_count` bytes.

    The feature count is extrapolated from a sample of `partitions`. That overestimates it, as new
    words become rarer while the input grows.
    """
    if byte_count * max_ngram_length <= _MIN_BYTES_PER_WORD * _SHARD_FEATURES:
        return Sharding()
    slot_count = executor.slot_count
    sample = partitions[:: ceil(len(partitions) / min(slot_count, _MAX_SAMPLED_PARTITIONS))]
    estimates = executor.map_tasks(type(partitions[0]).estimate_features_per_byte, sample)
    feature_count = int(byte_count * max(estimates))
    if not feature_count:
        return Sharding()
    # A group holds about a quarter of a shard's features, and every slot gets a group.
    group_size = max(_SHARD_FEATURES * len(partitions) // (4 * feature_count + 1), 1)
    group_size = min(group_size, FAN_IN, ceil(len(partitions) / slot_count))
    return Sharding(compute_shard_count(feature_count, slot_count), group_size)
