"""The things whose uses are compared: words, marks, tag sequences, misspellings and substitutions."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix, vstack

from nli_spark.explain.misspellings import edit_between, misspelt_words
from nli_spark.explain.text import Flags, RunningText
from nli_spark.features.sparse.counts import NO_KEY, Positions, ngram_keys
from nli_spark.features.tokens import EDGE, GeneralText, Ints

Kind = Literal["function words", "punctuation", "tag sequences", "misspellings", "substitutions", "words"]
# A table with each pattern's `kind`, `ngram` (its name), `length` in tokens and `spelling` (its tokens, if
# they are fixed), and a matrix of (patterns, tokens) that says where each use of it starts.
Patterns = tuple[pd.DataFrame, csr_matrix]
Use = tuple[int, str, str | None]  # the token at which it starts, the pattern's name, and its spelling

LONGEST_NGRAM = 3
_CLOSING_MARKS = frozenset(",.;:!?")
# A function word is expected between two words if it has this share of the votes there, and so many.
_LEAST_SHARE_OF_VOTES = 2 / 3
_LEAST_VOTES = 5


def find_patterns(
    text: RunningText, writers: Positions, general: GeneralText | None, least_uses: int
) -> Patterns:
    """Every use of every pattern, but for n-grams with under `least_uses`. `writers` are the essays'."""
    function_words = text.function_words()
    is_function = text.tokens_that(function_words.__contains__)
    is_name_or_number = text.is_name | text.tokens_that(lambda word: word[:1].isdigit())
    is_usable = ~text.is_placeholder & (is_function | ~is_name_or_number)
    parts = [
        *_word_ngrams(text, is_usable, is_function, least_uses),
        _gathered(text, "punctuation", 2, _spacing(text)),
        *_tag_sequences(text, least_uses),
        _gathered(text, "misspellings", 1, _misspellings(text, is_usable & ~is_function, general)),
        _gathered(text, "substitutions", 3, _substitutions(text, is_usable, is_function, writers, general)),
    ]
    tables, uses = zip(*parts, strict=True)
    return pd.concat(tables, ignore_index=True), vstack(uses, "csr")


def _word_ngrams(
    text: RunningText, is_usable: Flags, is_function: Flags, least_uses: int
) -> Iterator[Patterns]:
    tokens = text.tokens
    is_mark = text.tokens_that(lambda word: not any(map(str.isalnum, word)))
    for places, uses in _ngrams(tokens.numbers, is_usable, tokens.text_offsets, least_uses):
        length, marks, functions = places.shape[1], is_mark[places].sum(1), is_function[places].sum(1)
        # A mark with a function word, as in ", that", shows where the mark is put.
        is_punctuation = (marks == length) | ((length == 2) & (marks == 1) & (functions == 1))
        kinds = np.select([is_punctuation, functions == length], ["punctuation", "function words"], "words")
        names = _spelled(tokens.numbers[places], tokens.words)
        table = pd.DataFrame({"kind": kinds, "ngram": names, "length": length, "spelling": names})
        is_kept = is_punctuation | (marks == 0)
        yield table[is_kept], uses[is_kept]


def _tag_sequences(text: RunningText, least_uses: int) -> Iterator[Patterns]:
    if text.tags:
        encoded = text.tags.dictionary_encode()
        tags = encoded.indices.to_numpy()
        for places, uses in _ngrams(tags, ~text.is_placeholder, text.tokens.sentence_offsets, least_uses):
            table = pd.DataFrame({"ngram": _spelled(tags[places], encoded.dictionary.to_pylist())})
            yield table.assign(kind="tag sequences", length=places.shape[1], spelling=None), uses


def _spacing(text: RunningText) -> Iterator[Use]:
    """Where a mark has a space before it, or none after it."""
    is_mark = text.tokens_that(_CLOSING_MARKS.__contains__) & ~text.is_placeholder & text.has_own_spacing
    is_word = text.tokens_that(str.isalpha) & ~text.is_placeholder
    gaps = np.where(np.diff(text.essays) == 0, text.starts[1:] - text.ends[:-1], -1)
    for place in np.flatnonzero(is_word[:-1] & (gaps > 0) & is_mark[1:]).tolist():
        yield place, f"a space before “{text.word_at(place + 1)}”", None
    for place in np.flatnonzero(is_mark[:-1] & (gaps == 0) & is_word[1:]).tolist():
        yield place, f"no space after “{text.word_at(place)}”", None


def _misspellings(text: RunningText, is_usable: Flags, general: GeneralText | None) -> Iterator[Use]:
    """Each misspelt word, and then the edit that it has in common with others."""
    right_words = misspelt_words(text, general)
    places = np.flatnonzero(is_usable & text.tokens_that(right_words.__contains__)).tolist()
    written = dict(zip(places, map(text.word_at, places), strict=True))
    yield from ((place, f"“{word}” for “{right_words[word]}”", word) for place, word in written.items())
    yield from ((place, str(edit_between(right_words[word], word)), None) for place, word in written.items())


def _substitutions(
    text: RunningText, is_usable: Flags, is_function: Flags, writers: Positions, general: GeneralText | None
) -> Iterator[Use]:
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
    for use in found[found["word"] != found["expected"]].itertuples():
        name = f"“{tokens.words[use.word]}” where “{tokens.words[use.expected]}” is expected"
        yield use.place - 1, name, None


def _general_votes(text: RunningText, is_function: Flags, general: GeneralText) -> pd.DataFrame:
    """General text has a vote for each use that it would have at ten times the essays' length."""
    # A word that the essays lack becomes -1, which is EDGE.
    numbers = np.append(pd.Index(text.tokens.words).get_indexer(general.words), EDGE)
    before, word, after = numbers[general.trigrams]
    uses = 10 * len(text.starts) * general.trigram_shares
    votes = pd.DataFrame({"before": before, "after": after, "word": word, "votes": uses})
    return votes[(before != EDGE) & (after != EDGE) & np.isin(word, text.tokens.numbers[is_function])]


def _gathered(text: RunningText, kind: Kind, length: int, uses: Iterable[Use]) -> Patterns:
    """Uses that have one name are of one pattern."""
    found = pd.DataFrame(uses, columns=["place", "ngram", "spelling"])
    table = found.drop_duplicates("ngram").drop(columns="place").assign(kind=kind, length=length)
    return table, _uses(found["ngram"].to_numpy(), found["place"].to_numpy(np.int64), len(text.essays))


def _ngrams(
    symbols: Ints, is_usable: Flags, offsets: Positions, least_uses: int
) -> Iterator[tuple[Positions, csr_matrix]]:
    """For each length: the places of each n-gram's first use, as (n-grams, length), and all their uses.

    An n-gram has usable tokens only, and crosses none of the `offsets`.
    """
    breaks = np.append(offsets, np.flatnonzero(~is_usable))
    keys = ngram_keys(symbols.astype(np.uint64), breaks, LONGEST_NGRAM)
    for length, own_keys in enumerate(keys.T, start=1):
        places = np.flatnonzero(is_usable & (own_keys != NO_KEY))
        uses = _uses(own_keys[places], places, len(symbols))
        uses = uses[uses.getnnz(axis=1) >= least_uses]
        yield uses.indices[uses.indptr[:-1], None] + np.arange(length), uses


def _uses(patterns: np.ndarray, places: Positions, tokens: int) -> csr_matrix:
    """(distinct patterns, tokens), where `patterns[i]` is used at `places[i]`. The first used comes first."""
    numbers, distinct = pd.factorize(patterns)
    return csr_matrix((np.ones(len(places), bool), (numbers, places)), (len(distinct), tokens))


def _spelled(ngrams: Ints, symbols: Sequence[str]) -> list[str]:
    return list(map(" ".join, np.array(symbols, dtype=object)[ngrams].tolist()))
