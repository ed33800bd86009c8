"""Reading the auxiliary input files: stop words, and the vocabulary that names word ids."""

import logging
import re

import pyarrow as pa

from nbdask.errors import InputError
from nbdask.features.tokenizer import Tokenizer
from nbdask.kernels.tokens import lowercase_nfc
from nbdask.pipeline.context import Job
from nbdask.readers.chunks import MAX_RECORD_BYTES, open_stream
from nbdask.readers.sources import find_sources

_ID_AND_WORD = re.compile(r"\s*([0-9]{1,18})[\t ,;]+(.+)")


def _read_text(job: Job, path: str) -> str:
    """Return the text of the files at `path`, and record them as inputs of `job`."""
    texts = []
    for source in find_sources([path], job.options.encoding):
        job.sources.append(source)
        with open_stream(source) as stream:
            data = stream.read(4 * MAX_RECORD_BYTES if source.is_streamed else source.size)
            if stream.read(1):
                raise InputError(f"{source} is above the limit of 256 MiB for a list of words.")
        try:
            texts.append(data.decode("utf-8-sig"))
        except UnicodeDecodeError as error:
            line_number = data.count(b"\n", 0, error.start) + 1
            raise InputError(f"{source}, line {line_number}: not UTF-8. Give --encoding.") from None
    return "\n".join(texts)


def _warn_about_split_stop_words(stop_words: tuple[str, ...], pattern: str | None) -> None:
    """Warn about stop words such as "isn't", which the tokenizer splits and so never matches.

    Their fragments are not dropped automatically, as "won't" would then also drop "won".
    """
    tokenizer = Tokenizer(pattern=pattern, stop_words=stop_words)
    _, fragments = tokenizer.count(pa.array(stop_words, pa.large_string()))
    if len(fragments):
        logging.getLogger("nbdask").warning(
            "Some stop words are split into tokens that are no stop words, and stay: %s. "
            "Add those to the list to drop them.",
            ", ".join(map(repr, sorted(fragments.to_pylist())[:10])),
        )


def read_stop_words(job: Job) -> tuple[str, ...]:
    """Return the distinct lowercase words of --stop-words, sorted."""
    if not job.options.stop_words:
        return ()
    text = lowercase_nfc(_read_text(job, job.options.stop_words))
    words = text.splitlines() if job.options.token_pattern else text.replace(",", " ").split()
    stop_words = tuple(sorted({word.strip() for word in words} - {""}))
    _warn_about_split_stop_words(stop_words, job.options.token_pattern)
    return stop_words


def read_word_names(job: Job, first_id: int) -> dict[int, str]:
    """Return the words of --vocabulary by id.

    Each line has an id and a word, after an optional header. Otherwise each line is a word, and
    the lines are numbered from `first_id`.
    """
    lines = _read_text(job, job.options.vocabulary or "").splitlines()
    matches = [_ID_AND_WORD.fullmatch(line) for line in lines if line.strip()]
    if matches and all(matches[1:]) and matches[-1]:
        return {int(match[1]): match[2].strip() for match in matches if match}
    return {word_id: line.strip() for word_id, line in enumerate(lines, first_id) if line.strip()}
