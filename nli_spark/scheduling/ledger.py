"""The output folder of `predict`: numbered runs, each of which adds or replaces some files of the tables.

An attempt at run n is prepared in a folder under `_runs/n/`, on the results of run n - 1, and is committed
through `storage/election.py`. Only then are its files moved into the tables, by the winner or by whichever
run comes next. So the tables hold committed rows alone, and can be read with no knowledge of all this.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeVar

import pyarrow as pa
from pydantic import BaseModel, Field

from nli_spark.errors import OutputError, TemporaryError
from nli_spark.progress import log
from nli_spark.scheduling.tables import (
    TABLES,
    file_name,
    first_run,
    read_table,
    require_size,
    table_files,
    write_table,
)
from nli_spark.storage.election import CommitLog
from nli_spark.storage.fingerprints import fingerprint, new_run_id
from nli_spark.storage.location import MANIFEST_NAME, Entry, Location
from nli_spark.storage.outputs import claim, open_output, refuse_existing, tidy_away

Result = TypeVar("Result")
KIND = "predictions"
FORMAT_VERSION = 3
SUMMARY_NAME = "summary.json"
ALARM_NAME = "too-many-rejects.json"
RUNS = "_runs"
OWN_NAMES = (*TABLES, SUMMARY_NAME, RUNS)
MOST_ATTEMPTS = 10
_FULL_FILE_BYTES = 4_000_000
_STAGED = "staged"


class Run(BaseModel):
    """A run's manifest."""

    number: int
    attempt: str = Field(pattern=r"^attempt-[\w-]+$")
    tables: str = ""  # the fingerprint of the tables' files once this run is in them
    setup: str = ""  # the fingerprint of the model and the settings that the input was read with
    counts: dict[str, int] = {}  # the outcomes that a next run would count, if nothing changed
    generation: str = ""  # the latest attempt in which a prediction was erased, or stopped being current
    erased: list[str] = []  # digests of all that `forget` has erased
    pooling: dict[str, dict[str, Any]] = {}  # for each model, how to pool a writer's texts


@dataclass
class Attempt:
    """A run in the making. Whoever prepares it stages its files, and fills in its manifest."""

    run: Run
    folder: Location  # kept until the next run has been committed
    previous_folder: Location
    listed: dict[str, list[Entry]]  # each table's files when the attempt began
    is_intact: bool  # whether the tables are of this format, and as the previous run left them
    is_needed: bool = True  # False where nothing is new, so that there is nothing to commit

    @property
    def staged(self) -> Location:
        """A folder for each table's new files, and for scratch. It goes once the run is in the tables."""
        return self.folder / _STAGED

    def files(self, table: str) -> list[Entry]:
        """The table as it would be if the attempt were committed now."""
        entries = [*self.listed[table], *table_files(self.staged / table)]
        return list({entry.location.name: entry for entry in entries}.values())

    def add(self, table: str, groups: Iterable[pa.Table]) -> None:
        """Stage more rows of `predictions` or `rejected`.

        On a local disk they go into the last file until it is full, which keeps the files few. On a store
        each run has a file of its own, since a stalled run's upload could replace a later version.
        """
        name, files = file_name(self.run.number), self.files(table)
        if self.folder.is_local and files and files[-1].size < _FULL_FILE_BYTES:
            name = files[-1].location.name
            # The earlier rows keep their own row groups: Spark may read only the length that it has listed.
            groups = chain([read_table(files[-1].location, TABLES[table])], groups)
        write_table(self.staged / table / name, TABLES[table], groups)


class Ledger:
    def __init__(self, out: Location) -> None:
        """Open the folder, or claim it if it has none of our names."""
        self.out = out
        self._commits = CommitLog(out / RUNS, Run, "/manifest.json")
        # Whether an upload of ours ended after a later run's commit, and so may have undone that run's.
        self.uploaded_late = False
        if not (out / MANIFEST_NAME).exists():
            refuse_existing(out / name for name in OWN_NAMES)
        elif open_output(out, KIND, FORMAT_VERSION).manifest.format_version == FORMAT_VERSION:
            return
        claim(out, KIND, FORMAT_VERSION)

    def add_run(self, prepare: Callable[[Attempt], Result]) -> Result:
        """Commit what `prepare` stages, and give its result. It is called again if another run was first."""
        for _ in range(MOST_ATTEMPTS):
            attempt = self.new_attempt()
            try:
                result = prepare(attempt)
            except BaseException as error:
                tidy_away(attempt.folder)
                # A run that overtakes this one removes files that it was using. That is no failure.
                if not (isinstance(error, Exception) and self._commits.is_taken(attempt.run.number)):
                    raise
            else:
                if not attempt.is_needed:
                    tidy_away(attempt.folder)
                    return result
                if self.commit(attempt):
                    return result
            log.info("Another run was first. Looking again for what is new.")
        raise TemporaryError(
            f"Other runs on {self.out} overtook this one {MOST_ATTEMPTS} times. "
            "Schedule them further apart, or give each its own --out."
        )

    def new_attempt(self) -> Attempt:
        previous = self.settle()
        own = {"number": previous.number + 1, "attempt": f"attempt-{new_run_id()}"}
        run = previous.model_copy(update=own, deep=True)
        listed = {table: table_files(self.out / table) for table in TABLES}
        # A table's file shows that its run was committed, and a run's folder that the one before it was.
        newest = max([self._commits.highest() - 1, *map(first_run, chain(*listed.values()))])
        if newest >= run.number and not self._commits.is_taken(run.number):
            raise OutputError(
                f"{self.out} is incomplete: the latest run's folder in {RUNS} is missing. "
                "Restore it, or give another --out."
            )
        is_intact = run.tables == _fingerprint_of(listed) and not self.uploaded_late
        return Attempt(run, self.folder_of(run), self.folder_of(previous), listed, is_intact)

    def commit(self, attempt: Attempt) -> bool:
        """Put the attempt up for election, publish the winner, and say whether that was this attempt."""
        run = attempt.run
        run.tables = _fingerprint_of({table: attempt.files(table) for table in TABLES})
        has_won = self._commits.commit(run.number, run.attempt, run)
        if has_won:  # An attempt that follows a late upload is not intact, so it has checked the tables.
            self.uploaded_late = False
        self.settle()
        return has_won

    def latest(self) -> Run:
        return self._commits.latest()[1] or Run(number=0, attempt="attempt-none")

    def settle(self) -> Run:
        """The latest run, with its files in the tables even if it was killed before it could move them."""
        run = self.latest()
        staged = self.folder_of(run) / _STAGED
        for table in TABLES:
            for entry in (staged / table).children():
                if entry.location.name.endswith(".parquet"):
                    # Format 1 staged a run's file under the name that Spark gave it.
                    name = entry.location.name if first_run(entry) else file_name(run.number)
                    _move(entry, self.out / table / name)
                    self.uploaded_late |= not self.out.is_local and self._commits.is_taken(run.number + 1)
        for folder in staged, *self.leftovers(run):
            tidy_away(folder)
        return run

    def folder_of(self, run: Run) -> Location:
        return self._commits.folder(run.number) / run.attempt

    def leftovers(self, run: Run) -> list[Location]:
        """What no run needs once this one is committed. Format 2 kept copies of the tables in `merged`."""
        return [*self._commits.leftovers(run.number, run.attempt), self.out / RUNS / "merged"]


def _fingerprint_of(files: dict[str, list[Entry]]) -> str:
    sizes = {f"{table}/{entry.location.name}": entry.size for table in files for entry in files[table]}
    return fingerprint(FORMAT_VERSION, sizes)


def _move(source: Entry, target: Location) -> None:
    """Several runs may try this at once. When it returns, the source is gone and the target was whole."""
    if target.is_local:
        with suppress(OSError):  # The table's folder may be on another disk.
            # A rename happens only once, so a stalled run cannot put its file over a later version.
            source.location.rename_to(target)
            return
    try:
        # By way of this machine, so that another run's removal of the source cannot cut the upload short.
        with source.location.reading() as path:
            copy = Location(str(path))
            require_size(copy, source.size)
            copy.copy_to(target)
        require_size(target, source.size)
        source.location.delete()
    except OSError:
        if source.location.exists():  # Otherwise another run has finished the move.
            raise
