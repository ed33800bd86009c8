"""A workbook gives the cells that a spreadsheet program shows."""

import csv
import gzip
import json
import tracemalloc
from datetime import date, datetime, time, timedelta
from pathlib import Path

import openpyxl
import pyarrow.parquet as pq
import pytest

from nbdask.readers.containers.conversion import convert_tables
from nbdask.readers.digests import ContentHasher
from nbdask.readers.sources import find_sources
from nbdask.readers.workbooks.legacy import restore_legacy_copies
from tests.support import oracles
from tests.support.archives import build_zip
from tests.support.running import read_stored_counts, run_and_parse_json
from tests.support.sample_tables import ROWS
from tests.support.workbooks import HEADER, create_workbook, save_workbook

#: The copy that nbdask 0.2.0 makes of `save_legacy_workbook`'s file.
LEGACY_COPY = b"label,text\r\nham,lunch\r\n,soon\r\nspam,77\r\nspam,\r\n"


def read_cells(path):
    (copy,) = convert_tables(find_sources([str(path)]), lambda: str(path.parent), None)
    with open(copy.path, newline="") as file:
        return list(csv.reader(file))


def test_values_are_rendered_with_their_number_formats(cli):
    cases = [
        (7, "000", "007"),
        (12345, "000", "12345"),
        (1234567, r"00000\-0000", "00123-4567"),
        (7, '"ID-"0000', "ID-0007"),
        (7.5, "000", "7.5"),
        (0.125, "0.00%", "0.125"),
        (1234, '#,##0 "days"', "1234"),
        (1e-7, "General", "1e-07"),
        (1.23456789012346e18, "0", "1234567890123460000"),
        (True, "General", "True"),
        (date(2024, 2, 29), "mm-dd-yy", "2024-02-29"),
        (date(1900, 1, 1), "[$-409]d mmm", "1900-01-01"),
        (datetime(2024, 2, 29, 1, 2, 3), "yyyy-mm-dd h:mm", "2024-02-29 01:02:03"),
        (time(13, 30), "h:mm", "13:30:00"),
        (timedelta(hours=25), "[h]:mm:ss", "1 day, 1:00:00"),
        (' a,"b"\nc ', "@", ' a,"b"\nc '),
        ("a_x000D__x005F_x000D_", "@", "a\r_x000D_"),
    ]
    workbook = create_workbook([value] for value, _, _ in cases)
    for (cell,), (_, number_format, _) in zip(workbook.active, cases, strict=True):
        cell.number_format = number_format
    assert read_cells(save_workbook(cli, workbook)) == [[expected] for *_, expected in cases]


def test_dates_with_the_1904_epoch_are_converted(cli):
    workbook = create_workbook([[date(2024, 2, 29)]])
    workbook.epoch = openpyxl.utils.datetime.CALENDAR_MAC_1904
    assert read_cells(save_workbook(cli, workbook)) == [["2024-02-29"]]


def test_shared_rich_text_is_read_with_namespace_prefixes_and_without_cell_references(cli):
    parts = {
        "xl/workbook.xml": '<x:workbook xmlns:x="x" xmlns:r="r"><x:sheets>'
        '<x:sheet name="S" r:id="a"/></x:sheets></x:workbook>',
        "xl/_rels/workbook.xml.rels": '<Relationships><Relationship Id="a" Type="x/worksheet" '
        'Target="/xl/Sheet.xml"/></Relationships>',
        "xl/sharedStrings.xml": '<sst><si><r><t xml:space="preserve">win </t></r><r><t>cash</t>'
        "</r><rPh><t>phonetic</t></rPh></si></sst>",
        "xl/sheet.xml": '<worksheet><row/><row><c/><c t="s"><v>0</v></c><c t="str"><f>A1</f><v/>'
        "</c><c><f>1-1</f><v>0</v></c></row></worksheet>",
    }
    assert read_cells(cli.write("t.xlsx", build_zip(parts))) == [
        ["", "", "", ""],
        ["", "win cash", "", "0"],
    ]


def test_a_merged_label_applies_to_each_row_below_a_merged_title(cli):
    rows = sorted(ROWS)
    workbook = create_workbook([["Messages"], [], HEADER, *rows])
    workbook.active.merge_cells("A1:B2")
    labels = [label for label, _ in rows]
    for label in set(labels):
        first_row = 4 + labels.index(label)
        workbook.active.merge_cells(f"A{first_row}:A{first_row + labels.count(label) - 1}")
    assert cli.counts(save_workbook(cli, workbook)) == oracles.counts(ROWS)


@pytest.mark.parametrize("block_size", [200, 10**6])
def test_invalid_cells_are_rejected_with_the_row_numbers_of_the_sheet(cli, block_size):
    rows = [(label, text.replace(" ", '\n"'), "#REF!") for label, text in ROWS]
    invalid_rows = [("#N/A", "lunch"), ("spam", "=win"), ("spam", "=0")]
    workbook = create_workbook([["Title"], [], (*HEADER, "unused"), *rows, [], *invalid_rows])
    placeholder = {b"<f>0</f><v />": b"<f>0</f><v>0</v>"}
    arguments = (
        save_workbook(cli, workbook, replacements=placeholder),
        "--block-size",
        block_size,
    )
    assert "line 45: the column 'label' holds the error #N/A" in cli.fit_fails(3, *arguments)

    summary = cli.fit(*arguments, "--max-rejected", 3)
    assert summary["documents"] == len(ROWS)
    rejections = map(json.loads, Path(summary["rejected_file"]).read_text().splitlines())
    assert [rejection["line"] for rejection in rejections] == [45, 46, 47]
    assert cli.predict(*arguments, "--no-labels", "--max-rejected", 2)["id"] == list(range(41))


def test_one_of_several_sheets_is_chosen_by_name(cli):
    workbook = create_workbook([], Jan=[HEADER, *ROWS[:20]], Feb=[HEADER, *ROWS[20:]])
    path = save_workbook(cli, workbook)
    assert "'Jan', 'Feb'. Choose one with --sheet" in cli.fit_fails(2, path)
    assert "'Sheet', 'Jan', 'Feb'" in cli.fit_fails(2, path, "--sheet", "Mar")
    assert cli.counts(path, "--sheet", "Jan") == oracles.counts(ROWS[:20])
    update_arguments = ("update", "--model", cli.model, "--sheet")
    assert run_and_parse_json(*update_arguments, "Feb", path)["added"] == 20
    assert run_and_parse_json(*update_arguments, "Feb", path)["added"] == 0
    assert run_and_parse_json(*update_arguments, "Jan", "--remove", path)["removed"] == 20

    workbook["Jan"].sheet_state = "hidden"
    assert cli.counts(save_workbook(cli, workbook)) == oracles.counts(ROWS[20:])
    workbook["Feb"].sheet_state = "veryHidden"
    assert "only on hidden sheets" in cli.fit_fails(2, save_workbook(cli, workbook))
    assert cli.counts(path, "--sheet", "Jan") == oracles.counts(ROWS[:20])


def test_compressed_workbook_without_a_header_is_read(cli):
    path = save_workbook(cli, create_workbook((text, label) for label, text in ROWS))
    compressed_path = cli.write("t.xlsx.gz", gzip.compress(path.read_bytes()))
    assert cli.counts(compressed_path, "--names", "text,label") == oracles.counts(ROWS)


def test_filter_writes_all_columns_to_parquet(cli):
    rows = [(label, text, "=1+1", "#N/A", "a\\") for label, text in ROWS]
    workbook = create_workbook([["Title"], (*HEADER, "note", "note"), *rows])
    for cell in workbook.active["C"][2:]:
        cell.data_type = "s"
    path = save_workbook(cli, workbook, "in/day=1/t.xlsx").parents[1]
    cli.fit(path)
    run_and_parse_json("filter", path, "--model", cli.model, "--class", "spam", "--out", cli.out)
    names = (*HEADER, "note", "note_4", "column_5", "day")
    expected = [dict(zip(names, (*row, "1"), strict=True)) for row in rows if row[0] == "spam"]
    assert pq.read_table(cli.out).to_pylist() == expected


def test_distant_cell_uses_bounded_memory_or_is_rejected(cli):
    workbook = create_workbook([HEADER, *ROWS])
    workbook.active["XFD2000"] = "x"
    sources = find_sources([str(save_workbook(cli, workbook))])
    tracemalloc.start()
    try:
        convert_tables(sources, lambda: str(cli.folder), None)
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()
    workbook.active["XFD1048576"] = "x"
    assert "spans 1,048,576 rows" in cli.fit_fails(3, save_workbook(cli, workbook))


@pytest.mark.parametrize(
    "replacements",
    [{b"</sheetData>": b""}, {b'r="A2"': b'r="ZZZZ2"'}, {b"<v>1</v>": b"<v>x</v>"}],
)
def test_malformed_xml_is_rejected(cli, replacements):
    path = save_workbook(cli, create_workbook([HEADER, (1, "a")]), replacements=replacements)
    assert "is damaged" in cli.fit_fails(3, path)


def test_empty_or_encrypted_workbook_is_rejected(cli):
    assert "t.xlsx" in cli.fit_fails(3, save_workbook(cli, create_workbook([])))
    assert "password" in cli.fit_fails(3, cli.write("t.xlsx", b"\xd0\xcf\x11\xe0" + bytes(99)))


def save_legacy_workbook(cli):
    """Save a workbook with each kind of cell that nbdask 0.2.0 read differently."""
    rows = [("ham", "lunch"), (None, "soon"), ("spam", 77), ("spam", "#N/A"), (None, None, "=1")]
    workbook = create_workbook([HEADER, *rows])
    workbook.active.merge_cells("A2:A3")
    workbook.active["B4"].number_format = "000"
    return save_workbook(cli, workbook)


def test_legacy_copy_is_restored_only_if_the_model_has_its_digest(cli):
    sources = find_sources([str(save_legacy_workbook(cli))])
    copies = convert_tables(sources, lambda: str(cli.folder), None)
    assert restore_legacy_copies(copies, {"0" * 32}) == copies
    (restored,) = restore_legacy_copies(
        copies, {ContentHasher().update(LEGACY_COPY).get_digest().digest}
    )
    assert Path(restored.path).read_bytes() == LEGACY_COPY
    assert restored.size == len(LEGACY_COPY)


def test_workbook_counted_by_an_earlier_release_is_recognized_and_removable(cli):
    cli.fit(cli.write("base.tsv", oracles.tsv(ROWS)), cli.write("copy.csv", LEGACY_COPY))
    path = save_legacy_workbook(cli)
    assert run_and_parse_json("update", path, "--model", cli.model)["added"] == 0
    assert run_and_parse_json("update", "--remove", path, "--model", cli.model)["removed"] == 3
    assert read_stored_counts(cli.model) == oracles.counts(ROWS)
