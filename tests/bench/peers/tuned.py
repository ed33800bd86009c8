"""The accurate peers: a linear SVM, and fastText."""

import json
import multiprocessing
import os
import tempfile

from tests.bench.peers.text import read_text_frame


def _separate_chinese_characters(texts):
    """Put spaces around Chinese characters, without which the peers would see no words."""
    return texts.str.replace("([\u4e00-\u9fff])", r" \1 ", regex=True)


def run_linear_svc(train, test):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    train = read_text_frame(train)
    test = read_text_frame(test)
    words = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), token_pattern=r"\w+")
    model = make_pipeline(words, LinearSVC()).fit(
        _separate_chinese_characters(train["text"]), train["label"]
    )
    return model.score(_separate_chinese_characters(test["text"]), test["label"])


def run_fasttext(train, test):
    import fasttext

    with tempfile.TemporaryDirectory() as directory:
        for name, path in (("train", train), ("test", test)):
            frame = read_text_frame(path).sample(frac=1, random_state=0)
            words = (
                _separate_chinese_characters(frame["text"])
                .str.lower()
                .str.findall(r"\w+")
                .str.join(" ")
            )
            with open(f"{directory}/{name}", "w") as file:
                file.writelines("__label__" + frame["label"] + " " + words + "\n")
        settings = {"epoch": 25, "lr": 1, "wordNgrams": 2, "thread": 2, "verbose": 0}
        return fasttext.train_supervised(f"{directory}/train", **settings).test(
            f"{directory}/test"
        )[1]


def fit_linear_svc(train):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.svm import LinearSVC

    train = read_text_frame(train)
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    return LinearSVC().fit(words.fit_transform(train["text"]), train["label"]).n_features_in_


def fit_fasttext(train, model=None):
    """Fit on `train`, which is in fastText's format, and save to the path `model` if given."""
    import fasttext

    settings = {"epoch": 25, "lr": 1, "wordNgrams": 2, "thread": os.cpu_count(), "verbose": 0}
    fitted = fasttext.train_supervised(train, **settings)
    if model:
        fitted.save_model(model)
    return len(fitted.words)


def _read_line_range(path, start, stop):
    """Yield the lines that begin between the byte offsets `start` and `stop`."""
    with open(path, "rb") as file:
        file.seek(start)
        start += len(file.readline()) if start else 0
        for line in file:
            if start > stop:
                return
            start += len(line)
            yield line


def _predict_top_label(text):
    ((probability, label),) = _MODEL[0].f.predict(text.lower() + "\n", 1, 0.0, "strict")
    return probability, label


def _predict_range(task):
    path, start, stop, out = task
    count = 0
    with open(f"{out}-{start}", "w") as results:
        for line in _read_line_range(path, start, stop):
            probability, label = _predict_top_label(line.decode().rstrip("\n").partition("\t")[2])
            count += bool(results.write(f"{label}\t{probability}\n"))
    return count


def _filter_range(task):
    path, start, stop, out, name = task
    count = 0
    with open(f"{out}-{start}", "wb") as output:
        for line in _read_line_range(path, start, stop):
            if (
                _predict_top_label(json.loads(line)["text"].replace("\n", " "))[1]
                == f"__label__{name}"
            ):
                count += bool(output.write(line))
    return count


_MODEL = []


def _map_file_ranges(function, model, path, *arguments):
    """Sum `function` over one byte range of `path` per core, in processes that share the model."""
    import fasttext

    _MODEL.append(fasttext.load_model(model))
    core_count = os.cpu_count()
    size = os.path.getsize(path)
    tasks = [
        (path, size * index // core_count, size * (index + 1) // core_count, *arguments)
        for index in range(core_count)
    ]
    with multiprocessing.get_context("fork").Pool(core_count) as pool:
        return sum(pool.map(function, tasks))


def predict_with_fasttext(model, path, out):
    return _map_file_ranges(_predict_range, model, path, out)


def filter_with_fasttext(model, path, out, name):
    return _map_file_ranges(_filter_range, model, path, out, name)
