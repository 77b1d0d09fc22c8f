"""The sheet of --metadata, whose rows give texts their columns."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from nli_spark.corpus.columns import FILTERED, RowFilter, wanted_columns
from nli_spark.corpus.compression import content_ending
from nli_spark.corpus.discovery import EssayFile, content_key, discover
from nli_spark.corpus.labels import label_key, shown, some_of, tidy
from nli_spark.corpus.schema import METADATA, Essay, Row
from nli_spark.corpus.tables import TABLE_ENDINGS, read_table
from nli_spark.corpus.text_files import (
    FILE_ERRORS,
    encoding_of,
    entry_problem,
    file_id,
    file_problem,
    is_loose,
    with_encoding_advice,
)
from nli_spark.errors import InputError
from nli_spark.settings.corpus import EssaySettings
from nli_spark.storage.location import Location

NO_ROW = "they have no row in the metadata"
NO_TEXT = "their rows in the metadata have no text"


def sheet_state(settings: EssaySettings) -> str | None:
    """What changes when the sheet's content does, for a caller that keeps what it has read."""
    entry = Location.parse(settings.metadata).stat() if settings.metadata else None
    return content_key(entry) if entry else None


def settings_for_test(settings: EssaySettings, path: str) -> EssaySettings:
    """The settings that read a test corpus at `path`, where `settings` read the training essays."""
    if settings.metadata and not described_files(settings, path):
        settings = settings.model_copy(update={"metadata": None, "where": (), "columns": {}})
    return settings.model_copy(update={"path": path})


def described_files(settings: EssaySettings, path: str) -> list[EssayFile]:
    """The texts of a test folder that have a row in the training essays' sheet.

    Tables and folders by L1 have their own labels. Joined to them by their ids, the sheet would relabel them.
    """
    found = discover(settings.model_copy(update={"path": path}), labelled=True)
    texts = [file for file in found.files if is_loose(file.source)]
    if all("l1" in file.labels for file in texts):
        return []
    sheet = Sheet(settings, texts)
    return [file for file in texts if sheet.row_id(file)]


class Sheet:
    """Joins a text to the row whose id is its own, or its file's path or name, with or without the ending."""

    def __init__(self, settings: EssaySettings, every_file: Iterable[EssayFile]) -> None:
        self.location = Location.parse(str(settings.metadata))
        self.texts_without_row: list[str] = []
        self._filter = RowFilter(settings)
        self._rows: dict[str, list[Row]] = defaultdict(list)
        self._rows_without_id: list[Row] = []
        self._read(settings)
        # Spreadsheets drop an id's leading zeros, and Windows ignores the case of a name.
        loose = Counter(map(_loosely, self._rows))
        self._by_loose_id = {_loosely(name): name for name in self._rows if loose[_loosely(name)] == 1}
        self._files: dict[str, set[str]] = defaultdict(set)  # the paths that each row fits
        for file in every_file:
            if name := self.row_id(file):
                self._files[name].add(file.entry.location.uri)
        self._joined = set(self._files)

    def row_id(self, file: EssayFile) -> str | None:
        """The id of the row that names a file: by its path, or else with fewer of its folders."""
        parts = (tidy(file.entry.location.uri) or "").split("/")
        paths = ["/".join(parts[start:]) for start in range(len(parts))]
        return self._find([name for path in paths for name in (path, file_id(path))])

    def join(self, essay: Essay, file: EssayFile) -> None:
        """Give an essay its row's values, in place of any that it has."""
        if essay.problem and essay.row is not None and not essay.id:
            return
        own_id = tidy(essay.id)
        name = self._find([own_id] if own_id else []) or self.row_id(file)
        if name is None:
            if not essay.problem:
                essay.left_out = NO_ROW
                self.texts_without_row.append(own_id or file.source)
            return
        self._joined.add(name)
        if not (rows := self._chosen(name)):
            essay.left_out = FILTERED
        elif problem := self._join_problem(name, rows):
            essay.problem = essay.problem or problem
        else:
            for column in rows[0].values.keys() & METADATA:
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
        file, entry = self.location, self.location.stat()
        if entry is None:
            raise InputError(f"{file} does not exist. Check the path of --metadata.")
        if content_ending(file.name) not in (*TABLE_ENDINGS, ".txt") or entry_problem(entry):
            raise InputError(f"{file} is no table. Give --metadata a .csv, .tsv, .xlsx, .jsonl or .parquet.")
        encoding = encoding_of(settings, file.uri)
        wanted = wanted_columns(settings.columns, main="id") | self._filter.columns
        wanted.pop("text", None)
        try:
            with file.reading() as path:
                rows = list(read_table(path, encoding, wanted, backslashes=settings.backslash_escapes))
        except FILE_ERRORS as error:
            problem = with_encoding_advice(file_problem(error), encoding, file.name)
            raise InputError(f"{file}: {problem}.") from error
        for row in rows:
            row.problem = row.problem and with_encoding_advice(row.problem, encoding, file.name)
            if name := tidy(row.values.get("id")):
                self._rows[name.replace("\\", "/").removeprefix("./")].append(row)
            else:
                self._rows_without_id.append(row)
        if settings.where and self._rows and not any(map(self._chosen, self._rows)):
            key, column = next(iter(self._filter.columns.items()))
            values = some_of(dict.fromkeys(repr(shown(row.values.get(key, ""))) for row in rows))
            conditions = " and ".join(settings.where)
            raise InputError(f"No row of {file} has {conditions}. Its {column.names[0]} has {values}.")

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
        if len(files := sorted(self._files.get(name, ()))) > 1:
            return f"{place} fits both {files[0]} and {files[1]}. Write each name there with its folder"
        if other := next((row for row in rows if _labels(row) != _labels(rows[0])), None):
            return f"{place} and row {other.number} give it different values. Remove one of them"
        return None


def _loosely(name: str) -> str:
    key = label_key(name) or name
    return key.lstrip("0") if key.isdecimal() else key


def _labels(row: Row) -> list[str | None]:
    return [label_key(row.values.get(column)) for column in METADATA]
