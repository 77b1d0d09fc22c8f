"""The work folder. A finished stage is reused while its inputs, its settings and the code stay the same."""

import re
import time
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from nli_spark.progress import log, progress
from nli_spark.settings import Settings
from nli_spark.storage.fingerprints import code_fingerprint, fingerprint, new_run_id
from nli_spark.storage.location import Entry, Location
from nli_spark.storage.outputs import tidy_away, writing_to
from nli_spark.storage.parts import read_parts

if TYPE_CHECKING:
    import pyarrow as pa

Name = TypeVar("Name", bound=Hashable)
DONE_NAME = "_done.json"
_USED_NAME = ".used"  # its time tells a cleaner when a stage was last needed
KEPT_LOGS = 100
_RUN_ID = r"\d{8}T\d{12}Z-[0-9a-f]{8}"
# The folder may hold a user's files too, so only what has our very names is touched.
_LOG = re.compile(rf"nli-spark-\w+-{_RUN_ID}\.log")
_STAGE = re.compile(r".+-[0-9a-f]{16}")
_ATTEMPT = re.compile(_RUN_ID)
_SECONDS_IN_A_DAY = 24 * 60 * 60


@dataclass(frozen=True)
class Stage:
    """A finished stage. Put its fingerprint in the key of every stage that reads it."""

    folder: Location
    fingerprint: str
    details: Any  # what the build returned
    is_first_use: bool  # by this job, which then tells the user what the details say

    def batches(self, name: str = "table") -> Iterator["pa.RecordBatch"]:
        """One of its Parquet tables, read on the driver."""
        return read_parts(self.folder / name)


@dataclass(frozen=True)
class StageCache:
    """The work folder. Each attempt at a stage has its own folder, so that runs cannot mix their files."""

    folder: Location
    seen: set[Location] = field(default_factory=set, compare=False, repr=False)  # the stages that it has used

    def stage(self, title: str, key: Any, build: Callable[[Location], Any]) -> Stage:
        """Reuse the stage of this title and key, or call `build` to fill a new folder. It may return JSON.

        The key must cover every input and setting that the result depends on.
        """
        return self.stages(title, {title: key}, lambda folders: build(folders[title]))[title]

    def stages(
        self, title: str, keys: Mapping[Name, Any], build: Callable[[Mapping[Name, Location]], Any]
    ) -> dict[Name, Stage]:
        """A stage for each key. One call of `build` fills a new folder for each that is not finished yet."""
        prefix = "-".join(title.lower().split())
        homes = {
            name: self.folder / f"{prefix}-{fingerprint(code_fingerprint(), key)}"
            for name, key in keys.items()
        }
        finished = {name: _finished_attempt(home) for name, home in homes.items()}
        new = {name: home / new_run_id() for name, home in homes.items() if finished[name] is None}
        unseen = set(homes.values()) - self.seen
        self.seen.update(unseen)
        for name in homes.keys() - new.keys():
            # A work folder that cannot be written to still serves its stages.
            with suppress(OSError):
                (homes[name] / _USED_NAME).write_bytes(b"")
        if new:
            with self._attempts(new.values()), progress(title):
                details = build(new)
            with writing_to(self.folder, "--work"):
                for folder in new.values():
                    (folder / DONE_NAME).write_json({"details": details, "files": _sizes(folder)})
        elif unseen:
            log.info("%s: reused", title)
        return {name: _stage(finished[name] or new[name], home in unseen) for name, home in homes.items()}

    @contextmanager
    def scratch(self) -> Iterator[Location]:
        """A folder that executors see too. It is named like a stage's attempt, so a kill's is cleaned up."""
        folder = self.folder / f"scratch-{fingerprint('scratch')}" / new_run_id()
        with self._attempts([folder]):
            yield folder
        folder.delete()

    @contextmanager
    def _attempts(self, folders: Collection[Location]) -> Iterator[None]:
        """Make these folders, and remove them if the block fails."""
        with writing_to(self.folder, "--work"):
            for folder in folders:
                folder.make_private_folder()
                (folder / ".started").write_bytes(b"")
        try:
            yield
        except BaseException:
            for folder in folders:
                tidy_away(folder)
            raise


def _finished_attempt(home: Location) -> Location | None:
    for attempt in home.children():
        done = attempt.location / DONE_NAME
        if attempt.is_dir and done.exists() and done.read_json()["files"] == _sizes(attempt.location):
            return attempt.location
    return None


def _stage(folder: Location, is_first_use: bool) -> Stage:
    details = (folder / DONE_NAME).read_json()["details"]
    # The attempt's name is part of it, because some stages, such as a tagger, differ from run to run.
    return Stage(folder, fingerprint(folder.parent.name, folder.name), details, is_first_use)


def _sizes(folder: Location) -> dict[str, int]:
    return {
        entry.location.relative_to(folder): entry.size
        for entry in folder.walk()
        if not entry.location.name.startswith((".", "_"))
    }


def job_folders(settings: Settings) -> tuple[Location, Location]:
    """The output and the work folder. By default they are neighbours, and so in the same store."""
    out = Location.parse(str(settings.out))
    return out, Location.parse(settings.work) if settings.work else out.parent / "nli-spark-work"


def remove_old_logs(folder: Location, days: float) -> None:
    """Keep the newest KEPT_LOGS, for at most this many days."""
    with suppress(OSError):
        logs = [entry for entry in folder.children() if _LOG.fullmatch(entry.location.name)]
        for rank, entry in enumerate(sorted(logs, key=lambda entry: -entry.modified)):
            if rank >= KEPT_LOGS or _is_older(entry, days):
                tidy_away(entry.location)


def remove_unused_stages(work: Location, days: float) -> None:
    """Remove the stages that no job has used for this many days, and killed attempts of that age."""
    # Cleaning is no reason for a job to fail, and another run may be at it too.
    with suppress(OSError):
        for stage in work.children():
            if stage.is_dir and _STAGE.fullmatch(stage.location.name):
                for folder in _unused_parts(stage.location, days):
                    folder.delete()


def _unused_parts(stage: Location, days: float) -> list[Location]:
    inside = stage.children()
    attempts = [entry.location for entry in inside if entry.is_dir]
    if not all(_ATTEMPT.fullmatch(attempt.name) for attempt in attempts):
        return []
    old = [attempt for attempt in attempts if _has_only_old_files(attempt, days)]
    if old and old == attempts and all(_is_older(mark, days) for mark in inside if not mark.is_dir):
        return [stage]
    return [attempt for attempt in old if not (attempt / DONE_NAME).exists()]


def _has_only_old_files(attempt: Location, days: float) -> bool:
    # Files alone have times in an object store. Each attempt has one that marks its start.
    files = [entry for entry in attempt.children() if not entry.is_dir]
    return bool(files) and all(_is_older(file, days) for file in files)


def _is_older(entry: Entry, days: float) -> bool:
    return time.time() - entry.modified > days * _SECONDS_IN_A_DAY
