"""Renaming a field in the code must not change what is stored."""

import json
from dataclasses import fields
from pathlib import Path

import pytest

from nbdask.model.manifest import Manifest
from nbdask.results import ModelSummary, PredictionSummary
from nbdask.stored_keys import StoredRecord
from tests.support.running import run_and_parse_json

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures"
PINNED_MODELS = FIXTURE_DIRECTORY / "models/format-2"


def read_manifest_json(model_directory):
    return json.loads((model_directory / "model.json").read_text())


def test_every_field_of_a_stored_record_has_an_explicit_key():
    record_types = StoredRecord.__subclasses__()
    assert Manifest in record_types
    for record_type in record_types:
        assert [name for name, field in record_type.model_fields.items() if not field.alias] == []


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        (
            "columns",
            ("table.csv", "--text", "text", "--categorical", "colour", "--numeric", "grams"),
        ),
        ("linear-text", ("table.csv", "--classifier", "linear")),
        ("knn-triples", ("words.imat", "--labels", "classes.imat", "--classifier", "knn")),
    ],
)
def test_format_3_has_the_keys_of_format_2_and_only_its_own_additions(
    cli, monkeypatch, name, arguments
):
    monkeypatch.chdir(PINNED_MODELS)
    cli.fit(*arguments)
    actual = read_manifest_json(cli.model)
    pinned = read_manifest_json(PINNED_MODELS / name / "model")
    assert actual.keys() == pinned.keys() | {"checksum"}
    added_settings = {"legacy_spellings", "single_label_lists"}
    assert actual["options"].keys() == pinned["options"].keys() | added_settings
    assert actual["layout"] == pinned["layout"]
    for key in ("calibration", "run"):
        assert actual[key].keys() == pinned[key].keys()
    for key in ("counted", "batches"):
        assert actual[key][0].keys() == pinned[key][0].keys()


def test_every_result_key_that_0_2_0_stored_is_still_a_result_key():
    model_keys = {
        key
        for directory in PINNED_MODELS.glob("*/model")
        for key in read_manifest_json(directory)["run"]["summary"]
    }
    assert model_keys <= {field.name for field in fields(ModelSummary)}
    record = run_and_parse_json("inspect", FIXTURE_DIRECTORY / "outputs-0.2.0/filtered")["run"]
    assert record["summary"].keys() <= {field.name for field in fields(PredictionSummary)}
