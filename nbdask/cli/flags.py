"""Click commands whose flags come from the declared options."""

import json
import typing
from collections.abc import Iterator
from typing import Any

import click

from nbdask.cli.startup import import_pyarrow_without_pandas
from nbdask.config.command_options import OPTIONS_BY_COMMAND
from nbdask.config.options import Options, format_option_key
from nbdask.errors import GateError


def _iterate_choices(annotation: Any) -> Iterator[str]:
    """Yield the values of each `Literal` in a type annotation."""
    if typing.get_origin(annotation) is typing.Literal:
        yield from typing.get_args(annotation)
    else:
        for argument in typing.get_args(annotation):
            yield from _iterate_choices(argument)


def _reject_repeated_flag(
    _: click.Context, option: click.Parameter, values: tuple[Any, ...]
) -> Any:
    """Return the flag's value. Raise if it has several, of which Click would keep the last."""
    if len(set(values)) > 1:
        raise click.UsageError(f"{option.opts[0]} is given twice, and takes one value.")
    return values[0] if values else None


#: The keyword arguments for a Click option that takes one value.
SINGLE_VALUE_SETTINGS: dict[str, Any] = {"multiple": True, "callback": _reject_repeated_flag}


def _create_click_option(name: str, repeatable: bool) -> click.Option:
    """Create the flag for the field `name`. Click collects values, and `Options` validates them."""
    field = Options.model_fields[name]
    key = format_option_key(name)
    if field.annotation in (bool, bool | None):
        negation = "" if name.startswith("no_") else f"/--no-{key}"
        return click.Option(
            [f"--{key}{negation}"], is_flag=True, help=field.description, **SINGLE_VALUE_SETTINGS
        )
    metavar = typing.cast(dict[str, str], field.json_schema_extra)["metavar"]
    repeatable = repeatable or isinstance(field.default, tuple | dict)
    default_text = "" if repeatable or field.default is None else f" [{field.default}]"
    return click.Option(
        [f"--{key}", name],
        multiple=True,
        callback=None if repeatable else _reject_repeated_flag,
        metavar=metavar or "|".join(_iterate_choices(field.annotation)),
        help=f"{field.description}{default_text}",
    )


class Command(click.Command):
    """A command that, with --json, prints its result even if a quality gate fails."""

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command. `ctx.obj` is true if the process runs nothing else."""
        if ctx.obj:
            import_pyarrow_without_pandas()
        try:
            return super().invoke(ctx)
        except GateError as error:
            if ctx.params["as_json"]:
                click.echo(json.dumps(error.result.as_json()))
            raise


class JobCommand(Command):
    """A command with the flags that `OPTIONS_BY_COMMAND` lists, which its help shows by group."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        decorator_options = [param for param in self.params if isinstance(param, click.Option)]
        self.sections = {
            title: [
                _create_click_option(name, repeatable=self.name == "evaluate" and name == "model")
                for name in names
            ]
            for title, names in OPTIONS_BY_COMMAND[self.name or ""].items()
        }
        self.params += [option for section in self.sections.values() for option in section]
        self.sections["Other"] = decorator_options

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write a help section for each group, without the --no- forms of boolean flags."""
        for title, options in self.sections.items():
            rows = [row for option in options if (row := option.get_help_record(ctx))]
            if rows:
                with formatter.section(title):
                    formatter.write_dl([(names.split(" / --no-")[0], text) for names, text in rows])
