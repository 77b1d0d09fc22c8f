"""A system's answers for held-out essays, with all that a report says of how they were held out."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from nli_spark.annotate.annotator import Annotator
from nli_spark.annotate.corpus import load_corpus, sample_notice
from nli_spark.corpus.stage import essay_stage
from nli_spark.evaluation.cross_validation import baseline_settings, cross_validate, metadata_predictions
from nli_spark.evaluation.metrics import Predictions, figures
from nli_spark.evaluation.splits import Protocol, choose_protocol, essays_on_seen_prompts, with_fewer_writers
from nli_spark.settings import Settings
from nli_spark.settings.corpus import EssaySettings
from nli_spark.spark.runner import Runner
from nli_spark.storage.fingerprints import checksum
from nli_spark.storage.location import Location
from nli_spark.storage.stages import Stage, StageCache
from nli_spark.systems.folds import grouped_splits
from nli_spark.systems.interface import system_class

_SHARES_OF_WRITERS = (0.1, 0.25, 0.5, 0.75, 1.0)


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
