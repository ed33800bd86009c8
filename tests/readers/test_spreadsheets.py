"""Totals rows, thousands separators, nested fields, and * for all other columns."""

import json

import pandas as pd
import pytest

FRAME = pd.DataFrame(
    {
        "label": ["a", "b"] * 15,
        "units": range(3, 33),
        "price": [1000.5 + 137 * index for index in range(30)],
    }
)


def fit_and_predict(cli, name, content):
    """Return the summary of a fit on `content`, and the model's probabilities for the same rows."""
    path = cli.write(name, content)
    fit_summary = cli.fit(path, "--numeric", "units,price")
    return fit_summary, cli.predict(path)["probability"]


@pytest.mark.parametrize("keyword", ["Total", "Grand total:"])
def test_totals_row_is_skipped_and_counted(chunked_cli, keyword):
    content = FRAME.to_csv(index=False)
    _, expected = fit_and_predict(chunked_cli, "clean.csv", content)
    totals_row = f"{keyword},{FRAME.units.sum()},{FRAME.price.sum()}\n"
    fit_summary, actual = fit_and_predict(chunked_cli, "t.csv", content + totals_row)
    assert actual == pytest.approx(expected)
    assert fit_summary["skipped_lines"] == chunked_cli.summary["skipped_lines"] == 1


@pytest.mark.parametrize(
    ("separator", "number_separators"), [(",", ",."), (";", ".,"), ("\t", " ."), (";", "'.")]
)
def test_thousands_separators_give_the_same_numbers(cli, separator, number_separators):
    translation = str.maketrans(",.", number_separators)
    prices = [f"{price:,.2f}".translate(translation) for price in FRAME.price]
    content = FRAME.assign(price=prices).to_csv(index=False, sep=separator)
    _, expected = fit_and_predict(cli, "clean.csv", FRAME.to_csv(index=False))
    _, actual = fit_and_predict(cli, "t.csv", content)
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize("name", ["t.jsonl", "t.parquet"])
def test_nested_fields_can_be_labels_and_kept_columns(cli, name):
    rows = [
        {"meta": {"kind": "ab"[index % 2], "n": index}, "text": f"w{index % 2}", "more": index}
        for index in range(6)
    ]
    content = "".join(json.dumps(row) + "\n" for row in rows)
    path = cli.write(name, content if "json" in name else pd.DataFrame(rows).to_parquet())
    assert cli.fit(path, "--label", "meta.kind")["classes"] == ["a", "b"]
    assert cli.predict(path, "--keep", "meta.n")["meta.n"] == list(range(6))
    predictions = cli.predict(path, "--keep", "*")
    assert (predictions["text"], predictions["more"]) == (["w0", "w1"] * 3, list(range(6)))


@pytest.mark.parametrize(
    ("content", "document_count"),
    [
        ("label,text\n1,good film\n0,bad film\n1,great fun\n0,awful\n2,not bad at all\n", 5),
        ("label,text\nham,'hello'\nham,hi\nspam,tis\nspam,dogs\n", 4),
        ('"label" "text"\n"1" "ham" "see you"\n"2" "spam" "sad :\\"\n"3" "ham" "lunch now"\n', 3),
    ],
)
def test_rows_that_resemble_totals_or_other_quoting_are_all_read(cli, content, document_count):
    summary = cli.fit(cli.write("t.csv", content))
    assert summary["documents"] == document_count
    assert len(summary["classes"]) <= 3


def test_late_apostrophe_does_not_merge_rows_and_the_remedy_works(cli):
    content = "label,text\n" + "ham,'a b'\n" * 9000 + "spam,'tis good\nspam,win\nspam,the dogs'\n"
    assert "--quotes '\"'" in cli.fit_fails(3, path := cli.write("t.csv", content))
    assert cli.fit(path, "--quotes", '"')["documents"] == 9003


@pytest.mark.parametrize("totals_row", ["9;Summe;2.107;14,5;-", "9;Total;2 107;14,5;"])
def test_totals_row_with_an_id_and_localized_numbers_is_skipped(cli, totals_row):
    rows = "id;label;x;y;note\n1;a;1.200;2,5;\n2;b;900;4;\n3;a;5;6;\n4;b;2;2;\n"
    assert cli.fit(cli.write("t.csv", rows + totals_row), "--numeric", "y")["classes"] == ["a", "b"]


def test_list_under_an_escaped_key_is_kept(cli):
    cli.fit(cli.write("t.tsv", "a\tlate parcel\nb\twrong fee\n"))
    path = cli.write("t.jsonl", json.dumps({"text": "late", "catégorie": ["a", "b"]}))
    assert cli.predict(path, "--keep", "*")["catégorie"] == ['["a", "b"]']


def test_json_object_that_spans_lines_is_rejected(cli):
    cli.fit(cli.write("t.tsv", "a\tlate parcel\nb\twrong fee\n"))
    lines = '{"text":"a"}\n{"text":"b"}{"text":"c"}\n{"text":"d",\n"m":[9]}\n'
    assert "line 2" in cli.predict_fails(3, cli.write("t.jsonl", lines))
