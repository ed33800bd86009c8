"""Search a pipeline of nbdask's estimators with dask-ml: python jobs/grid_search.py [FILE]

FILE has a label, a tab and a text on each line. Without it, the demo's messages are used.
"""

import sys
from importlib.resources import files
from pathlib import Path

from dask_ml.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from nbdask.estimators import ComplementNB, CountVectorizer, SelectChi2, TfidfTransformer

if __name__ == "__main__":
    source = Path(sys.argv[1]) if sys.argv[1:] else files("nbdask") / "sample" / "train.tsv"
    lines = source.read_text(encoding="utf-8").split("\n")
    rows = [line.split("\t")[-2:] for line in lines if line.strip()]
    labels, texts = map(list, zip(*(row for row in rows if row != ["label", "text"]), strict=True))

    pipeline = make_pipeline(CountVectorizer(), SelectChi2(), TfidfTransformer(), ComplementNB())
    grid = {
        "countvectorizer__ngram_range": [(1, 1), (1, 2)],
        "selectchi2__k": [300, "all"],
        "complementnb__alpha": [0.1, 1.0],
    }
    search = GridSearchCV(pipeline, grid, cv=3).fit(texts, labels)
    print(f"accuracy {search.best_score_:.4f} with {search.best_params_}")
