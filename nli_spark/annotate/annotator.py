"""An annotator turns a batch of texts into plain text, sentences, tokens and further layers."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from nli_spark.annotate.masking import Masker, masker_for
from nli_spark.annotate.rules import RULES_VERSION, plain_text, split_lines, tokenize
from nli_spark.annotate.spacy_pipeline import Pipeline, choose_pipeline, require_pipeline, usual_pipeline
from nli_spark.annotate.tagger import Tagger
from nli_spark.corpus.schema import ANNOTATION_FIELDS, Annotation, Layer
from nli_spark.corpus.treebank import parse_conllu
from nli_spark.errors import ModelError, spacy_command
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.spark.runner import BYTES_A_SECOND, Runner
from nli_spark.storage.fingerprints import fingerprint
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache

TOKENS = frozenset[Layer]({"tokens"})
TAGGED = frozenset[Layer]({"tokens", "tags"})
_TAGGER_FOLDER = "tagger"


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
        annotations = [self._read(**row) for row in texts.select(["id", "text", "form"]).to_pylist()]
        if self.pipeline:
            self.pipeline.fill(annotations, self.layers)
        made = pa.RecordBatch.from_pylist(annotations, pa.schema([("text", pa.string()), *ANNOTATION_FIELDS]))
        texts = pa.record_batch({name: batch[name] for batch in (texts, made) for name in batch.schema.names})
        return self.tagger.fill(texts, self.layers) if self.tagger else texts

    def _read(self, id: str, text: str | None, form: str) -> Annotation:
        """A text's plain `text`, with the layers that its form brings, or else with our rules' tokens."""
        text = plain_text(text or "", self.rules)
        if form == "conllu":
            given = parse_conllu(text, f"The text {id!r}")
            annotation = {"text": given.text, **given.columns}
            return self.masker.mask_annotation(annotation) if self.masker else annotation
        if self.masker:
            text = self.masker.mask(text)
        if form == "tokenized":
            return {"text": text, "tokens": [words for words in split_lines(text) if words]}
        if self.layers and not self.pipeline:
            return {"text": text, "tokens": tokenize(text, self.language, self.rules)}
        return {"text": text}

    @property
    def engine(self) -> dict[str, str | None] | None:
        """What tells this annotator from one that would give other tokens or tags."""
        if self.pipeline:
            return {"name": "spacy", "model": self.pipeline.name, "version": self.pipeline.version}
        if self.tagger:
            return {"name": "spark-nlp", "model": self.tagger.fingerprint, "version": self.tagger.version}
        return {"name": "spark-nlp", "model": None, "version": None} if self.layers else None

    @property
    def description(self) -> dict[str, Any]:
        """What a model's manifest says of it."""
        return {
            "language": self.language,
            "layers": sorted(self.layers),
            "mask_names": self.masker is not None,
            "engine": self.engine,
            "rules": self.rules,
        }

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
        """One that masks names as before, and of the user's words only these."""
        return replace(self, masker=self.masker and replace(self.masker, own_words=frozenset(own_words)))

    def save(self, folder: Location) -> dict[str, Any]:
        """Write its files, and return the description that `load_annotator` needs with them."""
        if self.tagger:
            self.tagger.save(folder / _TAGGER_FOLDER)
        if self.masker:
            self.masker.save(folder)
        return self.description


def load_annotator(folder: Location, description: dict[str, Any]) -> Annotator:
    """The annotator that `Annotator.save` wrote. The settings play no part."""
    if not description.keys() >= {"language", "layers", "mask_names", "engine"}:
        raise ModelError(f"{folder} is damaged: its description cannot be read. Copy it again.")
    language, engine = description["language"], description["engine"]
    masker = Masker.load(folder, language) if description["mask_names"] else None
    annotator = Annotator(
        language, masker, frozenset(description["layers"]), rules=description.get("rules", 1)
    )
    if engine and engine["name"] == "spacy":
        return replace(annotator, pipeline=require_pipeline(engine["model"], engine["version"]))
    if engine and engine["model"]:
        return replace(annotator, tagger=Tagger.open(folder / _TAGGER_FOLDER, engine["version"]))
    return annotator


def prepare_annotator(
    settings: Settings, cache: StageCache, runner: Runner, wanted: frozenset[Layer]
) -> Annotator:
    """An annotator of as many of the wanted layers as the settings allow."""
    own = settings.annotate
    if not wanted:
        return Annotator(own.language, masker_for(own))
    wanted = TOKENS if own.tagger == "none" else wanted | TOKENS
    annotator = Annotator(own.language, masker_for(own), TOKENS)
    if pipeline := choose_pipeline(own, wanted):
        annotator = replace(annotator, layers=wanted & pipeline.layers, pipeline=pipeline)
    elif wanted != TOKENS and (own.tagger or own.treebank):
        from nli_spark.annotate.spark_nlp import choose_tagger  # It imports PySpark.

        if tagger := choose_tagger(settings, cache, runner):
            annotator = replace(annotator, layers=TAGGED | (wanted & tagger.lexicon.layers), tagger=tagger)
    if missing := wanted - annotator.layers:
        names = ", ".join(sorted(missing)).replace("_", " ")
        remedy = _how_to_add(missing, own.language)
        log.info("Left out, unless the texts are CoNLL-U: %s. To add them, %s.", names, remedy)
    return annotator


def _how_to_add(missing: frozenset[Layer], language: str) -> str:
    if "syntax" in missing:
        return f"run `{spacy_command(usual_pipeline(language))}`, and give --annotator spacy"
    if "tags" in missing:
        return "give --treebank FILE.conllu, --tagger NAME|DIR or --annotator spacy"
    return "give --annotator spacy, or a --treebank that has them"
