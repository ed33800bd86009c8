"""Only "not found" means that a path is missing, and only a transient failure exits 75."""

import errno
import os

import fsspec
import pytest
import s3fs

from tests.support.running import (
    SECRET,
    assert_exit_code,
    read_directory_tree,
    run_and_parse_json,
    start_web_server,
)
from tests.support.sample_tables import CLEAN


@pytest.mark.parametrize(
    ("status", "error_code", "exit_code"),
    [
        (404, "NoSuchKey", 3),
        (403, "AccessDenied", 3),
        (400, "ExpiredToken", 75),
        (500, "InternalError", 75),
        (503, "SlowDown", 75),
    ],
)
@pytest.mark.parametrize("protocol", ["s3", "http"])
def test_an_http_error_maps_to_an_exit_code(
    cli, monkeypatch, protocol, status, error_code, exit_code
):
    body = f"<Error><Code>{error_code}</Code><Message>no</Message></Error>".encode()
    with start_web_server(lambda path: (status, body)) as endpoint_url:
        no_retries = {"config_kwargs": {"retries": {"total_max_attempts": 1}}}
        settings = {"endpoint_url": endpoint_url, "key": "dummy", "secret": SECRET} | no_retries
        monkeypatch.setitem(fsspec.config.conf, "s3", settings)
        monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
        url = "s3://bucket/t.tsv" if protocol == "s3" else f"{endpoint_url}/t.tsv"
        expected_exit_code = 3 if (protocol, status) == ("http", 400) else exit_code
        assert url in cli.fit_fails(expected_exit_code, url)


@pytest.mark.parametrize(
    ("error_number", "exit_code"),
    [(errno.EROFS, 2), (errno.EACCES, 2), (errno.ENOSPC, 75), (errno.EIO, 75)],
)
def test_a_disk_error_maps_to_an_exit_code(cli, monkeypatch, error_number, exit_code):
    def raise_error(*arguments):
        raise OSError(error_number, os.strerror(error_number))

    path = cli.write("t.tsv", CLEAN)
    monkeypatch.setattr(os, "mkdir", raise_error)
    assert f"{cli.model}: {os.strerror(error_number)}" in cli.fit_fails(exit_code, path)


def test_a_server_without_range_requests_is_reported_as_the_cause(cli):
    with start_web_server(lambda path: (200, CLEAN.encode()), ranges=False) as endpoint_url:
        assert "download it" in cli.fit_fails(3, f"{endpoint_url}/t.tsv", "--block-size", 300)


@pytest.mark.parametrize(
    ("url_template", "cause"), [("{}/**.tsv", "**/*.tsv"), ("ftp://127.0.0.1/t.tsv", "FTP")]
)
def test_an_unsupported_url_is_reported_with_its_cause(cli, url_template, cause):
    assert cause in cli.fit_fails(2, url_template.format(cli.folder))


def test_brackets_in_an_output_path_are_not_a_glob(cli, root):
    cli.fit(path := cli.write("t.tsv", CLEAN))
    for output_name in ("out1", "out[1]", "out[1]"):
        run_and_parse_json(
            "predict", path, "--model", cli.model, "--out", f"{root}/{output_name}", "--force"
        )
    assert {name.split("/")[1] for name in read_directory_tree(root)} == {"out1", "out[1]"}
    assert "no such file" in assert_exit_code(3, "fit", f"{root}/none[1]", "--model", cli.model)
