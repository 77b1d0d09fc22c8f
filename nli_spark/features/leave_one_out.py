"""Every essay of every split under each L1's models, in one Spark job, with no model written out.

A training essay is scored with its group left out. A test essay is in no model. Each task takes the whole
corpus, indexes a family's n-grams once, and works through its share of the splits.
"""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import groupby, product

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import DataFrame

from nli_spark.features.streams import Family, layers_of, stream
from nli_spark.lm.leave_one_out import CountedTexts
from nli_spark.lm.token_scores import TokenScores
from nli_spark.runtime.settings.lm import Smoothing

# Each task holds the corpus and an index, so more of them would cost a large machine memory for little gain.
_MOST_TASKS = 8

Rows = NDArray[np.int64]
Table = NDArray[np.float64]
Summarise = Callable[[Iterator[TokenScores]], Table]


@dataclass(frozen=True, order=True)
class Scorer:
    family: Family
    smoothing: Smoothing


@dataclass(frozen=True)
class Design:
    """Which essays make up which models. Arrays cover the corpus, by its `row` column."""

    targets: Rows
    groups: Rows
    splits: Sequence[tuple[Rows, Rows]]  # the training and the test rows
    pooled: bool  # whether a model of all the training essays follows those of the L1s
    # Usually a test essay meets the whole model, as a new one would, even where folds divide an author.
    test_left_out: bool = False


def leave_one_out(
    annotated: DataFrame, design: Design, scorers: Sequence[Scorer], summarise: Summarise
) -> dict[Scorer, list[Table]]:
    """For each scorer and split, what `summarise` makes of the scores. Only that reaches the driver.

    `summarise` runs in a task, and is given one model's scores at a time: first those of the L1s that the
    split trains on, in the order of `targets`, then the pooled one. The texts are the split's training rows
    and then its test rows. Use `side_by_side` where it needs all the models at once.
    """
    families = sorted({scorer.family for scorer in scorers})
    pieces = [
        (scorer, split)
        for family, split in product(families, range(len(design.splits)))
        for scorer in dict.fromkeys(scorers)
        if scorer.family == family
    ]
    if not pieces:
        return {scorer: [] for scorer in scorers}
    tasks = min(annotated.sparkSession.sparkContext.defaultParallelism, len(pieces), _MOST_TASKS)
    whole = annotated.select("row", *sorted(layers_of(families))).coalesce(1)
    numbered = list(enumerate(pieces))
    shares = [
        whole.mapInArrow(partial(_task, design, numbered[task::tasks], summarise), "piece long, table binary")
        for task in range(tasks)
    ]
    tables: dict[Scorer, list[Table]] = {scorer: [] for scorer in scorers}
    for piece, content in sorted(reduce(DataFrame.union, shares).collect()):
        tables[pieces[piece][0]].append(np.load(io.BytesIO(content), allow_pickle=False))
    return tables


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
    design: Design,
    pieces: Sequence[tuple[int, tuple[Scorer, int]]],
    summarise: Summarise,
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    corpus = pa.Table.from_batches(batches).sort_by("row").to_batches(max_chunksize=1000)
    for family, own_pieces in groupby(pieces, key=lambda piece: piece[1][0].family):
        counted = CountedTexts(pa.chunked_array([stream(batch, family) for batch in corpus]), family.order)
        for number, (scorer, split) in own_pieces:
            content = io.BytesIO()
            np.save(content, summarise(split_scores(counted, design, split, scorer.smoothing)))
            yield pa.record_batch({"piece": [number], "table": [content.getvalue()]})
        del counted
