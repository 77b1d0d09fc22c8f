"""The texts that `identify` is given, and their answers one by one."""

import io
import sys
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass

import pyarrow as pa

from nli_spark.corpus.essays import read_essays
from nli_spark.corpus.essays.record import READ_SCHEMA
from nli_spark.errors import InputError
from nli_spark.model.model import Model
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.settings.corpus import EssaySettings
from nli_spark.settings.model import UndeterminedSettings
from nli_spark.storage.location import Location


@dataclass(frozen=True)
class Answer:
    id: str | None  # None for a string
    predicted: str | None  # None for a text that could not be read
    reason: str | None  # why it is undetermined, or was not read
    probability: float | None = None
    top: tuple[str, ...] = ()
    probabilities: dict[str, float] | None = None


def given_texts(settings: Settings, layers: Set[str]) -> Iterable[pa.RecordBatch]:
    """Batches of READ_SCHEMA. A text in a file must bring these `layers` as CoNLL-U."""
    if settings.essays.path:
        return read_essays(Location.parse(settings.essays.path), settings.essays, layers=layers)
    text = _standard_input(settings.essays) if settings.identify.text is None else settings.identify.text
    form = "tokenized" if settings.essays.tokenized else "raw"
    return [pa.RecordBatch.from_pylist([{"text": text, "form": form}], READ_SCHEMA)]


def answers_for(
    model: Model, batches: Iterable[pa.RecordBatch], limits: UndeterminedSettings
) -> Iterator[Answer]:
    for batch in batches:
        verdicts = iter(model.answers(batch.filter(batch["problem"].is_null()), limits).to_pylist())
        for essay in batch.select(["id", "problem"]).to_pylist():
            if essay["problem"]:
                yield Answer(essay["id"], None, essay["problem"])
                continue
            found = next(verdicts)
            yield Answer(
                id=essay["id"],
                predicted=found["predicted"],
                reason=found["reason"],
                probability=found["probability"],
                top=tuple(found["top"]),
                probabilities=dict(found["probabilities"]),
            )


def _standard_input(settings: EssaySettings) -> str:
    """All of it is one text. Of a text that is too long, enough is read to show that."""
    if sys.stdin.isatty():
        log.info("Type or paste the text, and end it with Ctrl-D on a line of its own.")
    try:
        text = io.TextIOWrapper(sys.stdin.buffer, settings.encoding).read(5 * settings.max_characters)
    except UnicodeError:
        raise InputError(
            f"Standard input is not in the encoding {settings.encoding}. Name its own with --encoding."
        ) from None
    if not text.strip():
        raise InputError("No text was given. Give --text STRING or --essays PATH, or pipe a text in.")
    return text
