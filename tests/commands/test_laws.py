"""Invariants that hold for every pair of option values, checked on a pairwise covering array."""

import json
import random
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nbdask
from tests.support.oracles import tsv
from tests.support.running import open_cli_runner, run_and_parse_json, run_cli

#: The values of each option. None omits the option, and True is a flag without a value.
OPTION_VALUES = {
    "--classifier": [None, "complement", "bernoulli", "knn", "linear"],
    "--weighting": [None, "binary", "tfidf"],
    "--symbols": [None, True],
    "--ngrams": [None, 2],
    "--min-df": [None, 2],
    "--max-features": [None, 5],
    "--alpha": [None, 0.1],
    "--priors": [None, "uniform"],
    "--neighbors": [None, 5],
    "--votes": [None, "similarity"],
    "--label-separator": [None, "+"],
    "--categorical": [None, "colour"],
    "--numeric": [None, "size"],
    "--bins": [None, "weight=3,6"],
    "--token-pattern": [None, r"\w+"],
    "--block-size": [None, 400],
}
UNSUPPORTED_PAIRS = {(("--classifier", "knn"), ("--numeric", "size"))}
#: One row for each test case. Digit i is an index into the values of option i. The rows were found
#: by simulated annealing. After a change to the options, the coverage tests list the missing pairs.
COVERING_ARRAY = [
    "0010011110011100",
    "0101100001100011",
    "0210111000110011",
    "1011101110000011",
    "1100010001111100",
    "1210011001110011",
    "2000100000100101",
    "2101011110011001",
    "2210101101101010",
    "3011110011010110",
    "3110100100000001",
    "3201011000000101",
    "3210000111110111",
    "4010110100011100",
    "4100000111010110",
    "4201001011100011",
]
HEADER = "label\ttext\tcolour\tsize\tweight\n"
LABELS = ["a", "b", "a+c"]
ROW_COUNT = 18
MAX_REJECTED = 4


def decode_case(digits):
    """Return the value of each option in one row of `COVERING_ARRAY`."""
    columns = zip(OPTION_VALUES.items(), digits, strict=True)
    return {flag: values[int(digit)] for (flag, values), digit in columns}


def build_arguments(options):
    arguments = ["--text", "text"]
    for flag, value in options.items():
        if value is True:
            arguments.append(flag)
        elif value is not None:
            arguments += [flag, value]
    return arguments


def supports_update(options):
    classifier = options.get("--classifier")
    if options.get("--weighting") == "tfidf" and "--classifier" in options:
        return classifier in ("knn", "bernoulli")
    return classifier != "linear"


def list_supported_pairs():
    """Return every supported ((flag, value), (flag, value)) of two different options."""
    choices = [list(product([flag], values)) for flag, values in OPTION_VALUES.items()]
    pairs = {pair for first, second in combinations(choices, 2) for pair in product(first, second)}
    return pairs - UNSUPPORTED_PAIRS


def list_covered_pairs(cases):
    return {pair for options in cases for pair in combinations(options.items(), 2)}


def test_the_cases_cover_every_supported_pair_of_option_values():
    assert list_covered_pairs(map(decode_case, COVERING_ARRAY)) == list_supported_pairs()


def test_the_updatable_cases_cover_every_updatable_pair():
    """A case whose update is refused must not be the only one with an updatable pair."""
    cases = filter(supports_update, map(decode_case, COVERING_ARRAY))
    expected = {pair for pair in list_supported_pairs() if supports_update(dict(pair))}
    assert list_covered_pairs(cases) == expected


def generate_rows(seed):
    """Return random rows for `HEADER`, the first of which have each label once."""
    rng = random.Random(seed)
    words = [f"w{index}" for index in range(12)]
    return [
        (
            LABELS[index] if index < len(LABELS) else rng.choice(LABELS),
            " ".join(rng.choices(words, k=rng.randint(2, 6))),
            rng.choice(["red", "Red", "blue"]),
            round(rng.gauss(0, 1), 3),
            rng.randint(0, 9),
        )
        for index in range(ROW_COUNT)
    ]


def write_tables(cli, seed, table_count):
    return [
        cli.write(f"in/{index}.tsv", tsv(generate_rows(seed + index), HEADER))
        for index in range(table_count)
    ]


def predict_probabilities(cli, path):
    columns = cli.predict(path, "--probabilities")
    return np.array([list(row.values()) for row in columns["probabilities"]])


def check_every_case(test):
    """Run `test(options, seed)` on each case: with one seed by default, and more when fuzzing."""

    @pytest.mark.parametrize("case", COVERING_ARRAY)
    @settings(max_examples=max(settings().max_examples // 10, 1))
    @given(seed=st.integers(0, 1000))
    def run_case(case, seed):
        # The first example is always 0, so the offset gives each case different data.
        test(decode_case(case), seed + COVERING_ARRAY.index(case))

    return run_case


@check_every_case
def test_a_saved_model_scores_like_the_fitted_model(options, seed):
    arguments = build_arguments(options)
    with open_cli_runner() as cli:
        train_path, test_path = write_tables(cli, seed, 2)
        config = cli.write("job.toml", f"train = {json.dumps(str(train_path))}")
        run_and_parse_json(
            "run", config, "--test", test_path, "--out", cli.out, "--probabilities", *arguments
        )
        expected = [list(row.values()) for row in cli.rows()["probabilities"]]
        cli.fit(train_path, *arguments)
        np.testing.assert_allclose(predict_probabilities(cli, test_path), expected, atol=1e-9)
        records = [dict(zip(HEADER.split(), row, strict=True)) for row in generate_rows(seed + 1)]
        actual = nbdask.load(cli.model).predict_proba(records)
        np.testing.assert_allclose(actual, expected, atol=1e-9)


@check_every_case
def test_an_update_equals_a_refit_or_is_refused(options, seed):
    arguments = build_arguments(options)
    with open_cli_runner() as cli:
        old_path, new_path, test_path = write_tables(cli, seed, 3)
        cli.fit(old_path, new_path, *arguments)
        expected = predict_probabilities(cli, test_path)
        cli.fit(old_path, *arguments)
        exit_code, _, message = run_cli("update", new_path, "--model", cli.model)
        if supports_update(options):
            assert exit_code == 0, message
            np.testing.assert_allclose(predict_probabilities(cli, test_path), expected, atol=1e-9)
        else:
            assert exit_code == 2
            assert "cannot be added to" in message


@check_every_case
def test_folds_equal_separate_fits(options, seed):
    arguments = build_arguments(options)
    with open_cli_runner() as cli:
        paths = write_tables(cli, seed, 3)
        folds = run_and_parse_json("evaluate", *paths, "--folds", "files", *arguments)["folds"]
        for test_path, fold in zip(paths, folds, strict=True):
            cli.fit(*(path for path in paths if path != test_path), *arguments)
            expected = run_and_parse_json("evaluate", test_path, "--model", cli.model)["metrics"]
            assert fold["accuracy"] == pytest.approx(expected["accuracy"])


@check_every_case
def test_every_input_row_is_predicted_or_rejected(options, seed):
    bad_count = seed % (MAX_REJECTED + 1)
    bad_indices = set(random.Random(seed).sample(range(len(LABELS), ROW_COUNT), bad_count))
    rows = [
        row[:2] if index in bad_indices else row for index, row in enumerate(generate_rows(seed))
    ]
    with open_cli_runner("--max-rejected", MAX_REJECTED) as cli:
        path = cli.write("t.tsv", tsv(rows, HEADER))
        summary = cli.fit(path, *build_arguments(options))
        assert summary["documents"] == ROW_COUNT - bad_count
        assert summary["rejected"] == bad_count
        predicted_indices = cli.predict(path, "--block-size", 150)["id"]
        rejected_indices = [row["line"] - 2 for row in cli.summary.get("rejections", [])]
        assert sorted(predicted_indices + rejected_indices) == list(range(ROW_COUNT))
        assert set(rejected_indices) == bad_indices
