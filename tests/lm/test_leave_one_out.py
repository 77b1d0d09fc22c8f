from typing import get_args

import kenlm
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nli_spark.lm.leave_one_out import CountedTexts
from nli_spark.lm.smoothing import ModelSpec
from nli_spark.settings.systems import Smoothing
from tests.lm.models import estimate_arpa

METHODS = get_args(Smoothing)
TEXTS = pa.list_(pa.list_(pa.string()))


def random_texts(seed, count, words):
    rng = np.random.default_rng(seed)
    return [
        [
            [f"w{rank % words}" for rank in rng.zipf(1.5, rng.integers(1, 14))]
            for _ in range(rng.integers(1, 6))
        ]
        for _ in range(count)
    ]


def rebuilt_scores(texts, text, spec, folder):
    """KenLM's scores of `text` under a model that is really estimated from `texts`."""
    sentences = pa.array([sentence for member in texts for sentence in member], TEXTS.value_type)
    (folder / "model.arpa").write_bytes(estimate_arpa(sentences, spec))
    config = kenlm.Config()
    config.show_progress, config.arpa_complain = False, kenlm.ARPALoadComplain.NONE
    model = kenlm.Model(str(folder / "model.arpa"), config)
    return [(log10, unknown) for line in text for log10, _, unknown in model.full_scores(" ".join(line))]


def assert_equals_rebuilds(texts, members, groups, spec, folder):
    scored = np.arange(len(texts))[::-1]
    scores = CountedTexts(pa.array(texts, TEXTS), spec.order).score(members, groups, spec.smoothing, scored)
    for turn, row in enumerate(scored):
        others = [texts[member] for member in members if groups[member] != groups[row]]
        log10, unknown = zip(*rebuilt_scores(others, texts[row], spec, folder), strict=True)
        span = slice(*scores.offsets[turn : turn + 2])
        np.testing.assert_allclose(scores.log10[0, span], log10, atol=1e-4, rtol=0)
        assert scores.unknown[0, span].tolist() == list(unknown)


@pytest.mark.parametrize("order", range(1, 9))
@pytest.mark.parametrize("smoothing", METHODS)
def test_members_and_outsiders_score_as_under_a_real_rebuild(smoothing, order, tmp_path):
    texts = random_texts(order, 9, words=4 if order % 2 else 60)
    texts[4] = texts[0]
    groups = np.array([0, 1, 1, 2, 3, 4, 1, 5, 2])  # 7 is an outsider, and 8 one whose author is inside
    assert_equals_rebuilds(texts, np.arange(7), groups, ModelSpec(order, smoothing), tmp_path)


@given(
    texts=st.lists(
        st.lists(st.lists(st.sampled_from("abc"), max_size=6), min_size=1, max_size=3), min_size=2, max_size=4
    ),
    smoothing=st.sampled_from(METHODS),
    order=st.integers(1, 8),
)
def test_tiny_corpora_score_as_under_a_real_rebuild(texts, smoothing, order, tmp_path_factory):
    rows = np.arange(len(texts))
    assert_equals_rebuilds(texts, rows, rows, ModelSpec(order, smoothing), tmp_path_factory.mktemp("tiny"))


@pytest.mark.parametrize("smoothing", METHODS)
def test_a_text_that_is_in_no_model_changes_no_score(smoothing):
    texts, rows = random_texts(0, 12, words=60), np.arange(12)
    with_others = CountedTexts(pa.chunked_array([texts[:3], texts[3:]], TEXTS), 4)
    alone = CountedTexts(pa.array(texts[:6], TEXTS), 4)
    np.testing.assert_allclose(
        with_others.score(rows[:5], rows, smoothing, rows[:6]).log10,
        alone.score(rows[:5], rows[:6], smoothing, rows[:6]).log10,
        atol=1e-12,
    )


@pytest.mark.parametrize("smoothing", METHODS)
def test_a_model_that_is_left_with_nothing_knows_nothing(smoothing):
    rows = np.arange(3)
    scores = CountedTexts(pa.array([[["a"]], [], [["a"]]], TEXTS), 2).score(rows[:1], rows, smoothing, rows)
    assert scores.offsets.tolist() == [0, 2, 2, 4]
    assert scores.unknown.tolist() == [[True, True, False, False]]
    assert scores.log10[0, :2].tolist() == [-99, -99]


def test_many_ngrams_outgrow_the_first_table_and_score_as_under_a_real_rebuild(tmp_path):
    texts, spec = random_texts(1, 500, words=300), ModelSpec(5, "modified-kneser-ney")
    rows = np.arange(len(texts))
    scores = CountedTexts(pa.array(texts, TEXTS), 5).score(rows, rows, spec.smoothing, rows[-1:])
    expected = [log10 for log10, _ in rebuilt_scores(texts[:-1], texts[-1], spec, tmp_path)]
    np.testing.assert_allclose(scores.log10[0], expected, atol=1e-4, rtol=0)
