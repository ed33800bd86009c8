"""Categorical, numeric, joint and multi-label models, and cross-validation."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB
from sklearn.preprocessing import MultiLabelBinarizer, OrdinalEncoder

from nbdask.evaluation.splits import Folds
from nbdask.readers import tabular
from tests.support import oracles
from tests.support.bayes_oracle import PEERS, probabilities, vectorizer
from tests.support.knn_oracle import brute_force
from tests.support.oracles import block_sizes, partitions, tsv, write_parts
from tests.support.running import assert_exit_code, open_cli_runner, run_and_parse_json
from tests.support.sample_frames import frame

seeds = st.integers(0, 10**6)


def write_partitioned_table(cli, table, data):
    """Write `table` as files whose boundaries Hypothesis draws, and return their path."""
    parts = data.draw(partitions(table.to_numpy().tolist()))
    return write_parts(cli, "table", parts, "\t".join(table.columns) + "\n")


@pytest.mark.parametrize(
    "column_types",
    [["categorical"], ["numeric"], ["categorical", "numeric"], ["categorical", "numeric", "text"]],
)
@given(seeds, block_sizes, st.data())
def test_columns_add_the_evidence_of_the_scikit_learn_models(column_types, seed, block_size, data):
    table = frame(seed)
    prior = np.log(table.label.value_counts(normalize=True).sort_index().to_numpy())
    codes = OrdinalEncoder().fit_transform(table[["colour", "size"]])
    cases = {
        "categorical": (("--categorical", "colour,size"), CategoricalNB(alpha=0.5), codes),
        "numeric": (("--numeric", "x", "--numeric", "y"), GaussianNB(), table[["x", "y"]]),
        "text": (
            ("--text", "text"),
            MultinomialNB(alpha=0.5),
            CountVectorizer().fit_transform(table.text),
        ),
    }
    options = []
    scores = prior
    for flags, reference, values in map(cases.get, column_types):
        options += flags
        scores = scores + reference.fit(values, table.label).predict_joint_log_proba(values) - prior
    with open_cli_runner("--block-size", block_size) as cli:
        path = write_partitioned_table(cli, table, data)
        cli.fit(path, "--alpha", 0.5, *options)
        actual = probabilities(cli.predict(path, "--probabilities"))
    np.testing.assert_allclose(actual, np.exp(scores) / np.exp(scores).sum(1)[:, None], atol=1e-9)


def test_empty_cells_and_unseen_values_give_no_evidence_and_are_counted(chunked_cli):
    train = "label;colour;x\na;Red;1,5\na;red;\na;red;2,5\nb;blue;7\nb;;9\n"
    summary = chunked_cli.fit(
        chunked_cli.write("t.csv", train), "--categorical", "colour", "--numeric", "x"
    )
    assert (summary["features"], summary["empty_cells"]) == (2, 2)
    rows = chunked_cli.predict(
        chunked_cli.write("new.csv", "colour,x\npink,\n RED ,NA\n,4\n"), "--probabilities"
    )
    red_joint = np.array([3 / 5 * 4 / 5, 2 / 5 * 1 / 3])
    four_joint = np.array([3 / 5 * np.exp(-8) / 0.5, 2 / 5 * np.exp(-8) / 1])
    np.testing.assert_allclose(
        probabilities(rows),
        [[0.6, 0.4], red_joint / red_joint.sum(), four_joint / four_joint.sum()],
        atol=1e-6,
    )
    assert rows["known_features"] == [0, 1, 1]
    assert (chunked_cli.summary["unseen_values"], chunked_cli.summary["empty_cells"]) == (1, 3)
    assert "new.csv, line 3: x is 'many'" in chunked_cli.predict_fails(
        3, chunked_cli.write("new.csv", "colour,x\nred,1\nred,many\n")
    )


def test_bins_are_closed_on_the_right_and_widths_round_up(cli):
    train = cli.write("t.csv", "label,age,x\na,12,2.1\nb,12.5,2.11\nb,19,-0.1\na,20,\n")
    table, _ = cli.counts(train, "--bins", "age=12,19", "--bins", "x=width:0.3")
    assert {
        (name.split("\x1f")[2], label): count for (name, label), (_, count) in table.items()
    } == {
        ("(-inf, 12]", "a"): 1,
        ("(12, 19]", "b"): 2,
        ("(19, inf]", "a"): 1,
        ("2.1", "a"): 1,
        ("2.4", "b"): 1,
        ("0", "b"): 1,
    }


@given(seeds, block_sizes, st.data())
def test_joint_bayes_gives_the_class_frequencies_of_the_matching_rows(seed, block_size, data):
    table = frame(seed)
    with open_cli_runner("--block-size", block_size) as cli:
        path = write_partitioned_table(cli, table, data)
        cli.fit(path, "--joint", "colour,size", "--alpha", 0)
        actual = probabilities(cli.predict(path, "--probabilities"))
    expected = pd.get_dummies(table.label).groupby([table.colour, table["size"]]).transform("mean")
    np.testing.assert_allclose(actual, expected, atol=1e-12)
    np.testing.assert_array_equal(actual == 0, expected == 0)


def build_multilabel_table(seed):
    """Return a table, the indicator matrix of its labels, and the label names."""
    table = frame(seed)
    rng = np.random.default_rng(seed + 1)
    table["label"] += rng.choice(["", ",d", ", d,e", ",e,e"], len(table))
    binarizer = MultiLabelBinarizer()
    y_true = binarizer.fit_transform(table.label.str.replace(" ", "").str.split(","))
    return table, y_true, binarizer.classes_


@pytest.mark.parametrize("variant", PEERS)
@pytest.mark.parametrize(
    ("weighting", "max_features"), [("counts", None), ("counts", 4), ("tfidf", None)]
)
@settings(settings.get_profile("brief"))
@given(seeds, block_sizes, st.data())
def test_multi_label_equals_one_vs_rest(variant, weighting, max_features, seed, block_size, data):
    table, y_true, names = build_multilabel_table(seed)
    options = ("--label-separator", ",", "--classifier", variant, "--weighting", weighting)
    if max_features:
        options += ("--max-features", max_features)
    with open_cli_runner("--block-size", block_size) as cli:
        path = write_partitioned_table(cli, table, data)
        cli.fit(path, *options)
        rows = cli.predict(path, "--probabilities")

    matrix = vectorizer(weighting).fit_transform(table.text).toarray()
    expected = []
    for column in y_true.T:
        scores = np.round([oracles.chi_squared(word > 0, column) for word in matrix.T], 9)
        selected = matrix[:, np.argsort(-scores, kind="stable")[:max_features]]
        expected.append(PEERS[variant]().fit(selected, column).predict_proba(selected)[:, 1])
    np.testing.assert_allclose(probabilities(rows), np.transpose(expected), atol=1e-9)
    y_pred = np.transpose(expected) > 0.5 + 1e-11
    assert rows["prediction"] == [names[row].tolist() for row in y_pred]
    assert rows["label"] == [names[row > 0].tolist() for row in y_true]
    actual = cli.summary["metrics"]
    assert actual["accuracy"] == pytest.approx(metrics.accuracy_score(y_true, y_pred))
    assert actual["confusion"] == metrics.multilabel_confusion_matrix(y_true, y_pred).tolist()
    for average in ("micro", "macro"):
        assert actual[f"{average}_f1"] == pytest.approx(
            metrics.f1_score(y_true, y_pred, average=average)
        )


def test_multi_label_with_numbers_and_categories(chunked_cli):
    table, y_true, _ = build_multilabel_table(0)
    path = chunked_cli.write("t.csv", table.to_csv())
    chunked_cli.fit(
        path, "--label-separator", ",", "--numeric", "x", "--categorical", "colour,size"
    )
    codes = OrdinalEncoder().fit_transform(table[["colour", "size"]])
    label_probabilities = probabilities(chunked_cli.predict(path, "--probabilities")).T
    for column, actual in zip(y_true.T, label_probabilities, strict=True):
        scores = CategoricalNB().fit(codes, column).predict_joint_log_proba(codes)
        scores += (
            GaussianNB(priors=[0.5, 0.5])
            .fit(table[["x"]], column)
            .predict_joint_log_proba(table[["x"]])
        )
        np.testing.assert_allclose(actual, 1 / (1 + np.exp(scores[:, 0] - scores[:, 1])), atol=1e-9)


def test_multi_label_neighbours_choose_by_majority_and_the_nearest_breaks_ties(chunked_cli):
    table, y_true, names = build_multilabel_table(0)
    path = chunked_cli.write("t.csv", table.to_csv())
    chunked_cli.fit(path, "--label-separator", ",", "--classifier", "knn", "--neighbors", 4)
    matrix = CountVectorizer().fit_transform(table.text).toarray()
    order, _ = brute_force(matrix, matrix, 4, "cosine")
    y_pred = y_true[order].sum(axis=1) + y_true[order[:, 0]] / 2 > 2
    assert chunked_cli.predict(path)["prediction"] == [names[row].tolist() for row in y_pred]


@pytest.mark.parametrize(
    "options",
    [
        ("--min-df", 8, "--max-features", 6),
        ("--numeric", "x", "--categorical", "colour"),
        ("--label-separator", ","),
        ("--weighting", "tfidf"),
        ("--classifier", "knn"),
    ],
)
def test_cross_validation_equals_a_fit_for_each_fold(chunked_cli, options):
    table = build_multilabel_table(3)[0] if "," in options else frame(3)
    summary = run_and_parse_json(
        "evaluate",
        chunked_cli.write("t.csv", table.to_csv()),
        "--folds",
        4,
        "--seed",
        5,
        *options,
        *chunked_cli.options,
    )
    folds = Folds(4, 5).assign_by_number(np.arange(40))
    confusion = 0
    for fold in range(4):
        chunked_cli.fit(chunked_cli.write("train.csv", table[folds != fold].to_csv()), *options)
        fold_summary = run_and_parse_json(
            "evaluate",
            chunked_cli.write("test.csv", table[folds == fold].to_csv()),
            "--model",
            chunked_cli.model,
        )
        assert summary["folds"][fold] == {
            "documents": 10,
            "accuracy": fold_summary["metrics"]["accuracy"],
        }
        confusion = confusion + np.array(fold_summary["metrics"]["confusion"])
    assert summary["metrics"]["confusion"] == confusion.tolist()


@pytest.fixture
def partition_reads(monkeypatch):
    """Return a list to which each table partition is appended when it is read."""
    reads = []
    read_blocks = tabular.TablePartition.read_blocks

    def record_read(partition):
        reads.append(partition)
        return read_blocks(partition)

    monkeypatch.setattr(tabular.TablePartition, "read_blocks", record_read)
    return reads


def test_cross_validation_reads_twice_for_any_fold_count(cli, partition_reads):
    run_and_parse_json("evaluate", cli.write("t.csv", frame(0).to_csv()), "--folds", 10)
    assert len(partition_reads) == 2
    assert "two input files" in assert_exit_code(
        2, "evaluate", cli.folder / "t.csv", "--folds", "files"
    )


@pytest.mark.parametrize("options", [(), ("--weighting", "tfidf"), ("--classifier", "knn")])
def test_a_sweep_equals_separate_fits(cli, partition_reads, options):
    train, test = (cli.write(f"{seed}.csv", frame(seed).to_csv()) for seed in (0, 1))
    rows = run_and_parse_json("sweep", train, "--test", test, "--min-df", "1,12", *options)["sweep"]
    assert options or len(partition_reads) == 2
    for row in rows:
        for prefix, selection in (
            ("", ("--min-df", row["min_df"])),
            ("chi2_", ("--min-chi2", row["chi2"] * 0.999999)),
        ):
            assert cli.fit(train, *selection, *options)["features"] == row[f"{prefix}features"]
            cli.predict(test)
            assert cli.summary["metrics"]["accuracy"] == row[f"{prefix}accuracy"]


def test_run_without_test_data_holds_out_a_seeded_fraction(chunked_cli):
    rows = [("ab"[index % 2], f"only{index} common") for index in range(200)]
    chunked_cli.write("t.tsv", tsv(rows))
    config = chunked_cli.write("job.toml", 'train = "t.tsv"\nout = "out"')
    summary = run_and_parse_json("run", config, *chunked_cli.options)
    assert (summary["documents"], summary["training"]["documents"]) == (50, 150)
    assert "held out" in summary["note"]
    holdout = chunked_cli.rows()
    assert set(holdout["known_features"]) == {1}
    assert set(holdout["label"]) == {"a", "b"}
    run_and_parse_json("run", config, "--force", "--block-size", 999)
    assert chunked_cli.rows() == holdout
    run_and_parse_json("run", config, "--seed", 1)
    assert chunked_cli.rows()["id"] != holdout["id"]


def test_chi_squared_keeps_all_categories(cli):
    path = cli.write("t.csv", frame(0).to_csv())
    options = (path, "--categorical", "colour", "--max-features", 2)
    assert cli.fit(*options, "--text", "text")["features"] == 3 + 2
    assert "selects words" in cli.fit_fails(2, *options)
