"""The three ways of `evaluate`: to cross-validate, to test a model, and to train a model and then test it."""

import hashlib
import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nli_spark.annotate.corpus import described_essays, load_corpus, sample_notice
from nli_spark.corpus.labels import label_key, shown, some_of
from nli_spark.corpus.metadata import settings_for_test
from nli_spark.corpus.stage import essay_stage
from nli_spark.corpus.trainable import writer_groups
from nli_spark.errors import InputError, SettingsError
from nli_spark.evaluation.cross_validation import (
    answers_from,
    answers_without_text,
    cross_validate,
    training_key,
)
from nli_spark.evaluation.splits import NO_WORDS, Protocol, choose_protocol, outside
from nli_spark.evaluation.summary import Trial
from nli_spark.model.metrics import figures, reported
from nli_spark.model.model import Model
from nli_spark.model.scorer import Scorer
from nli_spark.model.training import train_model
from nli_spark.model.verdicts import by_label
from nli_spark.progress import progress
from nli_spark.settings import Settings
from nli_spark.settings.corpus import EssaySettings
from nli_spark.spark.runner import Runner
from nli_spark.storage.fingerprints import checksum
from nli_spark.storage.location import Location
from nli_spark.storage.parts import read_parts
from nli_spark.storage.stages import Stage, StageCache
from nli_spark.systems.adaptation import AdaptedClassifier
from nli_spark.systems.interface import grouped_splits, system_class

_SHARES_OF_WRITERS = (0.1, 0.25, 0.5, 0.75, 1.0)


def cross_validated(settings: Settings, cache: StageCache, runner: Runner) -> Trial:
    corpus = load_corpus(settings, cache, runner, system_class(settings.system).layers(settings))
    protocol = choose_protocol(corpus, settings)

    def with_baseline(protocol: Protocol, calibrated: bool = False) -> pd.DataFrame:
        found = cross_validate(settings, cache, runner, corpus, protocol, calibrated)
        if tfidf := _baseline_settings(settings):
            found["baseline"] = cross_validate(tfidf, cache, runner, corpus, protocol)["predicted"]
        return found

    def curve_point(share: float) -> dict[str, Any]:
        smaller = protocol.with_fewer_writers(corpus, share, settings.seed)
        found = answers if share == 1 else with_baseline(smaller)
        essays = round(np.mean([len(split.train) for split in smaller.splits]))
        point = {"share": share, "training_essays": essays, **reported(macro_f1=figures(found).macro_f1)}
        if "baseline" in found:
            point |= reported(baseline_macro_f1=figures(found, "baseline").macro_f1)
        return point

    answers = with_baseline(protocol, calibrated=True)
    if saw_prompts := protocol.essays_sharing(corpus.essays["prompt"]) > 0:
        answers["prompt_alone"] = answers_without_text(corpus.essays, ["prompt"], protocol.splits)
    else:
        answers["prompt_alone"] = _prompt_alone_in_new_folds(answers, settings)
    curve = list(map(curve_point, _SHARES_OF_WRITERS)) if settings.evaluate.learning_curve else None
    read = essay_stage(settings, cache, labelled=True)
    return Trial(
        system=settings.system,
        protocol=protocol.description,
        known_l1s=corpus.labels,
        answers=answers,
        saw_prompts=saw_prompts,
        training_essays=len(protocol.trained_on),
        left_out=protocol.unused(corpus),
        empty_essays=list(corpus.empty_ids),
        notice=sample_notice(settings),
        warnings=[*protocol.warnings, *corpus.warnings],
        checksums={"essays": _checksums(settings.essays, read, runner)},
        settings=settings.for_the_record(),
        annotator=corpus.annotator,
        learning_curve=curve,
    )


def model_tested(settings: Settings, cache: StageCache, runner: Runner) -> Trial:
    """The model of `evaluate.model`, on the essays."""
    folder = Location.parse(str(settings.evaluate.model))
    model = Model(settings, folder)
    if "system" in settings.model_fields_set and settings.system != model.system:
        raise SettingsError(
            f"{folder} is a model of {model.system}, and not of {settings.system}. Drop --system."
        )
    others = _OtherEssays(settings, cache, runner)
    if (is_trained_on := model.trained_on(others.essays["digest"])) is not None:
        others.leave_out(is_trained_on)
    else:
        training = model.details["settings"]["essays"]["path"]
        warning = (
            "A model of this format does not record its training essays, so they could not be left out. "
            f"If any of these essays is in {training}, the figures are too high."
        )
        others.warnings.insert(0, warning)
    return others.trial(model, f"the model in {folder}")


def trained_and_tested(settings: Settings, cache: StageCache, runner: Runner) -> Trial:
    """A model of the essays, as `train` would make it, on those of `evaluate.test`."""
    reading = settings_for_test(settings.essays, str(settings.evaluate.test))
    others = _OtherEssays(settings.model_copy(update={"essays": reading}), cache, runner)
    layers = system_class(settings.system).layers(settings)
    corpus = load_corpus(settings, cache, runner, layers, with_test_split=False)
    others.leave_out(others.essays["digest"].isin(corpus.essays["digest"]))

    def trained(own: Settings) -> Model:
        """It is kept as a stage, so that one model serves several test corpora."""
        key = [training_key(own, corpus), others.stage.fingerprint if own.adapt_to else None]
        stage = cache.stage("Making the model", key, lambda at: train_model(own, cache, runner, at / "model"))
        return Model(own, stage.folder / "model")

    def shared(column: str) -> int:
        """How many test essays have a value that a training essay has too."""
        of_training = corpus.essays[column].dropna().map(label_key)
        return int(others.essays[column].dropna().map(label_key).isin(of_training).sum())

    tested = settings.changed({"adapt_to": settings.evaluate.test}) if settings.evaluate.adapt else settings
    trial = others.trial(trained(tested), f"training on {settings.essays.name}")
    if tfidf := _baseline_settings(settings):
        trial.answers["baseline"] = others.answers(trained(tfidf).scorer)["predicted"]
    trial.saw_prompts = shared("prompt") > 0
    trial.warnings = [*corpus.warnings, *trial.warnings]
    if essays := shared("author"):
        trial.warnings.append(
            f"{essays:,} test essays have an author whom the training essays name too. "
            "If these are the same people, the score is too high."
        )
    read = essay_stage(settings, cache, labelled=True)
    held_back = read.details["essays"] - len(corpus.essays) - len(corpus.empty_ids)
    reasons = corpus.left_out | {NO_WORDS: len(corpus.empty_ids), "they are in the test split": held_back}
    trial.left_out |= {f"{reason} (in --essays)": count for reason, count in reasons.items() if count}
    trial.checksums = {"essays": _checksums(settings.essays, read, runner), "test": trial.checksums["essays"]}
    trial.settings = settings.for_the_record()
    return trial


class _OtherEssays:
    """Labelled essays to test a model on. Any number of L1s and writers will do."""

    def __init__(self, settings: Settings, cache: StageCache, runner: Runner) -> None:
        self._settings, self._cache, self._runner = settings, cache, runner
        self.stage = essay_stage(settings, cache, labelled=True, to_test=True)
        self.warnings = list(self.stage.details["warnings"])
        self._left_out = dict(self.stage.details["left_out"])
        essays = described_essays(cache, runner, self.stage)
        # `train` keeps a corpus's test split out, so by default that split is the one to test.
        scheme = settings.evaluate.scheme
        split = "test" if scheme == "auto" and (essays["split"] == "test").any() else scheme
        if split in ("test", "dev"):
            self._left_out |= outside(essays["split"], [split])
            essays = essays[essays["split"] == split]
        self.essays = essays[essays["words"] > 0]
        if self.essays.empty:
            which = f"essay of the {split} split" if split in ("test", "dev") else "essay"
            raise InputError(f"{settings.essays.name} has no {which} with any words, so nothing is tested.")
        self._empty_ids = sorted(essays["id"][essays["words"] == 0])
        self._left_out[NO_WORDS] = len(self._empty_ids)

    def leave_out(self, is_trained_on: np.ndarray | pd.Series) -> None:
        """The essays that the model was trained on would only measure its memory."""
        if is_trained_on.all():
            raise InputError(
                f"The model was trained on all {len(self.essays):,} essays of {self._settings.essays.name}. "
                "Give other essays to test on, or leave out --model and --test to cross-validate."
            )
        self._left_out["the model was trained on them"] = int(is_trained_on.sum())
        self.essays = self.essays[~is_trained_on]

    def answers(self, scorer: Scorer) -> pd.DataFrame:
        """The columns of `answers_from`. An essay's words count as the model counts them."""
        with progress("Scoring the test essays"), self._cache.scratch() as scratch:
            kept = pa.schema({"id": pa.string()})
            scorer.answer_table(self._runner, self.stage.folder / "table", scratch / "answers", kept)
            parts = (part.select(["id", "scores", "word_count"]) for part in read_parts(scratch / "answers"))
            scored = pa.Table.from_batches(parts)
        scored = scored.take(pd.Index(scored["id"].to_pandas()).get_indexer(self.essays["id"]))
        essays = self.essays.assign(words=scored["word_count"].to_numpy())
        scores = by_label(scored["scores"], len(scorer.labels))
        return answers_from(scores, scorer.labels, scorer.calibration, essays)

    def trial(self, model: Model, protocol: str) -> Trial:
        spelling = {label_key(label): label for label in model.labels}
        l1s = self.essays["l1"].map(lambda label: spelling.get(label_key(label), label))
        if not l1s.isin(model.labels).any():
            raise InputError(
                f"{self._settings.essays.name} has the L1s {some_of(map(shown, l1s.unique()))}, and the "
                f"model knows {some_of(model.labels)}. They share none: match their names with --rename-l1s."
            )
        self._runner.choose(self.stage.details["text_bytes"], model.scoring_annotator.bytes_a_second)
        answers = self.essays.assign(l1=l1s, fold="test", writer=writer_groups(self.essays))
        answers = answers.join(self.answers(model.scorer))
        if isinstance(model.classifier, AdaptedClassifier):
            unadapted = self.answers(replace(model.scorer, classifier=model.classifier.system))
            answers = answers.assign(unadapted=unadapted["predicted"], is_adapted=True)
        elif model.details.get("adaptation"):  # It was tried, and declined.
            answers["unadapted"] = answers["predicted"]
        answers["prompt_alone"] = _prompt_alone_in_new_folds(answers, self._settings)
        recorded = self._settings.for_the_record()
        return Trial(
            system=model.system,
            protocol=protocol,
            known_l1s=model.labels,
            answers=answers,
            saw_prompts=None,
            training_essays=sum(model.details["essays"].values()),
            left_out={reason: count for reason, count in self._left_out.items() if count},
            empty_essays=self._empty_ids,
            notice=model.notice or sample_notice(self._settings),
            warnings=self.warnings,
            checksums={"essays": _checksums(self._settings.essays, self.stage, self._runner)},
            settings=model.details["settings"] | {name: recorded[name] for name in ("essays", "evaluate")},
            annotator=model.scoring_annotator,
            model=model.fingerprint,
        )


def _baseline_settings(settings: Settings) -> Settings | None:
    """Those of the unadapted TF-IDF system that stands beside this one, if it is wanted."""
    if not settings.evaluate.baseline or settings.system == "tfidf":
        return None
    return settings.changed({"system": "tfidf", "evaluate.adapt": False, "adapt_to": None})


def _prompt_alone_in_new_folds(answers: pd.DataFrame, settings: Settings) -> pd.Series | None:
    """For essays whose own training essays are not at hand, or have other prompts."""
    targets = pd.factorize(answers["l1"])[0]
    writers = answers["writer"].to_numpy()
    splits = grouped_splits(np.arange(len(answers)), targets, writers, settings.evaluate.folds, settings.seed)
    return answers_without_text(answers, ["prompt"], splits)


def _checksums(settings: EssaySettings, read: Stage, runner: Runner) -> dict[str, Any]:
    """The SHA-256 of the file, if the corpus is one, and that of the essays in whatever layout and order."""

    def digests(essays: pa.RecordBatch) -> list[bytes]:
        return [hashlib.sha256(json.dumps(essay).encode()).digest() for essay in essays.to_pylist()]

    files = [Location.parse(path) for path in settings.paths]
    is_one_file = len(files) == 1 and (entry := files[0].stat()) and not entry.is_dir
    of_essays = [digest for batch in runner.map_batches(digests, read.folder / "table") for digest in batch]
    return {
        "path": settings.path,
        "file_sha256": checksum(files[0]) if is_one_file else None,
        "essays_sha256": hashlib.sha256(b"".join(sorted(of_essays))).hexdigest(),
    }
