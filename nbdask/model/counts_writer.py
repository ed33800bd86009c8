"""Apply feature selection to each shard's counts, and write them as the files of a model."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from nbdask.block import ReadStatistics
from nbdask.features.counts import Counts, concatenate_shards
from nbdask.features.names import find_categorical_features
from nbdask.features.partial_counts import PartialCounts, ShardCounts
from nbdask.features.seen_words import SeenWords
from nbdask.features.selection import Selection
from nbdask.kernels.arrays import Array
from nbdask.kernels.shards import hash_names
from nbdask.model.artifact_store import ArtifactStore
from nbdask.model.counts_file import COUNTS_CODEC, SEEN_WORDS_CODEC
from nbdask.model.manifest import format_file_name, select_files
from nbdask.spec import ReadSpec


@dataclass(frozen=True)
class CountResult:
    """A summary of the count files that workers wrote, which is returned to the client."""

    #: The per-class totals, as a count table with no features.
    totals: Counts
    #: The number of features before selection.
    seen_feature_count: int
    #: The row count of each file, by name.
    files: dict[str, int]
    #: The number of occurrences of all words, and of the words that occur in only one document.
    token_count: float
    singleton_token_count: float
    read_statistics: ReadStatistics = field(default_factory=ReadStatistics)
    #: With `max_features`: the best features so far, which are reselected across shards.
    candidates: tuple[Counts, ...] = ()
    #: The hashes of each shard's words, if selection may drop some.
    hashes: tuple[Array, ...] = ()
    #: Every spelling of every class in the rows.
    label_spellings: tuple[str, ...] = ()
    #: The number of category spellings that were merged into another.
    merged_category_count: int = 0


def _count_tokens(counts: Counts) -> tuple[float, float]:
    """Return `token_count` and `singleton_token_count`, without categorical features."""
    totals = counts.sum_by_feature(counts.sums)
    totals[find_categorical_features(counts.features)] = 0
    return float(totals.sum()), float(totals[counts.document_frequency == 1].sum())


@dataclass(frozen=True)
class CountsWriter:
    """Writes a model's count files in three steps.

    Call `write_shard` for each shard, `merge_results` in any grouping, and then `finish`.
    """

    store: ArtifactStore
    selection: Selection
    reading: ReadSpec
    #: Whether to also write the counts before selection, which updates and merges need.
    keep_unpruned: bool = False
    #: Whether to write the hashes of all words, if selection drops any.
    keep_seen: bool = False

    def write_shard(self, shard_counts: ShardCounts) -> CountResult:
        """Merge spelling variants in one shard, then select its features and write its files."""
        canonical_counts = shard_counts.counts.merge_spellings(self.reading.spelling_rule)
        merged = canonical_counts.to_counts()
        unpruned = (
            merged if canonical_counts is shard_counts.counts else shard_counts.counts.to_counts()
        )
        return replace(
            self.select(merged, unpruned, shard_counts.shard_index),
            read_statistics=shard_counts.read_statistics,
        )

    def select(self, merged: Counts, unpruned: Counts, shard_index: int = 0) -> CountResult:
        """Select the features of one shard, and write its files.

        `merged` has one spelling for each class and category, and `unpruned` has every spelling.
        With `max_features`, the selected features are returned as candidates, for `finish` to
        write.
        """
        selected = self.selection.apply(merged)
        counts_by_name = (
            {format_file_name("counts", shard_index): unpruned} if self.keep_unpruned else {}
        )
        if not self.selection.max_features:
            counts_by_name[format_file_name("features", shard_index)] = selected
        if len(counts_by_name) == 2 and selected is unpruned:
            self.store.write(COUNTS_CODEC, selected, *counts_by_name)
        else:
            for name, counts in counts_by_name.items():
                self.store.write(COUNTS_CODEC, counts, name)
        needs_hashes = self.keep_seen and self.selection != Selection()
        return CountResult(
            merged.take(np.empty(0, np.int64)),
            len(merged.features),
            {name: len(counts.features) for name, counts in counts_by_name.items()},
            *_count_tokens(merged),
            candidates=(selected,) if self.selection.max_features else (),
            hashes=(hash_names(merged.features),) if needs_hashes else (),
            label_spellings=unpruned.predictable_classes,
            merged_category_count=len(unpruned.features) - len(merged.features),
        )

    def merge_results(self, shard_results: Iterable[CountResult]) -> CountResult:
        """Combine the results of several shards, and reselect among their candidates."""
        results = list(shard_results)
        candidates = [counts for result in results for counts in result.candidates]
        if len(candidates) > 1:
            sorted_candidates = PartialCounts.from_counts(
                concatenate_shards(candidates)
            ).to_counts()
            candidates = [self.selection.apply(sorted_candidates)]
        return replace(
            results[0],
            seen_feature_count=sum(result.seen_feature_count for result in results),
            files={
                name: row_count for result in results for name, row_count in result.files.items()
            },
            token_count=sum(result.token_count for result in results),
            singleton_token_count=sum(result.singleton_token_count for result in results),
            merged_category_count=sum(result.merged_category_count for result in results),
            candidates=tuple(candidates),
            hashes=tuple(hashes for result in results for hashes in result.hashes),
        )

    def finish(self, result: CountResult) -> CountResult:
        """Write the files that depend on all shards, and return the final result."""
        files = result.files | dict(result.read_statistics.written_files)
        for counts in result.candidates:
            self.store.write(COUNTS_CODEC, counts, format_file_name("features"))
            files[format_file_name("features")] = len(counts.features)
        selected_feature_count = sum(select_files(files, "features").values())
        if result.hashes and selected_feature_count < result.seen_feature_count:
            seen_words = SeenWords.from_hashes(np.concatenate(result.hashes))
            self.store.write(SEEN_WORDS_CODEC, seen_words, format_file_name("seen"))
            files[format_file_name("seen")] = result.seen_feature_count
        return replace(result, files=files, candidates=(), hashes=())
