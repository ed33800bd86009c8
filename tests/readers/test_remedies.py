"""Following the remedy in an error message or a warning gives the correct result."""

import dask.dataframe as dd
import pandas as pd
import pytest

import nbdask
from nbdask.block import format_feature_name
from tests.support.running import read_stored_counts

EXTRA_COLUMNS_CSV = (
    "v1,v2,,,\n" + "a,wrong total,,,\nb,late parcel,,,\n" * 3 + "a,total,second,third,\n"
)
#: By file name: the content, a fragment of the error message, the flags that the message
#: suggests, and the expected features of class a.
CASES = {
    "extra.csv": (
        EXTRA_COLUMNS_CSV,
        "'v1', 'v2'",
        ["--label", "v1", "--text", "v2"],
        {"wrong", "total"},
    ),
    "table.csv": (
        "label,hue,size\na,red,s\nb,tan,m\n",
        "--categorical",
        ["--categorical", "*"],
        {"hue=red", "size=s"},
    ),
    "digits.tsv": ("a\t1 2\nb\t3 4\n", "--token-pattern", ["--token-pattern", r"\w+"], {"1", "2"}),
    "single.csv": (
        "a,'wrong, total'\nb,late parcel\nb,'late, again'\n" * 2,
        '--quotes "\'"',
        ["--quotes", "'"],
        {"wrong", "total"},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_suggested_flags_make_the_file_readable(cli, name):
    content, expected_message, flags, expected_features = CASES[name]
    path = cli.write(name, content)
    assert expected_message in cli.fit_fails(3, path)
    counts, _ = cli.counts(path, *flags)
    features = {format_feature_name(word) for word, label in counts if label == "a"}
    assert features == expected_features


def test_stop_words_that_are_not_tokens_cause_a_warning(cli, caplog):
    path = cli.write("t.tsv", "a\tit isn't working\nb\tlate parcel\n")
    cli.fit(path, "--stop-words", cli.write("stop.txt", "isn't"))
    assert "'isn'" in caplog.text
    counts, _ = cli.counts(path, "--stop-words", cli.write("stop.txt", "isn't isn"))
    assert ("isn", "a") not in counts


def test_capturing_group_in_the_token_pattern_causes_a_warning(cli, caplog):
    path = cli.write("t.tsv", "a\tdue 4th\nb\tlate 5th\n")
    assert cli.fit(path, "--token-pattern", "[a-z]{3,}|([0-9])th")["features"] == 2
    assert "(?:...)" in caplog.text
    assert cli.fit(path, "--token-pattern", "[a-z]{3,}|(?:[0-9])th")["features"] == 4


def test_misaligned_label_partitions_are_reported(cli):
    frame = pd.DataFrame({"text": ["late parcel", "wrong fee"] * 5, "label": ["a", "b"] * 5})
    texts = dd.from_pandas(frame.text, chunksize=5)
    with pytest.raises(nbdask.InputError, match="5 rows in partition 1"):
        nbdask.fit(texts, labels=dd.from_pandas(frame.label, chunksize=6))
    nbdask.fit(texts, labels=dd.from_pandas(frame.label, chunksize=5), model=cli.model)
    assert read_stored_counts(cli.model)[1] == {"a": 5, "b": 5}
