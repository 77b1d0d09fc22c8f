import json

import numpy as np
import pytest

from nli_spark.annotate.java_objects import read_object, scala_map
from nli_spark.spark import jvm


def serialized_map(spark, entries):
    """As the Scala of this Spark writes an immutable map."""
    java = jvm.classes(spark)
    jackson = java.com.fasterxml.jackson
    mapper = jackson.databind.ObjectMapper().registerModule(jackson.module.scala.DefaultScalaModule())
    in_scala = mapper.readValue(
        json.dumps(entries), java.java.lang.Class.forName("scala.collection.immutable.Map")
    )
    return bytes(java.org.apache.commons.lang3.SerializationUtils.serialize(in_scala))


@pytest.mark.parametrize("size", [0, 1, 2, 3, 4, 5, 200])
def test_a_map_of_any_size_is_read_as_it_was_written(spark, size):
    random = np.random.default_rng(size)
    letters = ["a", "é", "한", "😀", "\ud83d-", "\0"]
    entries = {
        "".join([*(letters[n] for n in random.integers(0, 6, 4)), str(key)]): random.normal()
        for key in range(size)
    }
    found = scala_map(read_object(serialized_map(spark, entries)))
    assert {key: value["value"] for key, value in found.items()} == entries


def test_a_stream_that_is_cut_anywhere_is_refused(spark):
    stream = serialized_map(spark, {str(key): 0.5 for key in range(6)})
    for length in range(len(stream)):
        with pytest.raises(ValueError):
            read_object(stream[:length])
