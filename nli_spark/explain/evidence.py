"""Essays with their words' evidence for one L1 against another, from a trained model."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.corpus.essays.labels import some_of
from nli_spark.errors import InputError, SettingsError
from nli_spark.features.cross_entropy import kenlm_scores
from nli_spark.features.terms import WORDS, Question
from nli_spark.model.model import Model
from nli_spark.settings import Settings

MOST_ESSAYS = 2000
_MODEL_PAGE_ALONE = "Leave out --essays to get the model's page, or train --system ensemble."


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


@dataclass(frozen=True)
class Explainer:
    model: Model
    settings: Settings

    def explain(self, texts: Iterable[pa.RecordBatch]) -> Iterator[Explanation]:
        """For batches of TEXT_SCHEMA, in the order of their ids."""
        scorer = self.model.scorer(self.settings.undetermined)
        for block in self.model.prepared(self._chosen(texts)):
            essays = self.model.annotator.finish(block)
            for row, verdict in enumerate(scorer.answer(block).to_pylist()):
                yield self._explained(essays.slice(row, 1), verdict)

    def _chosen(self, texts: Iterable[pa.RecordBatch]) -> pa.RecordBatch:
        path, ids, chosen = self.settings.essays.path, self.settings.explain.ids, []
        for batch in texts:
            chosen.append(batch.filter(pc.is_in(batch["id"], pa.array(ids))) if ids else batch)
            if sum(map(len, chosen)) > MOST_ESSAYS:
                raise InputError(
                    f"{path} has over {MOST_ESSAYS:,} essays, and explain writes a page for each. "
                    "Choose some with --ids."
                )
        essays = pa.concat_batches(chosen).sort_by("id")
        found = set(essays["id"].to_pylist())
        if missing := [essay for essay in ids if essay not in found]:
            raise InputError(f"{path} has no essay with the id {some_of(missing)}. Check --ids.")
        return essays

    def _explained(self, essay: pa.RecordBatch, verdict: dict[str, Any]) -> Explanation:
        model, (l1, against) = self.model, self._pair(dict(verdict["scores"]))
        of_kenlm = kenlm_scores(essay, model.classifier.kenlm_files, model.kenlm)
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

    def _pair(self, scores: Mapping[str, float]) -> tuple[str, str]:
        l1, against = self.settings.explain.l1, self.settings.explain.against
        others = (label for label in self.model.labels if label not in (l1, against))
        best = iter(sorted(others, key=lambda label: -scores[label]))
        return l1 or next(best), against or next(best)


def explainer_of(settings: Settings, model: Model) -> Explainer:
    """It refuses a model whose scores are no sum over words, and L1s that the model does not have."""
    check_contrast(model, settings.explain.l1, settings.explain.against)
    if kind := model.classifier.why_unexplained:
        raise SettingsError(
            f"{settings.model} is {kind}, whose scores are no sum over words, so its essays cannot be "
            f"shaded. {_MODEL_PAGE_ALONE}"
        )
    return Explainer(model, settings)


def check_contrast(model: Model, l1: str | None, against: str | None) -> None:
    for flag, label in ("--l1", l1), ("--against", against):
        if label is not None and label not in model.labels:
            raise SettingsError(
                f"{flag} is {label!r}. Give one of the model's L1s: {', '.join(model.labels)}."
            )
    if l1 is not None and l1 == against:
        raise SettingsError(f"--l1 and --against are both {l1!r}. Give two different L1s.")
