import pytest

from nli_spark.corpus.stage import essay_stage
from nli_spark.explain.evidence import chosen_essays, explanations
from nli_spark.model.model import load_model
from nli_spark.storage.location import Location
from tests.test_stored_formats import FORMAT_2, STORED


@pytest.mark.parametrize(
    "folder", [STORED / "ensemble", FORMAT_2 / "ensemble-background", FORMAT_2 / "ensemble-new-prompts"]
)
def test_their_evidence_adds_up_to_the_difference_of_two_scores(settings, cache, runner, folder):
    settings = settings.changed({"essays.path": str(STORED / "essays.csv")})
    texts = chosen_essays(essay_stage(settings, cache, labelled=False), ids=()).slice(0, 2)
    model = load_model(settings, cache, runner, Location.parse(folder))
    answers = model.answers(texts, settings.undetermined)["scores"].to_pylist()
    found = explanations(model, model.scorer(settings.undetermined), texts, settings.explain)
    for essay, scores in zip(found, map(dict, answers), strict=True):
        assert essay.difference == pytest.approx(scores[essay.l1] - scores[essay.against], abs=1e-4)
