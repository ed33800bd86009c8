"""A new feature block of the linear model gets fit, predict and explain from one small class."""

import numpy as np
import pytest

import nbdask
from nbdask.classifiers.linear.feature_blocks import registry
from nbdask.classifiers.linear.feature_blocks.base import Contribution, DenseBlock
from nbdask.inference.loading import open_model
from nbdask.model.weights_file import WEIGHTS_CODEC


class LengthBlock(DenseBlock):
    """Two indicator columns: whether a text has an even or an odd number of tokens."""

    width = 2
    prior_variance = 0.7

    def transform(self, queries):
        return np.eye(2)[queries.matrix.sum(axis=1) % 2]

    def explain(self, query, weights, names):
        yield Contribution("length parity", 1.0, self.transform(query)[0] @ weights)


def build_text(token_count):
    return " ".join(["word"] * token_count)


# Tf-idf scales all of these texts to the same vector, so only `LengthBlock` can separate them.
ROWS = [("odd" if length % 2 else "even", build_text(length)) for length in range(1, 9)] * 15
TEST_TEXTS = [build_text(11), build_text(12)]


def fit_linear(rows=ROWS, **options):
    return nbdask.fit(rows, classifier="linear", ngrams=1, **options)


def register_length_block(monkeypatch, index):
    block_types = list(registry.BLOCK_TYPES)
    block_types.insert(index, LengthBlock)
    monkeypatch.setattr(registry, "BLOCK_TYPES", tuple(block_types))


def read_weights(result):
    model = open_model(result.model).model
    (weights,) = model.store.read_all(WEIGHTS_CODEC, model.get_files("weights"))
    return weights.toarray()


def test_the_built_in_blocks_cannot_separate_the_texts():
    assert len(set(nbdask.load(fit_linear()).predict(TEST_TEXTS))) == 1


@pytest.mark.parametrize("index", [0, 1, len(registry.BLOCK_TYPES)])
def test_a_dense_block_is_fitted_scored_and_explained_at_any_index(monkeypatch, index):
    register_length_block(monkeypatch, index)
    classifier = nbdask.load(fit_linear())
    assert classifier.predict(TEST_TEXTS) == ["odd", "even"]
    explanation = classifier.explain(TEST_TEXTS[0])
    evidence = explanation["evidence"]
    assert evidence[0]["feature"] == "length parity"
    for name, score in explanation["score"].items():
        evidence_sum = sum(term["adds"][name] for term in evidence)
        assert evidence_sum + explanation["intercept"][name] == pytest.approx(score)


@pytest.mark.parametrize("bayes_prior", [True, False])
def test_a_small_prior_variance_shrinks_the_weights_of_its_block(monkeypatch, bayes_prior):
    register_length_block(monkeypatch, 0)
    rows = [*ROWS, ("odd", "other"), ("even", "second second")]
    default_weights = read_weights(fit_linear(rows, bayes_prior=bayes_prior))[:, :2]
    monkeypatch.setattr(LengthBlock, "prior_variance", 1e-6)
    shrunk_weights = read_weights(fit_linear(rows, bayes_prior=bayes_prior))[:, :2]
    assert 0 < np.abs(shrunk_weights).max() < 0.1 * np.abs(default_weights).min()


def test_saved_columns_are_words_then_subwords_then_numbers_then_the_intercept(cli):
    train = cli.write("train.csv", "label,text,size\na,red,1\nb,blue,3\n")
    result = nbdask.fit(train, classifier="linear", text="text", numeric=["size"])
    model = open_model(result.model).model
    blocks = registry.load_blocks(model, model.read_counts())
    block_names = [type(block).__name__ for block in blocks]
    assert block_names == ["WordBlock", "SubwordBlock", "NumericBlock", "InterceptBlock"]
    assert read_weights(result).shape == (2, sum(block.width for block in blocks))
