"""What a published corpus's reader provides."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from nli_spark.corpus.essays.record import Essay
from nli_spark.settings.corpus import EssaySettings
from nli_spark.storage.location import Entry, Location


class Layout(ABC):
    name: ClassVar[str]
    # Matches the end of the path of a file of essays. What stands before it is the corpus's own folder.
    pattern: ClassVar[re.Pattern[str]]
    # A pattern for the start of the names of its other files and folders.
    companions: ClassVar[str]
    usual_folders: ClassVar[tuple[str, ...]] = ("docs?/", "tools/", "scripts/")

    def __init__(self, settings: EssaySettings, broken_indexes: dict[Location, str]) -> None:
        self.settings = settings
        self.broken_indexes = broken_indexes

    def claims(self, file: Location) -> bool:
        return self.pattern.search(file.uri) is not None

    def match(self, file: Location) -> re.Match[str]:
        found = self.pattern.search(file.uri)
        assert found, "only for files that this layout claims"
        return found

    def home(self, file: Location) -> str:
        """The start of the paths of all of the corpus's files."""
        return file.uri[: self.match(file).start() + 1]

    def is_companion(self, path: str) -> bool:
        names = "|".join([*self.usual_folders, self.companions])
        return re.search(rf"(^|/)({names})", path, re.IGNORECASE) is not None

    def choose(self, files: list[Entry]) -> list[Entry]:
        """Of the files that it claims, one for each essay."""
        return files

    def is_unlabelled(self, file: Location) -> bool:
        """Whether it is of a test set that was released without its labels."""
        return False

    def absent(self, files: list[Entry]) -> list[Location]:
        """The files that its indexes list, and that should lie beside these."""
        return []

    def indexes(self) -> list[Location]:
        """The files of labels that it has looked for."""
        return []

    @abstractmethod
    def read(self, file: Location, path: Path, encoding: str) -> Iterator[Essay]:
        """The essays of a file that it claims. `path` is that file on the local disk."""
