import logging
import shutil
import sys

import pytest

from nli_spark.annotate.annotator import load_annotator, prepare_annotator
from nli_spark.annotate.distributed import annotate_table
from nli_spark.annotate.schema import ANNOTATION_FIELDS
from nli_spark.errors import ModelError, SettingsError, SetupError
from nli_spark.settings import Settings
from nli_spark.storage.location import Location


def test_with_nothing_wanted_rows_and_columns_pass_through(settings, cache, runner, spark, conllu_text):
    rows = [(7, "a", "e\u0301\r\nb", "raw"), (8, "b", conllu_text, "conllu")]
    texts = spark.createDataFrame(rows, "number int, id string, text string, form string")
    table = annotate_table(prepare_annotator(settings, cache, runner, frozenset()), texts)
    assert table.columns == [*texts.columns, *(field.name for field in ANNOTATION_FIELDS)]
    raw, given = sorted(table.collect())
    assert tuple(raw) == (7, "a", "é\nb", "raw", *[None] * len(ANNOTATION_FIELDS))
    assert (given.text, given.heads[1]) == ("We don't know Anna.\nYes", [0])


@pytest.mark.parametrize(
    ("settings", "layers", "remedy"),
    [
        ({}, ["tags"], "--treebank"),
        ({"language": "qqq"}, ["syntax"], "qqq_core_news_sm`, and give --annotator spacy"),
        ({"annotator": "spark-nlp"}, ["tags", "syntax"], "--annotator spacy"),
    ],
)
def test_one_notice_says_how_to_add_a_layer(annotator, caplog, settings, layers, remedy):
    with caplog.at_level(logging.INFO, "nli_spark"):
        assert annotator(*layers, **settings).layers == {"tokens"}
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
