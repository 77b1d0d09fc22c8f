import os
import signal

import pyarrow.compute as pc
import pytest

from nli_spark.errors import InputError
from nli_spark.lm.distributed import Sizes, estimate
from nli_spark.lm.loading import load_model
from nli_spark.lm.spec import ModelSpec
from nli_spark.storage.location import Location
from tests.lm.models import local_model, read_arpa, zipf_sentences

SENTENCES = zipf_sentences(400)
IN_SHARDS = Sizes(in_process=300, smallest_shard=1100)


@pytest.fixture
def as_on_a_cluster(monkeypatch):
    monkeypatch.setattr("nli_spark.lm.distributed.tasks_share_disk", lambda spark: False)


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


def built(table, spec, folder, streams=lambda batch: {"model": batch.column("words")}):
    target = Location.parse(folder) / "model.arpa"
    estimate(table, streams, {"model": spec}, {"model": target}, target.parent / "scratch", IN_SHARDS)
    return target.read_bytes()


@pytest.mark.parametrize(
    ("partitions", "step", "smoothing"), [(1, 1, "kneser-ney"), (5, -1, "kneser-ney-backoff")]
)
def test_a_model_does_not_depend_on_partitions_or_on_the_order_of_lines(
    spark, tmp_path, partitions, step, smoothing
):
    spec = ModelSpec(3, smoothing)
    arpa = built(table_of(spark, SENTENCES[::step], partitions), spec, tmp_path)
    assert read_arpa(arpa) == local_model(SENTENCES, spec)
    assert load_model(arpa, "the model").order == 3


@pytest.mark.usefixtures("as_on_a_cluster")
def test_a_task_whose_process_is_killed_runs_again_and_counts_once(spark, tmp_path):
    def streams(batch):
        # The first call surveys the text, and the second is in the shuffle.
        with (tmp_path / "calls").open("ab") as calls:
            calls.write(b".")
            is_second = calls.tell() == 2
        if is_second:
            os.kill(os.getpid(), signal.SIGKILL)
        return {"model": batch.column("words")}

    spec = ModelSpec(3, "modified-kneser-ney")
    assert read_arpa(built(table_of(spark, SENTENCES, 1), spec, tmp_path, streams)) == local_model(
        SENTENCES, spec
    )
    assert (tmp_path / "calls").read_bytes() == b"..."


@pytest.mark.usefixtures("as_on_a_cluster")
def test_a_text_that_changes_between_the_passes_is_refused(spark, tmp_path):
    def streams(batch):
        seen_before = (tmp_path / "seen").exists()
        (tmp_path / "seen").touch()
        return {"model": batch.column("words").slice(20 if seen_before else 0)}

    with pytest.raises(InputError, match="changed while it was read"):
        built(table_of(spark, SENTENCES, 1), ModelSpec(2, "kneser-ney"), tmp_path, streams)
    assert not (tmp_path / "model.arpa").exists()


def test_a_table_with_no_sentence_is_refused(spark, tmp_path):
    with pytest.raises(InputError, match="no sentence"):
        built(table_of(spark, [], 1), ModelSpec(2, "kneser-ney"), tmp_path)
