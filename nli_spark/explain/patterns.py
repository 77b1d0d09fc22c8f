"""The things whose uses are compared: words, marks, tag sequences, misspellings and substitutions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from nli_spark.explain.misspellings import edit_between, misspelt_words
from nli_spark.explain.text import Flags, RunningText
from nli_spark.features.sparse.counts import Positions, offsets_of
from nli_spark.features.tokens import EDGE, GeneralText, Ints

Kind = Literal["function words", "punctuation", "tag sequences", "misspellings", "substitutions", "words"]

LONGEST_NGRAM = 3
_CLOSING_MARKS = frozenset(",.;:!?")
# A function word is expected between two words if it has this share of the votes there, and so many.
_LEAST_SHARE_OF_VOTES = 2 / 3
_LEAST_VOTES = 5


@dataclass(frozen=True)
class Patterns:
    """The pattern `numbers[i]` is used at the token `places[i]`."""

    # By number: `kind`, `ngram` (its name), `length` in tokens, and `spelling`: its tokens, if fixed.
    table: pd.DataFrame
    numbers: Ints
    places: Ints

    @classmethod
    def named(cls, kind: Kind, names: Sequence[str], codes: NDArray, places: NDArray, length: int) -> Self:
        """`names[codes[i]]` describes what is used at `places[i]`. Equal names are one pattern."""
        numbers, distinct = pd.factorize(np.array(names, dtype=object))
        table = pd.DataFrame({"kind": kind, "ngram": distinct, "length": length, "spelling": None})
        return cls(table, numbers[codes].astype(np.int32), places.astype(np.int32))

    def only(self, is_kept: Flags) -> Self:
        """`is_kept` has an entry for each pattern."""
        new_numbers, used = np.cumsum(is_kept, dtype=np.int32) - 1, is_kept[self.numbers]
        table = self.table[is_kept].reset_index(drop=True)
        return type(self)(table, new_numbers[self.numbers[used]], self.places[used])


def find_patterns(
    text: RunningText, writers: Positions, general: GeneralText | None, least_uses: int
) -> Patterns:
    """Every use of every pattern, but for n-grams with under `least_uses`. `writers` are the essays'."""
    function_words = text.function_words()
    is_written, is_function = ~text.is_placeholder, text.tokens_that(function_words.__contains__)
    is_usable = is_written & (is_function | ~text.names_and_numbers())
    parts = [
        *_word_ngrams(text, is_usable, function_words, least_uses),
        *_spacing(text, is_written),
        *(_tag_sequences(text, is_written, text.tags, least_uses) if text.tags else ()),
        *_misspellings(text, is_usable & ~is_function, general),
        _substitutions(text, is_usable, is_function, writers, general),
    ]
    first_numbers = offsets_of([len(part.table) for part in parts])[:-1].tolist()
    return Patterns(
        pd.concat([part.table for part in parts], ignore_index=True),
        np.concatenate([part.numbers + first for part, first in zip(parts, first_numbers, strict=True)]),
        np.concatenate([part.places for part in parts]),
    )


def _word_ngrams(
    text: RunningText, is_usable: Flags, function_words: frozenset[str], least_uses: int
) -> Iterator[Patterns]:
    words = text.tokens.words
    is_mark = np.array([not any(map(str.isalnum, word)) for word in words])
    is_function = np.array([word in function_words for word in words])
    for ngrams, numbers, places in _ngrams(text.tokens.numbers, is_usable, text.essays, least_uses):
        length, marks, functions = ngrams.shape[1], is_mark[ngrams].sum(1), is_function[ngrams].sum(1)
        # A mark with a function word, as in ", that", shows where the mark is put.
        is_punctuation = (marks == length) | ((length == 2) & (marks == 1) & (functions == 1))
        kinds = np.select([is_punctuation, functions == length], ["punctuation", "function words"], "words")
        names = _spelled(ngrams, words)
        table = pd.DataFrame({"kind": kinds, "ngram": names, "length": length, "spelling": names})
        yield Patterns(table, numbers, places).only(is_punctuation | (marks == 0))


def _tag_sequences(
    text: RunningText, is_usable: Flags, tags: pa.Array, least_uses: int
) -> Iterator[Patterns]:
    encoded, lengths = tags.dictionary_encode(), np.diff(text.tokens.sentence_offsets)
    sentences = np.arange(len(lengths)).repeat(lengths)
    for ngrams, numbers, places in _ngrams(encoded.indices.to_numpy(), is_usable, sentences, least_uses):
        names = _spelled(ngrams, encoded.dictionary.to_pylist())
        yield Patterns.named("tag sequences", names, numbers, places, ngrams.shape[1])


def _spacing(text: RunningText, is_usable: Flags) -> Iterator[Patterns]:
    """Where a mark has a space before it, or none after it."""
    is_mark = text.tokens_that(_CLOSING_MARKS.__contains__) & is_usable & text.has_own_spacing
    is_word = text.tokens_that(str.isalpha) & is_usable
    gaps = np.where(np.diff(text.essays) == 0, text.starts[1:] - text.ends[:-1], -1)
    spaced = np.flatnonzero(is_word[:-1] & (gaps > 0) & is_mark[1:])
    unspaced = np.flatnonzero(is_mark[:-1] & (gaps == 0) & is_word[1:])
    for name, places, marks in ("a space before", spaced, spaced + 1), ("no space after", unspaced, unspaced):
        codes, distinct = pd.factorize(text.tokens.numbers[marks])
        names = [f"{name} “{text.tokens.words[number]}”" for number in distinct]
        yield Patterns.named("punctuation", names, codes, places, 2)


def _misspellings(text: RunningText, is_usable: Flags, general: GeneralText | None) -> Iterator[Patterns]:
    """Each misspelt word, and then the edit that it has in common with others."""
    right_words = misspelt_words(text, general)
    places = np.flatnonzero(is_usable & text.tokens_that(right_words.__contains__))
    codes, distinct = pd.factorize(text.tokens.numbers[places])
    written = [text.tokens.words[number] for number in distinct]
    names = [f"“{word}” for “{right_words[word]}”" for word in written]
    table = pd.DataFrame({"kind": "misspellings", "ngram": names, "length": 1, "spelling": written})
    yield Patterns(table, codes.astype(np.int32), places.astype(np.int32))
    edits = [str(edit_between(right_words[word], word)) for word in written]
    yield Patterns.named("misspellings", edits, codes, places, 1)


def _substitutions(
    text: RunningText, is_usable: Flags, is_function: Flags, writers: Positions, general: GeneralText | None
) -> Patterns:
    """Function words that stand where another is expected, as "in" does in "good in maths".

    Each writer who puts a function word between two words is a vote for it there.
    """
    tokens, slot = text.tokens, ["before", "after"]
    words = np.where(is_usable & text.tokens_that(lambda word: word[:1].isalpha()), tokens.numbers, EDGE)
    before, after = tokens.neighbours(words, -1), tokens.neighbours(words, 1)
    places = np.flatnonzero(is_function & is_usable & (before != EDGE) & (after != EDGE))
    uses = pd.DataFrame({"before": before[places], "after": after[places], "word": tokens.numbers[places]})
    votes = uses.assign(writer=writers[text.essays[places]]).drop_duplicates().assign(votes=1.0)
    if general:
        votes = pd.concat([votes, _general_votes(text, is_function, general)])
    fillers = votes.groupby([*slot, "word"], as_index=False, sort=False)["votes"].sum()
    all_votes = fillers.groupby(slot, sort=False)["votes"].transform("sum")
    usual = fillers[fillers["votes"] >= np.maximum(_LEAST_SHARE_OF_VOTES * all_votes, _LEAST_VOTES)]
    found = uses.assign(place=places).merge(usual.rename(columns={"word": "expected"}), on=slot)
    found = found[found["word"] != found["expected"]]
    names = [
        f"“{tokens.words[word]}” where “{tokens.words[expected]}” is expected"
        for word, expected in zip(found["word"], found["expected"], strict=True)
    ]
    return Patterns.named("substitutions", names, np.arange(len(names)), found["place"].to_numpy() - 1, 3)


def _general_votes(text: RunningText, is_function: Flags, general: GeneralText) -> pd.DataFrame:
    """General text has a vote for each use that it would have at ten times the essays' length."""
    # A word that the essays lack becomes -1, which is EDGE.
    numbers = np.append(pd.Index(text.tokens.words).get_indexer(general.words), EDGE)
    before, word, after = numbers[general.trigrams]
    uses = 10 * len(text.starts) * general.trigram_shares
    votes = pd.DataFrame({"before": before, "after": after, "word": word, "votes": uses})
    return votes[(before != EDGE) & (after != EDGE) & np.isin(word, text.tokens.numbers[is_function])]


def _ngrams(
    symbols: Ints, is_usable: Flags, stretches: Positions, least_uses: int
) -> Iterator[tuple[Ints, Ints, Ints]]:
    """For each length: the n-grams' symbols as (n-grams, length), and which n-gram is used at which place.

    An n-gram has usable tokens only, all in one of the `stretches`. Each extends a frequent shorter one.
    """
    places = np.flatnonzero(is_usable).astype(np.int32)
    numbers, ngrams = np.zeros(len(places), np.int32), np.empty((1, 0), np.int32)
    radix, is_usable = int(symbols.max()) + 1, np.append(is_usable, False)
    for further in range(LONGEST_NGRAM):
        last = places + further
        fits = is_usable[last] & (stretches.take(last, mode="clip") == stretches[places])
        codes, distinct = pd.factorize(numbers[fits].astype(np.int64) * radix + symbols[last[fits]])
        is_frequent = np.bincount(codes) >= least_uses
        shorter, symbol = np.divmod(distinct[is_frequent], radix)
        ngrams, kept = np.column_stack([ngrams[shorter], symbol]), is_frequent[codes]
        numbers, places = (np.cumsum(is_frequent, dtype=np.int32) - 1)[codes[kept]], places[fits][kept]
        yield ngrams, numbers, places


def _spelled(ngrams: Ints, symbols: Sequence[str]) -> list[str]:
    return list(map(" ".join, np.array(symbols, dtype=object)[ngrams].tolist()))
