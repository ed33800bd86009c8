"""The parts of an .xlsx package that its sheets share: names, strings and number formats."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from xml.etree.ElementTree import Element, iterparse

from nbdask.readers.workbooks.numbers import (
    BUILTIN_FORMATS,
    NumberFormatter,
    create_date_formatter,
    create_number_formatter,
    format_as_float,
    format_number,
)

_XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
_ESCAPED_CHARACTERS = re.compile(r"(?:_x[0-9A-Fa-f]{4}_)+")
_XML_TRUE = ("1", "true")


@dataclass(frozen=True)
class SheetInfo:
    """A worksheet as the workbook declares it."""

    name: str
    part_name: str
    is_visible: bool


@dataclass(frozen=True)
class CellStyle:
    """How the numbers of one cell style become text, now and in nbdask 0.2.0."""

    format: NumberFormatter = format_number
    legacy_format: NumberFormatter = format_as_float


def get_local_name(tag: str) -> str:
    """Return `tag` without its namespace, which differs between strict and transitional files."""
    return tag.rpartition("}")[2]


def _decode_escapes(match: re.Match[str]) -> str:
    code_units = bytes.fromhex(match[0].replace("_x", "").replace("_", ""))
    return code_units.decode("utf-16-be", "replace")


def unescape_text(text: str) -> str:
    """Decode the `_x000D_` escapes of characters that XML cannot hold."""
    return _ESCAPED_CHARACTERS.sub(_decode_escapes, text) if "_x" in text else text


def read_rich_text(element: Element) -> str:
    """Return the text of a string element, without its phonetic annotations."""
    pieces = []
    for child in element:
        name = get_local_name(child.tag)
        if name == "r":
            pieces.append(read_rich_text(child))
        elif name == "t" and child.text:
            is_preserved = child.get(_XML_SPACE) == "preserve"
            pieces.append(
                unescape_text(child.text if is_preserved else child.text.strip(" \t\r\n"))
            )
    return "".join(pieces)


class Package:
    """An open .xlsx file. Malformed contents raise ParseError, LookupError or ValueError."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._entries = {
            entry.filename.replace("\\", "/").lower(): entry for entry in archive.infolist()
        }
        self._workbook_part = self._find_part("", "officeDocument", "xl/workbook.xml")
        self._uses_1904_epoch = self._read_flag("workbookPr", "date1904")
        #: Whether the writer declares that it did not calculate the formulas.
        self.needs_calculation = self._read_flag("calcPr", "fullCalcOnLoad")

    def iterate_elements(self, part_name: str, *names: str) -> Iterator[Element]:
        """Yield the elements of a part that have one of the local `names`, and then free each."""
        if part_name.lower() not in self._entries:
            raise ValueError(f"the part {part_name} is missing")
        suffixes = tuple(f"}}{name}" for name in names)
        with self._archive.open(self._entries[part_name.lower()]) as stream:
            for _, element in iterparse(stream):
                if element.tag.endswith(suffixes) or element.tag in names:
                    yield element
                    element.clear()

    def _read_flag(self, element_name: str, attribute: str) -> bool:
        elements = self.iterate_elements(self._workbook_part, element_name)
        return any(element.get(attribute) in _XML_TRUE for element in elements)

    def _read_relationships(self, part_name: str) -> dict[str, tuple[str, str]]:
        """Return the type and the target part of each relationship of a part, by id."""
        directory, file_name = posixpath.split(part_name)
        relationships_part = posixpath.join(directory, "_rels", f"{file_name}.rels")
        if relationships_part.lower() not in self._entries:
            return {}
        return {
            element.attrib["Id"]: (
                posixpath.basename(element.get("Type", "")),
                posixpath.normpath(posixpath.join(directory, element.attrib["Target"])).lstrip("/"),
            )
            for element in self.iterate_elements(relationships_part, "Relationship")
        }

    def _find_part(self, owner: str, relationship_type: str, default: str) -> str:
        return dict(self._read_relationships(owner).values()).get(relationship_type, default)

    @cached_property
    def sheets(self) -> list[SheetInfo]:
        """The worksheets in tab order, without chart sheets."""
        relationships = self._read_relationships(self._workbook_part)
        sheets = []
        for element in self.iterate_elements(self._workbook_part, "sheet"):
            attributes = {get_local_name(key): value for key, value in element.items()}
            # A macro module is listed as a sheet with an empty id.
            if not attributes.get("id"):
                continue
            relationship_type, part_name = relationships[attributes["id"]]
            if relationship_type != "chartsheet":
                is_visible = attributes.get("state", "visible") == "visible"
                sheets.append(SheetInfo(attributes["name"], part_name, is_visible))
        return sheets

    @cached_property
    def shared_strings(self) -> list[str]:
        """The strings that cells refer to by index."""
        part_name = self._find_part(self._workbook_part, "sharedStrings", "xl/sharedStrings.xml")
        return list(map(read_rich_text, self.iterate_elements(part_name, "si")))

    @cached_property
    def styles(self) -> dict[str, CellStyle]:
        """The cell styles, by the `s` attribute of a cell."""
        part_name = self._find_part(self._workbook_part, "styles", "xl/styles.xml")
        if part_name.lower() not in self._entries:
            return {}
        format_codes = dict(BUILTIN_FORMATS)
        format_ids = []
        for element in self.iterate_elements(part_name, "numFmts", "cellXfs"):
            if get_local_name(element.tag) == "cellXfs":
                format_ids = [int(child.get("numFmtId", 0)) for child in element]
            else:
                for child in element:
                    format_codes[int(child.attrib["numFmtId"])] = child.get("formatCode", "")
        return {
            str(index): self._create_style(format_codes.get(format_id, ""))
            for index, format_id in enumerate(format_ids)
        }

    def _create_style(self, format_code: str) -> CellStyle:
        if date_formatter := create_date_formatter(format_code, self._uses_1904_epoch):
            return CellStyle(date_formatter, date_formatter)
        return CellStyle(create_number_formatter(format_code))
