"""Testing a model on other essays. `--test` trains a model and then does as `--model` does."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from nli_spark.annotate.corpus import Corpus, describe_essays, load_corpus, sample_notice
from nli_spark.annotate.forms import read_forms
from nli_spark.corpus.essays import essay_stage
from nli_spark.corpus.essays.labels import label_key, shown, some_of
from nli_spark.corpus.trainable import writer_groups
from nli_spark.errors import InputError, SettingsError
from nli_spark.evaluation.confounds import prompt_alone_in_new_folds
from nli_spark.evaluation.cross_validation import training_key
from nli_spark.evaluation.predictions import Predictions, Rows
from nli_spark.evaluation.provenance import corpus_checksums
from nli_spark.evaluation.splits import outside_the_splits
from nli_spark.evaluation.trial import NO_WORDS, Trial, wants_baseline
from nli_spark.model.model import Model, load_model
from nli_spark.model.training import train_model
from nli_spark.progress import progress
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.batches import characters_in, in_blocks, with_column
from nli_spark.storage.location import Location
from nli_spark.storage.stages import Stage, StageCache

_ANSWER_COLUMNS = ["id", "top", "probabilities"]


@dataclass(frozen=True)
class HeldOutEssays:
    """Labelled essays to test on. Any number of L1s and writers will do."""

    stage: Stage  # every essay that was read
    essays: pd.DataFrame  # those to test, by id, with the columns of `Corpus.essays`
    left_out: dict[str, int]
    empty_ids: tuple[str, ...]

    @classmethod
    def read(cls, settings: Settings, cache: StageCache) -> Self:
        stage = essay_stage(settings, cache, labelled=True, to_test=True)
        essays = describe_essays(map(_as_plain_text, stage.batches()))
        left_out = dict(stage.details.get("left_out", {}))
        if split := _split_to_test(settings, essays["split"]):
            left_out |= outside_the_splits(essays["split"], [split])
            essays = essays[essays["split"] == split]
        if empty_ids := tuple(essays["id"][essays["words"] == 0]):
            left_out[NO_WORDS] = len(empty_ids)
        if len(empty_ids) == len(essays):
            which = f"essay of the {split} split" if split else "essay"
            raise InputError(f"{settings.essays.path} has no {which} with any words, so nothing is tested.")
        return cls(stage, essays[essays["words"] > 0].reset_index(drop=True), left_out, empty_ids)


def model_tested(settings: Settings, cache: StageCache, runner: Runner) -> Trial:
    """The model of `evaluate.model`, on the essays."""
    folder = Location.parse(str(settings.evaluate.model))
    model = load_model(settings, cache, runner, folder)
    if "system" in settings.model_fields_set and settings.system != model.system:
        raise SettingsError(
            f"{folder} is a model of {model.system}, and not of {settings.system}. Drop --system."
        )
    held_out = HeldOutEssays.read(settings, cache)
    trial = _tested(settings, cache, runner, model, held_out, f"the model in {folder}", saw_prompts=None)
    trained_on = model.details["settings"]["essays"]["path"]
    same_path = Location.parse(str(trained_on)) == Location.parse(str(settings.essays.path))
    if same_path and not (held_out.essays["split"] == "test").all():
        warning = (
            f"The model was trained on {trained_on}. If these are the same essays, the figures are far too "
            "high: leave out --model to cross-validate."
        )
        return replace(trial, warnings=(warning, *trial.warnings))
    return trial


def trained_and_tested(settings: Settings, cache: StageCache, runner: Runner) -> Trial:
    """A model of the essays, as `train` would make it, on those of `evaluate.test`."""
    testing = _reading_the_test(settings)
    held_out = HeldOutEssays.read(testing, cache)
    model = _trained(settings, cache, runner)
    corpus = load_corpus(settings, cache, runner, frozenset(), with_test_split=False)
    saw_prompts = bool(_keys(held_out.essays["prompt"]).dropna().isin(_keys(corpus.essays["prompt"])).any())
    trial = _tested(
        testing, cache, runner, model, held_out, f"training on {settings.essays.path}", saw_prompts
    )
    baseline = None
    if wants_baseline(settings):
        answers = _baseline_answers(settings, cache, runner, corpus, held_out)
        baseline = replace(trial.predictions, predicted=_positions(trial.labels, answers), probabilities=None)
    return replace(
        trial,
        baseline=baseline,
        left_out=trial.left_out | _left_out_of_training(settings, cache, corpus),
        warnings=(*_overlaps(corpus.essays, held_out.essays), *corpus.warnings, *trial.warnings),
        checksums={"essays": corpus_checksums(settings, cache), "test": trial.checksums["essays"]},
        settings=settings.for_the_record(),
    )


def _reading_the_test(settings: Settings) -> Settings:
    """A sheet describes the training essays. Joined to others with the same ids, it would relabel them."""
    test = Location.parse(str(settings.evaluate.test))
    changes: dict[str, Any] = {"path": settings.evaluate.test}
    if settings.essays.metadata:
        if (entry := test.stat()) and entry.is_dir:
            raise SettingsError(
                f"It is not clear whether --metadata describes the folder {test} too. "
                f"Run train, and then evaluate --model MODEL --essays {test}, with its own --metadata."
            )
        changes |= {"metadata": None, "where": (), "columns": {}}
    essays = settings.essays.model_copy(update=changes)
    return settings.model_copy(update={"essays": essays})


def _tested(
    settings: Settings,
    cache: StageCache,
    runner: Runner,
    model: Model,
    held_out: HeldOutEssays,
    protocol: str,
    saw_prompts: bool | None,
) -> Trial:
    spelling = {label_key(label): label for label in model.labels}
    essays = held_out.essays.assign(
        l1=[spelling.get(label_key(label), label) for label in held_out.essays["l1"]], fold="test"
    )
    if not essays["l1"].isin(model.labels).any():
        raise InputError(
            f"{settings.essays.path} has the L1s {some_of(map(shown, essays['l1'].unique()))}, and the model "
            f"knows {some_of(model.labels)}. They share none: match their names with --rename-l1s."
        )
    labels = tuple(sorted({*model.labels, *essays["l1"]}))
    answers = _answers(settings, runner, model, held_out.stage).set_index("id").loc[essays["id"]]
    chances = pd.DataFrame(map(dict, answers["probabilities"])).reindex(columns=labels, fill_value=0.0)
    predictions = Predictions(
        truth=_positions(labels, essays["l1"]),
        predicted=_positions(labels, answers["top"].str[0]),
        folds=np.zeros(len(essays), np.int64),
        groups=writer_groups(essays),
        probabilities=chances.to_numpy(),
    )
    folds = settings.evaluate.folds
    own_settings = {name: settings.for_the_record()[name] for name in ("essays", "evaluate")}
    return Trial(
        system=model.system,
        protocol=protocol,
        labels=labels,
        unknown_l1s=tuple(label for label in labels if label not in model.labels),
        essays=essays,
        predictions=predictions,
        baseline=None,
        prompt_alone=prompt_alone_in_new_folds(essays, predictions, folds, settings.seed, saw_prompts),
        training_essays=sum(model.details["essays"].values()),
        left_out=held_out.left_out,
        empty_ids=held_out.empty_ids,
        notice=model.notice or sample_notice(settings),
        warnings=tuple(held_out.stage.details.get("warnings", ())),
        checksums={"essays": corpus_checksums(settings, cache, to_test=True)},
        settings=model.details["settings"] | own_settings,
        model=model.fingerprint,
        tagger=model.annotator.tagger,
    )


def _trained(settings: Settings, cache: StageCache, runner: Runner) -> Model:
    """It is kept as a stage, so that one model serves several test corpora."""
    key = [essay_stage(settings, cache, labelled=True).fingerprint, training_key(settings)]
    stage = cache.stage(
        "Making the model", key, lambda folder: train_model(settings, cache, runner, folder / "model")
    )
    return load_model(settings, cache, runner, stage.folder / "model")


def _answers(settings: Settings, runner: Runner, model: Model, texts: Stage) -> pd.DataFrame:
    """Every text gets its best L1, as in cross-validation, even where `predict` would give no answer."""
    limits = settings.undetermined
    with progress("Scoring the test essays"):
        if runner.is_worth_spark(model.seconds_for(sum(map(characters_in, texts.batches())))):
            rows = model.predict(texts.table(runner.spark), limits).select(_ANSWER_COLUMNS).collect()
            return pd.DataFrame(rows, columns=_ANSWER_COLUMNS)
        answers = [model.answers(batch, limits).append_column("id", batch["id"]) for batch in texts.batches()]
        return pd.DataFrame(pa.Table.from_batches(answers).select(_ANSWER_COLUMNS).to_pylist())


def _baseline_answers(
    settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus, held_out: HeldOutEssays
) -> pd.Series:
    """A single fit, as the baseline needs neither probabilities nor a folder."""
    from nli_spark.systems.tfidf.system import TfidfTrainer

    with progress("Fitting TF-IDF"):
        classifier = TfidfTrainer.of(settings, cache, runner, corpus).fit(np.arange(len(corpus.essays)))
    answers: dict[str, str] = {}
    for block in map(corpus.annotator.split, in_blocks(held_out.stage.batches())):
        best = classifier.scores(block, {}).argmax(axis=1)
        answers |= {name: corpus.labels[at] for name, at in zip(block["id"].to_pylist(), best, strict=True)}
    return held_out.essays["id"].map(answers)


def _split_to_test(settings: Settings, split: pd.Series) -> str | None:
    """`train` keeps a corpus's test split out, so by default that split is the one to test."""
    scheme = settings.evaluate.scheme
    if scheme == "auto" and (split == "test").any():
        return "test"
    return scheme if scheme in ("test", "dev") else None


def _left_out_of_training(settings: Settings, cache: StageCache, corpus: Corpus) -> dict[str, int]:
    kept_back = essay_stage(settings, cache, labelled=True).details["essays"] - len(corpus.essays)
    reasons = corpus.left_out | {
        NO_WORDS: len(corpus.empty_ids),
        "they are in the test split": kept_back - len(corpus.empty_ids),
    }
    return {f"{reason} (in --essays)": count for reason, count in reasons.items() if count}


def _overlaps(training: pd.DataFrame, test: pd.DataFrame) -> list[str]:
    warnings = []
    if len(copies := test["id"][test["digest"].isin(training["digest"])]):
        warnings.append(
            f"{len(copies):,} test essays have the text of a training essay, which flatters the score. "
            f"Take them out of one corpus: {some_of(copies, 3)}."
        )
    if shared := _keys(test["author"]).dropna().isin(_keys(training["author"])).sum():
        warnings.append(
            f"{shared:,} test essays have an author whom the training essays name too. "
            "If these are the same people, that flatters the score."
        )
    return warnings


def _as_plain_text(texts: pa.RecordBatch) -> pa.RecordBatch:
    return with_column(texts, "text", pa.array([essay["text"] for essay in read_forms(texts, None)]))


def _keys(labels: pd.Series) -> pd.Series:
    return labels.map(label_key, na_action="ignore")


def _positions(labels: tuple[str, ...], names: pd.Series) -> Rows:
    return pd.Index(labels).get_indexer(names)
