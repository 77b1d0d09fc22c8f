"""TOEFL11 and the two shared tasks made from it: a file for each text, and indexes that hold the labels."""

import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nli_spark.corpus.essays.delimited import read_delimited
from nli_spark.corpus.essays.labels import tidy_label
from nli_spark.corpus.essays.loose import read_text
from nli_spark.corpus.essays.published.layout import Layout
from nli_spark.corpus.essays.record import Essay, UnreadableError
from nli_spark.corpus.essays.text_files import bounded_lines, open_text
from nli_spark.runtime.errors import InputError
from nli_spark.runtime.settings.corpus import EssaySettings
from nli_spark.runtime.storage import Entry, Location

Index = dict[str, dict[str, Any]]  # each essay's labels, by its id

_TEXT = r"/(?P<form>original|tokenized)/(?P<id>[^/]+)\.txt$"
_FILE_NAME = re.compile(r"\d+|.+\.txt", re.IGNORECASE)
_FOLDS_NAME = "folds_ids_public.csv"
_TOEFL11_CODES = {"CHI": "ZHO", "FRE": "FRA", "GER": "DEU"}
# An index with a header is read as any table is, with the name of each essay's file as its text.
_TOEFL11_HEADER = {"text": "Filename", "prompt": "Prompt", "l1": "Language", "proficiency": "Score Level"}
_NLI2017_HEADER = {"text": "test_taker_id", "prompt": "essay_prompt", "l1": "L1"}


class _IndexedTexts(Layout):
    companions = r"index[^/]*\.(csv|html)$|folds_ids_public|(prompts|labels|features|speech_transcriptions)/"

    def __init__(self, settings: EssaySettings) -> None:
        super().__init__(settings)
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
        return self.match(file)["part"].lower() == "test" and not self._index(file)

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

    def read(self, file: Location, path: Path) -> Iterator[Essay]:
        found = self.match(file)
        labels: dict[str, Any] = {"split": found["part"]} | self._index(file).get(found["id"], {})
        essay = Essay(id=found["id"], text=read_text(path, self.settings), **labels)
        essay.form = "tokenized" if found["form"] == "tokenized" else "raw"
        essay.l1 = essay.l1 and _TOEFL11_CODES.get(essay.l1.strip().upper(), essay.l1)
        yield essay

    def _index(self, file: Location) -> Index:
        found = self.match(file)
        part_folder = file.uri[: found.start("form")]
        if part_folder not in self._loaded:
            self._loaded[part_folder] = self.load_index(Location(self.home(file)), found["part"])
        return self._loaded[part_folder]

    def _table(self, index: Location, header: dict[str, str]) -> Index:
        """An index with a header."""
        if not self._has(index):
            return {}
        with _reading(index) as path:
            wanted = {column: (name, True) for column, name in header.items()}
            rows = list(read_delimited(path, self.settings.encoding, wanted))
            if bad := next((row for row in rows if row.problem), None):
                raise UnreadableError(f"row {bad.row} does not fit the header")
        labels = header.keys() - {"text"}
        return {_id(row.text): {label: getattr(row, label) for label in labels} for row in rows}

    def _rows(self, index: Location, *columns: str) -> list[tuple[str, dict[str, str]]]:
        """An index without a header: each row's id, and the named cells after it."""
        if not self._has(index):
            return []
        rows = []
        with _reading(index) as path, open_text(path, self.settings.encoding) as file:
            for number, line in enumerate(bounded_lines(file), 1):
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
        return index.exists()

    def _with_folds(self, index: Index, folds: Location) -> Index:
        """An essay's fold is the one that tests it. Where it is listed once, that row gives its fold."""
        listed = defaultdict(list)
        for name, row in self._rows(folds, "fold", "role"):
            row["role"] = (tidy_label(row.get("role")) or "test").lower().rstrip(".")
            if row["role"] not in ("train", "test"):
                raise InputError(f"{folds} lists {name} for neither train nor test. Restore the file.")
            listed[name].append(row)
        for name in listed.keys() & index.keys():
            rows = listed[name]
            testing = rows if len(rows) == 1 else [row for row in rows if row["role"] == "test"]
            if len(testing) > 1:
                raise InputError(f"{folds} tests {name} in two folds. Restore the file as it was published.")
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
                    raise InputError(
                        f"{folder}/index-{name}.csv lists {essay_id}, and index.csv does not. Restore both."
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
        return self._table(folder / f"labels/{part}/labels.{part}.csv", _NLI2017_HEADER)


def _id(file_name: str) -> str:
    return re.sub(r"(?i)\.txt$", "", file_name.strip())


@contextmanager
def _reading(index: Location) -> Iterator[Path]:
    try:
        with index.reading() as path:
            yield path
    except (UnreadableError, OSError) as error:
        raise InputError(f"{index} is not as it was published. Restore it: {error}.") from error
