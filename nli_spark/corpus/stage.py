"""The essays that the settings name, checked and stored as one table. Each that is left out is counted."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.discovery import Discovery, EssayFile, content_key, discover
from nli_spark.corpus.labels import (
    LABEL_COLUMNS,
    SPLITS,
    allows_no_l1,
    choose_l1s,
    l1_names,
    shown,
    usual_spellings,
)
from nli_spark.corpus.metadata import NO_ROW, NO_TEXT, described_files, sheet_state
from nli_spark.corpus.reading import EssayReader, in_batches, plain_text
from nli_spark.corpus.schema import EMPTY, EMPTY_FILE, TEXT_SCHEMA, Essay
from nli_spark.corpus.text_files import file_id, is_loose
from nli_spark.errors import InputError
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.settings.corpus import EssaySettings
from nli_spark.storage.location import Location
from nli_spark.storage.parts import write_parts
from nli_spark.storage.stages import Stage, StageCache

NO_L1 = "they have no L1"
_OR_DROP = "or leave such essays out with --drop-l1s NA"

# Essays that plainly are not English are told by the first words of a sample.
_TEXTS_SAMPLED_OF_A_BATCH = 25
_CHARACTERS_SAMPLED = 500
_ENGLISH = "the and of to is that it you for with have are was this not but they my be we"
# Frequent words that have no accent. Languages that are not listed are told by their letters.
_OTHER_LANGUAGES = {
    "Spanish": "de la que el en y los las del se por una es su con pero muy mi",
    "Portuguese": "os uma com mais eu em da",
    "French": "le les des et est je un une du pour pas nous vous qui dans",
    "Italian": "di che il e sono per della ho ti ci ma",
    "German": "und der die das ich ist nicht zu ein eine mit sie wir",
    "Dutch": "het een ik van niet dat zijn op",
    "Scandinavian": "och og att jag jeg det er ikke som av har",
    "Slavic": "nie na jest od za ze",
    "Finnish, Hungarian and Turkish": "ja ei oli az egy hogy nem bir ve bu",
    "Indonesian": "yang ini itu dengan tidak untuk saya",
    "Swahili and Tagalog": "ya wa kwa ang ng sa mga",
}
_LEAST_FOREIGN_SHARE = 0.1
_FEWEST_FOREIGN_WORDS = 5


def essay_stage(settings: Settings, cache: StageCache, *, labelled: bool, to_test: bool = False) -> Stage:
    """Read `essays.path` into a table of TEXT_SCHEMA. Every problem but an empty text is an error.

    Its details have `layout`, the number of `essays`, their `text_bytes` in UTF-8, `left_out` (the number of
    essays for each reason) and `warnings`. Essays `to_test` a model on may lack L1s that the settings name.
    """
    essays = settings.essays
    found = discover(essays, labelled=labelled)
    files = [
        (file.source, file.layout, file.encoding, file.labels, content_key(file.entry))
        for file in found.files
    ]
    # Where one sheet describes the training essays and a test folder, the rows of neither lack a text.
    test = settings.evaluate.test if essays.metadata else None
    tested = described_files(essays, test) if test and not to_test else []
    tells_of_rows = not (test and to_test)
    key = [found.base, files, found.unlabelled, sheet_state(essays), essays.model_dump(exclude={"path"})]
    key += [labelled, to_test, [file.source for file in tested], tells_of_rows]

    def store(folder: Location) -> dict[str, Any]:
        selection = Selection(found, essays, labelled=labelled, tested=tested, tells_of_rows=tells_of_rows)
        return _store(selection, folder / "table", to_test)

    told_of = len(cache.seen)
    stage = cache.stage("Reading the essays", key, store)
    has_language = "language" in settings.annotate.model_fields_set
    if labelled and not to_test and not has_language and stage.details["is_foreign"]:
        raise InputError(
            f"The essays of {essays.name} are not in English, which is the default. "
            "Name their language, as in --language es. If they are in English, give --language en."
        )
    # Once in each job, whether the stage is new or reused.
    if len(cache.seen) > told_of:
        for reason, count in stage.details["left_out"].items():
            log.info("%s essays are left out, as %s.", f"{count:,}", reason)
        for warning in stage.details["warnings"]:
            log.warning("%s", warning)
    return stage


class Selection:
    """The essays that are not left out. `left_out` and `warnings` are whole once `essays` has ended.

    If it `tells_of_rows`, those include the sheet's rows that fit no file, of these or of the `tested`.
    """

    def __init__(
        self,
        found: Discovery,
        settings: EssaySettings,
        *,
        labelled: bool,
        tested: Sequence[EssayFile] = (),
        tells_of_rows: bool = True,
    ) -> None:
        self.found, self.settings, self.labelled = found, settings, labelled
        self._tells_of_rows = tells_of_rows
        self.left_out = Counter[str]()
        self.warnings: list[str] = []
        self._reader = EssayReader(settings, [*found.files, *tested])
        self.sheet = self._reader.sheet

    def essays(self) -> Iterator[Essay]:
        self.found.report()
        files = self.found.files
        # In <L1>/<id>.txt the name alone is the id, unless two folders use the same one.
        names = [file_id(file.source.rpartition("/")[2]) for file in files]
        names_are_ids = self.labelled and len(set(names)) == len(files)
        for file, name in zip(files, names, strict=True):
            path_id = file_id(file.source)
            for essay in self._reader.essays(file):
                if names_are_ids and essay.id == path_id:
                    essay.id = name
                if essay.problem == EMPTY_FILE:
                    self.warnings.append(f"{essay.source} is an empty file.")
                elif essay.left_out and (self.labelled or essay.left_out != NO_ROW):
                    self.left_out[essay.left_out] += 1
                else:
                    yield essay
        self.left_out += Counter({"they are of a test set that has no labels": self.found.unlabelled})
        if self.sheet:
            self.warnings += self.sheet.warnings(with_rows=self._tells_of_rows)
            if self._tells_of_rows:
                self.left_out += Counter({NO_TEXT: len(self.sheet.rows_without_text)})

    def chosen_l1s(self, counts: Mapping[str, int], *, to_test: bool = False) -> dict[str, str]:
        """The name of each L1 that is kept, by its label as it was read. The other essays are counted."""
        names, left_out, warnings = choose_l1s(counts, self.settings, to_test=to_test)
        self.left_out += left_out
        self.warnings += warnings
        return names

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


def training_problem(essay: Essay, settings: EssaySettings) -> str | None:
    """Why an essay that can be scored cannot be trained on."""
    if essay.split and essay.split not in SPLITS:
        return (
            f"its split is {shown(essay.split)!r}, not train, dev or test. "
            "Correct it, or ignore the column: --set essays.columns.split="
        )
    if essay.l1 or allows_no_l1(settings):
        return None
    if settings.has_a_text_a_line:
        return f"it has no L1 in the format {settings.format}. Check the line and --format, {_OR_DROP}"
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


def _store(selection: Selection, table: Location, to_test: bool) -> dict[str, Any]:
    """Write the table's parts, and give the stage's details."""
    counts: dict[str, Counter[Any]] = {name: Counter() for name in LABEL_COLUMNS}
    ids = []
    # A label's usual spelling and an L1's size are known only once every essay has been read.
    with tempfile.TemporaryFile() as spool:
        with pa.ipc.new_stream(spool, TEXT_SCHEMA) as writer:
            for batch in in_batches(_checked(selection), TEXT_SCHEMA):
                writer.write_batch(batch)
                ids.append(batch["id"])
                for name in LABEL_COLUMNS:
                    counts[name].update(batch[name].to_pylist())
        _check_ids(selection, pa.chunked_array(ids, pa.string()))
        names = _label_names(selection, counts, to_test)
        sizes, words = Counter[str](), Counter[str]()

        def measured(batch: pa.RecordBatch) -> pa.RecordBatch:
            sizes.update(essays=len(batch), text_bytes=pc.sum(pc.binary_length(batch["text"])).as_py())
            for at in range(0, len(batch), 1 + len(batch) // _TEXTS_SAMPLED_OF_A_BATCH):
                words.update(first_words(plain_text(batch["text"][at].as_py(), batch["form"][at].as_py())))
            return batch

        write_parts(map(measured, _renamed(spool, names, selection.labelled)), table)
    if not sizes:
        raise selection.nothing_left()
    return {
        **sizes,
        "layout": selection.found.layout,
        "is_foreign": is_foreign(words),
        "left_out": dict(selection.left_out),
        "warnings": selection.warnings,
    }


def _checked(selection: Selection) -> Iterator[Essay]:
    for essay in selection.essays():
        problem = None if essay.problem == EMPTY else essay.problem
        if selection.labelled:
            problem = problem or training_problem(essay, selection.settings)
        if problem:
            raise InputError(f"{selection.found.base}{essay.place}: {problem}.")
        yield essay


def _check_ids(selection: Selection, ids: pa.ChunkedArray) -> None:
    """Only where an id is repeated are the files read again, so that no essay's place need be kept."""
    counted = ids.value_counts()
    if repeated := counted.field("values").filter(pc.greater(counted.field("counts"), 1))[:1].to_pylist():
        first, second, *_ = (essay.place for essay in selection.essays() if essay.id in repeated)
        raise InputError(f"{selection.found.base}{second}: {repeated_id_problem(repeated[0], first)}.")


def _label_names(
    selection: Selection, counts: Mapping[str, Counter[Any]], to_test: bool
) -> dict[str, dict[str, str]]:
    """For each column, what each spelling becomes. An L1 that is left out has no entry."""
    if not counts["l1"]:
        raise selection.nothing_left()
    given = {name: {label: n for label, n in counts[name].items() if label} for name in LABEL_COLUMNS}
    names = {name: usual_spellings(given[name]) for name in LABEL_COLUMNS}
    if not selection.labelled:
        return names | {"l1": l1_names(given["l1"], selection.settings)}
    selection.left_out += Counter({NO_L1: counts["l1"][None]})
    return names | {"l1": selection.chosen_l1s(given["l1"], to_test=to_test)}


def _renamed(spool: IO[bytes], names: dict[str, dict[str, str]], labelled: bool) -> Iterator[pa.RecordBatch]:
    spool.seek(0)
    for batch in pa.ipc.open_stream(spool):
        columns = dict(zip(TEXT_SCHEMA.names, batch.columns, strict=True))
        for column, of_labels in names.items():
            columns[column] = list(map(of_labels.get, batch[column].to_pylist()))
        renamed = pa.record_batch(columns, TEXT_SCHEMA)
        if len(kept := renamed.filter(renamed["l1"].is_valid()) if labelled else renamed):
            yield kept


def first_words(text: str) -> list[str]:
    """Enough of a text to tell its language."""
    return re.findall(r"[^\W\d_]+", text[:_CHARACTERS_SAMPLED].lower())


def is_foreign(words: Counter[str]) -> bool:
    """Whether many words are of another language, and twice as many as are English function words.

    A mere lack of English words is not enough, as a learner's short answers may have none.
    """
    listed = set(" ".join(_OTHER_LANGUAGES.values()).split())
    foreign = [count for word, count in words.items() if word in listed or not word.isascii()]
    english = sum(words[word] for word in _ENGLISH.split())
    least = max(_LEAST_FOREIGN_SHARE * words.total(), 2 * english)
    return len(foreign) >= _FEWEST_FOREIGN_WORDS and sum(foreign) > least
