import numpy as np
import pandas as pd
import pytest

from nli_spark.annotate.corpus import load_corpus, load_unlabelled
from nli_spark.corpus.trainable import writer_groups
from nli_spark.errors import InputError
from tests.invented import invented_essays, saved


def load(settings, cache, runner, tmp_path, essays, **options):
    with_essays = settings.changed({"essays.path": str(saved(essays, tmp_path))})
    return load_corpus(with_essays, cache, runner, frozenset(), **options)


def test_an_author_and_a_copied_text_tie_essays_together():
    essays = pd.DataFrame({"author": ["a", "a", "b", None, None, "b"], "digest": list("122345")})
    assert writer_groups(essays).tolist() == [0, 0, 0, 1, 2, 0]


def test_essays_are_numbered_by_id_and_empty_ones_are_named(settings, cache, runner, tmp_path, caplog):
    essays = invented_essays(5)
    essays.loc[[0, 7], "text"] = ["", " \u00a0\n"]
    essays.loc[2, "text"] = essays.loc[1, "text"].upper()
    corpus = load(settings, cache, runner, tmp_path, essays[::-1])
    assert corpus.empty_ids == ("00000", "10002")
    assert "00000, 10002" in caplog.text
    assert (
        corpus.annotated["id"].to_pylist()
        == corpus.essays["id"].tolist()
        == essays["id"].drop([0, 7]).tolist()
    )
    assert corpus.groups[:3].tolist() == [0, 0, 1]
    assert set(corpus.essays["words"]) == {40}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda essays: essays.assign(author=essays["id"].where(essays["l1"] != "Beta", "one writer")),
            r"too few essays for Beta \(1\)",
        ),
        # Essays in the l1 column stay out of the message.
        (
            lambda essays: essays.rename(columns={"l1": "text", "text": "l1"}),
            r"has 12 L1s in 12 essays\. Check its l1 column\.$",
        ),
        (lambda essays: essays[essays["l1"] == "Alpha"], "Alpha alone"),
    ],
)
def test_essays_that_cannot_be_trained_on_are_refused(run, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        run("train", "--essays", saved(change(invented_essays(4)), tmp_path), "--out", tmp_path / "model")


def test_training_leaves_the_test_split_out(settings, cache, runner, tmp_path):
    essays = invented_essays(4).assign(split=["train", "train", "dev", "test"] * 3)
    assert set(load(settings, cache, runner, tmp_path, essays, with_test_split=False).essays["split"]) == {
        "train",
        "dev",
    }


@pytest.mark.parametrize("where", ["runner", "spark_runner"])
def test_tasks_get_the_corpus_essays_with_their_numbers(settings, cache, tmp_path, where, request):
    essays, runner = (
        invented_essays(4).assign(split=["train", "train", "dev", "test"] * 3),
        request.getfixturevalue(where),
    )
    changed = settings.changed({"essays.path": str(saved(essays[::-1], tmp_path))})
    corpus = load_corpus(changed, cache, runner, frozenset(), with_test_split=False)
    found = corpus.map_batches(
        runner, lambda batch, rows: list(zip(rows, batch["text"].to_pylist(), strict=True))
    )
    expected = essays["text"][essays["split"] != "test"].tolist()
    assert sorted(pair for pairs in found for pair in pairs) == list(enumerate(expected))
    some = corpus.subset(np.array([5, 0, 7]))
    texts = some.map_essays(runner, lambda block: block["text"].to_pylist())
    assert texts == some.annotated["text"].to_pylist() == [expected[5], expected[0], expected[7]]


def test_unlabelled_texts_show_no_label_and_may_be_none(settings, cache, runner, annotator, tmp_path):
    def loaded(essays):
        changed = settings.changed({"essays.path": str(saved(essays, tmp_path))})
        return load_unlabelled(changed, cache, runner, annotator("tokens"))

    corpus = loaded(invented_essays(1))
    assert corpus.essays["l1"].isna().all() and corpus.targets.tolist() == [-1] * 3
    assert loaded(invented_essays(1).assign(text="?!")).essays.empty
