"""A system's calibrated predictions for the held-out essays of a protocol."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow.compute as pc

from nli_spark.annotate.corpus import Corpus
from nli_spark.evaluation.predictions import Predictions
from nli_spark.evaluation.splits import Protocol
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.arrays import Arrays, load_arrays, save_arrays
from nli_spark.storage.fingerprints import listing_fingerprint
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache
from nli_spark.systems.calibration import fit_temperature, probabilities
from nli_spark.systems.interface import Rows, Scores, Split
from nli_spark.systems.registry import system_class

_FILE_NAME = "predictions.npz"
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
    """Predictions that are not `calibrated` have no probabilities, which saves some systems most fits."""
    title = f"Cross-validating {settings.system}"
    key = [_key(settings, corpus, protocol), calibrated]
    found = _cached(
        cache, title, key, lambda: _held_out(settings, cache, runner, corpus, protocol.splits, calibrated)
    )
    return pooled(corpus, protocol, found["predicted"], found.get("probabilities"))


def cross_validate_baseline(
    settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus, protocol: Protocol
) -> Predictions:
    return cross_validate(
        settings.changed({"system": "tfidf"}), cache, runner, corpus, protocol, calibrated=False
    )


def cross_validate_sentences(
    settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus, protocol: Protocol
) -> Predictions:
    """The stacked system's sentence classifier, judged on each held-out sentence."""

    from nli_spark.systems.stacked.system import StackedSystem  # Like the registry, on demand.

    def predict() -> dict[str, Any]:
        by_split = StackedSystem(settings, cache, runner, corpus).sentence_predictions(protocol.splits)
        truth, predicted = map(np.concatenate, zip(*by_split, strict=True))
        return {"truth": truth, "predicted": predicted}

    found = _cached(cache, "Cross-validating sentences", _key(settings, corpus, protocol), predict)
    essays = pooled(corpus, protocol, corpus.targets[protocol.tested])
    counts = pc.list_value_length(corpus.annotated["tokens"]).to_numpy()[protocol.tested]
    return Predictions(
        found["truth"], found["predicted"], essays.folds.repeat(counts), essays.groups.repeat(counts)
    )


def pooled(corpus: Corpus, protocol: Protocol, predicted: Rows, chances: Scores | None = None) -> Predictions:
    """Answers in the order of `protocol.tested`, with what is needed to judge them."""
    sizes = [len(split.test) for split in protocol.splits]
    folds = np.repeat(np.arange(len(sizes)), sizes)
    rows = protocol.tested
    return Predictions(corpus.targets[rows], predicted, folds, corpus.groups[rows], chances)


def training_key(settings: Settings) -> list[Any]:
    """All that training depends on, beside the essays. A new setting counts until it is listed as idle."""
    annotate = settings.annotate
    inputs = (
        settings.background.path,
        settings.cross_entropy.background_models,
        annotate.treebank,
        annotate.tagger,
    )
    # A pretrained tagger's name is no path.
    listings = [
        listing_fingerprint(path) for path in map(Location.parse, filter(None, inputs)) if path.exists()
    ]
    return [listings, settings.model_dump(mode="json", exclude=_IDLE_SETTINGS)]


def _cached(cache: StageCache, title: str, key: Any, compute: Callable[[], Arrays]) -> Arrays:
    stage = cache.stage(title, key, lambda folder: save_arrays(folder / _FILE_NAME, compute()))
    return load_arrays(stage.folder / _FILE_NAME)


def _key(settings: Settings, corpus: Corpus, protocol: Protocol) -> list[Any]:
    splits = [(split.train, split.test) for split in protocol.splits]
    return [corpus.fingerprint, corpus.targets, corpus.groups, splits, training_key(settings)]


def _held_out(
    settings: Settings,
    cache: StageCache,
    runner: Runner,
    corpus: Corpus,
    splits: list[Split],
    calibrated: bool,
) -> Arrays:
    has_choice = [len(np.unique(corpus.targets[split.train])) > 1 for split in splits]
    to_learn = [split for split, choice in zip(splits, has_choice, strict=True) if choice]
    system = system_class(settings.system)(settings, cache, runner, corpus)
    results = iter(system.held_out(to_learn, calibrated) if to_learn else [])
    predicted, chances = [], []
    for split, choice in zip(splits, has_choice, strict=True):
        if choice:
            result = next(results)
            scores, temperature = result.scores, 1.0
            if result.inner:
                temperature = fit_temperature(result.inner.scores, corpus.targets[result.inner.rows])
        else:
            # With one L1 to learn from, every system would answer that one.
            scores, temperature = np.full((len(split.test), len(corpus.labels)), -np.inf), 1.0
            scores[:, corpus.targets[split.train] if len(split.train) else slice(None)] = 0
        predicted.append(scores.argmax(axis=1))
        chances.append(probabilities(scores, temperature))
    found = {"predicted": np.concatenate(predicted)}
    return found | {"probabilities": np.concatenate(chances)} if calibrated else found
