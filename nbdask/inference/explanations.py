"""Classification of command-line input, with the evidence for each prediction."""

import re
from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa

from nbdask.block import Block, casefold_name
from nbdask.classifiers.base import Model
from nbdask.errors import OptionError
from nbdask.evaluation.predictions import OptionalColumns
from nbdask.features.top_features import format_feature
from nbdask.inference.predictor import Predictor
from nbdask.kernels.tokens import lowercase_nfc
from nbdask.readers.memory import create_block_from_table, create_block_from_word_ids
from nbdask.readers.numbers import NUMBER_PATTERN
from nbdask.readers.planning import ReaderConfig
from nbdask.readers.rows import match_columns
from nbdask.results import Explanations, Json


def _parse_word_ids(text: str, id_by_name: dict[str, int]) -> tuple[dict[int, float], list[str]]:
    """Return the weight of each word id in `text`, and the tokens that have no id.

    A token is a name from the model's vocabulary or an id, optionally followed by `:weight`.
    """
    weights = defaultdict[int, float](float)
    unknown_tokens = []
    for token in text.split():
        word, colon, suffix = token.rpartition(":")
        if colon and re.match(NUMBER_PATTERN, suffix):
            weight = float(suffix)
        else:
            word = token
            weight = 1
        if casefold_name(word) in id_by_name:
            weights[id_by_name[casefold_name(word)]] += weight
        elif _is_word_id(word):
            weights[int(word)] += weight
        else:
            unknown_tokens.append(token)
    return weights, unknown_tokens


def _is_word_id(text: str) -> bool:
    return text.isdecimal() and len(text) < 20 and int(text) < 2**63


def _parse_record(arguments: Sequence[str], reader_config: ReaderConfig) -> dict[str, str]:
    """Build a row from column=value arguments. Any other argument joins the first text column."""
    columns = reader_config.required_columns
    record = dict.fromkeys(columns, "")
    words = []
    for argument in arguments:
        column, equals_sign, value = argument.partition("=")
        if equals_sign and (column_indices := match_columns(columns, [column])):
            record[columns[column_indices[column]]] = value
        elif reader_config.spec.text:
            words.append(argument)
        else:
            raise OptionError(
                f"Expected column=value, found {argument!r}. The model's columns are "
                f"{', '.join(columns)}."
            )
    if words:
        text_column = reader_config.spec.text[0]
        record[text_column] = " ".join([record[text_column], *words]).strip()
    return record


def create_in_memory_reader_config(model: Model) -> ReaderConfig:
    """Create the reader configuration for rows that are passed as values, and not in a file."""
    signed = model.spec.algorithm.takes_negative_values
    return ReaderConfig(model.spec.reading, training=False, signed=signed)


def parse_explain_input(model: Model, arguments: Sequence[str]) -> tuple[Block, list[str]]:
    """Return a block of one row, and the input words that did not become features."""
    reader_config = create_in_memory_reader_config(model)
    read_spec = reader_config.spec
    arguments = [
        argument.encode(errors="surrogateescape").decode(errors="replace") for argument in arguments
    ]
    if read_spec.word_ids:
        word_names = model.read_word_names()
        id_by_name = {casefold_name(name): word_id for word_id, name in word_names.items()}
        weights, unknown_tokens = _parse_word_ids(" ".join(arguments), id_by_name)
        return create_block_from_word_ids([weights], reader_config), unknown_tokens
    record = _parse_record(arguments, reader_config)
    block = create_block_from_table(pa.Table.from_pylist([record]), reader_config)
    text = lowercase_nfc(" ".join(record[column] for column in read_spec.text))
    words = (word.strip("!\"'(),.:;?") for word in text.split())
    features = set(block.features.to_pylist())
    dropped_words = [
        word
        for word in words
        if word and word not in features and (len(word) == 1 or word in read_spec.stop_words)
    ]
    return block, dropped_words


def _explain_document(predictor: Predictor, arguments: Sequence[str]) -> Json:
    """Classify one document, and combine the common fields with the scorer's own."""
    model = predictor.model
    block, dropped_words = parse_explain_input(model, arguments)
    word_names = model.read_word_names()
    batch = next(predictor.predict(block))
    row = batch.to_table(OptionalColumns(probabilities=True)).to_pylist()[0]
    query = predictor.create_queries(block)
    columns = block.matrix.indices
    unknown_features = block.features.take(columns[query.vocabulary_indices[columns] < 0])
    unknown_names = [format_feature(name, word_names) for name in unknown_features.to_pylist()]
    explanation: Json = {"accepted": row["accepted"]} if "accepted" in row else {}
    explanation |= {
        "input": " ".join(arguments),
        "prediction": row["prediction"],
        "probability": row["probability"],
        "posterior": dict(zip(model.classes, row["probabilities"], strict=True)),
        "ignored": list(dict.fromkeys([*unknown_names, *dropped_words])),
        "calibrated": model.calibration.rescales_scores,
    }
    return explanation | predictor.scorer.explain(query, word_names)


def explain_documents(predictor: Predictor, documents: Sequence[Sequence[str]]) -> Explanations:
    """Explain the prediction for each document, which is a list of command-line arguments."""
    model = predictor.model
    return Explanations(
        documents=len(documents),
        features=model.feature_count,
        classes=list(model.classes),
        classifier=model.spec.algorithm.classifier,
        explanations=[_explain_document(predictor, arguments) for arguments in documents],
    )
