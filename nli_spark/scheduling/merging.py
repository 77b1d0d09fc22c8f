"""Merge the small files of a table, of which format 1 wrote one for each run.

No store replaces several files by one in a single step. Linux can exchange two folders in one, so there the
table is built anew beside the old one. Elsewhere it keeps its files, and our runs read the merged copies.
"""

import ctypes
import os
import shutil
import sys
from pathlib import Path

from nli_spark.progress import progress
from nli_spark.scheduling.parquet import read_batches, writing_rows
from nli_spark.scheduling.schema import SCHEMAS, TABLES
from nli_spark.scheduling.tables import MERGED_FOLDER, Tables, first_run
from nli_spark.storage.location import Entry, Location

_FEWEST_FILES_SAVED = 16
_CURRENT_FOLDER, _RENAME_EXCHANGE = -100, 2  # renameat2's AT_FDCWD and RENAME_EXCHANGE


def merge_small_files(tables: Tables) -> None:
    """On a local disk, the caller must hold the output's lock."""
    wanted = set()
    for table in TABLES:
        groups = [group for group in tables.groups(table) if len(group) > 1]
        if sum(len(group) - 1 for group in groups) < _FEWEST_FILES_SAVED:
            continue
        if missing := [group for group in groups if not tables.merged_copy(group).exists()]:
            with progress(f"Merging {sum(map(len, missing)):,} small files of {table}"):
                for group in missing:
                    _write_copy(tables, table, group)
        if not _replace_folder(tables, table, groups):
            wanted |= {tables.merged_copy(group) for group in groups}
    for entry in (tables.out / MERGED_FOLDER).children():
        if entry.location not in wanted:
            entry.location.delete()


def _write_copy(tables: Tables, table: str, group: list[Entry]) -> None:
    with writing_rows(tables.merged_copy(group), SCHEMAS[table]) as writer:
        for entry in group:
            for batch in read_batches(entry.location):
                writer.write(batch)


def _replace_folder(tables: Tables, table: str, groups: list[list[Entry]]) -> bool:
    """Put the merged copies in the place of their groups, and say whether this store can do that."""
    old, new = Path((tables.out / table).uri), tables.out / MERGED_FOLDER / table
    if not tables.out.is_local or sys.platform != "linux" or old.is_symlink():
        return False
    replaced = {entry.location.name for group in groups for entry in group}
    new.delete()
    try:
        # Hard links, which also carry over what others have put into the folder.
        shutil.copytree(old, new.uri, symlinks=True, ignore=lambda *_: replaced, copy_function=os.link)
        for group in groups:
            # With a name of its own, it is never opened by a reader that has listed the old folder.
            name = f"run-{first_run(group[0]):06d}-to-{first_run(group[-1]):06d}.parquet"
            os.link(tables.merged_copy(group).uri, (new / name).uri)
    except OSError:
        return False
    return _exchange(tables.out / table, new)


def _exchange(one: Location, other: Location) -> bool:
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    paths = (_CURRENT_FOLDER, os.fsencode(one.uri), _CURRENT_FOLDER, os.fsencode(other.uri))
    return rename is not None and rename(*paths, _RENAME_EXCHANGE) == 0
