"""Builders for zip and tar archives."""

import io
import zipfile


def build_zip(files, method=zipfile.ZIP_STORED, **attributes):
    """Return a zip archive of `files` whose entries have these ZipInfo attributes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            archive.writestr(entry, data, method)
            for attribute, value in attributes.items():
                setattr(entry, attribute, value)
    return buffer.getvalue()
