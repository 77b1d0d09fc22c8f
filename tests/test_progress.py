import logging
import re
import threading
import time
from types import SimpleNamespace

import pytest

from nli_spark import progress as module
from nli_spark.progress import describe_share, progress


@pytest.fixture
def quick(monkeypatch, caplog):
    monkeypatch.setattr(module, "_SECONDS_BETWEEN_LINES", 0.05)
    monkeypatch.setattr(module, "_LOOKS_BETWEEN_LINES", 1)
    caplog.set_level(logging.INFO)


@pytest.mark.parametrize(
    ("share", "seconds", "words"),
    [
        (None, 10, ""),
        (0, 10, ", 0% done"),
        (0.25, 10, ", 25% done, about 30 s left"),
        (0.1, 45, ", 10% done, about 6 min 45 s left"),
        (0.01, 60, ", 1% done, about 1 h 39 min left"),
        (1, 10, ", 99% done, about 1 s left"),
    ],
)
def test_the_time_left_follows_from_the_pace(share, seconds, words):
    assert describe_share(share, seconds) == words


def wait_for(pattern, caplog):
    deadline = time.monotonic() + 60
    while not re.search(pattern, caplog.text) and time.monotonic() < deadline:
        time.sleep(0.01)
    return re.search(pattern, caplog.text)


def test_only_the_innermost_step_reports(quick, caplog):
    with progress("Outer", lambda: 0.1), progress("Inner", lambda: 0.5):
        caplog.clear()
        assert wait_for(r"(?s)(Inner: \d+ s, 50% done, about \d+ s left.*){3}", caplog)
        assert "Outer: " not in caplog.text


def test_a_spark_job_gives_the_share_of_its_tasks(quick, caplog, spark, tmp_path):
    def task(number):
        while number == 3 and not (tmp_path / "go").exists():
            time.sleep(0.01)

    def let_go_at_three_quarters(record):
        if re.search(r"75% done, about .* left", record.getMessage()):
            (tmp_path / "go").touch()
        return True

    give_up = threading.Timer(60, (tmp_path / "go").touch)
    give_up.start()
    with caplog.filtering(SimpleNamespace(filter=let_go_at_three_quarters)), progress("Step"):
        spark.sparkContext.parallelize(range(4), 4).foreach(task)
    give_up.cancel()
    assert "75% done, about" in caplog.text


def test_a_step_that_takes_no_time_is_not_shown(caplog):
    caplog.set_level(logging.INFO)
    with progress("Blinking"):
        pass
    assert caplog.messages == []
