"""Sample documents as triples, and writers for them."""

import io

import numpy as np

RNG = np.random.default_rng(0)
MATRIX = RNG.poisson(0.25, (30, 47))
MATRIX[[0, -1], [3, 46]], MATRIX[[5, 6, 17]] = 2, 0
CLASSES = RNG.integers(0, 2, 30)
TRIPLES = [(int(word), int(doc), int(MATRIX[doc, word])) for doc, word in np.argwhere(MATRIX)]
LABELS = "".join(f"{1 - label}\t{label}\t0\t\n" for label in CLASSES)


def lines(triples, separator="\t", end="\n"):
    return "".join(separator.join(map(str, triple)) + end for triple in triples)


def saved(array):
    text = io.StringIO()
    np.savetxt(text, array)
    return text.getvalue()


SWAPPED = [(doc, word, count) for word, doc, count in TRIPLES]
FORMS = {
    "clean": lines(TRIPLES),
    "commas and CRLF": lines(TRIPLES, ",", "\r\n"),
    "CR": lines(TRIPLES, end="\r"),
    "runs of spaces": "".join(f"{w:>6}{d:>9}  {c} \n" for w, d, c in TRIPLES),
    "BOM, blank lines, no last line end": "\ufeff" + lines(TRIPLES, end="\n\n\t\t\n").strip(),
    "from 1": lines((w, d + 1, c) for w, d, c in TRIPLES),
    "document first": lines(SWAPPED),
    "sorted by word": lines(sorted(TRIPLES)),
    "shuffled": lines(RNG.permutation(TRIPLES).tolist()),
    "one line astray": lines([*TRIPLES[:9], *TRIPLES[10:-5], TRIPLES[9], *TRIPLES[-5:]]),
    "repeated": lines((w, d, part) for w, d, c in TRIPLES for part in (0, *[1] * c)),
    "savetxt": saved(TRIPLES),
    "header": "Export of 2027\nword,doc,count\n" + lines(TRIPLES, ","),
    "UCI": f"30\n47\n{len(TRIPLES)}\n" + lines(((d + 1, w, c) for w, d, c in TRIPLES), " "),
}
