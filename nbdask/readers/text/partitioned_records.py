"""Encode copies of text records that also hold their file's partition columns.

The output of `filter` has no `key=value` directories, so the values go into each record. They
come first, which leaves the record's own bytes and any trailing separators as they are.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from nbdask.kernels.arrays import Int64Array
from nbdask.kernels.fields import RFC_4180, Fields, Syntax, concatenate_records
from nbdask.readers.chunks import BOM
from nbdask.readers.partitions import PartitionValues, omit_stored_columns
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.rows import match_columns
from nbdask.readers.text.dialect import Dialect, split_line


class RecordEncoder(Protocol):
    """Produces the bytes of one output file."""

    def encode_header(self, header: bytes) -> bytes:
        """Return what precedes the records, given the input's byte order mark and header."""

    def encode_records(self, fields: Fields, indices: Int64Array) -> bytes | memoryview:
        """Return the records at `indices`."""


class VerbatimEncoder:
    """Copies byte for byte."""

    def encode_header(self, header: bytes) -> bytes:
        return header

    def encode_records(self, fields: Fields, indices: Int64Array) -> memoryview:
        return concatenate_records(fields, indices).data


def _iterate_record_bytes(fields: Fields, indices: Int64Array) -> Iterator[bytes]:
    data = fields.data.tobytes()
    for start, end in zip(
        fields.starts[indices].tolist(), fields.ends[indices].tolist(), strict=True
    ):
        yield data[start:end]


def _quote_cell(cell: str | None, separator: str, syntax: Syntax = RFC_4180) -> str:
    """Quote `cell` if it could not be read back otherwise."""
    cell = cell or ""
    quote = chr(syntax.quote)
    if not (separator in cell or quote in cell or "\n" in cell or "\r" in cell):
        return cell
    if syntax.escapes:
        return quote + cell.replace("\\", "\\\\").replace(quote, "\\" + quote) + quote
    return quote + cell.replace(quote, quote * 2) + quote


@dataclass(frozen=True)
class JsonEncoder:
    """Adds members to each JSON object."""

    values: PartitionValues

    def encode_header(self, header: bytes) -> bytes:
        return header

    def encode_records(self, fields: Fields, indices: Int64Array) -> bytes:
        opening = json.dumps(self.values, ensure_ascii=False).removesuffix("}").encode()
        records = []
        for record in _iterate_record_bytes(fields, indices):
            members = record.partition(b"{")[2]
            is_empty = members.lstrip().startswith(b"}")
            records.append(opening + (b"" if is_empty else b", ") + members)
        return b"".join(records)


@dataclass(frozen=True)
class _DelimitedEncoder:
    """Adds leading fields, and a header if the input has none."""

    values: PartitionValues
    dialect: Dialect
    stored_names: list[str]
    separator: str

    def _join_cells(self, cells: list[str | None], syntax: Syntax) -> bytes:
        delimiter = self.separator + " " * syntax.padded
        return delimiter.join(_quote_cell(cell, self.separator, syntax) for cell in cells).encode()

    def encode_header(self, header: bytes) -> bytes:
        byte_order_mark = BOM if header.startswith(BOM) else b""
        header = header.removeprefix(BOM)
        line_end = header[len(header.rstrip(b"\r\n")) :] or bytes([self.dialect.newline])
        names: list[str | None] = [*self.values]
        stored_field_count = len(
            split_line(header.decode(errors="replace").strip("\r\n"), self.separator)
        )
        if self.dialect.header and stored_field_count == self.dialect.max_field_count > 1:
            prefix = self._join_cells([*names, ""], self.dialect.syntax)
            return byte_order_mark + prefix + header
        names += self.stored_names
        return byte_order_mark + self._join_cells(names, self.dialect.syntax) + line_end

    def encode_records(self, fields: Fields, indices: Int64Array) -> bytes:
        prefix = self._join_cells([*self.values.values(), ""], fields.syntax)
        if self.dialect.max_field_count > 1:
            return b"".join(prefix + record for record in _iterate_record_bytes(fields, indices))
        # In a file of one column the separator was ordinary text, so cells are quoted anew.
        line_end = bytes([self.dialect.newline])
        cells = fields.get_column(0).take(indices).to_pylist()
        return b"".join(
            prefix + self._join_cells([cell], fields.syntax) + line_end for cell in cells
        )


def _get_stored_names(dialect: Dialect, reader_config: ReaderConfig) -> list[str]:
    """Return the name of each field of a delimited record."""
    if dialect.header:
        return list(dialect.header)
    names = list(reader_config.spec.names)
    if len(names) != dialect.max_field_count:
        label_indices = match_columns(names, reader_config.spec.label_columns).values()
        names = [name for index, name in enumerate(names) if index not in label_indices]
    if len(names) == dialect.max_field_count:
        return names
    names_by_index = {index: name for name, index in dialect.columns.items()}
    return [names_by_index.get(index, "") for index in range(dialect.max_field_count)]


def create_delimited_encoder(
    values: PartitionValues, dialect: Dialect, reader_config: ReaderConfig, extensions: str
) -> RecordEncoder:
    """Create the encoder for a delimited file, or for one text on each line."""
    stored_names = _get_stored_names(dialect, reader_config)
    values = omit_stored_columns(values, stored_names)
    if not values:
        return VerbatimEncoder()
    if dialect.max_field_count > 1:
        return _DelimitedEncoder(values, dialect, stored_names, chr(dialect.separator))
    separator = reader_config.separator or ("," if extensions.endswith(".csv") else "\t")
    return _DelimitedEncoder(values, dialect, stored_names, separator)
