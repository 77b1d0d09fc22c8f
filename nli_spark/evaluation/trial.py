"""A system's answers for held-out essays, with all that a report says of how they were held out."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from nli_spark.annotate.corpus import Corpus, load_corpus, sample_notice
from nli_spark.annotate.tagger import Tagger
from nli_spark.evaluation.confounds import PromptAlone, metadata_predictions, prompt_alone_in_new_folds
from nli_spark.evaluation.cross_validation import cross_validate, cross_validate_baseline
from nli_spark.evaluation.learning_curve import learning_curve
from nli_spark.evaluation.predictions import Predictions
from nli_spark.evaluation.provenance import corpus_checksums
from nli_spark.evaluation.splits import Protocol, choose_protocol, essays_on_seen_prompts
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.stages import StageCache
from nli_spark.systems.registry import system_class

NO_WORDS = "they have no words"


@dataclass(frozen=True)
class Trial:
    system: str
    protocol: str
    labels: tuple[str, ...]
    essays: pd.DataFrame  # the held-out ones, as `predictions` orders them; `fold` names what held each out
    predictions: Predictions
    baseline: Predictions | None
    prompt_alone: PromptAlone | None
    training_essays: int
    left_out: dict[str, int]  # by reason
    empty_ids: tuple[str, ...]
    notice: str | None
    warnings: tuple[str, ...]
    checksums: dict[str, Any]  # of each corpus, by its flag
    settings: dict[str, Any]
    learning_curve: list[dict[str, Any]] | None = None
    tagger: Tagger | None = None
    model: str | None = None  # the fingerprint of a model that was trained before
    unknown_l1s: tuple[str, ...] = ()  # those of `labels` that this model was not trained on


def cross_validated(settings: Settings, cache: StageCache, runner: Runner) -> Trial:
    own = settings.evaluate
    corpus = load_corpus(settings, cache, runner, system_class(settings.system).layers(settings))
    protocol = choose_protocol(corpus, own.scheme, own.folds, settings.seed, new_prompts=settings.new_prompts)
    predictions = cross_validate(settings, cache, runner, corpus, protocol)
    baseline = (
        cross_validate_baseline(settings, cache, runner, corpus, protocol)
        if wants_baseline(settings)
        else None
    )
    curve = (
        learning_curve(settings, cache, runner, corpus, protocol, predictions, baseline)
        if own.learning_curve
        else None
    )
    folds = [protocol.splits[position].name for position in predictions.folds]
    return Trial(
        system=settings.system,
        protocol=protocol.description,
        labels=corpus.labels,
        essays=corpus.essays.iloc[protocol.tested].reset_index(drop=True).assign(fold=folds),
        predictions=predictions,
        baseline=baseline,
        prompt_alone=_prompt_alone(settings, corpus, protocol, predictions),
        training_essays=len(protocol.trained_on),
        left_out=left_out(corpus, protocol),
        empty_ids=corpus.empty_ids,
        notice=sample_notice(settings),
        warnings=(*protocol.warnings, *corpus.warnings),
        checksums={"essays": corpus_checksums(settings, cache)},
        settings=settings.for_the_record(),
        learning_curve=curve,
        tagger=corpus.annotator.tagger,
    )


def wants_baseline(settings: Settings) -> bool:
    return settings.evaluate.baseline and settings.system != "tfidf"


def left_out(corpus: Corpus, protocol: Protocol) -> dict[str, int]:
    """The essays that were neither trained on nor scored, by reason."""
    empty = {NO_WORDS: len(corpus.empty_ids)} if corpus.empty_ids else {}
    return corpus.left_out | empty | protocol.left_out


def _prompt_alone(
    settings: Settings, corpus: Corpus, protocol: Protocol, answers: Predictions
) -> PromptAlone | None:
    essays = corpus.essays
    if not essays_on_seen_prompts(essays, protocol):
        held_out = essays.iloc[protocol.tested]
        return prompt_alone_in_new_folds(held_out, answers, settings.evaluate.folds, settings.seed, False)
    found = metadata_predictions(essays[["prompt"]], corpus.targets, corpus.groups, protocol.splits)
    return PromptAlone(found, "the same folds", seen_in_training=True) if found else None
