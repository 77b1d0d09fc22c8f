"""The ARPA files in a model's folder, and the background that it may only refer to."""

from collections.abc import Mapping, Sequence
from typing import Any

from nli_spark.errors import ModelError, SettingsError
from nli_spark.features.model_sets import locate_files, open_background, stored_models
from nli_spark.features.own_models import OwnModels
from nli_spark.features.streams import Family
from nli_spark.lm.loading import require_loadable
from nli_spark.settings import Settings
from nli_spark.settings.cross_entropy import CrossEntropySettings
from nli_spark.storage.location import Location


def check_reference(settings: CrossEntropySettings) -> None:
    if settings.background_by_reference and not settings.background_models:
        raise SettingsError(
            "cross_entropy.background_by_reference has nothing to refer to. "
            "Run build_background, and give its output as --background-models."
        )


def background_reference(
    settings: CrossEntropySettings, families: Sequence[Family]
) -> tuple[dict[str, str] | None, set[Family]]:
    """What a model keeps in place of its background, if anything, and the families that this covers."""
    if not (settings.background_by_reference and settings.background_models):
        return None, set()
    source = Location.parse(settings.background_models)
    fingerprint, files = _given_models(source, families)
    return {"path": source.uri, "fingerprint": fingerprint}, set(files)


def open_models(
    settings: Settings, folder: Location, description: dict[str, Any]
) -> dict[Family, list[Location]]:
    models = locate_files(description["families"], folder)
    require_loadable(max(family.order for family in models))
    if reference := description["background_reference"]:
        for family, file in _referenced_background(settings, reference, list(models)).items():
            models[family].append(file)
    return models


def _referenced_background(
    settings: Settings, reference: Mapping[str, str], families: Sequence[Family]
) -> dict[Family, Location]:
    """The settings may say where the background has moved to. Its fingerprint decides whether it serves."""
    source = Location.parse(settings.cross_entropy.background_models or reference["path"])
    remedy = "Say where they are now with --set cross_entropy.background_models=DIR, or train again."
    if not source.exists():
        raise ModelError(f"The model refers to background models in {source}, which is missing. {remedy}")
    fingerprint, files = _given_models(source, families)
    if fingerprint != reference["fingerprint"]:
        raise ModelError(f"{source} holds other background models than those used in training. {remedy}")
    return files


def _given_models(source: Location, families: Sequence[Family]) -> tuple[str, dict[Family, Location]]:
    """The fingerprint of what --background-models names, and its files for these families."""
    if own := OwnModels.find(source):
        return own.fingerprint, own.serving(families)
    output = open_background(source)
    return output.fingerprint, {
        family: file for family, file in stored_models(output).items() if family in families
    }
