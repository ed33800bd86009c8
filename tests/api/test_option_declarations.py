"""The lists of option names and choices that cannot be derived agree with `Options`."""

import typing

import pytest

from nbdask.api.keywords import Keywords
from nbdask.classifiers.registry import ALGORITHMS
from nbdask.config.command_options import OPTIONS_BY_COMMAND, get_option_names
from nbdask.config.fields import Path
from nbdask.config.options import ADJUSTABLE, FIXED, PATH_OPTIONS, FileOptions, Options, VoteOptions
from nbdask.model.manifest import READING_OPTIONS
from nbdask.readers.registry import FORMATS

FIELD_TYPES = typing.get_type_hints(Options, include_extras=True)
KEYWORD_TYPES = typing.get_type_hints(Keywords)


def flatten_type(annotation):
    """Return `annotation` and all of its nested type arguments."""
    arguments = typing.get_args(annotation)
    return [annotation, *(item for argument in arguments for item in flatten_type(argument))]


def get_metavar_choices(name):
    return set(Options.model_fields[name].json_schema_extra["metavar"].split("|"))


def test_keywords_are_the_options():
    assert {*KEYWORD_TYPES, "train", "test", "steps"} == {*Options.model_fields, "config"}


def test_keywords_have_the_scalar_types_and_the_choices_of_their_options():
    for name in KEYWORD_TYPES.keys() & FIELD_TYPES.keys():
        annotation = Options.model_fields[name].annotation
        if typing.get_origin(annotation) is typing.Literal:
            assert KEYWORD_TYPES[name] == annotation, name
        for scalar_type in (bool, int, float):
            if annotation in (scalar_type, scalar_type | None):
                assert scalar_type in flatten_type(KEYWORD_TYPES[name]), name


@pytest.mark.parametrize(("name", "registry"), [("classifier", ALGORITHMS), ("format", FORMATS)])
def test_help_and_keywords_list_the_registered_choices(name, registry):
    assert get_metavar_choices(name) == set(typing.get_args(KEYWORD_TYPES[name])) == set(registry)


def test_some_command_takes_each_option():
    names = set().union(*map(get_option_names, OPTIONS_BY_COMMAND))
    # `sweep` takes `steps` under the name `min_df`.
    assert Options.model_fields.keys() - names == {"steps"}


def test_each_option_of_a_path_type_has_the_path_trait():
    path_validator = typing.get_args(Path)[1]
    names = {name for name, hint in FIELD_TYPES.items() if path_validator in flatten_type(hint)}
    assert names == set(PATH_OPTIONS)


def test_no_option_is_both_fixed_and_adjustable():
    assert set(FIXED).isdisjoint(ADJUSTABLE)


def test_the_manifest_records_each_option_that_describes_an_input():
    expected = {*FileOptions.model_fields, *ADJUSTABLE} - VoteOptions.model_fields.keys()
    assert set(READING_OPTIONS) == expected
