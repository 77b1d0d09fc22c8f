import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nli_spark.annotate.corpus import Corpus
from nli_spark.corpus.trainable import writer_groups
from nli_spark.errors import InputError
from nli_spark.evaluation.experiments import protocols
from nli_spark.evaluation.splits import choose_protocol, prompt_folds
from nli_spark.settings import Settings


def corpus_of(count, **columns):
    essays = pd.DataFrame(
        {"digest": range(count), "author": None, "fold": None, "split": None, "prompt": None} | columns
    )
    return Corpus(
        None, essays, ("A", "B"), np.arange(count) % 2, writer_groups(essays), None, frozenset(), ""
    )


def chosen(corpus, scheme="auto", folds=5, new_prompts=False):
    changes = {"evaluate.scheme": scheme, "evaluate.folds": folds, "new_prompts": new_prompts}
    return choose_protocol(corpus, Settings().changed(changes))


def held_out(protocol):
    return sorted(row for split in protocol.splits for row in split.test)


def sides(protocol):
    return [(split.train.tolist(), split.test.tolist()) for split in protocol.splits]


def test_a_fold_column_fixes_the_folds():
    corpus = corpus_of(5, fold=["10", "10", "2", "2", None])
    assert sides(chosen(corpus)) == [([0, 1], [2, 3]), ([2, 3], [0, 1])]


def test_a_split_column_trains_on_what_comes_before():
    corpus = corpus_of(6, split=["train", "train", "dev", "dev", "test", "test"])
    assert sides(chosen(corpus)) == [([0, 1, 2, 3], [4, 5])]
    assert sides(chosen(corpus, "dev")) == [([0, 1], [2, 3])]


def test_a_copy_of_a_held_out_text_is_not_trained_on():
    corpus = corpus_of(4, split=["train", "train", "train", "test"], digest=list("abcb"))
    assert sides(chosen(corpus)) == [([0, 2], [3])]


def test_folds_that_split_an_author_get_a_warning(caplog):
    chosen(corpus_of(4, fold=list("1122"), author=list("abac")))
    assert "2 held-out essays have an author" in caplog.text


@pytest.mark.parametrize(
    ("columns", "message"), [({"fold": "1"}, "needs two"), ({"split": "test"}, "'train'")]
)
def test_columns_that_hold_nothing_out_are_refused(columns, message):
    with pytest.raises(InputError, match=message):
        chosen(corpus_of(4, **columns))


def test_unseen_prompts_where_every_author_wrote_on_every_prompt():
    corpus = corpus_of(16, author=list("abcdefgh" * 2), prompt=["x"] * 8 + ["y"] * 8)
    protocol = prompt_folds(corpus, 10, 0)
    assert held_out(protocol) == list(range(16))
    for split in protocol.splits:
        train, test = corpus.essays.iloc[split.train], corpus.essays.iloc[split.test]
        assert len(train) == 4
        assert not set(train["prompt"]) & set(test["prompt"]) and not set(train["author"]) & set(
            test["author"]
        )


def test_a_release_of_toefl11_runs_the_benchmarks_that_it_holds():
    split = ["train"] * 20 + ["dev"] * 4 + ["test"] * 2
    corpus = corpus_of(26, split=split, fold=[*"112233" * 4, None, None])

    def tested(layout, *benchmarks):
        found = protocols(Settings(), corpus, layout, list(benchmarks))
        return {name: (len(protocol.splits), held_out(protocol)) for name, protocol in found.items()}

    assert tested("nli2013", "training folds") == {"training folds": (10, list(range(20)))}
    assert tested("nli2013", "2013 folds") == {"2013 folds": (3, list(range(24)))}
    assert tested("toefl11", "2013 test", "2017 dev") == {"2013 test": (1, [24, 25])}
    assert tested("nli2017", "2013 test", "2017 dev") == {"2017 dev": (1, [20, 21, 22, 23])}
    assert list(tested("table", "2013 test")) == ["none"]


@pytest.mark.parametrize(
    ("fold", "conflict"),
    [
        ([None] * 4 + list("1122"), "4 essays of the train split have no fold"),
        (list("11221122"), "4 essays of the test split have a fold"),
        (["1", "1", "2"] + [None] * 5, "1 essays of the train split have no fold"),
    ],
)
def test_columns_that_conflict_stop_the_job_until_one_is_chosen(fold, conflict):
    corpus = corpus_of(8, split=["train"] * 4 + ["test"] * 4, fold=fold)
    with pytest.raises(InputError, match=conflict):
        chosen(corpus)
    assert sides(chosen(corpus, "test")) == [([0, 1, 2, 3], [4, 5, 6, 7])]


@pytest.mark.parametrize(
    ("scheme", "columns", "left_out"),
    [
        (
            "auto",
            {"split": ["train"] * 4 + ["test"] * 2, "fold": [*"1122", None, None]},
            {"they have no fold": 2},
        ),
        (
            "dev",
            {"split": ["train", "train", "dev", "test", "test", None]},
            {"they are in the test split": 2, "they have no split": 1},
        ),
        (
            "auto",
            {"split": ["train"] * 4 + ["test"] * 2, "digest": list("abcdaf")},
            {"they are training copies of held-out texts": 1},
        ),
    ],
)
def test_every_essay_is_used_or_counted(scheme, columns, left_out):
    corpus = corpus_of(6, **columns)
    protocol = chosen(corpus, scheme)
    assert protocol.unused(corpus) == left_out
    assert len({*held_out(protocol), *protocol.trained_on}) + sum(left_out.values()) == 6


@pytest.mark.parametrize(
    ("author", "description"),
    [
        (None, "2 folds drawn essay by essay"),
        (list("aabbccdd"), "2 folds that keep each author's essays together"),
        (list("aabb") + [None] * 4, "2 folds that keep each known author's essays together"),
    ],
)
def test_folds_speak_of_authors_only_where_there_are_some(author, description):
    assert chosen(corpus_of(8, author=author), folds=2).description == description


@given(st.lists(st.tuples(st.sampled_from("pqrstuv"), st.integers(0, 30)), min_size=6, max_size=60))
def test_new_prompts_hold_out_each_essay_once_with_its_prompt_and_its_writer(pairs):
    prompts, authors = zip(*pairs, ("p", 31), ("q", 32), strict=True)
    corpus = corpus_of(len(prompts), prompt=prompts, author=authors)
    protocol = chosen(corpus, new_prompts=True)
    assert held_out(protocol) == list(range(len(prompts)))
    for split in protocol.splits:
        for column in (corpus.essays["prompt"], corpus.essays["author"]):
            assert not set(column[split.train]) & set(column[split.test])


@pytest.mark.parametrize(
    ("columns", "folds", "warning"),
    [
        ({}, 5, "have no prompt, which is too few"),
        ({"prompt": "p"}, 5, "have one prompt, which is too few"),
        ({"prompt": list("ppqq" * 3)}, 2, "have 2 prompts, which is too few for 5 folds"),
        (
            {"prompt": list("ppqq" * 3), "fold": list("111122223333")},
            3,
            "12 held-out essays have a prompt that",
        ),
        ({"fold": list("111122223333")}, 3, "have no prompt. These figures do not tell"),
    ],
)
def test_where_whole_prompts_cannot_be_held_out_it_says_so(columns, folds, warning):
    protocol = chosen(corpus_of(12, **columns), new_prompts=True)
    assert len(protocol.splits) == folds
    assert [warning in each for each in protocol.warnings] == [True]


def test_a_learning_curve_trains_on_growing_sets_of_whole_writers():
    corpus = corpus_of(200, author=np.arange(200) % 100)
    whole = chosen(corpus)
    tiny, half = (whole.with_fewer_writers(corpus, share, 0).splits[0] for share in (0.01, 0.5))
    assert set(tiny.train) < set(half.train) < set(whole.splits[0].train)
    assert [np.bincount(corpus.targets[each.train]).tolist() for each in (tiny, half)] == [[6, 6], [40, 40]]
    assert set(np.bincount(corpus.groups[half.train])) == {0, 2}
    assert (half.test == whole.splits[0].test).all()
