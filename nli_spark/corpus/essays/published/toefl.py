"""TOEFL11 and the two shared tasks made from it: a file for each text, and indexes that hold the labels."""

import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nli_spark.corpus.essays.columns import WantedColumn
from nli_spark.corpus.essays.delimited import read_delimited
from nli_spark.corpus.essays.labels import tidy_label
from nli_spark.corpus.essays.loose import read_text
from nli_spark.corpus.essays.published.layout import Layout
from nli_spark.corpus.essays.record import Essay, UnreadableError
from nli_spark.corpus.essays.sheet import sheet_location
from nli_spark.corpus.essays.tables import FILE_ERRORS, file_problem
from nli_spark.corpus.essays.text_files import (
    WRONG_ENCODING,
    bounded_lines,
    encoding_of,
    is_misread,
    open_text,
    with_encoding_advice,
)
from nli_spark.corpus.listing import entry_problem
from nli_spark.settings.corpus import EssaySettings
from nli_spark.storage.location import Entry, Location

Index = dict[str, dict[str, Any]]  # each essay's labels, by its id

_TEXT = r"/(?P<form>original|tokenized)/(?P<id>[^/]+)\.txt$"
_FILE_NAME = re.compile(r"\d+|.+\.txt", re.IGNORECASE)
_FOLDS_NAME = "folds_ids_public.csv"
_TOEFL11_CODES = {"CHI": "ZHO", "FRE": "FRA", "GER": "DEU"}
_L1S = {"ARA", "DEU", "FRA", "HIN", "ITA", "JPN", "KOR", "SPA", "TEL", "TUR", "ZHO", *_TOEFL11_CODES}
_TOEFL11_HEADER = {"id": "Filename", "prompt": "Prompt", "l1": "Language", "proficiency": "Score Level"}
_NLI2017_HEADER = {"id": "test_taker_id", "prompt": "essay_prompt", "l1": "L1"}


class _BrokenIndexError(Exception):
    def __init__(self, index: Location, cause: str) -> None:
        self.index, self.cause = index, cause


class _IndexedTexts(Layout):
    companions = r"index[^/]*\.(csv|html)$|folds_ids_public|(prompts|labels|features|speech_transcriptions)/"

    def __init__(self, settings: EssaySettings, broken_indexes: dict[Location, str]) -> None:
        super().__init__(settings, broken_indexes)
        self._loaded: dict[str, Index] = {}
        self._looked_for: set[Location] = set()

    @abstractmethod
    def load_index(self, home: Location, part: str) -> Index:
        """The labels of one part of the corpus."""

    def choose(self, files: list[Entry]) -> list[Entry]:
        """The tokenized text where there is one, which is what the published systems read."""
        chosen: dict[tuple[str, str], Entry] = {}
        for file in files:
            found = self.match(file.location)
            key = (file.location.uri[: found.start("form")], found["id"])
            if key not in chosen or found["form"] == "tokenized":
                chosen[key] = file
        return list(chosen.values())

    def is_unlabelled(self, file: Location) -> bool:
        found, index = self.match(file), self._index(file)
        if found["part"].lower() != "test":
            return False
        return not index or (found["id"] in index and not index[found["id"]].get("l1"))

    def absent(self, files: list[Entry]) -> list[Location]:
        parts: dict[Location, list[Location]] = defaultdict(list)
        for file in files:
            parts[file.location.parent.parent].append(file.location)
        return [
            texts[0].parent / f"{name}.txt"
            for texts in parts.values()
            for name in sorted(self._index(texts[0]).keys() - {self.match(text)["id"] for text in texts})
        ]

    def indexes(self) -> list[Location]:
        return sorted(self._looked_for)

    def read(self, file: Location, path: Path, encoding: str) -> Iterator[Essay]:
        found = self.match(file)
        labels: dict[str, Any] = {"split": found["part"]} | self._index(file).get(found["id"], {})
        essay = Essay(id=found["id"], text=read_text(path, encoding, self.settings.max_characters), **labels)
        essay.form = "tokenized" if found["form"] == "tokenized" else "raw"
        essay.l1 = essay.l1 and _TOEFL11_CODES.get(essay.l1.strip().upper(), essay.l1)
        yield essay

    def _index(self, file: Location) -> Index:
        found = self.match(file)
        part_folder = file.uri[: found.start("form")]
        if part_folder not in self._loaded:
            try:
                self._loaded[part_folder] = self.load_index(Location(self.home(file)), found["part"])
            except _BrokenIndexError as error:
                self._loaded[part_folder] = {}
                self.broken_indexes[error.index] = error.cause
        return self._loaded[part_folder]

    def _table(self, index: Location, header: dict[str, str]) -> Index:
        """An index with a header."""
        if not self._has(index):
            return {}
        with self._reading(index) as (path, encoding):
            wanted = {column: WantedColumn((name,)) for column, name in header.items()}
            rows = list(read_delimited(path, encoding, wanted))
            if bad := next((row for row in rows if row.problem), None):
                raise UnreadableError(f"row {bad.number} does not fit the header")
        return {_id(row.values.pop("id")): row.values for row in rows}

    def _rows(self, index: Location, *columns: str) -> list[tuple[str, dict[str, str]]]:
        """An index without a header: each row's id, and the named cells after it."""
        if not self._has(index):
            return []
        rows = []
        with self._reading(index) as (path, encoding), open_text(path, encoding) as file:
            for number, line in enumerate(bounded_lines(file), 1):
                if is_misread(line):
                    raise UnreadableError(WRONG_ENCODING)
                # Its cells are names and codes, which hold no delimiter.
                name, *cells = (cell.strip().strip('"') for cell in re.split("[,;\t]", line))
                if _FILE_NAME.fullmatch(name):
                    rows.append((_id(name), dict(zip(columns, cells, strict=False))))
                elif rows and (name or any(cells)):  # above the first, it is a title
                    raise UnreadableError(f"row {number} does not start with the name of a text's file")
            if not rows:
                raise UnreadableError("no row starts with the name of a text's file")
        return rows

    def _has(self, index: Location) -> bool:
        self._looked_for.add(index)
        return index != sheet_location(self.settings) and index.exists()

    @contextmanager
    def _reading(self, index: Location) -> Iterator[tuple[Path, str]]:
        """The index on the local disk, and its encoding."""
        try:
            if (entry := index.stat()) and (problem := entry_problem(entry)):
                raise UnreadableError(problem)
            with index.reading() as path:
                yield path, encoding_of(self.settings, index.name)
        except FILE_ERRORS as error:
            cause = with_encoding_advice(file_problem(error), self.settings, index.name)
            raise _BrokenIndexError(index, cause) from error

    def _with_folds(self, index: Index, folds: Location) -> Index:
        """An essay's fold is the one that tests it. Where it is listed once, that row gives its fold."""
        listed = defaultdict(list)
        for name, row in self._rows(folds, "fold", "role"):
            row["role"] = (tidy_label(row.get("role")) or "test").lower().rstrip(".")
            if row["role"] not in ("train", "test"):
                raise _BrokenIndexError(folds, f"it lists {name} for neither train nor test")
            listed[name].append(row)
        for name in listed.keys() & index.keys():
            rows = listed[name]
            testing = rows if len(rows) == 1 else [row for row in rows if row["role"] == "test"]
            if len(testing) > 1:
                raise _BrokenIndexError(folds, f"it tests {name} in two folds")
            if testing:
                index[name]["fold"] = testing[0].get("fold")
        return index


class Toefl11(_IndexedTexts):
    name = "toefl11"
    pattern = re.compile(rf"(/data/text)?/responses(?P<part>){_TEXT}")

    def claims(self, file: Location) -> bool:
        """Anyone might name a folder `responses`, so the index must be there too."""
        return super().claims(file) and bool(self._index(file))

    def load_index(self, home: Location, part: str) -> Index:
        folder = home / "data/text" if (home / "data/text/responses").exists() else home
        index = self._table(folder / "index.csv", _TOEFL11_HEADER)
        for split, name in {"train": "training", "dev": "dev", "test": "test"}.items():
            for essay_id, _ in self._rows(folder / f"index-{name}.csv"):
                if essay_id in index:
                    index[essay_id]["split"] = split
                elif index:
                    raise _BrokenIndexError(
                        folder / f"index-{name}.csv", f"it lists {essay_id}, and index.csv does not"
                    )
        return self._with_folds(index, folder / _FOLDS_NAME)


class Nli2013(_IndexedTexts):
    name = "nli2013"
    pattern = re.compile(rf"/NLI_2013_(?P<part>Training|Development|Test)_Data{_TEXT}")

    def load_index(self, home: Location, part: str) -> Index:
        name = {
            "Training": "index-training.csv",
            "Development": "index-dev.csv",
            "Test": "index_test_public_with_L1s.csv",
        }[part]
        columns = ("prompt", "l1", "proficiency")
        rows = self._rows(home / f"NLI_2013_{part}_Data/{name}", *columns) or self._rows(
            home / name, *columns
        )
        return self._with_folds(dict(rows), home / f"NLI_2013_Test_Data/{_FOLDS_NAME}")


class Nli2017(_IndexedTexts):
    name = "nli2017"
    pattern = re.compile(rf"(/data)?/essays/(?P<part>train|dev|test){_TEXT}")

    def load_index(self, home: Location, part: str) -> Index:
        folder = home / "data" if (home / "data/essays").exists() else home
        index = self._table(folder / f"labels/{part}/labels.{part}.csv", _NLI2017_HEADER)
        if part == "test":
            # During the task, its labels had a placeholder for each L1.
            known = _L1S | {
                labels["l1"].strip().upper() for labels in self.load_index(home, "train").values()
            }
            for labels in index.values():
                if labels["l1"].strip().upper() not in known:
                    labels["l1"] = None
        return index


def _id(file_name: str) -> str:
    return re.sub(r"(?i)\.txt$", "", file_name.strip())
