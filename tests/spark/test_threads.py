import threading

import pytest

from nli_spark.spark.runner import run_together


def test_both_steps_run_at_the_same_time():
    meeting = threading.Barrier(2, timeout=60)

    def step(result):
        meeting.wait()
        return result

    assert run_together(lambda: step("first"), lambda: step("second")) == ("first", "second")


def test_a_failure_does_not_wait_for_the_other_step():
    may_end, has_ended = threading.Event(), threading.Event()

    def long_step():
        may_end.wait(60)
        has_ended.set()

    with pytest.raises(ZeroDivisionError):
        run_together(long_step, lambda: 1 / 0)
    assert not has_ended.is_set()
    may_end.set()
