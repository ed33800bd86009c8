"""Classify errors of the OS, fsspec and object store clients. No other module does so."""

import errno
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto

from nbdask.errors import InputError, NbdaskError, OptionError, UnavailableError
from nbdask.filesystem.paths import redact_credentials


class ErrorCategory(Enum):
    """The class of a storage error, which decides the exit code."""

    NOT_FOUND = auto()
    #: It will happen again until the user changes something.
    PERMANENT = auto()
    TRANSIENT = auto()


_PERMANENT_ERRNOS = {
    *(errno.EACCES, errno.EPERM, errno.EROFS, errno.ELOOP, errno.ENAMETOOLONG, errno.EISDIR),
    *(errno.EEXIST, errno.EINVAL, errno.EXDEV, errno.ENOTSUP, errno.EFBIG, errno.ENXIO),
}
#: S3 sends these with a status of 4xx. A response to HEAD has no body, so an expired token has
#: only the code "400".
_TRANSIENT_S3_CODES = {
    *("ExpiredToken", "TokenRefreshRequired", "RequestExpired", "RequestTimeout", "400"),
    *("OperationAborted", "ConditionalRequestConflict", "IncompleteBody", "BadDigest"),
}
#: The clients are optional, so their errors are identified by package and class name.
_CLIENT_PACKAGES = (
    *("botocore", "aiobotocore", "aiohttp", "s3fs", "fsspec"),
    *("gcsfs", "google", "adlfs", "azure"),
)
_PERMANENT_ERROR_NAMES = {
    *("NoCredentialsError", "PartialCredentialsError", "ProfileNotFound", "NoRegionError"),
    *("ParamValidationError", "InvalidURL", "InvalidUrlClientError", "TooManyRedirects"),
    *("ClientAuthenticationError", "CredentialUnavailableError", "TooManyRedirectsError"),
    *("DefaultCredentialsError", "NonRetryableError"),
}


def _get_client_error(error: BaseException) -> BaseException:
    """Unwrap the client's error from fsspec's FileNotFoundError or adlfs's RuntimeError."""
    cause = error.__cause__
    if isinstance(error, OSError | RuntimeError) and cause and is_storage_failure(cause):
        return cause
    return error


def _get_http_status(error: BaseException) -> int | None:
    """Return the status of the failed HTTP response that caused `error`, if any."""
    if isinstance(response := getattr(error, "response", None), dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    # gcsfs reports 403 only in the message of a plain OSError.
    if type(error) is OSError and str(error).startswith("Forbidden: "):
        return 403
    # The attributes of aiohttp, the Azure SDK and gcsfs, whose value may be a string.
    for attribute in ("status", "status_code", "code"):
        if (status := getattr(error, attribute, None)) is not None:
            return int(status) if str(status).isdecimal() else None
    return None


def _is_configuration_error(error: BaseException) -> bool:
    """Return whether the client rejected its credentials, the URL or the server's certificate."""
    if type(error).__name__ == "RefreshError":
        return not getattr(error, "retryable", False)
    return (
        type(error).__name__ in _PERMANENT_ERROR_NAMES
        or isinstance(error, ssl.SSLCertVerificationError)
        or "CERTIFICATE_VERIFY_FAILED" in str(error)
    )


def categorize_error(error: BaseException) -> ErrorCategory:
    """Classify `error` as a missing path, a permanent failure or a transient failure."""
    error = _get_client_error(error)
    response = getattr(error, "response", None)
    if isinstance(response, dict) and response.get("Error", {}).get("Code") in _TRANSIENT_S3_CODES:
        return ErrorCategory.TRANSIENT
    status = _get_http_status(error)
    if status in (404, 410) or isinstance(error, FileNotFoundError | NotADirectoryError):
        return ErrorCategory.NOT_FOUND
    if _is_configuration_error(error):
        return ErrorCategory.PERMANENT
    # A response body that is cut short has a status of 2xx.
    if status and status >= 300:
        return (
            ErrorCategory.TRANSIENT
            if status in (408, 429) or status >= 500
            else ErrorCategory.PERMANENT
        )
    if isinstance(error, OSError):
        is_permanent = isinstance(error, PermissionError | IsADirectoryError | FileExistsError)
        return (
            ErrorCategory.PERMANENT
            if is_permanent or error.errno in _PERMANENT_ERRNOS
            else ErrorCategory.TRANSIENT
        )
    return ErrorCategory.TRANSIENT if is_storage_failure(error) else ErrorCategory.PERMANENT


def is_storage_failure(error: BaseException) -> bool:
    """Return whether `error` comes from the storage, and not from invalid data.

    Arrow reports invalid data as a plain OSError without an errno.
    """
    if type(error).__module__.partition(".")[0] in _CLIENT_PACKAGES:
        return True
    return isinstance(error, OSError) and (
        type(error) is not OSError or bool(error.errno or _get_http_status(error))
    )


def convert_storage_error(error: BaseException, url: str, writing: bool = False) -> NbdaskError:
    """Return the user-facing error for a failure to read or write `url`."""
    category = categorize_error(error)
    client_error = _get_client_error(error)
    reason = (
        getattr(client_error, "strerror", None) or str(client_error) or type(client_error).__name__
    )
    if category is ErrorCategory.NOT_FOUND and not getattr(client_error, "strerror", None):
        reason = "it does not exist"
    elif "range request" in reason:
        reason = "the server does not support range requests, so download it first"
    reason = " ".join(reason.splitlines())
    message = (
        f"Cannot {'write' if writing else 'read'} {redact_credentials(url)}: "
        f"{redact_credentials(reason)}"
    )
    if category is ErrorCategory.TRANSIENT:
        return UnavailableError(f"{message.rstrip('.')}. Try again.")
    error_type = OptionError if writing else InputError
    return error_type(f"{message.rstrip('.')}. Check the path and its permissions.")


@contextmanager
def translate_storage_errors(url: str, writing: bool = False) -> Iterator[None]:
    """Wrap storage calls: raise FileNotFoundError for a missing path, else an NbdaskError."""
    try:
        yield
    except NbdaskError, MemoryError:
        raise
    except Exception as error:
        if categorize_error(error) is ErrorCategory.NOT_FOUND:
            reason = getattr(error, "strerror", None) or "it does not exist"
            raise FileNotFoundError(errno.ENOENT, reason, redact_credentials(url)) from None
        raise convert_storage_error(error, url, writing) from None


@contextmanager
def translate_job_errors() -> Iterator[None]:
    """Wrap a job: convert a missing required file, or a storage error that nothing translated."""
    try:
        yield
    except Exception as error:
        if not (isinstance(error, OSError) or is_storage_failure(error)):
            raise
        raise convert_storage_error(
            error, str(getattr(error, "filename", None) or "the storage")
        ) from None
