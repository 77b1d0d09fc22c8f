import numpy as np
import pandas as pd
import pytest

from nli_spark.features.sparse.text import TextNgrams
from nli_spark.systems.ensemble.inner_splits import prompt_splits
from nli_spark.systems.ensemble.system import EnsembleSystem
from nli_spark.systems.interface import Split
from tests.invented import invented_essays, invented_text
from tests.systems.parsed import parsed_corpus


def on_topics(each=180, prompts=12):
    """Nothing but the topic tells the L1: each prompt has its own words, and is mostly one L1's choice."""
    random, rows = np.random.default_rng(0), []
    for number in range(3 * each):
        prompt = number % prompts
        l1 = prompt % 3 if random.random() < 0.8 else random.integers(3)
        text = f"{invented_text(random, None)} {f'Topic{chr(97 + prompt) * 6} is it. ' * 3}"
        rows.append({"id": f"{number:04}", "l1": "ABC"[l1], "prompt": str(prompt), "text": text})
    return pd.DataFrame(rows)


def held_out(settings, cache, runner, essays, test, **changes):
    corpus = parsed_corpus(essays)
    system = EnsembleSystem(settings.changed(changes), cache, runner, corpus)
    [result] = system.held_out([Split("0", np.flatnonzero(~test), np.flatnonzero(test))])
    inner_right = result.inner.scores.argmax(axis=1) == corpus.targets[result.inner.rows]
    return result, (result.scores.argmax(axis=1) == corpus.targets[test]).mean(), inner_right.mean()


@pytest.mark.parametrize("kernel_essays", [6000, 1], ids=["exact", "iterative"])
def test_what_only_the_topic_tells_gives_no_confidence(settings, cache, runner, kernel_essays):
    essays, solver = on_topics(), {"ensemble": {"kernel_essays": kernel_essays}}
    test = essays["prompt"].isin(["0", "1", "2"]).to_numpy()
    _, _, on_same_prompts = held_out(settings, cache, runner, essays, test, **solver)
    _, _, on_new_prompts = held_out(settings, cache, runner, essays, test, new_prompts=True, **solver)
    assert on_same_prompts > 0.7 and on_new_prompts < 0.5


def test_a_held_out_essay_is_scored_alike_whatever_else_is_held_out(settings, cache, runner):
    essays = invented_essays(10, favoured_share=0.1).assign(prompt=lambda essays: (essays.index % 3).map(str))
    test = essays.index % 5 == 0
    changed = essays.copy()
    changed.loc[5, ["l1", "text"]] = ["Gamma", essays["text"][0] + " Quite new words."]
    first, second = (
        held_out(settings, cache, runner, each, test, new_prompts=True)[0] for each in (essays, changed)
    )
    assert np.array_equal(first.scores[0], second.scores[0])


@pytest.mark.parametrize("kernel_essays", [6000, 1], ids=["exact", "iterative"])
@pytest.mark.parametrize(
    ("prompts", "cause"),
    [(None, "have no prompt"), ("Town", "have one prompt"), ("own", "written on one prompt alone")],
)
def test_with_too_few_prompts_it_says_so_and_still_learns(
    settings, cache, runner, caplog, prompts, cause, kernel_essays
):
    essays = invented_essays(12, favoured_share=0.6)
    essays["prompt"] = essays["l1"] if prompts == "own" else prompts
    solver = {"ensemble": {"kernel_essays": kernel_essays}}
    _, accuracy, _ = held_out(
        settings, cache, runner, essays, essays.index % 4 == 0, new_prompts=True, **solver
    )
    assert accuracy == 1 and cause in caplog.text


def test_an_essay_whose_l1_no_other_writer_has_on_another_prompt_is_not_tested():
    targets, writers = np.array([0, 1, 2, 0, 1, 2]), np.array([0, 1, 2, 3, 4, 2])
    splits = prompt_splits(targets, writers, np.array([0, 0, 0, 1, 1, 1]), most_sets=2)
    assert sorted(split.test.tolist() for split in splits) == [[0, 1], [3, 4]]


def test_frames_keep_the_common_words_and_no_topic():
    kept = TextNgrams("words", 1, lowercase=True).count(["the of ."]).keys
    frames = TextNgrams("words", 3, lowercase=True, kept_words=kept.tolist())
    town, river, other_order = frames.count(
        ["The mayor of Rome.", "the bank of Po.", "Of Po the bank."]
    ).matrix.toarray()
    assert town.tolist() == river.tolist() != other_order.tolist()
