"""The HTML report, as a parser and as Chromium see it."""

import re
import shutil
from html.parser import HTMLParser

import pytest
from playwright.sync_api import sync_playwright

from tests.support.oracles import tsv
from tests.support.running import assert_exit_code, run_and_parse_json, run_cli

SCRIPT_TAG = "<script>document.title='run'</script>"


class ParsedPage(HTMLParser):
    """Collects the start tags, with their attributes, and the text nodes."""

    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.texts = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text.strip())


@pytest.fixture
def input_path(cli):
    names = [SCRIPT_TAG, "体育", "$x^$", "\x1b[31m"]
    rows = [
        (f"id{index}", names[index % 4], f"secret w{(index + (index % 9 == 0)) % 4} <b>")
        for index in range(60)
    ]
    return cli.write("t.tsv", tsv(rows, "id\tlabel\ttext\n"))


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


def test_chromium_shows_the_page_and_runs_none_of_the_users_text(cli, input_path, browser):
    cli.fit(input_path)
    cli.predict(input_path, "--report", cli.folder / "report.html")
    tab = browser.new_page()
    tab.goto((cli.folder / "report.html").as_uri())
    page = ParsedPage(tab.content())
    tags = [tag for tag, _ in page.tags]
    assert (tags.count("svg"), tags.count("script")) == (3, 0)
    assert tab.title().startswith("nbdask predict: t.tsv, 20")
    assert {SCRIPT_TAG, "体育", "$x^$", "\\x1b[31m", "id9"} <= set(page.texts)
    assert f"{cli.summary['metrics']['accuracy']:.5f}" in page.texts
    assert not any("secret w" in text for text in page.texts)
    assert not [
        name for _, attributes in page.tags for name in attributes if re.search("href|src", name)
    ]
    assert all(attributes["aria-label"] for tag, attributes in page.tags if tag == "svg")


def test_the_page_fits_a_phone_follows_dark_mode_and_prints_every_row(cli, browser):
    format_label = "a_long_name_of_an_intent_that_differs_at_its_end_{}".format
    rows = [
        (format_label(index % 77), f"w{index % 77} w{index % 5}" if index % 7 else "w1")
        for index in range(770)
    ]
    path = cli.write("t.tsv", tsv(rows))
    cli.fit(path)
    cli.predict(path, "--report", cli.folder / "report.html")
    tab = browser.new_page(viewport={"width": 390, "height": 800}, color_scheme="dark")
    tab.goto((cli.folder / "report.html").as_uri())
    format_overflow_query = (
        "[...document.querySelectorAll('html, section > div')].filter(e => e.{0} > e.{1} + "
        "1).length"
    ).format
    assert tab.evaluate(format_overflow_query("scrollWidth", "clientWidth")) == 0
    assert tab.locator("svg text").first.bounding_box()["height"] >= 12
    assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 22, 28)"
    assert tab.locator("dl").bounding_box()["y"] < 300
    tab.emulate_media(media="print")
    assert (
        tab.evaluate(format_overflow_query("scrollHeight", "offsetHeight").replace("html, ", ""))
        == 0
    )
    assert tab.get_by_label("By class, worst first").locator("tbody tr:visible").count() == 77

    output = run_cli("evaluate", path, "--model", cli.model)[1]
    assert "and 67 more" in output
    output += run_cli("explain", "--model", cli.model, "w1 w3")[1]
    assert max(map(len, output.splitlines())) <= 80


@pytest.mark.parametrize(
    ("command", "title"),
    [
        (("run", "job.toml"), "Confusion"),
        (
            ("run", "job.toml", "--train", "tags.tsv", "--label-separator", ","),
            "Precision against recall",
        ),
        (("fit", "t.tsv", "--model", "m", "--min-precision", 0.5), "Threshold"),
        (("evaluate", "t.tsv", "--folds", 3), "Folds"),
        (("sweep", "t.tsv", "--test", "t.tsv", "--min-df", "1,20"), "Selection"),
    ],
)
def test_each_job_writes_a_report(cli, input_path, monkeypatch, command, title):
    monkeypatch.chdir(cli.folder)
    cli.write("job.toml", 'train = "t.tsv"')
    cli.write("tags.tsv", "a\tlate parcel\nb\twrong fee\na,b\tlate fee\n" * 10)
    for _ in range(2):
        run_and_parse_json(*command, "--report", "pages/report.html")
    texts = ParsedPage((cli.folder / "pages/report.html").read_text()).texts
    assert {title, "Most telling features", "Settings"} <= set(texts)
    assert "no nbdask report" in assert_exit_code(2, *command, "--report", input_path)
