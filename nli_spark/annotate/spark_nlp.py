"""The default annotator: our sentence and token rules, and Spark NLP's tagger if there is one."""

from dataclasses import dataclass

from nli_spark.annotate.engine import EngineDescription
from nli_spark.annotate.plain_text import passages
from nli_spark.annotate.rules import RULES_VERSION, splitter
from nli_spark.annotate.schema import Annotation, Layer
from nli_spark.annotate.tagger import Tagger
from nli_spark.storage.location import Location

TAGGER_FOLDER = "tagger"


@dataclass(frozen=True)
class SparkNlpEngine:
    language: str
    tagger: Tagger | None
    rules: int = RULES_VERSION

    @property
    def layers(self) -> frozenset[Layer]:
        return frozenset({"tokens", "tags"} if self.tagger else {"tokens"})

    @property
    def description(self) -> EngineDescription:
        if self.tagger is None:
            return EngineDescription(name="spark-nlp", model=None, version=None)
        return EngineDescription(name="spark-nlp", model=self.tagger.fingerprint, version=self.tagger.version)

    def fill(self, texts: list[Annotation]) -> None:
        split = splitter(self.language, self.rules).sentences
        for text in texts:
            if "tokens" not in text:
                text["tokens"] = [
                    sentence for passage in passages(text["text"]) for sentence in split(passage)
                ]

    def save(self, folder: Location) -> None:
        if self.tagger:
            self.tagger.save(folder / TAGGER_FOLDER)
