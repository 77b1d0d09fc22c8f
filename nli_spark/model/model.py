"""The model folder: an annotator, a classifier and what calibrates it, and the card that describes them."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.annotate.annotator import Annotator, load_annotator
from nli_spark.corpus.labels import shown
from nli_spark.corpus.schema import missing_layers
from nli_spark.errors import InputError, ModelChangedError, ModelError
from nli_spark.model.scorer import Familiarity, Scorer
from nli_spark.settings import Settings, SystemName, setting_keys
from nli_spark.storage.arrays import load_arrays
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import MANIFEST_NAME, Output, open_output, publish
from nli_spark.systems.calibration import Calibration
from nli_spark.systems.interface import SYSTEMS, Classifier, classifier_class

MODEL_KIND = "model"
MODEL_FORMAT = 3
ANNOTATOR_FOLDER = "annotator"
CLASSIFIER_FOLDER = "classifier"
FAMILIARITY_FILE = "familiarity.json"
TRAINING_TEXTS_FILE = "training-texts.npz"
# About half of scoring holds Python's lock, so more threads would only wait.
_THREADS = 2
# These say which files a job read and how, or belong to other jobs.
_NOT_OF_TRAINING = ("essays", "like", "adapt_to", "evaluate", "experiment", "undetermined")
_OF_TRAINING = {f"essays.{name}" for name in ("keep_l1s", "drop_l1s", "rename_l1s", "min_essays")}
_PROPER_USE = """\
An answer is a guess among the L1s above. A writer with another L1 still gets one of them, and texts from
another task, school or level get less reliable answers. Do not use it to decide about a person: not on
admission, employment, asylum, nationality, discipline or authorship."""


class Model:
    """A checked model folder. Its annotator and its classifier load on first use."""

    def __init__(self, settings: Settings, home: Location) -> None:
        output = open_output(home, MODEL_KIND, MODEL_FORMAT)
        if (system := output.details.get("system")) not in SYSTEMS:
            raise ModelError(f"{home} holds the system {system!r}, which we do not know. Upgrade nli-spark.")
        self.settings = settings
        self._home = home
        self._manifest = output.manifest
        self.folder = output.folder  # `home`, or a folder in it while `train` is moving the files into place
        self.fingerprint = output.fingerprint
        self.details = _as_format_3(output)
        self.system: SystemName = self.details["system"]
        self.labels: tuple[str, ...] = tuple(self.details["labels"])
        self.notice: str | None = self.details["notice"]
        # Layers that it learned from and cannot make, so that a text must bring them.
        self.conllu_layers: frozenset[str] = frozenset(self.details["conllu_layers"])
        self.undetermined = settings.undetermined
        if self.undetermined.min_words is None:
            self.undetermined = self.undetermined.model_copy(update={"min_words": self.details["min_words"]})

    def answers(self, texts: pa.RecordBatch) -> pa.RecordBatch:
        """In this process, a row of VERDICT_SCHEMA for each row that has the columns of TEXT_SCHEMA."""
        if self.conllu_layers and pc.any(pc.not_equal(texts["form"], "conllu")).as_py():
            self.refuse_plain_text()
        with ThreadPoolExecutor(_THREADS) as threads:
            return self.scorer.answers(texts, threads.map)

    def pooling(self) -> dict[str, Any]:
        """What `writer_answers` needs of this model, as JSON."""
        recorded = {name: self.details[name] for name in ("labels", "calibration")}
        return recorded | {"threshold": self.undetermined.threshold}

    def trained_on(self, digests: Iterable[str]) -> NDArray[np.bool_] | None:
        """For each `text_digest`, whether its text was a training essay. Formats 1 and 2 do not say."""
        if "training_data" not in self.details:
            return None
        stored = load_arrays(self.folder / TRAINING_TEXTS_FILE)["fingerprints"]
        return np.isin(salted(digests, self.details["training_data"]), stored)

    def refuse_plain_text(self) -> None:
        raise InputError(f"{self._home} cannot score plain text: {missing_layers(self.conllu_layers)}.")

    def require_unchanged(self) -> None:
        """Its files are read late. `train` replaces the manifest before any of them, so one look will do."""
        manifest = self._home / MANIFEST_NAME
        # One that was opened while `train` moved it into place was read from a folder that then goes.
        is_there = manifest.exists() and self.folder.exists()
        if not is_there or manifest.read_json()["fingerprint"] != self.fingerprint:
            raise ModelChangedError(
                f"{self._home} was removed or trained anew while it was in use. "
                "Load it again, or rerun the job."
            )

    def copy_to(self, out: Location, more_details: Mapping[str, Any]) -> None:
        """Publish the same model in another folder. With no `more_details` it keeps its fingerprint."""
        with publish(out, MODEL_KIND, self._manifest.format_version, checksums=True) as draft:
            for name in self._manifest.files:
                (self.folder / name).copy_to(draft.folder / name)
            draft.details.update(self._manifest.details, **more_details)
            self.require_unchanged()

    @cached_property
    def annotator(self) -> Annotator:
        return load_annotator(self.folder / ANNOTATOR_FOLDER, self.details["annotator"])

    @cached_property
    def classifier(self) -> Classifier:
        folder = self.folder / CLASSIFIER_FOLDER
        if self.details.get("adaptation", {}).get("adapter"):
            from nli_spark.systems.adaptation import AdaptedClassifier  # Other models need not wait for it.

            return AdaptedClassifier.load(self.settings, folder, self.details)
        return classifier_class(self.system).load(self.settings, folder, self.details["classifier"])

    @cached_property
    def scoring_annotator(self) -> Annotator:
        """A classifier of raw text is spared the tagger, which then serves `explain` alone."""
        if not self.details["reads_raw_text"]:
            return self.annotator
        untagged = self.details["annotator"] | {"engine": None, "layers": []}
        return load_annotator(self.folder / ANNOTATOR_FOLDER, untagged)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(
            annotator=self.scoring_annotator,
            spellings=self.details["spellings"],
            max_characters=self.settings.essays.max_characters,
            classifier=self.classifier,
            labels=self.labels,
            calibration=Calibration(**self.details["calibration"]),
            familiarity=Familiarity.model_validate_json((self.folder / FAMILIARITY_FILE).read_bytes()),
            undetermined=self.undetermined,
        )


def training_settings(recorded: Mapping[str, Any]) -> dict[str, Any]:
    """Of `Settings.for_the_record`, those that shape a model and that this release has, by dotted keys."""
    found = {}
    for key in setting_keys():
        section, _, name = key.rpartition(".")
        values = recorded.get(section, {}) if section else recorded
        if name in values and (key in _OF_TRAINING or (section or name) not in _NOT_OF_TRAINING):
            found[key] = values[name]
    return found


def card_text(details: Mapping[str, Any]) -> str:
    """The card as Markdown, from a manifest's details. What users named is indented, and so stays text."""
    essays, defaults = details["essays"], training_settings(Settings().for_the_record())
    chosen = training_settings(details["settings"])
    changed = {key: value for key, value in chosen.items() if key == "system" or value != defaults.get(key)}
    held_out = "None is recorded. `nli-spark evaluate` measures one."
    if figure := details.get("held_out"):
        low, high = figure["interval"]
        held_out = (
            f"Macro-F1 is {100 * figure['macro_f1']:.1f} (95% interval {100 * low:.1f} to {100 * high:.1f}) "
            f"on {figure['essays']:,} training essays, each scored without its writer.\n"
            "These scores also tuned the model, so `nli-spark evaluate` gives a stricter figure."
        )
    paragraphs = [
        "# A model that tells a writer's native language (L1)",
        f"It reads texts in the language `{details['annotator']['language']}`, of {details['min_words']} or "
        f"more words. It was trained on {sum(essays.values()):,} essays of {len(essays)} L1s:",
        "\n".join(f"    {count:>9,}  {shown(label)}" for label, count in essays.items()),
        details["notice"],
        f"The training data's fingerprint is {details.get('training_data', 'not recorded')}.",
        "## Held-out figure",
        held_out,
        adaptation_text(details),
        "## Settings",
        "All others have their defaults, and `_manifest.json` lists them. `train --like` uses them again.",
        "\n".join(f"    {key} = {json.dumps(value, ensure_ascii=False)}" for key, value in changed.items()),
        "## Versions",
        ", ".join(f"{name} {version}" for name, version in details["versions"].items()),
        "## What it should not be used for",
        _PROPER_USE,
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def adaptation_text(details: Mapping[str, Any]) -> str | None:
    """What came of `--adapt-to`, if it was given."""
    if not (record := details.get("adaptation")):
        return None
    outcome = "was adapted" if record["adapter"] else "was not adapted"
    reason = "There were too few held-out training essays to rehearse on."
    if rehearsal := record["rehearsal"]:
        reason = (
            f"In a rehearsal on {rehearsal['essays']:,} held-out training essays, accuracy was "
            f"{rehearsal['unadapted']:.1%} unadapted and {rehearsal['adapted']:.1%} adapted."
        )
    return f"The model {outcome} to the {record['texts']:,} unlabelled texts.\n{reason}"


def settings_like(folder: Location) -> dict[str, Any]:
    """The settings with which to train another model like this one, by their dotted keys."""
    settings = training_settings(open_output(folder, MODEL_KIND, MODEL_FORMAT).details["settings"])
    # Passed on, the default language would count as the user's word that the new essays are English.
    if settings.get("annotate.language") == Settings().annotate.language:
        del settings["annotate.language"]
    return settings


def salted(digests: Iterable[str], salt: str) -> NDArray[np.uint64]:
    """Whole texts' fingerprints. Each corpus has its own salt, so that two models' lists do not match."""
    hashes = (hashlib.blake2b(f"{salt}{digest}".encode(), digest_size=8).digest() for digest in digests)
    return np.frombuffer(b"".join(hashes), "<u8")


def _as_format_3(output: Output) -> dict[str, Any]:
    """The manifest's details, with what formats 1 and 2 left unsaid."""
    details = output.details
    if "calibration" in details:
        return details
    return details | {
        "calibration": asdict(Calibration(sharpness=-math.log(details["temperature"]))),
        "min_words": 10,
        "reads_raw_text": False,
        # In format 1, only the cross-entropy system kept the spellings.
        "spellings": details.get("spellings") or details["classifier"].get("categories", {}),
        "versions": dict([output.manifest.written_by.split()]),
    }
