"""Small sample tables, in each form that users save them."""

import bz2
import csv
import gzip
import io
import json
import unicodedata

import pandas as pd
import pyarrow as pa

from tests.support.oracles import tsv

ROWS = [
    (
        ["ham", "spam", "café"][n % 3],
        f"note w{n % 7} {['lunch soon', 'win cash', 'thé noir'][n % 3]}",
    )
    for n in range(40)
]
CLEAN = tsv(ROWS)
FRAME = pd.DataFrame(ROWS, columns=["label", "text"])
JSON = "".join(json.dumps({"n": 1, "Label": a, "text": b}) + "\n" for a, b in ROWS)


def written(rows, separator=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **options).writerows(rows)
    return text.getvalue()


FORMS = {
    "no header.tsv": tsv(ROWS, ""),
    "crlf.tsv": CLEAN.replace("\n", "\r\n"),
    "cr.tsv": CLEAN.replace("\n", "\r"),
    "bom.tsv": "\ufeff" + CLEAN,
    "bom no header.tsv": "\ufeff" + tsv(ROWS, ""),
    "unended.tsv": CLEAN.rstrip(),
    "blank lines.tsv": "\n" + CLEAN.replace("\n", "\n\n \n\t\n\t\t\t\n"),
    "trailing.tsv": CLEAN.replace("\n", "\t\t\n"),
    "trailing no header.tsv": tsv(ROWS, "").replace("\n", "\t\n"),
    "reordered.tsv": tsv([(text, "x", label) for label, text in ROWS], "text\tnote\tlabel\n"),
    "title.csv": "Messages,\nExported:,2027-01-04\n\n" + CLEAN.replace("\t", ","),
    "header case.tsv": tsv(ROWS, " LABEL \tText\n"),
    "concatenated.tsv": tsv(ROWS[:9]) + tsv(ROWS[9:]),
    "concatenated.csv": "\ufeff"
    + written([("label", "text"), *ROWS[:9]])
    + '\ufeff"Label","TEXT"\n'
    + written(ROWS[9:]),
    "concatenated no header.tsv": "\ufeff" + tsv(ROWS[:9], "") + tsv(ROWS[9:], "\ufeff"),
    "cr around crlf.csv": written(
        [("label", "text"), *((a, f"{b}\r\n") for a, b in ROWS)], lineterminator="\r"
    ),
    "one key in capitals.jsonl": JSON[:900] + JSON[900:].replace('"text"', '"TEXT"', 1),
    "CAPITALS.TSV": CLEAN,
    "no extension": CLEAN,
    "commas.tsv": CLEAN.replace("\t", ","),
    "commas no header.txt": tsv(ROWS, "").replace("\t", ","),
    "semicolons.csv": CLEAN.replace("\t", ";"),
    "bars.txt": CLEAN.replace("\t", "|"),
    "all quoted.tsv": written([("label", "text"), *ROWS], "\t", quoting=csv.QUOTE_ALL),
    "write.table.txt": written(
        [("label", "text"), *((n, *row) for n, row in enumerate(ROWS, 1))],
        " ",
        quoting=csv.QUOTE_ALL,
    ),
    "write.csv": written(
        [("", "label", "text"), *((n, *row) for n, row in enumerate(ROWS, 1))],
        quoting=csv.QUOTE_ALL,
    ),
    "spark.csv": "label,text\n" + "".join(f'{a},"\\"{b}\\", a"\n' for a, b in ROWS),
    "weka.csv": "label,text\n" + "".join(f"{a},'{b}, \\'a'\n" for a, b in ROWS),
    "padded.csv": "label, text\n" + "".join(f'{a}, "{b}, a"\n' for a, b in ROWS),
    "pandas index.csv": FRAME.to_csv(),
    "line breaks.csv": FRAME.assign(text=FRAME.text.str.replace(" ", '\n,"\n')).to_csv(index=False),
    "line breaks.tsv": FRAME.assign(text=FRAME.text.str.replace(" ", '\n\t"\n')).to_csv(sep="\t"),
    "inch.csv": CLEAN.replace("\t", ",")
    .replace(" w1", ' 5" w1')
    .replace(",note w2 win cash", ',"note w2\nwin cash"'),
    "stray quotes.tsv": CLEAN.replace("\tnote w3", '\t"note w3').replace("w5", '"w5"'),
    "one late stray quote.tsv": CLEAN[:-60] + CLEAN[-60:].replace("\tnote", '\t"note', 1),
    "spelling.tsv": CLEAN.replace("spam\t", " Spam \t", 3).replace(
        "café", unicodedata.normalize("NFD", "café"), 5
    ),
    "[1] данные.tsv": CLEAN,
    "packed.TSV.GZ": gzip.compress(CLEAN[:99].encode()) + gzip.compress(CLEAN[99:].encode()),
    "packed.tsv.bz2": bz2.compress(CLEAN.encode()),
    "packed.csv.zst": pa.compress(
        written([("label", "text"), *((a, f"\n{b}\n") for a, b in ROWS)]).encode(), "zstd", True
    ),
    "objects.jsonl": JSON,
    "objects.ndjson.gz": gzip.compress(("\ufeff" + JSON.replace("\n", "\r\n\r\n")).encode()),
    "table.parquet": FRAME.astype({"label": "category"})
    .assign(more=1)
    .to_parquet(row_group_size=7),
}
