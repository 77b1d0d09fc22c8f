"""Folders on the local disk that only this user can read: a run's scratch, and a cache that outlasts it.

submit.sh imports this before any library is installed.
"""

import atexit
import os
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

_PREFIX = "nli-spark-scratch-"
_LOCK_NAME, _MARK_NAME = ".lock", ".in-use"


@cache
def scratch_folder() -> Path:
    """This process's own, in the system's temporary folder."""
    return scratch_folder_in(Path(tempfile.gettempdir()))


@cache
def scratch_folder_in(parent: Path) -> Path:
    """A folder that is removed at exit. After a kill, the next run that makes one here removes it."""
    from filelock import FileLock

    parent.mkdir(parents=True, exist_ok=True)
    for mark in parent.glob(f"{_PREFIX}*/{_MARK_NAME}"):
        # A lock that is taken raises an OSError too.
        with suppress(OSError):
            if _is_private(mark.parent):
                with FileLock(mark.with_name(_LOCK_NAME), blocking=False):
                    shutil.rmtree(mark.parent)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    lock = FileLock(folder / _LOCK_NAME, thread_local=False)
    # The lock ends with this process. The mark comes after it, so nobody finds the folder unlocked.
    lock.acquire()
    (folder / _MARK_NAME).touch()
    atexit.register(lock.release)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def cache_folder() -> Path:
    """For jars and compiled code. A user with no home folder gets one in the temporary folder."""
    if home := _home_cache():
        return home / "nli-spark"
    folder = scratch_folder().parent / f"nli-spark-cache-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    # What is in it gets run, so one that another user has made is no use.
    return folder if _is_private(folder) else scratch_folder()


def give_libraries_a_cache() -> None:
    """With no home folder, Numba refuses to import from a read-only install, and Matplotlib complains."""
    if _home_cache():
        return
    os.environ.setdefault("MPLCONFIGDIR", str(cache_folder() / "matplotlib"))
    if not os.access(Path(__file__).parent, os.W_OK):
        os.environ.setdefault("NUMBA_CACHE_DIR", str(cache_folder() / "numba"))
        if numba := sys.modules.get("numba"):
            numba.config.reload_config()


def _home_cache() -> Path | None:
    """The user's own cache folder, if it can be written or made."""
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    except RuntimeError:  # The user has no entry in /etc/passwd.
        return None
    is_there = os.access(folder, os.F_OK)
    return folder if os.access(folder if is_there else folder.parent, os.W_OK) else None


def _is_private(folder: Path) -> bool:
    status = folder.lstat()
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077
