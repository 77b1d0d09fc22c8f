"""PELIC's compiled table, without the redrafts that students wrote after a teacher's feedback."""

import re
from collections.abc import Iterator
from pathlib import Path

from nli_spark.corpus.essays.columns import wanted_columns
from nli_spark.corpus.essays.delimited import read_delimited
from nli_spark.corpus.essays.labels import tidy_label
from nli_spark.corpus.essays.published.layout import Layout
from nli_spark.corpus.essays.record import Essay
from nli_spark.runtime.progress import log
from nli_spark.runtime.settings.corpus import Column
from nli_spark.runtime.storage import Location

_COLUMNS: dict[Column, str] = {
    "id": "answer_id",
    "author": "anon_id",
    "prompt": "question_id",
    "proficiency": "level_id",
}
# The first pass reads a draft's number as if it were the text.
_DRAFT_COLUMNS: dict[Column, str] = _COLUMNS | {"text": "version"}


class Pelic(Layout):
    name = "pelic"
    companions = "corpus_files/|tutorials/"
    pattern = re.compile(r"/PELIC_compiled[^/]*\.csv(\.gz)?$", re.IGNORECASE)

    def read(self, file: Location, path: Path) -> Iterator[Essay]:
        redrafts = self._redraft_rows(path)
        if redrafts:
            log.info("%s: %d redrafts are left out.", file.name, len(redrafts))
        essays = read_delimited(
            path, self.settings.encoding, wanted_columns(_COLUMNS | self.settings.columns)
        )
        return (essay for essay in essays if essay.row not in redrafts)

    def _redraft_rows(self, path: Path) -> set[int | None]:
        """Rows with a later version than the first that the table has of that answer."""
        drafts = [
            ((tidy_label(draft.author), tidy_label(draft.prompt)), int(version), draft.row)
            for draft in read_delimited(path, self.settings.encoding, wanted_columns(_DRAFT_COLUMNS))
            if (version := tidy_label(draft.text) or "").isdecimal()
        ]
        first = {answer: version for answer, version, _ in sorted(drafts, key=lambda draft: -draft[1])}
        return {row for answer, version, row in drafts if version > first[answer]}
