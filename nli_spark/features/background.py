"""The models of general text, MG: built from `background.path`, `build_background`'s, or the user's own."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from nli_spark.annotate.annotator import TOKENS, Annotator, prepare_annotator
from nli_spark.annotate.corpus import Corpus
from nli_spark.annotate.stages import annotated_background, as_tokens, tokenized_background
from nli_spark.errors import ModelError, SettingsError
from nli_spark.features.l1_models import LanguageModels, TrainingTexts
from nli_spark.features.stored_models import BACKGROUND_KIND, GivenBackground, copy_models
from nli_spark.features.streams import Family, layers_of, usable_families, wanted_families, wanted_layers
from nli_spark.features.tokens import GeneralText
from nli_spark.lm.loading import checked_model
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner, run_together
from nli_spark.storage.fingerprints import checksum, fingerprint
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import publish
from nli_spark.storage.stages import StageCache

_UNPRUNED_TOKENS = 1_000_000
_TOKENS_FOR_EACH_THRESHOLD = 20_000_000
_FILES = ["background.arpa"]
_UNSPACED_LANGUAGES = {"ja", "km", "lo", "my", "th", "yue", "zh"}


@dataclass(frozen=True)
class Built:
    """Some models, as ARPA files in the stage cache."""

    files: dict[Family, Location]
    tokens: int  # that they were estimated from
    threshold: int  # bigrams and longer that occurred at most this often were dropped


@dataclass(frozen=True)
class Background:
    """The background that the settings name."""

    settings: Settings
    cache: StageCache
    runner: Runner

    def models(
        self, annotator: Annotator, families: Sequence[Family], record: dict[str, Any] | None = None
    ) -> dict[Family, Location]:
        """The model of each family that has one. A loaded annotator needs its stored `annotation_record`."""
        files = {}
        if path := self.settings.cross_entropy.background_models:
            given = GivenBackground.open(Location.parse(path))
            if not given.own:
                _require_fit(given, families, record or annotation_record(annotator, self.settings))
                if (smoothing := given.details["smoothing"]) != self.settings.cross_entropy.smoothing:
                    log.info("The background models in %s keep their own smoothing, %s.", path, smoothing)
                return given.serving(families)
            files = self._own_models(given, families)
        others = [family for family in families if family not in files]
        if others and self.settings.background.path:
            words = self.word_models(annotator, others)
            return files | words.files | self._tag_models(annotator, others, words).files
        if others and files:
            log.info("There is none for %s. --background TEXT would build those.", _listed(others))
        return files

    def build(self, out: Location) -> tuple[list[Family], int, int]:
        """Publish a model of each usable family. Returns those, the text's tokens, and the tagged ones."""
        import pyspark  # noqa: F401  (its import fails if the two threads below begin it at once)

        wanted = self.settings.cross_entropy
        layers = wanted_layers(wanted)
        with publish(out, BACKGROUND_KIND, checksums=True) as draft:
            tokenizer = prepare_annotator(self.settings, self.cache, self.runner, TOKENS)
            # Training a tagger takes minutes, and only one of the driver's cores.
            words, annotator = run_together(
                lambda: self.word_models(tokenizer, wanted_families(wanted)),
                lambda: prepare_annotator(self.settings, self.cache, self.runner, layers),
            )
            families = usable_families(wanted, annotator.layers)
            tags = self._tag_models(annotator, families, words)
            files = {family: [(words.files | tags.files)[family]] for family in families}
            draft.details.update(
                families=copy_models(files, draft.folder, layout="{stem}.arpa"),
                smoothing=wanted.smoothing,
                tokens=words.tokens,
                tagged_tokens=tags.tokens,
                prune=words.threshold,
                annotation=annotation_record(annotator, self.settings),
            )
        return families, words.tokens, tags.tokens

    def word_models(self, annotator: Annotator, families: Sequence[Family]) -> Built:
        """Those of the families that need no tags, from all of the text."""
        stage = tokenized_background(self.settings, self.cache, self.runner, annotator)
        tokens, threshold = stage.details, self.settings.cross_entropy.background_prune
        if threshold is None:  # It grows with the text, which keeps a model's size about level.
            threshold = 0 if tokens <= _UNPRUNED_TOKENS else math.ceil(tokens / _TOKENS_FOR_EACH_THRESHOLD)
        if threshold:
            log.info("The background's bigrams and longer must occur over %d times to be kept.", threshold)
        table = stage.folder / "table"
        texts = TrainingTexts(table, stage.fingerprint, ["tokenized"], _FILES, lambda own: [as_tokens(own)])
        untagged = [family for family in families if family.layer == "tokens"]
        return self._estimate("Building the background models", texts, untagged, tokens, threshold)

    def _tag_models(self, annotator: Annotator, families: Sequence[Family], words: Built) -> Built:
        """Those of the families of tags, from a sample: a few dozen symbols need far less text than words."""
        if not (of_tags := [family for family in families if family.layer == "tags"]):
            return Built({}, 0, 0)
        wanted, tokens = self.settings.background.tagged_tokens, words.tokens
        share = 1.0 if wanted == "all" else min(wanted / tokens, 1.0)
        stage = annotated_background(self.settings, self.cache, self.runner, annotator, share)
        if share < 1:
            tokens = sum(len(batch["tags"].flatten().flatten()) for batch in stage.batches())
        if not tokens:
            raise SettingsError(
                f"background.tagged_tokens is {wanted}, which takes none of the background's texts. Raise it."
            )
        texts = TrainingTexts(stage.folder / "table", stage.fingerprint, ["tags"], _FILES)
        threshold = int(words.threshold * share)  # the same rate of occurrence as the word models ask for
        return self._estimate("Building the background models of tags", texts, of_tags, tokens, threshold)

    def _estimate(
        self, title: str, texts: TrainingTexts, families: Sequence[Family], tokens: int, threshold: int
    ) -> Built:
        lm = LanguageModels(self.cache, self.runner, self.settings.cross_entropy.smoothing)
        models = lm.estimate(title, texts, families, threshold)
        return Built({family: file for family, [file] in models.items()}, tokens, threshold)

    def _own_models(self, given: GivenBackground, families: Sequence[Family]) -> dict[Family, Location]:
        if not (served := given.serving(families)):
            raise ModelError(
                f"{given.path} is taken to model {', '.join(given.own)}, and this run has "
                f"{_listed(families)}. Name a file after its family, as in {families[0].kind}.arpa, "
                "or change cross_entropy.families."
            )
        for family, file in served.items():
            log.info("The background model of %s is %s.", family.name, file)
        return {family: checked_model(self.cache, file) for family, file in served.items()}


def general_text(settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus) -> GeneralText | None:
    """From the background's model of tokens, which is in the stage cache if the system has used it."""
    of_tokens = [family for family in wanted_families(settings.cross_entropy) if family.kind == "tokens"]
    family = max(of_tokens, default=Family("tokens", 3, True))
    if path := settings.cross_entropy.background_models:
        given = GivenBackground.open(Location.parse(path))
        family = max((built for built in given.built if built.kind == "tokens"), default=family)
        if file := given.serving([family]).get(family):
            return GeneralText.read(checked_model(cache, file) if given.own else file)
    if not settings.background.path:
        return None
    annotator = corpus.annotator if settings.system == "cross-entropy" else corpus.annotator.by_rules
    words = Background(settings, cache, runner).word_models(annotator, [family])
    return GeneralText.read(words.files[family])


def annotation_record(annotator: Annotator, settings: Settings) -> dict[str, Any]:
    """What decides a text's symbols, as JSON. Stored models and the essays must agree in it."""
    masker, treebank = annotator.masker, settings.annotate.treebank
    return {
        "language": annotator.language,
        "annotator": annotator.engine["name"] if annotator.engine else "none",
        "mask_names": masker is not None,
        "tagger": fingerprint(annotator.engine),
        "treebank": checksum(Location.parse(treebank)) if treebank and annotator.tagger else None,
        "mask": fingerprint(masker.own_words) if masker and masker.own_words else None,
        "rules": annotator.rules,
    }


def _difference(built: dict[str, Any], wanted: dict[str, Any], with_tags: bool) -> str | None:
    """How one `annotation_record` differs from another, in words. Earlier ones lack `mask` and `rules`."""
    for setting in ("language", "annotator", "mask_names", "mask"):
        if built.get(setting) != wanted.get(setting):
            return f"annotate.{setting}={built.get(setting)}, and the essays with {wanted.get(setting)}"
    if built.get("rules", 2) != wanted.get("rules", 2) and built["language"] in _UNSPACED_LANGUAGES:
        return "another release's word segmentation than the essays"
    same_treebank = built["treebank"] and built["treebank"] == wanted["treebank"]
    if with_tags and built["tagger"] != wanted["tagger"] and not same_treebank:
        return "another tagger than the essays"
    return None


def _require_fit(given: GivenBackground, families: Sequence[Family], record: dict[str, Any]) -> None:
    if missing := [family for family in families if family not in given.built]:
        tagger = ", with a tagger" if "tags" in layers_of(missing) else ""
        raise ModelError(
            f"{given.path} has no background model for {_listed(missing)}, only for {_listed(given.built)}. "
            f"Run build_background with this run's settings{tagger}, or change cross_entropy.families."
        )
    if difference := _difference(given.details["annotation"], record, "tags" in layers_of(families)):
        raise ModelError(
            f"The background in {given.path} was annotated with {difference}. "
            "Run build_background again, with this run's annotation flags."
        )


def _listed(families: Iterable[Family]) -> str:
    return ", ".join(
        family.name + ("" if family.lowercase or family.kind == "tags" else " (cased)") for family in families
    )
