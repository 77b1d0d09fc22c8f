"""ICNALE, whose file names hold the labels: module, region, task, student and level."""

import re
from collections.abc import Iterator
from pathlib import Path

from nli_spark.corpus.essays.loose import read_text
from nli_spark.corpus.essays.published.layout import Layout
from nli_spark.corpus.essays.record import Essay
from nli_spark.storage.location import Entry, Location


class Icnale(Layout):
    name = "icnale"
    companions = r"[^/]*(?<!un)(merged|tagged).*/[A-Z]{1,3}_[A-Z]{3}_[^/]*$|ICNALE[^/]*$"
    usual_folders = ()  # Its home is anywhere, so these could be the user's own.
    pattern = re.compile(
        r"/(?P<id>(?P<module>[A-Z]{1,3})_(?P<region>[A-Z]{3})_(?P<task>[A-Z]{3})\d"
        r"_(?P<student>\d+)_(?P<level>[A-CX][12X]_\d))\.txt$"
    )

    def home(self, file: Location) -> str:
        """The archive's folders change with each release, so its files may lie anywhere."""
        return ""

    def choose(self, files: list[Entry]) -> list[Entry]:
        """The smallest copy of each essay, since a larger one has tags."""
        largest_first = sorted(files, key=lambda file: (file.size, file.location), reverse=True)
        return list({file.location.name: file for file in largest_first}.values())

    def read(self, file: Location, path: Path, encoding: str) -> Iterator[Essay]:
        found = self.match(file)
        yield Essay(
            id=found["id"],
            text=read_text(path, encoding, self.settings.max_characters),
            l1=found["region"],
            author="_".join(found.group("module", "region", "student")),
            prompt=found["task"],
            proficiency=found["level"],
        )
