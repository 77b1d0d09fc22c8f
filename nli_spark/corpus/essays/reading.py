"""Every essay below a path, one after another. A bad row or file is a record too, with its problem."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from nli_spark.corpus.compression import content_ending
from nli_spark.corpus.essays.columns import Wanted, name_key, only_main_needed, wanted_columns
from nli_spark.corpus.essays.conllu_essays import read_conllu
from nli_spark.corpus.essays.delimited import read_delimited
from nli_spark.corpus.essays.discovery import corpus_root, discover, essay_files
from nli_spark.corpus.essays.finishing import METADATA, finished, with_layers
from nli_spark.corpus.essays.labels import SPLITS
from nli_spark.corpus.essays.loose import checked_text, has_header, looks_like_a_table, text_start
from nli_spark.corpus.essays.published import PublishedLayouts
from nli_spark.corpus.essays.record import READ_SCHEMA, Essay, Row, UnreadableError, is_loose
from nli_spark.corpus.essays.row_filter import FILTERED, RowFilter
from nli_spark.corpus.essays.sheet import NO_ROW, Sheet, sheet_location
from nli_spark.corpus.essays.tables import FILE_ERRORS, TABLE_READERS, file_problem
from nli_spark.corpus.essays.text_files import WRONG_ENCODING, encoding_of
from nli_spark.corpus.essays.weights import probable_rows, probable_texts
from nli_spark.corpus.listing import entry_problem
from nli_spark.corpus.plain_arrow import record_batch
from nli_spark.progress import log
from nli_spark.settings.corpus import EssaySettings
from nli_spark.storage.location import Entry, Location

_BATCH_CHARACTERS = 1_000_000
_BATCH_ROWS = 5_000
_UNKNOWN_KIND = (
    "files of this kind are not read. Unpack or move it, or save it as "
    ".txt, .conllu, .csv, .tsv, .jsonl, .parquet or .xlsx"
)
_TABLE_AS_TEXT = (
    "it looks like a table, and not one essay. "
    "Rename it to .csv, .tsv or .jsonl, and see that a header names its text column"
)


def read_essays(
    location: Location,
    settings: EssaySettings,
    files: Sequence[Entry] | None = None,
    layers: Set[str] = frozenset(),
) -> Iterator[pa.RecordBatch]:
    """The essays to score as batches of READ_SCHEMA, in bounded memory.

    `files` is some of what `essay_files` lists. A text that does not bring these `layers` as CoNLL-U has a
    problem.
    """
    if files is None:
        files = every_file = essay_files(location, settings)
    else:
        every_file = discover(location, settings, labelled=False).files if settings.metadata else []
    reader = EssayReader(location, settings, every_file)

    def to_score() -> Iterator[Essay]:
        left_out = Counter[str]()
        for essay in reader.essays(files):
            if essay.left_out and essay.left_out != NO_ROW:
                left_out[essay.left_out] += 1
            else:
                yield with_layers(essay, layers)
        for reason, count in left_out.items():
            log.info("%s essays are left out, as %s.", f"{count:,}", reason)
        if reader.sheet:
            # A table that is not read now may hold the texts of the other rows.
            knows_all = len(files) == len(every_file) or all(is_loose(f.location.name) for f in every_file)
            for warning in reader.sheet.warnings(with_rows=knows_all):
                log.warning("%s", warning)

    return in_batches(to_score(), READ_SCHEMA)


class EssayReader:
    def __init__(self, location: Location, settings: EssaySettings, every_file: Iterable[Entry]) -> None:
        self._root, self._settings = corpus_root(location), settings
        self._layouts = PublishedLayouts(settings)
        self._wanted: Wanted = wanted_columns(settings.columns)
        self.sheet: Sheet | None = None
        self._filter: RowFilter | None = None
        if sheet := sheet_location(settings):
            self.sheet = Sheet(sheet, settings, (source_name(self._root, file) for file in every_file))
            self._wanted = only_main_needed(self._wanted)
        elif settings.where:
            self._filter = RowFilter(settings)
            self._wanted = {**self._wanted, **self._filter.columns}

    def essays(self, files: Iterable[Entry]) -> Iterator[Essay]:
        """Those that are `left_out` too, so that they can be counted."""
        for entry in files:
            source = source_name(self._root, entry)
            for essay in self._of_file(entry, source):
                if self.sheet:
                    self.sheet.join(essay, source)
                yield finished(essay, source, self._settings)

    def _of_file(self, entry: Entry, source: str) -> Iterator[Essay]:
        """What stops the reading is one more essay, which weighs as all that are lost."""
        if problem := entry_problem(entry):
            yield Essay(problem=problem)
            return
        encoding, read = encoding_of(self._settings, source), 0
        try:
            with entry.location.reading() as path:
                try:
                    for essay in self._parsed(entry.location, path, source, encoding):
                        read += essay.weight
                        yield essay
                except FILE_ERRORS as error:
                    yield Essay(
                        problem=file_problem(error), weight=max(1, probable_texts(path, encoding) - read)
                    )
        except OSError as error:  # It could not be fetched.
            yield Essay(problem=file_problem(error))

    def _parsed(self, file: Location, path: Path, source: str, encoding: str) -> Iterator[Essay]:
        kind, limit = content_ending(file.name), self._settings.max_characters
        if layout := self._layouts.of(file):
            yield from map(self._filtered, layout.read(file, path, encoding))
        elif kind in TABLE_READERS:
            yield from self._of_rows(TABLE_READERS[kind](path, encoding, self._wanted), source)
        elif kind == ".conllu":
            yield from (self._filtered(_placed(e, source)) for e in read_conllu(path, encoding, limit))
        elif kind == ".txt":
            yield from self._of_text_file(path, source, encoding)
        else:
            raise UnreadableError(_UNKNOWN_KIND)

    def _of_text_file(self, path: Path, source: str, encoding: str) -> Iterator[Essay]:
        text = text_start(path, encoding, self._settings.max_characters)
        if has_header(text, self._wanted):
            yield from self._of_rows(read_delimited(path, encoding, self._wanted), source)
        elif looks_like_a_table(text.replace("\0", ""), self._wanted):
            problem = WRONG_ENCODING if "\0" in text else _TABLE_AS_TEXT
            yield Essay(problem=problem, weight=probable_rows(path, encoding))
        else:
            yield self._filtered(_placed(Essay(checked_text(text, self._settings.max_characters)), source))

    def _of_rows(self, rows: Iterator[Row], source: str) -> Iterator[Essay]:
        partition = _partition_labels(source)
        for row in rows:
            essay = row.essay()
            for name, value in partition.items():
                setattr(essay, name, getattr(essay, name) or value)
            if self._filter and not row.problem and not self._filter.passes(row.values):
                essay.left_out = FILTERED
            yield essay

    def _filtered(self, essay: Essay) -> Essay:
        if self._filter and not essay.problem and not self._filter.passes_essay(essay):
            essay.left_out = FILTERED
        return essay if self.sheet else _with_mapped_labels(essay, self._settings)


def source_name(location: Location, file: Entry) -> str:
    """What the `source` column calls a file. Bytes of a name that are not UTF-8 are escaped."""
    name = file.location.relative_to(corpus_root(location)) or file.location.name
    return name.encode(errors="backslashreplace").decode()


def in_batches(essays: Iterable[Essay], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    def batch(some: list[Essay]) -> pa.RecordBatch:
        return record_batch({name: [getattr(essay, name) for essay in some] for name in schema.names}, schema)

    waiting, characters = [], 0
    for essay in essays:
        waiting.append(essay)
        characters += sum(len(getattr(essay, name) or "") for name in ("text", "id", *METADATA))
        if characters >= _BATCH_CHARACTERS or len(waiting) == _BATCH_ROWS:
            yield batch(waiting)
            waiting, characters = [], 0
    if waiting:
        yield batch(waiting)


def _with_mapped_labels(essay: Essay, settings: EssaySettings) -> Essay:
    """An essay that is no table's row has only our columns, of which one may take another's place."""
    own = {name: getattr(essay, name) for name in METADATA}
    for column, names in settings.columns.items():
        source = name_key(names if isinstance(names, str) else "".join(names[:1]))
        if column in own and (source in own or not source):
            setattr(essay, column, own.get(source))
    return essay


def _placed(essay: Essay, source: str) -> Essay:
    """Take the labels that its folders give: <L1>/ or <split>/<L1>/."""
    folders = source.split("/")[:-1]
    if folders and folders[0].lower() in SPLITS:
        essay.split = essay.split or folders[0]
        del folders[0]
    if len(folders) == 1:
        essay.l1 = essay.l1 or folders[0]
    return essay


def _partition_labels(source: str) -> dict[str, str]:
    """Spark and pandas move a partitioning column from the files to folders such as l1=German."""
    folders = (folder.partition("=") for folder in source.split("/")[:-1])
    return {
        name.lower(): unquote(value)
        for name, _, value in folders
        if name.lower() in METADATA and value != "__HIVE_DEFAULT_PARTITION__"
    }
