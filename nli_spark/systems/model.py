"""The model folder: an annotator, a classifier and what calibrates it, movable as one."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import cached_property

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from nli_spark.annotate.annotator import Annotator, load_annotator
from nli_spark.corpus.essays import missing_layers
from nli_spark.runtime.context import Runtime
from nli_spark.runtime.errors import InputError, ModelError
from nli_spark.runtime.outputs import MANIFEST_NAME, Output, open_output, publish
from nli_spark.runtime.progress import log, progress
from nli_spark.runtime.settings import SystemName
from nli_spark.runtime.settings.evaluation import UndeterminedSettings
from nli_spark.runtime.settings.files import read_config
from nli_spark.runtime.shipping import Shipped
from nli_spark.runtime.storage import Location
from nli_spark.systems.abstaining import Familiarity, learn_familiarity
from nli_spark.systems.calibration import fit_temperature
from nli_spark.systems.corpus import load_corpus, sample_notice
from nli_spark.systems.explanations.usage import write_usage
from nli_spark.systems.interface import Classifier
from nli_spark.systems.registry import SYSTEMS, classifier_class, system_class
from nli_spark.systems.verdicts import VERDICT_SCHEMA, Judge
from nli_spark.systems.words import lower_case_words

MODEL_KIND = "model"
MODEL_FORMAT = 1
_ANNOTATOR_FOLDER = "annotator"
_CLASSIFIER_FOLDER = "classifier"
_FAMILIARITY_FILE = "familiarity.json"


class Model:
    """A checked model folder. Its annotator and its classifier load on first use."""

    def __init__(self, runtime: Runtime, home: Location, output: Output) -> None:
        self._runtime = runtime
        self._home = home
        self.folder = output.folder
        self.details = output.details
        self.fingerprint = output.fingerprint
        self.system: SystemName = self.details["system"]
        self.labels: tuple[str, ...] = tuple(self.details["labels"])
        self.temperature: float = self.details["temperature"]
        self.notice: str | None = self.details["notice"]
        # Layers that it learned from and cannot make, so that a text must bring them.
        self.conllu_layers: frozenset[str] = frozenset(self.details["conllu_layers"])

    @cached_property
    def annotator(self) -> Annotator:
        return load_annotator(self._runtime, self.folder / _ANNOTATOR_FOLDER, self.details["annotator"])

    @cached_property
    def classifier(self) -> Classifier:
        folder = self.folder / _CLASSIFIER_FOLDER
        return classifier_class(self.system).load(self._runtime, folder, self.details["classifier"])

    def require_unchanged(self) -> None:
        """Its files are read late. `train` replaces the manifest before any of them, so one look will do."""
        if (self._home / MANIFEST_NAME).read_json()["fingerprint"] != self.fingerprint:
            raise ModelError(
                f"{self._home} was trained anew while it was in use. Load it again, or rerun the job."
            )

    def predict(self, texts: DataFrame, undetermined: UndeterminedSettings) -> DataFrame:
        """Keep every row and column of a table of texts, and add those of VERDICT_SCHEMA."""
        if self.conllu_layers and not texts.where("form != 'conllu'").isEmpty():
            raise InputError(f"{self._home} cannot score plain text: {missing_layers(self.conllu_layers)}.")
        familiarity = Familiarity(**(self.folder / _FAMILIARITY_FILE).read_json())
        judge = Judge(self.labels, self.temperature, familiarity, undetermined)
        shipped = Shipped(self._runtime.spark, "judge", judge, lambda content: content)

        def add_verdicts(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                *kept, words, scores = batch.columns
                names = [*batch.schema.names[:-2], *VERDICT_SCHEMA.names]
                yield pa.RecordBatch.from_arrays([*kept, *shipped.get().verdicts(words, scores)], names)

        scored = self.classifier.score(self.annotator.annotate(texts))
        inputs = scored.select(*texts.columns, lower_case_words().alias("_words"), "scores")
        schema = StructType([*texts.schema, *from_arrow_schema(VERDICT_SCHEMA)])
        return inputs.mapInArrow(add_verdicts, schema)


def train_model(runtime: Runtime, out: Location) -> None:
    settings = runtime.settings
    system = system_class(settings.system)
    layers = system.layers(settings)
    with publish(out, MODEL_KIND, MODEL_FORMAT, checksums=True) as draft:
        corpus = load_corpus(runtime, layers, with_test_split=False)
        with progress(f"Training {settings.system}"):
            description, inner = system(runtime, corpus).fit(draft.folder / _CLASSIFIER_FOLDER)
            (draft.folder / _FAMILIARITY_FILE).write_json(asdict(learn_familiarity(corpus)))
            write_usage(runtime, corpus, draft.folder)
        draft.details.update(
            system=settings.system,
            labels=corpus.labels,
            essays=corpus.essays["l1"].value_counts().sort_index().to_dict(),
            notice=sample_notice(settings),
            temperature=fit_temperature(inner.scores, corpus.targets[inner.rows]),
            annotator=corpus.annotator.save(draft.folder / _ANNOTATOR_FOLDER),
            conllu_layers=sorted(corpus.layers - corpus.annotator.layers),
            classifier=description,
            settings=settings.for_the_record(),
        )


def load_model(runtime: Runtime, folder: Location) -> Model:
    output = open_output(folder, MODEL_KIND, MODEL_FORMAT)
    if (system := output.details.get("system")) not in SYSTEMS:
        raise ModelError(f"{folder} holds the system {system!r}, which we do not know. Upgrade nli-spark.")
    return Model(runtime, folder, output)


def ensure_sample_model(runtime: Runtime) -> None:
    """For a run with no flags: train the sample's model, if that is the one named and it is missing."""
    settings = runtime.settings
    folder = Location.parse(str(settings.model))
    is_default = settings.model == read_config("default")["model"] and sample_notice(settings)
    if is_default and not (folder / MANIFEST_NAME).exists():
        log.info("There is no model in %s yet, so one is trained on the sample.", folder)
        train_model(runtime, folder)
