"""The papers' ways of holding out TOEFL11's essays, as far as a release of it allows them."""

from collections.abc import Sequence

import numpy as np

from nli_spark.annotate.corpus import Corpus
from nli_spark.evaluation.experiments.table import Benchmark
from nli_spark.evaluation.splits import Protocol, choose_protocol, new_folds, outside_the_splits
from nli_spark.settings import Settings

_PUBLISHED_FOLDS = 10
_YEAR_OF_LAYOUT = {"toefl11": "2013", "nli2013": "2013", "nli2017": "2017"}


def protocols(
    settings: Settings, corpus: Corpus, layout: str, benchmarks: Sequence[Benchmark]
) -> list[tuple[Benchmark | None, Protocol]]:
    """Those of the benchmarks that this corpus can run. Any other corpus runs as `evaluate` would."""
    official: list[tuple[Benchmark | None, Protocol]] = []
    if layout in _YEAR_OF_LAYOUT and settings.evaluate.scheme == "auto":
        for benchmark in benchmarks:
            if protocol := _official(benchmark, corpus, _YEAR_OF_LAYOUT[layout], settings.seed):
                official.append((benchmark, protocol))
    own = (settings.evaluate.scheme, settings.evaluate.folds, settings.seed)
    return official or [(None, choose_protocol(corpus, *own, new_prompts=settings.new_prompts))]


def _official(benchmark: Benchmark, corpus: Corpus, year: str, seed: int) -> Protocol | None:
    split = corpus.essays["split"]
    if benchmark == "2013 folds" and corpus.essays["fold"].notna().any():
        return choose_protocol(corpus, "given-folds", _PUBLISHED_FOLDS, seed)
    if benchmark in ("training folds", "2013 folds"):
        # The 2017 training set is the training and development sets of 2013.
        parts = ["train", "dev"] if (benchmark, year) == ("2013 folds", "2013") else ["train"]
        rows = np.flatnonzero(split.isin(parts))
        if not len(rows):
            return None
        description = f"ten new folds of {' and '.join(parts)}, as this release lacks the paper's folds"
        splits = new_folds(corpus, rows, _PUBLISHED_FOLDS, seed).splits
        return Protocol(description, splits, outside_the_splits(split, parts))
    benchmark_year, held_out = benchmark.split()
    if benchmark_year != year or not (split == held_out).any():
        return None
    return choose_protocol(corpus, "test" if held_out == "test" else "dev", _PUBLISHED_FOLDS, seed)
