"""A trained ensemble, and its files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from nli_spark.features.streams import ModelFiles
from nli_spark.features.terms import BASELINE, Contributions, Floats, Question
from nli_spark.settings import Settings
from nli_spark.storage.location import Location
from nli_spark.systems.ensemble.prompts import KnownPrompts, blended
from nli_spark.systems.interface import Classifier, KenlmScores, Scores
from nli_spark.systems.member import Member

if TYPE_CHECKING:
    from nli_spark.systems.ensemble.earlier_formats import AnyMember


@dataclass(frozen=True)
class EnsembleClassifier(Classifier):
    """Its scores are the intercepts plus the sum of its members' scores.

    With `prompts` those have two columns for each L1, first all for known prompts and then all for new ones,
    which are blended by the probability that the text is on a known prompt.
    """

    members: Sequence["AnyMember"]
    intercepts: Floats
    language_models: ModelFiles = field(default_factory=dict)  # of formats 1 and 2
    prompts: KnownPrompts | None = None

    @property
    def kenlm_files(self) -> ModelFiles:
        return self.language_models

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

    @classmethod
    def load(cls, settings: Settings, folder: Location, description: dict[str, Any]) -> Self:
        if "prompts" not in description:
            from nli_spark.systems.ensemble import earlier_formats  # A new model need not wait for it.

            load = earlier_formats.format_2 if "intercepts" in description else earlier_formats.format_1
            return cls(*load(settings, folder, description))
        members = [Member.load(folder / each["file"], each) for each in description["members"]]
        prompts = description["prompts"] and KnownPrompts.load(folder, description["prompts"])
        return cls(members, np.array(description["intercepts"]), prompts=prompts)


def save_ensemble(
    members: Sequence[Member], intercepts: Floats, prompts: KnownPrompts | None, folder: Location
) -> dict[str, Any]:
    """Write a file for each member, and return the JSON that `EnsembleClassifier.load` needs with them."""
    return {
        "members": [member.save(folder / f"member-{place}.npz") for place, member in enumerate(members)],
        "intercepts": intercepts.tolist(),
        "prompts": prompts.save(folder) if prompts else None,
    }


CLASSIFIER = EnsembleClassifier
