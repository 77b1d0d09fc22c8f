"""Move a committed file into a table, where several runs may try that at once, and any may stall or die.

A stalled run must not put its file over a later version. A rename happens only once, so on a local disk it
cannot. An upload can arrive at any time, so it is announced first, and a later run that finds the
announcement adds no rows to that file. A run that announces its upload after that finds the source gone.
"""

import errno
import time
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

from nli_spark.scheduling.parquet import require_size
from nli_spark.storage.fingerprints import new_run_id
from nli_spark.storage.location import Entry, Location

_COPYING = "copying"
_LONGEST_UPLOAD = timedelta(days=7)


def move(source: Entry, target: Location, runs: Location) -> None:
    """When this returns the source is gone, and the target is or has been whole."""
    try:
        if not (target.is_local and _rename(source.location, target)):
            _copy(source, target, runs)
            source.location.delete()
    except OSError:
        # Only a run that has finished the move removes the source.
        if source.location.exists():
            raise


def unfinished_copies(runs: Location) -> set[Location]:
    """The files that an upload may still replace. An announcement that is a week old is removed."""
    found = set()
    for entry in runs.children():
        if not entry.location.name.startswith(_COPYING):
            continue
        if time.time() - entry.modified > _LONGEST_UPLOAD.total_seconds():
            entry.location.delete()
        else:
            _, table, name, _ = entry.location.name.split("_")
            found.add(runs.parent / table / name)
    return found


def _rename(source: Location, target: Location) -> bool:
    Path(target.parent.uri).mkdir(exist_ok=True)
    try:
        Path(source.uri).replace(target.uri)
    except OSError as error:
        if error.errno == errno.EXDEV:  # the table's folder is on another disk
            return False
        raise
    return True


def _copy(source: Entry, target: Location, runs: Location) -> None:
    announcement = runs / "_".join((_COPYING, target.parent.name, target.name, new_run_id()))
    announcement.write_bytes(b"")
    with ExitStack() as on_failure:
        on_failure.callback(announcement.delete)
        # By way of this machine, so that another run's removal of the source cannot cut the upload short.
        with source.location.reading() as path:
            require_size(Location(str(path)), source.size)
            # An upload that is reported to fail may still arrive.
            on_failure.pop_all()
            Location(str(path)).copy_to(target)
    require_size(target, source.size)
    announcement.delete()
