"""The families that the settings ask for, as far as the annotation can serve them."""

from nli_spark.annotate.schema import Layer
from nli_spark.errors import SettingsError
from nli_spark.features.streams import Family, layers_of
from nli_spark.lm.loading import require_loadable
from nli_spark.settings.cross_entropy import CrossEntropySettings


def wanted_layers(settings: CrossEntropySettings) -> frozenset[Layer]:
    """It refuses an order that KenLM cannot load, so call it before any counting."""
    families = wanted_families(settings)
    require_loadable(max(family.order for family in families))
    return layers_of(families)


def usable_families(settings: CrossEntropySettings, layers: frozenset[Layer]) -> list[Family]:
    families = [family for family in wanted_families(settings) if family.layer in layers]
    if not families:
        raise SettingsError(
            f"cross_entropy.families has only {', '.join(settings.families)}, and there is no tagger. "
            "Add --treebank or --tagger, or another family."
        )
    return families


def wanted_families(settings: CrossEntropySettings) -> list[Family]:
    return [Family.parse(name, settings.lowercase) for name in settings.families]
