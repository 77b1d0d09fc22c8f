"""What Spark NLP and spaCy each do for an annotator."""

from typing import Literal, Protocol

from pydantic import BaseModel
from pyspark.sql import DataFrame

from nli_spark.annotate.schema import Layer
from nli_spark.runtime.storage import Location


class EngineDescription(BaseModel):
    """What tells an engine from one that would annotate differently."""

    name: Literal["spark-nlp", "spacy"]
    model: str | None  # the tagger's fingerprint, or the pipeline's name
    version: str  # Spark NLP's, or the pipeline's


class Engine(Protocol):
    @property
    def layers(self) -> frozenset[Layer]: ...

    @property
    def description(self) -> EngineDescription: ...

    def fill(self, texts: DataFrame) -> DataFrame:
        """Make those of its layers that are null, in a table from `read_forms`."""

    def save(self, folder: Location) -> None:
        """Write the files that it needs besides its description."""
