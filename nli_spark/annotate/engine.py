"""What Spark NLP and spaCy each do for an annotator."""

from typing import Any, Protocol

from pyspark.sql import DataFrame

from nli_spark.annotate.schema import Layer
from nli_spark.runtime.storage import Location


class Engine(Protocol):
    @property
    def layers(self) -> frozenset[Layer]: ...

    @property
    def description(self) -> dict[str, Any]:
        """JSON that tells this engine from one that would annotate differently."""

    def fill(self, texts: DataFrame) -> DataFrame:
        """Make those of its layers that are null, in a table from `read_forms`."""

    def save(self, folder: Location) -> None:
        """Write the files that it needs besides its description."""
