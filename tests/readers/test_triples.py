"""Triples give the counts of their matrix, in any layout and any division into files."""

import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.naive_bayes import MultinomialNB

from tests.support.oracles import block_sizes, partitions
from tests.support.running import open_cli_runner
from tests.support.sample_triples import (
    CLASSES,
    FORMS,
    LABELS,
    MATRIX,
    SWAPPED,
    TRIPLES,
    lines,
    saved,
)


def compute_expected_counts(matrix=MATRIX, classes=CLASSES, get_word_id=lambda column: column):
    """Return what `read_stored_counts` should give for a (documents, words) count matrix."""
    counts = {
        (get_word_id(column), str(label)): (matrix[classes == label, column].sum(), document_count)
        for label in np.unique(classes)
        for column in range(matrix.shape[1])
        if (document_count := np.count_nonzero(matrix[classes == label, column]))
    }
    return counts, {str(label): (classes == label).sum() for label in np.unique(classes)}


@pytest.mark.parametrize("variant", FORMS)
def test_every_variant_gives_the_same_counts_and_predictions(chunked_cli, variant):
    triples_path = chunked_cli.write("w.imat.txt", FORMS[variant])
    label_path = chunked_cli.write("c.imat.txt", LABELS)
    actual_counts = chunked_cli.counts(triples_path, "--labels", label_path, "--category", 1)
    assert actual_counts == compute_expected_counts()

    used_columns = MATRIX[:, MATRIX.any(axis=0)]
    expected = MultinomialNB().fit(used_columns, CLASSES).predict_proba(used_columns).max(axis=1)
    first_id = 1 if variant in ("from 1", "UCI") else 0
    for label_options in (("--labels", label_path), ()):
        predictions = chunked_cli.predict(triples_path, *label_options)
        np.testing.assert_allclose(predictions["probability"], expected, atol=1e-9)
        assert predictions["id"] == list(range(first_id, first_id + 30))
        assert predictions["label"] == [str(label) if label_options else None for label in CLASSES]


@given(
    st.lists(st.tuples(st.integers(0, 8), st.integers(0, 11), st.integers(0, 3)), max_size=40),
    st.booleans(),
    block_sizes,
    st.data(),
)
def test_any_triples_in_any_files_give_the_same_counts(triples, is_sorted, block_size, data):
    triples = [(0, 4, 1), *triples]
    if is_sorted:
        triples.sort(key=lambda triple: triple[1])
    matrix = np.zeros((12, 9), int)
    for word, document, count in triples:
        matrix[document, word] += count
    classes = np.arange(12) % 3
    with open_cli_runner("--block-size", block_size) as cli:
        for index, file_triples in enumerate(data.draw(partitions(triples))):
            cli.write(f"words/{index}.imat", lines(file_triples))
        label_path = cli.write("labels.txt", lines(classes[:, None]))
        layout_options = ("--triples", "word,doc,count", "--first-id", 0)
        actual = cli.counts(cli.folder / "words", "--labels", label_path, *layout_options)
    assert actual == compute_expected_counts(matrix, classes)


def test_titles_above_a_label_matrix_are_skipped(chunked_cli):
    titles = "Export of 2027\n\nno,yes,never\n"
    label_path = chunked_cli.write("c.csv", titles + LABELS.replace("\t", ","))
    triples_path = chunked_cli.write("w.imat", FORMS["clean"])
    actual = chunked_cli.counts(triples_path, "--labels", label_path, "--category", 1)
    assert actual == compute_expected_counts()


def test_compressed_files_and_64_bit_word_ids_are_read(chunked_cli):
    def get_word_id(column):
        return 2**62 + 7 * column

    content = lines((get_word_id(word), document, count) for word, document, count in TRIPLES)
    triples_path = chunked_cli.write("w.imat.gz", gzip.compress(content.encode()))
    label_path = chunked_cli.write("c.gz", gzip.compress(saved(CLASSES).encode()))
    actual = chunked_cli.counts(triples_path, "--labels", label_path)
    assert actual == compute_expected_counts(get_word_id=get_word_id)


@pytest.mark.parametrize("has_separate_numberings", [True, False])
def test_each_file_may_have_its_own_label_file(chunked_cli, has_separate_numberings):
    for file_number, start, stop in ((2, 0, 12), (10, 12, 30)):
        id_offset = start if has_separate_numberings else 0
        triples = [
            (word, document - id_offset, count)
            for word, document, count in TRIPLES
            if start <= document < stop
        ]
        chunked_cli.write(f"w/part-{file_number}.imat", lines(triples))
        chunked_cli.write(f"c/part-{file_number}.txt", lines(CLASSES[start:stop, None]))
    triples_directory = chunked_cli.folder / "w"
    actual = chunked_cli.counts(triples_directory, "--labels", chunked_cli.folder / "c")
    assert actual == compute_expected_counts()
    assert len(chunked_cli.predict(triples_directory)["id"]) == 30


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("3\t20\t-1", "negative"),
        ("3\t20", "expected 3 numbers, found 2"),
        ("3\tx\t1", "not a number"),
        ("3\t20\t0.25", "not counts"),
        (f"{2**64}\t20\t1", "limit"),
    ],
)
def test_invalid_line_fails_with_its_number_or_counts_as_rejected(
    chunked_cli, line, expected_message
):
    triples_path = chunked_cli.write(
        "w.imat", lines(TRIPLES[:150]) + line + "\n" + lines(TRIPLES[150:])
    )
    options = (triples_path, "--labels", chunked_cli.write("c.imat", LABELS), "--category", 1)
    message = chunked_cli.fit_fails(3, *options)
    assert "w.imat, line 151: " in message
    assert expected_message in message
    assert chunked_cli.fit(*options, "--max-rejected", 1)["rejected"] == 1


@pytest.mark.parametrize(
    ("labels", "expected_message"),
    [
        (LABELS + "0\t1\t0\n" * 3, "do not match"),
        (LABELS[:-14], "do not match"),
        (LABELS[:70] + "0\t1\n" + LABELS[77:], "c.imat, line 11: expected 3 labels, found 2"),
        (LABELS[:70] + "0\t7\t0\n" + LABELS[77:], "c.imat, line 11: a label matrix holds only"),
        ("0\t1\t0\n" * 30, "at least two classes"),
        ("1\n0\n" * 15, "--category 1 needs"),
    ],
)
def test_invalid_label_files_are_rejected(chunked_cli, labels, expected_message):
    options = ("--labels", chunked_cli.write("c.imat", labels), "--category", 1)
    assert expected_message in chunked_cli.fit_fails(
        3, chunked_cli.write("w.imat", lines(TRIPLES)), *options
    )


def test_a_square_matrix_is_ambiguous_until_the_order_is_given(chunked_cli):
    triples_path = chunked_cli.write(
        "w.imat", lines(triple for triple in TRIPLES if triple[0] < 30)
    )
    options = (triples_path, "--labels", chunked_cli.write("c.imat", LABELS), "--category", 1)
    assert "--triples" in chunked_cli.fit_fails(3, *options)
    expected = compute_expected_counts(MATRIX[:, :30])
    assert chunked_cli.counts(*options, "--triples", "word,doc,count") == expected


def test_unlabelled_input_with_swapped_columns_is_rejected(chunked_cli):
    options = ("--labels", chunked_cli.write("c.imat", LABELS), "--category", 1)
    chunked_cli.fit(chunked_cli.write("w.imat", lines(TRIPLES)), *options)
    swapped_path = chunked_cli.write("swapped.imat", lines(SWAPPED))
    assert "--triples" in chunked_cli.predict_fails(3, swapped_path)
    assert len(chunked_cli.predict(swapped_path, "--triples", "doc,word,count")["id"]) == 30


@pytest.mark.parametrize("triples", [TRIPLES, TRIPLES[::-1]])
def test_unlabelled_documents_may_continue_a_larger_numbering(chunked_cli, triples):
    label_path = chunked_cli.write("c.imat", LABELS)
    chunked_cli.fit(chunked_cli.write("w.imat", lines(TRIPLES)), "--labels", label_path)
    content = lines((word, document + 10**9, count) for word, document, count in triples)
    predictions = chunked_cli.predict(chunked_cli.write("later.imat", content))
    assert predictions["id"] == list(range(10**9, 10**9 + 30))
