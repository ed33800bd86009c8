"""The tokeniser, compared with a pure Python reference implementation and with scikit-learn."""

import random
import re
import sys
import unicodedata
from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from nbdask.features.tokenizer import Tokenizer
from nbdask.kernels.subwords import extract_subwords
from tests.support import oracles

EDGE_CASES = "aB _9!~…❤é\u0301\u0323ΣσİſȺ水果かﾞกน้ำहिन्दी़한\u1112\u1161\u11ab😀\0ÅΩ𠀀ா\u0bc6"
short_texts = st.text(st.sampled_from(EDGE_CASES) | st.characters(codec="utf-8"), max_size=150)


def count_tokens(texts, **options):
    """Return a dict of token counts for each text."""
    matrix, names = Tokenizer(**options).count(pa.array(texts, pa.large_string()))
    names = names.to_pylist()
    assert len(set(names)) == len(names)
    counts = []
    for row in range(len(texts)):
        entries = slice(*matrix.indptr[row : row + 2])
        tokens = [names[column] for column in matrix.indices[entries]]
        counts.append(dict(zip(tokens, matrix.data[entries], strict=True)))
    return counts


@st.composite
def long_texts(draw):
    """Generate text from a small alphabet that crosses vectors and batches at every offset."""
    rng = random.Random(draw(st.integers()))
    alphabet = draw(short_texts) + " Яя"
    weights = [rng.random() ** 8 for _ in alphabet]
    return "".join(rng.choices(alphabet, weights, k=draw(st.integers(0, 9000))))


@pytest.mark.parametrize("symbols", [False, True])
@given(st.lists(short_texts | long_texts(), max_size=6), st.integers(1, 3))
def test_tokens_equal_the_reference_implementation(symbols, texts, ngrams):
    expected = [Counter(oracles.tokens(text, ngrams, ["ab"], symbols)) for text in texts]
    assert count_tokens(texts, ngrams=ngrams, stop_words=("ab",), symbols=symbols) == expected


@given(st.lists(st.text(st.sampled_from("ab水😀é"), max_size=40)))
def test_subwords_are_the_character_ngrams_of_each_padded_word(words):
    subwords, indptr = extract_subwords(pa.array(words, pa.large_string()))
    for index, word in enumerate(words):
        padded = f" {word[:30]} "
        expected = [padded[i : i + n] for n in range(2, 6) for i in range(len(padded) - n + 1)]
        actual = subwords[indptr[index] : indptr[index + 1]].to_pylist()
        assert Counter(actual) == Counter(expected)


@pytest.mark.parametrize("symbols", [False, True])
def test_every_assigned_character_is_tokenised_as_in_python(symbols):
    texts = [
        f"a{character}{character} {character}"
        for character in map(chr, range(sys.maxunicode + 1))
        if unicodedata.category(character) not in ("Cn", "Cs", "Co")
    ]
    mismatches = [
        text
        for text, actual in zip(texts, count_tokens(texts, symbols=symbols), strict=True)
        if actual != Counter(oracles.tokens(text, symbols=symbols))
    ]
    assert mismatches == []


@given(st.lists(st.text("abÉ_1 -я", max_size=200), max_size=5), st.integers(1, 3))
def test_tokens_of_spaced_scripts_match_scikit_learn(texts, ngrams):
    analyzer = CountVectorizer(ngram_range=(1, ngrams), stop_words=["aa"]).build_analyzer()
    expected = [Counter(analyzer(text)) for text in texts]
    assert count_tokens(texts, ngrams=ngrams, stop_words=("aa",)) == expected


@pytest.mark.parametrize("pattern", [r"\S+", r"#(\w+)", r"\w ?\w?", r"[^b]"])
@given(st.lists(st.text("aB #\0é", max_size=30), max_size=4))
def test_tokens_of_a_pattern_match_scikit_learn(pattern, texts):
    analyzer = CountVectorizer(token_pattern=pattern, ngram_range=(1, 2)).build_analyzer()
    expected = [Counter(analyzer(text)) for text in texts]
    assert count_tokens(texts, pattern=pattern, ngrams=2) == expected


def test_hindi_keeps_its_vowel_signs_and_chinese_gives_unigrams_and_bigrams():
    assert count_tokens(["यह हिन्दी है", "我爱你 ok"]) == [
        dict.fromkeys(["यह", "हिन्दी", "है"], 1),
        dict.fromkeys(["我", "爱", "你", "我爱", "爱你", "ok"], 1),
    ]


def test_a_large_vocabulary_of_similar_words_stays_distinct():
    words = [f"{'w' * (number % 23)}{number:02}" for number in range(200_000)]
    text = " ".join(words + words[::7])
    assert count_tokens([text, "", "z" * 10**6]) == [
        Counter(re.findall(r"\w+", text)),
        {},
        {"z" * 10**6: 1},
    ]
