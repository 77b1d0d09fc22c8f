import datetime
import decimal
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import SQLTransformer
from pyspark.ml.linalg import Vectors

import nli_spark
from nli_spark.storage.location import Location
from tests.processes import CHECKOUT

SAMPLE = pd.read_csv(Location.parse("sample:essays.csv").uri)
TEXT_OF = SAMPLE.groupby("l1")["text"].first()


@pytest.fixture(scope="module")
def session(spark):
    """A session as a caller has it, with Spark's own defaults where the jobs set theirs."""
    own = spark.newSession()
    own.conf.set("spark.sql.execution.arrow.pyspark.enabled", "false")
    own.conf.set("spark.sql.ansi.enabled", "true")
    return own


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("api") / "model"


@pytest.fixture(scope="module")
def model(session, folder):
    essays = session.createDataFrame(SAMPLE[["id", "l1", "author", "text"]])
    return nli_spark.train(session, essays, folder, settings={"system": "tfidf"})


def test_a_trained_model_loads(session, model, folder):
    loaded = nli_spark.load(session, folder)
    assert (loaded.fingerprint, loaded.system, loaded.labels) == (
        model.fingerprint,
        "tfidf",
        tuple(TEXT_OF.index),
    )
    assert not list(folder.parent.glob("nli-spark-work/scratch-*/*"))


def test_scoring_keeps_every_row_and_column(session, model):
    others = (7, decimal.Decimal("1.50"), datetime.datetime(2020, 1, 2, 3), {"k": [1]}, Vectors.dense([1, 2]))
    texts = [TEXT_OF["German"], f"\ufeff {TEXT_OF['German']}\n", None, "", "word " * 100_001]
    table = session.createDataFrame(
        [(text, *others) for text in texts], ["essay.body", "id", "tokens", "text", "a b", "vector"]
    )
    scored = model.score(table, text_column="essay.body").collect()
    assert [tuple(row[:6]) for row in scored] == [(text, *others) for text in texts]
    assert [(row.predicted, row.reason) for row in scored] == [
        ("German", None),
        ("German", None),
        ("undetermined", "too short"),
        ("undetermined", "too short"),
        ("undetermined", "too long"),
    ]
    assert scored[0].scores == scored[1].scores


@pytest.mark.parametrize(
    ("schema", "threshold", "message"),
    [
        ("essay string", None, "no string column 'text': it has essay .string"),
        ("text string, Scores int", None, "has Scores already"),
        ("text string", 2, "undetermined.threshold is 2"),
    ],
)
def test_mistakes_are_named(session, model, schema, threshold, message):
    with pytest.raises(nli_spark.NliSparkError, match=message):
        model.score(session.createDataFrame([], schema), threshold=threshold)


def test_importing_the_package_loads_no_library():
    code = "import sys, nli_spark; print(sorted({'pyspark', 'numpy', 'pydantic'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
    assert all(hasattr(nli_spark, name) and name in dir(nli_spark) for name in nli_spark.__all__)


def test_training_on_the_same_rows_keeps_one_copy_of_them(session, model, folder):
    before = set(folder.parent.glob("nli-spark-work/*"))
    essays = session.createDataFrame(SAMPLE[["id", "l1", "author", "text"]][::-1])
    nli_spark.train(session, essays, folder.parent / "again", settings={"system": "tfidf"})
    assert set(folder.parent.glob("nli-spark-work/*")) == before


def test_a_model_is_a_stage_of_a_pipeline_that_can_be_saved(session, folder, model, tmp_path):
    texts = session.createDataFrame([(TEXT_OF["German"],)], "body string")
    stages = [
        SQLTransformer(statement="SELECT trim(body) AS essay FROM __THIS__"),
        nli_spark.load(session, folder, settings={"undetermined.min_words": 9000}).setInputCol("essay"),
    ]
    fitted = Pipeline(stages=stages).fit(texts)
    fitted.save(str(tmp_path / "pipeline"))
    for pipeline in fitted, PipelineModel.load(str(tmp_path / "pipeline")):
        [row] = pipeline.transform(texts).collect()
        assert (row.top[0], row.reason) == ("German", "too short")


def test_a_saved_pipeline_refuses_another_model_in_its_folder(session, tmp_path):
    texts, folder = session.createDataFrame([("A text.",)], "text string"), tmp_path / "model"
    stored = CHECKOUT / "tests/fixtures/format-2"
    shutil.copytree(stored / "tfidf", folder)
    PipelineModel([nli_spark.load(session, folder)]).save(str(tmp_path / "pipeline"))
    shutil.rmtree(folder)
    shutil.copytree(stored / "stacked", folder)
    with pytest.raises(nli_spark.NliSparkError, match="was saved with the model"):
        PipelineModel.load(str(tmp_path / "pipeline")).transform(texts)


def test_a_wrong_argument_is_named_and_no_essay_is_shown(session, model, tmp_path):
    essay = SAMPLE["text"][0]
    for call, message in [
        (lambda: model.score(SAMPLE), "is a pandas DataFrame. Pass it"),
        (lambda: nli_spark.train(session, [essay], tmp_path), "`essays` must be a path, and is a list"),
        (lambda: nli_spark.train(session, f"{essay}\n", tmp_path), "looks like a text"),
        (lambda: nli_spark.train(SAMPLE, "essays.csv", tmp_path), "SparkSession is needed"),
        (lambda: nli_spark.load(session, tmp_path, settings=[essay]), "must be a dict"),
    ]:
        with pytest.raises(nli_spark.NliSparkError, match=message) as raised:
            call()
        assert essay[:20] not in str(raised.value)


def test_a_pandas_frame_trains(session, tmp_path):
    assert nli_spark.train(session, SAMPLE, tmp_path / "model", settings={"system": "tfidf"}).labels == tuple(
        TEXT_OF.index
    )
