"""The models of general text, MG: built from `background.path`, `build_background`'s, or the user's own."""

from collections.abc import Mapping, Sequence

from nli_spark.annotate.annotator import Annotator
from nli_spark.annotate.corpus import Corpus
from nli_spark.errors import ModelError
from nli_spark.features.general_text import GeneralText
from nli_spark.features.model_sets import Annotation, open_background, stored_models
from nli_spark.features.own_models import OwnModels, checked_model
from nli_spark.features.streams import Family, layers_of
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import Output
from nli_spark.storage.stages import StageCache


def has_background(settings: Settings) -> bool:
    return bool(settings.cross_entropy.background_models or settings.background.path)


def background_models(
    settings: Settings,
    cache: StageCache,
    runner: Runner,
    annotator: Annotator,
    families: Sequence[Family],
    annotation: Annotation | None = None,
) -> Mapping[Family, Location]:
    """The model of each family for which the settings name a background.

    `annotation` is that of an annotator that was loaded, and so is not described by the settings.
    """
    folder = settings.cross_entropy.background_models
    if not folder:
        return _built(settings, cache, runner, annotator, families)
    if own := OwnModels.find(Location.parse(folder)):
        return _with_own(settings, cache, runner, annotator, families, own)
    output = open_background(Location.parse(folder))
    _check_fit(folder, output, families, annotation or Annotation.of(annotator, settings.annotate))
    if (smoothing := output.details["smoothing"]) != settings.cross_entropy.smoothing:
        log.info("The background models in %s keep their own smoothing, %s.", folder, smoothing)
    return {family: stored_models(output)[family] for family in families}


def by_rules(annotator: Annotator) -> Annotator:
    """One that masks the same names, and only splits the text into tokens."""
    return annotator.by_rules


def general_text(settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus) -> GeneralText | None:
    """From the background's token model, which is in the stage cache if the system has used it."""
    cross_entropy_settings = settings.cross_entropy
    named = [Family.parse(name, cross_entropy_settings.lowercase) for name in cross_entropy_settings.families]
    family = max([family for family in named if family.kind == "tokens"] or [Family("tokens", 3, True)])
    given = (
        Location.parse(cross_entropy_settings.background_models)
        if cross_entropy_settings.background_models
        else None
    )
    own = OwnModels.find(given) if given else None
    if own and (served := own.serving([family])):
        models = {family: checked_model(cache, served[family])}
    elif given and not own:
        models = stored_models(open_background(given))
    else:
        is_annotated = settings.system != "stacked" and corpus.annotator.layers
        annotator = corpus.annotator if is_annotated else by_rules(corpus.annotator)
        models = _built(settings, cache, runner, annotator, [family])
    of_tokens = [family for family in models if family.kind == "tokens"]
    return GeneralText.read(models[max(of_tokens)]) if of_tokens else None


def _built(
    settings: Settings, cache: StageCache, runner: Runner, annotator: Annotator, families: Sequence[Family]
) -> dict[Family, Location]:
    if not (settings.background.path and families):
        return {}
    # Only here is Spark needed, and this module is on the way to every training.
    from nli_spark.features.background_building import tag_models, word_models

    words = word_models(settings, cache, runner, annotator, families)
    return words.files | tag_models(settings, cache, runner, annotator, families, words).files


def _with_own(
    settings: Settings,
    cache: StageCache,
    runner: Runner,
    annotator: Annotator,
    families: Sequence[Family],
    own: OwnModels,
) -> dict[Family, Location]:
    served = own.serving(families)
    if not served:
        raise ModelError(
            f"{own.path} is taken to model {', '.join(own.files)}, and this run has {_listed(families)}. "
            f"Name a file after its family, as in {families[0].kind}.arpa, or change cross_entropy.families."
        )
    for family, file in served.items():
        log.info("The background model of %s is %s.", family.name, file)
    others = [family for family in families if family not in served]
    if others and not settings.background.path:
        log.info("There is none for %s. --background TEXT would build those.", _listed(others))
    checked = {family: checked_model(cache, file) for family, file in served.items()}
    return checked | _built(settings, cache, runner, annotator, others)


def _check_fit(folder: str, output: Output, families: Sequence[Family], annotation: Annotation) -> None:
    stored = stored_models(output)
    if missing := [family for family in families if family not in stored]:
        tagger = ", with a tagger" if "tags" in layers_of(missing) else ""
        raise ModelError(
            f"{folder} has no background model for {_listed(missing)}, only for {_listed(list(stored))}. "
            f"Run build_background with this run's settings{tagger}, or change cross_entropy.families."
        )
    built_with = Annotation(**output.details["annotation"])
    if difference := built_with.difference(annotation, with_tags="tags" in layers_of(families)):
        raise ModelError(
            f"The background in {folder} was annotated with {difference}. "
            "Give build_background and this run the same annotation flags."
        )


def _listed(families: Sequence[Family]) -> str:
    return ", ".join(
        family.name + ("" if family.lowercase or family.kind == "tags" else " (cased)") for family in families
    )
