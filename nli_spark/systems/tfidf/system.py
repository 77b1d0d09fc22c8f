"""Cross-validation and training of the baseline.

A large corpus is fitted in shards, as a least-squares SVM whose idf counts writers: LIBLINEAR would need
every feature in one process.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, cpu_count, delayed
from scipy import sparse
from sklearn.svm import LinearSVC

from nli_spark.annotate.corpus import Corpus
from nli_spark.corpus.trainable import require_memory
from nli_spark.features.sparse.counts import NgramCounts
from nli_spark.features.sparse.text import TextNgrams
from nli_spark.features.sparse.weighting import MIN_WRITERS, Tfidf
from nli_spark.progress import progress
from nli_spark.settings import Settings
from nli_spark.storage.location import Location
from nli_spark.systems.interface import HeldOut, InnerScores, Rows, Scores, Split, System
from nli_spark.systems.linear import LinearModel, calibration_splits
from nli_spark.systems.member import (
    Fit,
    Member,
    Plan,
    Recipe,
    as_members,
    count_essays,
    tested_rows,
    weights_of,
)
from nli_spark.systems.sharded import fit_ridges
from nli_spark.systems.tfidf.classifier import save_tfidf

_TOLERANCE = 0.01
_INNER_TOLERANCE = 0.1  # LIBLINEAR's own default, which is enough for calibration
_BYTES_OF_A_WORD = 1000  # in the counts, and in the features of two fits at once
# With fewer counts than this over all plans, starting processes costs more than it saves.
COUNTS_WORTH_PROCESSES = 30_000_000


class TfidfSystem(System):
    def held_out(self, splits: Sequence[Split], calibrated: bool = True) -> list[HeldOut]:
        plans = [self._plan(split) if calibrated else Plan(split) for split in splits]
        return [
            HeldOut(fit.test, InnerScores(tested_rows(plan.inner), fit.inner) if calibrated else None)
            for plan, fit in zip(plans, self._fit(plans), strict=True)
        ]

    def fit(self, folder: Location) -> tuple[dict[str, Any], InnerScores]:
        plan = self._plan(self.final_split)
        [fit] = self._fit([plan])
        return save_tfidf(fit.members, folder), InnerScores(tested_rows(plan.inner), fit.inner)

    def _plan(self, split: Split) -> Plan:
        return Plan(split, calibration_splits(self.corpus, split.train, self.settings.seed))

    def _fit(self, plans: Sequence[Plan]) -> list[Fit]:
        corpus, settings = self.corpus, self.settings.tfidf
        words = TextNgrams("words", settings.word_order, lowercase=True)
        characters = TextNgrams("characters", settings.character_order, lowercase=False)
        kinds = [kind for kind in (words, characters) if kind.order]
        if self.is_large:
            recipes = [Recipe(f"{kind.name} up to {kind.order}", kind, "log") for kind in kinds]
            min_writers = max(settings.min_df, MIN_WRITERS)
            return fit_ridges(self.runner, corpus, recipes, plans, 1 / (2 * settings.cost), min_writers)

        work = f"Fitting TF-IDF to {corpus.words:,} words in this process"
        require_memory(_BYTES_OF_A_WORD * corpus.words, work, "Lower ensemble.large_words.")
        # No training set could keep an n-gram that is rarer than `min_df` in all.
        counts = [count_essays(self.runner, corpus, kind, settings.min_df) for kind in kinds]
        trainer = _Trainer(kinds, counts, corpus, self.settings)
        is_long = len(plans) * sum(each.matrix.nnz for each in counts) >= COUNTS_WORTH_PROCESSES
        # Threads would share LIBLINEAR's one random generator, and no two runs would give the same model.
        processes = Parallel(n_jobs=min(len(plans), cpu_count()) if is_long else 1, batch_size=1)
        with progress("Fitting TF-IDF"):
            return processes(map(delayed(trainer.fit), plans))


@dataclass(frozen=True)
class _Trainer:
    """A corpus's counts, from which a model of any of its essays is made, perhaps in another process."""

    kinds: Sequence[TextNgrams]
    counts: Sequence[NgramCounts]  # of each kind
    corpus: Corpus
    settings: Settings

    def fit(self, plan: Plan) -> Fit:
        members = self._members(plan.split.train, _TOLERANCE)
        test = self._scores(members, plan.split.test)
        inner = [self._scores(self._members(own.train, _INNER_TOLERANCE), own.test) for own in plan.inner]
        return Fit(test, np.vstack([test[:0], *inner]), [] if len(test) else members)

    def _members(self, rows: Rows, tolerance: float) -> list[Member]:
        tfidfs, features = [], []
        for counts in self.counts:
            training = counts.take(rows)
            users = np.where(training.users(self.corpus.groups[rows]) >= MIN_WRITERS, training.users(), 0)
            tfidfs.append(Tfidf.fit(counts.keys, users, len(rows), self.settings.tfidf.min_df))
            features.append(tfidfs[-1].transform(training))
        return as_members(self.kinds, tfidfs, self._svm(sparse.hstack(features, "csr"), rows, tolerance))

    def _svm(self, features: sparse.csr_matrix, rows: Rows, tolerance: float) -> LinearModel:
        """The L2-loss support vector classifier, each label against the rest, with the labels balanced."""
        targets, labels = self.corpus.targets[rows], len(self.corpus.labels)
        present, sizes = np.unique(targets, return_counts=True)
        model = LinearModel(np.zeros((features.shape[1], labels), np.float32), np.full(labels, -np.inf))
        model.intercepts[present if len(present) else slice(None)] = 0
        if len(present) < 2 or not features.shape[1]:
            return model
        # Not "balanced", which would undo the weights that were given to a label's essays.
        balance = dict(zip(present, sizes.mean() / sizes, strict=True))
        cost, seed = self.settings.tfidf.cost, self.settings.seed
        svm = LinearSVC(C=cost, dual=True, tol=tolerance, class_weight=balance, random_state=seed)
        with warnings.catch_warnings():
            # Many L1s with few essays each are still classes.
            warnings.filterwarnings("ignore", "The number of unique classes")
            svm.fit(features, targets, sample_weight=weights_of(self.corpus, rows))
        # With two labels there is one classifier, which speaks for the second.
        signs = np.array([-1, 1]) if len(present) == 2 else 1
        model.weights[:, present] = svm.coef_.T * signs
        model.intercepts[present] = svm.intercept_ * signs
        return model

    def _scores(self, members: Sequence[Member], rows: Rows) -> Scores:
        pairs = zip(members, self.counts, strict=True)
        return np.sum([member.of_counts(counts.take(rows)) for member, counts in pairs], axis=0)


SYSTEM = TfidfSystem
