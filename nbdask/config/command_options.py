"""Which options each command takes, on the command line and from Python alike."""

from collections.abc import Collection

from pydantic import BaseModel

from nbdask.config import options as groups

_INPUT_GROUPS = (groups.TableOptions, groups.FileOptions, groups.TriplesOptions)
_FIT_GROUPS = (
    *_INPUT_GROUPS,
    groups.EvidenceOptions,
    groups.LabelOptions,
    groups.CaseOptions,
    groups.FeatureOptions,
    groups.SelectionOptions,
    groups.ClassifierOptions,
    groups.VoteOptions,
    groups.TuneOptions,
)
_PREDICT_GROUPS = (
    groups.OutputOptions,
    groups.ThresholdOptions,
    groups.GateOptions,
    groups.ReportOptions,
)
#: `update` and `merge` take these groups, without the options in `_INCREMENTAL_EXCLUSIONS`.
_INCREMENTAL_GROUPS = (groups.CaseOptions, groups.SelectionOptions, groups.ClassifierOptions)
_INCREMENTAL_EXCLUSIONS = (
    *("train", "test", "out", "test_labels", "vocabulary"),
    *("classifier", "metric", "cost", "subwords", "bayes_prior"),
)


def _select_options(*included: type[BaseModel], exclude: Collection[str]) -> dict[str, list[str]]:
    """Return the option names of the groups `included`, and of the common groups, by title."""
    if unknown_names := set(exclude) - groups.Options.model_fields.keys():
        raise ValueError(f"exclude must contain option names; got {sorted(unknown_names)}.")
    all_groups: list[type[BaseModel]] = [groups.PathOptions, *included, groups.RunningOptions]
    return {
        group.__doc__ or "": [name for name in group.model_fields if name not in exclude]
        for group in all_groups
    }


#: For each command, its option names by group title. Positional arguments are not listed.
OPTIONS_BY_COMMAND = {
    "run": _select_options(
        *_FIT_GROUPS, *_PREDICT_GROUPS, groups.SplitOptions, exclude=("folds", "steps")
    ),
    "demo": _select_options(
        groups.ReportOptions, exclude=("train", "test", "model", "out", "scratch", "date")
    ),
    "fit": _select_options(
        *_FIT_GROUPS,
        groups.ReportOptions,
        groups.SplitOptions,
        exclude=("train", "test", "out", "test_labels", "folds", "steps", "holdout"),
    ),
    "predict": _select_options(
        *_INPUT_GROUPS,
        groups.UnlabelledOptions,
        groups.CaseOptions,
        groups.VoteOptions,
        *_PREDICT_GROUPS,
        exclude=("train", "test", "vocabulary"),
    ),
    "filter": _select_options(
        groups.FilterOptions,
        groups.ThresholdOptions,
        *_INPUT_GROUPS,
        groups.UnlabelledOptions,
        groups.CaseOptions,
        groups.VoteOptions,
        groups.GateOptions,
        groups.ReportOptions,
        exclude=("train", "test", "vocabulary"),
    ),
    "evaluate": _select_options(
        *_FIT_GROUPS,
        *_PREDICT_GROUPS,
        groups.SplitOptions,
        exclude=(
            "train",
            "test",
            "test_labels",
            "holdout",
            "steps",
            "force",
            "top",
            "probabilities",
        ),
    ),
    "sweep": _select_options(
        *_FIT_GROUPS,
        groups.ReportOptions,
        exclude=(
            "train",
            "model",
            "out",
            "force",
            "tune",
            "objective",
            "min_precision",
            *groups.SelectionOptions.model_fields,
        ),
    ),
    "update": _select_options(
        groups.HistoryOptions,
        groups.GateOptions,
        *_INPUT_GROUPS,
        *_INCREMENTAL_GROUPS,
        groups.ReportOptions,
        exclude=(*_INCREMENTAL_EXCLUSIONS, "max_shift", "max_unknown"),
    ),
    "merge": _select_options(*_INCREMENTAL_GROUPS, exclude=_INCREMENTAL_EXCLUSIONS),
    "read": _select_options(
        *_INPUT_GROUPS,
        groups.EvidenceOptions,
        groups.LabelOptions,
        groups.CaseOptions,
        groups.FeatureOptions,
        exclude=(
            "train",
            "test",
            "model",
            "out",
            "test_labels",
            "vocabulary",
            "weighting",
            "force",
        ),
    ),
}


def get_option_names(command: str) -> set[str]:
    """Return the names of the options that `command` takes."""
    return {name for names in OPTIONS_BY_COMMAND[command].values() for name in names}
