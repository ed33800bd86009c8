"""A failure of stdout is one line, and no control character from the input reaches a terminal."""

import logging
import os
import subprocess

import pytest

from tests.support.running import NBDASK, assert_exit_code, run_cli
from tests.support.sample_tables import CLEAN

ESCAPE_SEQUENCE = "\x1b]0;title\x07\x9b\r"


def run_process(*arguments, **streams):
    command = [*NBDASK, *map(str, arguments)]
    process = subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False, **streams)
    return process.returncode, process.stderr.splitlines()


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_a_full_stdout_is_one_line(flag):
    with open("/dev/full", "w") as full_device:
        exit_code, (line,) = run_process(flag, stdout=full_device)
    assert exit_code == 75
    assert "stdout: No space left" in line


def test_a_full_stdout_does_not_undo_the_job(cli):
    training_path = cli.write("t.tsv", CLEAN)
    command = ("fit", training_path, "--model", cli.model, "--json", "--scheduler", "processes")
    with open("/dev/full", "w") as full_device:
        exit_code, lines = run_process(*command, "--workers", 1, stdout=full_device)
    assert exit_code == 75
    assert "stdout: No space left" in lines[-1]
    assert (cli.model / "model.json").exists()


def test_a_closed_stdout_is_one_line():
    exit_code, (line,) = run_process("--help", preexec_fn=lambda: os.close(1))
    assert exit_code == 75
    assert "stdout: it is closed" in line


def test_a_broken_pipe_is_silent():
    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end, "w") as pipe:
        assert run_process("--help", stdout=pipe) == (141, [])


@pytest.mark.parametrize("option", ["--model", "--out", "--dropped", "--report", "--scratch"])
@pytest.mark.parametrize("stream", ["-", "/dev/stdout"])
def test_a_standard_stream_is_no_output_path(tmp_path, monkeypatch, option, stream):
    monkeypatch.chdir(tmp_path)
    paths = {"--model": "model", "--out": "out", option: stream}
    flags = [word for pair in paths.items() for word in pair]
    assert f"{option} must be a path" in assert_exit_code(
        2, "filter", "t.tsv", "--class", "ham", *flags
    )
    assert not os.listdir()


def test_warnings_are_escaped_for_every_handler(caplog):
    logging.getLogger("nbdask").warning("Skipping %s.", f"100%{ESCAPE_SEQUENCE}")
    assert caplog.messages == [r"Skipping 100%\x1b]0;title\x07\x9b\r."]


def test_usage_errors_are_escaped():
    exit_code, _, message = run_cli("inspect", "model", ESCAPE_SEQUENCE)
    assert exit_code == 2
    assert r"\x1b]0;title\x07\x9b" in message
