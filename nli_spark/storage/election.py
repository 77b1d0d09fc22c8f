"""The commit protocol: overlapping runs agree on one winner, with no lock, no clock and no atomic rename.

A run writes its files where no reader looks, and a record that describes them. The runs that want the same
commit number elect one record, and only then do its files take their places.

The election is single-decree Paxos with a folder as its one acceptor. It needs only that a listing shows
every file written before it began. A run that is killed at any point holds up no other.
"""

import errno
import json
import random
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from nli_spark.errors import OutputError, TemporaryError
from nli_spark.storage.location import Entry, Location

Record = TypeVar("Record", bound=BaseModel)
_RECORD_NAME = "manifest.json"
_BALLOT, _VOTE = "ballot-", "vote-"
_LONGEST_PAUSE_SECONDS = 5.0
_MOST_BALLOTS = 50


@dataclass(frozen=True)
class CommitLog(Generic[Record]):
    """A folder for each commit, with a subfolder for each candidate and a copy of the winner's record."""

    home: Location
    record_type: type[Record]
    record_ending: str  # what follows the folder's path in that of the winner's record

    def folder(self, number: int) -> Location:
        return self.home / f"{number:06d}"

    def highest(self) -> int:
        """The highest number that a run has begun on, or 0."""
        return max(self._numbers(), default=0)

    def latest(self) -> tuple[int, Record | None]:
        """The number and the record of the latest commit. Before the first they are 0 and None."""
        numbers = self._numbers()
        commits = ((number, self._read(number)) for number in numbers)
        found = next(((number, record) for number, record in commits if record), (0, None))
        # A run that has committed meanwhile may have removed the very records that we were looking for.
        return found if self._numbers() == numbers else self.latest()

    def is_taken(self, number: int) -> bool:
        """Whether this commit or a later one has been made."""
        return self.latest()[0] >= number

    def commit(self, number: int, candidate: str, record: Record) -> bool:
        """Put the record up for election, commit the winner's, and say whether that is this one."""
        folder = self.folder(number)
        content = json.dumps(record.model_dump(), indent=2, allow_nan=False)
        try:
            _write_whole(folder / candidate / _RECORD_NAME, content)
            # The winner may have been killed after its vote. Its files are whole, so anyone can commit it.
            winner = elect(folder, candidate)
            # Later runs remove this folder. An election that is held in it afterwards must count for nothing.
            if not self.is_taken(number):
                self._record(number).write_bytes((folder / winner / _RECORD_NAME).read_bytes())
        except OSError:
            if not self.is_taken(number):  # Otherwise the winner has removed this candidate's folder.
                raise
        return self._read(number) == self.record_type.model_validate_json(content)

    def leftovers(self, number: int, winner: str) -> list[Location]:
        """What earlier and beaten runs have left, and no run needs once this commit is made."""
        old = [entry.location for entry in self.home.children() if 0 < _number_of(entry) < number - 1]
        recent = [*self.folder(number - 1).children(), *self.folder(number).children()]
        return old + [entry.location for entry in recent if entry.is_dir and entry.location.name != winner]

    def _numbers(self) -> list[int]:
        return sorted(set(map(_number_of, self.home.children())) - {0}, reverse=True)

    def _record(self, number: int) -> Location:
        return Location(f"{self.folder(number)}{self.record_ending}")

    def _read(self, number: int) -> Record | None:
        folder = self.folder(number)
        try:
            return self.record_type.model_validate_json(self._record(number).read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            # The copy may have been cut short. The election is over, so its latest vote is for the winner.
            with suppress(ValidationError, FileNotFoundError):
                original = folder / f"{_latest_choice(folder, _names(folder))}" / _RECORD_NAME
                return self.record_type.model_validate_json(original.read_bytes())
        raise OutputError(f"{self._record(number)} is damaged. Restore it, or give another --out.")


def elect(folder: Location, candidate: str) -> str:
    """Every caller on this folder is given the same winner. No candidate's name may begin with another's."""
    for retries in range(_MOST_BALLOTS):
        if winner := _try_ballot(folder, candidate):
            return winner
        # Two runs could outbid each other for ever in step.
        time.sleep(random.uniform(0, min(0.05 * 2**retries, _LONGEST_PAUSE_SECONDS)))
    raise TemporaryError(f"The runs on {folder} did not agree in {_MOST_BALLOTS} ballots. Run the job again.")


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
    _write_whole(folder / f"{_VOTE}{ballot}", choice)
    return choice if max(_of_kind(_names(folder), _BALLOT), default=None) == ballot else None


def _write_whole(file: Location, text: str) -> None:
    file.write_text(text)
    if file.read_bytes() != text.encode():
        raise OSError(errno.EIO, f"{file} was not stored whole")


def _number_of(entry: Entry) -> int:
    """That of a commit's folder or record. Anything else has 0."""
    name = entry.location.name.removesuffix(".json")
    return int(name) if name.isdecimal() else 0


def _names(folder: Location) -> list[str]:
    return [entry.location.name for entry in folder.children()]


def _of_kind(names: list[str], prefix: str) -> list[str]:
    return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
