"""The things whose uses are compared: words, marks, tag sequences, misspellings and substitutions."""

import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.resources import files
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_matrix, vstack

from nli_spark.annotate.annotator import Annotator
from nli_spark.annotate.masking import NOUN_CAPITALISING_LANGUAGES, Masker, known_places
from nli_spark.explain.misspellings import edit_between, misspelt_words
from nli_spark.features.sparse.counts import NO_KEY, Positions, ngram_keys
from nli_spark.features.terms import token_spans
from nli_spark.features.tokens import EDGE, GeneralText, Ints, Tokens
from nli_spark.storage.batches import with_column, with_nulls_filled

Flags = NDArray[np.bool_]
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
COMMONEST = 50
# Function words are about half of any text. A list that finds far fewer is of another language.
_LEAST_SHARE_OF_FUNCTION_WORDS = 0.2
_CAPITALISED_SHARE_OF_A_NAME = 0.7
_MASKED_SHARE_OF_A_NAME = 0.4
_PLACEHOLDER = re.compile(
    r"""(?=[-*\[<{@\#_xA-Z])(?:                  # most characters fail at once
      \*\w{2,30}\* | \*{3,} | _{3,}              # *FIRST_NAME*
    | \[[^\[\]\s]{1,30}\] | <[^<>\s]{1,30}> | \{[^{}\s]{1,30}\}   # [org1], <name>
    | @[A-Z]+\d* | \#\w{2,30}\#                  # @PERSON1
    | \b[A-Z]{1,30}(?:_[A-Z\d]+)+                # ANON_NAME_0
    | -(?:unreadable|illegible|hidden|symbol|image)-
    | Xxx | \b[xX]+\d*\b | \b(?:[xX][yY][zZ]?)\b # our own, which in Chinese has no spaces around it
    | (?<=\w\ )[YZ]\b                            # Città Y
    )""",
    re.VERBOSE,
)


def with_tokens(annotator: Annotator, essays: pa.RecordBatch) -> pa.Table:
    """The columns of annotated essays that `RunningText` reads. Our rules give the tokens that they lack."""
    if essays["tokens"].null_count:
        # An essay that came as CoNLL-U is plain text by now, and keeps its own tokens.
        plain = with_column(essays, "form", pc.replace_substring(essays["form"], "conllu", "raw"))
        essays = with_nulls_filled(essays, "tokens", annotator.by_rules.annotate(plain)["tokens"])
    return pa.table(essays.select(["text", "form", "tokens", "tags", "coarse_tags"]))


class RunningText:
    """The tokens of some essays, end to end. Every array has an entry for each token."""

    def __init__(self, essays: pa.Table, language: str) -> None:
        self.texts: list[str] = essays["text"].to_pylist()
        self.tokens = Tokens.of(essays["tokens"])
        self.essays = np.arange(len(essays)).repeat(np.diff(self.tokens.text_offsets))
        self.as_written = pc.list_flatten(essays["tokens"], recursive=True).combine_chunks()
        by_essay = np.split(self.as_written.to_numpy(zero_copy_only=False), self.tokens.text_offsets[1:-1])
        located = zip(*map(_located, self.texts, by_essay), strict=True)
        self.starts, self.ends, self.is_placeholder = map(np.concatenate, located)
        self.is_name = self._names(language, by_essay)
        # Whether the spaces around it are the writer's, and no tokenizer's.
        self.has_own_spacing = ~np.isin(essays["form"].to_pylist(), ["tokenized", "conllu"])[self.essays]
        tagged = [essays[layer] for layer in ("coarse_tags", "tags") if essays[layer].null_count == 0]
        self.tags = pc.list_flatten(tagged[0], recursive=True).combine_chunks() if tagged else None
        self.listed_function_words = self._listed_function_words(language)

    def tokens_that(self, test: Callable[[str], bool]) -> Flags:
        return np.array([test(word) for word in self.tokens.words], dtype=bool)[self.tokens.numbers]

    def word_at(self, place: int) -> str:
        return self.tokens.words[self.tokens.numbers[place]]

    def _listed_function_words(self, language: str) -> set[str]:
        """Empty if we have no list that fits the text."""
        lists = tomllib.loads((files(__package__) / "function_words.toml").read_text("utf-8"))
        listed = set(lists.get(language, "").split())
        listed |= {word.replace("'", "’") for word in listed}
        fits = self.tokens_that(listed.__contains__).mean() >= _LEAST_SHARE_OF_FUNCTION_WORDS
        return listed if fits else set()

    def _names(self, language: str, by_essay: list[np.ndarray]) -> Flags:
        """Words that mostly have a capital inside a sentence, or where all nouns do, are often masked."""
        numbers = self.tokens.numbers
        if language in NOUN_CAPITALISING_LANGUAGES:
            names = map(Masker(language, known_places(language)).names_in, self.texts)
            is_masked = [word in own for own, words in zip(names, by_essay, strict=True) for word in words]
            return (np.bincount(numbers, is_masked) > _MASKED_SHARE_OF_A_NAME * np.bincount(numbers))[numbers]
        follows_word = np.roll(self.tokens_that(lambda word: word[:1].isalnum()), 1)
        is_inner = follows_word & (self.tokens.neighbours(numbers, -1) != EDGE)
        has_capital = np.asarray(pc.utf8_is_upper(pc.utf8_slice_codeunits(self.as_written, 0, 1)), bool)
        capitalised = np.bincount(numbers, is_inner & has_capital)
        return (capitalised > _CAPITALISED_SHARE_OF_A_NAME * np.bincount(numbers, is_inner))[numbers]


def _located(text: str, tokens: np.ndarray) -> tuple[Positions, Positions, Flags]:
    """Each token's start and end in its text, and whether it stands for a name or an unreadable word."""
    starts, ends = token_spans(text, tokens)
    is_placeholder = np.zeros(len(tokens), bool)
    for found in _PLACEHOLDER.finditer(text):
        first = ends.searchsorted(found.start(), "right")
        is_placeholder[first : starts.searchsorted(found.end())] = True
    return starts, ends, is_placeholder


def find_patterns(
    text: RunningText, writers: Positions, general: GeneralText | None, least_uses: int
) -> Patterns:
    """Every use of every pattern, but for n-grams with under `least_uses`. `writers` are the essays'."""
    by_frequency = np.argsort(-np.bincount(text.tokens.numbers), stable=True)
    commonest = [word for word in np.array(text.tokens.words, object)[by_frequency] if word.isalpha()]
    function_words = text.listed_function_words or set(commonest[:COMMONEST])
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
    right_words = misspelt_words(text.tokens, text.essays, general)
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
