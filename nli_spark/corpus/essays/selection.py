"""Which essays of a corpus are trained on. Every other is counted, with the reason."""

from collections import Counter
from collections.abc import Iterator, Mapping

from nli_spark.corpus.essays.discovery import Discovery
from nli_spark.corpus.essays.l1_choice import L1Choice, allows_no_l1
from nli_spark.corpus.essays.labels import SPLITS, shown
from nli_spark.corpus.essays.reading import EssayReader
from nli_spark.corpus.essays.record import EMPTY_FILE, Essay, file_id, is_loose
from nli_spark.corpus.essays.sheet import NO_ROW, NO_TEXT
from nli_spark.errors import InputError
from nli_spark.settings.corpus import EssaySettings

_OR_DROP = "or leave such essays out with --drop-l1s NA"


class Selection:
    """`left_out` and `warnings` are whole once `essays` has run to its end."""

    def __init__(self, found: Discovery, settings: EssaySettings, *, labelled: bool) -> None:
        self.left_out = Counter[str]()
        self.warnings: list[str] = []
        self._found, self._labelled = found, labelled
        self._reader = EssayReader(found.root, settings, found.files)
        self.sheet = self._reader.sheet

    def essays(self) -> Iterator[Essay]:
        files = self._found.files
        # In <L1>/<id>.txt the name alone is the id, unless two folders use the same one.
        names_are_ids = self._labelled and len({file_id(file.location.name) for file in files}) == len(files)
        for essay in self._reader.essays(files):
            if names_are_ids and essay.id == file_id(essay.source):
                essay.id = file_id(essay.source.rpartition("/")[2])
            if essay.problem == EMPTY_FILE:
                self.warnings.append(f"{essay.source} is an empty file.")
            elif essay.left_out and (self._labelled or essay.left_out != NO_ROW):
                self.left_out[essay.left_out] += 1
            else:
                yield essay
        self.left_out += Counter({"they are of a test set that has no labels": self._found.unlabelled})
        if self.sheet:
            self.left_out += Counter({NO_TEXT: len(self.sheet.rows_without_text)})
            self.warnings += self.sheet.warnings()

    def leave_out(self, l1s: Mapping[str | None, int], choice: L1Choice) -> None:
        """Count the essays of the L1s that are not chosen."""
        for l1, count in l1s.items():
            if l1 in choice.reasons:
                self.left_out[choice.reasons[l1]] += count
        self.warnings += choice.warnings

    def nothing_left(self) -> InputError:
        root = self._found.root
        if not self.left_out:
            return InputError(f"{root} holds no essays. docs/corpora.md lists the layouts that are read.")
        reasons = "; ".join(f"{count:,} as {reason}" for reason, count in self.left_out.most_common())
        sentences = [f"Every essay of {root} is left out: {reasons}.", *self.warnings]
        if NO_ROW in self.left_out:
            sentences.append(
                "Name the sheet's column that has the files' names: --set essays.columns.id=NAME"
            )
        return InputError(" ".join(sentences))


def training_problem(essay: Essay, settings: EssaySettings) -> str | None:
    """Why an essay that can be scored cannot be trained on."""
    if essay.split and essay.split not in SPLITS:
        return (
            f"its split is {shown(essay.split)!r}, not train, dev or test. "
            "Mend it, or ignore the column: --set essays.columns.split="
        )
    if essay.l1 or allows_no_l1(settings):
        return None
    if is_loose(essay.source) and not settings.metadata:
        return (
            "it has no L1. Put it in a folder <L1>/ right below --essays, "
            f"give a sheet of labels with --metadata, {_OR_DROP}"
        )
    return f"it has no L1. Fill it in, name its column with --set essays.columns.l1=NAME, {_OR_DROP}"


def repeated_id_problem(essay_id: str, first_place: str) -> str:
    return (
        f"its id {shown(essay_id)!r} is also that of {first_place}. Make the ids differ, "
        "or if they name the writers, say so: --set essays.columns.author=id"
    )
