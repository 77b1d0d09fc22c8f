"""A member that sees how a text is built, and next to nothing of what it is about."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nli_spark.annotate.corpus import Corpus
from nli_spark.features.sparse.corpus import count_essays
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.stages import StageCache
from nli_spark.systems.ensemble.kernel_member import Counted, KernelMember
from nli_spark.systems.ensemble.member import Fold

_KEPT_WORDS = 160


@dataclass(frozen=True)
class FrameMember(KernelMember):
    """Word n-grams in which all but the commonest words and marks are one blank, as in "the _ of _ ,"."""

    kind = "frames"
    prior = 0.5

    @property
    def name(self) -> str:
        return "frames"

    def prepare(
        self, settings: Settings, cache: StageCache, runner: Runner, corpus: Corpus, folds: Sequence[Fold]
    ) -> list[Counted]:
        """The commonest words are those that most of a fold's training writers use."""
        words, prepared = count_essays(cache, runner, corpus, replace(self.ngrams, order=1)), []
        for fold in folds:
            users = words.take(fold.train).users(fold.writers)
            commonest = np.argsort(-users, kind="stable")[: min(_KEPT_WORDS, np.count_nonzero(users))]
            frames = replace(self.ngrams, kept_words=tuple(words.keys[commonest].tolist()))
            prepared.append((frames, count_essays(cache, runner, corpus, frames)))
        return prepared
