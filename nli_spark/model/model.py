"""The model folder: an annotator, a classifier and what calibrates it, movable as one."""

import hashlib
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
from nli_spark.corpus.schema import missing_layers
from nli_spark.errors import InputError, ModelChangedError, ModelError
from nli_spark.model.card import training_settings
from nli_spark.model.scorer import Scorer
from nli_spark.model.verdicts import Familiarity
from nli_spark.settings import Settings, SystemName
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
        self.calibration = Calibration(**self.details["calibration"])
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
        return {
            "labels": list(self.labels),
            "calibration": asdict(self.calibration),
            "threshold": self.undetermined.threshold,
        }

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
    def scorer(self) -> Scorer:
        # A classifier of raw text is spared the tagger, which then serves `explain` alone.
        untagged = self.details["annotator"] | {"engine": None, "layers": []}
        is_raw = self.details["reads_raw_text"]
        return Scorer(
            annotator=load_annotator(self.folder / ANNOTATOR_FOLDER, untagged) if is_raw else self.annotator,
            spellings=self.details["spellings"],
            max_characters=self.settings.essays.max_characters,
            classifier=self.classifier,
            labels=self.labels,
            calibration=self.calibration,
            familiarity=Familiarity.model_validate_json((self.folder / FAMILIARITY_FILE).read_bytes()),
            undetermined=self.undetermined,
        )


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
