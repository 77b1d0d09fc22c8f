"""What `explain` finds in the essays that it is given: each word's evidence, and the lists' example lines."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from nli_spark.corpus.labels import label_key, some_of
from nli_spark.errors import InputError, SettingsError
from nli_spark.explain.lists import Comparison, Lists
from nli_spark.explain.patterns import find_patterns
from nli_spark.explain.text import RunningText, located_tokens
from nli_spark.features.cross_entropy import kenlm_scores
from nli_spark.features.terms import WORDS, Question
from nli_spark.model.model import Model
from nli_spark.model.scorer import Scorer
from nli_spark.settings.jobs import ExplainSettings
from nli_spark.storage.batches import in_blocks
from nli_spark.storage.stages import Stage

MOST_ESSAYS = 2000
_BYTES_OF_A_WORD = 6
_MOST_USES_TRIED = 1000
_CONTEXT_CHARACTERS = 45


@dataclass(frozen=True)
class Explanation:
    id: str
    text: str  # as the model saw it
    given_l1: str | None
    predicted: str
    reason: str | None  # why it is undetermined
    probabilities: dict[str, float]
    l1: str
    against: str
    words: list[float]  # for each of the text's WORDS
    in_text: dict[str, float]  # the same evidence, by its source
    elsewhere: dict[str, float]

    @property
    def difference(self) -> float:
        return sum(self.words) + sum(self.elsewhere.values())


def check_choices(model: Model, settings: ExplainSettings) -> None:
    for flag, label in ("--l1", settings.l1), ("--against", settings.against):
        if label is not None and label not in model.labels:
            raise SettingsError(
                f"{flag} is {label!r}. Give one of the model's L1s: {', '.join(model.labels)}."
            )
    if settings.l1 is not None and settings.l1 == settings.against:
        raise SettingsError(f"--l1 and --against are both {settings.l1!r}. Give two different L1s.")
    if settings.ids and (obstacle := why_unshaded(model, len(settings.ids))):
        raise SettingsError(f"{obstacle} Without --ids, the essays give the lists their example lines.")


def why_unshaded(model: Model, essays: int) -> str | None:
    """Why so many essays cannot each get a page from this model, if they cannot."""
    if kind := model.classifier.why_unexplained:
        return f"No essay is shaded: the model is {kind}, whose scores are no sum over words."
    if essays > MOST_ESSAYS:
        return f"No essay is shaded: {essays:,} are too many. Choose up to {MOST_ESSAYS:,} with --ids."
    return None


def chosen_essays(read: Stage, ids: Sequence[str]) -> pa.RecordBatch:
    """Those with these ids, or all, in the order of their ids."""
    batches = [
        batch.filter(pc.is_in(batch["id"], pa.array(ids))) if ids else batch for batch in read.batches()
    ]
    essays = pa.concat_batches(batches).sort_by("id")
    if missing := sorted(set(ids).difference(essays["id"].to_pylist())):
        raise InputError(f"--essays has no essay with the id {some_of(missing)}. Check --ids.")
    return essays


def explanations(
    model: Model, scorer: Scorer, texts: pa.RecordBatch, settings: ExplainSettings
) -> Iterator[Explanation]:
    """Each text's evidence for one L1 against another. An open side takes the likeliest L1."""
    for essays in map(scorer.annotated, in_blocks([texts])):
        for row, verdict in enumerate(scorer.verdicts(essays).to_pylist()):
            scores = dict(verdict["scores"])
            others = [label for label in model.labels if label not in (settings.l1, settings.against)]
            best = iter(sorted(others, key=lambda label: -scores[label]))
            l1, against = settings.l1 or next(best), settings.against or next(best)
            yield _explained(model, essays.slice(row, 1), verdict, l1, against)


def _explained(
    model: Model, essay: pa.RecordBatch, verdict: dict[str, Any], l1: str, against: str
) -> Explanation:
    of_kenlm = kenlm_scores(essay, model.classifier.kenlm_files, model.scorer.kenlm)
    question = Question(essay, of_kenlm, model.labels.index(l1), model.labels.index(against))
    found, text = model.classifier.explain(question), question.text
    in_text = {source: float(terms.values.sum()) for source, terms in found.in_text.items()}
    elsewhere, words = found.elsewhere, []
    if len(WORDS.occurrences(text).keys):
        words = np.sum([terms.by_word(text) for terms in found.in_text.values()], axis=0).tolist()
    else:
        in_text, elsewhere = {}, {**elsewhere, "white space": sum(in_text.values())}
    return Explanation(
        id=essay["id"][0].as_py(),
        text=text,
        given_l1=essay["l1"][0].as_py(),
        predicted=verdict["predicted"],
        reason=verdict["reason"],
        probabilities=dict(verdict["probabilities"]),
        l1=l1,
        against=against,
        words=words,
        in_text=in_text,
        elsewhere=elsewhere,
    )


def add_examples(
    lists: Iterable[Lists], model: Model, scorer: Scorer, read: Stage, settings: ExplainSettings
) -> None:
    """Give each shown entry lines of the given essays, or of a sample of `max_words` of them."""
    random = np.random.default_rng(0)
    share = settings.max_words * _BYTES_OF_A_WORD / max(read.details["text_bytes"], 1)
    sample = (batch.filter(random.random(len(batch)) < share) for batch in read.batches())
    blocks = [scorer.annotated(block) for block in in_blocks(sample)]
    texts = [text for block in blocks for text in block["text"].to_pylist()]
    if not any(map(str.strip, texts)):
        return
    essays, annotator = pa.Table.from_batches(blocks), model.annotator
    spelling = {label_key(label): label for label in model.labels}
    l1s = [l1 and spelling.get(label_key(l1), l1) for l1 in essays["l1"].to_pylist()]
    writers = pd.factorize(pc.coalesce(essays["author"], essays["id"]).to_pandas())[0]
    text = RunningText(
        pa.concat_tables(located_tokens(block, annotator) for block in blocks), annotator.language
    )
    found = find_patterns(text, writers, None, least_uses=1)
    # A run of tokens is looked up by its spelling, because which list it is in depends on the corpus.
    names = found.table["spelling"].fillna(found.table["ngram"]).drop_duplicates()
    numbers = dict(zip(names, names.index, strict=True))
    cells, shape = (found.numbers, found.places), (len(found.table), len(text.essays))
    is_used_at = sparse.csr_matrix((np.ones(len(found.places), bool), cells), shape)

    def lines(entry: Any, comparison: Comparison) -> list[dict[str, str | None]]:
        """By different writers of the side that uses the pattern more. An essay with no L1 serves both."""
        if (number := numbers.get(entry.spelling or entry.ngram)) is None:
            return []
        places, by_writer = is_used_at[number].indices, dict[int, dict[str, str | None]]()
        tried = places[:: 1 + len(places) // _MOST_USES_TRIED]
        # Shuffled, or the same few essays would be quoted for every frequent word.
        for place in np.random.default_rng(number).permutation(tried):
            essay = text.essays[place]
            l1 = l1s[essay]
            is_other = l1 == comparison.against if comparison.against else l1 != comparison.l1
            if l1 is None or (l1 == comparison.l1 if entry.direction == "overused" else is_other):
                line = _line(texts[essay], text.starts[place], text.ends[place + entry.length - 1])
                by_writer.setdefault(writers[essay], {"l1": l1, **line})
            if len(by_writer) == settings.examples:
                break
        return list(by_writer.values())

    for comparison, entries in lists:
        entries["examples"] = [
            lines(row, comparison) if row.is_shown else None for row in entries.itertuples()
        ]


def _line(text: str, start: int, end: int) -> dict[str, str]:
    """A span of the text as `match`, and the whole words `before` and `after` it."""
    before, after = text[max(start - _CONTEXT_CHARACTERS, 0) : start], text[end : end + _CONTEXT_CHARACTERS]
    if start > _CONTEXT_CHARACTERS:
        before = "…" + re.sub(r"^\S*(?=\s)", "", before)
    if end + _CONTEXT_CHARACTERS < len(text):
        after = re.sub(r"(?<=\s)\S*$", "", after) + "…"
    pieces = {"before": before, "match": text[start:end], "after": after}
    return {name: re.sub(r"\s+", " ", piece) for name, piece in pieces.items()}
