"""A system's predictions for held-out essays, each set a cached stage, and the trial made of them."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

from nli_spark.annotate.annotator import Annotator
from nli_spark.annotate.corpus import Corpus, load_corpus, sample_notice
from nli_spark.corpus.stage import essay_stage
from nli_spark.evaluation.metrics import Predictions, figures
from nli_spark.evaluation.splits import Protocol, choose_protocol, essays_on_seen_prompts, with_fewer_writers
from nli_spark.settings import Settings
from nli_spark.settings.corpus import EssaySettings
from nli_spark.spark.runner import Runner
from nli_spark.storage.arrays import Arrays, load_arrays, save_arrays
from nli_spark.storage.fingerprints import checksum
from nli_spark.storage.location import Location
from nli_spark.storage.stages import Stage, StageCache
from nli_spark.systems.adaptation import adapted
from nli_spark.systems.calibration import Calibration, fit_calibration
from nli_spark.systems.interface import HeldOut, Rows, Scores, Split, grouped_splits, system_class

# No system reads these, or they reach it only through the corpus and the splits.
_IDLE_SETTINGS = {"out", "work", "model", "spark", "essays", "evaluate", "experiment", "predict", "explain"}
_SHARES_OF_WRITERS = (0.1, 0.25, 0.5, 0.75, 1.0)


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


class PromptAlone(NamedTuple):
    """What the prompt alone predicts."""

    predictions: Predictions
    folds: str  # on which folds
    seen_in_training: bool | None  # whether the system had learned from these prompts, if that is known


@dataclass(frozen=True)
class Trial:
    system: str
    protocol: str
    labels: tuple[str, ...]
    essays: pd.DataFrame  # the held-out ones, as `predictions` orders them; `fold` names what held each out
    predictions: Predictions
    prompt_alone: PromptAlone | None
    training_essays: int
    left_out: dict[str, int]  # by reason
    empty_ids: tuple[str, ...]
    notice: str | None
    warnings: tuple[str, ...]
    checksums: dict[str, Any]  # of each corpus, by its flag
    settings: dict[str, Any]
    annotator: Annotator
    learning_curve: list[dict[str, Any]] | None = None
    model: str | None = None  # the fingerprint of a model that was trained before
    unknown_l1s: tuple[str, ...] = ()  # those of `labels` that this model was not trained on


def cross_validated(settings: Settings, cache: StageCache, runner: Runner) -> Trial:
    own = settings.evaluate
    corpus = load_corpus(settings, cache, runner, system_class(settings.system).layers(settings))
    protocol = choose_protocol(corpus, own.scheme, own.folds, settings.seed, new_prompts=settings.new_prompts)

    def answers(protocol: Protocol, calibrated: bool) -> Predictions:
        found = cross_validate(settings, cache, runner, corpus, protocol, calibrated)
        if tfidf := baseline_settings(settings):
            baseline = cross_validate(tfidf, cache, runner, corpus, protocol, calibrated=False)
            return replace(found, baseline=baseline.predicted)
        return found

    def curve_point(share: float) -> dict[str, Any]:
        smaller = with_fewer_writers(corpus, protocol, share, settings.seed)
        found = predictions if share == 1 else answers(smaller, calibrated=False)
        point = {
            "share": share,
            "training_essays": round(np.mean([len(each.train) for each in smaller.splits])),
        }
        for name, predicted in ("macro_f1", found.predicted), ("baseline_macro_f1", found.baseline):
            if predicted is not None:
                point |= figures(found.answered(predicted), len(corpus.labels)).macro_f1.named(name)
        return point

    predictions = answers(protocol, calibrated=True)
    if essays_on_seen_prompts(corpus.essays, protocol):
        found = metadata_predictions(
            corpus.essays[["prompt"]], corpus.targets, corpus.groups, protocol.splits
        )
        prompt_alone = PromptAlone(found, "the same folds", seen_in_training=True) if found else None
    else:
        prompt_alone = prompt_alone_in_new_folds(
            corpus.essays.iloc[protocol.tested], predictions, settings, False
        )
    folds = [protocol.splits[position].name for position in protocol.folds]
    return Trial(
        system=settings.system,
        protocol=protocol.description,
        labels=corpus.labels,
        essays=corpus.essays.iloc[protocol.tested].reset_index(drop=True).assign(fold=folds),
        predictions=predictions,
        prompt_alone=prompt_alone,
        training_essays=len(protocol.trained_on),
        left_out=protocol.unused(corpus),
        empty_ids=corpus.empty_ids,
        notice=sample_notice(settings),
        warnings=(*protocol.warnings, *corpus.warnings),
        checksums={"essays": checksums(settings.essays, essay_stage(settings, cache, labelled=True), runner)},
        settings=settings.for_the_record(),
        annotator=corpus.annotator,
        learning_curve=list(map(curve_point, _SHARES_OF_WRITERS)) if own.learning_curve else None,
    )


def prompt_alone_in_new_folds(
    held_out: pd.DataFrame, answers: Predictions, settings: Settings, seen_in_training: bool | None
) -> PromptAlone | None:
    """For essays whose own training essays are not at hand, or have other prompts."""
    truth, groups = answers.truth, answers.groups
    splits = grouped_splits(np.arange(len(truth)), truth, groups, settings.evaluate.folds, settings.seed)
    found = metadata_predictions(held_out[["prompt"]], truth, groups, splits)
    return PromptAlone(found, "new folds of the held-out essays", seen_in_training) if found else None


def checksums(settings: EssaySettings, read: Stage, runner: Runner) -> dict[str, Any]:
    """The SHA-256 of the file, if the corpus is one, and that of the essays in whatever layout and order."""
    files = [Location.parse(path) for path in settings.paths]
    is_one_file = len(files) == 1 and (entry := files[0].stat()) and not entry.is_dir
    of_essays = [digest for batch in runner.map_batches(_digests, read.folder / "table") for digest in batch]
    return {
        "path": settings.path,
        "file_sha256": checksum(files[0]) if is_one_file else None,
        "essays_sha256": hashlib.sha256(b"".join(sorted(of_essays))).hexdigest(),
    }


def _digests(essays: pa.RecordBatch) -> list[bytes]:
    return [hashlib.sha256(json.dumps(essay).encode()).digest() for essay in essays.to_pylist()]
