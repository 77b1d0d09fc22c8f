"""Handing large arrays from one task to another by file, where all tasks share the driver's disk.

Spark's way between two Python processes leads through the JVM, and takes longer than the counting does.
"""

import os
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from nli_spark.storage.location import Location
from nli_spark.storage.outputs import writing_to

Item = TypeVar("Item")


@dataclass(frozen=True)
class Ticket(Generic[Item]):
    """Where an item lies. Spark moves this in its place."""

    file: str
    start: int


@dataclass(frozen=True)
class Shelf:
    folder: Location | None  # None on a cluster, where an item travels as itself

    def put(self, item: Item) -> Item | Ticket[Item]:
        if self.folder is None:
            return item
        # A file for each process, so that a killed task leaves only bytes that no ticket points at.
        name = (self.folder / str(os.getpid())).uri
        with writing_to(self.folder, "--work"), Path(name).open("ab") as file:
            ticket: Ticket[Item] = Ticket(name, file.tell())
            pickle.dump(item, file, pickle.HIGHEST_PROTOCOL)
        return ticket


def fetch(held: Item | Ticket[Item]) -> Item:
    if not isinstance(held, Ticket):
        return held
    with Path(held.file).open("rb") as file:
        file.seek(held.start)
        return pickle.load(file)
