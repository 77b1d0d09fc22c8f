"""The two tables of a `predict` output, as folders of Parquet files.

A run adds its rows to a table's last file, by replacing that file, until it is full. So the files are few,
and no row ever moves from one file to another: a reader finds each row once, whenever it opens each file.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from nli_spark.scheduling.parquet import Where, read_batches
from nli_spark.scheduling.schema import TABLES
from nli_spark.storage.fingerprints import fingerprint
from nli_spark.storage.location import Entry, Location

FULL_FILE_BYTES = 4_000_000
# A file is named after its first run. One that merging.py has made names its last file's too.
TABLE_FILE = re.compile(r"run-\d+(-to-\d+)?\.parquet")
MERGED_FOLDER = "_runs/merged"


@dataclass(frozen=True)
class Tables:
    out: Location
    files: dict[str, list[Entry]]  # of each table, in the order of their runs

    @staticmethod
    def listed(out: Location) -> "Tables":
        def files_of(table: str) -> list[Entry]:
            ours = (entry for entry in (out / table).children() if TABLE_FILE.fullmatch(entry.location.name))
            return sorted(ours, key=first_run)

        return Tables(out, {table: files_of(table) for table in TABLES})

    @property
    def sizes(self) -> dict[str, int]:
        """Each file's size, by its name in the output folder."""
        return {
            f"{table}/{entry.location.name}": entry.size for table in TABLES for entry in self.files[table]
        }

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.sizes)

    def open_file(self, table: str) -> Location | None:
        """The last file, if it has room for more rows."""
        for entry in self.files[table][-1:]:
            if entry.size < FULL_FILE_BYTES and entry.location.name == file_name(first_run(entry)):
                return entry.location
        return None

    def groups(self, table: str) -> list[list[Entry]]:
        """The files before the last, with neighbours together that would fit in one."""
        groups: list[list[Entry]] = []
        room = 0
        for entry in self.files[table][:-1]:
            if not groups or entry.size > room:
                groups.append([])
                room = FULL_FILE_BYTES
            groups[-1].append(entry)
            room -= entry.size
        return groups

    def merged_copy(self, group: Sequence[Entry]) -> Location:
        """Where one file with the rows of a group lies, if it has been made."""
        state = [(entry.location.relative_to(self.out), entry.size, entry.modified) for entry in group]
        return self.out / MERGED_FOLDER / f"{fingerprint(state)}.parquet"

    def batches(
        self, table: str, columns: Sequence[str] | None = None, where: Where | None = None
    ) -> Iterator[pa.RecordBatch]:
        """The table's rows, in the order of their runs."""
        for group in [*self.groups(table), self.files[table][-1:]]:
            files = [entry.location for entry in group]
            if len(group) > 1 and (copy := self.merged_copy(group)).exists():
                files = [copy]
            for file in files:
                yield from read_batches(file, columns, where)


def file_name(run: int) -> str:
    return f"run-{run:06d}.parquet"


def first_run(file: Entry) -> int:
    return int(file.location.name.removesuffix(".parquet").split("-")[1])
