"""The metadata sheet, whose rows give texts their columns."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from nli_spark.corpus.compression import content_ending
from nli_spark.corpus.essays.columns import wanted_columns
from nli_spark.corpus.essays.delimited import read_delimited
from nli_spark.corpus.essays.labels import LABEL_COLUMNS, label_key, shown, some_of, tidy
from nli_spark.corpus.essays.record import Essay, Row, file_id
from nli_spark.corpus.essays.row_filter import FILTERED, RowFilter
from nli_spark.corpus.essays.tables import FILE_ERRORS, TABLE_READERS, file_problem
from nli_spark.corpus.essays.text_files import encoding_of, with_encoding_advice
from nli_spark.corpus.listing import entry_problem
from nli_spark.errors import InputError
from nli_spark.settings.corpus import EssaySettings
from nli_spark.storage.location import Location

NO_ROW = "they have no row in the metadata"
NO_TEXT = "their rows in the metadata have no text"
_GIVEN_COLUMNS = (*LABEL_COLUMNS, "split")
_READERS = TABLE_READERS | {".txt": read_delimited}


def sheet_location(settings: EssaySettings) -> Location | None:
    return Location.parse(settings.metadata) if settings.metadata else None


def sheet_state(settings: EssaySettings) -> tuple[int, float] | None:
    """What changes when the sheet does, for a caller that keeps what it has read."""
    entry = (location := sheet_location(settings)) and location.stat()
    return (entry.size, entry.modified) if entry else None


class Sheet:
    """Joins a text to the row whose id is its own, or its file's path or name, with or without the ending."""

    def __init__(self, location: Location, settings: EssaySettings, sources: Iterable[str]) -> None:
        """`sources` are all the files of the corpus."""
        self.location = location
        self.texts_without_row: list[str] = []
        self._filter = RowFilter(settings)
        self._rows: dict[str, list[Row]] = defaultdict(list)
        self._rows_without_id: list[Row] = []
        self._read(settings)
        # Spreadsheets drop an id's leading zeros, and Windows ignores the case of a name.
        loose = Counter(map(_loosely, self._rows))
        self._by_loose_id = {_loosely(name): name for name in self._rows if loose[_loosely(name)] == 1}
        self._files: dict[str, list[str]] = defaultdict(list)
        for source in sources:
            if name := self._find(_file_names(source)):
                self._files[name].append(source)
        self._joined = set(self._files)

    def join(self, essay: Essay, source: str) -> None:
        """Give an essay its row's values, in place of any that it has."""
        if essay.problem and essay.row is not None and not essay.id:
            return
        own_id = tidy(essay.id)
        name = self._find([own_id] if own_id else []) or self._find(_file_names(source))
        if name is None:
            if not essay.problem:
                essay.left_out = NO_ROW
                self.texts_without_row.append(own_id or source)
            return
        self._joined.add(name)
        if not (rows := self._chosen(name)):
            essay.left_out = FILTERED
        elif problem := self._join_problem(name, rows):
            essay.problem = essay.problem or problem
        else:
            for column in rows[0].values.keys() & _GIVEN_COLUMNS:
                setattr(essay, column, rows[0].values[column])

    @property
    def rows_without_text(self) -> list[str]:
        """The ids of those that pass the filter."""
        return [name for name in self._rows if name not in self._joined and self._chosen(name)]

    def warnings(self, *, with_rows: bool = True) -> Iterator[str]:
        name = self.location.name
        if texts := self.texts_without_row:
            yield f"{len(texts):,} texts have no row in {name}: {some_of(texts)}."
        if with_rows and (ids := self.rows_without_text):
            yield f"{len(ids):,} rows of {name} have no text: {some_of(map(shown, ids))}."
        if rows := self._rows_without_id:
            numbers, cause = some_of(str(row.number) for row in rows), rows[0].problem or "it has no id"
            yield f"{len(rows):,} rows of {name} are not used: {numbers}. In row {rows[0].number}, {cause}."

    def _read(self, settings: EssaySettings) -> None:
        try:
            for row in self._stored_rows(settings):
                row.problem = row.problem and with_encoding_advice(row.problem, settings, self.location.name)
                if name := tidy(row.values.get("id")):
                    self._rows[name.replace("\\", "/").removeprefix("./")].append(row)
                else:
                    self._rows_without_id.append(row)
        except FILE_ERRORS as error:
            problem = with_encoding_advice(file_problem(error), settings, self.location.name)
            raise InputError(f"{self.location}: {problem}.") from error
        if settings.where and self._rows and not any(map(self._chosen, self._rows)):
            raise InputError(
                f"No row of {self.location} has {' and '.join(settings.where)}. {self._values()}"
            )

    def _stored_rows(self, settings: EssaySettings) -> Iterator[Row]:
        entry, reader = self.location.stat(), _READERS.get(content_ending(self.location.name))
        if entry is None:
            raise InputError(f"{self.location} does not exist. Check the path of --metadata.")
        if reader is None or entry_problem(entry):
            raise InputError(
                f"{self.location} is no table. Give --metadata a .csv, .tsv, .xlsx, .jsonl or .parquet."
            )
        wanted = wanted_columns(settings.columns, main="id")
        wanted.pop("text", None)
        with self.location.reading() as path:
            yield from reader(
                path, encoding_of(settings, self.location.name), {**wanted, **self._filter.columns}
            )

    def _values(self) -> str:
        """What the filter's columns hold."""
        sentences = []
        for key, column in self._filter.columns.items():
            counts = Counter(row.values.get(key, "") for rows in self._rows.values() for row in rows)
            values = some_of(repr(shown(value)) for value, _ in counts.most_common())
            sentences.append(f"Its {column.names[0]} has {values}.")
        return " ".join(sentences)

    def _find(self, names: list[str]) -> str | None:
        exact = next((name for name in names if name in self._rows), None)
        return exact or next(filter(None, map(self._by_loose_id.get, map(_loosely, names))), None)

    def _chosen(self, name: str) -> list[Row]:
        """A row that cannot be read is never filtered out, since its values cannot be trusted."""
        return [row for row in self._rows[name] if row.problem or self._filter.passes(row.values)]

    def _join_problem(self, name: str, rows: list[Row]) -> str | None:
        place = f"row {rows[0].number} of {self.location.name}"
        if bad := next((row for row in rows if row.problem), None):
            return f"row {bad.number} of {self.location.name} is its own, but {bad.problem}"
        if len(files := self._files.get(name, [])) > 1:
            return (
                f"{place} fits both {files[0]} and {files[1]}. "
                "Give --essays a folder with one of them, or write their paths in the sheet"
            )
        if other := next((row for row in rows if _labels(row) != _labels(rows[0])), None):
            return f"{place} and row {other.number} give it different values. Remove one of them"
        return None


def _file_names(source: str) -> list[str]:
    """The likeliest first: the whole path, and then without one more of its folders each time."""
    folders = (tidy(source) or source).split("/")
    paths = ["/".join(folders[start:]) for start in range(len(folders))]
    return [name for path in paths for name in (path, file_id(path))]


def _loosely(name: str) -> str:
    key = label_key(name) or name
    return key.lstrip("0") if key.isdecimal() else key


def _labels(row: Row) -> list[str | None]:
    return [label_key(row.values.get(column)) for column in _GIVEN_COLUMNS]
