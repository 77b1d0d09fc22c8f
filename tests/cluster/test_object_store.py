import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from nli_spark.scheduling.ledger import Ledger
from nli_spark.spark.hadoop import HadoopPath
from nli_spark.storage.location import Location
from tests.processes import CHECKOUT
from tests.scheduling import ledgers
from tests.scheduling.inboxes import TEXT_OF, summary
from tests.scheduling.ledgers import TABLES, add, staged, stored
from tests.storage.stores import check_store

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def bucket(store, spark):
    for name, value in store.hadoop_options.items():
        spark.sparkContext._jsc.hadoopConfiguration().set(name, value)
    return Location.parse(f"s3a://{store.bucket}")


def test_paths(bucket, tmp_path, spark):
    check_store(bucket / "paths", tmp_path, spark)


def test_an_upload_whose_source_fails_half_way_publishes_nothing(bucket, spark, tmp_path):
    source, half = tmp_path / "source", 1 << 20
    (tmp_path / "zeros").write_bytes(bytes(2 * half))
    # Hadoop leaves checksums beside a local copy, and fails to read on where the content differs.
    HadoopPath(spark, source.as_uri()).replace_with(HadoopPath(spark, (tmp_path / "zeros").as_uri()))
    source.write_bytes(bytes(half) + b"x" * half)
    earlier, new = bucket / "uploads/earlier", bucket / "uploads/new"
    earlier.write_text("whole")
    for target in earlier, new:
        with pytest.raises(OSError, match=f"ChecksumException.* at {half}"):
            Location.parse(source).copy_to(target)
    assert (earlier.read_bytes(), new.exists()) == (b"whole", False)


@pytest.mark.parametrize(
    "check",
    [
        partial(ledgers.check_kills_of_a_run, earlier=[], every=3),
        partial(ledgers.check_kills_of_forget, every=7),
        partial(ledgers.check_overlaps_of_runs, every=7),
        partial(ledgers.check_overlaps_of_forget, every=17),
    ],
    ids=lambda check: check.func.__name__,
)
def test_kills_and_overlaps_double_and_lose_nothing(bucket, check):
    """A store is slow, so only some of the steps are tried. On a local disk all are."""
    check(bucket / check.func.__name__)


def test_of_runs_that_commit_at_once_one_wins(bucket):
    out, inputs = bucket / "overlapping", ["ab", "bc", "cd"]
    ledger, together = Ledger(out), threading.Barrier(len(inputs))

    def commit(attempt):
        together.wait()
        return ledger.commit(attempt)

    with ThreadPoolExecutor(len(inputs)) as pool:
        won = list(pool.map(commit, [staged(ledger, ids) for ids in inputs]))
    assert sum(won) == 1
    assert stored(out, "predictions") == list(inputs[won.index(True)])
    add(out, "abcd")
    assert [stored(out, table) for table in TABLES] == [list("abcd")] * 2


def test_each_run_writes_a_file_of_its_own(bucket):
    out = bucket / "immutable"
    add(out, "a")
    [first] = (out / "predictions").children()
    add(out, "ab")
    files = (out / "predictions").children()
    assert (files[0], files[1].location.name) == (first, "run-000002.parquet")


def test_an_upload_that_arrives_after_forget_is_erased_again(bucket, monkeypatch):
    out, copy_to = bucket / "late/out", Location.copy_to

    def stalling(source, target):
        if target.parent == out / "predictions":
            monkeypatch.undo()
            ledgers.forget(out, "b")
        copy_to(source, target)

    monkeypatch.setattr(Location, "copy_to", stalling)
    add(out, "ab")
    assert ledgers.both(out) == ["a"]


def test_an_object_that_changes_and_keeps_its_size_is_scored_again(bucket, run, tmp_path):
    model = CHECKOUT / "tests/fixtures/format-1/tfidf"
    for text in TEXT_OF["German"][:300], TEXT_OF["Russian"][:300]:
        (bucket / "inbox/a.txt").write_text(text)
        run("predict", "--model", model, "--essays", bucket / "inbox", "--out", tmp_path)
        assert summary(tmp_path)["counts"]["scored"] == 1
