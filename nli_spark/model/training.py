"""From labelled essays to a model folder."""

from dataclasses import asdict

from nli_spark.annotate.corpus import load_corpus, sample_notice
from nli_spark.explain.usage import write_usage
from nli_spark.features.categories import known_values
from nli_spark.model.abstaining import learn_familiarity
from nli_spark.model.model import (
    ANNOTATOR_FOLDER,
    CLASSIFIER_FOLDER,
    FAMILIARITY_FILE,
    MODEL_FORMAT,
    MODEL_KIND,
)
from nli_spark.progress import progress
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import publish
from nli_spark.storage.stages import StageCache
from nli_spark.systems.calibration import fit_temperature
from nli_spark.systems.registry import system_class


def train_model(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    system = system_class(settings.system)
    layers = system.layers(settings)
    with publish(out, MODEL_KIND, MODEL_FORMAT, checksums=True) as draft:
        corpus = load_corpus(settings, cache, runner, layers, with_test_split=False)
        with progress(f"Training {settings.system}"):
            description, inner = system(settings, cache, runner, corpus).fit(draft.folder / CLASSIFIER_FOLDER)
            familiarity = learn_familiarity(corpus.annotated["text"].to_pylist(), corpus.groups)
            (draft.folder / FAMILIARITY_FILE).write_json(asdict(familiarity))
            write_usage(settings, cache, runner, corpus, draft.folder)
        draft.details.update(
            system=settings.system,
            labels=corpus.labels,
            essays=corpus.essays["l1"].value_counts().sort_index().to_dict(),
            notice=sample_notice(settings),
            temperature=fit_temperature(inner.scores, corpus.targets[inner.rows]),
            annotator=corpus.annotator.save(draft.folder / ANNOTATOR_FOLDER),
            conllu_layers=sorted(system.usable_layers(settings, corpus) - corpus.annotator.layers),
            classifier=description,
            spellings={
                name: known_values(corpus.essays[name].dropna().tolist())
                for name in system.categories(settings)
            },
            settings=settings.for_the_record(),
        )
