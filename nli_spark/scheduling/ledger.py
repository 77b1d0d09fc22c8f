"""The output folder of `predict`: numbered runs, each of which adds or replaces some files of the tables.

Run n is prepared in a folder under `_runs/n/`, on the results of run n - 1. Overlapping attempts at it elect
one winner, whose manifest is copied to `_runs/n/`. That commits the run. Only then are its files moved into
the tables, by the winner or by whichever run comes next. So the tables hold committed rows alone, and can be
read with no knowledge of all this.
"""

import errno
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import pyarrow as pa
from pydantic import BaseModel, Field, ValidationError

from nli_spark.errors import OutputError, TemporaryError
from nli_spark.progress import log
from nli_spark.scheduling.tables import (
    RESULT_SCHEMAS,
    TABLES,
    file_name,
    first_run,
    read_table,
    require_size,
    table_files,
    write_table,
)
from nli_spark.storage.election import elect, winner_of
from nli_spark.storage.fingerprints import fingerprint, new_run_id
from nli_spark.storage.location import Entry, Location
from nli_spark.storage.outputs import MANIFEST_NAME, claim, open_output

KIND = "predictions"
FORMAT_VERSION = 3
SUMMARY_NAME = "summary.json"
RUNS = "_runs"
MOST_ATTEMPTS = 10
_FULL_FILE_BYTES = 4_000_000
_RUN_MANIFEST = "manifest.json"
_ATTEMPT = "attempt-"
_STAGED = "staged"


class Run(BaseModel):
    """A run's manifest."""

    number: int
    attempt: str = Field(pattern=rf"^{_ATTEMPT}[\w-]+$")
    tables: str = ""  # the fingerprint of the tables' files once this run is in them
    setup: str = ""  # the fingerprint of the model and the settings that the input was read with
    counts: dict[str, int] = {}  # the outcomes that a next run would count, if nothing changed
    generation: str = ""  # changes whenever an earlier prediction is erased, or stops being current
    erased: list[str] = []  # digests of all that `forget` has erased
    pooling: dict[str, dict[str, Any]] = {}  # for each model, how to pool a writer's texts


@dataclass
class Attempt:
    """A run in the making. Whoever prepares it stages its files, and fills in its manifest."""

    run: Run
    folder: Location  # kept until the next run has been committed
    previous_folder: Location | None
    listed: dict[str, list[Entry]]  # each table's files when the attempt began
    is_intact: bool  # whether the tables are of this format, and as the previous run left them

    @property
    def staged(self) -> Location:
        """A folder for each table's new files, and for scratch. It goes once the run is in the tables."""
        return self.folder / _STAGED

    @property
    def texts(self) -> Location:
        """The texts that were read, as Parquet parts."""
        return self.staged / "texts"

    def files(self, table: str) -> list[Entry]:
        """The table as it would be if the attempt were committed now."""
        entries = [*self.listed[table], *table_files(self.staged / table)]
        return list({entry.location.name: entry for entry in entries}.values())

    def add(self, table: str, groups: Iterable[pa.Table]) -> None:
        """Stage more rows of `predictions` or `rejected`.

        On a local disk they go into the last file until it is full, which keeps the files few. On a store
        each run has a file of its own, since a stalled run's upload could replace a later version.
        """
        name, schema, files = file_name(self.run.number), RESULT_SCHEMAS[table], self.files(table)
        if self.folder.is_local and files and files[-1].size < _FULL_FILE_BYTES:
            name = files[-1].location.name
            # The earlier rows keep their own row groups: Spark may read only the length that it has listed.
            groups = chain([read_table(files[-1].location, schema)], groups)
        write_table(self.staged / table / name, schema, groups)

    def start_generation(self) -> None:
        """Record that earlier predictions may have been erased, or may no longer be current."""
        self.run.generation = self.run.attempt


class Ledger:
    def __init__(self, out: Location) -> None:
        """Open the folder, or claim it if it has none of our names."""
        self.out = out
        # Whether an upload of ours ended after a later run's commit, and so may have undone that run's.
        self.uploaded_late = False
        if not (out / MANIFEST_NAME).exists():
            _refuse_existing([out / name for name in (*TABLES, SUMMARY_NAME, RUNS)])
        elif open_output(out, KIND, FORMAT_VERSION).manifest.format_version == FORMAT_VERSION:
            return
        claim(out, KIND, FORMAT_VERSION)

    def add_run(self, prepare: Callable[[Attempt], bool]) -> int | None:
        """Commit what `prepare` stages, and give the run's number, or None if it says that nothing is new.

        `prepare` is called again whenever another run was first.
        """
        for _ in range(MOST_ATTEMPTS):
            attempt = self.new_attempt()
            try:
                has_news = prepare(attempt)
            except BaseException as error:
                _tidy_away(attempt.folder)
                # A run that overtakes this one removes files that it was using. That is no failure.
                if not (isinstance(error, Exception) and self._is_committed(attempt.run.number)):
                    raise
            else:
                if not has_news:
                    _tidy_away(attempt.folder)
                    return None
                if self.commit(attempt):
                    return attempt.run.number
            log.info("Another run was first. Looking again for what is new.")
        raise TemporaryError(
            f"Other runs on {self.out} overtook this one {MOST_ATTEMPTS} times. "
            "Schedule them further apart, or give each its own --out."
        )

    def new_attempt(self) -> Attempt:
        previous = self.settle()
        own = {"number": previous.number + 1 if previous else 1, "attempt": f"{_ATTEMPT}{new_run_id()}"}
        run = previous.model_copy(update=own, deep=True) if previous else Run.model_validate(own)
        listed = {table: table_files(self.out / table) for table in TABLES}
        newest = max((first_run(entry.location) for files in listed.values() for entry in files), default=0)
        if newest >= run.number and not self._is_committed(run.number):
            raise self._incomplete()
        is_intact = run.tables == _fingerprint_of(listed) and not self.uploaded_late
        previous_folder = self.folder_of(previous) if previous else None
        return Attempt(run, self.folder_of(run), previous_folder, listed, is_intact)

    def commit(self, attempt: Attempt) -> bool:
        """Put the attempt up for election, publish the winner, and say whether that was this attempt."""
        run = attempt.run
        try:
            run.tables = _fingerprint_of({table: attempt.files(table) for table in TABLES})
            manifest = run.model_dump_json(indent=2).encode()
            (attempt.folder / _RUN_MANIFEST).write_bytes(manifest)
            require_size(attempt.folder / _RUN_MANIFEST, len(manifest))
            self._elect_and_commit(run)
        except OSError:
            # As in `add_run`, the winner may have removed this attempt's files.
            if not self._is_committed(run.number):
                raise
        committed = self._read(run.number)
        self.settle()
        return committed is not None and committed.attempt == run.attempt

    def settle(self) -> Run | None:
        """The latest run, with its files in the tables even if it was killed before it could move them."""
        run = self._latest()
        if run:
            self._publish(run)
        return run

    def folder_of(self, run: Run) -> Location:
        return self._folder(run.number) / run.attempt

    def leftovers(self, run: Run) -> list[Location]:
        """What earlier and beaten attempts have left, and no run needs once this one is committed."""
        old = [self._folder(number) for number in self._numbers() if number < run.number - 1]
        recent = [*self._folder(run.number - 1).children(), *self._folder(run.number).children()]
        attempts = (entry.location for entry in recent if entry.location.name.startswith(_ATTEMPT))
        old.append(self.out / RUNS / "merged")  # Format 2 kept copies of the tables' files there.
        return [*old, *(folder for folder in attempts if folder != self.folder_of(run))]

    def _elect_and_commit(self, run: Run) -> None:
        folder = self._folder(run.number)
        # The winner may have been killed after its vote. Its attempt is whole, so anyone can commit it.
        winner = elect(folder, run.attempt)
        # Later runs remove this folder. An election that is held in it afterwards must count for nothing.
        if not self._is_committed(run.number):
            (folder / _RUN_MANIFEST).write_bytes((folder / winner / _RUN_MANIFEST).read_bytes())

    def _publish(self, run: Run) -> None:
        staged = self.folder_of(run) / _STAGED
        for table in TABLES:
            for entry in (staged / table).children():
                if entry.location.name.endswith(".parquet"):
                    # Format 1 staged a run's file under the name that Spark gave it.
                    name = entry.location.name if first_run(entry.location) else file_name(run.number)
                    _move(entry, self.out / table / name)
                    self.uploaded_late |= not self.out.is_local and self._is_committed(run.number + 1)
        for folder in staged, *self.leftovers(run):
            _tidy_away(folder)

    def _folder(self, number: int) -> Location:
        return self.out / RUNS / f"{number:06d}"

    def _numbers(self) -> list[int]:
        names = (entry.location.name for entry in (self.out / RUNS).children())
        return [int(name) for name in names if name.isdecimal()]

    def _is_committed(self, number: int) -> bool:
        """A later folder shows it too, since nothing is begun there before."""
        return (self._folder(number) / _RUN_MANIFEST).exists() or max(self._numbers(), default=0) > number

    def _latest(self) -> Run | None:
        """The highest folder's run, or the one before it if that folder has only attempts so far."""
        for _ in range(MOST_ATTEMPTS):  # While we look, later runs may remove both folders.
            highest = max(self._numbers(), default=0)
            run = self._read(highest) or self._read(highest - 1)
            if run or highest <= 1:
                return run
        raise self._incomplete()

    def _read(self, number: int) -> Run | None:
        folder = self._folder(number)
        try:
            return Run.model_validate_json((folder / _RUN_MANIFEST).read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            # It is a copy of the winner's, and its upload may have been cut short.
            with suppress(ValidationError, FileNotFoundError):
                return Run.model_validate_json((folder / f"{winner_of(folder)}" / _RUN_MANIFEST).read_bytes())
        raise OutputError(f"{folder / _RUN_MANIFEST} is damaged. Restore it, or give another --out.")

    def _incomplete(self) -> OutputError:
        return OutputError(
            f"{self.out} is incomplete: the latest run's folder in {RUNS} is missing. "
            "Restore it, or give another --out."
        )


def _refuse_existing(places: list[Location]) -> None:
    for place in places:
        if place.exists():
            raise OutputError(
                f"{place} exists, and nli-spark did not write it. Move it away, or give another --out."
            )


def _fingerprint_of(files: dict[str, list[Entry]]) -> str:
    sizes = {f"{table}/{entry.location.name}": entry.size for table in files for entry in files[table]}
    return fingerprint(FORMAT_VERSION, sizes)


def _move(source: Entry, target: Location) -> None:
    """Several runs may try this at once. When it returns, the source is gone and the target was whole."""
    try:
        if not (target.is_local and _rename(source.location, target)):
            # By way of this machine, so that another run's removal of the source cannot cut the upload short.
            with source.location.reading() as path:
                require_size(Location(str(path)), source.size)
                Location(str(path)).copy_to(target)
            require_size(target, source.size)
            source.location.delete()
    except OSError:
        if source.location.exists():  # Otherwise another run has finished the move.
            raise


def _rename(source: Location, target: Location) -> bool:
    """A rename happens only once, so a stalled run cannot put its file over a later version."""
    try:
        source.rename_to(target)
    except OSError as error:
        if error.errno == errno.EXDEV:  # The table's folder is on another disk.
            return False
        raise
    return True


def _tidy_away(folder: Location) -> None:
    # Another run may be removing it too, or still writing to it.
    with suppress(OSError):
        folder.delete()
