"""The kNN algorithm. Its model is its training rows, the references, which queries stream over."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nbdask.block import Block
from nbdask.cancellation import iterate_until_cancelled
from nbdask.classifiers.base import Algorithm, CorpusStatistics, Model, ModelSpec, Settings
from nbdask.classifiers.knn.merging import compute_removed_ranges, merge_references
from nbdask.classifiers.knn.references_file import (
    REFERENCES_CODEC,
    REFERENCES_FILE_TYPE,
    get_reference_files,
    read_references,
)
from nbdask.classifiers.knn.search import (
    NeighborLists,
    References,
    merge_neighbor_lists,
    search_references,
)
from nbdask.classifiers.merging import MergeRequest, RemovedRowRange
from nbdask.classifiers.scorer import MAX_SCORES_IN_MEMORY, Queries, Scorer
from nbdask.errors import OptionError
from nbdask.evaluation.scores import Scores
from nbdask.features.counts import Counts
from nbdask.features.top_features import WordNames
from nbdask.features.vocabulary import Vocabulary
from nbdask.kernels.arrays import Float64Array
from nbdask.kernels.csr import repeat_per_nonzero
from nbdask.model.artifact_store import ArtifactStore
from nbdask.model.manifest import TrainingFileRecord, format_file_name

#: The maximum number of neighbours (queries x k) that one search holds.
_MAX_NEIGHBORS_IN_MEMORY = 1 << 22
#: With a larger k, the neighbour lists of a whole partition are too large to hold until merged.
_MAX_K_FOR_SPLIT_SEARCH = 128
_MAX_SEARCH_TASK_COUNT = 64


def _compute_vote_weights(distances: Float64Array, votes: str, metric: str) -> Float64Array:
    """Return the weight of each neighbour's vote (Dudani, 1976), with shape (queries, k)."""
    if votes == "similarity":
        weights = np.maximum(1 - distances, 0) if metric == "cosine" else 1 / (1 + distances)
        # If every similarity is 0, each neighbour gets one vote.
        weights[~weights.any(axis=1)] = 1
        return weights
    if votes == "distance":
        # As in scikit-learn, only the exact matches vote if there are any.
        is_exact = distances == 0
        inverse_distances = 1 / np.where(is_exact, 1, distances)
        return np.where(is_exact.any(axis=1, keepdims=True), is_exact, inverse_distances)
    return np.ones(distances.shape)


def count_votes(neighbors: NeighborLists, votes: str, metric: str) -> Scores:
    """Return each class's fraction of the neighbours' votes (Fix and Hodges, 1951)."""
    query_count, k = neighbors.rows.shape
    class_count = neighbors.labels.shape[1]
    cell_count = query_count * class_count
    weights = _compute_vote_weights(neighbors.distances, votes, metric)
    labels = neighbors.labels[neighbors.rows.ravel()]
    # The flat (query, class) index of each vote.
    query_offsets = np.repeat(np.arange(query_count) * class_count, k)
    cells = repeat_per_nonzero(labels, query_offsets) + labels.indices
    totals = np.bincount(cells, repeat_per_nonzero(labels, weights.ravel()), cell_count)
    # A tie goes to the class with the nearest neighbour.
    best_ranks = np.full(cell_count, k, np.int32)
    ranks = np.tile(np.arange(k, dtype=np.int32), query_count)
    np.minimum.at(best_ranks, cells, repeat_per_nonzero(labels, ranks))
    fractions = totals.reshape(query_count, class_count) / weights.sum(axis=1, keepdims=True)
    # The two sums are added in different orders, so a fraction may be rounded to just above 1.
    np.minimum(fractions, 1, out=fractions)
    tie_order = best_ranks.reshape(fractions.shape)
    return Scores(fractions, True, tie_order=tie_order, neighbors=neighbors.to_arrow())


@dataclass(frozen=True)
class _NeighborScorer(Scorer):
    """Scores queries by the votes of their nearest references."""

    model: Model
    algorithm: NearestNeighbors

    def _load_references(self, vocabulary: Vocabulary, file_name: str) -> References:
        block = read_references(self.model, file_name)
        matrix = vocabulary.encode(block.matrix, vocabulary.find(block.features))
        labels, _ = self.model.encode_labels(block)
        return References(matrix, labels, block.passed["id"].combine_chunks())

    def search(self, queries: Queries, file_names: Iterable[str]) -> NeighborLists:
        """Find the nearest neighbours of `queries` in the reference files `file_names`."""
        stream = (self._load_references(queries.vocabulary, name) for name in file_names)
        k = min(self.algorithm.neighbors, self.model.document_count)
        return search_references(queries.encode(), stream, k, self.algorithm.metric)

    def prepare_queries(self, queries: Queries, candidates: Sequence[Settings]) -> Queries:
        """Search once with the largest k, whose result serves all `candidates`."""
        max_k = max(settings["neighbors"] for settings in candidates)
        scorer = replace(self, algorithm=replace(self.algorithm, neighbors=max_k))
        result = scorer.search(queries, get_reference_files(self.model))
        return replace(queries, search_results=[result])

    def _find_neighbors(self, queries: Queries) -> Iterator[NeighborLists]:
        """Yield the neighbours of consecutive slices of `queries`, reusing any earlier search."""
        k = self.algorithm.neighbors
        if queries.search_results:
            yield merge_neighbor_lists(queries.search_results, k)
            return
        for batch in queries.iterate_slices(k, _MAX_NEIGHBORS_IN_MEMORY):
            yield self.search(batch, iterate_until_cancelled(get_reference_files(self.model)))

    def compute_scores(self, queries: Queries) -> Iterator[Scores]:
        batch_size = MAX_SCORES_IN_MEMORY // len(self.model.class_sizes)
        for neighbors in self._find_neighbors(queries):
            for start in range(0, max(len(neighbors.rows), 1), batch_size):
                batch = neighbors.select_queries(slice(start, start + batch_size))
                yield count_votes(batch, self.algorithm.votes, self.algorithm.metric)

    def explain(self, query: Queries, names: WordNames) -> dict[str, Any]:
        """List the id, distance and labels of each neighbour."""
        neighbors = next(self._find_neighbors(query))
        classes = self.model.classes
        labels = neighbors.labels[neighbors.rows[0]].toarray()
        records = neighbors.to_arrow()[0].as_py()
        for record, indicators in zip(records, labels, strict=True):
            record["label"] = ", ".join(classes[index] for index in np.flatnonzero(indicators))
        return {"neighbors": records}


@dataclass(frozen=True)
class NearestNeighbors(Algorithm):
    """Exact k-nearest-neighbour classification."""

    metric: str
    neighbors: int
    votes: str

    needs_record_numbers = True
    scoring_settings = ("neighbors", "votes")
    # The cost of a trial is quadratic in the sample size.
    max_sample_row_count = 30_000
    # Every block of queries prepares all references again, so smaller blocks would be slower.
    min_query_block_size = 1 << 20

    def validate(self, spec: ModelSpec) -> None:
        if spec.reading.numeric:
            raise OptionError(
                "kNN takes no --numeric columns; make categories of them with --bins."
            )

    def write_block(self, store: ArtifactStore, block: Block, block_id: str) -> dict[str, int]:
        """Write the block's labelled rows as a reference file."""
        row_indices = np.flatnonzero(block.labelled)
        if not len(row_indices):
            return {}
        file_name = format_file_name(REFERENCES_FILE_TYPE, block_id)
        store.write(REFERENCES_CODEC, block.take(row_indices), file_name)
        return {file_name: len(row_indices)}

    def merge(self, model: Model, request: MergeRequest) -> Model:
        return merge_references(model, request)

    def get_update_files(self, model: Model) -> dict[str, int]:
        return super().get_update_files(model) | get_reference_files(model)

    def locate_removed_rows(
        self, model: Model, records: Sequence[TrainingFileRecord], removed_indices: Sequence[int]
    ) -> list[RemovedRowRange]:
        return compute_removed_ranges(records, removed_indices, model.document_count)

    def validate_files(self, model: Model) -> None:
        if sum(get_reference_files(model).values()) != model.document_count:
            raise ValueError("it does not list all references")

    def load(self, model: Model, counts: Counts) -> Scorer:
        return _NeighborScorer(model, self)

    def split_search(self, model: Model, max_task_count: int) -> list[list[str]]:
        file_names = list(get_reference_files(model))
        task_count = min(max_task_count, len(file_names), _MAX_SEARCH_TASK_COUNT)
        if task_count < 2 or self.neighbors > _MAX_K_FOR_SPLIT_SEARCH:
            return []
        return [group.tolist() for group in np.array_split(file_names, task_count)]

    def propose_candidates(self, spec: ModelSpec, statistics: CorpusStatistics) -> list[Settings]:
        """Return a grid of weightings, k and votes. The largest k comes first."""
        weightings = ("counts", "binary", "tfidf") if spec.reading.text else (spec.weighting,)
        return [
            {"weighting": weighting, "neighbors": k, "votes": votes}
            for weighting in weightings
            for k in (50, 25, 15, 10, 5, 3, 1)
            for votes in ("uniform", "similarity")
        ]

    @property
    def tuning_preference(self) -> int:
        """The number of neighbours, as a larger k gives a model with lower variance."""
        return self.neighbors
