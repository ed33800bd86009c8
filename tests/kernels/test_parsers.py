"""The parsing kernels, compared with the standard library and with regular expressions."""

import csv
import io
import json
import re
from decimal import Decimal

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from nbdask.kernels.fields import (
    STRAY_QUOTE,
    UNCLOSED_QUOTE,
    Syntax,
    compute_flags_per_segment,
    split_fields,
)
from nbdask.kernels.json_values import extract_json_values
from nbdask.kernels.pairs import parse_pairs
from nbdask.kernels.triples import parse_label_rows, parse_triples

COMMA = ord(",")
TAB = ord("\t")
NEWLINE = ord("\n")
#: Slightly shorter than a SIMD vector, so that the next bytes cross a vector boundary.
PADDING = "x" * 61


def to_byte_array(text):
    return np.frombuffer(text.encode() if isinstance(text, str) else text, np.uint8)


def concatenations(*fragments, max_size=40):
    """Return a strategy for strings of up to `max_size` of the `fragments`."""
    return st.lists(st.sampled_from(fragments), max_size=max_size).map("".join)


@given(concatenations("a", "é", ",", ",", '"', '""', "\n", "\r\n", PADDING))
def test_fields_equal_those_of_pythons_csv_reader(text):
    data = to_byte_array(text)
    fields = split_fields(data, COMMA, NEWLINE, (0, 1), quoting=True, keep_blank=True)
    try:
        list(csv.reader(io.StringIO(text, newline=""), strict=True))
    except csv.Error:
        assert (fields.flags & (STRAY_QUOTE | UNCLOSED_QUOTE)).any()
    else:
        assert not (fields.flags & (STRAY_QUOTE | UNCLOSED_QUOTE)).any()
    rows = [row or [""] for row in csv.reader(io.StringIO(text, newline=""))]
    assert fields.field_counts.tolist() == list(map(len, rows))
    complete = fields.drop_records(np.flatnonzero(fields.field_counts < 2))
    for slot in (0, 1):
        assert complete.get_column(slot).to_pylist() == [row[slot] for row in rows if len(row) > 1]


@given(st.binary(max_size=300), st.booleans(), st.booleans())
def test_records_of_arbitrary_bytes_are_in_order_and_in_bounds(data, quoting, in_quotes):
    fields = split_fields(
        to_byte_array(data), TAB, NEWLINE, (0,), quoting=quoting, inside=in_quotes and quoting
    )
    offsets = np.column_stack([fields.starts, fields.ends]).ravel().tolist()
    assert offsets == sorted(offsets)
    assert all(0 <= offset <= len(data) for offset in offsets)
    assert fields.get_column(0).buffers()[2].size <= len(data)


def parse_reference_integers(line):
    """Return the line's values, or None if any field is not a non-negative int64."""
    values = []
    for field in re.findall(r"[^\0- ,;|]+", line):
        if not re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", field):
            return None
        mantissa, _, exponent = field.lower().partition("e")
        value = Decimal(f"{mantissa}e{max(min(int(exponent or 0), 999), -999)}")
        if not 0 <= value < 2**63 or value != int(value):
            return None
        values.append(int(value))
    return values


digit_strings = st.integers(0, 19).flatmap(lambda length: st.integers(0, 10**length)).map(str)
numeric_fields = (
    digit_strings
    | digit_strings
    | concatenations("1", "0", "00", ".", "e", "+", "-", "x", "9223372036854775807", max_size=4)
)
fields_and_separators = st.tuples(
    st.lists(numeric_fields, min_size=2, max_size=4), st.sampled_from(["\t", "\t", " ", ", "])
)


@given(
    st.lists(fields_and_separators, max_size=20),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(1, 150),
)
def test_triples_equal_exact_decimal_parsing(records, newline, repeat_count):
    lines = [separator.join(fields) for fields, separator in records] * repeat_count
    triples, errors = parse_triples(to_byte_array(newline.join(lines)), NEWLINE, TAB)
    expected = list(map(parse_reference_integers, lines))
    assert triples.T.tolist() == [values for values in expected if values and len(values) == 3]
    assert len(errors) == sum(values is None or len(values) not in (0, 3) for values in expected)


label_lines = concatenations("0\t", "1\t", "0\t", "1\t", "2\t", "1.0 ", "0", "\t", max_size=5)


@given(st.lists(label_lines, max_size=5))
def test_label_rows_are_parsed_up_to_the_first_invalid_row(lines):
    data = to_byte_array("".join(f"{line}\n" for line in lines))
    fields = split_fields(data, NEWLINE, NEWLINE, keep_blank=True)
    labels, invalid_row, _ = parse_label_rows(data, fields.starts, fields.ends, 3)
    expected = list(map(parse_reference_integers, lines))
    is_valid = [values is not None and len(values) == 3 and max(values) <= 1 for values in expected]
    assert invalid_row == (is_valid.index(False) if False in is_valid else -1)
    valid_rows = slice(invalid_row if invalid_row >= 0 else None)
    assert labels[valid_rows].tolist() == expected[valid_rows]


@given(st.lists(concatenations("a", ",", '"', "\n", PADDING, max_size=9), max_size=5))
def test_segment_flags_equal_those_of_parsing_each_segment_alone(segments):
    expected = []
    for segment in segments:
        fields = split_fields(to_byte_array(segment), COMMA, NEWLINE, quoting=True, keep_blank=True)
        expected.append(np.bitwise_or.reduce(fields.flags))
    data = to_byte_array("".join(segments))
    offsets = np.cumsum([0, *map(len, segments)])
    assert compute_flags_per_segment(data, offsets, COMMA, NEWLINE).tolist() == expected


def parse_reference_pairs(line):
    """Return an svmlight line's label and nonzero pairs, or None if a token is malformed."""
    tokens = line.partition("#")[0].split()
    label = tokens.pop(0) if tokens and ":" not in tokens[0] else ""
    tokens = [token for token in tokens if not token.startswith("qid:")]
    pattern = r"\d{1,18}:[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?"
    if not all(re.fullmatch(pattern, token) for token in tokens):
        return None
    pairs = [(int(token.split(":")[0]), float(token.split(":")[1])) for token in tokens]
    return label, [(feature_id, weight) for feature_id, weight in pairs if weight]


weight_strings = st.floats(-1e30, 1e30).filter(lambda value: not 0 < abs(value) < 1e-200).map(repr)
pair_tokens = st.tuples(digit_strings, weight_strings | digit_strings).map(":".join)
arbitrary_tokens = concatenations(
    "1", ":", ".", "e", "-", "+", "qid:", "#", "a,b", "\t", max_size=4
)
svmlight_tokens = pair_tokens | pair_tokens | pair_tokens | arbitrary_tokens


@given(st.lists(st.lists(svmlight_tokens, max_size=4).map(" ".join), max_size=30))
def test_svmlight_lines_equal_pythons_parsing(lines):
    actual = parse_pairs(pa.array(lines, pa.large_string()))
    for row, expected in enumerate(map(parse_reference_pairs, lines)):
        assert (actual.faults[row] >= 0) == (expected is None)
        if expected:
            label, pairs = expected
            entries = slice(*actual.indptr[row : row + 2])
            assert actual.labels[row].as_py() == label
            assert actual.ids[entries].tolist() == [feature_id for feature_id, _ in pairs]
            assert np.allclose(actual.weights[entries], [weight for _, weight in pairs], 1e-15, 0)


cells = concatenations("a", " ", ",", '"', "'", "\\", "\n", PADDING, max_size=6)


@given(st.lists(st.tuples(cells, cells), max_size=8), st.sampled_from("\"'"), st.booleans())
def test_escaped_and_padded_fields_round_trip(rows, quote, padded):
    def quote_cell(text):
        return quote + text.replace("\\", "\\\\").replace(quote, "\\" + quote) + quote

    text = "".join((", " if padded else ",").join(map(quote_cell, row)) + "\n" for row in rows)
    syntax = Syntax(ord(quote), escapes=True, padded=padded)
    fields = split_fields(
        to_byte_array(text), COMMA, NEWLINE, (0, 1), syntax=syntax, quoting=True, keep_blank=True
    )
    assert list(zip(*(fields.get_column(slot).to_pylist() for slot in (0, 1)), strict=True)) == rows


json_keys = st.sampled_from(["k", "kk", "", '"k"', "\\", "{"])
json_strings = concatenations(PADDING, "\\", '"', "k", ":", "]", max_size=5)
json_values = st.recursive(
    json_keys | st.none() | st.integers() | json_strings,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(json_keys, inner, max_size=3),
)


@given(
    st.lists(st.dictionaries(json_keys, json_values), max_size=9),
    st.sampled_from([(",", ":"), (" , ", " : ")]),
)
def test_json_values_equal_the_output_of_the_json_module(records, separators):
    lines = [json.dumps(record, separators=separators) for record in records]
    expected = [
        json.dumps(record["k"], separators=separators) if "k" in record else ""
        for record in records
    ]
    assert extract_json_values(pa.array(lines, pa.large_string()), "k").to_pylist() == expected
