import gzip
from unittest import mock

import pyarrow as pa
import pytest
from hypothesis import given, strategies

from nli_spark.lm import arpa
from nli_spark.lm.estimation import estimate_arpa
from nli_spark.lm.smoothing import ModelSpec
from tests.lm.models import METHODS, SENTENCES, corpora, largest_difference, read_arpa, specs, zipf_sentences

LAYOUTS = [bytes, gzip.compress, lambda text: text.replace(b"\t", b"  ").replace(b"\n", b" \r\n\n")]


def as_dictionary(model):
    return {
        tuple(model.symbols[number] for number in ids): numbers
        for section in model.sections
        for ids, *numbers in zip(section.ids, section.log10, section.back_offs, strict=True)
    }


@given(sentences=corpora, layout=strategies.sampled_from(LAYOUTS), data=strategies.data())
def test_a_model_is_read_as_it_was_written(sentences, layout, data):
    spec = data.draw(strategies.sampled_from(METHODS).flatmap(specs))
    # Words that look like numbers must not be taken for weights.
    sentences = [[{"a": "-1", "b": "0"}.get(word, word) for word in words] for words in sentences]
    text = estimate_arpa(pa.array(sentences, SENTENCES), spec)
    with mock.patch.object(arpa, "_BLOCK_BYTES", data.draw(strategies.sampled_from([40, 300, 10**6]))):
        model = arpa.read_arpa(layout(text), "own")
    assert model.symbols[:3] == ["<unk>", "<s>", "</s>"]
    assert largest_difference(as_dictionary(model), read_arpa(text)) < 1e-5


@pytest.mark.parametrize(("limit", "orders"), [({"longest": 2}, {1, 2}), ({"most": 1}, {1})])
def test_reading_may_stop_early(limit, orders):
    text = estimate_arpa(pa.array(zipf_sentences(20), SENTENCES), ModelSpec(3, "kneser-ney"))
    found = as_dictionary(arpa.read_arpa(text, "own", **limit))
    assert found.keys() == {ngram for ngram in read_arpa(text) if len(ngram) in orders}
