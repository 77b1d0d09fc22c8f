import hashlib
import json
import os
import re
import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nli_spark.annotate import spark_nlp
from nli_spark.annotate.tagger import LEXICON_NAME, TAGGER_CLASS, WEIGHTS_NAME, Tagger
from nli_spark.corpus.treebank import read_treebank
from nli_spark.errors import InputError, ModelError, SetupError
from nli_spark.storage.location import Location

pytestmark = pytest.mark.spark_nlp

TEXT = "The people are in the city."
TREEBANK = "sample:treebank.conllu"
FIXTURES = Path(__file__).parent.parent / "fixtures"
ODD_WORDS = ["😀", "한국", "a😀b😀", "İz", "ΟΔΟΣ", "2020", "٣٤", "𝟏𝟐", "3rd", "x-ray", "-", "n’t", "“", "ß"]


@pytest.fixture
def folder(tagging, tmp_path):
    """A copy of the sample's tagger, as Spark NLP alone would have saved it."""
    source = tagging.tagger.folder.uri
    return Path(
        shutil.copytree(
            source, tmp_path / "tagger", ignore=shutil.ignore_patterns(".*", LEXICON_NAME, WEIGHTS_NAME)
        )
    )


@pytest.fixture
def repository(folder, tmp_path):
    """The address of a model repository on loopback. It serves that tagger as `pos_sample`."""
    served = tmp_path / "served"
    archive = Path(shutil.make_archive(served / "pos_sample_en_3.0.0_3.0_1000", "zip", folder))
    release = {
        "name": "pos_sample",
        "language": "en",
        "libVersion": {"parts": [3, 0, 0]},
        "sparkVersion": {"parts": [3, 0]},
        "readyToUse": True,
        "time": "1970-01-01T00:00:01.000Z",
        "isZipped": True,
        "checksum": hashlib.md5(archive.read_bytes()).hexdigest().upper(),
    }
    too_new = release | {"libVersion": {"parts": [99, 0, 0]}}
    corrupt = release | {"name": "pos_corrupt"}
    (served / archive.name.replace("sample", "corrupt")).write_bytes(archive.read_bytes()[1:])
    lines = map(json.dumps, [release, too_new, corrupt, release | {"name": "pos_gone"}])
    (served / "metadata.json").write_text("\n".join(lines))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_treebank_is_trained_on_once_and_replaces_a_pretrained_name(annotator, tagging, tmp_path):
    settings = {"tagger": "pos_any", "tagger_repository": tmp_path.as_uri()}
    again = annotator("tags", treebank="sample:treebank.conllu", **settings)
    assert again.tagger.folder == tagging.tagger.folder


def test_a_pretrained_tagger_is_downloaded(annotator, annotated, tagging, repository):
    pretrained = annotator("tags", "lemmas", tagger="pos_sample", tagger_repository=repository)
    assert pretrained.layers == {"tokens", "tags"}
    assert annotated(pretrained, TEXT)[0].tags == annotated(tagging, TEXT)[0].tags


@pytest.mark.parametrize(
    ("name", "language", "cause"),
    [
        ("pos_other", "en", "none of that name"),
        ("pos_sample", "de", "for the language 'de'"),
        ("pos_corrupt", "en", "checksum"),
        ("pos_gone", "en", "404"),
    ],
)
def test_a_failed_download_gives_the_cause_and_other_ways(annotator, repository, name, language, cause):
    with pytest.raises(SetupError, match=f"'{name}' cannot be downloaded.*{cause}.*--treebank"):
        annotator("tags", tagger=name, language=language, tagger_repository=repository)


@pytest.mark.parametrize("setting", ["tagger", "treebank"])
def test_a_missing_path_is_named(annotator, tmp_path, setting):
    with pytest.raises(InputError, match=f"--{setting} {tmp_path}/nothing: there is no such"):
        annotator("tags", **{setting: f"{tmp_path}/nothing"})


def test_a_folder_of_another_class_is_refused(annotator, folder):
    metadata = folder / "metadata/part-00000"
    metadata.write_text(metadata.read_text().replace(TAGGER_CLASS, "some.other.Model"))
    for other in (folder, folder.parent):
        with pytest.raises(ModelError, match=f"{other} is no Spark NLP tagger.* PerceptronModel"):
            annotator("tags", tagger=str(other))


def test_truncated_weights_are_refused(annotator, folder):
    weights = max((folder / "fields/POS Model").iterdir(), key=lambda file: file.stat().st_size)
    weights.write_bytes(weights.read_bytes()[:1000])
    with pytest.raises(ModelError, match="damaged"):
        annotator("tags", tagger=str(folder))


@pytest.mark.parametrize("stored", ["java.util.Date", "java.lang.String"])
def test_another_java_object_is_no_tagger(spark, annotator, folder, stored):
    shutil.rmtree(folder / "fields")
    objects = spark.sparkContext._jsc.parallelize([getattr(spark._jvm, stored)()], 1)
    objects.saveAsObjectFile(f"{folder}/fields/POS Model")
    with pytest.raises(ModelError, match="damaged"):
        annotator("tags", tagger=str(folder))


@pytest.fixture(scope="module")
def odd_tagger(annotator, tmp_path_factory):
    """Of the sample's treebank, and of words that Java and Python take apart differently."""
    rows = [f"{n}\t{word}\t_\tX\tODD{n % 3}" + 5 * "\t_" for n, word in enumerate(ODD_WORDS, 1)]
    sample = re.sub(r"(?m)^((?:[^\t\n]*\t){6})[^\t]*", r"\1_", Location.parse(TREEBANK).read_bytes().decode())
    file = tmp_path_factory.mktemp("treebank") / "odd.conllu"
    file.write_text("\n".join([*rows, "", sample]))
    return annotator("tags", treebank=str(file)).tagger


@pytest.mark.parametrize("stored", [None, "format-1/cross-entropy/annotator/tagger"])
def test_python_gives_the_tags_that_the_jvm_gives(spark, annotator, annotated, odd_tagger, stored):
    tagger = Tagger.open(Location.parse(FIXTURES / stored), "5.5.3") if stored else odd_tagger
    essays = pd.read_csv(Location.parse("sample:essays.csv").uri)["text"][:25]
    random = np.random.default_rng(0)
    sentences = [sentence for row in annotated(annotator("tokens"), *essays) for sentence in row.tokens]
    sentences += [random.choice([*ODD_WORDS, *sentences[0]], 8).tolist() for _ in range(50)]
    table = spark.createDataFrame(
        [(sentences, None)], "tokens array<array<string>>, tags array<array<string>>"
    )
    assert list(map(tagger.perceptron.tag, sentences)) == spark_nlp.with_tags(table, tagger).first().tags


def test_the_weights_that_spark_nlp_saved_are_read_exactly(odd_tagger, tmp_path):
    shutil.copytree(odd_tagger.folder.uri, tmp_path / "bare", ignore=shutil.ignore_patterns(WEIGHTS_NAME))
    bare = Tagger.open(Location.parse(tmp_path / "bare"), odd_tagger.version)
    assert (bare.perceptron, bare.fingerprint) == (odd_tagger.perceptron, odd_tagger.fingerprint)
    assert "i pref1 \ud83d" in bare.perceptron.weights and "i word 한국" in bare.perceptron.weights


def test_training_follows_the_seed(spark, tagging):
    treebank = read_treebank(Location.parse(TREEBANK))
    same, other = (spark_nlp.train_perceptron(spark, treebank, seed) for seed in (0, 1))
    assert same == tagging.tagger.perceptron != other


@pytest.mark.real_data
def test_a_trimmed_tagger_tags_unseen_text(annotator, annotated, real_data, monkeypatch):
    # EWT's development set is an eighth of its training set, which benchmarks.annotation_accuracy uses.
    monkeypatch.setattr("nli_spark.annotate.spark_nlp.MIN_WORDS_TO_TRIM", 0)
    trained = annotator("tags", treebank=str(real_data / "treebanks/en_ewt-ud-dev.conllu"))
    gold = read_treebank(Location.parse(real_data / "treebanks/en_ewt-ud-test.conllu")).columns
    (row,) = annotated(trained, ("\n".join(map(" ".join, gold["tokens"][:500])), "tokenized"))
    assert np.mean(np.concatenate(row.tags) == np.concatenate(gold["tags"][:500])) > 0.8


@pytest.mark.spark_nlp
def test_training_tells_the_share_that_is_done(spark, monkeypatch):
    shares = []

    @contextmanager
    def recorded(title, share_done):
        shares.append(share_done())
        yield
        shares.append(share_done())

    monkeypatch.setattr(spark_nlp, "progress", recorded)
    spark_nlp.train_perceptron(spark, read_treebank(Location.parse("sample:treebank.conllu")), 0)
    assert shares == [0, 1]


@pytest.mark.spark_nlp
def test_another_release_is_trained_through_its_public_fit(spark, monkeypatch):
    monkeypatch.setattr(spark_nlp, "RELEASES_WITH_KNOWN_STEPS", ())
    treebank = read_treebank(Location.parse("sample:treebank.conllu"))
    learned = spark_nlp.train_perceptron(spark, treebank, 0)
    assert set(learned.tags) == {tag for sentence in treebank.columns["tags"] for tag in sentence}


def test_a_treebank_that_changes_is_trained_on_again_whatever_its_size_and_time(annotator, tmp_path):
    def tags(name):
        file = tmp_path / "same.conllu"
        file.write_text(f"1\tword\t_\t{name}" + 6 * "\t_")
        os.utime(file, (0, 0))
        return annotator("tags", treebank=str(file)).tagger.perceptron.tags

    assert (tags("NOUN"), tags("VERB")) == (["NOUN"], ["VERB"])
