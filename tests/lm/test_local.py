import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies

from nli_spark.lm.loading import load_model
from nli_spark.lm.smoothing import ModelSpec
from tests.lm.models import (
    METHODS,
    SENTENCES,
    corpora,
    estimate_arpa,
    largest_difference,
    local_model,
    log10_probability,
    specs,
    zipf_sentences,
)
from tests.lm.reference import reference_model


@pytest.mark.parametrize("smoothing", METHODS)
@given(sentences=corpora, data=strategies.data())
def test_a_model_matches_the_reference(smoothing, sentences, data):
    spec = data.draw(specs(smoothing))
    assert largest_difference(local_model(sentences, spec), reference_model(sentences, spec)) < 1e-6


@pytest.mark.parametrize("smoothing", METHODS)
@pytest.mark.parametrize("prune", [(), (1, 1, 2)])
def test_a_model_with_real_discounts_matches_the_reference(smoothing, prune):
    sentences, spec = zipf_sentences(150), ModelSpec(3, smoothing, prune)
    assert largest_difference(local_model(sentences, spec), reference_model(sentences, spec)) < 1e-6


@pytest.mark.parametrize("smoothing", METHODS)
@settings(max_examples=20)
@given(sentences=corpora, data=strategies.data())
def test_every_distribution_sums_to_one(smoothing, sentences, data):
    spec = data.draw(specs(smoothing))
    model = local_model(sentences, spec)
    words = [ngram[0] for ngram in model if len(ngram) == 1 and ngram != ("<s>",)]
    for context in [(), *(ngram for ngram in model if len(ngram) < spec.order)]:
        total = sum(10 ** log10_probability(model, context, word) for word in words)
        assert total == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("smoothing", METHODS)
@pytest.mark.parametrize("order", [1, 2, 6])
@pytest.mark.parametrize("sentences", [[[]], [["a"]], [["a", "b"]] * 9, zipf_sentences(30)], ids=range(4))
def test_kenlm_loads_a_model_and_reads_it_as_written(smoothing, order, sentences):
    spec = ModelSpec(order, smoothing)
    loaded = load_model(estimate_arpa(pa.array(sentences, SENTENCES), spec), "the model")
    model = reference_model(sentences, spec)
    words = ["<s>", *sentences[-1], "<unk>", "</s>"]
    expected = [
        log10_probability(model, tuple(words[max(end - order + 1, 0) : end]), words[end])
        for end in range(1, len(words))
    ]
    scores = [score for score, _, _ in loaded.full_scores(" ".join([*sentences[-1], "unseen"]))]
    assert scores == pytest.approx(expected, abs=1e-5)


def test_a_context_that_has_seen_every_word_is_renormalised():
    sentences = [["a", "a"], ["a", "b"], ["a"]]
    model = local_model(sentences, ModelSpec(2, "witten-bell-backoff", vocabulary=1))
    after_a = [10 ** model["a", word][0] for word in ("a", "<unk>", "</s>")]
    assert after_a == pytest.approx([1 / 4, 1 / 4, 2 / 4])


def test_vocabulary_and_order_may_outgrow_a_64_bit_key():
    sentences = [[f"w{(start + step) % 300}" for step in range(10)] for start in range(0, 400, 3)]
    spec = ModelSpec(8, "kneser-ney")
    assert 300**spec.order > 2**64
    assert largest_difference(local_model(sentences, spec), reference_model(sentences, spec)) < 1e-6
