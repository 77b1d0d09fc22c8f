"""Annotation with spaCy, which only the workers import."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata, util
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from nli_spark.annotate.batches import in_slices, with_nulls_filled
from nli_spark.annotate.engine import EngineDescription
from nli_spark.annotate.forms import PASSAGES
from nli_spark.annotate.schema import Layer
from nli_spark.runtime.errors import SetupError
from nli_spark.runtime.shipping import Shipped
from nli_spark.runtime.storage import Location

_PASSAGES_IN_A_BATCH = 32
_LAYERS_OF_COMPONENT: dict[str, set[Layer]] = {
    "tagger": {"tags", "coarse_tags"},
    "morphologizer": {"tags", "coarse_tags"},
    "lemmatizer": {"lemmas"},
    "parser": {"syntax"},
}
_COLUMNS: dict[str, Any] = {
    "tokens": lambda word, start: word.text,
    "tags": lambda word, start: word.tag_ or word.pos_,
    "coarse_tags": lambda word, start: word.pos_ or "X",
    "lemmas": lambda word, start: word.lemma_ or word.text,
    "heads": lambda word, start: 0 if word.head.i == word.i else word.head.i - start + 1,
    "relations": lambda word, start: "root" if word.head.i == word.i else word.dep_,
}


@dataclass(frozen=True)
class Pipeline:
    """An installed spaCy package. A name is never imported unless its package declares a pipeline."""

    name: str
    version: str
    layers: frozenset[Layer]


def usual_pipeline(language: str) -> str:
    return f"{language}_core_{'web' if language in ('en', 'zh') else 'news'}_sm"


def find_pipeline(name: str) -> Pipeline | None:
    declared = next(iter(metadata.entry_points(group="spacy_models", name=name)), None)
    if declared is None or declared.dist is None or util.find_spec("spacy") is None:
        return None
    components = Location.parse(str(declared.dist.locate_file(f"{name}/meta.json"))).read_json()["pipeline"]
    layers = (_LAYERS_OF_COMPONENT.get(component, ()) for component in components)
    return Pipeline(name, declared.dist.version, frozenset[Layer]({"tokens"}).union(*layers))


def install_commands(name: str) -> str:
    return f"`pip install 'spacy>=3.8,<3.9'` and `python -m spacy download {name}`"


def require_pipeline(name: str, version: str | None = None) -> Pipeline:
    pipeline = find_pipeline(name)
    if pipeline is None:
        raise SetupError(
            f"spaCy's pipeline {name!r} is not installed. On the driver and on every executor, "
            f"run {install_commands(name)}."
        )
    if version not in (None, pipeline.version):
        raise SetupError(
            f"spaCy's pipeline {name} is needed at version {version}, and {pipeline.version} is installed. "
            f"Run `python -m spacy download --direct {name}-{version}`, or train the model again."
        )
    return pipeline


@dataclass(frozen=True)
class SpacyEngine:
    spark: SparkSession
    pipeline: Pipeline
    layers: frozenset[Layer]

    @property
    def description(self) -> EngineDescription:
        return EngineDescription(name="spacy", model=self.pipeline.name, version=self.pipeline.version)

    def fill(self, texts: DataFrame) -> DataFrame:
        shipped = self._shipped
        wanted = {*self.layers, "heads", "relations"} if "syntax" in self.layers else self.layers
        names = [name for name in _COLUMNS if name in wanted]

        def annotate(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in in_slices(batches):
                yield with_nulls_filled(batch, _annotate(shipped.get(), batch, names))

        return texts.mapInArrow(annotate, texts.schema)

    def save(self, folder: Location) -> None:
        """A pipeline is code, so a model holds only its name and version."""

    @cached_property
    def _shipped(self) -> Shipped[Any]:
        return Shipped(self.spark, "spacy", (self.pipeline, self.layers), _load)


def _load(request: tuple[Pipeline, frozenset[Layer]]) -> Any:
    pipeline, layers = request
    require_pipeline(pipeline.name, pipeline.version)
    import spacy

    nlp = spacy.load(pipeline.name, exclude=["ner"] if "lemmas" in layers else ["ner", "lemmatizer"])
    # The parser finds the sentences too, but a component that does only that is much faster.
    if "syntax" not in layers and "senter" in nlp.disabled:
        nlp.enable_pipe("senter")
        nlp.disable_pipe("parser")
    return nlp


def _annotate(nlp: Any, batch: pa.RecordBatch, names: list[str]) -> dict[str, list[Any]]:
    made: dict[str, list[Any]] = {name: [[] for _ in range(len(batch))] for name in names}
    docs = nlp.pipe(_inputs(nlp, batch, names), as_tuples=True, batch_size=_PASSAGES_IN_A_BATCH)
    for doc, (row, is_sentence) in docs:
        for sentence in [doc[:]] if is_sentence else doc.sents:
            words = list(sentence)
            for name in names:
                made[name][row].append([_COLUMNS[name](word, sentence.start) for word in words])
    return made


def _inputs(nlp: Any, batch: pa.RecordBatch, names: list[str]) -> Iterator[tuple[Any, tuple[int, bool]]]:
    """Each passage, or each sentence whose tokens are given, with its row and which of the two it is."""
    from spacy.tokens import Doc

    for row in range(len(batch)):
        if all(batch[name][row].is_valid for name in names):
            continue
        for passage in batch[PASSAGES][row].as_py() or ():
            yield passage, (row, False)
        for words in batch["tokens"][row].as_py() or ():
            starts: list[Any] = [position == 0 for position in range(len(words))]
            yield Doc(nlp.vocab, words=words, sent_starts=starts), (row, True)
