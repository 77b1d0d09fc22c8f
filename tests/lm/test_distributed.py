import os
import signal

import pyarrow.compute as pc
import pytest

from nli_spark.lm.distributed import Sizes, estimate
from nli_spark.lm.loading import load_model
from nli_spark.lm.spec import ModelSpec
from nli_spark.runtime.errors import InputError
from nli_spark.runtime.storage import Location
from tests.lm.models import local_model, read_arpa, zipf_sentences

SENTENCES = zipf_sentences(400)
IN_SHARDS = Sizes(in_process=300, smallest_shard=1100)


def table_of(spark, sentences, partitions):
    return spark.createDataFrame([(s,) for s in sentences], "words array<string>").repartition(partitions)


def test_several_models_are_built_at_once_in_shards_and_in_process(spark, tmp_path):
    def streams(batch):
        words = batch.column("words")
        return {
            "all": words,
            "gzipped": words,
            "short": words.filter(pc.equal(pc.list_value_length(words), 1)),
        }

    specs = {
        "all": ModelSpec(4, "modified-kneser-ney", (0, 0, 1)),
        "short": ModelSpec(2, "witten-bell"),
        "gzipped": ModelSpec(3, "chen-goodman", vocabulary=50),
    }
    folder = Location.parse(tmp_path / "odd [name] 100%")
    targets = {"all": folder / "all.arpa", "short": folder / "short.arpa", "gzipped": folder / "all.arpa.gz"}
    counts = estimate(table_of(spark, SENTENCES, 2), streams, specs, targets, folder / "scratch", IN_SHARDS)
    for name, spec in specs.items():
        expected = local_model([s for s in SENTENCES if name != "short" or len(s) == 1], spec)
        assert read_arpa(targets[name].read_bytes()) == expected
        assert counts[name] == [sum(len(g) == n for g in expected) for n in range(1, spec.order + 1)]
    assert targets["gzipped"].read_bytes().startswith(b"\x1f\x8b")
    assert list((folder / "scratch").walk()) == []
