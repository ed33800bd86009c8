"""The search of --tune: hill climbing from each algorithm's defaults, with early stopping."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from nbdask.classifiers.base import ModelSpec, Settings
from nbdask.kernels.arrays import Float64Array
from nbdask.tuning.sampling import FOLD_COUNT

#: Maps (candidate, fold index) pairs to the row scores of each candidate on its fold.
CandidateEvaluator = Callable[[Sequence[tuple[ModelSpec, int]]], list[Float64Array]]

#: The z-score by which the best candidate must beat the baseline to replace it.
_MIN_IMPROVEMENT_Z_SCORE = 1.5
#: A climb stops when it is behind the best candidate by more than this z-score.
_EARLY_STOPPING_Z_SCORE = 5
#: The number of single changes in each round that are evaluated on all folds.
_FINALIST_COUNT = 3


@dataclass(frozen=True)
class SearchBudget:
    """Limits on the work of a search."""

    #: The number of folds on which every candidate is evaluated.
    screening_fold_count: int
    #: The number of folds on which the finalists are evaluated.
    fold_count: int
    #: The maximum number of steps from each initial candidate.
    round_count: int

    @classmethod
    def for_sample(cls, row_count: int, nonzero_count: int, class_count: int) -> SearchBudget:
        """Choose the budget for a sample of this size."""
        # A trial's time is proportional to the nonzeros, and to the classes above about 16.
        if nonzero_count * max(class_count / 16, 1) > 1_000_000:
            return cls(screening_fold_count=1, fold_count=2, round_count=1)
        return cls(
            screening_fold_count=FOLD_COUNT if row_count < 3000 else 2,
            fold_count=FOLD_COUNT if row_count < 25_000 else 3,
            round_count=3,
        )


@dataclass
class HillClimbingSearch:
    """A greedy search over settings, which evaluates a candidate at most once on each fold."""

    evaluate_candidates: CandidateEvaluator
    budget: SearchBudget
    #: Returns the changes to try from a given spec.
    propose_changes: Callable[[ModelSpec], list[Settings]]
    initial_specs: Sequence[ModelSpec]
    #: The row scores on each fold so far. Both dicts are keyed by `repr(spec)`.
    _row_scores: dict[str, list[Float64Array]] = field(default_factory=dict)
    _specs: dict[str, ModelSpec] = field(default_factory=dict)

    def _evaluate(self, specs: Iterable[ModelSpec], fold_count: int) -> None:
        """Evaluate `specs` on those of the first `fold_count` folds that have no result yet."""
        spec_by_key = {repr(spec): spec for spec in specs}
        self._specs |= spec_by_key
        requests = [
            (spec, fold)
            for key, spec in spec_by_key.items()
            for fold in range(len(self._row_scores.setdefault(key, [])), fold_count)
        ]
        for (spec, _), scores in zip(requests, self.evaluate_candidates(requests), strict=True):
            self._row_scores[repr(spec)].append(scores)

    def _get_row_scores(self, spec: ModelSpec, fold_count: int | None) -> Float64Array:
        return np.concatenate(self._row_scores[repr(spec)][: fold_count or self.budget.fold_count])

    def get_score(self, spec: ModelSpec, fold_count: int | None = None) -> float:
        """Return the objective on the first `fold_count` folds, by default all in the budget."""
        return round(float(self._get_row_scores(spec, fold_count).mean()), 9)

    def _compute_z_score(
        self, spec: ModelSpec, other: ModelSpec, fold_count: int | None = None
    ) -> float:
        """Return the paired improvement of `spec` over `other`, in standard errors."""
        gains = self._get_row_scores(spec, fold_count) - self._get_row_scores(other, fold_count)
        return float(gains.mean() / max(gains.std() / np.sqrt(len(gains)), 1e-9))

    def _run_round(self, current: ModelSpec) -> ModelSpec:
        """Return the best of `current`, single changes to it, and all improvements combined."""
        fold_count = self.budget.screening_fold_count
        changes = self.propose_changes(current)
        self._evaluate([current.replace(**change) for change in changes], fold_count)
        changes.sort(key=lambda change: -self.get_score(current.replace(**change), fold_count))
        improvements = [
            change
            for change in changes
            if self._compute_z_score(current.replace(**change), current, fold_count) > 0
        ]
        combined: Settings = {}
        for change in improvements:
            if change.keys().isdisjoint(combined):
                combined |= change
        final_changes = [*improvements[:_FINALIST_COUNT], combined]
        finalists = [current, *(current.replace(**change) for change in final_changes)]
        self._evaluate(finalists, self.budget.fold_count)
        # The one-standard-error rule (Breiman et al., 1984): among the candidates that close to
        # the best, take the one that the algorithm prefers.
        best = max(finalists, key=self.get_score)
        tied = (spec for spec in finalists if self._compute_z_score(best, spec) < 1)
        return max(tied, key=lambda spec: (spec.algorithm.tuning_preference, self.get_score(spec)))

    def run(self) -> tuple[ModelSpec, ModelSpec]:
        """Return the winner and the baseline, which is the best of `initial_specs`."""
        self._evaluate(self.initial_specs, self.budget.fold_count)
        baseline = max(self.initial_specs, key=self.get_score)
        best = baseline
        for current in sorted(self.initial_specs, key=lambda spec: -self.get_score(spec)):
            for _ in range(self.budget.round_count):
                if self._compute_z_score(best, current) > _EARLY_STOPPING_Z_SCORE:
                    break
                previous = current
                current = self._run_round(previous)
                best = max(best, current, key=self.get_score)
                if current == previous:
                    break
        is_significant = self._compute_z_score(best, baseline) > _MIN_IMPROVEMENT_Z_SCORE
        winner = best if is_significant else baseline
        return winner, baseline

    @property
    def evaluated_specs(self) -> list[ModelSpec]:
        """All candidates that were evaluated on at least one fold."""
        return list(self._specs.values())

    @property
    def finalists(self) -> list[ModelSpec]:
        """The candidates that were evaluated on all folds, best first."""
        specs = (
            self._specs[key]
            for key, fold_scores in self._row_scores.items()
            if len(fold_scores) == self.budget.fold_count
        )
        return sorted(specs, key=lambda spec: -self.get_score(spec))
