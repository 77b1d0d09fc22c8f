"""Each feature, against values worked out from two parsed sentences."""

from math import log

import numpy as np
import pyarrow as pa
import pytest

from nli_spark.corpus.schema import ANNOTATED_SCHEMA
from nli_spark.features.sparse.counts import code_points, pair_keys, span_keys, string_keys
from nli_spark.features.sparse.sentences import FAMILIES, Essays, FeatureSet, Sentences
from nli_spark.features.sparse.weighting import weighted

ESSAY = {
    "text": "the dogs saw the dog .\nOh,no",
    "prompt": "pets",
    "tokens": [["the", "dogs", "saw", "the", "dog", "."], ["Oh", ",", "no"]],
    "lemmas": [["the", "dog", "see", "the", "dog", "."], ["oh", ",", "no"]],
    "coarse_tags": [["DET", "NOUN", "VERB", "DET", "NOUN", "PUNCT"], ["INTJ", "PUNCT", "INTJ"]],
    "heads": [[2, 3, 0, 5, 3, 3], [3, 3, 0]],
    "relations": [["det", "nsubj", "root", "det", "obj", "punct"], ["discourse", "punct", "root"]],
}
ONCE, TWICE = log(2) / 6, log(3) / 6


def sentences_of(*essays):
    return Sentences(pa.RecordBatch.from_pylist(list(essays), ANNOTATED_SCHEMA))


def measured(*essays):
    return Essays.of(sentences_of(*essays).block, {})


def run_key(symbols):
    return int(span_keys(symbols, np.array([0]), np.array([len(symbols)]))[0])


def keys(words):
    return string_keys(pa.array(words))


def words(ngram):
    return run_key(keys(ngram.split()))


def sided(relations):
    """A relation that ends in < stands to the left of its head."""
    names = relations.split()
    sides = np.array([name.endswith("<") for name in names], dtype=np.uint64)
    return pair_keys(keys([name.rstrip("<") for name in names]), sides)


def pairs(ngram):
    tags, lemmas = zip(*(pair.split("+") for pair in ngram.split()), strict=True)
    return run_key(pair_keys(keys(tags), keys(lemmas)))


def frame(text):
    tag, relations = text.split(": ")
    return int(pair_keys(keys([tag]), np.array([run_key(sided(relations))], dtype=np.uint64))[0])


def values(name, order, sentence):
    sentences, family = sentences_of(ESSAY), FAMILIES[name]
    counts = family.count(sentences, order)
    row = weighted(counts.matrix, measured(ESSAY).tokens, family.weighting)[sentence]
    return dict(zip(counts.keys[row.indices].tolist(), row.data.tolist(), strict=True))


def each(ngrams, value):
    return dict.fromkeys(ngrams.split("|"), value)


CASES = {
    "words": (2, words, each("the|dogs|saw|dog|.|the dogs|dogs saw|saw the|the dog|dog .", 1)),
    "lemmas": (2, words, each("the|dog|the dog", 2 / 6) | each("see|.|dog see|see the|dog .", 1 / 6)),
    "function-words": (3, words, {"the": 2 / 6, "the the": 1 / 6}),
    "coarse-tags": (
        2,
        words,
        each("DET|NOUN|DET NOUN", TWICE) | each("VERB|PUNCT|NOUN VERB|VERB DET|NOUN PUNCT", ONCE),
    ),
    "tag-lemmas": (
        2,
        pairs,
        {"DET+dog": 2 / 6}
        | each("NOUN+see|VERB+the|NOUN+.", 1 / 6)
        | each("DET+dog NOUN+see|NOUN+see VERB+the|VERB+the DET+dog|DET+dog NOUN+.", 1 / 6),
    ),
    "linear-dependencies": (
        2,
        words,
        {"det": 2 / 6} | each("nsubj|root|obj|punct|det nsubj|nsubj root|root det|det obj|obj punct", 1 / 6),
    ),
    "hierarchical-dependencies": (
        4,
        lambda path: run_key(sided(path)),
        {"det<": TWICE}
        | each("nsubj<|root|obj|punct|det< nsubj<|det< obj|nsubj< root|obj root|punct root", ONCE)
        | each("det< nsubj< root|det< obj root", ONCE),
    ),
    "head-dependents": (1, frame, {"NOUN: det<": 2 / 6, "VERB: nsubj< obj punct": 1 / 6}),
    "prompt": (1, lambda prompt: int(keys([prompt])[0]), {"pets": 1}),
}


@pytest.mark.parametrize("name", CASES)
def test_values_of_a_parsed_sentence(name):
    order, key_of, expected = CASES[name]
    assert values(name, order, 0) == pytest.approx(
        {key_of(ngram): value for ngram, value in expected.items()}
    )


def test_characters_keep_the_spacing_of_the_writer():
    expected = {run_key(code_points(ngram)): log(2) / 3 for ngram in [*"Oh,no", "Oh", "h,", ",n", "no"]}
    assert values("characters", 2, 1) == pytest.approx(expected)
    first = values("characters", 8, 0)
    assert first[run_key(code_points("the dog"))] == pytest.approx(TWICE)
    assert first[run_key(code_points("the dogs"))] == pytest.approx(ONCE)


def test_heads_of_a_later_sentence_are_its_own():
    assert values("head-dependents", 1, 1) == pytest.approx({frame("INTJ: discourse< punct<"): 1 / 3})


def test_words_that_are_not_in_the_text_are_joined_with_spaces():
    essay = {"text": "im Haus. Gut!", "tokens": [["in", "dem", "Haus", "."], ["Gut", "!"]]}
    assert sentences_of(essay).as_written() == ["in dem Haus .", "Gut!"]


def test_a_conllu_sentence_is_its_line_even_if_its_words_come_later():
    lines = ["Im Haus.", "Er wohnt in dem Haus."]
    tokens = [["in", "dem", "Haus", "."], ["Er", "wohnt", "in", "dem", "Haus", "."]]
    assert sentences_of({"text": "\n".join(lines), "tokens": tokens, "form": "conllu"}).as_written() == lines


@pytest.mark.parametrize("name", FAMILIES)
def test_an_essay_is_counted_the_same_among_empty_ones(name):
    empty = {column: [] for column in ESSAY} | {"text": "", "prompt": "none"}
    alone = FAMILIES[name].count(sentences_of(ESSAY), 3)
    among = FAMILIES[name].count(sentences_of(empty, ESSAY, {"text": ""}, ESSAY), 3)
    np.testing.assert_array_equal(among.keys, alone.keys)
    np.testing.assert_array_equal(among.matrix.toarray(), np.tile(alone.matrix.toarray(), (2, 1)))
    assert FAMILIES[name].count(sentences_of(empty), 3).matrix.shape == (0, 0)


def test_lengths():
    measures = measured(ESSAY, {"text": ""})
    lengths = FeatureSet({}, ["lengths"])
    np.testing.assert_allclose(measures.as_sentences(lengths).dense, [[6, 17 / 6], [3, 5 / 3]])
    np.testing.assert_allclose(
        measures.as_documents(lengths, None).dense, [[9, 22 / 9, 4.5, 1.5], [0, 0, 0, 0]]
    )


def test_type_token_ratios_look_at_the_first_hundreds_of_tokens():
    long = {"tokens": [["same"] * 100, [f"word{number}" for number in range(150)]]}
    ratios = measured(ESSAY, long).type_token_ratios
    np.testing.assert_allclose(ratios, [[8 / 9] * 4, [1 / 100, 101 / 200, 151 / 250, 151 / 250]])


def test_summaries_of_sentence_probabilities():
    measures = measured({"text": ""}, ESSAY)
    summaries = np.array(measures.summaries(np.array([[0.2, 0.8], [0.6, 0.4]])))
    np.testing.assert_allclose(
        summaries[:, 1], [[0.4, 0.6], [0.2, 0.2], [0.12, 0.32], [0.6, 0.8], [0.2, 0.4]]
    )
    assert not summaries[:, 0].any()
