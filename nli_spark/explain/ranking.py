"""From the uses of patterns to each comparison's lists, with their example lines."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, pairwise
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from nli_spark.explain.keyness import LEAST_WRITERS, Floats, Sides, compare, compare_with_background
from nli_spark.explain.patterns import Patterns
from nli_spark.explain.records import Comparison, Lists, Size
from nli_spark.explain.running_text import Flags, RunningText
from nli_spark.systems.interface import Rows

SHOWN_ENTRIES = 20
_CANDIDATES = 4 * SHOWN_ENTRIES
# An n-gram is not shown where it overlaps a better one that has at least this share of the same count.
_SAME_USES = 0.75


@dataclass(frozen=True)
class BackgroundCounts:
    uses: Floats  # of each pattern, or NaN for those that were not counted
    words: int


@dataclass(frozen=True)
class Ranker:
    text: RunningText
    patterns: Patterns
    labels: Sequence[str]
    targets: Rows
    writers: Rows
    prompts: Rows  # essays with none share a number
    words: Rows
    examples: int
    _lines: dict[tuple[int, tuple[int, ...]], list[dict[str, str]]] = field(default_factory=dict)

    def size(self, target: int) -> Size:
        return _size(self._sides(self.targets == target, self.targets == target), own=True)

    def lists(self, background: BackgroundCounts | None) -> Iterator[Lists]:
        """Each L1 against the others and against the background, and then each pair of L1s."""
        targets = range(len(self.labels))
        for target in targets:
            yield self._between(target, None)
            if background:
                yield self._with_background(target, background)
        for target, against in combinations(targets, 2):
            yield self._between(target, against)

    def _between(self, target: int, against: int | None) -> Lists:
        others = [each for each in range(len(self.labels)) if each != target and against in (None, each)]
        whole = self._sides(np.isin(self.targets, [target, *others]), self.targets == target)
        sides = whole.on_shared_prompts()
        is_within_prompts = self.prompts.any() and all(
            sides.count_writers(own) >= min(LEAST_WRITERS, whole.count_writers(own)) for own in (True, False)
        )
        if not is_within_prompts:
            sides = replace(whole, prompts=np.zeros_like(whole.prompts))
        comparison = Comparison(
            l1=self.labels[target],
            reference="other L1s" if against is None else "one L1",
            against=None if against is None else self.labels[against],
            prompts=len(np.unique(sides.prompts)) if is_within_prompts else 0,
            own=_size(sides, own=True),
            other=_size(sides, own=False),
        )
        return comparison, self._entries(compare(self._uses, sides), target, others)

    def _with_background(self, target: int, background: BackgroundCounts) -> Lists:
        own = self._sides(self.targets == target, self.targets == target)
        found = compare_with_background(self._uses, own, background.uses, background.words)
        other = Size(words=background.words)
        comparison = Comparison(
            l1=self.labels[target], reference="background", own=self.size(target), other=other
        )
        return comparison, self._entries(found, target, range(len(self.labels)))

    def _sides(self, is_compared: Flags, is_own: Flags) -> Sides:
        everything = Sides(
            np.arange(len(is_own)), is_own, self.words.astype(float), self.writers, self.prompts
        )
        return everything.take(is_compared)

    @cached_property
    def _uses(self) -> sparse.csr_matrix:
        """A row for each essay, and a column for each pattern."""
        cells = self.text.essays[self.patterns.places], self.patterns.numbers
        return sparse.csr_matrix(
            (np.ones(len(cells[0])), cells), (len(self.targets), len(self.patterns.table))
        )

    @cached_property
    def _places(self) -> sparse.csr_matrix:
        """A row for each pattern, and a column for each token."""
        cells = self.patterns.numbers, self.patterns.places
        shape = len(self.patterns.table), len(self.text.starts)
        return sparse.csr_matrix((np.ones(len(cells[0]), bool), cells), shape)

    def _entries(self, found: pd.DataFrame, target: int, others: Sequence[int]) -> pd.DataFrame:
        entries = found.join(self.patterns.table, on="pattern").round({"keyness": 2, "ratio": 4})
        entries = entries.sort_values(["keyness", "length", "ngram"], ascending=[False, True, True])
        candidates = entries.groupby(["direction", "kind"]).head(_CANDIDATES)
        # Of a fixed phrase and its words, which have the same keyness, the phrase is shown.
        shown = _best_distinct(candidates.sort_values(["keyness", "length"], ascending=False))
        quoted = {"overused": (target,), "underused": tuple(others)}
        examples = [
            self._examples(pattern, length, quoted[direction]) if pattern in shown else []
            for pattern, length, direction in zip(
                entries["pattern"], entries["length"], entries["direction"], strict=True
            )
        ]
        return entries.assign(
            is_shown=entries["pattern"].isin(shown), examples=pd.Series(examples, entries.index, object)
        )

    def _examples(self, pattern: int, length: int, targets: tuple[int, ...]) -> list[dict[str, str]]:
        """Lines by different writers of these L1s."""
        if self.examples and (pattern, targets) not in self._lines:
            places = self._places.indices[self._places.indptr[pattern] : self._places.indptr[pattern + 1]]
            by_writer: dict[int, dict[str, str]] = {}
            # Shuffled, or the same few essays would be quoted for every frequent word.
            for place in np.random.default_rng(pattern).permutation(places[:: 1 + len(places) // 1000]):
                essay = int(self.text.essays[place])
                if self.targets[essay] in targets and self.writers[essay] not in by_writer:
                    line = {"l1": self.labels[self.targets[essay]], **self.text.line(place, length)}
                    by_writer[self.writers[essay]] = line
                    if len(by_writer) == self.examples:
                        break
            self._lines[pattern, targets] = list(by_writer.values())
        return self._lines.get((pattern, targets), [])


def _size(sides: Sides, own: bool) -> Size:
    words = sides.words[sides.is_own == own]
    return Size(essays=len(words), writers=sides.count_writers(own), words=int(words.sum()))


@dataclass(frozen=True)
class _Phrase:
    cores: set[str]  # its pairs of neighbouring words, or its only word
    pieces: set[str]  # those, and its words
    uses: float

    @classmethod
    def of(cls, words: Sequence[str], uses: float) -> Self:
        cores = set(map(" ".join, pairwise(words))) or set(words)
        return cls(cores, cores | set(words), uses)

    def repeats(self, other: Self) -> bool:
        if self.cores.isdisjoint(other.pieces) and other.cores.isdisjoint(self.pieces):
            return False
        return min(self.uses, other.uses) >= _SAME_USES * max(self.uses, other.uses)


def _best_distinct(entries: pd.DataFrame) -> set[int]:
    """The first patterns of each list, less those that only repeat a better one."""
    lists: dict[tuple[str, str], list[_Phrase]] = defaultdict(list)
    shown = set()
    for entry in entries.itertuples():
        better = lists[entry.direction, entry.kind]
        is_sequence = entry.is_literal or entry.kind == "tag sequences"
        phrase = _Phrase.of(
            entry.ngram.split(" ") if is_sequence else [entry.ngram],
            entry.uses if entry.direction == "overused" else entry.reference_uses,
        )
        if len(better) < SHOWN_ENTRIES and not any(map(phrase.repeats, better)):
            better.append(phrase)
            shown.add(entry.pattern)
    return shown
