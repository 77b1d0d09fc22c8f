"""The model folder: an annotator, a classifier and what calibrates it, movable as one."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING

import pyarrow as pa

from nli_spark.annotate.annotator import Annotator, load_annotator
from nli_spark.corpus.essays import missing_layers
from nli_spark.corpus.schema import TEXT_SCHEMA
from nli_spark.errors import InputError, ModelChangedError, ModelError
from nli_spark.features.background_entropies import kenlm_seconds
from nli_spark.features.categories import CATEGORIES
from nli_spark.lm.loading import KenlmModels
from nli_spark.model.abstaining import Familiarity
from nli_spark.model.scorer import Preparer, Scorer
from nli_spark.model.verdicts import VERDICT_SCHEMA
from nli_spark.settings import Settings, SystemName
from nli_spark.settings.model import UndeterminedSettings
from nli_spark.spark.runner import Runner
from nli_spark.storage.batches import in_blocks
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import MANIFEST_NAME, Output, open_output, publish
from nli_spark.storage.stages import StageCache
from nli_spark.systems.interface import Classifier
from nli_spark.systems.registry import SYSTEMS, classifier_class

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

MODEL_KIND = "model"
MODEL_FORMAT = 3
ANNOTATOR_FOLDER = "annotator"
CLASSIFIER_FOLDER = "classifier"
FAMILIARITY_FILE = "familiarity.json"
_CHARACTERS_A_SECOND = 1_000_000
_CHARACTERS_IN_A_WORD = 6
# About half of scoring holds Python's lock, so more threads would only wait.
_THREADS = 2


class Model:
    """A checked model folder. Its annotator and its classifier load on first use."""

    def __init__(
        self, settings: Settings, cache: StageCache, runner: Runner, home: Location, output: Output
    ) -> None:
        self._settings = settings
        self._cache = cache
        self._runner = runner
        self._home = home
        self._manifest = output.manifest
        self.folder = output.folder
        self.details = output.details
        self.fingerprint = output.fingerprint
        self.system: SystemName = self.details["system"]
        self.labels: tuple[str, ...] = tuple(self.details["labels"])
        self.temperature: float = self.details["temperature"]
        self.notice: str | None = self.details["notice"]
        # Layers that it learned from and cannot make, so that a text must bring them.
        self.conllu_layers: frozenset[str] = frozenset(self.details["conllu_layers"])
        self.kenlm = KenlmModels()

    @cached_property
    def annotator(self) -> Annotator:
        return load_annotator(self.folder / ANNOTATOR_FOLDER, self.details["annotator"])

    @cached_property
    def classifier(self) -> Classifier:
        folder = self.folder / CLASSIFIER_FOLDER
        return classifier_class(self.system).load(
            self._settings, self._cache, self._runner, folder, self.details["classifier"]
        )

    def require_unchanged(self) -> None:
        """Its files are read late. `train` replaces the manifest before any of them, so one look will do."""
        manifest = self._home / MANIFEST_NAME
        # One that was opened while `train` moved it into place was read from a folder that then goes.
        is_there = manifest.exists() and self.folder.exists()
        if not is_there or manifest.read_json()["fingerprint"] != self.fingerprint:
            raise ModelChangedError(
                f"{self._home} was removed or trained anew while it was in use. "
                "Load it again, or rerun the job."
            )

    def copy_to(self, out: Location) -> None:
        """Publish the same model, with the same fingerprint, in another folder."""
        with publish(out, MODEL_KIND, self._manifest.format_version, checksums=True) as draft:
            for name in self._manifest.files:
                (self.folder / name).copy_to(draft.folder / name)
            draft.details.update(self.details)
            self.require_unchanged()

    @property
    def needs_session(self) -> bool:
        """Whether even a single text is scored with Spark's help: it has Spark NLP's tagger."""
        return self.annotator.tagger is not None

    def seconds_for(self, characters: int) -> float:
        """About how long this process takes to score this much text."""
        of_kenlm = kenlm_seconds(self.classifier.kenlm_files, characters // _CHARACTERS_IN_A_WORD)
        in_threads = characters / _CHARACTERS_A_SECOND / _THREADS
        return self.annotator.seconds_for(characters) + in_threads + of_kenlm

    def scorer(self, undetermined: UndeterminedSettings) -> Scorer:
        return Scorer(
            self._preparer,
            self.classifier,
            self.labels,
            self.temperature,
            self._familiarity,
            undetermined,
            self.kenlm,
        )

    def prepared(self, texts: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """Blocks of texts as `Scorer.answer` takes them. Only a tagger makes this start Spark."""
        if self.conllu_layers and set(texts["form"].to_pylist()) - {"conllu"}:
            raise self._plain_text_refused()
        blocks = map(self._preparer.prepare, in_blocks([texts.select(TEXT_SCHEMA.names)]))
        if self.annotator.tagger is None or len(texts) == 0:
            return blocks
        from nli_spark.annotate.distributed import tag_batch

        whole = pa.concat_batches(list(blocks))
        return in_blocks([tag_batch(self._runner.spark, self.annotator.tagger, whole)])

    def answers(self, texts: pa.RecordBatch, undetermined: UndeterminedSettings) -> pa.RecordBatch:
        """A row of VERDICT_SCHEMA for each row of a batch that has the columns of TEXT_SCHEMA."""
        with ThreadPoolExecutor(_THREADS) as threads:
            answers = list(threads.map(self.scorer(undetermined).answer, self.prepared(texts)))
        return pa.concat_batches(answers) if answers else pa.RecordBatch.from_pylist([], VERDICT_SCHEMA)

    def predict(self, texts: "DataFrame", undetermined: UndeterminedSettings) -> "DataFrame":
        """The same on Spark. It keeps every row and column of the table."""
        from nli_spark.model.distributed import with_answers

        if self.conllu_layers and not texts.where("form != 'conllu'").isEmpty():
            raise self._plain_text_refused()
        return with_answers(self.scorer(undetermined), texts)

    @cached_property
    def _preparer(self) -> Preparer:
        # In format 1, only the cross-entropy system kept the spellings.
        stored = self.details.get("spellings") or self.details["classifier"].get("categories", {})
        spellings = {name: stored.get(name, []) for name in CATEGORIES}
        return Preparer(self.annotator, spellings, self._settings.essays.max_characters)

    @cached_property
    def _familiarity(self) -> Familiarity:
        return Familiarity(**(self.folder / FAMILIARITY_FILE).read_json())

    def _plain_text_refused(self) -> InputError:
        return InputError(f"{self._home} cannot score plain text: {missing_layers(self.conllu_layers)}.")


def load_model(settings: Settings, cache: StageCache, runner: Runner, folder: Location) -> Model:
    output = open_output(folder, MODEL_KIND, MODEL_FORMAT)
    if (system := output.details.get("system")) not in SYSTEMS:
        raise ModelError(f"{folder} holds the system {system!r}, which we do not know. Upgrade nli-spark.")
    return Model(settings, cache, runner, folder, output)
