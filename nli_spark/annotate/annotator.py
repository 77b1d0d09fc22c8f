"""The annotator that the settings ask for, and the one that a model was trained with."""

from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame

from nli_spark.annotate.engine import Engine
from nli_spark.annotate.forms import PASSAGES, read_forms
from nli_spark.annotate.masking import Masker, known_places
from nli_spark.annotate.schema import ANNOTATION_FIELDS, Layer
from nli_spark.annotate.spark_nlp import TAGGER_FOLDER, SparkNlpEngine
from nli_spark.annotate.tagger import Tagger, choose_tagger
from nli_spark.runtime.context import Runtime
from nli_spark.runtime.fingerprints import fingerprint
from nli_spark.runtime.progress import log
from nli_spark.runtime.storage import Location

_PLACES_NAME = "places.json"
# Raise it when the same text and settings would be annotated differently, so that no stage is reused.
_RULES_VERSION = 1


@dataclass(frozen=True)
class Annotator:
    language: str
    engine: Engine | None
    masker: Masker | None

    @property
    def layers(self) -> frozenset[Layer]:
        """Those that it makes. A CoNLL-U text may bring more."""
        return self.engine.layers if self.engine else frozenset()

    @property
    def description(self) -> dict[str, Any]:
        return {
            "language": self.language,
            "layers": sorted(self.layers),
            "mask_names": self.masker is not None,
            "engine": self.engine.description if self.engine else None,
        }

    @property
    def fingerprint(self) -> str:
        return fingerprint(_RULES_VERSION, self.description, self.masker.places if self.masker else None)

    def annotate(self, texts: DataFrame) -> DataFrame:
        """Keep every row and column, and add ANNOTATION_FIELDS. `text` becomes plain text, in NFC with LF."""
        table = read_forms(texts, self.masker, split=self.engine is not None)
        table = self.engine.fill(table) if self.engine else table
        added = [field.name for field in ANNOTATION_FIELDS]
        kept = [name for name in texts.columns if name not in (*added, PASSAGES)]
        return table.select(*(f"`{name.replace('`', '``')}`" for name in kept), *added)

    def save(self, folder: Location) -> dict[str, Any]:
        """Write its files, and return the description that `load_annotator` needs with them."""
        if self.engine:
            self.engine.save(folder)
        if self.masker:
            (folder / _PLACES_NAME).write_json(sorted(self.masker.places))
        return self.description


def prepare_annotator(runtime: Runtime, wanted: frozenset[Layer]) -> Annotator:
    """An annotator of as many of the wanted layers as the settings allow."""
    settings = runtime.settings.annotate
    masker = Masker(settings.language, known_places(settings.language)) if settings.mask_names else None
    annotator = Annotator(settings.language, _choose_engine(runtime, wanted) if wanted else None, masker)
    if missing := wanted - annotator.layers:
        log.info(
            "Features that need %s are left out. Add --treebank or --tagger.", ", ".join(sorted(missing))
        )
    return annotator


def load_annotator(runtime: Runtime, folder: Location, description: dict[str, Any]) -> Annotator:
    language, stored, layers = (
        description["language"],
        description["engine"],
        frozenset(description["layers"]),
    )
    engine: Engine | None = None
    if stored:
        tagger = Tagger(runtime.spark, folder / TAGGER_FOLDER) if stored["tagger"] else None
        engine = SparkNlpEngine(runtime.spark, language, layers, tagger)
    places = frozenset((folder / _PLACES_NAME).read_json()) if description["mask_names"] else None
    return Annotator(language, engine, None if places is None else Masker(language, places))


def _choose_engine(runtime: Runtime, wanted: frozenset[Layer]) -> Engine:
    tagger = choose_tagger(runtime) if wanted != {"tokens"} else None
    layers: frozenset[Layer] = frozenset({"tokens"})
    if tagger:
        layers |= {"tags", *(wanted & tagger.lexicon.layers)}
    return SparkNlpEngine(runtime.spark, runtime.settings.annotate.language, layers, tagger)
