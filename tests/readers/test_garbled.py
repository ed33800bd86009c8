"""Fuzz tests: a corrupted file gives a model or an error, and the same at any block size."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.running import open_cli_runner, read_stored_counts, run_cli

ROWS = [("ham", "lunch é soon", 1), ("spam", 'win "cash"', 2.5), ("ham", "水果 soon", 3)] * 4


def serialize_parquet():
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(list(zip(*ROWS, strict=True)), ["label", "text", "size"]), sink)
    return sink.getvalue().to_pybytes()


TSV = "".join(f"{label}\t{text}\n" for label, text, _ in ROWS)
CSV = "label,text,size\n" + "".join(
    '{},"{}\n",{}\r\n'.format(label, text.replace('"', '""'), size) for label, text, size in ROWS
)
JSON_LINES = "".join(
    json.dumps({"label": label, "text": text, "size": size}) + "\n" for label, text, size in ROWS
)
FASTTEXT = "".join(f"__label__{label} {text}\n" for label, text, _ in ROWS)
SVMLIGHT = "".join(f"{index % 2} 1:{index}.5 {index + 2}:1 # note\n" for index in range(12))
TRIPLES = "".join(f"{10 + index * 7 % 5}\t{index // 2}\t{index % 3 + 1}\n" for index in range(12))
COLUMN_OPTIONS = ("--text", "text", "--numeric", "size")
#: By the name of the file to corrupt, its valid content and the arguments of `fit`.
CASES = {
    "t.tsv": (TSV, ["t.tsv"]),
    "t.csv": (CSV, ["t.csv", *COLUMN_OPTIONS]),
    "t.jsonl": (JSON_LINES, ["t.jsonl", *COLUMN_OPTIONS]),
    "t.tsv.gz": (gzip.compress(TSV.encode(), mtime=0), ["t.tsv.gz"]),
    "t.parquet": (serialize_parquet(), ["t.parquet", *COLUMN_OPTIONS]),
    "t.train": (FASTTEXT, ["t.train"]),
    "t.svm": (SVMLIGHT, ["t.svm"]),
    "t.imat": (TRIPLES, ["t.imat", "--labels", "t.flags"]),
    "t.flags": ("0\t1\n1\t0\n" * 3, ["t.imat", "--labels", "t.flags"]),
    "t.classes": ("x\ny\n" * 3, ["t.imat", "--labels", "t.classes"]),
}
INSERTED_BYTES = [
    *(bytes([byte]) for byte in b'\t\n\r,;|" \0-.09e{}[]:\\\xff\xc3\x1f'),
    *(b"", b"\xef\xbb\xbf", b"label", b"null", b"1e999", b"9" * 19, b"\\ud800", b"\n\n"),
]
#: (position as a fraction of the file, number of bytes to delete, bytes to insert)
mutation_strategy = st.tuples(
    st.floats(0, 1), st.integers(0, 3) | st.just(999), st.sampled_from(INSERTED_BYTES)
)


@pytest.mark.parametrize("name", CASES)
@given(st.lists(mutation_strategy, min_size=1, max_size=4))
def test_corrupted_file_gives_the_same_outcome_at_any_block_size(name, mutations):
    with open_cli_runner() as cli:
        paths = {
            file_name: cli.write(file_name, content) for file_name, (content, _) in CASES.items()
        }
        data = paths[name].read_bytes()
        for fraction, deleted_count, inserted in mutations:
            offset = round(fraction * len(data))
            data = data[:offset] + inserted + data[offset + deleted_count :]
        paths[name].write_bytes(data)
        arguments = [paths.get(argument, argument) for argument in CASES[name][1]]
        outcomes = []
        for block_size in ("1MB", "90B"):
            options = ("--model", cli.model, "--force", "--block-size", block_size)
            exit_code, _, message = run_cli("fit", *arguments, *options)
            assert exit_code in (0, 2, 3), message
            outcomes.append(exit_code or read_stored_counts(cli.model))
    assert outcomes[0] == outcomes[1]


def test_parquet_whose_pages_end_early_is_reported_as_corrupt(cli):
    valid_data = serialize_parquet()
    offset = round(0.234375 * len(valid_data))
    cli.write("in/1.parquet", valid_data)
    cli.write("in/2.parquet", valid_data[:offset] + b"\xef\xbb\xbf" + valid_data[offset:])
    assert "2.parquet is damaged" in cli.fit_fails(3, cli.folder / "in", *COLUMN_OPTIONS)
