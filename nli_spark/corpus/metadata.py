"""The sheet of --metadata, whose rows give texts their columns."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from nli_spark.corpus.columns import FILTERED, RowFilter, wanted_columns
from nli_spark.corpus.compression import content_ending
from nli_spark.corpus.discovery import EssayFile, content_key, discover
from nli_spark.corpus.labels import label_key, shown, some_of, tidy
from nli_spark.corpus.schema import METADATA, Essay, UnreadableError
from nli_spark.corpus.tables import TABLE_ENDINGS, read_table
from nli_spark.corpus.text_files import (
    encoding_of,
    entry_problem,
    file_id,
    is_loose,
    reading_whole,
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
        location = Location.parse(str(settings.metadata))
        self._name = location.name
        self.texts_without_row: list[str] = []
        self._rows: dict[str, list[Essay]] = {}  # for each id, its rows that pass the filter
        self._rows_without_id: list[Essay] = []
        for row in _read_sheet(location, settings):
            if name := tidy(row.id):
                chosen = self._rows.setdefault(name.replace("\\", "/").removeprefix("./"), [])
                if not row.left_out:
                    chosen.append(row)
            else:
                self._rows_without_id.append(row)
        # Spreadsheets drop an id's leading zeros, and Windows ignores the case of a name.
        loose = Counter(map(_loosely, self._rows))
        self._by_loose_id = {_loosely(name): name for name in self._rows if loose[_loosely(name)] == 1}
        self._files: dict[str, set[str]] = defaultdict(set)  # the paths that each row with a text fits
        for file in every_file:
            if name := self.row_id(file):
                self._files[name].add(file.entry.location.uri)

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
        files = self._files.setdefault(name, set())
        if not (rows := self._rows[name]):
            essay.left_out = FILTERED
        elif problem := self._join_problem(rows, sorted(files)):
            essay.problem = essay.problem or problem
        else:
            for column in METADATA:
                if (value := getattr(rows[0], column)) is not None:
                    setattr(essay, column, value)

    @property
    def rows_without_text(self) -> list[str]:
        """The ids of those that pass the filter."""
        return [name for name, rows in self._rows.items() if rows and name not in self._files]

    def warnings(self, *, with_rows: bool) -> Iterator[str]:
        if texts := self.texts_without_row:
            yield f"{len(texts):,} texts have no row in {self._name}: {some_of(texts)}."
        if with_rows and (ids := self.rows_without_text):
            yield f"{len(ids):,} rows of {self._name} have no text: {some_of(map(shown, ids))}."
        if rows := self._rows_without_id:
            numbers = some_of(str(row.row) for row in rows)
            cause = f"In row {rows[0].row}, {rows[0].problem or 'it has no id'}."
            yield f"{len(rows):,} rows of {self._name} are not used: {numbers}. {cause}"

    def _find(self, names: list[str]) -> str | None:
        exact = next((name for name in names if name in self._rows), None)
        return exact or next(filter(None, map(self._by_loose_id.get, map(_loosely, names))), None)

    def _join_problem(self, rows: list[Essay], files: list[str]) -> str | None:
        if bad := next((row for row in rows if row.problem), None):
            return f"row {bad.row} of {self._name} is its own, but {bad.problem}"
        place = f"row {rows[0].row} of {self._name}"
        if len(files) > 1:
            return f"{place} fits both {files[0]} and {files[1]}. Write each name there with its folder"
        if other := next((row for row in rows if _labels(row) != _labels(rows[0])), None):
            return f"{place} and row {other.row} give it different values. Remove one of them"
        return None


def _read_sheet(file: Location, settings: EssaySettings) -> list[Essay]:
    """Its rows, as essays with no text. Those that fail the filter are `left_out`."""
    entry = file.stat()
    if entry is None:
        raise InputError(f"{file} does not exist. Check the path of --metadata.")
    if content_ending(file.name) not in (*TABLE_ENDINGS, ".txt") or entry_problem(entry):
        raise InputError(f"{file} is no table. Give --metadata a .csv, .tsv, .xlsx, .jsonl or .parquet.")
    where = RowFilter(settings.where)
    wanted = where.added_to(wanted_columns(settings.columns, main="id"))
    encoding = encoding_of(settings, file.uri)
    try:
        with reading_whole(entry, encoding) as path:
            rows = list(read_table(path, encoding, wanted, backslashes=settings.backslash_escapes))
    except UnreadableError as error:
        raise InputError(f"{file}: {error}.") from error
    for row in rows:
        if row.problem:  # Its values cannot be trusted, so it is never filtered out.
            row.problem = with_encoding_advice(row.problem, encoding, file.name)
        elif not where.passes(row):
            row.left_out = FILTERED
    if {row.left_out for row in rows if tidy(row.id)} == {FILTERED}:
        key = next(iter(where.names))
        values = some_of(dict.fromkeys(repr(shown((row.other_cells or {}).get(key, ""))) for row in rows))
        conditions = " and ".join(settings.where)
        raise InputError(f"No row of {file} has {conditions}. Its {wanted.names[key][0]} has {values}.")
    return rows


def _loosely(name: str) -> str:
    key = label_key(name) or name
    return key.lstrip("0") if key.isdecimal() else key


def _labels(row: Essay) -> list[str | None]:
    return [label_key(getattr(row, column)) for column in METADATA]
