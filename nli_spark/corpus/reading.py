"""From files to essays that are the same however they were saved. A bad row or file is a record too."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack
from operator import attrgetter
from pathlib import Path

import pyarrow as pa

from nli_spark.corpus.columns import FILTERED, RowFilter, Wanted, name_key, wanted_columns
from nli_spark.corpus.compression import content_ending
from nli_spark.corpus.conllu_essays import read_conllu
from nli_spark.corpus.discovery import EssayFile, discover, essay_files
from nli_spark.corpus.headerless import check_is_one_essay, has_header, read_as_one_essay, read_text_lines
from nli_spark.corpus.labels import SPLITS, tidy, tidy_fold, tidy_label
from nli_spark.corpus.metadata import NO_ROW, Sheet
from nli_spark.corpus.published import PELIC_COLUMNS, read_fce, read_pelic
from nli_spark.corpus.schema import (
    EMPTY,
    METADATA,
    READ_SCHEMA,
    Essay,
    UnreadableError,
    limit_problem,
    longest_as_saved,
    missing_layers,
    normalised,
    too_long,
)
from nli_spark.corpus.tables import JSON_ENDINGS, PACKED_ENDINGS, TABLE_ENDINGS, probable_texts, read_table
from nli_spark.corpus.text_files import FILE_ERRORS, file_id, file_problem, with_encoding_advice
from nli_spark.corpus.treebank import parse_conllu
from nli_spark.errors import InputError
from nli_spark.progress import log
from nli_spark.settings.corpus import EssaySettings

# A prompt may be the task's whole wording.
MAX_LABEL_CHARACTERS = 50_000
_BATCH_CHARACTERS = 1_000_000
_BATCH_ROWS = 5_000
_id_and_labels = attrgetter("id", *METADATA)
_NEVER_LINES = (*JSON_ENDINGS, *PACKED_ENDINGS)
_UNKNOWN_KIND = (
    "files of this kind are not read. Unpack or move it, or save it as .txt, .conllu, .csv, .tsv, .jsonl, "
    ".parquet or .xlsx. If it has a text on each line, give its --format"
)


def read_essays(
    settings: EssaySettings, files: Sequence[EssayFile] | None = None, layers: Set[str] = frozenset()
) -> Iterator[pa.RecordBatch]:
    """The essays to score, in the input's order, as batches of READ_SCHEMA in bounded memory.

    `files` is some of `essay_files`. A text that does not bring these `layers` as CoNLL-U has a problem.
    """
    if files is None:
        files = every_file = essay_files(settings)
    else:
        every_file = discover(settings, labelled=False).files if settings.metadata else []
    reader = EssayReader(settings, every_file)
    essays = (essay for file in files for essay in reader.essays(file, layers=layers))
    yield from in_batches(essays, READ_SCHEMA)
    # A table that is not read now may hold the texts of the sheet's other rows.
    knows_all = len(files) == len(every_file) or all(file.layout == "folder" for file in every_file)
    log_left_out(reader.left_out, reader.sheet.warnings(with_rows=knows_all) if reader.sheet else ())


def log_left_out(left_out: Mapping[str, int], warnings: Iterable[str]) -> None:
    for reason, count in left_out.items():
        log.info("%s essays are left out, as %s.", f"{count:,}", reason)
    for warning in warnings:
        log.warning("%s", warning)


class EssayReader:
    """Reads one file at a time. It is made on the driver, and can be sent to Spark's tasks."""

    def __init__(
        self, settings: EssaySettings, every_file: Iterable[EssayFile], *, labelled: bool = False
    ) -> None:
        self.settings, self.labelled = settings, labelled
        self.left_out = Counter[str]()  # the essays that it has not given, by the reason
        self.sheet = Sheet(settings, every_file) if settings.metadata else None
        # With a sheet, the column map and the filter are the sheet's.
        self._filter = RowFilter(() if self.sheet else settings.where)
        self._wanted = wanted_columns(settings.columns)

    def batches(self, file: EssayFile, copy: Path, *, layers: Set[str]) -> Iterator[pa.RecordBatch]:
        """What `read_essays` gives of one file. A task cannot fetch it, so it has a copy of the same name."""
        return in_batches(self.essays(file, copy, layers), READ_SCHEMA)

    def essays(
        self, file: EssayFile, copy: Path | None = None, layers: Set[str] = frozenset()
    ) -> Iterator[Essay]:
        for essay in self._read(file, copy):
            if self.sheet:
                self.sheet.join(essay, file)
            # A text with no row in the sheet can be scored all the same.
            if essay.left_out and (self.labelled or essay.left_out != NO_ROW):
                self.left_out[essay.left_out] += 1
            else:
                yield _finished(essay, file, self.settings, layers)

    def _read(self, file: EssayFile, copy: Path | None) -> Iterator[Essay]:
        """What stops the reading is one more essay, which weighs as all that are lost."""
        path, read = None, 0
        with ExitStack() as opened:
            try:
                if file.problem:
                    raise UnreadableError(file.problem)
                path = copy or opened.enter_context(file.entry.location.reading())
                for essay in self._by_format(file, path):
                    self._label(essay, file)
                    read += essay.weight
                    yield essay
            except FILE_ERRORS as error:
                held = probable_texts(path, file.encoding) if path else 0
                yield Essay(problem=file_problem(error), weight=max(1, held - read))

    def _by_format(self, file: EssayFile, path: Path) -> Iterable[Essay]:
        settings, kind = self.settings, content_ending(path.name)
        if file.layout == "fce":
            return read_fce(path, file.entry.location)
        if file.layout == "pelic":
            wanted = wanted_columns(PELIC_COLUMNS | settings.columns)
            return read_pelic(path, file.encoding, self._columns(wanted, file))
        if kind == ".conllu":
            return read_conllu(path, file.encoding, settings.max_characters)
        if file.layout == "table" and settings.has_a_text_a_line and kind not in _NEVER_LINES:
            return read_text_lines(path, file.encoding, str(settings.format))
        if kind == ".txt" and (essay := self._one_essay(file, path)):
            return [essay]
        if kind not in (*TABLE_ENDINGS, ".txt"):
            raise UnreadableError(_UNKNOWN_KIND)
        wanted = self._columns(self._wanted, file)
        return read_table(path, file.encoding, wanted, backslashes=settings.backslash_escapes)

    def _one_essay(self, file: EssayFile, path: Path) -> Essay | None:
        """A text file's essay, or None if it is a table with a header."""
        essay = read_as_one_essay(path, file.encoding, self.settings.max_characters)
        essay.form = file.labels.get("form", "raw")
        if file.layout == "folder" and not self.settings.format:
            if has_header(essay.text.replace("\0", ""), self._wanted):
                return None
            may_be_long = "l1" in file.labels or self.sheet is not None or self.settings.tokenized
            check_is_one_essay(essay.text, may_be_long=may_be_long, is_named=file.is_named)
        return essay

    def _columns(self, wanted: Wanted, file: EssayFile) -> Wanted:
        return wanted.with_only_main_needed() if self.sheet else self._filter.added_to(wanted, file.labels)

    def _label(self, essay: Essay, file: EssayFile) -> None:
        """Give an essay its file's labels, and apply the filter and the column map."""
        for name, value in file.labels.items():
            setattr(essay, name, getattr(essay, name) or value)
        if essay.problem:
            return
        if self._filter.names and not self._filter.passes(essay):
            essay.left_out = FILTERED
        # An essay that is no table's row has only our own columns to be mapped.
        if self.settings.columns and essay.other_cells is None and not self.sheet:
            own = {name: getattr(essay, name) for name in METADATA}
            for column, names in self.settings.columns.items():
                source = name_key(names if isinstance(names, str) else "".join(names[:1]))
                if column in own and (source in own or not source):
                    setattr(essay, column, own.get(source))


def in_batches(essays: Iterable[Essay], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    def batch(some: list[Essay]) -> pa.RecordBatch:
        return pa.record_batch([[getattr(essay, name) for essay in some] for name in schema.names], schema)

    waiting, characters = [], 0
    for essay in essays:
        waiting.append(essay)
        characters += len(essay.text) + len(essay.prompt or "")
        if characters >= _BATCH_CHARACTERS or len(waiting) == _BATCH_ROWS:
            yield batch(waiting)
            waiting, characters = [], 0
    if waiting:
        yield batch(waiting)


def _finished(essay: Essay, file: EssayFile, settings: EssaySettings, layers: Set[str]) -> Essay:
    """This is the one place where labels and texts are tidied. A text with a problem is dropped."""
    if problem := _label_problem(essay):
        essay = Essay(row=essay.row, problem=essay.problem or problem, weight=essay.weight)
    essay.source = file.source
    essay.id = tidy(essay.id) or (file_id(file.source) if essay.row is None else f"{file.source}:{essay.row}")
    for name in METADATA:
        if (label := getattr(essay, name)) is not None:
            setattr(essay, name, tidy_label(label))
    essay.fold = essay.fold and tidy_fold(essay.fold)
    essay.split = essay.split and SPLITS.get(essay.split.lower(), essay.split)
    if essay.form == "raw" and settings.tokenized:
        essay.form = "tokenized"
    if problem := essay.problem or _normalise_text(essay, settings.max_characters, layers):
        essay.problem, essay.text = with_encoding_advice(problem, file.encoding, file.source), ""
    return essay


def _label_problem(essay: Essay) -> str | None:
    labels = list(filter(None, _id_and_labels(essay)))
    if labels and max(map(len, labels)) > MAX_LABEL_CHARACTERS:
        return f"its id or a label is longer than {MAX_LABEL_CHARACTERS:,} characters. Check the columns"
    return _surrogate_problem("".join(labels))


def _normalise_text(essay: Essay, max_characters: int, layers: Set[str]) -> str | None:
    """Give its problem, if it has one. The reader of CoNLL-U has measured the words without their columns."""
    if essay.form != "conllu" and len(essay.text) > longest_as_saved(max_characters):
        return too_long(max_characters)
    if problem := _surrogate_problem(essay.text):
        return problem
    text = essay.text = normalised(essay.text).lstrip("\ufeff").strip()
    if essay.form == "conllu":
        try:
            parsed = parse_conllu(text, "it")
        except InputError as error:
            return str(error).rstrip(".")
        text = parsed.text
        layers = layers - {"syntax" if column == "heads" else column for column in parsed.columns}
    if not text:
        return EMPTY
    return limit_problem(text, max_characters) or (missing_layers(layers) if layers else None)


def _surrogate_problem(text: str) -> str | None:
    try:
        text.encode()
    except UnicodeEncodeError:
        return "it holds half of a Unicode surrogate pair. Export it again"
    return None
