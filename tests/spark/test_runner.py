"""Each way to map gives the same in this process and on Spark."""

import numpy as np
import pyarrow as pa
import pytest

from nli_spark.settings import SparkSettings
from nli_spark.spark.runner import BYTES_A_SECOND, Runner
from nli_spark.storage.location import Location
from nli_spark.storage.parts import read_parts, write_parts


@pytest.fixture(params=["runner", "spark_runner"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def folder(tmp_path):
    """The numbers up to 12 in three parts, of which the last is the largest."""
    parts = np.split(np.arange(12), [2, 5])
    write_parts(
        (pa.record_batch({"n": part, "other": -part}) for part in parts), Location.parse(tmp_path / "n")
    )
    return Location.parse(tmp_path / "n")


def test_results_come_in_the_order_of_the_batches(either, folder):
    assert list(either.map_batches(lambda batch: batch["n"][0].as_py(), folder)) == [0, 2, 5]
    assert list(either.map_batches(abs, iter([-3, 1, -2]))) == [3, 1, 2]
    assert list(either.map_batches(abs, [])) == []


def test_a_table_is_mapped_to_another(either, folder):
    target, schema = folder.parent / "target", pa.schema([("other", pa.int64())])
    either.map_table(lambda batch: batch.select(["other"]), folder, target, schema)
    assert sorted(pa.Table.from_batches(read_parts(target))["other"].to_pylist()) == list(range(-11, 1))


def test_every_task_gets_the_whole_table(either, folder):
    found = either.map_whole(lambda table, row: table.slice(row).to_pydict(), folder, ["n"], [10, 0, 11])
    assert found == [{"n": [10, 11]}, {"n": list(range(12))}, {"n": [11]}]


def test_a_shard_has_its_piece_of_every_batch(either, folder):
    def by_remainder(batch):
        numbers = batch["n"].to_numpy()
        return [numbers[numbers % 3 == remainder] for remainder in range(3)]

    with either.shuffled(folder, by_remainder, np.concatenate, 3) as shards:
        assert sorted(shards.map(sorted)) == [[0, 3, 6, 9], [1, 4, 7, 10], [2, 5, 8, 11]]
        assert shards.sum(np.sort).tolist() == [3, 12, 21, 30]


@pytest.mark.parametrize(
    ("settings", "seconds", "on_spark"),
    [({}, 19, False), ({}, 20, True), ({"master": "local[1]"}, 0, True), ({"min_seconds": 0}, 0, True)],
)
def test_spark_is_chosen_by_request_or_by_size(settings, seconds, on_spark):
    runner = Runner(pytest.fail, SparkSettings(**settings))
    runner.choose(seconds * BYTES_A_SECOND)
    assert runner.on_spark == on_spark
