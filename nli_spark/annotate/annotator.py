"""An annotator turns a batch of texts into plain text, sentences, tokens and further layers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import pyarrow as pa
from pydantic import BaseModel, ValidationError

from nli_spark.annotate import spacy_pipeline
from nli_spark.annotate.masking import Masker, masker_for
from nli_spark.annotate.rules import RULES_VERSION, passages, plain_text, split_lines, splitter
from nli_spark.annotate.schema import ANNOTATION_FIELDS, Annotation, Layer
from nli_spark.annotate.spacy_pipeline import Pipeline
from nli_spark.annotate.tagger import Tagger
from nli_spark.corpus.treebank import parse_conllu
from nli_spark.errors import ModelError, spacy_command
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.settings.corpus import AnnotateSettings
from nli_spark.spark.runner import BYTES_A_SECOND, Runner
from nli_spark.storage.batches import with_nulls_filled
from nli_spark.storage.fingerprints import fingerprint
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache

TOKENS = frozenset[Layer]({"tokens"})
TAGGED = frozenset[Layer]({"tokens", "tags"})
_TAGGER_FOLDER = "tagger"


class Engine(BaseModel):
    """What tells an annotator from one that would give other tokens or tags."""

    name: Literal["spark-nlp", "spacy"]
    model: str | None = None  # the tagger's fingerprint, or the pipeline's name
    version: str | None = None  # that of Spark NLP, or the pipeline's


class Description(BaseModel):
    """What a model's manifest says of its annotator."""

    language: str
    layers: list[Layer]
    mask_names: bool
    engine: Engine | None
    rules: int = 1  # see RULES_VERSION


@dataclass(frozen=True)
class Annotator:
    """spaCy's `pipeline` makes every layer. Without one, our rules make tokens, and `tagger` the rest."""

    language: str
    masker: Masker | None = None
    layers: frozenset[Layer] = frozenset()  # those that it makes; a CoNLL-U text may bring more
    tagger: Tagger | None = None
    pipeline: Pipeline | None = None
    rules: int = RULES_VERSION

    def annotate(self, texts: pa.RecordBatch) -> pa.RecordBatch:
        """A batch with `id`, `text` and `form`, with ANNOTATION_FIELDS added and `text` made plain."""
        return self.finish(self.split(texts))

    def split(self, texts: pa.RecordBatch) -> pa.RecordBatch:
        """The first half of `annotate`: all but the tagger's layers."""
        annotations = [self._read(**row) for row in texts.select(["id", "text", "form"]).to_pylist()]
        if self.pipeline:
            self.pipeline.fill(annotations, self.layers)
        elif self.layers:
            sentences = splitter(self.language, self.rules).sentences
            for text in (text for text in annotations if "tokens" not in text):
                text["tokens"] = [tokens for part in passages(text["text"]) for tokens in sentences(part)]
        made = pa.RecordBatch.from_pylist(annotations, pa.schema([("text", pa.string()), *ANNOTATION_FIELDS]))
        return pa.record_batch({name: batch[name] for batch in (texts, made) for name in batch.schema.names})

    def finish(self, texts: pa.RecordBatch) -> pa.RecordBatch:
        """The second half: tags, then coarse tags and lemmas, for the texts that do not have them yet."""
        if self.tagger is None:
            return texts
        tokens, tags = texts["tokens"].to_pylist(), texts["tags"].to_pylist()
        if None in tags:
            tag = self.tagger.perceptron.tag
            tags = [given or list(map(tag, text)) for text, given in zip(tokens, tags, strict=True)]
            texts = with_nulls_filled(texts, "tags", tags)
        entries = {"coarse_tags": self.tagger.lexicon.coarse_tag, "lemmas": self.tagger.lexicon.lemma}
        for layer in entries.keys() & self.layers:
            column = [_looked_up(entries[layer], *text) for text in zip(tokens, tags, strict=True)]
            texts = with_nulls_filled(texts, layer, column)
        return texts

    @property
    def engine(self) -> dict[str, str | None] | None:
        return self.description.model_dump()["engine"]

    @property
    def description(self) -> Description:
        engine = Engine(name="spark-nlp") if self.layers else None
        if self.pipeline:
            engine = Engine(name="spacy", model=self.pipeline.name, version=self.pipeline.version)
        elif self.tagger:
            engine = Engine(name="spark-nlp", model=self.tagger.fingerprint, version=self.tagger.version)
        layers, mask_names = sorted(self.layers), self.masker is not None
        return Description(
            language=self.language, layers=layers, mask_names=mask_names, engine=engine, rules=self.rules
        )

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.description, self.masker and [self.masker.places, self.masker.own_words])

    @property
    def tokenizer(self) -> "Annotator":
        """One that gives the same sentences and tokens, with the least work. A parser finds sentences too."""
        return self if "syntax" in self.layers else replace(self, layers=TOKENS, tagger=None)

    @property
    def by_rules(self) -> "Annotator":
        """One that gives the same plain text, and only splits it into tokens by our rules."""
        return replace(self, layers=TOKENS, tagger=None, pipeline=None)

    @property
    def bytes_a_second(self) -> float:
        """For `Runner.choose`. Where spaCy annotates, it takes nearly all of a job's time."""
        return BYTES_A_SECOND / 60 if self.pipeline else BYTES_A_SECOND

    def masking_only(self, own_words: Iterable[str]) -> "Annotator":
        """One that knows no other of the user's words to mask than these."""
        if self.masker is None:
            return self
        return replace(
            self, masker=replace(self.masker, own_words=self.masker.own_words.intersection(own_words))
        )

    def save(self, folder: Location) -> dict[str, Any]:
        """Write its files, and return the description that `load_annotator` needs with them."""
        if self.tagger:
            self.tagger.save(folder / _TAGGER_FOLDER)
        if self.masker:
            self.masker.save(folder)
        return self.description.model_dump()

    def _read(self, id: str, text: str | None, form: str) -> Annotation:
        """A text's plain `text`, and the layers that its form brings."""
        text = plain_text(text or "", self.rules)
        columns: dict[str, Any] = {}
        if form == "conllu":
            given = parse_conllu(text, f"The text {id!r}")
            text, columns = given.text, given.columns
        if self.masker:
            names = self.masker.names_in(text)
            text = self.masker.mask(text, names)
            columns |= self.masker.mask_layers(columns, names)
        if form == "tokenized":
            columns["tokens"] = [words for words in split_lines(text) if words]
        return {"text": text, **columns}


def _looked_up(entry: Callable[[str, str], str], tokens: list[Any], tags: list[Any]) -> list[list[str]]:
    return [list(map(entry, *sentence)) for sentence in zip(tokens, tags, strict=True)]


def prepare_annotator(
    settings: Settings, cache: StageCache, runner: Runner, wanted: frozenset[Layer]
) -> Annotator:
    """An annotator of as many of the wanted layers as the settings allow."""
    own = settings.annotate
    annotator = Annotator(own.language, masker_for(own))
    if not wanted:
        return annotator
    wanted = TOKENS if own.tagger == "none" else wanted | TOKENS
    annotator = annotator.by_rules
    if pipeline := _choose_pipeline(own, wanted):
        annotator = replace(annotator, layers=wanted & pipeline.layers, pipeline=pipeline)
    elif wanted != TOKENS and (own.tagger or own.treebank):
        from nli_spark.annotate.spark_nlp import choose_tagger  # It imports PySpark.

        if tagger := choose_tagger(settings, cache, runner):
            layers = (wanted & tagger.layers) | TAGGED
            annotator = replace(annotator, layers=layers, tagger=tagger)
    if missing := wanted - annotator.layers:
        names = ", ".join(sorted(missing)).replace("_", " ")
        log.info("Left out, unless the texts are CoNLL-U: %s. %s", names, _how_to_add(own, missing))
    return annotator


def load_annotator(folder: Location, description: dict[str, Any]) -> Annotator:
    """The annotator that `Annotator.save` wrote. The settings play no part."""
    try:
        stored = Description.model_validate(description)
    except ValidationError as error:
        raise ModelError(f"{folder} is damaged: its description cannot be read. Copy it again.") from error
    engine, tagger, pipeline = stored.engine, None, None
    if engine and engine.name == "spacy":
        pipeline = spacy_pipeline.require_pipeline(str(engine.model), engine.version)
    elif engine and engine.model:
        tagger = Tagger.open(folder / _TAGGER_FOLDER, str(engine.version))
    masker = Masker.load(folder, stored.language) if stored.mask_names else None
    return Annotator(stored.language, masker, frozenset(stored.layers), tagger, pipeline, stored.rules)


def _choose_pipeline(settings: AnnotateSettings, wanted: frozenset[Layer]) -> Pipeline | None:
    """spaCy's, if it is asked for, or if syntax is wanted and it is installed."""
    if settings.annotator == "spark-nlp":
        return None
    name = settings.spacy_pipeline or spacy_pipeline.usual_pipeline(settings.language)
    if settings.annotator == "spacy" or settings.spacy_pipeline:
        pipeline: Pipeline | None = spacy_pipeline.require_pipeline(name)
    else:
        pipeline = spacy_pipeline.find_pipeline(name) if "syntax" in wanted else None
    names_tagger = settings.treebank or settings.tagger not in (None, "none")
    if pipeline and (settings.annotator is None or names_tagger):
        log.info("Annotating with spaCy's %s. --treebank and --tagger serve --annotator spark-nlp.", name)
    return pipeline


def _how_to_add(settings: AnnotateSettings, missing: frozenset[Layer]) -> str:
    if "syntax" in missing:
        command = spacy_command(spacy_pipeline.usual_pipeline(settings.language))
        return f"To add them, run `{command}`, and give --annotator spacy."
    if "tags" in missing:
        return "To add them, give --treebank FILE.conllu, --tagger NAME|DIR or --annotator spacy."
    return "To add them, give --annotator spacy, or a --treebank that has them."
