"""--tune: choose settings by cross-validation on a sample, and calibrate the winner."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from nbdask.classifiers.base import CorpusStatistics, ModelSpec, Settings
from nbdask.config.model_settings import build_initial_specs, get_explicit_options
from nbdask.config.options import SETTINGS, Options
from nbdask.errors import OptionError
from nbdask.evaluation.calibration import fit_calibration
from nbdask.evaluation.precision_threshold import choose_min_probability
from nbdask.results import Json, Threshold
from nbdask.runtime.dataset import Dataset
from nbdask.spec import Calibration
from nbdask.tuning.evaluator import SampleEvaluator
from nbdask.tuning.sampling import FOLD_COUNT
from nbdask.tuning.search import HillClimbingSearch, SearchBudget

_LEADERBOARD_SIZE = 10


@dataclass(frozen=True)
class TuningResult:
    """The chosen settings and their calibration."""

    spec: ModelSpec
    calibration: Calibration
    #: The `tuning` key of the summary; None without --tune.
    record: Json | None
    #: The `threshold` key of the summary; None without --min-precision.
    threshold: Threshold | None


def _propose_changes(
    fixed_names: Collection[str], statistics: CorpusStatistics, objective: str, spec: ModelSpec
) -> list[Settings]:
    """Return the distinct valid changes to `spec` that leave the settings `fixed_names` alone."""
    read_spec = spec.reading
    candidates = spec.algorithm.propose_candidates(spec, statistics)
    if read_spec.word_ids or not read_spec.text or "token_pattern" in fixed_names:
        fixed_names = {*fixed_names, "ngrams", "symbols", "token_pattern"}
    if not read_spec.token_pattern:
        candidates.append({"symbols": not read_spec.symbols})
    if statistics.is_unspaced and {"ngrams", "token_pattern"}.isdisjoint(fixed_names):
        # Every character is a token.
        candidates.append({"token_pattern": r"\S", "ngrams": 2, "subwords": False})
    if objective == "macro-f1" and not read_spec.multilabel:
        candidates.append({"priors": "uniform"})
    change_by_result: dict[str, Settings] = {}
    for candidate in candidates:
        change = {name: value for name, value in candidate.items() if name not in fixed_names}
        with suppress(OptionError):
            changed_spec = spec.replace(**change)
            changed_spec.algorithm.validate(changed_spec)
            change_by_result.setdefault(repr(changed_spec), change)
    change_by_result.pop(repr(spec), None)
    return list(change_by_result.values())


def _find_varied_settings(specs: Sequence[ModelSpec]) -> list[str]:
    """Return the names of the settings that differ among `specs`, with "classifier" first."""
    values: dict[str, set[str]] = defaultdict(set, classifier=set())
    for spec in specs:
        for name, value in spec.settings.items():
            values[name].add(repr(value))
    return [name for name in values if len(values[name]) > 1]


def _summarize_search(
    search: HillClimbingSearch,
    winner: ModelSpec,
    baseline: ModelSpec,
    objective: str,
    row_count: int,
) -> Json:
    """Build `TuningResult.record`. `row_count` is the size of the sample."""
    varied_names = _find_varied_settings(search.evaluated_specs)

    def get_varied_settings(spec: ModelSpec) -> Settings:
        settings = spec.settings
        return {name: settings[name] for name in varied_names if settings.get(name) is not None}

    def describe_candidate(spec: ModelSpec) -> Json:
        return get_varied_settings(spec) | {"score": search.get_score(spec)}

    leaderboard = [
        describe_candidate(spec)
        for rank, spec in enumerate(search.finalists)
        if rank < _LEADERBOARD_SIZE or spec == winner or spec in search.initial_specs
    ]
    is_micro_f1 = objective == "accuracy" and winner.reading.multilabel
    record = {
        "chosen": get_varied_settings(winner),
        "metric": "micro_f1" if is_micro_f1 else objective.replace("-", "_"),
        "score": search.get_score(winner),
        "baseline": describe_candidate(baseline),
        "documents": row_count,
        "candidates": len(search.evaluated_specs),
        "leaderboard": leaderboard,
    }
    if not winner.supports_update:
        record["note"] = (
            "This model cannot be updated or merged. For one that can, tune with --weighting "
            "counts or --weighting binary."
        )
    return record


def _create_search(
    options: Options, evaluator: SampleEvaluator, spec: ModelSpec
) -> HillClimbingSearch:
    """Create a search in which the options that the user gave stay fixed."""
    sample = evaluator.row_sample
    budget = SearchBudget.for_sample(sample.row_count, sample.nonzero_count, len(sample.classes))
    fixed_names = get_explicit_options(options, SETTINGS)
    propose = partial(_propose_changes, fixed_names, sample.corpus_statistics, options.objective)
    initial_specs = build_initial_specs(options, spec)
    return HillClimbingSearch(evaluator.evaluate_candidates, budget, propose, initial_specs)


def tune_model(options: Options, dataset: Dataset, spec: ModelSpec) -> TuningResult:
    """Choose the settings and calibrate them. With --min-precision alone, only calibrate `spec`."""
    evaluator = SampleEvaluator.from_dataset(options, dataset, spec)
    sample = evaluator.row_sample
    record = None
    evaluated_fold_count = 0
    if options.tune:
        search = _create_search(options, evaluator, spec)
        spec, baseline = search.run()
        evaluated_fold_count = search.budget.fold_count
        record = _summarize_search(search, spec, baseline, options.objective, sample.row_count)
    fold_count = FOLD_COUNT if options.min_precision else evaluated_fold_count
    validation = evaluator.get_validation_scores(spec, evaluated_fold_count, fold_count)
    labels = evaluator.classes if spec.reading.multilabel else None
    all_rows_have_labels = not sample.totals["without_label"]
    calibration = fit_calibration(validation, labels, options.objective, all_rows_have_labels)
    threshold = None
    if options.min_precision:
        threshold = choose_min_probability(
            validation, calibration, bool(labels), options.min_precision
        )
        calibration = calibration.replace(min_probability=threshold["min_probability"])
    return TuningResult(spec, calibration, record, threshold)
