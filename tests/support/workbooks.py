"""Builders for .xlsx workbooks."""

import io
import zipfile

import openpyxl

from tests.support.archives import build_zip

HEADER = ("label", "text")


def create_workbook(rows, **other_sheets):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for name, sheet_rows in other_sheets.items():
        sheet = workbook.create_sheet(name)
        for row in sheet_rows:
            sheet.append(row)
    return workbook


def save_workbook(cli, workbook, name="t.xlsx", replacements=None):
    """Save `workbook`, with the byte strings in `replacements` substituted in its XML."""
    buffer = io.BytesIO()
    workbook.save(buffer)
    with zipfile.ZipFile(buffer) as archive:
        parts = {part_name: archive.read(part_name) for part_name in archive.namelist()}
    for old, new in (replacements or {}).items():
        assert any(old in data for data in parts.values())
        parts = {part_name: data.replace(old, new) for part_name, data in parts.items()}
    return cli.write(name, build_zip(parts, zipfile.ZIP_DEFLATED))
