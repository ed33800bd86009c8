"""Every option, declared once for its flag, its config key and its Python keyword.

The docstring of each group is the title of its section in `--help`.
"""

import datetime
import difflib
import keyword
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from nbdask.config.fields import (
    ColumnNames,
    Path,
    Paths,
    Trait,
    declare_option,
    find_options_with_trait,
)
from nbdask.config.validators import (
    parse_bins,
    parse_comma_separated,
    parse_encoding,
    parse_folds,
    parse_joint_groups,
    parse_priors,
    parse_quotes,
    parse_separator,
    parse_token_pattern,
    parse_triple_order,
    parse_tuple,
)
from nbdask.errors import OptionError


class _OptionGroup(BaseModel):
    """Base of the option groups."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)


class PathOptions(_OptionGroup):
    """Paths"""

    train: Annotated[Paths, declare_option("INPUT", "Training data."), Trait.PATH] = ()
    test: Annotated[Paths, declare_option("INPUT", "Data to predict."), Trait.PATH] = ()
    model: Annotated[Path | None, declare_option("DIR", "The model directory."), Trait.PATH] = None
    out: Annotated[
        Path | None, declare_option("DIR", "The output directory for the predictions."), Trait.PATH
    ] = None


class ReportOptions(_OptionGroup):
    """Report"""

    report: Annotated[
        Path | None, declare_option("FILE.html", "Write the results as an HTML page."), Trait.PATH
    ] = None


class FileOptions(_OptionGroup):
    """Files"""

    format: Annotated[
        str | None,
        declare_option(
            "delimited|tsv|csv|lines|fasttext|svmlight|folders|jsonl|parquet|triples",
            "The file format, if the extension does not determine it.",
        ),
    ] = None
    separator: Annotated[
        Annotated[str, AfterValidator(parse_separator)] | None,
        declare_option("CHAR", "The field separator, if not a tab, comma, semicolon or pipe."),
    ] = None
    quotes: Annotated[
        Annotated[str, AfterValidator(parse_quotes)] | None,
        declare_option("yes|no|CHAR", "Whether fields may be quoted, or by which character."),
    ] = None
    encoding: Annotated[
        str, AfterValidator(parse_encoding), declare_option("NAME", "Text encoding.")
    ] = "utf-8"
    sheet: Annotated[
        str | None, declare_option("NAME", "The sheet to read, if a workbook has data on several.")
    ] = None
    max_rejected: Annotated[
        int, declare_option("N", "Skip up to N invalid rows instead of failing.", ge=0)
    ] = 0


class TableOptions(_OptionGroup):
    """Tables"""

    label: Annotated[
        str,
        declare_option("COL", "The column of classes, or columns of 0 and 1 as in a,b,c."),
        Trait.ADJUSTABLE,
    ] = "label"
    text: Annotated[
        ColumnNames,
        declare_option("COLS", "Text columns; 'text' if no other feature column is given."),
        Trait.ADJUSTABLE,
    ] = ()
    id: Annotated[
        str | None,
        declare_option("COL", "The column of ids; 'id' if there is one."),
        Trait.ADJUSTABLE,
    ] = None
    names: Annotated[
        ColumnNames,
        declare_option("COLS", "All column names, for a file with no header."),
        Trait.ADJUSTABLE,
    ] = ()


class EvidenceOptions(_OptionGroup):
    """Columns of categories and numbers"""

    categorical: Annotated[
        ColumnNames, declare_option("COLS", "Columns of categories; * for all others."), Trait.FIXED
    ] = ()
    numeric: Annotated[
        ColumnNames,
        declare_option("COLS", "Columns of numbers, modelled as Gaussians."),
        Trait.FIXED,
    ] = ()
    joint: Annotated[
        tuple[tuple[str, ...], ...],
        BeforeValidator(parse_joint_groups),
        declare_option("COLS", "Columns to treat as one category. Repeat for more groups."),
        Trait.FIXED,
    ] = ()
    bins: Annotated[
        dict[str, str],
        BeforeValidator(parse_bins),
        declare_option("COL=EDGES", "Numbers as categories: Age=12,19 or x=width:1. Repeatable."),
        Trait.FIXED,
    ] = {}


class LabelOptions(_OptionGroup):
    """Labels"""

    label_separator: Annotated[
        str | None,
        declare_option("TEXT", "Splits a cell into several labels; '' keeps it whole."),
        Trait.FIXED,
    ] = None


class CaseOptions(_OptionGroup):
    """Case"""

    case_sensitive: Annotated[
        bool | None,
        declare_option(
            "",
            "Keep apart labels and categories that differ only in case; --no-case-sensitive "
            "merges them all. By default lower, UPPER and Capitalised forms merge.",
        ),
        Trait.FIXED,
    ] = None


class TriplesOptions(_OptionGroup):
    """Triples"""

    labels: Annotated[
        Paths, declare_option("FILE", "The labels, one line per document."), Trait.PATH
    ] = ()
    test_labels: Annotated[
        Paths, declare_option("FILE", "The labels of the test input."), Trait.PATH
    ] = ()
    category: Annotated[
        int | None,
        declare_option("N", "The column of a label matrix, from 0; else multi-label.", ge=0),
        Trait.FIXED,
    ] = None
    triples: Annotated[
        Annotated[str, BeforeValidator(parse_triple_order)] | None,
        declare_option(
            "ORDER", "The column order, as in word,doc,count, if it cannot be inferred."
        ),
        Trait.ADJUSTABLE,
    ] = None
    first_id: Annotated[
        int | None, declare_option("0|1", "The first document's id.", ge=0, le=1), Trait.ADJUSTABLE
    ] = None
    vocabulary: Annotated[
        Path | None,
        declare_option("FILE", "Names for word ids, one per line."),
        Trait.PATH,
        Trait.FIXED,
    ] = None


class FeatureOptions(_OptionGroup):
    """Features"""

    ngrams: Annotated[
        int, declare_option("N", "Also count n-grams of up to N words.", ge=1, le=10), Trait.FIXED
    ] = 1
    symbols: Annotated[
        bool, declare_option("", "One-letter words, punctuation and emoji are tokens."), Trait.FIXED
    ] = False
    token_pattern: Annotated[
        Annotated[str, AfterValidator(parse_token_pattern)] | None,
        declare_option(
            "REGEX", "Tokens are the matches of this pattern, or of its group (slower)."
        ),
        Trait.FIXED,
    ] = None
    stop_words: Annotated[
        Path | None,
        declare_option("FILE", "Words to ignore, one per line."),
        Trait.PATH,
        Trait.FIXED,
    ] = None
    weighting: Annotated[
        Literal["counts", "binary", "tfidf"],
        declare_option("", "The value of a word in a document."),
        Trait.FIXED,
    ] = "counts"


class SelectionOptions(_OptionGroup):
    """Selection"""

    min_df: Annotated[
        int, declare_option("N", "Keep features in at least N documents.", ge=1), Trait.FIXED
    ] = 1
    min_chi2: Annotated[
        float | None,
        declare_option("X", "Keep features whose chi-squared is above X.", ge=0),
        Trait.FIXED,
    ] = None
    max_features: Annotated[
        int | None,
        declare_option("N", "Keep the N best features by chi-squared.", ge=1),
        Trait.FIXED,
    ] = None


class ClassifierOptions(_OptionGroup):
    """Classifier"""

    classifier: Annotated[
        str,
        declare_option(
            "multinomial|complement|bernoulli|linear|knn",
            "A variant of Naive Bayes, the linear model (most accurate), or nearest neighbours.",
        ),
        Trait.FIXED,
    ] = "multinomial"
    alpha: Annotated[
        float, declare_option("X", "The additive smoothing constant.", ge=0), Trait.FIXED
    ] = 1.0
    priors: Annotated[
        Literal["data", "uniform"] | dict[str, float],
        BeforeValidator(parse_priors),
        declare_option("PRIORS", "data, uniform, or weights as in ham=0.9,spam=0.1."),
        Trait.FIXED,
    ] = "data"
    metric: Annotated[
        Literal["cosine", "euclidean"], declare_option("", "kNN's distance."), Trait.FIXED
    ] = "cosine"
    cost: Annotated[
        float,
        declare_option("X", "The linear model's inverse regularisation strength.", ge=1e-6, le=1e6),
        Trait.FIXED,
    ] = 1.0
    subwords: Annotated[
        bool | None,
        declare_option("", "The linear model also uses subwords; the default for short texts."),
        Trait.FIXED,
    ] = None
    bayes_prior: Annotated[
        bool,
        declare_option(
            "", "The linear model favours features that Naive Bayes finds informative. [on]"
        ),
        Trait.FIXED,
    ] = True


class TuneOptions(_OptionGroup):
    """Tuning"""

    tune: Annotated[
        bool, declare_option("", "Choose the options not given by cross-validation, and calibrate.")
    ] = False
    objective: Annotated[
        Literal["accuracy", "macro-f1", "average-precision"],
        declare_option(
            "", "The metric that --tune maximises; for multi-label, accuracy means micro-F1."
        ),
    ] = "accuracy"
    min_precision: Annotated[
        float | None,
        declare_option("P", "Learn the probability threshold that gives precision P.", gt=0, lt=1),
    ] = None


class VoteOptions(_OptionGroup):
    """Neighbours"""

    neighbors: Annotated[
        int,
        declare_option("K", "The number of neighbours that vote.", ge=1, le=10_000),
        Trait.ADJUSTABLE,
    ] = 3
    votes: Annotated[
        Literal["uniform", "similarity"],
        declare_option("", "The weight of a neighbour's vote."),
        Trait.ADJUSTABLE,
    ] = "uniform"


class OutputOptions(_OptionGroup):
    """Predictions"""

    keep: Annotated[
        ColumnNames, declare_option("COLS", "Columns to copy into the predictions; * for all.")
    ] = ()
    probabilities: Annotated[bool, declare_option("", "Add every class's probability.")] = False
    top: Annotated[
        int | None, declare_option("K", "List the K most probable classes.", ge=1, le=1000)
    ] = None


class UnlabelledOptions(_OptionGroup):
    """Labels of the input"""

    no_labels: Annotated[bool, declare_option("", "Ignore the input's label column.")] = False


class ThresholdOptions(_OptionGroup):
    """Threshold"""

    min_probability: Annotated[
        float | None,
        declare_option("X", "Accept predictions with a probability of at least X.", ge=0, le=1),
    ] = None


class FilterOptions(_OptionGroup):
    """Filtering"""

    class_: Annotated[
        str | None, BeforeValidator(str), declare_option("NAME", "The class to keep.")
    ] = None
    share: Annotated[
        float | None,
        declare_option("S", "Keep the most probable fraction S of the records.", ge=0, le=1),
    ] = None
    dropped: Annotated[
        Path | None,
        declare_option("DIR", "The output directory for the other records."),
        Trait.PATH,
    ] = None


class GateOptions(_OptionGroup):
    """Quality gates"""

    min_accuracy: Annotated[
        float | None, declare_option("X", "Publish nothing if accuracy is below X.", ge=0, le=1)
    ] = None
    min_macro_f1: Annotated[
        float | None, declare_option("X", "Publish nothing if macro F1 is below X.", ge=0, le=1)
    ] = None
    max_shift: Annotated[
        float | None,
        declare_option(
            "X", "Publish nothing if the class distribution shifts from training's by over X.", ge=0
        ),
    ] = None
    max_unknown: Annotated[
        float | None,
        declare_option(
            "X", "Publish nothing if over X of the tokens, or rows, are unknown.", ge=0, le=1
        ),
    ] = None


class HistoryOptions(_OptionGroup):
    """History"""

    remove: Annotated[
        Paths, declare_option("INPUT", "Remove these files from the model. Repeatable."), Trait.PATH
    ] = ()
    from_: Annotated[
        Path | None,
        declare_option("DIR", "Start from this model, and leave it unchanged."),
        Trait.PATH,
    ] = None


class SplitOptions(_OptionGroup):
    """Validation"""

    folds: Annotated[
        Annotated[int | Literal["files"], BeforeValidator(parse_folds)] | None,
        declare_option("K|files", "Cross-validate on K seeded folds, or on a fold for each file."),
    ] = None
    steps: Annotated[
        tuple[Annotated[int, Field(ge=1)], ...],
        BeforeValidator(parse_comma_separated),
        declare_option("N,N", "The values of min-df that a sweep tries. [1,2,5,10,20]"),
    ] = ()
    holdout: Annotated[
        float,
        declare_option(
            "SHARE", "The fraction held out if there is no test input.", ge=0.01, le=0.99
        ),
    ] = 0.25
    seed: Annotated[
        int, declare_option("N", "The random seed for folds and samples.", ge=0, lt=2**63)
    ] = 0


class RunningOptions(_OptionGroup):
    """Running"""

    scheduler: Annotated[
        str | None,
        declare_option(
            "WHERE", "threads (the default), processes, or a scheduler's address or file."
        ),
    ] = None
    workers: Annotated[
        int | None,
        declare_option("N", "Threads or processes to use, or workers to wait for.", ge=1),
    ] = None
    block_size: Annotated[
        ByteSize | None, declare_option("SIZE", "Input per task, as in 16MB.", ge=1, le=2**28)
    ] = None
    scratch: Annotated[
        Path | None,
        declare_option("DIR", "A temporary directory that all workers can access."),
        Trait.PATH,
    ] = None
    date: Annotated[
        datetime.date | None, declare_option("DATE", "Replaces {date} in any path.")
    ] = None
    force: Annotated[bool, declare_option("", "Redo work that is already done.")] = False


class Options(
    RunningOptions,
    ReportOptions,
    SplitOptions,
    HistoryOptions,
    GateOptions,
    FilterOptions,
    ThresholdOptions,
    UnlabelledOptions,
    OutputOptions,
    TuneOptions,
    VoteOptions,
    ClassifierOptions,
    SelectionOptions,
    FeatureOptions,
    TriplesOptions,
    CaseOptions,
    LabelOptions,
    EvidenceOptions,
    TableOptions,
    FileOptions,
    PathOptions,
):
    """The options of one job. `model_fields_set` has those that the user gave explicitly."""

    @model_validator(mode="after")
    def _check_column_roles(self) -> Self:
        """Raise if a column has two roles, or if chi-squared selection has no text column."""
        joint_columns = [name for group in self.joint for name in group]
        feature_columns = [*self.text, *self.categorical, *self.numeric, *joint_columns]
        feature_columns += [
            name for name in self.bins if name not in (*self.categorical, *joint_columns)
        ]
        if feature_columns and not self.text and (self.max_features or self.min_chi2 is not None):
            raise ValueError("chi-squared selects words, and no --text column is given")
        columns = [name.casefold() for name in (self.label, *feature_columns)]
        if duplicates := [name for name in columns if columns.count(name) > 1]:
            raise ValueError(f"the column {duplicates[0]!r} is given two roles")
        return self

    @classmethod
    def parse(cls, raw_values: Mapping[str, Any]) -> Options:
        """Validate flags, config keys or keywords, and substitute {date} in their paths."""
        values = {
            parse_option_key(key): value for key, value in raw_values.items() if value is not None
        }
        if unknown_names := values.keys() - cls.model_fields.keys():
            name = min(unknown_names)
            matches = difflib.get_close_matches(name, cls.model_fields, n=1, cutoff=0.4)
            hint = f" Did you mean {format_option_key(matches[0])!r}?" if matches else ""
            raise OptionError(f"Unknown option {format_option_key(name)!r}.{hint}")
        try:
            options = cls(**values)
        except ValidationError as error:
            raise OptionError(_format_validation_error(error.errors()[0])) from None
        path_names = values.keys() & PATH_OPTIONS
        return options.replace(
            **{name: options.substitute_date(getattr(options, name)) for name in path_names}
        )

    def substitute_date(self, path: Any) -> Any:
        """Replace {date} in a path, or in a tuple of paths, with the option `date`."""
        if isinstance(path, tuple):
            return tuple(map(self.substitute_date, path))
        if "{date}" in path and not self.date:
            raise OptionError(f"{path} contains {{date}}, so give --date, as in --date 2027-01-04.")
        return path.replace("{date}", str(self.date))

    @property
    def paths(self) -> list[str]:
        """The values of all path options."""
        return [path for name in PATH_OPTIONS for path in parse_tuple(getattr(self, name)) if path]

    def replace(self, **changes: Any) -> Options:
        """Return a copy with `changes`, which are not validated."""
        return self.model_copy(update=changes)

    def require(self, *names: str) -> None:
        """Raise OptionError unless each of the options `names` has a value."""
        for name in names:
            if not getattr(self, name):
                key = format_option_key(name)
                raise OptionError(f"Give --{key}, or set {key} in the config.")


PATH_OPTIONS = find_options_with_trait(Options, Trait.PATH)
FIXED = find_options_with_trait(Options, Trait.FIXED)
ADJUSTABLE = find_options_with_trait(Options, Trait.ADJUSTABLE)
#: The options that a model stores.
SETTINGS = {*FIXED, *ADJUSTABLE}


def format_option_key(name: str) -> str:
    """Convert a field name to its spelling in flags and config files: `min_df` to `min-df`."""
    return name.rstrip("_").replace("_", "-")


def parse_option_key(key: str) -> str:
    """Convert a flag or config key to its field name. A Python keyword gets an underscore."""
    return f"{key}_" if keyword.iskeyword(key) else key.replace("-", "_")


def _format_validation_error(details: Any) -> str:
    """Format one item of pydantic's `ValidationError.errors()` as a sentence."""
    message = details["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if not details["loc"]:
        return f"{message[0].upper()}{message[1:]}."
    return f"--{format_option_key(details['loc'][0])} cannot be {details['input']!r}: {message}."
