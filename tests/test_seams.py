"""A new algorithm or format is one registered class, and works with every command."""

import ast
import json
import sys
from collections import Counter
from dataclasses import dataclass, replace

import cloudpickle
import numpy as np
import pyarrow as pa
import pytest

import nbdask
from nbdask.classifiers.base import Algorithm
from nbdask.classifiers.registry import ALGORITHMS
from nbdask.classifiers.scorer import Scorer
from nbdask.config.options import SETTINGS
from nbdask.evaluation.scores import Scores
from nbdask.inference.loading import open_model
from nbdask.model.artifact_store import Codec
from nbdask.model.manifest import format_file_name
from nbdask.readers.registry import FORMATS
from nbdask.readers.rows import Rows
from nbdask.readers.tabular import TableFormat
from tests.support.oracles import tsv
from tests.support.running import run_and_parse_json, run_cli
from tests.support.sample_tables import ROWS
from tests.support.saved_models import edit_manifest


@dataclass(frozen=True)
class Overlap(Algorithm):
    """A class scores `bonus` for each of a row's words that occurs in its training documents."""

    bonus: float = 1.0

    def load(self, model, counts):
        return OverlapScorer(self.bonus * (counts.documents.toarray() > 0))


@dataclass
class OverlapScorer(Scorer):
    """A linear scorer whose `weights` have shape (features, classes)."""

    weights: np.ndarray

    def compute_scores(self, queries):
        for batch in queries.iterate_slices(self.weights.shape[1]):
            yield Scores(batch.encode() @ self.weights)


TOTALS_FILE = format_file_name("totals")
TOTALS_CODEC = Codec(
    lambda totals: json.dumps(sorted(totals.items())).encode(),
    lambda data: Counter({tuple(key): count for key, count in json.loads(bytes(data))}),
)


def count_first_words(blocks):
    """Count the rows by (alphabetically first word, class), which no table of counts can give."""
    totals = Counter()
    for block in blocks:
        words = block.features.to_pylist()
        for row, class_index in zip(*block.labels.nonzero(), strict=True):
            first_word = min(words[column] for column in block.matrix[[row]].indices)
            totals[first_word, block.classes[class_index]] += 1
    return totals


def read_totals(model):
    return model.store.read(TOTALS_CODEC, TOTALS_FILE)


def write_totals(model, totals):
    model.store.write(TOTALS_CODEC, totals, TOTALS_FILE)
    return replace(model, files=model.files | {TOTALS_FILE: len(totals)})


@dataclass(frozen=True)
class FirstWord(Algorithm):
    """An algorithm with a training step and a file of its own, but no `merge` hook."""

    def train(self, dataset, model, options):
        totals, _ = dataset.reduce(
            "Training", count_first_words, lambda results: sum(results, Counter())
        )
        return write_totals(model, totals)

    def load(self, model, counts):
        totals = read_totals(model)
        words = counts.features.to_pylist()
        weights = [[totals[word, name] for name in model.classes] for word in words]
        return OverlapScorer(np.log1p(weights))


@dataclass(frozen=True)
class UpdatableFirstWord(FirstWord):
    """`FirstWord` with the one hook that update, removal and merge need."""

    def merge(self, model, request):
        added = sum((read_totals(term.model) for term in request.inputs), Counter())
        removed = sum(map(read_totals, request.removed_models), Counter())
        return write_totals(model, added - removed)


class ColumnsFormat(TableFormat):
    """A file that holds a Python dict of lists."""

    is_text = False

    def read(self, split, reading):
        with split.source.open() as file:
            table = pa.table(ast.literal_eval(file.read().decode()))
        yield Rows.from_table(table, split.source, reading)


@pytest.fixture
def toy_plugins(monkeypatch):
    """Register the toy algorithms and the toy format."""
    monkeypatch.setitem(ALGORITHMS, "overlap", Overlap)
    monkeypatch.setitem(ALGORITHMS, "first-word", FirstWord)
    monkeypatch.setitem(ALGORITHMS, "updatable", UpdatableFirstWord)
    monkeypatch.setitem(FORMATS, "columns", ColumnsFormat((".columns",)))
    # Workers get the classes with their tasks, as they cannot import this file.
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    yield
    cloudpickle.unregister_pickle_by_value(sys.modules[__name__])


def write_columns(cli, name, rows):
    labels, texts = zip(*rows, strict=True)
    return cli.write(name, repr({"label": list(labels), "text": list(texts)}))


@pytest.mark.parametrize("backend", ["threads", "cluster"])
def test_a_toy_algorithm_on_a_toy_format_gets_every_command(request, toy_plugins, cli, backend):
    scheduler = request.getfixturevalue("cluster").address if backend == "cluster" else backend
    paths = [write_columns(cli, f"{index}.columns", ROWS[index::2]) for index in range(2)]
    runtime = ("--scheduler", scheduler)
    model = ("--model", cli.model)
    classifier = ("--classifier", "overlap")

    fits = [run_and_parse_json("fit", paths[0], *classifier, *model, *runtime) for _ in range(2)]
    assert [result["skipped"] for result in fits] == [False, True]
    assert run_and_parse_json("update", *paths, *model, *runtime)["added"] == 20
    assert run_and_parse_json("inspect", cli.model)["options"]["bonus"] == 1

    command = ("predict", *paths, *model, "--out", cli.out, *runtime)
    assert [run_and_parse_json(*command)["skipped"] for _ in range(2)] == [False, True]
    rows = cli.rows()
    assert (rows["id"], rows["prediction"]) == (list(range(40)), rows["label"])
    assert set(rows["margin"]) == {2}

    folds = run_and_parse_json("evaluate", *paths, "--folds", 4, *classifier, *runtime)
    assert (folds["metrics"]["accuracy"], len(folds["folds"])) == (1, 4)
    (explanation,) = run_and_parse_json("explain", *model, "win cash now")["explanations"]
    assert (explanation["prediction"], explanation["ignored"]) == ("spam", ["now"])
    assert explanation["probability"] == pytest.approx(np.exp(2) / (np.exp(2) + 2))
    assert "spam" in run_cli("explain", *model, "win cash")[1]
    assert nbdask.load(cli.model).predict(["lunch"]) == ["ham"]


def compute_expected_totals(rows):
    return Counter((min(text.split()), label) for label, text in rows)


def load_totals(model_directory):
    return read_totals(open_model(str(model_directory)).model)


def test_an_updatable_algorithm_is_trained_by_fit_update_removal_and_merge(toy_plugins, cli):
    first_path = cli.write("first.tsv", tsv(ROWS[:25]))
    second_path = cli.write("second.tsv", tsv(ROWS[25:]))
    classifier = ("--classifier", "updatable")

    run_and_parse_json("fit", first_path, *classifier, "--model", cli.model)
    assert load_totals(cli.model) == compute_expected_totals(ROWS[:25])
    assert run_and_parse_json("inspect", cli.model)["additive"]

    run_and_parse_json("update", second_path, "--model", cli.model)
    assert load_totals(cli.model) == compute_expected_totals(ROWS)

    run_and_parse_json("update", "--remove", first_path, "--model", cli.model)
    assert load_totals(cli.model) == compute_expected_totals(ROWS[25:])

    other_model = cli.folder / "other"
    merged_model = cli.folder / "merged"
    run_and_parse_json("fit", first_path, *classifier, "--model", other_model)
    run_and_parse_json("merge", cli.model, other_model, "--model", merged_model)
    assert load_totals(merged_model) == compute_expected_totals(ROWS)
    labels, texts = zip(*ROWS, strict=True)
    assert nbdask.load(merged_model).predict(list(texts)) == list(labels)


def test_an_updatable_algorithm_is_trained_by_folds_tuning_and_sweep(toy_plugins, cli):
    path = cli.write("train.tsv", tsv(ROWS))
    classifier = ("--classifier", "updatable")

    result = run_and_parse_json("evaluate", path, "--folds", 4, *classifier)
    assert result["metrics"]["accuracy"] == 1

    result = run_and_parse_json("fit", path, *classifier, "--tune", "--model", cli.model)
    assert result["tuning"]["score"] == 1
    assert load_totals(cli.model) == compute_expected_totals(ROWS)

    result = run_and_parse_json("sweep", path, "--test", path, *classifier)
    assert result["sweep"][0]["accuracy"] == 1


def test_an_algorithm_with_training_but_no_merge_hook_refuses_an_update(toy_plugins, cli):
    first_path = cli.write("first.tsv", tsv(ROWS[:25]))
    second_path = cli.write("second.tsv", tsv(ROWS[25:]))
    run_and_parse_json("fit", first_path, "--classifier", "first-word", "--model", cli.model)
    with pytest.raises(nbdask.OptionError, match="has no merge step"):
        nbdask.update(second_path, model=cli.model)


def test_tasks_carry_no_list_of_the_training_files(cli):
    for index in range(300):
        cli.write(f"in/{index}.tsv", tsv([ROWS[index % 40]]))
    cli.fit(cli.folder / "in")
    assert len(cloudpickle.dumps(open_model(str(cli.model)).model)) < 2000


def test_a_change_of_a_default_cannot_change_a_saved_model(cli):
    cli.fit(path := cli.write("t.tsv", tsv(ROWS)))
    stored = json.loads((cli.model / "model.json").read_text())["options"]
    assert SETTINGS - stored.keys() == {
        "stop_words",
        "vocabulary",
        "metric",
        "neighbors",
        "votes",
    } | {"cost", "subwords", "bayes_prior"}
    del stored["alpha"]
    edit_manifest(cli, options=stored)
    assert "damaged" in cli.predict_fails(3, path)
