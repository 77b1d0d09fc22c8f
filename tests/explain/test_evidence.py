import numpy as np
import pandas as pd
import pytest

from nli_spark.corpus.stage import essay_stage
from nli_spark.explain.evidence import chosen_essays, explanations
from nli_spark.features.terms import WORDS
from nli_spark.model.model import Model
from nli_spark.settings import ExplainSettings
from nli_spark.storage.location import Location
from tests.invented import invented_essays, invented_text, saved
from tests.test_stored_formats import FORMAT_2, STORED

RANDOM = np.random.default_rng(7)


def marked(text):
    """The marker takes the place of three words, so that the text's length gives nothing away."""
    words = text.split()
    inside_a_sentence = [place for place, word in enumerate(words) if word.isalpha() and word.islower()]
    for place in RANDOM.choice(inside_a_sentence, 3, replace=False):
        words[place] = "zorbl"
    return " ".join(words)


TEXTS = {
    "marked": marked(invented_text(RANDOM, None)),
    "odd": "\n <s> \0 İ don't 😀 <unk>\r\n\r\n" + invented_text(RANDOM, None) + " ",
    "blank": " ",
}
BACKGROUND = ["--background", "sample:background.txt"]
TAGGER = ["--treebank", "sample:treebank.conllu"]
# With two L1s, a score difference is the margin of their one machine, doubled.
SYSTEMS = {
    "ensemble": (["--system", "ensemble", *BACKGROUND, *TAGGER], 3, 1),
    "ensemble alone": (["--system", "ensemble"], 3, 1),
    "ensemble for new prompts": (["--new-prompts"], 3, 1),
    "tfidf": (["--system", "tfidf"], 3, 1),
    "one-vs-all": (["--system", "cross-entropy", "--set", "cross_entropy.multiclass=one-vs-all"], 3, 1),
    "one-vs-one": (["--system", "cross-entropy", "--set", "cross_entropy.prompt_and_proficiency=true"], 2, 2),
}


def marked_essays(labels):
    """Noise, but for a marker word that Beta's writers put anywhere."""
    essays = invented_essays(labels=["Alpha", "Beta", "Gamma"][:labels], favoured_share=0)
    essays.loc[essays["l1"] == "Beta", "text"] = essays["text"].map(marked)
    return essays.assign(prompt=RANDOM.choice(["p", "q"], len(essays)))


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=[pytest.mark.spark_nlp] * (name == "ensemble")) for name in SYSTEMS],
)
def trained(request, run, settings, cache, tmp_path_factory):
    flags, labels, factor = SYSTEMS[request.param]
    folder = tmp_path_factory.mktemp("evidence")
    run("train", "--essays", saved(marked_essays(labels), folder), *flags, "--out", folder / "model")
    new = saved(pd.DataFrame({"id": list(TEXTS), "text": TEXTS.values(), "prompt": "p"}), folder, "new.csv")
    settings = settings.changed({"essays.path": str(new)})
    texts = chosen_essays(essay_stage(settings, cache, labelled=False), ids=())
    model = Model(settings, Location.parse(folder / "model"))

    def explain(**choices):
        found = explanations(model.scorer, texts, ExplainSettings(**choices))
        return {essay.answer["id"]: essay for essay in found}

    answers = model.answers(texts)["scores"].to_pylist()
    scores = dict(zip(texts["id"].to_pylist(), map(dict, answers), strict=True))
    return explain, scores, factor


@pytest.fixture(scope="module")
def explained(trained):
    return trained[0]()


def test_the_evidence_adds_up_to_the_difference_of_the_two_best_scores(trained, explained):
    _, scores, factor = trained
    assert explained.keys() == TEXTS.keys()
    for name, essay in explained.items():
        best, second = sorted(scores[name].values(), reverse=True)[:2]
        assert (scores[name][essay.l1], scores[name][essay.against]) == (best, second)
        assert factor * essay.difference == pytest.approx(best - second, abs=1e-4)
        assert sum(essay.words) == pytest.approx(sum(essay.in_text.values()))


def test_a_planted_marker_is_the_strongest_word_for_its_l1(explained):
    essay = explained["marked"]
    text, strongest = essay.answer["text"], np.argmax(essay.words)
    words = WORDS.occurrences(text)
    assert (essay.l1, text[words.starts[strongest] : words.ends[strongest]]) == ("Beta", "zorbl")


@pytest.mark.parametrize("trained", ["tfidf"], indirect=True)
def test_the_user_chooses_the_l1s(trained):
    explain, scores, _ = trained
    essay = explain(l1="Gamma")["marked"]
    assert (essay.answer["id"], essay.l1, essay.against) == ("marked", "Gamma", "Beta")
    assert essay.difference == pytest.approx(scores["marked"]["Gamma"] - scores["marked"]["Beta"], abs=1e-4)


@pytest.mark.parametrize(
    "folder", [STORED / "ensemble", FORMAT_2 / "ensemble-background", FORMAT_2 / "ensemble-new-prompts"]
)
def test_the_evidence_of_earlier_formats_adds_up_too(settings, cache, folder):
    settings = settings.changed({"essays.path": str(STORED / "essays.csv")})
    texts = chosen_essays(essay_stage(settings, cache, labelled=False), ids=()).slice(0, 2)
    model = Model(settings, Location.parse(folder))
    answers = model.answers(texts)["scores"].to_pylist()
    found = explanations(model.scorer, texts, settings.explain)
    for essay, scores in zip(found, map(dict, answers), strict=True):
        assert essay.difference == pytest.approx(scores[essay.l1] - scores[essay.against], abs=1e-4)
