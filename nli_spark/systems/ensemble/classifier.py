"""A trained ensemble. Its scores are the sum of its members'."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from nli_spark.features.cross_entropy import Table
from nli_spark.features.streams import Family
from nli_spark.features.terms import BASELINE, Contributions, Question
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache
from nli_spark.systems.ensemble import format_1
from nli_spark.systems.ensemble.frame_member import FrameMember
from nli_spark.systems.ensemble.kernel_member import KernelMember
from nli_spark.systems.ensemble.language_member import LanguageMember
from nli_spark.systems.ensemble.member import Member
from nli_spark.systems.ensemble.substitution_member import SubstitutionMember
from nli_spark.systems.interface import Classifier, KenlmScores, Scores

_KINDS: tuple[type[Member], ...] = (KernelMember, FrameMember, LanguageMember, SubstitutionMember)


@dataclass(frozen=True)
class EnsembleClassifier(Classifier):
    members: Sequence[Member]
    intercepts: Table

    @property
    def kenlm_files(self) -> Mapping[Family, Sequence[Location]]:
        return {family: files for member in self.members for family, files in member.kenlm_files.items()}

    def scores(self, block: pa.RecordBatch, kenlm_scores: KenlmScores) -> Scores:
        return sum((member.scores(block, kenlm_scores) for member in self.members), self.intercepts)

    def explain(self, question: Question) -> Contributions:
        found = Contributions(elsewhere={BASELINE: float(question.contrast(self.intercepts))})
        for member in self.members:
            member.explain(question, found)
        return found

    @classmethod
    def load(
        cls,
        settings: Settings,
        cache: StageCache,
        runner: Runner,
        folder: Location,
        description: dict[str, Any],
    ) -> Self:
        if "intercepts" not in description:
            return cls(*format_1.load(settings, cache, runner, folder, description))
        kinds = {member.kind: member for member in _KINDS}
        members = [
            kinds[each["kind"]].load(settings, cache, runner, folder, each) for each in description["members"]
        ]
        return cls(members, np.array(description["intercepts"]))


CLASSIFIER = EnsembleClassifier
