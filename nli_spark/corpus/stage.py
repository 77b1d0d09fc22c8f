"""The essays that the settings name, checked and stored as one table. Each that is left out is counted."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.discovery import content_key, discover
from nli_spark.corpus.metadata import described_files, sheet_state
from nli_spark.corpus.reading import EssayReader, in_batches, log_left_out
from nli_spark.corpus.schema import TEXT_SCHEMA, Essay
from nli_spark.corpus.selection import Selection
from nli_spark.corpus.treebank import written_text
from nli_spark.errors import InputError
from nli_spark.settings import Settings
from nli_spark.storage.location import Location
from nli_spark.storage.parts import write_parts
from nli_spark.storage.stages import Stage, StageCache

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

    Its details have the number of `essays`, their `text_bytes` in UTF-8, `left_out` (the number of essays
    for each reason) and `warnings`. Essays `to_test` a model on may lack L1s that the settings name.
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
        reader = EssayReader(essays, [*found.files, *tested], labelled=labelled)
        return _store(Selection(found, reader, tells_of_rows=tells_of_rows), folder / "table", to_test)

    stage = cache.stage("Reading the essays", key, store)
    has_language = "language" in settings.annotate.model_fields_set
    if labelled and not to_test and not has_language and stage.details["is_foreign"]:
        raise InputError(
            f"The essays of {essays.name} are not in English, which is the default. "
            "Name their language, as in --language es. If they are in English, give --language en."
        )
    if stage.is_first_use:
        log_left_out(stage.details["left_out"], stage.details["warnings"])
    return stage


def _store(selection: Selection, table: Location, to_test: bool) -> dict[str, Any]:
    """Write the table's parts, and give the stage's details."""
    sizes, words = Counter[str](), Counter[str]()

    def measured(batch: pa.RecordBatch) -> pa.RecordBatch:
        sizes.update(essays=len(batch), text_bytes=pc.sum(pc.binary_length(batch["text"])).as_py())
        for at in range(0, len(batch), 1 + len(batch) // _TEXTS_SAMPLED_OF_A_BATCH):
            words.update(first_words(written_text(batch["text"][at].as_py(), batch["form"][at].as_py())))
        return batch

    write_parts(map(measured, _relabelled(selection, to_test)), table)
    if not sizes:
        raise selection.nothing_left()
    return {
        **sizes,
        "is_foreign": is_foreign(words),
        "left_out": dict(selection.left_out),
        "warnings": selection.warnings,
    }


def _relabelled(selection: Selection, to_test: bool) -> Iterator[pa.RecordBatch]:
    """A label's usual spelling and an L1's size are known only at the end, so the essays wait in a file."""
    with tempfile.TemporaryFile() as spool:
        with pa.ipc.new_stream(spool, TEXT_SCHEMA) as writer:
            for batch in in_batches(_checked(selection), TEXT_SCHEMA):
                writer.write_batch(batch)
        names = selection.label_names()
        if selection.reader.labelled:
            names["l1"] = selection.choose_l1s(names["l1"], to_test=to_test)
        spool.seek(0)
        for batch in pa.ipc.open_stream(spool):
            columns = dict(zip(TEXT_SCHEMA.names, batch.columns, strict=True))
            for column, of_labels in names.items():
                columns[column] = list(map(of_labels.get, batch[column].to_pylist()))
            renamed = pa.record_batch(columns, TEXT_SCHEMA)
            kept = renamed.filter(renamed["l1"].is_valid()) if selection.reader.labelled else renamed
            if len(kept):
                yield kept


def _checked(selection: Selection) -> Iterator[Essay]:
    for essay in selection.essays():
        if problem := essay.problem or (selection.reader.labelled and selection.training_problem(essay)):
            raise InputError(f"{selection.found.base}{essay.place}: {problem}.")
        yield essay
    if selection.repeated_id:
        raise InputError(selection.found.base + selection.repeated_id)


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
