"""A trained ensemble, and its files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from nli_spark.features.streams import Family
from nli_spark.features.terms import BASELINE, Contributions, Floats, Question
from nli_spark.settings import Settings
from nli_spark.storage.location import Location
from nli_spark.systems.ensemble import earlier_formats
from nli_spark.systems.ensemble.member import KernelMember, Member
from nli_spark.systems.ensemble.prompts import KnownPrompts, blended
from nli_spark.systems.interface import Classifier, KenlmScores, Scores

_PROMPTS_FILE = "prompts.npz"


@dataclass(frozen=True)
class EnsembleClassifier(Classifier):
    """Its scores are the intercepts plus the sum of its members' scores.

    With `prompts` those have two columns for each L1, first all for known prompts and then all for new ones,
    which are blended by the probability that the text is on a known prompt.
    """

    members: Sequence[Member]
    intercepts: Floats
    prompts: KnownPrompts | None = None

    @property
    def kenlm_files(self) -> Mapping[Family, Sequence[Location]]:
        return earlier_formats.kenlm_files(self.members)

    def scores(self, block: pa.RecordBatch, kenlm_scores: KenlmScores) -> Scores:
        total = sum((member.scores(block, kenlm_scores) for member in self.members), self.intercepts)
        if self.prompts is None:
            return total
        return blended(np.hsplit(total, 2), self.prompts.probability(block["text"].to_pylist()))

    def explain(self, question: Question) -> Contributions:
        """Once the text's blend is known, its scores are a sum over its features."""
        blend = np.ones(1)
        if self.prompts:
            [known] = self.prompts.probability([question.text])
            blend = np.array([known, 1 - known])
        contrast = np.outer(blend, question.contrast(np.eye(len(self.intercepts) // len(blend)))).ravel()
        found = Contributions(elsewhere={BASELINE: float(self.intercepts @ contrast)})
        for member in self.members:
            member.explain(question, contrast, found)
        return found

    def save(self, folder: Location) -> dict[str, Any]:
        """Write a file for each member, and return the JSON that `load` needs with them."""
        members = []
        for place, member in enumerate(self.members):
            assert isinstance(member, KernelMember), "Members of the earlier formats are only read."
            members.append(member.save(folder / f"member-{place}.npz"))
        prompts = self.prompts.save(folder / _PROMPTS_FILE) if self.prompts else None
        return {"members": members, "intercepts": self.intercepts.tolist(), "prompts": prompts}

    @classmethod
    def load(cls, settings: Settings, folder: Location, description: dict[str, Any]) -> Self:
        if "intercepts" not in description:
            return cls(*earlier_formats.load_format_1(settings, folder, description))
        if "prompts" not in description:
            return cls(*earlier_formats.load_format_2(settings, folder, description))
        members = [KernelMember.load(folder / each["file"], each) for each in description["members"]]
        prompts = description["prompts"] and KnownPrompts.load(folder / _PROMPTS_FILE, description["prompts"])
        return cls(members, np.array(description["intercepts"]), prompts)


CLASSIFIER = EnsembleClassifier
