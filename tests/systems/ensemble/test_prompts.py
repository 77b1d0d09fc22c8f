import numpy as np
import pandas as pd
import pytest

from nli_spark.features.sparse.text import SINGLE_WORDS
from nli_spark.systems.ensemble.prompts import KnownPrompts
from nli_spark.systems.ensemble.small import prompt_splits
from nli_spark.systems.ensemble.system import EnsembleSystem
from nli_spark.systems.interface import Split
from tests.invented import invented_essays, invented_text
from tests.systems.parsed import parsed_corpus

SOLVERS = pytest.mark.parametrize("kernel_essays", [6000, 1], ids=["exact", "iterative"])


def on_topics(each=120, prompts=12):
    """Nothing but the topic tells the L1: each prompt has its own words, and is mostly one L1's choice."""
    random, rows = np.random.default_rng(0), []
    for number in range(3 * each):
        prompt = number % prompts
        l1 = prompt % 3 if random.random() < 0.8 else random.integers(3)
        topic = " ".join(f"{word}{chr(97 + prompt) * 6}" for word in ("Topic", "theme", "matter"))
        text = f"{invented_text(random, None)} {topic}."
        rows.append({"id": f"{number:04}", "l1": "ABC"[l1], "prompt": str(prompt), "text": text})
    return pd.DataFrame(rows)


@pytest.fixture
def held_out(settings, cache, runner):
    def fit(essays, test, kernel_essays=6000, new_prompts=False):
        corpus = parsed_corpus(essays)
        changed = settings.changed({"ensemble.kernel_essays": kernel_essays, "new_prompts": new_prompts})
        split = Split("0", np.flatnonzero(~test), np.flatnonzero(test))
        [result] = EnsembleSystem(changed, cache, runner, corpus).held_out([split])
        inner_right = result.inner.scores.argmax(axis=1) == corpus.targets[result.inner.rows]
        return result, result.scores.argmax(axis=1) == corpus.targets[test], inner_right

    return fit


@SOLVERS
def test_what_only_the_topic_tells_gives_no_confidence(held_out, kernel_essays):
    essays = on_topics()
    test = essays["prompt"].isin(["0", "1", "2"]).to_numpy()
    on_same, on_new = (held_out(essays, test, kernel_essays, new)[2].mean() for new in (False, True))
    assert on_same > 0.7 and on_new < 0.5


def test_the_default_trusts_the_topic_on_known_prompts_alone(held_out):
    essays = on_topics()
    is_new = essays["prompt"].isin(["0", "1", "2"]).to_numpy()
    test = is_new | (essays.index % 5 == 0)
    default, right, _ = held_out(essays, test)
    for_new_prompts, _, _ = held_out(essays, test, new_prompts=True)
    assert right[~is_new[test]].mean() > 0.7
    assert default.scores[is_new[test]] == pytest.approx(for_new_prompts.scores[is_new[test]], abs=0.05)


def test_a_prompts_profile_has_no_word_that_only_one_of_its_writers_used():
    texts = ["town hall bus", "town hall", "town hall", "river bank bus", "river bank", "river bank"]
    prompts, _ = KnownPrompts.fit(SINGLE_WORDS.count(texts), np.arange(6), np.arange(6) // 3)
    assert prompts.profiles.getnnz(axis=1).tolist() == [2, 2]
    known, new, empty = prompts.probability(["river bank", "bus stop", ""])
    assert known > 0.9 and max(new, empty) < 0.1


@SOLVERS
@pytest.mark.parametrize("prompts", [None, "Town", "own"])
def test_with_too_few_prompts_it_says_so_and_still_learns(held_out, caplog, prompts, kernel_essays):
    essays = invented_essays(12, favoured_share=0.6)
    essays["prompt"] = essays["l1"] if prompts == "own" else prompts
    _, right, _ = held_out(essays, essays.index % 4 == 0, kernel_essays, new_prompts=True)
    assert right.all() and "none can be left out" in caplog.text


def test_an_essay_whose_l1_no_other_writer_has_on_another_prompt_is_not_tested():
    essays = invented_essays(2).assign(l1=list("ABCABC"), author=list("abcdec"), prompt=list("000111"))
    splits = prompt_splits(parsed_corpus(essays), np.arange(6), most_sets=2)
    assert sorted(split.test.tolist() for split in splits) == [[0, 1], [3, 4]]
