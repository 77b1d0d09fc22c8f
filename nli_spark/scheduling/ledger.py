"""The output folder of `predict`: numbered runs, each of which adds at most one file to each table.

Run n is prepared in `_runs/n/`, on the results of run n - 1. Overlapping attempts at it elect one winner,
whose manifest commits the run. Only then are its files copied into the tables, by the winner or by whichever
run comes next. So the tables hold committed rows alone, and can be read with no knowledge of all this.
"""

import re
from contextlib import suppress
from dataclasses import dataclass

from pydantic import BaseModel, Field, ValidationError

from nli_spark.runtime.errors import OutputError
from nli_spark.runtime.fingerprints import fingerprint, new_run_id
from nli_spark.runtime.outputs import MANIFEST_NAME, claim, open_output
from nli_spark.runtime.storage import Location
from nli_spark.scheduling.election import elect

KIND = "predictions"
FORMAT_VERSION = 1
PREDICTIONS, REJECTED = TABLES = ("predictions", "rejected")
SUMMARY_NAME = "summary.json"
_RUNS = "_runs"
_RUN_MANIFEST = "manifest.json"
_ATTEMPT = "attempt-"
_STAGED = "staged"
TABLE_FILE_GLOB = "run-*.parquet"
_TABLE_FILE = re.compile(r"run-\d+\.parquet")


class Run(BaseModel):
    """A run's manifest."""

    number: int
    attempt: str = Field(pattern=rf"^{_ATTEMPT}[\w-]+$")
    setup: str  # the fingerprint of the model and of the settings that the results depend on
    tables: str  # the fingerprint of the tables' files once this run is in them
    counts: dict[str, int]


@dataclass(frozen=True)
class Attempt:
    number: int
    folder: Location  # kept until the next run has been committed

    @property
    def scratch(self) -> Location:
        """Removed as soon as the run is in the tables."""
        return self.folder / _STAGED

    def staged(self, table: str) -> Location:
        """The folder for the one Parquet file that the attempt adds to a table."""
        return self.scratch / table

    def staged_file(self, table: str) -> Location | None:
        files = (entry.location for entry in self.staged(table).children())
        return next((file for file in files if file.name.endswith(".parquet")), None)

    def discard(self) -> None:
        _tidy_away(self.folder)


class Ledger:
    def __init__(self, out: Location) -> None:
        """Open the folder, or claim it if it has none of our names."""
        self.out = out
        taken = [name for name in (*TABLES, SUMMARY_NAME, _RUNS) if (out / name).exists()]
        if (out / MANIFEST_NAME).exists():
            open_output(out, KIND, FORMAT_VERSION)
            return
        if taken:
            raise OutputError(
                f"{out / taken[0]} exists, and nli-spark did not write it. "
                "Move it away, or give another --out."
            )
        claim(out, KIND, FORMAT_VERSION)

    def settle(self) -> Run | None:
        """The latest run, with its files in the tables even if it was killed before it could copy them."""
        published = max(map(run_of_file, self.table_files()), default=0)
        run = self._latest()
        if published > (run.number if run else 0):
            raise OutputError(
                f"{self.out} is incomplete: the latest run's folder in {_RUNS} is missing. "
                "Restore it, or give another --out."
            )
        if run:
            self._publish(run)
        return run

    def table_files(self) -> dict[str, int]:
        """The size of each file in the tables, by its name in the output folder."""
        return {
            f"{table}/{entry.location.name}": entry.size
            for table in TABLES
            for entry in (self.out / table).children()
            if _TABLE_FILE.fullmatch(entry.location.name)
        }

    def attempt_of(self, run: Run) -> Attempt:
        return Attempt(run.number, self._folder(run.number) / run.attempt)

    def new_attempt(self, latest: Run | None) -> Attempt:
        number = latest.number + 1 if latest else 1
        return Attempt(number, self._folder(number) / f"{_ATTEMPT}{new_run_id()}")

    def is_committed(self, number: int) -> bool:
        return (self._folder(number) / _RUN_MANIFEST).exists()

    def commit(
        self, attempt: Attempt, setup: str, table_files: dict[str, int], counts: dict[str, int]
    ) -> bool:
        """Make the attempt the next run, and say whether it was first. `table_files` is what it built on."""
        added = {
            _table_file(table, attempt.number): entry.size
            for table in TABLES
            if (file := attempt.staged_file(table)) and (entry := file.stat())
        }
        tables = fingerprint(table_files | added)
        run = Run(
            number=attempt.number, attempt=attempt.folder.name, setup=setup, tables=tables, counts=counts
        )
        (attempt.folder / _RUN_MANIFEST).write_json(run.model_dump())
        folder = self._folder(attempt.number)
        # The winner may be a run that was killed after its vote. Its attempt is whole, so commit it.
        winner = elect(folder, attempt.folder.name)
        _copy_once(folder / winner / _RUN_MANIFEST, folder / _RUN_MANIFEST)
        self._publish(self._read(attempt.number))
        return winner == attempt.folder.name

    def _folder(self, number: int) -> Location:
        return self.out / _RUNS / f"{number:06d}"

    def _latest(self) -> Run | None:
        names = (entry.location.name for entry in (self.out / _RUNS).children())
        numbers = sorted((int(name) for name in names if name.isdecimal()), reverse=True)
        return next((self._read(number) for number in numbers if self.is_committed(number)), None)

    def _read(self, number: int) -> Run:
        file = self._folder(number) / _RUN_MANIFEST
        try:
            return Run.model_validate_json(file.read_bytes())
        except ValidationError as error:
            raise OutputError(f"{file} is damaged. Restore it, or give another --out.") from error

    def _publish(self, run: Run) -> None:
        attempt = self.attempt_of(run)
        for table in TABLES:
            if file := attempt.staged_file(table):
                _copy_once(file, self.out / _table_file(table, run.number))
        _tidy_away(attempt.scratch)
        for entry in [*self._folder(run.number - 1).children(), *self._folder(run.number).children()]:
            if entry.location.name.startswith(_ATTEMPT) and entry.location != attempt.folder:
                _tidy_away(entry.location)


def run_of_file(name: str) -> int:
    return int(name.removesuffix(".parquet").rpartition("-")[2])


def _table_file(table: str, number: int) -> str:
    return f"{table}/run-{number:06d}.parquet"


def _copy_once(source: Location, target: Location) -> None:
    """Overlapping runs copy the same bytes, and the first to finish may remove the source."""
    try:
        if not target.exists():
            source.copy_to(target)
    except OSError:
        if not target.exists():
            raise


def _tidy_away(folder: Location) -> None:
    # Another run may be removing it too, or still writing to it.
    with suppress(OSError):
        folder.delete()
