"""A process that loads a model and predicts a list of texts imports neither Dask nor pandas."""

import subprocess
import sys

import pytest

import nbdask
from tests.support.sample_tables import ROWS

#: Predicts with each model in its arguments. The final sigma takes the tokenizer's slow path.
SCRIPT = """
import sys
import nbdask

for directory in sys.argv[1:]:
    model = nbdask.load(directory)
    for texts in ([], ["win cash"], ["lunch ΟΔΟΣ"] * 100):
        assert len(model.predict(texts)) == len(model.predict_proba(texts)) == len(texts)
print(*sys.modules)
"""


@pytest.fixture(scope="module")
def imported_modules(tmp_path_factory):
    stop_words_path = tmp_path_factory.mktemp("input") / "stop_words.txt"
    stop_words_path.write_text("note\n")
    results = [
        nbdask.fit(ROWS, ngrams=2, min_df=2, stop_words=stop_words_path),
        nbdask.fit(ROWS, label_separator=",", token_pattern=r"\w+"),
        nbdask.fit(ROWS, classifier="linear", subwords=True),
        nbdask.fit(ROWS, classifier="knn", weighting="tfidf"),
    ]
    command = [sys.executable, "-c", SCRIPT, *(result.model for result in results)]
    return set(subprocess.check_output(command, text=True).split())


def test_predicting_texts_does_not_import_dask(imported_modules):
    assert not imported_modules & {"dask", "distributed", "nbdask.runtime"}


def test_predicting_texts_does_not_import_pandas(imported_modules):
    assert "pandas" not in imported_modules
