"""Agreement on one of several overlapping runs, with no lock, no clock and no atomic rename.

This is single-decree Paxos with a folder as its one acceptor. It needs only that a listing shows every file
written before it began. A run that is killed at any point holds up no other.
"""

import errno
import random
import time

from nli_spark.errors import TemporaryError
from nli_spark.storage.location import Location

_BALLOT, _VOTE = "ballot-", "vote-"
_LONGEST_PAUSE_SECONDS = 5.0
_MOST_BALLOTS = 50


def elect(folder: Location, candidate: str) -> str:
    """Every caller on this folder is given the same winner. No candidate's name may begin with another's."""
    for retries in range(_MOST_BALLOTS):
        if winner := _try_ballot(folder, candidate):
            return winner
        # Two runs could outbid each other for ever in step.
        time.sleep(random.uniform(0, min(0.05 * 2**retries, _LONGEST_PAUSE_SECONDS)))
    raise TemporaryError(f"The runs on {folder} did not agree in {_MOST_BALLOTS} ballots. Run the job again.")


def winner_of(folder: Location) -> str | None:
    """The winner of an election that is known to be over: every later vote is for it too."""
    return _latest_choice(folder, _names(folder))


def _latest_choice(folder: Location, names: list[str]) -> str | None:
    candidates = {ballot.partition("-")[2] for ballot in _of_kind(names, _BALLOT)}
    for vote in sorted(_of_kind(names, _VOTE), reverse=True):
        choice = (folder / f"{_VOTE}{vote}").read_bytes().decode(errors="replace")
        # A vote that was cut short has not won: its voter has read it back, or was killed.
        if choice in candidates:
            return choice
    return None


def _try_ballot(folder: Location, candidate: str) -> str | None:
    highest = max(_of_kind(_names(folder), _BALLOT), default="0")
    ballot = f"{int(highest.partition('-')[0]) + 1:06d}-{candidate}"
    (folder / f"{_BALLOT}{ballot}").write_bytes(b"")
    # An earlier vote may have won already. Either this listing shows it, or its voter will see our ballot.
    names = _names(folder)
    if max(_of_kind(names, _VOTE), default="") > ballot:
        return None
    choice = _latest_choice(folder, names) or candidate
    vote = folder / f"{_VOTE}{ballot}"
    vote.write_text(choice)
    if vote.read_bytes() != choice.encode():
        raise OSError(errno.EIO, f"{vote} was not stored whole")
    return choice if max(_of_kind(_names(folder), _BALLOT), default=None) == ballot else None


def _names(folder: Location) -> list[str]:
    return [entry.location.name for entry in folder.children()]


def _of_kind(names: list[str], prefix: str) -> list[str]:
    return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
