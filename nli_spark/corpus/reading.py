"""From files to essays that are the same however they were saved. A bad row or file is a record too."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import ExitStack
from operator import attrgetter
from pathlib import Path

import pyarrow as pa

from nli_spark.corpus.columns import FILTERED, RowFilter, name_key, only_main_needed, wanted_columns
from nli_spark.corpus.compression import content_ending
from nli_spark.corpus.conllu_essays import read_conllu
from nli_spark.corpus.delimited import has_header
from nli_spark.corpus.discovery import EssayFile, discover, essay_files
from nli_spark.corpus.headerless import check_is_one_essay, read_text_lines
from nli_spark.corpus.labels import SPLITS, tidy, tidy_fold, tidy_label
from nli_spark.corpus.metadata import NO_ROW, Sheet
from nli_spark.corpus.published import read_fce, read_pelic
from nli_spark.corpus.schema import (
    EMPTY,
    METADATA,
    READ_SCHEMA,
    Essay,
    UnreadableError,
    limit_problem,
    longest_as_saved,
    normalised,
    too_long,
)
from nli_spark.corpus.tables import JSON_ENDINGS, PACKED_ENDINGS, TABLE_ENDINGS, probable_texts, read_table
from nli_spark.corpus.text_files import (
    FILE_ERRORS,
    WRONG_ENCODING,
    file_id,
    file_problem,
    is_misread,
    open_text,
    with_encoding_advice,
)
from nli_spark.corpus.treebank import parse_conllu
from nli_spark.errors import InputError
from nli_spark.progress import log
from nli_spark.settings.corpus import EssaySettings

# A prompt may be the task's whole wording.
MAX_LABEL_CHARACTERS = 50_000
_BATCH_CHARACTERS = 1_000_000
_BATCH_ROWS = 5_000
_metadata_of = attrgetter(*METADATA)
_OF_MANY_TEXTS = (*TABLE_ENDINGS, *PACKED_ENDINGS, ".txt", ".conllu")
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
    yield from _to_score((essay for file in files for essay in reader.essays(file)), layers)
    if reader.sheet:
        # A table that is not read now may hold the texts of the other rows.
        knows_all = len(files) == len(every_file) or all(file.layout == "folder" for file in every_file)
        for warning in reader.sheet.warnings(with_rows=knows_all):
            log.warning("%s", warning)


class EssayReader:
    """Reads one file at a time. It is made on the driver, and can be sent to Spark's tasks."""

    def __init__(self, settings: EssaySettings, every_file: Iterable[EssayFile]) -> None:
        self._settings = settings
        self.sheet = Sheet(settings, every_file) if settings.metadata else None
        # With a sheet, the column map and the filter are the sheet's.
        self._filter = RowFilter(settings) if settings.where and not self.sheet else None
        self._wanted = wanted_columns(settings.columns)
        if self.sheet:
            self._wanted = only_main_needed(self._wanted)

    def batches(self, file: EssayFile, copy: Path, *, layers: Set[str]) -> Iterator[pa.RecordBatch]:
        """What `read_essays` gives of one file. A task cannot fetch it, so it has a copy of the same name."""
        return _to_score(self.essays(file, copy), layers)

    def essays(self, file: EssayFile, copy: Path | None = None) -> Iterator[Essay]:
        """Those that are `left_out` too, so that they can be counted."""
        for essay in self._read(file, copy):
            if self.sheet:
                self.sheet.join(essay, file)
            yield _finished(essay, file, self._settings)

    def _read(self, file: EssayFile, copy: Path | None) -> Iterator[Essay]:
        """What stops the reading is one more essay, which weighs as all that are lost."""
        path, read, held = None, 0, 0
        with ExitStack() as opened:
            try:
                if file.problem:
                    raise UnreadableError(file.problem)
                path = copy or opened.enter_context(file.entry.location.reading())
                for essay in self._by_format(file, path):
                    read += essay.weight
                    yield essay
            except FILE_ERRORS as error:
                if path and content_ending(path.name) in _OF_MANY_TEXTS:
                    held = probable_texts(path, file.encoding)
                yield Essay(problem=file_problem(error), weight=max(1, held - read))

    def _by_format(self, file: EssayFile, path: Path) -> Iterable[Essay]:
        settings, kind = self._settings, content_ending(path.name)
        essays: Iterable[Essay]
        if file.layout == "fce":
            essays = read_fce(path, file.entry.location)
        elif file.layout == "pelic":
            essays = read_pelic(path, file.encoding, settings.columns)
        elif kind == ".conllu":
            essays = read_conllu(path, file.encoding, settings.max_characters)
        elif file.layout == "table" and settings.has_a_text_a_line and kind not in _NEVER_LINES:
            essays = read_text_lines(path, file.encoding, str(settings.format))
        elif kind in TABLE_ENDINGS:
            return self._table(file, path)
        elif kind == ".txt":
            with open_text(path, file.encoding) as content:
                text = content.read(longest_as_saved(settings.max_characters) + 1)  # or enough to refuse it
            if file.layout == "folder" and not settings.format:
                if has_header(text.replace("\0", ""), self._wanted):
                    return self._table(file, path)
                may_be_long = "l1" in file.labels or self.sheet is not None or settings.tokenized
                check_is_one_essay(text, may_be_long=may_be_long, is_named=file.is_named)
            problem = WRONG_ENCODING if is_misread(text) else None
            essays = [Essay(text, form=file.labels.get("form", "raw"), problem=problem)]
        else:
            raise UnreadableError(_UNKNOWN_KIND)
        return (self._filtered_and_mapped(_with_labels(essay, file)) for essay in essays)

    def _table(self, file: EssayFile, path: Path) -> Iterator[Essay]:
        wanted = dict(self._wanted)
        of_file = {RowFilter.key(name): value for name, value in file.labels.items()}
        for key, column in self._filter.columns.items() if self._filter else ():
            wanted[key] = column._replace(is_needed=key not in of_file)
        backslashes = self._settings.backslash_escapes
        for row in read_table(path, file.encoding, wanted, backslashes=backslashes):
            essay = _with_labels(row.essay(), file)
            if self._filter and not row.problem and not self._filter.passes(of_file | row.values):
                essay.left_out = FILTERED
            yield essay

    def _filtered_and_mapped(self, essay: Essay) -> Essay:
        """An essay that is no table's row has only our columns, to be filtered by and to be mapped."""
        if self._filter and not essay.problem:
            values = {RowFilter.key(name): getattr(essay, name) for name in ("id", "text", *METADATA)}
            if unknown := [column for key, column in self._filter.columns.items() if key not in values]:
                name = unknown[0].names[-1]
                raise UnreadableError(f"it has no column {name!r} for --where. Give a sheet with --metadata")
            if not self._filter.passes(values):
                essay.left_out = FILTERED
        if self._settings.columns and not self.sheet:
            own = {name: getattr(essay, name) for name in METADATA}
            for column, names in self._settings.columns.items():
                source = name_key(names if isinstance(names, str) else "".join(names[:1]))
                if column in own and (source in own or not source):
                    setattr(essay, column, own.get(source))
        return essay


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


def plain_text(text: str, form: str) -> str:
    return parse_conllu(text, "it").text if form == "conllu" else text


def missing_layers(layers: Set[str]) -> str:
    names = ", ".join(sorted(layers)).replace("_", " ")
    return (
        f"the model learned from the {names} of CoNLL-U essays, and cannot make them itself. "
        "Give CoNLL-U that has them, or train again with a --treebank or --annotator spacy"
    )


def _to_score(essays: Iterable[Essay], layers: Set[str]) -> Iterator[pa.RecordBatch]:
    """A text with no row in the sheet is scored all the same."""
    left_out = Counter[str]()

    def kept() -> Iterator[Essay]:
        for essay in essays:
            if essay.left_out and essay.left_out != NO_ROW:
                left_out[essay.left_out] += 1
                continue
            if layers and not essay.problem:
                has = parse_conllu(essay.text, "it").columns if essay.form == "conllu" else {}
                if lacks := layers - {"syntax" if column == "heads" else column for column in has}:
                    essay.problem, essay.text = missing_layers(lacks), ""
            yield essay

    yield from in_batches(kept(), READ_SCHEMA)
    for reason, count in left_out.items():
        log.info("%s essays are left out, as %s.", f"{count:,}", reason)


def _with_labels(essay: Essay, file: EssayFile) -> Essay:
    for name, value in file.labels.items():
        setattr(essay, name, getattr(essay, name) or value)
    return essay


def _finished(essay: Essay, file: EssayFile, settings: EssaySettings) -> Essay:
    """This is the one place where labels and texts are tidied. A text with a problem is dropped."""
    if problem := _label_problem(essay):
        essay = Essay(row=essay.row, problem=essay.problem or problem, weight=essay.weight)
    essay.source = file.source
    essay.id = tidy(essay.id) or (file_id(file.source) if essay.row is None else f"{file.source}:{essay.row}")
    essay.l1, essay.author, essay.prompt, essay.proficiency, fold, split = map(
        tidy_label, _metadata_of(essay)
    )
    essay.fold, essay.split = fold and tidy_fold(fold), split and SPLITS.get(split.lower(), split)
    if essay.form == "raw" and settings.tokenized:
        essay.form = "tokenized"
    if problem := essay.problem or _normalise_text(essay, settings.max_characters):
        essay.problem, essay.text = with_encoding_advice(problem, file.encoding, file.source), ""
    return essay


def _label_problem(essay: Essay) -> str | None:
    labels = [label for label in (essay.id, *_metadata_of(essay)) if label]
    if max(map(len, labels), default=0) > MAX_LABEL_CHARACTERS:
        return f"its id or a label is longer than {MAX_LABEL_CHARACTERS:,} characters. Check the columns"
    return _surrogate_problem("".join(labels))


def _normalise_text(essay: Essay, max_characters: int) -> str | None:
    """Give its problem, if it has one. The reader of CoNLL-U has measured the words without their columns."""
    if essay.form != "conllu" and len(essay.text) > longest_as_saved(max_characters):
        return too_long(max_characters)
    if problem := _surrogate_problem(essay.text):
        return problem
    essay.text = normalised(essay.text).lstrip("\ufeff").strip()
    try:
        text = plain_text(essay.text, essay.form)
    except InputError as error:
        return str(error).rstrip(".")
    return limit_problem(text, max_characters) if text else EMPTY


def _surrogate_problem(text: str) -> str | None:
    try:
        text.encode()
    except UnicodeEncodeError:
        return "it holds half of a Unicode surrogate pair. Export it again"
    return None
