"""Which of the background's text is tagged, and that the rest is split as essays are."""

import json
from collections import Counter

import numpy as np
import pytest

from nli_spark.annotate.annotator import prepare_annotator
from nli_spark.annotate.stages import annotated_background, as_tokens, tokenized_background
from nli_spark.errors import InputError, SettingsError
from tests.invented import invented_text

TREEBANK = "sample:treebank.conllu"
ODD_LINES = ["Anna's in Paris. <s> isn't </s>!", "\u200b", "a\0b\vc\u2028d  e\xa0f", "你好。再见"]


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    random, file = np.random.default_rng(0), tmp_path_factory.mktemp("background") / "general.txt"
    file.write_text("\n".join([*ODD_LINES, *(invented_text(random, None) for _ in range(200))]))
    return file


@pytest.fixture
def build(run, text, tmp_path):
    def built(name, *flags):
        families = ["--set", "cross_entropy.families=tokens:2,tags:2", "--treebank", TREEBANK]
        run("build_background", "--background", text, *families, *flags, "--out", tmp_path / name)
        details = json.loads((tmp_path / name / "_manifest.json").read_text())["details"]
        return details, *((tmp_path / name / f"{kind}_2.arpa").read_text() for kind in ("tokens", "tags"))

    return built


def test_the_tokens_are_those_that_the_annotator_gives(settings, cache, runner, text):
    settings = settings.changed({"background.path": str(text), "annotate.mask_names": True})
    annotator = prepare_annotator(settings, cache, runner, frozenset({"tokens"}))
    tokenized = tokenized_background(settings, cache, runner, annotator)

    def sentences(batches):
        return Counter(tuple(words) for batch in batches for words in batch["tokens"].flatten().to_pylist())

    expected = sentences(annotated_background(settings, cache, runner, annotator).batches())
    assert sentences(map(as_tokens, tokenized.batches())) == expected
    assert tokenized.details == sum(len(words) * count for words, count in expected.items())


@pytest.mark.spark_nlp
def test_only_the_tag_model_is_of_a_sample(build):
    whole, words, tags = build("all", "--set", "background.tagged_tokens=all")
    wanted = whole["tokens"] // 4
    sampled, same_words, fewer_tags = build("some", "--set", f"background.tagged_tokens={wanted}")
    assert whole["tagged_tokens"] == whole["tokens"] == sampled["tokens"]
    assert sampled["tagged_tokens"] == pytest.approx(wanted, rel=0.35)
    assert same_words == words and fewer_tags != tags
    assert build("small enough") == (whole, words, tags)
    with pytest.raises(SettingsError, match="tagged_tokens is 1, which takes none"):
        build("none", "--set", "background.tagged_tokens=1")


def test_a_sample_follows_its_seed_and_is_part_of_a_larger_one(settings, cache, runner, text):
    def ids(share, seed):
        own = settings.changed({"background.path": str(text), "seed": seed})
        stage = annotated_background(
            own, cache, runner, prepare_annotator(own, cache, runner, frozenset()), share
        )
        return {name for batch in stage.batches() for name in batch["id"].to_pylist()}

    assert ids(0.25, seed=1) != ids(0.25, seed=0) < ids(0.5, seed=0)


def test_a_background_without_words_is_refused(run, tmp_path):
    (tmp_path / "blank.txt").write_text("\u200b\n")
    with pytest.raises(InputError, match="has no words"):
        run("build_background", "--background", tmp_path / "blank.txt", "--out", tmp_path / "out")
