"""A system's predictions for the held-out essays of a protocol. Each set of them is a cached stage."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

from nli_spark.annotate.corpus import Corpus
from nli_spark.evaluation.metrics import Predictions
from nli_spark.evaluation.splits import Protocol
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.arrays import Arrays, load_arrays, save_arrays
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache
from nli_spark.systems.adaptation import adapted
from nli_spark.systems.calibration import Calibration, fit_calibration
from nli_spark.systems.interface import HeldOut, Rows, Scores, Split, system_class

# No system reads these, or they reach it only through the corpus and the splits.
_IDLE_SETTINGS = {"out", "work", "model", "spark", "essays", "evaluate", "experiment", "predict", "explain"}


def cross_validate(
    settings: Settings,
    cache: StageCache,
    runner: Runner,
    corpus: Corpus,
    protocol: Protocol,
    calibrated: bool = True,
) -> Predictions:
    """Answers in the order of `protocol.tested`.

    Unless they are `calibrated`, they have no probabilities and no writers' answers, which saves most fits.
    """

    def predict() -> Arrays:
        system = system_class(settings.system)(settings, cache, runner, corpus)
        adapts = settings.evaluate.adapt
        has_choice = [len(np.unique(corpus.targets[split.train])) > 1 for split in protocol.splits]
        to_learn = [split for split, choice in zip(protocol.splits, has_choice, strict=True) if choice]
        results = iter(system.held_out(to_learn, calibrated or adapts) if to_learn else [])
        by_split = []
        for split, choice in zip(protocol.splits, has_choice, strict=True):
            held_out = next(results) if choice else _without_choice(corpus, split)
            final = adapted(settings, runner, corpus, split, held_out) if adapts and choice else held_out
            by_split.append(_answers(corpus, split, final, calibrated))
            if adapts:
                by_split[-1]["unadapted"] = held_out.scores.argmax(axis=1)
                by_split[-1]["is_adapted"] = np.full(len(split.test), final is not held_out)
        return {name: np.concatenate([found[name] for found in by_split]) for name in by_split[0]}

    key = [_key(settings, corpus, protocol), calibrated]
    found = _cached(cache, f"Cross-validating {settings.system}", key, predict)
    return Predictions(truth=corpus.targets[protocol.tested], groups=corpus.groups[protocol.tested], **found)


def cross_validate_sentences(
    settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus, protocol: Protocol
) -> tuple[Predictions, Rows]:
    """The stacked system's sentence classifier, judged on each held-out sentence, and their folds."""

    def predict() -> Arrays:
        system: Any = system_class("stacked")(settings, cache, runner, corpus)
        truth, predicted = zip(*system.sentence_predictions(protocol.splits), strict=True)
        return {"truth": np.concatenate(truth), "predicted": np.concatenate(predicted)}

    found = _cached(cache, "Cross-validating sentences", _key(settings, corpus, protocol), predict)
    sentences = pc.list_value_length(corpus.annotated["tokens"]).to_numpy()[protocol.tested]
    groups = corpus.groups[protocol.tested].repeat(sentences)
    return Predictions(groups=groups, **found), protocol.folds.repeat(sentences)


def metadata_predictions(
    metadata: pd.DataFrame, targets: Rows, groups: Rows, splits: list[Split]
) -> Predictions | None:
    """What a logistic regression on these columns alone predicts. None where they are the same throughout."""
    metadata = metadata.fillna("")
    if (metadata.nunique() < 2).all():
        return None
    # Only the set of values is shared with held-out essays: one unseen in training gets no weight.
    features = OneHotEncoder().fit_transform(metadata)
    predicted = []
    for split in splits:
        known = targets[split.train]
        if len(np.unique(known)) < 2:
            predicted.append(np.full(len(split.test), known[0] if len(known) else 0))
            continue
        classifier = LogisticRegression(class_weight="balanced", max_iter=1000)
        predicted.append(classifier.fit(features[split.train], known).predict(features[split.test]))
    rows = np.concatenate([split.test for split in splits])
    return Predictions(targets[rows], np.concatenate(predicted), groups[rows])


def baseline_settings(settings: Settings) -> Settings | None:
    """Those of the unadapted TF-IDF system that stands beside this one, if it is wanted."""
    if not settings.evaluate.baseline or settings.system == "tfidf":
        return None
    return settings.changed({"system": "tfidf", "evaluate.adapt": False, "adapt_to": None})


def writers_answers(calibration: Calibration, scores: Scores, words: Rows, authors: pd.Series) -> Rows:
    """For each essay, the answer for all of its author's essays. One with no author stands alone."""
    writers, known = pd.factorize(authors)
    writers[writers < 0] = len(known) + np.arange(np.count_nonzero(writers < 0))
    return calibration.of_writers(scores, words, writers).argmax(axis=1)[writers]


def training_key(settings: Settings, corpus: Corpus) -> list[Any]:
    """All that training depends on. A new setting counts until it is listed as idle.

    The corpus's fingerprint covers the essays and their annotator. A background is too large to read, so its
    files count by their versions.
    """
    backgrounds = filter(None, [settings.background.path, settings.cross_entropy.background_models])
    files = [entry for path in map(Location.parse, backgrounds) if path.exists() for entry in path.walk()]
    own = settings.model_dump(mode="json", exclude=_IDLE_SETTINGS)
    return [corpus.fingerprint, corpus.targets, corpus.groups, [entry.version for entry in files], own]


def _key(settings: Settings, corpus: Corpus, protocol: Protocol) -> list[Any]:
    splits = [(split.train, split.test) for split in protocol.splits]
    return [training_key(settings, corpus), splits, settings.evaluate.adapt]


def _cached(cache: StageCache, title: str, key: Any, compute: Callable[[], Arrays]) -> Arrays:
    stage = cache.stage(title, key, lambda folder: save_arrays(folder / "predictions.npz", compute()))
    return load_arrays(stage.folder / "predictions.npz")


def _without_choice(corpus: Corpus, split: Split) -> HeldOut:
    """With one L1 to learn from, every system would answer that one. With none, all are alike."""
    scores = np.full((len(split.test), len(corpus.labels)), -np.inf if len(split.train) else 0.0)
    scores[:, np.unique(corpus.targets[split.train])] = 0
    return HeldOut(scores, None)


def _answers(corpus: Corpus, split: Split, held_out: HeldOut, calibrated: bool) -> dict[str, np.ndarray]:
    """One split's part of `Predictions`, calibrated as a model of its training essays would be."""
    found = {"predicted": held_out.scores.argmax(axis=1)}
    if calibrated:
        calibration = fit_calibration(corpus, held_out.inner) if held_out.inner else Calibration()
        essays = corpus.essays.iloc[split.test]
        words, authors = essays["words"].to_numpy(), essays["author"]
        found["probabilities"] = calibration.probabilities(held_out.scores, words)
        found["of_writer"] = writers_answers(calibration, held_out.scores, words, authors)
    return found
