"""The lists of what an L1 overuses and underuses, made from a model's counts when they are asked for.

Models of formats 1 and 2 hold finished lists, which are read here too.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise, permutations
from typing import Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel
from scipy.sparse import csc_matrix, csr_matrix

from nli_spark.errors import ModelError
from nli_spark.explain.counts import COUNTS_FILE, LEAST_WRITERS, MATRICES, SUMS_OF_L1S, Size, Summary
from nli_spark.explain.patterns import Flags
from nli_spark.features.terms import Floats
from nli_spark.storage.location import Location

LEAST_KEYNESS = 6.63  # p < 0.01 for one pattern
FIRM_KEYNESS = 15.13  # p < 0.0001
# Where the prompts seem to account for more, the evidence rests on the few writers who share one.
_LEAST_PART_OF_VARIANCE = 0.5
_SHOWN_ENTRIES = 20
# An n-gram is not shown where it overlaps a better one that has at least this share of the same count.
_SAME_USES = 0.75
_FORMAT_1_COLUMNS = "direction ngram keyness ratio uses writers reference_uses reference_writers examples"


class Comparison(BaseModel, arbitrary_types_allowed=True):
    l1: str
    reference: Literal["other L1s", "background", "one L1"]
    against: str | None = None  # the one L1
    prompts: int = 0  # how many the two sides share, or 0 if it takes no account of prompts
    own: Size
    other: Size
    # `direction`, `kind`, `ngram`, `keyness`, `ratio`, `uses`, `writers`, `reference_uses`,
    # `reference_writers`, `is_shown` and `examples`. The most telling come first.
    entries: pd.DataFrame


@dataclass(frozen=True)
class Side:
    """One side of a comparison. The arrays are those of SUMS_OF_L1S, by pattern."""

    size: Size
    uses: Floats
    writers: Floats
    squares: Floats
    products: Floats

    def spread(self, expected: Floats) -> Floats:
        """Σ over the writers of (uses - rate * words)², at the rate that gives the side `expected` uses."""
        rate = expected / self.size.words
        return self.squares - 2 * rate * self.products + rate**2 * self.size.squared_words


def keyness(own: Side, other: Side, share: Floats) -> Floats:
    """(O - E)² / V for each pattern, which is a χ² with one degree of freedom.

    O is the own side's uses, and E is `share` of both sides' uses. V is the largest of three variances, so
    that a few writers cannot make a keyword.
    """
    total = own.uses + other.uses
    own_spread, other_spread = own.spread(share * total), other.spread((1 - share) * total)
    if_words_are_independent = share * (1 - share) * total
    if_sides_vary_alike = share * (1 - share) * (own_spread + other_spread)
    if_sides_vary_apart = (1 - share) ** 2 * own_spread + share**2 * other_spread
    variance = np.max([if_words_are_independent, if_sides_vary_alike, if_sides_vary_apart], axis=0)
    return _ratio((own.uses - share * total) ** 2, variance)


class CountedUsage:
    """The lists of a model of format 3, from the table that `write_counts` stored."""

    def __init__(self, counts: pa.Table) -> None:
        self.summary = Summary.model_validate_json(counts.schema.metadata[b"summary"])
        self._patterns = counts.drop_columns(list(MATRICES)).to_pandas()
        self._labels = np.array(list(self.summary.l1s), object)
        sizes = self.summary.l1s.values()
        self._sizes = pd.DataFrame(size.model_dump(exclude={"prompts"}) for size in sizes)
        prompts = 1 + max(max(size.prompts) for size in sizes)
        by_prompt = [[size.prompts.get(prompt, (0, 0)) for prompt in range(prompts)] for size in sizes]
        # (L1s, prompts): the writers and the words of each L1 on each prompt.
        self._writers, self._words = np.moveaxis(np.array(by_prompt, float), 2, 0)
        words = self._sizes["words"].to_numpy()
        self._sums_of_l1s = [_row_sums(_matrix(counts[name], len(sizes)), words) for name in SUMS_OF_L1S]
        self._prompt_uses = self._completed(_matrix(counts["prompt_uses"], prompts).toarray())

    def of_each_l1(self) -> Iterator[Comparison]:
        """Against the other L1s together, and against the background."""
        for l1 in self.summary.l1s:
            yield self.between(l1, None)
            if self.summary.background_words:
                yield self._with_background(l1)

    def between(self, l1: str, against: str | None) -> Comparison:
        """One L1 against another, or against all others."""
        is_own = self._labels == l1
        is_other = self._labels == against if against else ~is_own
        own, other = self._side(is_own), self._side(is_other)
        share = np.full(len(own.uses), own.size.words / (own.size.words + other.size.words))
        own_writers, other_writers = is_own @ self._writers, is_other @ self._writers
        shared = (own_writers > 0) & (other_writers > 0)
        is_within_prompts = self.summary.has_prompts and all(
            writers[shared].sum() >= min(LEAST_WRITERS, writers.sum())
            for writers in (own_writers, other_writers)
        )
        kept = np.ones(len(share))
        if is_within_prompts:
            by_prompt, kept = self._within_prompts(is_own, is_other)
            # A third L1 can move a prompt's rate, so a pair must differ both within prompts and overall.
            observed = _ratio(own.uses, own.uses + other.uses)
            share = np.median([by_prompt, share, observed], axis=0) if against else by_prompt
        return Comparison(
            l1=l1,
            reference="one L1" if against else "other L1s",
            against=against,
            prompts=shared.sum() if is_within_prompts else 0,
            own=own.size,
            other=other.size,
            entries=self._entries(own, other, share, keyness(own, other, share) / kept),
        )

    def _completed(self, stored: Floats) -> Floats:
        """(prompts, patterns): the uses. Those not stored go to the prompts of the L1s that use a pattern."""
        cells, totals, uses_of_l1s = stored[:-1], stored[-1], self._sums_of_l1s[0]
        shares_of_l1s = self._words.T / self._words.sum(axis=1)
        likely = np.where(cells > 0, 0, [uses_of_l1s(shares) for shares in shares_of_l1s])
        return cells + likely * np.nan_to_num(_ratio(totals - cells.sum(axis=0), likely.sum(axis=0)))

    def _within_prompts(self, is_own: Flags, is_other: Flags) -> tuple[Floats, Floats]:
        """For each pattern: the own side's expected share s, and the part of V that the prompts leave.

        The sides have the shares a and b of a prompt's words, and so are expected to have those of its N
        uses: s = Σ aN / Σ (a + b)N. The prompts account for Σ ((1 - s)a - sb)² N of the binomial variance.
        """
        a, b = (chosen @ self._words / self._words.sum(axis=0) for chosen in (is_own, is_other))
        own, both, aa, ab, bb = np.array([a, a + b, a * a, a * b, b * b]) @ self._prompt_uses
        s = _ratio(own, both)
        of_prompts = _ratio((1 - s) ** 2 * aa - 2 * s * (1 - s) * ab + s**2 * bb, s * (1 - s) * both)
        return s, np.maximum(1 - of_prompts, _LEAST_PART_OF_VARIANCE)

    def _with_background(self, l1: str) -> Comparison:
        """General text has no prompts and no writers."""
        own, uses = self._side(self._labels == l1), self._patterns["background_uses"].to_numpy()
        unknown, no_spread = np.full(len(uses), np.nan), np.zeros(len(uses))
        other = Side(Size(words=self.summary.background_words), uses, unknown, no_spread, no_spread)
        share = np.full(len(uses), own.size.words / (own.size.words + other.size.words))
        entries = self._entries(own, other, share, keyness(own, other, share))
        return Comparison(l1=l1, reference="background", own=own.size, other=other.size, entries=entries)

    def _side(self, is_chosen: Flags) -> Side:
        return Side(Size(**self._sizes[is_chosen].sum()), *(sums(is_chosen) for sums in self._sums_of_l1s))

    def _entries(self, own: Side, other: Side, share: Floats, found: Floats) -> pd.DataFrame:
        """The patterns whose keyness, `found`, is high enough."""
        is_overused = own.uses > share * (own.uses + other.uses)
        too_few = np.where(is_overused, own.writers, other.writers) < LEAST_WRITERS
        listed = (found >= LEAST_KEYNESS) & ~too_few
        entries = self._patterns[listed].assign(
            direction=np.where(is_overused[listed], "overused", "underused"),
            keyness=found[listed].round(2),
            ratio=_ratio(own.uses * (1 - share), other.uses * share)[listed],
            uses=own.uses[listed].round().astype(int),
            writers=own.writers[listed].round().astype(int),
            reference_uses=other.uses[listed].round().astype(int),
            reference_writers=other.writers[listed].round(),
            examples=None,
        )
        entries = entries.sort_values(["keyness", "length", "ngram"], ascending=[False, True, True])
        return entries.assign(is_shown=entries.index.isin(_best_distinct(entries)))


@dataclass(frozen=True)
class StoredUsage:
    """The finished lists of a model of format 1 or 2, with the example lines that it holds."""

    summary: Summary
    comparisons: list[Comparison]

    @classmethod
    def of_format_1(cls, file: Location) -> Self:
        """It has 20 word n-grams in each list, ranked by G², with no account of prompts."""
        stored = {l1["l1"]: l1 for l1 in file.read_json()["l1s"]}
        columns = _FORMAT_1_COLUMNS.split()
        lists = []
        for name, l1 in stored.items():
            for reference in dict.fromkeys(ranking["reference"] for ranking in l1["rankings"]):
                rankings = [ranking for ranking in l1["rankings"] if ranking["reference"] == reference]
                other = Size(words=rankings[0]["reference_words"])
                rows = [ranking | entry for ranking in rankings for entry in ranking["entries"]]
                entries = pd.DataFrame(rows, columns=columns).assign(kind="words", is_shown=True)
                lists.append(Comparison(l1=name, reference=reference, own=l1, other=other, entries=entries))
        return cls(Summary(l1s=stored, kinds=["words"], model_format=1), lists)

    @classmethod
    def of_format_2(cls, table: pa.Table) -> Self:
        stored, entries = json.loads(table.schema.metadata[b"summary"]), table.to_pandas()
        comparisons = [
            Comparison(**comparison, entries=entries[entries["comparison"] == number])
            for number, comparison in enumerate(stored["comparisons"])
        ]
        return cls(Summary(**stored, model_format=2), comparisons)

    def of_each_l1(self) -> Iterator[Comparison]:
        return (comparison for comparison in self.comparisons if comparison.against is None)

    def between(self, l1: str, against: str) -> Comparison:
        """Each pair is stored once, and is turned round if it is asked for from the other side."""
        kept = next(each for each in self.comparisons if {each.l1, each.against} == {l1, against})
        if kept.l1 == l1:
            return kept
        entries = kept.entries
        turned = entries.assign(
            direction=entries["direction"].map({"overused": "underused", "underused": "overused"}),
            ratio=(1 / entries["ratio"].where(entries["uses"] > 0)).mask(entries["reference_uses"] == 0, 0),
            uses=entries["reference_uses"],
            writers=entries["reference_writers"],
            reference_uses=entries["uses"],
            reference_writers=entries["writers"],
        )
        changes = {"l1": l1, "against": against, "own": kept.other, "other": kept.own, "entries": turned}
        return kept.model_copy(update=changes)


def read_usage(model_folder: Location) -> CountedUsage | StoredUsage:
    if (file := model_folder / COUNTS_FILE).exists():
        return CountedUsage(pq.read_table(pa.BufferReader(file.read_bytes())))
    if (file := model_folder / "usage.parquet").exists():
        return StoredUsage.of_format_2(pq.read_table(pa.BufferReader(file.read_bytes())))
    if (file := model_folder / "usage.json").exists():
        return StoredUsage.of_format_1(file)
    raise ModelError(f"{model_folder} has no {COUNTS_FILE}, which explain needs. Train the model again.")


def contrasts(usage: CountedUsage | StoredUsage, l1: str | None, against: str | None) -> list[Comparison]:
    """One L1 against another. A side that is not given is each other L1 in turn."""
    pairs = permutations(usage.summary.l1s, 2)
    return [
        usage.between(one, other) for one, other in pairs if l1 in (None, one) and against in (None, other)
    ]


def _matrix(column: pa.ChunkedArray, rows: int) -> csr_matrix:
    """One of MATRICES as (rows + 1, patterns)."""
    maps = column.combine_chunks()
    content = (maps.items.to_numpy(), maps.keys.to_numpy(), maps.offsets.to_numpy())
    return csc_matrix(content, (rows + 1, len(maps)), dtype=np.float64).tocsr()


def _row_sums(matrix: csr_matrix, words: Floats) -> Callable[[np.ndarray], Floats]:
    """The function from a weight for each L1 to the weighted sum of a stored matrix's rows.

    What a pattern's total has beyond its stored cells is divided among its empty cells, by the L1s' `words`.
    """
    cells, is_stored = matrix[:-1], matrix[:-1].sign()
    unstored = matrix[-1].toarray()[0] - np.ones(len(words)) @ cells
    rate = np.nan_to_num(_ratio(unstored, words.sum() - words @ is_stored))
    return lambda weights: weights @ cells + rate * (weights @ words - (weights * words) @ is_stored)


def _best_distinct(entries: pd.DataFrame) -> list[int]:
    """The first patterns of each list, less those that only repeat a better one."""
    candidates = entries.groupby(["direction", "kind"]).head(4 * _SHOWN_ENTRIES)
    shown: dict[tuple[str, str], dict[int, tuple[list[str], int]]] = defaultdict(dict)
    # Of a fixed phrase and its words, which have the same keyness, the phrase is shown.
    for entry in candidates.sort_values(["keyness", "length"], ascending=False).itertuples():
        better = shown[entry.direction, entry.kind]
        is_sequence = entry.spelling == entry.ngram or entry.kind == "tag sequences"
        words = entry.ngram.split(" ") if is_sequence else [entry.ngram]
        uses = entry.uses if entry.direction == "overused" else entry.reference_uses
        if len(better) < _SHOWN_ENTRIES and not any(
            min(uses, their_uses) >= _SAME_USES * max(uses, their_uses) and _overlap(words, their_words)
            for their_words, their_uses in better.values()
        ):
            better[entry.Index] = (words, uses)
    return [pattern for patterns in shown.values() for pattern in patterns]


def _overlap(one: list[str], other: list[str]) -> bool:
    """Whether two n-grams share a pair of neighbouring words, or one is a single word of the other."""
    if len(one) == 1 or len(other) == 1:
        return not set(one).isdisjoint(other)
    return not set(pairwise(one)).isdisjoint(pairwise(other))


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.full(len(above), np.nan), where=below > 0)
