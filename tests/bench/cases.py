"""The benchmark jobs and their peers. An amount in braces in a title scales with the size."""

import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tests.bench.commands import Job, build_peer_command, create_job
from tests.bench.inputs import read_text

CASES = {}


@dataclass(frozen=True)
class Case:
    #: A `Job`, or the command line of something that has no other interfaces.
    job: Job | list
    #: Command lines by name. A name that starts with "our" is another nbdask job, for comparison.
    peers: dict = field(default_factory=dict)
    #: These run once, and `reset` before every run. Neither is timed.
    setup_commands: tuple = ()
    reset: Callable = lambda: None


def register_case(name, title, is_scalable=True):
    """Register a function that builds a `Case` from `Inputs`, under a `name` for --only.

    A case that is not scalable runs at the first size alone.
    """

    def register(build_case):
        CASES[name] = title, build_case, is_scalable
        return build_case

    return register


def create_fit_job(inputs, *paths, model_name="model", **options):
    return create_job(
        "fit", *paths, model=f"{inputs.directory}/{model_name}", force=True, **options
    )


def create_run_job(inputs, train, test, **options):
    return create_job("run", train, test, out=f"{inputs.directory}/out", force=True, **options)


def build_sklearn_command(inputs, train, test, tokens="words"):
    return build_peer_command(
        "text.run_sklearn", train, tokens, test, inputs.directory / "peer.parquet"
    )


def save_sklearn_pipeline(inputs):
    path = inputs.directory / f"{inputs.size}-pipeline.pickle"
    if not path.exists():
        command = build_peer_command("text.save_pipeline", inputs.tenth_tsv, path)
        subprocess.run(command, check=True, capture_output=True)
    return path


def create_text_fit_case(inputs, path, tokens="words", **options):
    """Compare a fit with word counters. scikit-learn takes minutes, so it gets small inputs."""
    peers = {"Polars": build_peer_command("counting.count_with_polars", path, tokens)}
    if not path.endswith((".csv", ".parquet", ".jsonl")):
        peers["DuckDB"] = build_peer_command("counting.count_with_duckdb", path, tokens)
    if path.endswith(".tsv") and tokens == "words":
        peers["ClickHouse"] = build_peer_command("counting.count_with_chdb", path)
    if inputs.size <= 10**8 and not path.endswith("parquets"):
        peers["scikit-learn"] = build_peer_command("text.run_sklearn", path, tokens)
    return Case(create_fit_job(inputs, path, **options), peers)


@register_case("small", "fit and predict, the SMS file", is_scalable=False)
def build_small_case(inputs):
    path = inputs.get_source("small")
    return Case(
        create_run_job(inputs, path, path),
        {"scikit-learn": build_sklearn_command(inputs, path, path)},
    )


@register_case("text", "fit, {1 GB} of text")
def build_text_case(inputs):
    path = inputs.text_tsv
    others = {"scikit-learn": "text.run_sklearn", "Spark MLlib": "text.fit_spark"}
    peers = create_text_fit_case(inputs, path).peers | {
        name: build_peer_command(function_name, path) for name, function_name in others.items()
    }
    return Case(create_fit_job(inputs, path), peers)


@register_case("predict", "predict, {1 GB} of text")
def build_predict_case(inputs):
    fit_command = create_fit_job(inputs, inputs.text_tsv).build_cli_command()
    paths = {"model": f"{inputs.directory}/model", "out": f"{inputs.directory}/out"}
    return Case(
        create_job("predict", inputs.text_tsv, force=True, **paths),
        {"our fit": fit_command},
        [fit_command],
    )


@register_case("tenfold", "fit, 10 GB of text", is_scalable=False)
def build_tenfold_case(inputs):
    return Case(
        create_fit_job(inputs, inputs.tenfold_tsv),
        {"our 1 GB": create_fit_job(inputs, inputs.text_tsv).build_cli_command()},
    )


@register_case("tenth", "fit, {100 MB} of text")
def build_tenth_case(inputs):
    path = inputs.tenth_tsv
    peers = create_text_fit_case(inputs, path).peers | {
        "dask-ml": build_peer_command("text.fit_dask_ml", path)
    }
    return Case(create_fit_job(inputs, path), peers)


def register_text_fit(name, title, source, tokens="words", **options):
    def build_case(inputs):
        return create_text_fit_case(inputs, getattr(inputs, source), tokens, **options)

    CASES[name] = title, build_case, True


register_text_fit("messages", "fit, {250 MB} of one-line texts", "messages_tsv")
register_text_fit("long", "fit, {250 MB} of long documents", "long_tsv")
register_text_fit("cyrillic", "fit, {250 MB} of Cyrillic", "cyrillic_tsv", "unicode")
register_text_fit("chinese", "fit, {100 MB} of Chinese", "chinese_tsv", "characters")
register_text_fit("bigrams", "fit, {250 MB} with bigrams", "quarter_tsv", "bigrams", ngrams=2)
register_text_fit("ngrams", "fit, {30 million} random bigrams", "ngrams_tsv", "bigrams", ngrams=2)
register_text_fit("gzip", "fit, {250 MB} in one gzip", "quarter_tsv_gz")
register_text_fit("csv", "fit, {250 MB} of quoted CSV", "quarter_csv")
register_text_fit("parquet", "fit, {250 MB} as Parquet", "quarter_parquet")
register_text_fit("jsonl", "fit, {250 MB} as JSON Lines", "quarter_jsonl")
register_text_fit("files", "fit, {100 MB} in {5,000} files", "files")
register_text_fit("parquets", "fit, {100 MB} in {5,000} Parquet files", "parquets")
register_text_fit("classes", "fit, {5,000} classes x {1 million} words", "classes_tsv")


@register_case("fasttext", "fit, {300 MB} in fastText's format")
def build_fasttext_case(inputs):
    return Case(
        create_fit_job(inputs, inputs.third_train),
        {"our TSV": create_fit_job(inputs, inputs.third_tsv).build_cli_command()},
    )


@register_case("svmlight", "fit, {300 MB} in svmlight's format")
def build_svmlight_case(inputs):
    peers = {"load_svmlight_file": build_peer_command("tables.read_svmlight", inputs.third_svm)}
    return Case(create_fit_job(inputs, inputs.third_svm), peers)


@register_case("folders", "fit, {300 MB} in {50,000} files in class directories")
def build_folders_case(inputs):
    peers = {
        "load_files + CountVectorizer": build_peer_command(
            "text.count_class_directories", inputs.class_directories
        )
    }
    return Case(create_fit_job(inputs, inputs.class_directories, format="folders"), peers)


@register_case("predict_classes", "fit and predict, {5,000} classes x {1 million} words")
def build_predict_classes_case(inputs):
    # At full size, scikit-learn's two dense tables would need 80 GB.
    path = inputs.classes_tsv
    peers = (
        {"scikit-learn": build_sklearn_command(inputs, path, path)} if inputs.size <= 10**8 else {}
    )
    return Case(create_run_job(inputs, path, path), peers)


@register_case("tfidf", "fit and predict with tf-idf, {100 MB}")
def build_tfidf_case(inputs):
    path = inputs.tenth_tsv
    peers = {"scikit-learn": build_sklearn_command(inputs, path, path, "tfidf")}
    return Case(create_run_job(inputs, path, path, weighting="tfidf"), peers)


@register_case("folds", "10-fold cross-validation, {250 MB}")
def build_folds_case(inputs):
    path = inputs.quarter_tsv
    peers = {"scikit-learn": build_peer_command("text.cross_validate_sklearn", path)}
    return Case(
        create_job("evaluate", path, folds=10),
        peers | {"our fit": create_fit_job(inputs, path).build_cli_command()},
    )


@register_case("folds_whole", "10-fold cross-validation, {1 GB}")
def build_folds_whole_case(inputs):
    path = inputs.text_tsv
    return Case(
        create_job("evaluate", path, folds=10),
        {"our fit": create_fit_job(inputs, path).build_cli_command()},
    )


@register_case("sweep", "sweep of 10 selections, {100 MB}")
def build_sweep_case(inputs):
    paths = inputs.tenth_tsv, inputs.queries_tsv
    return Case(
        create_job("sweep", *paths),
        {"scikit-learn": build_peer_command("text.sweep_sklearn", *paths)},
    )


@register_case("update", "update a model of {100 MB} with {250 MB}")
def build_update_case(inputs):
    def reset():
        shutil.rmtree(inputs.directory / "updated", ignore_errors=True)
        shutil.copytree(inputs.directory / "model", inputs.directory / "updated")

    new_path = inputs.quarter_tsv
    pipeline_path = save_sklearn_pipeline(inputs)
    peers = {
        "scikit-learn": build_peer_command(
            "text.update_sklearn", pipeline_path, new_path, inputs.directory / "peer.pickle"
        )
    }
    job = create_job("update", new_path, model=f"{inputs.directory}/updated")
    return Case(job, peers, [create_fit_job(inputs, inputs.tenth_tsv).build_cli_command()], reset)


@register_case("merge", "merge models of {1 GB} and {250 MB}")
def build_merge_case(inputs):
    paths_by_model = {"first": inputs.text_tsv, "second": inputs.quarter_tsv}
    setup_commands = [
        create_fit_job(inputs, path, model_name=name).build_cli_command()
        for name, path in paths_by_model.items()
    ]
    models = [f"{inputs.directory}/{name}" for name in paths_by_model]
    job = create_job("merge", models, model=f"{inputs.directory}/updated", force=True)
    return Case(
        job,
        {"our refit": create_fit_job(inputs, *paths_by_model.values()).build_cli_command()},
        setup_commands,
    )


@register_case("explain", "explain one text, with a model of {100 MB}")
def build_explain_case(inputs):
    peers = {
        "scikit-learn": build_peer_command(
            "text.predict_with_saved_pipeline", save_sklearn_pipeline(inputs), "a fine film"
        )
    }
    job = create_job("explain", "a fine film", model=f"{inputs.directory}/model")
    return Case(job, peers, [create_fit_job(inputs, inputs.tenth_tsv).build_cli_command()])


@register_case("table", "fit, {10 million} rows of categories")
def build_table_case(inputs):
    columns = ",".join(f"c{index}" for index in range(8))
    peers = {"scikit-learn": build_peer_command("tables.fit_categorical_table", inputs.table_csv)}
    return Case(create_fit_job(inputs, inputs.table_csv, categorical=columns), peers)


def get_triple_paths(inputs):
    return f"{inputs.triples}/words.imat", f"{inputs.triples}/cats.imat"


def create_one_category_case(inputs, words, cats):
    peers = {"Polars + scikit-learn": build_peer_command("tables.fit_one_category", words, cats, 6)}
    return Case(create_fit_job(inputs, words, labels=cats, category=6), peers)


@register_case("triples", "fit, {1 GB} of triples, one category")
def build_triples_case(inputs):
    return create_one_category_case(inputs, *get_triple_paths(inputs))


@register_case("unsorted", "fit, {1 GB} of unsorted triples")
def build_unsorted_case(inputs):
    return create_one_category_case(inputs, inputs.unsorted_imat, get_triple_paths(inputs)[1])


@register_case("categories", "fit, {1 GB} of triples, 103 categories")
def build_categories_case(inputs):
    words, cats = get_triple_paths(inputs)
    peers = {"Polars + scikit-learn": build_peer_command("tables.fit_all_categories", words, cats)}
    return Case(create_fit_job(inputs, words, labels=cats), peers)


@register_case("predict_categories", "fit and predict, {1 GB} of triples, 103 categories")
def build_predict_categories_case(inputs):
    words, cats = get_triple_paths(inputs)
    peer = build_peer_command(
        "tables.fit_all_categories", words, cats, inputs.directory / "peer.parquet"
    )
    job = create_run_job(inputs, words, words, labels=cats, test_labels=cats)
    return Case(job, {"Polars + scikit-learn": peer})


def create_knn_case(inputs, references, queries, k, **peers):
    peers = {"sp-matmul-rs": "neighbors.run_topn_on_text"} | peers
    return Case(
        create_run_job(
            inputs, references, queries, classifier="knn", weighting="tfidf", neighbors=k
        ),
        {
            name: build_peer_command(function_name, references, queries, k)
            for name, function_name in peers.items()
        },
    )


@register_case("knn", "kNN, {100,000} x {40,000}, k = 10")
def build_knn_case(inputs):
    scikit = {"scikit-learn": "neighbors.run_sklearn_knn"}
    return create_knn_case(inputs, inputs.references_tsv, inputs.queries_tsv, 10, **scikit)


@register_case("knn_triples", "kNN, {100,000} x {40,000} RCV1 triples, k = 10")
def build_knn_triples_case(inputs):
    directories = inputs.reference_triples, inputs.query_triples
    labels = {"labels": f"{directories[0]}/cats.imat", "test_labels": f"{directories[1]}/cats.imat"}
    options = {"category": 6, "classifier": "knn", "weighting": "tfidf", "neighbors": 10}
    job = create_run_job(
        inputs, *(f"{directory}/words.imat" for directory in directories), **labels, **options
    )
    return Case(
        job, {"sp-matmul-rs": build_peer_command("neighbors.run_topn_on_triples", *directories, 10)}
    )


@register_case("knn_identical", "kNN, {600,000} identical documents against themselves")
def build_knn_identical_case(inputs):
    path = inputs.identical_tsv
    tenth = inputs.slice_lines("identical_tsv", 60_000)
    return Case(
        create_knn_case(inputs, path, path, 10).job,
        {"our tenth of it": create_knn_case(inputs, tenth, tenth, 10).job.build_cli_command()},
    )


@register_case("knn_tenfold", "kNN, 1,000,000 x 4,000, k = 10", is_scalable=False)
def build_knn_tenfold_case(inputs):
    queries = inputs.slice_lines("queries_tsv", 4000)
    tenth = create_knn_case(inputs, inputs.references_tsv, queries, 10).job.build_cli_command()
    return Case(
        create_knn_case(inputs, inputs.million_tsv, queries, 10).job, {"our 100,000": tenth}
    )


@register_case("knn_large_k", "kNN, {100,000} x {10,000}, k = 500")
def build_knn_large_k_case(inputs):
    return create_knn_case(
        inputs, inputs.references_tsv, inputs.slice_lines("queries_tsv", 10_000), 500
    )


@register_case("knn_short", "kNN, {300,000} x {40,000} one-line texts, k = 10")
def build_knn_short_case(inputs):
    queries = inputs.slice_lines("messages_tsv", 40_000, skipped_count=300_000)
    return create_knn_case(inputs, inputs.slice_lines("messages_tsv", 300_000), queries, 10)


@register_case("splits", "fit, 2,000 splits of 1 kB", is_scalable=False)
def build_splits_case(inputs):
    path = inputs.slice_lines("messages_tsv", 27_000)
    return Case(create_fit_job(inputs, path, block_size=Path(path).stat().st_size // 2000))


def build_linear_peer_commands(inputs, path):
    return {
        "tf-idf LinearSVC": build_peer_command("tuned.fit_linear_svc", path),
        "fastText": build_peer_command("tuned.fit_fasttext", inputs.convert_to_fasttext(path)),
    }


@register_case("linear", "linear, fit on the corpus of --tune", is_scalable=False)
def build_linear_case(inputs):
    path = inputs.get_source("tune")[0]
    return Case(
        create_fit_job(inputs, path, classifier="linear"), build_linear_peer_commands(inputs, path)
    )


@register_case("tune", "--tune on that corpus, against one fit of each peer", is_scalable=False)
def build_tune_case(inputs):
    path = inputs.get_source("tune")[0]
    return Case(create_fit_job(inputs, path, tune=True), build_linear_peer_commands(inputs, path))


@register_case("linear_tenth", "linear, fit on {100 MB}")
def build_linear_tenth_case(inputs):
    path = inputs.tenth_tsv
    return Case(
        create_fit_job(inputs, path, classifier="linear"), build_linear_peer_commands(inputs, path)
    )


@register_case("linear_whole", "linear, fit on {1 GB}")
def build_linear_whole_case(inputs):
    tenth = create_fit_job(inputs, inputs.tenth_tsv, classifier="linear").build_cli_command()
    return Case(
        create_fit_job(inputs, inputs.text_tsv, classifier="linear"), {"our tenth of it": tenth}
    )


def create_fitted_model_case(inputs, command, path, *peer_arguments, **options):
    """Compare `command` on a default linear model with a script on a fastText model."""
    train = inputs.get_source("tune")[0]
    peer_model = inputs.directory / "fasttext.bin"
    setup_commands = [
        create_fit_job(inputs, train, classifier="linear").build_cli_command(),
        build_peer_command("tuned.fit_fasttext", inputs.convert_to_fasttext(train), peer_model),
    ]
    paths = {"model": f"{inputs.directory}/model", "out": f"{inputs.directory}/{command}"}
    peer = build_peer_command(
        f"tuned.{command}_with_fasttext",
        peer_model,
        path,
        inputs.directory / "peer",
        *peer_arguments,
    )
    return Case(
        create_job(command, path, force=True, **paths, **options),
        {"fastText": peer},
        setup_commands,
    )


@register_case("linear_predict", "linear, predict on {300 MB}")
def build_linear_predict_case(inputs):
    return create_fitted_model_case(inputs, "predict", inputs.third_tsv)


@register_case("linear_filter", "linear, filter {300 MB} of JSON Lines")
def build_linear_filter_case(inputs):
    name = read_text(inputs.get_source("tune")[0])["label"][0].as_py()
    return create_fitted_model_case(inputs, "filter", inputs.third_jsonl, name, class_=name)


def create_call_case(name, path, peer):
    return Case(
        build_peer_command(f"calls.{name}", path, "nbdask"),
        {peer: build_peer_command(f"calls.{name}", path, peer)},
    )


@register_case("vectorizer", "CountVectorizer.fit_transform, {100 MB} (the call alone)")
def build_vectorizer_case(inputs):
    return create_call_case("time_vectorizer", inputs.tenth_tsv, "scikit-learn")


@register_case("estimator", "MultinomialNB.fit, a Dask array of {1 GB} of text (the call alone)")
def build_estimator_case(inputs):
    return create_call_case("time_array_fit", inputs.text_tsv, "dask-ml")


@register_case(
    "latency", "a loaded model, 1,000 calls of one text (the calls alone)", is_scalable=False
)
def build_latency_case(inputs):
    return create_call_case("time_single_predictions", inputs.get_source("small"), "scikit-learn")


@register_case("accuracy", "linear, fit and predict the corpus of --tune", is_scalable=False)
def build_accuracy_case(inputs):
    train, test = inputs.get_source("tune")
    peers = {
        "our Naive Bayes": create_run_job(inputs, train, test).build_cli_command(),
        "our --tune": create_run_job(inputs, train, test, tune=True).build_cli_command(),
        "scikit-learn Naive Bayes": build_sklearn_command(inputs, train, test),
        "tf-idf LinearSVC": build_peer_command("tuned.run_linear_svc", train, test),
        "fastText": build_peer_command("tuned.run_fasttext", train, test),
    }
    return Case(create_run_job(inputs, train, test, classifier="linear").build_cli_command(), peers)
