import pytest

from nli_spark.annotate.spark_nlp import choose_tagger, with_tags
from nli_spark.spark.session import reaching_stores_through
from nli_spark.storage.location import Location

pytestmark = [pytest.mark.integration, pytest.mark.spark_nlp]


def test_a_running_session_that_has_tagged_can_still_reach_s3(spark, settings, cache, runner, store):
    tagger = choose_tagger(settings.changed({"annotate.treebank": "sample:treebank.conllu"}), cache, runner)
    session = spark.newSession()
    tagged = with_tags(session.sql("SELECT array(array('the', 'city')) AS tokens, NULL AS tags"), tagger)
    assert tagged.first().tags == [["DT", "NN"]]

    for name, value in store.hadoop_options.items():
        session.conf.set(name, value)
    table = Location.parse(f"s3a://{store.bucket}/tagged")
    with reaching_stores_through(lambda: session):
        assert not table.exists()
    tagged.write.parquet(table.spark_uri)
    assert session.read.parquet(table.spark_glob).first().tags == [["DT", "NN"]]
