"""Which features each of the two classifiers has, given the settings and the layers of a corpus."""

from dataclasses import dataclass
from typing import Self

from nli_spark.annotate.schema import Layer
from nli_spark.errors import SettingsError
from nli_spark.features.sparse.families import FAMILIES
from nli_spark.progress import log
from nli_spark.settings.stacked import Architecture, StackedSettings

_OF_DOCUMENTS_ONLY = ("prompt", "type-token-ratios")


@dataclass(frozen=True)
class FeatureSet:
    orders: dict[str, int]  # the longest n-gram of each family
    measures: list[str]  # of "lengths" and "type-token-ratios"

    @classmethod
    def named(cls, names: set[str], settings: StackedSettings) -> Self:
        orders = {name: _order(name, settings) for name in FAMILIES if name in names}
        return cls(orders, sorted(names - orders.keys()))


@dataclass(frozen=True)
class Design:
    architecture: Architecture
    sentence: FeatureSet
    document: FeatureSet

    @classmethod
    def of(cls, settings: StackedSettings, layers: frozenset[Layer]) -> Self:
        wanted = set[str](settings.features)
        lacking = {name for name in wanted & FAMILIES.keys() if not layers.issuperset(FAMILIES[name].layers)}
        if lacking:
            log.info("The essays lack the annotation for these features: %s.", ", ".join(sorted(lacking)))
        document = wanted - lacking
        sentence = document.difference(_OF_DOCUMENTS_ONLY)
        if not (document if settings.architecture == "not-stacked" else sentence):
            raise SettingsError(
                f"Of stacked.features = {sorted(wanted)}, none is left for the {settings.architecture} "
                "architecture on these essays. Add words or characters, or annotate with --annotator spacy."
            )
        return cls(
            settings.architecture, *(FeatureSet.named(names, settings) for names in (sentence, document))
        )

    @property
    def classifies_sentences(self) -> bool:
        return self.architecture != "not-stacked"

    @property
    def classifies_documents(self) -> bool:
        return self.architecture in ("stacked", "not-stacked")


def wanted_layers(settings: StackedSettings) -> frozenset[Layer]:
    families = (FAMILIES[name] for name in settings.features if name in FAMILIES)
    return frozenset[Layer]({"tokens"}).union(*(family.layers for family in families))


def _order(name: str, settings: StackedSettings) -> int:
    order = settings.character_order if name == "characters" else settings.token_order
    return min(order, FAMILIES[name].max_order or order)
