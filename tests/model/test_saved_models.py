"""Saved models open in every later release, and damaged ones are refused."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from xxhash import xxh3_64_hexdigest

from tests.support.running import assert_exit_code, read_stored_counts, run_and_parse_json
from tests.support.sample_tables import CLEAN
from tests.support.saved_models import SAVED, edit_manifest


def is_close(actual, expected):
    """Return whether two JSON values are equal, with a tolerance of 1e-9 for floats."""
    if isinstance(expected, dict):
        return actual.keys() == expected.keys() and all(
            is_close(actual[key], expected[key]) for key in expected
        )
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(is_close, actual, expected, strict=True))
    return actual == (
        pytest.approx(expected, abs=1e-9) if isinstance(expected, float) else expected
    )


@pytest.mark.parametrize(
    "fixture_directory", SAVED, ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_every_pinned_model_gives_its_pinned_predictions(cli, fixture_directory):
    shutil.copytree(fixture_directory / "model", cli.model)
    input_name = (fixture_directory / "input.txt").read_text().strip()
    actual = cli.predict(fixture_directory.parent / input_name)
    assert is_close(actual, json.loads((fixture_directory / "predictions.json").read_text()))
    assert run_and_parse_json("inspect", cli.model)["documents"] == 12
    if fixture_directory.name in ("multinomial", "knn"):
        update_command = ("update", "--model", cli.model)
        training_path = fixture_directory.parent / "table.csv"
        assert run_and_parse_json(*update_command, training_path)["skipped"]
        assert run_and_parse_json(*update_command, cli.write("more.tsv", CLEAN))["documents"] == 52


@pytest.mark.parametrize("name", ["updated", "removal", "knn-removal", "merged"])
def test_files_that_format_2_counted_are_known_and_removable(cli, name):
    directory = SAVED[-1].parent
    shutil.copytree(directory / name / "model", cli.model)
    paths = (directory / "first.csv", directory / "second.csv")
    assert run_and_parse_json("update", *paths, "--model", cli.model)["already_counted"] == 2
    run_and_parse_json("update", "--remove", paths[1], "--model", cli.model)
    assert run_and_parse_json("inspect", cli.model)["format"] == 3
    assert read_stored_counts(cli.model) == cli.counts(paths[0])


@pytest.mark.parametrize("name", ["predictions", "filtered"])
def test_outputs_of_0_2_0_can_be_inspected_and_replaced(cli, name):
    shutil.copytree(
        Path(__file__).parents[1] / "fixtures/outputs-0.2.0", cli.folder, dirs_exist_ok=True
    )
    output_directory = cli.folder / name
    assert run_and_parse_json("inspect", output_directory)["documents"] == 12
    cli.fit(path := cli.write("t.tsv", "a\tlate parcel\nb\twrong fee\n"))
    command = ("predict",) if name == "predictions" else ("filter", "--class", "a")
    run_and_parse_json(*command, path, "--model", cli.model, "--out", output_directory)
    assert run_and_parse_json("inspect", output_directory)["documents"] == 2


def test_all_pinned_models_are_discovered():
    assert len(SAVED) == 36


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"alpha": 1.0', '"alpha": 2.0'),
        ('"min_probability": null', '"min_probability": 0.0'),
        ('"format": 3', '"format": 2'),
        ('"checksum"', '"other"'),
    ],
)
def test_an_altered_manifest_is_refused_and_a_reformatted_one_is_not(cli, old, new):
    cli.fit(path := cli.write("t.tsv", CLEAN))
    expected = cli.predict(path)
    manifest = cli.model / "model.json"
    original = manifest.read_text()
    manifest.write_text(json.dumps(json.loads(original), indent=4))
    assert cli.predict(path) == expected
    manifest.write_text(original.replace(old, new))
    assert "was altered" in cli.predict_fails(3, path)


@pytest.mark.parametrize("command", ["fit", "merge"])
def test_a_damaged_model_is_rebuilt(cli, command):
    source = cli.write("t.tsv", CLEAN)
    if command == "merge":
        source = run_and_parse_json("fit", source, "--model", cli.folder / "source")["model"]
    arguments = (command, source, "--model", cli.model)
    run_and_parse_json(*arguments)
    assert run_and_parse_json(*arguments)["skipped"]
    features = cli.model / "features-00000.parquet"
    original = features.read_bytes()
    features.write_bytes(original[:-1] + b"x")
    assert not run_and_parse_json(*arguments)["skipped"]
    assert features.read_bytes() == original


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 4}, "newer nbdask"),
        ({"format": "one"}, "damaged"),
        ({"files": {"../features-00000.parquet": 14}}, "damaged"),
        (
            {"files": {"features-1.parquet": 14}, "checksums": {"features-1.parquet": "0"}},
            "missing",
        ),
        ({"classes": ["x", "y", "z"]}, "damaged"),
        ({"sizes": [1]}, "damaged"),
        ({"documents": 0}, "damaged"),
        ({"options": {"out": "elsewhere"}}, "damaged"),
        ({"options": {"alpha": -1}}, "damaged"),
        ({"options": {"classifier": "knn"}}, "damaged"),
    ],
)
def test_an_invalid_manifest_is_refused(cli, changes, message):
    cli.fit(path := cli.write("t.tsv", CLEAN))
    edit_manifest(cli, **changes)
    assert message in cli.predict_fails(3, path)


@pytest.mark.parametrize("name", ["model.json", "features-*", "references-*"])
def test_damaged_bytes_are_refused(cli, name):
    cli.fit(path := cli.write("t.tsv", CLEAN), "--classifier", "knn")
    expected = cli.predict(path)
    (file,) = cli.model.glob(name)
    original = file.read_bytes()
    command = ("predict", path, "--model", cli.model, "--out", cli.out, "--force")
    file.write_bytes(original[: len(original) // 2])
    assert "damaged" in assert_exit_code(3, *command)
    if name != "model.json":
        for offset in np.random.default_rng(0).integers(0, len(original), 40):
            corrupted = bytearray(original)
            corrupted[offset] ^= 1
            file.write_bytes(corrupted)
            assert "damaged" in assert_exit_code(3, *command)
    assert cli.rows() == expected


def test_an_index_out_of_range_never_reaches_a_kernel(cli):
    cli.fit(path := cli.write("t.tsv", CLEAN))
    file = cli.model / "features-00000.parquet"
    table = pq.read_table(file)
    invalid_indices = pa.array(
        [[10**6] * len(row) for row in table["class"].to_pylist()], table["class"].type
    )
    pq.write_table(table.set_column(1, "class", invalid_indices), file)
    edit_manifest(
        cli,
        checksums={
            path.name: xxh3_64_hexdigest(path.read_bytes()) for path in cli.model.glob("*.parquet")
        },
    )
    assert "out of range" in cli.predict_fails(3, path)


def test_a_run_is_not_skipped_if_its_files_are_damaged(cli):
    cli.fit(path := cli.write("t.tsv", CLEAN))
    predict = ("predict", path, "--model", cli.model, "--out", cli.out)
    run_and_parse_json(*predict)
    (cli.out / "part-00000.parquet").write_bytes(b"")
    assert "did not write 'part-00000.parquet'" in assert_exit_code(2, *predict)
    shutil.copy(cli.out / "part-00001.parquet", cli.out / "part-00000.parquet")
    assert not run_and_parse_json(*predict)["skipped"]
    (cli.model / "counts-00000.parquet").write_bytes(b"x")
    assert "damaged" in assert_exit_code(3, "update", path, "--model", cli.model)
