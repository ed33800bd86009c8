"""The types and metadata with which `options.py` declares an option."""

from enum import Enum, auto
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from nbdask.config.validators import parse_comma_separated, parse_path, parse_tuple

Path = Annotated[str, BeforeValidator(parse_path), Field(min_length=1)]
Paths = Annotated[tuple[Path, ...], BeforeValidator(parse_tuple)]
ColumnNames = Annotated[tuple[str, ...], BeforeValidator(parse_comma_separated)]


class Trait(Enum):
    """A property of an option, listed in the `Annotated` metadata of its field."""

    #: Its value is a path: relative to the config file, and with {date} substituted.
    PATH = auto()
    #: It defines a model, so a job that uses a saved model cannot change it.
    FIXED = auto()
    #: A model stores it as a default, which a job on another input may override.
    ADJUSTABLE = auto()


def declare_option(metavar: str, description: str, **constraints: Any) -> Any:
    """Return a pydantic field with the texts for `--help`.

    `metavar` is empty for a boolean flag, or to list the choices of a `Literal`.
    """
    return Field(description=description, json_schema_extra={"metavar": metavar}, **constraints)


def find_options_with_trait(options_class: type[BaseModel], trait: Trait) -> tuple[str, ...]:
    """Return the names of the fields of `options_class` that have `trait`."""
    fields = options_class.model_fields
    return tuple(name for name, field in fields.items() if trait in field.metadata)
