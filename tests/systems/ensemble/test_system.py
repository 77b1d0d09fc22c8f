import json

import numpy as np
import pytest

from nli_spark.annotate.corpus import load_corpus
from nli_spark.storage.location import Location
from nli_spark.systems.ensemble.classifier import EnsembleClassifier
from nli_spark.systems.ensemble.language_member import LanguageMember
from nli_spark.systems.ensemble.system import EnsembleSystem
from nli_spark.systems.interface import Split
from tests.systems.parsed import first_essays, scores_of

SAMPLE = {"essays.path": "sample:essays.csv", "annotate.treebank": "sample:treebank.conllu"}
WORD_MODELS = ["tokens:3", "suffixes4:3", "tags:3"]


@pytest.mark.parametrize(
    ("changes", "families", "columns"),
    [
        pytest.param(
            {"background.path": "sample:background.txt"},
            WORD_MODELS,
            3 * (4 + 1),
            marks=pytest.mark.spark_nlp,
        ),
        ({"annotate.treebank": None, "annotate.tagger": "none"}, WORD_MODELS[:2], 2 * 4),
        ({"ensemble.language_models": False}, [], 0),
        (
            {"new_prompts": True, "annotate.treebank": None, "background.path": "sample:background.txt"},
            ["frames", "substitutions"],
            0,
        ),
    ],
    ids=["tags and background", "no tagger", "no language models", "new prompts"],
)
def test_a_stored_model_scores_new_essays_as_cross_validation_does(
    settings, cache, runner, tmp_path, changes, families, columns
):
    settings = settings.changed(SAMPLE | changes)
    corpus = load_corpus(settings, cache, runner, EnsembleSystem.layers(settings))
    train, test = np.split(np.arange(len(corpus.targets)), [60])
    [held_out] = EnsembleSystem(settings, cache, runner, corpus).held_out([Split("0", train, test)])

    training = first_essays(corpus, len(train))
    folder = Location.parse(tmp_path)
    description, inner = EnsembleSystem(settings, cache, runner, training).fit(folder)
    classifier = EnsembleClassifier.load(settings, cache, runner, folder, json.loads(json.dumps(description)))

    assert list(description["member_weights"]) == ["characters", "words", *families]
    language_members = [member for member in classifier.members if isinstance(member, LanguageMember)]
    assert sum(len(member.combiner[1]) for member in language_members) == columns
    np.testing.assert_allclose(
        scores_of(classifier, corpus.annotated.slice(len(train))), held_out.scores, atol=1e-3
    )
    np.testing.assert_allclose(inner.scores, held_out.inner.scores, atol=1e-3)


@pytest.mark.real_data
def test_it_beats_tfidf_on_italian_exam_texts_and_is_calibrated(run, real_data, tmp_path):
    run(
        "evaluate", "--essays", real_data / "essays/merlin-italian.csv", "--tagger", "none", "--out", tmp_path
    )
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["baseline"]["macro_f1_gain"] > 0.03
    assert metrics["calibration_error"] < 0.06
