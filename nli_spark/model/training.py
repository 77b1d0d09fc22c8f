"""From labelled essays to a model folder."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from nli_spark.annotate.corpus import Corpus, load_corpus, sample_notice
from nli_spark.annotate.stages import annotator_to_share
from nli_spark.features.cross_entropy import known_values
from nli_spark.model.abstaining import fewest_words, learn_familiarity
from nli_spark.model.card import CARD_FILE, card_text, held_out_figure, versions
from nli_spark.model.model import (
    ANNOTATOR_FOLDER,
    CLASSIFIER_FOLDER,
    FAMILIARITY_FILE,
    MODEL_FORMAT,
    MODEL_KIND,
    TRAINING_TEXTS_FILE,
    salted,
)
from nli_spark.progress import progress
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.arrays import save_arrays
from nli_spark.storage.fingerprints import fingerprint
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import publish
from nli_spark.storage.stages import StageCache
from nli_spark.systems.adaptation import adapt_model
from nli_spark.systems.calibration import fit_calibration
from nli_spark.systems.interface import system_class

WriteCounts = Callable[[Settings, StageCache, Runner, Corpus, Location], None]


def train_model(
    settings: Settings,
    cache: StageCache,
    runner: Runner,
    out: Location,
    write_counts: WriteCounts | None = None,
    weights: Mapping[str, float] | None = None,
) -> None:
    """Train the system that the settings name on their essays, and publish it in `out`.

    `write_counts` adds the counts from which `explain` makes its lists. `weights` has each essay's, by id.
    """
    system = system_class(settings.system)
    layers = system.layers(settings)
    with publish(out, MODEL_KIND, MODEL_FORMAT, checksums=True) as draft:
        folder = draft.folder
        corpus = load_corpus(settings, cache, runner, layers, with_test_split=False)
        if weights is not None:
            own = corpus.essays["id"].map(weights).to_numpy(np.float64)
            own = own / own.mean()  # Only their ratios count, and not their unit.
            corpus = replace(corpus, weights=own, fingerprint=fingerprint(corpus.fingerprint, own))
        with progress(f"Training {settings.system}"):
            classifier, inner = system(settings, cache, runner, corpus).fit(folder / CLASSIFIER_FOLDER)
            held_out = held_out_figure(corpus, inner)
            if settings.adapt_to:
                draft.details["adaptation"], inner = adapt_model(
                    settings, cache, runner, corpus, inner, folder / CLASSIFIER_FOLDER
                )
            (folder / FAMILIARITY_FILE).write_json(asdict(learn_familiarity(corpus, runner)))
            if write_counts:
                write_counts(settings, cache, runner, corpus, folder)
        used_layers = system.usable_layers(settings, corpus)
        writers = dict(zip(corpus.essays["id"], corpus.groups.tolist(), strict=True))
        annotator = annotator_to_share(settings, cache, runner, corpus.annotator, writers)
        draft.details.update(
            system=settings.system,
            classifier=classifier,
            annotator=annotator.save(folder / ANNOTATOR_FOLDER),
            reads_raw_text=not used_layers,
            conllu_layers=sorted(used_layers - corpus.annotator.layers),
            spellings={
                name: known_values(corpus.essays[name].dropna().tolist())
                for name in system.categories(settings)
            },
            **_record_essays(corpus, folder),
            calibration=asdict(fit_calibration(corpus, inner)),
            min_words=fewest_words(corpus, inner),
            held_out=held_out,
            notice=sample_notice(settings),
            settings=_without_names(settings).for_the_record(),
            versions=versions(),
        )
        (folder / CARD_FILE).write_text(card_text(draft.details))


def _without_names(settings: Settings) -> Settings:
    """The essays' paths and filters may name a learner, and a model is passed on."""
    essays = settings.essays.model_copy(update={"path": None, "metadata": None, "where": ()})
    return settings.model_copy(update={"essays": essays, "adapt_to": None})


def _record_essays(corpus: Corpus, folder: Location) -> dict[str, Any]:
    """Write the fingerprints by which `evaluate` knows a training essay, and give the essays' details."""
    essays = corpus.essays
    training_data = fingerprint(sorted(essays["digest"] + essays["l1"]))
    # Sorted, so that their order says nothing of an essay's id or L1.
    fingerprints = np.unique(salted(essays["digest"], salt=training_data))
    save_arrays(folder / TRAINING_TEXTS_FILE, {"fingerprints": fingerprints})
    sizes = essays["l1"].value_counts().sort_index().to_dict()
    return {"labels": corpus.labels, "essays": sizes, "training_data": training_data}
