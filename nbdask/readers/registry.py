"""The formats, by the names that --format gives them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from nbdask.errors import InputError, OptionError
from nbdask.filesystem.bulk import map_requests_in_threads
from nbdask.readers.chunks import BOM, read_head
from nbdask.readers.class_directories import ClassDirectories
from nbdask.readers.containers.unpacking import get_last_extension
from nbdask.readers.json.lines import JsonLines
from nbdask.readers.json.tables import convert_json_table
from nbdask.readers.parquet.reader import Parquet
from nbdask.readers.sources import Files, Format, Source
from nbdask.readers.text.delimited import Delimited
from nbdask.readers.text.fasttext import FastText
from nbdask.readers.text.lines import Lines
from nbdask.readers.text.svmlight import SvmLight
from nbdask.readers.triples.plan import Triples

FORMATS: dict[str, Format] = {
    "delimited": Delimited(),
    "tsv": Delimited((".tsv",)),
    "csv": Delimited((".csv",), separators=",;\t|"),
    "lines": Lines(),
    "fasttext": FastText(),
    "svmlight": SvmLight((".svm", ".svmlight", ".libsvm")),
    "folders": ClassDirectories(),
    "jsonl": JsonLines((".jsonl", ".ndjson", ".json")),
    "parquet": Parquet((".parquet", ".parq", ".pq")),
    "triples": Triples((".imat", ".imat.txt")),
}
_PROBE_SIZE = 1 << 12
#: An array, an object that spans lines, or an object as pandas writes it with `orient` of
#: "split", "table", "index" or "columns".
_TABLE_DOCUMENT_START = re.compile(
    rb'\[|\{[ \t]*[\r\n]|\{"(columns":\[|schema":\{"fields"|\d+":\{|[^"]*":\{"\d+":)'
)
_UNDECODED_BYTE = re.compile(r"[\udc80-\udcff]")


def _get_format_by_extension(extensions: str) -> Format | None:
    return next(
        (
            file_format
            for file_format in FORMATS.values()
            if extensions.endswith(file_format.extensions)
        ),
        None,
    )


def _probe_format(source: Source) -> Format:
    head = read_head(source, _PROBE_SIZE)
    return next(
        (file_format for file_format in FORMATS.values() if file_format.matches_head(head)),
        FORMATS["delimited"],
    )


def _detect_formats(sources: Sequence[Source]) -> list[Format]:
    """Return each file's format. Only a file whose extension names none is opened."""
    all_extensions = {source.extensions for source in sources}
    by_extension = {
        extensions: _get_format_by_extension(extensions) for extensions in all_extensions
    }
    declared_formats = [source.format or by_extension[source.extensions] for source in sources]
    undeclared_sources = [
        source
        for source, file_format in zip(sources, declared_formats, strict=True)
        if not file_format
    ]
    is_local = all(source.is_local for source in undeclared_sources)
    probed_formats = iter(
        map(_probe_format, undeclared_sources)
        if is_local
        else map_requests_in_threads(_probe_format, undeclared_sources)
    )
    return [file_format or next(probed_formats) for file_format in declared_formats]


def _is_json_table(source: Source, format_name: str) -> bool:
    """Return whether `source` holds a JSON table, and not one record as "jsonl" declares."""
    head = read_head(source, _PROBE_SIZE).removeprefix(BOM).lstrip()
    if format_name == "jsonl" and not _TABLE_DOCUMENT_START.match(head):
        return False
    with suppress(InputError):
        return any(convert_json_table(source))
    return False


def _check_utf8_paths(documents: Sequence[Source]) -> None:
    """Raise InputError if the path of a document, which gives its id and class, is not UTF-8."""
    for document in documents:
        if _UNDECODED_BYTE.search(document.inner_path):
            raise InputError(
                f"The path {str(document)!r} is not UTF-8, so it cannot give a class and an id. "
                "Rename it, after extracting it if it is in an archive. For a zip file from a "
                "Japanese, Chinese or Korean Windows, give its code page, as in --encoding cp932."
            )


def _check_format_name(name: str, sources: Sequence[Source]) -> None:
    """Raise OptionError if `name` is unknown, or would read a workbook or a JSON table as lines."""
    if name not in FORMATS:
        raise OptionError(f"--format cannot be {name!r}: give one of {', '.join(FORMATS)}.")
    if name == "folders":
        return
    # Such a file would fail to parse anyway, so one of each extension is enough for the message.
    samples = {get_last_extension(source): source for source in reversed(sources)}
    if (source := samples.get("xlsx")) and read_head(source, 2) == b"PK":
        file_type = "a workbook"
    elif name != "lines" and (source := samples.get("json")) and _is_json_table(source, name):
        file_type = "one JSON document that holds a table"
    else:
        return
    raise OptionError(
        f"{source} is {file_type}, which --format {name} cannot read. Omit --format, and it is "
        "read by its extension."
    )


def _check_compatible(sources: Sequence[Source]) -> None:
    """Raise OptionError unless all files are tables, all are triples, or all are svmlight."""
    descriptions: dict[type, str] = {Triples: "triples", SvmLight: "svmlight's format"}
    examples = {
        descriptions.get(type(source.format), "a table"): source for source in reversed(sources)
    }
    if len(examples) > 1:
        first, second, *_ = sorted(examples)
        raise OptionError(
            f"{examples[first]} is {first}, so it cannot be read together with {second}, such as "
            f"{examples[second]}. Give them in separate runs or, if they have one format, name it "
            "with --format."
        )


def assign_formats(files: Files, name: str | None, word_ids: bool = False) -> Files:
    """Give each file the format `name` or, without one, the format of its extension or content.

    Delimited files are triples if they come with label files or beside other triples, or if the
    model's features are `word_ids`.
    """
    sources = files.data
    if name:
        _check_format_name(name, sources)
    formats = [FORMATS[name]] * len(sources) if name else _detect_formats(sources)
    if files.labels or word_ids or any(isinstance(file_format, Triples) for file_format in formats):
        formats = [
            FORMATS["triples"] if isinstance(file_format, Delimited) else file_format
            for file_format in formats
        ]
    sources = [
        replace(source, format=file_format)
        for source, file_format in zip(sources, formats, strict=True)
    ]
    _check_compatible(sources)
    files = Files(sources, files.labels)
    files = files.format.arrange_files(files)
    if name == "folders":
        _check_utf8_paths(files.data)
    return files
