"""Ridge regression on the TF-IDF features of a corpus of any size.

Tasks count the n-grams of their essays, and one shuffle deals the n-grams out to shards by their keys. A
shard thus has some columns of the feature matrix X for all essays, and finds their writers and idf by itself.
A pass of the solver is the sum over the shards of X_s (X_s' D). What travels is D, with a row for each essay
and a column for each label. The weights X_s' D, which are far larger, leave their shard once, for the model.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain, pairwise
from operator import iadd

import numpy as np
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray
from scipy import sparse

from nli_spark.annotate.corpus import Corpus
from nli_spark.corpus.trainable import require_memory
from nli_spark.features.sparse.counts import Columns, Keys, Values
from nli_spark.features.sparse.weighting import DAMPED, MIN_WRITERS, Tfidf, smooth_idf
from nli_spark.progress import progress
from nli_spark.spark.runner import Runner, Shards
from nli_spark.storage.batches import in_blocks
from nli_spark.systems.interface import Rows
from nli_spark.systems.linear import Floats, LinearModel, solve_ridges
from nli_spark.systems.member import Fit, Member, Plan, Recipe, weights_of

_LEFT_OUT = -1
ENTRIES_IN_SHARD = 6_000_000
_LEAST_ENTRIES_OF_A_ROW = 8  # in a shard, or writing its term of the sum would cost more than finding it
_ENTRIES_OF_A_WORD = {"words": 0.8, "characters": 2.5}  # for each order of n-grams, about
_BYTES_OF_AN_ENTRY = 20
_BYTES_OF_A_SCORE = 75  # in the solver's arrays together
_BYTES_OF_WEIGHTS = 0.6  # for each word and label: about every 20th word brings an n-gram to the model

Piece = tuple[Keys, sparse.csc_matrix]  # some n-grams of one block's essays, in the corpus's rows


def fit_ridges(
    runner: Runner,
    corpus: Corpus,
    recipes: Sequence[Recipe],
    plans: Sequence[Plan],
    penalty: float,
    min_writers: int = MIN_WRITERS,
) -> list[Fit]:
    """For each plan, regress the labels on the features of all these recipes together.

    A plan's vocabulary and idf come from its own training essays. Every label weighs the same in the loss.
    Scores are departures from the mean label, and -inf for one that the plan's training essays lack.
    """
    _require_memory(runner, corpus, recipes, plans)
    name = " and ".join(recipe.name for recipe in recipes)
    shares_done = np.zeros(len(plans))  # which the solver fills in
    with ExitStack() as kept:
        with progress(f"Counting {name}"):
            matrices = [
                kept.enter_context(_sharded(runner, corpus, each, plans, min_writers)) for each in recipes
            ]
        with progress(f"Fitting {name}", shares_done.mean):
            return [
                _fit(corpus, matrices, number, plan, penalty, report=partial(shares_done.put, number))
                for number, plan in enumerate(plans)
            ]


@dataclass(frozen=True)
class _Shard:
    keys: Keys  # the commonest first, so that the busy weights stay in the processor's cache
    counts: sparse.csr_matrix  # damped; a row for each essay, a column for each key
    idf: Values  # [plans, keys]; 0 where too few of a plan's writers have the n-gram

    def squared_lengths(self) -> Values:
        """Its part of each row's squared length: [plans, essays]."""
        counts = self.counts
        squares = sparse.csr_matrix((counts.data**2, counts.indices, counts.indptr), counts.shape)
        return (squares @ self.idf.T**2).T

    def kernel_times(self, plan: int, columns: Floats) -> Floats:
        weights = self.counts.T @ columns
        weights *= self.idf[plan, :, None] ** 2
        return self.counts @ weights

    def weights(self, plan: int, dual: Floats) -> tuple[Keys, Values, Values]:
        idf = self.idf[plan]
        return self.keys[idf > 0], idf[idf > 0], (self.counts.T @ dual * idf[:, None])[idf > 0]


@dataclass(frozen=True)
class _Matrix:
    """The features of one recipe. For a plan, X is scales * counts * idf."""

    shards: Shards
    scales: Values  # [plans, essays, 1]; they give each row the length 1
    recipe: Recipe

    def kernel_times(self, plan: int, columns: Floats) -> Floats:
        step = partial(_Shard.kernel_times, plan=plan, columns=self.scales[plan] * columns)
        return self.scales[plan] * self.shards.sum(step)

    def member(self, plan: int, dual: Floats, intercepts: Floats) -> Member:
        by_shard = self.shards.map(partial(_Shard.weights, plan=plan, dual=self.scales[plan] * dual))
        keys, idf, weights = map(np.concatenate, zip(*by_shard, strict=True))
        ascending = np.argsort(keys)
        tfidf = Tfidf(keys[ascending], idf[ascending], damping=self.recipe.damping)
        return Member(self.recipe.ngrams, tfidf, LinearModel(weights[ascending], intercepts))


def _fit(
    corpus: Corpus,
    matrices: Sequence[_Matrix],
    number: int,
    plan: Plan,
    penalty: float,
    report: Callable[[float], None],
) -> Fit:
    splits, labels = [plan.split, *plan.inner], len(corpus.labels)
    sizes = np.array([np.bincount(corpus.targets[split.train], minlength=labels) for split in splits])
    weights = np.zeros((len(splits), len(corpus.targets)))
    for own, split, own_sizes in zip(weights, splits, sizes, strict=True):
        balance = own_sizes[own_sizes > 0].mean() / own_sizes[corpus.targets[split.train]]
        own[split.train] = balance * weights_of(corpus, split.train)

    def kernel_times(columns: Floats) -> Floats:
        return reduce(iadd, (matrix.kernel_times(number, columns) for matrix in matrices))

    wanted = np.eye(labels, dtype=np.float32)[corpus.targets]
    duals, scores, intercepts = solve_ridges(kernel_times, wanted, weights, penalty, report)
    # Leaving essays out moves the mean label away from theirs, by which a combiner could tell them.
    # The balanced mean is 1 / the labels present. A label that the plan lacks gets inf, and so scores -inf.
    is_present = sizes > 0  # [splits, labels]
    means = np.where(is_present[0], is_present / is_present.sum(axis=1, keepdims=True), np.inf)
    test, *inner = (own[split.test] - mean for split, own, mean in zip(splits, scores, means, strict=True))
    share = (intercepts[0] - means[0]) / len(matrices)  # each member's, of the intercepts
    members = [] if len(test) else [matrix.member(number, duals[0], share) for matrix in matrices]
    return Fit(test, np.vstack([test[:0], *inner]), members)


@contextmanager
def _sharded(
    runner: Runner, corpus: Corpus, recipe: Recipe, plans: Sequence[Plan], min_writers: int
) -> Iterator[_Matrix]:
    essays = len(corpus.groups)
    writers = np.full((len(plans), essays), _LEFT_OUT, dtype=np.int32)
    for own, plan in zip(writers, plans, strict=True):
        own[plan.split.train] = corpus.groups[plan.split.train]
    in_shard = max(ENTRIES_IN_SHARD, _LEAST_ENTRIES_OF_A_ROW * essays)
    count = runner.cores * int(np.ceil(_entries(corpus, recipe) / in_shard / runner.cores))
    cut = corpus.with_numbers(partial(_pieces, recipe, essays, count))
    with runner.shuffled(corpus.table, cut, partial(_joined, writers, min_writers), count) as shards:
        lengths = np.sqrt(shards.sum(_Shard.squared_lengths))[:, :, None]
        scales = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
        yield _Matrix(shards, scales, recipe)


def _pieces(recipe: Recipe, essays: int, shards: int, batch: pa.RecordBatch, rows: Rows) -> list[list[Piece]]:
    """For each shard, its n-grams of these essays. A shard has an equal range of the keys."""
    pieces: list[list[Piece]] = [[] for _ in range(shards)]
    first_keys = np.arange(shards, dtype=np.uint64) * np.uint64(np.iinfo(np.uint64).max // shards)
    for block in in_blocks([pa.record_batch({"text": batch["text"], "row": rows})]):
        counted = recipe.ngrams.count(block["text"].to_pylist())
        counts = counted.matrix.tocsc()
        content = DAMPED[recipe.damping](counts.data), block["row"].to_numpy()[counts.indices], counts.indptr
        damped = sparse.csc_matrix(content, (essays, len(counted.keys)))
        bounds = [*np.searchsorted(counted.keys, first_keys), len(counted.keys)]
        for own, (start, end) in zip(pieces, pairwise(bounds), strict=True):
            own.append((counted.keys[start:end].copy(), damped[:, start:end]))
    return pieces


def _joined(writers: NDArray[np.int32], min_writers: int, by_batch: list[list[Piece]]) -> _Shard:
    """`writers` is [plans, essays]: each training essay's writer, and else _LEFT_OUT."""
    piece_keys, piece_counts = zip(*chain.from_iterable(by_batch), strict=True)
    keys = np.concatenate(piece_keys)
    ascending = np.argsort(keys, kind="stable")
    repeated = sparse.hstack(piece_counts, format="csc")[:, ascending]
    # The columns of one key are neighbours now, so dropping the bounds between them joins them.
    keys, firsts = np.unique(keys[ascending], return_index=True)
    starts = repeated.indptr[np.append(firsts, len(ascending))]
    counts = sparse.csc_matrix((repeated.data, repeated.indices, starts), (writers.shape[1], len(keys)))
    idf = np.empty((len(writers), len(keys)), dtype=np.float32)
    for own_idf, own_writers in zip(idf, writers, strict=True):
        users = _writers_of_columns(counts.indptr, counts.indices, own_writers)
        total = len(np.unique(own_writers[own_writers != _LEFT_OUT]))
        own_idf[:] = np.where(users >= min_writers, smooth_idf(users, total), 0)
    used = np.flatnonzero(idf.any(axis=0))
    used = used[np.argsort(-np.diff(starts)[used], kind="stable")]
    return _Shard(keys[used], counts[:, used].tocsr(), idf[:, used])


@njit(cache=True, nogil=True)
def _writers_of_columns(starts: Columns, rows: Columns, writers: NDArray[np.int32]) -> NDArray[np.int64]:
    users = np.zeros(len(starts) - 1, dtype=np.int64)
    latest_column = np.full(writers.max() + 1, -1)
    for column in range(len(users)):
        for entry in range(starts[column], starts[column + 1]):
            writer = writers[rows[entry]]
            if writer != _LEFT_OUT and latest_column[writer] != column:
                latest_column[writer] = column
                users[column] += 1
    return users


def _entries(corpus: Corpus, recipe: Recipe) -> float:
    return corpus.words * recipe.ngrams.order * _ENTRIES_OF_A_WORD[recipe.ngrams.unit]


def _require_memory(runner: Runner, corpus: Corpus, recipes: Sequence[Recipe], plans: Sequence[Plan]) -> None:
    essays, labels = len(corpus.targets), len(corpus.labels)
    scores = essays * labels * max(1 + len(plan.inner) for plan in plans)
    of_driver = _BYTES_OF_A_SCORE * scores + _BYTES_OF_WEIGHTS * corpus.words * labels
    work = f"Fitting {essays:,} essays of {labels:,} L1s"
    require_memory(of_driver, work, "Use a larger driver, or leave out rare L1s with --min-essays.")
    if not runner.on_spark:
        of_shards = _BYTES_OF_AN_ENTRY * sum(_entries(corpus, recipe) for recipe in recipes)
        remedy = "Lower spark.min_seconds, so that Spark keeps the features on disk."
        require_memory(of_driver + of_shards, f"{work} in this process", remedy)
