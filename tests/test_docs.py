import doctest
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nbdask
import nbdask.estimators
from nbdask.config.options import Options, format_option_key
from tests.support.running import ROOT, run_and_parse_json, run_cli


def test_the_python_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_and_parse_json("demo", ".")
    failed, attempted = doctest.testfile(str(ROOT / "docs/python.md"), module_relative=False)
    assert (failed, attempted > 10) == (0, True)


def test_the_usage_page_lists_every_option():
    listed = set(re.findall(r"--([a-z0-9-]+)", (ROOT / "docs/usage.md").read_text()))
    assert set(map(format_option_key, Options.model_fields)) - listed == {"train", "steps"}


@pytest.mark.parametrize("package", [nbdask, nbdask.estimators])
def test_every_public_function_and_class_has_an_example_that_runs(package):
    public = (getattr(package, name) for name in package.__all__)
    for item in (item for item in public if not item.__name__.endswith("Error")):
        tests = doctest.DocTestFinder().find(item, globs={"nbdask": nbdask, item.__name__: item})
        results = [doctest.DocTestRunner().run(test) for test in tests]
        assert (
            sum(result.failed for result in results),
            any(result.attempted for result in results),
        ) == (0, True), item


def run_page_examples(page):
    """Run a page's code in the current directory, and check the output that it quotes."""
    printed = ""
    namespace = {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.S):
        if language == "python":
            exec(block, namespace)
        elif language == "toml":
            Path(block.split()[1]).write_text(block)
        elif language == "text" and printed:
            assert all(" ".join(part.split()) in printed for part in block.split("...")), printed
        if language != "sh":
            continue
        for line in block.splitlines():
            if line.startswith("nbdask "):
                code, out, message = run_cli(*shlex.split(line)[1:])
                assert code == 0, message
                printed = " ".join(out.split())
            else:
                subprocess.run(re.sub("^python", sys.executable, line), shell=True, check=True)
    return namespace


def test_the_tutorial(data, tmp_path, monkeypatch):
    for path in (data("banking77/train.csv"), data("banking77/test.csv"), ROOT / "jobs/nightly.py"):
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    doubtful = run_page_examples("docs/tutorial.md")["checked"].nsmallest(20, "label_probability")
    assert "There is a payment I don't recognise!" in list(doubtful.text)
    assert run_and_parse_json("inspect", "models/2027-01-02")["documents"] == 13_083


def test_the_recipes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_and_parse_json("demo", ".")
    run_page_examples("docs/recipes.md")
    assert run_and_parse_json("inspect", "tagger")["classes"] == ["billing", "delivery", "urgent"]
    assert [run_and_parse_json("inspect", name)["documents"] for name in ("routed", "answers")] == [
        60,
        60,
    ]


def test_every_link_in_the_manual_has_a_target():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
            assert anchor in [item.lower().replace(" ", "-") for item in headings], (page, anchor)
