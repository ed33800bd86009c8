"""The commands. Their implementations are imported lazily, so that `--help` is fast."""

import io
import json
import signal
from collections.abc import Callable
from functools import partial
from typing import Any

import click

from nbdask.cli.flags import SINGLE_VALUE_SETTINGS, Command, JobCommand
from nbdask.cli.startup import configure_process, exit_process
from nbdask.cli.streams import print_error, run_with_buffered_stdout
from nbdask.config.options import Options
from nbdask.config.parsing import parse_command_options
from nbdask.errors import NbdaskError
from nbdask.report.terminal import render_sections
from nbdask.version import VERSION
lazy from nbdask.cli.warm_up import precompile_kernels
lazy from nbdask.commands.demo import write_sample
lazy from nbdask.commands.evaluate import evaluate
lazy from nbdask.commands.explain import explain
lazy from nbdask.commands.filter import filter_records
lazy from nbdask.commands.fit import fit
lazy from nbdask.commands.inspect import inspect
lazy from nbdask.commands.merge import merge
lazy from nbdask.commands.predict import predict
lazy from nbdask.commands.run import run
lazy from nbdask.commands.sweep import sweep
lazy from nbdask.commands.update import update
lazy from nbdask.filesystem.paths import check_not_standard_stream
lazy from nbdask.report.sections import build_sections
lazy from nbdask.results import Summary

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
config_option = click.option(
    "--config", metavar="FILE", help="Take options from a TOML file.", **SINGLE_VALUE_SETTINGS
)
inputs_argument = click.argument("inputs", nargs=-1, metavar="INPUT...")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(VERSION, prog_name="nbdask")
def commands() -> None:
    """Text classification as a batch job on Dask: a linear model, Naive Bayes and kNN.

    Start with `nbdask demo`. An INPUT is a file, a directory, a glob or an fsspec URL.

    \b
    Exit codes:
       0  done, or already done   3  invalid or missing input   75  worth a retry
       2  invalid options         4  a quality gate failed
    """


def register_job(function: Callable[..., None]) -> Any:
    """Register the function `NAME_command` as the command NAME, with its flags and --json."""
    name = function.__name__.removesuffix("_command")
    return commands.command(name, JobCommand)(json_option(function))


def _parse_flags(config_path: str | None, flags: dict[str, Any], **overrides: Any) -> Options:
    """Return the current command's options. Click passes an absent repeatable flag as ()."""
    values = {name: value for name, value in (flags | overrides).items() if value != ()}
    command = click.get_current_context().command.name or ""
    return parse_command_options(command, config_path, values)


def _print_summary(summary: Summary, as_json: bool) -> None:
    click.echo(
        json.dumps(summary.as_json()) if as_json else render_sections(build_sections(summary))
    )


@register_job
@click.argument("config", metavar="CONFIG.toml")
def run_command(config: str, as_json: bool, **flags: Any) -> None:
    """Fit on `train`, and predict `test` into `out`.

    The config holds the names of these flags as keys, as in min-df = 2, and its paths are
    relative to it. A flag overrides its key. Without `test`, a seeded random fraction is held out.
    """
    options = _parse_flags(config, flags)
    _print_summary(run(options), as_json)


@register_job
@click.argument("directory", metavar="[DIR]", default="demo")
def demo_command(directory: str, as_json: bool, **flags: Any) -> None:
    """Write a sample and its config to DIR, and run it.

    The sample is 300 short messages to a shop, model-written and model-labelled. The first demo
    also compiles what the other commands need.
    """
    check_not_standard_stream("DIR", directory)
    options = _parse_flags(str(write_sample(directory)), flags)
    if click.get_current_context().obj:
        precompile_kernels()
    _print_summary(run(options), as_json)


@register_job
@inputs_argument
@config_option
def fit_command(inputs: tuple[str, ...], config: str | None, as_json: bool, **flags: Any) -> None:
    """Fit a model, and save it.

    \b
    nbdask fit train.tsv --model model --min-df 2
    nbdask fit words.imat.txt --labels cats.imat.txt --category 6 --model model
    """
    options = _parse_flags(config, flags, train=inputs)
    _print_summary(fit(options), as_json)


@register_job
@inputs_argument
@config_option
def predict_command(
    inputs: tuple[str, ...], config: str | None, as_json: bool, **flags: Any
) -> None:
    """Write predictions to Parquet, and print metrics if there are labels.

    The model stores its columns, its category and its tokeniser.

    \b
    nbdask predict new.tsv --model model --out predictions
    """
    labels = flags.pop("labels") + flags["test_labels"]
    options = _parse_flags(config, flags, test=inputs, test_labels=labels)
    _print_summary(predict(options), as_json)


@register_job
@inputs_argument
@config_option
def filter_command(
    inputs: tuple[str, ...], config: str | None, as_json: bool, **flags: Any
) -> None:
    """Copy the records of a class, in their own format.

    \b
    nbdask filter crawl/ --model model --class good --out kept --dropped rest
    nbdask filter crawl/ --model model --class good --share 0.1 --out best
    """
    labels = flags.pop("labels") + flags["test_labels"]
    options = _parse_flags(config, flags, test=inputs, test_labels=labels)
    _print_summary(filter_records(options), as_json)


@register_job
@inputs_argument
@config_option
def evaluate_command(
    inputs: tuple[str, ...], config: str | None, as_json: bool, **flags: Any
) -> None:
    """Print the metrics of a saved model, or cross-validate.

    \b
    nbdask evaluate test.tsv --model model
    nbdask evaluate test.tsv --model old --model new
    nbdask evaluate train.tsv --folds 5 --classifier linear --out checked
    """
    model, *other_models = flags.pop("model") or [None]
    labels = flags["labels"] if inputs else ()
    options = _parse_flags(config, flags, model=model, test=inputs, test_labels=labels)
    _print_summary(evaluate(options, others=other_models), as_json)


@register_job
@inputs_argument
@config_option
@click.option("--min-df", multiple=True, metavar="N,N", help="The values to try. [1,2,5,10,20]")
def sweep_command(inputs: tuple[str, ...], config: str | None, as_json: bool, **flags: Any) -> None:
    """Compare selection by document frequency and by chi-squared.

    \b
    nbdask sweep train.tsv --test test.tsv --min-df 1,3,10
    """
    options = _parse_flags(config, flags, train=inputs)
    _print_summary(sweep(options), as_json)


@register_job
@inputs_argument
@config_option
def update_command(
    inputs: tuple[str, ...], config: str | None, as_json: bool, **flags: Any
) -> None:
    """Add new data to a model, as if it had been fitted on all.

    Files that the model has counted are skipped, so the same directory can be given every day.

    \b
    nbdask update labelled/ --model model --min-accuracy 0.8
    nbdask update --remove labelled/monday.tsv --model model
    nbdask update tuesday.tsv --from models/monday --model models/tuesday
    """
    options = _parse_flags(config, flags, train=inputs)
    _print_summary(update(options), as_json)


@register_job
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
def merge_command(models: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Add models together, as if one had been fitted on all their data.

    With one MODEL, this gives it another selection or alpha without reading its data again.
    """
    options = _parse_flags(None, flags)
    _print_summary(merge([options.substitute_date(model) for model in models], options), as_json)


@commands.command("explain", Command)
@click.option(
    "--model", required=True, metavar="DIR", help="The model directory.", **SINGLE_VALUE_SETTINGS
)
@click.argument("text", nargs=-1, required=True, metavar="TEXT...")
@json_option
def explain_command(model: str, text: tuple[str, ...], as_json: bool) -> None:
    """Classify typed input, and show the evidence.

    \b
    nbdask explain --model model "send money now"
    nbdask explain --model model sex=female "age group=teen"
    """
    check_not_standard_stream("--model", model)
    _print_summary(explain(model, text), as_json)


@commands.command("inspect", Command)
@click.argument("directory", metavar="DIR")
@click.option("--feature", multiple=True, metavar="NAME", help="Show its contingency table.")
@json_option
def inspect_command(directory: str, feature: tuple[str, ...], as_json: bool) -> None:
    """Describe a model, or the run that wrote a directory of predictions."""
    _print_summary(inspect(directory, feature), as_json)


def _run_command(arguments: list[str] | None, is_entry_point: bool) -> int:
    """Run one command, print any expected error to stderr, and return the exit code."""
    try:
        return commands.main(arguments, "nbdask", standalone_mode=False, obj=is_entry_point) or 0
    except click.ClickException as error:
        usage = io.StringIO()
        error.show(usage)
        print_error(*usage.getvalue().rstrip("\n").split("\n"))
        return error.exit_code
    except NbdaskError as error:
        print_error(f"Error: {error}")
        return error.exit_code
    except click.Abort:
        return 128 + signal.SIGINT


def invoke(arguments: list[str] | None = None, is_entry_point: bool = False) -> int:
    """Run one command, and return its exit code.

    `is_entry_point` allows process-wide optimisations, as the process runs nothing else.
    """
    return run_with_buffered_stdout(partial(_run_command, arguments, is_entry_point))


def main() -> None:
    """Run the command in `sys.argv`, and exit. This is the entry point of `nbdask`."""
    configure_process()
    exit_process(invoke(is_entry_point=True))
