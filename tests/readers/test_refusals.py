"""An invalid table gives an error that names the cause, and no row is dropped silently."""

import bz2
import gzip
import json

import pytest

from tests.support import oracles
from tests.support.oracles import tsv
from tests.support.sample_tables import CLEAN, FORMS, FRAME, JSON, ROWS, written

#: By file name, the content and a fragment of the expected error message.
INVALID_FILES = {
    "header.tsv": (tsv(ROWS, "Category\tMessage\n"), "look like a header"),
    "german.tsv": (tsv(ROWS, "Art\tNachricht\n"), "look like a header"),
    "title.csv": ("Exported:,2027-01-04\nCategory,Message\n" + written(ROWS), "look like a header"),
    "padded title.tsv": (tsv(ROWS, "Monthly report\t\n"), "line 1: 'Monthly report'"),
    "numbered header.tsv": (tsv(ROWS, "0\t1\n"), "look like a header"),
    "swapped.tsv": (
        tsv([(f"{text} {index}", label) for index, (label, text) in enumerate(ROWS)], ""),
        "most labels are unique",
    ),
    "columns.csv": ("kind,body,when\nham,hi,now\n", "'kind', 'body', 'when'"),
    "cr.csv": ('id,class,body\r0,ham,"two\nlines"\r', "'id', 'class', 'body'"),
    "no-break space.csv": ("\xa0\x1f", "The columns found are none"),
    "twice.csv": ("label,text,text\nham,hi,now\n", "two columns"),
    "wide.tsv": (
        CLEAN + "ham\ta\tb\n" + tsv(ROWS, ""),
        "wide.tsv, line 42: expected 2 fields, found 3",
    ),
    "narrow.tsv": (tsv(ROWS, "") + "ham\n", "narrow.tsv, line 41: expected 2 fields, found 1"),
    "after.csv": (FORMS["line breaks.csv"] + "ham\n", "after.csv, line 282: expected 2"),
    "open.csv": (
        CLEAN.replace("\t", ",").replace(",note w5", ',"note', 1),
        "open.csv, line 7: a quote",
    ),
    "swallowing.csv": (
        CLEAN.replace("\t", ",").replace(",note w5", ',"note', 2),
        "line 7: a quote",
    ),
    "two ways.tsv": (CLEAN + 'ham\t"one\nham\ttwo"\n', "--quotes no"),
    "one class.tsv": (tsv(ROWS[::3]), "at least two classes"),
    "empty.tsv": ("", "no data"),
    "blank.tsv": ("\n\n", "no labelled document"),
    "header only.tsv": (tsv([]), "no labelled document"),
    "short.tsv.gz": (gzip.compress(CLEAN.encode())[:-20], "cut short"),
    "unpacked.tsv.gz": (CLEAN, "damaged"),
    "garbled.tsv.gz": (gzip.compress(CLEAN.encode())[:10] + b"\xff" * 99, "damaged"),
    "checksum.tsv.gz": (gzip.compress(CLEAN.encode())[:-8] + bytes(8), "damaged"),
    "short.tsv.bz2": (bz2.compress(CLEAN.encode())[:-20], "cut short"),
    "packed.tsv": (gzip.compress(CLEAN.encode()), "is gzip data"),
    "short.parquet": (FORMS["table.parquet"][:-20], "cut short"),
    "broken.jsonl": (JSON + '{"label": \n' + JSON, "broken.jsonl, line 41: not a flat JSON object"),
    "array.jsonl": (FRAME.to_json(orient="records", indent=1), "JSON Lines"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_input_is_rejected_with_its_cause(chunked_cli, name):
    content, expected_message = INVALID_FILES[name]
    assert expected_message in chunked_cli.fit_fails(3, chunked_cli.write(name, content))


def test_a_first_row_that_only_looks_like_a_header_is_data(chunked_cli):
    rows = [("spam", "Message"), *ROWS]
    assert chunked_cli.counts(chunked_cli.write("t.tsv", tsv(rows, ""))) == oracles.counts(rows)


def test_predict_rejects_ids_in_the_label_column(chunked_cli):
    chunked_cli.fit(chunked_cli.write("t.tsv", CLEAN))
    path = chunked_cli.write(
        "new.tsv", tsv([(index, text) for index, (_, text) in enumerate(ROWS)], "")
    )
    assert "--names id,text" in chunked_cli.predict_fails(3, path)
    assert chunked_cli.predict(path, "--names", "id,text")["id"] == list(map(str, range(40)))
    path = chunked_cli.write("h.tsv", INVALID_FILES["header.tsv"][0])
    assert "look like a header" in chunked_cli.predict_fails(3, path)


def test_rejected_rows_are_logged_and_keep_their_record_numbers(chunked_cli):
    content = (
        tsv(ROWS[:5]).encode() + b"ham\n" + tsv(ROWS[5:], "").encode() + b"ham\t\xff\n\tno label\n"
    )
    path = chunked_cli.write("t.tsv", content)
    assert "more than the 1 bad rows" in chunked_cli.fit_fails(3, path, "--max-rejected", 1)
    summary = chunked_cli.fit(path, "--max-rejected", 2)
    assert (summary["documents"], summary["rejected"], summary["unlabelled"]) == (40, 2, 1)
    assert chunked_cli.predict(path, "--max-rejected", 2)["id"] == [*range(5), *range(6, 41), 42]
    with open(chunked_cli.summary["rejected_file"]) as file:
        rejections = [(row["line"], row["text"][:3]) for row in map(json.loads, file)]
    assert rejections == [(7, "ham"), (43, "ham")]
    chunked_cli.predict(chunked_cli.write("clean.tsv", CLEAN))
    assert not (chunked_cli.folder / "out.rejected.jsonl").exists()


@pytest.mark.parametrize("name", ["long.tsv", "long.tsv.gz", "open.csv", "open.csv.gz"])
def test_record_above_the_size_limit_is_rejected(cli, name):
    content = CLEAN.encode() + b"ham\t" + b"ab " * (30 << 20) + b"\n"
    if name.startswith("open"):
        content = (CLEAN + 'ham\t"').replace("\t", ",").encode() + b"ham,some words\n" * (7 << 20)
    path = cli.write(name, gzip.compress(content, 1) if name.endswith("gz") else content)
    assert f"{name}, line 42: a record is longer" in cli.fit_fails(3, path)


@pytest.mark.parametrize("block_size", ["16MB", "200kB"])
def test_too_many_classes_are_rejected(cli, block_size):
    path = cli.write("t.tsv", tsv((f"id{index}", "word") for index in range(100_001)))
    assert "over 100,000 classes" in cli.fit_fails(3, path, "--block-size", block_size)


def test_ids_that_include_a_class_name_are_still_rejected(cli):
    cli.fit(cli.write("t.tsv", "0\tlunch\n1\tcash\n"))
    path = cli.write("u.tsv", tsv(enumerate(["cash"] * 30), ""))
    assert "--names id,text" in cli.predict_fails(3, path)
    path = cli.write("v.csv", "gold,text\n1,cash\n")
    assert "'glod'" in cli.predict_fails(3, path, "--label", "glod")
