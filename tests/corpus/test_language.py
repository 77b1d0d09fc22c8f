import pandas as pd
import pytest

from nli_spark import NliClassifier
from nli_spark.corpus.stage import essay_stage
from nli_spark.errors import InputError
from nli_spark.settings import Settings
from tests.invented import invented_essays, saved

FOREIGN = {
    "es": "Mi familia vive en una casa muy grande y los domingos comemos con la abuela, pero no cocino.",
    "de": "Ich wohne mit der Familie in einem Haus und das ist nicht weit, wir fahren zu Oma.",
    "cs": "Včera jsem šel s bratrem do města, protože jsme chtěli koupit nové boty a čaj.",
    "ru": "Вчера я ходил в город с братом, потому что мы хотели купить обувь.",
    "zh": "我昨天去了学校。老师很好，同学也很好。我们吃饭，然后回家。",
}


def read_with(cache, path, changes=None, **kind):
    settings = Settings().changed({"essays.path": str(path), **(changes or {})})
    return essay_stage(settings, cache, **{"labelled": True, **kind})


def table(folder, text):
    return saved(pd.DataFrame({"l1": ["A", "B"] * 3, "text": [f"{text} {n}" for n in range(6)]}), folder)


@pytest.mark.parametrize("language", FOREIGN)
def test_essays_that_are_not_english_need_their_language(cache, tmp_path, language):
    path = table(tmp_path, FOREIGN[language])
    for _ in ("new", "reused"):
        with pytest.raises(InputError, match="--language"):
            read_with(cache, path)
    for believed in (language, "en"):
        assert read_with(cache, path, {"annotate.language": believed}).details["essays"] == 6
    # A model that is tested or that scores has its own language.
    assert read_with(cache, path, to_test=True).details["essays"] == 6
    assert read_with(cache, path, labelled=False).details["essays"] == 6


@pytest.mark.parametrize("job", ["train", "evaluate", "audit", "experiment kriz-svm"])
def test_a_job_refuses_them_and_writes_nothing(run, tmp_path, job):
    with pytest.raises(InputError, match="--language"):
        run(*job.split(), "--essays", table(tmp_path, FOREIGN["es"]), "--out", tmp_path / "out")
    assert not list(tmp_path.glob("out/*"))


def test_the_classifier_refuses_them_too():
    with pytest.raises(InputError, match="not in English"):
        NliClassifier().fit([f"{FOREIGN['es']} {number}" for number in range(6)], ["A", "B"] * 3)


@pytest.mark.parametrize(
    "text",
    [
        "Yesterday go school, very good teacher, eat rice",
        "I was in São Paulo and in Málaga with José, and we ate paella de la casa y tapas at the café.",
        "The word 学校 means school, and 老师 is the teacher. They say 你好, 谢谢 and 再见 to you.",
    ],
)
def test_learners_english_is_english(cache, tmp_path, text):
    assert read_with(cache, table(tmp_path, text)).details["essays"] == 6


def test_invented_words_are_of_no_other_language(cache, tmp_path):
    assert read_with(cache, saved(invented_essays(), tmp_path)).details["essays"] == 36


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "is_foreign"),
    [
        *((f"essays/{name}.csv", False) for name in ("micusp", "voice", "cefr-asag")),
        *((f"essays/{name}.csv", True) for name in ("merlin-german", "merlin-italian", "cowsl2h")),
        ("short/ili.csv", True),
    ],
)
def test_real_corpora_are_told_apart(cache, real_data, name, is_foreign):
    assert read_with(cache, real_data / name, labelled=False).details["is_foreign"] == is_foreign
