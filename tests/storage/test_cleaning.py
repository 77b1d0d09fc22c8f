import os
import time

import pytest

from nli_spark import cli
from nli_spark.storage.fingerprints import new_run_id
from nli_spark.storage.location import Location
from nli_spark.storage.stages import KEPT_LOGS, StageCache, remove_old_logs, remove_unused_stages


def age(folder, days):
    then = time.time() - days * 24 * 3600
    for path in [folder, *folder.rglob("*")]:
        os.utime(path, (then, then))


def stage(work, key):
    cache = StageCache(Location.parse(work))
    return cache.stage("Counting", key, lambda folder: (folder / "counts").write_text(key)).folder


def test_only_stages_that_have_not_been_needed_are_removed(tmp_path):
    unused, reused = stage(tmp_path, "unused"), stage(tmp_path, "reused")
    own_file = tmp_path / "notes-0123456789abcdef/chapter/one.txt"
    own_file.parent.mkdir(parents=True)
    own_file.write_text("the user's own")
    age(tmp_path, 31)
    assert stage(tmp_path, "reused") == reused
    new = stage(tmp_path, "new")
    remove_unused_stages(Location.parse(tmp_path), 30)
    assert [path.exists() for path in (unused.parent, reused, new, own_file)] == [False, True, True, True]


def test_a_killed_attempt_goes_though_its_stage_is_in_use(tmp_path):
    finished = stage(tmp_path, "key")
    killed, running = (finished.parent / new_run_id() for _ in range(2))
    (killed / ".started").write_text("")
    age(tmp_path, 31)
    (running / ".started").write_text("")
    assert stage(tmp_path, "key") == finished
    remove_unused_stages(Location.parse(tmp_path), 30)
    assert [path.exists() for path in (finished, killed, running)] == [True, False, True]


def test_logs_are_bounded_in_number_and_age(tmp_path):
    logs = [tmp_path / f"nli-spark-build_lm-{new_run_id()}.log" for _ in range(KEPT_LOGS + 20)]
    for days, log in enumerate([*logs, tmp_path / "cron.log"]):
        log.touch()
        age(log, days)
    remove_old_logs(Location.parse(tmp_path), 1000)
    assert set(tmp_path.iterdir()) == {*logs[:KEPT_LOGS], tmp_path / "cron.log"}
    remove_old_logs(Location.parse(tmp_path), 1.5)
    assert set(tmp_path.iterdir()) == {*logs[:2], tmp_path / "cron.log"}


def test_a_job_empties_its_work_folder_when_asked(tmp_path):
    old = stage(tmp_path / "nli-spark-work", "an earlier job's")
    with pytest.raises(SystemExit, match="0"):
        cli.main(
            ["inspect", "--essays", "sample:essays.csv", "--out", f"{tmp_path}/out", "--set", "work_days=0"]
        )
    assert not old.exists()
    assert [path.name for path in (tmp_path / "nli-spark-work").rglob("*.parquet")] == []
