"""The commands as functions. Keywords are the flags' names, with underscores.

Data is a path, glob or URL, or a list of them; a pandas or Dask DataFrame or an Arrow table; or a
list, Series or Dask bag of texts, (label, text) pairs or dicts. For data in memory, `labels` may
hold a label for each row.
"""

import tempfile
import weakref
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Unpack

from nbdask.api.arguments import parse_arguments
from nbdask.api.classifier import ModelReference, get_model_url, to_model_list
from nbdask.api.keywords import Keywords
from nbdask.api.results import Result
from nbdask.commands import evaluate as evaluate_command
from nbdask.commands import filter as filter_command
from nbdask.commands import fit as fit_command
from nbdask.commands import inspect as inspect_command
from nbdask.commands import merge as merge_command
from nbdask.commands import predict as predict_command
from nbdask.commands import run as run_command
from nbdask.commands import sweep as sweep_command
from nbdask.commands import update as update_command
from nbdask.config.options import Options
from nbdask.errors import GateError, OptionError
from nbdask.filesystem.bulk import remove_tree
from nbdask.filesystem.files import try_cleanup
from nbdask.pipeline.context import InMemoryWriters
from nbdask.results import Summary
from nbdask.runtime.workspace import create_scratch_directory


class _TemporaryDirectory:
    """A directory that is removed with this object. Under `scratch`, workers can access it."""

    def __init__(self, scratch: str | None) -> None:
        self.url = create_scratch_directory(scratch or tempfile.gettempdir(), shared=bool(scratch))
        weakref.finalize(self, try_cleanup, partial(remove_tree, self.url))


def _run_job(
    command: str,
    job: Callable[[Options, InMemoryWriters], Summary],
    keywords: Any,
    output_option: str | None = None,
    **inputs: Any,
) -> Result:
    """Parse the arguments of `command`, and run `job`.

    The option named `output_option` defaults to a directory that lasts as long as the result.
    """
    options, in_memory = parse_arguments(command, keywords, **inputs)
    temporary_directory = None
    if output_option and not getattr(options, output_option):
        temporary_directory = _TemporaryDirectory(options.scratch)
        options = options.replace(**{output_option: f"{temporary_directory.url}/{output_option}"})
    try:
        summary = job(options, in_memory.get_writers())
    except GateError as error:
        error.result = Result(error.result)
        raise
    # `update` saves into its model's directory, which may be a temporary one of that argument.
    keep_alive = temporary_directory, keywords.get("model")
    return Result(summary, keep_alive, in_memory.get_indexes(), options.seed)


def _rename_test_labels(keywords: Any) -> dict[str, Any]:
    """Return `keywords` with `labels` renamed to `test_labels`."""
    if keywords.get("labels") is None:
        return keywords
    if keywords.get("test_labels") is not None:
        raise OptionError("Give labels or test_labels, not both.")
    return keywords | {"labels": None, "test_labels": keywords["labels"]}


def fit(train: Any = None, **options: Unpack[Keywords]) -> Result:
    """Fit a model, and save it.

    Parameters
    ----------
    train : a file, directory, glob or URL, a list of them, or data in memory.
    model : the directory to save it in. Without it, the model lasts as long as the result.
    labels : for data in memory, a label for each row; for triples or lines, their label files.
    classifier : "multinomial" by default. "linear" is the most accurate.

    Any flag of `nbdask fit` is a keyword. The result can be the `model` of other jobs.

    Examples
    --------
    >>> nbdask.fit(["red round", "yellow long"], labels=["apple", "banana"]).classes
    ['apple', 'banana']
    """
    return _run_job("fit", fit_command.fit, options, "model", train=train)


def predict(test: Any = None, **options: Unpack[Keywords]) -> Result:
    """Classify rows, and write the predictions as Parquet.

    Parameters
    ----------
    test : files or data in memory. If it has labels, the result has `metrics`.
    model : a model's directory, the result of `fit`, or a loaded model.
    out : the output directory for the predictions. Without it, they last as long as the result.
    top, keep, probabilities : extra columns for the predictions.

    Raises `GateError` if a gate such as `min_accuracy` fails.

    Examples
    --------
    >>> fruit = nbdask.fit(["red round", "yellow long"], labels=["apple", "banana"])
    >>> nbdask.predict(["so long", "round"], model=fruit).to_pandas().prediction.tolist()
    ['banana', 'apple']
    """
    return _run_job(
        "predict", predict_command.predict, _rename_test_labels(options), "out", test=test
    )


def run(train: Any = None, test: Any = None, **options: Unpack[Keywords]) -> Result:
    """Fit and predict. Nothing is published unless both succeed.

    Parameters
    ----------
    train : the labelled rows.
    test : the rows to predict. Without it, the fraction `holdout` of `train` is held out.
    config : a TOML file of options, which keywords override.
    model, out : output directories, if the model and the predictions are to be kept.

    Examples
    --------
    >>> nbdask.run([("apple", "red round"), ("banana", "yellow long")] * 10).accuracy
    1.0
    """
    return _run_job("run", run_command.run, options, train=train, test=test)


def evaluate(test: Any = None, **options: Unpack[Keywords]) -> Result:
    """Measure a saved model, compare several, or cross-validate.

    Parameters
    ----------
    test : labelled rows.
    model : a model, or a list of models to compare.
    folds : the number of folds to cross-validate on instead, with any options of `fit`.
    out : with `folds`, an output directory for each row's prediction and `label_probability`.

    Examples
    --------
    >>> rows = [("apple", "red round"), ("banana", "yellow long")] * 10
    >>> nbdask.evaluate(rows, folds=5).metrics["macro_f1"]
    1.0
    """
    models = to_model_list(options.get("model"))
    keywords: Any = options | {"model": models[0] if models else None}
    job = partial(evaluate_command.evaluate, others=[get_model_url(model) for model in models[1:]])
    return _run_job(
        "evaluate", job, keywords if test is None else _rename_test_labels(keywords), test=test
    )


def filter(test: Any = None, **options: Unpack[Keywords]) -> Result:
    """Copy the records of one class, in their own format. Data in memory gives Parquet.

    Parameters
    ----------
    test : the records.
    model : a model's directory, the result of `fit`, or a loaded model.
    class_ : the class to keep.
    share, min_probability : keep the most probable fraction, or all that reach a threshold.
    out, dropped : output directories for the kept records and for the others.

    Examples
    --------
    >>> fruit = nbdask.fit(["red round", "yellow long"], labels=["apple", "banana"])
    >>> nbdask.filter(["so long", "round", "red"], model=fruit, class_="apple").kept
    2
    """
    return _run_job(
        "filter", filter_command.filter_records, _rename_test_labels(options), "out", test=test
    )


def sweep(train: Any = None, test: Any = None, **options: Unpack[Keywords]) -> Result:
    """Compare selecting features by document frequency and by chi-squared.

    Parameters
    ----------
    train, test : labelled rows to fit on, and to measure on.
    min_df : the values to try. Each is compared with the chi-squared threshold that keeps as many
        features.

    Examples
    --------
    >>> rows = [("apple", "red round"), ("apple", "red"), ("banana", "yellow long")]
    >>> [step["features"] for step in nbdask.sweep(rows, rows, min_df=[1, 2]).sweep]
    [4, 1]
    """
    return _run_job("sweep", sweep_command.sweep, options, train=train, test=test)


def update(train: Any = None, **options: Unpack[Keywords]) -> Result:
    """Add rows to a model or remove files from it, with the same result as a new fit.

    Parameters
    ----------
    train : the new rows. Files that the model has counted are skipped.
    model : the model's directory. It must be kNN, or Naive Bayes without tf-idf.
    remove : files to remove.
    from_ : a model to start from and leave unchanged. The result then goes to `model`.
    min_accuracy : raise `GateError` unless the model has this accuracy on the new rows.

    Examples
    --------
    >>> fruit = nbdask.fit(["red round", "yellow long"], labels=["apple", "banana"])
    >>> nbdask.update([("cherry", "red small")], model=fruit).classes
    ['apple', 'banana', 'cherry']
    """
    return _run_job("update", update_command.update, options, train=train)


def merge(models: Iterable[ModelReference], **options: Unpack[Keywords]) -> Result:
    """Add models together, as if one had been fitted on all their data.

    Parameters
    ----------
    models : directories, results or loaded models. One model alone can be given another `alpha`
        or selection.
    model : the output directory for the merged model.

    Examples
    --------
    >>> fruit = nbdask.fit(["red round", "yellow long"], labels=["apple", "banana"])
    >>> more = nbdask.fit(["red small", "green"], labels=["cherry", "apple"])
    >>> nbdask.merge([fruit, more]).documents
    4
    """
    urls = [get_model_url(model) for model in to_model_list(models)]

    def merge_models(parsed_options: Options, _: InMemoryWriters) -> Summary:
        return merge_command.merge([*map(parsed_options.substitute_date, urls)], parsed_options)

    return _run_job("merge", merge_models, options, "model")


def inspect(folder: ModelReference, features: Iterable[str] = ()) -> Result:
    """Describe a model with its history, or the run that wrote a directory of predictions.

    Parameters
    ----------
    folder : the directory of a model or of predictions, a job's result, or a loaded model.
    features : words or `column=value` to show contingency tables for.

    Examples
    --------
    >>> fruit = nbdask.fit(["red round", "yellow long"], labels=["apple", "banana"])
    >>> nbdask.inspect(fruit.model).priors
    {'apple': 0.5, 'banana': 0.5}
    """
    output_url = folder.get("out") if isinstance(folder, Mapping) else None
    url = output_url or get_model_url(folder)
    names = [features] if isinstance(features, str) else list(features)
    return Result(inspect_command.inspect(url, names))
