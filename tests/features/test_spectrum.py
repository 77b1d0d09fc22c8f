import numpy as np
import pytest

from nli_spark.features.sparse.text import TextNgrams
from nli_spark.features.spectrum import SpectrumWeighting, count_users


@pytest.mark.parametrize(("repeats", "twice"), [(False, 1), (True, 1 + np.log(2))])
def test_values_worked_out_by_hand(repeats, twice):
    counts = TextNgrams("words", 1, lowercase=True).count(["a b b", "b", "a c", "a b new new", ""])
    # The first two texts are one writer's, so that only "a" has two users.
    users = count_users(counts.take(np.arange(3)), np.array([0, 0, 1]))
    features = SpectrumWeighting.of(counts.keys, users, 2, repeats).transform(counts).toarray()

    rare = 1 + np.log(3 / 2)
    assert sorted(features[0]) == pytest.approx(np.array([0, 1, twice * rare]) / np.hypot(1, twice * rare))
    assert sorted(features[3]) == pytest.approx(
        np.array([0, 1, rare]) / np.linalg.norm([1, rare, twice * rare])
    )
    assert not features[4].any()
