"""A model in shards must be exactly the model that needs none, wherever its tasks run."""

import os
import signal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import HealthCheck, given, settings, strategies

from nli_spark.errors import InputError
from nli_spark.lm import estimation
from nli_spark.lm.counts import padded_text, windows_at
from nli_spark.lm.routing import Router
from nli_spark.lm.smoothing import ModelSpec
from nli_spark.lm.symbols import Sentences, Vocabulary
from nli_spark.storage.location import Location
from nli_spark.storage.parts import write_parts
from nli_spark.storage.stages import StageCache
from tests.lm.models import METHODS, SENTENCES, corpora, local_model, read_arpa, specs, zipf_sentences

TEXT = zipf_sentences(400)


def words_of(batch):
    return {"model": Sentences.encode(batch["words"])}


def as_batches(sentences):
    return [pa.record_batch({"words": pa.array(sentences[start::2], SENTENCES)}) for start in (0, 1)]


@pytest.fixture
def built(runner, cache, tmp_path, monkeypatch):
    def model(sentences, spec, shard_size=1100, sample=300, streams=words_of, runner=runner):
        monkeypatch.setattr(estimation, "SMALLEST_SHARD", shard_size)
        monkeypatch.setattr(estimation, "_SAMPLE_PER_SHARD", sample)
        monkeypatch.setattr(estimation, "_BATCH_BYTES", 10_000)
        folder = Location.parse(tmp_path)
        write_parts(as_batches(sentences), folder / "texts")
        with cache.scratch() as scratch:
            targets = {"model": folder / "lm"}
            estimation.estimate(
                runner, folder / "texts", streams, {"model": spec}, targets, scratch, ["words"]
            )
        return read_arpa((folder / "lm").read_bytes())

    return model


@pytest.fixture
def as_on_a_cluster(monkeypatch):
    monkeypatch.setattr(estimation, "tasks_share_disk", lambda spark: False)


@pytest.mark.parametrize("smoothing", METHODS)
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    sentences=corpora,
    shards=strategies.integers(1, 9),
    sample=strategies.sampled_from([0, 3, 99]),
    data=strategies.data(),
)
def test_shards_give_the_same_model(built, smoothing, sentences, shards, sample, data):
    spec, shard_size = data.draw(specs(smoothing)), sum(len(words) + 1 for words in sentences) // shards + 1
    assert built(sentences, spec, shard_size, sample) == local_model(sentences, spec)


@pytest.mark.parametrize("smoothing", METHODS)
@pytest.mark.parametrize("words", [3, 300])
def test_shards_give_the_same_model_where_long_contexts_are_split(built, smoothing, words):
    sentences, spec = zipf_sentences(300, words), ModelSpec(5, smoothing, (0, 0, 0, 1))
    assert built(sentences, spec, shard_size=120) == local_model(sentences, spec)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(sentences=corpora, shuffler=strategies.randoms(), data=strategies.data())
def test_the_file_does_not_depend_on_the_order_of_the_lines(built, tmp_path, sentences, shuffler, data):
    spec = data.draw(strategies.sampled_from(METHODS).flatmap(specs))
    built(sentences, spec)
    first = (tmp_path / "lm").read_bytes()
    built(shuffler.sample(sentences, len(sentences)), spec)
    assert (tmp_path / "lm").read_bytes() == first


@pytest.mark.parametrize("smoothing", ["kneser-ney", "chen-goodman"])
def test_contexts_that_are_split_by_chance_change_nothing(built, monkeypatch, smoothing):
    monkeypatch.setattr("nli_spark.lm.routing._BUCKETS_PER_SHARD", 2)
    spec = ModelSpec(5, smoothing, (0, 0, 0, 1))
    assert built(TEXT, spec, shard_size=200) == local_model(TEXT, spec)


def shard_sizes(sentences, order, shards):
    encoded = Sentences.encode(pa.array(sentences, SENTENCES))
    ids = Vocabulary(encoded.symbols).ids(encoded.symbols)
    windows = windows_at(*padded_text(encoded, ids, order), order)
    return np.bincount(Router.plan(windows[:, ::3], shards).route(windows), minlength=shards)[:shards]


@pytest.mark.parametrize(("words", "order"), [(5, 8), (40, 4), (5000, 3), (5000, 2)])
def test_no_shard_is_twice_the_mean(words, order):
    sizes = shard_sizes(zipf_sentences(10_000, words), order, 40)
    assert sizes.max() <= 2 * sizes.mean()


def test_one_word_repeated_fills_no_shard():
    assert shard_sizes([["a"] * 50_000], 4, 10).sum() < 10


@pytest.mark.parametrize("where", ["in this process", "on Spark", "as on a cluster"])
def test_several_models_are_built_at_once(request, tmp_path, monkeypatch, where):
    def streams(batch):
        words = batch["words"]
        return {
            "all": Sentences.encode(words),
            "gzipped": Sentences.encode(words),
            "short": Sentences.encode(words.filter(pc.equal(pc.list_value_length(words), 1))),
        }

    runner = request.getfixturevalue("runner" if where == "in this process" else "spark_runner")
    if where == "as on a cluster":
        request.getfixturevalue("as_on_a_cluster")
    monkeypatch.setattr(estimation, "SMALLEST_SHARD", 2000)
    wanted = {
        "all": ModelSpec(4, "modified-kneser-ney", (0, 0, 1)),
        "short": ModelSpec(2, "witten-bell"),
        "gzipped": ModelSpec(3, "chen-goodman", vocabulary=50),
    }
    folder = Location.parse(tmp_path / "odd [name] 100%")
    write_parts(as_batches(TEXT), folder / "texts")
    targets = {"all": folder / "all.arpa", "short": folder / "short.arpa", "gzipped": folder / "all.arpa.gz"}
    with StageCache(folder / "scratch").scratch() as scratch:
        counts = estimation.estimate(runner, folder / "texts", streams, wanted, targets, scratch, ["words"])
    for name, spec in wanted.items():
        expected = local_model([s for s in TEXT if name != "short" or len(s) == 1], spec)
        assert read_arpa(targets[name].read_bytes()) == expected
        assert counts[name] == [sum(len(g) == n for g in expected) for n in range(1, spec.order + 1)]
    assert targets["gzipped"].read_bytes().startswith(b"\x1f\x8b")
    assert list((folder / "scratch").walk()) == []


@pytest.mark.usefixtures("as_on_a_cluster")
def test_a_task_whose_process_is_killed_runs_again_and_counts_once(built, spark_runner, tmp_path):
    def streams(batch):
        # The first call counts the words, and the second is in the shuffle.
        with (tmp_path / "calls").open("ab") as calls:
            calls.write(b".")
            is_second = calls.tell() == 2
        if is_second:
            os.kill(os.getpid(), signal.SIGKILL)
        return {"model": Sentences.encode(batch["words"])}

    sentences, spec = TEXT[:40], ModelSpec(3, "modified-kneser-ney")
    assert built(sentences, spec, 200, streams=streams, runner=spark_runner) == local_model(sentences, spec)
    assert (tmp_path / "calls").read_bytes() == b"..."


@pytest.mark.usefixtures("as_on_a_cluster")
def test_a_text_that_changes_between_the_passes_is_refused(built, spark_runner, tmp_path):
    def streams(batch):
        seen_before = (tmp_path / "seen").exists()
        (tmp_path / "seen").touch()
        return {"model": Sentences.encode(batch["words"].slice(20 if seen_before else 0))}

    with pytest.raises(InputError, match="changed while it was read"):
        built(TEXT[:40], ModelSpec(2, "kneser-ney"), streams=streams, runner=spark_runner)
    assert not (tmp_path / "lm").exists()


def test_a_table_with_no_sentence_is_refused(built):
    with pytest.raises(InputError, match="no sentence"):
        built([], ModelSpec(2, "kneser-ney"))
