"""`update` and `merge` give the same model as a refit, or are refused."""

import shutil

import numpy as np
import pytest
from hypothesis import given

from tests.support import sample_triples
from tests.support.oracles import block_sizes, corpora, tsv
from tests.support.running import (
    CliRunner,
    assert_exit_code,
    open_cli_runner,
    read_stored_counts,
    run_and_parse_json,
)
from tests.support.sample_frames import frame
from tests.support.sample_tables import CLEAN, ROWS


@pytest.mark.parametrize(
    "options",
    [
        (),
        ("--max-features", 3, "--min-df", 2),
        ("--label-separator", ","),
        ("--classifier", "knn", "--weighting", "tfidf"),
    ],
)
@given(corpora(), corpora(), block_sizes)
def test_update_and_merge_equal_a_refit(options, old_rows, new_rows, block_size):
    new_rows = [("new", "fig novel"), *((label.upper(), text) for label, text in new_rows)]
    with open_cli_runner("--block-size", block_size) as cli:
        paths = [
            cli.write(f"in/{index}.tsv", tsv(rows))
            for index, rows in enumerate((old_rows, new_rows))
        ]
        expected = cli.counts(*paths, *options), cli.predict(*paths)
        for name, path in zip("ab", paths, strict=True):
            cli.fit(path, *options, "--model", cli.folder / name)
        run_and_parse_json("merge", cli.folder / "a", cli.folder / "b", "--model", cli.model)
        assert (read_stored_counts(cli.model), cli.predict(*paths)) == expected
        cli.fit(paths[0], *options)
        summary = run_and_parse_json(
            "update", cli.folder / "in", "--model", cli.model, *cli.options
        )
        assert (summary["added"], summary["already_counted"]) == (len(new_rows), 1)
        assert (read_stored_counts(cli.model), cli.predict(*paths)) == expected
        assert run_and_parse_json("update", *paths, "--model", cli.model)["skipped"]


def test_sharded_models_with_numbers_can_be_updated(cli, monkeypatch):
    monkeypatch.setattr("nbdask.runtime.sharding._SHARD_FEATURES", 5)
    paths = [cli.write(f"{seed}.csv", frame(seed).to_csv()) for seed in range(3)]
    options = ("--numeric", "x,y", "--categorical", "colour", "--text", "text", "--block-size", 900)
    counts = cli.counts(*paths, *options)
    margins = cli.predict(paths[0])["margin"]
    cli.fit(paths[0], *options)
    for path in paths[1:]:
        run_and_parse_json("update", path, "--model", cli.model)
    assert len(list(cli.model.glob("counts-*"))) > 1
    assert read_stored_counts(cli.model) == counts
    np.testing.assert_allclose(cli.predict(paths[0])["margin"], margins, atol=1e-8)


def test_a_file_is_identified_by_its_content(cli):
    path = cli.write("t.tsv", CLEAN)
    model = ("--model", cli.model)
    counts = cli.counts(path, "--block-size", 100)
    assert run_and_parse_json("update", cli.write("moved/copy.tsv", CLEAN), *model)["skipped"]
    assert read_stored_counts(cli.model) == counts
    shutil.copytree(cli.model, cli.folder / "duplicate")
    assert "count it twice" in assert_exit_code(
        3, "merge", cli.model, cli.folder / "duplicate", "--model", cli.out
    )
    cli.write("t.tsv", CLEAN.replace("win", "won"))
    assert "has changed since" in assert_exit_code(3, "update", path, *model)


def test_triples_are_identified_together_with_their_labels(cli):
    words = cli.write("w.imat", sample_triples.FORMS["clean"])
    labels = ("--labels", cli.write("c.imat", sample_triples.LABELS))
    cli.fit(words, *labels, "--category", 1)
    other_path = cli.write("x.imat", sample_triples.FORMS["document first"])
    assert (
        run_and_parse_json("update", other_path, *labels, "--model", cli.model)["documents"] == 60
    )
    cli.write("c.imat", sample_triples.LABELS[7:] + sample_triples.LABELS[:7])
    assert "labels of" in assert_exit_code(3, "update", words, *labels, "--model", cli.model)


def test_fit_does_not_erase_updates_unless_forced(cli):
    path = cli.write("t.tsv", CLEAN)
    cli.fit(path)
    run_and_parse_json("update", cli.write("one class.tsv", "ham\tmore\n"), "--model", cli.model)
    assert "--force" in assert_exit_code(2, "fit", path, "--model", cli.model)
    assert cli.fit(path)["documents"] == 40


def test_an_inexact_update_or_merge_is_refused(cli):
    path = cli.write("t.tsv", CLEAN)
    new_path = cli.write("u.tsv", tsv(ROWS[:9]))
    other_cli = CliRunner(cli.folder / "b")
    update_command = ("update", new_path, "--model", cli.model)
    cli.fit(path, "--weighting", "tfidf")
    assert "tf-idf" in assert_exit_code(2, *update_command)
    cli.fit(path)
    other_cli.fit(new_path, "--ngrams", 2)
    assert "differ in ngrams" in assert_exit_code(
        2, "merge", cli.model, other_cli.model, "--model", cli.out
    )
    path_with_header = cli.write("h.tsv", tsv(ROWS, "Category\tMessage\n"))
    assert "look like a header" in assert_exit_code(
        3, "update", path_with_header, "--model", cli.model
    )
    (cli.model / "counts-00000.parquet").unlink()
    assert len(cli.predict(path)["id"]) == 40
    assert "counts-00000.parquet" in assert_exit_code(3, *update_command)


def test_merge_reselects_features_without_the_training_data(cli):
    expected = cli.counts(cli.write("t.tsv", CLEAN), "--min-df", 10)
    cli.fit(cli.folder / "t.tsv", "--max-features", 2)
    cli.fit(cli.folder / "t.tsv")
    (cli.folder / "t.tsv").unlink()
    command = ("merge", cli.model, "--model", cli.folder / "small", "--min-df", 10)
    assert [run_and_parse_json(*command)["skipped"] for _ in range(2)] == [False, True]
    assert read_stored_counts(cli.folder / "small") == expected


def test_a_day_without_labels_adds_nothing(cli):
    counts = cli.counts(cli.write("t.tsv", CLEAN))
    assert (
        run_and_parse_json("update", cli.write("quiet.tsv", tsv([])), "--model", cli.model)["added"]
        == 0
    )
    assert read_stored_counts(cli.model) == counts


def test_rows_that_may_already_be_counted_are_refused(cli):
    path = cli.write("t.tsv", CLEAN)
    run_and_parse_json("run", cli.write("job.toml", 'train = "t.tsv"\nmodel = "model"'))
    assert "held-out" in assert_exit_code(3, "update", path, "--model", cli.model)
    cli.fit(cli.write("t.tsv", CLEAN + "ham\tmore\n"), "--model", cli.folder / "longer")
    assert "versions" in assert_exit_code(
        3, "merge", cli.model, cli.folder / "longer", "--model", cli.out
    )
