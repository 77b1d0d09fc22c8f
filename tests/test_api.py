import datetime
import decimal
import subprocess
import sys

import pandas as pd
import pytest
from pyspark.ml.linalg import Vectors

import nli_spark
from nli_spark.runtime.storage import Location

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
    assert not list(folder.parent.glob("nli-spark-work/dataframe-*"))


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
        ("essay string", None, "no string column 'text': it has essay"),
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
