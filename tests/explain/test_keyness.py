import numpy as np
import pytest
from scipy import sparse

from nli_spark.explain.keyness import LEAST_KEYNESS, Sides, compare, compare_with_background


def drawn(factors, seed=0):
    """Writers with three essays each, and with habits of their own. The own side mostly chose prompt 0."""
    random = np.random.default_rng(seed)
    writers = np.arange(200).repeat(3)
    is_own = writers < 40
    prompts = np.where(is_own & (random.random(600) < 0.7), 0, random.integers(4, size=600))
    words = random.integers(50, 400, 600).astype(float)
    rates = random.gamma(1, 0.004, (4, len(factors)))[prompts]
    rates *= random.gamma(1, 1, (200, len(factors)))[writers] * np.where(is_own[:, None], factors, 1)
    return random.poisson(rates * words[:, None]).astype(float), Sides(
        np.arange(600), is_own, words, writers, prompts
    )


def test_keyness_and_ratio_are_those_of_the_plain_formulas():
    uses, sides = drawn([6, 0.1] * 4)
    found = compare(sparse.csr_matrix(uses), sides)
    assert set(found["direction"]) == {"overused", "underused"}
    same_prompt = sides.prompts[:, None] == sides.prompts
    shares = same_prompt @ (sides.words * sides.is_own) / (same_prompt @ sides.words)
    for entry in found.itertuples():
        seen = uses[:, entry.pattern]
        excess = seen - sides.words * (same_prompt @ seen) / (same_prompt @ sides.words)
        variances = [
            (shares * (1 - shares)) @ seen,
            np.sum(np.bincount(sides.writers, (sides.is_own - shares) * excess) ** 2),
            np.sum(np.bincount(sides.writers, np.sqrt(shares * (1 - shares)) * excess) ** 2),
        ]
        assert entry.keyness == pytest.approx(excess[sides.is_own].sum() ** 2 / max(variances))
        assert entry.ratio == pytest.approx(
            (seen * (1 - shares))[sides.is_own].sum() / (seen * shares)[~sides.is_own].sum()
        )
        assert entry.writers == len(set(sides.writers[sides.is_own & (seen > 0)]))


def test_prompts_and_writers_habits_alone_list_at_most_one_pattern_in_a_hundred():
    uses, sides = drawn([1] * 3000)
    assert len(compare(sparse.csr_matrix(uses), sides)) <= 30


def test_against_the_background_one_writer_cannot_make_a_keyword():
    uses = np.zeros((20, 3))
    uses[:, 0], uses[:6, 1], uses[0, 1] = 2, 1, 500
    own = Sides(np.arange(20), np.ones(20, bool), np.full(20, 1000.0), np.arange(20), np.zeros(20, int))
    found = compare_with_background(sparse.csr_matrix(uses), own, np.array([100.0, 100, 9000]), 1_000_000)
    assert found[["pattern", "direction"]].to_numpy().tolist() == [[0, "overused"], [2, "underused"]]
    assert found["ratio"].tolist() == pytest.approx([20, 0]) and (found["keyness"] > LEAST_KEYNESS).all()
