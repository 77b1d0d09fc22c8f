"""Testing a model on other essays. `--test` trains a model and then does as `--model` does."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from nli_spark.annotate.annotator import Annotator
from nli_spark.annotate.corpus import Corpus, describe_essays, load_corpus, sample_notice
from nli_spark.annotate.masking import masker_for
from nli_spark.corpus.labels import label_key, shown, some_of
from nli_spark.corpus.metadata import settings_for_test
from nli_spark.corpus.stage import essay_stage
from nli_spark.corpus.trainable import writer_groups
from nli_spark.errors import InputError, SettingsError
from nli_spark.evaluation.cross_validation import (
    Trial,
    baseline_settings,
    checksums,
    prompt_alone_in_new_folds,
    training_key,
    writers_answers,
)
from nli_spark.evaluation.metrics import Floats, Predictions, Rows
from nli_spark.evaluation.splits import NO_WORDS, outside_the_splits
from nli_spark.model.model import Model, load_model
from nli_spark.model.training import train_model
from nli_spark.progress import progress
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.parts import read_parts
from nli_spark.storage.stages import Stage, StageCache
from nli_spark.systems.interface import system_class


@dataclass(frozen=True)
class HeldOutEssays:
    """Labelled essays to test on. Any number of L1s and writers will do."""

    settings: Settings  # those that read them
    stage: Stage  # every essay that was read
    essays: pd.DataFrame  # those to test, with the columns of `Corpus.essays`
    left_out: dict[str, int]
    empty_ids: tuple[str, ...]

    @classmethod
    def read(cls, settings: Settings, cache: StageCache, runner: Runner, annotator: Annotator) -> Self:
        """The digests are made as training's were, where only CoNLL-U passes through the `annotator`."""
        stage = essay_stage(settings, cache, labelled=True, to_test=True)
        runner.choose(stage.details["text_bytes"])
        plain = Annotator(annotator.language, annotator.masker, rules=annotator.rules).annotate

        def described(texts: pa.RecordBatch) -> pd.DataFrame:
            return describe_essays([plain(texts) if "conllu" in texts["form"].to_pylist() else texts])

        essays = pd.concat(runner.map_batches(described, stage.folder / "table")).sort_values("id")
        left_out, scheme = dict(stage.details["left_out"]), settings.evaluate.scheme
        # `train` keeps a corpus's test split out, so by default that split is the one to test.
        split = "test" if scheme == "auto" and (essays["split"] == "test").any() else scheme
        if split in ("test", "dev"):
            left_out |= outside_the_splits(essays["split"], [split])
            essays = essays[essays["split"] == split]
        if empty_ids := tuple(essays["id"][essays["words"] == 0]):
            left_out[NO_WORDS] = len(empty_ids)
        if len(empty_ids) == len(essays):
            which = f"essay of the {split} split" if split in ("test", "dev") else "essay"
            raise InputError(f"{settings.essays.name} has no {which} with any words, so nothing is tested.")
        return cls(settings, stage, essays[essays["words"] > 0], left_out, empty_ids)

    def without(self, is_trained_on: np.ndarray | None) -> Self:
        """Less the essays that the model was trained on, which would only measure its memory."""
        if is_trained_on is None or not is_trained_on.any():
            return self
        if is_trained_on.all():
            raise InputError(
                f"The model was trained on all {len(self.essays):,} essays of {self.settings.essays.name}. "
                "Give other essays to test on, or leave out --model and --test to cross-validate."
            )
        left_out = self.left_out | {"the model was trained on them": int(is_trained_on.sum())}
        return replace(self, essays=self.essays[~is_trained_on], left_out=left_out)


def model_tested(settings: Settings, cache: StageCache, runner: Runner) -> Trial:
    """The model of `evaluate.model`, on the essays."""
    folder = Location.parse(str(settings.evaluate.model))
    model = load_model(settings, cache, runner, folder)
    if "system" in settings.model_fields_set and settings.system != model.system:
        raise SettingsError(
            f"{folder} is a model of {model.system}, and not of {settings.system}. Drop --system."
        )
    held_out = HeldOutEssays.read(settings, cache, runner, model.annotator)
    is_trained_on = model.trained_on(held_out.essays["digest"])
    trial = _tested(model, held_out.without(is_trained_on), cache, runner, saw_prompts=None)
    trial = replace(trial, protocol=f"the model in {folder}")
    if is_trained_on is None:
        training = model.details["settings"]["essays"]["path"]
        warning = (
            "A model of this format does not record its training essays, so they could not be left out. "
            f"If any of these essays is in {training}, the figures are too high."
        )
        return replace(trial, warnings=(warning, *trial.warnings))
    return trial


def trained_and_tested(settings: Settings, cache: StageCache, runner: Runner) -> Trial:
    """A model of the essays, as `train` would make it, on those of `evaluate.test`."""
    reading = settings_for_test(settings.essays, str(settings.evaluate.test))
    annotator = Annotator(settings.annotate.language, masker_for(settings.annotate))
    held_out = HeldOutEssays.read(settings.model_copy(update={"essays": reading}), cache, runner, annotator)
    layers = system_class(settings.system).layers(settings)
    corpus = load_corpus(settings, cache, runner, layers, with_test_split=False)
    held_out = held_out.without(held_out.essays["digest"].isin(corpus.essays["digest"]).to_numpy())

    def trained(own: Settings) -> Model:
        """It is kept as a stage, so that one model serves several test corpora."""
        key = [training_key(own, corpus), held_out.stage.fingerprint if own.adapt_to else None]
        stage = cache.stage("Making the model", key, lambda at: train_model(own, cache, runner, at / "model"))
        return load_model(own, cache, runner, stage.folder / "model")

    def shared(column: str) -> int:
        theirs, ours = (essays[column].dropna().map(label_key) for essays in (held_out.essays, corpus.essays))
        return int(theirs.isin(ours).sum())

    tested = settings.changed({"adapt_to": settings.evaluate.test}) if settings.evaluate.adapt else settings
    trial = _tested(trained(tested), held_out, cache, runner, saw_prompts=shared("prompt") > 0)
    predictions, warnings = trial.predictions, [*corpus.warnings, *trial.warnings]
    if tfidf := baseline_settings(settings):
        scores, _ = _scores(trained(tfidf), held_out, cache, runner)
        predictions = replace(
            predictions, baseline=_positions(trial.labels, corpus.labels)[scores.argmax(axis=1)]
        )
    if essays := shared("author"):
        warnings.append(
            f"{essays:,} test essays have an author whom the training essays name too. "
            "If these are the same people, the score is too high."
        )
    read = essay_stage(settings, cache, labelled=True)
    return replace(
        trial,
        protocol=f"training on {settings.essays.name}",
        predictions=predictions,
        left_out=trial.left_out | _left_out_of_training(corpus, read.details["essays"]),
        warnings=tuple(warnings),
        checksums={"essays": checksums(settings.essays, read, runner), "test": trial.checksums["essays"]},
        settings=settings.for_the_record(),
    )


def _tested(
    model: Model, held_out: HeldOutEssays, cache: StageCache, runner: Runner, saw_prompts: bool | None
) -> Trial:
    settings, essays = held_out.settings, held_out.essays.reset_index(drop=True)
    spelling = {label_key(label): label for label in model.labels}
    essays = essays.assign(l1=[spelling.get(label_key(label), label) for label in essays["l1"]], fold="test")
    if not essays["l1"].isin(model.labels).any():
        raise InputError(
            f"{settings.essays.name} has the L1s {some_of(map(shown, essays['l1'].unique()))}, and the model "
            f"knows {some_of(model.labels)}. They share none: match their names with --rename-l1s."
        )
    labels = tuple(sorted({*model.labels, *essays["l1"]}))
    known = _positions(labels, model.labels)
    adaptation, unadapted = model.details.get("adaptation", {}), None
    if adaptation:
        plain = copy(model)  # Its classifier is not loaded yet, and will be loaded without the adapter.
        plain.details = model.details | {"adaptation": {}}
        unadapted = known[_scores(plain, held_out, cache, runner)[0].argmax(axis=1)]
    scores, words = _scores(model, held_out, cache, runner)
    probabilities = np.zeros((len(essays), len(labels)))
    probabilities[:, known] = model.calibration.probabilities(scores, words)
    predictions = Predictions(
        truth=_positions(labels, essays["l1"]),
        predicted=known[scores.argmax(axis=1)],
        groups=writer_groups(essays),
        probabilities=probabilities,
        of_writer=known[writers_answers(model.calibration, scores, words, essays["author"])],
        unadapted=unadapted,
        is_adapted=np.full(len(essays), bool(adaptation.get("adapter"))),
    )
    recorded = settings.for_the_record()
    return Trial(
        system=model.system,
        protocol="",
        labels=labels,
        essays=essays,
        predictions=predictions,
        prompt_alone=prompt_alone_in_new_folds(essays, predictions, settings, saw_prompts),
        training_essays=sum(model.details["essays"].values()),
        left_out=held_out.left_out,
        empty_ids=held_out.empty_ids,
        notice=model.notice or sample_notice(settings),
        warnings=tuple(held_out.stage.details["warnings"]),
        checksums={"essays": checksums(settings.essays, held_out.stage, runner)},
        settings=model.details["settings"] | {name: recorded[name] for name in ("essays", "evaluate")},
        annotator=model.annotator,
        model=model.fingerprint,
        unknown_l1s=tuple(label for label in labels if label not in model.labels),
    )


def _scores(model: Model, held_out: HeldOutEssays, cache: StageCache, runner: Runner) -> tuple[Floats, Rows]:
    """The scores as (held-out essays, the model's L1s), and each essay's words as the model counts them."""
    runner.choose(held_out.stage.details["text_bytes"], model.annotator.bytes_a_second)
    with progress("Scoring the test essays"), cache.scratch() as scratch:
        source, limits = held_out.stage.folder / "table", held_out.settings.undetermined
        model.answer_table(source, scratch / "answers", limits, pa.schema({"id": pa.string()}))
        parts = (part.select(["id", "scores", "word_count"]) for part in read_parts(scratch / "answers"))
        answers = pa.Table.from_batches(parts)
    answers = answers.take(_positions(answers["id"].to_pylist(), held_out.essays["id"])).combine_chunks()
    scores = answers["scores"].chunk(0).items.to_numpy().reshape(len(answers), len(model.labels))
    return scores, answers["word_count"].to_numpy()


def _left_out_of_training(corpus: Corpus, essays_read: int) -> dict[str, int]:
    empty = len(corpus.empty_ids)
    reasons = {NO_WORDS: empty, "they are in the test split": essays_read - len(corpus.essays) - empty}
    return {
        f"{reason} (in --essays)": count for reason, count in (corpus.left_out | reasons).items() if count
    }


def _positions(names: Sequence[str], wanted: Sequence[str]) -> Rows:
    return pd.Index(names).get_indexer(list(wanted))
