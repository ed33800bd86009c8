"""The same scenarios on threads with local disk, and on a real scheduler with an S3 server."""

import gzip
from dataclasses import dataclass

import fsspec
import pyarrow.parquet as pq
import pytest

from tests.support import oracles, sample_containers, sample_triples
from tests.support.oracles import tsv
from tests.support.rejected_rows import read_rejected_rows
from tests.support.running import read_directory_tree, read_stored_counts, run_and_parse_json
from tests.support.sample_tables import CLEAN, ROWS


@dataclass
class Deployment:
    """A storage root, and the options that run a job on its scheduler."""

    root: str
    options: tuple

    def write_file(self, name, content):
        with fsspec.open(f"{self.root}/{name}", "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
        return f"{self.root}/{name}"

    def run_command(self, command, *arguments):
        output_options = ("--out", f"{self.root}/out") if command == "predict" else ()
        return run_and_parse_json(
            command, *arguments, "--model", f"{self.root}/model", *output_options, *self.options
        )

    def read_counts(self):
        return read_stored_counts(f"{self.root}/model")

    def read_predictions(self):
        fs, path = fsspec.url_to_fs(f"{self.root}/out", use_listings_cache=False)
        return pq.read_table(path, filesystem=fs).to_pydict()

    def read_rejections(self, name):
        rows = read_rejected_rows(self.root, name)
        return [(row["file"].rpartition("/")[2], row["line"]) for row in rows]


@pytest.fixture(params=["threads and disk", "cluster and S3"])
def deployment(request, tmp_path):
    root = str(tmp_path)
    scheduler = "threads"
    if request.param == "cluster and S3":
        root = request.getfixturevalue("bucket")
        scheduler = request.getfixturevalue("cluster").address
    yield Deployment(root, ("--scheduler", scheduler, "--block-size", 700))
    assert not [name for name in read_directory_tree(root) if ".nbdask/" in name]


def test_fit_predict_and_rerun(deployment):
    path = deployment.write_file("in/t.tsv", CLEAN)
    assert [deployment.run_command("fit", path)["skipped"] for _ in range(2)] == [False, True]
    assert deployment.read_counts() == oracles.counts(ROWS)
    assert [deployment.run_command("predict", path)["skipped"] for _ in range(2)] == [False, True]
    assert deployment.read_predictions()["prediction"] == [label for label, _ in ROWS]


def test_update_with_new_grown_and_recompressed_files(deployment):
    deployment.write_file("in/1.tsv", tsv(ROWS[:10]))
    deployment.write_file("in/2.tsv", tsv(ROWS[10:20]))
    deployment.run_command("fit", f"{deployment.root}/in")
    deployment.write_file("in/1.tsv.gz", gzip.compress(tsv(ROWS[:10]).encode()))
    deployment.write_file("in/2.tsv", tsv(ROWS[10:30]))
    deployment.write_file("in/3.tsv", tsv(ROWS[30:]))
    assert deployment.run_command("update", f"{deployment.root}/in")["added"] == 20
    assert deployment.read_counts() == oracles.counts(ROWS)
    assert deployment.run_command("update", f"{deployment.root}/in")["skipped"]


def test_rejected_rows_are_published_with_their_result_and_survive_updates(deployment):
    first_path = deployment.write_file("a.tsv", CLEAN + "ham\n")
    second_path = deployment.write_file("b.tsv", tsv(ROWS[:3]) + "spam\n")
    deployment.run_command("fit", first_path, "--max-rejected", 1)
    deployment.run_command("update", second_path, "--max-rejected", 1)
    deployment.run_command("update", deployment.write_file("c.tsv", tsv(ROWS[:5])))
    assert deployment.read_rejections("model") == [("a.tsv", 42), ("b.tsv", 5)]
    deployment.run_command("predict", first_path, "--max-rejected", 1)
    deployment.run_command("predict", second_path, "--max-rejected", 1)
    assert (len(deployment.read_predictions()["id"]), deployment.read_rejections("out")) == (
        3,
        [("b.tsv", 5)],
    )


def test_a_second_report_replaces_the_first(deployment):
    deployment.run_command("fit", deployment.write_file("t.tsv", CLEAN))
    reports = []
    for rows in (ROWS, ROWS[:7]):
        deployment.run_command(
            "predict",
            deployment.write_file("new.tsv", tsv(rows)),
            "--report",
            f"{deployment.root}/r.html",
        )
        reports.append(read_directory_tree(deployment.root)["/r.html"])
    assert b"<html" in reports[0]
    assert reports[0] != reports[1]


def test_unsorted_and_sorted_triples_give_the_same_result(deployment):
    labels = ("--labels", deployment.write_file("c.imat", sample_triples.LABELS))
    results = []
    for form in ("clean", "shuffled"):
        path = deployment.write_file(f"{form}.imat", sample_triples.FORMS[form])
        deployment.run_command("fit", path, *labels)
        deployment.run_command("predict", path, *labels)
        results.append((deployment.read_counts(), deployment.read_predictions()["prediction"]))
    assert results[0] == results[1]


def test_nearest_neighbours_with_an_update(deployment):
    deployment.run_command(
        "fit",
        deployment.write_file("a.tsv", tsv(ROWS[:10])),
        "--classifier",
        "knn",
        "--neighbors",
        1,
    )
    deployment.run_command("update", deployment.write_file("b.tsv", tsv(ROWS[10:21])))
    deployment.run_command("predict", deployment.write_file("t.tsv", tsv(ROWS[:21])))
    assert deployment.read_predictions()["neighbors"] == [
        [{"id": index, "distance": 0}] for index in range(21)
    ]


def test_multilabel_classification(deployment):
    rows = [(f"{label},all", text) for label, text in ROWS]
    deployment.run_command(
        "fit", path := deployment.write_file("t.tsv", tsv(rows)), "--label-separator", ","
    )
    assert deployment.run_command("predict", path)["metrics"]["micro_f1"] == 1
    assert deployment.read_predictions()["prediction"] == [["all", label] for label, _ in ROWS]


def test_the_linear_model(deployment):
    path = deployment.write_file("t.tsv", CLEAN)
    deployment.options = (*deployment.options[:2], "--block-size", "1MB")
    assert deployment.run_command("fit", path, "--classifier", "linear")["converged"]
    assert deployment.run_command("predict", path)["metrics"]["accuracy"] == 1


def test_filtering_a_share(deployment):
    deployment.run_command("fit", path := deployment.write_file("t.tsv", CLEAN))
    outputs = ("--out", f"{deployment.root}/kept", "--dropped", f"{deployment.root}/rest")
    summary = deployment.run_command("filter", path, "--class", "spam", "--share", 0.25, *outputs)
    lines = b"".join(read_directory_tree(f"{deployment.root}/kept").values()).splitlines()
    assert (summary["kept"], sum(line.startswith(b"spam") for line in lines)) == (10, 10)


def test_an_archive_and_fasttext_together(deployment):
    deployment.write_file("in/a.zip", sample_containers.FILES["t.zip"])
    deployment.write_file("in/b.txt", sample_containers.FASTTEXT)
    deployment.run_command("fit", f"{deployment.root}/in")
    assert deployment.read_counts() == oracles.counts(ROWS * 2)
