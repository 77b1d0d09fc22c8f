"""The models of general text, MG: built from `background.path`, `build_background`'s, or the user's own."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nli_spark.annotate.annotator import Annotator
from nli_spark.annotate.corpus import Corpus
from nli_spark.annotate.stages import annotated_background, as_tokens, tokenized_background
from nli_spark.errors import ModelError, SettingsError
from nli_spark.features.cross_entropy import entropies, kenlm_scores
from nli_spark.features.l1_models import TrainingTexts, arpa_models
from nli_spark.features.stored_models import GivenBackground
from nli_spark.features.streams import Family, layers_of, stream, wanted_families
from nli_spark.features.tokens import GeneralText
from nli_spark.lm.loading import KenlmModels, checked_model
from nli_spark.progress import log
from nli_spark.settings import Settings
from nli_spark.settings.corpus import AnnotateSettings
from nli_spark.spark.runner import Runner
from nli_spark.storage.arrays import load_arrays, save_arrays
from nli_spark.storage.fingerprints import checksum, fingerprint
from nli_spark.storage.location import Location
from nli_spark.storage.parts import read_parts
from nli_spark.storage.stages import StageCache

_UNPRUNED_TOKENS = 1_000_000
_TOKENS_FOR_EACH_THRESHOLD = 20_000_000
_FILE_NAMES = ["background.arpa"]
_UNSPACED_LANGUAGES = {"ja", "km", "lo", "my", "th", "yue", "zh"}
# A whole corpus reaches most of a model, so cutting one down to it pays only for a very large one.
_LARGEST_WHOLE_MODEL = 512 << 20


@dataclass(frozen=True)
class AnnotationRecord:
    """What decides a text's symbols. Stored models and the essays must agree in it."""

    language: str
    annotator: str
    mask_names: bool
    tagger: str  # a fingerprint
    treebank: str | None  # the checksum of the one that the tagger was trained on
    mask: str | None = None  # the fingerprint of the user's words
    rules: int = 2

    @classmethod
    def of(cls, annotator: Annotator, settings: AnnotateSettings) -> Self:
        engine, masker = annotator.engine, annotator.masker
        return cls(
            annotator.language,
            engine["name"] if engine else "none",
            masker is not None,
            fingerprint(engine),
            checksum(Location.parse(settings.treebank)) if settings.treebank and annotator.tagger else None,
            fingerprint(masker.own_words) if masker and masker.own_words else None,
            annotator.rules,
        )

    def difference(self, wanted: Self, with_tags: bool) -> str | None:
        """How this differs from `wanted`, in words."""
        for setting in ("language", "annotator", "mask_names", "mask"):
            if (own := getattr(self, setting)) != (other := getattr(wanted, setting)):
                return f"annotate.{setting}={own}, and the essays with {other}"
        if self.rules != wanted.rules and self.language in _UNSPACED_LANGUAGES:
            return "another release's word segmentation than the essays"
        same_tags = self.tagger == wanted.tagger or (self.treebank and self.treebank == wanted.treebank)
        return "another tagger than the essays" if with_tags and not same_tags else None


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
        self, annotator: Annotator, families: Sequence[Family], record: AnnotationRecord | None = None
    ) -> dict[Family, Location]:
        """The model of each family that has one. `record` is that of an annotator which was loaded."""
        if not (path := self.settings.cross_entropy.background_models):
            return self._built(annotator, families)
        given = GivenBackground.open(Location.parse(path))
        if given.own:
            return self._with_own(given, annotator, families)
        _require_fit(given, families, record or AnnotationRecord.of(annotator, self.settings.annotate))
        if (smoothing := given.details["smoothing"]) != self.settings.cross_entropy.smoothing:
            log.info("The background models in %s keep their own smoothing, %s.", path, smoothing)
        return given.serving(families)

    def word_models(self, annotator: Annotator, families: Sequence[Family]) -> Built:
        """Those of the families that need no tags, from all of the text."""
        stage = tokenized_background(self.settings, self.cache, self.runner, annotator)
        tokens, threshold = stage.details, self.settings.cross_entropy.background_prune
        if threshold is None:  # It grows with the text, which keeps a model's size about level.
            threshold = 0 if tokens <= _UNPRUNED_TOKENS else math.ceil(tokens / _TOKENS_FOR_EACH_THRESHOLD)
        if threshold:
            log.info("The background's bigrams and longer must occur over %d times to be kept.", threshold)
        texts = TrainingTexts(
            stage.folder / "table",
            ["tokenized"],
            stage.fingerprint,
            _FILE_NAMES,
            lambda batch: [as_tokens(batch)],
        )
        untagged = [family for family in families if family.layer == "tokens"]
        return Built(self._estimate("the background models", texts, untagged, threshold), tokens, threshold)

    def tag_models(self, annotator: Annotator, families: Sequence[Family], words: Built) -> Built:
        """Those of the families of tags, from a sample: a few dozen symbols need far less text than words."""
        if not (of_tags := [family for family in families if family.layer == "tags"]):
            return Built({}, 0, 0)
        wanted = self.settings.background.tagged_tokens
        share = 1.0 if wanted == "all" else min(wanted / words.tokens, 1.0)
        stage = annotated_background(self.settings, self.cache, self.runner, annotator, share)
        table, tokens = stage.folder / "table", words.tokens
        if share < 1 and not (
            tokens := sum(len(batch["tags"].flatten().flatten()) for batch in stage.batches())
        ):
            raise SettingsError(
                f"background.tagged_tokens is {wanted}, which takes none of the background's texts. Raise it."
            )
        texts = TrainingTexts(table, ["tags"], stage.fingerprint, _FILE_NAMES, lambda batch: [batch])
        threshold = int(words.threshold * share)  # the same rate of occurrence as the word models ask for
        return Built(
            self._estimate("the background models of tags", texts, of_tags, threshold), tokens, threshold
        )

    def entropies(
        self, corpus: Corpus, models: Mapping[Family, Location]
    ) -> dict[Family, NDArray[np.float64]]:
        """For each family, each essay's H(t, MG), from KenLM. On Spark the models are broadcast."""

        def build(folders: Mapping[Family, Location]) -> None:
            files = {family: [models[family]] for family in folders}
            schema = pa.schema([("id", pa.string()), *((family.stem, pa.float64()) for family in files)])

            def score(kenlm: KenlmModels, batch: pa.RecordBatch) -> pa.RecordBatch:
                columns = [entropies([scores])[:, 0] for scores in kenlm_scores(batch, files, kenlm).values()]
                return pa.record_batch([batch["id"], *columns], schema)

            with self.cache.scratch() as scratch:
                map_with_kenlm(self.runner, score, corpus.table, scratch / "table", schema, files)
                scored = pa.Table.from_batches(read_parts(scratch / "table")).to_pandas().set_index("id")
            for family, folder in folders.items():
                save_arrays(
                    folder / "entropy.npz", {"H": scored[family.stem].loc[corpus.essays["id"]].to_numpy()}
                )

        keys = {family: [corpus.fingerprint, vars(family), checksum(file)] for family, file in models.items()}
        stages = self.cache.stages("Scoring against the background", keys, build)
        return {family: load_arrays(stage.folder / "entropy.npz")["H"] for family, stage in stages.items()}

    def _built(self, annotator: Annotator, families: Sequence[Family]) -> dict[Family, Location]:
        if not (self.settings.background.path and families):
            return {}
        words = self.word_models(annotator, families)
        return words.files | self.tag_models(annotator, families, words).files

    def _estimate(
        self, subject: str, texts: TrainingTexts, families: Sequence[Family], threshold: int
    ) -> dict[Family, Location]:
        smoothing, title = self.settings.cross_entropy.smoothing, f"Building {subject}"
        models = arpa_models(self.cache, self.runner, title, texts, families, smoothing, threshold)
        return {family: file for family, [file] in models.items()}

    def _with_own(
        self, given: GivenBackground, annotator: Annotator, families: Sequence[Family]
    ) -> dict[Family, Location]:
        if not (served := given.serving(families)):
            raise ModelError(
                f"{given.path} is taken to model {', '.join(given.own)}, and this run has "
                f"{_listed(families)}. Name a file after its family, as in {families[0].kind}.arpa, "
                "or change cross_entropy.families."
            )
        for family, file in served.items():
            log.info("The background model of %s is %s.", family.name, file)
        others = [family for family in families if family not in served]
        if others and not self.settings.background.path:
            log.info("There is none for %s. --background TEXT would build those.", _listed(others))
        checked = {family: checked_model(self.cache, file) for family, file in served.items()}
        return checked | self._built(annotator, others)


def has_background(settings: Settings) -> bool:
    return bool(settings.cross_entropy.background_models or settings.background.path)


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
    return GeneralText.read(
        Background(settings, cache, runner).word_models(annotator, [family]).files[family]
    )


def map_with_kenlm(
    runner: Runner,
    work: Callable[[KenlmModels, pa.RecordBatch], pa.RecordBatch],
    annotated: Location,
    target: Location,
    schema: pa.Schema,
    files: Mapping[Family, Sequence[Location]],
) -> None:
    """As `runner.map_table`, for `work` that scores annotated essays with these files."""
    from nli_spark.lm.scoring import Limits, map_with_models  # It imports PySpark, as no small job should.

    def streams(batch: pa.RecordBatch) -> dict[str, pa.Array]:
        return {family.stem: stream(batch, family) for family in files}

    by_stem = {family.stem: own for family, own in files.items()}
    limits = Limits(whole_bytes=_LARGEST_WHOLE_MODEL)
    map_with_models(runner, work, annotated, target, schema, streams, by_stem, limits)


def _require_fit(given: GivenBackground, families: Sequence[Family], record: AnnotationRecord) -> None:
    if missing := [family for family in families if family not in given.built]:
        tagger = ", with a tagger" if "tags" in layers_of(missing) else ""
        raise ModelError(
            f"{given.path} has no background model for {_listed(missing)}, only for {_listed(given.built)}. "
            f"Run build_background with this run's settings{tagger}, or change cross_entropy.families."
        )
    built_with = AnnotationRecord(**given.details["annotation"])
    if difference := built_with.difference(record, with_tags="tags" in layers_of(families)):
        raise ModelError(
            f"The background in {given.path} was annotated with {difference}. "
            "Run build_background again, with this run's annotation flags."
        )


def _listed(families: Iterable[Family]) -> str:
    return ", ".join(
        family.name + ("" if family.lowercase or family.kind == "tags" else " (cased)") for family in families
    )
