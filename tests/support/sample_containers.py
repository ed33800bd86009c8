"""Sample documents in archives and class directories."""

import io
import json
import lzma
import tarfile
import zipfile

import pandas as pd

from tests.support import oracles
from tests.support.sample_tables import CLEAN, ROWS

FRAME = pd.DataFrame(ROWS, columns=["label", "text"])
FASTTEXT = "".join(f"__label__{label} {text}\n" for label, text in ROWS)


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def tarred(files):
    with tarfile.open(mode="w:gz", fileobj=(buffer := io.BytesIO())) as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


def workbook():
    with pd.ExcelWriter(buffer := io.BytesIO()) as writer:
        FRAME[:3].to_excel(writer, sheet_name="old")
        FRAME.to_excel(writer, startrow=2, index=False)
        writer.book.active, writer.sheets["old"].sheet_state = 1, "hidden"
    return buffer.getvalue()


HALVES = {"../../b-10.tsv": oracles.tsv(ROWS[20:]), "/b-2.tsv": oracles.tsv(ROWS[:20])}
ORIENTS = ("records", "columns", "index", "split", "table", "values")
FILES = {
    "t.train": FASTTEXT,
    "t.tsv.xz": lzma.compress(CLEAN.encode()),
    "t.zip": zipped(HALVES | {"__MACOSX/._b": "junk", "readme": "What this is"}),
    "t.tgz": tarred(HALVES),
    "t.xlsx": workbook(),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "tokens.json": FRAME.assign(text=FRAME.text.str.split()).to_json(orient="records", lines=True),
    **{f"{orient}.json": FRAME.to_json(orient=orient) for orient in ORIENTS},
}
