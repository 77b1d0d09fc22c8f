"""PELIC's compiled table, without the redrafts that students wrote after a teacher's feedback."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from nli_spark.corpus.essays.columns import WantedColumn, wanted_columns
from nli_spark.corpus.essays.delimited import read_delimited
from nli_spark.corpus.essays.labels import label_key
from nli_spark.corpus.essays.published.layout import Layout
from nli_spark.corpus.essays.record import Essay, Row
from nli_spark.settings.corpus import ColumnMap
from nli_spark.storage.location import Location

_COLUMNS: ColumnMap = {
    "id": "answer_id",
    "author": "anon_id",
    "prompt": "question_id",
    "proficiency": "level_id",
}
_VERSION = {"version": WantedColumn(("version",))}


class Pelic(Layout):
    name = "pelic"
    companions = "corpus_files/|tutorials/"
    pattern = re.compile(r"/PELIC_compiled[^/]*\.csv(\.gz)?$", re.IGNORECASE)

    def read(self, file: Location, path: Path, encoding: str) -> Iterator[Essay]:
        redrafts = _redraft_rows(read_delimited(path, encoding, wanted_columns(_COLUMNS) | _VERSION))
        for row in read_delimited(path, encoding, wanted_columns(_COLUMNS | self.settings.columns)):
            essay = row.essay()
            if row.number in redrafts:
                essay.left_out = "they are redrafts"
            yield essay


def _redraft_rows(rows: Iterable[Row]) -> set[int]:
    """Rows with a later version than the first that the table has of that answer."""
    drafts = [
        ((label_key(row.values["author"]), label_key(row.values["prompt"])), int(version), row.number)
        for row in rows
        if not row.problem and (version := label_key(row.values["version"]) or "").isdecimal()
    ]
    first = {answer: version for answer, version, _ in sorted(drafts, key=lambda draft: -draft[1])}
    return {number for answer, version, number in drafts if version > first[answer]}
