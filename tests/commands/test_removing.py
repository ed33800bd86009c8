"""Removing files from a model gives the same model as a fit without them."""

import gzip
import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbdask.readers.sources import Source
from tests.support import sample_svmlight, sample_triples
from tests.support.oracles import block_sizes, corpora, tsv
from tests.support.running import (
    ROOT,
    assert_exit_code,
    open_cli_runner,
    read_directory_tree,
    read_stored_counts,
    run_and_parse_json,
)
from tests.support.sample_frames import frame
from tests.support.sample_tables import CLEAN, ROWS
from tests.support.swapped_labels import SWAPPED

ROWS_OF_REMOVED_DAY = [("quokka", "zebra win"), ("HAM", "zebra"), ("", "unlabelled")]


def run_update(cli, *arguments):
    return run_and_parse_json("update", *arguments, "--model", cli.model, *cli.options)


def assert_update_refused(cli, *arguments):
    """Assert that the update exits 3 and leaves the model unchanged, and return its message."""
    before = read_directory_tree(cli.model)
    message = assert_exit_code(3, "update", *arguments, "--model", cli.model)
    assert read_directory_tree(cli.model) == before
    return message


@pytest.mark.parametrize(
    "options",
    [
        ("--max-features", 3),
        ("--label-separator", ","),
        ("--classifier", "knn", "--weighting", "tfidf"),
    ],
)
@given(st.lists(corpora(), min_size=3, max_size=3), st.integers(0, 2), block_sizes)
def test_a_sliding_window_equals_a_refit_and_keeps_no_trace(
    options, days, removed_index, block_size
):
    days = [
        [*rows, ("ham", f"day{index}")] + ROWS_OF_REMOVED_DAY * (index == removed_index)
        for index, rows in enumerate(days)
    ]
    with open_cli_runner("--block-size", block_size) as cli:
        paths = [cli.write(f"in/{index}.tsv", tsv(rows)) for index, rows in enumerate(days)]
        cli.fit(*paths[:2], *options)
        run_update(cli, paths[2])
        paths.append(cli.write("in/3.tsv", tsv(ROWS[:4])))
        summary = run_update(
            cli, cli.folder / "in", "--remove", removed_path := paths.pop(removed_index)
        )
        assert (summary["added"], summary["removed"]) == (4, len(days[removed_index]) - 1)
        assert run_update(cli, cli.folder / "in", "--remove", removed_path)["skipped"]
        for path in cli.model.iterdir():
            text = (
                path.read_text()
                if path.suffix == ".json"
                else repr(pq.read_table(path).to_pydict()) + repr(pq.read_metadata(path).metadata)
            )
            assert not any(word in text for word in ("zebra", "quokka", "HAM"))
        actual = read_stored_counts(cli.model), cli.predict(*paths)
        assert actual == (cli.counts(*paths, *options), cli.predict(*paths))


def test_removing_huge_values_leaves_no_rounding_error_in_a_sharded_model(cli, monkeypatch):
    monkeypatch.setattr("nbdask.runtime.sharding._SHARD_FEATURES", 5)
    frames = [frame(0), frame(1).assign(x=lambda table: table.x * 1e12), frame(2)]
    paths = [cli.write(f"{index}.csv", table.to_csv()) for index, table in enumerate(frames)]
    options = ("--numeric", "x,y", "--categorical", "colour", "--text", "text", "--block-size", 900)
    counts = cli.counts(*paths[::2], *options)
    margins = cli.predict(paths[0])["margin"]
    cli.fit(*paths, *options)
    run_update(cli, "--remove", paths[1])
    assert read_stored_counts(cli.model) == counts
    np.testing.assert_allclose(cli.predict(paths[0])["margin"], margins, atol=1e-9)


def test_real_weights_are_removed_unless_precision_would_be_lost(cli):
    paths = [
        cli.write(f"{index}.svm", sample_svmlight.dumped(sample_svmlight.MATRIX * scale))
        for index, scale in enumerate((1, 0.37, 1e10))
    ]
    expected = cli.counts(paths[0])[0]
    run_update(cli, paths[1])
    run_update(cli, "--remove", paths[1])
    actual = read_stored_counts(cli.model)[0]
    np.testing.assert_allclose([actual[key] for key in expected], [*expected.values()], 1e-9)
    run_update(cli, paths[2])
    assert "so large" in assert_update_refused(cli, "--remove", paths[2])


def test_a_file_is_read_with_the_options_that_counted_it(cli):
    counts = cli.counts(cli.write("t.tsv", CLEAN))
    latin1_path = cli.write("odd.txt", "body~kind\nthé vert~tea\nbad\n".encode("latin-1"))
    flags = ("--separator", "~", "--encoding", "latin-1", "--label", "kind", "--text", "body")
    run_update(cli, latin1_path, *flags, "--max-rejected", 1)
    run_update(cli, "--remove", latin1_path.rename(cli.folder / "moved.txt"))
    assert read_stored_counts(cli.model) == counts


def test_removal_restores_the_labels_of_triples_and_class_directories(cli):
    labels = ("--labels", cli.write("c.imat", sample_triples.LABELS))
    counts = cli.counts(cli.write("w.imat", sample_triples.FORMS["clean"]), *labels)
    run_update(cli, other_path := cli.write("x.imat", sample_triples.FORMS["shuffled"]), *labels)
    run_update(cli, "--remove", other_path)
    assert read_stored_counts(cli.model) == counts

    paths = [
        cli.write(f"all/{name}/{index}.txt", "same words") for index, name in enumerate("aabc")
    ]
    cli.fit(cli.folder / "all", "--format", "folders")
    run_update(cli, "--remove", paths[1], "--remove", cli.folder / "all/c")
    assert read_stored_counts(cli.model)[1] == {"a": 1, "b": 1}


def test_a_removed_file_is_skipped_unless_it_is_named_or_rewritten(cli):
    cli.write("in/1.tsv", CLEAN)
    path = cli.write("in/2.tsv", tsv(ROWS[:9]))
    directory = cli.folder / "in"
    cli.fit(directory)
    run_update(cli, "--remove", path)
    cli.write("in/3.tsv.gz", gzip.compress(path.read_bytes()))
    assert run_update(cli, directory)["documents"] == 40
    assert run_update(cli, path)["documents"] == 49
    cli.write("in/2.tsv", tsv(ROWS[:12]))
    assert "add its new rows first" in assert_update_refused(cli, "--remove", path)
    assert run_update(cli, path)["documents"] == 52
    assert run_update(cli, "--remove", path)["documents"] == 40
    cli.write("in/2.tsv", tsv(ROWS[:15]))
    assert run_update(cli, directory)["documents"] == 40
    cli.write("in/2.tsv", tsv(ROWS[1:6]))
    assert run_update(cli, directory)["documents"] == 45


def test_a_removed_document_that_is_named_is_added_again(cli):
    paths = [
        cli.write(f"in/{name}/{index}.txt", f"text{index}") for index, name in enumerate("aabb")
    ]
    cli.fit(cli.folder / "in", "--format", "folders")
    run_update(cli, "--remove", paths[0])
    assert run_update(cli, cli.folder / "in", "--format", "folders")["documents"] == 3
    assert run_update(cli, *paths, "--format", "folders")["documents"] == 4


def test_an_invalid_removal_is_refused(cli):
    cli.fit(path := cli.write("t.tsv", CLEAN))
    assert "never counted" in assert_update_refused(
        cli, "--remove", cli.write("u.tsv", tsv(ROWS[:9]))
    )
    assert "without a document" in assert_update_refused(cli, "--remove", path)
    assert run_update(cli, "--remove", cli.write("quiet.tsv", tsv([])))["skipped"]


@pytest.mark.parametrize(
    ("model_name", "is_removable"), [("multinomial", True), ("knn", False), ("columns", True)]
)
def test_a_format_1_file_is_removed_exactly_or_refused(cli, model_name, is_removable):
    fixture_directory = ROOT / "tests/fixtures/models/format-1"
    shutil.copytree(fixture_directory / model_name / "model", cli.model)
    lines = (fixture_directory / "table.csv").read_text().splitlines(True)
    run_update(cli, new_path := cli.write("more.csv", "".join(lines[:1] + lines[:3:-1])))
    if is_removable:
        run_update(cli, "--remove", fixture_directory / "table.csv")
        assert read_stored_counts(cli.model)[1] == cli.counts(new_path)[1]
    else:
        assert "0.1.0" in assert_update_refused(cli, "--remove", fixture_directory / "table.csv")


def test_removal_keeps_tuned_settings_and_the_threshold(cli):
    paths = cli.write("t.tsv", tsv(ROWS * 9)), cli.write("u.tsv", tsv(ROWS[:9]))
    cli.fit(*paths, "--tune", "--weighting", "counts", "--min-precision", 0.8)
    before = json.loads((cli.model / "model.json").read_text())
    assert (
        run_update(cli, "--remove", paths[1])["threshold"] == before["run"]["summary"]["threshold"]
    )
    after = json.loads((cli.model / "model.json").read_text())
    assert all(after[key] == before[key] for key in ("options", "calibration", "tuning"))


@pytest.mark.parametrize("classifier", ["multinomial", "knn"])
def test_a_history_of_models_on_a_cluster(cli, root, cluster, monkeypatch, classifier):
    monkeypatch.setattr("nbdask.incremental.references._JOINED_ROWS", 12)
    days = [cli.write(f"{day}.tsv", tsv(ROWS[day::3])) for day in range(3)]
    days[0].write_text(CLEAN)
    run_and_parse_json("fit", days[0], "--model", f"{root}/0", "--classifier", classifier)
    original_files = read_directory_tree(f"{root}/0")
    command = ("update", days[1], "--from", f"{root}/0", "--model", f"{root}/1")
    assert [run_and_parse_json(*command)["skipped"] for _ in range(2)] == [False, True]
    options = ("--from", f"{root}/1", "--model", f"{root}/2", "--scheduler", cluster.address)
    run_and_parse_json("update", days[2], "--remove", days[1], *options)
    assert read_directory_tree(f"{root}/0") == original_files
    assert "--force" in assert_exit_code(2, *command[:-1], f"{root}/2")

    summary = run_and_parse_json("inspect", f"{root}/2")
    assert summary["origins"] == [
        {"model": f"{root}/1", "id": run_and_parse_json("inspect", f"{root}/1")["id"]}
    ]
    assert [
        (batch["added"], batch["removed"], len(batch["files"])) for batch in summary["batches"]
    ] == [
        (40, 0, 1),
        (13, 0, 0),
        (13, 13, 1),
    ]
    cli.fit(*days[::2], "--classifier", classifier)
    assert cli.predict(days[1], "--model", f"{root}/2") == cli.predict(days[1])


def test_a_model_derived_from_a_private_model_is_private(cli):
    cli.fit(path := cli.write("t.tsv", CLEAN))
    cli.model.chmod(0o700)
    run_and_parse_json("update", path, "--from", cli.model, "--model", cli.out)
    assert cli.out.stat().st_mode & 0o077 == 0


def test_an_update_reads_no_file_that_is_unchanged(cli, monkeypatch):
    old = cli.write("in/1.tsv", CLEAN)
    cli.fit(old)
    cli.write("in/2.tsv", tsv(ROWS[:9]))
    opened_paths = []
    open_source = Source.open

    def record_open(source, **keywords):
        opened_paths.append(source.path)
        return open_source(source, **keywords)

    monkeypatch.setattr(Source, "open", record_open)
    assert run_update(cli, cli.folder / "in")["added"] == 9
    assert str(old) not in opened_paths


def test_the_gate_is_evaluated_after_a_bad_batch_is_removed(cli):
    cli.fit(cli.write("t.tsv", CLEAN), bad_path := cli.write("bad.tsv", tsv(SWAPPED * 3)))
    good_arguments = (cli.write("good.tsv", tsv(ROWS[1:10])), "--min-accuracy", 0.9)
    assert_exit_code(4, "update", *good_arguments, "--model", cli.model)
    assert run_update(cli, *good_arguments, bad_path, "--remove", bad_path)["documents"] == 49


@pytest.mark.parametrize("remaining_content", ["", "label\ttext\n"])
def test_removing_an_emptied_file_is_refused(cli, remaining_content):
    cli.fit(cli.write("t.tsv", CLEAN), cli.write("in/u.tsv", tsv(ROWS[1:10])))
    for path in (cli.write("in/u.tsv", remaining_content), cli.folder / "in"):
        assert "not as the model counted it" in assert_update_refused(cli, "--remove", path)


def test_removal_deletes_the_rejected_rows_and_the_path_of_a_file(cli):
    cli.fit(cli.write("t.tsv", CLEAN))
    run_update(cli, path := cli.write("secret.tsv", "ham\tmore\nbad\n"), "--max-rejected", 1)
    run_update(cli, "--remove", path)
    assert not list(cli.folder.glob("*.rejected.jsonl"))
    assert "secret" not in (cli.model / "model.json").read_text()
