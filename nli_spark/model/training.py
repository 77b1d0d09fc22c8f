"""From labelled essays to a model folder."""

import platform
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from importlib import metadata
from typing import Any

import numpy as np
import pandas as pd

from nli_spark import __version__
from nli_spark.annotate.corpus import Corpus, load_corpus, sample_notice
from nli_spark.annotate.stages import annotator_to_share
from nli_spark.corpus.words import lower_case_words
from nli_spark.features.cross_entropy import known_values
from nli_spark.features.sparse.weighting import MIN_WRITERS
from nli_spark.model.metrics import figures, interval
from nli_spark.model.model import (
    ANNOTATOR_FOLDER,
    CLASSIFIER_FOLDER,
    FAMILIARITY_FILE,
    MODEL_FORMAT,
    MODEL_KIND,
    TRAINING_TEXTS_FILE,
    card_text,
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
from nli_spark.systems.interface import InnerScores, system_class

WriteCounts = Callable[[Settings, StageCache, Runner, Corpus, Location], None]

_WORDS_SAMPLED = 500_000
_MOST_KNOWN_WORDS = 50_000
_MIN_UNSIGNED_ESSAYS_OF_A_WORD = 5  # where authors are unknown, a few essays may be one person's
_SPARE_WORDS = 2
_A_FEW_WORDS = 20
_FEWEST_TEXTS_JUDGED = 50
_RESAMPLES = 200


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
            held_out = _held_out_figure(corpus, inner)
            if settings.adapt_to:
                draft.details["adaptation"], inner = adapt_model(
                    settings, cache, runner, corpus, inner, folder / CLASSIFIER_FOLDER
                )
            (folder / FAMILIARITY_FILE).write_json(_familiarity(corpus, runner))
            if write_counts:
                write_counts(settings, cache, runner, corpus, folder)
        used_layers = system.usable_layers(settings, corpus)
        writers = dict(zip(corpus.essays["id"], corpus.groups.tolist(), strict=True))
        annotator = annotator_to_share(settings, cache, runner, corpus.annotator, writers)
        libraries = {name: metadata.version(name) for name in ("numpy", "scipy", "scikit-learn")}
        recorded: dict[str, Any] = settings.for_the_record() | {"adapt_to": None}
        # The essays' paths and filters may name a learner, and a model is passed on.
        recorded["essays"] |= {"path": None, "metadata": None, "where": [], "encodings": {}}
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
            min_words=_fewest_words(corpus, inner),
            held_out=held_out,
            notice=sample_notice(settings),
            settings=recorded,
            versions={"nli-spark": __version__, "Python": platform.python_version(), **libraries},
        )
        (folder / "README.md").write_text(card_text(draft.details))


def _record_essays(corpus: Corpus, folder: Location) -> dict[str, Any]:
    """Write the fingerprints by which `evaluate` knows a training essay, and give the essays' details."""
    essays = corpus.essays
    training_data = fingerprint(sorted(essays["digest"] + essays["l1"]))
    # Sorted, so that their order says nothing of an essay's id or L1.
    fingerprints = np.unique(salted(essays["digest"], salt=training_data))
    save_arrays(folder / TRAINING_TEXTS_FILE, {"fingerprints": fingerprints})
    sizes = essays["l1"].value_counts().sort_index().to_dict()
    return {"labels": corpus.labels, "essays": sizes, "training_data": training_data}


def _familiarity(corpus: Corpus, runner: Runner) -> dict[str, Any]:
    """`Familiarity` as JSON: the words that several writers use, in an even sample of a large corpus."""
    sample = corpus.subset(np.arange(0, len(corpus.essays), 1 + corpus.words // _WORDS_SAMPLED))
    counted = sample.map_essays(
        runner, lambda essays: [Counter(lower_case_words(text)) for text in essays["text"].to_pylist()]
    )
    uses, writers = Counter[str](), defaultdict(set)
    for writer, words in zip(sample.groups.tolist(), counted, strict=True):
        uses.update(words)
        for word in words:
            writers[word].add(writer)
    is_signed = corpus.essays["author"].notna().all()
    fewest = MIN_WRITERS if is_signed else _MIN_UNSIGNED_ESSAYS_OF_A_WORD
    shared = [word for word in writers if len(writers[word]) >= fewest]
    known = sorted(shared, key=lambda word: (-len(writers[word]), word))[:_MOST_KNOWN_WORDS]
    # A new writer adds nothing to the list. So a use counts only if its word is known without its writer.
    usual_share = sum(uses[word] for word in known if len(writers[word]) > fewest) / uses.total()
    return {"known_words": sorted(known), "usual_share": usual_share, "spare_words": _SPARE_WORDS}


def _fewest_words(corpus: Corpus, inner: InnerScores) -> int:
    """The shortest text that a model of this corpus should answer for.

    That is a fifth of the length of a short training essay (the 5th percentile). Where held-out texts of a
    few words are answered no better than by chance, it is above those, up to the lower quartile.
    """
    lengths = corpus.essays["words"].to_numpy()
    short, lower_quartile = np.percentile(lengths, [5, 25])
    fewest = max(int(short / 5), 1)
    words, truth = lengths[inner.rows], corpus.targets[inner.rows]
    right = inner.scores.argmax(axis=1) == truth
    for length in np.unique(words[words <= min(lower_quartile, _A_FEW_WORDS)]):
        judged = words <= length
        if judged.sum() < _FEWEST_TEXTS_JUDGED:
            continue
        mean_recall = np.average(right[judged], weights=1 / np.bincount(truth[judged])[truth[judged]])
        if round(mean_recall * len(corpus.labels), 6) > 1:
            break
        fewest = int(length) + 1
    return fewest


def _held_out_figure(corpus: Corpus, inner: InnerScores) -> dict[str, Any] | None:
    """Macro-F1 of the training essays' out-of-fold scores, with a 95% interval from resampling writers."""
    if not len(inner.rows):
        return None
    answers = pd.DataFrame({"l1": corpus.targets, "writer": corpus.groups}).iloc[inner.rows]
    macro_f1 = figures(answers.assign(predicted=inner.scores.argmax(axis=1)), resamples=_RESAMPLES).macro_f1
    return {"macro_f1": float(macro_f1[0]), "interval": interval(macro_f1), "essays": len(answers)}
