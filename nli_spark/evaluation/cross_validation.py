"""A system's answers for held-out essays, as the table that metrics.py measures. Each is a cached stage."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

from nli_spark.annotate.corpus import Corpus
from nli_spark.evaluation.splits import Protocol
from nli_spark.model.verdicts import best_first
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache
from nli_spark.systems.adaptation import adapted
from nli_spark.systems.calibration import Calibration, fit_calibration
from nli_spark.systems.interface import HeldOut, Scores, Split, system_class

# No system reads these, or they reach it only through the corpus and the splits.
_IDLE_SETTINGS = {"out", "work", "model", "spark", "essays", "evaluate", "experiment", "predict", "explain"}


def cross_validate(
    settings: Settings,
    cache: StageCache,
    runner: Runner,
    corpus: Corpus,
    protocol: Protocol,
    calibrated: bool = False,
) -> pd.DataFrame:
    """`protocol.held_out`, with the L1 that the system `predicted` for each essay.

    `calibrated` adds the other columns of `answers_from`, and takes most of the fits. `evaluate.adapt` adds
    the `unadapted` answer, and whether the essay's test set `is_adapted`.
    """
    adapts = settings.evaluate.adapt
    labels = pd.Index(corpus.labels)

    def has_choice(split: Split) -> bool:
        return len(np.unique(corpus.targets[split.train])) > 1

    def answers_by_split() -> Iterator[pd.DataFrame]:
        system = system_class(settings.system)(settings, cache, runner, corpus)
        to_learn = list(filter(has_choice, protocol.splits))
        results = iter(system.held_out(to_learn, calibrated or adapts) if to_learn else [])
        for split in protocol.splits:
            plain = next(results) if has_choice(split) else _without_choice(corpus, split)
            final = adapted(settings, runner, corpus, split, plain) if adapts and has_choice(split) else plain
            if calibrated:
                calibration = fit_calibration(corpus, final.inner) if final.inner else Calibration()
                answers = answers_from(final.scores, labels, calibration, corpus.essays.iloc[split.test])
            else:
                answers = pd.DataFrame({"predicted": labels[final.scores.argmax(axis=1)]}, split.test)
            if adapts:
                answers["unadapted"] = labels[plain.scores.argmax(axis=1)]
                answers["is_adapted"] = final is not plain
            yield answers

    key = [training_key(settings, corpus), calibrated, adapts]
    return protocol.held_out(corpus).join(_cached(cache, settings.system, key, protocol, answers_by_split))


def cross_validate_sentences(
    settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus, protocol: Protocol
) -> pd.DataFrame:
    """`protocol.held_out` with a row for each sentence, and what the stacked system `predicted` for it."""

    def answers_by_split() -> Iterator[pd.DataFrame]:
        system: Any = system_class("stacked")(settings, cache, runner, corpus)
        for _, predicted in system.sentence_predictions(protocol.splits):
            yield pd.DataFrame({"predicted": pd.Index(corpus.labels)[predicted]})

    answers = _cached(cache, "sentences", training_key(settings, corpus), protocol, answers_by_split)
    essays = protocol.held_out(corpus)
    sentences = pc.list_value_length(corpus.annotated["tokens"]).to_numpy()[essays.index]
    return essays.loc[essays.index.repeat(sentences)].assign(predicted=answers["predicted"].to_numpy())


def answers_from(
    scores: Scores, labels: Sequence[str], calibration: Calibration, essays: pd.DataFrame
) -> pd.DataFrame:
    """The answers' columns of predictions.csv, from scores of (essays, labels), `words` and `author`."""
    names = np.array(labels, object)
    words = essays["words"].to_numpy()
    probabilities = calibration.probabilities(scores, words)
    # An essay with no author stands alone.
    writers, authors = pd.factorize(essays["author"])
    writers[writers < 0] = len(authors) + np.arange(np.count_nonzero(writers < 0))
    columns = {
        "predicted": names[scores.argmax(axis=1)],
        "probability": probabilities.max(axis=1),
        **dict(zip(("second", "third"), names[best_first(probabilities).T[1:]], strict=False)),
        **{f"p_{label}": own for label, own in zip(labels, probabilities.T, strict=True)},
        "writer_predicted": names[calibration.of_writers(scores, words, writers).argmax(axis=1)[writers]],
    }
    return pd.DataFrame(columns, essays.index)


def answers_without_text(essays: pd.DataFrame, columns: list[str], splits: list[Split]) -> pd.Series | None:
    """The L1s that a logistic regression on these columns predicts. None where they never differ."""
    metadata = essays[columns].fillna("")
    if (metadata.nunique() < 2).all():
        return None
    # Only the set of values is shared with held-out essays: one unseen in training gets no weight.
    features = OneHotEncoder().fit_transform(metadata)
    regression = LogisticRegression(class_weight="balanced", max_iter=1000)
    predicted = pd.Series("", essays.index)  # With nothing to learn from, there is no answer.
    for split in splits:
        known = essays["l1"].iloc[split.train]
        if known.nunique() > 1:
            regression.fit(features[split.train], known)
            predicted.iloc[split.test] = regression.predict(features[split.test])
        elif len(known):
            predicted.iloc[split.test] = known.iloc[0]
    return predicted


def training_key(settings: Settings, corpus: Corpus) -> list[Any]:
    """All that training depends on. A new setting counts until it is listed as idle.

    The corpus's fingerprint covers the essays and their annotator. A background is too large to read, so its
    files count by their versions.
    """
    backgrounds = filter(None, [settings.background.path, settings.cross_entropy.background_models])
    files = [entry for path in map(Location.parse, backgrounds) if path.exists() for entry in path.walk()]
    own = settings.model_dump(mode="json", exclude=_IDLE_SETTINGS)
    return [corpus.fingerprint, corpus.targets, corpus.groups, [entry.version for entry in files], own]


def _cached(
    cache: StageCache, what: str, key: Any, protocol: Protocol, parts: Callable[[], Iterator[pd.DataFrame]]
) -> pd.DataFrame:
    def build(folder: Location) -> None:
        (folder / "answers.parquet").write_bytes(pd.concat(parts()).to_parquet())

    splits = [(split.train, split.test) for split in protocol.splits]
    stage = cache.stage(f"Cross-validating {what}", [key, splits], build)
    with (stage.folder / "answers.parquet").reading() as path:
        return pd.read_parquet(path)


def _without_choice(corpus: Corpus, split: Split) -> HeldOut:
    """With one L1 to learn from, every system would answer that one. With none, all are alike."""
    scores = np.full((len(split.test), len(corpus.labels)), -np.inf if len(split.train) else 0.0)
    scores[:, np.unique(corpus.targets[split.train])] = 0
    return HeldOut(scores, None)
