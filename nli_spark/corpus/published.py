"""Corpora as their publishers lay them out. The end of a file's path tells which one it belongs to."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from nli_spark.corpus.columns import Wanted, name_key, wanted_columns
from nli_spark.corpus.delimited import read_delimited
from nli_spark.corpus.labels import is_placeholder, label_key, tidy_label
from nli_spark.corpus.schema import Essay, Labels, UnreadableError
from nli_spark.corpus.text_files import encoding_of, file_id, line_problem, read_lines, reading_whole
from nli_spark.settings.corpus import ColumnMap, EssaySettings
from nli_spark.storage.location import Entry, Location

INDEXED = ("toefl11", "nli2013", "nli2017")
MAX_XML_BYTES = 16 * 2**20
_FOLDS_NAME = "folds_ids_public.csv"
_TOEFL11_CODES = {"CHI": "ZHO", "FRE": "FRA", "GER": "DEU"}
# Our columns, by the names in the headers of TOEFL11's index.csv and of the 2017 task's labels.
_TOEFL11_HEADER = {"filename": "id", "prompt": "prompt", "language": "l1", "score level": "proficiency"}
_INDEX_HEADERS = _TOEFL11_HEADER | {"test taker id": "id", "essay prompt": "prompt", "l1": "l1"}
_INDEX_COLUMNS = ("id", "prompt", "l1", "proficiency")
PELIC_COLUMNS: ColumnMap = {
    "id": "answer_id",
    "author": "anon_id",
    "prompt": "question_id",
    "proficiency": "level_id",
}
# Stands where FCE's examiner added something. XML cannot hold this character.
_GAP = "\0"
# The spaces that were there only to part an added word from its neighbour.
_GAP_BEFORE_PUNCTUATION = re.compile(rf"""(?<![ {_GAP}])[ {_GAP}]*{_GAP}(?=[.,;:!?)\]]|["'”’](?!\w))""")
_GAP_AFTER_OPENING = re.compile(rf"""((?:^| )["'“‘]|[(\[]){_GAP}[ {_GAP}]*""")

Chosen = tuple[Entry, str, Labels]  # a file to read, its layout's name, and its labels
Index = dict[str, Labels]  # by an essay's id
Matches = dict[Entry, re.Match[str]]  # the files that fit a layout's pattern
Labelled = Iterator[tuple[Entry, Labels]]


class Indexes:
    """Reads the files that hold a corpus's labels. One that is absent or broken has no rows."""

    def __init__(self, settings: EssaySettings) -> None:
        self._settings = settings
        self.read: set[Location] = set()
        self.broken: dict[Location, str] = {}  # with the cause

    def rows(self, file: Location, columns: Sequence[str] = _INDEX_COLUMNS) -> list[tuple[str, Labels]]:
        """Each row's id and labels. They are in the order of `columns`, unless the file has a header."""
        entry = file.stat()
        if entry is None or (self._settings.metadata and Location.parse(self._settings.metadata) == file):
            return []
        self.read.add(file)
        encoding = encoding_of(self._settings, file.uri)
        try:
            with reading_whole(entry, encoding) as path:
                return _index_rows(read_lines(path, encoding), columns)
        except UnreadableError as error:
            self.broken[file] = str(error)
            return []

    def add_folds(self, index: Index, file: Location) -> Index:
        """An essay's fold is the one that tests it. Where it is listed once, that row gives its fold."""
        listed = defaultdict(list)
        for name, row in self.rows(file, ("id", "fold", "role")):
            listed[name].append((row.get("fold"), label_key(row.get("role")) or "test"))
        for name in listed.keys() & index.keys():
            folds = [fold for fold, role in listed[name] if role == "test" or len(listed[name]) == 1]
            if len(folds) > 1 or any(role not in ("train", "test") for _, role in listed[name]):
                self.broken[file] = f"it tests {name} in two folds, or lists it for neither train nor test"
            elif folds:
                index[name]["fold"] = folds[0]
        return index


def _index_rows(lines: Iterator[str], columns: Sequence[str]) -> list[tuple[str, Labels]]:
    rows: list[tuple[str, Labels]] = []
    for number, line in enumerate(lines, 1):
        if problem := line_problem(line):
            raise UnreadableError(problem)
        # The cells are names and codes, which hold no delimiter.
        cells = [cell.strip().strip('"') for cell in re.split("[,;\t]", line)]
        labels = {column: cell for column, cell in zip(columns, cells, strict=False) if column}
        if re.fullmatch(r"(?i)\d+|.+\.txt", labels.get("id", "")):
            rows.append((file_id(labels.pop("id")), labels))
        elif "id" in (header := [_INDEX_HEADERS.get(name_key(cell), "") for cell in cells]):
            columns = header
        elif rows and any(cells):  # above the first, it is a title
            raise UnreadableError(f"row {number} does not name a text's file")
    if not rows:
        raise UnreadableError("no row names a text's file")
    return rows


def _toefl11_index(indexes: Indexes, responses: Location, part: str) -> Index | None:
    """The LDC's edition has index.csv. The shared tasks shipped each split with its own index alone."""
    folder = responses.parent
    whole = dict(indexes.rows(folder / "index.csv"))
    index = dict(whole)
    for split, name in {"train": "training", "dev": "dev", "test": "test"}.items():
        file = folder / f"index-{name}.csv"
        for essay_id, labels in indexes.rows(file):
            if label_key(labels.get("l1")) in ("low", "medium", "high"):  # the test set's index has no L1
                labels["proficiency"] = labels.pop("l1")
            if whole and essay_id not in whole:
                indexes.broken[file] = f"it lists {essay_id}, and index.csv does not"
            else:
                index[essay_id] = whole.get(essay_id, labels) | {"split": split}
    # Anyone might name a folder `responses`, so without an index it is no corpus.
    return indexes.add_folds(index, folder / _FOLDS_NAME) or None


def _nli2013_index(indexes: Indexes, data: Location, part: str) -> Index:
    names = {"Training": "index-training.csv", "Development": "index-dev.csv"}
    name = names.get(part, "index_test_public_with_L1s.csv")
    rows = indexes.rows(data / name if (data / name).exists() else data.parent / name)
    return indexes.add_folds(dict(rows), data.parent / f"NLI_2013_Test_Data/{_FOLDS_NAME}")


def _nli2017_index(indexes: Indexes, split: Location, part: str) -> Index:
    return dict(indexes.rows(split.parent.parent / f"labels/{part}/labels.{part}.csv"))


def _indexed_texts(
    read_index: Callable[[Indexes, Location, str], Index | None], files: Matches, indexes: Indexes
) -> Labelled:
    """For TOEFL11 and the two shared tasks made from it: a file for each text, and indexes of labels.

    `read_index` takes the folder that holds `original` and `tokenized`, and the name of that part.
    """
    parts: dict[tuple[str, str], dict[str, Entry]] = defaultdict(dict)
    for file, found in files.items():
        texts = parts[file.location.uri.rsplit("/", 2)[0], found["part"]]
        # The tokenized text where there is one, which is what the published systems read.
        if found["id"] not in texts or found["form"] == "tokenized":
            texts[found["id"]] = file
    for (home, part), texts in parts.items():
        if (index := read_index(indexes, Location(home), part)) is None:
            continue
        folder = next(iter(texts.values())).location.parent
        for essay_id in sorted(texts.keys() | index.keys()):
            # A text that the index lists and the folder lacks is reported by its reader.
            file = texts.get(essay_id) or Entry(folder / f"{essay_id}.txt", False, 0, 0.0)
            labels = {"id": essay_id, "split": part.lower()} | index.get(essay_id, {})
            l1 = tidy_label(labels.get("l1"))
            if l1 and part == "test" and is_placeholder(l1):  # as during the 2017 task
                l1 = None
            labels["l1"] = l1 and _TOEFL11_CODES.get(l1.upper(), l1)
            labels["form"] = "tokenized" if file.location.parent.name == "tokenized" else "raw"
            yield file, labels


def _icnale_texts(files: Matches, indexes: Indexes) -> Labelled:
    """A file's name holds its labels. Of an essay's copies the smallest is read, as a larger one has tags."""
    largest_first = sorted(files, key=lambda file: (file.size, file.location), reverse=True)
    for file in {file.location.name: file for file in largest_first}.values():
        found = files[file]
        labels = {name: found[name] for name in ("id", "l1", "prompt", "proficiency")}
        yield file, labels | {"author": "_".join(found.group("module", "l1", "student"))}


def _whole_files(files: Matches, indexes: Indexes) -> Labelled:
    return ((file, {}) for file in files)


class Layout(NamedTuple):
    name: str
    pattern: str  # for the end of the path of a file of essays. Before it stands the corpus's own folder.
    companions: str  # a pattern for the start of the names of its other files and folders
    labelled: Callable[[Matches, Indexes], Labelled]  # the files to read, with what is known of each


_TEXT = r"/(?P<form>original|tokenized)/(?P<id>[^/]+)\.txt$"
_USUAL = "(docs?|tools|scripts)/"
_INDEXES = (
    rf"{_USUAL}|index[^/]*\.(csv|html)$|folds_ids_public|(prompts|labels|features|speech_transcriptions)/"
)
_TOEFL11 = rf"(/data/text)?/responses(?P<part>){_TEXT}"
_NLI2013 = rf"/NLI_2013_(?P<part>Training|Development|Test)_Data{_TEXT}"
_NLI2017 = rf"(/data)?/essays/(?P<part>train|dev|test){_TEXT}"
_PELIC = r"(?i)/PELIC_compiled[^/]*\.csv(\.gz)?$"
_FCE = r"/dataset/(?!outliers/)(?P<script>(?P<sitting>[^/]+_\d{4}_\d+)/[^/]+)\.(?i:xml)$"
_ICNALE = (
    r"/(?P<id>(?P<module>[A-Z]{1,3})_(?P<l1>[A-Z]{3})_(?P<prompt>[A-Z]{3})\d"
    r"_(?P<student>\d+)_(?P<proficiency>[A-CX][12X]_\d))\.txt$"
)
_ICNALE_COPIES = r"[^/]*(?<!un)(merged|tagged).*/[A-Z]{1,3}_[A-Z]{3}_[^/]*$"
_LAYOUTS = (
    Layout("toefl11", _TOEFL11, _INDEXES, partial(_indexed_texts, _toefl11_index)),
    Layout("nli2013", _NLI2013, _INDEXES, partial(_indexed_texts, _nli2013_index)),
    Layout("nli2017", _NLI2017, _INDEXES, partial(_indexed_texts, _nli2017_index)),
    Layout("fce", _FCE, rf"{_USUAL}|outliers/|prompts/|FCE_examiners_scores\.txt$", _whole_files),
    Layout("pelic", _PELIC, f"{_USUAL}|corpus_files/|tutorials/", _whole_files),
    Layout("icnale", _ICNALE, f"{_ICNALE_COPIES}|ICNALE[^/]*$", _icnale_texts),
)


def corpus_root(location: Location) -> Location:
    """TOEFL11's index stands for the corpus around it, and so does a split's where there is no other."""
    folder = location.parent
    if not re.fullmatch(r"index(-\w+)?\.csv", location.name) or not (folder / "responses").exists():
        return location
    return folder if location.name == "index.csv" or not (folder / "index.csv").exists() else location


def published_files(
    root: Location, listed: list[Entry], indexes: Indexes, labelled: bool
) -> tuple[list[Chosen], list[Entry]]:
    """The essays of published corpora, and the files that belong to none.

    For training, a published corpus owns its folder, whatever else its archive holds. For scoring it owns
    only the files that it is known to bring, so that it hides no other essay in an inbox.
    """
    chosen: list[Chosen] = []
    for layout in _LAYOUTS:
        pattern = re.compile(layout.pattern)
        matches = {file: found for file in listed if (found := pattern.search(file.location.uri))}
        essays = dict(layout.labelled(matches, indexes))
        if not essays:
            continue
        chosen += [(file, layout.name, labels) for file, labels in essays.items()]
        homes = tuple({file.location.uri[: matches[file].start() + 1] for file in essays.keys() & matches})
        if layout.name == "icnale":
            homes = ("",)  # Its archive's folders change with each release.
        companion = re.compile(rf"(?i)(^|/)({layout.companions})")
        owned = {
            file
            for file in listed
            if file.location.uri.startswith(homes)
            and (labelled or file in matches or companion.search(file.location.relative_to(root)))
        }
        listed = [file for file in listed if file not in owned or file.location in indexes.broken]
    return chosen, listed


def read_pelic(path: Path, encoding: str, wanted: Wanted) -> Iterator[Essay]:
    """PELIC's compiled table. A version later than an answer's first was written after feedback."""
    drafts = []
    for row in read_delimited(path, encoding, wanted_columns(PELIC_COLUMNS).adding("version", ("version",))):
        if row.other_cells and (version := label_key(row.other_cells["version"]) or "").isdecimal():
            drafts.append((int(version), row.row, (label_key(row.author), label_key(row.prompt))))
    first = {answer: version for version, _, answer in sorted(drafts, reverse=True)}
    redrafts = {number for version, number, answer in drafts if version > first[answer]}
    for essay in read_delimited(path, encoding, wanted):
        essay.left_out = "they are redrafts" if essay.row in redrafts else None
        yield essay


def read_fce(path: Path, file: Location) -> Iterator[Essay]:
    """An FCE script: one writer's two answers, whose errors are marked and corrected."""
    if path.stat().st_size > MAX_XML_BYTES:
        raise UnreadableError(f"it is larger than {MAX_XML_BYTES >> 20} MiB, unlike an FCE script. Remove it")
    try:
        learner = ElementTree.parse(path).getroot()
    except DefusedXmlException as error:
        raise UnreadableError("it declares XML entities, which are never expanded. Remove them") from error
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UnreadableError(f"it is not well-formed XML ({error}). Restore the file") from error
    found = re.search(_FCE, file.uri)
    answers = [answer for answer in learner.iterfind("head/text/*") if answer.tag.startswith("answer")]
    if not (found and answers):
        raise UnreadableError("it has no learner/head/text/answer1. Restore or remove the file")
    for number, answer in enumerate(answers, 1):
        question = answer.findtext("question_number")
        # A mark such as 3.2 is the second step of band 3, of the bands 0 to 5.
        band = re.match(r"\s*(\d)(?!\d)", answer.findtext("exam_score") or "")
        yield Essay(
            id=f"{found['script']}-{answer.tag}",
            text="\n".join(map(_as_written, answer.iterfind("coded_answer/p"))),
            l1=learner.findtext("head/candidate/personnel/language"),
            author=found["script"],
            # Each sitting of the exam numbers its own questions.
            prompt=question and f"{found['sitting']}-{question.strip()}",
            proficiency=band[1] if band else None,
            row=number,
        )


def _as_written(paragraph: Element) -> str:
    """Without the corrections, and without spaces that would show where they were."""
    for correction in list(paragraph.iter("c")):
        correction.text = None
        del correction[:]
    for error in list(paragraph.iter("NS")):
        if not "".join(error.itertext()).strip(f" {_GAP}"):
            error.text = (error.text or "") + _GAP
    text = " ".join("".join(paragraph.itertext()).split())
    text = _GAP_AFTER_OPENING.sub(r"\1", _GAP_BEFORE_PUNCTUATION.sub("", text))
    return " ".join(text.replace(_GAP, "").split())
