"""Each file's format is detected from that file alone."""

import json
import threading

import fsspec
import pandas as pd
import pytest

from nbdask.readers import registry
from nbdask.readers.sources import Files, find_sources
from tests.support import oracles
from tests.support.sample_tables import ROWS
from tests.support.workbooks import HEADER, create_workbook, save_workbook

RECORDS = [{"label": label, "text": text} for label, text in ROWS]
FASTTEXT = "".join(f"__label__{label} {text}\n" for label, text in ROWS[:20])
JSON_LINES = "".join(f"{json.dumps(record)}\n" for record in RECORDS[20:])
parametrize_file_order = pytest.mark.parametrize("names", ["ab", "ba"])


@parametrize_file_order
@pytest.mark.parametrize(
    ("extension", "contents"),
    [("txt", (FASTTEXT, oracles.tsv(ROWS[20:]))), ("json", (json.dumps(RECORDS[:20]), JSON_LINES))],
)
def test_formats_that_share_an_extension_are_read_in_either_order(cli, names, extension, contents):
    for name, content in zip(names, contents, strict=True):
        cli.write(f"in/{name}.{extension}", content)
    assert cli.counts(cli.folder / "in") == oracles.counts(ROWS)


@parametrize_file_order
def test_svmlight_mixed_with_a_table_is_rejected_in_either_order(cli, names):
    cli.write(f"in/{names[0]}.txt", "1 7:0.5\n0 3:1\n")
    cli.write(f"in/{names[1]}.txt", oracles.tsv(ROWS))
    assert "cannot be read together" in cli.fit_fails(2, cli.folder / "in")


def test_remote_files_are_probed_concurrently_and_only_without_a_known_extension(
    monkeypatch, tmp_path
):
    root = f"memory://{tmp_path.name}"
    names = ["1.txt", "2.txt", "3.tsv", "4.jsonl"]
    fsspec.filesystem("memory").pipe({f"{root}/{name}": b"a\tb\n" for name in names})
    barrier = threading.Barrier(2, timeout=10)
    probed_names = []

    def read_head(source, size):
        probed_names.append(source.path.rpartition("/")[2])
        barrier.wait()
        return b"a\tb\n"

    monkeypatch.setattr(registry, "read_head", read_head)
    registry.assign_formats(Files(find_sources([root]), []), None)
    assert sorted(probed_names) == ["1.txt", "2.txt"]


@pytest.mark.parametrize("format_name", ["csv", "jsonl"])
def test_a_format_that_cannot_read_a_container_is_named_as_the_cause(cli, format_name):
    workbook_path = save_workbook(cli, create_workbook([HEADER, *ROWS]))
    for path in (workbook_path, cli.write("t.json", json.dumps(RECORDS, indent=1))):
        assert "Omit --format" in cli.fit_fails(2, path, "--format", format_name)
        assert cli.counts(path) == oracles.counts(ROWS)
    assert cli.fit(cli.write("t.json", JSON_LINES), "--format", "jsonl")["documents"] == 20


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table", "values"])
def test_a_pandas_table_given_as_json_lines_is_named_as_the_cause(cli, orient):
    path = cli.write("t.json", pd.DataFrame(RECORDS).to_json(orient=orient))
    assert "Omit --format" in cli.fit_fails(2, path, "--format", "jsonl")


def test_format_jsonl_declares_that_an_object_is_one_record(cli):
    cli.fit(cli.write("t.tsv", oracles.tsv(ROWS)))
    path = cli.write("t.json", json.dumps({"text": ["win", "cash"]}))
    assert cli.predict(path, "--format", "jsonl")["prediction"] == ["spam"]
