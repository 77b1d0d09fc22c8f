import gzip
from unittest import mock

import pyarrow as pa
import pytest
from hypothesis import given, strategies

from nli_spark.lm import arpa
from nli_spark.lm.smoothing import ModelSpec
from tests.lm.models import (
    METHODS,
    SENTENCES,
    corpora,
    estimate_arpa,
    largest_difference,
    read_arpa,
    specs,
    zipf_sentences,
)

LAYOUTS = [bytes, gzip.compress, lambda text: text.replace(b"\t", b"  ").replace(b"\n", b" \r\n\n")]


def log10_by_ngram(model):
    return {
        tuple(model.symbols[number] for number in ids): log10
        for section in model.sections
        for ids, log10 in zip(section.ids, section.log10, strict=True)
    }


@given(sentences=corpora, layout=strategies.sampled_from(LAYOUTS), data=strategies.data())
def test_a_model_is_read_as_it_was_written(tmp_path_factory, sentences, layout, data):
    spec = data.draw(strategies.sampled_from(METHODS).flatmap(specs))
    # Words that look like numbers must not be taken for weights.
    sentences = [[{"a": "-1", "b": "0"}.get(word, word) for word in words] for words in sentences]
    text = estimate_arpa(pa.array(sentences, SENTENCES), spec)
    saved, repaired = (tmp_path_factory.getbasetemp() / name for name in ("saved.arpa", "repaired.arpa"))
    saved.write_bytes(layout(text))
    with mock.patch.object(arpa, "_BLOCK_BYTES", data.draw(strategies.sampled_from([40, 300, 10**6]))):
        model = arpa.read_arpa(saved, "own")
        arpa.repair_arpa(saved, repaired, "own")
    written = read_arpa(text)
    assert model.symbols[:3] == ["<unk>", "<s>", "</s>"]
    assert log10_by_ngram(model) == pytest.approx({key: own[0] for key, own in written.items()}, abs=1e-5)
    assert largest_difference(read_arpa(repaired.read_bytes()), written) < 1e-5


@pytest.mark.parametrize(("limit", "orders"), [({"longest": 2}, {1, 2}), ({"most": 1}, {1})])
def test_reading_may_stop_early(tmp_path, limit, orders):
    text = estimate_arpa(pa.array(zipf_sentences(20), SENTENCES), ModelSpec(3, "kneser-ney"))
    (tmp_path / "own.arpa").write_bytes(text)
    found = log10_by_ngram(arpa.read_arpa(tmp_path / "own.arpa", "own", **limit))
    assert found.keys() == {ngram for ngram in read_arpa(text) if len(ngram) in orders}
