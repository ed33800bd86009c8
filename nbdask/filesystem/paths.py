"""Resolve, build and redact local paths and fsspec URLs."""

import os
import re
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from nbdask.errors import OptionError, UnavailableError
from nbdask.filesystem.work_directory import WORK_DIRECTORY, SuffixedFileSystem

_LOCAL_FILE_SYSTEM = LocalFileSystem()

_HTTP_PREFIXES = ("http://", "https://")
#: Unsupported: fsspec's FTP client has one connection, which concurrent tasks would corrupt.
_FTP_PREFIXES = ("ftp://", "ftps://")
#: `user:password@` or `token@`. In Azure's schemes, a lone name before `@` is the container.
_CREDENTIALS = re.compile(
    r"""(?<=://)
    (?: [^\s/@:]* : (?: (?!://) \S )*
      | (?<!abfs://) (?<!abfss://) (?<!az://) (?<!wasb://) (?<!wasbs://) [^\s/@:]*
    ) @""",
    re.VERBOSE,
)


def is_url(path: str) -> bool:
    return "://" in path


def is_http_url(path: str) -> bool:
    return path.startswith(_HTTP_PREFIXES)


def check_not_standard_stream(option: str, path: str | None) -> None:
    """Raise OptionError if `path` is a conventional name of stdin, stdout or stderr."""
    if path in ("-", "/dev/stdin", "/dev/stdout", "/dev/stderr"):
        raise OptionError(
            f"{option} must be a path or URL; got {path!r}, which names a standard stream. "
            "Give a path on disk or in an object store."
        )


def redact_credentials(text: str) -> str:
    """Return `text` without the credentials and query strings of the URLs in it."""
    if not is_url(text):
        return text
    text = _CREDENTIALS.sub("", text)
    if is_http_url(text):
        return re.split("[?#]", text)[0]
    # In other URLs a question mark may be a wildcard.
    return re.sub(r"(https?://[^\s?]*)\?\S*|(://[^\s?]*)\?\S*=\S*", r"\1\2", text)


def resolve_url(url: str) -> tuple[Any, str]:
    """Return the file system of a path or URL, and the absolute path within it."""
    if not is_url(url):
        return _LOCAL_FILE_SYSTEM, os.path.abspath(os.path.expanduser(url))
    if url.startswith(_FTP_PREFIXES):
        raise OptionError(
            f"Cannot use {redact_credentials(url)}: FTP is not supported. Download it first."
        )
    storage_options = {}
    if not is_http_url(url):
        # A cached listing would hide what another run has just written.
        storage_options["use_listings_cache"] = False
    if "::" in url:
        # A cached archive would stay open, and hide that it was replaced.
        storage_options["skip_instance_cache"] = True
    try:
        fs, path = fsspec.url_to_fs(url, **storage_options)
    except (ConnectionError, TimeoutError) as error:
        # Some file systems, such as SFTP, connect in their constructor.
        raise UnavailableError(
            redact_credentials(f"Cannot connect to {url} ({error}). Try again.")
        ) from None
    except Exception as error:
        hint = " Install nbdask's s3 extra." if url.startswith("s3") else ""
        raise OptionError(redact_credentials(f"Cannot use {url} ({error}).{hint}")) from None
    is_work_path = f"/{WORK_DIRECTORY}/" in f"{path}/" and not is_local(fs) and not is_http_url(url)
    return SuffixedFileSystem(fs) if is_work_path else fs, path


def is_local(fs: Any) -> bool:
    return isinstance(fs, LocalFileSystem)


def has_protocol(fs: Any, *protocols: str) -> bool:
    """Return whether `fs` implements any of the URL schemes `protocols`."""
    fs_protocols = {fs.protocol} if isinstance(fs.protocol, str) else set(fs.protocol)
    return not fs_protocols.isdisjoint(protocols)


def build_url(fs: Any, path: str, reference_url: str) -> str:
    """Return the URL of `path`, given the URL of another path on the same file system.

    fsspec's `unstrip_protocol` would drop the host, and the archive that holds a member.
    """
    if is_local(fs) or is_http_url(path):
        return path
    first_url, separator, chained_url = reference_url.partition("::")
    if separator and not is_url(first_url):
        return f"{first_url}::{build_url(fs, path, chained_url)}"
    reference_path = fs._strip_protocol(first_url).rstrip("/")
    first_url = first_url.rstrip("/")
    if reference_path and first_url.endswith(reference_path):
        return f"{first_url.removesuffix(reference_path)}{path}{separator}{chained_url}"
    # In abfs://container@account/key, the account lies between two components of the path.
    authority = "/".join(first_url.split("/")[:3])
    container = fs._strip_protocol(authority).rstrip("/")
    if "@" in authority and container and f"{path}/".startswith(f"{container}/"):
        return f"{authority}{path.removeprefix(container)}{separator}{chained_url}"
    return f"{fs.unstrip_protocol(path)}{separator}{chained_url}"


def canonicalize_url(url: str) -> str:
    """Return the canonical form of a URL. A local path becomes absolute, with links resolved."""
    fs, path = resolve_url(url)
    return os.path.realpath(path) if is_local(fs) else build_url(fs, path.rstrip("/"), url)
