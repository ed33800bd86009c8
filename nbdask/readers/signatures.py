"""Signatures of file types that cannot be read as text, so that an error can name the type."""

import re
from functools import cache

from nbdask.errors import InputError

#: A pattern for the start of a file (without capturing groups), the file type, and the remedy.
Signature = tuple[bytes, str, str]

_EXPORT = "Export it as CSV, JSON Lines or Parquet."
_EXTRACT = "Extract its text first, or move it out of the input."
_NUMBER = rb"[+-]?[\d.]+(?:[,:][\d.]+)*"

_OPAQUE_SIGNATURES: list[Signature] = [
    (rb"\x1f\x8b", "gzip data", "Give it the extension .gz."),
    (rb"BZh[1-9]1AY&SY", "bzip2 data", "Give it the extension .bz2."),
    (rb"\x28\xb5\x2f\xfd", "Zstandard data", "Give it the extension .zst."),
    (rb"\xfd7zXZ", "xz data", "Give it the extension .xz."),
    (rb"PAR1[\x00-\x1f]", "a Parquet file", "Give it the extension .parquet."),
    (rb".{257}ustar[\x00 ]", "a tar archive", "Give it the extension .tar."),
    (
        rb"PK\x03\x04",
        "a zip archive or an office document",
        "Give it the extension .zip or .xlsx if it is one of those; otherwise export it as CSV.",
    ),
    (rb"7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18", "a 7z, RAR or LZ4 archive", "Unpack it first."),
    (rb"\xd0\xcf\x11\xe0", "a binary Office file (.xls or .doc)", "Save it as .xlsx or CSV."),
    (rb"%PDF-", "a PDF document", _EXTRACT),
    (rb"\{\\rtf", "an RTF document", _EXTRACT),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a", "an image", _EXTRACT),
    (rb"SQLite format 3\x00|.{8}DUCK.\x00", "a SQLite or DuckDB database", _EXPORT),
    (rb"ARROW1\x00|\xff\xff\xff\xff", "an Arrow IPC (Feather) file", _EXPORT),
    (rb"Obj\x01", "an Avro file", _EXPORT),
    (rb"ORC[\x00-\x08\x0a-\x1f]", "an ORC file", _EXPORT),
    (rb"\x89HDF|\x93NUMPY", "an HDF5 or NumPy file", _EXPORT),
    (rb"\x80[\x02-\x05]", "a Python pickle", _EXPORT),
    (rb"\$FL[23]@|<stata_dta>|(?:RDX\d\n)?X\n\x00", "an SPSS, Stata or R data file", _EXPORT),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the file with `git lfs pull`."),
    (
        rb"From \S+ +\w{3} \w{3} +\d+ \d\d:\d\d(?=.*\nFrom \S+ +\w{3} \w{3} +\d+ \d\d:\d\d)",
        "an mbox mailbox of several messages",
        "Save each message as a file in its class's directory, and give --format folders.",
    ),
]

#: These are text, so they can be documents or lines of text, but they are not delimited tables.
_MARKUP_SIGNATURES: list[Signature] = [
    (rb"From \S+ +\w{3} \w{3} +\d+ \d\d:\d\d", "an e-mail or an mbox mailbox", _EXPORT),
    (rb"(?:\s*+%[^\n]*+\n)*+\s*@(?i:relation)\s", "an ARFF file", _EXPORT),
    (rb"\s*<(?i:!doctype html|html)\b[^\t\n]*(?:\n|$)", "an HTML page", _EXPORT),
    (rb"\s*<(?:\?xml[^\t\n]*(?:\n|$)|[A-Za-z][^<>\t\n]*>\s*\n\s*<)", "an XML file", _EXPORT),
    (
        rb'\s*(?:\[\s*)?\{\s*"[^"\t\n]*"\s*:[^\t\n]*(?:\n|$)',
        "JSON",
        "Give it the extension .json, or give --format jsonl.",
    ),
    (
        rb"(?:%b [^|\n]*+\|[^\n]*+\n)*?%b (?:%b[^|\n\t,;]* \||'\S*\||\|[^\s|])" % (3 * (_NUMBER,)),
        "in Vowpal Wabbit's format",
        f"{_EXPORT} If it is a table of bar-separated columns, give --separator '|'.",
    ),
]
_SIGNATURES = _OPAQUE_SIGNATURES + _MARKUP_SIGNATURES


@cache
def _compile_signatures(is_document: bool) -> re.Pattern[bytes]:
    """Return one regex with a group for each signature, as every small file is matched."""
    signatures = _OPAQUE_SIGNATURES if is_document else _SIGNATURES
    groups = (b"(%b)" % pattern for pattern, _, _ in signatures)
    return re.compile(rb"(?:\xef\xbb\xbf)?(?:%b)" % b"|".join(groups), re.DOTALL)


def check_signature(name: object, head: bytes, is_document: bool = False) -> None:
    """Raise InputError if `head`, the start of a file, shows that the file is no delimited table.

    With `is_document`, the file only has to be text, so that markup such as HTML is accepted.
    """
    if (match := _compile_signatures(is_document).match(head)) and match.lastindex:
        _, file_type, remedy = _SIGNATURES[match.lastindex - 1]
        raise InputError(f"{name} is {file_type}, which cannot be read as it is. {remedy}")
