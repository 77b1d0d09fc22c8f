import pandas as pd
import pytest

from nli_spark.annotate.annotator import load_annotator
from nli_spark.annotate.spacy_pipeline import find_pipeline
from nli_spark.errors import SetupError
from nli_spark.storage.location import Location
from tests.invented import invented_essays, saved

pytestmark = [
    pytest.mark.integration,
    pytest.mark.skipif(
        find_pipeline("en_core_web_sm") is None, reason="spaCy's en_core_web_sm is not installed"
    ),
]


def test_spacy_is_chosen_for_syntax_alone(annotator):
    assert annotator("syntax").engine["name"] == "spacy"
    assert annotator("tags", "lemmas").engine["name"] == "spark-nlp"
    assert annotator("syntax", tagger="none").engine["name"] == "spark-nlp"


def test_every_layer_of_every_form(annotator, annotated, conllu_text):
    texts = ["It rains.  The dogs\r\nchased a cat.", ("I ran . You ran .\ndon't", "tokenized"), "\0"]
    raw, tokenized, empty, given, odd = annotated(
        annotator(), *texts, (conllu_text, "conllu"), "a\0b\vc\xa0😀"
    )
    assert raw.tokens == [["It", "rains", "."], ["The", "dogs", "chased", "a", "cat", "."]]
    assert raw.tags[1] == ["DT", "NNS", "VBD", "DT", "NN", "."]
    assert raw.coarse_tags[1] == ["DET", "NOUN", "VERB", "DET", "NOUN", "PUNCT"]
    assert raw.lemmas[1] == ["the", "dog", "chase", "a", "cat", "."]
    assert raw.heads[1] == [2, 3, 0, 5, 3, 3]
    assert raw.relations[1] == ["det", "nsubj", "root", "det", "dobj", "punct"]
    assert tokenized.tokens == [["I", "ran", ".", "You", "ran", "."], ["don't"]]
    assert [heads.count(0) for heads in tokenized.heads] == [1, 1]
    assert empty.tokens == empty.heads == []
    assert given.relations[0][4] == "obj"
    assert [word for sentence in odd.tokens for word in sentence] == ["a", "b", "c", "😀"]


def test_a_model_names_its_pipeline_and_insists_on_the_version(annotator, annotated, tmp_path):
    folder = Location.parse(tmp_path)
    description = annotator("tags", annotator="spacy").save(folder)
    (row,) = annotated(load_annotator(folder, description), "It rains. We stay at home.")
    assert (row.tags[0], row.lemmas, row.heads) == (["PRP", "VBZ", "."], None, None)
    description["engine"]["version"] = "2.0.0"
    with pytest.raises(SetupError, match=r"download --direct en_core_web_sm-2\.0\.0"):
        load_annotator(folder, description)


def test_a_model_of_raw_text_scores_where_its_pipeline_is_missing(run, tmp_path, monkeypatch):
    model, new = tmp_path / "model", invented_essays(2, seed=1)
    run("train", "--essays", saved(invented_essays(), tmp_path), "--annotator", "spacy", "--out", model)
    monkeypatch.setattr("nli_spark.annotate.spacy_pipeline.find_pipeline", lambda name: None)
    scoring = ["--model", model, "--essays", saved(new, tmp_path, "new.csv")]
    run("predict", *scoring, "--out", tmp_path / "scored")
    run("evaluate", *scoring, "--out", tmp_path / "tested")
    assert len(pd.read_parquet(tmp_path / "scored/predictions")) == len(new)
