"""The members of an ensemble that was stored in format 1, where all their weights are in one file."""

from typing import Any

import numpy as np

from nli_spark.features.cross_entropy import Table
from nli_spark.features.sparse.text import TextNgrams
from nli_spark.features.sparse.tfidf import Damping, Tfidf
from nli_spark.features.stored_models import open_models
from nli_spark.lm.joint import JointModel
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.arrays import load_arrays, part
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache
from nli_spark.systems.ensemble.kernel import Kernel
from nli_spark.systems.ensemble.kernel_member import KernelMember
from nli_spark.systems.ensemble.language_member import LanguageMember
from nli_spark.systems.ensemble.member import Member
from nli_spark.systems.linear.model import LinearModel


def load(
    settings: Settings, cache: StageCache, runner: Runner, folder: Location, description: dict[str, Any]
) -> tuple[list[Member], Table]:
    """The members, and the ensemble's intercepts."""
    arrays = load_arrays(folder / "ensemble.npz")
    combiner = part(arrays, "combiner")
    labels = len(combiner["intercepts"])
    members: list[Member] = []
    for place, kernel in enumerate(description["members"]):
        own = part(arrays, str(place))
        damping: Damping = "log" if kernel["repeats"] else "presence"
        # The idf ends with that of an unseen n-gram.
        tfidf = Tfidf(own["keys"], own["idf"][:-1], float(own["idf"][-1]), damping)
        linear = LinearModel(own["weights"], np.zeros(labels))
        members.append(KernelMember(TextNgrams.stored(kernel["ngrams"]), damping, Kernel(tfidf, linear)))

    stored = description["language_models"]
    families = open_models(settings, folder, stored) if stored else {}
    for place, (family, files) in enumerate(families.items()):
        # Every family's shares come first, and then every family's distance from the background.
        columns, background = list(range(place * labels, (place + 1) * labels)), None
        if len(files) > labels:
            columns.append(len(families) * labels + place)
            background = files[-1]
        weights = combiner["language_centre"][columns], combiner["language_weights"][columns]
        l1_models = JointModel.of([file.read_bytes() for file in files[:labels]])
        members.append(LanguageMember(family, background, weights, l1_models))
    return members, combiner["intercepts"]
