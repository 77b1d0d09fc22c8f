"""Every essay of every split under each L1's models, with no model written out.

A training essay is scored with its group left out. A test essay is in no model. Each task takes the whole
corpus, indexes a family's n-grams once, and works through its share of the splits.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.features.streams import Family, layers_of, stream
from nli_spark.lm.leave_one_out import CountedTexts
from nli_spark.lm.token_scores import TokenScores
from nli_spark.settings.lm import Smoothing
from nli_spark.spark.runner import Runner

# Each task holds the corpus and an index, so more of them would cost a large machine memory for little gain.
_MOST_TASKS = 8
_POSITIONS_A_SECOND = 25_000_000  # scored by one core under one model

Rows = NDArray[np.int64]
Table = NDArray[np.float64]
Summarise = Callable[[Iterator[TokenScores]], Table]


@dataclass(frozen=True, order=True)
class ModelKind:
    family: Family
    smoothing: Smoothing


Piece = tuple[ModelKind, int]  # with the number of a split


@dataclass(frozen=True)
class Design:
    """Which essays make up which models. Arrays cover the corpus, row by row."""

    targets: Rows
    groups: Rows
    splits: Sequence[tuple[Rows, Rows]]  # the training and the test rows
    pooled: bool  # whether a model of all the training essays follows those of the L1s
    # Usually a test essay meets the whole model, as a new one would, even where folds divide an author.
    test_left_out: bool = False


def leave_one_out(
    runner: Runner, annotated: pa.Table, design: Design, kinds: Sequence[ModelKind], summarise: Summarise
) -> dict[ModelKind, list[Table]]:
    """For each kind and split, what `summarise` makes of the scores. Only that reaches the driver.

    `summarise` runs in a task, and is given one model's scores at a time: first those of the L1s that the
    split trains on, in the order of `targets`, then the pooled one. The texts are the split's training rows
    and then its test rows. Use `side_by_side` where it needs all the models at once.
    """
    kinds = sorted(set(kinds))
    pieces = list(product(kinds, range(len(design.splits))))
    words = len(pc.list_flatten(annotated["tokens"], recursive=True)) if kinds else 0
    models = len(np.unique(design.targets)) + design.pooled
    seconds = sum(kind.family.symbols_in_a_word for kind, _ in pieces) * words * models / _POSITIONS_A_SECOND
    tasks = 1
    if pieces and runner.is_worth_spark(seconds):
        tasks = min(runner.spark.sparkContext.defaultParallelism, len(pieces), _MOST_TASKS)
    shares = [share for task in range(tasks) if (share := pieces[task::tasks])]
    corpus = annotated.select(sorted(layers_of(kind.family for kind in kinds)) if kinds else [])
    found = dict(chain.from_iterable(runner.map(partial(_task, corpus, design, summarise), shares, seconds)))
    return {kind: [found[kind, split] for split in range(len(design.splits))] for kind in kinds}


def side_by_side(models: Iterable[TokenScores]) -> TokenScores:
    """Several models' scores of the same texts as one, in single precision to save memory."""
    log10, unknown, offsets = zip(
        *((model.log10.astype(np.float32), model.unknown, model.offsets) for model in models), strict=True
    )
    return TokenScores(np.concatenate(log10), np.concatenate(unknown), offsets[0])


def split_scores(
    counted: CountedTexts, design: Design, split: int, smoothing: Smoothing
) -> Iterator[TokenScores]:
    """One split's scores, a model at a time. `counted` holds the corpus in the order of its rows."""
    train, test = design.splits[split]
    groups = design.groups.copy()
    if not design.test_left_out:
        groups[test] = groups.min() - 1
    members = [train[design.targets[train] == target] for target in np.unique(design.targets[train])]
    for rows in [*members, train] if design.pooled else members:
        yield counted.score(rows, groups, smoothing, np.concatenate([train, test]))


def _task(
    corpus: pa.Table, design: Design, summarise: Summarise, pieces: Sequence[Piece]
) -> list[tuple[Piece, Table]]:
    tables = []
    for family, own_pieces in groupby(pieces, key=lambda piece: piece[0].family):
        streams = [stream(batch, family) for batch in corpus.to_batches(max_chunksize=1000)]
        counted = CountedTexts(pa.chunked_array(streams), family.order)
        for kind, split in own_pieces:
            tables.append(((kind, split), summarise(split_scores(counted, design, split, kind.smoothing))))
        del counted  # before the next family's index is built
    return tables
