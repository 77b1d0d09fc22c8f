"""The annotator that the settings ask for, and the one that a model was trained with."""

from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
from pydantic import BaseModel, ValidationError

from nli_spark.annotate.engine import Engine, EngineDescription
from nli_spark.annotate.forms import read_forms
from nli_spark.annotate.lexicon import LookUp
from nli_spark.annotate.masking import Masker, known_places
from nli_spark.annotate.rules import RULES_VERSION
from nli_spark.annotate.schema import ANNOTATION_FIELDS, Layer
from nli_spark.annotate.spacy_pipeline import (
    Pipeline,
    SpacyEngine,
    find_pipeline,
    install_commands,
    require_pipeline,
    usual_pipeline,
)
from nli_spark.annotate.spark_nlp import TAGGER_FOLDER, SparkNlpEngine
from nli_spark.annotate.tagger import Tagger, choose_tagger
from nli_spark.errors import ModelError
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.settings.annotate import AnnotateSettings
from nli_spark.spark.runner import Runner
from nli_spark.storage.fingerprints import fingerprint
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache

_PLACES_NAME = "places.json"
_CHARACTERS_A_SECOND = 8_000_000
_SPACY_CHARACTERS_A_SECOND = 40_000


class Description(BaseModel):
    """What a model's manifest says of its annotator."""

    language: str
    layers: list[Layer]
    mask_names: bool
    engine: EngineDescription | None
    rules: int = 1  # the version of the sentence and token rules


@dataclass(frozen=True)
class Annotator:
    language: str
    masker: Masker | None = None
    engine: Engine | None = None
    look_up: LookUp | None = None

    @property
    def layers(self) -> frozenset[Layer]:
        """Those that it makes. A CoNLL-U text may bring more."""
        return frozenset(layer for step in (self.engine, self.look_up) if step for layer in step.layers)

    @property
    def description(self) -> Description:
        return Description(
            language=self.language,
            layers=sorted(self.layers),
            mask_names=self.masker is not None,
            engine=self.engine.description if self.engine else None,
            rules=self.engine.rules if isinstance(self.engine, SparkNlpEngine) else RULES_VERSION,
        )

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.description, self.masker.places if self.masker else None)

    @property
    def tagger(self) -> Tagger | None:
        """The one step that needs a JVM. It comes between `split` and the look-up."""
        return self.engine.tagger if isinstance(self.engine, SparkNlpEngine) else None

    @property
    def tokenizer(self) -> "Annotator":
        """One that gives the same sentences and tokens, and nothing else."""
        engine = self.engine
        if isinstance(engine, SparkNlpEngine):
            engine = replace(engine, tagger=None)
        elif isinstance(engine, SpacyEngine) and "syntax" not in engine.layers:
            engine = replace(engine, layers=frozenset({"tokens"}))
        return Annotator(self.language, self.masker, engine)

    def seconds_for(self, characters: int) -> float:
        """About how long one core takes to split this much text."""
        with_spacy = isinstance(self.engine, SpacyEngine)
        return characters / (_SPACY_CHARACTERS_A_SECOND if with_spacy else _CHARACTERS_A_SECOND)

    def split(self, texts: pa.RecordBatch) -> pa.RecordBatch:
        """Keep every column, and add ANNOTATION_FIELDS. `text` becomes plain text, in NFC with LF."""
        annotations = read_forms(texts, self.masker)
        if self.engine:
            self.engine.fill(annotations)
        made = pa.RecordBatch.from_pylist(annotations, pa.schema([("text", pa.string()), *ANNOTATION_FIELDS]))
        columns = {name: batch[name] for batch in (texts, made) for name in batch.schema.names}
        return pa.record_batch(columns)

    def finish(self, tagged: pa.RecordBatch) -> pa.RecordBatch:
        """Add what is looked up by word and tag."""
        return self.look_up.fill(tagged) if self.look_up else tagged

    def save(self, folder: Location) -> dict[str, Any]:
        """Write its files, and return the description that `load_annotator` needs with them."""
        if self.engine:
            self.engine.save(folder)
        if self.masker:
            (folder / _PLACES_NAME).write_json(sorted(self.masker.places))
        return self.description.model_dump()


def prepare_annotator(
    settings: Settings, cache: StageCache, runner: Runner, wanted: frozenset[Layer]
) -> Annotator:
    """An annotator of as many of the wanted layers as the settings allow."""
    annotate_settings = settings.annotate
    language = annotate_settings.language
    masker = Masker(language, known_places(language)) if annotate_settings.mask_names else None
    if not wanted:
        return Annotator(language, masker)
    wanted = wanted | {"tokens"}
    if annotate_settings.tagger == "none":
        wanted = frozenset({"tokens"})
    if pipeline := _choose_pipeline(annotate_settings, wanted):
        annotator = Annotator(language, masker, SpacyEngine(pipeline, wanted & pipeline.layers))
    else:
        tagger = choose_tagger(settings, cache, runner) if wanted != {"tokens"} else None
        annotator = _with_spark_nlp(SparkNlpEngine(language, tagger), masker, wanted)
    if missing := wanted - annotator.layers:
        names = ", ".join(sorted(missing)).replace("_", " ")
        log.info(
            "Left out, unless the texts are CoNLL-U: %s. %s", names, _how_to_add(annotate_settings, missing)
        )
    return annotator


def load_annotator(folder: Location, description: dict[str, Any]) -> Annotator:
    """The annotator that `Annotator.save` wrote. The settings play no part."""
    try:
        stored = Description.model_validate(description)
    except ValidationError as error:
        raise ModelError(f"{folder} is damaged: its description cannot be read. Copy it again.") from error
    language, engine, layers = stored.language, stored.engine, frozenset(stored.layers)
    masker = Masker(language, frozenset((folder / _PLACES_NAME).read_json())) if stored.mask_names else None
    if engine is None:
        return Annotator(language, masker)
    if engine.name == "spacy":
        pipeline = require_pipeline(str(engine.model), engine.version)
        return Annotator(language, masker, SpacyEngine(pipeline, layers))
    tagger = Tagger(folder / TAGGER_FOLDER, str(engine.version)) if engine.model else None
    return _with_spark_nlp(SparkNlpEngine(language, tagger, stored.rules), masker, layers)


def _with_spark_nlp(engine: SparkNlpEngine, masker: Masker | None, wanted: frozenset[Layer]) -> Annotator:
    tagger, look_up = engine.tagger, None
    if tagger and wanted - {"tokens", "tags"} and (looked_up := wanted & tagger.lexicon.layers):
        look_up = LookUp(tagger.lexicon, looked_up)
    return Annotator(engine.language, masker, engine, look_up)


def _choose_pipeline(settings: AnnotateSettings, wanted: frozenset[Layer]) -> Pipeline | None:
    if settings.annotator == "spark-nlp":
        return None
    name = settings.spacy_pipeline or usual_pipeline(settings.language)
    if settings.annotator == "spacy" or settings.spacy_pipeline:
        pipeline: Pipeline | None = require_pipeline(name)
    else:
        pipeline = find_pipeline(name) if "syntax" in wanted else None
    if pipeline and (
        settings.annotator is None or settings.treebank or settings.tagger not in (None, "none")
    ):
        log.info("Annotating with spaCy's %s. --treebank and --tagger serve --annotator spark-nlp.", name)
    return pipeline


def _how_to_add(settings: AnnotateSettings, missing: frozenset[Layer]) -> str:
    if "syntax" in missing:
        commands = install_commands(usual_pipeline(settings.language))
        return f"To add them, run {commands}, and give --annotator spacy."
    if "tags" in missing:
        return "To add them, give --treebank FILE.conllu, --tagger NAME|DIR or --annotator spacy."
    return "To add them, give --annotator spacy, or a --treebank that has them."
