"""`--format folders`: a file for each document, in a directory for each class."""

import posixpath
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from nbdask.block import ReadStatistics, Rejection
from nbdask.errors import InputError
from nbdask.kernels.arrays import Int64Array
from nbdask.readers.chunks import BOM, MAX_RECORD_BYTES, make_record_too_long_error, open_stream
from nbdask.readers.file_names import is_hidden
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.rows import Rows, make_missing_columns_error
from nbdask.readers.signatures import check_signature
from nbdask.readers.sources import Files, Source
from nbdask.readers.splits import Split
from nbdask.readers.tabular import TableFormat


def get_class_name(source: Source) -> str:
    """Return the class of a document that `ClassDirectories.arrange_files` has kept."""
    return posixpath.dirname(source.inner_path)


def _read_document(source: Source) -> bytes:
    """Return the content of `source`, decompressed and transcoded, without a byte order mark."""
    if not source.size:
        return b""
    if source.compression or source.encoding != "utf-8":
        with open_stream(source) as stream:
            text = stream.read(MAX_RECORD_BYTES + 1)
    else:
        with source.open() as file:
            text = file.read(min(source.size, MAX_RECORD_BYTES + 1))
    if len(text) > MAX_RECORD_BYTES:
        raise make_record_too_long_error(source, 1)
    text = text.removeprefix(BOM)
    check_signature(source, text, is_document=True)
    return text


def _split_relative_paths(sources: Sequence[Source]) -> list[list[str]]:
    """Return the components of each path below the inputs' common root, or in its archive."""
    roots = {source.root for source in sources if not source.inner_path}
    root = posixpath.commonpath(roots) if len({path[:1] == "/" for path in roots}) == 1 else ""
    relative_paths = (
        source.inner_path or source.path[len(root) :].lstrip("/") or posixpath.basename(root)
        for source in sources
    )
    return [path.split("/") for path in relative_paths]


def _get_archive_name(source: Source) -> str:
    return str(source).removesuffix(source.inner_path) if source.inner_path else ""


def _check_class_level(
    documents: Sequence[tuple[Source, list[str]]], other_files: Sequence[tuple[Source, list[str]]]
) -> None:
    """Raise InputError unless `other_files` lie above the one level of class directories."""
    parents = {tuple(path[:-2]) for _, path in documents}
    parent = min(parents)
    archives = {_get_archive_name(source) for source, _ in documents}
    has_other_branch = len(parents) > 1 or any(
        tuple(path[:-1]) != parent[: len(path) - 1]
        or (source.inner_path and _get_archive_name(source) not in archives)
        for source, path in other_files
    )
    # Beside files, a directory such as _done may be the only class, or no class at all.
    if has_other_branch or (other_files and all(is_hidden(path[-2]) for _, path in documents)):
        raise InputError(
            f"The files lie at several directory levels, as {documents[0][0]} and "
            f"{(other_files or documents)[-1][0]} do, so it is not plain which directories are the "
            "classes. Give the one directory that holds a directory of files for each class, "
            "unpacked if it is in an archive."
        )


def _reject_documents(
    sources: Sequence[Source], row_indices: Int64Array, reasons: list[str]
) -> tuple[Rejection, ...]:
    return tuple(
        Rejection(str(sources[index]), 1, reason)
        for index, reason in zip(row_indices, reasons, strict=True)
    )


class ClassDirectories(TableFormat):
    """Reads each file as one row, with its path as the id and its directory as the label."""

    is_text = False

    def arrange_files(self, files: Files) -> Files:
        """Keep the files of the deepest directory level, whose directories are the classes."""
        paths = _split_relative_paths(files.data)
        depth = max(map(len, paths))
        pairs = list(zip(files.data, paths, strict=True))
        documents = [(source, path) for source, path in pairs if len(path) == depth]
        other_files = [(source, path) for source, path in pairs if len(path) < depth]
        _check_class_level(documents, other_files)
        sources = [
            source.copy_at(index, inner_path="/".join(path[-2:]))
            for index, (source, path) in enumerate(documents)
        ]
        return Files(sources, files.labels)

    def get_partition_key(self, source: Source, reader_config: ReaderConfig) -> str:
        return get_class_name(source)

    def count_records(self, split: Split, reader_config: ReaderConfig) -> int:
        return 1

    def read_schema(self, split: Split, reader_config: ReaderConfig) -> pa.Schema:
        if not reader_config.spec.is_single_text:
            raise make_missing_columns_error(split.source, ["id", "label", "text"], reader_config)
        names = (reader_config.id_column, reader_config.spec.label, *reader_config.spec.text)
        return pa.schema(dict.fromkeys(names, pa.large_string()))

    def read(self, split: Split, reader_config: ReaderConfig) -> Iterator[Rows]:
        return (rows for rows, _ in self.read_all([split], reader_config))

    def read_all(
        self, splits: Sequence[Split], reader_config: ReaderConfig
    ) -> Iterator[tuple[Rows, int]]:
        """Yield all documents of `splits` as one batch, and reject those that are not UTF-8."""
        sources = [split.source for split in splits]
        text_by_index = {}
        rejections = []
        for index, source in enumerate(sources):
            try:
                text_by_index[index] = _read_document(source).decode()
            except UnicodeDecodeError as error:
                line = error.object.count(b"\n", 0, error.start) + 1
                reason = "this is not UTF-8. Name the encoding, as in --encoding latin-1."
                rejections.append(Rejection(str(source), line, reason))
        valid_sources = [sources[index] for index in text_by_index]
        ids = [source.inner_path for source in valid_sources]
        labels = list(map(get_class_name, valid_sources))
        texts = list(text_by_index.values())
        names = self.read_schema(splits[0], reader_config).names
        rows = Rows(
            columns={
                name: pa.array(values, pa.large_string())
                for name, values in zip(names, (ids, labels, texts), strict=True)
            },
            record_indices=np.array(list(text_by_index), int),
            file_indices=np.array([source.index for source in sources]),
            make_rejections=partial(_reject_documents, valid_sources),
            read_statistics=ReadStatistics(tuple(rejections)),
        )
        yield rows, splits[0].first_record_number
