import random
import threading
from contextlib import suppress

import pytest

from nli_spark.storage import election
from nli_spark.storage.election import elect
from nli_spark.storage.location import Location


class KilledError(Exception):
    pass


def interleaved(folder, candidates, seed, monkeypatch):
    """Let a seeded choice say who makes the next call to storage, and who dies there."""
    chance, winners = random.Random(seed), {}
    turns = {name: threading.Semaphore(0) for name in candidates}
    paused, doomed, ended = threading.Semaphore(0), set(), set()

    def in_turn(operation):
        def call(*arguments):
            name = threading.current_thread().name
            paused.release()
            turns[name].acquire()
            if name in doomed:
                raise KilledError
            return operation(*arguments)

        return call

    def stand(name):
        try:
            with suppress(KilledError):
                winners[name] = elect(folder, name)
        finally:
            ended.add(name)
            paused.release()

    with monkeypatch.context() as patch:
        patch.setattr(election, "_LONGEST_PAUSE_SECONDS", 0)
        for operation in ("children", "write_bytes", "read_bytes"):
            patch.setattr(Location, operation, in_turn(getattr(Location, operation)))
        for name in candidates:
            threading.Thread(target=stand, args=[name], name=name, daemon=True).start()
            paused.acquire()
        while running := [name for name in candidates if name not in ended]:
            name = chance.choice(running)
            if chance.random() < 0.05:
                doomed.add(name)
            for _ in range(chance.randint(1, 6)):
                if name not in ended:
                    turns[name].release()
                    paused.acquire()
    assert winners.keys() == set(candidates) - doomed
    return winners


def test_a_lone_candidate_wins_and_stays_the_winner(tmp_path):
    folder = Location.parse(tmp_path)
    assert [elect(folder, name) for name in ("m", "z", "a")] == ["m", "m", "m"]


def test_all_agree_however_they_are_interleaved_and_killed(tmp_path, monkeypatch):
    elected = set()
    for seed in range(100):
        folder = Location.parse(tmp_path / str(seed))
        winners = interleaved(folder, ["a", "b", "c"], seed, monkeypatch)
        latecomer = elect(folder, "late")
        assert set(winners.values()) <= {latecomer}, f"seed {seed}"
        elected.add(latecomer)
    assert elected >= {"a", "b", "c"}


@pytest.mark.parametrize("content", ["", "kil", "\0\0\0"])
def test_a_vote_that_was_cut_short_elects_nobody(tmp_path, content):
    folder = Location.parse(tmp_path)
    (folder / "ballot-000001-killed").write_text("")
    (folder / "vote-000001-killed").write_text(content)
    assert [elect(folder, name) for name in ("next", "last")] == ["next", "next"]


def test_a_vote_that_was_cut_short_does_not_hide_an_earlier_winner(tmp_path):
    folder = Location.parse(tmp_path)
    assert elect(folder, "first") == "first"
    (folder / "ballot-000002-killed").write_text("")
    (folder / "vote-000002-killed").write_text("fir")
    assert elect(folder, "last") == "first"
