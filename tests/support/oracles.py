"""The obvious slow versions, and the data that Hypothesis draws for them."""

import unicodedata
from collections import Counter
from itertools import groupby, pairwise

import numpy as np
from hypothesis import strategies as st
from scipy.stats import chi2_contingency

UNSPACED_NAMES = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "IDEOGRAPHIC")
UNSPACED_NAMES += ("HALFWIDTH KATAKANA", "HENTAIGANA", "HANGZHOU", "VERTICAL KANA", "MASU")
UNSPACED_NAMES += ("VERTICAL IDEOGRAPHIC ITERATION",)


def is_unspaced(letter):
    name = unicodedata.name(letter, "")
    return (
        name.startswith(UNSPACED_NAMES)
        and not 0x3190 <= ord(letter) <= 0x319F
        and (not name.startswith("IDEOGRAPHIC TALLY"))
    )


def tokens(text, ngrams=1, stop_words=(), symbols=False):
    letters = []  # Each is a kind, and a character with the marks that follow it.
    for letter in unicodedata.normalize("NFC", text).lower():
        if unicodedata.category(letter)[0] == "M" and letters:
            letters[-1][1] += letter
        elif letter.isalnum() or letter == "_":
            letters.append(["unspaced" if is_unspaced(letter) else "word", letter])
        elif symbols and unicodedata.category(letter)[0] in "PS":
            letters.append(["symbol", letter])
        else:
            letters.append(["gap", letter])
    words, pieces = [], []
    for kind, run in groupby(letters, lambda letter: letter[0]):
        run = [text for _, text in run]
        if kind == "word" and (symbols or len("".join(run)) > 1):
            words.append("".join(run))
        elif kind == "symbol":
            words += [text[0] for text in run]
        elif kind == "unspaced":
            pieces += run + [a + b for a, b in pairwise(run)]
    words = [word for word in words if word not in stop_words]
    grams = [
        " ".join(words[at : at + size])
        for size in range(1, ngrams + 1)
        for at in range(len(words) - size + 1)
    ]
    return grams + [piece for piece in pieces if piece not in stop_words]


def counts(rows, analyse=tokens):
    """As `read_stored_counts` gives them, from (label, text) pairs."""
    table = {}
    for label, text in rows:
        for token, times in Counter(analyse(text)).items():
            total, documents = table.get((token, label), (0, 0))
            table[token, label] = total + times, documents + 1
    return table, dict(Counter(label for label, _ in rows))


def chi_squared(present, labels):
    labels, present = np.asarray(labels), np.asarray(present, bool)
    table = np.array(
        [
            [np.sum((present == has) & (labels == name)) for name in np.unique(labels)]
            for has in (1, 0)
        ]
    )
    return chi2_contingency(table, correction=False).statistic if table.sum(1).all() else 0.0


def tsv(rows, header="label\ttext\n"):
    return header + "".join("\t".join(map(str, row)) + "\n" for row in rows)


WORDS = [
    "apple",
    "Apple",
    "pear",
    "fig",
    "x",
    "internationalisation",
    "naïve",
    "привет",
    "水果",
    "42",
]
any_text = st.text(st.characters(codec="utf-8", exclude_characters='\t\r\n"'), max_size=20)
plain_text = st.lists(st.sampled_from(WORDS), max_size=7).map(" ".join)
block_sizes = st.sampled_from([23, 64, 300, 10**6])


@st.composite
def corpora(draw, texts=plain_text | any_text):
    """(label, text) rows of at least two classes, which may come sorted."""
    rows = draw(st.lists(st.tuples(st.sampled_from("abc"), texts), max_size=25))
    rows = [("a", "apple fig"), ("b", "pear fig fig"), *rows]
    return sorted(rows) if draw(st.booleans()) else draw(st.permutations(rows))


@st.composite
def partitions(draw, rows):
    """Draw a split of `rows` into consecutive slices, some of which may be empty."""
    cuts = sorted(draw(st.lists(st.integers(0, len(rows)), max_size=3)))
    return [rows[start:stop] for start, stop in pairwise([0, *cuts, len(rows)])]


def write_parts(cli, name, runs, header="label\ttext\n"):
    for at, run in enumerate(runs):
        cli.write(f"{name}/part-{at}.tsv", tsv(run, header))
    return cli.folder / name
