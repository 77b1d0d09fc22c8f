"""What `explain` finds in the essays that it is given: each word's evidence, and the lists' example lines."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.labels import label_key, some_of
from nli_spark.errors import InputError
from nli_spark.explain.lists import Comparison
from nli_spark.explain.patterns import RunningText, find_patterns, with_tokens
from nli_spark.features.cross_entropy import kenlm_scores
from nli_spark.features.terms import WORDS, Question
from nli_spark.model.model import Model
from nli_spark.model.scorer import Scorer
from nli_spark.settings import ExplainSettings
from nli_spark.storage.batches import in_blocks
from nli_spark.storage.stages import Stage

MOST_ESSAYS = 2000
_BYTES_OF_A_WORD = 6
_MOST_USES_TRIED = 1000
_CONTEXT_CHARACTERS = 45


@dataclass(frozen=True)
class Explanation:
    answer: dict[str, Any]  # its verdict, its `id`, its `given_l1`, and its `text` as the model saw it
    l1: str
    against: str
    words: list[float]  # for each of the text's WORDS
    in_text: dict[str, float]  # the same evidence, by its source
    elsewhere: dict[str, float]

    @property
    def difference(self) -> float:
        return sum(self.words) + sum(self.elsewhere.values())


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


def explanations(scorer: Scorer, texts: pa.RecordBatch, settings: ExplainSettings) -> Iterator[Explanation]:
    """Each text's evidence for one L1 against another. An open side takes the likeliest L1."""
    others = [label for label in scorer.labels if label not in (settings.l1, settings.against)]
    for essays in map(scorer.annotated, in_blocks([texts])):
        for row, verdict in enumerate(scorer.verdicts(essays).to_pylist(maps_as_pydicts="strict")):
            likeliest = iter(sorted(others, key=verdict["scores"].get, reverse=True))
            l1 = settings.l1 or next(likeliest)
            against = settings.against or next(likeliest)
            yield _explained(scorer, essays.slice(row, 1), verdict, l1, against)


def _explained(scorer: Scorer, essay: pa.RecordBatch, verdict: dict, l1: str, against: str) -> Explanation:
    of_kenlm = kenlm_scores(essay, scorer.classifier.kenlm_files, scorer.kenlm)
    question = Question(essay, of_kenlm, scorer.labels.index(l1), scorer.labels.index(against))
    found, text = scorer.classifier.explain(question), question.text
    answer = verdict | {"id": essay["id"][0].as_py(), "given_l1": essay["l1"][0].as_py(), "text": text}
    in_text = {source: float(terms.values.sum()) for source, terms in found.in_text.items()}
    if not len(WORDS.occurrences(text).keys):
        elsewhere = found.elsewhere | {"white space": sum(in_text.values())}
        return Explanation(answer, l1, against, words=[], in_text={}, elsewhere=elsewhere)
    words = np.sum([terms.by_word(text) for terms in found.in_text.values()], axis=0).tolist()
    return Explanation(answer, l1, against, words, in_text, found.elsewhere)


def add_examples(lists: Iterable[Comparison], model: Model, read: Stage, settings: ExplainSettings) -> None:
    """Give each shown entry lines of the given essays, or of a sample of `max_words` of them."""
    random = np.random.default_rng(0)
    share = settings.max_words * _BYTES_OF_A_WORD / max(read.details["text_bytes"], 1)
    sample = (batch.filter(random.random(len(batch)) < share) for batch in read.batches())
    blocks = [model.scorer.annotated(block) for block in in_blocks(sample)]
    if not any(text.strip() for block in blocks for text in block["text"].to_pylist()):
        return
    essays = pa.Table.from_batches(blocks)
    spelling = {label_key(label): label for label in model.labels}
    l1s = [l1 and spelling.get(label_key(l1), l1) for l1 in essays["l1"].to_pylist()]
    writers = pd.factorize(pc.coalesce(essays["author"], essays["id"]).to_pandas())[0]
    tokenized = pa.concat_tables(with_tokens(model.annotator, block) for block in blocks)
    text = RunningText(tokenized, model.annotator.language)
    patterns, is_used_at = find_patterns(text, writers, None, least_uses=1)
    # A run of tokens is looked up by its spelling, because which list it is in depends on the corpus.
    names = patterns["spelling"].fillna(patterns["ngram"]).drop_duplicates()
    numbers = dict(zip(names, names.index, strict=True))

    def lines(entry: Any, comparison: Comparison) -> list[dict[str, str | None]]:
        """By different writers of the side that uses the pattern more. An essay with no L1 serves both."""
        if (number := numbers.get(entry.spelling or entry.ngram)) is None:
            return []
        by_writer: dict[int, dict[str, str | None]] = {}
        places = is_used_at[number].indices
        tried = places[:: 1 + len(places) // _MOST_USES_TRIED]
        # Shuffled, or the same few essays would be quoted for every frequent word.
        for place in np.random.default_rng(number).permutation(tried):
            essay = text.essays[place]
            l1 = l1s[essay]
            is_other = l1 == comparison.against if comparison.against else l1 != comparison.l1
            if l1 is None or (l1 == comparison.l1 if entry.direction == "overused" else is_other):
                line = _line(text.texts[essay], text.starts[place], text.ends[place + entry.length - 1])
                by_writer.setdefault(writers[essay], {"l1": l1, **line})
            if len(by_writer) == settings.examples:
                break
        return list(by_writer.values())

    for comparison in lists:
        rows = comparison.entries.itertuples()
        comparison.entries["examples"] = [lines(row, comparison) if row.is_shown else None for row in rows]


def _line(text: str, start: int, end: int) -> dict[str, str]:
    """A span of the text as `match`, and the whole words `before` and `after` it."""
    before, after = text[max(start - _CONTEXT_CHARACTERS, 0) : start], text[end : end + _CONTEXT_CHARACTERS]
    if start > _CONTEXT_CHARACTERS:
        before = "…" + re.sub(r"^\S*(?=\s)", "", before)
    if end + _CONTEXT_CHARACTERS < len(text):
        after = re.sub(r"(?<=\s)\S*$", "", after) + "…"
    pieces = {"before": before, "match": text[start:end], "after": after}
    return {name: re.sub(r"\s+", " ", piece) for name, piece in pieces.items()}
