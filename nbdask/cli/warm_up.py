"""Precompiling the kernels of the common commands, by running those commands on the sample."""

import json
import logging
import tempfile
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from nbdask.commands.evaluate import evaluate
from nbdask.commands.explain import explain
from nbdask.commands.filter import filter_records
from nbdask.commands.fit import fit
from nbdask.commands.inspect import inspect
from nbdask.commands.run import run
from nbdask.commands.update import update
from nbdask.config.options import Options
from nbdask.features.partial_counts import PartialCounts
from nbdask.inference.loading import open_model
from nbdask.kernels.cache import get_cache_marker_path

#: The linear model has a separate kernel for each of these class counts.
_CLASS_COUNTS = (2, 4, 8, 16)


def _write_inputs(directory: Path) -> None:
    """Write the sample as CSV with each of `_CLASS_COUNTS`, as JSON Lines, and a few triples."""
    sample = files("nbdask").joinpath("sample", "train.tsv").read_text()
    rows = [line.split("\t")[1:] for line in sample.splitlines()[1:]]
    for class_count in _CLASS_COUNTS:
        lines = (f'c{index % class_count},"{text}"\n' for index, (_, text) in enumerate(rows))
        (directory / f"{class_count}.csv").write_text("".join(lines))
    records = (json.dumps({"label": label, "text": text, "meta": {}}) for label, text in rows)
    (directory / "rows.jsonl").write_text("\n".join(records))
    triples = (f"{10 + index % 3}\t{index}\t1\n" for index in range(4))
    (directory / "words.imat").write_text("".join(triples))
    (directory / "labels.imat").write_text("0\t1\n1\t0\n" * 2)


def _run_jobs(directory: Path) -> None:
    """Run each common job on the inputs in `directory`."""
    model = str(directory / "model")
    defaults = {
        "train": directory / "rows.jsonl",
        "test": directory / "rows.jsonl",
        "model": model,
        "out": directory / "out",
        "scheduler": "threads",
        "force": True,
    }

    def create_options(**overrides: Any) -> Options:
        return Options.parse(defaults | overrides)

    for class_count in _CLASS_COUNTS:
        fit(create_options(train=directory / f"{class_count}.csv", classifier="linear"))
    for settings in (
        {"classifier": "linear", "min_precision": 0.9, "top": 2, "keep": "meta"},
        {"classifier": "linear", "label_separator": ",", "min_df": 2},
        {"classifier": "knn"},
        {"classifier": "knn", "weighting": "tfidf"},
        {"tune": True},
        {"ngrams": 2, "min_df": 2},
    ):
        run(create_options(**settings))
        explain(model, ["my parcel is late"])
        inspect(model)
    update(create_options(train=directory / "2.csv"))
    evaluate(create_options(folds=2, out=None))
    filter_records(create_options(out=directory / "kept", class_="spam", share=0.5))
    triples = directory / "words.imat"
    labels = directory / "labels.imat"
    run(create_options(train=triples, test=triples, labels=labels, test_labels=labels, category=0))
    _compile_sharding_kernels(model)


def _compile_sharding_kernels(model_directory: str) -> None:
    """Split a model's counts into shards, which jobs do only for a large vocabulary."""
    counts = PartialCounts.from_counts(open_model(model_directory).model.read_counts())
    for dtype in (np.int32, np.int64):
        replace(
            counts, sums=counts.sums.astype(dtype), documents=counts.documents.astype(dtype)
        ).split_into_shards(2)


def precompile_kernels() -> None:
    """Fill the kernel cache, unless that has been done or no cache directory is writable."""
    marker_path = get_cache_marker_path("warm")
    if not marker_path or marker_path.exists():
        return
    logger = logging.getLogger("nbdask")
    logger.warning("Compiling kernels for all common commands. It takes about half a minute, once.")
    original_level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with tempfile.TemporaryDirectory() as directory:
            _write_inputs(Path(directory))
            _run_jobs(Path(directory))
    finally:
        logger.setLevel(original_level)
    marker_path.touch()
