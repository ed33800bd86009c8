"""Large inputs, grown from the source files given on the command line. All are seeded."""

import json
import re
import zlib
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

TEXT = pa.large_string()
LATIN = "abcdefghijklmnopqrstuvwxyz"
CYRILLIC = "абцдефгхийклмнопярстувшжыз"


def read_source(paths):
    rows = []
    for path in paths:
        lines = pa.input_stream(path).read().decode().split("\n")
        rows += [line.rstrip("\r").split("\t", 1) for line in lines if line.strip()]
    labels, texts = zip(*rows, strict=True)
    return pa.array(labels, TEXT), pa.array(texts, TEXT)


def generate_respelled_copies(labels, texts, seed):
    """Yield endless shuffled copies of a corpus, each with new spellings of some rare words.

    So the vocabulary keeps growing, as it does in real text.
    """
    generator = np.random.default_rng(seed)
    pieces = pc.split_pattern(texts, " ")
    encoded = pieces.values.dictionary_encode()
    words = encoded.dictionary
    codes = encoded.indices.to_numpy()
    is_word = pc.match_substring_regex(words, r"^\pL{3,}$").to_numpy(zero_copy_only=False)
    rare = is_word & (np.bincount(codes) <= 3)
    while True:
        suffix = "".join(generator.choice(list(LATIN), 3))
        changed = pc.binary_join_element_wise(words, pa.scalar(suffix, TEXT), pa.scalar("", TEXT))
        spelled = pc.if_else(rare & (generator.random(len(words)) < 0.4), changed, words)
        lists = pa.LargeListArray.from_arrays(pieces.offsets.cast(pa.int64()), spelled.take(codes))
        order = generator.permutation(len(texts))
        joined = pc.binary_join(lists, pa.scalar(" ", TEXT))
        yield labels.take(order).to_pylist(), joined.take(order).to_pylist()


def write_text(
    path, copies, size, row_count=None, transform_row=lambda label, text: [(label, text)]
):
    """Write TSV until it has `row_count` rows or, without that, `size` bytes."""
    byte_count = 0
    written_row_count = 0
    with open(path, "wb") as file:
        for labels, texts in copies:
            for pair in zip(labels, texts, strict=True):
                for label, text in transform_row(*pair):
                    byte_count += file.write(f"{label}\t{text}\n".encode())
                    written_row_count += 1
                    if (written_row_count >= row_count) if row_count else (byte_count >= size):
                        return


def read_text(path):
    return pa.csv.read_csv(
        path,
        pa.csv.ReadOptions(column_names=["label", "text"], block_size=1 << 24),
        pa.csv.ParseOptions(delimiter="\t", quote_char=False),
        pa.csv.ConvertOptions(column_types={"label": pa.string(), "text": pa.string()}),
    )


def cached_input(write):
    """Turn `write(self, path)` into a property that writes the file once, and returns its path."""

    def get_path(self):
        target = self.directory / f"{self.size}-{write.__name__.replace('_', '.')}"
        if not target.exists():
            unfinished = target.with_name(f"unfinished-{target.name}")
            write(self, unfinished)
            unfinished.rename(target)
        return str(target)

    return property(get_path)


def write_json_lines(source, path):
    with open(path, "w", encoding="utf-8") as file:
        for batch in read_text(source).to_batches():
            file.writelines(json.dumps(row) + "\n" for row in batch.to_pylist())


class Inputs:
    """The input files of the benchmarks, for one `size` in bytes, cached in `directory`."""

    def __init__(self, arguments, size):
        self.arguments = arguments
        self.size = size
        self.directory = Path(arguments.work).resolve()
        self.directory.mkdir(parents=True, exist_ok=True)

    def scale_count(self, number):
        """Scale a row or file count from the full size of 1 GB to this size."""
        return max(number * self.size // 10**9, 2)

    def format_title(self, title):
        """Return `title` with each amount in braces scaled to this size."""

        def format_amount(match):
            number, _, unit = match[1].replace(",", "").partition(" ")
            scaled = self.scale_count(int(number) * {"": 1, "GB": 10**9}.get(unit, 10**6))
            if unit.endswith("B"):
                return f"{scaled / 1e9:g} GB" if scaled >= 1e9 else f"{scaled / 1e6:g} MB"
            return f"{scaled / 1e6:g} million" if scaled >= 1e6 else f"{scaled:,}"

        return re.sub(r"{(.*?)}", format_amount, title)

    def get_source(self, name):
        if not getattr(self.arguments, name):
            raise LookupError(f"it needs --{name}")
        return getattr(self.arguments, name)

    @cached_property
    def corpus(self):
        """The texts with their first labels, so that multi-label sources can be used too."""
        labels, texts = read_source(self.get_source("text"))
        return pc.list_element(pc.split_pattern(labels, ","), 0), texts

    def generate_copies(self, seed=0):
        return generate_respelled_copies(*self.corpus, seed)

    @cached_input
    def text_tsv(self, path):
        write_text(path, self.generate_copies(), self.size)

    def convert_to_fasttext(self, path):
        """Prepare the rows as fastText's tutorial does: lower case, and punctuation set apart."""
        target = self.directory / f"{zlib.crc32(str(path).encode())}.fasttext"
        if not target.exists():
            labels, texts = read_source([path])
            texts = pc.replace_substring_regex(pc.utf8_lower(texts), r"([.!?,'/()])", r" \1 ")
            lines = [
                f"__label__{label} {text}\n"
                for label, text in zip(labels.to_pylist(), texts.to_pylist(), strict=True)
            ]
            target.write_text(
                "".join(np.random.default_rng(0).permutation(np.array(lines, object)))
            )
        return str(target)

    @cached_input
    def third_tsv(self, path):
        write_text(path, self.generate_copies(3), self.size * 3 // 10)

    @cached_input
    def tenfold_tsv(self, path):
        write_text(path, self.generate_copies(), 10 * self.size)

    @cached_input
    def tenth_tsv(self, path):
        write_text(path, self.generate_copies(1), self.size // 10)

    @cached_input
    def quarter_tsv(self, path):
        write_text(path, self.generate_copies(2), self.size // 4)

    @cached_input
    def quarter_csv(self, path):
        pa.csv.write_csv(read_text(self.quarter_tsv), path)

    @cached_input
    def quarter_parquet(self, path):
        pq.write_table(read_text(self.quarter_tsv), path)

    @cached_input
    def quarter_jsonl(self, path):
        write_json_lines(self.quarter_tsv, path)

    @cached_input
    def third_jsonl(self, path):
        write_json_lines(self.third_tsv, path)

    @cached_input
    def third_train(self, path):
        with open(self.third_tsv, "rb") as lines, open(path, "wb") as file:
            file.writelines(b"__label__" + line.replace(b"\t", b" ", 1) for line in lines)

    @cached_input
    def third_svm(self, path):
        """Write word ids with Zipf-distributed frequencies, and weights of six digits."""
        generator = np.random.default_rng(0)
        with open(path, "w") as file:
            while file.tell() < self.size * 3 // 10:
                ids = np.unique(generator.zipf(1.2, 150) % 200_000 + 1).tolist()
                pairs = map(
                    "{}:{:.6g}".format, ids, generator.random(len(ids)).tolist(), strict=True
                )
                file.write(f"{ids[-1] % 2} {' '.join(pairs)}\n")

    @cached_input
    def class_directories(self, path):
        lines = Path(self.third_tsv).read_bytes().split(b"\n")[:-1]
        file_count = self.scale_count(50_000)
        for index in range(file_count):
            (directory := path / f"class-{index % 20}").mkdir(parents=True, exist_ok=True)
            (directory / f"{index}.txt").write_bytes(b"\n".join(lines[index::file_count]))

    @cached_input
    def quarter_tsv_gz(self, path):
        with pa.output_stream(path, "gzip") as file:
            file.write(Path(self.quarter_tsv).read_bytes())

    @cached_input
    def files(self, path):
        path.mkdir()
        lines = Path(self.tenth_tsv).read_bytes().split(b"\n")[:-1]
        for index in range(file_count := self.scale_count(5000)):
            (path / f"part-{index}.tsv").write_bytes(b"\n".join(lines[index::file_count]) + b"\n")

    @cached_input
    def parquets(self, path):
        path.mkdir()
        table = read_text(self.tenth_tsv).combine_chunks()
        file_count = self.scale_count(5000)
        for index, rows in enumerate(np.array_split(np.arange(len(table)), file_count)):
            pq.write_table(table.take(rows), path / f"part-{index}.parquet")

    @cached_input
    def nested_jsonl(self, path):
        with open(self.quarter_jsonl) as lines, open(path, "w") as file:
            for index, line in enumerate(lines):
                meta = {"source": f"site{index % 97}", "tags": ["a", "b"], "score": index / 7}
                file.write(f'{line[:-2]}, "meta": {json.dumps(meta)}}}\n')

    @cached_input
    def messages_tsv(self, path):
        def split_sentences(label, text):
            return [(label, part) for part in re.findall(r"\w.{20,100}?[.!?]", text)]

        write_text(path, self.generate_copies(), self.size // 4, transform_row=split_sentences)

    @cached_input
    def long_tsv(self, path):
        def generate_joined_copies():
            for labels, texts in self.generate_copies():
                yield (
                    labels[::200],
                    [" ".join(texts[index : index + 200]) for index in range(0, len(texts), 200)],
                )

        write_text(path, generate_joined_copies(), self.size // 4)

    @cached_input
    def cyrillic_tsv(self, path):
        table = str.maketrans(LATIN + LATIN.upper(), CYRILLIC + CYRILLIC.upper())
        write_text(
            path,
            self.generate_copies(),
            self.size // 4,
            transform_row=lambda label, text: [(label, text.translate(table))],
        )

    @cached_input
    def chinese_tsv(self, path):
        """Write headlines joined from the halves of two, which makes new pairs of characters."""
        labels, texts = (column.to_pylist() for column in read_source(self.get_source("chinese")))
        generator = np.random.default_rng(0)

        def generate_headlines():
            while True:
                others = (texts[index] for index in generator.permutation(len(texts)))
                yield (
                    labels,
                    [
                        first[: len(first) // 2] + second[len(second) // 2 :]
                        for first, second in zip(texts, others, strict=True)
                    ],
                )

        write_text(path, generate_headlines(), self.size // 10)

    @cached_input
    def classes_tsv(self, path):
        """Write 5,000 classes and a million words."""
        generator = np.random.default_rng(0)
        class_count = self.scale_count(5000)
        spelling = np.array([f"w{index:x}" for index in range(1_000_000)])
        with open(path, "w") as file:
            for row in range(self.scale_count(100_000)):
                class_words = (row % class_count * 200 + generator.integers(0, 200, 20)).tolist()
                words = [
                    *class_words,
                    *range(10 * row, 10 * row + 10),
                    *(generator.zipf(1.3, 70) % 1_000_000),
                ]
                file.write(f"c{row % class_count}\t{' '.join(spelling[words])}\n")

    @cached_input
    def ngrams_tsv(self, path):
        """Write random words, nearly all of whose 31 million pairs differ."""
        generator = np.random.default_rng(0)
        spelling = np.array([f"w{index:x}" for index in range(100_000)])
        with open(path, "w") as file:
            for row in range(self.scale_count(310_000)):
                file.write(
                    f"c{row % 2}\t{' '.join(spelling[generator.integers(0, 100_000, 101)])}\n"
                )

    @cached_input
    def references_tsv(self, path):
        write_text(path, self.generate_copies(3), 0, row_count=self.scale_count(100_000))

    @cached_input
    def million_tsv(self, path):
        write_text(path, self.generate_copies(3), 0, row_count=self.scale_count(1_000_000))

    @cached_input
    def queries_tsv(self, path):
        write_text(path, self.generate_copies(4), 0, row_count=self.scale_count(40_000))

    def slice_lines(self, name, row_count, skipped_count=0):
        """Return a file with a range of the lines of the input `name`. Both counts are scaled."""
        row_count = self.scale_count(row_count)
        skipped_count = skipped_count and self.scale_count(skipped_count)
        path = self.directory / f"{self.size}-{name}-{skipped_count}-{row_count}.tsv"
        if not path.exists():
            with open(getattr(self, name), "rb") as file:
                path.write_bytes(b"".join(islice(file, skipped_count, skipped_count + row_count)))
        return str(path)

    @cached_input
    def table_csv(self, path):
        """Write 10 million rows per gigabyte of size, with 8 categorical columns."""
        generator = np.random.default_rng(0)
        row_count = self.size // 100
        label = generator.integers(0, 4, row_count)
        columns = {"label": pa.array(["north", "east", "south", "west"]).take(label)}
        for index, level_count in enumerate([2, 3, 5, 8, 12, 30, 100, 1000]):
            values = (generator.zipf(1.5, row_count) + label * (index % 3)) % level_count
            columns[f"c{index}"] = pa.array([f"level{n}" for n in range(level_count)]).take(values)
        pa.csv.write_csv(
            pa.table(columns),
            path,
            pa.csv.WriteOptions(quoting_style="none", quoting_header="none"),
        )

    def _write_triples(self, path, source, is_complete, kept_fraction=1.0):
        """Write words.imat and cats.imat: copies of the documents, with new ids for rare words.

        Each copy has a random `kept_fraction` of the triples, so that no two documents are equal.
        `is_complete` takes the byte count and the document count so far.
        """
        path.mkdir()
        word, doc, count = pd.read_csv(source[0], sep="\t", header=None).to_numpy().T
        labels = Path(source[1]).read_bytes()
        generator = np.random.default_rng(0)
        is_rare = np.bincount(word) <= 2
        document_count = doc.max() + 1
        options = pa.csv.WriteOptions(include_header=False, delimiter="\t")
        with open(path / "words.imat", "wb") as out, open(path / "cats.imat", "wb") as label_file:
            copy_index = 0
            next_word_id = word.max() + 1
            while not is_complete(out.tell() + label_file.tell(), copy_index * document_count):
                ids = np.arange(len(is_rare))
                is_renamed = is_rare & (generator.random(len(is_rare)) < 0.1)
                ids[is_renamed] = next_word_id + np.arange(is_renamed.sum())
                table = pa.table(
                    [ids[word], doc + copy_index * document_count, count], ["w", "d", "c"]
                )
                pa.csv.write_csv(
                    table.filter(generator.random(len(table)) < kept_fraction), out, options
                )
                label_file.write(labels)
                copy_index += 1
                next_word_id += is_renamed.sum()

    @cached_input
    def triples(self, path):
        self._write_triples(path, self.get_source("triples"), lambda size, _: size >= self.size)

    @cached_input
    def reference_triples(self, path):
        self._write_triples(
            path, self.get_source("triples"), lambda _, rows: rows >= self.scale_count(100_000), 0.9
        )

    @cached_input
    def query_triples(self, path):
        self._write_triples(
            path,
            self.get_source("test_triples"),
            lambda _, rows: rows >= self.scale_count(40_000),
            0.9,
        )

    @cached_input
    def identical_tsv(self, path):
        path.write_text(
            "".join(
                f"{'ab'[index % 2]}\tthe same few words again\n"
                for index in range(self.scale_count(600_000))
            )
        )

    @cached_input
    def unsorted_imat(self, path):
        options = pa.csv.ReadOptions(autogenerate_column_names=True)
        table = pa.csv.read_csv(
            f"{self.triples}/words.imat", options, pa.csv.ParseOptions(delimiter="\t")
        )
        table = table.take(np.random.default_rng(0).permutation(len(table)))
        pa.csv.write_csv(table, path, pa.csv.WriteOptions(include_header=False, delimiter="\t"))
