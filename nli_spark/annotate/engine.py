"""What Spark NLP and spaCy each do for an annotator."""

from typing import Literal, Protocol

from pydantic import BaseModel

from nli_spark.annotate.schema import Annotation, Layer
from nli_spark.storage.location import Location


class EngineDescription(BaseModel):
    """What tells an engine from one that would annotate differently."""

    name: Literal["spark-nlp", "spacy"]
    model: str | None  # the tagger's fingerprint, or the pipeline's name
    version: str | None  # that of the Spark NLP which tags, or the pipeline's


class Engine(Protocol):
    @property
    def layers(self) -> frozenset[Layer]: ...

    @property
    def description(self) -> EngineDescription: ...

    def fill(self, texts: list[Annotation]) -> None:
        """Add to each text the layers that it lacks, as far as they are made in Python."""

    def save(self, folder: Location) -> None:
        """Write the files that it needs besides its description."""
