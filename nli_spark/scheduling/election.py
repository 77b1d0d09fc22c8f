"""Agreement on one of several overlapping runs, with no lock, no clock and no atomic rename.

This is single-decree Paxos with a folder as its one acceptor. It needs only that a file appears whole, and
that a listing shows every file written before it began. A run that is killed at any point holds up no other.
"""

import random
import time

from nli_spark.runtime.storage import Location

_BALLOT, _VOTE = "ballot-", "vote-"
_LONGEST_PAUSE_SECONDS = 5.0


def elect(folder: Location, candidate: str) -> str:
    """Propose a name that no other caller has. Every caller on this folder is given the same winner."""
    retries = 0
    while not (winner := _try_ballot(folder, candidate)):
        # Two runs could outbid each other for ever in step.
        time.sleep(random.uniform(0, min(0.05 * 2**retries, _LONGEST_PAUSE_SECONDS)))
        retries += 1
    return winner


def _try_ballot(folder: Location, candidate: str) -> str | None:
    highest = max(_listed(folder, _BALLOT), default="0")
    ballot = f"{int(highest.partition('-')[0]) + 1:06d}-{candidate}"
    (folder / f"{_BALLOT}{ballot}").write_bytes(b"")
    # An earlier vote may have won already. Either this listing shows it, or its voter will see our ballot.
    latest_vote = max(_listed(folder, _VOTE), default=None)
    if latest_vote is not None and latest_vote > ballot:
        return None
    choice = (folder / f"{_VOTE}{latest_vote}").read_bytes().decode() if latest_vote else candidate
    (folder / f"{_VOTE}{ballot}").write_text(choice)
    return choice if max(_listed(folder, _BALLOT)) == ballot else None


def _listed(folder: Location, prefix: str) -> list[str]:
    names = (entry.location.name for entry in folder.children())
    return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
