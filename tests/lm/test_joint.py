import numpy as np
import pyarrow as pa
import pytest

from nli_spark.lm.estimation import estimate_arpa
from nli_spark.lm.joint import JointModel
from nli_spark.lm.loading import load_model, score
from nli_spark.lm.smoothing import ModelSpec
from tests.lm.models import SENTENCES, zipf_sentences


@pytest.mark.parametrize("order", [1, 2, 3, 5])
@pytest.mark.parametrize("smoothing", ["kneser-ney", "witten-bell-backoff"])
def test_every_score_is_kenlms(order, smoothing):
    corpora = [zipf_sentences(size, words=60, seed=size) for size in (3, 40, 300)]
    arpas = [
        estimate_arpa(pa.array(sentences, SENTENCES), ModelSpec(order, smoothing)) for sentences in corpora
    ]
    texts = [zipf_sentences(5, words=90, seed=1), [], corpora[1][:9], [["né", "never"]]]
    texts = pa.array(texts, pa.list_(SENTENCES))

    found = JointModel.from_arrays(vars(JointModel.of(arpas))).score(texts)

    expected = score([load_model(arpa, "a model") for arpa in arpas], texts)
    assert expected.unknown.any() and not expected.unknown.all()
    np.testing.assert_array_equal(found.unknown, expected.unknown)
    np.testing.assert_array_equal(found.offsets, expected.offsets)
    np.testing.assert_allclose(found.log10, expected.log10, rtol=1e-6)
