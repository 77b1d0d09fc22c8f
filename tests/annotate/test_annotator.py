import logging
import shutil
import sys

import pyarrow as pa
import pytest

from nli_spark import NliClassifier
from nli_spark.annotate.annotator import Annotator, load_annotator
from nli_spark.corpus.schema import ANNOTATION_FIELDS
from nli_spark.errors import ModelError, SettingsError, SetupError
from nli_spark.settings import Settings
from nli_spark.storage.location import Location
from tests.invented import invented_essays


def test_with_nothing_wanted_rows_and_columns_pass_through(conllu_text):
    texts = {
        "number": [7, 8],
        "id": ["a", "b"],
        "text": ["e\u0301\r\nb", conllu_text],
        "form": ["raw", "conllu"],
    }
    raw, given = Annotator("en").annotate(pa.record_batch(texts)).to_pylist()
    assert list(raw) == [*texts, *(field.name for field in ANNOTATION_FIELDS)]
    assert list(raw.values()) == [7, "a", "é\nb", "raw", *[None] * len(ANNOTATION_FIELDS)]
    assert (given["text"], given["heads"][1]) == ("We don't know Anna.\nYes", [0])


TYPED = '"It\'s fine," she said - at 5 pm--or so... Fluffy office.'
TYPESET = "“It’s fine,” she said – at 5\u00a0pm—or so… Flu\ufb00y of\u00adfice."


@pytest.mark.parametrize("system", ["ensemble", "tfidf", "cross-entropy", "stacked"])
def test_a_word_processors_quotes_and_spaces_change_no_answer(system):
    essays = invented_essays(6)
    texts = [text + " " + (TYPESET if l1 == "Beta" else TYPED) for text, l1 in essays[["text", "l1"]].values]
    settings = {"annotate.tagger": "none"}
    classifier = NliClassifier(system=system, settings=settings).fit(texts, essays["l1"])
    typed, typeset = classifier.predict_proba([f"{essays['text'][0]} {end}" for end in (TYPED, TYPESET)])
    assert typed.tolist() == typeset.tolist()


def test_a_model_from_before_that_rule_keeps_its_typography(annotated, tmp_path):
    description = {"language": "en", "layers": [], "mask_names": False, "engine": None, "rules": 2}
    [row] = annotated(load_annotator(Location.parse(tmp_path), description), TYPESET)
    assert row.text == TYPESET


@pytest.mark.parametrize(
    ("changes", "layers", "remedy"),
    [
        ({}, ["tags"], "--treebank"),
        ({"language": "qqq"}, ["syntax"], "qqq_core_news_sm`, and give --annotator spacy"),
        ({"annotator": "spark-nlp"}, ["tags", "syntax"], "--annotator spacy"),
    ],
)
def test_one_notice_says_how_to_add_a_layer(annotator, caplog, changes, layers, remedy):
    with caplog.at_level(logging.INFO, "nli_spark"):
        assert annotator(*layers, **changes).layers == {"tokens"}
    (notice,) = caplog.messages
    assert remedy in notice


def test_tagger_none_leaves_tokens_alone(annotator):
    assert annotator(tagger="none", treebank="sample:treebank.conllu").layers == {"tokens"}


@pytest.mark.spark_nlp
def test_a_saved_annotator_works_from_a_moved_folder(annotator, annotated, tmp_path):
    original = annotator(annotator="spark-nlp", treebank="sample:treebank.conllu", mask_names=True)
    description = original.save(Location.parse(tmp_path / "saved"))
    moved = shutil.move(tmp_path / "saved", tmp_path / "my [é] 100% folder")
    loaded = load_annotator(Location.parse(moved), description)
    text = "France is where the students met Zoe."
    assert loaded.fingerprint == original.fingerprint
    assert annotated(loaded, text) == annotated(original, text)


@pytest.mark.spark_nlp
def test_every_setting_that_changes_the_result_changes_the_fingerprint(annotator):
    variants = [{}, {"language": "de"}, {"mask_names": True}, {"treebank": "sample:treebank.conllu"}]
    assert len({annotator("tags", **settings).fingerprint for settings in variants}) == len(variants)


def test_a_model_cannot_name_a_module_to_import(tmp_path, monkeypatch):
    (tmp_path / "no_pipeline.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    engine = {"name": "spacy", "model": "no_pipeline", "version": "1"}
    description = {"language": "en", "layers": ["tokens"], "mask_names": False, "engine": engine}
    with pytest.raises(SetupError, match="'no_pipeline' is not installed"):
        load_annotator(Location.parse(tmp_path), description)
    assert "no_pipeline" not in sys.modules


def test_a_damaged_description_is_refused(tmp_path):
    with pytest.raises(ModelError, match="damaged"):
        load_annotator(Location.parse(tmp_path), {"language": "en"})


def test_a_language_is_a_code():
    assert Settings().changed({"annotate.language": "DE-at"}).annotate.language == "de"
    with pytest.raises(SettingsError, match=r"'German'.*ISO 639"):
        Settings().changed({"annotate.language": "German"})
