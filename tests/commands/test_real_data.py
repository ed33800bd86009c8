"""Metrics on public data sets equal those of scikit-learn."""

import pytest
from sklearn.model_selection import train_test_split

from tests.support.running import ROOT, run_and_parse_json


@pytest.fixture
def run_rcv1(data, cli):
    """Return a function that runs a command on RCV1 with the named config file, if any."""

    def run_command(config, *options, command="run"):
        names = {"labels": "cats", "test": "testwords", "test-labels": "testcats"}
        paths = [
            part
            for key, name in names.items()
            for part in (f"--{key}", data(f"rcv1/{name}.imat.txt"))
        ]
        train = data("rcv1/words.imat.txt")
        config = config and ROOT / "configs" / config
        if command == "sweep":
            return run_and_parse_json("sweep", train, "--config", config, *paths, *options)
        paths += ["--train", train, "--model", cli.model, "--out", cli.out]
        return run_and_parse_json("run", config or cli.write("empty.toml", ""), *paths, *options)

    return run_command


@pytest.mark.parametrize("block_size", ["16MB", "333kB"])
def test_rcv1_category_6(run_rcv1, block_size):
    summary = run_rcv1("rcv1.toml", "--block-size", block_size)
    assert (summary["features"], summary["metrics"]["accuracy"]) == (31_331, 0.8975)
    assert summary["metrics"]["confusion"] == [[1798, 275], [135, 1792]]


@pytest.mark.parametrize(
    ("option", "value", "feature_count", "accuracy"),
    [
        ("--min-chi2", 1.5, 12_666, 0.88925),
        ("--min-df", 2, 18_330, 0.8955),
        ("--min-df", 5, 9_632, 0.89),
        ("--min-df", 10, 6_169, 0.88675),
        ("--min-df", 20, 4_046, 0.884),
    ],
)
def test_rcv1_selection(run_rcv1, option, value, feature_count, accuracy):
    summary = run_rcv1("rcv1.toml", option, value)
    assert (summary["features"], summary["metrics"]["accuracy"]) == (feature_count, accuracy)


@pytest.mark.parametrize("block_size", ["16MB", "20kB"])
def test_sms(data, cli, block_size):
    assert cli.fit(data("sms/sms.tsv"), "--block-size", block_size)["documents"] == 5574
    lines = data("sms/sms.tsv").read_bytes().splitlines(keepends=True)
    train, test = train_test_split(lines, random_state=1)
    cli.fit(cli.write("train.tsv", b"".join(train)), "--block-size", block_size)
    cli.predict(cli.write("test.tsv", b"".join(test)), "--block-size", block_size)
    assert round(cli.summary["metrics"]["accuracy"], 5) == 0.98852
    assert cli.summary["metrics"]["confusion"] == [[1206, 6], [10, 172]]


def test_the_latin_1_sms_file(data, cli):
    options = (data("sms/spam.csv"), "--label", "v1", "--text", "v2")
    message = cli.fit_fails(3, *options)
    assert "spam.csv, line 7" in message
    assert "--encoding latin-1" in message
    assert cli.fit(*options, "--encoding", "latin-1")["documents"] == 5572


@pytest.mark.parametrize(
    ("name", "document_count", "accuracy"),
    [
        ("thucnews", 10_000, pytest.approx(0.85, abs=0.02)),
        ("20news", 7_532, 0.7728),
        ("imdb", 25_000, 0.8136),
    ],
)
def test_text_corpora_with_no_options(data, cli, name, document_count, accuracy):
    cli.fit(data(f"{name}/train.tsv.gz"))
    assert len(cli.predict(data(f"{name}/test.tsv.gz"))["id"]) == document_count
    assert round(cli.summary["metrics"]["accuracy"], 4) == accuracy


@pytest.mark.parametrize(("metric", "accuracy"), [("euclidean", 0.82225), ("cosine", 0.90275)])
@pytest.mark.parametrize("block_size", ["16MB", "700kB"])
def test_rcv1_neighbours(run_rcv1, metric, accuracy, block_size):
    summary = run_rcv1("rcv1-knn.toml", "--metric", metric, "--block-size", block_size)
    assert summary["metrics"]["accuracy"] == accuracy


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_20_newsgroups_neighbours(data, cli):
    options = (
        "--classifier",
        "knn",
        "--neighbors",
        15,
        "--weighting",
        "tfidf",
        "--votes",
        "similarity",
    )
    cli.fit(data("20news/train.tsv.gz"), *options)
    cli.predict(data("20news/test.tsv.gz"))
    assert round(cli.summary["metrics"]["accuracy"], 4) == 0.7523


def test_rcv1_all_categories(run_rcv1):
    summary = run_rcv1(None)
    assert len(summary["classes"]) == 103
    assert [round(summary["metrics"][f"{average}_f1"], 5) for average in ("micro", "macro")] == [
        0.69769,
        0.30723,
    ]


def test_reuters_topics(data, cli):
    cli.fit(data("reuters/train.tsv.gz"), "--label-separator", ",")
    cli.predict(data("reuters/test.tsv.gz"))
    assert round(cli.summary["metrics"]["micro_f1"], 4) == 0.7632


def test_rcv1_sweep(run_rcv1):
    keys = ("min_df", "features", "accuracy", "chi2", "chi2_features", "chi2_accuracy")
    assert [
        [row[key] for key in keys] for row in run_rcv1("rcv1-sweep.toml", command="sweep")["sweep"]
    ] == [
        [1, 31_331, 0.8975, pytest.approx(2.9e-6, abs=1e-7), 31_331, 0.8975],
        [2, 18_330, 0.8955, pytest.approx(1.1883, abs=1e-4), 18_873, 0.89425],
        [5, 9_632, 0.89, pytest.approx(2.3768, abs=1e-4), 9_710, 0.88775],
        [10, 6_169, 0.88675, pytest.approx(3.3678, abs=1e-4), 6_793, 0.88425],
        [20, 4_046, 0.884, pytest.approx(5.136, abs=1e-4), 4_046, 0.87825],
    ]


def test_the_small_titanic_table(data, chunked_cli):
    options = ("--label", "survived", "--categorical", "sex,age group,PcClass,SibSp")
    assert chunked_cli.fit(data("titanic/entropyNotebookData.txt"), *options)["documents"] == 20
    rows = chunked_cli.predict(
        chunked_cli.write("new.csv", "sex,age group,PcClass,SibSp\nfemale,teen,1,Y\n")
    )
    assert (rows["prediction"], rows["probability"]) == (
        ["1"],
        [pytest.approx(0.9292035398230087, abs=1e-14)],
    )


def run_config(cli, name, train, *options):
    paths = ("--train", train, "--model", cli.model, "--out", cli.out)
    return run_and_parse_json("run", ROOT / "configs" / name, *paths, *options)


def test_the_titanic_and_sms_configs(data, cli):
    summary = run_config(cli, "titanic.toml", data("titanic/train.csv"))
    assert summary["documents"] + summary["training"]["documents"] == 891
    assert summary["documents"] >= 100
    assert summary["metrics"]["accuracy"] > 0.72
    assert run_config(cli, "sms.toml", data("sms/sms.tsv"))["metrics"]["accuracy"] > 0.97


def test_house_votes(data):
    summary = run_and_parse_json(
        "evaluate", data("house-votes"), "--config", ROOT / "configs/house-votes.toml"
    )
    assert (summary["documents"], summary["metrics"]["accuracy"]) == (232, 212 / 232)


def test_joint_bayes_on_the_irises(data, cli):
    run_config(
        cli, "iris.toml", data("iris/iris.data"), "--test", cli.write("new.data", "7,3,5,2\n")
    )
    assert list(cli.rows()["probabilities"][0].values()) == [
        0,
        pytest.approx(13 / 17),
        pytest.approx(4 / 17),
    ]


def test_public_files_in_their_original_formats(data, cli):
    cli.fit(data("banking77/train.csv"))
    cli.predict(data("banking77/test.csv"))
    assert round(cli.summary["metrics"]["accuracy"], 5) == 0.79578

    train, test = (
        (data(f"emotion/{split}_text.txt"), "--labels", data(f"emotion/{split}_labels.txt"))
        for split in ("train", "test")
    )
    cli.fit(*train, "--format", "lines")
    cli.predict(*test, "--format", "lines")
    assert round(cli.summary["metrics"]["accuracy"], 4) == 0.6319

    assert cli.fit(data("cooking/cooking.train"))["features"] == 7_819
    cli.predict(data("cooking/cooking.valid"))
    assert round(cli.summary["metrics"]["micro_f1"], 4) == 0.1128

    summary = cli.fit(data("polarity/review_polarity.tar.gz"), "--format", "folders")
    assert (summary["documents"], summary["features"]) == (2_000, 39_659)


def test_reuters_in_svmlights_format_and_the_mushrooms(data, cli):
    assert cli.fit(data("reuters-svmlight/reuters.trn.bz2"))["features"] == 8_156
    cli.predict(data("reuters-svmlight/reuters.tst.bz2"))
    assert round(cli.summary["metrics"]["accuracy"], 5) == 0.95756

    path = data("mushroom/agaricus-lepiota.data")
    names = ",".join(f"c{index}" for index in range(22))
    assert cli.fit(path, "--names", f"label,{names}", "--categorical", "*")["features"] == 117
    cli.predict(path)
    assert round(cli.summary["metrics"]["accuracy"], 5) == 0.95667
