"""`filter` copies records unchanged, and loses none."""

import json
import shutil

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nbdask
from tests.support import sample_triples
from tests.support.oracles import tsv
from tests.support.running import assert_exit_code, run_and_parse_json
from tests.support.sample_tables import CLEAN, ROWS
from tests.support.saved_models import edit_manifest

LINES = [f'{index},"{text},\n""{index}"""\r\n' for index, (_, text) in enumerate(ROWS)]
HEADER = "id,text\r\n"
IS_SPAM = [label == "spam" for label, _ in ROWS]


@pytest.fixture
def filter_spam(cli):
    """Fit a model, and return a function that filters spam and checks the exit code."""
    cli.fit(cli.write("t.tsv", CLEAN))

    def run_filter(*arguments, exit_code=0):
        paths = ("--model", cli.model, "--out", cli.out, "--dropped", cli.folder / "rest")
        command = ("filter", *arguments, *paths, "--class", "Spam")
        return assert_exit_code(exit_code, *command) if exit_code else run_and_parse_json(*command)

    return run_filter


def read_parts(directory):
    return [pa.input_stream(path).read() for path in sorted(directory.glob("part-*"))]


@pytest.mark.parametrize("block_size", [90, 10**6])
@pytest.mark.parametrize(
    ("suffix", "encoding"),
    [("", "utf-8"), (".gz", "utf-8"), (".zst", "cp1252"), (".bz2", "utf-16")],
)
def test_lines_are_copied_byte_for_byte_below_their_header(
    cli, filter_spam, block_size, suffix, encoding
):
    with pa.output_stream(path := cli.folder / f"new.csv{suffix}") as file:
        file.write(("A title\r\n" + HEADER + "".join(LINES)).encode(encoding))
    summary = filter_spam(path, "--block-size", block_size, "--encoding", encoding)
    assert (summary["kept"], summary["dropped"]) == (13, 27)
    for directory, expects_spam in ((cli.out, True), (cli.folder / "rest", False)):
        assert {part.name.partition(".")[2] for part in directory.glob("part-*")} == {
            f"csv{suffix}"
        }
        texts = [data.decode(encoding) for data in read_parts(directory)]
        assert all(text.startswith(HEADER) for text in texts)
        expected = [
            line for line, is_spam in zip(LINES, IS_SPAM, strict=True) if is_spam == expects_spam
        ]
        assert "".join(text.removeprefix(HEADER) for text in texts) == "".join(expected)


@pytest.mark.parametrize("fraction", [0, 0.2, 0.5, 1])
def test_share_keeps_an_exact_count_and_breaks_ties_by_position(cli, filter_spam, fraction):
    lines = [
        json.dumps({"text": text, "n": index}) + "\n" for index, (_, text) in enumerate(ROWS * 2)
    ]
    for index in range(0, 80, 16):
        cli.write(f"in/{index}.jsonl", "".join(lines[index : index + 16]) + "not JSON\n")
    summary = filter_spam(
        cli.folder / "in", "--share", fraction, "--block-size", 400, "--max-rejected", 5
    )
    scores = nbdask.load(cli.model).predict_proba([text for _, text in ROWS * 2])[:, 2]
    top_indices = np.sort(np.argsort(-scores.round(12), kind="stable")[: round(80 * fraction)])
    assert b"".join(read_parts(cli.out)).decode() == "".join(lines[index] for index in top_indices)
    assert (summary["kept"] + summary["dropped"], summary["rejected"]) == (80, 5)


def test_parquet_keeps_its_schema_and_every_reader_opens_the_directory(cli, filter_spam):
    table = pa.table(
        {"text": [text for _, text in ROWS], "tags": [[index, None] for index in range(40)]}
    )
    pq.write_table(
        table.replace_schema_metadata({"from": "crawl"}), path := cli.folder / "t.parquet", 7
    )
    filter_spam(path, "--min-probability", 0.5, "--block-size", 300)
    assert pq.read_table(cli.out).equals(pq.read_table(path).filter(IS_SPAM), check_metadata=True)
    assert len(pl.read_parquet(cli.out)) == run_and_parse_json("inspect", cli.out)["kept"] == 13
    assert len(nbdask.filter(table, model=cli.model, class_="spam").to_pandas()) == 13


def test_a_rerun_checks_both_directories_and_a_failed_gate_publishes_nothing(cli, filter_spam):
    path = cli.write("t.tsv", CLEAN)
    assert [filter_spam(path)["skipped"] for _ in range(2)] == [False, True]
    shutil.rmtree(cli.folder / "rest")
    assert not filter_spam(path)["skipped"]
    before = cli.snapshot()
    assert "Nothing was published" in filter_spam(
        cli.write("t.tsv", tsv([("ham", "win cash")])), "--min-accuracy", 0.5, exit_code=4
    )
    assert cli.snapshot() == before | {path: path.read_bytes()}
    assert "different formats" in filter_spam(
        path, cli.write("u.jsonl", '{"text": "win"}'), exit_code=2
    )
    cli.write("out/notes.txt", "mine")
    assert "did not write" in filter_spam(path, exit_code=2)


def test_an_output_inside_the_input_directory_is_not_read(cli):
    cli.fit(path := cli.write("in/t.tsv", CLEAN))
    command = ("filter", path.parent, "--model", cli.model, "--out", path.parent / "kept")
    assert [
        run_and_parse_json(*command, "--class", "ham", "--force")["kept"] for _ in range(2)
    ] == [14, 14]
    assert len(cli.predict(path.parent / "kept")["id"]) == 14
    assert "no class 'hamm'" in assert_exit_code(2, *command, "--class", "hamm")


def test_triples_are_written_as_parquet(cli):
    words = cli.write("w.imat", sample_triples.FORMS["shuffled"])
    cli.fit(words, "--labels", cli.write("c.imat", sample_triples.LABELS), "--category", 1)
    predicted = pd.DataFrame(cli.predict(words, "--labels", cli.folder / "c.imat"))
    options = {"labels": cli.folder / "c.imat", "class_": 1, "block_size": 300}
    kept = nbdask.filter(words, model=cli.model, **options).to_pandas()
    assert kept.id.tolist() == predicted[predicted.prediction == "1"].id.tolist()


def test_a_saved_threshold_drops_no_record_of_the_class(cli, filter_spam):
    edit_manifest(cli, calibration={"min_probability": 1})
    summary = filter_spam(cli.folder / "t.tsv")
    assert summary["kept"] == sum(IS_SPAM)
    assert "coverage" not in summary


def test_a_threshold_is_dropped_when_the_scores_change(cli, filter_spam):
    edit_manifest(cli, calibration={"min_probability": 0.9})
    run_and_parse_json("update", cli.write("more.tsv", "ham\tsee you\n"), "--model", cli.model)
    assert "accepted" in cli.predict(cli.folder / "t.tsv")
    run_and_parse_json(
        "merge", cli.model, "--model", merged_model := cli.folder / "other", "--alpha", 50
    )
    assert "accepted" not in cli.predict(cli.folder / "t.tsv", "--model", merged_model)


def test_parquet_keeps_its_compression(cli, filter_spam):
    pq.write_table(
        pa.table({"text": [text for _, text in ROWS]}),
        path := cli.folder / "t.parquet",
        compression="gzip",
    )
    filter_spam(path)
    assert (
        pq.read_metadata(cli.out / "part-00000.parquet").row_group(0).column(0).compression
        == "GZIP"
    )
