"""The output folder of `predict`: numbered runs, each of which replaces or adds some files of the tables.

Run n is prepared in `_runs/n/`, on the results of run n - 1. Overlapping attempts at it elect one winner,
whose manifest commits the run. Only then are its files moved into the tables, by the winner or by whichever
run comes next. So the tables hold committed rows alone, and can be read with no knowledge of all this.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from pydantic import BaseModel, Field, ValidationError

from nli_spark.errors import OutputError, TemporaryError
from nli_spark.progress import log
from nli_spark.scheduling.moving import move, unfinished_copies
from nli_spark.scheduling.parquet import RowWriter, read_batches, require_size, writing_rows
from nli_spark.scheduling.schema import SCHEMAS, TABLES
from nli_spark.scheduling.tables import TABLE_FILE, Tables, file_name, first_run
from nli_spark.storage.election import elect, winner_of
from nli_spark.storage.fingerprints import fingerprint, new_run_id
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import MANIFEST_NAME, claim, open_output

KIND = "predictions"
FORMAT_VERSION = 2
SUMMARY_NAME = "summary.json"
RUNS = "_runs"
_RUN_MANIFEST = "manifest.json"
_ATTEMPT = "attempt-"
_MOST_ATTEMPTS = 10


class Run(BaseModel):
    """A run's manifest."""

    number: int
    attempt: str = Field(pattern=rf"^{_ATTEMPT}[\w-]+$")
    setup: str  # the fingerprint of the model and of the settings that the results depend on
    tables: str  # the fingerprint of the tables' files once this run is in them
    counts: dict[str, int]
    # Changes whenever the tables do in any way but by new rows.
    generation: str = ""


@dataclass
class Attempt:
    """A run in the making. Whoever prepares it stages its files, and sets the last three fields."""

    folder: Location  # kept until the next run has been committed
    previous: Run | None
    tables: Tables  # as the previous run left them
    unfinished: set[Location]  # see `unfinished_copies`
    generation: str
    setup: str = ""
    counts: dict[str, int] = field(default_factory=dict)

    @property
    def number(self) -> int:
        return self.previous.number + 1 if self.previous else 1

    @property
    def scratch(self) -> Location:
        """Removed as soon as the run is in the tables."""
        return _scratch(self.folder)

    @contextmanager
    def adding_to(self, table: str) -> Iterator[RowWriter]:
        """Stage the table's last file with more rows, or else a new file."""
        last = self.tables.open_file(table)
        if last in self.unfinished:
            last = None
        with self.replacing(table, last.name if last else file_name(self.number)) as writer:
            for batch in read_batches(last) if last else ():
                writer.write(batch)
            # Spark reads the row groups within the length that it has listed, which may be the earlier one.
            writer.end_group()
            yield writer

    @contextmanager
    def replacing(self, table: str, name: str) -> Iterator[RowWriter]:
        with writing_rows(self.scratch / table / name, SCHEMAS[table]) as writer:
            yield writer


class Ledger:
    def __init__(self, out: Location) -> None:
        """Open the folder, or claim it if it has none of our names."""
        self.out = out
        taken = [name for name in (*TABLES, SUMMARY_NAME, RUNS) if (out / name).exists()]
        if (out / MANIFEST_NAME).exists():
            if open_output(out, KIND, FORMAT_VERSION).manifest.format_version == FORMAT_VERSION:
                return
        elif taken:
            raise OutputError(
                f"{out / taken[0]} exists, and nli-spark did not write it. "
                "Move it away, or give another --out."
            )
        # A folder of format 1 is one of format 2 as it is. The new number keeps earlier releases out.
        claim(out, KIND, FORMAT_VERSION)

    def add_run(self, prepare: Callable[[Attempt], bool]) -> int | None:
        """Commit what `prepare` stages, and give the run's number, unless it says that there is nothing.

        It is called again whenever another run was first.
        """
        for _ in range(_MOST_ATTEMPTS):
            attempt = self.new_attempt()
            try:
                changed = prepare(attempt)
            except BaseException as error:
                _tidy_away(attempt.folder)
                # The run that overtook this one has tidied its files away.
                if not (isinstance(error, Exception) and self._is_taken(attempt.number)):
                    raise
            else:
                if not changed:
                    return None
                if self.commit(attempt):
                    return attempt.number
            log.info("Another run was first. Looking again for what is new.")
        raise TemporaryError(
            f"Other runs on {self.out} overtook this one {_MOST_ATTEMPTS} times. "
            "Schedule them further apart, or give each its own --out."
        )

    def settle(self) -> Run | None:
        """The latest run, with its files in the tables even if it was killed before it could move them."""
        run = self._latest()
        if run:
            self._publish(run)
        return run

    def folder_of(self, run: Run) -> Location:
        return self._folder(run.number) / run.attempt

    def new_attempt(self) -> Attempt:
        previous = self.settle()
        number, name = previous.number + 1 if previous else 1, f"{_ATTEMPT}{new_run_id()}"
        tables = Tables.listed(self.out)
        begun = max((first_run(file) for files in tables.files.values() for file in files), default=0)
        if begun >= number and not self._is_taken(number):
            raise self._incomplete()
        generation = previous.generation if previous and previous.tables == tables.fingerprint else name
        unfinished = unfinished_copies(self.out / RUNS)
        return Attempt(self._folder(number) / name, previous, tables, unfinished, generation)

    def commit(self, attempt: Attempt) -> bool:
        """Make the attempt the next run, and say whether it was first."""
        folder = self._folder(attempt.number)
        try:
            self._describe(attempt)
            # The winner may be a run that was killed after its vote. Its attempt is whole, so commit it.
            winner = elect(folder, attempt.folder.name)
            # An election in a folder that has been pruned knows nothing of the real one.
            if not self._is_taken(attempt.number):
                (folder / _RUN_MANIFEST).write_bytes((folder / winner / _RUN_MANIFEST).read_bytes())
        except OSError:
            if not self._is_taken(attempt.number):
                raise
        committed = None
        with suppress(FileNotFoundError):
            committed = self._read(attempt.number)
        won = committed is not None and committed.attempt == attempt.folder.name
        self.settle()
        return won

    def leftovers(self, run: Run) -> list[Location]:
        """What earlier and beaten attempts have left, and no run needs once this one is committed."""
        old = [self._folder(number) for number in self._numbers() if number < run.number - 1]
        recent = [*self._folder(run.number - 1).children(), *self._folder(run.number).children()]
        attempts = (entry.location for entry in recent if entry.location.name.startswith(_ATTEMPT))
        return [*old, *(folder for folder in attempts if folder != self.folder_of(run))]

    def _folder(self, number: int) -> Location:
        return self.out / RUNS / f"{number:06d}"

    def _numbers(self) -> list[int]:
        names = (entry.location.name for entry in (self.out / RUNS).children())
        return sorted(int(name) for name in names if name.isdecimal())

    def _is_taken(self, number: int) -> bool:
        """Whether this run is committed. Nothing is begun in a later folder before it is."""
        return (self._folder(number) / _RUN_MANIFEST).exists() or max(self._numbers(), default=0) > number

    def _latest(self) -> Run | None:
        """The highest folder's run, or the one before it, on which that folder's attempts are built."""
        # While we look, later runs may prune both.
        for _ in range(_MOST_ATTEMPTS):
            highest = max(self._numbers(), default=0)
            for number in highest, highest - 1:
                with suppress(FileNotFoundError):
                    return self._read(number) if number > 0 else None
        raise self._incomplete()

    def _read(self, number: int) -> Run:
        folder = self._folder(number)
        file = folder / _RUN_MANIFEST
        with suppress(ValidationError):
            return Run.model_validate_json(file.read_bytes())
        # It is a copy of the winner's, and its upload may have been cut short.
        with suppress(ValidationError, FileNotFoundError):
            return Run.model_validate_json((folder / f"{winner_of(folder)}" / _RUN_MANIFEST).read_bytes())
        raise OutputError(f"{file} is damaged. Restore it, or give another --out.")

    def _describe(self, attempt: Attempt) -> None:
        staged = {
            f"{table}/{entry.location.name}": entry.size
            for table in TABLES
            for entry in (attempt.scratch / table).children()
        }
        run = Run(
            number=attempt.number,
            attempt=attempt.folder.name,
            setup=attempt.setup,
            tables=fingerprint(attempt.tables.sizes | staged),
            counts=attempt.counts,
            generation=attempt.generation,
        )
        content = run.model_dump_json(indent=2).encode()
        (attempt.folder / _RUN_MANIFEST).write_bytes(content)
        require_size(attempt.folder / _RUN_MANIFEST, len(content))

    def _publish(self, run: Run) -> None:
        scratch = _scratch(self.folder_of(run))
        for table in TABLES:
            for entry in (scratch / table).children():
                name = entry.location.name
                if name.endswith(".parquet"):
                    # Format 1 staged a run's file under the name that Spark gave it.
                    name = name if TABLE_FILE.fullmatch(name) else file_name(run.number)
                    move(entry, self.out / table / name, self.out / RUNS)
        for folder in scratch, *self.leftovers(run):
            _tidy_away(folder)

    def _incomplete(self) -> OutputError:
        return OutputError(
            f"{self.out} is incomplete: the latest run's folder in {RUNS} is missing. "
            "Restore it, or give another --out."
        )


def _scratch(attempt: Location) -> Location:
    return attempt / "staged"


def _tidy_away(folder: Location) -> None:
    # Another run may be removing it too, or still writing to it.
    with suppress(OSError):
        folder.delete()
