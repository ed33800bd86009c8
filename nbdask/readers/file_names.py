"""Naming conventions that mark a file or directory as something other than finished data."""

import re

from nbdask.errors import InputError

#: Written by a job committer, an operating system or nbdask. These never hold input records.
_MARKER = re.compile(
    r"_SUCCESS|_(common_)?metadata|_(started|committed)_(vacuum)?\d+|\..+\.crc|.*_\$folder\$"
    r"|\.DS_Store|__MACOSX|\._.*|Thumbs\.db|desktop\.ini|\.(git)?keep"
    r"|_nbdask-.*|\.nbdask(-.*)?|\..*\.nbdask(\.json)?"
)
#: Written by version control, editors and other tools, in any directory.
_TOOL_FILE = re.compile(
    r"\.(git|gitignore|gitattributes|hg|svn|dvc|cache|idea|vscode|ipynb_checkpoints|snapshot)"
    r"|__pycache__|\.Trash.*|~\$.*|\.~lock\..*#|\.#.*|\..+\.sw[op]"
)
#: The staging names of Hadoop, Spark and Hive, and of downloads in browsers and WinSCP.
_STAGING = re.compile(
    r"_temporary|__magic(_job-.*)?|\.(spark|hive)-staging.*|.*\.(_COPYING_|crdownload|filepart)"
)
#: Also usual for a file that is being written, but a finished file can have such a name.
_TEMPORARY_SUFFIXES = (".tmp", ".part", ".partial", ".inprogress")
_README = re.compile(r"(?i)readme(\.txt|\.md)?|licen[cs]e\.md")


def is_marker(name: str) -> bool:
    return bool(_MARKER.fullmatch(name))


def is_readme(name: str) -> bool:
    return bool(_README.fullmatch(name))


def is_hidden(name: str) -> bool:
    """Return whether a directory of tables excludes this name, by Hadoop's convention.

    As in Spark, `_key=value` is a partition and is not hidden.
    """
    if name.startswith("_"):
        return "=" not in name
    return name.startswith((".", "~$")) or name.endswith(".crc") or is_marker(name)


def is_tool_file(name: str) -> bool:
    """Return whether a directory of documents excludes this name. `.net` or `_other` is a class."""
    if is_marker(name):
        # Parquet's summary file does not occur among documents.
        return name != "_metadata"
    return bool(_TOOL_FILE.fullmatch(name) or _STAGING.fullmatch(name))


def check_finished(name: str, display_name: object, is_named: bool = False) -> None:
    """Raise InputError if `name` marks a file or directory that is still being written."""
    if _STAGING.fullmatch(name):
        raise InputError(
            f"{display_name} belongs to a write that is still running or has failed, so the input "
            "is incomplete. Run again when the write has finished, or delete it if it is left over."
        )
    if name.endswith(_TEMPORARY_SUFFIXES) and not is_named and not is_hidden(name):
        raise InputError(
            f"{display_name} has the suffix of a file that is still being written. Run again when "
            "the write has finished. If the file is complete, rename it or give its own path."
        )
