"""URLs and errors of Azure and GCS. Their clients are optional, so these tests use stand-ins."""

import fsspec
import pytest
from fsspec.utils import infer_storage_options

from nbdask.errors import NbdaskError
from nbdask.filesystem.errors import translate_storage_errors
from nbdask.filesystem.paths import build_url, redact_credentials

AZURE_ROOT = "abfs://data@prod.dfs.core.windows.net"


class AzurePaths(fsspec.AbstractFileSystem):
    """Maps container@account/key to container/key, as adlfs does."""

    protocol = "abfs"

    @classmethod
    def _strip_protocol(cls, path):
        parts = infer_storage_options(path)
        return parts["username"] + parts["path"]


@pytest.mark.parametrize("path", ["", "/", "/models", "/models/*.tsv"])
def test_an_azure_url_keeps_its_account(path):
    url = build_url(AzurePaths(), "data/models/a.tsv", AZURE_ROOT + path)
    assert url == redact_credentials(url) == f"{AZURE_ROOT}/models/a.tsv"


@pytest.mark.parametrize(
    "url",
    [
        f"{AZURE_ROOT}/a.tsv?sv=1&sig=SECRET",
        "abfs://user:SECRET@host/a.tsv",
        "https://SECRET@host/a.tsv",
        "zip://a.tsv::s3://key:SECRET/more@bucket/a.zip",
    ],
)
def test_credentials_are_redacted(url):
    assert "SECRET" not in redact_credentials(url)
    assert "a.tsv" in redact_credentials(url)


def make_error(qualified_name, message="failed", **attributes):
    module, _, name = qualified_name.rpartition(".")
    return type(name, (Exception,), {"__module__": module, **attributes})(message)


def wrap_error(cause):
    error = RuntimeError("Failed to upload block")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "expected_exit_code"),
    [
        (OSError("Forbidden: bucket/key\nno access"), 3),
        (make_error("gcsfs.retry.HttpError", code=401), 3),
        (make_error("gcsfs.retry.HttpError", code=429), 75),
        (make_error("gcsfs.retry.HttpError", code="503"), 75),
        (make_error("gcsfs.retry.ChecksumError"), 75),
        (make_error("google.auth.exceptions.RefreshError", retryable=False), 3),
        (make_error("google.auth.exceptions.RefreshError", retryable=True), 75),
        (make_error("azure.core.exceptions.ServiceRequestError"), 75),
        (make_error("azure.core.exceptions.ServiceRequestError", "CERTIFICATE_VERIFY_FAILED"), 3),
        (make_error("azure.core.exceptions.ClientAuthenticationError", status_code=None), 3),
        (make_error("azure.core.exceptions.HttpResponseError", status_code=403), 3),
        (make_error("azure.core.exceptions.IncompleteReadError", status_code=206), 75),
        (wrap_error(make_error("azure.core.exceptions.HttpResponseError", status_code=503)), 75),
    ],
)
def test_only_a_transient_failure_exits_75(error, expected_exit_code):
    with pytest.raises(NbdaskError) as raised, translate_storage_errors("gs://bucket/key"):
        raise error
    assert raised.value.exit_code == expected_exit_code
    assert "\n" not in str(raised.value)
