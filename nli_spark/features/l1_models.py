"""N-gram models of essays: written as ARPA files, or applied by leave-one-out with no model written."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nli_spark.annotate.corpus import Rows
from nli_spark.features.cross_entropy import entropies
from nli_spark.features.streams import Family, layers_of, stream
from nli_spark.lm.estimation import estimate
from nli_spark.lm.leave_one_out import CountedTexts
from nli_spark.lm.smoothing import ModelSpec
from nli_spark.lm.symbols import TokenScores
from nli_spark.settings.lm import Smoothing
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.stages import StageCache


@dataclass(frozen=True)
class TrainingTexts:
    """The texts of one or more models, in a folder of Parquet parts."""

    table: Location
    columns: Sequence[str]  # those that `divide` reads
    fingerprint: str
    file_names: Sequence[str]  # one for each model
    divide: Callable[[pa.RecordBatch], Sequence[pa.RecordBatch]]  # a batch's annotated texts for each model


def arpa_models(
    cache: StageCache,
    runner: Runner,
    title: str,
    texts: TrainingTexts,
    families: Sequence[Family],
    smoothing: Smoothing,
    threshold: int = 0,
) -> dict[Family, list[Location]]:
    """Each family's ARPA files, in the cache. Bigrams and longer must occur over `threshold` times."""

    def build(folders: Mapping[Family, Location]) -> None:
        missing, specs, targets = list(folders), {}, {}
        for family in missing:
            for name in texts.file_names:
                specs[f"{family.stem}/{name}"] = ModelSpec(
                    family.order, smoothing, (0, threshold)[: family.order]
                )
                targets[f"{family.stem}/{name}"] = folders[family] / name

        def streams(batch: pa.RecordBatch) -> dict[str, pa.Array]:
            by_file = list(zip(texts.file_names, texts.divide(batch), strict=True))
            return {
                f"{family.stem}/{name}": stream(own, family).flatten()
                for family in missing
                for name, own in by_file
            }

        with cache.scratch() as scratch:
            estimate(runner, texts.table, streams, specs, targets, scratch, texts.columns)

    shared = [texts.fingerprint, texts.file_names, smoothing, threshold]
    stages = cache.stages(title, {family: [shared, asdict(family)] for family in families}, build)
    return {family: [stage.folder / name for name in texts.file_names] for family, stage in stages.items()}


@dataclass(frozen=True)
class LeaveOneOut:
    """Which essays make up which models. The arrays have an entry for each essay."""

    ids: Sequence[str]
    targets: Rows
    labels: int
    groups: Rows  # a training essay is scored with its whole group left out
    splits: Sequence[tuple[Rows, Rows]]  # the training and the test rows; a test essay is in no model
    smoothing: Smoothing
    pooled: bool  # whether a model of all the training essays follows those of the L1s
    # Usually a test essay meets the whole model, as a new one would, even where folds divide an author.
    test_left_out: bool = False

    def entropies(
        self, runner: Runner, table: Location, families: Sequence[Family]
    ) -> dict[Family, list[NDArray[np.float64]]]:
        """For each family and split, H of the training and then the test essays under each model.

        Each of the cluster's cores has a task, which reads the essays' tokens from `table`, indexes their
        n-grams, and scores an equal share of all the splits' rows.
        """
        scored = [np.concatenate(split) for split in self.splits]
        sizes = list(map(len, scored))
        split_of, row_of = np.repeat(np.arange(len(sizes)), sizes), np.concatenate(scored)
        # A group's essays stay side by side, so that its counts are subtracted once.
        order = np.lexsort((self.groups[row_of], split_of))
        # Threads would hold an index each, and take turns.
        shares = np.array_split(order, min(runner.cores, len(order)) if runner.on_spark else 1)
        tasks = [(split_of[share], row_of[share]) for share in shares]
        columns = ["id", *sorted(layers_of(families))]
        found = runner.map_whole(partial(self._task, families), table, columns, tasks)
        return {
            family: np.split(
                np.vstack([task[family] for task in found])[order.argsort()], np.cumsum(sizes)[:-1]
            )
            for family in families
        }

    def _task(
        self, families: Sequence[Family], table: pa.Table, share: tuple[Rows, Rows]
    ) -> dict[Family, NDArray[np.float64]]:
        essays = table.take(pc.index_in(pa.array(self.ids), table["id"])).to_batches(max_chunksize=1000)
        (splits, rows), found = share, {}
        for family in families:
            counted = CountedTexts(
                pa.chunked_array([stream(batch, family) for batch in essays]), family.order
            )
            by_split = (self._scores(counted, split, rows[splits == split]) for split in np.unique(splits))
            found[family] = np.vstack(list(map(entropies, by_split)))
            del counted  # before the next family's index is built
        return found

    def _scores(self, counted: CountedTexts, split: int, scored: Rows) -> Iterator[TokenScores]:
        """One model's at a time."""
        train, test = self.splits[split]
        groups = self.groups.copy()
        if not self.test_left_out:
            groups[test] = groups.min() - 1
        members = [train[self.targets[train] == target] for target in range(self.labels)]
        for rows in [*members, train] if self.pooled else members:
            yield counted.score(rows, groups, self.smoothing, scored)
