"""Which essays and L1s a job works on, why each other essay is left out, and what would stop training."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain

from nli_spark.corpus.discovery import Discovery
from nli_spark.corpus.labels import (
    SPLITS,
    is_placeholder,
    label_key,
    shown,
    similar_labels,
    some_of,
    tidy_label,
    usual_spellings,
)
from nli_spark.corpus.metadata import NO_ROW, NO_TEXT
from nli_spark.corpus.reading import EssayReader
from nli_spark.corpus.schema import EMPTY, EMPTY_FILE, Essay
from nli_spark.corpus.text_files import file_id, is_loose
from nli_spark.errors import InputError

# Columns whose values are one and the same in any letter case.
_LABEL_COLUMNS = ("l1", "author", "prompt", "proficiency", "fold")
_ALL_OTHERS = "*"
_MOST_L1S_SHOWN = 30
_MOST_PAIRS_SHOWN = 5


class Selection:
    """Counts what it reads. The labels can be named, and the L1s chosen, once `essays` has ended.

    If it `tells_of_rows`, it counts the sheet's rows that fit none of the files that `reader` knows of.
    """

    def __init__(self, found: Discovery, reader: EssayReader, *, tells_of_rows: bool = True) -> None:
        self.found, self.reader = found, reader
        self._tells_of_rows = tells_of_rows
        self.settings = settings = reader.settings
        self.left_out = reader.left_out
        self.warnings: list[str] = []
        self.counts = {column: Counter[str]() for column in _LABEL_COLUMNS}  # of the labels as they are read
        self.repeated_id: str | None = None  # the place and the problem of the first
        self._places: dict[str | None, str] = {}  # where each id was first seen
        self._without_l1 = 0
        # An essay without an L1 is then left out, where otherwise it stops training.
        self._allows_no_l1 = bool(settings.keep_l1s) or None in map(label_key, settings.drop_l1s)

    def essays(self) -> Iterator[Essay]:
        """Those that the reader does not leave out. An empty text has no problem here."""
        self.found.report()
        files = self.found.files
        # In <L1>/<id>.txt the name alone is the id, unless two folders use the same one.
        names = {file_id(file.source).rpartition("/")[2] for file in files}
        names_are_ids = self.reader.labelled and len(names) == len(files)
        is_empty = True
        for essay in chain.from_iterable(map(self.reader.essays, files)):
            if essay.problem == EMPTY_FILE:
                self.warnings.append(f"{essay.source} is an empty file.")
                continue
            if names_are_ids and essay.row is None and essay.id == file_id(essay.source):
                essay.id = essay.id.rpartition("/")[2]
            if essay.problem in (None, EMPTY):
                essay.problem = None
                self._count(essay)
            is_empty = False
            yield essay
        self.left_out += Counter({"they are of a test set that has no labels": self.found.unlabelled})
        if sheet := self.reader.sheet:
            self.warnings += sheet.warnings(with_rows=self._tells_of_rows)
            if self._tells_of_rows:
                self.left_out += Counter({NO_TEXT: len(sheet.rows_without_text)})
        if is_empty:
            raise self.nothing_left()

    def training_problem(self, essay: Essay) -> str | None:
        """Why an essay that can be scored cannot be trained on."""
        if essay.split and essay.split not in SPLITS:
            return (
                f"its split is {shown(essay.split)!r}, not train, dev or test. "
                "Correct it, or ignore the column: --set essays.columns.split="
            )
        if essay.l1 or self._allows_no_l1:
            return None
        if self.settings.has_a_text_a_line:
            remedy = f" in the format {self.settings.format}. Check the line and --format"
        elif is_loose(essay.source) and not self.settings.metadata:
            remedy = ". Put it in a folder <L1>/ right below --essays, give a sheet of labels with --metadata"
        else:
            remedy = ". Fill it in, name its column with --set essays.columns.l1=NAME"
        return f"it has no L1{remedy}, or leave such essays out with --drop-l1s NA"

    def label_names(self) -> dict[str, dict[str, str]]:
        """For each column, what each label becomes: its usual spelling, or an L1's new name."""
        names = {column: usual_spellings(counts) for column, counts in self.counts.items()}
        renames = {label_key(old): tidy_label(new) or new for old, new in self.settings.rename_l1s.items()}
        # With Spanish=Romance, an essay that is "romance" already joins those, and is not of "all others".
        renames = {label_key(new): new for new in renames.values()} | renames
        for label, usual in names["l1"].items():
            names["l1"][label] = renames.get(label_key(label)) or renames.get(_ALL_OTHERS) or usual
        return names

    def choose_l1s(self, names: Mapping[str, str], *, to_test: bool = False) -> dict[str, str]:
        """Those of the L1s' `names` that stay: keep or drop by the old name or the new, then `min_essays`.

        Essays `to_test` on may lack L1s that the settings name, and have few of the others.
        """
        settings, counts = self.settings, self.counts["l1"]
        present = set(map(label_key, [*names, *names.values()]))
        absent = [label for label in settings.keep_l1s if label_key(label) not in present]
        if absent and not to_test:
            raise InputError(
                f"essays.keep_l1s names {absent[0]!r}, which no essay of {settings.name} has. "
                f"Its L1s: {self._with_sizes(names)}."
            )
        keep, drop = set(map(label_key, settings.keep_l1s)), set(map(label_key, settings.drop_l1s))
        allowed = {}
        for label, name in names.items():
            keys = {label_key(label), label_key(name)}
            if (keys & keep or not keep) and not keys & drop:
                allowed[label] = name
        sizes = self._sizes(allowed)
        fewest = 1 if to_test else settings.min_essays
        kept = {label: name for label, name in allowed.items() if sizes[name] >= fewest}
        if allowed and not kept:
            raise InputError(
                f"No L1 of {settings.name} has {fewest} essays. Lower essays.min_essays. "
                f"Its L1s: {self._with_sizes(names)}."
            )
        if self._allows_no_l1:
            self.left_out += Counter({"they have no L1": self._without_l1})
        for label in sorted(names.keys() - kept.keys()):
            reason = f"has fewer than {fewest} essays" if label in allowed else "is left out by the settings"
            self.left_out[f"their L1 {reason}"] += counts[label]
        self.warnings += self._doubtful_l1s(kept)
        if not to_test:
            self.warnings += self._unused_names(present | {None, _ALL_OTHERS})
        return kept

    def nothing_left(self) -> InputError:
        root = self.settings.name
        if not self.left_out:
            return InputError(f"{root} holds no essays. docs/corpora.md lists the layouts that are read.")
        reasons = "; ".join(f"{count:,} as {reason}" for reason, count in self.left_out.most_common())
        sentences = [f"Every essay of {root} is left out: {reasons}.", *self.warnings]
        if NO_ROW in self.left_out:
            sentences.append(
                "Name the sheet's column that has the files' names: --set essays.columns.id=NAME"
            )
        return InputError(" ".join(sentences))

    def _count(self, essay: Essay) -> None:
        for column, counts in self.counts.items():
            if label := getattr(essay, column):
                counts[label] += 1
        self._without_l1 += not essay.l1
        if essay.id not in self._places:
            self._places[essay.id] = essay.place
        elif not self.repeated_id:
            self.repeated_id = (
                f"{essay.place}: its id {shown(str(essay.id))!r} is also that of {self._places[essay.id]}. "
                "Make the ids differ, or if they name the writers, say so: --set essays.columns.author=id."
            )

    def _unused_names(self, known: set[str | None]) -> Iterator[str]:
        for setting in ("drop_l1s", "rename_l1s"):
            labels = getattr(self.settings, setting)
            if absent := [label for label in labels if label_key(label) not in known]:
                yield f"essays.{setting} names {some_of(map(repr, absent))}, which no essay has."

    def _doubtful_l1s(self, kept: Mapping[str, str]) -> Iterator[str]:
        """Warnings of labels that the settings do not name, since those are meant."""
        renames = self.settings.rename_l1s
        named = set(map(label_key, (*self.settings.keep_l1s, *renames)))
        usual = usual_spellings(self.counts["l1"])
        doubtful = {
            label: usual[label] for label in kept if is_placeholder(label) and label_key(label) not in named
        }
        if doubtful:
            yield (
                "These labels look like placeholders, and are taken as L1s: "
                f"{self._with_sizes(doubtful)}. Leave them out with --drop-l1s."
            )
        for one, other in similar_labels(set(kept.values()) - set(renames.values()))[:_MOST_PAIRS_SHOWN]:
            yield (
                f"The L1s {shown(one)!r} and {shown(other)!r} look alike, and are kept apart. "
                "--rename-l1s can merge them."
            )

    def _sizes(self, names: Mapping[str, str]) -> Counter[str]:
        sizes = Counter[str]()
        for label, name in names.items():
            sizes[name] += self.counts["l1"][label]
        return sizes

    def _with_sizes(self, names: Mapping[str, str]) -> str:
        sizes = self._sizes(names).most_common()
        return some_of((f"{shown(name)} ({size:,})" for name, size in sizes), _MOST_L1S_SHOWN) or "none"
