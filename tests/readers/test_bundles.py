"""Small files give the same rows whether they are read as a bundle or one at a time."""

import gzip
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbdask.config.model_settings import create_model_spec, create_reader_config
from nbdask.config.options import Options
from nbdask.errors import InputError
from nbdask.readers.planning import Planner, map_serially
from nbdask.readers.registry import assign_formats
from nbdask.readers.sources import Files, find_sources
from nbdask.readers.text.bundles import Bundle
from tests.support import oracles
from tests.support.running import open_cli_runner

#: Below the planning cost of opening a file, so that each file gets its own partition.
UNBUNDLED_BLOCK_SIZE = 20_000


def plan_directory(directory, block_size, training=True, **options):
    options = Options(block_size=block_size, max_rejected=99, **options)
    spec = create_model_spec(options, {"stop_words": (), "multilabel": False, "word_ids": False})
    files = assign_formats(Files(find_sources([str(directory)]), []), None)
    reader_config = create_reader_config(options, spec.reading, training=training, numbered=True)
    return files.format.plan(files, reader_config, Planner(map_serially, str))


def read_directory(*arguments, **options):
    """Return the rows, rejections and header candidates, or None if the input is refused."""
    try:
        blocks = [
            block
            for partition in plan_directory(*arguments, **options).partitions
            for block in partition.read_blocks()
        ]
    except InputError:
        return None
    rows = []
    for block in blocks:
        words = block.features.to_pylist()
        matrix = block.matrix
        labels = block.labels
        for row, origin in enumerate(zip(block.numbers, block.files, strict=True)):
            counts = {words[index]: matrix[row, index] for index in matrix[[row]].indices}
            rows.append(
                (*origin, counts, [block.classes[index] for index in labels[[row]].indices])
            )
    rejections = [row for block in blocks for row in block.notes.rejections]
    return rows, rejections, [row for block in blocks for row in block.notes.header_candidates]


REGULAR_LINES = ["ham{0}lunch soon\n", "spam{0}win cash\n"] * 12
IRREGULAR_LINES = [
    *("label{0}text\n", "Text{0}Label\n", "Category{0}Message\n", "id{0}text\n", "A title\n"),
    *('ham{0}"all quoted"\n', 'ham{0}"stray" quote\n', 'ham{0}"open\n', 'ham{0}shut"\n'),
    *('ham{0}"two\nlines"\n', "ham{0}a,b\n", "ham,a\tb\n", "ham{0}a{0}b\n", "ham{0}\udcff\n"),
    *("\n", "ham{0}crlf\r\n", "ham{0}cr\r", "\ufeff", "ham{0}unended", "ham{0}nul\0\n"),
    *('""\n', '""{0}""\n', "ham,spam{0}two labels\n"),
]
file_bodies = st.lists(
    st.lists(st.sampled_from(REGULAR_LINES + IRREGULAR_LINES), max_size=4), min_size=2, max_size=6
)


@given(
    file_bodies,
    st.sampled_from(["", "", "label{0}text\n", "Title\ntext{0}label\n", "text\n"]),
    st.sampled_from("\t\t,;"),
    st.sampled_from(["tsv", "csv", "txt.gz"]),
    st.sampled_from([{}, {"training": False}, {"training": False, "names": "label,text"}]),
)
def test_bundling_does_not_change_the_rows(files, header, separator, extension, options):
    with open_cli_runner() as cli:
        for index, lines in enumerate(files):
            text = (header + "".join(lines) + REGULAR_LINES[0]).format(separator)
            data = text.encode(errors="surrogateescape")
            cli.write(f"{index}.{extension}", gzip.compress(data) if "gz" in extension else data)
        bundled = read_directory(cli.folder, 1 << 24, **options)
        assert bundled == read_directory(cli.folder, UNBUNDLED_BLOCK_SIZE, **options)


@pytest.mark.parametrize(
    "files",
    [
        {"1.tsv": 'text\none\n""\n', "2.tsv": 'text\n""\nand "two"\n'},
        {"1.tsv": 'a\tone\n""\t""\n', "2.tsv": "b\ttwo\n"},
        {"1.csv": "ham\tsee you\n", "2.csv": "ham,spam\tfree prize\n"},
        {"1.csv": "id,text\n7,free prize\n", "2.csv": "\n"},
    ],
)
def test_bundling_does_not_change_the_rows_of_edge_cases(cli, files):
    for name, text in files.items():
        cli.write(name, text)
    bundled = read_directory(cli.folder, 1 << 24, training=False)
    assert bundled
    assert bundled == read_directory(cli.folder, UNBUNDLED_BLOCK_SIZE, training=False)


def test_a_quoted_empty_cell_from_pandas_is_a_missing_number(cli):
    cli.fit(cli.write("t.csv", "label,x\na,1\nb,3\n"), "--numeric", "x")
    for index in range(2):
        cli.write(f"in/{index}.tsv", 'x\n1.5\n""\n')
    assert cli.predict(cli.folder / "in")["known_features"] == [1, 0, 1, 0]


RECORD_FORMATTERS = {
    "tsv": lambda label, text: f"{label}\t{text}\n",
    "stray.tsv": lambda label, text: f'{label}\t"{text}" \'\n',
    "quoted.tsv": lambda label, text: f'label\ttext\n{label}\t"{text}"',
    "csv": lambda label, text: f'text,label\r\n"\n{text},",{label}\r\n',
    "jsonl": lambda label, text: json.dumps({"label": label, "text": text}),
}


@pytest.mark.parametrize("extension", RECORD_FORMATTERS)
def test_files_of_one_dialect_are_read_as_one_bundle(cli, extension):
    rows = [("xy"[index % 2], f"some word{index}") for index in range(30)]
    for index, row in enumerate(rows):
        cli.write(f"in/{index}.{extension}", RECORD_FORMATTERS[extension](*row))
    (partition,) = plan_directory(cli.folder / "in", 1 << 24).partitions
    assert list(
        map(
            type,
            partition.splits[0].source.format.group_into_bundles(
                partition.splits, partition.reader_config
            ),
        )
    ) == [Bundle]
    assert cli.counts(cli.folder / "in") == oracles.counts(rows)
    predictions = cli.predict(cli.folder / "in")
    assert (predictions["id"], predictions["label"]) == (
        list(range(30)),
        [label for label, _ in rows],
    )


def test_a_bad_number_is_reported_with_its_file_and_line(cli):
    for index in range(12):
        cli.write(f"in/{index}.csv", f"label,size\nx,1\n\ny,{'big' if index in (2, 10) else 2}\n")
    summary = cli.fit(cli.folder / "in", "--numeric", "size", "--max-rejected", 2)
    locations = [(row["file"].rpartition("/")[2], row["line"]) for row in summary["rejections"]]
    assert locations == [("2.csv", 4), ("10.csv", 4)]


def test_small_parquet_files_keep_their_order_and_name_their_bad_rows(cli):
    for index in range(6):
        sizes = ["1", "x" if index == 4 else "2"]
        columns = {"label": ["a", "b"], "size": sizes, "n": [2 * index, 2 * index + 1]}
        cli.write(f"in/{index}.parquet", pd.DataFrame(columns).to_parquet())
    summary = cli.fit(cli.folder / "in", "--numeric", "size", "--max-rejected", 1)
    assert [(row["file"][-9:], row["line"]) for row in summary["rejections"]] == [("4.parquet", 2)]
    rows = cli.predict(cli.folder / "in", "--keep", "n", "--max-rejected", 1)
    assert rows["id"] == rows["n"] == [*range(9), 10, 11]
